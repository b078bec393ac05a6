"""Sound from the phone and video formats that libsndfile does not read, decoded by FFmpeg in a process of its own.

The program is imageio-ffmpeg's, since PyAV has no wheel for Python 3.7.
"""

import io
import logging
import math
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from fractions import Fraction
from functools import lru_cache
from typing import IO, Any, ContextManager, Dict, Iterator, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..base.files import MEDIA_SIGNATURES, file_stamp, is_remote, open_file
from .faults import EMPTY, TRUNCATED, UNDECODABLE, UNKNOWN_LENGTH, AudioError, Damage
from .mp3_header import id3_bytes

log = logging.getLogger(__name__)

MAX_LATE_START_SECONDS = 3600

_ADTS = rb"\xff[\xf0\xf1\xf8\xf9]"
# A decoder needs the frames before the one that is wanted.
_RUN_UP_SECONDS = 1
# Containers round their times, and a track that starts less late than this starts with the file.
_ROUNDING_SECONDS = 0.01
_SHORT_FILE_BYTES = 1 << 20
# Its standard input, as a file that it can seek in. `fd:` needs FFmpeg 6, which Python 3.7 does not get.
_INPUT = "fd:" if sys.platform == "win32" else "file:/dev/stdin"
# Ctrl-C must not end it early, which would pass for a short recording.
_APART: Dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
_MAX_ALLOCATION_BYTES = 256 << 20
_LOG_FIRST_TIME = "asetpts='PTS+0*if(N,0,print(T,32))'"  # 32 is the level "info".
_FILL_GAPS = "aresample=async=1"
_AU_HEADER = struct.Struct(">4s5I")

_LOG_LINE = re.compile(r"(?:\[[^\]]*\] )*?\[(info|warning|error|fatal|panic)\] (.*)")
_SOUND_TRACK = re.compile(r" {2,4}Stream #0:\d+\S*: Audio: (\w+)")
_DURATION = re.compile(r"  Duration: (\d+):(\d+):([\d.]+)")
# Of the errors that come while a file is opened, most are about its pictures or its tags. These are not.
_BROKEN_CONTAINER = re.compile("partial file|ended prematurely|EBML number|exceeds containing|Read error|demuxing")


class Survey(NamedTuple):
    """What decoding a whole file shows."""

    seconds: float
    damage: Optional[Damage]


class _Report(NamedTuple):
    """What FFmpeg has logged so far."""

    codecs: Sequence[str]  # of the sound tracks
    stated_seconds: float
    first_time: float
    refusal: str  # the first error of any kind
    fault: str  # the first error that costs sound


_surveys: Dict[Tuple[str, str], Survey] = {}  # of long files, by path and stamp
_copying = threading.Lock()


