"""Standard output and error: log lines in DeepSpeech's form, and what happens when they cannot be written."""

import contextlib
import io
import logging
import os
import sys
from typing import Any, Callable, Iterator, Optional, Set, TextIO

from tqdm import tqdm

LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)


class _Stream:
    """A standard stream that may fail: its reader may leave, its disk fill, or its terminal close.

    `logging` cannot do this job: progress and reports are printed, and it would hide the loss of a result.
    Unless `is_needed`, what cannot be written is dropped. Each write is tried, since a full disk can be emptied.
    """

    def __init__(self, stream: TextIO, name: str, is_needed: bool) -> None:
        self._stream, self._name = stream, name
        self.is_needed = is_needed
        self.failure: Optional[OSError] = None  # the first

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._stream, attribute)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            error.filename = self._name
            is_first = self.failure is None
            self.failure = self.failure or error
            if self.is_needed:
                raise
            if is_first and self is sys.stdout and not isinstance(error, BrokenPipeError):
                print(f"W Cannot write to {self._name}: {error.strerror}. The run goes on.", file=sys.stderr)

    def finish(self) -> None:
        """Python flushes the stream at exit, and would complain and change the exit status if that failed."""
        self.is_needed = False
        self.flush()
        if self.failure:
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def _fill_closed_descriptors() -> None:
    """A number that was closed, as by `>&-`, would go to the next file, and C libraries would log into that."""
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= 2:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:
            setattr(sys, name, open(descriptor, "w", errors="backslashreplace", closefd=False))  # noqa: SIM115


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    """Standard error never stops a command. Standard output does, by an OSError, unless `need_output(False)`."""
    _fill_closed_descriptors()
    start_logging()
    output: Any = _Stream(sys.stdout, "standard output", is_needed=True)
    errors: Any = _Stream(sys.stderr, "standard error", is_needed=False)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            yield
        finally:
            end_logging()
            output.finish()
            errors.finish()


def need_output(is_needed: bool) -> None:
    """Say whether a failure of standard output stops the command from here on, or the text is only dropped."""
    if isinstance(sys.stdout, _Stream):
        sys.stdout.is_needed = is_needed


def prefixed(record: logging.LogRecord) -> str:
    return "\n".join(f"{record.levelname[0]} {line}" for line in record.getMessage().split("\n"))


class PrefixedLines(logging.Handler):
    """On standard output, unless that is kept for a result, each line starting with D, I, W or E."""

    def __init__(self, to_standard_error: bool) -> None:
        super().__init__()
        self._to_standard_error = to_standard_error
        self._said_once: Set[str] = set()
        self.addFilter(self._is_no_repeat)

    def _is_no_repeat(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._said_once
        if getattr(record, "once", False):
            self._said_once.add(record.getMessage())
        return is_new

    def emit(self, record: logging.LogRecord) -> None:
        self.show(prefixed(record), record.levelno >= logging.WARNING)

    def show(self, text: str, is_warning: bool = False) -> None:
        if self._to_standard_error:
            print(text, file=sys.stderr, flush=True)
            return
        # tqdm lifts any progress bar out of the way first.
        tqdm.write(text, file=sys.stdout)
        sys.stdout.flush()
        if is_warning and isinstance(sys.stdout, _Stream) and sys.stdout.failure:
            print(text, file=sys.stderr, flush=True)


def end_logging() -> None:
    for handler in logging.getLogger("deepspeech_training").handlers:
        handler.close()


def start_logging(log_level: int = 1, to_standard_error: bool = False) -> None:
    """Print the package's log records from `--log_level` (0 debug to 3 error) upwards."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A transcript or a path that the terminal's encoding lacks is no reason to lose a run.
        # Windows would write a redirected output in its code page, which lacks most scripts.
        sys.stdout.reconfigure(encoding="utf-8" if os.name == "nt" else None, errors="backslashreplace")
    logger = logging.getLogger("deepspeech_training")
    logger.handlers = [PrefixedLines(to_standard_error)]
    logger.propagate = False
    logger.setLevel(LEVELS[log_level])
