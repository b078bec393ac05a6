"""Minimising a noisy step function of several numbers, such as a count of errors, by an evolution strategy.

The centre moves to a mean of the better points around it. The lowest single point would be mostly luck.
"""

from typing import Callable

import numpy as np

_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 14
_MEMORY = 0.6  # of the earlier moves, in a direction's drift
_STEADY_DRIFT = 1.1  # steps
_WIDEN, _NARROW = 1.4, 0.88


def evolve(
    cost: Callable[[np.ndarray, int], float],
    start: np.ndarray,
    directions: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    budget: int,
) -> np.ndarray:
    """The centre after at most `budget` calls of `cost`. Each row of `directions` is a first step.

    `cost` also gets the round's number. Only the costs of one round are compared, so each may have its own data.
    The draws are seeded. A step grows while the centre keeps moving along it, so it may go far from the start.
    """
    random, count = np.random.RandomState(0), len(directions)
    centre, steps, drift = np.clip(start, low, high), np.ones(count), np.zeros(count)
    for done in range(1, _MOST_ROUNDS + 1):
        # At right angles and in opposite pairs, so that few points cover all directions evenly.
        half = np.linalg.qr(random.randn(count, count))[0][: budget // 2] * np.sqrt(count)
        if not len(half):
            break
        draws = np.concatenate([half, -half])
        budget -= len(draws)
        costs = np.array([cost(np.clip(centre + (draw * steps) @ directions, low, high), done) for draw in draws])
        move = _shares(costs) @ draws
        centre = np.clip(centre + (move * steps) @ directions, low, high)
        drift = _MEMORY * drift + move
        is_drifting = np.abs(drift) > _STEADY_DRIFT
        steps *= np.where(is_drifting, _WIDEN, _NARROW)
        if done >= _FEWEST_ROUNDS and not is_drifting.any():
            break
    return centre


def _shares(costs: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and fall to 0 at the median cost. Equal costs weigh the same."""
    by_rank = np.maximum(np.log((len(costs) + 1) / 2 / np.arange(1, len(costs) + 1)), 0)
    ranked = np.sort(costs)
    return np.array([by_rank[ranked == cost].mean() for cost in costs]) / by_rank.sum()
