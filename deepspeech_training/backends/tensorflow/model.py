"""A checkpoint's network, on the device and with the LSTM kernel that training would use."""

from typing import List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.compute import Compute
from deepspeech_training.backends.interfaces import MeasurableModel, client_state_width
from deepspeech_training.backends.tensorflow.batch import BatchInputs, Variables
from deepspeech_training.backends.tensorflow.failures import explaining_device_errors, explaining_failures
from deepspeech_training.backends.tensorflow.ops import BlockStreamOps, logits_and_losses
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.operations import LstmState, Weights
from deepspeech_training.spec import TrainedModel
from deepspeech_training.tf_compat import tf


def _by_clip(probabilities: np.ndarray, lengths: np.ndarray) -> List[np.ndarray]:
    return [np.ascontiguousarray(probabilities[:length, clip]) for clip, length in enumerate(lengths)]


class TensorFlowModel(MeasurableModel):
    """A checkpoint's model in a TensorFlow session."""

    def __init__(self, model: TrainedModel, compute: Compute) -> None:
        super().__init__(model.spec.alphabet, model.spec.features, model.spec.heard_narrow_band, model.description)
        self.spec, self.training = model.spec, model.training
        self.stride = model.spec.geometry.stride
        with tf.Graph().as_default(), tf.device(compute.devices[0]):
            variables = Variables(model.spec.geometry.shapes)
            self._inputs = BatchInputs()
            logits, self._losses = logits_and_losses(
                self._inputs,
                variables.read(),
                model.spec.geometry,
                compute.kernel,
                threads=compute.kernel_threads,
                ctc_kernel="compiled",
            )
            self._probabilities = tf.nn.softmax(logits)
            self._build_step(model.spec.geometry.operands(variables.read(), tf.reshape))
            self._session = tf.Session(config=compute.session_config())
        with explaining_device_errors():
            variables.assign(self._session, model.weights)

    def _build_step(self, weights: Weights) -> None:
        self._windows = tf.placeholder(tf.float32, [None, INPUT_WIDTH])
        self._state = tf.placeholder(tf.float32, self.initial_state().shape)
        steps = tf.shape(self._windows)[0]
        state = LstmState(self._state[0], self._state[1])
        logits, state = BlockStreamOps(steps, steps[None]).run(self.spec.geometry, weights, self._windows, state)
        self._step_probabilities = tf.nn.softmax(logits)
        self._next_state = tf.stack(state)

    def run(self, batch: Batch) -> Tuple[List[np.ndarray], np.ndarray]:
        with explaining_device_errors(), explaining_failures([batch], "--test_batch_size"):
            probabilities, losses = self._session.run([self._probabilities, self._losses], self._inputs.feed(batch))
        possible = (batch.label_lengths >= 0) & (batch.label_lengths <= batch.lengths) & (batch.lengths > 0)
        return _by_clip(probabilities, batch.lengths), np.where(possible, losses[: len(possible)], np.inf)

    def probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        if not len(clips):
            return []
        lengths = np.array([len(clip) for clip in clips])
        padded = np.zeros((len(clips), max(1, lengths.max()), self.features.width), np.float32)
        for row, clip in zip(padded, clips):
            row[: len(clip)] = clip
        # cuDNN refuses a clip with no frames.
        feed = {self._inputs.features: padded, self._inputs.lengths: np.maximum(lengths, 1)}
        try:
            return _by_clip(self._session.run(self._probabilities, feed), lengths)
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            seconds = lengths.sum() * self.features.step_ms / 1000
            raise UserError(
                f"The device ran out of memory on {seconds:.0f} s of audio. Lower --batch_seconds."
            ) from error

    def initial_state(self) -> np.ndarray:
        return np.zeros((2, 1, client_state_width(self.spec.geometry)), np.float32)

    def step(self, windows: np.ndarray, state: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        feed = {self._windows: windows.reshape(-1, INPUT_WIDTH), self._state: state}
        probabilities, state = self._session.run([self._step_probabilities, self._next_state], feed)
        return probabilities, state

    def close(self) -> None:
        self._session.close()
