"""Where a recording's pauses are, and between which labels of a path each one falls."""

import math
from collections import defaultdict
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.aligning.forward_pass import LEVELS_A_SECOND
from deepspeech_training.aligning.script import Ending, space_or_blank
from deepspeech_training.aligning.search import OFF_TEXT, Frames
from deepspeech_training.runtime.alphabet import Alphabet

_LEVELS_JUDGED_TOGETHER = 5 * LEVELS_A_SECOND
_LEVELS_IN_VIEW = 10 * LEVELS_A_SECOND  # on each side of those
_DEEPEST_DB = 35.0  # What is further than this below the speech is a pause, however clean the recording.
_SHALLOWEST_DB = 3.0  # above the noise
_SHARE_OF_RANGE = 0.35
# In seconds. The hush before a p or a t can last a tenth, so where the text gives no sign a pause must be longer.
_SHORTEST_PAUSES = {Ending.WORD: 0.2, Ending.PHRASE: 0.12, Ending.SENTENCE: 0.05}
_SURE_PAUSE = 0.25
_LONGEST_DELAY = 0.5
_JITTER = 0.1  # of a label's time, once the delay is taken off
_MOST_STRAY_LABELS = 2
_LEAST_DIP_DB = 20.0  # below the speech near it
_DIP_REACH = 0.02  # seconds beyond the labels on either side


class Pause(NamedTuple):
    """In seconds. One at an end of the recording goes on for ever."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return round(self.end - self.start, 3)


class Gap(NamedTuple):
    """Where one clip may end and the next start. It is one pause, or two with a breath or a noise between."""

    first_pause: Pause
    last_pause: Pause
    dip_db: Optional[float] = None  # if it is no pause, but only a moment that is so far below the speech


def _loudness(levels: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Whether each level stands out from the noise near it, and how far it is below the speech near it."""
    is_loud, depths = np.zeros(len(levels), bool), np.zeros(len(levels))
    for start in range(0, len(levels), _LEVELS_JUDGED_TOGETHER):
        judged = slice(start, start + _LEVELS_JUDGED_TOGETHER)
        noise, speech = np.percentile(levels[max(0, start - _LEVELS_IN_VIEW) : judged.stop + _LEVELS_IN_VIEW], (3, 97))
        margin = max(_SHALLOWEST_DB, _SHARE_OF_RANGE * (speech - noise))
        is_loud[judged] = levels[judged] > max(noise + margin, speech - _DEEPEST_DB)
        depths[judged] = speech - levels[judged]
    return is_loud, depths


def _pauses(is_loud: np.ndarray) -> List[Pause]:
    sound_borders = np.flatnonzero(np.diff(np.r_[False, is_loud, False])) / LEVELS_A_SECOND
    borders = [-math.inf, *sound_borders.tolist(), math.inf]
    return list(map(Pause, borders[::2], borders[1::2]))


def _delay(label_times: np.ndarray, is_loud: np.ndarray) -> float:
    """The seconds by which a model's labels come after their sounds: the shift that puts most of them on a sound."""
    places = np.ceil(label_times * LEVELS_A_SECOND).astype(int)
    shifts = range(round(_LONGEST_DELAY * LEVELS_A_SECOND))
    on_sound = [is_loud[np.clip(places - shift, 0, len(is_loud) - 1)].sum() for shift in shifts]
    return float(np.argmax(on_sound)) / LEVELS_A_SECOND


class Timeline:
    """A recording's pauses, and its events: the labels of the text and, off it, those of the greedy hypothesis."""

    def __init__(self, frames: Frames, levels: np.ndarray, alphabet: Alphabet) -> None:
        is_letter = (frames.greedy != alphabet.size) & (frames.greedy != space_or_blank(alphabet))
        is_loud, self._depths = _loudness(levels)
        self.delay = _delay(frames.times[is_letter], is_loud)
        self.event_frames = np.flatnonzero(np.where(frames.places == OFF_TEXT, is_letter, frames.is_onset))
        self.event_times = np.maximum(0, frames.times[self.event_frames] - self.delay)
        self._sound_before = np.r_[0, np.cumsum(is_loud)] / LEVELS_A_SECOND
        self._pauses: Dict[int, List[Pause]] = defaultdict(list)  # by the number of events before them
        text_times = frames.times[frames.is_onset] - self.delay
        for pause in _pauses(is_loud) if is_loud.any() else ():
            first, end = np.searchsorted(text_times, (pause.start + _JITTER, pause.end - _JITTER))
            if end - first <= _MOST_STRAY_LABELS:  # or else it is soft speech
                self._pauses[int(np.searchsorted(self.event_times, (pause.start + pause.end) / 2))].append(pause)

    def sound_between(self, start: float, end: float) -> float:
        """In seconds."""
        first, last = (min(round(time * LEVELS_A_SECOND), len(self._sound_before) - 1) for time in (start, end))
        return float(self._sound_before[last] - self._sound_before[first])

    def gap(self, event: int, ending: Ending, or_sooner: bool = False, or_later: bool = False) -> Optional[Gap]:
        """The one before an event. A label may have strayed over a long pause, which is then one sooner or later."""
        pauses = [pause for pause in self._pauses.get(event, ()) if pause.seconds >= _SHORTEST_PAUSES[ending]]
        sure = [pause for pause in pauses if pause.seconds >= _SURE_PAUSE]
        if sure:
            return Gap(sure[0], sure[-1])
        for nearby in range(event - or_sooner, event + or_later + 1):
            pauses += [pause for pause in self._pauses.get(nearby, ()) if pause.seconds >= _SURE_PAUSE]
        longest = max(pauses, key=lambda pause: pause.seconds, default=None)
        return Gap(longest, longest) if longest else self._dip(event)

    def _dip(self, event: int) -> Optional[Gap]:
        """The quietest moment between two labels, for a reader who hardly pauses."""
        if not 0 < event < len(self.event_times):
            return None
        start, end = self.event_times[event - 1] - _DIP_REACH, self.event_times[event] + _DIP_REACH
        first, last = max(0, int(round(start * LEVELS_A_SECOND))), int(round(end * LEVELS_A_SECOND))
        depths = self._depths[first:last]
        if not len(depths) or depths.max() < _LEAST_DIP_DB:
            return None
        quietest = first + int(np.argmax(depths))
        moment = Pause(quietest / LEVELS_A_SECOND, (quietest + 1) / LEVELS_A_SECOND)
        return Gap(moment, moment, float(depths.max()))
