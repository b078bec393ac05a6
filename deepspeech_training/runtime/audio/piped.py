"""Audio that can be read only once, front to back: bare samples, or WAV as programs write it to a pipe.

Such a writer cannot go back to fill in a length. So a stated length never ends the audio. It says only where tags or
another header may come: `cat` joins files, and `arecord` starts a new one after every 2 GB.
"""

import io
import logging
import re
from typing import Iterable, Iterator, NamedTuple, Optional

import numpy as np
import soundfile

from ..base.errors import UserError
from ..base.files import AUDIO, HEAD_BYTES, file_kind
from .channels import MOST_CHANNELS
from .mp3_header import starts_with_frames
from .reading import MAX_RATE, MIN_RATE
from .wav_header import CHUNK_NAME, PLACEHOLDER_LENGTH, SIGNATURE_BYTES, WAV, WavFormat, read_header

log = logging.getLogger(__name__)

# By FFmpeg's names: libsndfile's subtype, and the bytes in a sample.
ENCODINGS = {
    **{f"s{bits}{order}": (f"PCM_{bits}", bits // 8) for bits in (16, 24, 32) for order in ("le", "be")},
    **{
        f"f{bits}{order}": (name, bits // 8) for bits, name in ((32, "FLOAT"), (64, "DOUBLE")) for order in ("le", "be")
    },
    "u8": ("PCM_U8", 1),
    "s8": ("PCM_S8", 1),
    "mulaw": ("ULAW", 1),
    "alaw": ("ALAW", 1),
}
_PCM, _FLOAT, _A_LAW, _MU_LAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
_MOST_HEADER_BYTES = 16 << 20
_LARGEST_SAMPLE = 2.0**31  # Other bytes that are read as floats soon exceed it, or are no number.
_BYTES_TO_TELL_BY = 2048  # two frames of MP3 start within them
_OTHER_AUDIO = re.compile(
    rb"FORM.{4}AIF[FC]|\.snd\0|caff\0\x01|riff\.\x91|Creative Voice|FLV\x01|(?:G\x40.{186})(?:G.{187}){4}", re.DOTALL
)
_TEXT = re.compile(rb"[\t\r -\xf4]+\n[\t\n\r -\xf4]*")
# FFmpeg is to open the file itself: most MP4 files have their index at the end, and cannot be read from a pipe.
_AS_WAV = "Pipe it from `ffmpeg -loglevel error -i FILE -f wav -`."


class SampleFormat(NamedTuple):
    """How bytes stand for sound."""

    rate: int
    channels: int = 1
    encoding: str = "s16le"
    spare_bits: int = 0  # unused, at the top of each sample

    @property
    def frame_bytes(self) -> int:
        return self.channels * ENCODINGS[self.encoding][1]

    def __str__(self) -> str:
        return f"{self.encoding}, {self.rate} Hz, {self.channels} channel{'s' * (self.channels > 1)}"

    def decode(self, content: bytes) -> np.ndarray:
        """Whole frames to float32, as [samples, channels]."""
        if self.spare_bits:
            content = (np.frombuffer(content, "<u4") << self.spare_bits).astype("<u4").tobytes()
        samples, _ = soundfile.read(
            io.BytesIO(content),
            dtype="float32",
            always_2d=True,
            format="RAW",
            samplerate=self.rate,
            channels=self.channels,
            subtype=ENCODINGS[self.encoding][0],
            endian="BIG" if self.encoding.endswith("be") else "LITTLE",
        )
        if not np.abs(samples).max() <= _LARGEST_SAMPLE:
            raise UserError(f"The audio is damaged, or its samples are not {self.encoding}. Check any --raw_format.")
        return samples


class Block(NamedTuple):
    """Some float32 samples, as [samples, channels], and their rate."""

    samples: np.ndarray
    rate: int


class _Bytes:
    """Chunks of any sizes, read in the sizes that are wanted. A result is short only at their end."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._held = bytearray()
        self.position = 0

    def wait_for(self, count: int) -> int:
        """Returns how many bytes there are now, which may be more."""
        while len(self._held) < count:
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            self._held += chunk
        return len(self._held)

    def peek(self, count: int, skipped: int = 0) -> bytes:
        self.wait_for(skipped + count)
        return bytes(self._held[skipped : skipped + count])

    def read(self, count: int) -> bytes:
        content = self.peek(count)
        del self._held[:count]
        self.position += len(content)
        return content


class _Header(NamedTuple):
    """What a WAV header says. The ends are positions in the pipe."""

    format: SampleFormat
    audio_end: int
    file_end: int


def piped_blocks(chunks: Iterable[bytes], name: str, raw: SampleFormat, is_declared: bool = False) -> Iterator[Block]:
    """The audio in the chunks, as soon as it comes. Without a WAV header, it is taken to be in the format `raw`.

    Unless that `is_declared` by the user, what starts as another kind of file does is refused.
    """
    source = _Bytes(chunks)
    if not WAV.match(source.peek(SIGNATURE_BYTES)):
        if not is_declared:
            _refuse_other_kinds(source.peek(_BYTES_TO_TELL_BY), name)
        if source.peek(1):
            log.info("Reading %s as raw samples: %s", name, raw)
        yield from _samples(source, raw)
        return
    header = _read_header(source, name)
    log.info("Reading %s as WAV: %s", name, header.format)
    while True:
        yield from _samples(source, header.format, header.audio_end)
        _skip_tags(source, header)
        if not WAV.match(source.peek(SIGNATURE_BYTES)):
            yield from _samples(source, header.format)
            return
        header = _read_header(source, name)


def _samples(source: _Bytes, format: SampleFormat, end: Optional[int] = None) -> Iterator[Block]:
    """Whole frames, up to the position `end` or to the last."""
    while end is None or source.position + format.frame_bytes <= end:
        count = source.wait_for(format.frame_bytes)
        count = count if end is None else min(count, end - source.position)
        if count < format.frame_bytes:
            return
        yield Block(format.decode(source.read(count - count % format.frame_bytes)), format.rate)


def _skip_tags(source: _Bytes, header: _Header) -> None:
    """Go to the stated end of the file, if what follows the audio bears that out. Otherwise it is more audio."""
    gap = header.audio_end - source.position  # part of a frame
    if gap >= header.format.frame_bytes:
        return
    following = source.peek(1 + SIGNATURE_BYTES, gap)
    padding = int(following.startswith(b"\0"))  # after a chunk of odd length
    rest = header.file_end - source.position
    if WAV.match(following, padding):
        source.read(gap + padding)
    elif CHUNK_NAME.match(following, padding) and gap + 8 <= rest <= _MOST_HEADER_BYTES:
        source.read(rest)


def _read_header(source: _Bytes, name: str) -> _Header:
    advice = "Check the program that writes it."
    damaged = UserError(f"The WAV header on {name} is damaged, or over {_MOST_HEADER_BYTES >> 20} MB. {advice}")

    def read_at(position: int, count: int) -> bytes:
        if position > _MOST_HEADER_BYTES:
            raise damaged
        content = source.peek(count, position)
        if len(content) < count:
            raise UserError(f"The WAV header on {name} ends before its audio begins. {advice}")
        return content

    header = read_header(read_at)
    if not (header and header.format):
        raise damaged
    file_end = source.position + header.file_end if 0 < header.audio_length < PLACEHOLDER_LENGTH else 0
    source.read(header.audio_start)
    return _Header(_sample_format(header.format, name), source.position + header.audio_length, file_end)


def _sample_format(format: WavFormat, name: str) -> SampleFormat:
    tag, channels, rate, _, frame_bytes, bits, subformat, order = format
    if not (1 <= channels <= MOST_CHANNELS and MIN_RATE <= rate <= MAX_RATE):
        raise UserError(
            f"The WAV on {name} has {channels} channels at {rate} Hz. "
            f"It may have 1 to {MOST_CHANNELS}, at {MIN_RATE} to {MAX_RATE} Hz."
        )
    width = frame_bytes // channels or bits // 8
    # This is how arecord writes S24_LE. An extensible header would put the spare bits at the bottom.
    spare_bits = 8 if (tag, bits, width, order) == (_PCM, 24, 4, "<") else 0
    if tag == _EXTENSIBLE and subformat is not None:
        tag = subformat
    size = f"{8 * width}{'le' if order == '<' else 'be'}"
    encodings = {_PCM: "u8" if width == 1 else f"s{size}", _FLOAT: f"f{size}", _A_LAW: "alaw", _MU_LAW: "mulaw"}
    if encodings.get(tag) not in ENCODINGS:
        raise UserError(f"The WAV on {name} is compressed, or of a rare kind (format {tag:#x}, {bits} bits). {_AS_WAV}")
    return SampleFormat(rate, channels, encodings[tag], spare_bits)


def is_audio_file(head: bytes) -> bool:
    """Whether the bytes start as a known format does, and so are no bare samples."""
    has_signature = file_kind(head[:HEAD_BYTES]) is AUDIO or bool(_OTHER_AUDIO.match(head))
    return has_signature or starts_with_frames(head) or _is_bare_aac(head)


def _refuse_other_kinds(head: bytes, name: str) -> None:
    kind = file_kind(head[:HEAD_BYTES])
    if is_audio_file(head):
        found = f"audio in another format. {_AS_WAV}"
    elif kind:
        found = f"{kind.name}. Check the program that writes it."
    elif _TEXT.fullmatch(head):
        found = "text. Pipe the audio itself."
    else:
        return
    raise UserError(f"A pipe carries WAV or raw samples, but {name} has {found}\nIf it is raw, give --raw_format.")


def _is_bare_aac(head: bytes) -> bool:
    """Samples can start as a frame does, so the next frame has to confirm it."""
    frame_bytes = int.from_bytes(head[3:6], "big") >> 5 & 0x1FFF
    return head[:2] in (b"\xff\xf1", b"\xff\xf9") and frame_bytes > 7 and head.startswith(head[:3], frame_bytes)
