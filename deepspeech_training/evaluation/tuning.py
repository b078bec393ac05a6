"""Searching for the scorer weights that give the fewest errors on probabilities that were computed once."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.evolution import evolve
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.evaluation.settings import FIRST_RANGE, TuningSettings
from deepspeech_training.runtime.base.settings import given_or
from deepspeech_training.runtime.decoding.decoder import Decoder
from deepspeech_training.runtime.decoding.settings import LARGEST_WEIGHT, OpenWeights

_GRID_SIDE = 5
_BELOW_THE_GRID = (0.2, 0.6)  # negative betas, as shares of its range
_FINEST_STEP, _FINEST_NARROW_STEP = 0.01, 0.04  # of each range
# Frames times beam width in one trial. Past that, only the last trials have the decoder's own beam and all the clips.
_CLOSED_WORK, _OPEN_WORK = 400_000, 200_000
_NARROWEST_CLOSED_BEAM, _NARROWEST_OPEN_BEAM = 32, 16  # An open search has no dead ends, and needs less room.
_FEWEST_FRAMES_IN_A_PART, _MOST_PARTS = 20_000, 8  # With half as many frames, the search followed the clips' luck.
_LAST_TRIALS = 12  # of a closed vocabulary, with the decoder's own beam and all the clips
_ALPHA_GROWTH = 0.15  # The best alpha grows about as this power of the beam's width.
_LAST_STEPS = ((0.2, 0), (-0.15, 0), (0, -0.75), (0, 0.75))  # in those: a share of alpha, and an amount of beta


@dataclass(frozen=True)
class Trial:
    """One set of weights, and the errors that it gave."""

    alpha: float
    beta: float
    errors: ErrorCounts
    open_weights: Optional[OpenWeights] = None  # all of them, if the vocabulary was open
    beam_width: int = 0
    part: int = 0  # of the clips, counted from 1; 0 for all of them


@dataclass(frozen=True)
class Tuning:
    """The outcome of a search for a scorer's weights. `best` and `before` have the decoder's beam and all clips."""

    best: Trial
    trials: Tuple[Trial, ...]  # The first has the decoder's own weights, brought into range.
    before: Trial  # its own weights as they are
    is_worse: bool  # Those lie outside the range, and beat all within it.
    texts: Tuple[str, ...] = ()  # what the better of the two heard


Point = Tuple[float, ...]  # alpha and beta, or all the open weights


class _Effort(NamedTuple):
    """Only trials that are alike in this can be compared."""

    beam_width: int
    part: int = 0


def combined_rate(errors: ErrorCounts, by_characters: bool) -> float:
    """Words and characters together are a steadier guide than words alone, of which a dev set has few."""
    return errors.cer if by_characters else errors.wer + errors.cer


def gain_in_standard_errors(
    references: Sequence[str], old: Sequence[str], new: Sequence[str], by_characters: bool
) -> float:
    """How far the new texts' combined rate lies below the old ones', measured by its spread over the clips."""
    lengths = sum(map(count_errors, references, references), ErrorCounts())

    def shares(texts: Sequence[str]) -> np.ndarray:
        clips = map(count_errors, references, texts)
        pooled = (replace(clip, char_length=lengths.char_length, word_length=lengths.word_length) for clip in clips)
        return np.array([combined_rate(errors, by_characters) for errors in pooled])

    gains = shares(old) - shares(new)
    return float(gains.sum() / np.linalg.norm(gains)) if gains.any() else 0.0


class _Trials:
    """The trials of one search, each made once, within the settings' limits."""

    def __init__(
        self,
        decoder: Decoder,
        probabilities: Sequence[np.ndarray],
        references: Sequence[str],
        settings: TuningSettings,
        on_trial: Optional[Callable[[Trial], None]],
    ) -> None:
        self._decoder, self._probabilities, self._references = decoder, probabilities, references
        self._shuffled = np.random.RandomState(0).permutation(len(references)).tolist()
        self._most, self._on_trial = settings.trials, on_trial
        self.by_characters = decoder.scorer is not None and decoder.scorer.bytes_mode
        self.own: Point = tuple(decoder.open_weights or (decoder.alpha, decoder.beta))
        self.low, self.high = _limits(settings, len(self.own))
        self.full = _Effort(decoder.settings.beam_width)
        frames = max(sum(map(len, probabilities)), 1)
        self._parts = min(max(frames // _FEWEST_FRAMES_IN_A_PART, 1), _MOST_PARTS, len(references))
        work, least = (
            (_OPEN_WORK, _NARROWEST_OPEN_BEAM) if decoder.open_weights else (_CLOSED_WORK, _NARROWEST_CLOSED_BEAM)
        )
        self._narrow_width = min(max(work * self._parts // frames, least), self.full.beam_width)
        self.made: Dict[Tuple[Point, _Effort], Trial] = {}
        self.texts: Dict[Trial, List[str]] = {}  # of those at full effort

    def quick(self, turn: int = 0) -> _Effort:
        """A narrow beam on a part of the clips, which is the next one at each turn."""
        return _Effort(self._narrow_width, turn % self._parts + 1 if self._parts > 1 else 0)

    @property
    def left(self) -> int:
        return self._most - len(self.made)

    def rank(self, trial: Trial) -> Tuple[float, float]:
        words, characters = trial.errors.word_distance, trial.errors.char_distance
        if trial.open_weights or (trial.beam_width, trial.part) != self.full:
            return combined_rate(trial.errors, self.by_characters), words
        return (characters, words) if self.by_characters else (words, characters)

    def best(self, effort: _Effort) -> Trial:
        return min((trial for (_, its), trial in self.made.items() if its == effort), key=self.rank)

    def attempt(self, point: Sequence[float], effort: _Effort, sparing: int = 0) -> Optional[Trial]:
        """The trial of a point that is brought into range; None if only `sparing` trials are left."""
        key = tuple(np.clip(np.round(point, 6), self.low, self.high).tolist()), effort
        if key not in self.made and self.left > sparing:
            self.made[key] = self.measure(*key)
            if self._on_trial:
                self._on_trial(self.made[key])
        return self.made.get(key)

    def measure(self, point: Point, effort: _Effort) -> Trial:
        weights = OpenWeights(*point) if self._decoder.open_weights else None
        decoder = self._decoder.with_open_weights(weights) if weights else self._decoder.with_weights(*point)
        part = self._shuffled[effort.part - 1 :: self._parts] if effort.part else self._shuffled
        clips = sorted(part, key=lambda each: -len(self._probabilities[each]))  # so that no core ends on a long one
        texts = decoder.with_beam_width(effort.beam_width).decode_batch([self._probabilities[each] for each in clips])
        errors = sum(map(count_errors, (self._references[each] for each in clips), texts), ErrorCounts())
        trial = Trial(point[0], point[1], errors, weights, *effort)
        if effort == self.full:
            self.texts[trial] = [text for _, text in sorted(zip(clips, texts))]
        return trial


def _limits(settings: TuningSettings, count: int) -> Tuple[np.ndarray, np.ndarray]:
    """A model's weight is never negative, and a bonus may be."""
    most = LARGEST_WEIGHT
    low = OpenWeights(alpha=0, beta=-most, unknown=-most, letters=0, length=-most, rarity=0, endings=0)
    high = [given_or(settings.alpha_max, most), given_or(settings.beta_max, most), *[most] * (count - 2)]
    return np.array(low[:count], float), np.array(high, float)


def tune_weights(
    decoder: Decoder,
    probabilities: Sequence[np.ndarray],
    references: Sequence[str],
    settings: TuningSettings = TuningSettings(),
    on_trial: Optional[Callable[[Trial], None]] = None,
) -> Tuning:
    """Tune the weights that the decoder uses: alpha and beta, or all those of an open vocabulary.

    The same input always gives the same result, and of equal trials the earliest wins.
    """
    if not decoder.scorer:
        raise UserError("Alpha and beta weigh a scorer, so tuning them needs --scorer_path.")
    if not len(references) or len(references) != len(probabilities):
        raise UserError(
            f"Tuning needs clips, each with a reference; it got {len(probabilities)} and {len(references)}."
        )
    trials = _Trials(decoder, probabilities, references, settings, on_trial)
    first = trials.attempt(trials.own, trials.full)
    if decoder.open_weights:
        found = _search_open(trials, _labels_per_unit(decoder, references))
    else:
        found = _search_closed(
            trials, given_or(settings.alpha_max, FIRST_RANGE), given_or(settings.beta_max, FIRST_RANGE)
        )
    best = min(filter(None, (first, found)), key=trials.rank)
    own = tuple(np.round(trials.own, 6).tolist())
    before = trials.made.get((own, trials.full)) or trials.measure(own, trials.full)
    is_worse = trials.rank(before) < trials.rank(best)
    texts = trials.texts[before if is_worse else best]
    return Tuning(best, tuple(trials.made.values()), before, is_worse, tuple(texts))


def _search_closed(trials: _Trials, alpha_range: float, beta_range: float) -> Trial:
    """Minimise word errors, and among equals character errors; for a scorer of characters, the other way round.

    A coarse grid comes first, then the neighbours of the best at ever shorter steps, which may lead out of the grid.
    """
    effort = trials.quick() if trials.left > 2 * _LAST_TRIALS else trials.full
    sparing = 0 if effort == trials.full else _LAST_TRIALS
    # With few trials, the grid gets half of them.
    side = min(max(int(math.sqrt((trials.left + 1 - sparing) / 2)), 1), _GRID_SIDE)
    trials.attempt(trials.own, effort)
    for row, column in itertools.product(range(side), repeat=2):
        trials.attempt((alpha_range * (row + 0.5) / side, beta_range * (column + 0.5) / side), effort, sparing)
    alpha = trials.best(effort).alpha
    for share in _BELOW_THE_GRID:
        trials.attempt((alpha, -share * beta_range), effort, sparing)
    step, best, moves = 0.5 / max(side, 3), trials.best(effort), 0
    while step >= (_FINEST_NARROW_STEP if sparing else _FINEST_STEP):
        for across, along in itertools.product((-step, 0, step), repeat=2):
            trials.attempt((best.alpha + across * alpha_range, best.beta + along * beta_range), effort, sparing)
        previous, best = best, trials.best(effort)
        moves = 0 if best is previous else moves + 1
        # Steps that keep paying are too short.
        step *= 0.5 if not moves else 2 if moves % 2 == 0 else 1
    if sparing:
        _refine_at_full_effort(trials, best)
    return trials.best(trials.full)


def _refine_at_full_effort(trials: _Trials, start: Trial) -> None:
    """A wider beam can bear a heavier language model, so the best of a narrow one is only near its best."""
    sparing = trials.left - _LAST_TRIALS
    heavier = (trials.full.beam_width / start.beam_width) ** _ALPHA_GROWTH
    trials.attempt((round(start.alpha * heavier, 3), start.beta), trials.full)
    for across, along in _LAST_STEPS:
        best = None
        while best is not trials.best(trials.full):
            best = trials.best(trials.full)
            trials.attempt((best.alpha * (1 + across), best.beta + along), trials.full, sparing)


def _open_directions(start: OpenWeights, labels_per_unit: float, by_characters: bool) -> np.ndarray:
    """First steps that each change one thing, and make up for it with the bonus for length."""
    still = OpenWeights(*[0.0] * len(start))
    length_per_weight = float(np.clip(start.length / max(start.alpha + start.letters, 0.1), 0, 2))
    beta = 0.3 if by_characters else 1.0
    directions = [
        still._replace(alpha=0.15, length=0.15 * length_per_weight),
        still._replace(letters=0.1, length=0.1 * length_per_weight),
        still._replace(beta=beta, length=-beta / labels_per_unit),
        still._replace(length=0.3),
        still._replace(unknown=1.5),
        still._replace(rarity=0.15),
    ]
    return np.array(directions if by_characters else [*directions, still._replace(endings=0.2)])


def _search_open(trials: _Trials, labels_per_unit: float) -> Optional[Trial]:
    """Minimise the word and character error rates together; for a scorer of characters, the latter."""

    def cost(point: np.ndarray, turn: int) -> float:
        trial = trials.attempt(point.round(3).tolist(), trials.quick(turn))
        return trials.rank(trial)[0] if trial else math.inf

    directions = _open_directions(OpenWeights(*trials.own), labels_per_unit, trials.by_characters)
    centre = evolve(cost, np.array(trials.own), directions, trials.low, trials.high, trials.left - 1)
    return trials.attempt(centre.round(3).tolist(), trials.full)


def _labels_per_unit(decoder: Decoder, references: Sequence[str]) -> float:
    assert decoder.scorer
    text = " ".join(references)
    labels = len(text.encode("utf-8")) if decoder.alphabet.bytes_mode else len(text)
    return max(labels / max(len(decoder.scorer.units(text, decoder.alphabet)), 1), 1.0)
