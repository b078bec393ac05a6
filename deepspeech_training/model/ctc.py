"""The CTC loss, by TensorFlow's CPU op, our compiled one or, on TensorFlow 2, cuDNN's. The blank is the last class."""

from typing import Any, List, Tuple

import numpy as np

from deepspeech_training.model.ctc_cpu import cpu_ctc_losses
from deepspeech_training.model.failures import reason_of
from deepspeech_training.tf_compat import tf

CUDNN_MOST_LABELS = 255
_CUDNN_TOLERANCE = 0.01  # as a share of the largest value


def run_cudnn_ctc(**arguments: tf.Tensor) -> Tuple[tf.Tensor, tf.Tensor]:
    """The one place that needs a GPU: losses and their gradient, with the blank as class 0."""
    return tf.raw_ops.CTCLossV2(**arguments)


def _cudnn_losses(logits: tf.Tensor, labels: tf.Tensor, fits: tf.Tensor, **arguments: tf.Tensor) -> tf.Tensor:
    @tf.custom_gradient
    def losses_of(logits: tf.Tensor) -> Tuple[tf.Tensor, Any]:
        def on_gpu() -> List[tf.Tensor]:
            blank_first = tf.concat([logits[:, :, -1:], logits[:, :, :-1]], 2)
            losses, gradient = run_cudnn_ctc(inputs=blank_first, labels_values=labels + 1, **arguments)
            return [losses, tf.concat([gradient[:, :, 1:], gradient[:, :, :1]], 2)]

        def on_cpu() -> List[tf.Tensor]:
            with tf.device("/cpu:0"):
                return list(tf.raw_ops.CTCLoss(inputs=logits, labels_values=labels, **arguments))

        losses, gradient = tf.cond(fits, on_gpu, on_cpu)
        return losses, lambda weights: gradient * weights[:, None]

    return losses_of(logits)


def ctc_losses(
    logits: tf.Tensor,
    lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    kernel: str = "cpu",
    threads: int = 0,
) -> tf.Tensor:
    """Each clip's negative log-likelihood. With `cudnn`, a batch with too long a transcript goes to the CPU."""
    if kernel == "compiled":
        return cpu_ctc_losses(logits, lengths, labels, label_lengths, threads)
    # Both of TensorFlow's ops read the labels from the host.
    with tf.device("/cpu:0"):
        # TensorFlow 1.15 refuses an empty transcript. It gets a stand-in label, and then the loss of its one real path.
        labels = tf.pad(labels, [[0, 0], [0, 1]])
        places = tf.where(tf.sequence_mask(tf.maximum(label_lengths, 1), tf.shape(labels)[1]))
        values = tf.gather_nd(labels, places)
        fits = tf.reduce_max(label_lengths) <= CUDNN_MOST_LABELS
    if kernel == "cudnn":
        losses = _cudnn_losses(logits, values, fits, labels_indices=places, sequence_length=lengths)
    else:
        losses, _ = tf.raw_ops.CTCLoss(
            inputs=logits, labels_indices=places, labels_values=values, sequence_length=lengths
        )
    running = tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))
    all_blank = -tf.reduce_sum(tf.nn.log_softmax(logits)[:, :, -1] * running, axis=0)
    return tf.where(label_lengths > 0, losses, all_blank)


def probe_ctc(kernel: str, device: str, config: tf.ConfigProto, longest: int = CUDNN_MOST_LABELS) -> List[np.ndarray]:
    """Losses and their gradient on a fixed ragged batch, with repeated labels, an empty transcript and a long one."""
    random = np.random.RandomState(0)
    lengths, label_lengths = np.array([9, 2 * longest, 1, 30]), np.array([4, longest, 0, 12])
    values = random.normal(size=(2 * longest, 4, 6)), lengths, random.randint(5, size=(4, longest)), label_lengths
    with tf.Graph().as_default(), tf.device(device):
        inputs = [tf.placeholder(tf.int32 if value.ndim < 3 else tf.float32, value.shape) for value in values]
        losses = ctc_losses(inputs[0], inputs[1], inputs[2], inputs[3], kernel)
        (gradient,) = tf.gradients(losses, inputs[0], tf.constant([1, 0.5, 2, 1.5]))
        with tf.Session(config=config) as session:
            losses, gradient = session.run([losses, gradient], dict(zip(inputs, values)))
    # Nothing reads the gradient past a clip's end.
    return [losses / lengths, gradient[np.arange(2 * longest)[:, None] < lengths]]


def cudnn_ctc_fault(device: str, config: tf.ConfigProto) -> str:
    """Empty if cuDNN's loss on this device is the CPU's, gradient included."""
    try:
        results = probe_ctc("cudnn", device, config)
    except tf.errors.OpError as error:
        return f"it cannot run on {device}: {reason_of(error)}"
    for part, found, expected in zip(("losses", "gradients"), results, probe_ctc("cpu", "/cpu:0", config)):
        difference = np.abs(found - expected).max() / np.abs(expected).max()
        if not difference <= _CUDNN_TOLERANCE:
            return f"its {part} on {device} differ from the CPU's by {difference:.0%}"
    return ""
