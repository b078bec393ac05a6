"""A compiled function as an op of the graph. Arrays cross both ways without a copy."""

from typing import Callable, List, Optional, Sequence, Tuple

import numpy as np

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
