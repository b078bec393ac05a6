"""Flags that the Python API takes too, as options of an argparse command. `doctor` must not need this, or NumPy."""

import argparse

from deepspeech_training.flags.parser import flags_from_keywords
from deepspeech_training.flags.table import Groups, by_name, describe_flag
from deepspeech_training.flags.values import Flags


def add_groups(parser: argparse.ArgumentParser, groups: Groups) -> None:
    for title, flags in groups.items():
        add = parser.add_argument_group(title).add_argument
        for flag in flags:
            name, text = f"--{flag.name}", describe_flag(flag).replace("%", "%%")
            if isinstance(flag.default, bool):
                add(name, action="store_true", default=None, help=text)
            elif isinstance(flag.default, (int, float)):
                add(name, type=type(flag.default), metavar="N", help=text)
            else:
                add(name, action="append" if flag.repeats else "store", metavar="X", help=text)


def flags_of(given: argparse.Namespace, groups: Groups) -> Flags:
    table = by_name(groups)
    return flags_from_keywords({name: getattr(given, name, None) for name in table}, table)
