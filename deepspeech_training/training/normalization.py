"""Feature normalisation as a change of coordinates for layer 1, which only the optimiser sees.

A layer that reads `(x - mean) @ D` with weights Wn and bias bn is the layer that reads the raw window x with
`W = D @ Wn` and `b = bn - mean @ W`. The variables are always W and b, so checkpoints and exports know nothing of this.
"""

from typing import TypeVar

import numpy as np

from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.network import INPUT_WIDTH, Linear
from deepspeech_training.operations import Arrays
from deepspeech_training.runtime.features import context_windows
from deepspeech_training.spec import ModelSpec
from deepspeech_training.tf_compat import tf
from deepspeech_training.training.data import plain_features

_FIRST_LAYER = Linear(1, INPUT_WIDTH, 0)  # of any width
INPUT_WEIGHTS, INPUT_BIAS = _FIRST_LAYER.matrix, _FIRST_LAYER.bias

_MOST_CLIPS, _MOST_SECONDS = 128, 400
_LEAST_DEVIATION = 0.1  # so that a constant coefficient is not blown up; those of speech vary several times as much

_Matrix = TypeVar("_Matrix", np.ndarray, tf.Tensor)


def sample_windows(clips: ClipSet, spec: ModelSpec) -> np.ndarray:
    """[frames, 494] from clips spread evenly over the set, without augmentation and padded as a client pads."""
    count = int(np.clip(_MOST_SECONDS / clips.durations.mean(), 1, min(_MOST_CLIPS, len(clips))))
    chosen = ((np.arange(count) + 0.5) * len(clips) / count).astype(np.int64)
    features = plain_features(clips, chosen, spec)
    return np.concatenate([context_windows(frames) for frames in features]).reshape(-1, INPUT_WIDTH)


class Normalization:
    """The change of coordinates that these windows call for.

    D is diagonal here. Only `gradient` and `to_raw` rely on that.
    """

    def __init__(self, windows: np.ndarray) -> None:
        mean = windows.mean(axis=0, dtype=np.float64).astype(np.float32)
        deviation = np.maximum(windows.std(axis=0, dtype=np.float64), _LEAST_DEVIATION).astype(np.float32)
        self._mean, self._scale = mean[:, None], 1 / deviation[:, None]
        # About how many times larger each row of the gradient is for W than for Wn.
        self.raw_magnitude = np.hypot(mean, deviation)[:, None]

    def gradient(self, of_weights: tf.Tensor, of_bias: tf.Tensor) -> tf.Tensor:
        """The gradient for Wn, from those for W and b. That for bn is the one for b."""
        return (of_weights - of_bias[None, :] * self._mean) * self._scale

    def to_raw(self, weights: _Matrix) -> _Matrix:
        """W from Wn, or a change of the one from a change of the other."""
        return weights * self._scale

    def bias_shift(self, raw_change: tf.Tensor) -> tf.Tensor:
        """What b must gain with this change of W, for bn to stay as it is."""
        return -tf.matmul(self._mean.T, raw_change)[0]

    def folded(self, fresh: Arrays) -> Arrays:
        """Layer 1's W and b, taking these weights as Wn and bn."""
        weights = self.to_raw(fresh[INPUT_WEIGHTS])
        return {INPUT_WEIGHTS: weights, INPUT_BIAS: fresh[INPUT_BIAS] - (self._mean * weights).sum(axis=0)}
