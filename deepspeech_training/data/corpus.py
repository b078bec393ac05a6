"""A folder of manifests as a corpus: which are its training, dev and test sets, going by the names of the files."""

import logging
import os
import posixpath
import re
from dataclasses import dataclass
from typing import Dict, List, Mapping, Sequence, Set, Tuple

from deepspeech_training.data.importers.librispeech import PARTS
from deepspeech_training.data.manifests import read_manifest
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import absolute, names_in
from deepspeech_training.runtime.files import exists, is_file, is_folder

log = logging.getLogger(__name__)

SETS = ("train", "dev", "test")
_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".sdb", ".tar")
SET_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "eval"), "test"),
}
# Common Voice's lists that are no set: they overlap the three, or nobody has checked them.
_NO_SETS = (
    "validated",
    "invalidated",
    "other",
    "reported",
    "clip_durations",
    "validated_sentences",
    "unvalidated_sentences",
)
_MORE_TO_TRAIN_ON = ("aligned", "labelled")  # what `align` and `label` write
_COMMON_VOICE_FOLDERS = ("clips", "audios")  # where `import` writes when it is given no target
_LIBRISPEECH = {f"librivox-{part}" for part in PARTS}


@dataclass(frozen=True)
class Corpus:
    """The files of a corpus. Where `dev` or `test` is empty, the folder has no such set."""

    folder: str
    train: Tuple[str, ...]
    dev: Tuple[str, ...]
    test: Tuple[str, ...]
    alphabet: str  # empty if there is none
    text: str  # likewise


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()


def _names(paths: Sequence[str]) -> str:
    return ", ".join(map(posixpath.basename, paths[:8])) + f" and {len(paths) - 8} more" * (len(paths) > 8)


def _manifests_in(folder: str) -> List[str]:
    names = [name for name in names_in(folder) if name.lower().endswith(_EXTENSIONS) and not name.startswith(".")]
    return [path for path in (posixpath.join(folder, name) for name in names) if is_file(path)]


def _manifests(folder: str) -> List[str]:
    """Less those that others were made from: Common Voice's tables, and the whole of an import that was split."""
    paths = _manifests_in(folder)
    tables = [path for path in paths if path.lower().endswith(".tsv")]
    if len(tables) == len(paths):
        below = (posixpath.join(folder, name) for name in _COMMON_VOICE_FOLDERS)
        paths = [path for subfolder in below for path in _manifests_in(subfolder)] or paths
    imported = {_stem(path) for path in paths if path not in tables}
    paths = [path for path in paths if path not in tables or _stem(path) not in imported]
    paths = [path for path in paths if f"{_stem(path)}-train" not in imported]
    return [path for path in paths if _stem(path) not in _NO_SETS] or paths


def _set_of(path: str) -> str:
    """The last word counts, since `import` puts it after the corpus's name, which may be anything."""
    words = re.findall(r"[^\W\d_]+", _stem(path))
    return next((SET_OF_WORD[word] for word in reversed(words) if word in SET_OF_WORD), "")


def _choose(name: str, candidates: Sequence[str], folder: str) -> Tuple[str, ...]:
    if all(_stem(path) in _LIBRISPEECH for path in candidates):
        return tuple(candidates)
    # Common Voice's train-all is all that was validated, less the speakers and sentences of dev and test.
    for stem in (f"{name}-all", name):
        candidates = [path for path in candidates if _stem(path) == stem] or candidates
    if len(candidates) > 1:
        raise UserError(
            f"{folder} has several files that could be the {name} set: {_names(candidates)}. "
            f"Name one with --{name}_files, or several with commas between."
        )
    return tuple(candidates)


def _located(path: str, folder: str) -> str:
    """A name that means nothing in the working directory may mean a file of the corpus."""
    inside = posixpath.join(folder, path)
    return absolute(inside if exists(inside) and not exists(path) else path)


def _audio_files(manifests: Sequence[str]) -> Set[str]:
    return {os.path.realpath(name) for path in manifests for name in set(read_manifest(path)[0].columns["path"])}


def _further_sets(candidates: Sequence[str], sets: Mapping[str, Sequence[str]], folder: str) -> List[str]:
    """Less any that the other sets were split from, which would put dev and test clips into training."""
    further: List[str] = []
    for stem in sorted(set(map(_stem, candidates))):
        (path,) = _choose("train", [path for path in candidates if _stem(path) == stem], folder)
        taken = _audio_files([*further, *(other for paths in sets.values() for other in paths)])
        if taken.isdisjoint(_audio_files([path])):
            further.append(path)
        else:
            log.info("%s is not trained on, since other sets list audio of it.", _names([path]), extra=HEADLINE)
    return further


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


def find_corpus(folder: str, given: Mapping[str, Sequence[str]], held_out: Sequence[str] = ()) -> Corpus:
    """`given` has the files that a user has named for a set. The sets in `held_out` are not looked for."""
    if not is_folder(folder):
        what = "is a file" if exists(folder) else "does not exist"
        raise UserError(f"{folder} {what}. Give the folder that has the corpus's manifests.")
    folder = absolute(folder)
    sets: Dict[str, Tuple[str, ...]] = {
        name: tuple(_located(path, folder) for path in given.get(name, ())) for name in SETS if name not in held_out
    }
    free = [path for path in _manifests(folder) if not any(path in paths for paths in sets.values())]
    for name in sets:
        sets[name] = sets[name] or _choose(name, [path for path in free if _set_of(path) == name], folder)
    made = [path for path in free if _stem(path) in _MORE_TO_TRAIN_ON]
    unexplained = [path for path in free if not _set_of(path) and path not in made]
    if not sets["train"] and len(unexplained) == 1:
        sets["train"] = (unexplained.pop(),)
    if made and not given.get("train") and (sets["train"] or not unexplained):
        sets["train"] += tuple(_further_sets(made, sets, folder))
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
    alphabet, text = (posixpath.join(folder, name) for name in ("alphabet.txt", "text.txt"))
    dev, test = (sets.get(name, ()) for name in ("dev", "test"))
    return Corpus(folder, sets["train"], dev, test, alphabet * is_file(alphabet), text * is_file(text))
