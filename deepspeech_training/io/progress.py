"""All that is shown besides the log: progress, and the lines of reports."""

import datetime
import io
import logging
import math
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Callable, Iterable, Iterator, List, Optional, TextIO, Tuple

from tqdm import tqdm

log = logging.getLogger(__name__)

RULE = "-" * 80
HEADLINE = {"is_headline": True}  # as a log line's `extra`: `build` shows this one on the console too
SECONDS_BETWEEN_LINES = 30
_SETTLING_SECONDS = 15  # the first steps compile code and decode audio
_STDERR = 2
_terminals: List[TextIO] = []  # the real standard error, once for each thread that has silenced it
_terminals_lock = threading.Lock()
_prints_reports = ContextVar("prints_reports", default=True)
_is_brief = ContextVar("is_brief", default=False)
_is_hidden = ContextVar("is_hidden", default=False)
_has_overview = ContextVar("has_overview", default=False)


def clock_time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def some_of(names: Iterable[str], most: int = 5) -> str:
    """The first few, for a message."""
    listed = list(names)
    return ", ".join(listed[:most]) + f" and {len(listed) - most} more" * (len(listed) > most)


class Forecast:
    """Says once how long the rest of a run will take, as soon as its speed has settled."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, work: str = "training") -> None:
        self._clock = clock
        self._work = work
        self._started: Optional[float] = None
        self._settled: Optional[Tuple[float, float]] = None  # the time then, and the work that was left
        self._has_spoken = False

    def note(self, work_left: float) -> None:
        """After each step. The work may be in any unit."""
        now = self._clock()
        self._started = now if self._started is None else self._started
        if self._has_spoken or now - self._started < _SETTLING_SECONDS:
            return
        self._settled = self._settled or (now, work_left)
        seconds, work = now - self._settled[0], self._settled[1] - work_left
        if seconds >= _SETTLING_SECONDS and work > 0:
            self._has_spoken = True
            minutes = math.ceil(work_left * seconds / work / 60)
            span = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"
            end = datetime.datetime.now() + datetime.timedelta(minutes=minutes)
            until = f"{end:%Y-%m-%d %H:%M}"
            log.info("At this speed, the rest of the %s takes about %s, until %s.", self._work, span, until)


class Overview:
    """Under `brief_progress`, the one bar of a terminal; elsewhere, a line after half a minute and for each tenth.

    Only the outermost shows. One that is not the main work leaves no bar behind, and has no lines if it is quick.
    """

    def __init__(self, title: str, shown: bool, is_main: bool = False, clock: Callable[[], float] = time.monotonic):
        self._title, self._shown, self._is_main, self._clock = title, shown, is_main, clock
        self._exit = ExitStack()
        self._is_open = False
        self._bar: Optional[tqdm] = None
        self._first: Optional[Tuple[float, float]] = None  # the time of the first step's end, and how far that came
        self._printed: Optional[Tuple[float, float]] = None  # the same of the last line
        self._text = ""

    def __enter__(self) -> "Overview":
        self._is_open = self._shown and _is_brief.get() and not _has_overview.get()
        if self._is_open:
            self._exit.callback(_has_overview.reset, _has_overview.set(True))
            if sys.stdout.isatty():
                layout = "{percentage:3.0f}%|{bar:10}| {desc}"
                bar = _bar(self._title, 1, sys.stdout, bar_format=layout, leave=self._is_main, miniters=0)
                self._bar = self._exit.enter_context(bar)
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self._exit.close()
        if self._is_main and self._text and self._bar is None and error_type is None:
            print(self._text, flush=True)

    def show(self, done: float, place: str = "", figure: str = "") -> None:
        """`done` is a fraction of the whole. The first step does not count towards the speed, since it compiles."""
        if not self._is_open:
            return
        now = self._clock()
        self._first = self._first or (now, done)
        seconds, progress = now - self._first[0], done - self._first[1]
        left = f"{clock_time(seconds * (1 - done) / progress)} left" if progress > 0 and done < 1 else ""
        details = [part for part in (place, left, figure) if part]
        if self._bar is not None:
            self._bar.set_description_str(", ".join(details if place else [self._title, *details]), refresh=False)
            self._bar.update(min(done, 1) - self._bar.n)
            return
        self._text = ", ".join([f"{self._title}: {math.floor(100 * done)}%", *details])
        then, done_then = self._printed or self._first
        has_waited, is_next_tenth = now - then >= SECONDS_BETWEEN_LINES, int(10 * done) > int(10 * done_then)
        if done < 1 and (has_waited and not self._printed or is_next_tenth and (has_waited or self._is_main)):
            self._printed = now, done
            print(self._text, flush=True)


class Progress:
    """One pass over a set: a bar on a terminal, and a plain line now and then elsewhere.

    It counts audio rather than steps: in order of length, the last steps take many times as long as the first.
    """

    def __init__(self, title: str, audio_seconds: float, shown: bool, dataset: str = "", steps_done: int = 0) -> None:
        shown = shown and not _is_hidden.get()
        self._title, self._total, self._shown, self._dataset = title, max(audio_seconds, 1e-9), shown, dataset
        self._steps, self._done = steps_done, 0.0
        self._loss: Optional[float] = None
        self._started = self._printed = time.monotonic()
        self._bar = None
        self._overview = Overview(title, shown)
        if shown and sys.stdout.isatty() and not _is_brief.get():
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = _bar(title, self._total, sys.stdout, bar_format=layout)

    def __enter__(self) -> "Progress":
        self._overview.__enter__()
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self._overview.__exit__(error_type)
        if self._bar is not None:
            self._bar.close()
        elif self._shown and error_type is None:
            self._print_line()

    def step(self, audio_seconds: float, mean_loss: Optional[float] = None) -> None:
        self._steps += 1
        self._done += audio_seconds
        self._loss = mean_loss
        self._overview.show(self._done / self._total)
        if self._bar is not None:
            loss = "" if mean_loss is None else f"loss {mean_loss:.3f}, "
            self._bar.set_postfix_str(f"{loss}{self._speed():.0f} audio-s/s", refresh=False)
            self._bar.update(min(audio_seconds, self._total - self._bar.n))
        elif self._shown and time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._print_line()

    def _speed(self) -> float:
        return self._done / max(time.monotonic() - self._started, 1e-9)

    def _print_line(self) -> None:
        self._printed = time.monotonic()
        fields = [self._title, f"Elapsed Time: {clock_time(self._printed - self._started)}", f"Steps: {self._steps}"]
        if self._loss is not None:
            fields.append(f"Loss: {self._loss:.6f}")
        left = max(0.0, self._total - self._done) / self._speed() if self._done else 0
        fields += [f"Left: {clock_time(left)}", f"{self._speed():.1f} audio-s/s"]
        if self._dataset:
            fields.append(f"Dataset: {self._dataset}")
        _print(" | ".join(fields))


@contextmanager
def silenced_standard_error() -> Iterator[TextIO]:
    """Drop what C libraries write there, for as long as any thread is in this. Gives a stream that still reaches it."""
    if sys.stderr is None:  # Started with it closed, so its number may be some other file's.
        yield io.StringIO()
        return
    with _terminals_lock, open(os.devnull, "w") as nowhere:
        sys.stderr.flush()
        real = os.dup(_terminals[0].fileno() if _terminals else _STDERR)
        terminal = open(real, "w", encoding=sys.stderr.encoding)  # noqa: SIM115
        _terminals.append(terminal)
        os.dup2(nowhere.fileno(), _STDERR)
    try:
        yield terminal
    finally:
        with _terminals_lock, suppress(OSError), terminal:  # The terminal may have closed. tqdm allows for that too.
            _terminals.remove(terminal)
            if not _terminals:
                os.dup2(real, _STDERR)


def _bar(title: str, total: Optional[float], file: TextIO, **options: Any) -> tqdm:
    """Every bar is made here. A container's terminal may report no size, and tqdm would then draw nothing."""
    columns, lines = shutil.get_terminal_size()
    return tqdm(desc=title, total=total, file=file, ncols=(columns or 80) - 1, nrows=lines or 24, **options)


