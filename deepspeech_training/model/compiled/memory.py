"""Arrays that start on a cache line. TensorFlow takes those over without a copy, and no load of ours straddles two."""

from typing import Any, Callable, Sequence

import numpy as np

_LINE = 64


def aligned(shape: Sequence[int], dtype: Any = np.float32, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    block = make(size + _LINE, np.uint8)
    start = -block.ctypes.data % _LINE
    return block[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
    return aligned(shape, dtype, np.zeros)
