"""A SIMD register of float32 as a numba type, with arithmetic, functions, loads and stores.

LLVM's own vectoriser gives up on loops that touch as many arrays as an LSTM's do. A number fills every lane.
"""

import math
import operator
from functools import reduce
from typing import Any, Callable, Sequence, Tuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from deepspeech_training.runtime.base.jit import inner

_ASKED_FEATURES = numba.config.CPU_FEATURES  # empty, not None, under NUMBA_CPU_NAME=generic
CPU_FEATURES = frozenset((get_host_cpu_features() if _ASKED_FEATURES is None else _ASKED_FEATURES).split(","))
LANES = 16 if "+avx512f" in CPU_FEATURES else 8

INT32 = ir.IntType(32)
FLOATS, WORDS, _HALVES = (ir.VectorType(lane, LANES) for lane in (ir.FloatType(), INT32, ir.IntType(16)))
_LANE_NUMBERS = ir.Constant(WORDS, list(range(LANES)))

Typed = Tuple[Any, Callable[..., Any]]  # what an intrinsic returns: its signature, and what writes its code


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


_VECTOR = _VectorType("Vector")


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, INT32(0)), empty, ir.Constant(WORDS, None))


def address(context: Any, builder: Any, array_type: Any, array: Any, indices: Any) -> Any:
    return cgutils.get_item_pointer(
        context, builder, array_type, context.make_array(array_type)(context, builder, array), indices
    )


