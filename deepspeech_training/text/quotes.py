"""Telling single quotation marks from the apostrophes and glottal stops that are typed with the same characters."""

import re
from typing import List, NamedTuple, Tuple

from deepspeech_training.text.characters import APOSTROPHES, CharKind, is_letter, is_said, kind_of

_APOSTROPHE_OR_STOP = re.compile(rf"[{APOSTROPHES}‚]|[.!?](?=\s)")
ANY_APOSTROPHE = re.compile(f"[{APOSTROPHES}]")


class Quotes(NamedTuple):
    """The places of a text's apostrophes that are at the edge of a word, or in none."""

    sure: List[int]  # as in 'Come home,' whatever the language
    pairs: List[Tuple[int, int]]  # as in 'home', which may also be a word with a glottal stop at each end
    openers: List[int]  # with no partner, as in 'tis


def find_quotes(text: str, letters: str = "") -> Quotes:
    """A quotation's marks are paired within a sentence, so it does not matter how a text is cut into pieces."""
    found = Quotes([], [], [])
    waiting: List[int] = []

    def has_word(at: int, step: int) -> bool:
        """On that side of a mark. What is invisible does not count, nor does an exclamation that it closes."""
        at += step
        while 0 <= at < len(text) and kind_of(text[at]) is CharKind.SILENT:
            at += step
        marks = letters.replace("'", "").replace("!" if step < 0 else "", "")
        return 0 <= at < len(text) and (is_said(text[at]) or text[at] in marks)

    for match in _APOSTROPHE_OR_STOP.finditer(text):
        at, mark = match.start(), match[0]
        if mark in ".!?":
            found.openers.extend(waiting)
            waiting.clear()
        elif has_word(at, 1):
            if not has_word(at, -1) and mark != "’":
                waiting.append(at)
        elif has_word(at, -1):
            if waiting:
                found.pairs.append((waiting.pop(), at))
        else:
            found.sure.append(at)
            if waiting and not text[at - 1].isspace():
                before_capitals = [each for each in waiting if text[each + 1].isupper()]
                opener = before_capitals[-1] if before_capitals else waiting[0]
                found.sure.append(opener)
                waiting.remove(opener)
    found.openers.extend(waiting)
    return found


def quotation_marks(text: str, letters: str) -> List[int]:
    """The places of the apostrophes that are no part of a word. Where that is a letter, only the sure ones."""
    found = find_quotes(text, letters)
    if ANY_APOSTROPHE.search(letters):
        return found.sure
    # Before a capital, one opens a quotation of several sentences.
    openers = [at for at in found.openers if is_letter(text[at + 1]) and not text[at + 1].islower()]
    return [*found.sure, *(at for pair in found.pairs for at in pair), *openers]
