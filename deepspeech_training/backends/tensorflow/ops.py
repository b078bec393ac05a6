"""The network's operations in TensorFlow: on a ragged batch for training and testing, and on a stream."""

from dataclasses import dataclass
from functools import partial
from typing import Callable, Mapping, Optional, Sequence, Tuple, Union

import numpy as np

from deepspeech_training.backends.interfaces import StreamOps
from deepspeech_training.backends.native.activation import ActivationSettings
from deepspeech_training.backends.tensorflow.batch import BatchInputs, Packing, packed_windows
from deepspeech_training.backends.tensorflow.compiled_ops import (
    compiled_activation,
    compiled_convolution,
    cpu_lstm,
    storage_type,
)
from deepspeech_training.backends.tensorflow.ctc import ctc_losses
from deepspeech_training.backends.tensorflow.lstm import KERNELS, run_block_lstm, split_kernel
from deepspeech_training.network import Geometry
from deepspeech_training.operations import (
    ATTENTION_BY_C0,
    CONVOLUTION_EPSILON,
    HISTORY_SHIFT,
    LAYER_NORM_EPSILON,
    MEAN_ROWS,
    MEAN_SHARES,
    Activation,
    Convolved,
    LstmState,
    Ops,
    Weights,
)
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.base.cores import usable_cores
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
        for layer in Outline(self.geometry).lstms if rate else ():
            input_weights, recurrent = split_kernel(weights[layer.kernel])
            thinned[layer.kernel] = tf.concat([input_weights, self._dropped(recurrent, layer.number, rate)], axis=0)
        return thinned


class GraphOps(Ops):
    """What sees one frame, in the few ops that the stock client has. Only hidden layers multiply in `precision`."""

    def __init__(self, dropout: Optional[Dropout] = None, precision: tf.DType = tf.float32) -> None:
        self.dropout = dropout
        self.precision = precision

    def dense(
        self, rows: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor, activation: Optional[Activation] = None
    ) -> tf.Tensor:
        if activation:
            return self.activate(self.product(rows, matrix), bias, activation)
        return tf.nn.bias_add(tf.matmul(tf.cast(rows, tf.float32), matrix), bias)

    def product(self, rows: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.cast(rows, self.precision), tf.cast(matrix, self.precision))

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


def _scaled_to_one(sums: tf.Tensor) -> tf.Tensor:
    return sums * tf.rsqrt(tf.reduce_mean(sums * sums, axis=1, keepdims=True) + CONVOLUTION_EPSILON)


