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
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Callable, Iterator, List, Optional, TextIO, Tuple

from tqdm import tqdm

log = logging.getLogger(__name__)

RULE = "-" * 80
SECONDS_BETWEEN_LINES = 30
_SETTLING_SECONDS = 15  # the first steps compile code and decode audio
_STDERR = 2
_terminals: List[TextIO] = []  # the real standard error, once for each thread that has silenced it
_terminals_lock = threading.Lock()
_prints_reports = ContextVar("prints_reports", default=True)


def clock_time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Forecast:
    """Says once how long the rest of a run will take, as soon as its pace has settled."""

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
            log.info("At this pace, the rest of the %s takes about %s, until %s.", self._work, span, until)


class Progress:
    """One pass over a set: a bar on a terminal, and a plain line now and then elsewhere.

    It counts audio rather than steps: in order of length, the last steps take many times as long as the first.
    """

    def __init__(self, title: str, audio_seconds: float, shown: bool, dataset: str = "", steps_done: int = 0) -> None:
        self._title, self._total, self._shown, self._dataset = title, max(audio_seconds, 1e-9), shown, dataset
        self._steps, self._done = steps_done, 0.0
        self._loss: Optional[float] = None
        self._started = self._printed = time.monotonic()
        self._bar = None
        if shown and sys.stdout.isatty():
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = _bar(title, self._total, sys.stdout, bar_format=layout)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._shown and error_type is None:
            self._print_line()

    def step(self, audio_seconds: float, mean_loss: Optional[float] = None) -> None:
        self._steps += 1
        self._done += audio_seconds
        self._loss = mean_loss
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
        print(" | ".join(fields), flush=True)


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
        options = {"unit": unit, "unit_scale": unit == "B", "leave": False, "delay": 1, "disable": None}
        with _bar(description, total, terminal, **options) as bar:
            yield bar


@contextmanager
def reports_to_the_logger() -> Iterator[None]:
    """Within this, `say` prints nothing."""
    token = _prints_reports.set(False)
    try:
        yield
    finally:
        _prints_reports.reset(token)


def say(text: str) -> None:
    """Lines of a report, which a command prints as they are, whatever its --log_level."""
    if _prints_reports.get():
        print(text, flush=True)
    elif text != RULE:
        log.info("%s", text)
