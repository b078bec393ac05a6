"""Settings as the flags of a command line that argparse reads, where the trainer's own parser is not at hand."""

import argparse
from typing import Type, TypeVar

from .settings import Settings

_Settings = TypeVar("_Settings", bound=Settings)


def add_flags(parser: argparse.ArgumentParser, *kinds: Type[Settings]) -> None:
    """A flag for each setting. A switch has `--name` and `--noname`, as in the trainer."""
    for flag in (flag for kind in kinds for flag in kind.declared_flags().values()):
        text = flag.help + (f" ({', '.join(flag.choices)})" if flag.choices else "")
        text = (f"{text} [{flag.default}]" if flag.default else text).replace("%", "%%")
        if isinstance(flag.default, bool):
            parser.add_argument(f"--{flag.name}", action="store_true", default=None, help=text)
            parser.add_argument(f"--no{flag.name}", action="store_false", default=None, dest=flag.name, help="or not")
        else:
            convert = type(flag.default) if isinstance(flag.default, (int, float)) else str
            parser.add_argument(f"--{flag.name}", type=convert, metavar="X" if convert is str else "N", help=text)


def settings_from(arguments: argparse.Namespace, kind: Type[_Settings]) -> _Settings:
    """Raises UserError if a value is out of range."""
    values = {name: getattr(arguments, flag.name, None) for name, flag in kind.declared_flags().items()}
    return kind(**{name: value for name, value in values.items() if value is not None})
