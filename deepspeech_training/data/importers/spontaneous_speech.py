"""Common Voice's Spontaneous Speech: one table of answers to questions, each with its split, and audios/."""

import re
from pathlib import Path
from typing import Iterator, List, Match, NamedTuple

from deepspeech_training.data.findings import MALFORMED, NO_TRANSCRIPT
from deepspeech_training.data.importers.pipeline import CorpusRules, Importer
from deepspeech_training.data.importers.transcripts import plain_sentence, read_text
from deepspeech_training.data.tables import Table, read_table
from deepspeech_training.errors import UserError

TABLE_NAME = "ss-corpus-*.tsv"
RULES = CorpusRules(plain_sentence)

# Only validated answers have a split.
_SETS = {"train": "train", "dev": "dev", "test": "test", "unassigned": "other", "": "other"}
# These stand for no words. Any other tag, such as [unclear], may hide some, and the rule rejects it.
_WORDLESS_TAG = re.compile(r"[\[<] *(disfluency|noise|silence) *[\]>]", re.IGNORECASE)
_ROW = re.compile(r'(?:(?<=\t)"[^"\t]*(?:""[^"\t]*)*"(?=\t)|[^\n])+')  # A cell in quotes may have line breaks.


class Answer(NamedTuple):
    """A row of the table that has been transcribed."""

    line: int
    audio: str
    transcript: str
    speaker: str
    set_name: str


def find_tables(release: Path) -> List[Path]:
    return sorted(release.glob(TABLE_NAME))


def read_answers(table: Path, importer: Importer) -> Iterator[Answer]:
    text = _ROW.sub(_on_one_line, read_text(table))
    rows, malformed, _ = _read_column(text, "transcription", table)
    splits = _read_column(text, "split", table).rows["transcript"]
    for line, _, reason in malformed:
        importer.skip(f"{table}:{line}", MALFORMED, reason)
    for row, split in zip(rows.itertuples(), splits):
        set_name = _SETS.get(split.strip().lower())
        if not set_name:
            importer.skip(f"{table}:{row.line}", MALFORMED, f"its split is {split!r}, not train, dev, test or empty")
        elif not row.transcript.strip():
            importer.skip(f"{table}:{row.line}", NO_TRANSCRIPT, "nobody has transcribed it yet")
        else:
            transcript = _WORDLESS_TAG.sub(" ", row.transcript)
            yield Answer(row.line, row.audio, transcript, getattr(row, "speaker", ""), set_name)


def _on_one_line(row: Match[str]) -> str:
    """The breaks move to the row's end, so that later rows keep their line numbers."""
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _read_column(text: str, column: str, table: Path) -> Table:
    """The table as the scripted sets' reader sees it, with `column` in the place of their sentence."""
    for own_name, scripted_name in (("audio_file", "path"), (column, "sentence")):
        text, found = re.subn(rf"\b{own_name.replace('_', '[_ -]')}\b", scripted_name, text, count=1, flags=re.I)
        if not found:
            raise UserError(f"{table} has no {own_name} column.")
    found_table = read_table(text, str(table))
    if "transcript" not in found_table.rows:
        raise UserError(f"{table} has no {column} column.")
    return found_table
