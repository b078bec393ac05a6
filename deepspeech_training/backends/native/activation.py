"""All that follows a hidden layer's product, in one pass over memory: bias, clipped ReLU, layer norm and dropout.

The backward pass works the activations and the dropout mask out again, which is quicker than storing them.
"""

from typing import Any, NamedTuple, Tuple

import numpy as np

from deepspeech_training.backends.native import entry
from deepspeech_training.backends.native.threads import begin_part, end_part, run_threads, share_of
from deepspeech_training.backends.native.vectors import (
    LANES,
    aligned,
    aligned_zeros,
    clipped,
    filled,
    if_above,
    load,
    store,
    total,
    uniform,
)
from deepspeech_training.runtime.base.jit import inner

BIAS, GAMMA, BETA = range(3)  # the rows of a layer's parameters; without layer norm it has only the first
_FRAMES_IN_A_GROUP = 256  # gradients are summed by group, so that they do not depend on the number of threads
_VALUES_PER_THREAD = 1 << 20


class ActivationSettings(NamedTuple):
    """The numbers of an activation that are not weights."""

    relu_clip: float
    epsilon: float
    dropout_rate: float


@inner
def _activate(products: np.ndarray, frame: int, parameters: np.ndarray, settings: Any, row: np.ndarray) -> float:
    """Put a frame's activations in `row`, centred under layer norm. Gives the factor that then normalises them."""
    width, sums = len(row), filled(0)
    for unit in range(0, width, LANES):
        value = clipped(load(products, (frame, unit)) + load(parameters, (BIAS, unit)), 0.0, settings[0])
        store(row, (unit,), value)
        sums += value
    if len(parameters) == 1:
        return 1.0
    mean, squares = total(sums) / np.float32(width), filled(0)
    for unit in range(0, width, LANES):
        store(row, (unit,), load(row, (unit,)) - mean)
        centred = load(row, (unit,))  # zero past the row's end
        squares += centred * centred
    return 1 / np.sqrt(total(squares) / width + settings[1])


@inner
def dropped(value: Any, rate: float, key: int, frame: int, unit: int) -> Any:
    if rate == 0:
        return value
    frame_key = (key + frame) * 0x5851F42D4C957F2D
    frame_key = (frame_key ^ frame_key >> 32) * 0x5851F42D4C957F2D >> 32
    return value * if_above(rate, uniform(frame_key, unit), 0, 1 / (1 - rate))


@entry
def _forward(
    board: np.ndarray,
    thread: int,
    steps: int,
    products: np.ndarray,
    parameters: np.ndarray,
    settings: Any,
    key: int,
    rows: np.ndarray,
    outputs: np.ndarray,
) -> None:
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        row = rows[part, 0]
        first, stop = share_of(board, part, len(products), _FRAMES_IN_A_GROUP)
        for frame in range(first, stop):
            scale = _activate(products, frame, parameters, settings, row)
            for unit in range(0, len(row), LANES):
                value = load(row, (unit,))
                if len(parameters) > 1:
                    value = value * scale * load(parameters, (GAMMA, unit)) + load(parameters, (BETA, unit))
                store(outputs, (frame, unit), dropped(value, settings[2], key, frame, unit))
        end_part(board)


@inner
def _accumulate(sums: np.ndarray, row: int, unit: int, value: Any) -> None:
    store(sums, (row, unit), load(sums, (row, unit)) + value)


@entry
def _backward(
    board: np.ndarray,
    thread: int,
    steps: int,
    products: np.ndarray,
    parameters: np.ndarray,
    settings: Any,
    key: int,
    rows: np.ndarray,
    d_outputs: np.ndarray,
    d_products: np.ndarray,
    d_parameters: np.ndarray,
) -> None:
    width, normalises = products.shape[1], len(parameters) > 1
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        row, d_row = rows[part, 0], rows[part, 1]
        first, stop = share_of(board, part, len(products), _FRAMES_IN_A_GROUP)
        for frame in range(first, stop):
            sums = d_parameters[frame // _FRAMES_IN_A_GROUP]
            scale = _activate(products, frame, parameters, settings, row) if normalises else 1.0
            along_mean = along_row = filled(0)
            for unit in range(0, width, LANES):
                gradient = dropped(load(d_outputs, (frame, unit)), settings[2], key, frame, unit)
                if normalises:
                    normalised = load(row, (unit,)) * scale
                    _accumulate(sums, BETA, unit, gradient)
                    _accumulate(sums, GAMMA, unit, gradient * normalised)
                    gradient *= load(parameters, (GAMMA, unit))
                    along_mean += gradient
                    along_row += gradient * normalised
                store(d_row, (unit,), gradient)
            # Layer norm passes no gradient that would shift or stretch the whole row.
            shift, stretch = total(along_mean) / width, total(along_row) / width * scale
            for unit in range(0, width, LANES):
                gradient = load(d_row, (unit,))
                if normalises:
                    gradient = (gradient - shift - load(row, (unit,)) * stretch) * scale
                value = load(products, (frame, unit)) + load(parameters, (BIAS, unit))
                gradient = if_above(value, settings[0], 0, if_above(value, 0, gradient, 0))
                store(d_products, (frame, unit), gradient)
                _accumulate(sums, BIAS, unit, gradient)
        end_part(board)


def _run(
    work: Any,
    products: np.ndarray,
    parameters: np.ndarray,
    settings: ActivationSettings,
    key: int,
    threads: int,
    *arrays: Any,
) -> None:
    threads = max(1, min(threads, products.size // _VALUES_PER_THREAD))
    rows = aligned((threads, 2, products.shape[1]))
    run_threads(work, threads, 1, products, parameters, tuple(map(float, settings)), int(key), rows, *arrays)


def forward(
    products: np.ndarray, parameters: np.ndarray, key: int, settings: ActivationSettings, threads: int
) -> np.ndarray:
    """The dropout mask is a function of `key` alone."""
    outputs = aligned(products.shape, products.dtype)
    _run(_forward, products, parameters, settings, key, threads, outputs)
    return outputs


def backward(
    d_outputs: np.ndarray,
    products: np.ndarray,
    parameters: np.ndarray,
    key: int,
    settings: ActivationSettings,
    threads: int,
) -> Tuple[np.ndarray, np.ndarray]:
    """The gradients of the products and of the parameters."""
    d_products = aligned(products.shape, products.dtype)
    by_group = aligned_zeros((-(-len(products) // _FRAMES_IN_A_GROUP), *parameters.shape))
    _run(_backward, products, parameters, settings, key, threads, d_outputs, d_products, by_group)
    return d_products, by_group.sum(axis=0)
