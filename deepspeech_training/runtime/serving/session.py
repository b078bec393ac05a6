"""One client's speech: its audio goes to a live stream in short jobs, and the results become replies."""

from dataclasses import replace
from typing import Any, List, Optional, Tuple

from ..audio.piped import SampleFormat
from ..live.endpointing import EndpointSettings
from ..live.stream import LiveStream
from ..recognizer import Recognizer
from ..transcripts import Segment
from .pcm import PcmBuffer
from .vosk import Config, partial_message, result_message

_LEAST_SECONDS = 0.05  # Less waits for the next message: a browser's worklet sends 3 ms at a time.
JOB_SECONDS = 0.25  # the most audio in one job, so that others do not wait behind a long message
_NOTHING = Segment(0.0, 0.0, "")


class Session:
    """The state behind one connection. `advance` and `finish` compute, so they belong in a worker."""

    def __init__(self, recognizer: Recognizer, endpointing: EndpointSettings, format: SampleFormat) -> None:
        self._recognizer = self._restricted = recognizer  # the second with the client's phrase_list
        self._endpointing = endpointing
        self._config = Config()
        self._audio = PcmBuffer(format)
        self._stream: Optional[LiveStream] = None
        self._stream_rate = 0
        self._phrases: Tuple[str, ...] = ()
        self._stream_start = 0.0
        self.seconds_fed = 0.0
        self._ended: List[Segment] = []
        self._partial = _NOTHING

    @property
    def is_rate_stated(self) -> bool:
        return bool(self._audio.header_format or self._config.sample_rate)

    @property
    def rate(self) -> int:
        return self._audio.format.rate

    @property
    def next_seconds(self) -> float:
        """What the next job counts as, in seconds of audio."""
        return min(max(self._audio.sample_count / self.rate, _LEAST_SECONDS), JOB_SECONDS)

    @property
    def has_work(self) -> bool:
        return self._audio.sample_count >= _LEAST_SECONDS * self.rate

    @property
    def is_decoding(self) -> bool:
        return self._stream is not None

    @property
    def is_in_utterance(self) -> bool:
        """It goes by the sound, since some models give no text before the end."""
        return self._partial.end > self._partial.start

    @property
    def has_result(self) -> bool:
        return bool(self._ended)

    def configure(self, given: Any) -> None:
        self._config = self._config.updated(given)
        usual = self._audio.bare_format
        rate, encoding = self._config.sample_rate or usual.rate, self._config.encoding or usual.encoding
        self._audio.bare_format = usual._replace(rate=rate, encoding=encoding)

    def add_audio(self, content: bytes) -> None:
        self._audio.add(content)

    def advance(self) -> None:
        """Decode the next piece of the audio."""
        self._feed()
        if self._stream and not self.has_work:
            partial = self._stream.partial()
            has_ended = self.is_in_utterance and partial.start != self._partial.start
            if has_ended and self._restricted.decoder.grammar and not self._ended:
                self._ended.append(_NOTHING)  # An application may want to say that it did not understand.
            self._partial = partial

    def finish(self) -> None:
        """End the utterance in hand. Any audio that follows is decoded as on a new connection."""
        self._feed()
        self._finish_stream()

    def reply(self) -> str:
        """To a message of audio."""
        return self.result() if self._ended else partial_message(self._partial.text)

    def result(self) -> str:
        return result_message(self.take_ended(), self._config)

    def take_ended(self) -> List[Segment]:
        """The utterances with words that have ended since the last call."""
        ended, self._ended = self._ended, []
        return [utterance for utterance in ended if utterance.text]

    def _feed(self) -> None:
        if self._stream:
            self._stream.max_alternatives = self._config.max_alternatives
        if not self._audio.sample_count:
            return
        stream = self._current_stream()
        samples = self._audio.take(int(JOB_SECONDS * self.rate))
        self.seconds_fed += len(samples) / self.rate
        self._keep(stream.feed(samples))

    def _current_stream(self) -> LiveStream:
        """Another rate or other phrases need a new one. Times go on from the old one's."""
        if self._phrases != self._config.phrases:
            self._finish_stream()
            self._phrases = self._config.phrases
            decoder = self._recognizer.decoder
            self._restricted = self._recognizer.with_decoder(
                decoder.with_words(self._phrases) if self._phrases else decoder
            )
        if not self._stream or self._stream_rate != self.rate:
            self._finish_stream()
            self._stream = self._restricted.listen(self.rate, self._endpointing)
            self._stream.max_alternatives = self._config.max_alternatives
            self._stream_rate = self.rate
            self._stream_start = self.seconds_fed
        return self._stream

    def _finish_stream(self) -> None:
        if self._stream:
            self._keep(self._stream.finish())
        self._stream = None
        self._partial = _NOTHING

    def _keep(self, utterances: List[Segment]) -> None:
        for utterance in utterances:
            alternatives = tuple(each.shifted(self._stream_start) for each in utterance.alternatives)
            self._ended.append(replace(utterance.shifted(self._stream_start), alternatives=alternatives))
