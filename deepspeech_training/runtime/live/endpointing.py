"""Finding utterances in audio as it arrives, by its sound alone.

A network is trained on ready-cut clips, each from a zero state. So it is given the like: each utterance with a little
of the audio on either side, and none of the pauses between. Doubt counts as speech, since a network passes over most
noise, while a word that it is never given is lost.

Positions are Python's integers, counted from the start of the stream, so they stay exact for any length of time.
"""

import re
from dataclasses import dataclass
from typing import List, NamedTuple, Optional

import numpy as np

from ..base.settings import Settings, setting


@dataclass(frozen=True)
class EndpointSettings(Settings):
    """When a live stream takes an utterance to have ended."""

    GROUP = "Live speech"

    pause_ms: int = setting(
        500, "the silence that ends an utterance", (200, 10_000), flag="endpoint_pause_ms", common=True
    )
    margin_db: float = setting(6.0, "how far above the noise speech must rise", (1, 40), flag="endpoint_margin_db")
    max_seconds: float = setting(
        30.0, "speech with no pause is cut within this time", (5, 600), flag="max_utterance_seconds"
    )


# Lengths are in frames of 20 ms.
_FRAME_RATE = 50
_STEP = 5  # judged together

_BAND_STARTS_HZ = (150, 600, 1500, 3000)  # below them lie hum and rumble
_LEAST_POWER = 1e-10  # that of the rounding in 16-bit samples
_SMOOTHING = 3
_NOISE_MEMORY = 250
_STEADY = 15
_STEADY_DB = 6.0  # speech changes by more within that time, in some band
# A drawn-out vowel is steady too. So a steady sound is noise only if it is well below the speech, or goes on and on.
_BELOW_SPEECH_DB = 15.0
_LONGEST_VOWEL = 50


