"""The languages whose numbers can be written out, and what each one's digits leave open."""

import re
from typing import Dict, NamedTuple, Optional, Tuple

from deepspeech_training.errors import UserError


class Language(NamedTuple):
    """How a language writes and reads numbers, and how far num2words can be trusted with it."""

    names: str  # in English, and by ISO 639-3
    thousands: str = ""  # the mark between groups of three digits, besides a space
    ordinal_dot: bool = False  # "3." may be "third"
    years: range = range(0)  # read otherwise than the same count
    ordinal_before: str = ""  # a pattern for the words, such as months, before which bare digits are an ordinal
    ordinal_after: str = ""
    below: int = 10**12  # the first number that num2words gets wrong
    mends: Tuple[Tuple[str, str], ...] = ()  # patterns in its words, and what they should be
    converter: str = ""  # num2words's code, if it is another


_IN_HUNDREDS = range(1100, 2000)
_ALL_YEARS = range(1001, 2100)

LANGUAGES: Dict[str, Language] = {
    "cs": Language("czech ces", ordinal_dot=True, years=_IN_HUNDREDS),
    "de": Language("german deu", ".", ordinal_dot=True, years=_IN_HUNDREDS),
    "en": Language("english eng", ",", years=_ALL_YEARS),
    "ru": Language("russian rus", years=_ALL_YEARS),
}


def language_code(typed: str) -> str:
    """A language in one spelling: ru for RU, rus or Russian, and pt_BR for pt-br. An unknown one only changes case."""
    name, *rest = re.split(r"[-_]", typed.strip().partition(".")[0].lower())
    code = next((code for code, language in LANGUAGES.items() if name in language.names.split()), name)
    return "_".join([code, *(part.upper() if len(part) == 2 else part.title() for part in rest)])


def base_language(typed: str) -> str:
    """The code without a region or a script: pt for pt-BR."""
    return language_code(typed).partition("_")[0]


def number_language(typed: str) -> Optional[Language]:
    """None if there are no number words for it."""
    code, *rest = language_code(typed).split("_")
    choices = [*(f"{code}_{part}" for part in rest), code]
    known = next((choice for choice in choices if choice in LANGUAGES), None)
    return LANGUAGES[known]._replace(converter=LANGUAGES[known].converter or known) if known else None


def require_number_words(typed: str) -> None:
    if typed and not number_language(typed):
        codes = " ".join(sorted({code.partition("_")[0] for code in LANGUAGES}))
        raise UserError(
            f"--language is {typed!r}, and numbers can be written out only in these: {codes}. For another language, "
            "leave the option out, and list the numbers that your text has in a --replace table."
        )
