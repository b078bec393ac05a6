"""Word lists and frequency lists, in the layouts in which people keep them."""

import csv
import logging
import re
from collections import Counter
from typing import Dict, List, NamedTuple, Optional, Sequence

from deepspeech_training.errors import UserError
from deepspeech_training.scorers.reading import read_lines
from deepspeech_training.scorers.spelling import ScorerSpelling, without_sentence_marks

log = logging.getLogger(__name__)

_SAMPLED_ROWS = 1000
_MOST_HEADINGS = 10
_FEWEST_TO_TOTAL = 6  # rows; in a shorter list, the last count may be the sum of the others by chance
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_GROUPING = re.compile(r"['\u2019\s]")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_SPACED_DECIMAL = re.compile(r"[^,]*[^,\s] +\d+,\d+|\d+,\d+ +[^,]+")
_NUMBERED_AFFIXES = re.compile(r"[^,/]*[^,/\d]/\d+(,\d+)+")  # as in the Turkish spelling dictionary
_HEADING = re.compile(r"words?|tokens?|terms?|vocabulary|word ?list", re.IGNORECASE)
_FORM = "Give one word to a line, with or without a count before or after it."


class _ListRow(NamedTuple):
    line: int
    cells: List[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_word_list(path: str, spelling: ScorerSpelling) -> Dict[str, float]:
    """Each word, spelt as text is, with its count. Without counts, all have 1."""
    rows = _rows(path)
    if not rows:
        raise UserError(f"There is no word in {path}. {_FORM}")
    column = _count_column(rows, path)
    rows = _without_headings(rows, column, path)
    counts = [1.0] * len(rows) if column is None else _counts(rows, column, path)
    if column is not None and len(rows) >= _FEWEST_TO_TOTAL and counts[-1] == sum(counts[:-1]):
        log.info("%s:%d is taken for the total of the counts.", path, rows.pop().line)
    words: Dict[str, float] = {}
    for row, count in zip(rows, counts):
        # What follows a slash in a spelling dictionary is the word's affix classes.
        entries = [cell.partition("/")[0] for cell in row.cells if cell and not _NUMBER.fullmatch(cell)]
        written = without_sentence_marks(" ".join(entries if len(rows) == 1 else entries[:1]))
        for word in spelling.words(written).split(" "):
            words[word] = count if column is None else count + words.get(word, 0)
    words.pop("", None)
    if not words:
        raise UserError(f"There is no word in {path}. {_FORM}")
    log.info("Read %s words from %s, %s counts.", f"{len(words):,}", path, "without" if column is None else "with")
    return words


def _has_commas_of_its_own(line: str) -> bool:
    return bool(_SPACED_DECIMAL.fullmatch(line) or _NUMBERED_AFFIXES.fullmatch(line))


def _rows(path: str) -> List[_ListRow]:
    lines = [(number, line.strip("\r\n")) for number, line in read_lines(path)]
    lines = [(number, line) for number, line in lines if line.strip(_SEPARATORS + ' "`') and line.lstrip()[:1] != "#"]
    sample = [line for _, line in lines[-_SAMPLED_ROWS:] if not _has_commas_of_its_own(line)]
    most = len(lines[-_SAMPLED_ROWS:]) / 2
    separator = next((mark for mark in _SEPARATORS if sum(mark in line for line in sample) > most), "")
    return [_ListRow(number, _cells(line, separator)) for number, line in lines]


def _cells(line: str, separator: str) -> List[str]:
    if not separator:
        # Spaces divide a word from its numbers, but not one word from the next.
        cells: List[str] = []
        for part in line.split():
            if cells and not _NUMBER.fullmatch(part) and not _NUMBER.fullmatch(cells[-1]):
                cells[-1] += f" {part}"
            else:
                cells.append(part)
        return cells
    # Lists made from text have a lone quotation mark as a word.
    is_quoted = '"' in line and line.count('"') % 2 == 0 and len(line) < csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if is_quoted else line.split(separator)
    return [cell.strip() for cell in cells]


def _count_column(rows: Sequence[_ListRow], path: str) -> Optional[int]:
    sample = rows[-_SAMPLED_ROWS:]
    numbers = Counter(column for row in sample for column, cell in enumerate(row.cells) if _NUMBER.fullmatch(cell))
    columns = [column for column, count in sorted(numbers.items()) if 2 * count >= len(sample)]
    if columns and columns[0] == 0 and _is_numbering([row.cell(0) for row in sample]):
        columns.pop(0)
    if len(columns) > 1:
        raise UserError(
            f"{path} has numbers in columns {columns[0] + 1} and {columns[1] + 1}, so its counts are unclear. {_FORM}"
        )
    return columns[0] if columns else None


def _is_numbering(cells: Sequence[str]) -> bool:
    numbers = [int(cell.rstrip(".")) for cell in cells if re.fullmatch(r"\d{1,18}\.?", cell)]
    return len(numbers) > 2 and all(later == earlier + 1 for earlier, later in zip(numbers, numbers[1:]))


def _without_headings(rows: List[_ListRow], column: Optional[int], path: str) -> List[_ListRow]:
    """A heading has no count. Where nothing has, it is a usual name of the column, or a title above single words."""
    sample = rows[-_SAMPLED_ROWS:]
    has_single_words = 2 * sum(" " not in " ".join(row.cells).strip() for row in sample) > len(sample)

    def is_title(row: _ListRow) -> bool:
        if column is not None:
            return not _NUMBER.fullmatch(row.cell(column))
        return has_single_words and " " in " ".join(row.cells).strip() and len(rows) > _MOST_HEADINGS

    count = 0
    for row in rows[:_MOST_HEADINGS]:
        names_columns = any(_HEADING.fullmatch(cell.strip('"')) for cell in row.cells[:2])
        if not (is_title(row) or (names_columns and column is None)):
            break
        count += 1
        if names_columns:
            break
    if 0 < count < len(rows):
        log.info("%s: the list is taken to start at line %d, after its heading.", path, rows[count].line)
    return rows[count:]


def _counts(rows: Sequence[_ListRow], column: int, path: str) -> List[float]:
    cells = [_GROUPING.sub("", row.cell(column)) for row in rows]
    decimal_marks = {mark for cell in cells for mark in ".," if mark in cell and not _THOUSANDS.fullmatch(cell)}
    counts = []
    for row, cell in zip(rows, cells):
        if _THOUSANDS.fullmatch(cell) and not decimal_marks & set(cell):
            raise UserError(
                f"{path}:{row.line} has the count {cell}, which may be thousands or a fraction. "
                "Write counts without a mark between the thousands."
            )
        try:
            count = float(cell.replace(",", "."))
        except ValueError:
            raise UserError(f"{path}:{row.line} has no count, and other lines have. Give all or none one.") from None
        if not 0 <= count < 1e30:
            raise UserError(f"{path}:{row.line} has the count {cell}. Give counts or frequencies, not their logs.")
        counts.append(count)
    # A word that was never seen is still wanted.
    least = min(filter(None, counts), default=2.0) / 2
    return [count or least for count in counts]
