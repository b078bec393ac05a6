"""What a character is to the cleaner, by its Unicode properties: a letter, a sign that is said, or neither."""

from enum import Enum
from functools import lru_cache
from unicodedata import category

APOSTROPHES = "'’‘`´"  # People type any of these for an apostrophe, a glottal stop or a single quotation mark.
RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
JOINERS = "\u200c\u200d\u180e"  # invisible, but part of the spelling of Persian, Mongolian and the Indic scripts

# Unicode has no property for these two groups, and files them under punctuation or other symbols.
_SPOKEN_SIGNS = "%‰‱٪％#§&@/\\′″°№℃℉\ufffd"  # The last stands for a letter that was lost.
_SPELLING = "་༌׳״՚၌၍၎၏۽۾"  # Tibetan's syllable dot, Hebrew's and Armenian's apostrophes, and words of one sign
_INSIDE_WORDS = "՛՜՞"  # Armenian puts these over a word's stressed vowel.


class CharKind(Enum):
    """What the cleaner takes a character for."""

    LETTER = 1
    SIGN = 2  # It is said, but how cannot be told from the text.
    PUNCTUATION = 3  # It parts words.
    SILENT = 4  # It goes, and parts nothing.


@lru_cache(maxsize=None)
def kind_of(character: str) -> CharKind:
    group = category(character)
    is_variation_selector = "\ufe00" <= character <= "\ufe0f" or "\U000e0100" <= character <= "\U000e01ef"
    if group == "Cf" or is_variation_selector or character in _INSIDE_WORDS:
        return CharKind.SILENT
    is_tone_letter = group == "Sk" and "\u02b0" <= character <= "\uabff"
    # Fonts for small languages have letters for private use, and this Python may not know the newest.
    if group[0] in "LM" or group in ("Co", "Cn") or is_tone_letter or character in _SPELLING:
        return CharKind.LETTER
    if group[0] == "N" or character in _SPOKEN_SIGNS or (group in ("Sc", "Sm") and character not in "<>|~～｜"):
        return CharKind.SIGN
    return CharKind.PUNCTUATION


def is_letter(character: str) -> bool:
    return kind_of(character) is CharKind.LETTER


def is_said(character: str) -> bool:
    return kind_of(character) in (CharKind.LETTER, CharKind.SIGN)
