"""What `build` shows: headlines, warnings and one progress bar, while its whole log goes to a file."""

import contextlib
import datetime
import io
import logging
import traceback
from typing import Iterator, Optional, Sequence, Set, TextIO

from deepspeech_training import __version__
from deepspeech_training.cli.console import LEVELS, PrefixedLines, prefixed
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import brief_progress
from deepspeech_training.runtime.base.files import shell_quote

_RESULTS = ("Test on ", "Best params: ")  # how the reports begin whose first line is shown


class BuildConsole(PrefixedLines):
    """The handler of a build's log. It holds the lines back from the file until the build has OUTPUT to itself."""

    def __init__(self, arguments: Sequence[str], log_level: Optional[int]) -> None:
        super().__init__(to_standard_error=False)
        self._shows_all = log_level in (0, 1)
        self._least = LEVELS[1 if log_level is None else log_level]
        self._shown: Set[str] = set()
        self._path = ""
        self._has_failed = False
        self._held = io.StringIO()
        self._file: TextIO = self._held
        words = " ".join(map(shell_quote, arguments))
        self.record(f"# {datetime.datetime.now():%Y-%m-%d %H:%M:%S}, version {__version__}: build {words}")

    def open_file(self, path: str) -> None:
        try:
            self._file = open(path, "a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
        except OSError as error:
            raise UserError(f"Cannot write to {path}: {error.strerror}. Name another OUTPUT.") from None
        self._path = path
        self.record(self._held.getvalue().rstrip("\n"))

    def record(self, text: str) -> None:
        """A log is never worth a run. Each write is tried, since a full disk can be emptied."""
        try:
            print(text, file=self._file, flush=True)
        except OSError as error:
            if not self._has_failed:
                self.show(f"W Cannot write to {self._path}: {error.strerror}. The run goes on.", is_warning=True)
            self._has_failed = True

    def emit(self, record: logging.LogRecord) -> None:
        is_report = getattr(record, "is_report", False)
        text = record.getMessage() if is_report else prefixed(record)
        self.record(text)
        is_warning = record.levelno >= logging.WARNING
        if self._shows_all:
            self.show(text, is_warning)
        elif is_report:
            if text.startswith(_RESULTS):
                self.show(text.partition("\n")[0])
        elif record.levelno >= self._least and (is_warning or getattr(record, "is_headline", False)):
            if text not in self._shown:  # Several stages read the same sets, and say the same of them.
                self.show(text, is_warning)
            self._shown.add(text)

    def close(self) -> None:
        if self._path:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = self._held
            self.show(f"The full log is in {self._path}")
            self._path = ""  # `logging` closes its handlers again at exit.


@contextlib.contextmanager
def build_console(arguments: Sequence[str], log_level: Optional[int]) -> Iterator[BuildConsole]:
    """The handler stays until the command ends, so that it gets any error and can name the file after it."""
    console, logger = BuildConsole(arguments, log_level), logging.getLogger("deepspeech_training")
    logger.handlers = [console]
    logger.setLevel(logging.DEBUG if log_level == 0 else logging.INFO)
    try:
        with brief_progress():
            yield console
    except Exception as error:
        if not isinstance(error, UserError):
            console.record(traceback.format_exc())
        raise
