"""A client's binary messages as samples. Many clients send a WAV file as it is, and cut it at any byte."""

import re
from typing import Optional

import numpy as np

from ..audio.piped import SampleFormat, is_audio_file
from ..audio.reading import MAX_RATE, MIN_RATE
from ..audio.wav_header import read_header
from .client import BadMessage

_WAV = re.compile(rb"RIFF.{4}WAVE", re.DOTALL)
_SPHERE = b"NIST"  # It is text and then samples, which Vosk recognises well enough.
_EXTENSIBLE = 0xFFFE
_WAV_ENCODINGS = {(1, 16): "s16le", (6, 8): "alaw", (7, 8): "mulaw"}  # by format tag and bits
_MOST_CHANNELS = 8
_MOST_HEADER_BYTES = 256 << 10


def checked_format(rate: int, channels: int, encoding: str) -> SampleFormat:
    if not (1 <= channels <= _MOST_CHANNELS and MIN_RATE <= rate <= MAX_RATE):
        raise BadMessage(f"Audio may have 1 to {_MOST_CHANNELS} channels, at {MIN_RATE} to {MAX_RATE} Hz.")
    return SampleFormat(rate, channels, encoding)


class PcmBuffer:
    """Samples that have arrived and are not decoded yet. A WAV header overrides `bare_format`."""

    def __init__(self, bare_format: SampleFormat) -> None:
        self.bare_format = bare_format
        self.header_format: Optional[SampleFormat] = None
        self._bytes = bytearray()
        self._is_at_start = True
        self._header: Optional[bytearray] = None  # while one is arriving

    @property
    def format(self) -> SampleFormat:
        return self.header_format or self.bare_format

    def add(self, content: bytes) -> None:
        if self._is_at_start:  # A signature may be cut too.
            content, self._bytes = bytes(self._bytes) + content, bytearray()
        if _WAV.match(content):  # at any message, since some recorders make a file of each
            self._header = bytearray()
            self._is_at_start = False
        if self._header is not None:
            self._header += content
            content = self._read_header(self._header)
        elif self._is_at_start and self._is_other_file(content):
            raise BadMessage("This is audio in another format. Send 16-bit mono samples, bare or as a WAV file.")
        self._bytes += content

    @property
    def sample_count(self) -> int:
        return len(self._bytes) // self.format.frame_bytes

    def take(self, most: int) -> np.ndarray:
        """As [samples, channels]. Part of a sample stays for the next message."""
        size = min(most, self.sample_count) * self.format.frame_bytes
        content = bytes(self._bytes[:size])
        del self._bytes[:size]
        self._is_at_start = False
        if self.format.encoding == "s16le":  # The usual case is spared a call of libsndfile.
            return np.frombuffer(content, "<i2").reshape(-1, self.format.channels)
        return self.format.decode(content)

    def _is_other_file(self, content: bytes) -> bool:
        """Quiet mu-law can pass for frames of MP3."""
        return self.format.encoding == "s16le" and is_audio_file(content) and not content.startswith(_SPHERE)

    def _read_header(self, header: bytearray) -> bytes:
        """Gives what follows it. Its stated length is ignored, since a recorder that streams cannot know that."""
        stated = read_header(lambda position, count: bytes(header[position : position + count]))
        if not stated:
            if len(header) > _MOST_HEADER_BYTES:
                raise BadMessage(f"The WAV header is damaged, or over {_MOST_HEADER_BYTES >> 10} KiB.")
            return b""
        if not stated.format:
            raise BadMessage("The WAV header does not give the format of its audio.")
        tag, channels, rate, _, _, bits, subformat, _ = stated.format
        encoding = _WAV_ENCODINGS.get(((subformat or 1) if tag == _EXTENSIBLE else tag, bits))
        if not encoding:
            raise BadMessage("A WAV file must have 16-bit PCM, mu-law or A-law samples.")
        self.header_format = checked_format(rate, channels, encoding)
        self._header = None
        del self._bytes[self.sample_count * self.format.frame_bytes :]  # Part of a sample would shift all the rest.
        return bytes(header[stated.audio_start :])
