"""Several channels to one: the one that the user picks, or their mean, unless they would cancel in it."""

import logging
import os
from dataclasses import dataclass
from typing import Any, Optional, Set, Tuple

import numpy as np

from ..base.settings import Settings, setting
from .faults import MISSING, AudioError

log = logging.getLogger(__name__)

MOST_CHANNELS = 256
STEP_SECONDS = 0.1  # of `step_powers`
_CANCELLING = 0.5  # Their sum has less than this share of the power that unrelated channels would give.
_UNRELATED = 0.5  # the correlation of two channels, and of their loudness, below which they hold different sounds
_STEADY = 0.05  # the spread of a loudness that tells nothing, as a share of its mean
_FAINT = 0.01  # of the loudest channel's power
_STEPS_TO_JUDGE_BY = 20

_warned: Set[Tuple[str, str]] = set()


def channel_setting(**more: Any) -> Optional[int]:
    """The field for --channel."""
    meaning = "the channel to read, from 1, which is the left; by default they are mixed"
    return setting(None, meaning, (1, MOST_CHANNELS), shown=0, **more)


@dataclass(frozen=True)
class ChannelSettings(Settings):
    """For a command that has no other settings to put it in."""

    channel: Optional[int] = channel_setting()


def channel_index(number: Optional[int]) -> Optional[int]:
    """Users count from 1, and the readers from 0. Raises UserError for what is no channel's number."""
    number = ChannelSettings(number).channel
    return None if number is None else number - 1


class Mixer:
    """For the blocks of one recording. It goes by all that it has seen, since one short block may mislead."""

    def __init__(self, name: str = "The audio", channel: Optional[int] = None) -> None:
        self._name, self._channel = name, channel
        self._powers = np.zeros(0)
        self._power_of_sum = 0.0
        self._stand_in: Optional[int] = None  # the channel that is used when they cancel

    def mono(self, block: np.ndarray) -> np.ndarray:
        """From [samples] or [samples, channels]. Raises AudioError if the picked channel is not there."""
        count = 1 if block.ndim == 1 else block.shape[1]
        if self._channel is not None and self._channel >= count:
            reason = f"it has no channel {self._channel + 1}, counting from 1, but only {count}"
            raise AudioError(self._name, MISSING, reason)
        if count == 1:
            return block.reshape(-1)
        if self._channel is not None:
            return block[:, self._channel].copy()
        mean = block.mean(axis=1)
        if not (len(block) and self._cancel(block, mean)):
            return mean
        if self._stand_in is None:
            self._stand_in = int(np.argmax(self._powers))
            message = f"its channels cancel each other, so channel {self._stand_in + 1} alone is used"
            _warn(self._name, message)
        return block[:, self._stand_in].copy()

    def _cancel(self, block: np.ndarray, mean: np.ndarray) -> bool:
        count = block.shape[1]
        if len(self._powers) != count:
            self._powers, self._power_of_sum, self._stand_in = np.zeros(count), 0.0, None
        self._powers += [len(block) * channel.var() for channel in block.T]
        self._power_of_sum += len(block) * count**2 * float(mean.var())
        return bool(self._power_of_sum < _CANCELLING * self._powers.sum())


def step_powers(samples: np.ndarray, rate: int) -> np.ndarray:
    """The power of each whole tenth of a second."""
    step = round(STEP_SECONDS * rate)
    return np.asarray(samples[: len(samples) // step * step].reshape(-1, step).var(axis=1))


def are_unrelated(powers: np.ndarray, other: np.ndarray) -> bool:
    """Whether nothing shows that two microphones are loud at the same times, as when each has its own speaker."""
    one, two = (np.sqrt(each[: min(len(powers), len(other))]) for each in (powers, other))
    is_steady = not len(one) or any(each.std() <= _STEADY * each.mean() for each in (one, two))
    return is_steady or bool(np.corrcoef(one, two)[0, 1] < _UNRELATED)


def warn_if_unrelated(block: np.ndarray, rate: int, name: str) -> None:
    """For a block of [samples, channels] that is to be mixed."""
    if len(block) < _STEPS_TO_JUDGE_BY * STEP_SECONDS * rate:
        return
    loudest, *others = sorted(block.T, key=np.var, reverse=True)
    for other in others:
        differs = other.var() > _FAINT * loudest.var() and abs(np.corrcoef(loudest, other)[0, 1]) < _UNRELATED
        if differs and are_unrelated(step_powers(loudest, rate), step_powers(other, rate)):
            _warn(name, "its channels hold different sounds, which are mixed")


def _warn(name: str, fault: str) -> None:
    """Once for a folder: a corpus may have the fault in every clip, and training reads each in every epoch."""
    key = os.path.dirname(name), fault
    if key not in _warned:
        _warned.add(key)
        log.warning("%s: %s. --channel picks one.", name, fault)
