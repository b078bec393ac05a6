"""A model and a decoder together: transcribe a file or an array, or feed a stream."""

import logging
import os
from typing import Callable, Iterable, Iterator, List, Optional, Sequence, TypeVar, Union

import numpy as np
import soxr

from .audio.reading import read_blocks
from .decoding.decoder import Decoder, make_decoder
from .decoding.settings import DecoderSettings
from .errors import UserError
from .exports import ExportedModel, export_format, read_export
from .features import mfcc
from .model import AcousticModel
from .segmentation import CuttingSettings, Piece, cut_at_silences
from .stream import Audio, Stream, check_rate, mono_samples
from .transcripts import Segment, Transcript, Transcription, make_segment

log = logging.getLogger(__name__)

Path = Union[str, "os.PathLike[str]"]
_Item = TypeVar("_Item")


class Recognizer:
    """A model and a decoder. A `sample_rate` that is left out is the model's; any other is converted."""

    def __init__(self, network: AcousticModel, decoder: Decoder, cutting: Optional[CuttingSettings] = None) -> None:
        self.network, self.decoder, self.cutting = network, decoder, cutting or CuttingSettings()
        self.sample_rate = network.features.sample_rate
        log.info("Decoder: %s", decoder.description)

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.network.close()

    def transcribe(self, audio: Union[Path, Audio], sample_rate: Optional[int] = None) -> Transcription:
        """A file or an array of any length, cut at its silences."""
        return Transcription(tuple(self.segments(audio, sample_rate)))

    def segments(self, audio: Union[Path, Audio], sample_rate: Optional[int] = None) -> Iterator[Segment]:
        """What `transcribe` gives, as it is found. A file takes the same memory whatever its length."""
        for batch in self.in_batches(self.pieces(audio, sample_rate), lambda piece: len(piece.samples)):
            yield from (segment for segment in self.recognize(batch) if segment.text)

    def transcribe_clip(self, audio: Union[Path, Audio], sample_rate: Optional[int] = None) -> Segment:
        """One utterance, uncut, as evaluation hears it. Memory grows with its length."""
        samples = np.concatenate([np.zeros(0, np.float32), *self._blocks(audio, sample_rate)])
        return self.recognize([Piece(0, samples)])[0]

    def stream(self, sample_rate: Optional[int] = None) -> Stream:
        return Stream(self.network, self.decoder, self.sample_rate if sample_rate is None else sample_rate)

    def pieces(self, audio: Union[Path, Audio], sample_rate: Optional[int] = None) -> Iterator[Piece]:
        return cut_at_silences(self._blocks(audio, sample_rate), self.sample_rate, self.cutting.aggressiveness)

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
        probabilities = self.network.probabilities([mfcc(piece.samples, features) for piece in pieces])
        if self.decoder.settings.decoder == "ds_ctcdecoder":
            transcripts = [Transcript(text, 0.0, ()) for text in self.decoder.decode_batch(probabilities)]
        else:
            transcripts = [best for (best,) in self.decoder.transcribe_batch(probabilities)]
        return [make_segment(text, start, len(audio), features) for text, (start, audio) in zip(transcripts, pieces)]

    def _blocks(self, audio: Union[Path, Audio], sample_rate: Optional[int]) -> Iterable[np.ndarray]:
        if isinstance(audio, (str, os.PathLike)):
            return read_blocks(os.fspath(audio), self.sample_rate)
        samples = mono_samples(audio)
        if sample_rate is None or sample_rate == self.sample_rate or not len(samples):
            return [samples]
        return [soxr.resample(samples, check_rate(sample_rate), self.sample_rate, "HQ")]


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
    model: Path, decoder: Optional[DecoderSettings] = None, cutting: Optional[CuttingSettings] = None
) -> Recognizer:
    """Open a .onnx export, which is the one format that needs nothing of the trainer."""
    path = os.fspath(model)
    if export_format(path) != "onnx":
        raise UserError(f"The runtime alone opens only a .onnx, not {path}. Export one with --export_format onnx.")
    from .onnx_engine import OnnxEngine

    return recognizer_for(ExportedModel(read_export(path, OnnxEngine), path), decoder, cutting)
