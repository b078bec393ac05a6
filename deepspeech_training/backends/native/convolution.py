"""`Ops.convolve` on packed rows, in one pass over memory. The backward pass works the sums out again.

Rows go by time, with `sizes[t]` clips at time t, the longest first. So a clip has the same place at every time, and
any rows past the last time are spare, and give zeros.
"""

from typing import Any, Tuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads, share_of
from deepspeech_training.backends.native.vectors import LANES, aligned, aligned_zeros, filled, load, store, total
from deepspeech_training.network import CONVOLUTION_EPSILON
from deepspeech_training.runtime.jit import inner

Rows = Tuple[int, ...]

_TIMES_IN_A_GROUP = 32  # gradients are summed by group, so that they do not depend on the number of threads
_VALUES_PER_THREAD = 1 << 19


@inner
def _neighbours(starts: np.ndarray, time: int, place: int, direction: int, lags: Rows) -> Rows:
    """The clip's row at each lag before or after this time, or -1 where it has none."""
    found = lags
    for lag in range(len(lags)):
        other = time + direction * lag
        is_there = 0 <= other < len(starts) - 1 and starts[other] + place < starts[other + 1]
        found = tuple_setitem(found, lag, starts[other] + place if is_there else -1)
    return found


@inner
def _row_or_zeros(rows: np.ndarray, row: int, unit: int) -> Any:
    return load(rows, (row, unit)) if row >= 0 else filled(0)


@inner
def _sum(rows: np.ndarray, taps: np.ndarray, earlier: Rows, sums: np.ndarray) -> float:
    """Put a frame's sums in `sums`. Gives the factor that scales them to one."""
    squares = filled(0)
    for unit in range(0, len(sums), LANES):
        value = filled(0)
        for lag in range(len(earlier)):
            value += _row_or_zeros(rows, earlier[lag], unit) * load(taps, (len(earlier) - 1 - lag, unit))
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
    lags: Rows,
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
        first, stop = share_of(board, part, len(starts) - 1, _TIMES_IN_A_GROUP)
        for time in range(first, stop):
            for place in range(starts[time + 1] - starts[time]):
                earlier = _neighbours(starts, time, place, -1, lags)
                scale = _sum(rows, taps, earlier, sums)
                row, late = earlier[0], earlier[delay]
                for unit in range(0, len(sums), LANES):
                    store(mixed, (row, unit), load(sums, (unit,)) * scale)
                    store(delayed, (row, unit), _row_or_zeros(rows, late, unit))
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
    lags: Rows,
    starts: np.ndarray,
    delay: int,
    scratch: np.ndarray,
    d_mixed: np.ndarray,
    d_delayed: np.ndarray,
    d_sums: np.ndarray,
    d_rows: np.ndarray,
    by_group: np.ndarray,
) -> None:
    """The first step finds the gradient of all the sums, and the second gathers it from each row's later frames."""
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        sums = scratch[part]
        first, stop = share_of(board, part, len(starts) - 1, _TIMES_IN_A_GROUP)
        for time in range(first, stop):
            d_taps = by_group[time // _TIMES_IN_A_GROUP]
            for place in range(starts[time + 1] - starts[time]):
                row = starts[time] + place
                if step == 0:
                    scale = _sum(rows, taps, _neighbours(starts, time, place, -1, lags), sums)
                    _through_the_scaling(d_mixed, row, sums, scale, d_sums)
                    continue
                later = _neighbours(starts, time, place, 1, lags)
                late = later[delay]
                for unit in range(0, len(sums), LANES):
                    value = load(rows, (row, unit))
                    gradient = _row_or_zeros(d_delayed, late, unit)
                    for lag in range(len(lags)):
                        d_sum = _row_or_zeros(d_sums, later[lag], unit)
                        tap = (len(lags) - 1 - lag, unit)
                        gradient += d_sum * load(taps, tap)
                        store(d_taps, tap, load(d_taps, tap) + d_sum * value)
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
    lags = tuple(range(len(taps)))  # a tuple's length is known to the compiler, which unrolls the loops
    run_threads(work, threads, steps, rows, taps, lags, starts, delay, aligned((threads, rows.shape[1])), *arrays)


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
