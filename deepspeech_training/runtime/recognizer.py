"""A model and a decoder together: transcribe a file or an array, or feed a stream."""

import copy
import gc
import logging
import numbers
import os
from contextlib import contextmanager
from typing import TYPE_CHECKING, Callable, Iterable, Iterator, List, Optional, Sequence, TypeVar, Union

import numpy as np
import soxr

from .audio.channels import Mixer, channel_index
from .audio.reading import MAX_RATE, MIN_RATE, Resampler, decode, read_blocks
from .decoding.decoder import Decoder, make_decoder
from .decoding.settings import DecoderSettings
from .endpointing import EndpointSettings
from .errors import UserError
from .exports import ExportedModel, OnnxEngine, export_format, read_export
from .features import COEFFICIENTS, CONTEXT_FRAMES, WindowStream, mfcc
from .files import AUDIO, HEAD_BYTES, file_kind
from .model import AcousticModel, Closable
from .partials import SegmentReader
from .segmentation import CuttingSettings, Piece, cut_at_silences
from .settings import given_or
from .transcripts import Segment, Transcript, Transcription, make_segment

if TYPE_CHECKING:
    from .live import LiveStream

log = logging.getLogger(__name__)

Audio = Union[np.ndarray, bytes]
_MOST_CHANNELS = 8
_LOUDEST = 16.0  # floats may overshoot 1 a little; far beyond that, they are integers that nobody scaled


def check_rate(sample_rate: int) -> int:
    if not (isinstance(sample_rate, numbers.Real) and MIN_RATE <= float(sample_rate) <= MAX_RATE):
        raise UserError(f"The sample rate is {sample_rate!r}; it must be from {MIN_RATE} to {MAX_RATE} Hz.")
    return sample_rate


def _is_audio_file(audio: Audio) -> bool:
    """As opposed to bare samples."""
    return isinstance(audio, (bytes, bytearray, memoryview)) and file_kind(bytes(audio[:HEAD_BYTES])) is AUDIO


def mono_samples(audio: Audio, mixer: Optional[Mixer] = None) -> np.ndarray:
    """From int16 or floats, as [samples] or [samples, channels], or from the bytes of mono 16-bit PCM."""
    if isinstance(audio, (bytes, bytearray, memoryview)) and getattr(audio, "itemsize", 1) == 1:
        if _is_audio_file(audio):
            raise UserError("These bytes start an audio file. Feed bare samples, or give it to `transcribe`.")
        if len(audio) % 2:
            raise UserError(f"{len(audio)} bytes are not whole 16-bit samples. Give an even number.")
        audio = np.frombuffer(audio, "<i2")
    if isinstance(audio, (tuple, list)) and any(map(np.ndim, audio[:2])) and len(set(map(np.shape, audio))) > 1:
        raise UserError("The audio is a pair or a list of unlike parts. Give one array, and any rate as sample_rate.")
    samples = np.asarray(audio)
    if not (samples.ndim == 1 or (samples.ndim == 2 and 1 <= samples.shape[1] <= _MOST_CHANNELS)):
        raise UserError(f"The audio has the shape {samples.shape}; give [samples] or [samples, channels].")
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    elif samples.dtype.kind != "f":
        raise UserError(f"The audio's type is {samples.dtype}; give int16, or floats between -1 and 1.")
    elif samples.size and not np.abs(samples).max() <= _LOUDEST:
        raise UserError(f"The audio's samples reach {np.abs(samples).max():g}; scale them to lie between -1 and 1.")
    return np.asarray((mixer or Mixer()).mono(samples), np.float32)


def _still_open(network: AcousticModel) -> AcousticModel:
    if network.is_closed:
        raise UserError("This recogniser is closed, as at the end of a `with`. Load it again.")
    return network


