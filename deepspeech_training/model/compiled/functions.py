"""The network's nonlinear functions on vectors, good to about 2e-7. NaN stays NaN, so that a diverged step shows."""

import math
from typing import Any

from deepspeech_training.jit import inner
from deepspeech_training.model.compiled.vectors import if_above, two_to_the_low_bits

_ROUNDER = 1.5 * 2**23  # adding it to a float32 rounds that to an integer, which is left in the lowest bits
_LOG2_E = 1 / math.log(2)
_C1, _C2, _C3, _C4, _C5, _C6 = (math.log(2) ** power / math.factorial(power) for power in range(1, 7))


@inner
def clipped(x: Any, low: float, high: float) -> Any:
    return if_above(x, high, high, if_above(low, x, low, x))


@inner
def sigmoid(x: Any) -> Any:
    exponent = clipped(x * -_LOG2_E, -60, 60)
    whole = exponent + _ROUNDER
    rest = exponent - (whole - _ROUNDER)
    series = 1 + rest * (_C1 + rest * (_C2 + rest * (_C3 + rest * (_C4 + rest * (_C5 + rest * _C6)))))
    return 1 / (1 + series * two_to_the_low_bits(whole))


@inner
def tanh(x: Any) -> Any:
    return 2 * sigmoid(x + x) - 1
