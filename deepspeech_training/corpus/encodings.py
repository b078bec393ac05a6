"""Undoing what a spreadsheet does to a manifest that it opens, or saves, in a code page and not in UTF-8."""

import re
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Callable, Dict, Match, Optional, Set

from deepspeech_training.corpus.supervisions import Cells, Rows

_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "mac_roman")
_SAMPLED_CELLS = 200


@lru_cache(maxsize=None)
def _characters(page: str) -> str:
    """Of each byte. Windows gives those that a page lacks their own numbers."""
    return "".join(bytes([byte]).decode(page, "ignore") or chr(byte) for byte in range(256))


def _misread(page: str, text: str) -> str:
    return "".join(map(_characters(page).__getitem__, text.encode("utf-8")))


def _read_rightly(page: str, run: Match[str]) -> str:
    with suppress(ValueError):  # The user has typed it.
        return bytes(map(_characters(page).index, run[0])).decode("utf-8")
    return run[0]


def _with_question_marks(page: str, text: str) -> str:
    return text.encode(page, "replace").decode(page)


def _cells(rows: Rows) -> Set[str]:
    return {cell for wav, row in rows.items() for cell in (wav, *row.values()) if not cell.isascii() or "?" in cell}


def restored(written: Rows, present: Rows) -> Optional[Rows]:
    """`present` with the letters that `written` had. None unless they have been spoilt, and all in one way."""
    before, after = _cells(written), _cells(present)
    lost = list(islice((cell for cell in sorted(before - after) if not cell.isascii()), _SAMPLED_CELLS))

    def matches(damage: Callable[[str], str]) -> int:
        return sum(damage(cell) in after for cell in lost)

    page = max(_CODE_PAGES, key=lambda page: matches(partial(_misread, page)))
    if matches(partial(_misread, page)):
        repair = partial(re.compile(r"[^\0-\x7f]+").sub, partial(_read_rightly, page))
        return {repair(wav): {name: repair(cell) for name, cell in row.items()} for wav, row in present.items()}
    damage = max((partial(_with_question_marks, page) for page in ("ascii", *_CODE_PAGES)), key=matches)
    if matches(damage) < 2 or any(damage(cell) != cell for cell in after):  # A person may type one for a doubt.
        return None
    wavs = {damage(wav): wav for wav in written}
    rows = {wavs.get(wav, wav): row for wav, row in present.items()}
    return {wav: _with_words_of(written.get(wav, {}), row, damage) for wav, row in rows.items()}


def _with_words_of(before: Cells, row: Cells, damage: Callable[[str], str]) -> Cells:
    """Several words may have become the same question marks, so those are taken in turn."""
    repaired: Dict[str, str] = {}
    for name, cell in row.items():
        words, repaired_words = before.get(name, "").split(" "), []
        for word in cell.split(" "):
            repaired_words.append(next((each for each in words if damage(each) == word), word))
            with suppress(ValueError):
                words.remove(repaired_words[-1])
        repaired[name] = " ".join(repaired_words)
    return repaired
