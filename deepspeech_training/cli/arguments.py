"""The empty arguments that people's scripts put in a command line."""

import argparse
from itertools import dropwhile
from typing import List, Sequence


def without_leading_empties(argv: Sequence[str]) -> List[str]:
    """No option comes before these, so none of them is a value."""
    return list(dropwhile(lambda argument: not argument, argv))


def without_stray_empties(parser: argparse.ArgumentParser, argv: Sequence[str]) -> List[str]:
    """Leave out the empty arguments that a script's unset "$6" becomes. One that is an option's value stays."""
    valued = [name for action in parser._actions if action.nargs not in (0, "?") for name in action.option_strings]

    def takes_a_value(word: str) -> bool:
        is_abbreviated = len(word) > 2 and any(name.startswith(word) for name in valued)
        return word in valued or is_abbreviated

    return [word for before, word in zip(["", *argv], argv) if word or takes_a_value(before)]
