"""The network's operations on one thread, with a record of them from which the gradients follow. It has no LSTM."""

import math
from typing import Any, Callable, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.backends.native import activation as activations
from deepspeech_training.backends.native import convolution, dense, running_mean
from deepspeech_training.backends.native.dense import PackedMatrix, block_shape, padded
from deepspeech_training.backends.native.vectors import CACHE_LINE, aligned
from deepspeech_training.operations import HISTORY_SHIFT, LAYER_NORM_EPSILON, Activation, Convolved, LstmState, Ops

_ROWS_AT_ONCE = 64
_BFLOAT16_ROUNDING = 2**-8


class Arena:
    """Scratch arrays for one pass, cut from one block. Later passes find it in the cache."""

    def __init__(self) -> None:
        self._block = aligned((0,), np.uint8)
        self.used = 0  # setting it back frees what was taken since

    def __call__(self, shape: Tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
        size = np.dtype(dtype).itemsize
        for length in shape:
            size *= length
        start = self.used
        self.used += math.ceil(size / CACHE_LINE) * CACHE_LINE
        if self.used > len(self._block):
            self._block = aligned((2 * self.used,), np.uint8)  # arrays of the old one keep that alive
        return np.ndarray(shape, dtype, self._block.data, start)


class Weight(NamedTuple):
    """What a layer computes with, and the array to which a pass adds its gradient. A matrix's is padded."""

    values: Any  # an array, or a `PackedMatrix`
    gradient: np.ndarray


class Rows:
    """The result of an operation. The backward pass gives it its gradient."""

    def __init__(self, values: np.ndarray, is_constant: bool = False) -> None:
        self.values = values
        self.is_constant = is_constant  # whether no trained weight has a part in it
        self.gradient: Any = None

    def add_gradient(self, gradient: np.ndarray) -> None:
        self.gradient = gradient if self.gradient is None else self.gradient + gradient

    def gradient_or_zeros(self) -> np.ndarray:
        return np.zeros(self.values.shape, np.float32) if self.gradient is None else self.gradient


class Tape(Ops):
    """For rows that go by time, with `sizes[t]` clips at time t. Products round their operands to `dtype`."""

    def __init__(
        self, sizes: np.ndarray, dtype: Any, dropout_rates: Mapping[int, float], dropout_key: int, arena: Arena
    ) -> None:
        self._starts = convolution.starts_of(sizes)
        self._dtype = dtype
        self._dropout_rates = dropout_rates
        self._dropout_key = dropout_key
        self._arena = arena
        self._steps_back: List[Callable[[], None]] = []

    def backward(self) -> None:
        """The network's result must have its gradient."""
        while self._steps_back:
            self._steps_back.pop()()

    def _dropout(self, layer: int) -> Tuple[float, int]:
        """The rate, and the key of the mask. Keys lie far apart, since each row adds its number."""
        return float(self._dropout_rates[layer]), self._dropout_key + (layer << 32)

    def _floats(self, rows: Rows) -> np.ndarray:
        """A convolution leaves its rows ready for a product, which may be in bfloat16."""
        values = rows.values
        return values if values.dtype == np.float32 else (values.astype(np.uint32) << 16).view(np.float32)

    def product(self, rows: Rows, matrix: Weight) -> Rows:
        arena, dtype, count = self._arena, matrix.values.packed.dtype, len(rows.values)
        inputs, width = matrix.values.padded_shape
        operand, sums = arena((count, inputs), dtype), arena((count, width))
        dense.product(rows.values, matrix.values.packed, operand, sums)
        result = Rows(np.ascontiguousarray(sums[:, : matrix.values.width]))

        def step_back() -> None:
            d_rows = arena((0 if rows.is_constant else count, inputs))
            mark = arena.used
            blocks = arena(block_shape(inputs, dtype), dtype), arena(block_shape(width, dtype), dtype)
            scratch = arena((count, width), dtype), *blocks
            d_sums = result.gradient_or_zeros()
            dense.product_gradients(d_sums, operand, matrix.values.transposed, *scratch, d_rows, matrix.gradient)
            arena.used = mark
            if not rows.is_constant:
                rows.add_gradient(np.ascontiguousarray(d_rows[:, : matrix.values.inputs]))

        self._steps_back.append(step_back)
        return result

    def dense(self, rows: Rows, matrix: Weight, bias: Weight, activation: Optional[Activation] = None) -> Rows:
        products = self.product(rows, matrix)
        return self._activate(products, bias, activation) if activation else self._add_bias(products, bias)

    def _add_bias(self, products: Rows, bias: Weight) -> Rows:
        result = Rows(products.values + bias.values)

        def step_back() -> None:
            products.gradient = result.gradient_or_zeros()
            bias.gradient[:] += products.gradient.sum(axis=0)

        self._steps_back.append(step_back)
        return result

    def _activate(self, products: Rows, bias: Weight, activation: Activation) -> Rows:
        weights = bias, *activation.norm
        rate, key = self._dropout(activation.layer)
        settings = activations.ActivationSettings(activation.ceiling, LAYER_NORM_EPSILON, rate)
        arguments = products.values, np.array([weight.values for weight in weights]), key, settings, 1
        result = Rows(activations.forward(*arguments))

        def step_back() -> None:
            products.gradient, d_parameters = activations.backward(result.gradient_or_zeros(), *arguments)
            for weight, gradient in zip(weights, d_parameters):
                weight.gradient[:] += gradient

        self._steps_back.append(step_back)
        return result

    def feed_forward(
        self, rows: Rows, matrix: Weight, bias: Weight, activation: Activation, narrowing: Weight, skipped: Rows
    ) -> Rows:
        widening: PackedMatrix = matrix.values
        narrow, wide = widening.inputs, widening.width
        arena, dtype, count = self._arena, self._dtype, len(rows.values)
        fits = (padded(narrow), padded(wide)) == (narrow, wide) and narrowing.values.width == narrow
        if activation.norm or not fits or rows.values.dtype != dtype:
            return super().feed_forward(rows, matrix, bias, activation, narrowing, skipped)
        rate, key = self._dropout(activation.layer)
        ceiling = float(activation.ceiling)
        hidden, result = arena((count, wide), dtype), Rows(arena((count, narrow)))
        mark = arena.used
        operands = rows.values, widening.packed, bias.values, narrowing.values.packed, skipped.values
        dense.feed_forward(*operands, ceiling, rate, key, arena((_ROWS_AT_ONCE, wide)), hidden, result.values)
        arena.used = mark

        def step_back() -> None:
            gain = 1 / (1 - rate)
            highest = ceiling * gain * (1 - (_BFLOAT16_ROUNDING if dtype == np.uint16 else 1e-6))
            d_outputs, d_rows = result.gradient_or_zeros(), arena((count, narrow))
            mark = arena.used
            dense.feed_forward_gradients(
                *(d_outputs, rows.values, hidden, widening.transposed, narrowing.values.transposed, highest, gain),
                *(arena((_ROWS_AT_ONCE, wide)), arena((count, narrow), dtype), arena((count, wide), dtype)),
                *(arena(block_shape(narrow, dtype), dtype), arena(block_shape(wide, dtype), dtype)),
                *(d_rows, matrix.gradient, bias.gradient, narrowing.gradient),
            )
            arena.used = mark
            rows.add_gradient(d_rows)
            skipped.add_gradient(d_outputs)

        self._steps_back.append(step_back)
        return result

    def convolve(self, rows: Rows, taps: Weight, delay: int, history: None) -> Convolved:
        arguments = self._floats(rows), taps.values, self._starts, delay
        mixed, delayed = map(Rows, convolution.forward(*arguments, self._dtype, self._arena))

        def step_back() -> None:
            d_mixed, d_delayed = mixed.gradient_or_zeros(), delayed.gradient_or_zeros()
            rows.add_gradient(convolution.backward(d_mixed, d_delayed, *arguments, taps.gradient, self._arena))

        self._steps_back.append(step_back)
        return Convolved(mixed, delayed, None)

    def normalize(self, rows: Rows, frames: Rows, history: None) -> Tuple[Rows, None]:
        normalized = running_mean.normalize(rows.values, frames.values + HISTORY_SHIFT, self._starts)
        return Rows(normalized, is_constant=True), None

    def add(self, rows: Rows, other_rows: Rows) -> Rows:
        result = Rows(self._floats(rows) + self._floats(other_rows), rows.is_constant and other_rows.is_constant)

        def step_back() -> None:
            rows.add_gradient(result.gradient_or_zeros())
            other_rows.add_gradient(result.gradient_or_zeros())

        if not result.is_constant:
            self._steps_back.append(step_back)
        return result

    def columns(self, rows: Rows, start: int, stop: int) -> Rows:
        result = Rows(np.ascontiguousarray(rows.values[:, start:stop]), rows.is_constant)

        def step_back() -> None:
            rows.add_gradient(np.pad(result.gradient_or_zeros(), [(0, 0), (start, rows.values.shape[1] - stop)]))

        if not result.is_constant:
            self._steps_back.append(step_back)
        return result

    def reverse(self, rows: Rows) -> Rows:
        order = convolution.reversal(self._starts)
        result = Rows(rows.values[order])
        self._steps_back.append(lambda: rows.add_gradient(result.gradient_or_zeros()[order]))
        return result

    def lstm(self, rows: Rows, kernel: Weight, bias: Weight, state: Optional[LstmState]) -> Tuple[Rows, None]:
        raise NotImplementedError("A network with an LSTM is trained in TensorFlow's graph.")
