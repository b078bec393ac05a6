"""The Python interface of the stock clients, `deepspeech` 0.9.3 and `stt` 1.4, over this runtime.

Its names, arguments, statuses and exceptions are theirs, since programs were written against those.
"""

import codecs
import contextlib
import logging
import mmap
import operator
import os
from dataclasses import dataclass, replace
from typing import Any, Dict, Iterator, List, Optional, Sequence, cast

import numpy as np

from .. import recognizer
from ..alphabet import Alphabet
from ..audio.arrays import mono_samples
from ..base.errors import UserError
from ..decoding.decoder import Decoder, make_decoder
from ..decoding.settings import MAX_BEAM_WIDTH, DecoderSettings, check_weight
from ..exports import USUAL_STEPS, ExportedModel, export_format
from ..stream import Stream as RuntimeStream
from ..transcripts import TimedLabel
from . import packaged

log = logging.getLogger(__name__)

_STOCK_FORMATS = ("pb", "pbmm", "tflite")

# The stock clients' statuses.
_OK = 0
_NO_MODEL = 0x1000
_OUT_OF_RANGE = 0x2001
_INVALID_SCORER = 0x2002
_SCORER_NOT_ENABLED = 0x2004
_UNMAPPABLE_MODEL = 0x3000
_UNREADABLE_MODEL = 0x3005
_CANNOT_ADD_HOT_WORD = 0x3008
_CANNOT_ERASE_HOT_WORD = 0x3010


class ClientError(UserError, RuntimeError):
    """A failure for which the stock clients raise RuntimeError."""


class AudioTypeError(UserError, TypeError):
    """Audio of a kind for which the stock clients raise TypeError."""


@contextlib.contextmanager
def _failing_with(status: int) -> Iterator[None]:
    """The message ends in the status, as the stock clients' messages do."""
    try:
        yield
    except UserError as error:
        raise ClientError(f"{error} (0x{status:X})") from None


def version() -> str:
    """The release of DeepSpeech whose interface this is. The model's own version is the package's `__version__`."""
    return "0.9.3"


@dataclass(frozen=True)
class TokenMetadata:
    """One character of a transcript, with the frame at which it is output and that frame's time in seconds."""

    text: str
    timestep: int
    start_time: float


@dataclass(frozen=True)
class CandidateTranscript:
    """One hypothesis of the audio. Its confidence is the search's score, a natural log."""

    tokens: List[TokenMetadata]
    confidence: float


@dataclass(frozen=True)
class Metadata:
    """The hypotheses of some audio, best first."""

    transcripts: List[CandidateTranscript]


def _tokens(labels: Sequence[TimedLabel], alphabet: Alphabet, frame_seconds: float) -> Iterator[TokenMetadata]:
    """In bytes mode, a character takes the time of its first byte."""
    utf8 = codecs.getincrementaldecoder("utf-8")("replace")
    start = None
    for count, (label, frame, _) in enumerate(labels, 1):
        text = alphabet.labels[label]
        if alphabet.bytes_mode:
            text = utf8.decode(text.encode("latin-1"), final=count == len(labels))
        start = frame if start is None else start
        if text:
            yield TokenMetadata(text, start, start * frame_seconds)
            start = None


def _samples(audio: Any) -> np.ndarray:
    """The stock clients take a list of integers too, and either byte order."""
    if isinstance(audio, np.ndarray) and audio.dtype == np.int16 and audio.ndim == 1:
        return audio  # as nearly always, and then the stream need not check its level
    if isinstance(audio, (list, tuple)) and all(isinstance(sample, (int, np.integer)) for sample in audio):
        wide = np.array(audio, np.int64)
        audio = wide.astype(np.int16) if np.array_equal(wide, wide.astype(np.int16)) else wide
    if isinstance(audio, memoryview) and audio.itemsize == 1:
        audio = audio.tobytes()
    if isinstance(audio, (str, os.PathLike)):
        raise AudioTypeError(f"{audio!r} is a path, not samples. For a file, use Recognizer().transcribe(path).")
    if isinstance(audio, np.ndarray) and audio.dtype.kind == "i" and audio.itemsize == 2:
        audio = audio.astype(np.int16, copy=False)  # from either byte order
    try:
        return mono_samples(audio)
    except UserError as error:
        raise AudioTypeError(str(error)) from None


