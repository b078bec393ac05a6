"""The network's operations in TensorFlow: on a ragged batch for training and testing, and on a stream."""

from dataclasses import dataclass
from functools import partial
from typing import Callable, Mapping, Optional, Sequence, Tuple, Union

import numpy as np

from deepspeech_training.backends.interfaces import StreamOps
from deepspeech_training.backends.native.activation import ActivationSettings
from deepspeech_training.backends.tensorflow.batch import BatchInputs, Packing, packed_windows
from deepspeech_training.backends.tensorflow.compiled_ops import compiled_activation, cpu_lstm
from deepspeech_training.backends.tensorflow.ctc import ctc_losses
from deepspeech_training.backends.tensorflow.lstm import KERNELS, run_block_lstm, split_kernel
from deepspeech_training.network import LAYER_NORM_EPSILON, Activation, Geometry, LstmState, Ops, Weights
from deepspeech_training.runtime.cores import usable_cores
from deepspeech_training.tf_compat import COMPILES_EACH_PRODUCT_SHAPE, HOST, tf

Dropout = Callable[[tf.Tensor, int], tf.Tensor]  # of rows, and their layer's number
_Recurrence = Tuple[tf.Tensor, Optional[LstmState]]

_SEED_MIXERS = [0x2545F4914F6CDD1D, 0x61C8864680B583EB]  # far apart, so that no two seeds give neighbouring keys
_WIDE = 1024  # from here on, spare rows cost more than new shapes do


@dataclass(frozen=True)
class SeededDropout:
    """Dropout that is a pure function of `seed` (two integers), so that a resumed run draws the same masks."""

    rates: Mapping[int, float]  # by layer number
    seed: tf.Tensor
    geometry: Geometry = Geometry()

    def layer_seed(self, layer: int) -> tf.Tensor:
        with tf.device(HOST):
            return self.seed * [1, len(self.geometry.layers)] + [0, layer]

    def __call__(self, rows: tf.Tensor, layer: int) -> tf.Tensor:
        return self._dropped(rows, layer, self.rates[layer])

    def _dropped(self, rows: tf.Tensor, layer: int, rate: float) -> tf.Tensor:
        if rate == 0:
            return rows
        draws = tf.random.stateless_uniform(tf.shape(rows), self.layer_seed(layer))
        return rows * (tf.cast(draws >= rate, tf.float32) * (1 / (1 - rate)))

    def on_recurrent_weights(self, weights: Weights, rate: float) -> Weights:
        """Drop connections from one step's output to the next's gates, the same ones throughout the batch."""
        thinned = dict(weights)
        for layer in self.geometry.lstms if rate else ():
            input_weights, recurrent = split_kernel(weights[layer.kernel])
            thinned[layer.kernel] = tf.concat([input_weights, self._dropped(recurrent, layer.number, rate)], axis=0)
        return thinned


class GraphOps(Ops):
    """All but the LSTM, in the few ops that the stock client has. Only hidden layers multiply in `precision`."""

    def __init__(self, dropout: Optional[Dropout] = None, precision: tf.DType = tf.float32) -> None:
        self.dropout = dropout
        self.precision = precision

    def dense(
        self, rows: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor, activation: Optional[Activation] = None
    ) -> tf.Tensor:
        precision = self.precision if activation else tf.float32
        products = tf.matmul(tf.cast(rows, precision), tf.cast(matrix, precision))
        return self.activate(products, bias, activation) if activation else tf.nn.bias_add(products, bias)

    def activate(self, products: tf.Tensor, bias: tf.Tensor, activation: Activation) -> tf.Tensor:
        rows = tf.nn.bias_add(tf.cast(products, tf.float32), bias)
        rows = tf.minimum(tf.nn.relu(rows), activation.ceiling)
        if activation.norm:
            gain, shift = activation.norm
            centred = rows - tf.reduce_mean(rows, axis=1, keepdims=True)
            variance = tf.reduce_mean(centred * centred, axis=1, keepdims=True)
            rows = centred * tf.rsqrt(variance + LAYER_NORM_EPSILON) * gain + shift
        return self.dropout(rows, activation.layer) if self.dropout else rows

    def add(self, rows: tf.Tensor, other_rows: tf.Tensor) -> tf.Tensor:
        return tf.cast(rows, tf.float32) + tf.cast(other_rows, tf.float32)


class BatchOps(GraphOps):
    """For whole clips, as `packing` lays them out, with one of the LSTM's `KERNELS`."""

    def __init__(self, packing: Packing, kernel: str, dropout: Optional[Dropout], precision: tf.DType) -> None:
        super().__init__(dropout, precision)
        self._packing = packing
        self._kernel = KERNELS[kernel]

    def lstm(self, rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, state: Optional[LstmState]) -> _Recurrence:
        return self._kernel(rows, self._packing, kernel, bias, self.precision), None

    def logits(self, geometry: Geometry, weights: Weights, windows: tf.Tensor) -> tf.Tensor:
        with tf.get_default_graph().gradient_override_map({"Mean": "RowMean"}):
            return geometry.forward(self, weights, windows, {})[0]