def _less_the_mean(rows: tf.Tensor, recent: tf.Tensor) -> tf.Tensor:
    """`recent` is [row, MEAN_ROWS, coefficient], and shifted. The stock client has no op that slices."""
    width = len(MEAN_SHARES)
    recent = recent - HISTORY_SHIFT
    to_logit = np.eye(width, 1, dtype=np.float32) * np.float32(ATTENTION_BY_C0)
    weights = tf.nn.softmax(tf.reshape(tf.matmul(tf.reshape(recent, [-1, width]), to_logit), [-1, MEAN_ROWS]))
    removed = tf.reduce_sum(recent * tf.expand_dims(weights, 2), axis=1) * MEAN_SHARES
    return rows - tf.concat([removed] * (int(rows.shape[1]) // width), axis=1)


class BatchOps(GraphOps):
    """For whole clips, as `packing` lays them out, with one of the LSTM's `KERNELS`."""

    def __init__(self, packing: Packing, kernel: str, dropout: Optional[Dropout], precision: tf.DType) -> None:
        super().__init__(dropout, precision)
        self._packing = packing
        self._kernel = KERNELS[kernel]

    def lstm(self, rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, state: Optional[LstmState]) -> _Recurrence:
        return self._kernel(rows, self._packing, kernel, bias, self.precision), None

    def columns(self, rows: tf.Tensor, start: int, stop: int) -> tf.Tensor:
        return rows[:, start:stop]

    def convolve(self, rows: tf.Tensor, taps: tf.Tensor, delay: int, history: None) -> Convolved:
        count = int(taps.shape[0])
        frames = tf.pad(self._packing.pad(tf.cast(rows, tf.float32)), [[count - 1, 0], [0, 0], [0, 0]])
        # As plain products, since cuDNN would search for its best convolution anew at every shape of batch.
        shifted = [frames[start : start + 1 - count or None] for start in range(count)]
        sums = tf.add_n([each * tap for each, tap in zip(shifted, tf.unstack(taps))])
        delayed = self._packing.pack(shifted[-1 - delay]) if delay else rows
        return Convolved(_scaled_to_one(self._packing.pack(sums)), delayed, None)

    def normalize(self, rows: tf.Tensor, frames: tf.Tensor, history: None) -> Tuple[tf.Tensor, None]:
        packing = self._packing
        padded = tf.pad(packing.pad(frames + HISTORY_SHIFT), [[MEAN_ROWS - 1, 0], [0, 0], [0, 0]])
        with tf.device(HOST):
            places = (packing.times[:, None] + tf.range(MEAN_ROWS)) * packing.clip_count + packing.clips[:, None]
        recent = tf.gather(tf.reshape(padded, [-1, len(HISTORY_SHIFT)]), places)
        return tf.stop_gradient(_less_the_mean(rows, recent)), None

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
        self._other_dropout = None if isinstance(dropout, SeededDropout) else dropout  # which compiled code cannot draw

    def activate(self, products: tf.Tensor, bias: tf.Tensor, activation: Activation) -> tf.Tensor:
        parameters = tf.stack([bias, *activation.norm])
        rows = compiled_activation(products, parameters, *self._compiled_settings(activation), self._threads)
        return self._other_dropout(rows, activation.layer) if self._other_dropout else rows

    def _compiled_settings(self, activation: Activation) -> Tuple[ActivationSettings, tf.Tensor]:
        """With the key of the dropout's mask."""
        if not isinstance(self.dropout, SeededDropout):
            return ActivationSettings(activation.ceiling, LAYER_NORM_EPSILON, 0.0), tf.constant(0, tf.int64)
        key = tf.reduce_sum(self.dropout.layer_seed(activation.layer) * _SEED_MIXERS)
        return ActivationSettings(activation.ceiling, LAYER_NORM_EPSILON, self.dropout.rates[activation.layer]), key

    def convolve(self, rows: tf.Tensor, taps: tf.Tensor, delay: int, history: None) -> Convolved:
        stored = storage_type(self.precision)
        mixed, delayed = compiled_convolution(rows, taps, delay, self._packing, stored)
        return Convolved(mixed, delayed, None)

    def normalize(self, rows: tf.Tensor, frames: tf.Tensor, history: None) -> Tuple[tf.Tensor, None]:
        real = tf.shape(self._packing.times)[0]
        return tf.concat([super().normalize(rows[:real], frames[:real], None)[0], rows[real:]], axis=0), None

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

    def _clips(self) -> tf.Tensor:
        return tf.range(self._lengths.shape.as_list()[0] or tf.reshape(tf.shape(self._lengths), []))

    def _by_time(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(rows, [self._steps, -1, int(rows.shape[1])])

    def lstm(self, rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, state: Optional[LstmState]) -> _Recurrence:
        assert state
        cells, outputs = run_block_lstm(self._by_time(rows), tf.reduce_max(self._lengths), state, kernel, bias)
        last_steps = tf.stack([self._lengths - 1, self._clips()], axis=1)
        state = LstmState(tf.gather_nd(cells, last_steps), tf.gather_nd(outputs, last_steps))
        return tf.reshape(outputs, [-1, int(bias.shape[0]) // 4]), state

    def columns(self, rows: tf.Tensor, start: int, stop: int) -> tf.Tensor:
        places = np.arange(start, stop, dtype=np.int32)[:, None]  # the stock client has no op that slices
        return tf.transpose(tf.gather_nd(tf.transpose(rows, [1, 0]), places), [1, 0])

    def join(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(list(parts), axis=1)

    def _after(self, history: tf.Tensor, rows: tf.Tensor, count: int) -> Tuple[tf.Tensor, tf.Tensor]:
        """[lag, row, width], with each row and the `count - 1` before it, the oldest first; and the next history."""
        width = int(rows.shape[1])
        earlier = tf.transpose(tf.reshape(history, [-1, count - 1, width]), [1, 0, 2])
        frames = tf.concat([earlier, self._by_time(rows)], axis=0)
        times = tf.expand_dims(tf.range(self._steps), 1)
        shifted = tf.gather_nd(frames, times + np.arange(count, dtype=np.int32)[:, None, None])
        ends = tf.expand_dims(tf.stack([self._lengths, self._clips()], axis=1), 1)
        last = tf.gather_nd(frames, ends + [[later, 0] for later in range(count - 1)])
        return tf.reshape(shifted, [count, -1, width]), tf.reshape(last, [-1, (count - 1) * width])

    def convolve(self, rows: tf.Tensor, taps: tf.Tensor, delay: int, history: tf.Tensor) -> Convolved:
        count = int(taps.shape[0])
        shifted, history = self._after(history, rows, count)
        sums = tf.reduce_sum(shifted * tf.expand_dims(taps, 1), axis=0)
        return Convolved(_scaled_to_one(sums), tf.gather_nd(shifted, [count - 1 - delay]), history)

    def normalize(self, rows: tf.Tensor, frames: tf.Tensor, history: tf.Tensor) -> Tuple[tf.Tensor, tf.Tensor]:
        shifted, history = self._after(history, frames + HISTORY_SHIFT, MEAN_ROWS)
        return _less_the_mean(rows, tf.transpose(shifted, [1, 0, 2])), history

    def strided(
        self, stride: int, network: Callable[[StreamOps, tf.Tensor], tf.Tensor], windows: tf.Tensor
    ) -> tf.Tensor:
        def taken(by_time: tf.Tensor, every: int) -> tf.Tensor:
            times = tf.expand_dims(tf.range(0, self._steps, every), 1)
            return tf.reshape(tf.gather_nd(by_time, times), [-1, int(by_time.shape[-1])])

        # The stock client cannot divide.
        lengths = tf.cast((tf.cast(self._lengths, tf.float32) + (stride - 0.5)) * (1 / stride), tf.int32)
        fewer = BlockStreamOps((self._steps + stride - 1) // stride, lengths)
        logits = fewer._by_time(network(fewer, taken(self._by_time(windows), stride)))
        return taken(_frame_by_frame(logits, fewer._steps, stride), 1)


def _frame_by_frame(logits: tf.Tensor, steps: Union[int, tf.Tensor], stride: int) -> tf.Tensor:
    """[step, clip, stride x classes] to [time, clip, classes]."""
    classes = int(logits.shape[2]) // stride
    by_frame = tf.transpose(tf.reshape(logits, [steps, -1, stride, classes]), [0, 2, 1, 3])
    return tf.reshape(by_frame, [steps * stride, -1, classes])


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
    stride = geometry.stride
    with tf.device(HOST):
        packing = Packing((inputs.lengths + stride - 1) // stride)
    windows = packed_windows(inputs.features, packing, stride)
    ops = (
        CpuOps(packing, dropout, precision, threads)
        if kernel == "cpu"
        else BatchOps(packing, kernel, dropout, precision)
    )
    logits = packing.pad(ops.logits(geometry, geometry.operands(weights, tf.reshape), windows))
    if stride > 1:
        with tf.device(HOST):
            frame_count = tf.reduce_max(inputs.lengths)
        logits = _frame_by_frame(logits, packing.step_count, stride)[:frame_count]
    return logits, ctc_losses(logits, inputs.lengths, inputs.labels, inputs.label_lengths, ctc_kernel, threads)
