"""Searching for the scorer weights that give the fewest errors on probabilities that were computed once."""

import itertools
import math
from dataclasses import dataclass
from typing import Callable, Dict, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.runtime.decoding.decoder import Decoder

_GRID_SIDE = 5
_FINEST_STEP = 0.01  # of each range


@dataclass(frozen=True)
class Trial:
    """One pair of weights, and the errors that it gave."""

    alpha: float
    beta: float
    errors: ErrorCounts


@dataclass(frozen=True)
class Tuning:
    """The outcome of a search for a scorer's weights."""

    best: Trial
    trials: Tuple[Trial, ...]  # The first has the decoder's own weights, brought into range.
    before: Trial  # its own weights as they are
    is_worse: bool  # Those lie outside the range, and beat all within it.


def tune_weights(
    decoder: Decoder,
    probabilities: Sequence[np.ndarray],
    references: Sequence[str],
    settings: TuningSettings = TuningSettings(),
    on_trial: Optional[Callable[[Trial], None]] = None,
) -> Tuning:
    """Minimise word errors, and among equals character errors; for a bytes-mode scorer, the other way round.

    The decoder's own weights are tried first, then a coarse grid, then the neighbours of the best at ever shorter
    steps. No randomness is involved, and of equal trials the earliest wins.
    """
    if not decoder.scorer:
        raise UserError("Alpha and beta weigh a scorer, so tuning them needs --scorer_path.")
    if not len(references) or len(references) != len(probabilities):
        raise UserError(
            f"Tuning needs clips, each with a reference; it got {len(probabilities)} and {len(references)}."
        )
    by_characters = decoder.scorer.bytes_mode
    trials: Dict[Tuple[float, float], Trial] = {}

    def rank(trial: Trial) -> Tuple[int, int]:
        words, characters = trial.errors.word_distance, trial.errors.char_distance
        return (characters, words) if by_characters else (words, characters)

    def measure(alpha: float, beta: float) -> Trial:
        texts = decoder.with_weights(alpha, beta).decode_batch(probabilities)
        return Trial(alpha, beta, sum(map(count_errors, references, texts), ErrorCounts()))

    def attempt(alpha: float, beta: float) -> None:
        point = min(max(round(alpha, 6), 0.0), settings.alpha_max), min(max(round(beta, 6), 0.0), settings.beta_max)
        if point not in trials and len(trials) < settings.trials:
            trials[point] = measure(*point)
            if on_trial:
                on_trial(trials[point])

    attempt(decoder.alpha, decoder.beta)
    # With few trials, the grid gets half of them.
    side = min(max(int(math.sqrt(settings.trials / 2)), 1), _GRID_SIDE)
    for row, column in itertools.product(range(side), repeat=2):
        attempt(settings.alpha_max * (row + 0.5) / side, settings.beta_max * (column + 0.5) / side)
    step, best = 0.5 / max(side, 3), min(trials.values(), key=rank)
    while step >= _FINEST_STEP:
        for across, along in itertools.product((-step, 0, step), repeat=2):
            attempt(best.alpha + across * settings.alpha_max, best.beta + along * settings.beta_max)
        previous, best = best, min(trials.values(), key=rank)
        if best is previous:
            step /= 2
    own = round(decoder.alpha, 6), round(decoder.beta, 6)
    before = trials.get(own) or measure(*own)
    return Tuning(best, tuple(trials.values()), before, rank(before) < rank(best))