@tf.RegisterGradient("RowMean")
def _row_mean_gradient(mean: tf.Operation, d_means: tf.Tensor) -> Tuple[tf.Tensor, None]:
    """For layer norm. TensorFlow's own works out shapes on the card, and stalls until they are back on the host."""
    width = int(mean.inputs[0].shape[1])
    return tf.tile(d_means / width, [1, width]), None


class CpuOps(BatchOps):
    """The same on a CPU: TensorFlow's matrix products, and the native backend's loops between them.

    It keeps bfloat16 products in bfloat16, and draws other dropout masks than TensorFlow would.
    """

    def __init__(self, packing: Packing, dropout: Optional[Dropout], precision: tf.DType, threads: int) -> None:
        super().__init__(packing, "cpu", dropout, precision)
        self._threads = threads or usable_cores()
        self._kernel = partial(cpu_lstm, threads=self._threads)

    def activate(self, products: tf.Tensor, bias: tf.Tensor, activation: Activation) -> tf.Tensor:
        dropout = self.dropout
        rate = 0.0
        key = tf.constant(0, tf.int64)
        if isinstance(dropout, SeededDropout):
            rate = dropout.rates[activation.layer]
            key = tf.reduce_sum(dropout.layer_seed(activation.layer) * _SEED_MIXERS)
            dropout = None
        settings = ActivationSettings(activation.ceiling, LAYER_NORM_EPSILON, rate)
        rows = compiled_activation(products, tf.stack([bias, *activation.norm]), settings, key, self._threads)
        return dropout(rows, activation.layer) if dropout else rows

    def logits(self, geometry: Geometry, weights: Weights, windows: tf.Tensor) -> tf.Tensor:
        rows = _with_spare_rows(windows, geometry.n_hidden) if COMPILES_EACH_PRODUCT_SHAPE else windows
        rows.set_shape(windows.shape)
        return geometry.forward(self, weights, rows, {})[0][: tf.shape(windows)[0]]


def _with_spare_rows(rows: tf.Tensor, width: int) -> tf.Tensor:
    """Add rows of zeros up to one of a few counts, which are 4% too many on average, or 2% for a wide model.

    For each new shape oneDNN writes code, and keeps it. That takes 20 ms and 6 MB for a step's products.
    """
    counts_per_doubling = 16 if width >= _WIDE else 8
    spacings = np.maximum(2 ** np.arange(31) // counts_per_doubling, 16).astype(np.int32)
    count = tf.shape(rows)[0]
    spacing = tf.gather(spacings, tf.reduce_sum(tf.cast(count >= 2 ** np.arange(1, 31, dtype=np.int32), tf.int32)))
    return tf.pad(rows, [[0, -count % spacing], [0, 0]])


class BlockStreamOps(GraphOps, StreamOps):
    """For `steps` frames of each clip, of which `lengths` are real. BlockLSTM alone takes and gives a state."""

    def __init__(self, steps: Union[int, tf.Tensor], lengths: tf.Tensor) -> None:
        super().__init__()
        self._steps = steps
        self._lengths = lengths

    def lstm(self, rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, state: Optional[LstmState]) -> _Recurrence:
        assert state
        by_time = tf.reshape(rows, [self._steps, -1, int(rows.shape[1])])
        cells, outputs = run_block_lstm(by_time, tf.reduce_max(self._lengths), state, kernel, bias)
        clips = tf.range(self._lengths.shape.as_list()[0] or tf.reshape(tf.shape(self._lengths), []))
        last_steps = tf.stack([self._lengths - 1, clips], axis=1)
        state = LstmState(tf.gather_nd(cells, last_steps), tf.gather_nd(outputs, last_steps))
        return tf.reshape(outputs, [-1, int(bias.shape[0]) // 4]), state

    def columns(self, rows: tf.Tensor, start: int, stop: int) -> tf.Tensor:
        places = np.arange(start, stop, dtype=np.int32)[:, None]  # the stock client has no op that slices
        return tf.transpose(tf.gather_nd(tf.transpose(rows, [1, 0]), places), [1, 0])

    def join(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(list(parts), axis=1)


def logits_and_losses(
    inputs: BatchInputs,
    weights: Weights,
    geometry: Geometry,
    kernel: str,
    dropout: Optional[Dropout] = None,
    precision: tf.DType = tf.float32,
    threads: int = 0,
    ctc_kernel: str = "tensorflow",
) -> Tuple[tf.Tensor, tf.Tensor]:
    """Logits as [time, clip, classes], and each clip's negative log-likelihood. `threads` is for compiled code."""
    packing = Packing(inputs.lengths)
    windows = packed_windows(inputs.features, packing)
    ops = (
        CpuOps(packing, dropout, precision, threads)
        if kernel == "cpu"
        else BatchOps(packing, kernel, dropout, precision)
    )
    logits = packing.pad(ops.logits(geometry, weights, windows))
    return logits, ctc_losses(logits, inputs.lengths, inputs.labels, inputs.label_lengths, ctc_kernel, threads)
