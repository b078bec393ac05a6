"""Finding checkpoints: which ones a location holds, whose they are, and which is the best and the last. No TensorFlow.

A user may name a folder, one checkpoint's prefix or file, or a release's archive.
"""

import contextlib
import os
import posixpath
import re
import tarfile
import tempfile
import zlib
from dataclasses import dataclass
from typing import Iterator, List, Optional, Tuple

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint, Sidecar, parse_sidecar
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import unpack_member
from deepspeech_training.runtime.base.files import (
    COMPRESSED,
    LFS_POINTER,
    TAR,
    file_kind,
    is_file,
    is_folder,
    open_file,
    other_kind,
    read_head,
)

_ARCHIVE = re.compile(r"\.(tar(\.gz|\.bz2|\.xz)?|tgz)$", re.IGNORECASE)
_CHECKPOINT_FILE = re.compile(r"\.(index|meta|json|data-\d{5}-of-\d{5})$")
_ENCODER_FILE = re.compile(r"encoder-[0-9a-f]+\.graph")
_COMPANIONS = (*names.STATE_FILES.values(), names.FLAGS_FILE, names.ALPHABET_FILE)


def _split(location: str) -> Tuple[str, Optional[str]]:
    """The folder, and the checkpoint in it if one is singled out."""
    folder, name = os.path.split(location)
    if is_file(location + names.INDEX) or is_file(location + names.DATA):
        return folder or ".", name
    if not is_file(location):
        return location, None
    if name in _COMPANIONS:
        return folder or ".", None
    if _CHECKPOINT_FILE.search(name):
        return folder or ".", _CHECKPOINT_FILE.sub("", name)
    kind = file_kind(read_head(location))
    what = kind.name if kind else "an exported model" if name.endswith(names.EXPORTS) else "a file of another kind"
    if name.lower().endswith(".whl"):
        what = "a package"
    advice = "Give the folder with the .index and .data files, or a release's checkpoint .tar.gz."
    if kind and kind in (LFS_POINTER, TAR, COMPRESSED):  # It may stand for a checkpoint, or hold one.
        advice = kind.advice
    raise UserError(f"{location} is {what}, not a checkpoint. {advice}")


def is_archive(location: str) -> bool:
    return bool(_ARCHIVE.search(location)) and not is_folder(location)


def singled_out(location: str) -> Optional[str]:
    """The name of the one checkpoint that a location means, if it is not a whole folder or archive."""
    return None if is_archive(location) else _split(location)[1]


def folder_for_saving(location: str) -> str:
    """Where a run saves when `location` is its target as well as its source. Beside an archive, under its name."""
    if not is_archive(location):
        return _split(location)[0]
    return _ARCHIVE.sub("", location)


def _unpack(archive: str, target: str) -> None:
    """Copy out a checkpoint's regular files by their base names, so that no path or link in the archive is followed."""
    try:
        with open_file(archive, "rb") as file, tarfile.open(fileobj=file, mode="r|*") as members:
            for member in members:
                name = posixpath.basename(member.name.replace("\\", "/"))
                is_known = name in _COMPANIONS or _CHECKPOINT_FILE.search(name) or _ENCODER_FILE.fullmatch(name)
                wanted = is_known and not name.startswith("._")
                content = members.extractfile(member) if wanted and member.isfile() else None
                if content is None:
                    continue
                path = os.path.join(target, name)
                if os.path.exists(path):
                    raise UserError(f"{archive} holds more than one {name}. Unpack it and give the folder you mean.")
                unpack_member(content, member.size, path, archive)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        wrong_file = other_kind(read_head(archive), archive, "a checkpoint's archive", [TAR, COMPRESSED])
        damage = f"{archive} is cut short or is not a tar archive ({error}). Download it again."
        raise UserError(wrong_file or damage) from error


@contextlib.contextmanager
def open_location(location: str) -> Iterator[Tuple[Folder, Optional[str]]]:
    if is_archive(location):
        with tempfile.TemporaryDirectory() as unpacked:
            _unpack(location, unpacked)
            yield Folder(unpacked, shown_as=location), None
    else:
        path, name = _split(location)
        yield Folder(path), name


@dataclass(frozen=True)
class Entry:
    """One checkpoint of a folder, before its weights are read."""

    name: str  # the prefix of its files
    sidecar: Optional[Sidecar] = None  # only ours have one
    damage: str = ""  # why its sidecar cannot be read

    @property
    def kind(self) -> str:
        return names.kind_of(self.name)

    @property
    def step(self) -> int:
        return int(next(iter(re.findall(r"-(\d+)(?:_\d+)?$", self.name)), 0))


def read_entry(folder: Folder, name: str) -> Entry:
    content = folder.read(name + names.SIDECAR)
    if content is None:
        return Entry(name)
    try:
        return Entry(name, parse_sidecar(content, folder.show(name + names.SIDECAR)))
    except DamagedCheckpoint as error:
        return Entry(name, damage=str(error))


class Catalog:
    """The checkpoints of a folder, and the order in which to try them."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.files = folder.names()
        # The index is the last file to appear and the first to go, so it alone says that a checkpoint exists.
        indexes = [name for name in self.files if name.endswith(names.INDEX) and not name.startswith("._")]
        self.entries = [read_entry(folder, name[: -len(names.INDEX)]) for name in indexes]
        described = [(entry.sidecar, entry) for entry in self.entries if entry.sidecar]
        self._ours: List[Tuple[Sidecar, Entry]] = sorted(described, key=lambda pair: -pair[0].serial)
        self.newest: Optional[Sidecar] = self._ours[0][0] if self._ours else None
        self.damaged = [entry for entry in self.entries if entry.damage]

    @property
    def holds_run(self) -> bool:
        return bool(self._ours or self.damaged)

    def of_run(self, run_id: str) -> List[Entry]:
        """Newest first."""
        return [entry for sidecar, entry in self._ours if sidecar.state.run_id == run_id]

    def candidates(self, kind: str) -> List[Entry]:
        """The checkpoints to try for `best` or `last`, in turn. A run of ours hides the source that it began from."""
        if not self.holds_run:
            return self._foreign(kind)
        if self.newest is None:
            return [entry for entry in self.damaged if kind in (names.LAST, entry.kind)]
        state = self.newest.state
        run = self.of_run(state.run_id)
        damaged = [entry for entry in self.damaged if entry.step >= state.step or entry.kind == names.BEST == kind]
        if kind == names.LAST:
            return damaged + run
        # A best loss on other dev sets says nothing about the training since.
        comparable = [entry for entry in run if entry.sidecar and entry.sidecar.state.dev_sets == state.dev_sets]
        return [entry for entry in damaged + comparable if entry.kind == names.BEST]

    def _foreign(self, kind: str) -> List[Entry]:
        state_file = self.folder.read_hint(names.STATE_FILES[kind]).decode("utf-8", "replace")
        # The path is often on somebody else's disk; the file of that name here is the one meant.
        named = re.findall(r'(?<!_)model_checkpoint_path:\s*"(?:.*[/\\])?(.*)"', state_file)
        found = [entry for entry in self.entries if entry.kind == kind or entry.name in named]
        return sorted(found, key=lambda entry: (entry.name not in named, -entry.step))

    def data_without_index(self) -> List[str]:
        """Weights that have lost their index, other than what an interrupted save of ours leaves."""
        prefixes = [name[: -len(names.DATA)] for name in self.files if name.endswith(names.DATA)]
        return [name for name in prefixes if not {name + names.INDEX, name + names.SIDECAR} & set(self.files)]
