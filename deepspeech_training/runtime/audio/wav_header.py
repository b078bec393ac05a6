"""The header of a WAV or AIFF file, wherever its bytes come from.

libsndfile believes the stated length, which is wrong if the writer could not fill it in. It then reads too little with
no error, and nothing if the length is 0. It also stops at the end of the first file on a pipe.
"""

import io
import re
import struct
from typing import IO, Callable, NamedTuple, Optional

WAV = re.compile(rb"(?:RIFF|RIFX|RF64|BW64).{4}WAVE", re.DOTALL)
AIFF = re.compile(rb"FORM.{4}AIF[FC]", re.DOTALL)
SIGNATURE_BYTES = 12
CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
# Writers that cannot seek put in a length just short of 2 or 4 GB.
PLACEHOLDER_LENGTH = 0x7F000000
_MAX_CHUNKS = 64
_FORMAT_BYTES, _EXTENSIBLE_FORMAT_BYTES = 16, 26  # as far as they are read


class WavFormat(NamedTuple):
    """The fields of a `fmt ` chunk."""

    tag: int
    channels: int
    rate: int
    bytes_per_second: int
    frame_bytes: int
    bits: int
    subformat: Optional[int]  # what stands for the tag in an extensible header
    byte_order: str  # as `struct` writes it


class Header(NamedTuple):
    """What a header states. Positions count from its first byte."""

    audio_start: int
    audio_length: int
    file_end: int
    format: Optional[WavFormat]  # None for AIFF, or if no whole `fmt ` chunk comes before the audio


def read_header(read_at: Callable[[int, int], bytes]) -> Optional[Header]:
    """`read_at(position, count)` gives bytes of a WAV or AIFF file. None if they end, or the audio is not found."""
    signature = read_at(0, SIGNATURE_BYTES)
    order = ">" if signature.startswith((b"RIFX", b"FORM")) else "<"
    (file_length,) = struct.unpack_from(f"{order}I", signature, 4)
    audio_name = b"SSND" if AIFF.match(signature) else b"data"
    position, format = SIGNATURE_BYTES, None
    for _ in range(_MAX_CHUNKS):
        chunk = read_at(position, 8)
        if len(chunk) < 8:
            break
        name, length = struct.unpack(f"{order}4sI", chunk)
        position += 8
        if name == audio_name:
            return Header(position, length, 8 + file_length, format)
        if name == b"fmt ":
            format = _wav_format(read_at(position, min(length, _EXTENSIBLE_FORMAT_BYTES)), order)
        position += length + length % 2
    return None


def _wav_format(content: bytes, order: str) -> Optional[WavFormat]:
    if len(content) < _FORMAT_BYTES:
        return None
    subformat = struct.unpack_from(f"{order}H", content, 24)[0] if len(content) == _EXTENSIBLE_FORMAT_BYTES else None
    return WavFormat._make((*struct.unpack_from(f"{order}HHIIHH", content), subformat, order))


class AudioChunk(NamedTuple):
    """Where a file's audio starts, its stated length, and the bytes from there to the file's end."""

    start: int
    length: int
    available: int


def audio_chunk(file: IO[bytes], head: bytes) -> Optional[AudioChunk]:
    """None for a file that is neither WAV nor AIFF, or that ends before its audio begins."""

    def read_at(position: int, count: int) -> bytes:
        file.seek(position)
        return file.read(count)

    header = read_header(read_at) if WAV.match(head) or AIFF.match(head) else None
    if not header:
        return None
    return AudioChunk(header.audio_start, header.audio_length, file.seek(0, io.SEEK_END) - header.audio_start)


def open_ended(file: IO[bytes], head: bytes, chunk: AudioChunk) -> Optional[io.RawIOBase]:
    """A view of a WAV file that has more audio than its header admits to; None for any other file."""
    end, file_size = chunk.start + chunk.length, chunk.start + chunk.available
    # A RIFF length that covers more than the audio was filled in afterwards, and the audio's with it.
    finished = chunk.length > 0 and end + 1 < struct.unpack("<I", head[4:8])[0] + 8 <= file_size
    if not head.startswith(b"RIFF") or finished or _only_tags_follow(file, end, file_size):
        return None
    return _OpenEndedWav(file, chunk.start - 4)


def _only_tags_follow(file: IO[bytes], position: int, file_size: int) -> bool:
    if position + 8 >= file_size:
        return True
    file.seek(position)
    following = file.read(9)
    following = following[1:] if following[0] == 0 else following[:8]  # A chunk of odd length is padded.
    if following.startswith((b"ID3", b"TAG", b"APETAGEX")):
        return True
    return bool(CHUNK_NAME.match(following)) and position + struct.unpack("<I", following[4:])[0] <= file_size


class _OpenEndedWav(io.RawIOBase):
    """A view of a WAV file whose stated length is the largest possible, so that it is read to its end."""

    def __init__(self, file: IO[bytes], length_position: int) -> None:
        self._file, self._length_position = file, length_position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        start = self._file.tell()
        content = bytearray(self._file.read(len(buffer)))
        for index in range(self._length_position - start, self._length_position - start + 4):
            if 0 <= index < len(content):
                content[index] = 0xFF
        buffer[: len(content)] = content
        return len(content)