def media_format(file: IO[bytes], head: bytes) -> Optional[str]:
    """FFmpeg's name for the format of a file that starts with `head`, if it is one of those that it reads for us."""
    if id3_bytes(head):
        file.seek(id3_bytes(head))
        head = file.read(2)
    if re.match(_ADTS, head):
        return "aac"
    return next((name for name, start in MEDIA_SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


class MediaFile:
    """A file in one of those formats, open on this machine's disk. `path` is empty if it came as bytes."""

    def __init__(self, file: IO[bytes], format: str, name: str, path: str) -> None:
        self.format, self.name, self._path = format, name, path
        # Bare AAC has no times. Those that FFmpeg makes up go wrong where joined files differ in rate.
        self._has_times = format != "aac"
        self._is_long = file.seek(0, io.SEEK_END) > _SHORT_FILE_BYTES
        if path and not is_remote(path):
            self._file = file
        else:  # An MP4 may have its index at the end, so a pipe will not do.
            self._file = _remembered_copy(path, file_stamp(path)) if path and self._is_long else _copy(file)

    @contextmanager
    def sound(self, start: float = 0.0) -> Iterator["MediaSound"]:
        """The first sound track, from `start` seconds or a little earlier."""
        seek = max(0, math.floor(start) - _RUN_UP_SECONDS)
        filters = f"{_LOG_FIRST_TIME},{_FILL_GAPS}" if self._has_times else _LOG_FIRST_TIME
        with self._running(["-af", filters, "-c:a", "pcm_s32be", "-f", "au"], seek) as run:
            yield MediaSound(self, run, seek)

    def survey(self) -> Survey:
        if not (self._path and self._is_long):
            return self._survey()
        key = self._path, file_stamp(self._path)
        if key not in _surveys:
            _surveys[key] = self._survey()
        return _surveys[key]

    def _survey(self) -> Survey:
        tick, end, first_gap = 0.0, 0.0, math.inf
        with self._running(["-f", "framecrc"]) as run:
            for line in run.output:
                if line.startswith(b"#tb"):
                    tick = float(Fraction(line.split()[-1].decode()))
                elif not line.startswith(b"#"):
                    time, duration = (int(field) * tick for field in line.split(b",")[2:4])
                    if end and time > end + _ROUNDING_SECONDS:
                        first_gap = min(first_gap, end)
                    end = (time if self._has_times else end) + duration
            fault = run.finish()
        # A gap with no error is a pause in the recording.
        intact = min(first_gap, end)
        return Survey(end, Damage(f"it breaks off at {intact:.1f} s (FFmpeg says: {fault})", intact) if fault else None)

    def _input(self) -> ContextManager[IO[bytes]]:
        """For one process. /dev/stdin opens the file afresh, but two that read `fd:` would share a position in it."""
        if _INPUT != "fd:":
            self._file.seek(0)
            return nullcontext(self._file)
        if self._path and not is_remote(self._path):
            return open(self._path, "rb")
        with _copying:
            copy = _copy(self._file)
        copy.seek(0)
        return copy

    @contextmanager
    def _running(self, output_options: Sequence[str], seek: int = 0) -> Iterator["_Run"]:
        # FFmpeg is told the format and no name, so nothing in a file can lead it to another file or to the network.
        reading = ["-protocol_whitelist", _INPUT.partition(":")[0], "-format_whitelist", self.format, "-f", self.format]
        reading += ["-ss", str(seek)] if seek else []
        command = [_program(self.name), "-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info"]
        command += ["-max_alloc", str(_MAX_ALLOCATION_BYTES), "-filter_threads", "1", "-threads", "1"]
        command += [*reading, "-i", _INPUT, "-map", "0:a:0", "-map_metadata", "-1", *output_options, "-"]
        with ExitStack() as stack:
            source, folder = stack.enter_context(self._input()), stack.enter_context(tempfile.TemporaryDirectory())
            messages = stack.enter_context(open(os.path.join(folder, "log"), "ab"))
            try:
                process = subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=messages, **_APART)
            except OSError as error:
                raise AudioError(self.name, UNDECODABLE, f"{command[0]} does not start: {error.strerror}") from None
            with process:
                try:
                    yield _Run(process, messages.name)
                finally:
                    process.kill()


class _Run:
    """One process of FFmpeg: what it writes, and what it logs."""

    def __init__(self, process: subprocess.Popen, log_path: str) -> None:
        assert process.stdout
        self.output: IO[bytes] = process.stdout
        self._process, self._log_path = process, log_path

    def finish(self) -> str:
        """Once all output is read: what went wrong, if anything did."""
        status = self._process.wait()
        return self.report().fault or (f"exit status {status}" if status else "")

    def report(self) -> _Report:
        codecs = []
        seconds, first_time, refusal, fault = 0.0, None, "", ""
        is_decoding = False
        with open(self._log_path, encoding="utf-8", errors="replace") as lines:
            for level, text in (line.groups() for line in filter(None, map(_LOG_LINE.match, lines))):
                track, duration = _SOUND_TRACK.match(text), _DURATION.match(text)
                if level not in ("info", "warning"):
                    text = text.replace(f"{_INPUT}: ", "").strip(". ")
                    refusal = refusal or text
                    fault = fault or (text if is_decoding or _BROKEN_CONTAINER.search(text) else "")
                elif text == "Stream mapping:":
                    is_decoding = True
                elif track and not is_decoding:
                    codecs.append(track[1])
                elif duration:
                    seconds = 3600 * int(duration[1]) + 60 * int(duration[2]) + float(duration[3])
                elif first_time is None and re.fullmatch(r"-?\d+\.\d+", text):
                    first_time = float(text)
        return _Report(codecs, seconds, first_time or 0.0, refusal, fault)


class MediaSound:
    """A sound track that is being decoded, with those of `soundfile.SoundFile`'s members that reading needs.

    Its times are the file's: silence stands where the track starts after the picture, or has a gap.
    """

    frames = 2 * UNKNOWN_LENGTH  # A container states the length of its longest track, or a guess, or nothing.

    def __init__(self, file: MediaFile, run: _Run, seek: int) -> None:
        self.file, self._run = file, run
        header = run.output.read(_AU_HEADER.size)
        if len(header) < _AU_HEADER.size:
            raise self._why_silent(seek)
        _, audio_offset, _, _, self.samplerate, self.channels = _AU_HEADER.unpack(header)
        run.output.read(audio_offset - _AU_HEADER.size)
        self._ahead = run.output.read(4 * self.channels)  # By then the first frame's time is in the log.
        if not self._ahead:
            raise self._why_silent(seek)
        report = run.report()
        self.format, self.subtype = file.format.upper(), "".join(report.codecs[:1]).upper()
        self.stated_seconds = report.stated_seconds
        self.position = seek * self.samplerate
        if report.first_time > MAX_LATE_START_SECONDS:
            reason = f"its sound starts after {report.first_time:.0f} s, over the limit of {MAX_LATE_START_SECONDS} s"
            raise AudioError(file.name, UNDECODABLE, reason)
        self._silence = round(report.first_time * self.samplerate) if report.first_time > _ROUNDING_SECONDS else 0
        self._fault: Optional[str] = None  # known once the track has ended
        if len(report.codecs) > 1:
            _warn_once(f"{file.name} has {len(report.codecs)} sound tracks. The first is used.")

    def read(self, frames: int, dtype: str) -> np.ndarray:
        """Up to so many frames, with a column for each channel, or none at the end."""
        if self._silence:
            block = np.zeros((min(frames, self._silence), self.channels), dtype)
            self._silence -= len(block)
        else:
            frame_bytes = 4 * self.channels
            content = self._ahead + self._run.output.read(frames * frame_bytes - len(self._ahead))
            self._ahead = b""
            if len(content) < frames * frame_bytes:
                self._fault = self._run.finish()
            integers = np.frombuffer(content, ">i4", len(content) // frame_bytes * self.channels)
            block = integers.reshape(-1, self.channels).astype(dtype) / np.float32(1 << 31)
        self.position += len(block)
        return block

    def truncation(self) -> str:
        """How what has been read is known to be cut short or holed, if it is."""
        has_ended = self._fault is not None
        if not (self._fault or self._run.report().fault):
            return ""
        # FFmpeg runs ahead of its reader, so the fault may lie beyond what was read.
        damage = self.file.survey().damage
        if not damage:
            return f"FFmpeg says: {self._fault}" if self._fault else ""
        return damage.reason if has_ended or self.position > damage.intact_seconds * self.samplerate else ""

    def _why_silent(self, seek: int) -> AudioError:
        fault, report = self._run.finish(), self._run.report()
        name = self.file.name
        if "moov atom not found" in report.refusal:
            return AudioError(name, TRUNCATED, "it lacks its index, as when a recording or a copy is cut short")
        if not report.codecs and "matches no streams" in report.refusal:
            return AudioError(name, EMPTY, "it has no sound track")
        if seek and report.codecs:
            return AudioError(name, EMPTY, f"it has no audio after {seek} s")
        if fault:
            return AudioError(name, UNDECODABLE, f"FFmpeg says: {report.refusal or fault}")
        return AudioError(name, EMPTY, "it has a header and no samples")


def _program(name: str) -> str:
    try:
        import imageio_ffmpeg

        return str(imageio_ffmpeg.get_ffmpeg_exe())
    except (ImportError, RuntimeError):
        raise AudioError(name, UNDECODABLE, "its format needs FFmpeg: pip install imageio-ffmpeg") from None


def _copy(file: IO[bytes]) -> IO[bytes]:
    """A file with no name, which goes when nothing refers to it."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    file.seek(0)
    shutil.copyfileobj(file, copy)
    copy.flush()
    return copy


@lru_cache(4)
def _remembered_copy(path: str, stamp: str) -> IO[bytes]:
    """A manifest may take thousands of spans from one remote file."""
    with open_file(path) as file:
        return _copy(file)


@lru_cache(1 << 12)
def _warn_once(message: str) -> None:
    log.warning("%s", message)
