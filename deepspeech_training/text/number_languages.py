"""The languages whose numbers can be written out, and what each one's digits leave open.

The limits and repairs come from comparing num2words with ICU on 841 numbers. That left out bn, ce, kn, te,
tet and tg.
"""

import re
from typing import Dict, NamedTuple, Optional, Tuple

from deepspeech_training.errors import UserError


class Numerals(NamedTuple):
    """How a language writes and reads numbers, and how far num2words can be trusted with it."""

    names: str  # in English, and by ISO 639-3
    thousands: str = " "  # the marks that it puts between groups of three digits
    ordinal_dot: bool = False  # "3." may be "third"
    years: range = range(0)  # read otherwise than the same count
    ordinal_before: str = ""  # a pattern for the words, such as months, before which bare digits may be an ordinal
    ordinal_after: str = ""  # and for those after which they may
    below: int = 10**12  # from here on, num2words has faults or its words were not checked
    fixes: Tuple[Tuple[str, str], ...] = ()  # patterns in its words, and what they should be
    converter: str = ""  # num2words's code, if it is another


_MILLION = 10**6
_BILLION = 10**9
_IN_HUNDREDS = range(1100, 2000)
_ALL_YEARS = range(1001, 2100)
_DOT = ". "

_ENGLISH_MONTHS = (
    "january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?"
)
_ENGLISH = Numerals(
    "english eng", ",", years=_ALL_YEARS, ordinal_before=_ENGLISH_MONTHS, ordinal_after=_ENGLISH_MONTHS, converter="en"
)
_FRENCH = Numerals("french fra fre", _DOT, years=_IN_HUNDREDS)
_REGIONAL_FRENCH = _FRENCH._replace(below=_MILLION, fixes=(("cents ", "cent "), ("quatre-vingt$", "quatre-vingts")))
_PORTUGUESE = Numerals("portuguese por", _DOT, below=_BILLION)
_AFTER_A_YEAR = r"(?<=\d{4}\s)"  # "2 года" is two years, and "2000 года" of the year 2000

