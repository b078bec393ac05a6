"""A folder of manifests as a corpus: which are its training, dev and test sets, going by the names of the files."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, List, Mapping, Sequence, Set, Tuple

from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.supervisions import ALIGNED, HELD_OUT, LABELLED, NO_SETS, SETS, named_set, stem
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE, some_of
from deepspeech_training.io.storage import absolute, names_in
from deepspeech_training.runtime.base.files import exists, file_size, is_file, is_folder, is_remote, join

log = logging.getLogger(__name__)

_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".sdb", ".tar")
_COMMON_VOICE_FOLDERS = ("clips", "audios")  # where `import` writes when it is given no target
_LIBRISPEECH = re.compile(r"librivox-(train|dev|test)-(clean|other)(-\d+)?")
_MADE = (ALIGNED, LABELLED)
_LONGEST_HEADER = 4096


@dataclass(frozen=True)
class CorpusFiles:
    """The files of a corpus. Where `dev` or `test` is empty, the folder has no such set."""

    folder: str
    train: Tuple[str, ...]
    dev: Tuple[str, ...]
    test: Tuple[str, ...]
    alphabet: str  # empty if there is none
    text: str  # likewise
    imported: Tuple[str, ...] = ()  # "dev" and "test", where the user has neither named nor made that set


def _names(paths: Sequence[str]) -> str:
    return some_of(map(os.path.basename, paths), 8)


def _manifests_in(folder: str) -> List[str]:
    names = [name for name in names_in(folder) if name.lower().endswith(_EXTENSIONS) and not name.startswith(".")]
    return [path for path in (join(folder, name) for name in names) if is_file(path)]


def _manifests(folder: str) -> List[str]:
    """Less those that others were made from: Common Voice's tables, and the whole of an import that was split."""
    paths = _manifests_in(folder)
    tables = [path for path in paths if path.lower().endswith(".tsv")]
    if len(tables) == len(paths):
        below = (join(folder, name) for name in _COMMON_VOICE_FOLDERS)
        paths = [path for subfolder in below for path in _manifests_in(subfolder)] or paths
    imported = {stem(path) for path in paths if path not in tables}
    paths = [path for path in paths if path not in tables or stem(path) not in imported]
    paths = [path for path in paths if f"{stem(path)}-train" not in imported]
    return [path for path in paths if stem(path) not in NO_SETS] or paths


def _choose(name: str, candidates: Sequence[str], folder: str) -> Tuple[str, ...]:
    if all(_LIBRISPEECH.fullmatch(stem(path)) for path in candidates):
        return tuple(candidates)
    # Common Voice's train-all is all that was validated, less the speakers and sentences of dev and test.
    for wanted in (f"{name}-all", name):
        candidates = [path for path in candidates if stem(path) == wanted] or candidates
    if len(candidates) > 1:
        raise UserError(
            f"{folder} has several files that could be the {name} set: {_names(candidates)}. "
            f"Name one with --{name}_files, or several with commas between."
        )
    return tuple(candidates)


def _located(path: str, folder: str) -> str:
    """A name that means nothing in the working directory may mean a file of the corpus."""
    inside = join(folder, path)
    return absolute(inside if exists(inside) and not exists(path) else path)


def _audio_files(manifests: Sequence[str]) -> Set[str]:
    return {os.path.realpath(name) for path in manifests for name in set(read_manifest(path)[0].columns["path"])}


def _is_empty(path: str) -> bool:
    """A header with no rows, as Common Voice has for the dev or test set of a small language."""
    try:
        if not 0 < file_size(path) < _LONGEST_HEADER:
            return False
        clips, malformed = read_manifest(path)
        return not (len(clips) or malformed)
    except UserError:
        return False


def _imported(folder: str) -> Tuple[Set[str], Set[str], Set[str]]:
    """Of what `import` wrote: the sets named after its sources, the lists of those sets together, and every set."""
    if is_remote(folder):
        return set(), set(), set()
    corpus = Corpus(Path(folder))
    for name in (name for name in corpus.store.unwritten if corpus.store.content(name) is None):
        raise UserError(f"A command was stopped before it wrote {join(folder, name)}. Run it again.")
    rows = {(each.source, each.manifest, each.whole) for each in corpus.supervisions}
    sets = {manifest for source, manifest, _ in rows if manifest.startswith(source) and source not in _MADE}
    needed = {whole for _, manifest, whole in rows if manifest == whole or corpus.store.is_deleted(manifest)}
    return sets, {whole for _, _, whole in rows} - needed, {manifest for _, manifest, _ in rows}


