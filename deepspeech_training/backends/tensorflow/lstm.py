"""The three LSTM kernels, each from packed rows to packed rows over the same weights, and cuDNN's trial."""

import contextlib
from typing import Callable, Dict, Iterator, List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends import cudnn_layout
from deepspeech_training.backends.tensorflow.batch import Packing
from deepspeech_training.backends.tensorflow.compiled_ops import cpu_lstm
from deepspeech_training.backends.tensorflow.failures import GPU_ADVICE, explaining_device_errors, reason_of
from deepspeech_training.errors import UserError
from deepspeech_training.tf_compat import HOST, tf


def split_kernel(kernel: tf.Tensor) -> List[tf.Tensor]:
    """An LSTM's input weights, and its recurrent ones."""
    rows, columns = kernel.shape.as_list()
    return list(tf.split(kernel, [rows - columns // 4, columns // 4]))


def run_block_lstm(
    padded: tf.Tensor, step_count: tf.Tensor, state: Tuple[tf.Tensor, tf.Tensor], kernel: tf.Tensor, bias: tf.Tensor
) -> Tuple[tf.Tensor, tf.Tensor]:
    """The cell and the output at every step, each [time, clip, H], from a (cell, output) state."""
    no_peephole = tf.constant(0.0, shape=[int(bias.shape[0]) // 4])
    result = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.cast(step_count, tf.int64),
        x=padded,
        cs_prev=state[0],
        h_prev=state[1],
        w=kernel,
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        b=bias,
        # The op's defaults are a forget bias of 1 and a cell clipped at 3; DeepSpeech has neither.
        forget_bias=0.0,
        cell_clip=-1.0,
        use_peephole=False,
    )
    return result.cs, result.h


def block_lstm(
    inputs: tf.Tensor, packing: Packing, kernel: tf.Tensor, bias: tf.Tensor, precision: tf.DType
) -> tf.Tensor:
    """What DeepSpeech trains with on a CPU, and the oracle for the others. It is float32, whatever the `precision`."""
    zeros = tf.zeros([packing.clip_count, int(bias.shape[0]) // 4])
    _, outputs = run_block_lstm(packing.pad(inputs), packing.step_count, (zeros, zeros), kernel, bias)
    return packing.pack(outputs)


def run_cudnn(padded: tf.Tensor, lengths: tf.Tensor, zero_state: tf.Tensor, buffer: tf.Tensor) -> tf.Tensor:
    """The one place that needs a GPU. TensorFlow supplies the op's gradient."""
    return tf.raw_ops.CudnnRNNV3(
        input=padded,
        input_h=zero_state,
        input_c=zero_state,
        params=buffer,
        sequence_lengths=lengths,
        rnn_mode="lstm",
        is_training=True,
        time_major=True,
    ).output


def cudnn_lstm(
    inputs: tf.Tensor, packing: Packing, kernel: tf.Tensor, bias: tf.Tensor, precision: tf.DType
) -> tf.Tensor:
    """The weights are packed inside the graph, so no checkpoint ever holds cuDNN's form."""
    width = int(bias.shape[0]) // 4
    buffer = cudnn_layout.pack(tf.cast(kernel, precision), tf.cast(bias, precision), tf, tf.concat)
    zero_state = tf.zeros([1, packing.clip_count, width], precision)
    # cuDNN is told that every clip is as long as the longest. TensorFlow caches a descriptor with padding off for an
    # even batch, and would reuse it for a ragged one (tensorflow#41630). Padding follows a clip's frames, so it cannot
    # change them, and `pack` drops its outputs.
    with tf.device(HOST):
        full_lengths = tf.fill([packing.clip_count], packing.step_count)
    padded = run_cudnn(tf.cast(packing.pad(inputs), precision), full_lengths, zero_state, buffer)
    outputs = packing.pack(tf.cast(padded, tf.float32))
    outputs.set_shape([None, width])
    return outputs


Kernel = Callable[[tf.Tensor, Packing, tf.Tensor, tf.Tensor, tf.DType], tf.Tensor]
KERNELS: Dict[str, Kernel] = {"cpu": cpu_lstm, "block": block_lstm, "cudnn": cudnn_lstm}

# As a fraction of the largest value. TensorFloat-32 on newer cards is off by 0.1%; a wrong layout, by about 100%.
_CUDNN_TOLERANCE = 0.02
# Of one shape and in this order, as in a sorted epoch: what TensorFlow caches for the first must suit the second.
_TRIAL_BATCHES = {"an even": (5, 5, 5, 5), "a ragged": (3, 5, 1, 4)}

_Probe = Callable[[Sequence[int]], List[np.ndarray]]


@contextlib.contextmanager
def open_probe(name: str, device: str, config: tf.ConfigProto, width: int = 16) -> Iterator[_Probe]:
    """One instance of a kernel. For any clips' lengths, it gives outputs and gradients of a fixed random batch."""
    with tf.Graph().as_default(), tf.device(device):
        lengths = tf.placeholder(tf.int32, [None])
        inputs = tf.placeholder(tf.float32, [None, width])
        kernel = tf.placeholder(tf.float32, [2 * width, 4 * width])
        bias = tf.placeholder(tf.float32, [4 * width])
        output_gradient = tf.placeholder(tf.float32, [None, width])
        outputs = KERNELS[name](inputs, Packing(lengths), kernel, bias, tf.float32)
        gradients = tf.gradients(outputs, [inputs, kernel, bias], output_gradient)
        session = tf.Session(config=config)

    def probe(batch: Sequence[int]) -> List[np.ndarray]:
        random = np.random.RandomState(0)
        feed = {
            lengths: batch,
            inputs: random.normal(size=(sum(batch), width)),
            kernel: random.normal(0, width**-0.5, (2 * width, 4 * width)),
            bias: random.normal(size=4 * width),
            output_gradient: random.normal(size=(sum(batch), width)),
        }
        return list(session.run([outputs, *gradients], feed))

    with contextlib.closing(session):
        yield probe


def verify_cudnn(device: str, config: tf.ConfigProto) -> None:
    """Stop unless cuDNN on this device computes what the CPU kernel does, gradients included."""
    advice = f"{GPU_ADVICE} --lstm_kernel block needs no cuDNN."
    parts = ("outputs", "input gradients", "weight gradients", "bias gradients")
    card, host = open_probe("cudnn", device, config), open_probe("cpu", HOST, config)
    with explaining_device_errors(), card as on_card, host as on_host:
        for kind, batch in _TRIAL_BATCHES.items():
            try:
                results = on_card(batch)
            except tf.errors.OpError as error:
                raise UserError(
                    f"cuDNN cannot run on {device}, for {kind} batch: {reason_of(error)}\n{advice}"
                ) from error
            for part, found, expected in zip(parts, results, on_host(batch)):
                difference = np.abs(found - expected).max() / np.abs(expected).max()
                if not difference <= _CUDNN_TOLERANCE:
                    raise UserError(
                        f"cuDNN's {part} on {device} differ from the CPU's by {difference:.0%}, for {kind} batch.\n"
                        + advice
                    )