def _stride_for(network: AcousticModel, step_frames: Optional[int]) -> int:
    if step_frames is None:
        return network.stride
    if step_frames < 1:
        raise UserError(f"step_frames is {step_frames}; it must be 1 or more.")
    return -(-step_frames // network.least_stride) * network.least_stride


_SECONDS_AT_ONCE = 10  # bounds the network's memory, however much is fed in one call
_FRAMES_CHECKED_AT_ONCE = 100  # for narrow-band audio


class Stream:
    """One utterance that is still arriving. Each has its own state, so one recogniser serves many at once."""

    def __init__(
        self, network: AcousticModel, decoder: Decoder, sample_rate: int, step_frames: Optional[int] = None
    ) -> None:
        self._network, self._search, self._rate = network, decoder.stream(), check_rate(sample_rate)
        self.step_frames = _stride_for(network, step_frames)
        self._windows, self._state = WindowStream(network.features, self.step_frames), network.initial_state()
        self._mixer, self._resampler = Mixer(), Resampler(sample_rate, network.features.sample_rate)
        self._sample_count, self._is_finished = 0, False
        self._reader = SegmentReader(network.features)
        self._unchecked = np.zeros((0, COEFFICIENTS), np.float32)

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
        was_finished, self._is_finished = self._is_finished, True
        return self._no_frames() if was_finished else self._advance(self._resampler.flush(), is_last=True)

    def result(self) -> Segment:
        """The best reading so far. Later audio may change it."""
        return self._reader.read(self._search.transcripts()[0], self._sample_count)

    def alternatives(self, count: int) -> List[Segment]:
        """Up to `count` different readings so far, best first."""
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
        other._windows = copy.deepcopy(self._windows)
        other._state = copy.deepcopy(self._state)
        other._mixer = copy.deepcopy(self._mixer)
        other._reader = copy.copy(self._reader)
        return other

    def finish(self) -> Segment:
        """End the audio, and give the best reading of it all."""
        self.flush()
        return self.result()

    def _no_frames(self) -> np.ndarray:
        return np.zeros((0, self._network.alphabet.size + 1), np.float32)

    def _advance(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        _still_open(self._network)
        self._sample_count += len(samples)
        windows = self._windows.feed(samples)
        if is_last:
            windows = np.concatenate([windows, self._windows.finish()])
        if self._network.narrow_band.is_pending:
            self._check_band(windows[:, CONTEXT_FRAMES], is_last)
        if not len(windows):
            return self._no_frames()
        probabilities, self._state = self._network.step(windows, self._state)
        self._search.feed(probabilities)
        return probabilities

    def _check_band(self, frames: np.ndarray, is_last: bool) -> None:
        self._unchecked = np.concatenate([self._unchecked, frames])
        if is_last or len(self._unchecked) >= _FRAMES_CHECKED_AT_ONCE:
            self._network.narrow_band.check([self._unchecked])
            self._unchecked = frames[:0]


Path = Union[str, "os.PathLike[str]"]
_Item = TypeVar("_Item")


class Recognizer(Closable):
    """A model and a decoder. A `sample_rate` that is left out is the model's; any other is converted."""

    def __init__(self, network: AcousticModel, decoder: Decoder, cutting: Optional[CuttingSettings] = None) -> None:
        self.network, self.decoder, self.cutting = network, decoder, cutting or CuttingSettings()
        self.sample_rate = network.features.sample_rate
        log.info("Decoder: %s", decoder.description)

    def close(self) -> None:
        self.network.is_closed = True
        self.network.close()

    def open_network(self) -> AcousticModel:
        return _still_open(self.network)

    def transcribe(
        self, audio: Union[Path, Audio], sample_rate: Optional[int] = None, channel: Optional[int] = None
    ) -> Transcription:
        """A file or an array of any length, cut at its silences. `channel` picks one, counting from 1."""
        return Transcription(tuple(self.segments(audio, sample_rate, channel)))

    def segments(
        self, audio: Union[Path, Audio], sample_rate: Optional[int] = None, channel: Optional[int] = None
    ) -> Iterator[Segment]:
        """What `transcribe` gives, as it is found. A file takes the same memory whatever its length."""
        for batch in self.in_batches(self.pieces(audio, sample_rate, channel), lambda piece: len(piece.samples)):
            yield from (segment for segment in self.recognize(batch) if segment.text)

    def transcribe_clip(
        self, audio: Union[Path, Audio], sample_rate: Optional[int] = None, channel: Optional[int] = None
    ) -> Segment:
        """One utterance, uncut, as evaluation hears it. Memory grows with its length."""
        samples = np.concatenate([np.zeros(0, np.float32), *self._blocks(audio, sample_rate, channel)])
        return self.recognize([Piece(0, samples)])[0]

    def stream(self, sample_rate: Optional[int] = None, step_frames: Optional[int] = None) -> Stream:
        """The network runs whenever `step_frames` more frames are ready, rounded up to what the model allows."""
        rate = self.sample_rate if sample_rate is None else sample_rate
        return Stream(self.open_network(), self.decoder, rate, step_frames)

    def warm_up(self) -> None:
        """Compile, or read from the cache, all the code that recognition can need, so that no later call waits."""
        with _collector_paused():
            self.open_network().warm_up()
            self.decoder.warm_up()
            features = self.network.features
            mfcc(np.zeros(features.window_samples, np.float32), features)  # NumPy imports its FFT on first use.
            WindowStream(features).finish()

    def listen(self, sample_rate: Optional[int] = None, endpointing: Optional[EndpointSettings] = None) -> "LiveStream":
        """A stream of any length, which finds the ends of its utterances."""
        from .live import LiveStream  # which is built on this module

        return LiveStream(self, given_or(sample_rate, self.sample_rate), endpointing or EndpointSettings())

    def pieces(
        self, audio: Union[Path, Audio], sample_rate: Optional[int] = None, channel: Optional[int] = None
    ) -> Iterator[Piece]:
        return cut_at_silences(self._blocks(audio, sample_rate, channel), self.sample_rate, self.cutting.aggressiveness)

    def in_batches(self, items: Iterable[_Item], sample_count: Callable[[_Item], int]) -> Iterator[List[_Item]]:
        """Consecutive items, within the limits on a batch. One with no samples takes no place."""
        batch: List[_Item] = []
        pieces = samples = 0
        for item in items:
            size = sample_count(item)
            is_full = (
                pieces == self.cutting.batch_size or samples + size > self.cutting.batch_seconds * self.sample_rate
            )
            if pieces and size and is_full:
                yield batch
                batch, pieces, samples = [], 0, 0
            batch.append(item)
            pieces, samples = pieces + bool(size), samples + size
        if batch:
            yield batch

    def recognize(self, pieces: Sequence[Piece]) -> List[Segment]:
        """One segment for each piece, from one run of the network."""
        features = self.network.features
        probabilities = self.open_network().run_on_audio([piece.samples for piece in pieces])
        if self.decoder.settings.decoder == "ds_ctcdecoder":
            transcripts = [Transcript(text, 0.0, ()) for text in self.decoder.decode_batch(probabilities)]
        else:
            transcripts = [best for (best,) in self.decoder.transcribe_batch(probabilities)]
        return [make_segment(text, start, len(audio), features) for text, (start, audio) in zip(transcripts, pieces)]

    def _blocks(
        self, audio: Union[Path, Audio], sample_rate: Optional[int], number: Optional[int]
    ) -> Iterable[np.ndarray]:
        channel = channel_index(number)
        if isinstance(audio, (str, os.PathLike)):
            return read_blocks(os.path.expanduser(audio), self.sample_rate, channel=channel)
        if _is_audio_file(audio):
            audio, sample_rate, _, _ = decode(bytes(audio), "The audio", channel=channel)
            channel = None
        samples = mono_samples(audio, Mixer(channel=channel))
        if sample_rate is None or sample_rate == self.sample_rate or not len(samples):
            return [samples]
        return [soxr.resample(samples, check_rate(sample_rate), self.sample_rate, "HQ")]


_MANY_OBJECTS = 5000  # numba's import makes far more, and loading a second recogniser far fewer


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects and little garbage. One collection at its end leaves none due in the first chunks."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        is_worth_collecting = gc.get_count()[0] > _MANY_OBJECTS
        gc.enable()
    if is_worth_collecting:
        gc.collect()


def recognizer_for(
    network: AcousticModel, decoder: Optional[DecoderSettings], cutting: Optional[CuttingSettings]
) -> Recognizer:
    """It takes the model over, and closes it if the decoder cannot be made."""
    try:
        return Recognizer(network, make_decoder(network.alphabet, decoder or DecoderSettings()), cutting)
    except BaseException:
        network.close()
        raise


def load_recognizer(
    model: Path, decoder: Optional[DecoderSettings] = None, cutting: Optional[CuttingSettings] = None, threads: int = 0
) -> Recognizer:
    """Open a .onnx export, which is the one format that needs nothing of the trainer, ready for its first chunk.

    `threads` share each run of the network. With 0, a small network gets one and a large one every core.
    """
    path = os.fspath(model)
    if export_format(path) != "onnx":
        raise UserError(f"The runtime alone opens only a .onnx, not {path}. Export one with --export_format onnx.")
    if not isinstance(threads, (int, np.integer)) or threads < 0:
        raise UserError(f"threads is {threads!r}; it must be a whole number, or 0 to choose by the network's size.")
    with _collector_paused():
        runner = read_export(path, lambda content: OnnxEngine(content, threads))
        recognizer = recognizer_for(ExportedModel(runner, path), decoder, cutting)
        recognizer.warm_up()
    return recognizer
