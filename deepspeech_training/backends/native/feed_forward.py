"""`Ops.feed_forward` and its gradient, a few rows at a time, so that the hidden layer's sums never leave the cache.

A narrow network's products are small. As ops of their own they spend as long on packing, casting and passing arrays
as on multiplying. The rows' type, float32 or bfloat16, is also that of every product's operands.
"""

from typing import Any, NamedTuple, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.activation import ActivationSettings, dropped
from deepspeech_training.backends.native.product import (
    BLOCK_WORDS,
    PANEL,
    empty_packed,
    multiply,
    multiply_transposed,
    pack_rows,
)
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads, share_of
from deepspeech_training.backends.native.vectors import LANES, aligned, aligned_zeros, clipped, if_above, load, store
from deepspeech_training.runtime.jit import inner

_ROWS_AT_ONCE = BLOCK_WORDS  # as many as one packed block holds, in either type
_ROWS_IN_A_GROUP = 4 * _ROWS_AT_ONCE  # gradients are summed by group, so that they do not depend on the threads
_PRODUCTS_PER_THREAD = 1 << 26  # for fewer, waking a thread costs more than it saves
_BFLOAT16_ROUNDING = 2**-8


class Gradients(NamedTuple):
    """Of all that `forward` takes, but the skipped rows, whose gradient is the output's."""

    rows: np.ndarray
    matrix: np.ndarray
    bias: np.ndarray
    narrowing: np.ndarray


def suits(*widths: int) -> bool:
    return all(width % PANEL == 0 for width in widths)


@entry
def _pack(packed: np.ndarray, matrix: np.ndarray) -> None:
    pack_rows(packed, matrix)


def _packed(matrix: np.ndarray, dtype: Any) -> np.ndarray:
    packed = empty_packed(len(matrix), matrix.shape[1], dtype, make=np.empty)
    _pack(packed, np.array(matrix, order="C"))
    return packed


@inner
def _add_product(sums: np.ndarray, rows: np.ndarray, packed: np.ndarray) -> None:
    multiply(sums, rows, len(rows), rows.shape[1], packed, 0, packed.shape[1], 0)


@inner
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for row in range(len(source)):
        for unit in range(0, source.shape[1], LANES):
            store(target, (row, unit), load(source, (row, unit)))


@entry
def _forward(
    board: np.ndarray,
    thread: int,
    steps: int,
    rows: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    narrowing: np.ndarray,
    skipped: np.ndarray,
    settings: Any,
    key: int,
    scratch: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
) -> None:
    ceiling, rate = settings
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        sums = scratch[part]
        first, last = share_of(board, part, len(rows), _ROWS_IN_A_GROUP)
        for start in range(first, last, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, last)
            sums[:] = 0
            _add_product(sums, rows[start:stop], matrix)
            for row in range(start, stop):
                for unit in range(0, len(bias), LANES):
                    value = clipped(load(sums, (row - start, unit)) + load(bias, (unit,)), 0.0, ceiling)
                    store(hidden, (row, unit), dropped(value, rate, key, row, unit))
            _copy(outputs[start:stop], skipped[start:stop])
            _add_product(outputs[start:stop], hidden[start:stop], narrowing)
        end_part(board)


