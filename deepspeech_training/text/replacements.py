"""The user's table of abbreviations and symbols, and what is said for each: reading it, and applying it."""

import csv
import logging
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Dict, List, Match, NamedTuple, Optional, Pattern, Sequence, Tuple, Union
from unicodedata import category, normalize

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import read_text
from deepspeech_training.runtime.spelling import lower_case
from deepspeech_training.text.words import extends_word, letter_pattern

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 4 << 20
MAX_WRITTEN_LENGTH = 100
_MAX_LINE_LENGTH = 10_000
_FORM = "Each line has what is written, a comma or a tab, and what is said."
_NO_ROW = re.compile(r'"?#+ [^-\s→=,;|]|sep=.$')  # a comment, or a spreadsheet's note of its separator
_TITLE_LINES = 20
_SAMPLED_LINES = 200  # for the choice of a separator
_CSV_SEPARATORS = "\t;,|"
# What people type between the columns. One space can part only two single words.
_TYPED_SEPARATORS = tuple(
    re.compile(rf"(\S.{{0,{MAX_WRITTEN_LENGTH}}}?){separator}(.*)")
    for separator in ("(?:[-=]>|→)", "=", r":\s", r"\s\s")
) + (re.compile(r"(\S+) (\S+)"),)
_WRITTEN_HEADER = re.compile(
    r"(written|from|find|search|abbr\w*|symbol|short|source|original|old|pattern|text|word|input|key|token)s?( .*)?"
)
_SPOKEN_HEADER = re.compile(
    r"(spoken|to|with|replace\w*|expan\w+|full|long|target|new|reading|meaning|output|value|say|said|words)s?( .*)?"
)
_AMOUNT = re.compile(r"\s?(\d+(?:[.,\s]\d+)*)")
_MORE_OF_AMOUNT = re.compile(r"\w|[-–]\d|\s+(?:[mb]il|tril|thousand|hundred|мил|мл|тыс)", re.IGNORECASE)

_Key = Tuple[str, ...]


class _Found(NamedTuple):
    start: int
    end: int
    spoken: str


@lru_cache(maxsize=1)
def _token_pattern() -> Pattern[str]:
    """A word, a number, or any other one character. Spaces do not count, so "e. g." is "e.g."."""
    word = f"{letter_pattern()}+"
    return re.compile(rf"{word}(?:['’]{word})*|\d+(?:[.,:]\d+)*|\S")


@lru_cache(1 << 16)
def _folded(token: str) -> str:
    return normalize("NFC", lower_case(token)).replace("’", "'")


def _exact(written: str) -> _Key:
    return tuple(_token_pattern().findall(normalize("NFC", written).replace("’", "'")))


