"""How much of a text lies outside a scorer's vocabulary, and what to do when much does."""

from functools import lru_cache
from typing import Callable

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import Scorer, stored_spelling

# A closed scorer gets every such word wrong, and often a neighbour too. An open one gets many of them right.
HIGH_IF_CLOSED = 0.03
_HIGH_IF_OPEN = 0.10


def vocabulary_test(scorer: Scorer, alphabet: Alphabet) -> Callable[[str], bool]:
    """Says whether the scorer has a unit of a transcript, as it is written or in its composed form."""

    def is_stored(unit: str) -> bool:
        return scorer.knows(unit, alphabet)

    @lru_cache(None)
    def is_known(unit: str) -> bool:
        return is_stored(stored_spelling(unit, alphabet, is_stored))

    return is_known


def advice_on_unknown_words(share: float, is_open: bool, can_open: bool = False) -> str:
    """What to do about this share of units outside a vocabulary; empty if it is low."""
    more = "add text of the same kind with --text, or a word list with --words"
    if is_open:
        return f"To have fewer of them to spell out, {more}." if share >= _HIGH_IF_OPEN else ""
    if share < HIGH_IF_CLOSED:
        return ""
    cure = "Decode with --vocabulary open" if can_open else "Build the scorer with --open_vocabulary"
    return f"A closed vocabulary can never output them. {cure}; for the stock clients, {more}."


def describe_share(unknown: int, total: int, unit: str) -> str:
    return f"{unknown / total:.1%} of the {unit}s ({unknown:,} of {total:,}) are outside the scorer's vocabulary"
