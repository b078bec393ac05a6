"""Where `convert` writes: what it may replace, and the layouts that DeepSpeech's data_set_tool gave its output."""

import io
import os
import re
import tarfile
import tempfile
import time
from contextlib import suppress
from typing import IO, Iterable, List, Sequence

from deepspeech_training.data.clips import ClipSet
from deepspeech_training.data.manifests import write_csv
from deepspeech_training.data.tars import LISTING
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import (
    absolute,
    make_folder,
    move_all_or_none,
    names_in,
    partial_name,
    remove,
    replacing,
    writing,
)
from deepspeech_training.runtime.files import exists, filesystem, is_remote, open_file

SDB, CSV, TAR, WAV = "sdb", "csv", "tar", "wav"
_FORMS = {".sdb": SDB, ".csv": CSV, ".tar": TAR, ".tar.gz": TAR, ".tgz": TAR, ".wav": WAV}
_SAMPLE_NAME = re.compile(r"sample\d{8}\.wav")
_STAGING_NAME = re.compile(r"(new|old)\.\w{8}\.partial")  # A kill leaves these behind.
_TAR_FOLDER = "samples"


def _sample_name(index: int) -> str:
    return f"sample{index:08d}.wav"


def _folder_of(target: str) -> str:
    return target[: -len(".csv")]


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def form_of(target: str) -> str:
    name = os.path.basename(target).lower()
    for extension, form in _FORMS.items():
        if name.endswith(extension) and name[: -len(extension)].strip("."):
            return form
    raise UserError(f"Cannot tell what to write from the name {target}. End it in {', '.join(_FORMS)}.")


def check_target(target: str, force: bool, include: Sequence[str] = (), inputs: Sequence[ClipSet] = ()) -> str:
    """The target's form. Raises UserError if writing it would harm an input or, without `force`, any file at all."""
    form = form_of(target)
    _check_included(include, form)
    system, inner = filesystem(target)
    if system.isdir(inner):
        raise UserError(f"{target} is a folder. Name a file to write.")
    replaced = [target] if system.exists(inner) else []
    if form == CSV:
        folder = _folder_of(target)
        names = [name for name in names_in(folder) if not _STAGING_NAME.fullmatch(name)]
        if system.isfile(_folder_of(inner)) or not all(map(_SAMPLE_NAME.fullmatch, names)):
            raise UserError(f"The audio of {target} would go into {folder}, which holds other things. Use a new name.")
        replaced += [f"{folder}/{name}" for name in names]
    if replaced and not force:
        raise UserError(f"{replaced[0]} is already there. Choose another target, or add --force to replace it.")
    if replaced:
        read = set(include).union(*(clips.columns[column] for clips in inputs for column in ("path", "manifest")))
        clashes = set(map(_real, replaced)).intersection(map(_real, read))
        if clashes:
            raise UserError(f"Writing {target} would replace {min(clashes)}, which is an input. Choose another target.")
    return form


def _check_included(include: Sequence[str], form: str) -> None:
    if include and form != TAR:
        raise UserError("--include needs a .tar, .tar.gz or .tgz target.")
    taken = {_TAR_FOLDER, LISTING}
    for path in include:
        system, inner = filesystem(path)
        if not system.isfile(inner):
            raise UserError(f"--include {path} is not a file.")
        if os.path.basename(path) in taken:
            raise UserError(f"--include {path}: the archive already has a {os.path.basename(path)}. Rename it.")
        taken.add(os.path.basename(path))


def _write_listing(path: str, folder: str, sizes: Sequence[int], clips: ClipSet, labelled: bool) -> None:
    columns = {
        "wav_filename": (f"{folder}/{_sample_name(index)}" for index in range(len(sizes))),
        "wav_filesize": sizes,
    }
    if labelled:
        columns["transcript"] = clips.transcripts
    if any(clips.columns["speaker"]):
        columns["speaker"] = clips.columns["speaker"]
    write_csv(path, zip(*columns.values()), list(columns))


def write_folder(target: str, clips: ClipSet, audio: Iterable[bytes], labelled: bool, absolute_paths: bool) -> None:
    """A CSV, and its audio in a folder of the same name. An earlier set is kept until the new one is in place."""
    folder = _folder_of(target)
    old_names = _samples_in(folder)
    # These are inside the folder, which may be a link to another disk.
    new = partial_name(f"{folder}/new") if old_names else folder
    old = partial_name(f"{folder}/old")
    new_listing, old_listing = partial_name(target), partial_name(target)
    try:
        sizes = _write_samples(new, audio)
        listed_folder = absolute(folder) if absolute_paths else os.path.basename(folder)
        _write_listing(new_listing, listed_folder, sizes, clips, labelled)
        # There is no CSV while the audio changes, so that no kill can leave transcripts beside other clips.
        moves = [(target, old_listing)] if exists(target) else []
        if old_names:
            make_folder(old)
            moves += [(f"{folder}/{name}", f"{old}/{name}") for name in old_names]
            moves += [(f"{new}/{name}", f"{folder}/{name}") for name in _samples_in(new)]
        move_all_or_none([*moves, (new_listing, target)])
    except BaseException:
        _discard(new, new_listing)
        _remove_if_empty(old)  # It is not, if the earlier set could not be moved back.
        raise
    try:
        _remove_if_empty(new)
        _discard(old, old_listing)
    except KeyboardInterrupt:  # The new set is in place, so the clean-up is finished first.
        _remove_if_empty(new)
        _discard(old, old_listing)
        raise


def _samples_in(folder: str) -> List[str]:
    return list(filter(_SAMPLE_NAME.fullmatch, names_in(folder)))


def _write_samples(folder: str, audio: Iterable[bytes]) -> List[int]:
    """Returns their sizes."""
    make_folder(folder)
    sizes = []
    for index, content in enumerate(audio):
        with writing(f"{folder}/{_sample_name(index)}") as file:
            file.write(content)
        sizes.append(len(content))
    return sizes


def _discard(folder: str, listing: str) -> None:
    for path in [listing, *(f"{folder}/{name}" for name in _samples_in(folder))]:
        with suppress(OSError):
            remove(path)
    _remove_if_empty(folder)


def _remove_if_empty(folder: str) -> None:
    system, inner = filesystem(folder)
    if not names_in(folder):  # HDFS's `rmdir` would take the files too.
        with suppress(OSError):
            system.rmdir(inner)


def write_tar(target: str, clips: ClipSet, audio: Iterable[bytes], labelled: bool, include: Sequence[str]) -> None:
    """`samples.csv`, its audio under `samples/`, and the included files beside them."""
    compressed = not target.lower().endswith(".tar")
    with replacing(target) as file, tempfile.TemporaryDirectory() as scratch:  # noqa: SIM117
        with tarfile.open(os.path.basename(target), "w|gz" if compressed else "w|", file) as archive:

            def add(name: str, content: IO[bytes]) -> int:
                entry = tarfile.TarInfo(name)
                entry.size, entry.mtime = content.seek(0, io.SEEK_END), int(time.time())
                content.seek(0)
                archive.addfile(entry, content)
                return entry.size

            sizes = [add(f"{_TAR_FOLDER}/{_sample_name(index)}", io.BytesIO(wav)) for index, wav in enumerate(audio)]
            listing = os.path.join(scratch, LISTING)
            _write_listing(listing, _TAR_FOLDER, sizes, clips, labelled)
            for path in (listing, *include):
                with open_file(path) as content:
                    add(os.path.basename(path), content)
