"""The network as the cpu kernel runs it: TensorFlow's matrix products, and compiled code between them."""

from typing import Optional

import numpy as np

from deepspeech_training.model import network
from deepspeech_training.model.activation_cpu import cpu_activation
from deepspeech_training.model.geometry import Geometry
from deepspeech_training.model.lstm_cpu import cpu_lstm
from deepspeech_training.model.packing import Packing
from deepspeech_training.tf_compat import COMPILES_EACH_PRODUCT_SHAPE, tf

_WIDE = 1024  # from here on, spare rows cost more than new shapes do


def _with_spare_rows(rows: tf.Tensor, width: int) -> tf.Tensor:
    """Add rows of zeros up to one of a few counts, which are 4% too many on average, or 2% for a wide model.

    For each new shape oneDNN writes code, and keeps it. That takes 20 ms and 6 MB for a step's products.
    """
    counts_per_doubling = 16 if width >= _WIDE else 8
    spacings = np.maximum(2 ** np.arange(31) // counts_per_doubling, 16).astype(np.int32)
    count = tf.shape(rows)[0]
    spacing = tf.gather(spacings, tf.reduce_sum(tf.cast(count >= 2 ** np.arange(1, 31, dtype=np.int32), tf.int32)))
    return tf.pad(rows, [[0, -count % spacing], [0, 0]])


def cpu_logits(
    windows: tf.Tensor,
    packing: Packing,
    weights: network.Weights,
    geometry: Geometry,
    dropout: Optional[network.Dropout],
    precision: tf.DType,
    threads: int,
) -> tf.Tensor:
    def lstm(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return cpu_lstm(rows, packing, kernel, bias, precision, threads)

    rows = _with_spare_rows(windows, geometry.n_hidden) if COMPILES_EACH_PRODUCT_SHAPE else windows
    rows.set_shape(windows.shape)
    activate = cpu_activation(weights, geometry, dropout, threads)
    return network.logits(rows, weights, geometry, lstm, None, precision, activate)[: tf.shape(windows)[0]]
