"""cuDNN's opaque buffer, to and from the canonical kernel and bias. No TensorFlow is imported.

The buffer is W[4, H, I], R[4, H, H] and b[2, 4, H], with gates in the order i, f, c, o.
The canonical kernel is [I + H, 4H], with gates in the order i, c, f, o.
"""

from typing import Any, Callable, Tuple

import numpy as np

_SWAP_GATES = (0, 2, 1, 3)  # its own inverse


def _by_cudnn_gate(values: Any, count: int, ops: Any) -> Any:
    """`count` runs of four gates, flattened. To swap the middle two of four is to transpose them as two by two."""
    return ops.reshape(ops.transpose(ops.reshape(values, [count, 2, 2, -1]), (0, 2, 1, 3)), [-1])


def pack(kernel: Any, bias: Any, ops: Any = np, concat: Callable[..., Any] = np.concatenate) -> Any:
    """The buffer, with the whole bias in its first half. Pass `tf` and `tf.concat` to build it inside a graph."""
    width = int(bias.shape[0]) // 4
    # The gradient of a slice is as large as the whole kernel, so W and R stay together if they have one shape.
    if kernel.shape[0] == 2 * width:
        stacks = [ops.reshape(kernel, [2, width, 4 * width])]
    else:
        stacks = [kernel[None, :-width], kernel[None, -width:]]
    matrices = [_by_cudnn_gate(ops.transpose(stack, (0, 2, 1)), int(stack.shape[0]), ops) for stack in stacks]
    return concat([*matrices, _by_cudnn_gate(bias, 1, ops), ops.zeros_like(bias)], 0)


def buffer_size(input_width: int, width: int) -> int:
    return 4 * width * (input_width + width + 2)


def _unpack(buffer: np.ndarray, width: int) -> Tuple[np.ndarray, np.ndarray]:
    input_width = buffer.size // (4 * width) - width - 2
    input_weights, recurrent, biases = np.split(buffer, [4 * width * input_width, buffer.size - 8 * width])
    kernel = np.empty((input_width + width, 4, width), buffer.dtype)
    for column, gate in enumerate(_SWAP_GATES):
        kernel[:input_width, column] = input_weights.reshape(4, width, input_width)[gate].T
        kernel[input_width:, column] = recurrent.reshape(4, width, width)[gate].T
    return kernel.reshape(-1, 4 * width), biases.reshape(2, 4, width)[:, _SWAP_GATES].reshape(2, -1)


def unpack_weights(buffer: np.ndarray, width: int) -> Tuple[np.ndarray, np.ndarray]:
    kernel, biases = _unpack(buffer, width)
    return kernel, biases[0] + biases[1]


def unpack_adam_slot(buffer: np.ndarray, width: int) -> Tuple[np.ndarray, np.ndarray]:
    """Both halves of the bias get the whole gradient, so the canonical slot is either half and not their sum."""
    kernel, biases = _unpack(buffer, width)
    return kernel, biases[0]
