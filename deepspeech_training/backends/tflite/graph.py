"""The streaming model in TensorFlow Lite operators, at versions that the stock client's runtime (2.3) knows.

TensorFlow's converters are not used: that of TensorFlow 2 quantises to an operator which the client refuses.
"""

from functools import reduce
from typing import Callable, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.interfaces import StreamOps, client_state_width
from deepspeech_training.backends.tflite.builder import Tensor, TfliteBuilder
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.operations import (
    ATTENTION_BY_C0,
    CONVOLUTION_EPSILON,
    HISTORY_SHIFT,
    LAYER_NORM_EPSILON,
    MEAN_ROWS,
    MEAN_SHARES,
    Activation,
    Convolved,
    LstmState,
)
from deepspeech_training.runtime.exports import STATE_INPUTS, STATE_OUTPUTS, Metadata
from deepspeech_training.runtime.features import (
    COEFFICIENTS,
    LOWER_MEL_HZ,
    MEL_CHANNELS,
    WINDOW_FRAMES,
    FeatureSettings,
    spectrogram_bins,
)
from deepspeech_training.spec import TrainedModel

_INT8_STEPS = 127
_SMALLEST_RANGE = 1e-8  # keeps a row or column of zeros from dividing by zero


def _ranges(matrix: np.ndarray, axis: int) -> np.ndarray:
    return np.maximum(np.abs(matrix).max(axis=axis), _SMALLEST_RANGE)


