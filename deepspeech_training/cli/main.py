"""The `deepspeech-training` command: picks a subcommand, and turns errors into exit statuses."""

import atexit
import difflib
import gc
import importlib
import logging
import os
import signal
import sys
from typing import List, Optional

from deepspeech_training import __version__
from deepspeech_training.cli.console import start_logging
from deepspeech_training.errors import Interrupted, UserError, WorkerFailed

log = logging.getLogger(__name__)

# Each is a module of this package with `main(argv) -> int`, imported only when it is asked for.
COMMANDS = {
    "train": "Train, then test, then export, as the flags ask",
    "evaluate": "WER, CER and loss of a checkpoint or an export",
    "transcribe": "Audio of any length to text, word times or subtitles",
    "tune": "The best scorer weights on a dev set",
    "inspect": "What a checkpoint is, and what loading it does",
    "doctor": "Why the GPU is or is not usable, and the fix",
    "check": "What is wrong with a data set, and its statistics",
    "import": "A public corpus or a folder of recordings to manifests",
    "convert": "Between CSV and SDB, with optional augmentation",
    "scorer": "Text to a .scorer",
}


def _usage() -> str:
    commands = [f"  {name:<12}{job}" for name, job in COMMANDS.items()]
    return "\n".join(["usage: deepspeech-training COMMAND [--help] ...", "", *commands])


def _dispatch(argv: List[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if argv[0] == "--version":
        print(__version__)
        return 0
    name = argv[0]
    if name.startswith("-"):
        name, argv = "train", ["train", *argv]
    if name not in COMMANDS:
        guess = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, COMMANDS, 1))
        raise UserError(f"There is no command {name!r}.{guess}\n{_usage()}")
    command = importlib.import_module(f"deepspeech_training.cli.{name}_command")
    status: int = command.main(argv[1:])
    return status


def main(argv: Optional[List[str]] = None) -> int:
    """Run one command and return its exit status."""
    start_logging()
    atexit.register(gc.freeze)  # or Python ends by searching its libraries for garbage, for a third of a second
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        log.error("%s", error)
    except BrokenPipeError:
        # The reader has gone, as with `| head`; keep Python from complaining as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error)
    except Interrupted as interruption:
        log.warning("Stopped by %s.", signal.Signals(interruption.signal_number).name)
        # An abandoned step may still be computing, and a normal exit would wait for it.
        os._exit(128 + interruption.signal_number)
    except WorkerFailed as failure:
        log.error("%s", failure)
        os._exit(1)  # as above, and an exchange with that worker may never end
    except KeyboardInterrupt:
        log.error("Interrupted.")
        return 128 + signal.SIGINT
    return 1