class _Meter:
    """The level of each frame in a few bands, and the noise in each: its lowest level since the last steady noise."""

    def __init__(self, sample_rate: int, frame: int) -> None:
        self._window = np.hanning(frame) / np.sqrt(3 / 16) / frame  # which leaves the samples' own power
        self._band_starts = [hertz // _FRAME_RATE for hertz in _BAND_STARTS_HZ if hertz < 0.4 * sample_rate]
        self._powers = np.zeros((0, len(self._band_starts)))
        self._levels = np.zeros((0, len(self._band_starts)))
        self._noise_frames = 0  # the last so many, in which the noise is looked for
        self._steady_frames = 0

    def add(self, frames: np.ndarray) -> np.ndarray:
        """Take [frames, samples]. Returns, for each, whether it ends a stretch of steady noise."""
        spectra = np.fft.rfft(frames * self._window)
        powers = np.add.reduceat(spectra.real**2 + spectra.imag**2, self._band_starts, axis=1) + _LEAST_POWER
        earlier = self._powers if len(self._powers) else powers[: _SMOOTHING - 1]
        self._powers = powers[1 - _SMOOTHING :]
        smooth = _runs(np.concatenate([earlier, powers]), _SMOOTHING, len(frames)).mean(axis=0)
        self._levels = np.concatenate([self._levels[-_NOISE_MEMORY:], 10 * np.log10(smooth)])
        is_noise = self._steady_noise(len(frames))
        self._noise_frames += len(frames)
        if is_noise.any():
            self._noise_frames = int(is_noise[::-1].argmax()) + _STEADY
        return is_noise

    def _steady_noise(self, count: int) -> np.ndarray:
        if len(self._levels) < _STEADY + count:
            return np.zeros(count, bool)
        runs = _runs(self._levels, _STEADY, count)
        highest = runs.max(axis=0)
        is_steady = (highest - runs.min(axis=0)).max(axis=1) < _STEADY_DB
        self._steady_frames = self._steady_frames + count if is_steady.all() else 0
        if self._steady_frames + _STEADY > _LONGEST_VOWEL:
            return is_steady
        return is_steady & (highest.max(axis=1) < self._levels.max() - _BELOW_SPEECH_DB)

    def above_noise(self, count: int) -> np.ndarray:
        """In dB for each of the last frames, in the band where it is most."""
        noise = self._levels[-min(self._noise_frames, _NOISE_MEMORY) :].min(axis=0)
        return (self._levels[-count:] - noise).max(axis=1)

    def loudness(self, count: int) -> np.ndarray:
        """In dB for each of the last frames, in its loudest band."""
        return self._levels[-count:].max(axis=1)


def _runs(rows: np.ndarray, length: int, count: int) -> np.ndarray:
    """[length, count, ...]: the runs of rows that end at each of the last `count`."""
    return rows[np.arange(1 - length, 1)[:, None] + np.arange(-count, 0)]


class Part(NamedTuple):
    """The next samples of an utterance."""

    start: int
    samples: np.ndarray
    is_last: bool


class _Run(NamedTuple):
    """Frames in a row that rise above the noise."""

    start: int
    end: int
    is_click: bool


_QUIET, _STRONG = 0, 2  # the grades of frames; between them lies a faint one
_STRONG_DB = 16.0  # beyond the margin
_ABOVE_QUIET = re.compile(b"[^\\0]+")
# Some networks find words in clicks and knocks. A word is as brief as those only if it barely shows in the noise.
_LONGEST_CLICK = 6
_LONGEST_FAINT_CLICK = _SMOOTHING  # one frame, as the smoothing spreads it
_CONSONANT = 10  # this close before an utterance's first sound, a click is part of it
_SPEECH_RANGE_DB = 45.0  # what is further below an utterance's peak is breath or echo
_LEAD = 4
_TAIL = 15
_SHORTEST_PAUSE = 5
_LOOK_BACK = 75  # for the start of an utterance, or for the best place to cut one that is too long


class Endpointer:
    """Takes audio in steps of `step_samples`, and gives the parts of it that belong to utterances."""

    def __init__(self, sample_rate: int, settings: EndpointSettings) -> None:
        self._margin_db = settings.margin_db
        # A sound spreads into the frame that it ends in, and by the smoothing into those after.
        self._pause = round(settings.pause_ms * _FRAME_RATE / 1000) - _SMOOTHING
        self._longest = int(settings.max_seconds * _FRAME_RATE)
        self._frame = sample_rate // _FRAME_RATE
        self.step_samples = _STEP * self._frame
        self._meter = _Meter(sample_rate, self._frame)
        self._kept = self._pause + _LOOK_BACK + 2 * _STEP
        # The three arrays end at the frame `_now`.
        self._now = 0
        self._audio = np.zeros(0, np.float32)
        self._grades = np.zeros(0, np.uint8)
        self._is_noise = np.zeros(0, bool)
        self._given = 0  # the sample up to which audio has been given, or passed over
        self._first: Optional[int] = None  # the first frame of sound in the utterance in hand
        self._peak_db = -np.inf

    @property
    def position(self) -> int:
        """The samples taken so far."""
        return self._now * self._frame

    def take(self, step: np.ndarray) -> List[Part]:
        """A step may end one utterance and begin the next."""
        self._measure(step)
        parts = [] if self._first is None else [self._go_on(self._first)]
        if self._first is None:
            parts += self._begin()
        return [part for part in parts if part.is_last or len(part.samples)]

    def end(self, rest: np.ndarray) -> List[Part]:
        """End any utterance now. `rest` is the audio of less than a step, with which the next step is to begin."""
        if self._first is None:
            return []
        return [self._give(self._sound_end(self._first) + _TAIL, is_last=True, rest=rest)]

    def begin_again(self, position: int) -> None:
        """Give up the utterance in hand. The next may start as early as this sample."""
        self._first = None
        self._given = position

    def _measure(self, step: np.ndarray) -> None:
        self._now += _STEP
        self._audio = np.concatenate([self._audio[-self._kept * self._frame :], step])
        self._is_noise = np.concatenate([self._is_noise[-self._kept :], np.zeros(_STEP, bool)])
        for index in np.flatnonzero(self._meter.add(step.reshape(_STEP, -1))):
            end = len(self._is_noise) - _STEP + index + 1
            self._is_noise[end - _STEADY : end] = True
        grades = self._graded(_STEP)
        if self._first is not None:
            loudness = self._meter.loudness(_STEP)
            self._peak_db = max(self._peak_db, loudness.max())
            grades[loudness < self._peak_db - _SPEECH_RANGE_DB] = _QUIET
        self._grades = np.concatenate([self._grades[-self._kept :], grades])
        self._grades[self._is_noise] = _QUIET

    def _graded(self, count: int) -> np.ndarray:
        """The last frames, against the noise as it is known now."""
        excess = self._meter.above_noise(count) - self._margin_db
        return np.add(excess > 0, excess > _STRONG_DB, dtype=np.uint8) * ~self._is_noise[-count:]

    def _runs_from(self, first: int) -> List[_Run]:
        offset = self._now - len(self._grades)
        runs = []
        for match in _ABOVE_QUIET.finditer(self._grades.tobytes()):
            is_click = len(match[0]) <= (_LONGEST_CLICK if _STRONG in match[0] else _LONGEST_FAINT_CLICK)
            if offset + match.end() > first:
                runs.append(_Run(max(first, offset + match.start()), offset + match.end(), is_click))
        return runs

    def _sound_end(self, first: int) -> int:
        return max((run.end for run in self._runs_from(first) if not run.is_click), default=first)

    def _begin(self) -> List[Part]:
        """The last moments are graded afresh: audio that starts with a word shows its noise only afterwards."""
        count = min(_LOOK_BACK, (self.position - self._given) // self._frame)
        if count < 1:
            return []
        self._grades[-count:] = self._graded(count)
        runs = self._runs_from(self._now - count)
        # A run that is cut short may be only the echo, in the smoothing, of the last utterance.
        sound = next((run for run in runs if not run.is_click and run.end - run.start > _SMOOTHING), None)
        if not sound or (sound.end == self._now and sound.end - sound.start <= _LONGEST_CLICK):  # too soon to tell
            return []
        self._first = next(run.start for run in runs if run.end > sound.start - _CONSONANT)
        self._peak_db = self._meter.loudness(self._now - self._first).max()
        self._given = max(self._given, (self._first - _LEAD) * self._frame)
        self._given += _leading_zeros(self._audio[self._given - self.position :])
        return [self._give(self._sound_end(self._first) + _TAIL, is_last=False)]

    def _go_on(self, first: int) -> Part:
        room = first - _LEAD + self._longest - self._now
        # As an utterance nears the limit, ever shorter pauses will do.
        pause = min(self._pause, max(_SHORTEST_PAUSE, 3 * self._pause * room // self._longest))
        # What is a click so far may yet go on.
        sounds = [run for run in self._runs_from(first) if not run.is_click or run.end == self._now]
        silent_from = max(first, self._now - len(self._grades))
        for start, end, _ in [*sounds, _Run(self._now, self._now, False)]:
            if start - silent_from >= pause and start >= self._now - _STEP - _LONGEST_CLICK:
                # The next utterance gets its lead first, or its half of a short pause.
                latest = max(start - _LEAD, (silent_from + start) // 2)
                return self._give(min(silent_from + _TAIL, latest), is_last=True)
            silent_from = end
        if room < _STEP:
            loudness = np.convolve(self._meter.loudness(_LOOK_BACK), np.ones(_SHORTEST_PAUSE), "valid")
            return self._give(self._now - _LOOK_BACK + int(loudness.argmin()) + 1, is_last=True)
        # The stretch in which such a cut would fall is held back.
        return self._give(min(self._sound_end(first) + _TAIL, self._now + room - _LOOK_BACK), is_last=False)

    def _give(self, end_frame: int, is_last: bool, rest: Optional[np.ndarray] = None) -> Part:
        """The audio up to there that is not yet given. Zeros at its end wait, as they may be the start of a pause."""
        audio = self._audio if rest is None else np.concatenate([self._audio, rest])
        start = self._given
        offset = self.position - len(self._audio)
        samples = audio[start - offset : max(start, end_frame * self._frame) - offset]
        samples = samples[: len(samples) - _leading_zeros(samples[::-1])]
        self._given += len(samples)
        if is_last:
            self._first = None
        return Part(start, samples, is_last)


def _leading_zeros(samples: np.ndarray) -> int:
    """Digital silence is like nothing that a network was trained on: its features are the logarithm of 0."""
    return int(np.append(samples != 0, True).argmax())
