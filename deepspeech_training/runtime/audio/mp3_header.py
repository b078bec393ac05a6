"""The frames of an MP3: its length tag, and the holes between them.

Without a tag, libsndfile guesses the length from the first frame's bit rate and stops reading there, which can lose
most of a variable-rate file. So the frames are counted and a tag is put in front.
"""

import io
import re
import struct
from functools import lru_cache
from typing import IO, Dict, Iterator, NamedTuple, Optional, Tuple

_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].", re.DOTALL)  # Layer III at a stated bit rate.
_KILOBITS_MPEG1 = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_KILOBITS_MPEG2 = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_RATES = {3: (44100, 48000, 32000, 0), 2: (22050, 24000, 16000, 0), 0: (11025, 12000, 8000, 0)}
_HAS_FRAMES_AND_BYTES = 3
_MAX_PADDING = 64 << 10
_READ_BYTES = 256 << 10
_MAX_FRAME_BYTES = 1441
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")  # What lies between the parts of files that were joined.
_DELAY_SAMPLES = 1105  # Of the encoder and the decoder together, which a length tag has the decoder leave out.


class _Beginning(NamedTuple):
    position: int  # Of the first frame.
    head: bytes
    is_padded: bool
    tag_position: int
    tag_frame_bytes: int  # 0 if the first frame is audio.
    stated_frames: int  # 0 if there is no tag to say.
    stated_bytes: int


class _Run(NamedTuple):
    """Frames that follow one another with nothing between."""

    frames: int
    end: int
    ends_in_hole: bool  # More frames come later, and what lies between is no tag.


def with_length_tag(file: IO[bytes]) -> Optional[IO[bytes]]:
    """A copy of an MP3 whose tag is absent, covers only its first part or follows padding; None for any other file."""
    beginning = _find_beginning(file)
    if not beginning:
        return None
    file.seek(0, io.SEEK_END)
    covered = beginning.stated_frames and file.tell() - beginning.position < beginning.stated_bytes + 1024
    if covered and not beginning.is_padded:
        return None
    runs = list(_runs(file, beginning))
    frames = sum(run.frames for run in runs)
    if frames <= beginning.stated_frames:
        file.seek(beginning.position)
        return io.BytesIO(file.read()) if beginning.is_padded else None
    start = file.seek(beginning.position + beginning.tag_frame_bytes)
    head = beginning.head
    header = bytes([0xFF, head[1] | 1, 0x90 | head[2] & 0x0C, head[3]])  # No checksum; a bit rate with room enough.
    tag = header.ljust(beginning.tag_position, b"\0") + struct.pack(">4sII", b"Xing", 1, frames)
    return io.BytesIO(tag.ljust(_frame_size(header), b"\0") + file.read(runs[-1].end - start))


def starts_with_frames(head: bytes) -> bool:
    """Samples can start as a frame does, so the next frame has to confirm it."""
    return bool(_FRAME.match(head) and _frame_size(head) and head.startswith(head[:2], _frame_size(head)))


def unbroken_mp3(file: IO[bytes], rate: int) -> Optional[Tuple[float, bool]]:
    """The seconds before the first missing frame, and whether more follow that hole. None if it is whole."""
    file.seek(0)
    beginning = _find_beginning(file)
    if not beginning:
        return None
    frames = 0
    before_hole = None
    for run in _runs(file, beginning):
        frames += run.frames
        if run.ends_in_hole and before_hole is None:
            before_hole = frames - 1  # The damage began within the last one.
    frame_samples = 1152 if rate >= 32000 else 576
    # Whatever lies between the frames, nothing is lost if all that the tag counts are there.
    if before_hole is not None and frames != beginning.stated_frames:
        return max(0, before_hole * frame_samples - _DELAY_SAMPLES) / rate, True
    if frames + 1 < beginning.stated_frames:  # Some encoders count the tag's own frame.
        return max(0, frames * frame_samples - _DELAY_SAMPLES) / rate, False
    return None


