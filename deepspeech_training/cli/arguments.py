"""The parser of the commands that use argparse, and the empty arguments that people's scripts put in a command line."""

import argparse
from itertools import dropwhile
from typing import List, Sequence


def without_leading_empties(argv: Sequence[str]) -> List[str]:
    """No option comes before these, so none of them is a value."""
    return list(dropwhile(lambda argument: not argument, argv))


class Parser(argparse.ArgumentParser):
    """Leaves out the empty arguments that a script's unset "$6" becomes. One that is an option's value stays."""

    def read(self, argv: Sequence[str], intermixed: bool = False) -> argparse.Namespace:
        words = [word for before, word in zip(["", *argv], argv) if word or self._takes_a_value(before)]
        return self.parse_intermixed_args(words) if intermixed else self.parse_args(words)

    def _takes_a_value(self, word: str) -> bool:
        valued = [name for action in self._actions if action.nargs not in (0, "?") for name in action.option_strings]
        is_abbreviated = len(word) > 2 and any(name.startswith(word) for name in valued)
        return word in valued or is_abbreviated