class Stream:
    """One utterance that is still arriving, from `Model.createStream`. It keeps the settings that it began with."""

    def __init__(self, network: ExportedModel, decoder: Decoder, pads_last_window: bool) -> None:
        self._alphabet = network.alphabet
        self._features = network.features
        self._pads_last_window = pads_last_window
        self._sample_count = 0
        self._stream: Optional[RuntimeStream] = RuntimeStream(
            network, decoder, network.features.sample_rate, USUAL_STEPS
        )

    def feedAudioContent(self, audio_buffer: Any) -> None:
        """Take more mono int16 samples, at the model's rate."""
        stream = self._open()
        samples = _samples(audio_buffer)
        stream.feed(samples)
        self._sample_count += len(samples)

    def intermediateDecode(self) -> str:
        """The best text so far, which lags the audio by up to half a second."""
        return self._text(self._open())

    def intermediateDecodeWithMetadata(self, num_results: int = 1) -> Metadata:
        """Up to `num_results` hypotheses so far."""
        return self._metadata(self._open(), num_results)

    def intermediateDecodeFlushBuffers(self) -> str:
        """What `finishStream` would give now. The stream goes on, and later results are not changed by the call."""
        return self._text(self._ended(self._open().branch()))

    def intermediateDecodeWithMetadataFlushBuffers(self, num_results: int = 1) -> Metadata:
        """The same for `finishStreamWithMetadata`."""
        return self._metadata(self._ended(self._open().branch()), num_results)

    def finishStream(self) -> str:
        """End the stream, and give the best text of it all."""
        return self._text(self._ended(self._close()))

    def finishStreamWithMetadata(self, num_results: int = 1) -> Metadata:
        """End the stream, and give up to `num_results` hypotheses of it all."""
        return self._metadata(self._ended(self._close()), num_results)

    def freeStream(self) -> None:
        """End the stream with no result."""
        self._close()

    def _open(self) -> RuntimeStream:
        if self._stream is None:
            raise ClientError("This stream is already finished or freed. Start another with createStream().")
        return self._stream

    def _close(self) -> RuntimeStream:
        stream = self._open()
        self._stream = None
        return stream

    def _ended(self, stream: RuntimeStream) -> RuntimeStream:
        if self._pads_last_window:
            # The stock clients fill one more window with zeros, where training and `evaluate` drop what is left.
            features = self._features
            end = features.frame_count(self._sample_count) * features.step_samples + features.window_samples
            stream.feed(np.zeros(end - self._sample_count, np.float32))
        stream.flush()
        return stream

    def _text(self, stream: RuntimeStream) -> str:
        return stream.transcripts(1)[0].text

    def _metadata(self, stream: RuntimeStream, count: int) -> Metadata:
        frame_seconds = self._features.step_ms / 1000
        candidates = [
            CandidateTranscript(list(_tokens(each.labels, self._alphabet, frame_seconds)), each.score)
            for each in (stream.transcripts(count) if count > 0 else [])
        ]
        return Metadata(candidates)


def _holds_packaged_weights(path: str) -> bool:
    if not os.path.getsize(path) or not packaged.FOLDER.is_dir():  # The trainer's own runtime has none.
        return False
    marks = packaged.read_contents().marks
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(any(content.find(bytes.fromhex(mark)) >= 0 for mark in layer) for layer in marks)


def _onnx_for(path: str) -> str:
    """Only a .onnx runs here, so a stock client's file stands for the .onnx of the same model."""
    if export_format(path) == "onnx":
        return path
    advice = "Model() opens the packaged model, and Model(path) any .onnx that deepspeech-training has exported."
    if export_format(path) not in _STOCK_FORMATS:
        raise UserError(f"{path} does not end in .onnx, .pb, .pbmm or .tflite. {advice}")
    try:
        if _holds_packaged_weights(path):
            return packaged.model_path()
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror}. {advice}") from None
    beside = os.path.splitext(path)[0] + ".onnx"
    if not os.path.isfile(beside):
        raise UserError(f"{path} is not an export of the packaged model, and there is no {beside} to run. {advice}")
    log.warning("Only a .onnx runs here, so %s is used in place of %s.", beside, path)
    return beside


