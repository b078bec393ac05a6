"""Audio of any format that libsndfile or `media` knows, told by content, as mono float32 at the rate asked for."""

import io
import logging
import math
import os
from collections import deque
from contextlib import ExitStack, contextmanager
from typing import IO, Callable, Iterator, NamedTuple, Optional, Union

import numpy as np
import soundfile
import soxr

from ..base.files import is_remote, open_file
from .channels import Mixer, warn_if_unrelated
from .faults import (
    EMPTY,
    SPAN_TOLERANCE,
    TOO_LONG,
    TRUNCATED,
    UNDECODABLE,
    UNKNOWN_LENGTH,
    AudioError,
    Damage,
    conversion_advice,
    damage_before_decoding,
    is_chained_ogg,
    missing_samples,
    unreadable_file,
    why_undecodable,
)
from .media import MediaFile, MediaSound, media_format
from .mp3_header import with_length_tag
from .wav_header import audio_chunk, open_ended

log = logging.getLogger(__name__)

MAX_CLIP_SECONDS = 600.0
MIN_RATE, MAX_RATE = 1000, 384000
VIDEO_EXTENSIONS = (".webm", ".mp4", ".m4v", ".mov", ".mkv", ".3gp", ".3gpp", ".3g2", ".wmv", ".asf", ".avi")
# What a recording may be called, where files are picked by name. Lossless formats come first.
EXTENSIONS = (
    *(".wav", ".flac", ".aiff", ".aif", ".aifc", ".caf", ".w64", ".rf64", ".au", ".sph", ".nist", ".wv"),
    *(".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a", ".m4b", ".aac", ".mka", ".weba", ".wma", ".amr", ".awb", ".3ga"),
    *VIDEO_EXTENSIONS,
)

_RESAMPLING_QUALITY = "HQ"
_BLOCK_VALUES = 1 << 20
# An MP3 frame keeps some of its bits in earlier frames, and decodes to silence if those were jumped over.
_MP3_RUN_UP_SECONDS = 3
# Float files may overshoot 1 a little; far beyond that, they hold integers that nobody scaled.
_MAX_PEAK = 16.0
_LONGEST_BELIEVABLE_SECONDS = 1e7  # A file that was written to a pipe states the largest length there is.

_Sound = Union[soundfile.SoundFile, MediaSound]
_Source = Union[str, bytes, IO[bytes]]  # a path, the content of a file, or an open file that can seek


class Recording(NamedTuple):
    """Decoded audio, with what is known of the file that it came from."""

    samples: np.ndarray  # Mono float32 at the file's own rate.
    rate: int
    channels: int
    truncation: str = ""  # How the audio is known to be cut short or holed, if it is.


class AudioInfo(NamedTuple):
    """A file's form, length and known damage. Format and subtype have libsndfile's names, or else FFmpeg's."""

    format: str
    subtype: str
    channels: int
    rate: int
    seconds: float
    damage: Optional[Damage]


