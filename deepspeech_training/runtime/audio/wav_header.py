"""The length in a WAV or AIFF header, which is wrong if its writer could not fill it in, or the file was cut."""

import io
import re
import struct
from typing import IO, NamedTuple, Optional

# Writers that cannot seek put in a length just short of 2 or 4 GB.
PLACEHOLDER_LENGTH = 0x7F000000
_MAX_CHUNKS = 64
CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_LAYOUTS = {b"RIFFWAVE": ("<4sI", b"data"), b"FORMAIFF": (">4sI", b"SSND"), b"FORMAIFC": (">4sI", b"SSND")}


class AudioChunk(NamedTuple):
    """Where a file's audio starts, its stated length, and the bytes from there to the file's end."""

    start: int
    length: int
    available: int


def open_ended(file: IO[bytes]) -> Optional[io.RawIOBase]:
    """A view of a WAV file that has more audio than its header admits to; None for any other file."""
    position = _understated_length_position(file)
    file.seek(0)
    return None if position is None else _OpenEndedWav(file, position)


def _understated_length_position(file: IO[bytes]) -> Optional[int]:
    start = file.read(12)
    chunk = audio_chunk(file, start) if start.startswith(b"RIFF") else None
    if not chunk:
        return None
    end, file_size = chunk.start + chunk.length, chunk.start + chunk.available
    # A RIFF length that covers more than the audio was filled in afterwards, and the audio's with it.
    finished = chunk.length > 0 and end + 1 < struct.unpack("<I", start[4:8])[0] + 8 <= file_size
    return None if finished or _only_tags_follow(file, end, file_size) else chunk.start - 4


def audio_chunk(file: IO[bytes], head: bytes) -> Optional[AudioChunk]:
    """None for a file that is neither WAV nor AIFF, or that ends before its audio begins."""
    if head[:4] + head[8:12] not in _LAYOUTS:
        return None
    chunk_header, audio_name = _LAYOUTS[head[:4] + head[8:12]]
    file.seek(0, io.SEEK_END)
    file_size, position = file.tell(), 12
    for _ in range(_MAX_CHUNKS):
        if position + 8 > file_size:
            break
        file.seek(position)
        name, length = struct.unpack(chunk_header, file.read(8))
        position += 8
        if name == audio_name:
            return AudioChunk(position, length, file_size - position)
        position += length + length % 2
    return None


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
