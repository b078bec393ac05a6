"""A client's binary messages as samples. Many clients send a WAV file as it is, and cut it at any byte."""

import io
import re
import struct
from typing import Optional

import numpy as np

from ..audio.reading import MAX_RATE, MIN_RATE
from ..audio.wav_header import audio_chunk
from ..files import AUDIO, HEAD_BYTES, file_kind
from .vosk import BadMessage

_WAV = re.compile(rb"RIFF.{4}WAVE", re.DOTALL)
_SPHERE = b"NIST"  # It is text and then samples, which Vosk hears well enough.
_PCM, _EXTENSIBLE = 1, 0xFFFE
_SAMPLE_BYTES = 2
_MOST_CHANNELS = 8
_MOST_HEADER_BYTES = 1 << 20


class PcmBuffer:
    """16-bit samples that have arrived and are not heard yet. A WAV header gives their rate and their channels."""

    def __init__(self) -> None:
        self.header_rate: Optional[int] = None
        self._channels = 1
        self._bytes = bytearray()
        self._is_at_start = True
        self._is_in_header = False

    def add(self, content: bytes) -> None:
        if _WAV.match(content):  # Some recorders make a file of each message.
            self._bytes.clear()
        self._bytes += content
        self._is_in_header = _WAV.match(self._bytes) is not None
        if self._is_in_header:
            self._read_header()
        elif self._is_at_start and file_kind(bytes(self._bytes[:HEAD_BYTES])) is AUDIO and self._bytes[:4] != _SPHERE:
            raise BadMessage("This is a compressed audio file. Send 16-bit mono samples, bare or as a WAV file.")

    @property
    def sample_count(self) -> int:
        return 0 if self._is_in_header else len(self._bytes) // (_SAMPLE_BYTES * self._channels)

    def take(self, most: int) -> np.ndarray:
        """As int16 [samples, channels]. Part of a sample stays for the next message."""
        size = min(most, self.sample_count) * _SAMPLE_BYTES * self._channels
        samples = np.frombuffer(self._bytes[:size], "<i2").reshape(-1, self._channels)
        del self._bytes[:size]
        self._is_at_start = False
        return samples

    def _read_header(self) -> None:
        """Its stated length is ignored, since a recorder that streams cannot know it."""
        chunk = audio_chunk(io.BytesIO(self._bytes), bytes(self._bytes[:12]))
        if not chunk:
            if len(self._bytes) > _MOST_HEADER_BYTES:
                raise BadMessage(f"The WAV header is damaged, or over {_MOST_HEADER_BYTES >> 20} MiB.")
            return
        position = self._bytes.find(b"fmt ", 0, chunk.start)
        if not 0 <= position <= chunk.start - 32:
            raise BadMessage("The WAV header does not give the format of its audio.")
        tag, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", self._bytes, position + 8)
        if tag not in (_PCM, _EXTENSIBLE) or bits != 8 * _SAMPLE_BYTES:
            raise BadMessage("A WAV file must have 16-bit PCM samples.")
        if not (1 <= channels <= _MOST_CHANNELS and MIN_RATE <= rate <= MAX_RATE):
            raise BadMessage(f"A WAV file may have 1 to {_MOST_CHANNELS} channels, at {MIN_RATE} to {MAX_RATE} Hz.")
        self.header_rate, self._channels = rate, channels
        del self._bytes[: chunk.start]
        self._is_at_start = self._is_in_header = False
