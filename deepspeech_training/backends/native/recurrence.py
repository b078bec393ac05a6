"""The LSTM's loops over time, forward and back, on packed rows. Each thread takes a part of the units.

The units go in blocks as wide as a panel. In the recurrent products, a block's four gates lie side by side.
Step 0 packs the recurrent matrix, unless that has no rows, and the others are time steps.
"""

from typing import Any, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.product import PANEL, empty_packed, multiply, pack_column, pack_row
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads
from deepspeech_training.backends.native.vectors import (
    LANES,
    aligned,
    aligned_zeros,
    filled,
    load,
    sigmoid,
    store,
    tanh,
)
from deepspeech_training.operations import LstmState
from deepspeech_training.runtime.base.jit import inner

_GATES = 4  # input, candidate, forget, output
_WEIGHTS_PER_THREAD = 100_000  # a smaller part of a step takes less time than waiting for the others


class Trace(NamedTuple):
    """What the backward pass needs of the forward one, by frame. They have no rows if it was not asked for."""

    gates: np.ndarray  # [frames, 4, H], after their activations
    cells: np.ndarray
    previous_outputs: np.ndarray


@inner
def _own_blocks(board: np.ndarray, part: int, width: int) -> Tuple[int, int]:
    blocks, parts = -(-width // PANEL), len(board) - 1
    return blocks * part // parts, blocks * (part + 1) // parts


@inner
def _gate_column(unit: int) -> int:
    return unit // PANEL * PANEL * (_GATES - 1) + unit


@inner
def _take(sums: np.ndarray, clip: int, column: int) -> Any:
    """Read a product's sums, and leave zeros for the next."""
    value = load(sums, (clip, column))
    store(sums, (clip, column), filled(0))
    return value


@entry
def _forward(
    board: np.ndarray,
    thread: int,
    steps: int,
    starts: np.ndarray,
    recurrent: np.ndarray,
    projected: np.ndarray,
    bias: np.ndarray,
    outputs: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    previous_outputs: np.ndarray,
    packed: np.ndarray,
    carried: np.ndarray,
    sums: np.ndarray,
    state: np.ndarray,
) -> None:
    width = outputs.shape[1]
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        first, stop = _own_blocks(board, part, width)
        if step == 0:
            for row in range(len(recurrent)):
                for gate in range(_GATES):
                    for block in range(first, stop):
                        values = recurrent[row, gate, block * PANEL : (block + 1) * PANEL]
                        pack_row(packed, row, block * _GATES + gate, values)
        else:
            start, clips = starts[step - 1], starts[step] - starts[step - 1]
            before, after = carried[step % 2], carried[1 - step % 2]
            multiply(sums, before, clips, state.shape[1], packed, first * _GATES, stop * _GATES, step)
            for clip in range(clips):
                frame = start + clip
                for unit in range(first * PANEL, min(stop * PANEL, width), LANES):
                    column = _gate_column(unit)
                    i = _take(sums, clip, column) + load(projected, (frame, 0, unit))
                    c = _take(sums, clip, column + PANEL) + load(projected, (frame, 1, unit))
                    f = _take(sums, clip, column + 2 * PANEL) + load(projected, (frame, 2, unit))
                    o = _take(sums, clip, column + 3 * PANEL) + load(projected, (frame, 3, unit))
                    i, c = sigmoid(i + load(bias, (0, unit))), tanh(c + load(bias, (1, unit)))
                    f, o = sigmoid(f + load(bias, (2, unit))), sigmoid(o + load(bias, (3, unit)))
                    cell = f * load(state, (clip, unit)) + i * c
                    output = o * tanh(cell)
                    store(state, (clip, unit), cell)
                    store(after, (clip, unit), output)
                    store(outputs, (frame, unit), output)
                    if len(gates):
                        store(gates, (frame, 0, unit), i)
                        store(gates, (frame, 1, unit), c)
                        store(gates, (frame, 2, unit), f)
                        store(gates, (frame, 3, unit), o)
                        store(cells, (frame, unit), cell)
                        store(previous_outputs, (frame, unit), load(before, (clip, unit)))
        end_part(board)


@entry
def _backward(
    board: np.ndarray,
    thread: int,
    steps: int,
    starts: np.ndarray,
    recurrent: np.ndarray,
    d_outputs: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    d_gates: np.ndarray,
    d_bias: np.ndarray,
    packed: np.ndarray,
    carried: np.ndarray,
    sums: np.ndarray,
    d_state: np.ndarray,
) -> None:
    width = len(recurrent)
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        first, stop = _own_blocks(board, part, width)
        if step == 0:
            for unit in range(0, width, PANEL * _GATES):  # a few blocks at a time, so that the writes stay in the cache
                for row in range(first * PANEL, min(stop * PANEL, width)):
                    for gate in range(_GATES):
                        for block in range(unit, min(unit + PANEL * _GATES, width), PANEL):
                            values = recurrent[row, gate, block : block + PANEL]
                            pack_column(packed, _gate_column(block) + gate * PANEL, row, values)
        else:
            # Going back, clips join the batch, and find their rows of `carried` and `d_state` still zero.
            time = steps - 1 - step
            start, clips = starts[time], starts[time + 1] - starts[time]
            before, after = carried[step % 2], carried[1 - step % 2]
            multiply(sums, before, clips, _GATES * d_state.shape[1], packed, first, stop, step)
            for clip in range(clips):
                frame = start + clip
                for unit in range(first * PANEL, min(stop * PANEL, width), LANES):
                    i, c = load(gates, (frame, 0, unit)), load(gates, (frame, 1, unit))
                    f, o = load(gates, (frame, 2, unit)), load(gates, (frame, 3, unit))
                    squashed = tanh(load(cells, (frame, unit)))
                    previous_cell = load(cells, (starts[time - 1] + clip, unit)) if time else filled(0)
                    d_output = load(d_outputs, (frame, unit)) + _take(sums, clip, unit)
                    d_cell = load(d_state, (clip, unit)) + d_output * o * (1 - squashed * squashed)
                    store(d_state, (clip, unit), d_cell * f)
                    derivatives = (
                        d_cell * c * i * (1 - i),
                        d_cell * i * (1 - c * c),
                        d_cell * previous_cell * f * (1 - f),
                        d_output * squashed * o * (1 - o),
                    )
                    for gate in range(_GATES):
                        store(d_gates, (frame, gate, unit), derivatives[gate])
                        store(after, (clip, _gate_column(unit) + gate * PANEL), derivatives[gate])
                        store(d_bias, (gate, unit), load(d_bias, (gate, unit)) + derivatives[gate])
        end_part(board)


class _Scratch(NamedTuple):
    packed: np.ndarray
    carried: np.ndarray  # what the recurrent matrix multiplies: one step reads [1] and writes [0], the next the reverse
    sums: np.ndarray
    cells: np.ndarray  # or their gradients


def _padded(width: int) -> int:
    return -(-width // PANEL) * PANEL


def _scratch(packed: np.ndarray, depth: int, clips: int, width: int) -> _Scratch:
    # Rows a power of two apart would compete for the same places in the cache, so each has a panel more.
    carried = aligned_zeros((2, clips, depth + PANEL), packed.dtype)
    sums = aligned_zeros((clips, (packed.shape[1] + 1) * PANEL))
    return _Scratch(packed, carried, sums, aligned_zeros((clips, _padded(width))))


def _run(work: Any, sizes: np.ndarray, recurrent: np.ndarray, threads: int, *arrays: np.ndarray) -> None:
    width = recurrent.shape[1] // _GATES
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
    threads = min(threads, _padded(width) // PANEL, _GATES * width**2 // _WEIGHTS_PER_THREAD)
    run_threads(work, threads, len(starts), starts, recurrent.reshape(len(recurrent), _GATES, width), *arrays)


class Recurrence:
    """An LSTM's recurrent matrix. Its first run packs it, and threads may share it from then on."""

    def __init__(self, recurrent: np.ndarray, threads: int) -> None:
        self.width = len(recurrent)
        self._threads = threads
        self._packed = empty_packed(_padded(self.width), _GATES * _padded(self.width), recurrent.dtype)
        self._unpacked = recurrent

    def run(
        self,
        projected: np.ndarray,
        sizes: np.ndarray,
        bias: np.ndarray,
        state: Optional[LstmState] = None,
        traced: bool = False,
    ) -> Tuple[np.ndarray, LstmState, Trace]:
        """The outputs and each clip's last state, given every frame's inputs times the input weights.

        `sizes` is the number of clips at each time step. Rows past those that it accounts for give zeros.
        """
        frames, width = len(projected), self.width
        clips = int(sizes.max(initial=0))
        kept = frames if traced else 0
        outputs = aligned((frames, width), projected.dtype)
        trace = Trace(aligned((kept, _GATES, width)), aligned((kept, width)), aligned((kept, width), projected.dtype))
        outputs[sizes.sum() :] = trace.previous_outputs[sizes.sum() :] = 0
        scratch = _scratch(self._packed, _padded(width), clips, width)
        if state:
            scratch.cells[:, :width] = state.cell
            scratch.carried[1, :, :width] = state.output
        by_gate = projected.reshape(frames, _GATES, width), bias.reshape(_GATES, width)
        _run(_forward, sizes, self._unpacked, self._threads, *by_gate, outputs, *trace, *scratch)
        self._unpacked = np.empty((0, _GATES * width), self._packed.dtype)
        lengths = (sizes[:, None] > np.arange(clips)).sum(axis=0)
        last_outputs = scratch.carried[1 - lengths % 2, np.arange(clips), :width]
        return outputs, LstmState(scratch.cells[:, :width], last_outputs), trace


def forward(
    projected: np.ndarray, sizes: np.ndarray, recurrent: np.ndarray, bias: np.ndarray, threads: int, traced: bool
) -> Tuple[np.ndarray, Trace]:
    """One run from a state of zeros, as in training, where the matrix changes with every batch."""
    outputs, _, trace = Recurrence(recurrent, threads).run(projected, sizes, bias, traced=traced)
    return outputs, trace


def backward(
    d_outputs: np.ndarray, sizes: np.ndarray, recurrent: np.ndarray, gates: np.ndarray, cells: np.ndarray, threads: int
) -> Tuple[np.ndarray, np.ndarray]:
    """The gradient of every frame's gates before their activations, [frames, 4H], and its sum, which is the bias's."""
    d_gates, d_bias = aligned(gates.shape, d_outputs.dtype), aligned_zeros(gates.shape[1:])
    d_gates[sizes.sum() :] = 0
    width = len(recurrent)
    packed = empty_packed(_GATES * _padded(width), _padded(width), recurrent.dtype)
    scratch = _scratch(packed, _GATES * _padded(width), int(sizes.max(initial=0)), width)
    _run(_backward, sizes, recurrent, threads, d_outputs, gates, cells, d_gates, d_bias, *scratch)
    return d_gates.reshape(len(gates), d_bias.size), d_bias.reshape(-1)
