"""Timing commands from outside: whole, or between two of the lines that they print. It needs no package."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, List, NamedTuple, Sequence, Tuple

ROOT = Path(__file__).resolve().parent.parent
MAIN = ("-c", "import sys; from deepspeech_training.cli.main import main; sys.exit(main())")  # deepspeech-training
_STEPS = re.compile(r"Steps: (\d+)")

Command = Callable[[Path], Sequence[object]]  # from an empty scratch folder to the arguments
Watcher = Callable[[str, int], bool]  # from a line and the process's number to whether it has run for long enough


class Failure(SystemExit):
    """A timed command went wrong. Unless it is caught, the benchmark ends with its message."""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, of the largest single process
    output: str


def timed(command: Command, watch: Watcher = lambda line, pid: False, fails: bool = False) -> Run:
    """One run, in a home of its own so that it starts from no checkpoint. It is killed once `watch` has seen enough."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [str(argument) for argument in command(Path(scratch))]
        variables = {**os.environ, "XDG_DATA_HOME": scratch, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        lines, enough, started = [], False, time.perf_counter()
        with subprocess.Popen(
            arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                for line in process.stdout:
                    lines.append(line)
                    enough = watch(line, process.pid)
                    if enough:
                        os.killpg(process.pid, signal.SIGKILL)
                        break
                _, ending, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - started
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # Coqui's pool of workers can outlive it
    if not enough and bool(ending) != fails:
        raise Failure(f"{' '.join(arguments)} {'did not fail' if fails else 'failed'}:\n{''.join(lines)[-3000:]}")
    return Run(seconds, usage.ru_maxrss * 1024, "".join(lines))


def steady_rate(command: Command, audio_seconds: Sequence[float], last_step: int) -> Tuple[float, Run]:
    """Audio-seconds per second from the end of a trainer's first step to the end of `last_step`, where it is killed.

    The trainer prints "Steps: N" after each step, and `audio_seconds` has the audio in each.
    """
    ends: List[Tuple[int, float]] = []

    def watch(line: str, pid: int) -> bool:
        found = _STEPS.search(line)
        if found and int(found[1]) > (ends[-1][0] if ends else 0):
            ends.append((int(found[1]), time.perf_counter()))
        return len(ends) > 1 and ends[-1][0] >= last_step

    run = timed(command, watch)
    if len(ends) < 2:
        raise Failure(f"Too few steps were reported to time them:\n{run.output[-3000:]}")
    # These are 1 and `last_step`, unless steps take under 0.1 s and Coqui leaves some lines out.
    (first, started), (last, finished) = ends[0], ends[-1]
    return sum(audio_seconds[first:last]) / (finished - started), run


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, with the first row for its heading."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|", flush=True)
