"""Which clips make up each step of an epoch: a pure function of durations, settings and the epoch's number.

A step is divided into shares: one batch for each tower, worker and round of gradient accumulation.

With weights, an epoch may use a clip several times. Of N clips, the index i + k * N is then the (k + 1)th use of the
clip i, so that each use can be augmented in its own way.
"""

import math
from typing import List, Optional, Sequence, Tuple, Union, overload

import numpy as np

from deepspeech_training.feeding.settings import DEFAULT_SEED, PlanSettings
from deepspeech_training.runtime.base.settings import given_or

# A shuffled epoch sorts by length times a random factor of up to this much more. So each clip draws its batch from
# the clips within a tenth of its length, and padding stays near half of that.
_LENGTH_JITTER = 0.1
_SHORTEST_SECONDS = 0.01  # what an emptier clip counts as
_CLIPS_AT_ONCE = 4096  # scratch arrays of a whole set miss the cache, and are paged in anew for every epoch

Step = Sequence[np.ndarray]


class _Steps(Sequence[Step]):
    """Steps cut on demand from one array of clip indices, so that a plan costs a few bytes for each clip."""

    def __init__(self, clips: np.ndarray, starts: np.ndarray, stops: np.ndarray, shares: int) -> None:
        self._clips, self._starts, self._stops, self._shares = clips, starts, stops, shares

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Step]: ...

    def __getitem__(self, index: Union[int, slice]) -> Union[Step, Sequence[Step]]:
        if isinstance(index, slice):
            return _Steps(self._clips, self._starts[index], self._stops[index], self._shares)
        clips = self._clips[self._starts[index] : self._stops[index]]
        return [clips] if self._shares == 1 else np.array_split(clips, self._shares)


def _floored(durations: np.ndarray) -> np.ndarray:
    return np.maximum(np.asarray(durations, np.float64), _SHORTEST_SECONDS)


def _by_jittered_length(durations: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    keys = np.empty(len(durations), np.int64)
    for start in range(0, len(keys), _CLIPS_AT_ONCE):
        lengths = _floored(durations[start : start + _CLIPS_AT_ONCE])
        lengths *= 1 + _LENGTH_JITTER * random.random_sample(len(lengths))
        # Positive floats sort as their bits do. With the index in the low half, a plain sort does the work of
        # argsort without its cache misses, and has no ties to break.
        bits = lengths.astype(np.float32).view(np.int32).astype(np.int64)
        keys[start : start + len(bits)] = bits << 32 | np.arange(start, start + len(bits))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def _starts_by_seconds(durations: np.ndarray, seconds: float, shares: int) -> np.ndarray:
    """Take clips while every share, padded to the step's longest, fits. A longer clip has a share to itself."""
    fitting = shares * np.clip(seconds // durations, 1, len(durations)).astype(np.int64)
    starts: List[int] = []
    position = 0
    while position < len(durations):
        starts.append(position)
        room = np.minimum.accumulate(fitting[position : position + fitting[position]])
        taken = int(np.count_nonzero(room > np.arange(len(room))))
        position += taken if position + taken == len(durations) else taken - taken % shares
    return np.array(starts, np.int64)


def _starts(durations: np.ndarray, clips: np.ndarray, settings: PlanSettings, shares: int) -> np.ndarray:
    """Where each step begins among `clips`."""
    if settings.batch_seconds:
        return _starts_by_seconds(_floored(durations[clips]), settings.batch_seconds, shares)
    return np.arange(0, len(clips), settings.batch_size * shares)


def _random(settings: PlanSettings, *position: int) -> np.random.RandomState:
    """A RandomState, since NumPy promises that its streams never change."""
    return np.random.RandomState([given_or(settings.seed, DEFAULT_SEED) % 2**32, *position])


def _times_used(weights: np.ndarray, settings: PlanSettings, epoch: int) -> np.ndarray:
    """Of each clip. The clips of one weight take its fraction in turns, so every epoch has the same number."""
    times = np.zeros(len(weights), np.int64)
    for weight in np.unique(weights).tolist():
        queue = _random(settings).permutation(np.flatnonzero(weights == weight))
        each, extra = divmod(max(1, round(weight * len(queue))), len(queue))
        times[queue] = each
        times[queue[(epoch * extra + np.arange(extra)) % len(queue)]] += 1
    return times


def _uses(times: np.ndarray) -> np.ndarray:
    return np.concatenate([np.flatnonzero(times > before) + before * len(times) for before in range(times.max())])


def plan_epoch(
    durations: np.ndarray, settings: PlanSettings, epoch: int, shares: int = 1, weights: Optional[np.ndarray] = None
) -> Sequence[Step]:
    """The epoch's steps, each of `shares` arrays of clip indices. Without `weights`, every clip is in exactly one.

    The last may be short, with empty shares. N shares of B clips hold, step for step, the clips of one share of N x B.
    """
    durations = np.asarray(durations)
    if weights is None:
        return _Steps(*_arranged(durations, settings, epoch, shares), shares)
    uses = _uses(_times_used(weights, settings, epoch))
    order, starts, stops = _arranged(durations[uses % len(durations)], settings, epoch, shares)
    return _Steps(uses[order], starts, stops, shares)


def _arranged(
    durations: np.ndarray, settings: PlanSettings, epoch: int, shares: int
) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order of the clips, and where in it each step starts and stops."""
    shuffled = settings.order == "auto" and epoch >= settings.shuffle_start
    random = _random(settings, epoch)
    if shuffled:
        clips = _by_jittered_length(durations, random)
    else:
        clips = np.argsort(-durations if settings.reverse else durations, kind="stable")
    starts = _starts(durations, clips, settings, shares)
    stays_last = False
    if shuffled and len(starts):
        left_over = len(clips) - starts[-1]
        stays_last = left_over < (shares if settings.batch_seconds else settings.batch_size * shares)
        if stays_last:
            # A short step ends the epoch, so its clips come from a random place and not from among the longest.
            place = random.randint(starts[-1] + 1)
            clips[place:] = np.roll(clips[place:], -left_over)
            starts = np.append(_starts(durations, clips[:-left_over], settings, shares), starts[-1])
    stops = np.append(starts, len(clips))[1:]
    if shuffled and len(starts):
        order = np.arange(len(starts))
        random.shuffle(order[:-1] if stays_last else order)
        starts, stops = starts[order], stops[order]
    return clips, starts, stops


def heaviest_step(
    durations: np.ndarray, settings: PlanSettings, shares: int = 1, weights: Optional[np.ndarray] = None
) -> Step:
    """A step for trying memory: every share is the largest padded batch that any epoch can give it."""
    durations = _floored(durations)
    clips = np.argsort(durations, kind="stable")
    if weights is not None:
        clips = np.repeat(clips, np.ceil(weights[clips]).astype(np.int64))
    if not len(clips):
        return [clips] * shares
    ordered = durations[clips]
    fitting = np.maximum(settings.batch_seconds // ordered, 1) if settings.batch_seconds else settings.batch_size
    available = np.minimum(np.arange(1, len(clips) + 1), math.ceil(len(clips) / shares))
    sizes = np.minimum(fitting, available).astype(np.int64)
    stop = len(clips) - int(np.argmax((sizes * ordered)[::-1]))
    return [clips[stop - sizes[stop - 1] : stop]] * shares
