"""What a word is, in any script."""

from functools import lru_cache
from unicodedata import category

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, as the inside of a pattern's brackets.
_UNSPACED_RANGES = ("\u0e00\u0fff", "\u1000\u109f", "\u1780\u17ff", "\u3005\u30ff", "\u3400\u9fff")
UNSPACED = "".join(f"{first}-{last}" for first, last in map(tuple, _UNSPACED_RANGES))


def is_unspaced(character: str) -> bool:
    """Whether it is of a script that puts no spaces between words."""
    return any(ends[0] <= character <= ends[1] for ends in _UNSPACED_RANGES)


@lru_cache(maxsize=1)
def letter_pattern() -> str:
    """Matches a letter or a mark of a script with spaces. `\\w` leaves out marks, and so most Indic vowels."""
    marks = (chr(point) for point in range(0x300, 0x10000) if category(chr(point))[0] == "M")
    return f"(?:[^\\W\\d_{UNSPACED}]|[{''.join(mark for mark in marks if not is_unspaced(mark))}])"
