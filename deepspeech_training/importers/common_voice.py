"""An unpacked Common Voice release, in its own splits: a table for each, or one of spontaneous answers for all."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, Dict, Iterator, List, Match, Tuple
from unicodedata import normalize

from deepspeech_training.corpus.check import NO_TRANSCRIPT
from deepspeech_training.corpus.clips import MALFORMED
from deepspeech_training.corpus.supervisions import Supervision
from deepspeech_training.corpus.tables import read_table
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, file_name
from deepspeech_training.importers.pipeline import CorpusRules, Importer, existing_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.runtime.base.files import read_text
from deepspeech_training.text.corpus_rules import plain_sentence

log = logging.getLogger(__name__)

SETS = ("test", "dev", "train", "validated", "other")
# The recorder stops at 15 s, the server accepts 17, and the MP3 encoder adds a little.
RULES = CorpusRules(plain_sentence, max_seconds=18.0)
SPONTANEOUS_RULES = CorpusRules(plain_sentence)

_COLUMNS = {"audio": "path", "transcript": "sentence"}
_SPONTANEOUS_COLUMNS = {"audio": "audio_file", "transcript": "transcription", "split": "split"}
_SPONTANEOUS_TABLE = "ss-corpus-*.tsv"
# Only validated answers have a split.
_SET_OF_SPLIT = {"train": "train", "dev": "dev", "test": "test", "unassigned": "other", "": "other"}
# These stand for no words. Any other tag, such as [unclear], may hide some, and the rule rejects it.
_WORDLESS_TAG = re.compile(r"[\[<] *(disfluency|noise|silence) *[\]>]", re.IGNORECASE)
_ROW = re.compile(r'(?:(?<=\t)"[^"\t]*(?:""[^"\t]*)*"(?=\t)|[^\n])+')  # A cell in quotes may have line breaks.


def import_common_voice(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """With no `target`, the WAV files and the manifests go beside the MP3 files, where DeepSpeech puts them."""
    release = existing_folder(source)
    tables = {name: release / f"{name}.tsv" for name in SETS if (release / f"{name}.tsv").is_file()}
    if not tables:
        return _import_spontaneous(_spontaneous_table(release, source), target, settings)
    clips = existing_folder(settings.audio_dir or str(release / "clips"))
    importer = Importer("common-voice", target or str(clips), RULES, settings)

    sets: Dict[str, List[Supervision]] = {}
    for name, table in tables.items():
        rows = _read_rows(read_text(str(table)), table, clips, importer, _COLUMNS)
        sets[name] = importer.convert(utterance for utterance, _ in rows)
        importer.write(f"{name}.csv", sets[name], with_speakers=True)
    held_out = [*sets.get("test", ()), *sets.get("dev", ())]
    speakers = {row.speaker for row in held_out} - {""}
    sentences = {normalize("NFC", row.transcript) for row in held_out}  # an equivalent spelling is the same sentence
    if "validated" in sets:
        apart = [
            row
            for row in sets["validated"]
            if row.speaker not in speakers and normalize("NFC", row.transcript) not in sentences
        ]
        importer.write("train-all.csv", apart, with_speakers=True)
    shared = speakers & {row.speaker for row in sets.get("train", ())}
    if shared:
        log.warning(
            "This release's train.tsv shares %d speakers with dev or test; train-all.csv has none.", len(shared)
        )
    return importer.finish()


def _spontaneous_table(release: Path, source: str) -> Path:
    tables = sorted(release.glob(_SPONTANEOUS_TABLE))
    if len(tables) > 1:
        raise UserError(f"{source} has both {tables[0].name} and {tables[1].name}. Give each language a folder.")
    if tables:
        return tables[0]
    patterns = (f"{depth}/{name}" for depth in ("*", "*/*") for name in ("validated.tsv", _SPONTANEOUS_TABLE))
    nearby = sorted(str(path.parent) for pattern in patterns for path in release.glob(pattern))
    advice = f"Try {nearby[0]}." if nearby else "Give the language's folder, which holds them and clips/ or audios/."
    raise UserError(f"{source} has none of {', '.join(f'{name}.tsv' for name in SETS)}, ss-corpus-LOCALE.tsv. {advice}")


def _import_spontaneous(table: Path, target: str, settings: ImportSettings) -> List[Path]:
    clips = existing_folder(settings.audio_dir or str(table.with_name("audios")))
    importer = Importer("common-voice", target or str(clips), SPONTANEOUS_RULES, settings)
    sets: Dict[str, List[Utterance]] = defaultdict(list)
    text = _ROW.sub(_on_one_line, read_text(str(table)))
    for utterance, row in _read_rows(text, table, clips, importer, _SPONTANEOUS_COLUMNS):
        name = _SET_OF_SPLIT.get(row["split"].strip().lower())
        if not name:
            importer.skip(utterance.origin, MALFORMED, f"its split is {row['split']!r}, not train, dev, test or empty")
        elif not utterance.transcript.strip():
            importer.skip(utterance.origin, NO_TRANSCRIPT, "nobody has transcribed it yet")
        else:
            sets[name].append(utterance._replace(transcript=_WORDLESS_TAG.sub(" ", utterance.transcript)))
    for name in SETS:
        if name in sets:
            importer.write(f"{name}.csv", importer.convert(sets[name]), with_speakers=True)
    return importer.finish()


def _on_one_line(row: Match[str]) -> str:
    """The breaks move to the row's end, so that later rows keep their line numbers."""
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _read_rows(
    text: str, table: Path, clips: Path, importer: Importer, columns: Dict[str, str]
) -> Iterator[Tuple[Utterance, Dict[str, Any]]]:
    """`columns` has the name of each field that the table must have."""
    parsed = read_table(text, str(table), own_names=columns)
    for field in columns.keys() - parsed.columns.keys():
        raise UserError(f"{table} has no {columns[field]} column.")
    for line, _, reason in parsed.malformed:
        importer.skip(f"{table}:{line}", MALFORMED, reason)
    for row in parsed.rows():
        name, speaker = row["audio"].strip(), row.get("speaker", "").strip()
        stem, extension = os.path.splitext(name)
        wav = importer.folder / f"{file_name(stem if extension.lower() in ('', '.mp3', '.wav') else name)}.wav"
        audio = os.path.join(clips, name if extension else f"{name}.mp3")
        yield Utterance(f"{table}:{row['line']}", audio, str(wav), row["transcript"], speaker), row
