"""Reading the flags of `train`, `evaluate`, `transcribe` and `tune`, and their `--help` and `--helpfull`."""

import os
from typing import Iterator, Mapping, Optional, Sequence

from deepspeech_training.cli.console import start_logging
from deepspeech_training.flags.old import ALIASES, OLD_AUGMENTATION_FLAGS, RETIRED, WITHOUT_EFFECT
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import Command, describe_flag
from deepspeech_training.flags.values import Flags, review
from deepspeech_training.runtime.settings import Flag

_HELP = {"-h": False, "--help": False, "-help": False, "--helpshort": False, "--helpfull": True, "-helpfull": True}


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


def command_flags(argv: Sequence[str], usage: str, command: Command) -> Optional[Flags]:
    """What a command that takes the trainer's flags does first. None if help was asked for, and given."""
    asked = [_HELP[argument] for argument in argv if argument in _HELP]
    if asked:
        print(help_text(usage, command.groups, full=any(asked)))
        return None
    flags = parse_flags(argv, command.table)
    start_logging(flags.log_level)
    if flags.log_level == 0:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    review(flags, command)
    return flags
