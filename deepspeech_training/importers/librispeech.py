"""LibriSpeech, in its own parts, which share no speaker."""

import logging
from pathlib import Path
from typing import Iterator, List

from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, file_name
from deepspeech_training.importers.download import is_url, obtain, unpack
from deepspeech_training.importers.pipeline import CorpusRules, Importer, existing_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.importers.text_files import keyed_lines
from deepspeech_training.text.corpus_rules import to_ascii

log = logging.getLogger(__name__)

URL = "https://www.openslr.org/resources/12"
PARTS = ("dev-clean", "dev-other", "test-clean", "test-other", "train-clean-100", "train-clean-360", "train-other-500")
RULES = CorpusRules(lambda text: to_ascii(text).lower())


def import_librispeech(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """`source` is a URL, or a folder of archives or unpacked parts. With no --parts, all that it has are taken."""
    parts = " ".join(settings.parts).split()
    for part in parts:
        if part not in PARTS:
            raise UserError(f"LibriSpeech has no part {part!r}. Its parts are {', '.join(PARTS)}.")
    importer = Importer("librivox", target, RULES, settings)
    corpus = importer.folder / "LibriSpeech"
    homes = [corpus] if is_url(source) else [existing_folder(source), existing_folder(source) / "LibriSpeech", corpus]

    def unpacked(part: str) -> Path:
        return next((home / part for home in homes if (home / part).is_dir()), corpus / part)

    parts = parts or [
        part for part in PARTS if is_url(source) or unpacked(part).is_dir() or Path(source, f"{part}.tar.gz").exists()
    ]
    if not parts:
        raise UserError(f"{source} has no part of LibriSpeech, such as dev-clean.tar.gz or dev-clean/.")
    for part in parts:
        if not unpacked(part).is_dir():
            archive = obtain(source, f"{part}.tar.gz", importer.folder)
            log.info("Unpacking %s", archive)
            unpack(archive, corpus / part, depth=2)
        importer.write(f"librivox-{part}.csv", importer.convert(_utterances(unpacked(part), corpus / f"{part}-wav")))
    return importer.finish()


def _utterances(part: Path, wavs: Path) -> Iterator[Utterance]:
    for chapter in sorted(part.rglob("[!.]*.trans.txt")):
        for origin, key, transcript in keyed_lines(chapter):
            name = file_name(key)
            audio, wav = str(chapter.with_name(f"{name}.flac")), str(wavs / f"{name}.wav")
            yield Utterance(origin, audio, wav, transcript, speaker=key.split("-")[0])
