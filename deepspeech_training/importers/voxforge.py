"""VoxForge: thousands of small archives, each one sitting of one speaker."""

import os
import re
from pathlib import Path
from typing import Iterator, List, Optional, Tuple
from urllib.parse import unquote

from deepspeech_training.corpus.splits import Shares
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, file_name
from deepspeech_training.importers.download import LinkRefused, download, is_served, is_url, obtain, unpack
from deepspeech_training.importers.pipeline import CorpusRules, Importer, existing_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.importers.text_files import keyed_lines
from deepspeech_training.text.corpus_rules import letters_only

URL = "http://www.repository.voxforge1.org/downloads/SpeechCorpus/Trunk/Audio/Main/16kHz_16bit"
MOST_DEAD_IN_A_ROW = 20
# A higher speaking rate means a cut-off clip.
RULES = CorpusRules(
    letters_only, max_seconds=20.0, min_seconds=0.5, min_seconds_per_character=0.04375, shares=Shares(0.01, 0.01)
)


def import_voxforge(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """`source` is the URL of a page that links the .tgz archives, or a folder of them."""
    importer = Importer("voxforge", target, RULES, settings)
    utterances: List[Utterance] = []
    for sitting, archive in _sittings(source, importer):
        try:
            if archive:
                unpack(archive, sitting, depth=1)
            utterances += _utterances(sitting)
        except UserError as error:  # one bad upload among thousands
            importer.skip("", "unreadable archive", str(error))
    return importer.split_and_finish(importer.convert(utterances))


def _sittings(source: str, importer: Importer) -> Iterator[Tuple[Path, Optional[Path]]]:
    """Each sitting's folder, and its archive unless that has been unpacked. A dead link is passed over."""
    archives = importer.folder / "archive"
    dead_in_a_row = 0
    for name in _archive_names(source, archives):
        sitting = importer.folder / "unpacked" / name[: -len(".tgz")]
        if not (sitting.is_dir() or is_url(source) or Path(source, name).is_file()):
            importer.skip(os.path.join(source, name), "dead link", "it leads to no file")
            continue
        try:
            archive = None if sitting.is_dir() else obtain(source, name, archives)
        except LinkRefused as error:
            dead_in_a_row += 1
            if dead_in_a_row == MOST_DEAD_IN_A_ROW or not is_served(_index_url(source)):
                advice = (
                    f"The server is failing, not one link. To import what has come so far, give {archives} as SOURCE."
                )
                raise UserError(f"{error}\n{advice}") from None
            importer.skip("", "dead link", str(error))
        else:
            dead_in_a_row = 0
            yield sitting, archive


def _index_url(source: str) -> str:
    return f"{source.rstrip('/')}/"


def _archive_names(source: str, archives: Path) -> List[str]:
    if is_url(source):
        index = download(_index_url(source), archives / "index.html")
        links = re.findall(r"""href=["']?(?:[^"'>\s]*/)?([^"'>/\s]+\.tgz)""", index.read_text("latin-1"), re.IGNORECASE)
        names = {name for name in map(unquote, links) if file_name(name) == name}
        if not names:
            index.unlink()
    else:
        names = {path.name for path in existing_folder(source).glob("[!.]*.tgz")}
    if not names:
        raise UserError(f"{source} has no .tgz archive.")
    return sorted(names)


def _utterances(sitting: Path) -> Iterator[Utterance]:
    prompts = sitting / "etc/PROMPTS"
    if not prompts.is_file():
        raise UserError(f"{sitting} has no etc/PROMPTS.")
    # Archives are named USER-DATE-CODE. All anonymous ones count as one speaker, since any two may be.
    speaker = re.sub(r"[-_]\d{8}.*", "", sitting.name).lower()
    for origin, key, transcript in keyed_lines(prompts):
        name = file_name(key.split("/")[-1])
        wav, flac = sitting / f"wav/{name}.wav", sitting / f"flac/{name}.flac"
        yield Utterance(origin, str(flac if flac.exists() else wav), str(wav), transcript, speaker)
