"""Where live audio comes from: a pipe or a microphone. Each is read in the background, so a slow moment loses none."""

import io
import itertools
import logging
import os
import queue
import sys
import threading
import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Iterator, Optional, Union

import numpy as np

from ..audio.channels import MOST_CHANNELS, Mixer
from ..audio.piped import ENCODINGS, Block, SampleFormat, piped_blocks
from ..audio.reading import MAX_RATE, MIN_RATE, Resampler
from ..base.errors import UserError
from ..base.settings import Settings, setting
from ..model import Closable

log = logging.getLogger(__name__)

PIPE, MICROPHONE = "-", "microphone"
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class SourceSettings(Settings):
    """What a pipe's samples are if no header says, and which microphone to use."""

    GROUP = "Live speech"

    raw_sample_rate: Optional[int] = setting(
        None, "of raw samples on a pipe; by default the model's", (MIN_RATE, MAX_RATE), shown=0, common=True
    )
    raw_channels: int = setting(1, "of raw samples on a pipe", (1, MOST_CHANNELS))
    raw_format: Optional[str] = setting(None, "of raw samples on a pipe", shown="s16le", choices=ENCODINGS)
    microphone_device: str = setting("", "its number, or part of its name; by default the system's", common=True)


class Source(Closable):
    """Audio that arrives in its own time."""

    name: str
    can_end: bool  # by itself, without `stop`
    has_begun = False  # whether any has arrived
    is_stopped = False
    channel: Optional[int] = None  # the one to read, from 0; None mixes them

    def stop(self) -> None:
        """Have `blocks` end once it has given what is recorded already. A signal handler may call this."""
        self.is_stopped = True

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 at that rate, as it comes."""
        for rate, blocks in itertools.groupby(self._blocks(sample_rate), lambda block: block.rate):
            mixer, resampler = Mixer(self.name, self.channel), Resampler(rate, sample_rate)
            yield from (resampler.convert(mixer.mono(block.samples)) for block in blocks)
            yield resampler.flush()

    @abstractmethod
    def _blocks(self, sample_rate: int) -> Iterator[Block]:
        """At that rate, if there is a choice."""


_READ_BYTES = 64 << 10
_MOST_BYTES_AHEAD = 4 << 20  # a recorder goes on while the model loads: 22 s of 48 kHz stereo
_LAST_READS_SECONDS = 0.5  # Ctrl-C reaches the recorder too, which then writes what it has


class Pipe(Source):
    """WAV or raw samples from a file descriptor. Reading starts at once, and the writer waits if it is far ahead."""

    name = "standard input"
    can_end = True

    def __init__(self, settings: SourceSettings, descriptor: int = 0) -> None:
        if os.isatty(descriptor):
            raise UserError(
                f"Audio must be piped in, but {self.name} is a terminal. "
                f"Put a recorder before the command, as in `arecord -f cd |`, or give {MICROPHONE} in place of {PIPE}."
            )
        self._settings = settings
        self._file = io.FileIO(descriptor, closefd=False)
        self._arrivals: queue.SimpleQueue[Union[bytes, OSError]] = queue.SimpleQueue()
        self._bytes_read = self._bytes_taken = 0  # Each is written by one thread only.
        self._room = _MOST_BYTES_AHEAD
        self._deadline = float("inf")
        threading.Thread(target=self._read, name="pipe", daemon=True).start()

    def stop(self) -> None:
        super().stop()
        self._room += _READ_BYTES  # for what lies in the pipe itself
        self._deadline = min(self._deadline, time.monotonic() + _LAST_READS_SECONDS)

    def close(self) -> None:
        self._deadline = 0

    def _read(self) -> None:
        # `read` would take a whole buffer each time and give back its end, which leaves the heap ever more in holes.
        buffer = memoryview(bytearray(_READ_BYTES))
        while time.monotonic() < self._deadline:
            has_room = self._bytes_read - self._bytes_taken < self._room
            try:
                count = self._file.readinto(buffer) if has_room else None
            except OSError as error:
                self._arrivals.put(error)
                return
            if count is None:  # which a pipe that does not block gives too
                time.sleep(_POLL_SECONDS / 5)
                continue
            self._bytes_read += count
            self.has_begun = self._bytes_read > 0
            self._arrivals.put(bytes(buffer[:count]))
            if not count:
                return

    def _chunks(self) -> Iterator[bytes]:
        has_explained = False
        while True:
            if self.is_stopped and not has_explained and self._bytes_read - self._bytes_taken > 4 * _READ_BYTES:
                log.warning("Finishing the audio that has been read. Press Ctrl-C again to stop at once.")
                has_explained = True
            try:
                arrival = self._arrivals.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if time.monotonic() > self._deadline:
                    return
                continue
            if isinstance(arrival, OSError):
                raise UserError(f"Cannot read {self.name}: {arrival.strerror}.")
            if not arrival:
                return
            self._bytes_taken += len(arrival)
            yield arrival

    def _blocks(self, sample_rate: int) -> Iterator[Block]:
        settings = self._settings
        raw = SampleFormat(settings.raw_sample_rate or sample_rate, settings.raw_channels)
        raw = raw._replace(encoding=settings.raw_format or raw.encoding)
        is_empty = True
        for block in piped_blocks(self._chunks(), self.name, raw, is_declared=bool(settings.raw_format)):
            is_empty = False
            yield block
        if is_empty and not self.is_stopped:
            raise UserError(f"No audio came on {self.name}. Check the program that writes it.")


_BLOCK_SECONDS = 0.05
_MOST_SECONDS_BEHIND = 60
_SECONDS_TO_NOTICE = 5  # of a device that gives nothing, or only zeros; and at first between warnings of drops


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError:
        raise UserError(
            f"Listening needs the extra [{MICROPHONE}]. Install this package with it, or run: pip install sounddevice"
        ) from None
    except OSError as error:
        command = "brew install portaudio" if sys.platform == "darwin" else "sudo apt install libportaudio2"
        raise UserError(f"Listening needs the PortAudio library ({error}). Install it, as with: {command}") from None
    except Exception as error:  # The import starts PortAudio, and leaves no name for the class of its errors.
        raise UserError(f"PortAudio cannot start ({error}). Check that the system's sound works.") from None
    return sounddevice


class Microphone(Source):
    """An input device, through PortAudio. Making one finds the device; it records only within `blocks`."""

    can_end = False

    def __init__(self, settings: SourceSettings) -> None:
        self._library = _import_sounddevice()
        self._device = self._find(settings.microphone_device.strip())
        self.name = f"the microphone {self._device['name']!r}"
        self._stream: Any = None
        self._arrivals: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._drops = 0

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _find(self, wanted: str) -> Any:
        try:
            return self._library.query_devices(int(wanted) if wanted.isdecimal() else wanted or None, "input")
        except (ValueError, OverflowError, self._library.PortAudioError):
            inputs = [each for each in self._library.query_devices() if each["max_input_channels"]]
        if not inputs:
            raise UserError("There is no microphone. Connect one, and check that this program may use it.")
        fault = f"{wanted!r} does not name exactly one microphone" if wanted else "No microphone is the default"
        listing = "".join(f"\n  {each['index']}  {each['name']}" for each in inputs)
        raise UserError(f"{fault}. Give one of these numbers as --microphone_device:{listing}")

    def _start(self, sample_rate: int) -> None:
        """Mono at the model's rate if the device offers that, and otherwise in its own form."""
        own_rate, own_channels = int(self._device["default_samplerate"]), self._device["max_input_channels"]
        least = 1 if self.channel is None else own_channels
        for rate, channels in (sample_rate, least), (own_rate, least), (own_rate, own_channels):
            try:
                self._stream = self._library.InputStream(
                    rate, int(rate * _BLOCK_SECONDS), self._device["index"], channels, "float32", callback=self._keep
                )
                self._stream.start()
                return
            except self._library.PortAudioError as error:
                self.close()
                failure = error
        raise UserError(f"Cannot record from {self.name}: {failure}. Another program may be holding it.")

    def _keep(self, frames: np.ndarray, count: int, times: object, status: Any) -> None:
        """PortAudio calls this from its own thread, which must never wait."""
        is_full = self._arrivals.qsize() * _BLOCK_SECONDS >= _MOST_SECONDS_BEHIND
        self._drops += is_full or status.input_overflow
        if not (is_full or self.is_stopped):
            self._arrivals.put(frames.copy())

    def _recorded(self) -> Iterator[np.ndarray]:
        while True:
            # Counting polls, and not the clock, lets the machine sleep and wake.
            for _ in range(int(_SECONDS_TO_NOTICE / _POLL_SECONDS)):
                try:
                    yield self._arrivals.get(timeout=_POLL_SECONDS)
                    break
                except queue.Empty:
                    if self.is_stopped:
                        return
            else:
                raise UserError(f"No more audio comes from {self.name}. Check that it is connected.")

    def _blocks(self, sample_rate: int) -> Iterator[Block]:
        self._start(sample_rate)
        self.has_begun = True
        rate = round(self._stream.samplerate)
        log.info("Listening to %s at %d Hz. Ctrl-C ends it.", self.name, rate)
        blocks_to_notice = blocks_to_report = int(_SECONDS_TO_NOTICE / _BLOCK_SECONDS)
        has_sound = False
        reported_drops = next_report = 0
        for number, samples in enumerate(self._recorded()):
            has_sound = has_sound or bool(samples.any())
            if number == blocks_to_notice and not has_sound:
                log.warning("Only zeros come from %s. It may be muted, or closed to this program.", self.name)
            if self._drops > reported_drops and number >= next_report:
                reported_drops = self._drops
                next_report = number + blocks_to_report
                blocks_to_report *= 2
                log.warning("Audio was dropped, as this program fell behind the microphone. Lower --beam_width.")
            yield Block(samples, rate)


def open_source(name: str, settings: SourceSettings, channel: Optional[int] = None) -> Source:
    """`PIPE` or `MICROPHONE`. Open it before the model, so that a fault shows at once and a pipe is kept empty."""
    for field, flag in settings.declared_flags().items():
        is_for_pipe = field.startswith("raw_")
        if getattr(settings, field) != getattr(SourceSettings, field) and is_for_pipe != (name == PIPE):
            log.warning("--%s has no effect: it is for %s.", flag.name, "a pipe" if is_for_pipe else "a microphone")
    source = Pipe(settings) if name == PIPE else Microphone(settings)
    source.channel = channel
    return source
