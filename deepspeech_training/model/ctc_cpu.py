"""The CTC loss of a training step on a CPU. TensorFlow's own takes a small model a tenth of its step, or more."""

from typing import Any, Callable, Sequence, Tuple

import numpy as np

from deepspeech_training.cores import usable_cores
from deepspeech_training.model.compiled.ctc import losses_and_gradient
from deepspeech_training.model.compiled_op import compiled_op
from deepspeech_training.tf_compat import tf


def cpu_ctc_losses(
    logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor, threads: int = 0
) -> tf.Tensor:
    def run(*arrays: Any) -> Sequence[np.ndarray]:
        return losses_and_gradient(*arrays, threads=threads or usable_cores())  # type: ignore[misc]

    @tf.custom_gradient
    def ctc(logits: tf.Tensor) -> Tuple[tf.Tensor, Callable[..., Any]]:
        results = [(tf.float32, [None]), (tf.float32, logits.shape)]
        losses, gradient = compiled_op("ctc", run, [logits, lengths, labels, label_lengths], results)
        return losses, lambda d_losses: gradient * d_losses[None, :, None]

    return ctc(logits)
