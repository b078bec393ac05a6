"""A few rows times a big matrix, again and again.

A general matrix product rearranges the big matrix on every call, which with 16 rows takes longer than multiplying.
Here it is packed once, into blocks that are read in the order in which they lie in memory. Its layout is
[depth block, panel, word of depth, column of the panel, value of the word]; a 32-bit word holds two bfloat16.
"""

from typing import Any, Callable

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads
from deepspeech_training.backends.native.vectors import (
    CPU_FEATURES,
    FLOATS,
    INT32,
    LANES,
    Typed,
    address,
    aligned,
    aligned_zeros,
    broadcast,
    call,
    filled,
    load,
    store_words,
)
from deepspeech_training.runtime.base.jit import inner

HAS_BFLOAT16_PRODUCTS = "+avx512bf16" in CPU_FEATURES
PANEL = 2 * LANES  # columns
_TILE_ROWS = 8 if LANES == 16 else 6  # as many as the registers hold sums for
BLOCK_WORDS = 128  # so that a block stays in the first-level cache while every tile of rows passes over it
_CACHED_VALUES = 2**22  # a larger matrix comes from memory at every call


def empty_packed(depth: int, columns: int, dtype: Any, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    per_word = 4 // np.dtype(dtype).itemsize
    blocks = -(-depth // (BLOCK_WORDS * per_word))
    return aligned((blocks, columns // PANEL, BLOCK_WORDS, PANEL, per_word), dtype, make)


@intrinsic
def values_per_word(typing: Any, array: Any) -> Typed:
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, 32 // array.dtype.bitwidth)


@inner
def pack_row(packed: np.ndarray, depth: int, panel: int, values: np.ndarray) -> None:
    """One row of the matrix, across one panel."""
    per_word = values_per_word(packed)
    word = depth // per_word
    target = packed[word // BLOCK_WORDS, panel, word % BLOCK_WORDS].reshape(-1)
    first = depth % per_word
    for column in range(len(values)):
        target[np.uintp(first + column * per_word)] = values[column]


@inner
def pack_column(packed: np.ndarray, depth: int, column: int, values: np.ndarray) -> None:
    """Up to a panel's width of one column of the matrix, from a `depth` that is a multiple of that width."""
    per_word = values_per_word(packed)
    word = depth // per_word
    target = packed[word // BLOCK_WORDS, column // PANEL].reshape(-1)
    first = (word % BLOCK_WORDS * PANEL + column % PANEL) * per_word
    for place in range(len(values)):
        target[np.uintp(first + place // per_word * PANEL * per_word + place % per_word)] = values[place]


@inner
def pack_rows(packed: np.ndarray, rows: np.ndarray) -> int:
    """The first rows of the matrix, which may be of either type. Gives their number, rounded up to whole words."""
    per_word = values_per_word(packed)
    words = -(-len(rows) // per_word)
    for word in range(words):
        row = word * per_word
        for column in range(0, rows.shape[1], LANES):
            second = load(rows, (row + 1, column)) if per_word == 2 and row + 1 < len(rows) else filled(0)
            place = (word // BLOCK_WORDS, column // PANEL, word % BLOCK_WORDS, column % PANEL, 0)
            store_words(packed, place, load(rows, (row, column)), second)
    return words * per_word


def _multiply_add(builder: Any, sums: Any, left: Any, right: Any, in_pairs: bool) -> Any:
    if in_pairs:  # LLVM's name for this instruction changes its types between versions
        binding.initialize_native_asmparser()
        return builder.asm(
            ir.FunctionType(FLOATS, [FLOATS] * 3), "vdpbf16ps $3, $2, $0", "=v,0,v,v", [sums, left, right], False
        )
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, [left, right, sums])


@intrinsic
def _add_tile(typing: Any, sums: Any, rows: Any, packed: Any, place: Any) -> Typed:
    """sums[tile of rows, panel] += rows[tile, depth block] @ packed[depth block, panel], with the sums in registers.

    `rows` may also be one panel of one block of a packed matrix, which stands for that panel's transpose.
    """
    per_word = 32 // packed.dtype.bitwidth
    is_transposed = rows.ndim == 3

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first_row, row_count, block, panel, word_count, tile = cgutils.unpack_tuple(builder, arguments[3])
        number = first_row.type

        def pointer(argument: int, indices: Any, pointee: Any) -> Any:
            found = address(context, builder, signature.args[argument], arguments[argument], indices)
            return builder.bitcast(found, pointee.as_pointer())

        def at(start: Any, offset: Any) -> Any:
            return builder.gep(start, [offset if isinstance(offset, ir.Value) else number(offset)])

        def emit(count: int) -> None:
            matrix = pointer(2, [block, panel, number(0), number(0), number(0)], FLOATS)
            # Each tile fetches a part of the next block from memory, so that it arrives at an even pace.
            ahead = at(matrix, builder.mul(builder.add(tile, number(2)), number(BLOCK_WORDS)))
            numbers = [builder.add(first_row, number(row)) for row in range(count)]
            column, depth = builder.mul(panel, number(PANEL)), builder.mul(block, number(BLOCK_WORDS * per_word))
            firsts = ([number(0), row, number(0)] if is_transposed else [row, depth] for row in numbers)
            sources = [pointer(1, first, ir.FloatType()) for first in firsts]
            targets = [at(pointer(0, [row, column], FLOATS), half) for row in numbers for half in (0, 1)]
            registers = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
            with cgutils.for_range(builder, word_count) as loop:
                line = builder.bitcast(at(ahead, loop.index), cgutils.voidptr_t)
                call(builder, "llvm.prefetch.p0i8", ir.VoidType(), [line, INT32(0), INT32(2), INT32(1)])
                pair = at(matrix, builder.add(loop.index, loop.index))
                halves = [builder.load(at(pair, half), align=4) for half in (0, 1)]
                word = builder.mul(loop.index, number(PANEL if is_transposed else 1))
                for row, source in enumerate(sources):
                    left = broadcast(builder, builder.load(at(source, word)))
                    for register, right in zip(registers[2 * row :], halves):
                        builder.store(
                            _multiply_add(builder, builder.load(register), left, right, per_word == 2), register
                        )
            for register, target in zip(registers, targets):
                builder.store(builder.load(register), target, 4)

        for count in range(1, _TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", row_count, number(count))):
                emit(count)

    return types.none(sums, rows, packed, types.UniTuple(types.intp, 6)), generate


@inner
def multiply(
    sums: np.ndarray, rows: np.ndarray, count: int, depth: int, packed: np.ndarray, first: int, stop: int, turn: int
) -> None:
    """sums[:count] += rows[:count, :depth] @ the packed matrix, in the panels from `first` to `stop`.

    `turn` counts the calls. Odd ones go through the matrix from its end, which the last has left in the cache.
    """
    tiles, words = -(-count // _TILE_ROWS), depth // values_per_word(packed)
    if count >= 6 and packed.size > _CACHED_VALUES:
        tiles = max(tiles, 2)  # it takes two to fetch a whole block ahead; with fewer rows, that gains nothing
    for number in range(len(packed)):
        block = len(packed) - 1 - number if turn % 2 else number
        block_words = min(BLOCK_WORDS, words - block * BLOCK_WORDS)
        for panel in range(first, stop):
            for tile in range(tiles):
                row = count * tile // tiles
                _add_tile(sums, rows, packed, (row, count * (tile + 1) // tiles - row, block, panel, block_words, tile))


@inner
def multiply_transposed(sums: np.ndarray, left: np.ndarray, right: np.ndarray, depth: int) -> None:
    """sums += left[:depth].T @ right[:depth], of two packed matrices that are one block deep."""
    for panel in range(left.shape[1]):
        multiply(sums[panel * PANEL :], left[0, panel], PANEL, depth, right, 0, right.shape[1], 0)


_ROWS_AT_ONCE = 96  # with their sums for a few panels, they stay in the second-level cache
_PANELS_AT_ONCE = 8
_PRODUCTS_PER_THREAD = 1 << 24


@entry
def _multiply(
    board: np.ndarray, thread: int, steps: int, rows: np.ndarray, packed: np.ndarray, sums: np.ndarray
) -> None:
    parts, panels = len(board) - 1, packed.shape[1]
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        start, stop = len(rows) * part // parts, len(rows) * (part + 1) // parts
        for panel in range(0, panels, _PANELS_AT_ONCE):
            last = min(panel + _PANELS_AT_ONCE, panels)
            for row in range(start, stop, _ROWS_AT_ONCE):
                multiply(sums[row:], rows[row:], min(_ROWS_AT_ONCE, stop - row), rows.shape[1], packed, panel, last, 0)
        end_part(board)


class Dense:
    """Any number of rows times weights that do not change, and so are packed once. The threads divide the rows."""

    def __init__(self, weights: np.ndarray, threads: int) -> None:
        (depth, self._columns), self._threads = weights.shape, threads
        self._padded_columns = -(-self._columns // PANEL) * PANEL
        self._packed = empty_packed(depth, self._padded_columns, np.float32)
        block_depth = self._packed.shape[2]
        for number, block in enumerate(self._packed):
            part = np.pad(weights[number * block_depth :][:block_depth], [(0, 0), (0, -self._columns % PANEL)])
            block[:, : len(part), :, 0] = part.reshape(len(part), -1, PANEL).swapaxes(0, 1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        sums = aligned_zeros((len(rows), self._padded_columns))
        threads = min(self._threads, len(rows), rows.size * self._columns // _PRODUCTS_PER_THREAD)
        run_threads(_multiply, threads, 1, np.ascontiguousarray(rows, np.float32), self._packed, sums)
        return np.ascontiguousarray(sums[:, : self._columns])
