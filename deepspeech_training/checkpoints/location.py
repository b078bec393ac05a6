"""What a user may name as a checkpoint: a folder, one checkpoint's prefix or file, or a release's archive."""

import contextlib
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zlib
from typing import Iterator, Optional, Tuple

from deepspeech_training.checkpoints import names
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import writing
from deepspeech_training.runtime.files import (
    COMPRESSED,
    LFS_POINTER,
    TAR,
    file_kind,
    is_file,
    is_folder,
    open_file,
    read_head,
    refuse_other_kind,
)

_ARCHIVE = re.compile(r"\.(tar(\.gz|\.bz2|\.xz)?|tgz)$", re.IGNORECASE)
_CHECKPOINT_FILE = re.compile(r"\.(index|meta|json|data-\d{5}-of-\d{5})$")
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
    head = read_head(location)
    kind = file_kind(head)
    if kind in (LFS_POINTER, TAR, COMPRESSED):
        refuse_other_kind(head, location, "a checkpoint")
    what = kind.name if kind else "an exported model" if name.endswith(names.EXPORTS) else "a file of another kind"
    raise UserError(
        f"{location} is {what}, not a checkpoint. Give the folder with the .index and .data files, "
        "or a release's checkpoint .tar.gz."
    )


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
    head = read_head(archive)
    if file_kind(head) not in (TAR, COMPRESSED):
        refuse_other_kind(head, archive, "a checkpoint's archive")
    try:
        with open_file(archive, "rb") as file, tarfile.open(fileobj=file, mode="r|*") as members:
            for member in members:
                name = posixpath.basename(member.name.replace("\\", "/"))
                wanted = (name in _COMPANIONS or _CHECKPOINT_FILE.search(name)) and not name.startswith("._")
                content = members.extractfile(member) if wanted and member.isfile() else None
                if content is None:
                    continue
                path = os.path.join(target, name)
                if os.path.exists(path):
                    raise UserError(f"{archive} holds more than one {name}. Unpack it and give the folder you mean.")
                if member.size > shutil.disk_usage(target).free:
                    raise UserError(f"There is no room to unpack {archive} in {target}. Set TMPDIR to a larger disk.")
                with writing(path) as copy:
                    shutil.copyfileobj(content, copy, 1 << 20)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{archive} is cut short or is not a tar archive ({error}). Download it again.") from error


@contextlib.contextmanager
def open_location(location: str) -> Iterator[Tuple[Folder, Optional[str]]]:
    if is_archive(location):
        with tempfile.TemporaryDirectory() as unpacked:
            _unpack(location, unpacked)
            yield Folder(unpacked, shown_as=location), None
    else:
        path, name = _split(location)
        yield Folder(path), name
