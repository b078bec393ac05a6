"""`Ops.convolve` on packed rows, in one pass over memory and on one thread.

Rows go by time, with `sizes[t]` clips at time t, the longest first. So a clip has the same place at every time, and
any rows past the last time are spare, and give zeros.
"""

from typing import Any, Callable, Tuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.dense import clear
from deepspeech_training.backends.native.vectors import LANES, aligned, filled, load, store, total
from deepspeech_training.operations import CONVOLUTION_EPSILON
from deepspeech_training.runtime.base.jit import inner

Rows = Tuple[int, ...]
Allocate = Callable[..., np.ndarray]  # of a shape and a type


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
    rows: np.ndarray,
    taps: np.ndarray,
    lags: Rows,
    starts: np.ndarray,
    delay: int,
    sums: np.ndarray,
    mixed: np.ndarray,
    delayed: np.ndarray,
) -> None:
    for time in range(len(starts) - 1):
        for place in range(starts[time + 1] - starts[time]):
            earlier = _neighbours(starts, time, place, -1, lags)
            scale = _sum(rows, taps, earlier, sums)
            row, late = earlier[0], earlier[delay]
            for unit in range(0, len(sums), LANES):
                store(mixed, (row, unit), load(sums, (unit,)) * scale)
                store(delayed, (row, unit), _row_or_zeros(rows, late, unit))
    clear(mixed[starts[-1] :])
    clear(delayed[starts[-1] :])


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
    d_mixed: np.ndarray,
    d_delayed: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    lags: Rows,
    starts: np.ndarray,
    delay: int,
    sums: np.ndarray,
    d_sums: np.ndarray,
    d_rows: np.ndarray,
    d_taps: np.ndarray,
) -> None:
    """From the last frame back, so that the later frames from which a row gathers its gradient are done."""
    for time in range(len(starts) - 2, -1, -1):
        for place in range(starts[time + 1] - starts[time]):
            row = starts[time] + place
            scale = _sum(rows, taps, _neighbours(starts, time, place, -1, lags), sums)
            _through_the_scaling(d_mixed, row, sums, scale, d_sums)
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
    clear(d_rows[starts[-1] :])


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """The first row of each time, and the one past the last."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def reversal(starts: np.ndarray) -> np.ndarray:
    """For each row, the one as far from its clip's end as it is from the start."""
    sizes = np.diff(starts)
    times = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(times)) - starts[times]
    return starts[np.bincount(places)[places] - 1 - times] + places


def _lags(taps: np.ndarray) -> Rows:
    """A tuple's length is known to the compiler, which unrolls the loops."""
    return tuple(range(len(taps)))


def forward(
    rows: np.ndarray,
    taps: np.ndarray,
    starts: np.ndarray,
    delay: int,
    mixed_type: Any = np.float32,
    allocate: Allocate = aligned,
) -> Tuple[np.ndarray, np.ndarray]:
    """The mixed rows and the delayed ones."""
    mixed, delayed = allocate(rows.shape, mixed_type), allocate(rows.shape)
    _forward(rows, taps, _lags(taps), starts, delay, allocate(rows.shape[1:]), mixed, delayed)
    return mixed, delayed


def backward(
    d_mixed: np.ndarray,
    d_delayed: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    starts: np.ndarray,
    delay: int,
    d_taps: np.ndarray,
    allocate: Allocate = aligned,
) -> np.ndarray:
    """Gives the gradient of the rows, and adds that of the taps to `d_taps`. It works the sums out again."""
    sums, d_sums, d_rows = allocate(rows.shape[1:]), allocate(rows.shape), allocate(rows.shape)
    _backward(d_mixed, d_delayed, rows, taps, _lags(taps), starts, delay, sums, d_sums, d_rows, d_taps)
    return d_rows