class _ForwardReader(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile otherwise seeks after every read, which restarts an MP3 decoder and fails in a streamed FLAC.
        return False


def warn_of_damage(name: str, reason: str) -> None:
    log.warning("%s: %s: %s. What is there is used; fetch the file again for the rest.", name, TRUNCATED, reason)


def read_audio(path: str, sample_rate: int) -> np.ndarray:
    """A whole file as mono float32, with 16-bit samples divided by 32768. Damage is logged as a warning."""
    recording = decode(path)
    if recording.truncation:
        warn_of_damage(path, recording.truncation)
    return resample(recording.samples, recording.rate, sample_rate)


def read_blocks(
    source: _Source,
    sample_rate: int,
    on_damage: Callable[[str, str], None] = warn_of_damage,
    stop_at_hole: bool = False,
    channel: Optional[int] = None,
    name: str = "",
) -> Iterator[np.ndarray]:
    """What `read_audio` gives, in consecutive blocks, for audio of any length in bounded memory.

    If audio is missing, `on_damage` is called after the last block, with the name and the reason.
    """
    name = name or str(source)
    with _open_sound(source, name) as (sound, head, damage):
        rate = sound.samplerate
        if stop_at_hole and isinstance(sound, MediaSound):
            damage = sound.file.survey().damage
        resampler = Resampler(rate, sample_rate)
        wanted = round(damage.intact_seconds * rate) if damage and stop_at_hole else UNKNOWN_LENGTH
        decoded = 0
        for block in _mono_blocks(sound, name, wanted, channel):
            decoded += len(block)
            yield resampler.convert(block)
        if rate != sample_rate:
            yield resampler.flush()
        truncation = damage.reason if damage else _shortfall(sound, head, decoded)
    if truncation:
        on_damage(name, truncation)


def audio_info(path: str) -> AudioInfo:
    """Raises AudioError. Damage to a FLAC shows only as it is decoded. Only `media`'s formats are decoded here."""
    with _open_sound(path, path) as (sound, _, damage):
        seconds = sound.frames / sound.samplerate
        if isinstance(sound, MediaSound):
            seconds, damage = sound.file.survey()
        return AudioInfo(sound.format, sound.subtype, sound.channels, sound.samplerate, seconds, damage)


def stated_seconds(source: _Source) -> float:
    """The length by the header, for a progress line. 0 if it gives none, or the file is remote or unreadable."""
    if isinstance(source, str) and not os.path.isfile(source):
        return 0.0
    try:
        with _open_sound(source, str(source), finds_damage=False) as (sound, _, _):
            seconds = sound.stated_seconds if isinstance(sound, MediaSound) else sound.frames / sound.samplerate
    except AudioError:
        return 0.0
    return float(seconds) if seconds < _LONGEST_BELIEVABLE_SECONDS else 0.0


def is_audio_file(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """What a `Resampler` gives for a whole clip, but with its length rounded up, as `Framing` counts it."""
    if from_rate == to_rate or not len(samples):
        return samples
    converted = soxr.resample(samples, from_rate, to_rate, _RESAMPLING_QUALITY)
    resampled = np.zeros(-(-len(samples) * to_rate // from_rate), np.float32)
    resampled[: len(converted)] = converted[: len(resampled)]
    return resampled


class Resampler:
    """Converts mono float32 from one rate to another as it arrives. It keeps some back until `flush`."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._rates = from_rate, to_rate
        self._stream: Optional[soxr.ResampleStream] = None

    def convert(self, samples: np.ndarray) -> np.ndarray:
        if self._rates[0] == self._rates[1]:
            return samples
        self._stream = self._stream or soxr.ResampleStream(*self._rates, 1, "float32", _RESAMPLING_QUALITY)
        return self._stream.resample_chunk(np.ascontiguousarray(samples))

    def flush(self) -> np.ndarray:
        """More audio may follow."""
        stream, self._stream = self._stream, None
        nothing = np.zeros(0, np.float32)
        return stream.resample_chunk(nothing, last=True) if stream else nothing


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(samples * 32768.0), -32768, 32767).astype(np.int16)


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """A mono 16-bit WAV file. Samples that came from one are written back exactly."""
    file = io.BytesIO()
    soundfile.write(file, to_pcm16(samples), sample_rate, "PCM_16", format="WAV")
    return file.getvalue()


def write_wav(path: str, samples: np.ndarray, sample_rate: int) -> int:
    """Write a mono 16-bit WAV file and return its size in bytes."""
    content = wav_bytes(samples, sample_rate)
    with open_file(path, "wb") as file:
        file.write(content)
    return len(content)


def decode(
    source: Union[str, bytes],
    name: Optional[str] = None,
    start: float = 0.0,
    seconds: float = 0.0,
    max_seconds: float = math.inf,
    channel: Optional[int] = None,
) -> Recording:
    """Decode a path or the content of a file, from `start` for `seconds` (0: to the end). Raises AudioError.

    The channels are mixed, unless `channel` picks one, counting from 0.
    """
    name = name or str(source)
    with _open_sound(source, name, start) as (sound, head, damage):
        rate, stated = sound.samplerate, sound.frames
        first = round(start * rate)
        if first and first >= stated:
            raise AudioError(name, EMPTY, f"the offset, {start:g} s, is past the end at {stated / rate:g} s")
        to_the_end = not seconds or start + seconds > stated / rate - SPAN_TOLERANCE
        wanted = stated - first if to_the_end else round(seconds * rate)
        limit = int(min(max_seconds * rate, UNKNOWN_LENGTH))
        too_long = AudioError(name, TOO_LONG, f"over the limit of {max_seconds:g} s for any clip; cut it into pieces")
        if limit < wanted < UNKNOWN_LENGTH:
            raise too_long
        if first:
            _advance(sound, name, first)
        blocks = list(_mono_blocks(sound, name, min(wanted, limit + 1), channel))
        if not blocks:
            reason = f"the offset, {start:g} s, is past the end" if first else "it has a header and no samples"
            raise AudioError(name, EMPTY, reason)
        samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        if len(samples) > limit:
            raise too_long
        end = first + len(samples)
        truncation = _shortfall(sound, head, end) if to_the_end or isinstance(sound, MediaSound) else ""
        if start + seconds > end / rate + SPAN_TOLERANCE:
            truncation = f"the audio ends at {end / rate:.2f} s, and the manifest asks for {start + seconds:.2f} s"
        if damage and (to_the_end or start + seconds > damage.intact_seconds):
            truncation = damage.reason
        return Recording(samples, rate, sound.channels, truncation)


@contextmanager
def _open_sound(source: _Source, name: str, start: float = 0.0, finds_damage: bool = True) -> Iterator[tuple]:
    """The decoder of a file, its first bytes and any known damage. Any failure within becomes an AudioError.

    A decoder that cannot seek later begins at `start` seconds, or before.
    """
    with ExitStack() as stack:
        file: IO[bytes]
        local = isinstance(source, str) and not is_remote(source)
        try:
            if isinstance(source, str):
                file = stack.enter_context(io.FileIO(source) if local else open_file(source))
            else:
                file = io.BytesIO(source) if isinstance(source, bytes) else source
                file.seek(0)
            head = file.read(1024)
            format = media_format(file, head)
            media = format and MediaFile(file, format, name, source if isinstance(source, str) else "")
            chunk = audio_chunk(file, head)
            file.seek(0)
            repaired = None
            if not media:
                repaired = open_ended(file, head, chunk) if chunk else with_length_tag(file)
            if is_chained_ogg(file, head):
                raise AudioError(name, UNDECODABLE, f"it is several Ogg streams in a row; {conversion_advice(name)}")
            file.seek(0)
        except OSError as error:
            raise unreadable_file(name, error) from None
        if media:
            track = stack.enter_context(media.sound(start))
            _check_rate(track, name)
            yield track, head, None
            return
        if not head:
            raise AudioError(name, EMPTY, "the file has no bytes")
        if chunk and not chunk.available:
            raise AudioError(name, EMPTY, "it has a header and no samples")
        try:
            # A descriptor hides the extension from libsndfile, and lets it decode without holding the GIL.
            sound = _ForwardReader(repaired or (os.dup(file.fileno()) if local else file))
        except soundfile.LibsndfileError as error:
            raise AudioError(name, UNDECODABLE, why_undecodable(name, head, error)) from None
        with sound:
            _check_rate(sound, name)
            path = source if isinstance(source, str) else None
            try:
                damage = damage_before_decoding(sound, file, head, chunk, path) if finds_damage else None
            except OSError as error:
                raise unreadable_file(name, error) from None
            try:
                yield sound, head, damage
            except soundfile.LibsndfileError as error:
                reason = f"decoding fails part way ({error.error_string})"
                raise AudioError(name, TRUNCATED, f"{reason}; {damage.reason}" if damage else reason) from None


def _check_rate(sound: _Sound, name: str) -> None:
    if not MIN_RATE <= sound.samplerate <= MAX_RATE:
        raise AudioError(name, UNDECODABLE, f"its rate, {sound.samplerate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")


def _shortfall(sound: _Sound, head: bytes, decoded: int) -> str:
    return sound.truncation() if isinstance(sound, MediaSound) else missing_samples(sound, head, decoded)


def _advance(sound: _Sound, name: str, frames: int) -> None:
    """Go forward by seeking as far as that is possible (in GSM it is not) and exact, then by reading."""
    if isinstance(sound, MediaSound):
        frames -= sound.position
    elif soundfile.SoundFile.seekable(sound):
        run_up = min(frames, _MP3_RUN_UP_SECONDS * sound.samplerate) if sound.format == "MP3" else 0
        sound.seek(frames - run_up)
        frames = run_up
    deque(_blocks(sound, name, frames), maxlen=0)


def _mono_blocks(sound: _Sound, name: str, frames: int, channel: Optional[int]) -> Iterator[np.ndarray]:
    mixer = Mixer(name, channel)
    for block in _blocks(sound, name, frames):
        if channel is None and sound.channels > 1:
            warn_if_unrelated(block, sound.samplerate, name)
        yield mixer.mono(block)


def _blocks(sound: _Sound, name: str, frames: int) -> Iterator[np.ndarray]:
    # Stated lengths are not trusted with an allocation.
    frames = min(frames, sound.frames)
    while frames > 0:
        block = sound.read(min(frames, _BLOCK_VALUES // sound.channels), dtype="float32")
        if not len(block):
            return
        if sound.subtype in ("FLOAT", "DOUBLE") and not np.abs(block).max() <= _MAX_PEAK:
            reason = f"its float samples reach {np.abs(block).max():g}; scale them to lie between -1 and 1"
            raise AudioError(name, UNDECODABLE, reason)
        frames -= len(block)
        yield block
