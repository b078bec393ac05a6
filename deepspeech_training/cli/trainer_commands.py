"""The commands that take the trainer's flags: `train`, `evaluate`, `transcribe` and `tune`, and their help.

A job that is slow to import is imported only when there is work for it, so that help and a typo answer at once.
"""

import ctypes
import logging
import os
import platform
import sys
from typing import Callable, Iterator, List, Mapping, Optional, Sequence

from deepspeech_training.cli.console import need_output, start_logging
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.flags import table, wiring
from deepspeech_training.flags.old import ALIASES, OLD_AUGMENTATION_FLAGS, RETIRED, WITHOUT_EFFECT
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import Command, describe_flag
from deepspeech_training.flags.values import Flags, review
from deepspeech_training.jobs.listen import ListeningSettings, listen
from deepspeech_training.jobs.transcribe import TranscriptionSettings, transcribe_files
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.endpointing import EndpointSettings
from deepspeech_training.runtime.live_command import DisplaySettings
from deepspeech_training.runtime.live_sources import MICROPHONE, SourceSettings
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.runtime.settings import Flag
from deepspeech_training.transcription.settings import FileSettings, is_live_source

log = logging.getLogger(__name__)

_TRAIN_USAGE = """usage: python DeepSpeech.py FLAGS    (or: deepspeech-training train FLAGS)
Trains if there are --train_files, then tests if there are --test_files, then exports if there is an --export_dir."""
_EVALUATE_USAGE = """\
usage: python evaluate.py --checkpoint_dir DIR --test_files FILES    (or: deepspeech-training evaluate ...)
Reports the WER, CER and loss of a checkpoint or an export, and where its errors lie."""
_TRANSCRIBE_USAGE = """\
usage: python transcribe.py --checkpoint_dir DIR --src AUDIO    (or: deepspeech-training transcribe ...)
Cuts audio of any length at its silences, and writes its text, word times, subtitles or a draft to correct.
With an .eaf or a .TextGrid as --src, it fills the empty annotations, in a copy.
With --src - (a pipe) or --src microphone, it prints each utterance as it ends."""
_TUNE_USAGE = """usage: python lm_optimizer.py --checkpoint_dir DIR --scorer_path FILE --dev_files FILES
    (or: deepspeech-training tune ...)
Finds the weights with which a scorer makes the fewest errors on a dev set."""
_HELP = {"-h": False, "--help": False, "-help": False, "--helpshort": False, "--helpfull": True, "-helpfull": True}
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def _line(name: str, text: str) -> str:
    return f"  --{name:<27} {text}"


def _old_flags() -> Iterator[str]:
    yield "\nFlags of older releases and of Coqui STT:"
    yield from (_line(old, f"the same as --{new}") for old, new in ALIASES.items())
    yield _line("shuffle_batches", "false is --batch_order sorted")
    yield from (_line(name, "becomes part of an --augment") for name in OLD_AUGMENTATION_FLAGS)
    yield from (_line(name, f"no effect: {why}") for name, (_, why) in WITHOUT_EFFECT.items())
    yield from (_line(name, f"retired. {advice}") for name, (_, advice) in RETIRED.items())


def help_text(usage: str, groups: Mapping[str, Sequence[Flag]], full: bool) -> str:
    lines = [usage]
    for title, flags in groups.items():
        shown = [flag for flag in flags if full or flag.common]
        if shown:
            lines += [f"\n{title}:", *(_line(flag.name, describe_flag(flag)) for flag in shown)]
    lines += _old_flags() if full else []
    lines.append("\nA switch is --name, --noname or --name true|false. --flagfile FILE reads a flag from each line.")
    return "\n".join(lines if full else [*lines, "--helpfull lists every flag."])


def asks_for_help(argv: Sequence[str]) -> bool:
    return any(argument in _HELP for argument in argv)


def asks_for_full_help(argv: Sequence[str]) -> bool:
    return any(_HELP.get(argument) for argument in argv)


def without_help(argv: Sequence[str]) -> List[str]:
    return [argument for argument in argv if argument not in _HELP]


def accept(flags: Flags, command: Command) -> None:
    """Once the log is set up."""
    if flags.log_level == 0:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    review(flags, command)


def command_flags(argv: Sequence[str], usage: str, command: Command) -> Optional[Flags]:
    """What a command that takes the trainer's flags does first. None if help was asked for, and given."""
    if asks_for_help(argv):
        print(help_text(usage, command.groups, asks_for_full_help(argv)))
        return None
    takes_source = "src" in command.table
    if takes_source and any(is_live_source(argument.rpartition("=")[2]) for argument in argv):
        start_logging(to_standard_error=True)  # The reader of a live transcript would swallow a mistake in the flags.
    flags = parse_flags(argv, command.table)
    start_logging(flags.log_level, to_standard_error=takes_source and is_live_source(flags.src))
    accept(flags, command)
    return flags