class TfliteOps(StreamOps):
    """Adds operators for `steps` frames of each clip. `windows` is the network's input."""

    def __init__(self, builder: TfliteBuilder, windows: Tensor, steps: int, quantize: bool) -> None:
        self._builder = builder
        self._apply = builder.apply
        self._inputs = {windows}  # and any columns of them
        self._steps = steps
        self._quantize = quantize

    def _affine(self, matrix: np.ndarray, bias: np.ndarray) -> Callable[[Tensor], Tensor]:
        """`rows @ matrix + bias`, with the constants stored once however often it is applied."""
        constant = self._builder.constant
        gains: Optional[Tensor] = None
        if self._quantize:
            # The old operator has one scale for a whole matrix. A product after it gives each output its own.
            ranges = _ranges(matrix, axis=0)
            steps = np.rint(matrix * (_INT8_STEPS / ranges))
            stored = constant(steps.T, "int8", scale=1 / _INT8_STEPS), constant(bias / ranges)
            gains = constant(ranges)
        else:
            stored = constant(matrix.T), constant(bias)

        def affine(rows: Tensor) -> Tensor:
            rows = self._apply("FULLY_CONNECTED", rows, *stored, shape=(rows.shape[0], len(bias)))
            return self._apply("MUL", rows, gains) if gains else rows

        return affine

    def dense(
        self, rows: Tensor, matrix: np.ndarray, bias: np.ndarray, activation: Optional[Activation] = None
    ) -> Tensor:
        constant = self._builder.constant
        if self._quantize and rows in self._inputs:
            # Normalised features leave this matrix with rows of very unequal size; eight bits would lose the small.
            ranges = _ranges(matrix, axis=1)
            rows = self._apply("MUL", rows, constant(ranges))
            matrix = matrix / ranges[:, None]
        rows = self._affine(matrix, bias)(rows)
        if not activation:
            return rows
        rows = self._apply("MINIMUM", self._apply("RELU", rows), constant([activation.ceiling]))
        return self._layer_norm(rows, *activation.norm) if activation.norm else rows

    def product(self, rows: Tensor, matrix: np.ndarray) -> Tensor:
        return self._affine(matrix, np.zeros(matrix.shape[1]))(rows)

    def _mean(self, rows: Tensor) -> Tensor:
        return self._apply("MEAN", rows, self._builder.constant([1], "int32"), shape=(rows.shape[0], 1), KeepDims=True)

    def _scaled_to_one(self, rows: Tensor, epsilon: float) -> Tensor:
        apply = self._apply
        mean_square = apply("ADD", self._mean(apply("MUL", rows, rows)), self._builder.constant([epsilon]))
        return apply("MUL", rows, apply("RSQRT", mean_square))

    def _layer_norm(self, rows: Tensor, gain: np.ndarray, shift: np.ndarray) -> Tensor:
        constant = self._builder.constant
        normalised = self._scaled_to_one(self._apply("SUB", rows, self._mean(rows)), LAYER_NORM_EPSILON)
        return self._apply("ADD", self._apply("MUL", normalised, constant(gain)), constant(shift))

    def _take(self, rows: Tensor, places: np.ndarray) -> Tensor:
        numbers = self._builder.constant(places.ravel(), "int32")
        return self._apply("GATHER", rows, numbers, shape=(places.size, rows.shape[1]), Axis=0)

    def _after(self, history: Tensor, rows: Tensor) -> Tuple[Tensor, np.ndarray, Tensor]:
        """The history's frames and the rows, where each [time, clip] lies among those, and the next history."""
        clips, width = history.shape[0], rows.shape[1]
        earlier = self._builder.reshape(history, (clips * history.shape[1] // width, width))
        frames = self._apply("CONCATENATION", earlier, rows, shape=(earlier.shape[0] + rows.shape[0], width), Axis=0)
        # The history goes by clip, and the rows by time.
        numbers = np.arange(frames.shape[0])
        places = np.vstack(
            [numbers[: earlier.shape[0]].reshape(clips, -1).T, numbers[earlier.shape[0] :].reshape(-1, clips)]
        )
        return frames, places, self._builder.reshape(self._take(frames, places[self._steps :].T), history.shape)

    def convolve(self, rows: Tensor, taps: np.ndarray, delay: int, history: Tensor) -> Convolved:
        frames, places, history = self._after(history, rows)
        shifted = [self._take(frames, places[start : start + self._steps]) for start in range(len(taps))]
        terms = (self._apply("MUL", each, self._builder.constant(tap)) for each, tap in zip(shifted, taps))
        mixed = self._scaled_to_one(reduce(self.add, terms), CONVOLUTION_EPSILON)
        return Convolved(mixed, shifted[-1 - delay], history)

    def normalize(self, rows: Tensor, frames: Tensor, history: Tensor) -> Tuple[Tensor, Tensor]:
        apply, constant, reshape = self._apply, self._builder.constant, self._builder.reshape
        count = rows.shape[0]
        frames, places, history = self._after(history, apply("ADD", frames, constant(HISTORY_SHIFT)))
        frames = apply("SUB", frames, constant(HISTORY_SHIFT))
        recent = self._take(frames, np.stack([places[lag : lag + self._steps] for lag in range(MEAN_ROWS)], axis=2))
        levels = reshape(self.columns(recent, 0, 1), (count, MEAN_ROWS))
        weights = reshape(apply("SOFTMAX", levels, Beta=ATTENTION_BY_C0), (count, MEAN_ROWS, 1))
        terms = apply("MUL", reshape(recent, (count, MEAN_ROWS, COEFFICIENTS)), weights)
        means = apply("SUM", terms, constant([1], "int32"), shape=(count, COEFFICIENTS))
        removed = apply("MUL", means, constant(MEAN_SHARES))
        normalized = apply("SUB", rows, self.join([removed] * (rows.shape[1] // COEFFICIENTS)))
        self._inputs.add(normalized)
        return normalized, history

    def strided(self, stride: int, network: Callable[[StreamOps, Tensor], Tensor], windows: Tensor) -> Tensor:
        places = np.arange(windows.shape[0]).reshape(self._steps, -1)
        fewer = self._take(windows, places[::stride])
        logits = network(TfliteOps(self._builder, fewer, len(places[::stride]), self._quantize), fewer)
        frames = self._builder.reshape(logits, (logits.shape[0] * stride, logits.shape[1] // stride))
        by_time = np.arange(frames.shape[0]).reshape(-1, places.shape[1], stride).swapaxes(1, 2)
        return self._take(frames, by_time.ravel()[: places.size])

    def lstm(
        self, rows: Tensor, kernel: np.ndarray, bias: np.ndarray, state: Optional[LstmState]
    ) -> Tuple[Tensor, LstmState]:
        assert state
        apply = self._apply
        split = self._builder.split
        width = len(bias) // 4
        # Apart, the inputs' part of the kernel is read once for all steps, and the output, which is within 1,
        # is not rounded on the scale of inputs that reach 20.
        projected = self._affine(kernel[:-width], bias)(rows)
        recur = self._affine(kernel[-width:], np.zeros_like(bias))
        cell, output = state
        outputs = []
        for step in split(projected, self._steps, axis=0):
            admit, candidate, keep, emit = split(apply("ADD", step, recur(output)), 4, axis=1)
            admitted = apply("MUL", apply("LOGISTIC", admit), apply("TANH", candidate))
            cell = apply("ADD", apply("MUL", apply("LOGISTIC", keep), cell), admitted)
            output = apply("MUL", apply("LOGISTIC", emit), apply("TANH", cell))
            outputs.append(output)
        return apply("CONCATENATION", *outputs, shape=(rows.shape[0], width), Axis=0), LstmState(cell, output)

    def add(self, rows: Tensor, other_rows: Tensor) -> Tensor:
        return self._apply("ADD", rows, other_rows)

    def columns(self, rows: Tensor, start: int, stop: int) -> Tensor:
        places = self._builder.constant(np.arange(start, stop), "int32")
        taken = self._apply("GATHER", rows, places, shape=(rows.shape[0], stop - start), Axis=1)
        if rows in self._inputs:
            self._inputs.add(taken)
        return taken

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        shape = (parts[0].shape[0], sum(part.shape[1] for part in parts))
        return self._apply("CONCATENATION", *parts, shape=shape, Axis=1)


def _add_network(builder: TfliteBuilder, model: TrainedModel, batch_size: int, steps: int, quantize: bool) -> None:
    geometry = model.spec.geometry
    windows = builder.input("input_node", (batch_size, steps, WINDOW_FRAMES, COEFFICIENTS))
    state = LstmState(*(builder.input(name, (batch_size, client_state_width(geometry))) for name in STATE_INPUTS))
    if batch_size > 1:
        order = builder.constant([1, 0, 2, 3], "int32")
        windows = builder.apply("TRANSPOSE", windows, order, shape=(steps, batch_size, *windows.shape[2:]))
    windows = builder.reshape(windows, (steps * batch_size, INPUT_WIDTH))
    logits, state = TfliteOps(builder, windows, steps, quantize).run(geometry, model.operands, windows, state)
    for part, name in zip(state, STATE_OUTPUTS):
        builder.reshape(part, part.shape, name)
    builder.apply("SOFTMAX", logits, output="logits", Beta=1.0)


def _add_features(builder: TfliteBuilder, features: FeatureSettings) -> None:
    samples = builder.input("input_samples", [features.window_samples])
    spectrogram = builder.apply(
        "AudioSpectrogram",
        builder.reshape(samples, (features.window_samples, 1)),
        shape=(1, 1, spectrogram_bins(features)),
        window_size=features.window_samples,
        stride=features.step_samples,
        magnitude_squared=True,
    )
    mfccs = builder.apply(
        "Mfcc",
        spectrogram,
        builder.constant([features.sample_rate], "int32"),
        shape=(1, 1, COEFFICIENTS),
        upper_frequency_limit=float(features.upper_mel_hz),
        lower_frequency_limit=LOWER_MEL_HZ,
        filterbank_channel_count=MEL_CHANNELS,
        dct_coefficient_count=COEFFICIENTS,
    )
    builder.reshape(mfccs, (1, COEFFICIENTS), "mfccs")


def _add_metadata(builder: TfliteBuilder, metadata: Metadata) -> None:
    """The client runs the operator behind each item, and crashes on a bare constant."""
    for name, number in metadata.numbers.items():
        builder.reshape(builder.constant([number], "int32"), [1], f"metadata_{name}")
    # Strings come last, as the runtime plans no memory beyond one. TensorFlow 1.15's RESHAPE cannot copy them.
    for name, text in metadata.strings.items():
        builder.apply("GATHER", builder.string(text), builder.constant([0], "int32"), output=f"metadata_{name}")


def tflite_model(model: TrainedModel, metadata: Metadata, batch_size: int, steps: int, quantize: bool) -> bytearray:
    builder = TfliteBuilder()
    _add_features(builder, metadata.features)
    _add_network(builder, model, batch_size, steps, quantize)
    _add_metadata(builder, metadata)
    return builder.finish()
