"""The network and its CTC loss on one batch, shared by training, validation and testing."""

from functools import partial
from typing import Any, Dict, Optional, Tuple

import numpy as np

from deepspeech_training.features.loader import Batch
from deepspeech_training.features.settings import COEFFICIENTS
from deepspeech_training.model import network
from deepspeech_training.model.activation_cpu import cpu_activation
from deepspeech_training.model.geometry import Geometry
from deepspeech_training.model.kernels import KERNELS
from deepspeech_training.model.packing import Packing
from deepspeech_training.tf_compat import tf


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


def _ctc_losses(logits: tf.Tensor, inputs: BatchInputs) -> tf.Tensor:
    # TensorFlow 1.15 refuses an empty transcript. It gets a stand-in label, and then the loss of its one real path.
    labels = tf.pad(inputs.labels, [[0, 0], [0, 1]])
    places = tf.where(tf.sequence_mask(tf.maximum(inputs.label_lengths, 1), tf.shape(labels)[1]))
    losses = tf.raw_ops.CTCLoss(
        inputs=logits,
        labels_indices=places,
        labels_values=tf.gather_nd(labels, places),
        sequence_length=inputs.lengths,
    ).loss
    running = tf.transpose(tf.sequence_mask(inputs.lengths, dtype=tf.float32))
    all_blank = -tf.reduce_sum(tf.nn.log_softmax(logits)[:, :, -1] * running, axis=0)
    return tf.where(inputs.label_lengths > 0, losses, all_blank)


def logits_and_losses(
    inputs: BatchInputs,
    weights: network.Weights,
    geometry: Geometry,
    kernel: str,
    dropout: Optional[network.Dropout] = None,
    precision: tf.DType = tf.float32,
    threads: int = 0,
) -> Tuple[tf.Tensor, tf.Tensor]:
    """Logits as [time, clip, classes], and each clip's negative log-likelihood. `threads` is for the cpu kernel."""
    packing = Packing(inputs.lengths)
    run_lstm, activate = KERNELS[kernel], None
    if kernel == "cpu":
        run_lstm, activate = partial(run_lstm, threads=threads), cpu_activation(weights, geometry, dropout, threads)

    def lstm(rows: tf.Tensor, lstm_kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return run_lstm(rows, packing, lstm_kernel, bias, precision)

    windows = network.context_windows(inputs.features, packing)
    logits = packing.pad(network.logits(windows, weights, geometry, lstm, dropout, precision, activate))
    return logits, _ctc_losses(logits, inputs)
