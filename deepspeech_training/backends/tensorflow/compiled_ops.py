"""The native backend's inner loops as ops of the graph, with their gradients. Arrays cross without a copy."""

from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.native import activation, convolution, recurrence
from deepspeech_training.backends.native.product import HAS_BFLOAT16_PRODUCTS
from deepspeech_training.backends.tensorflow.batch import Packing
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.tf_compat import tf

Result = Tuple[tf.DType, Sequence[Optional[int]]]  # its type and shape


def storage_type(precision: tf.DType) -> tf.DType:
    """The compiled code knows bfloat16, but not a GPU's float16."""
    return precision if precision == tf.bfloat16 else tf.float32


def compiled_op(
    name: str, function: Callable[..., Sequence[np.ndarray]], inputs: Sequence[tf.Tensor], results: Sequence[Result]
) -> List[tf.Tensor]:
    bfloat16 = tf.bfloat16.as_numpy_dtype

    def run(*arrays: np.ndarray) -> List[np.ndarray]:
        values = function(*(array.view(np.uint16) if array.dtype == bfloat16 else array for array in arrays))
        return [value.view(bfloat16) if value.dtype == np.uint16 else value for value in values]

    outputs = tf.py_func(run, inputs, [dtype for dtype, _ in results], name=name)
    for output, (_, shape) in zip(outputs, results):
        output.set_shape(shape)
    return list(outputs)


def compiled_activation(
    products: tf.Tensor,
    parameters: tf.Tensor,
    settings: activation.ActivationSettings,
    dropout_key: tf.Tensor,
    threads: int,
) -> tf.Tensor:
    """One op, in place of the twenty that TensorFlow would run forward and back."""
    stored = storage_type(products.dtype)

    def forward(products: np.ndarray, parameters: np.ndarray, key: int) -> Sequence[np.ndarray]:
        return [activation.forward(products, parameters, key, settings, threads)]

    def backward(d_outputs: np.ndarray, products: np.ndarray, parameters: np.ndarray, key: int) -> Sequence[np.ndarray]:
        return activation.backward(d_outputs, products, parameters, key, settings, threads)

    @tf.custom_gradient
    def activate(products: tf.Tensor, parameters: tf.Tensor) -> Tuple[tf.Tensor, Callable[..., Any]]:
        inputs, rows = [products, parameters, dropout_key], (stored, products.shape)

        def gradient(d_outputs: tf.Tensor) -> Sequence[tf.Tensor]:
            results = [rows, (tf.float32, parameters.shape)]
            return compiled_op("activation_gradient", backward, [d_outputs, *inputs], results)

        return compiled_op("activation", forward, inputs, [rows])[0], gradient

    return activate(tf.cast(products, stored), parameters)


def compiled_convolution(
    rows: tf.Tensor, taps: tf.Tensor, delay: int, packing: Packing, stored: tf.DType
) -> List[tf.Tensor]:
    """The mixed rows, as `stored`, and the delayed ones."""
    mixed_type = np.uint16 if stored == tf.bfloat16 else np.float32

    def forward(rows: np.ndarray, taps: np.ndarray, sizes: np.ndarray) -> Sequence[np.ndarray]:
        return convolution.forward(rows, taps, convolution.starts_of(sizes), delay, mixed_type)

    def backward(*arrays: np.ndarray) -> Sequence[np.ndarray]:
        d_mixed, d_delayed, rows, taps, sizes = arrays
        d_taps = np.zeros_like(taps)
        return convolution.backward(d_mixed, d_delayed, rows, taps, convolution.starts_of(sizes), delay, d_taps), d_taps

    @tf.custom_gradient
    def convolve(rows: tf.Tensor, taps: tf.Tensor) -> Tuple[List[tf.Tensor], Callable[..., Any]]:
        inputs = [rows, taps, packing.step_sizes]

        def gradient(d_mixed: tf.Tensor, d_delayed: tf.Tensor) -> Sequence[tf.Tensor]:
            results = [(tf.float32, rows.shape), (tf.float32, taps.shape)]
            return compiled_op("convolution_gradient", backward, [d_mixed, d_delayed, *inputs], results)

        return compiled_op("convolution", forward, inputs, [(stored, rows.shape), (tf.float32, rows.shape)]), gradient

    return list(convolve(tf.cast(rows, tf.float32), taps))


def cpu_lstm(
    inputs: tf.Tensor, packing: Packing, kernel: tf.Tensor, bias: tf.Tensor, precision: tf.DType, threads: int = 0
) -> tf.Tensor:
    """The LSTM tuned for a CPU. The outputs have the type of the inputs. With `threads` 0, it may use every core.

    BlockLSTM multiplies by the whole kernel at every step, and builds a whole weight gradient at every step going back.
    Here the inputs are projected by one product before the loop, and the weight gradient is one product after it.
    """
    width, threads = int(bias.shape[0]) // 4, threads or usable_cores()
    stored = storage_type(precision)
    rows, gate_rows = [None, width], [None, 4 * width]
    is_differentiated = False  # settled while the graph is built; without a gradient, the loop keeps no trace

    def forward(*arrays: Any) -> Tuple[np.ndarray, ...]:
        outputs, trace = recurrence.forward(*arrays, threads=threads, traced=is_differentiated)  # type: ignore[misc]
        return (outputs, *trace)

    def backward(*arrays: Any) -> Tuple[np.ndarray, ...]:
        return recurrence.backward(*arrays, threads=threads)  # type: ignore[misc]

    @tf.custom_gradient
    def lstm(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> Tuple[tf.Tensor, Callable[..., Any]]:
        input_weights = tf.cast(kernel[:-width], precision)
        recurrent = tf.cast(kernel[-width:], stored if HAS_BFLOAT16_PRODUCTS else tf.float32)
        projected = tf.cast(tf.matmul(inputs, input_weights), stored)
        outputs, gates, cells, previous_outputs = compiled_op(
            "recurrence",
            forward,
            [projected, packing.step_sizes, recurrent, bias],
            [(stored, rows), (tf.float32, [None, 4, width]), (tf.float32, rows), (stored, rows)],
        )

        def gradient(d_outputs: tf.Tensor) -> Tuple[tf.Tensor, ...]:
            nonlocal is_differentiated
            is_differentiated = True
            d_gates, d_bias = compiled_op(
                "recurrence_gradient",
                backward,
                [d_outputs, packing.step_sizes, recurrent, gates, cells],
                [(stored, gate_rows), (tf.float32, [4 * width])],
            )
            d_gates = tf.cast(d_gates, precision)
            sources = tf.concat([inputs, tf.cast(previous_outputs, precision)], axis=1)
            d_kernel = tf.matmul(sources, d_gates, transpose_a=True)
            return tf.matmul(d_gates, input_weights, transpose_b=True), tf.cast(d_kernel, tf.float32), d_bias

        return outputs, gradient

    return tf.cast(lstm(tf.cast(inputs, precision), kernel, bias), inputs.dtype)
