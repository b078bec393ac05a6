"""What training minimises: the CTC loss of the network under dropout, less any reward for staying unsure."""

from typing import Tuple

from deepspeech_training.backends.compute import Compute
from deepspeech_training.backends.tensorflow.batch import BatchInputs
from deepspeech_training.backends.tensorflow.ops import SeededDropout, logits_and_losses
from deepspeech_training.network import Geometry
from deepspeech_training.operations import Weights
from deepspeech_training.tf_compat import HOST, tf
from deepspeech_training.training.settings import StepSettings


def _negative_entropy(logits: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Summed over the clips' real frames."""
    with tf.device(HOST):
        is_real = tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))[:, :, None]
    logs = tf.nn.log_softmax(logits)
    return tf.reduce_sum(tf.exp(logs) * logs * is_real)


def objective_and_losses(
    inputs: BatchInputs,
    weights: Weights,
    geometry: Geometry,
    settings: StepSettings,
    compute: Compute,
    seed: tf.Tensor,
) -> Tuple[tf.Tensor, tf.Tensor]:
    """The objective, summed over a batch's clips; and each clip's CTC loss alone, which is what is reported."""
    dropout = SeededDropout(settings.dropout_in(geometry), seed, geometry)
    weights = dropout.on_recurrent_weights(weights, settings.recurrent_dropout)
    precision = tf.as_dtype(compute.precision)
    logits, losses = logits_and_losses(
        inputs, weights, geometry, compute.kernel, dropout, precision, compute.kernel_threads, compute.ctc_kernel
    )
    objective = tf.reduce_sum(losses)
    if settings.confidence_penalty:
        objective += settings.confidence_penalty * _negative_entropy(logits, inputs.lengths)
    return objective, losses
