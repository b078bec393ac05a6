"""The parser of the commands that use argparse, and the empty arguments that people's scripts put in a command line."""

import argparse
from itertools import dropwhile
from typing import List, Sequence

from deepspeech_training.flags.parser import flags_from_keywords
from deepspeech_training.flags.table import Groups, by_name, describe_flag
from deepspeech_training.flags.values import Flags


def without_leading_empties(argv: Sequence[str]) -> List[str]:
    """No option comes before these, so none of them is a value."""
    return list(dropwhile(lambda argument: not argument, argv))


class Parser(argparse.ArgumentParser):
    """Leaves out the empty arguments that a script's unset "$6" becomes. One that is an option's value stays."""

    def read(self, argv: Sequence[str], intermixed: bool = False) -> argparse.Namespace:
        words = [word for before, word in zip(["", *argv], argv) if word or self._takes_a_value(before)]
        return self.parse_intermixed_args(words) if intermixed else self.parse_args(words)

    def add_groups(self, groups: Groups) -> None:
        """Flags that the Python API takes too. `flags_of` gives their values."""
        for title, flags in groups.items():
            add = self.add_argument_group(title).add_argument
            for flag in flags:
                name, text = f"--{flag.name}", describe_flag(flag).replace("%", "%%")
                if isinstance(flag.default, bool):
                    add(name, action="store_true", default=None, help=text)
                elif isinstance(flag.default, (int, float)):
                    add(name, type=type(flag.default), metavar="N", help=text)
                else:
                    add(name, action="append" if flag.repeats else "store", metavar="X", help=text)

    def _takes_a_value(self, word: str) -> bool:
        valued = [name for action in self._actions if action.nargs not in (0, "?") for name in action.option_strings]
        is_abbreviated = len(word) > 2 and any(name.startswith(word) for name in valued)
        return word in valued or is_abbreviated


def flags_of(given: argparse.Namespace, groups: Groups) -> Flags:
    table = by_name(groups)
    return flags_from_keywords({name: getattr(given, name, None) for name in table}, table)
