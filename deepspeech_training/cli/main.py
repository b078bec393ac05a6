"""The `deepspeech-training` command: picks a subcommand, and turns errors into exit statuses."""

import atexit
import difflib
import gc
import importlib
import logging
import os
import signal
import sys
from itertools import dropwhile
from typing import Callable, List, NoReturn, Optional

from deepspeech_training import __version__
from deepspeech_training.cli.arguments import HelpShown
from deepspeech_training.cli.console import end_logging, guarded_streams, need_output, start_logging
from deepspeech_training.devices import tensorflow_import
from deepspeech_training.errors import Interrupted, Terminated, UserError, WorkerFailed
from deepspeech_training.flags.values import UsageError
from deepspeech_training.io.storage import end_writing
from deepspeech_training.signals import stopping_as_for_ctrl_c

log = logging.getLogger(__name__)

# Each is a function run_NAME from a command line to an exit status. Its module is imported only when it is asked for.
COMMANDS = {
    "build": "A folder of manifests to a model, a tuned scorer, reports and exports",
    "train": "Train, then test, then export, as the flags ask",
    "evaluate": "WER, CER and loss of a checkpoint or an export",
    "transcribe": "Audio of any length to text, word times or subtitles",
    "search": "Where words are said in recordings, best first",
    "serve": "A model for Vosk's and OpenAI's clients, Home Assistant and a browser",
    "tune": "The best scorer weights, or threshold of phrases, on a dev set",
    "export": "A checkpoint to files for clients, or a .onnx to a wheel or a browser's file",
    "inspect": "What a checkpoint, an export or a scorer is, and what runs it",
    "doctor": "Why the GPU is or is not usable, and the fix",
    "check": "What is wrong with a data set, and its statistics",
    "import": "A public corpus or a folder of recordings to manifests",
    "align": "Long recordings and their running text to clips and a manifest",
    "label": "Untranscribed recordings to clips that a model has labelled",
    "convert": "Between CSV and SDB, with optional augmentation",
    "scorer": "Text to a .scorer",
}
_MODULES = {
    **dict.fromkeys(("train", "evaluate", "transcribe", "serve", "tune", "export"), "trainer_commands"),
    **dict.fromkeys(("check", "import", "align", "label", "search", "scorer"), "data_commands"),
}


def _usage() -> str:
    commands = [f"  {name:<12}{job}" for name, job in COMMANDS.items()]
    return "\n".join(["usage: deepspeech-training COMMAND [--help] ...", "", *commands])


def _dispatch(argv: List[str]) -> Optional[int]:
    argv = list(dropwhile(lambda argument: not argument, argv))  # a script's unset "$1"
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
    if name in ("train", "build"):
        need_output(False)  # Its work is in files, and hours of it must not end with the log's reader or disk.
    module = importlib.import_module(f"deepspeech_training.cli.{_MODULES.get(name, f'{name}_command')}")
    status: Optional[int] = getattr(module, f"run_{name}")(argv[1:])
    return status


def main(argv: Optional[List[str]] = None) -> int:
    """Run one command and return its exit status."""
    atexit.register(gc.freeze)  # or Python ends by searching its libraries for garbage, for a third of a second
    tensorflow_import.freezes_after_import = True
    arguments = sys.argv[1:] if argv is None else argv
    return run_command(lambda: _dispatch(arguments))


def run_command(command: Callable[[], Optional[int]]) -> int:
    """The exit status of a command or a script, whose errors and signals end it with one line and no debris."""
    with guarded_streams():
        try:
            return _run_until_stopped(command)
        except HelpShown:
            return 0
        except UsageError as error:  # Status 1 is an answer in `check`, `inspect`, `doctor` and compare_samples.py.
            start_logging(to_standard_error=True)
            log.error("%s", error)
            return 2
        except UserError as error:
            log.error("%s", error)
        except BrokenPipeError:
            pass  # The reader has gone, as with `| head`.
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error)
        except Interrupted as interruption:
            log.warning("Stopped by %s.", signal.Signals(interruption.signal_number).name)
            _exit_at_once(128 + interruption.signal_number)
        except WorkerFailed as failure:
            log.error("%s", failure)
            _exit_at_once(1)
        except Terminated as termination:
            log.warning("Stopped by %s.", signal.Signals(termination.signal_number).name)
            return 128 + termination.signal_number
        except KeyboardInterrupt:
            log.error("Interrupted.")
            return 128 + signal.SIGINT
        return 1


def _run_until_stopped(command: Callable[[], Optional[int]]) -> int:
    try:
        with stopping_as_for_ctrl_c():
            status = command() or 0  # a script that returns has succeeded
            sys.stdout.flush()
        return status
    except BaseException:
        atexit.register(end_writing)  # A pool's threads may be writing still, and Python does not wait for them all.
        raise
    finally:
        need_output(False)  # so that the last line can go to standard error


def _exit_at_once(status: int) -> NoReturn:
    """A normal exit would wait for an abandoned step, or for an exchange with a lost worker that never ends."""
    end_logging()
    end_writing()
    os._exit(status)
