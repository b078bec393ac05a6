"""Effects on [frames, 26] MFCCs that take their scale from the clip, so that no value lands far from speech."""

import numpy as np

from deepspeech_training.features.augment.context import Context
from deepspeech_training.features.mfcc import DCT
from deepspeech_training.features.settings import MEL_CHANNELS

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