def _reading_flags(usage: str, command: Command) -> Callable[[Callable[[Flags], int]], Callable[[List[str]], int]]:
    """Turns a function of flags into a command, which takes a command line."""

    def decorate(run: Callable[[Flags], int]) -> Callable[[List[str]], int]:
        def main(argv: List[str]) -> int:
            flags = command_flags(argv, usage, command)
            return 0 if flags is None else run(flags)

        return main

    return decorate


def keep_freed_memory() -> None:
    """TensorFlow 1.15 hands every large tensor back to the system, and each step pays for its pages again.

    This has glibc keep them, which takes its main heap. It cannot be undone, so it is for a command and not the API.
    """
    if sys.version_info < (3, 8) and platform.libc_ver()[0] == "glibc":
        for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1):
            ctypes.CDLL(None).mallopt(option, value)


@_reading_flags(_TRAIN_USAGE, table.TRAINING)
def train(flags: Flags) -> int:
    need_output(not (flags.train_files or flags.export_dir))  # or else what is printed is the whole result
    if flags.train_files:
        keep_freed_memory()
    from deepspeech_training.jobs.train import run_job, write_training_graph

    if flags.write_graph:
        step = wiring.step_settings(flags)
        write_training_graph(flags.write_graph, wiring.model_request(flags), step, wiring.compute_settings(flags))
    elif flags.train_files or flags.test_files or flags.export_dir or flags.one_shot_infer:
        transcript = run_job(wiring.job_from_flags(flags)).transcript
        if transcript is not None:
            print(transcript)
    else:
        log.warning("There is nothing to do. Give --train_files, --test_files or --export_dir; --help says more.")
    return 0


@_reading_flags(_EVALUATE_USAGE, table.EVALUATING)
def evaluate(flags: Flags) -> int:
    if not flags.test_files:
        raise UserError("There is nothing to test. Give --test_files, and the model as --checkpoint_dir or --model.")
    from deepspeech_training.jobs.train import run_job

    run_job(wiring.job_from_flags(flags))
    return 0


def transcription_settings(flags: Flags) -> TranscriptionSettings:
    return TranscriptionSettings(
        files=flags.make(FileSettings),
        model=wiring.model_source(flags),
        decoder=flags.make(DecoderSettings),
        cutting=flags.make(CuttingSettings),
        show_progress=flags.make(table.Shorthands).show_progressbar,
    )


def _warn_of_the_other_kind(flags: Flags, is_live: bool) -> None:
    for_recordings = ["recursive", "resume", "tier", "tier_source", "recording"]
    for_recordings += [flag.name for flag in CuttingSettings.declared_flags().values()]
    idle = for_recordings if is_live else table.by_name(table.LIVE_GROUPS)
    for name in flags.changed():
        if name in idle:
            log.warning("--%s has no effect: it is for %s.", name, "recordings" if is_live else "live audio")


@_reading_flags(_TRANSCRIBE_USAGE, table.TRANSCRIBING)
def transcribe(flags: Flags) -> int:
    if not flags.src:
        raise UserError(
            "There is nothing to transcribe. Give an audio file, a folder, a .catalog, - or microphone as --src."
        )
    for flag in table.OUTLIERS:
        if flag.name in flags.changed():
            log.warning("--%s has %s.", flag.name, flag.help)
    settings = transcription_settings(flags)
    _warn_of_the_other_kind(flags, settings.files.is_live)
    if settings.files.is_live:
        need_output(not settings.files.destination)  # The file goes on when the reader leaves.
        live = ListeningSettings(flags.make(SourceSettings), flags.make(EndpointSettings), flags.make(DisplaySettings))
        return listen(settings, live)
    if flags.src == MICROPHONE:
        log.warning("%s is a file or a folder here, so that is transcribed. To listen, run this elsewhere.", MICROPHONE)
    result = transcribe_files(settings)
    if result.unreadable and result.written:
        log.error("%d of the recordings could not be read; the others are transcribed.", len(result.unreadable))
    return 1 if result.unreadable else 0


@_reading_flags(_TUNE_USAGE, table.TUNING)
def tune(flags: Flags) -> int:
    if not (flags.dev_files or flags.test_files):
        raise UserError("There is nothing to tune on. Give a dev set as --dev_files.")
    if flags.dev_files and flags.test_files:
        log.warning("--test_files has no effect: tuning uses --dev_files, so that the test stays fair.")
    flags.given["test_files"] = flags.dev_files or flags.test_files
    from deepspeech_training.jobs.tune import ScorerTuning, tune_scorer

    sets = wiring.evaluation_settings(flags, wiring.check_settings(flags))
    search = flags.make(TuningSettings)
    result = tune_scorer(ScorerTuning(wiring.model_source(flags), sets, search, flags.write_scorer, flags.dev_augment))
    best = result.tuning.best
    print(f"Best params: lm_alpha={best.alpha} and lm_beta={best.beta} with WER={result.error_rate}")
    return 0