def _find_beginning(file: IO[bytes]) -> Optional[_Beginning]:
    start = 0
    head = file.read(64)
    while id3_bytes(head):
        start += id3_bytes(head)
        file.seek(start)
        head = file.read(64)
    padded = head.startswith(b"\0")  # Some taggers leave zeros before the first frame, where libsndfile gives up.
    if padded:
        following = head + file.read(_MAX_PADDING)
        start += len(following) - len(following.lstrip(b"\0"))
        file.seek(start)
        head = file.read(64)
    if len(head) < 64 or not _FRAME.match(head) or not _frame_size(head):
        return None
    mpeg1, mono = head[1] >> 3 & 3 == 3, head[3] >> 6 == 3
    tag_position = 4 + ((17 if mono else 32) if mpeg1 else (9 if mono else 17))
    name, flags, stated_frames, stated_bytes = struct.unpack_from(">4sIII", head, tag_position)
    is_tag = name in (b"Xing", b"Info")
    if not is_tag or flags & _HAS_FRAMES_AND_BYTES != _HAS_FRAMES_AND_BYTES:
        stated_frames = 0
    return _Beginning(start, head, padded, tag_position, _frame_size(head) * is_tag, stated_frames, stated_bytes)


def id3_bytes(head: bytes) -> int:
    """The size of the ID3v2 tag that starts here; 0 if none does."""
    if len(head) < 10 or not head.startswith(b"ID3"):
        return 0
    return 10 + sum((byte & 0x7F) << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0)))


def _frame_size(header: bytes) -> int:
    version = header[1] >> 3 & 3
    rate = _RATES[version][header[2] >> 2 & 3]
    scaled = 144000 * _KILOBITS_MPEG1[header[2] >> 4] if version == 3 else 72000 * _KILOBITS_MPEG2[header[2] >> 4]
    return scaled // rate + (header[2] >> 1 & 1) if rate else 0


def _runs(file: IO[bytes], beginning: _Beginning) -> Iterator[_Run]:
    """Of the frames of the first one's version and sample rate."""
    sizes = _frame_sizes(beginning.head[1] | 1, beginning.head[2] & 0x0C)
    position: Optional[int] = beginning.position + beginning.tag_frame_bytes
    while position is not None:
        frames, end = _follow_frames(file, position, sizes)
        file.seek(end)
        following = file.read(16)
        position = _next_frame(file, end + id3_bytes(following), sizes)
        yield _Run(frames, end, position is not None and not following.startswith(_TAGS))


@lru_cache(maxsize=None)
def _frame_sizes(version_byte: int, rate_bits: int) -> Dict[bytes, int]:
    """By their first three bytes, the sizes of all frames of one version and sample rate."""
    thirds = [byte for byte in range(0x10, 0xF0) if byte & 0x0C == rate_bits]
    headers = [bytes([0xFF, second, third]) for second in (version_byte, version_byte - 1) for third in thirds]
    return {header: _frame_size(header) for header in headers}


def _follow_frames(file: IO[bytes], position: int, sizes: Dict[bytes, int]) -> Tuple[int, int]:
    """The number of frames that follow one another from `position`, and where the last ends."""
    frames = 0
    while True:
        file.seek(position)
        content = file.read(_READ_BYTES if frames else _MAX_FRAME_BYTES)
        offset = 0
        size = sizes.get(content[:3])
        while size and offset + size <= len(content):
            frames += 1
            offset += size
            size = sizes.get(content[offset : offset + 3])
        if not offset:
            return frames, position
        position += offset


def _next_frame(file: IO[bytes], position: int, sizes: Dict[bytes, int]) -> Optional[int]:
    """Where frames go on, at or after `position`. One alone may be chance, so it takes two in a row."""
    while True:
        file.seek(position)
        content = file.read(_READ_BYTES)
        for match in re.finditer(rb"\xff(?=[\xe2-\xfb])", content):
            start = match.start()
            size = sizes.get(content[start : start + 3])
            if size and content[start + size : start + size + 3] in sizes:
                return position + start
        if len(content) < _READ_BYTES:
            return None
        position += _READ_BYTES - 2 * _MAX_FRAME_BYTES
