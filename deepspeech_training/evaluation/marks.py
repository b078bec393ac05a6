"""Tones and other marks that the user names, so that error rates can also be given without them."""

import re
import sys
import unicodedata
from contextlib import suppress
from typing import Sequence

from deepspeech_training.errors import UserError

_TONES = (
    "\u0300\u0301\u0302\u0304\u030b\u030c\u030f"  # grave, acute, circumflex, macron, double acute, caron, double grave
    "\u1dc4\u1dc5\u1dc6\u1dc7\u1dc8\u1dc9"  # the IPA's contours
    "˥˦˧˨˩ꜛꜜ0123456789⁰¹²³⁴⁵⁶⁷⁸⁹"
)
MARKS_HELP = "also give error rates without these: tones, diacritics, an accent's name, characters, or U+0301"


def _characters(name: str) -> str:
    """Those that one item of --ignore_marks stands for. An accented letter stands for its accents."""
    if name.lower() == "tones":
        return _TONES
    if name.lower() == "diacritics":
        return "".join(filter(unicodedata.combining, map(chr, range(sys.maxunicode + 1))))
    if re.fullmatch(r"[Uu]\+([0-9A-Fa-f]{4,5})", name):
        return chr(int(name[2:], 16))
    if not re.search("[A-Za-z]{2}|^[Uu][+]", name):
        return "".join(map(_accents, name.replace("◌", "").replace(" ", "")))
    for ending in "", " ACCENT":
        with suppress(KeyError):
            return unicodedata.lookup(f"COMBINING {name.replace('_', ' ')}{ending}")
    raise UserError(
        f"--ignore_marks has {name!r}. Give tones, diacritics, a name such as acute or tilde, a code such as U+0301, "
        "or the characters themselves, with commas between."
    )


def _accents(character: str) -> str:
    return "".join(filter(unicodedata.combining, unicodedata.normalize("NFKD", character))) or character


class IgnoredMarks:
    """Making one checks the names."""

    def __init__(self, names: Sequence[str]) -> None:
        self._table = dict.fromkeys(map(ord, "".join(map(_characters, names))))

    def remove(self, text: str) -> str:
        """A word that is all marks goes with its space."""
        return " ".join(unicodedata.normalize("NFD", text.translate(self._table)).translate(self._table).split())