def _written_sets(folder: str, free: Sequence[str], imported: Set[str]) -> List[str]:
    written = [path for path in free if os.path.basename(path) in imported and stem(path) not in SETS]
    for name in _MADE:
        written += _choose("train", [path for path in free if stem(path) == name], folder)
    return written


def _was_divided(path: str, by_user: Sequence[str]) -> bool:
    """Whether the user has made their own sets of this manifest, and so may have left some of it out."""
    listed = _audio_files([path]) if by_user else set()
    if 2 * len(listed & _audio_files(by_user if listed else [])) <= len(listed):
        return False
    log.info("%s is not trained on, since other sets list most of it.", _names([path]), extra=HEADLINE)
    return True


def _refuse_gaps(sets: Mapping[str, Sequence[str]], unexplained: Sequence[str], folder: str) -> None:
    missing = [name for name in SETS if name in sets and not sets[name]]
    if missing and unexplained:
        raise UserError(
            f"{folder} has no {missing[0]} set by name, such as {missing[0]}.csv, and has files whose names do not "
            f"say which set they are: {_names(unexplained)}. Name the set with --{missing[0]}_files"
            + ("." if missing[0] == "train" else f", or hold it out of the training set with --{missing[0]}_split 0.1.")
        )
    if not sets["train"] and any(sets.values()):
        found = _names([path for paths in sets.values() for path in paths])
        raise UserError(f"{folder} has no training set, only {found}. Name one with --train_files.")
    if not sets["train"]:
        raise UserError(
            f"{folder} has no manifest ({', '.join(_EXTENSIONS)}). Give the folder that has train.csv, or make one "
            "from recordings with `deepspeech-training import`."
        )


def find_corpus(folder: str, given: Mapping[str, Sequence[str]], held_out: Sequence[str] = ()) -> CorpusFiles:
    """`given` has the files that a user has named for a set. The sets in `held_out` are not looked for."""
    if not is_folder(folder):
        what = "is a file" if exists(folder) else "does not exist"
        raise UserError(f"{folder} {what}. Give the folder that has the corpus's manifests.")
    folder = absolute(folder)
    sets: Dict[str, Tuple[str, ...]] = {
        name: tuple(_located(path, folder) for path in given.get(name, ())) for name in SETS if name not in held_out
    }
    free = [path for path in _manifests(folder) if not any(path in paths for paths in sets.values())]
    free = [path for path in free if named_set(path) not in HELD_OUT or not _is_empty(path)]
    imported, wholes, ours = _imported(folder)
    free = [path for path in free if os.path.basename(path) not in wholes]
    written = _written_sets(folder, free, imported)
    others = [path for path in free if path not in written]
    for name in sets:
        sets[name] = sets[name] or _choose(name, [path for path in others if named_set(path) == name], folder)
    unexplained = [path for path in others if not named_set(path)]
    training = [path for path in written if named_set(path) not in HELD_OUT]
    has_import = any(stem(path) not in _MADE for path in training)
    if not sets["train"] and len(unexplained) == 1 and not has_import:
        sets["train"] = (unexplained.pop(),)
    by_user = [path for paths in sets.values() for path in paths] if sets["train"] else []
    if not given.get("train") and (sets["train"] or has_import or not unexplained):
        sets["train"] += tuple(path for path in training if not _was_divided(path, by_user))
    unnamed = (name for name in HELD_OUT if name in sets and not given.get(name))
    from_imports = tuple(name for name in unnamed if ours.issuperset(map(os.path.basename, sets[name])))
    for name in sets:
        of_sources = tuple(path for path in written if named_set(path) == name)
        # A later import's test.csv joins the test set, where the user's own takes its place.
        sets[name] = of_sources + sets[name] if name in from_imports else sets[name] or of_sources
    _refuse_gaps(sets, unexplained, folder)
    for name in ("dev", "test"):
        for path in set(sets.get(name, ())) & set(sets["train"]):
            raise UserError(f"{path} is the {name} set and a training set too. Give --{name}_files other clips.")
    unused = [path for path in free if not any(path in paths for paths in sets.values())]
    if unused:
        log.info(
            "Not used: %s. --train_files, --dev_files and --test_files choose other sets.",
            _names(unused),
            extra=HEADLINE,
        )
    alphabet, text = (join(folder, name) for name in ("alphabet.txt", "text.txt"))
    dev, test = (sets.get(name, ()) for name in ("dev", "test"))
    return CorpusFiles(
        folder, sets["train"], dev, test, alphabet * is_file(alphabet), text * is_file(text), from_imports
    )
