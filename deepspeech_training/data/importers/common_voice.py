"""An unpacked Common Voice release, in the release's own splits."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import Dict, Iterator, List
from unicodedata import normalize

from deepspeech_training.data.findings import MALFORMED
from deepspeech_training.data.importers import spontaneous_speech
from deepspeech_training.data.importers.audio_files import Utterance, file_name
from deepspeech_training.data.importers.pipeline import CorpusRules, Importer, ImportSettings, Row, existing_folder
from deepspeech_training.data.importers.transcripts import plain_sentence, read_text
from deepspeech_training.data.tables import read_table
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

SETS = ("test", "dev", "train", "validated", "other")
# The recorder stops at 15 s, the server accepts 17, and the MP3 encoder adds a little.
RULES = CorpusRules(plain_sentence, max_seconds=18.0)


def import_common_voice(source: str, target: str, settings: ImportSettings, audio_dir: str = "") -> List[Path]:
    """With no `target`, the WAV files and the manifests go beside the MP3 files, where DeepSpeech puts them."""
    release = existing_folder(source)
    tables = {name: release / f"{name}.tsv" for name in SETS if (release / f"{name}.tsv").is_file()}
    if not tables:
        return _import_spontaneous(_spontaneous_table(release, source), target, settings, audio_dir)
    clips = existing_folder(audio_dir or str(release / "clips"))
    importer = Importer("common-voice", Path(os.path.abspath(target or clips)), RULES, settings)

    sets: Dict[str, List[Row]] = {}
    for name, table in tables.items():
        sets[name] = importer.convert(_utterances(table, clips, importer))
        importer.write(f"{name}.csv", sets[name])
    held_out = [*sets.get("test", ()), *sets.get("dev", ())]
    speakers = {row.speaker for row in held_out} - {""}
    sentences = {normalize("NFC", row.transcript) for row in held_out}  # an equivalent spelling is the same sentence
    if "validated" in sets:
        apart = [
            row
            for row in sets["validated"]
            if row.speaker not in speakers and normalize("NFC", row.transcript) not in sentences
        ]
        importer.write("train-all.csv", apart)
    shared = speakers & {row.speaker for row in sets.get("train", ())}
    if shared:
        log.warning(
            "This release's train.tsv shares %d speakers with dev or test; train-all.csv has none.", len(shared)
        )
    return importer.finish()


def _spontaneous_table(release: Path, source: str) -> Path:
    tables = spontaneous_speech.find_tables(release)
    if len(tables) > 1:
        raise UserError(f"{source} has both {tables[0].name} and {tables[1].name}. Give each language a folder.")
    if tables:
        return tables[0]
    patterns = (
        f"{depth}/{name}" for depth in ("*", "*/*") for name in ("validated.tsv", spontaneous_speech.TABLE_NAME)
    )
    nearby = sorted(str(path.parent) for pattern in patterns for path in release.glob(pattern))
    advice = f"Try {nearby[0]}." if nearby else "Give the language's folder, which holds them and clips/ or audios/."
    raise UserError(f"{source} has none of {', '.join(f'{name}.tsv' for name in SETS)}, ss-corpus-LOCALE.tsv. {advice}")


def _import_spontaneous(table: Path, target: str, settings: ImportSettings, audio_dir: str) -> List[Path]:
    clips = existing_folder(audio_dir or str(table.with_name("audios")))
    importer = Importer("common-voice", Path(os.path.abspath(target or clips)), spontaneous_speech.RULES, settings)
    sets: Dict[str, List[Utterance]] = defaultdict(list)
    for line, audio, transcript, speaker, name in spontaneous_speech.read_answers(table, importer):
        sets[name].append(_utterance(f"{table}:{line}", audio, transcript, speaker, clips, importer.folder))
    for name in SETS:
        if name in sets:
            importer.write(f"{name}.csv", importer.convert(sets[name]))
    return importer.finish()


def _utterances(table: Path, clips: Path, importer: Importer) -> Iterator[Utterance]:
    rows, malformed, _ = read_table(read_text(table), str(table))
    if "transcript" not in rows:
        raise UserError(f"{table} has no sentence column.")
    for line, _, reason in malformed:
        importer.skip(f"{table}:{line}", MALFORMED, reason)
    for row in rows.itertuples():
        speaker = getattr(row, "speaker", "")
        yield _utterance(f"{table}:{row.line}", row.audio, row.transcript, speaker, clips, importer.folder)


def _utterance(origin: str, name: str, transcript: str, speaker: str, clips: Path, wavs: Path) -> Utterance:
    name = name.strip()
    stem, extension = os.path.splitext(name)
    wav = file_name(stem if extension.lower() in ("", ".mp3", ".wav") else name) + ".wav"
    audio = os.path.join(clips, name if extension else f"{name}.mp3")
    return Utterance(origin, audio, os.path.join(wavs, wav), transcript, speaker.strip())
