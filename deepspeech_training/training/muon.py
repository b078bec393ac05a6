"""Muon's step for a matrix: its momentum, with every singular value brought near one (Jordan et al., 2024).

Neighbouring frames are alike, so a gradient is mostly a few strong directions, and Adam learns the others slowly.
"""

import numpy as np

from deepspeech_training.model.geometry import LSTM_KERNEL, OUTPUT_LAYER
from deepspeech_training.tf_compat import tf

MOMENTUM = 0.95
# Of x, x^3 and x^5. Each polynomial is the minimax fit to 1 over what the one before leaves, with 2% to spare for
# rounding. Together they take singular values from 0.01 to 1 to within 0.3 of 1, which is near enough.
_POLYNOMIALS = ((7.942, -22.287, 15.824), (3.588, -2.584, 0.489), (2.660, -1.913, 0.419))
_ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's step at a rate of 1; so one rate serves both


def takes_muon(name: str, rank: int) -> bool:
    """The hidden layers' matrices do. The output layer's columns are classes, rare and common, and keep Adam."""
    return rank == 2 and not name.startswith(f"layer_{OUTPUT_LAYER}/")


def orthogonalized(matrix: tf.Tensor, precision: tf.DType = tf.float32) -> tf.Tensor:
    rows, columns = matrix.shape.as_list()
    tall, identity = rows > columns, tf.eye(min(rows, columns))
    matrix = tf.cast(matrix * tf.rsqrt(2 * tf.nn.l2_loss(matrix) + 1e-30), precision)
    for number, factors in enumerate(_POLYNOMIALS):
        gram = tf.matmul(matrix, matrix, transpose_a=tall, transpose_b=not tall)
        gram, squared = tf.cast(gram, tf.float32), tf.cast(tf.matmul(gram, gram), tf.float32)
        if number == 0:
            # The eighth root of the sum of the singular values' eighth powers is just above the largest.
            scale = tf.pow(2 * tf.nn.l2_loss(squared) + 1e-30, -1 / 8) / 1.01
            factors = (factors[0] * scale, factors[1] * scale**3, factors[2] * scale**5)
        mixer = tf.cast(factors[0] * identity + factors[1] * gram + factors[2] * squared, precision)
        matrix = tf.matmul(matrix, mixer) if tall else tf.matmul(mixer, matrix)
    return tf.cast(matrix, tf.float32)


def muon_direction(name: str, momentum: tf.Tensor, precision: tf.DType) -> tf.Tensor:
    """The LSTM's input weights and its recurrent ones are two matrices."""
    matrices = tf.split(momentum, 2) if name == LSTM_KERNEL else [momentum]
    size = _ADAM_STEP_SIZE * np.sqrt(max(matrices[0].shape.as_list()))
    return tf.concat([orthogonalized(matrix, precision) for matrix in matrices], axis=0) * size
