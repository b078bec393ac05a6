"""Effects that zero or disturb values where they stand, in data whose first axis is time.

`specaugment` and `jitter` are for MFCCs. They take their scale from the clip, so that no value lands far from speech.
"""

from typing import Iterator

import numpy as np

from deepspeech_training.data.augment.context import SPECTROGRAM, Context
from deepspeech_training.runtime.features import DCT, MEL_CHANNELS

_LARGEST_VALUE = 1e9  # so that no chain of multiplications overflows float32 in the spectrogram


def _spans(context: Context, count: int, size: int, length: int) -> Iterator[slice]:
    size = min(max(size, 1), length - 1)
    for place in context.random.random(count):
        start = int(place * (length - size + 1))
        yield slice(start, start + size)


def time_mask(data: np.ndarray, context: Context, n: int, size: float) -> np.ndarray:
    masked = data.copy()
    for span in _spans(context, n, int(size * context.rows_per_second / 1000), len(data)):
        masked[span] = 0
    return masked


def frequency_mask(power: np.ndarray, context: Context, n: int, size: int) -> np.ndarray:
    masked = power.copy()
    for span in _spans(context, n, size, power.shape[1]):
        masked[:, span] = 0
    return masked


def dropout(data: np.ndarray, context: Context, rate: float) -> np.ndarray:
    return data * (context.random.random(data.shape, dtype=np.float32) >= rate)


def _gaussian(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return context.random.standard_normal(data.shape, dtype=np.float32) * np.float32(stddev)


def _bounded(data: np.ndarray, context: Context) -> np.ndarray:
    # A negative squared magnitude has no root, and would make every coefficient of its frame NaN.
    return data.clip(0 if context.domain == SPECTROGRAM else -_LARGEST_VALUE, _LARGEST_VALUE)


def add(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return _bounded(data + _gaussian(data, context, stddev), context)


def multiply(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return _bounded(data * (1 + _gaussian(data, context, stddev)), context)


# The first row of TensorFlow's DCT is longer than the others, so the way back is not just its transpose.
_TO_MEL = np.linalg.pinv(DCT)


def _rounded_at_random(context: Context, number: float) -> int:
    return int(number + context.random.random())


def specaugment(features: np.ndarray, context: Context, spans: float, ms: float, bands: int, width: int) -> np.ndarray:
    """Flatten `bands` of up to `width` mel channels, and `spans` a second of up to `ms`, to the clip's mean."""
    random, mean = context.random, features.mean(axis=0)
    hidden = np.zeros(MEL_CHANNELS, bool)
    for size in random.integers(width + 1, size=bands):
        start = random.integers(MEL_CHANNELS - size + 1)
        hidden[start : start + size] = True
    projection = np.einsum("cm,md->cd", DCT[:, hidden], _TO_MEL[hidden]).astype(np.float32)
    masked = features - np.einsum("td,cd->tc", features - mean, projection)
    for _ in range(_rounded_at_random(context, spans * len(features) / context.rows_per_second)):
        size = min(_rounded_at_random(context, random.random() * ms / 1000 * context.rows_per_second), len(masked) - 1)
        start = random.integers(len(masked) - size + 1)
        masked[start : start + size] = mean
    return masked


def jitter(features: np.ndarray, context: Context, share: float) -> np.ndarray:
    """Gaussian noise, of that share of each coefficient's deviation over the clip."""
    return features + context.random.standard_normal(features.shape, np.float32) * (
        features.std(axis=0) * np.float32(share)
    )
