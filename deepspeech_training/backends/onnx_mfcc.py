"""The MFCCs of `runtime.features`, in ONNX operators.

Opset 13 has no Fourier transform, and one matrix for it would be as large as a small network. So a window is folded
into a rectangle, and transformed down its columns and then along its rows: one step of Cooley and Tukey's method.

That part is in doubles. In floats, a band that holds nothing, as in silence with an offset, would hold rounding errors
far above the filters' floor, and their logarithms are not what the network was trained on.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from deepspeech_training.backends.onnx import OnnxOps
from deepspeech_training.runtime.features import (
    DCT,
    FILTER_FLOOR,
    FeatureSettings,
    mel_filters,
    periodic_hann,
    spectrogram_bins,
)


class _Complex(NamedTuple):
    real: str
    imaginary: str


def _turns(ops: OnnxOps, rows: int, columns: int, period: int) -> _Complex:
    """exp(-2 pi i * row * column / period)"""
    angles = -2 * np.pi / period * (np.outer(np.arange(rows), np.arange(columns)) % period)
    return _Complex(ops.constant(np.cos(angles)), ops.constant(np.sin(angles)))


def _times(ops: OnnxOps, kind: str, left: _Complex, right: _Complex) -> _Complex:
    apply = ops.apply
    return _Complex(
        apply("Sub", apply(kind, left.real, right.real), apply(kind, left.imaginary, right.imaginary)),
        apply("Add", apply(kind, left.real, right.imaginary), apply(kind, left.imaginary, right.real)),
    )


def _sparse(ops: OnnxOps, matrix: np.ndarray) -> str:
    """A matrix that is stored without its zeros. ONNX Runtime fills them in as it loads the file."""
    places = np.flatnonzero(matrix).astype(np.int32)
    zeros = ops.apply("ConstantOfShape", [matrix.size])
    values = ops.apply("ScatterElements", zeros, ops.constant(places), matrix.ravel()[places])
    return ops.apply("Reshape", values, list(matrix.shape))


def add_mfcc(ops: OnnxOps, frames: str, settings: FeatureSettings) -> str:
    """[frames, samples of a window] to [frames, 26]."""
    apply = ops.apply
    bins = spectrogram_bins(settings)
    size = 2 * (bins - 1)
    height = 1 << (size.bit_length() - 1) // 2
    width = size // height
    kept = width // 2 + 1  # The other columns mirror these.

    tapered = apply(
        "Mul", apply("Cast", frames, to=TensorProto.DOUBLE), ops.constant(periodic_hann(settings.window_samples))
    )
    padded = apply("Pad", tapered, [0, 0, 0, size - settings.window_samples])
    folded = apply("Reshape", padded, [-1, height, width])
    down = _Complex(*(apply("MatMul", part, folded) for part in _turns(ops, height, height, height)))
    turned = _times(ops, "Mul", down, _turns(ops, height, width, size))
    spectrum = _times(ops, "MatMul", turned, _turns(ops, width, kept, width))
    real, imaginary = (apply("Cast", part, to=TensorProto.FLOAT) for part in spectrum)
    magnitudes = apply("Sqrt", apply("Add", apply("Mul", real, real), apply("Mul", imaginary, imaginary)))

    # The bins now go down the columns, so the filters are put in that order.
    filters = np.pad(mel_filters(settings).T, ((0, height * kept - bins), (0, 0)))
    filters = filters.reshape(kept, height, -1).swapaxes(0, 1).reshape(height * kept, -1)
    filtered = apply("MatMul", apply("Flatten", magnitudes), _sparse(ops, filters))
    return apply("MatMul", apply("Log", apply("Max", filtered, FILTER_FLOOR)), DCT.T)
