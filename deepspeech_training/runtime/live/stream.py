"""Speech that goes on arriving: a stream that finds the ends of its utterances, in memory that does not grow."""

from dataclasses import replace
from typing import List, Optional

import numpy as np

from ..audio.arrays import Audio, check_rate, mono_samples
from ..audio.channels import Mixer
from ..audio.reading import Resampler
from ..base.errors import UserError
from ..decoding.decoder import Decoder
from ..decoding.grammar import Phrases
from ..model import AcousticModel
from ..stream import Stream
from ..transcripts import Segment
from .endpointing import Endpointer, EndpointSettings, Part

# Music or clatter can hide a pause from the endpointer. The network shows it, by a longer run of blanks.
_BLANK_SECONDS_BEYOND_A_PAUSE = 1.0
_LABEL_LAG_SECONDS = 0.4  # A word may have begun this long before its first label.


class _Utterance:
    """The one in hand, with a network's state and a search of its own. Positions are the stream's, in samples."""

    def __init__(self, network: AcousticModel, decoder: Decoder, start: int) -> None:
        self._features = network.features
        self._stream = Stream(network, decoder, self._features.sample_rate, step_frames=1)
        self._start = start
        self.frames_end = start  # the end of the frames that the network has output
        self.last_label: Optional[int] = None

    def feed(self, samples: np.ndarray) -> None:
        probabilities = self._stream.feed(samples)
        labelled = np.flatnonzero(probabilities.argmax(axis=1) != probabilities.shape[1] - 1)
        if len(labelled):
            self.last_label = self.frames_end + int(labelled[-1]) * self._features.step_samples
        self.frames_end += len(probabilities) * self._features.step_samples

    def flush(self) -> None:
        self._stream.flush()

    def hypotheses(self, count: int) -> List[Segment]:
        """At least the best."""
        found = self._stream.alternatives(count) if count > 1 else [self._stream.result()]
        return [each.shifted(self._start / self._features.sample_rate) for each in found]


class LiveStream:
    """Any number of utterances, each given as it ends. Times are in seconds from the start of the stream.

    Results do not depend on how the audio is divided. Utterances in which no word is recognised are left out.
    Set `max_alternatives`, at any time, to get up to that many hypotheses in each utterance's `alternatives`.
    """

    def __init__(self, network: AcousticModel, decoder: Decoder, sample_rate: int, settings: EndpointSettings) -> None:
        self.max_alternatives = 0
        self._network = network
        self._decoder = decoder
        self._rate = network.features.sample_rate
        Stream(network, decoder, self._rate)  # A decoder that cannot stream says so now, and not at the first word.
        self._mixer, self._resampler = Mixer(), Resampler(check_rate(sample_rate), self._rate)
        self._endpointer = Endpointer(self._rate, settings)
        self.step_samples = self._endpointer.step_samples  # at the model's rate; results change once in each
        self._longest_blank = (settings.pause_ms / 1000 + _BLANK_SECONDS_BEYOND_A_PAUSE) * self._rate
        self._rest = np.zeros(0, np.float32)  # less than a step
        self._utterance: Optional[_Utterance] = None
        self._is_finished = False

    def feed(self, audio: Audio) -> List[Segment]:
        """Take more audio. Returns the utterances that it ends."""
        if self._is_finished:
            raise UserError("This stream is finished. Start another with `listen()`.")
        self._network.check_open()
        return self._take(self._resampler.convert(mono_samples(audio, self._mixer)))

    def set_phrases(self, phrases: Optional[Phrases], threshold: Optional[float] = None) -> None:
        """From the next utterance on, hear only these phrases: a file, or its lines. With None, any speech."""
        self._decoder = self._decoder.with_phrases(phrases, threshold)

    def partial(self) -> Segment:
        """The best hypothesis so far of the utterance in hand. Its text is empty if there is none."""
        if self._utterance:
            return self._utterance.hypotheses(1)[0]
        now = self._endpointer.position / self._rate
        return Segment(now, now, "")

    def end_utterance(self) -> List[Segment]:
        """End the utterance in hand, with all the audio so far. The stream goes on."""
        ended = self._take(self._resampler.flush())
        return ended + self._recognize(self._endpointer.end(self._rest))

    def finish(self) -> List[Segment]:
        """End the audio. Returns the utterances that were still in hand."""
        self._is_finished = True
        return self.end_utterance()

    def _take(self, samples: np.ndarray) -> List[Segment]:
        """Everything runs in steps of one size, so that not even a rounding depends on the caller's chunks."""
        samples = np.concatenate([self._rest, samples])
        size = self.step_samples
        whole = len(samples) // size * size
        self._rest = samples[whole:].copy()
        ended = []
        for step in samples[:whole].reshape(-1, size):
            ended += self._recognize(self._endpointer.take(step))
            ended += self._end_after_blanks()
        return ended

    def _recognize(self, parts: List[Part]) -> List[Segment]:
        ended = []
        for part in parts:
            self._utterance = self._utterance or _Utterance(self._network, self._decoder, part.start)
            self._utterance.feed(part.samples)
            if part.is_last:
                self._utterance.flush()
                ended += self._close(self._utterance)
        return ended

    def _end_after_blanks(self) -> List[Segment]:
        """The last moments are not flushed, but left to the next utterance, which may have begun in them."""
        utterance = self._utterance
        if not utterance or utterance.last_label is None:
            return []
        if utterance.frames_end - utterance.last_label < self._longest_blank:
            return []
        end = utterance.frames_end - int(_LABEL_LAG_SECONDS * self._rate)
        self._endpointer.begin_again(end)
        return self._close(utterance, end / self._rate)

    def _close(self, utterance: _Utterance, end: Optional[float] = None) -> List[Segment]:
        self._utterance = None
        hypotheses = utterance.hypotheses(self.max_alternatives)
        if end is not None:
            hypotheses = [replace(each, end=max([end, *(word.end for word in each.words)])) for each in hypotheses]
        best = replace(hypotheses[0], alternatives=tuple(hypotheses[: self.max_alternatives]))
        return [best] if best.text else []
