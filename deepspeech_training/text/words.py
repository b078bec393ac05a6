"""What a word is, in any script."""

import re
from functools import lru_cache
from unicodedata import category

# The scripts that put no spaces between words, for a pattern's brackets: Thai to Myanmar, Khmer, kana and Han.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff"
_UNSPACED = re.compile(f"[{UNSPACED}]")


def is_unspaced(character: str) -> bool:
    return _UNSPACED.match(character) is not None


def extends_word(character: str) -> bool:
    """Whether this character, if any, makes one word with a letter or a digit beside it."""
    return bool(character) and category(character)[0] in "LMN" and not is_unspaced(character)


@lru_cache(maxsize=1)
def letter_pattern() -> str:
    """Matches a letter or a mark of a script with spaces. `\\w` leaves out marks, and so most Indic vowels."""
    marks = (chr(point) for point in range(0x300, 0x10000) if category(chr(point))[0] == "M")
    return f"(?:[^\\W\\d_{UNSPACED}]|[{''.join(mark for mark in marks if not is_unspaced(mark))}])"
