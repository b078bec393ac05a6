"""The pages of an Ogg stream, each with a number, a checksum and the time at which it ends (RFC 3533)."""

import io
import re
import struct
import zlib
from typing import IO, Iterator, NamedTuple, Optional, Tuple

PAGE = struct.Struct("<4sBBqIIIB")  # Magic, version, flags, granule position, stream, number, checksum, segments.
FIRST_PAGE, LAST_PAGE = 2, 4
MAX_PAGE_BYTES = 1 << 16
OPUS_GRANULE_RATE = 48000

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    flags: int
    granule: int  # The samples so far; 0 in the headers, and -1 where no packet ends.
    number: int
    end: int  # In the file.


def with_checksum(page: bytes) -> bytes:
    # Ogg's checksum is zlib's with the bit order mirrored, and without its two inversions.
    blank = page[:22] + bytes(4) + page[26:]
    checksum = zlib.crc32(blank.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return page[:22] + checksum.to_bytes(4, "big").translate(_MIRRORED) + page[26:]


def unbroken_ogg(file: IO[bytes], granule_rate: int, stated_seconds: float) -> Optional[Tuple[float, bool]]:
    """The seconds before the first damaged or missing page, and whether more follow that hole. None if it is whole."""
    granule = number = end = 0
    for page in _intact_pages(file):
        # A recording of a live stream has the headers, and then the pages from when it began.
        if granule and page.number != number + 1:
            break
        if page.flags & LAST_PAGE:
            return None
        granule = max(granule, page.granule)
        number, end = page.number, page.end
    tail_start = max(end + 1, file.seek(0, io.SEEK_END) - MAX_PAGE_BYTES)
    file.seek(tail_start)
    later = [struct.unpack("<q", field)[0] for field in re.findall(rb"OggS\0[\0-\7](.{8})", file.read(), re.DOTALL)]
    # Granules need not count from 0, but the stated length ends at the last of them.
    from_the_end = stated_seconds - (max([granule, *later]) - granule) / granule_rate
    return max(0.0, min(granule / granule_rate, from_the_end)), bool(later)


def _intact_pages(file: IO[bytes]) -> Iterator[_Page]:
    """The pages of the file's first stream, up to the first bytes that are no page with a right checksum."""
    file.seek(0)
    first_stream = None
    while True:
        header = file.read(PAGE.size)
        if len(header) < PAGE.size or not header.startswith(b"OggS"):
            return
        _, _, flags, granule, stream, number, _, segments = PAGE.unpack(header)
        sizes = file.read(segments)
        page = header + sizes + file.read(sum(sizes))
        if with_checksum(page) != page:
            return
        first_stream = stream if first_stream is None else first_stream
        if stream == first_stream:
            yield _Page(flags, granule, number, file.tell())