def _words(value: int) -> Any:
    return ir.Constant(WORDS, [value] * LANES)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _VECTOR:
        return value
    return broadcast(builder, context.cast(builder, value, value_type, types.float32))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The code generator of an operation on vectors or numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in zip(arguments, signature.args)))

    return generate


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Typed:
        # `contract` lets a product and a sum become one instruction.
        return _VECTOR(left, right), _lanewise(
            lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
        )

    for each in operators:
        overload(each)(
            lambda left, right: (lambda left, right: apply(left, right)) if _VECTOR in (left, right) else None
        )


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def filled(typing: Any, number: Any) -> Typed:
    return _VECTOR(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def if_above(typing: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Typed:
    """Lane by lane. NaN is above nothing."""

    def emit(builder: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, limit), then, otherwise)

    return _VECTOR(value, limit, then, otherwise), _lanewise(emit)


@intrinsic
def two_to_the_low_bits(typing: Any, value: Any) -> Typed:
    """2 ** n, for the integer n from -126 to 127 in the lowest bits of each lane."""

    def emit(builder: Any, value: Any) -> Any:
        exponent = builder.add(builder.bitcast(value, WORDS), _words(127))
        return builder.bitcast(builder.shl(exponent, _words(23)), FLOATS)

    return _VECTOR(value), _lanewise(emit)


@intrinsic
def total(typing: Any, vector: Any) -> Typed:
    def emit(builder: Any, vector: Any) -> Any:
        for bit in range(LANES.bit_length() - 1):
            partners = ir.Constant(WORDS, [lane ^ 1 << bit for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, INT32(0))

    return types.float32(vector), _lanewise(emit)


@intrinsic
def uniform(typing: Any, key: Any, start: Any) -> Typed:
    """Draws number `start` and on of a stream in [0, 1) that the 32 low bits of `key` name, by an integer hash."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        key, start = (broadcast(builder, builder.trunc(value, INT32)) for value in arguments)
        bits = builder.xor(builder.mul(builder.add(start, _LANE_NUMBERS), _words(0x9E3779B1)), key)
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _words(shift))), _words(factor))
        return builder.fmul(
            builder.sitofp(builder.lshr(bits, _words(8)), FLOATS), ir.Constant(FLOATS, [2.0**-24] * LANES)
        )

    return _VECTOR(types.int64, types.int64), generate


def _access(context: Any, builder: Any, signature: Any, arguments: Any, value: Any = None) -> Any:
    """Load, or store `value`. Lanes past the end of the array's last axis are left alone, and read as zero."""
    array_type, index_types = signature.args[:2]
    indices = [
        context.cast(builder, index, index_type, types.intp)
        for index, index_type in zip(cgutils.unpack_tuple(builder, arguments[1]), index_types)
    ]
    stored, name = (FLOATS, f"v{LANES}f32") if array_type.dtype == types.float32 else (_HALVES, f"v{LANES}i16")
    pointer = builder.bitcast(address(context, builder, array_type, arguments[0], indices), stored.as_pointer())
    shape = context.make_array(array_type)(context, builder, arguments[0]).shape
    left = builder.sub(cgutils.unpack_tuple(builder, shape)[-1], indices[-1])
    result = cgutils.alloca_once(builder, stored)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load(pointer, align=2), result) if value is None else builder.store(value, pointer, 2)
        with partial:
            mask = builder.icmp_signed("<", _LANE_NUMBERS, broadcast(builder, builder.trunc(left, INT32)))
            if value is None:
                operands = [pointer, INT32(2), mask, ir.Constant(stored, None)]
                builder.store(call(builder, f"llvm.masked.load.{name}.p0{name}", stored, operands), result)
            else:
                call(builder, f"llvm.masked.store.{name}.p0{name}", ir.VoidType(), [value, pointer, INT32(2), mask])
    return builder.load(result)


def call(builder: Any, name: str, result_type: Any, operands: Any) -> Any:
    """Call one of LLVM's own functions."""
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Typed:
    """The lanes from `array[index]` on. `index` is a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _access(context, builder, signature, arguments)
        if array.dtype == types.float32:
            return value
        return builder.bitcast(builder.shl(builder.zext(value, WORDS), _words(16)), FLOATS)

    return _VECTOR(array, index), generate


def _as_bfloat16(builder: Any, value: Any) -> Any:
    """In the low half of each lane."""
    bits = builder.bitcast(value, WORDS)
    # Rounding could carry a NaN over into zero.
    rounded = builder.select(builder.fcmp_ordered("ord", value, value), builder.add(bits, _words(0x8000)), bits)
    return builder.lshr(rounded, _words(16))


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[2]
        if array.dtype != types.float32:
            value = builder.trunc(_as_bfloat16(builder, value), _HALVES)
        _access(context, builder, signature, arguments, value)

    return types.none(array, index, vector), generate


@intrinsic
def store_words(typing: Any, array: Any, index: Any, first: Any, second: Any) -> Typed:
    """A whole register from `array[index]` on: the two vectors in turn if it holds bfloat16, or else the first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words = builder.bitcast(arguments[2], WORDS)
        if array.dtype != types.float32:
            low, high = (_as_bfloat16(builder, value) for value in arguments[2:])
            words = builder.or_(low, builder.shl(high, _words(16)))
        start = address(context, builder, array, arguments[0], cgutils.unpack_tuple(builder, arguments[1]))
        builder.store(words, builder.bitcast(start, WORDS.as_pointer()), 4)

    return types.none(array, types.UniTuple(types.intp, array.ndim), first, second), generate


# The network's nonlinear functions are good to about 2e-7. NaN stays NaN, so that a diverged step shows.
_ROUNDER = 1.5 * 2**23  # adding it to a float32 rounds that to an integer, which is left in the lowest bits
_LOG2_E = 1 / math.log(2)
_C1, _C2, _C3, _C4, _C5, _C6 = (math.log(2) ** power / math.factorial(power) for power in range(1, 7))


@inner
def clipped(x: Any, low: float, high: float) -> Any:
    return if_above(x, high, high, if_above(low, x, low, x))


@inner
def exp(x: Any) -> Any:
    """Within 2 ** -60 and 2 ** 60, which keeps what follows clear of infinity and of slow denormal numbers."""
    exponent = clipped(x * _LOG2_E, -60.0, 60.0)
    whole = exponent + _ROUNDER
    rest = exponent - (whole - _ROUNDER)
    series = 1 + rest * (_C1 + rest * (_C2 + rest * (_C3 + rest * (_C4 + rest * (_C5 + rest * _C6)))))
    return series * two_to_the_low_bits(whole)


@inner
def log_sum_exp(a: Any, b: Any, c: Any) -> Any:
    higher, lower = if_above(a, b, a, b), if_above(a, b, b, a)
    most, other = if_above(c, higher, c, higher), if_above(c, higher, higher, c)
    ratio = 1 + exp(lower - most) + exp(other - most)
    # The logarithm of a number from 1 to 3, by the series for twice the inverse tanh.
    z = (ratio - 1) / (ratio + 1)
    series = filled(0)
    for power in range(19, 0, -2):
        series = series * (z * z) + 2 / power
    return most + series * z


@inner
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inner
def tanh(x: Any) -> Any:
    return 2 * sigmoid(x + x) - 1


CACHE_LINE = 64


def aligned(shape: Sequence[int], dtype: Any = np.float32, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """An array that starts on a cache line. TensorFlow takes it over without a copy, and no load straddles two."""
    size = reduce(operator.mul, shape, np.dtype(dtype).itemsize)
    block = make(size + CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
    return aligned(shape, dtype, np.zeros)
