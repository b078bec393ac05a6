"""`Ops.convolve` on packed rows, in one pass over memory. The backward pass works the sums out again.

Rows go by time, with `sizes[t]` clips at time t, the longest first. So a clip has the same place at every time, and
any rows past the last time are spare, and give zeros.
"""

from typing import Any, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads
from deepspeech_training.backends.native.vectors import LANES, aligned, aligned_zeros, filled, load, store, total
from deepspeech_training.network import CONVOLUTION_EPSILON
from deepspeech_training.runtime.jit import inner

_TIMES_IN_A_GROUP = 32  # gradients are summed by group, so that they do not depend on the number of threads
_VALUES_PER_THREAD = 1 << 19


@inner
def _times(board: np.ndarray, part: int, count: int) -> Tuple[int, int]:
    """A part's first time and the one past its last."""
    groups, parts = -(-count // _TIMES_IN_A_GROUP), len(board) - 1
    return groups * part // parts * _TIMES_IN_A_GROUP, min(groups * (part + 1) // parts * _TIMES_IN_A_GROUP, count)


@inner
def _sum(rows: np.ndarray, taps: np.ndarray, starts: np.ndarray, time: int, place: int, sums: np.ndarray) -> float:
    """Put a frame's sums in `sums`. Gives the factor that scales them to one."""
    squares = filled(0)
    for unit in range(0, len(sums), LANES):
        value = filled(0)
        for lag in range(min(len(taps), time + 1)):
            value += load(rows, (starts[time - lag] + place, unit)) * load(taps, (len(taps) - 1 - lag, unit))
        store(sums, (unit,), value)
        squares += value * value
    return 1 / np.sqrt(total(squares) / len(sums) + CONVOLUTION_EPSILON)


@entry
def _forward(
    board: np.ndarray,
    thread: int,
    steps: int,
    rows: np.ndarray,
    taps: np.ndarray,
    starts: np.ndarray,
    delay: int,
    scratch: np.ndarray,
    mixed: np.ndarray,
    delayed: np.ndarray,
) -> None:
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        sums = scratch[part]
        first, stop = _times(board, part, len(starts) - 1)
        for time in range(first, stop):
            for place in range(starts[time + 1] - starts[time]):
                row = starts[time] + place
                scale = _sum(rows, taps, starts, time, place, sums)
                for unit in range(0, len(sums), LANES):
                    store(mixed, (row, unit), load(sums, (unit,)) * scale)
                    earlier = load(rows, (starts[time - delay] + place, unit)) if time >= delay else filled(0)
                    store(delayed, (row, unit), earlier)
        end_part(board)


@inner
def _through_the_scaling(d_mixed: np.ndarray, row: int, sums: np.ndarray, scale: float, d_sums: np.ndarray) -> None:
    """It passes no gradient that would stretch the whole row."""
    along = filled(0)
    for unit in range(0, len(sums), LANES):
        along += load(d_mixed, (row, unit)) * load(sums, (unit,))
    stretch = total(along) / len(sums) * scale * scale
    for unit in range(0, len(sums), LANES):
        store(d_sums, (row, unit), (load(d_mixed, (row, unit)) - load(sums, (unit,)) * stretch) * scale)


@entry
def _backward(
    board: np.ndarray,
    thread: int,
    steps: int,
    rows: np.ndarray,
    taps: np.ndarray,
    starts: np.ndarray,
    delay: int,
    scratch: np.ndarray,
    d_mixed: np.ndarray,
    d_delayed: np.ndarray,
    d_sums: np.ndarray,
    d_rows: np.ndarray,
    d_taps: np.ndarray,
) -> None:
    """The first step finds the gradient of all the sums, and the second gathers it from each row's later frames."""
    time_count = len(starts) - 1
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        sums = scratch[part]
        first, stop = _times(board, part, time_count)
        for time in range(first, stop):
            for place in range(starts[time + 1] - starts[time]):
                row = starts[time] + place
                if step == 0:
                    _through_the_scaling(d_mixed, row, sums, _sum(rows, taps, starts, time, place, sums), d_sums)
                    continue
                reach = min(len(taps), time_count - time)
                while starts[time + reach] - starts[time + reach - 1] <= place:
                    reach -= 1
                for unit in range(0, len(sums), LANES):
                    value = load(rows, (row, unit))
                    gradient = load(d_delayed, (starts[time + delay] + place, unit)) if delay < reach else filled(0)
                    for lag in range(reach):
                        later = load(d_sums, (starts[time + lag] + place, unit))
                        gradient += later * load(taps, (len(taps) - 1 - lag, unit))
                        tap = (time // _TIMES_IN_A_GROUP, len(taps) - 1 - lag, unit)
                        store(d_taps, tap, load(d_taps, tap) + later * value)
                    store(d_rows, (row, unit), gradient)
        end_part(board)


def _run(
    work: Any,
    steps: int,
    rows: np.ndarray,
    taps: np.ndarray,
    sizes: np.ndarray,
    delay: int,
    threads: int,
    *arrays: np.ndarray,
) -> None:
    threads = max(1, min(threads, rows.size // _VALUES_PER_THREAD))
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    run_threads(work, threads, steps, rows, taps, starts, delay, aligned((threads, rows.shape[1])), *arrays)


def _like(rows: np.ndarray, sizes: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    result = aligned(rows.shape, dtype)
    result[sizes.sum() :] = 0
    return result


def forward(
    rows: np.ndarray, taps: np.ndarray, sizes: np.ndarray, delay: int, threads: int, mixed_type: Any = np.float32
) -> Tuple[np.ndarray, np.ndarray]:
    """The mixed rows and the delayed ones."""
    results = _like(rows, sizes, mixed_type), _like(rows, sizes)
    _run(_forward, 1, rows, taps, sizes, delay, threads, *results)
    return results


def backward(
    d_mixed: np.ndarray,
    d_delayed: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    sizes: np.ndarray,
    delay: int,
    threads: int,
) -> Tuple[np.ndarray, np.ndarray]:
    """The gradients of the rows and of the taps."""
    d_rows = _like(rows, sizes)
    by_group = aligned_zeros((-(-len(sizes) // _TIMES_IN_A_GROUP), *taps.shape))
    _run(_backward, 2, rows, taps, sizes, delay, threads, d_mixed, d_delayed, aligned(rows.shape), d_rows, by_group)
    return d_rows, by_group.sum(axis=0)
