"""One utterance that is still arriving: a model's forward pass and a search, fed together."""

import copy
from typing import List, Optional

import numpy as np

from .audio.arrays import Audio, check_rate, mono_samples
from .audio.channels import Mixer
from .audio.reading import Resampler
from .base.errors import UserError
from .decoding.decoder import Decoder
from .model import AcousticModel
from .partials import SegmentReader
from .transcripts import Segment, Transcript, make_segment

_SECONDS_AT_ONCE = 10  # bounds the network's memory, however much is fed in one call


class Stream:
    """Each has its own state, so one recogniser serves many at once."""

    def __init__(
        self, network: AcousticModel, decoder: Decoder, sample_rate: int, step_frames: Optional[int] = None
    ) -> None:
        self._network = network
        self._forward = network.stream(step_frames)
        self.step_frames = self._forward.step_frames
        self._search = decoder.stream()
        self._rate = check_rate(sample_rate)
        self._mixer = Mixer()
        self._resampler = Resampler(sample_rate, network.features.sample_rate)
        self._reader = SegmentReader(network.features)
        self._sample_count = 0
        self._is_finished = False

    def feed(self, audio: Audio) -> np.ndarray:
        """Take more audio. Returns the probabilities, [frames, classes], of the frames that it completes."""
        if self._is_finished:
            raise UserError("This stream is finished. Start another with `stream()`.")
        samples, size = mono_samples(audio, self._mixer), _SECONDS_AT_ONCE * self._rate
        if len(samples) <= size:
            return self._advance(self._resampler.convert(samples), is_last=False)
        chunks = (samples[start : start + size] for start in range(0, len(samples), size))
        return np.concatenate([self._advance(self._resampler.convert(chunk), is_last=False) for chunk in chunks])

    def flush(self) -> np.ndarray:
        """End the audio. Returns the probabilities of the last frames, which were waiting for their context."""
        if self._is_finished:
            return np.zeros((0, self._network.alphabet.size + 1), np.float32)
        self._is_finished = True
        return self._advance(self._resampler.flush(), is_last=True)

    def result(self) -> Segment:
        """The best hypothesis so far. Later audio may change it."""
        return self._reader.read(self._search.transcripts()[0], self._sample_count)

    def alternatives(self, count: int) -> List[Segment]:
        """Up to `count` different hypotheses so far, best first."""
        transcripts = self._search.transcripts(count)
        return [make_segment(text, 0, self._sample_count, self._network.features) for text in transcripts]

    def transcripts(self, count: int) -> List[Transcript]:
        """The same as the stock clients list them: label by label, in frames, with every space."""
        return self._search.transcripts(count, spaces_differ=True)

    def branch(self) -> "Stream":
        """A stream that goes on from here, in the same thread, and leaves this one as it is."""
        if self._rate != self._network.features.sample_rate:
            raise UserError("A stream that converts its sample rate cannot branch. Feed it at the model's rate.")
        other = copy.copy(self)
        other._search = self._search.branch()
        other._forward = self._forward.branch()
        other._mixer = copy.deepcopy(self._mixer)
        other._reader = copy.copy(self._reader)
        return other

    def finish(self) -> Segment:
        """End the audio, and give the best hypothesis of it all."""
        self.flush()
        return self.result()

    def _advance(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        probabilities = self._forward.feed(samples, is_last)
        self._sample_count += len(samples)
        if len(probabilities):
            self._search.feed(probabilities)
        return probabilities
