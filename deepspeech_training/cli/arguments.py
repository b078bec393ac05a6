"""What every command does first: it shows its help, or reads its flags and warns of those that have no effect."""

import os
from typing import Sequence

from deepspeech_training.cli.console import start_logging
from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.parser import parse_command_line
from deepspeech_training.flags.review import review
from deepspeech_training.flags.values import Flags, UsageError

# Each with whether it asks for every flag.
HELP_FLAGS = {"-h": False, "--help": False, "-help": False, "--helpshort": False, "--helpfull": True, "-helpfull": True}


class HelpShown(Exception):
    """Ends a command that was asked only for its help."""


def parse(argv: Sequence[str], command: Command) -> Flags:
    if HELP_FLAGS.keys() & argv:
        print("\n".join(command.help_lines(full=any(map(HELP_FLAGS.get, argv)))), flush=True)
        raise HelpShown
    try:
        return parse_command_line(argv, command)
    except UsageError as error:
        if command.is_tool:
            raise
        raise UserError(str(error)) from None  # The trainer ends every mistake with status 1, as DeepSpeech does.


def accept(flags: Flags, command: Command) -> None:
    """Once the log is set up."""
    if flags.given.get("log_level") == 0:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    review(flags, command)


def read_flags(argv: Sequence[str], command: Command) -> Flags:
    flags = parse(argv, command)
    if "log_level" in flags.given:
        start_logging(flags.log_level)
    accept(flags, command)
    return flags
