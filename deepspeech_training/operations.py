"""The operations that a network's layers call, and that each backend supplies."""

from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.runtime.features import COEFFICIENTS, DCT

LAYER_NORM_EPSILON = 1e-12
CONVOLUTION_EPSILON = 1e-5

# Of `Ops.normalize`. A frame's first coefficient, c0, tells its level.
MEAN_ROWS = 64
ATTENTION_BY_C0 = float(1 / DCT[0].sum())  # so that a frame counts in proportion to its magnitude
_IS_C0 = np.arange(COEFFICIENTS) == 0
# The mean of a first syllable is that syllable's own spectrum, so some of the spectrum is left.
MEAN_SHARES = np.where(_IS_C0, 1, 0.7).astype(np.float32)
# A history holds its frames this much higher. One of zeros is then fainter than digital silence, and has no weight.
HISTORY_SHIFT = np.where(_IS_C0, 400, 0).astype(np.float32)

Arrays = Dict[str, np.ndarray]
Shapes = Dict[str, Tuple[int, ...]]
Value = Any  # whatever a backend computes with: an array, a tensor, or the name of a node in a file
Weights = Mapping[str, Value]
Reshape = Callable[[Value, Tuple[int, ...]], Value]  # NumPy's, or TensorFlow's


class Activation(NamedTuple):
    """What follows a hidden layer's product: a ReLU with a ceiling, any layer norm, and in training, dropout."""

    layer: int  # its number, by which training chooses the dropout
    ceiling: float
    norm: Tuple[Value, ...]  # layer norm's gain and shift, or nothing


class LstmState(NamedTuple):
    """All that an LSTM remembers of the frames so far. Each part is [clips, width]."""

    cell: Value
    output: Value


# By layer number: an LSTM's state, or a history of frames. It is empty before a clip's first frame.
State = Dict[int, Any]


class Convolved(NamedTuple):
    """What `Ops.convolve` gives."""

    mixed: Value
    delayed: Value
    history: Value


class Ops(ABC):
    """The operations that a backend supplies. `rows` is [frames, width], in an order that it chooses."""

    @abstractmethod
    def dense(self, rows: Value, matrix: Value, bias: Value, activation: Optional[Activation] = None) -> Value:
        """`rows @ matrix + bias`, and then the activation."""

    @abstractmethod
    def lstm(
        self, rows: Value, kernel: Value, bias: Value, state: Optional[LstmState]
    ) -> Tuple[Value, Optional[LstmState]]:
        """The output at each frame, and the state after the last. No state is a state of zeros. Frame by frame:

            admit, candidate, keep, emit = split(concatenate(row, output) @ kernel + bias, 4)
            cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
            output = sigmoid(emit) * tanh(cell)

        A backend that takes only whole clips gives no state back.
        """

    @abstractmethod
    def add(self, rows: Value, other_rows: Value) -> Value:
        """Their sum, as for a connection that skips a layer."""

    @abstractmethod
    def product(self, rows: Value, matrix: Value) -> Value:
        """`rows @ matrix`, inside the network, where training may round it as it does a hidden layer's."""

    @abstractmethod
    def columns(self, rows: Value, start: int, stop: int) -> Value:
        """`rows[:, start:stop]`."""

    @abstractmethod
    def convolve(self, rows: Value, taps: Value, delay: int, history: Value) -> Convolved:
        """Each column's own filter over its last few frames, scaled to a root mean square of 1 in each row:

            sums[t] = rows[t - len(taps) + 1] * taps[0] + ... + rows[t] * taps[-1]
            mixed[t] = sums[t] / sqrt(mean(sums[t] ** 2) + CONVOLUTION_EPSILON)
            delayed[t] = rows[t - delay]

        The history is the len(taps) - 1 frames before these, the oldest first, as [clips, frames * width]. No history
        is one of zeros. A backend that takes only whole clips gives none back.
        """

    @abstractmethod
    def normalize(self, rows: Value, frames: Value, history: Value) -> Tuple[Value, Value]:
        """Rows of MFCCs side by side, less the running mean of `frames`, which has one frame of them for each row:

            recent = frames[t - MEAN_ROWS + 1], ..., frames[t]
            mean[t] = softmax(ATTENTION_BY_C0 * recent[:, 0]) @ recent
            normalized[t] = rows[t] - tile(MEAN_SHARES * mean[t])

        It is cepstral mean normalisation, which takes out the level and the microphone. Loud frames count most, so
        pauses change little. It has no gradient. The history is as for `convolve`, but see `HISTORY_SHIFT`.
        """

    def reverse(self, rows: Value) -> Value:
        """Each clip's frames from the last to the first. No stream can do that, so only some backends have it."""
        raise NotImplementedError

    def feed_forward(
        self, rows: Value, matrix: Value, bias: Value, activation: Activation, narrowing: Value, skipped: Value
    ) -> Value:
        """Three operations in a row, which a backend may fuse."""
        return self.add(skipped, self.product(self.dense(rows, matrix, bias, activation), narrowing))
