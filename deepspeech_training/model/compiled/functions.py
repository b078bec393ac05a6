"""The network's nonlinear functions on vectors, good to about 2e-7. NaN stays NaN, so that a diverged step shows."""

import math
from typing import Any

from deepspeech_training.jit import inner
from deepspeech_training.model.compiled.vectors import filled, if_above, two_to_the_low_bits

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
    most = if_above(a, b, a, b)
    most = if_above(c, most, c, most)
    ratio = exp(a - most) + exp(b - most) + exp(c - most)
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
