"""Printing live speech: what `transcribe` and a package's command line do with a pipe or a microphone."""

import contextlib
import json
import logging
import shutil
import signal
import sys
import time
import unicodedata
from dataclasses import dataclass
from typing import Callable, Iterator, Optional

from ..base.settings import Settings, given_or, setting
from ..base.signals import stop_signals
from ..recognizer import Recognizer
from ..transcripts import Segment
from .endpointing import EndpointSettings
from .sources import Source
from .stream import LiveStream

log = logging.getLogger(__name__)

_ECHO_SECONDS = 1  # `timeout` and other wrappers pass on a signal that has reached this process already


@dataclass(frozen=True)
class DisplaySettings(Settings):
    """What is shown of an utterance before it ends."""

    GROUP = "Live speech"

    partial_text: Optional[bool] = setting(
        None, "show the utterance in hand as it grows; by default only on a terminal", shown=False
    )


class Display:
    """Standard output, which gets each utterance as `render` writes it, and the partial text in between.

    That goes to standard error, where a terminal shows it on one changing line, or else among JSON lines.
    """

    def __init__(self, render: Callable[[Segment], str], settings: DisplaySettings, is_json_lines: bool) -> None:
        self._render = render
        self._is_json_lines = is_json_lines and bool(settings.partial_text)
        self.shows_partials = given_or(settings.partial_text, sys.stdout.isatty() and sys.stderr.isatty())
        self._partial = ""
        self._columns_used = 0
        if not sys.stdout.isatty() and hasattr(sys.stdout, "reconfigure"):
            # A program reads it, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    def utterance(self, segment: Segment) -> None:
        self.erase_partial()
        print(self._render(segment), end="", flush=True)

    def partial(self, segment: Segment) -> None:
        if segment.text == self._partial:
            return
        self._partial = segment.text
        if self._is_json_lines:
            print(json.dumps({"partial": segment.text}, ensure_ascii=False), flush=True)
        elif sys.stderr.isatty():
            self._overwrite_line(segment.text)
        elif segment.text:
            print(f"... {segment.text}", file=sys.stderr, flush=True)

    def erase_partial(self) -> None:
        self._partial = ""
        if self._columns_used:
            self._overwrite_line("")

    def _overwrite_line(self, text: str) -> None:
        """With as much of its end as fits, since a line that has wrapped cannot be written over."""
        widths = [2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text]
        room = shutil.get_terminal_size().columns - 1
        used = sum(widths)
        first = 0
        while first < len(text) and used > room:
            used -= widths[first]
            first += 1
        print(f"\r{text[first:]}{' ' * (min(self._columns_used, room) - used)}\r", end="", file=sys.stderr, flush=True)
        self._columns_used = used


class StopSignals(contextlib.ExitStack):
    """A context in which Ctrl-C, SIGTERM or SIGHUP ends the source, so that the audio in hand is still transcribed.

    If there is none yet, or the signal comes again, the program ends at once.
    """

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._first_time = 0.0
        self.received = 0

    def __enter__(self) -> "StopSignals":
        for number in stop_signals():
            earlier = signal.signal(number, self._stop)
            self.callback(signal.signal, number, earlier or signal.SIG_DFL)
        return self

    def _stop(self, number: int, frame: object) -> None:
        if not self._source.has_begun or (self.received and time.monotonic() > self._first_time + _ECHO_SECONDS):
            self.received = number
            raise KeyboardInterrupt
        if not self.received:
            self.received = number
            self._first_time = time.monotonic()
            self._source.stop()


def _utterances(source: Source, stream: LiveStream, sample_rate: int, display: Display) -> Iterator[Segment]:
    try:
        for samples in source.blocks(sample_rate):
            for start in range(0, len(samples), stream.step_samples):
                yield from stream.feed(samples[start : start + stream.step_samples])
                if display.shows_partials:
                    display.partial(stream.partial())
    except Exception:
        yield from stream.finish()  # What was transcribed before a fault is still given.
        raise
    yield from stream.finish()


def transcribe_live(
    source: Source,
    load: Callable[[], Recognizer],
    endpointing: EndpointSettings,
    display: Display,
    keep: Callable[[Segment], None] = lambda segment: None,
) -> int:
    """Show each utterance, after `keep` has had it, until the source ends. Returns the exit status.

    A signal is the usual end of a microphone. It leaves part of a pipe unread, so there the status tells of it.
    """
    has_words = False
    with StopSignals(source) as signals, contextlib.suppress(KeyboardInterrupt), load() as recognizer:
        recognizer.warm_up()
        signals.callback(display.erase_partial)
        for segment in _utterances(source, recognizer.listen(None, endpointing), recognizer.sample_rate, display):
            has_words = True
            try:
                keep(segment)
            finally:
                display.utterance(segment)
        if not has_words:
            log.warning("No words were heard from %s.", source.name)
        if not source.can_end:
            return 0
    return 128 + signals.received if signals.received else 0
