"""What is fed into a graph: a batch, packed so that no work goes into padding, and the variables' values."""

from typing import Any, Dict, Mapping, Optional, Tuple

import numpy as np

from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.runtime.features import COEFFICIENTS, CONTEXT_FRAMES, WINDOW_FRAMES
from deepspeech_training.tf_compat import HOST, tf


class Packing:
    """A ragged batch as one matrix with a row for each real frame.

    Rows go by time, and within one time step from the longest clip to the shortest. The clips that are still running
    at a step are therefore the first rows of the step before, and the LSTM's batch shrinks by slicing.
    The host works out where each row belongs: that sets shapes, which a card would stall to send back.
    """

    def __init__(self, lengths: tf.Tensor) -> None:
        self.lengths = lengths
        with tf.device(HOST):
            self.clip_count = tf.shape(lengths)[0]
            self.step_count = tf.reduce_max(lengths)
            longest_first = tf.math.top_k(lengths, self.clip_count)
            running = tf.range(self.step_count)[:, None] < longest_first.values[None, :]
            self.step_sizes = tf.reduce_sum(tf.cast(running, tf.int32), axis=1)
            places = tf.cast(tf.where(running), tf.int32)
            self.times = places[:, 0]
            self.clips = tf.gather(longest_first.indices, places[:, 1])
            self._positions = tf.stack([self.times, self.clips], axis=1)

    def pad(self, rows: tf.Tensor) -> tf.Tensor:
        """[frames, width] to [time, clip, width], zero past each clip's end."""
        width = int(rows.shape[1])
        padded = tf.scatter_nd(self._positions, rows, [self.step_count, self.clip_count, width])
        padded.set_shape([None, None, width])
        return padded

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """The inverse of `pad`."""
        return tf.gather_nd(padded, self._positions)


class BatchInputs:
    """Placeholders for a `Batch`."""

    def __init__(self) -> None:
        self.features = tf.placeholder(tf.float32, [None, None, COEFFICIENTS], "features")
        self.lengths = tf.placeholder(tf.int32, [None], "lengths")
        self.labels = tf.placeholder(tf.int32, [None, None], "labels")
        self.label_lengths = tf.placeholder(tf.int32, [None], "label_lengths")

    def feed(self, batch: Batch) -> Dict[tf.Tensor, Any]:
        """cuDNN and CTC refuse empty batches and clips, so each becomes one blank frame, for the caller to ignore."""
        features, lengths, labels, label_lengths = batch.features, batch.lengths, batch.labels, batch.label_lengths
        if not len(lengths):
            lengths, labels, label_lengths = np.zeros(1), np.zeros((1, 0)), np.zeros(1)
        if not features.size:
            features = np.zeros((len(lengths), 1, COEFFICIENTS))
        return {
            self.features: features,
            self.lengths: np.maximum(lengths, 1),
            self.labels: labels,
            self.label_lengths: np.where(label_lengths <= lengths, np.maximum(label_lengths, 0), 0),
        }


class StagedInputs(BatchInputs):
    """Features that wait on the device: run `advance` with each step, and it copies the next one's meanwhile.

    The labels and lengths are not staged, since their ops read them from the host. `feed` goes round the stage.
    """

    def __init__(self) -> None:
        super().__init__()
        self._arriving = self.features
        stage = tf.Variable(self._arriving, shape=self._arriving.shape, name="staged_features", use_resource=True)
        self.features, self._put = stage.read_value(), stage.initializer
        with tf.control_dependencies([self.features]):
            self.advance = stage.assign(self._arriving, read_value=False)
        self._staged: Optional[Batch] = None

    def feed_ahead(self, session: tf.Session, batch: Batch, following: Batch) -> Dict[tf.Tensor, Any]:
        feed = self.feed(batch)
        features = feed.pop(self.features)
        if batch is not self._staged:
            session.run(self._put, {self._arriving: features})
        self._staged = following
        return {**feed, self._arriving: self.feed(following)[self.features]}


def packed_windows(features: tf.Tensor, packing: Packing, stride: int = 1) -> tf.Tensor:
    """Zero-padded [clip, time, 26] features to a packed row of 19 frames around every `stride`th real frame."""
    padded = tf.pad(features, [[0, 0], [CONTEXT_FRAMES, CONTEXT_FRAMES], [0, 0]])
    padded_length = tf.shape(padded)[1]
    with tf.device(HOST):
        first_frames = packing.clips * padded_length + packing.times * stride
        places = first_frames[:, None] + tf.range(WINDOW_FRAMES)
    frames = tf.gather(tf.reshape(padded, [-1, COEFFICIENTS]), places)
    return tf.reshape(frames, [-1, INPUT_WIDTH])


class Variables:
    """Named variables. Values are fed, since a graph that had them built in would hold a second copy for good."""

    def __init__(self, shapes: Mapping[str, Tuple[int, ...]]) -> None:
        self._feeds = {name: tf.placeholder(tf.float32, shape) for name, shape in shapes.items()}
        self.by_name = {name: tf.Variable(feed, name=name, use_resource=True) for name, feed in self._feeds.items()}

    def read(self) -> Dict[str, tf.Tensor]:
        return {name: variable.read_value() for name, variable in self.by_name.items()}

    def assign(self, session: tf.Session, values: Mapping[str, np.ndarray]) -> None:
        initializers = [self.by_name[name].initializer for name in values]
        session.run(initializers, {self._feeds[name]: value for name, value in values.items()})
