"""The LSTM tuned for a CPU. Only the recurrent product is inside the loops, forward and back, and they are compiled.

BlockLSTM multiplies by the whole kernel at every step, and builds a whole weight gradient at every step going back.
Here the inputs are projected by one product before the loop, and the weight gradient is one product after it.
"""

from typing import Any, Callable, Tuple

import numpy as np

from deepspeech_training.cores import usable_cores
from deepspeech_training.model.compiled import recurrence
from deepspeech_training.model.compiled.product import HAS_BFLOAT16_PRODUCTS
from deepspeech_training.model.compiled_op import compiled_op, storage_type
from deepspeech_training.model.packing import Packing
from deepspeech_training.tf_compat import tf


def cpu_lstm(
    inputs: tf.Tensor, packing: Packing, kernel: tf.Tensor, bias: tf.Tensor, precision: tf.DType, threads: int = 0
) -> tf.Tensor:
    """The outputs have the type of the inputs. With `threads` 0, the loops may use every core."""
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
