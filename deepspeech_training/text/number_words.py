"""Writing out the numbers of a text whose reading is sure. Those that could be read in several ways stay digits."""

import re
from functools import lru_cache
from typing import Match, Optional
from unicodedata import category

from deepspeech_training.text.characters import CharKind, kind_of
from deepspeech_training.text.number_languages import Numerals, number_language
from deepspeech_training.text.words import extends_word

_FIXED_SPACES = "\u00a0\u2009\u202f"
# Digits, with all that joins them to more digits: a time, a date, a range, a fraction or groups of thousands.
_NUMERAL = re.compile(r"\d+(?:(?:[^\w\s]|\s{0,2}[-‐-―−:/]\s{0,2}|\s(?=\d{3}(?!\d)))\d+)*")
_GROUPED = re.compile(r"\d{1,3}(\D)\d{3}(?:\1\d{3})*")
# Fractions and powers too, which `\d` does not match.
ANY_DIGIT = re.compile(r"[\d²³¹¼-¾⁰⁴-⁹₀-₉⅐-⅟]")
_ROMAN = re.compile(r"\b[IVX]{2,}\b")  # One letter may be a word, and with L, C, D or M it may be an acronym.
_LONGEST_BARE = 6  # more digits without groups are a telephone number or a code, unless they are round
_LONGEST = 15
_CONTEXT = 24  # characters that are looked at on each side
_JOINED_BEFORE = re.compile(r"(?:[-‐‑‒–\[]|(?<!\.)[.,]|\w['’:_])\Z")
_JOINED_AFTER = re.compile(r"[-‐‑]|['’:_]\w")
_DOT_AND_MORE = re.compile(r"\.\s*([\w,)(-])")
_LATIN = re.compile("[A-Za-z]")
_CYRILLIC = re.compile("[А-я]")


class NumberWriter:
    """Writes a text's numbers in one language."""

    def __init__(self, language: Numerals, keeps_hyphens: bool) -> None:
        self._language = language
        self._hyphen = "-" if keeps_hyphens else " "
        self._ordinal_before = re.compile(rf"\s+(?:{language.ordinal_before or '(?!)'})(?!\w)", re.IGNORECASE)
        self._ordinal_after = re.compile(rf"(?<!\w)(?:{language.ordinal_after or '(?!)'})\s+\Z", re.IGNORECASE)
        self._words = lru_cache(1 << 14)(self._convert)

    def write_out(self, text: str) -> str:
        # Serbian's number words come in Latin letters alone.
        if _LATIN.search(self._words(1)) and len(_CYRILLIC.findall(text)) > len(_LATIN.findall(text)):
            return text

        def written(numeral: Match[str]) -> str:
            value = self._value(numeral[0])
            return numeral[0] if value is None or self._is_changed_by_neighbours(numeral) else self._words(value)

        return _NUMERAL.sub(written, text)

    def _value(self, numeral: str) -> Optional[int]:
        """The count that the numeral stands for, if it can be nothing else."""
        if len(numeral) > _LONGEST or (len(numeral) > 1 and int(numeral[0]) == 0):
            return None
        if numeral.isdecimal():
            value = int(numeral)
            is_year = value in self._language.years and value % 1000 != 0
            is_count = not is_year and (len(numeral) <= _LONGEST_BARE or value % 1000 == 0)
        else:
            grouped = _GROUPED.fullmatch(numeral)
            if not grouped:
                return None
            mark, groups = grouped[1], numeral.split(grouped[1])
            value = int("".join(groups))
            if mark in _FIXED_SPACES:
                is_count = True
            elif mark.isspace():  # 100 200 may be two numbers
                is_count = int(groups[-1][0]) == 0 or (" " in self._language.thousands and len(groups[0]) < 3)
            elif mark == self._language.thousands == ",":  # Such a language has no decimal comma.
                is_count = True
            else:  # 1.234 may be a fraction, but a fraction is not written 1.200
                is_count = mark in self._language.thousands and (len(groups) > 2 or value % 100 == 0)
        return value if is_count and value < self._language.below else None

    def _is_changed_by_neighbours(self, numeral: Match[str]) -> bool:
        before = numeral.string[max(numeral.start() - _CONTEXT, 0) : numeral.start()]
        after = numeral.string[numeral.end() : numeral.end() + _CONTEXT]
        if extends_word(before[-1:]) or extends_word(after[:1]):
            return True
        if _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(after):
            return True
        if _is_spoken_sign(before.rstrip()[-1:]) or _is_spoken_sign(after.lstrip()[:1]):
            return True
        if not numeral[0].isdecimal() and (before.rstrip()[-1:].isdecimal() or after.lstrip()[:1].isdecimal()):
            return True  # part of a telephone number
        dot = _DOT_AND_MORE.match(after)
        if dot and (self._language.ordinal_dot or dot[1].islower() or not before.strip()):
            return True
        return bool(self._ordinal_before.match(numeral.string, numeral.end()) or self._ordinal_after.search(before))

    def _convert(self, value: int) -> str:
        from num2words import num2words

        words: str = num2words(value, lang=self._language.converter).lower().replace(",", "")
        for pattern, fixed in self._language.fixes:
            words = re.sub(pattern, fixed, words)
        return " ".join(words.replace("-", self._hyphen).split())


def roman_number(text: str) -> str:
    """The first, as of a king or a century, or nothing. It may be read as a count or as an ordinal."""
    found = _ROMAN.search(text)
    return found[0] if found else ""


def _is_spoken_sign(character: str) -> bool:
    if not character or category(character)[0] == "N":
        return False
    return kind_of(character) is CharKind.SIGN or category(character) == "Sm" or character in "*^"  # beside a number


@lru_cache(maxsize=None)
def number_writer(language: str, keeps_hyphens: bool = False) -> Optional[NumberWriter]:
    """None for a language that has no number words here."""
    known = number_language(language)
    return NumberWriter(known, keeps_hyphens) if known else None
