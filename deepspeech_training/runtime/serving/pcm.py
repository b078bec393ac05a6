"""A client's binary messages as samples. Many clients send a WAV file as it is, and cut it at any byte."""

import re
from typing import Optional

import numpy as np

from ..audio.piped import is_audio_file
from ..audio.reading import MAX_RATE, MIN_RATE
from ..audio.wav_header import read_header
from .vosk import BadMessage

_WAV = re.compile(rb"RIFF.{4}WAVE", re.DOTALL)
_SPHERE = b"NIST"  # It is text and then samples, which Vosk recognises well enough.
_PCM, _EXTENSIBLE = 1, 0xFFFE
_SAMPLE_BYTES = 2
_MOST_CHANNELS = 8
_MOST_HEADER_BYTES = 256 << 10


class PcmBuffer:
    """16-bit samples that have arrived and are not decoded yet. A WAV header gives their rate and their channels."""

    def __init__(self) -> None:
        self.header_rate: Optional[int] = None
        self._channels = 1
        self._bytes = bytearray()
        self._is_at_start = True
        self._header: Optional[bytearray] = None  # while one is arriving

    def add(self, content: bytes) -> None:
        if self._is_at_start:  # A signature may be cut too.
            content, self._bytes = bytes(self._bytes) + content, bytearray()
        if _WAV.match(content):  # at any message, since some recorders make a file of each
            self._header = bytearray()
            self._is_at_start = False
        if self._header is not None:
            self._header += content
            content = self._read_header(self._header)
        elif self._is_at_start and is_audio_file(content) and not content.startswith(_SPHERE):
            raise BadMessage("This is audio in another format. Send 16-bit mono samples, bare or as a WAV file.")
        self._bytes += content

    @property
    def sample_count(self) -> int:
        return len(self._bytes) // (_SAMPLE_BYTES * self._channels)

    def take(self, most: int) -> np.ndarray:
        """As int16 [samples, channels]. Part of a sample stays for the next message."""
        size = min(most, self.sample_count) * _SAMPLE_BYTES * self._channels
        samples = np.frombuffer(self._bytes[:size], "<i2").reshape(-1, self._channels)
        del self._bytes[:size]
        self._is_at_start = False
        return samples

    def _read_header(self, header: bytearray) -> bytes:
        """Gives what follows it. Its stated length is ignored, since a recorder that streams cannot know that."""
        stated = read_header(lambda position, count: bytes(header[position : position + count]))
        if not stated:
            if len(header) > _MOST_HEADER_BYTES:
                raise BadMessage(f"The WAV header is damaged, or over {_MOST_HEADER_BYTES >> 10} KiB.")
            return b""
        if not stated.format:
            raise BadMessage("The WAV header does not give the format of its audio.")
        tag, channels, rate, _, _, bits, _, _ = stated.format
        if tag not in (_PCM, _EXTENSIBLE) or bits != 8 * _SAMPLE_BYTES:
            raise BadMessage("A WAV file must have 16-bit PCM samples.")
        if not (1 <= channels <= _MOST_CHANNELS and MIN_RATE <= rate <= MAX_RATE):
            raise BadMessage(f"A WAV file may have 1 to {_MOST_CHANNELS} channels, at {MIN_RATE} to {MAX_RATE} Hz.")
        self.header_rate = rate
        self._channels = channels
        self._header = None
        del self._bytes[self.sample_count * _SAMPLE_BYTES * channels :]  # Part of a sample would shift all the rest.
        return bytes(header[stated.audio_start :])
