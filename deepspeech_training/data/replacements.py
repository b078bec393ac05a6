"""The user's table of abbreviations and symbols, and what is said for each: reading it, and applying it."""

import csv
import logging
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Dict, List, Match, NamedTuple, Optional, Pattern, Sequence, Tuple
from unicodedata import category, normalize

from deepspeech_training.data.words import is_unspaced, letter_pattern
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.files import decode_text, open_file
from deepspeech_training.runtime.spelling import lower_case

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 4 << 20
MAX_WRITTEN_LENGTH = 100
_TITLE_LINES = 20
_CSV_SEPARATORS = "\t;,|"
# What people type between the columns. A lone space can part only two single words.
_TYPED_SEPARATORS = (r"(?<=\S)\s*(?:[-=]+>|→)", r"(?<=\S)\s*=", r"(?<=\S):\s", r"(?<=\S)\s{2,}", r"(?<=\S) (?=\S+$)")
_WRITTEN_HEADER = re.compile(
    r"(written|from|find|search|abbr\w*|symbol|short|source|original|old|pattern|text|word|input|key|term|token)s?\b.*"
)
_SPOKEN_HEADER = re.compile(
    r"(spoken|to|with|replace\w*|expan\w+|full|long|target|new|reading|meaning|output|value|say|words)s?\b.*"
)
# After a currency sign. It is said after the amount, but where that ends in "$5 million" is not looked into.
_AMOUNT = re.compile(r"\s?(\d+(?:[.,\s]\d+)*)(\w|\s+(?:[mb]il|tril|thousand|hundred|мил|мл|тыс))?", re.IGNORECASE)

_Key = Tuple[str, ...]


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
            found = self._longest_match(tokens[index : index + longest]) if longest and token.start() >= done else None
            if not found:
                continue
            end, spoken = found
            amount = _AMOUNT.match(text, end) if category(text[end - 1]) == "Sc" else None
            if amount and spoken and not text[max(token.start() - 2, 0) : token.start()].strip()[-1:].isdecimal():
                if amount[2]:
                    continue
                end, spoken = amount.end(), f"{amount[1]} {spoken}"
            parts += [
                text[done : token.start()],
                _set_apart(spoken, text[token.start() - 1 : token.start()], text[end : end + 1]),
            ]
            done = end
        return "".join(parts) + text[done:]

    def _longest_match(self, tokens: Sequence[Match[str]]) -> Optional[Tuple[int, str]]:
        """Where the longest entry that starts with the first token ends, and what is said for it."""
        text, start = tokens[0].string, tokens[0].start()
        for count in range(len(tokens), 0, -1):
            end = tokens[count - 1].end()
            exact = _exact(" ".join(token[0] for token in tokens[:count]))
            spoken = self._in_own_case.get(exact, self._in_any_case.get(tuple(map(_folded, exact))))
            is_within_word = (text[start].isdecimal() and _needs_space(text[start - 1 : start])) or (
                text[end - 1].isdecimal() and _needs_space(text[end : end + 1])
            )
            if spoken is not None and not is_within_word:
                return end, spoken
        return None


def _needs_space(character: str) -> bool:
    return bool(character) and category(character)[0] in "LMN" and not is_unspaced(character)


def _set_apart(spoken: str, before: str, after: str) -> str:
    """The words with a space on each side where they would run into their neighbours, as in 5% and R&D."""
    left = _needs_space(spoken[:1]) and _needs_space(before)
    right = _needs_space(spoken[-1:]) and _needs_space(after)
    return " " * left + spoken + " " * right


class _Row(NamedTuple):
    line: int
    cells: List[str]


def read_replacements(path: str) -> Replacements:
    """A table of two columns, as it is typed or as a spreadsheet saves it. No path gives an empty table."""
    if not path:
        return Replacements()
    try:
        with open_file(path) as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read --replace {path}: {error.strerror or error}.") from None
    if len(content) > MAX_TABLE_BYTES:
        raise UserError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit for a --replace table.")
    pairs: Dict[_Key, Tuple[int, str, str]] = {}
    for line, (written, spoken) in _two_columns(_rows(decode_text(content, path)), path):
        if not written or len(written) > MAX_WRITTEN_LENGTH:
            raise UserError(f"{path}:{line} must start with what is written, in 1 to {MAX_WRITTEN_LENGTH} characters.")
        earlier_line, _, earlier = pairs.setdefault(_exact(written), (line, written, spoken))
        if earlier != spoken:
            raise UserError(
                f"{path}:{line} reads {written!r} as {spoken!r}, and line {earlier_line} as {earlier!r}. Remove one."
            )
    if not pairs:
        raise UserError(f"{path} has no replacements. Each line has what is written, a comma, and what is said.")
    table = Replacements(tuple((written, spoken) for _, written, spoken in pairs.values()))
    log.info("Replacements in %s: %d, of which the first reads %r as %r.", path, len(pairs), *table.pairs[0])
    return table


def _cells(line: str, separator: str) -> List[str]:
    if separator in _TYPED_SEPARATORS:
        cells = re.split(separator, line, maxsplit=1)
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [" ".join(cell.split()) for cell in cells]


def _rows(text: str) -> List[_Row]:
    lines = [(number, line.strip(" ")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    sample = [line for _, line in lines[:200]]
    separator = max(
        [*_CSV_SEPARATORS, *_TYPED_SEPARATORS], key=lambda each: sum(len(_cells(line, each)) > 1 for line in sample)
    )
    rows = [_Row(number, _cells(line, separator)) for number, line in lines]
    return [row for row in rows if any(row.cells) and not re.match(r"#.", row.cells[0])]


def _two_columns(rows: List[_Row], path: str) -> List[_Row]:
    for index, (_, cells) in enumerate(rows[:_TITLE_LINES]):
        names = [cell.lower().replace("_", " ") for cell in cells]
        written = next((at for at, name in enumerate(names) if _WRITTEN_HEADER.fullmatch(name)), None)
        spoken = next((at for at, name in enumerate(names) if at != written and _SPOKEN_HEADER.fullmatch(name)), None)
        if written is not None and spoken is not None:
            rows = rows[index + 1 :]
            break
    else:
        written, spoken = 0, 1
    for line, cells in rows:
        if len(cells) <= max(written, spoken):
            raise UserError(f"{path}:{line} has one column.")
    return [_Row(line, [cells[written], cells[spoken]]) for line, cells in rows]
