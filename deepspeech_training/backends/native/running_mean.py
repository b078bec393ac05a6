"""`Ops.normalize` on packed rows, which go by time with `starts[t]` the first at time t, as the convolution's do."""

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.vectors import LANES, load, store
from deepspeech_training.operations import ATTENTION_BY_C0, HISTORY_SHIFT, MEAN_ROWS, MEAN_SHARES

_HIGHEST_EXPONENT = 700.0  # that float64 holds


@entry
def _means(frames: np.ndarray, absent: np.ndarray, weights: np.ndarray, starts: np.ndarray, means: np.ndarray) -> None:
    """Before a clip's start, every frame is `absent`, and has a weight of 1."""
    for time in range(len(starts) - 1):
        first = max(0, time + 1 - MEAN_ROWS)
        missing = MEAN_ROWS - (time + 1 - first)
        for place in range(starts[time + 1] - starts[time]):
            total = float(missing)
            for earlier in range(first, time + 1):
                total += weights[starts[earlier] + place]
            scale = 1 / total
            for unit in range(0, frames.shape[1], LANES):
                sums = load(absent, (unit,)) * (missing * scale)
                for earlier in range(first, time + 1):
                    row = starts[earlier] + place
                    sums += load(frames, (row, unit)) * (weights[row] * scale)
                store(means, (starts[time] + place, unit), sums)


def normalize(rows: np.ndarray, shifted_frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The frames have `HISTORY_SHIFT` added. Any that are more than the rows come first, and are a history."""
    weights = np.exp(np.minimum(shifted_frames[:, 0] * ATTENTION_BY_C0, _HIGHEST_EXPONENT, dtype=np.float64))
    means = np.empty_like(shifted_frames)
    _means(shifted_frames - HISTORY_SHIFT, -HISTORY_SHIFT, weights, starts, means)
    removed = means[len(means) - len(rows) :] * MEAN_SHARES
    return (rows.reshape(len(rows), -1, len(MEAN_SHARES)) - removed[:, None]).reshape(rows.shape)
