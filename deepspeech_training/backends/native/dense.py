"""The products of a training step and their gradients, on one thread.

A narrow network's products are small. As TensorFlow's ops they spend as long on packing, casting and passing arrays as
on multiplying. Here every width is padded with zeros to whole panels, and a matrix is packed once for a step.
The operands of a product are both float32 or both bfloat16, and its sums are float32.
"""

from typing import Any, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.activation import dropped
from deepspeech_training.backends.native.product import (
    BLOCK_WORDS,
    PANEL,
    empty_packed,
    multiply,
    multiply_transposed,
    pack_rows,
    values_per_word,
)
from deepspeech_training.backends.native.vectors import LANES, aligned, clipped, if_above, load, store
from deepspeech_training.runtime.base.jit import inner

_TILE = 16  # a transpose goes by squares, whose rows and columns both stay in the cache


def padded(width: int) -> int:
    return -(-width // PANEL) * PANEL


def block_shape(width: int, dtype: Any) -> Tuple[int, ...]:
    """Of the scratch array in which `add_outer` packs some rows of this padded width."""
    return 1, width // PANEL, BLOCK_WORDS, PANEL, 4 // np.dtype(dtype).itemsize


@inner
def copy_rows(target: np.ndarray, source: np.ndarray) -> None:
    """Either may be of either type, and the wider: the target is filled up with zeros."""
    for row in range(len(source)):
        for unit in range(0, target.shape[1], LANES):
            store(target, (row, unit), load(source, (row, unit)))


@inner
def transpose(target: np.ndarray, source: np.ndarray) -> None:
    """As much as fits in the target."""
    rows, columns = min(source.shape[0], target.shape[1]), min(source.shape[1], target.shape[0])
    for first in range(0, rows, _TILE):
        for column in range(columns):
            for row in range(first, min(first + _TILE, rows)):
                target[np.uintp(column), np.uintp(row)] = source[np.uintp(row), np.uintp(column)]


@inner
def clear(rows: np.ndarray) -> None:
    flat = rows.reshape(-1)
    for place in range(len(flat)):
        flat[place] = 0


@inner
def add_product(sums: np.ndarray, rows: np.ndarray, packed: np.ndarray) -> None:
    for start in range(0, len(rows), BLOCK_WORDS):
        count = min(BLOCK_WORDS, len(rows) - start)
        multiply(sums[start:], rows[start:], count, rows.shape[1], packed, 0, packed.shape[1], 0)


@inner
def set_product(sums: np.ndarray, rows: np.ndarray, packed: np.ndarray) -> None:
    clear(sums[: len(rows)])
    add_product(sums, rows, packed)


@inner
def add_outer(
    sums: np.ndarray, left: np.ndarray, right: np.ndarray, left_block: np.ndarray, right_block: np.ndarray
) -> None:
    """sums += left.T @ right, which is a matrix's gradient."""
    parts = -(-len(left) // (BLOCK_WORDS * values_per_word(left_block)))
    for part in range(parts):
        start, stop = len(left) * part // parts, len(left) * (part + 1) // parts
        pack_rows(left_block, left[start:stop])
        depth = pack_rows(right_block, right[start:stop])
        multiply_transposed(sums, left_block, right_block, depth)


@entry
def _pack(matrix: np.ndarray, flipped: np.ndarray, packed: np.ndarray, packed_transpose: np.ndarray) -> None:
    pack_rows(packed, matrix)
    transpose(flipped, matrix)
    pack_rows(packed_transpose, flipped)


class PackedMatrix:
    """A matrix as the forward pass reads it, and its transpose for the backward pass."""

    def __init__(self, shape: Tuple[int, ...], dtype: Any) -> None:
        self.inputs, self.width = shape
        self.padded_shape = padded(self.inputs), padded(self.width)
        self.packed = empty_packed(*self.padded_shape, dtype)
        self.transposed = empty_packed(*self.padded_shape[::-1], dtype)

    def set(self, matrix: np.ndarray) -> None:
        _pack(np.ascontiguousarray(matrix), aligned((self.width, self.inputs)), self.packed, self.transposed)


@entry
def product(rows: np.ndarray, packed: np.ndarray, operand: np.ndarray, sums: np.ndarray) -> None:
    """`operand` keeps the rows, padded and rounded, for `product_gradients`."""
    copy_rows(operand, rows)
    set_product(sums, operand, packed)


@entry
def product_gradients(
    d_sums: np.ndarray,
    operand: np.ndarray,
    transposed: np.ndarray,
    d_operand: np.ndarray,
    left_block: np.ndarray,
    right_block: np.ndarray,
    d_rows: np.ndarray,
    d_matrix: np.ndarray,
) -> None:
    """It adds to `d_matrix`. `d_rows` is empty if nothing needs it."""
    copy_rows(d_operand, d_sums)
    add_outer(d_matrix, operand, d_operand, left_block, right_block)
    set_product(d_rows, d_operand[: len(d_rows)], transposed)


@entry
def feed_forward(
    rows: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    narrowing: np.ndarray,
    skipped: np.ndarray,
    ceiling: float,
    dropout_rate: float,
    key: int,
    sums: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`Ops.feed_forward` on widths that need no padding, as many rows at a time as `sums` has, to stay in the cache."""
    for start in range(0, len(rows), len(sums)):
        stop = min(start + len(sums), len(rows))
        set_product(sums, rows[start:stop], matrix)
        for row in range(start, stop):
            for unit in range(0, len(bias), LANES):
                value = clipped(load(sums, (row - start, unit)) + load(bias, (unit,)), 0.0, ceiling)
                store(hidden, (row, unit), dropped(value, dropout_rate, key, row, unit))
        copy_rows(outputs[start:stop], skipped[start:stop])
        add_product(outputs[start:stop], hidden[start:stop], narrowing)


@entry
def feed_forward_gradients(
    d_outputs: np.ndarray,
    rows: np.ndarray,
    hidden: np.ndarray,
    matrix_transposed: np.ndarray,
    narrowing_transposed: np.ndarray,
    highest: float,
    gain: float,
    sums: np.ndarray,
    d_narrow: np.ndarray,
    d_wide: np.ndarray,
    narrow_block: np.ndarray,
    wide_block: np.ndarray,
    d_rows: np.ndarray,
    d_matrix: np.ndarray,
    d_bias: np.ndarray,
    d_narrowing: np.ndarray,
) -> None:
    """It adds to the last three. A hidden value shows by itself whether it was cut off at 0, dropped, or clipped."""
    copy_rows(d_narrow, d_outputs)
    add_outer(d_narrowing, hidden, d_narrow, wide_block, narrow_block)
    for start in range(0, len(rows), len(sums)):
        stop = min(start + len(sums), len(rows))
        set_product(sums, d_narrow[start:stop], narrowing_transposed)
        for row in range(start, stop):
            for unit in range(0, len(d_bias), LANES):
                value = load(hidden, (row, unit))
                gradient = if_above(value, highest, 0, if_above(value, 0, load(sums, (row - start, unit)) * gain, 0))
                store(d_wide, (row, unit), gradient)
                store(d_bias, (unit,), load(d_bias, (unit,)) + gradient)
        set_product(d_rows[start:stop], d_wide[start:stop], matrix_transposed)
    add_outer(d_matrix, rows, d_wide, narrow_block, wide_block)
