"""A model and a decoder together: transcribe a file or an array, or feed a stream."""

import copy
import gc
import logging
import os
from contextlib import contextmanager
from typing import Callable, Iterable, Iterator, List, Optional, Sequence, TypeVar, Union

import numpy as np

from .audio.arrays import Audio, check_rate, is_encoded, mono_samples
from .audio.channels import Mixer, channel_index
from .audio.reading import Resampler, decode, read_blocks
from .base.errors import UserError
from .base.settings import given_or
from .decoding.decoder import Decoder, make_decoder
from .decoding.grammar import Phrases
from .decoding.settings import DecoderSettings
from .exports import ExportedModel, OnnxEngine, export_format, parse_export
from .live.endpointing import EndpointSettings
from .live.stream import LiveStream
from .model import AcousticModel, Closable
from .segmentation import BETWEEN_COMMANDS, CuttingSettings, Piece, cut_at_silences
from .stream import Stream
from .transcripts import Segment, Transcript, Transcription, make_segment

log = logging.getLogger(__name__)

Path = Union[str, "os.PathLike[str]"]
_Item = TypeVar("_Item")


class Recognizer(Closable):
    """A model and a decoder. A `sample_rate` that is left out is the model's; any other is converted."""

    def __init__(self, network: AcousticModel, decoder: Decoder, cutting: Optional[CuttingSettings] = None) -> None:
        self.network, self.decoder, self.cutting = network, decoder, cutting or CuttingSettings()
        self.sample_rate = network.features.sample_rate
        log.info("Decoder: %s", decoder.description)

    @property
    def aggressiveness(self) -> int:
        return BETWEEN_COMMANDS if self.decoder.grammar else self.cutting.aggressiveness

    def close(self) -> None:
        self.network.is_closed = True
        self.network.close()

    def with_phrases(self, phrases: Optional[Phrases], threshold: Optional[float] = None) -> "Recognizer":
        """One that shares this model, and hears only these phrases: a file, or its lines. With None, any speech."""
        return self.with_decoder(self.decoder.with_phrases(phrases, threshold))

    def with_decoder(self, decoder: Decoder) -> "Recognizer":
        other = copy.copy(self)
        other.decoder = decoder
        return other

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
        """One utterance, uncut, as `evaluate` runs it. Memory grows with its length."""
        samples = np.concatenate([np.zeros(0, np.float32), *self._blocks(audio, sample_rate, channel)])
        return self.recognize([Piece(0, samples)])[0]

    def stream(self, sample_rate: Optional[int] = None, step_frames: Optional[int] = None) -> Stream:
        """The network runs whenever `step_frames` more frames are ready, rounded up to what the model allows."""
        return Stream(self.network, self.decoder, given_or(sample_rate, self.sample_rate), step_frames)

    def warm_up(self) -> None:
        """Compile, or read from the cache, all the code that recognition can need, so that no later call waits."""
        with _collector_paused():
            self.network.warm_up()
            self.decoder.warm_up()

    def listen(self, sample_rate: Optional[int] = None, endpointing: Optional[EndpointSettings] = None) -> LiveStream:
        """A stream of any length, which finds the ends of its utterances."""
        rate = given_or(sample_rate, self.sample_rate)
        return LiveStream(self.network, self.decoder, rate, endpointing or EndpointSettings())

    def pieces(
        self, audio: Union[Path, Audio], sample_rate: Optional[int] = None, channel: Optional[int] = None
    ) -> Iterator[Piece]:
        return cut_at_silences(self._blocks(audio, sample_rate, channel), self.sample_rate, self.aggressiveness)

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
        probabilities = self.network.run_on_audio([piece.samples for piece in pieces])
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
        if is_encoded(audio):
            audio, sample_rate, _, _ = decode(bytes(audio), "The audio", channel=channel)
            channel = None
        samples = mono_samples(audio, Mixer(channel=channel))
        if sample_rate is None or sample_rate == self.sample_rate or not len(samples):
            return [samples]
        resampler = Resampler(check_rate(sample_rate), self.sample_rate)
        return [resampler.convert(samples), resampler.flush()]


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
        engine = parse_export(path, lambda content: OnnxEngine(content, threads))
        recognizer = recognizer_for(ExportedModel(engine, path), decoder, cutting)
        recognizer.warm_up()
    return recognizer
