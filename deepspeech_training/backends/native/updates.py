"""Adam's and Muon's step for one weight, in place and on one thread. `training.optimizer` says what they compute."""

from typing import Any, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.dense import (
    add_outer,
    block_shape,
    clear,
    copy_rows,
    padded,
    set_product,
    transpose,
)
from deepspeech_training.backends.native.product import BLOCK_WORDS, pack_rows
from deepspeech_training.backends.native.tape import Arena
from deepspeech_training.backends.native.vectors import LANES, filled, load, store, total
from deepspeech_training.runtime.base.jit import inner

_TINY = 1e-30  # keeps a matrix of zeros, and a moment that decays for good, clear of NaN and of slow denormal numbers


@inner
def _squares(matrix: np.ndarray) -> float:
    result = 0.0
    for row in range(len(matrix)):
        sums = filled(0)
        for unit in range(0, matrix.shape[1], LANES):
            sums += load(matrix, (row, unit)) * load(matrix, (row, unit))
        result += total(sums)
    return result


@entry
def squares(matrix: np.ndarray) -> float:
    """Their sum, added up in one order on any machine of a kind."""
    return _squares(matrix)


@entry
def add_up(parts: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    """sums[start:stop] = parts[:, start:stop].sum(axis=0), in the order of the parts."""
    for place in range(start, stop, LANES):
        value = filled(0)
        for part in range(len(parts)):
            value += load(parts, (part, place))
        store(sums[:stop], (place,), value)


@inner
def _update_moments(
    gradient: np.ndarray, factor: float, beta1: float, beta2: float, first: np.ndarray, second: np.ndarray
) -> None:
    """All are flat."""
    scale, decay1, decay2 = np.float32(factor), np.float32(beta1), np.float32(beta2)
    gain1, gain2, tiny, zero = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(_TINY), np.float32(0)
    for place in range(len(gradient)):
        value = gradient[place] * scale
        mean = first[place] * decay1 + value * gain1
        power = second[place] * decay2 + value * value * gain2
        first[place] = zero if abs(mean) < tiny else mean
        second[place] = zero if power < tiny else power


@entry
def adam_step(
    gradient: np.ndarray,
    factor: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    rates: np.ndarray,
    kept: float,
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
) -> None:
    """On matrices. `factor` is on the gradient, each column has its rate, and decay keeps a share of the weights."""
    _update_moments(gradient.reshape(-1), factor, beta1, beta2, first.reshape(-1), second.reshape(-1))
    for row in range(len(weights)):
        for column in range(len(rates)):
            direction = first[row, column] / (np.sqrt(second[row, column]) + np.float32(epsilon))
            weights[row, column] = weights[row, column] * np.float32(kept) - direction * rates[column]


@inner
def _combine(target: np.ndarray, own_factor: float, other: np.ndarray, factor: float) -> None:
    for row in range(len(target)):
        for unit in range(0, target.shape[1], LANES):
            store(target, (row, unit), load(target, (row, unit)) * own_factor + load(other, (row, unit)) * factor)


@inner
def _orthogonalize(matrix: np.ndarray, polynomials: np.ndarray, scratch: Any) -> None:
    """Of a padded matrix that is no wider than tall."""
    rounded, gram, rounded_gram, mixer, packed, left_block, right_block = scratch
    _combine(matrix, 1 / np.sqrt(_squares(matrix) + _TINY), matrix, 0.0)
    for number in range(len(polynomials)):
        copy_rows(rounded, matrix)
        clear(gram)
        add_outer(gram, rounded, rounded, left_block, right_block)
        copy_rows(rounded_gram, gram)
        pack_rows(packed, gram)
        set_product(mixer, rounded_gram, packed)
        scale = (_squares(mixer) + _TINY) ** (-1 / 8) / 1.01 if number == 0 else 1.0
        _combine(mixer, polynomials[number, 2] * scale**5, gram, polynomials[number, 1] * scale**3)
        for place in range(len(mixer)):
            mixer[place, place] += polynomials[number, 0] * scale
        pack_rows(packed, mixer)
        set_product(matrix, rounded, packed)


@entry
def _muon_step(
    gradient: np.ndarray,
    factor: float,
    momentum: float,
    beta2: float,
    polynomials: np.ndarray,
    rate: float,
    kept: float,
    tall: np.ndarray,
    scratch: Any,
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
) -> None:
    _update_moments(gradient.reshape(-1), factor, momentum, beta2, first.reshape(-1), second.reshape(-1))
    _combine(gradient, factor * (1 - momentum), first, momentum)  # Nesterov's
    is_wide = weights.shape[1] > weights.shape[0]
    clear(tall)
    if is_wide:
        transpose(tall, gradient)
    else:
        copy_rows(tall, gradient)
    _orthogonalize(tall, polynomials, scratch)
    if is_wide:
        transpose(gradient, tall)
    _combine(weights, kept, gradient if is_wide else tall, -rate)


def muon_step(
    gradient: np.ndarray,
    numbers: Tuple[float, float, float, np.ndarray, float, float],
    state: Tuple[np.ndarray, np.ndarray, np.ndarray],
    dtype: Any,
    arena: Arena,
) -> None:
    """It overwrites the gradient.

    `numbers` are the gradient's factor, the momentum, the second moment's decay, the polynomials, the rate, and the
    share of the weights that decay keeps. `state` is the two moments and the weights.
    """
    narrow, long = sorted(map(padded, gradient.shape))
    block = block_shape(narrow, dtype)
    arena.used = 0
    scratch = (
        arena((long, narrow), dtype),
        arena((narrow, narrow)),
        arena((narrow, narrow), dtype),
        arena((narrow, narrow)),
        arena((-(-narrow // (BLOCK_WORDS * block[-1])), *block[1:]), dtype),
        arena(block, dtype),
        arena(block, dtype),
    )
    _muon_step(gradient, *numbers, arena((long, narrow)), scratch, *state)
