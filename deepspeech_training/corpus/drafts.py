"""Telling a model's draft from a person's text, when a file that `transcribe` wrote comes back.

Each utterance of a draft has a mark, such as `model:run#3-1a2b3c4d@12.340`: the model, the number of words, their
checksum, and a moment within the utterance. A checksum, unlike a copy of the text, outlasts a "replace all".
ELAN files, TextGrids and tables hold their marks. Those of other formats are in a hidden file beside the draft.
"""

import bisect
import math
import os
import re
import unicodedata
import zlib
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple
from urllib.parse import quote, unquote

from deepspeech_training.io.storage import file_digest, write_file
from deepspeech_training.runtime.base.files import exists, open_file

MARKS_NAME = "deepspeech-draft"  # of the ELAN property and of the Praat tier that hold the marks
COPY_TAG = ".draft"  # talk.eaf is filled in as talk.draft.eaf

_HOLDING_MARKS = (".eaf", ".textgrid")
_MARK = re.compile(r"(model:[\w%/.~-]{0,999})#(\d{1,9})-([0-9a-f]{8})(?:@(\d{1,9}\.\d+))?")


def _words(text: str) -> List[str]:
    """Less what programs change by themselves: spacing, case, Unicode's form, and what keeps text from being markup."""
    return unicodedata.normalize("NFC", text.replace("\u2060", "").casefold()).lstrip("'").split()


def _checksum(words: Sequence[str]) -> str:
    return f"{zlib.crc32(' '.join(words).encode('utf-8', 'replace')):08x}"


def make_mark(model: str, text: str, span: Optional[Tuple[float, float]] = None) -> str:
    """It has no character that XML, Praat or a spreadsheet would escape."""
    words = _words(text)
    moment = f"@{sum(span) / 2:.3f}" if span else ""
    return f"model:{quote(model, errors='replace')}#{len(words)}-{_checksum(words)}{moment}"


class Marks:
    """The marks that stand anywhere in some text."""

    def __init__(self, text: str) -> None:
        found = sorted(_MARK.findall(text), key=lambda mark: float(mark[-1] or 0))
        self._moments = [float(mark[-1] or 0) for mark in found]
        self._marks = [(int(count), checksum, unquote(model)) for model, count, checksum, _ in found]

    def __bool__(self) -> bool:
        return bool(self._marks)

    def labelled_by(self, text: str, span: Optional[Tuple[float, float]] = None) -> str:
        """model:NAME if the text is what a model wrote in that span, as one utterance or several. Otherwise empty."""
        start, end = span or (0, math.inf)
        within = self._marks[bisect.bisect_left(self._moments, start) : bisect.bisect_right(self._moments, end)]
        if not within:
            return ""
        models = {(count, checksum): model for count, checksum, model in within}
        counts = {count for count, _ in models}
        words = _words(text)
        reached: Dict[int, str] = {0: ""}  # the numbers of words that are all a model's, with that model
        for first in range(len(words)):
            for count in counts if first in reached else ():
                model = models.get((count, _checksum(words[first : first + count])))
                if model:
                    reached[first + count] = model
        return reached.get(len(words), "")


class DraftRecord(NamedTuple):
    """What the hidden file beside a draft says of it. It is empty for a person's own file."""

    written: Tuple[str, ...] = ()  # the file's digest as it was written; while it is being replaced, there are two
    original: str = ""  # the digest of the person's file, if this is a filled copy of one
    marks: Tuple[str, ...] = ()


def _record_path(path: str) -> str:
    name = os.path.basename(path)
    return f"{path[: len(path) - len(name)]}.{name}.draft"


def read_record(path: str) -> DraftRecord:
    if not exists(_record_path(path)):
        return DraftRecord()
    with open_file(_record_path(path)) as file:
        lines = [line.split() for line in file.read().decode("ascii", "replace").splitlines()]

    def values(key: str) -> Tuple[str, ...]:
        return tuple(line[1] for line in lines if len(line) == 2 and line[0] == key)

    return DraftRecord(values("written"), "".join(values("original")), values("mark"))


def write_record(path: str, record: DraftRecord) -> None:
    lines: Iterable[str] = (
        "# This tells what a model wrote from what a person corrected. Keep it beside its draft.",
        *(f"written {each}" for each in record.written),
        *([f"original {record.original}"] if record.original else []),
        *(f"mark {each}" for each in record.marks),
    )
    write_file(_record_path(path), "".join(f"{line}\n" for line in lines).encode("ascii"))


def is_untouched(path: str) -> bool:
    """Whether the file is, byte for byte, a draft as it was written."""
    written = read_record(path).written
    return bool(written) and file_digest(path) in written


def read_marks(path: str) -> Marks:
    """Those of a file of annotations, subtitles or plain text."""
    if not path.lower().endswith(_HOLDING_MARKS):
        return Marks("\n".join(read_record(path).marks))
    with open_file(path) as file:
        return Marks(file.read().replace(b"\0", b"").decode("ascii", "replace"))  # Praat may save as UTF-16.
