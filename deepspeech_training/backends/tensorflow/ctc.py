"""The CTC loss, with the blank as the last class.

Its kernels are `compiled`, ours on the host; `cudnn`, on TensorFlow 2; and `tensorflow`, which is their oracle.
"""

from typing import Any, Callable, List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.native.ctc import losses_alone, losses_and_gradient
from deepspeech_training.backends.tensorflow.compiled_ops import compiled_op
from deepspeech_training.backends.tensorflow.failures import reason_of
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.tf_compat import HOST, tf


def compiled_ctc_losses(
    logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor, threads: int = 0
) -> tf.Tensor:
    """An op on the host. TensorFlow's own takes several times as long, while a card waits."""
    threads = threads or usable_cores()
    is_differentiated = False  # settled while the graph is built

    def run(*arrays: Any) -> Sequence[np.ndarray]:
        if is_differentiated:
            return losses_and_gradient(*arrays, threads=threads)  # type: ignore[misc]
        return losses_alone(*arrays, threads=threads), np.zeros(0, np.float32)  # type: ignore[misc]

    @tf.custom_gradient
    def ctc(logits: tf.Tensor) -> Tuple[tf.Tensor, Callable[..., Any]]:
        results = [(tf.float32, [None]), (tf.float32, logits.shape)]
        with tf.device(HOST):
            losses, gradient = compiled_op("ctc", run, [logits, lengths, labels, label_lengths], results)

        def weighted(d_losses: tf.Tensor) -> tf.Tensor:
            nonlocal is_differentiated
            is_differentiated = True
            return gradient * d_losses[None, :, None]

        return losses, weighted

    return ctc(logits)


CUDNN_MOST_LABELS = 255
_CUDNN_TOLERANCE = 0.01  # as a fraction of the largest value


def run_cudnn_ctc(**arguments: tf.Tensor) -> Tuple[tf.Tensor, tf.Tensor]:
    """The one place that needs a GPU: losses and their gradient, with the blank as class 0."""
    return tf.raw_ops.CTCLossV2(**arguments)


def _sparse(labels: tf.Tensor, label_lengths: tf.Tensor) -> Tuple[tf.Tensor, tf.Tensor]:
    """The places and the values of the labels, as both of TensorFlow's ops read them from the host."""
    places = tf.where(tf.sequence_mask(label_lengths, tf.shape(labels)[1]))
    return places, tf.gather_nd(labels, places)


def _cudnn_losses(
    logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor, threads: int
) -> tf.Tensor:
    with tf.device(HOST):
        places, values = _sparse(labels + 1, label_lengths)
        fits = tf.reduce_all((label_lengths > 0) & (label_lengths <= CUDNN_MOST_LABELS))
        running = tf.transpose(tf.sequence_mask(lengths))[:, :, None]

    @tf.custom_gradient
    def losses_of(logits: tf.Tensor) -> Tuple[tf.Tensor, Any]:
        def on_card() -> List[tf.Tensor]:
            blank_first = tf.concat([logits[:, :, -1:], logits[:, :, :-1]], 2)
            losses, gradient = run_cudnn_ctc(
                inputs=blank_first, labels_indices=places, labels_values=values, sequence_length=lengths
            )
            # cuDNN leaves old memory past a clip's end (tensorflow#41280). A product with a mask would keep a NaN.
            gradient = tf.where_v2(running, gradient, 0.0)
            return [losses, tf.concat([gradient[:, :, 1:], gradient[:, :, :1]], 2)]

        def on_host() -> List[tf.Tensor]:
            losses = compiled_ctc_losses(logits, lengths, labels, label_lengths, threads)
            return [losses, *tf.gradients(losses, logits)]

        tried = tf.cond(fits, on_card, lambda: [tf.zeros_like(logits[0, :, 0]), logits])
        # cuDNN's loss is 0 for a transcript that is too long for its clip, and infinite if a probability underflows.
        is_sound = tf.reduce_all((tried[0] > 0) & (tried[0] < np.inf))
        losses, gradient = tf.cond(is_sound, lambda: tried, on_host)
        return losses, lambda weights: gradient * weights[:, None]

    return losses_of(logits)


def _tensorflow_losses(logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor) -> tf.Tensor:
    # TensorFlow 1.15 refuses an empty transcript. It gets a stand-in label, and then the loss of its one real path.
    with tf.device(HOST):
        places, values = _sparse(tf.pad(labels, [[0, 0], [0, 1]]), tf.maximum(label_lengths, 1))
    losses, _ = tf.raw_ops.CTCLoss(inputs=logits, labels_indices=places, labels_values=values, sequence_length=lengths)
    running = tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))
    all_blank = -tf.reduce_sum(tf.nn.log_softmax(logits)[:, :, -1] * running, axis=0)
    return tf.where(label_lengths > 0, losses, all_blank)


def ctc_losses(
    logits: tf.Tensor,
    lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    kernel: str = "tensorflow",
    threads: int = 0,
) -> tf.Tensor:
    """Each clip's negative log-likelihood. With `cudnn`, a batch that it would get wrong is `compiled`'s."""
    if kernel == "compiled":
        return compiled_ctc_losses(logits, lengths, labels, label_lengths, threads)
    if kernel == "cudnn":
        return _cudnn_losses(logits, lengths, labels, label_lengths, threads)
    return _tensorflow_losses(logits, lengths, labels, label_lengths)


def probe_ctc(kernel: str, device: str, config: tf.ConfigProto, longest: int = CUDNN_MOST_LABELS) -> List[np.ndarray]:
    """Losses and the whole gradient on a fixed ragged batch, with repeated labels, a one-frame clip and a long one."""
    random = np.random.RandomState(0)
    lengths, label_lengths = np.array([9, 2 * longest, 1, 30]), np.array([4, longest, 1, 12])
    values = random.normal(size=(2 * longest, 4, 6)), lengths, random.randint(5, size=(4, longest)), label_lengths
    with tf.Graph().as_default(), tf.device(device):
        inputs = [tf.placeholder(tf.int32 if value.ndim < 3 else tf.float32, value.shape) for value in values]
        losses = ctc_losses(inputs[0], inputs[1], inputs[2], inputs[3], kernel)
        (gradient,) = tf.gradients(losses, inputs[0], tf.constant([1, 0.5, 2, 1.5]))
        with tf.Session(config=config) as session:
            losses, gradient = session.run([losses, gradient], dict(zip(inputs, values)))
    return [losses / lengths, gradient]


def cudnn_ctc_fault(device: str, config: tf.ConfigProto) -> str:
    """Empty if cuDNN's loss on this device is the CPU's, gradient included."""
    try:
        results = probe_ctc("cudnn", device, config)
    except tf.errors.OpError as error:
        return f"it cannot run on {device}: {reason_of(error)}"
    for part, found, expected in zip(("losses", "gradients"), results, probe_ctc("tensorflow", HOST, config)):
        difference = np.abs(found - expected).max() / np.abs(expected).max()
        if np.isnan(difference):
            return f"its {part} on {device} are not all numbers"
        if difference > _CUDNN_TOLERANCE:
            return f"its {part} on {device} differ from the CPU's by {difference:.0%}"
    return ""
