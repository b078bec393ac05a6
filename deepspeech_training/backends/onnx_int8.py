"""The network's operations in ONNX, with each weight of a matrix in one byte.

ONNX Runtime turns a small matrix back into floats as it loads the file, which is the fastest and most exact way to use
it. A large one stays in bytes and multiplies in integers, since the time then goes on fetching it from memory.
"""

from typing import Any, NamedTuple, Optional, Tuple

import numpy as np
from onnx import TensorProto

from deepspeech_training.backends.onnx import OnnxOps
from deepspeech_training.operations import LstmState

MOST_WEIGHTS_AS_FLOATS = 1 << 20  # of one matrix
_STEPS = 127  # on each side of zero
# The bytes are unsigned, since ONNX Runtime's product with signed ones overflows on x86 processors without VNNI.
_ZERO = 128
_SMALLEST_RANGE = 1e-8  # keeps a row or column of zeros from dividing by zero


class _Quantised(NamedTuple):
    """A matrix as `(steps - _ZERO) * row_scales * column_scales`."""

    steps: np.ndarray
    row_scales: np.ndarray
    column_scales: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "_Quantised":
        # Rows need scales too: those of the first layer differ in size as much as the features do.
        row_scales = np.maximum(np.abs(matrix).max(axis=-1, keepdims=True), _SMALLEST_RANGE)
        levelled = matrix / row_scales
        column_scales = np.maximum(np.abs(levelled).max(axis=-2, keepdims=True), _SMALLEST_RANGE) / _STEPS
        return cls((np.rint(levelled / column_scales) + _ZERO).astype(np.uint8), row_scales, column_scales)


class Int8Ops(OnnxOps):
    """`OnnxOps` for a file of a quarter of the size."""

    def stored(self, matrix: np.ndarray) -> Any:
        # Not DequantizeLinear, which ONNX Runtime would run again in every call.
        apply = self.apply
        steps, row_scales, column_scales = _Quantised.of(matrix)
        centred = apply("Sub", apply("Cast", self.constant(steps), to=TensorProto.FLOAT), _ZERO)
        return apply("Mul", apply("Mul", centred, row_scales), column_scales)

    def product(self, rows: str, matrix: np.ndarray) -> str:
        if matrix.size <= MOST_WEIGHTS_AS_FLOATS:
            return super().product(rows, matrix)
        apply = self.apply
        steps, row_scales, column_scales = _Quantised.of(matrix)
        zero = self.constant(np.array(_ZERO, np.uint8))
        # Each frame has a scale of its own, so that it does not matter which others are in the call.
        rows = apply("Mul", rows, row_scales.ravel())
        ranges = apply("Max", apply("ReduceMax", apply("Abs", rows), axes=[-1]), _SMALLEST_RANGE)
        row_steps = apply("QuantizeLinear", apply("Div", rows, ranges), 1 / _STEPS, zero)
        sums = apply("Cast", apply("MatMulInteger", row_steps, self.constant(steps), zero, zero), to=TensorProto.FLOAT)
        return apply("Mul", apply("Mul", sums, column_scales / _STEPS), ranges)

    def recurrent_product(self, outputs: str, matrix: np.ndarray) -> str:
        return self.product(outputs, matrix)

    def lstm(
        self, rows: str, kernel: np.ndarray, bias: np.ndarray, state: Optional[LstmState]
    ) -> Tuple[str, LstmState]:
        assert state
        inward, recurrent = np.split(kernel, [-(len(bias) // 4)])
        if recurrent.size <= MOST_WEIGHTS_AS_FLOATS:
            return super().lstm(rows, kernel, bias, state)

        # The standard LSTM operator takes only floats.
        def step(ops: Int8Ops, cell: str, output: str, projected: str) -> Tuple[str, str, str]:
            apply = ops.apply
            gates = ops.add(projected, ops.recurrent_product(output, recurrent))
            admit, candidate, keep, emit = ops.apply_several(4, "Split", gates, axis=1)
            admitted = apply("Mul", apply("Sigmoid", admit), apply("Tanh", candidate))
            cell = ops.add(apply("Mul", apply("Sigmoid", keep), cell), admitted)
            output = apply("Mul", apply("Sigmoid", emit), apply("Tanh", cell))
            return cell, output, output

        projected = self.dense(rows, inward, bias)
        body = self.inner_graph("step", step, "cell", "output", "projected")
        cell, output, outputs = self.apply_several(3, "Scan", *state, projected, body=body, num_scan_inputs=1)
        return outputs, LstmState(cell, output)


class RecurrentInt8Ops(Int8Ops):
    """Floats, but for a large recurrent matrix. It is fetched for every frame, and the others once for a whole call."""

    stored = OnnxOps.stored
    product = OnnxOps.product

    def recurrent_product(self, outputs: str, matrix: np.ndarray) -> str:
        """The outputs lie within -1 and 1. What rounding takes from them goes in as more rows, which cost no fetch."""
        apply = self.apply
        scales = np.maximum(np.abs(matrix).max(axis=0), _SMALLEST_RANGE) / _STEPS
        steps = self.constant((np.rint(matrix / scales) + _ZERO).astype(np.uint8))
        zero = self.constant(np.array(_ZERO, np.uint8))
        exact = apply("Mul", outputs, _STEPS)
        rounded = apply("Round", exact)
        rows = apply("Concat", rounded, apply("Mul", apply("Sub", exact, rounded), 2 * _STEPS), axis=0)
        sums = apply("MatMulInteger", apply("QuantizeLinear", rows, 1, zero), steps, zero, zero)
        coarse, fine = self.apply_several(2, "Split", apply("Cast", sums, to=TensorProto.FLOAT), axis=0)
        return apply("Mul", self.add(coarse, apply("Div", fine, 2 * _STEPS)), scales / _STEPS)