@entry
def _backward(
    board: np.ndarray,
    thread: int,
    steps: int,
    d_outputs: np.ndarray,
    rows: np.ndarray,
    hidden: np.ndarray,
    transposes: Any,
    settings: Any,
    scratch: Any,
    gradients: Any,
) -> None:
    """A hidden value shows by itself whether it was cut off at 0, dropped, or clipped."""
    matrix_transposed, narrowing_transposed = transposes
    highest, gain = settings
    wide_sums, narrow_sums, wide_rows, narrow_rows, wide_blocks, narrow_blocks = scratch
    d_rows, d_matrix, d_bias, d_narrowing = gradients
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        wide_block, narrow_block = wide_blocks[part], narrow_blocks[part]
        first, last = share_of(board, part, len(rows), _ROWS_IN_A_GROUP)
        for start in range(first, last, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, last)
            count, group = stop - start, start // _ROWS_IN_A_GROUP
            pack_rows(wide_block, hidden[start:stop])
            depth = pack_rows(narrow_block, d_outputs[start:stop])
            multiply_transposed(d_narrowing[group], wide_block, narrow_block, depth)

            sums, d_sums = wide_sums[part][:count], wide_rows[part][:count]
            _copy(narrow_rows[part], d_outputs[start:stop])
            sums[:] = 0
            _add_product(sums, narrow_rows[part][:count], narrowing_transposed)
            for row in range(count):
                for unit in range(0, hidden.shape[1], LANES):
                    value = load(hidden, (start + row, unit))
                    gradient = if_above(value, highest, 0, if_above(value, 0, load(sums, (row, unit)) * gain, 0))
                    store(d_sums, (row, unit), gradient)
                    store(d_bias, (group, unit), load(d_bias, (group, unit)) + gradient)

            pack_rows(wide_block, d_sums)
            pack_rows(narrow_block, rows[start:stop])
            multiply_transposed(d_matrix[group], narrow_block, wide_block, depth)
            sums = narrow_sums[part][:count]
            sums[:] = 0
            _add_product(sums, d_sums, matrix_transposed)
            _copy(d_rows[start:stop], sums)
        end_part(board)


def _group_count(rows: np.ndarray) -> int:
    return max(1, -(-len(rows) // _ROWS_IN_A_GROUP))


def _thread_count(rows: np.ndarray, matrix: np.ndarray, most: int) -> int:
    return max(1, min(most, _group_count(rows), len(rows) * matrix.size // _PRODUCTS_PER_THREAD))


def forward(
    rows: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    narrowing: np.ndarray,
    skipped: np.ndarray,
    key: int,
    settings: ActivationSettings,
    threads: int,
) -> Tuple[np.ndarray, np.ndarray]:
    """The outputs, and the hidden rows for `backward`. The dropout mask is the one that `activation` draws."""
    threads = _thread_count(rows, matrix, threads)
    weights = _packed(matrix, rows.dtype), bias, _packed(narrowing, rows.dtype)
    numbers = float(settings.relu_clip), float(settings.dropout_rate)
    scratch = aligned((threads, _ROWS_AT_ONCE, len(bias)))
    hidden = aligned((len(rows), len(bias)), rows.dtype)
    outputs = aligned(skipped.shape)
    run_threads(_forward, threads, 1, rows, *weights, skipped, numbers, int(key), scratch, hidden, outputs)
    return outputs, hidden


def backward(
    d_outputs: np.ndarray,
    rows: np.ndarray,
    hidden: np.ndarray,
    matrix: np.ndarray,
    narrowing: np.ndarray,
    settings: ActivationSettings,
    threads: int,
) -> Gradients:
    groups = _group_count(rows)
    threads = _thread_count(rows, matrix, threads)
    dtype = rows.dtype
    widths = hidden.shape[1], rows.shape[1]
    transposes = _packed(matrix.T, dtype), _packed(narrowing.T, dtype)
    gain = 1 / (1 - settings.dropout_rate)
    highest = settings.relu_clip * gain * (1 - (_BFLOAT16_ROUNDING if dtype == np.uint16 else 1e-6))
    scratch = (
        *(aligned((threads, _ROWS_AT_ONCE, width)) for width in widths),
        *(aligned((threads, _ROWS_AT_ONCE, width), dtype) for width in widths),
        *(aligned((threads, 1, width // PANEL, BLOCK_WORDS, PANEL, 4 // dtype.itemsize), dtype) for width in widths),
    )
    d_rows = aligned(rows.shape, dtype)
    by_group = [aligned_zeros((groups, *shape)) for shape in (matrix.shape, widths[:1], narrowing.shape)]
    run_threads(
        _backward, threads, 1, d_outputs, rows, hidden, transposes, (highest, gain), scratch, (d_rows, *by_group)
    )
    return Gradients(d_rows, *(part.sum(axis=0, out=aligned(part.shape[1:])) for part in by_group))
