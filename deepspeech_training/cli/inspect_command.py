"""`deepspeech-training inspect`: finds the checkpoints, exports and scorers at some paths, and says what they are."""

import contextlib
import os
import tempfile
import zipfile
import zlib
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence

from deepspeech_training.backends.exports import is_export
from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.load import load_checkpoint
from deepspeech_training.cli.arguments import read_flags
from deepspeech_training.cli.descriptions import describe_checkpoint, describe_export, describe_package, describe_scorer
from deepspeech_training.errors import UserError
from deepspeech_training.export.facts import read_export_facts
from deepspeech_training.export.wheel import is_wheel, unpack_data
from deepspeech_training.flags.command import Command
from deepspeech_training.io.storage import names_in, unpack_member
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.base.files import is_file, is_folder, join, open_file, read_head
from deepspeech_training.runtime.base.settings import Flag
from deepspeech_training.runtime.decoding.kenlm_layout import SIGNATURE
from deepspeech_training.runtime.decoding.scorer import Scorer, check_alphabet, read_scorer
from deepspeech_training.runtime.package.packaged import Contents

_FLAGS = [
    Flag("load", "auto", "which checkpoint of a folder", choices=("auto", "best", "last")),
    Flag("model", "", "one more PATH: the model that a scorer should fit"),
    Flag("alphabet_config_path", "", "an alphabet that a scorer should fit"),
]
INSPECTING = Command(
    {"Inspecting": _FLAGS},
    """deepspeech-training inspect PATH... [FLAGS]
Tells what a checkpoint, an export or a scorer is, and what runs it. A PATH may be a folder or an archive of them.
Each scorer is checked against each model. The exit status is 1 if one does not fit.""",
    "PATH...",
)

_SCORER = ".scorer"
_LANGUAGE_MODELS = (_SCORER, ".arpa")  # The second gets the scorer's advice on packaging it.
_BUILT_EXPORTS = "model"  # where `build` puts them, beside its scorer
_NO_MODEL = "not checked, since a scorer does not store its alphabet; name a model with --model"


class _Item(NamedTuple):
    path: str
    shown: str  # differs for a member of a zip
    package: Optional[Contents] = None  # if it is the model of one


def _is_scorer(path: str) -> bool:
    if is_file(path) and read_head(path).startswith(SIGNATURE):
        return True
    return path.lower().endswith(_LANGUAGE_MODELS) and not is_folder(path)


def _for_clients(file_names: Iterable[str], *more_endings: str) -> List[str]:
    visible = (name for name in file_names if not os.path.basename(name).startswith("."))
    return [name for name in visible if name.lower().endswith((*names.EXPORTS, _SCORER, *more_endings))]


def _unzipped(path: str, folder: str) -> Iterator[_Item]:
    """Members are written under numbers, so that no path in the archive is followed."""
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            members = _for_clients(archive.namelist())
            if not members:
                raise UserError(f"{path} is a zip archive that holds no exported model and no scorer.")
            for number, name in enumerate(members):
                copy = os.path.join(folder, f"{number}{os.path.splitext(name)[1]}")
                unpack_member(archive.open(name), archive.getinfo(name).file_size, copy, path)
                yield _Item(copy, f"{path}:{name if name.isprintable() else ascii(name)}")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be read as a zip archive ({error}). Download or export it again.") from None


def _unpacked(path: str, cleanup: contextlib.ExitStack) -> List[_Item]:
    """A package's model and scorer, or any other path as it is."""
    if not is_wheel(path) or is_folder(path):
        return [_Item(path, path)]
    contents, model, scorer = unpack_data(path, cleanup.enter_context(tempfile.TemporaryDirectory()))
    items = [_Item(model, path, contents)]
    if scorer:
        items.append(_Item(scorer, f"{path}:{os.path.basename(scorer)}"))
    return items


def _items(path: str, cleanup: contextlib.ExitStack) -> List[_Item]:
    if path.lower().endswith(".zip") and is_file(path):
        return list(_unzipped(path, cleanup.enter_context(tempfile.TemporaryDirectory())))
    held = names_in(path) if is_folder(path) else []
    paths = [join(path, name) for name in _for_clients(held, ".whl")]
    if paths and _BUILT_EXPORTS in held:
        below = join(path, _BUILT_EXPORTS)
        paths += [join(below, name) for name in _for_clients(names_in(below), ".whl")]
    # With nothing else it is taken for a checkpoint, and if it is none, the error lists what it holds.
    if not paths or any(name.endswith(names.INDEX) for name in held):
        paths.insert(0, path)
    return [item for each in paths for item in _unpacked(each, cleanup)]


@contextlib.contextmanager
def _named_as_shown(item: _Item) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(item.path, item.shown)) from None


def _describe_model(item: _Item, which: str) -> Optional[Alphabet]:
    """Print what it is, and give its alphabet if that is known."""
    if is_export(item.path):
        export = read_export_facts(item.path)
        lines = (
            describe_package(item.shown, item.package, export) if item.package else describe_export(item.shown, export)
        )
        print("\n".join(lines))
        return export.metadata.alphabet
    checkpoint = load_checkpoint(item.path, which)
    print("\n".join(describe_checkpoint(checkpoint)))
    return checkpoint.alphabet


def _misfit(item: _Item, scorer: Scorer, alphabet: Alphabet) -> str:
    try:
        with _named_as_shown(item):
            check_alphabet(scorer, alphabet)
    except UserError as error:
        return str(error)
    return ""


def _describe_scorer(item: _Item, alphabets: Dict[str, Alphabet]) -> bool:
    """Print what it is, and say whether it fits every alphabet."""
    scorer = read_scorer(item.path)
    scorer.check_every_ngram()
    misfits = {source: _misfit(item, scorer, alphabet) for source, alphabet in alphabets.items()}
    verdicts = [f"does not fit {source}. {why}" if why else f"fits {source}" for source, why in misfits.items()]
    print("\n".join(describe_scorer(item.shown, scorer, verdicts or [_NO_MODEL])))
    return not any(misfits.values())


def _inspect(items: Sequence[_Item], which: str, given_alphabets: Dict[str, Alphabet]) -> bool:
    """Whether every scorer fits every model."""
    alphabets = dict(given_alphabets)
    all_fit = True
    for number, item in enumerate(sorted(items, key=lambda item: _is_scorer(item.path))):
        print(end="\n" if number else "")
        with _named_as_shown(item):
            if _is_scorer(item.path):
                all_fit &= _describe_scorer(item, alphabets)
                continue
            alphabet = _describe_model(item, which)
        if alphabet:
            alphabets[item.shown] = alphabet
    return all_fit


def run_inspect(argv: List[str]) -> int:
    flags = read_flags(argv, INSPECTING)
    alphabet_path = flags.alphabet_config_path
    alphabets = {alphabet_path: read_alphabet(alphabet_path)} if alphabet_path else {}
    with contextlib.ExitStack() as cleanup:
        items = [item for path in filter(None, [*flags.arguments, flags.model]) for item in _items(path, cleanup)]
        return 0 if _inspect(items, flags.load, alphabets) else 1