@dataclass(frozen=True)
class Replacements:
    """Pairs of what is written and what is said. Whole words match, the longest first, in one pass."""

    pairs: Tuple[Tuple[str, str], ...] = ()
    _in_own_case: Dict[_Key, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _in_any_case: Dict[_Key, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _longest: Dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)  # by first token

    def __post_init__(self) -> None:
        for written, spoken in self.pairs:
            exact = _exact(written)
            folded = tuple(map(_folded, exact))
            self._in_own_case[exact] = spoken
            # "US" is not "us". Of two other spellings, the one in small letters stands for the rest.
            if not written.isupper() and (folded not in self._in_any_case or written.islower()):
                self._in_any_case[folded] = spoken
            self._longest[folded[0]] = max(self._longest.get(folded[0], 0), len(folded))

    def __bool__(self) -> bool:
        return bool(self.pairs)

    @property
    def abbreviations(self) -> List[str]:
        """The entries that end in a dot, which therefore need not end a sentence."""
        return [written for written, _ in self.pairs if written.endswith(".")]

    def apply(self, text: str) -> str:
        if not self.pairs:
            return text
        tokens = list(_token_pattern().finditer(text))
        parts = []
        done = 0
        for index, token in enumerate(tokens):
            longest = self._longest.get(_folded(token[0]))
            if not longest or token.start() < done:
                continue
            found = self._longest_match(tokens[index : index + longest])
            if found and category(text[found.end - 1]) == "Sc":
                found = _after_amount(text, found)
            if found:
                parts += [text[done : found.start], _set_apart(text, found)]
                done = found.end
        return "".join(parts) + text[done:]

    def _longest_match(self, tokens: Sequence[Match[str]]) -> Optional[_Found]:
        """The longest entry that starts with the first token."""
        text = tokens[0].string
        start = tokens[0].start()
        for count in range(len(tokens), 0, -1):
            end = tokens[count - 1].end()
            exact = _exact(" ".join(token[0] for token in tokens[:count]))
            spoken = self._in_own_case.get(exact, self._in_any_case.get(tuple(map(_folded, exact))))
            # An entry for km matches in 5km, but one for 5 does not.
            starts_in_word = text[start].isdecimal() and extends_word(text[start - 1 : start])
            ends_in_word = text[end - 1].isdecimal() and extends_word(text[end : end + 1])
            if spoken is not None and not starts_in_word and not ends_in_word:
                return _Found(start, end, spoken)
        return None


def _after_amount(text: str, currency: _Found) -> Optional[_Found]:
    """A currency is said after its amount. None where that goes on, as in "$5 million", which thus stays doubtful."""
    amount = _AMOUNT.match(text, currency.end)
    follows_amount = text[max(currency.start - 2, 0) : currency.start].rstrip()[-1:].isdecimal()
    if not amount or follows_amount:
        return currency
    if _MORE_OF_AMOUNT.match(text, amount.end()):
        return None
    return _Found(currency.start, amount.end(), f"{amount[1]} {currency.spoken}")


def _set_apart(text: str, found: _Found) -> str:
    """The words, with a space on each side where they would run into their neighbours, as in 5% and R&D."""
    start, end, spoken = found
    left = extends_word(spoken[:1]) and extends_word(text[start - 1 : start])
    right = extends_word(spoken[-1:]) and (extends_word(text[end : end + 1]) or _is_sign(text[end : end + 1]))
    return " " * left + spoken + " " * right


def _is_sign(character: str) -> bool:
    """Such a neighbour may be replaced too."""
    return bool(character) and (category(character)[0] == "S" or character in "%&/#@§")


class _Row(NamedTuple):
    line: int
    cells: List[str]


def read_replacements(path: str) -> Replacements:
    """A table of two columns, as it is typed or as a spreadsheet saves it. No path gives an empty table."""
    if not path:
        return Replacements()
    text = read_text(path, "a --replace table", MAX_TABLE_BYTES)
    pairs: Dict[_Key, Tuple[int, str, str]] = {}
    for line, (written, spoken) in _two_columns(_rows(text, path), path):
        if not written or len(written) > MAX_WRITTEN_LENGTH:
            raise UserError(f"{path}:{line} must start with what is written, in 1 to {MAX_WRITTEN_LENGTH} characters.")
        earlier_line, _, earlier = pairs.setdefault(_exact(written), (line, written, spoken))
        if earlier != spoken:
            raise UserError(
                f"{path}:{line} reads {written!r} as {spoken!r}, and line {earlier_line} as {earlier!r}. Remove one."
            )
    if not pairs:
        raise UserError(f"{path} has no replacements. {_FORM}")
    table = Replacements(tuple((written, spoken) for _, written, spoken in pairs.values()))
    log.info("Replacements in %s: %d, of which the first reads %r as %r.", path, len(pairs), *table.pairs[0])
    return table


def _cells(line: str, separator: Union[str, Pattern[str]]) -> List[str]:
    if isinstance(separator, str):
        cells: Sequence[str] = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        match = separator.fullmatch(line)
        cells = match.groups() if match else [line]
    return [normalize("NFC", " ".join(cell.split())) for cell in cells]


def _rows(text: str, path: str) -> List[_Row]:
    """The rows that are not empty or comments, by the separator that parts the most of them."""
    lines = [(number, line.strip(" ")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for number, line in lines:
        if len(line) > _MAX_LINE_LENGTH:
            raise UserError(f"{path}:{number} has over {_MAX_LINE_LENGTH:,} characters. {_FORM}")
    lines = [(number, line) for number, line in lines if not _NO_ROW.match(line)]
    separator = max(
        (*_CSV_SEPARATORS, *_TYPED_SEPARATORS),
        key=lambda each: sum(len(_cells(line, each)) > 1 for _, line in lines[:_SAMPLED_LINES]),
    )
    for number, line in lines:
        if isinstance(separator, str) and len(list(csv.reader([line, ""], delimiter=separator))) == 1:
            raise UserError(
                f"{path}:{number} opens a double quote that it does not close. A cell may not hold a line break, and "
                'the sign " itself is written as four of them.'
            )
    rows = [_Row(number, _cells(line, separator)) for number, line in lines]
    return [row for row in rows if any(row.cells)]


def _header_columns(cells: Sequence[str]) -> Optional[Tuple[int, int]]:
    """If this is a header, the columns of what is written and of what is said."""
    names = [cell.lower().replace("_", " ") for cell in cells]
    written = [column for column, name in enumerate(names) if _WRITTEN_HEADER.fullmatch(name)]
    spoken = [column for column, name in enumerate(names) if _SPOKEN_HEADER.fullmatch(name) and [column] != written[:1]]
    return (written[0], spoken[0]) if written and spoken else None


def _two_columns(rows: List[_Row], path: str) -> List[_Row]:
    """Each row as what is written and what is said, without the header and any title above that."""
    for index, header in enumerate(rows[:_TITLE_LINES]):
        columns = _header_columns(header.cells)
        if columns:
            for row in rows[:index]:
                if sum(map(bool, row.cells)) > 1:
                    log.warning("%s:%d is above the header, so it is taken for a title.", path, row.line)
            body = [row for row in rows[index + 1 :] if row.cells != header.cells]
            return [_picked(row, columns, len(header.cells), path) for row in body]
    first = min((next(column for column, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    picked = [_picked(row, (first, first + 1), first + 2, path) for row in rows]
    if picked and not picked[0].cells[1]:
        advice = "If it is a title, add a header below it that names the columns written and spoken."
        log.warning("%s:%d removes %r from the text. %s", path, picked[0].line, picked[0].cells[0], advice)
    return picked


def _picked(row: _Row, columns: Tuple[int, int], width: int, path: str) -> _Row:
    if len(row.cells) <= max(columns):
        raise UserError(
            f"{path}:{row.line} has one column, {row.cells[0][:40]!r}. {_FORM} "
            "Start a title or a note with # and a space."
        )
    if any(row.cells[width:]):
        raise UserError(
            f"{path}:{row.line} has too many columns. Put double quotes round words that hold the separator. If the "
            "table has other columns, add a header that names two of them written and spoken."
        )
    return _Row(row.line, [row.cells[column] for column in columns])