@contextmanager
def counting(description: str, total: Optional[int], unit: str = "clip") -> Iterator[tqdm]:
    """A bar for files or bytes, which shows on a terminal if the work lasts, and has standard error to itself.

    The MP3 decoder writes there about every damaged frame, and libsndfile has no switch for it. Its lines name no
    file, and the finding that follows does.
    """
    with silenced_standard_error() as terminal:
        options = {
            "unit": unit,
            "unit_scale": unit == "B",
            "leave": False,
            "delay": 1,
            "disable": _is_hidden.get() or None,
        }
        with _bar(description, total, terminal, **options) as bar:
            yield bar


@contextmanager
def reports_to_the_logger(show_progress: bool = True) -> Iterator[None]:
    """Within this, `say` prints nothing."""
    token, hidden = _prints_reports.set(False), _is_hidden.set(not show_progress)
    try:
        yield
    finally:
        _prints_reports.reset(token)
        _is_hidden.reset(hidden)


@contextmanager
def brief_progress() -> Iterator[None]:
    """Within this, an `Overview` is all the progress that shows. Reports and the lines of passes go to the logger."""
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


def _print(text: str) -> None:
    if _is_brief.get():
        log.info("%s", text, extra={"is_report": True})
    else:
        print(text, flush=True)


def say(text: str) -> None:
    """Lines of a report, which a command prints as they are, whatever its --log_level."""
    if _prints_reports.get():
        _print(text)
    elif text != RULE:
        log.info("%s", text)