class Model:
    """A model with its decoder. Threads may share one, but not a stream.

    `Model()` is the packaged model with its scorer, and gives the text that the trainer's `evaluate` does.
    `Model(path)` gives the text that the stock clients do: it starts with no scorer and the file's beam width.
    """

    def __init__(self, model_path: Optional[recognizer.Path] = None) -> None:
        self._is_packaged = model_path is None
        status = _UNMAPPABLE_MODEL if ".pbmm" in str(model_path) else _UNREADABLE_MODEL
        with _failing_with(_NO_MODEL if model_path == "" else status):
            path = packaged.model_path() if model_path is None else _onnx_for(os.fspath(model_path))
            loaded = recognizer.load_recognizer(path, packaged.packaged_decoder() if self._is_packaged else None)
        self._network = cast(ExportedModel, loaded.network)
        self._decoder = loaded.decoder
        if not self._is_packaged:
            self.setBeamWidth(min(self._network.beam_width, MAX_BEAM_WIDTH))
        self._hot_words: Dict[str, float] = {}

    def sampleRate(self) -> int:
        """In Hz. All audio must be at this rate."""
        return self._network.features.sample_rate

    def beamWidth(self) -> int:
        return self._decoder.settings.beam_width

    def setBeamWidth(self, beam_width: int) -> int:
        """Returns 0, or another status if the width is not from 1 to 20,000."""
        try:
            self._decoder = self._decoder.with_beam_width(operator.index(beam_width))
        except UserError as error:
            log.warning("The beam width is not changed: %s", error)
            return _OUT_OF_RANGE
        return _OK

    def enableExternalScorer(self, scorer_path: Optional[recognizer.Path] = None, vocabulary: str = "") -> None:
        """Decode with this scorer, or with the packaged one. Raises RuntimeError, and then changes nothing.

        After `Model(path)`, a scorer is closed as in the stock clients, unless `vocabulary` is "open" or "auto".
        """
        with _failing_with(_INVALID_SCORER):
            path = packaged.scorer_path() if scorer_path is None else os.fspath(scorer_path)
            if not path:
                raise UserError("There is no scorer to enable. Give the path of a .scorer file.")
            settings = DecoderSettings(scorer_path=path, vocabulary="auto" if self._is_packaged else "closed")
            if self._is_packaged and path == packaged.scorer_path():
                settings = packaged.packaged_decoder()
            self._use(replace(settings, beam_width=self.beamWidth(), vocabulary=vocabulary or settings.vocabulary))
        scorer = self._decoder.scorer
        if scorer and scorer.open_vocabulary and not (vocabulary or self._is_packaged):
            log.warning(
                "%s can spell words that it lacks, but is used closed, as in the stock clients. To choose, give "
                'enableExternalScorer vocabulary="open" or "closed".',
                path,
            )

    def disableExternalScorer(self) -> int:
        """Returns 0, or another status if there was no scorer. Hot words are kept for the next one."""
        if not self._decoder.scorer:
            return _SCORER_NOT_ENABLED
        self._use(DecoderSettings(beam_width=self.beamWidth()))
        return _OK

    def setScorerAlphaBeta(self, alpha: float, beta: float) -> int:
        """The weight of the language model, and the bonus for a word. Returns 0, or another status on failure."""
        if not self._decoder.scorer:
            return _SCORER_NOT_ENABLED
        try:
            self._decoder = self._decoder.with_weights(float(alpha), float(beta))
        except UserError as error:
            log.warning("The scorer's weights are not changed: %s", error)
            return _OUT_OF_RANGE
        return _OK

    def addHotWord(self, word: str, boost: float) -> None:
        """Make a word or a phrase likelier, or with a negative boost less likely. Raises RuntimeError."""
        self._need_scorer()
        if not isinstance(word, str):
            raise TypeError(f"The hot word is {word!r}; it must be a str.")
        with _failing_with(_CANNOT_ADD_HOT_WORD):
            if word in self._hot_words:
                raise UserError(f"{word!r} is a hot word already. Erase it to give it another boost.")
            check_weight(f"The boost of the hot word {word!r}", boost)
        self._hot_words[word] = float(boost)

    def eraseHotWord(self, word: str) -> None:
        """Raises RuntimeError if it is not one."""
        self._need_scorer()
        with _failing_with(_CANNOT_ERASE_HOT_WORD):
            if self._hot_words.pop(word, None) is None:
                raise UserError(f"{word!r} is not a hot word.")

    def clearHotWords(self) -> None:
        """Raises RuntimeError if there is no scorer."""
        self._need_scorer()
        self._hot_words.clear()

    def stt(self, audio_buffer: Any) -> str:
        """The text of one utterance, given as mono int16 samples at `sampleRate()`."""
        return self._fed(audio_buffer).finishStream()

    def sttWithMetadata(self, audio_buffer: Any, num_results: int = 1) -> Metadata:
        """Up to `num_results` hypotheses of it, with the time of each character."""
        return self._fed(audio_buffer).finishStreamWithMetadata(num_results)

    def createStream(self) -> Stream:
        """A stream for one utterance."""
        decoder = self._decoder
        hot_words = tuple(self._hot_words.items())
        if decoder.scorer and hot_words != decoder.settings.hot_words:  # once, however many were added
            decoder = self._decoder = decoder.with_hot_words(hot_words, boosts_last_word=self._is_packaged)
        return Stream(self._network, decoder, pads_last_window=not self._is_packaged)

    def _fed(self, audio: Any) -> Stream:
        stream = self.createStream()
        stream.feedAudioContent(audio)
        return stream

    def _use(self, settings: DecoderSettings) -> None:
        decoder = make_decoder(self._network.alphabet, settings)
        decoder.warm_up()  # or its first chunk would wait for the compiler
        self._decoder = decoder

    def _need_scorer(self) -> None:
        with _failing_with(_SCORER_NOT_ENABLED):
            if not self._decoder.scorer:
                raise UserError("Hot words need a scorer. Call enableExternalScorer first.")
