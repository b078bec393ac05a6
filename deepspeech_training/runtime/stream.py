"""Recognising audio as it arrives, with the result that the whole of it would give."""

from typing import List, Union

import numpy as np
import soxr

from .audio.reading import MAX_RATE, MIN_RATE
from .decoding.decoder import Decoder
from .errors import UserError
from .features import WindowStream
from .model import AcousticModel
from .transcripts import Segment, make_segment

Audio = Union[np.ndarray, bytes]
_MOST_CHANNELS = 8
_LOUDEST = 16.0  # floats may overshoot 1 a little; far beyond that, they are integers that nobody scaled


def check_rate(sample_rate: int) -> int:
    if not MIN_RATE <= sample_rate <= MAX_RATE:
        raise UserError(f"The sample rate is {sample_rate}; it must be from {MIN_RATE} to {MAX_RATE} Hz.")
    return sample_rate


def mono_samples(audio: Audio) -> np.ndarray:
    """From int16 or floats, as [samples] or [samples, channels], or from the bytes of mono 16-bit PCM."""
    if isinstance(audio, (bytes, bytearray)):
        if len(audio) % 2:
            raise UserError(f"{len(audio)} bytes are not whole 16-bit samples. Give an even number.")
        audio = np.frombuffer(audio, "<i2")
    samples = np.asarray(audio)
    if not (samples.ndim == 1 or (samples.ndim == 2 and 1 <= samples.shape[1] <= _MOST_CHANNELS)):
        raise UserError(f"The audio has the shape {samples.shape}; give [samples] or [samples, channels].")
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    elif samples.dtype.kind != "f":
        raise UserError(f"The audio's type is {samples.dtype}; give int16, or floats between -1 and 1.")
    elif samples.size and not np.abs(samples).max() <= _LOUDEST:
        raise UserError(f"The audio's samples reach {np.abs(samples).max():g}; scale them to lie between -1 and 1.")
    return np.asarray(samples if samples.ndim == 1 else samples.mean(axis=1), np.float32)


_SECONDS_AT_ONCE = 10  # bounds the network's memory, however much is fed in one call


class Stream:
    """One utterance that is still arriving. Each has its own state, so one recogniser serves many at once."""

    def __init__(self, network: AcousticModel, decoder: Decoder, sample_rate: int) -> None:
        self._network, self._search, self._rate = network, decoder.stream(), check_rate(sample_rate)
        self._windows, self._state = WindowStream(network.features, network.stride), network.initial_state()
        self._resampler = None
        if sample_rate != network.features.sample_rate:
            self._resampler = soxr.ResampleStream(sample_rate, network.features.sample_rate, 1, "float32", "HQ")
        self._sample_count, self._is_finished = 0, False

    def feed(self, audio: Audio) -> np.ndarray:
        """Take more audio. Returns the probabilities, [frames, classes], of the frames that it completes."""
        if self._is_finished:
            raise UserError("This stream is finished. Start another with `stream()`.")
        samples, size = mono_samples(audio), _SECONDS_AT_ONCE * self._rate
        chunks = (samples[start : start + size] for start in range(0, max(1, len(samples)), size))
        return np.concatenate([self._advance(chunk, is_last=False) for chunk in chunks])

    def flush(self) -> np.ndarray:
        """End the audio. Returns the probabilities of the last frames, which were waiting for their context."""
        was_finished, self._is_finished = self._is_finished, True
        return self._no_frames() if was_finished else self._advance(np.zeros(0, np.float32), is_last=True)

    def result(self) -> Segment:
        """The best reading so far. Later audio may change it."""
        return self.alternatives(1)[0]

    def alternatives(self, count: int) -> List[Segment]:
        """Up to `count` different readings so far, best first."""
        transcripts = self._search.transcripts(count)
        return [make_segment(text, 0, self._sample_count, self._network.features) for text in transcripts]

    def finish(self) -> Segment:
        """End the audio, and give the best reading of it all."""
        self.flush()
        return self.result()

    def _no_frames(self) -> np.ndarray:
        return np.zeros((0, self._network.alphabet.size + 1), np.float32)

    def _advance(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last=is_last)
        self._sample_count += len(samples)
        windows = self._windows.feed(samples)
        if is_last:
            windows = np.concatenate([windows, self._windows.finish()])
        if not len(windows):
            return self._no_frames()
        probabilities, self._state = self._network.step(windows, self._state)
        self._search.feed(probabilities)
        return probabilities
