"""Speech that goes on arriving: a stream that finds the ends of its utterances, in memory that does not grow."""

from dataclasses import replace
from typing import List, Optional

import numpy as np
import soxr

from .endpointing import FRAME_RATE, EndpointSettings, SoundDetector
from .errors import UserError
from .recognizer import Audio, Recognizer, Stream, check_rate, mono_samples
from .transcripts import Segment

_FRAMES_IN_A_STEP = 5
_LEAD_SECONDS = _TAIL_SECONDS = 0.25


class LiveStream:
    """Any number of utterances, each given as it ends. Times are in seconds from the start of the stream.

    Results do not depend on how the audio is divided. Utterances in which no word is heard are left out.
    Set `max_alternatives`, at any time, to get up to that many readings in each utterance's `alternatives`.
    """

    def __init__(self, recognizer: Recognizer, sample_rate: int, settings: EndpointSettings) -> None:
        self.max_alternatives = 0
        self._recognizer = recognizer
        self._settings = settings
        self._rate = recognizer.sample_rate
        self._resampler = None
        if check_rate(sample_rate) != self._rate:
            self._resampler = soxr.ResampleStream(sample_rate, self._rate, 1, "float32", "HQ")
        recognizer.stream()  # A recogniser that cannot stream says so now, and not at the first word.
        self._detector = SoundDetector(settings.margin_db)
        self._frame = self._rate // FRAME_RATE
        self._unjudged = np.zeros(0, np.float32)
        self._held = np.zeros(0, np.float32)
        self._position = self._start = self._sound_end = 0
        self._stream: Optional[Stream] = None
        self._is_finished = False

    def feed(self, audio: Audio) -> List[Segment]:
        """Take more audio. Returns the utterances that it ends."""
        if self._is_finished:
            raise UserError("This stream is finished. Start another with `listen()`.")
        samples = mono_samples(audio)
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples))
        samples = np.concatenate([self._unjudged, samples])
        size = _FRAMES_IN_A_STEP * self._frame
        whole = len(samples) // size * size
        self._unjudged = samples[whole:].copy()
        return [ended for step in samples[:whole].reshape(-1, size) for ended in self._take(step)]

    def partial(self) -> Segment:
        """The best reading so far of the utterance in hand. Its text is empty if there is none."""
        if not self._stream:
            return Segment(self._position / self._rate, self._position / self._rate, "")
        return self._stream.result().shifted(self._start / self._rate)

    def end_utterance(self) -> List[Segment]:
        """End the utterance in hand, with all the audio so far. The stream goes on."""
        rest, self._unjudged = self._unjudged, self._unjudged[:0]
        self._held = np.concatenate([self._held, rest])
        self._position += len(rest)
        return self._end() if self._stream else []

    def finish(self) -> List[Segment]:
        """End the audio. Returns the utterances that were still in hand."""
        if self._resampler and not self._is_finished:
            last = self._resampler.resample_chunk(np.zeros(0, np.float32), last=True)
            self._unjudged = np.concatenate([self._unjudged, last])
        self._is_finished = True
        return self.end_utterance()

    def _take(self, step: np.ndarray) -> List[Segment]:
        loud = np.flatnonzero(self._detector.loud(step.reshape(-1, self._frame)))
        self._held = np.concatenate([self._held, step])
        if len(loud):
            self._sound_end = self._position + (int(loud[-1]) + 1) * self._frame
        self._position += len(step)
        if not self._stream:
            self._held = self._held[-int(_LEAD_SECONDS * self._rate) - len(step) :]
            if not len(loud):
                return []
            self._stream = self._recognizer.stream(step_frames=1)
            self._start = self._position - len(self._held)
        self._pass_on()
        is_pause = self._position - self._sound_end >= self._settings.pause_ms * self._rate / 1000
        is_too_long = self._position - self._start >= self._settings.max_seconds * self._rate
        return self._end() if is_pause or is_too_long else []

    def _pass_on(self) -> None:
        count = self._sound_end + int(_TAIL_SECONDS * self._rate) - (self._position - len(self._held))
        if self._stream and count > 0:
            self._stream.feed(self._held[:count])
            self._held = self._held[count:]

    def _end(self) -> List[Segment]:
        assert self._stream
        self._pass_on()
        stream, self._stream = self._stream, None
        stream.flush()
        readings = [each.shifted(self._start / self._rate) for each in stream.alternatives(self.max_alternatives or 1)]
        best = replace(readings[0], alternatives=tuple(readings[: self.max_alternatives]))
        return [best] if best.text else []
