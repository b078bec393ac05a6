"""A supervision: a span of a recording with its text, its speaker, its origin and the set that it is in."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Dict, List, Tuple

from deepspeech_training.corpus.clips import is_models_mark
from deepspeech_training.corpus.spans import Span

MODEL, ALIGNMENT, PERSON = range(3)  # Origins. Where spans overlap, the higher wins.
ALIGNED, LABELLED = "aligned", "labelled"  # the sources that are no import
TO_TRANSCRIBE = "to-transcribe.csv"
# A user removes a row. It is gone once its source lacks it. A doubtful one is in no set until it is corrected.
LISTED, REMOVED, GONE, DOUBTFUL = "listed", "removed", "gone", "doubtful"

SETS = ("train", "dev", "test")
HELD_OUT = ("dev", "test")
SET_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "eval"), "test"),
}
# Lists that are no set, most of them Common Voice's: they overlap the three, or nobody has checked them.
NO_SETS = (
    *("validated", "invalidated", "other", "reported", "clip_durations"),
    *("validated_sentences", "unvalidated_sentences", "to-transcribe"),
)

SET = "set"  # among a supervision's edits, if the user has moved its row
EDITABLE = ("transcript", "speaker", "labelled_by")
# We work these out, and a spreadsheet changes numbers merely by saving them. Any other column is the user's.
DERIVED = ("wav_filename", "wav_filesize", "score", "confidence", "recording", "start", "end", "original")

Cells = Dict[str, str]  # a row, by column
Rows = Dict[str, Cells]  # by `wav_filename`


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0].lower()


def named_set(path: str) -> str:
    """The last word counts, since `import` puts it after the corpus's name, which may be anything."""
    words = re.findall(r"[^\W\d_]+", stem(path))
    return next((SET_OF_WORD[word] for word in reversed(words) if word in SET_OF_WORD), "")


@lru_cache(maxsize=None)
def _set_of_manifest(name: str) -> str:
    return "" if stem(name) in NO_SETS else named_set(name) or "train"


@dataclass(eq=False)
class Supervision:
    """One clip of a corpus. A command gives the first five fields, and the corpus keeps the rest."""

    wav: str  # relative to the corpus
    span: Span
    cells: Cells  # its row, less `wav_filename`
    audio: str = ""  # where the recording was last seen
    manifest: str = ""  # of its set; empty if it is in none, and so only in `whole`

    whole: str = ""  # a manifest that lists it besides: that of all of its import, or `TO_TRANSCRIBE`
    source: str = ""  # the name of its import, or `ALIGNED` or `LABELLED`
    root: str = ""  # the SOURCE that the command was given
    stamp: str = ""  # of `audio`, when its sound was read
    origin: int = PERSON  # of the text that the command gave
    run: int = 0  # Rows that came in one run never displace one another: their source has them side by side.
    priority: int = 0  # the last run that gave it a new text
    state: str = LISTED
    edits: List[str] = field(default_factory=list)  # the columns that the user has changed
    given: str = ""  # the command's text, if the user has changed it
    # From a folder that kept no record of edits: the rows that it had, one of which may be the user's.
    unverified: List[Cells] = field(default_factory=list)

    @property
    def transcript(self) -> str:
        return self.cells.get("transcript", "")

    @property
    def speaker(self) -> str:
        return self.cells.get("speaker", "")

    @property
    def set(self) -> str:
        return _set_of_manifest(self.manifest)

    @property
    def is_edited(self) -> bool:
        return bool(self.unverified) or any(column in (*EDITABLE, SET) for column in self.edits)

    @property
    def rank(self) -> Tuple[int, bool]:
        is_corrected = "transcript" in self.edits or "labelled_by" in self.edits
        is_models = is_models_mark(self.cells.get("labelled_by", ""))
        return MODEL if is_models else PERSON if is_corrected else self.origin, self.is_edited

    def edit(self, changes: Cells) -> None:
        """A text that the user has changed is no longer a model's."""
        if "transcript" in changes:
            self.given = self.given or self.transcript
            if is_models_mark(self.cells.get("labelled_by", "")):
                changes = {"labelled_by": "", **changes}
        self.cells.update(changes)
        self.edits = sorted({*self.edits, *changes})
        if self.state == DOUBTFUL and self.rank[0] == PERSON:
            self.state = LISTED

    def move(self, manifest: str) -> None:
        self.manifest, self.edits = manifest, sorted({*self.edits, SET})


def origin_of(source: str, cells: Cells) -> int:
    if source == LABELLED or is_models_mark(cells.get("labelled_by", "")):
        return MODEL
    return ALIGNMENT if source == ALIGNED else PERSON
