"""Why audio cannot be read, or is known to be cut short or to have a hole."""

import io
import os
import re
from typing import IO, Dict, NamedTuple, Optional, Tuple

import soundfile

from ..base.errors import UserError
from ..base.files import AUDIO, ZIP, file_kind, file_stamp, is_remote, shell_quote
from .mp3_header import unbroken_mp3
from .ogg_pages import MAX_PAGE_BYTES, OPUS_GRANULE_RATE, unbroken_ogg
from .wav_header import PLACEHOLDER_LENGTH, AudioChunk

# The kinds of fault.
MISSING = "missing"
EMPTY = "empty"
UNDECODABLE = "undecodable"
TRUNCATED = "truncated"
TOO_LONG = "too long"


class AudioError(UserError):
    """Audio that cannot be read. `kind` is one of the kinds above."""

    def __init__(self, name: str, kind: str, reason: str) -> None:
        super().__init__(f"{name}: {kind}: {reason}")
        self.kind, self.reason = kind, reason


# Manifests round their durations. A span that ends this near the end of the file ends with it.
SPAN_TOLERANCE = 0.051
UNKNOWN_LENGTH = 1 << 62

# Some recorders count a last buffer that they never write. So small a part of a file holds no word.
_UNWRITTEN_SECONDS, _UNWRITTEN_SHARE = 0.1, 0.1
_LONG_FILE_BYTES = 1 << 20
_OTHER_FORMATS = (
    (rb"OggS.*Speex", "Speex"),
    (rb"NIST_1A.*shorten", "NIST SPHERE compressed with Shorten"),
)
# libsndfile reads a file that was cut short without complaint, but says so in its log.
# That is all that shows a cut in RF64, W64, AU or CAF, whose headers we do not read.
_SHORTFALL = re.compile(r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE)


class Damage(NamedTuple):
    """What is missing from a recording that can still be read."""

    reason: str
    intact_seconds: float  # Up to here the audio is whole, and at its right time.


_UnbrokenPart = Optional[Tuple[float, bool]]  # Its seconds, and whether more follows a hole. None for a whole file.
# A manifest may take thousands of spans from one long file, which is gone through only for the first of them.
_unbroken_parts: Dict[Tuple[str, str], _UnbrokenPart] = {}


def unreadable_file(name: str, error: OSError) -> AudioError:
    if not isinstance(error, FileNotFoundError):
        return AudioError(name, MISSING, error.strerror or str(error))
    windows = re.search(r"(^|/)[A-Za-z]:[/\\]", name)
    return AudioError(
        name, MISSING, "no such file" + ("; make Windows paths relative to the manifest" if windows else "")
    )


def is_chained_ogg(file: IO[bytes], head: bytes) -> bool:
    """Whether the last page is of another stream than the first. libsndfile stops at the first one's end."""
    if not head.startswith(b"OggS"):
        return False
    file.seek(max(0, file.seek(0, io.SEEK_END) - MAX_PAGE_BYTES))
    streams = re.findall(rb"OggS\0.{9}(.{4})", file.read(), re.DOTALL)
    return bool(streams) and streams[-1] != head[14:18]


def damage_before_decoding(
    sound: soundfile.SoundFile, file: IO[bytes], head: bytes, chunk: Optional[AudioChunk], path: Optional[str]
) -> Optional[Damage]:
    """What the file's pages, frames or header show to be missing."""
    position = file.tell()  # The decoder shares it.
    is_compressed = sound.format == "OGG" or sound.subtype == "MPEG_LAYER_III"
    unbroken = _remembered_unbroken_part(sound, file, path) if is_compressed else None
    file.seek(position)
    if sound.format == "OGG" and not unbroken:
        return None  # libsndfile overlooks the last page of Vorbis if a tag follows it.
    seconds, has_hole = unbroken or (sound.frames / sound.samplerate, False)
    if has_hole:  # Decoders step over it without a word.
        return Damage(f"it has a hole at {seconds:.1f} s, and the audio after that comes too early", seconds)
    if sound.format == "OGG":
        return Damage("the Ogg stream has no last page", seconds)
    truncation = _missing_bytes(chunk.length, chunk.available, seconds) if chunk else ""
    logged = _SHORTFALL.search(sound.extra_info)
    if logged and not truncation:
        truncation = _missing_bytes(int(logged[1]), int(logged[2]), seconds)
    truncation = truncation or missing_samples(sound, head, round(seconds * sound.samplerate))
    return Damage(truncation, seconds) if truncation else None


def _remembered_unbroken_part(sound: soundfile.SoundFile, file: IO[bytes], path: Optional[str]) -> _UnbrokenPart:
    if not path or file.seek(0, io.SEEK_END) <= _LONG_FILE_BYTES:
        return _unbroken_part(sound, file)
    key = path, file_stamp(path)
    if key not in _unbroken_parts:
        _unbroken_parts[key] = _unbroken_part(sound, file)
    return _unbroken_parts[key]


def _unbroken_part(sound: soundfile.SoundFile, file: IO[bytes]) -> _UnbrokenPart:
    if sound.format != "OGG":
        return unbroken_mp3(file, sound.samplerate)
    granule_rate = OPUS_GRANULE_RATE if sound.subtype == "OPUS" else sound.samplerate
    return unbroken_ogg(file, granule_rate, sound.frames / sound.samplerate)


def _missing_bytes(stated: int, found: int, seconds_found: float) -> str:
    allowance = found * min(_UNWRITTEN_SHARE, _UNWRITTEN_SECONDS / seconds_found) if seconds_found else 0
    is_short = found + 1 + allowance < stated < PLACEHOLDER_LENGTH
    return f"its header promises {stated} bytes of audio, and {found} are there" if is_short else ""


def missing_samples(sound: soundfile.SoundFile, head: bytes, decoded: int) -> str:
    """How the samples that were decoded fall short of the header's number, if they do."""
    stated = sound.frames
    if sound.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        stated = int(count[1]) if count else stated
    elif sound.subtype in ("MPEG_LAYER_I", "MPEG_LAYER_II"):
        return ""  # Their stated length is an estimate.
    if decoded + SPAN_TOLERANCE * sound.samplerate < stated < UNKNOWN_LENGTH:
        return (
            f"its header promises {stated / sound.samplerate:.2f} s, and {decoded / sound.samplerate:.2f} s are there"
        )
    return ""


def why_undecodable(name: str, head: bytes, error: soundfile.LibsndfileError) -> str:
    kind = file_kind(head)
    if kind and kind != AUDIO:
        advice = "Check the path, or unpack it first." if kind == ZIP else kind.advice
        return f"it is {kind.name}, not audio. {advice.rstrip('.')}"
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return "it is a web page, probably from a download that failed"
    if head.startswith((b"#EXTM3U", b"ffconcat", b"[playlist]")):
        return "it is a playlist, and the files or addresses in one are never opened"
    for signature, format_name in _OTHER_FORMATS:
        if re.match(signature, head, re.DOTALL):
            return f"it is {format_name}, which libsndfile does not read; {conversion_advice(name)}"
    return f"libsndfile says: {error.error_string.rstrip('.')}. If it plays elsewhere, {conversion_advice(name)}"


def conversion_advice(name: str) -> str:
    # The ./ keeps ffmpeg from taking a name for an option or a protocol.
    path = name if is_remote(name) else os.path.join(".", name)
    target = os.path.splitext(path)[0] + ".converted.wav"
    return f"convert it with: ffmpeg -i {shell_quote(path)} -ac 1 {shell_quote(target)}"
