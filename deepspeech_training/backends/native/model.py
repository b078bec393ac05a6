"""The network's operations on the compiled code alone. Importing TensorFlow can take longer than a whole test."""

import contextlib
from typing import TYPE_CHECKING, Any, Dict, Iterator, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.backends.native import activation as activations
from deepspeech_training.backends.native import convolution, running_mean
from deepspeech_training.backends.native.ctc import losses_alone
from deepspeech_training.backends.native.packing import Packing
from deepspeech_training.backends.native.product import Dense
from deepspeech_training.backends.native.recurrence import Recurrence
from deepspeech_training.errors import UserError
from deepspeech_training.operations import (
    HISTORY_SHIFT,
    LAYER_NORM_EPSILON,
    MEAN_ROWS,
    Activation,
    Convolved,
    LstmState,
    Ops,
    State,
)
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.spec import TrainedModel

if TYPE_CHECKING:  # It imports pandas, which transcription does without.
    from deepspeech_training.feeding.loader import Batch


class _LstmKernel:
    """An LSTM's input weights and its recurrent ones, each packed for its own product."""

    def __init__(self, kernel: np.ndarray, threads: int) -> None:
        width = kernel.shape[1] // 4
        self.project = Dense(kernel[:-width], threads)
        self.recurrence = Recurrence(kernel[-width:], threads)
        self.recurrence.run(kernel[:0], np.zeros(0, np.int32), np.zeros(4 * width, np.float32))  # which packs it


class NativeOps(Ops):
    """For rows that go by time, with `sizes[t]` clips at time t, the longest first. Matrices come ready packed."""

    def __init__(self, sizes: np.ndarray, threads: int) -> None:
        self._sizes = sizes
        self._threads = threads

    def dense(
        self, rows: np.ndarray, matrix: Dense, bias: np.ndarray, activation: Optional[Activation] = None
    ) -> np.ndarray:
        if not activation:
            return matrix(rows) + bias
        settings = activations.ActivationSettings(activation.ceiling, LAYER_NORM_EPSILON, dropout_rate=0)
        return activations.forward(matrix(rows), np.stack([bias, *activation.norm]), 0, settings, self._threads)

    def lstm(
        self, rows: np.ndarray, kernel: _LstmKernel, bias: np.ndarray, state: Optional[LstmState]
    ) -> Tuple[np.ndarray, LstmState]:
        outputs, state, _ = kernel.recurrence.run(kernel.project(rows), self._sizes, bias, state)
        return outputs, state

    def add(self, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
        return rows + other_rows

    def product(self, rows: np.ndarray, matrix: Dense) -> np.ndarray:
        return matrix(rows)

    def columns(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        return np.ascontiguousarray(rows[:, start:stop])

    def reverse(self, rows: np.ndarray) -> np.ndarray:
        return rows[convolution.reversal(convolution.starts_of(self._sizes))]

    def _after(self, history: Optional[np.ndarray], rows: np.ndarray, kept: int) -> Tuple[np.ndarray, np.ndarray, Any]:
        """The rows after the `kept` before them, each time's first row among those, and the next history."""
        if len(rows) > len(self._sizes):  # several clips, which are whole
            return rows, convolution.starts_of(self._sizes), None
        earlier = np.zeros((kept, rows.shape[1]), np.float32) if history is None else history.reshape(kept, -1)
        frames = np.concatenate([earlier, rows])
        return frames, np.arange(len(frames) + 1, dtype=np.int64), frames[-kept:].reshape(1, -1).copy()

    def convolve(self, rows: np.ndarray, taps: np.ndarray, delay: int, history: Optional[np.ndarray]) -> Convolved:
        frames, starts, history = self._after(history, rows, len(taps) - 1)
        mixed, delayed = convolution.forward(frames, taps, starts, delay)
        return Convolved(mixed[len(frames) - len(rows) :], delayed[len(frames) - len(rows) :], history)

    def normalize(self, rows: np.ndarray, frames: np.ndarray, history: Optional[np.ndarray]) -> Tuple[np.ndarray, Any]:
        frames, starts, history = self._after(history, frames + HISTORY_SHIFT, MEAN_ROWS - 1)
        return running_mean.normalize(rows, frames, starts), history


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _by_clip(logits: np.ndarray, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
    return [_softmax(logits[: len(clip), number]) for number, clip in enumerate(clips)]


class NativeModel(MeasurableModel):
    """A checkpoint's model on the CPU, without TensorFlow. With `threads` 0, it may use every core."""

    def __init__(self, model: TrainedModel, threads: int = 0) -> None:
        super().__init__(model.spec.alphabet, model.spec.features, model.spec.heard_narrow_band, model.description)
        self.spec, self.training = model.spec, model.training
        self._threads = threads or usable_cores()
        self.stride = model.spec.geometry.stride
        outline = Outline(model.spec.geometry)
        lstm_kernels = {each.kernel for each in outline.lstms}
        self._weights: Dict[str, Any] = {**model.operands}
        for name, value in self._weights.items():
            if value.ndim == 2 and name not in outline.taps:
                self._weights[name] = (_LstmKernel if name in lstm_kernels else Dense)(value, self._threads)

    def _forward(self, windows: np.ndarray, sizes: np.ndarray, state: State) -> Tuple[np.ndarray, State]:
        ops = NativeOps(sizes, self._threads)
        geometry = self.spec.geometry
        return geometry.forward(ops, self._weights, windows.reshape(-1, geometry.inputs), state)

    def _batch_logits(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """[time, clip, classes]."""
        packing = Packing(clips, self.stride)
        if not len(packing.sizes):
            return np.zeros((0, len(clips), self.spec.geometry.n_classes), np.float32)
        return packing.pad(self._forward(packing.windows(), packing.sizes, {})[0])

    @contextlib.contextmanager
    def _explaining_memory(self, clips: Sequence[np.ndarray], size_flag: str) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            seconds = sum(map(len, clips)) * self.features.step_ms / 1000
            raise UserError(
                f"The machine ran out of memory on {seconds:.0f} s of audio. Lower {size_flag}, or cut long clips."
            ) from error

    def run(self, batch: "Batch") -> Tuple[List[np.ndarray], np.ndarray]:
        clips = batch.rows
        with self._explaining_memory(clips, "--test_batch_size"):
            logits, label_lengths = self._batch_logits(clips), np.maximum(batch.label_lengths, 0)
            losses = losses_alone(logits, batch.lengths, batch.labels, label_lengths, self._threads)
        return _by_clip(logits, clips), np.where((batch.label_lengths >= 0) & (batch.lengths > 0), losses, np.inf)

    def probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        with self._explaining_memory(clips, "--batch_seconds"):
            return _by_clip(self._batch_logits(clips), clips)

    def initial_state(self) -> State:
        return {}

    def step(self, windows: np.ndarray, state: State) -> Tuple[np.ndarray, State]:
        read = windows[:: self.stride]
        logits, state = self._forward(read, np.ones(len(read), np.int32), state)
        return _softmax(logits.reshape(-1, self.spec.geometry.n_classes)[: len(windows)]), state

    def close(self) -> None:
        self._weights.clear()