LANGUAGES: Dict[str, Numerals] = {
    "am": Numerals("amharic amh", ",", below=1001),  # it fails from 1100, and never returns from some millions
    "ar": Numerals("arabic ara", ",٬", below=_MILLION, fixes=((" و ", " و"),)),
    "az": Numerals("azerbaijani aze", _DOT, below=11_000),
    "be": Numerals(
        "belarusian bel",
        years=_ALL_YEARS,
        ordinal_before="студзеня|лютага|сакавіка|красавіка|мая|траўня|чэрвеня|ліпеня|жніўня|верасня|кастрычніка"
        rf"|лістапада|снежня|годзе|гг?\.|стагодд\w+|{_AFTER_A_YEAR}года?",
    ),
    "bn": Numerals("bengali bangla ben", ",", years=_IN_HUNDREDS, below=_BILLION),
    "ca": Numerals("catalan cat", _DOT),
    "ce": Numerals("chechen che", years=_ALL_YEARS, below=_MILLION),
    "cs": Numerals(
        "czech ces cze",
        _DOT,
        ordinal_dot=True,
        years=_IN_HUNDREDS,
        fixes=(
            (r"\bdvěstě", "dvě stě"),
            (r"\b(tři|čtyři)sta", r"\1 sta"),
            (r"(pět|šest|sedm|osm|devět)set", r"\1 set"),
        ),
    ),
    "cy": Numerals("welsh cym", ",", below=11),  # two ways of counting are in use above ten
    "da": Numerals(
        "danish dan",
        _DOT,
        ordinal_dot=True,
        years=_ALL_YEARS,
        below=100_000,
        fixes=(
            ("(?<!halv)treds", "tres"),
            (r"tusinde og(?= \w+hundrede)|tusinde", "tusind"),
            (r"\B(hundrede|tusind)", r" \1"),
        ),
    ),
    "de": Numerals(
        "german deu ger",
        ". '’",
        ordinal_dot=True,
        years=_IN_HUNDREDS,
        fixes=(("einstausend", "eintausend"), ("eins milli", "eine milli")),
    ),
    "en": _ENGLISH,
    "en_IN": _ENGLISH._replace(below=_BILLION, converter="en_IN"),
    "en_US": _ENGLISH._replace(fixes=((" and ", " "),)),
    "eo": Numerals("esperanto epo"),
    "es": Numerals("spanish spa", _DOT, fixes=(("veintiuno mil", "veintiún mil"), ("uno mil", "un mil"))),
    "fa": Numerals("persian farsi fas", ",٬"),
    "fi": Numerals("finnish fin", ordinal_dot=True),
    "fr": _FRENCH,
    "fr_BE": _REGIONAL_FRENCH,
    "fr_CH": _REGIONAL_FRENCH,
    "he": Numerals("hebrew heb", ",", below=_MILLION),
    "hu": Numerals("hungarian hun", _DOT, ordinal_dot=True, fixes=(("két$", "kettő"),)),
    "id": Numerals("indonesian ind", _DOT),
    "is": Numerals("icelandic isl", _DOT, ordinal_dot=True, years=_IN_HUNDREDS),
    "it": Numerals("italian ita", _DOT, fixes=(("dicotto", "diciotto"), (r"\Btre$", "tré"))),
    "ja": Numerals("japanese jpn", ","),
    "kk": Numerals("kazakh kaz", years=_ALL_YEARS, converter="kz"),
    "kn": Numerals("kannada kan", ",", below=21),
    "ko": Numerals("korean kor", ","),
    "lt": Numerals("lithuanian lit", years=_ALL_YEARS, ordinal_before=rf"[dma]\.|dien[aą]|{_AFTER_A_YEAR}met\w+"),
    "lv": Numerals("latvian lav lvs", ordinal_dot=True, years=_ALL_YEARS),
    "nl": Numerals("dutch nld dut", _DOT, years=_IN_HUNDREDS, fixes=((r"duizend\B", "duizend "), (r"\Béén", "een"))),
    "no": Numerals(
        "norwegian nor nob nb", _DOT, ordinal_dot=True, years=_ALL_YEARS, fixes=((r"\ben (hundre|tusen)", r"ett \1"),)
    ),
    "pl": Numerals(
        "polish pol",
        _DOT,
        ordinal_dot=True,
        years=_ALL_YEARS,
        ordinal_before="stycznia|lutego|marca|kwietnia|maja|czerwca|lipca|sierpnia|września|października|listopada"
        r"|grudnia|roku?|[rw]\.|wieku?",
        ordinal_after=r"godzin[aąy]|godzinie|godz\.|roku?|rozdzia\w+",
    ),
    "pt": _PORTUGUESE,
    "pt_BR": _PORTUGUESE,
    "ro": Numerals("romanian ron", _DOT, below=_MILLION),
    "ru": Numerals(
        "russian rus",
        years=_ALL_YEARS,
        ordinal_before="января|февраля|марта|апреля|мая|июня|июля|августа|сентября|октября|ноября|декабря|числа"
        rf"|год(?:у|е|ом)|гг?\.|вв\.|век[аеу]?|класс[ае]?|этаже?|{_AFTER_A_YEAR}года?",
        ordinal_after="глав[аеуы]|часть",
    ),
    "sk": Numerals("slovak slk", ordinal_dot=True, years=_IN_HUNDREDS, below=_MILLION),
    "sl": Numerals("slovene slovenian slv", _DOT, ordinal_dot=True, years=_IN_HUNDREDS, below=_MILLION),
    "sr": Numerals("serbian srp", _DOT, ordinal_dot=True, years=_ALL_YEARS, below=_MILLION),
    "sv": Numerals(
        "swedish swe",
        years=_ALL_YEARS,
        ordinal_before="januari|februari|mars|april|maj|juni|juli|augusti|september|oktober|november|december",
        fixes=(("förtio", "fyrtio"), ("ttt", "tt")),
    ),
    "te": Numerals("telugu tel", ",", below=100),
    "tet": Numerals("tetum", _DOT, below=_MILLION),
    "tg": Numerals("tajik tgk", years=_ALL_YEARS, below=_MILLION),
    "th": Numerals("thai tha", ","),
    "tr": Numerals(
        "turkish tur",
        _DOT,
        ordinal_dot=True,
        below=_BILLION,
        fixes=(
            (
                "(bir|iki|üç|dört|beş|altı|yedi|sekiz|dokuz|on|yirmi|otuz|kırk|elli|altmış|yetmiş|seksen|doksan"
                "|yüz|bin|milyon)",
                r"\1 ",
            ),
        ),
    ),
    "uk": Numerals(
        "ukrainian ukr",
        years=_ALL_YEARS,
        ordinal_before="січня|лютого|березня|квітня|травня|червня|липня|серпня|вересня|жовтня|листопада|грудня"
        rf"|року|році|рр?\.|столітт[яі]|клас[іу]?|{_AFTER_A_YEAR}рік",
        ordinal_after="розділ|глава|частина",
    ),
    "vi": Numerals("vietnamese vie", _DOT),
}


def language_code(typed: str) -> str:
    """A language in one spelling: ru for RU, rus or Russian, and pt_BR for pt-br. An unknown one only changes case."""
    name, *rest = re.split(r"[-_]", typed.strip().partition(".")[0].lower())
    code = next((code for code, language in LANGUAGES.items() if name in language.names.split()), name)
    return "_".join([code, *(part.upper() if len(part) == 2 else part.title() for part in rest)])


def base_language(typed: str) -> str:
    """The code without a region or a script: pt for pt-BR."""
    return language_code(typed).partition("_")[0]


def number_language(typed: str) -> Optional[Numerals]:
    """None if there are no number words for it."""
    code, *rest = language_code(typed).split("_")
    for choice in (*(f"{code}_{part}" for part in rest), code):
        if choice in LANGUAGES:
            return LANGUAGES[choice]._replace(converter=LANGUAGES[choice].converter or choice)
    return None


def require_number_words(typed: str) -> None:
    """Refuse a language that has none. No language at all is fine."""
    if typed and not number_language(typed):
        codes = " ".join(sorted({code.partition("_")[0] for code in LANGUAGES}))
        raise UserError(
            f"--language is {typed!r}, and numbers can be written out only in these: {codes}. For another language, "
            "leave the option out, and list the numbers that your text has in a --replace table."
        )
