"""LDC93S1, the one recording that the Linguistic Data Consortium publishes as a sample of TIMIT."""

from pathlib import Path
from typing import List

from deepspeech_training.importers.audio_files import Utterance
from deepspeech_training.importers.download import obtain
from deepspeech_training.importers.pipeline import CorpusRules, Importer
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.io.storage import copy_file
from deepspeech_training.runtime.base.files import read_text
from deepspeech_training.text.corpus_rules import plain_sentence

URL = "https://catalog.ldc.upenn.edu/desc/addenda"


def import_ldc93s1(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """`source` is a URL or a folder that has LDC93S1.wav and LDC93S1.txt."""
    importer = Importer("ldc93s1", target, CorpusRules(plain_sentence), settings)
    wav, text = importer.folder / "LDC93S1.wav", importer.folder / "LDC93S1.txt"
    for path in (wav, text):
        found = path if path.exists() else obtain(source, path.name, importer.folder)
        if found != path:
            copy_file(str(found), str(path))
    # The text starts with the numbers of its first and last samples.
    transcript = read_text(str(text)).lstrip("0123456789 \t")
    importer.write("ldc93s1.csv", importer.convert([Utterance(str(text), str(wav), str(wav), transcript)]))
    return importer.finish()
