"""Writing, moving and listing local and remote files. A file appears whole or not at all.

Every single file goes through `staged`. Files that belong together go through `move_all_or_none` or `folder.Folder`.
"""

import errno
import hashlib
import itertools
import logging
import os
import shutil
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Iterable, Iterator, List, Sequence, Set, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import exists, filesystem, is_remote, open_file

log = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_partial_files: Set[str] = set()  # Those that any thread is writing now.
_partial_files_lock = threading.Lock()
_writing_has_ended = threading.Event()


@contextmanager
def naming_full_disk(path: str) -> Iterator[None]:
    """Blame `path` if the disk fills. What `write`, `flush` and `close` raise names no file."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = path
        raise


@contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """Open a binary file to write in place, as in a folder that is thrown away if anything fails."""
    with naming_full_disk(path), open_file(path, "wb") as file:
        yield file


def partial_name(path: str) -> str:
    """A free name beside `path`, for what will take its place."""
    return f"{path}.{uuid.uuid4().hex[:8]}.partial"


@contextmanager
def staged(path: str, partial: str = "", resumable: bool = False) -> Iterator[str]:
    """A name under which to make a file or a local folder, which takes the name `path` only once it is whole.

    After a failure it is removed, unless it is `resumable`. A fixed `partial` name lets a later run find it.
    """
    partial = partial or partial_name(path)
    try:
        with naming_full_disk(path):
            yield partial
            move(partial, path)
    except BaseException as error:
        if not resumable:
            with suppress(OSError):
                (shutil.rmtree if os.path.isdir(partial) else remove)(partial)
        if isinstance(error, OSError) and error.filename == partial:
            error.filename = path
        raise
    finally:
        _partial_files.discard(partial)


@contextmanager
def replacing(path: str, durable: bool = False) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the name `path` only once it is whole. Missing folders are made.

    A `durable` file, which must be local, is on the disk by then, so that a power cut cannot leave it empty.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must stay what it is.
        with writing(path) as stream:
            yield stream
        return
    make_folder(os.path.dirname(path) or ".")
    with staged(path) as partial, _open_partial(partial) as file:
        yield file
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_file(path: str, content: bytes, durable: bool = False) -> None:
    with replacing(path, durable) as file:
        file.write(content)


def copy_file(source: str, path: str) -> None:
    with open_file(source) as original, replacing(path) as copy:
        shutil.copyfileobj(original, copy, 1 << 20)


def unpack_member(content: IO[bytes], size: int, path: str, archive: str) -> None:
    """Write one file of an archive, unless its stated `size` would fill the disk."""
    folder = os.path.dirname(path)
    make_folder(folder)
    if size > shutil.disk_usage(folder).free:
        advice = " Set TMPDIR to a larger disk." * folder.startswith(tempfile.gettempdir())
        raise UserError(f"There is no room to unpack {archive} in {folder}.{advice}")
    with content, writing(path) as file:
        shutil.copyfileobj(content, file, 1 << 20)


def write_keeping_earlier(path: Path, content: bytes) -> None:
    """For a local file that users correct. One that is there and differs is kept, as PATH.1.old."""
    if path.is_file() and path.read_bytes() != content:
        log.warning("%s has changed. The earlier one is now %s.", path, os.path.basename(keep_copy(str(path))))
    write_file(str(path), content)


def free_name(names: Iterable[str]) -> str:
    """The first that no file, folder or link has."""
    return next(name for name in names if not (exists(name) or os.path.islink(name)))


def keep_copy(path: str) -> str:
    """Copy a file to PATH.1.old, or under the next number that is free."""
    kept = free_name(f"{path}.{number}.old" for number in itertools.count(1))
    copy_file(path, kept)
    return kept


def set_aside(path: str, reason: str) -> None:
    """Move a user's file out of the way of ours, to PATH.old, PATH.old1 and so on."""
    kept = free_name(f"{path}.old{number or ''}" for number in itertools.count())
    move(path, kept)
    log.warning("%s %s, so it is kept as %s.", path, reason, kept)


def _open_partial(partial: str) -> IO[bytes]:
    with _partial_files_lock:
        if _writing_has_ended.is_set():
            raise OSError(errno.ECANCELED, "The program is ending", partial)
        _partial_files.add(partial)
        return open_file(partial, "wb")


def end_writing() -> None:
    """For a process that exits without waiting for its threads: remove their partial files, and allow no more."""
    with _partial_files_lock:
        _writing_has_ended.set()
    for partial in list(_partial_files):
        with suppress(OSError):
            remove(partial)


def move(source: str, target: str) -> None:
    """Rename a file within one file system, over any that has the name."""
    if not is_remote(source):
        os.replace(source, target)
        return
    system, inner_source = filesystem(source)
    inner_target = filesystem(target)[1]
    if set("[*?") & set(inner_source + inner_target):  # fsspec's `mv` would expand them.
        system.cp_file(inner_source, inner_target)
        system.rm_file(inner_source)
    else:
        system.mv(inner_source, inner_target)


def remove(path: str) -> None:
    """Remove one file."""
    if not is_remote(path):
        os.remove(path)
        return
    system, inner_path = filesystem(path)
    system.rm_file(inner_path)


def make_folder(path: str) -> None:
    if not is_remote(path):
        os.makedirs(path, exist_ok=True)
        return
    system, inner_path = filesystem(path)
    system.makedirs(inner_path, exist_ok=True)


def names_in(folder: str) -> List[str]:
    """What a folder holds now, sorted; nothing if it is not there."""
    system, inner_path = filesystem(folder)
    system.invalidate_cache()
    if not system.isdir(inner_path):
        return []
    paths = system.ls(inner_path, detail=False) if is_remote(folder) else os.listdir(inner_path)
    return sorted(os.path.basename(path.rstrip("/")) for path in paths)


def digest(*parts: object) -> str:
    """The SHA-256 of values as they print, by which to tell whether the inputs of a stored result have changed."""
    return hashlib.sha256(ascii(parts).encode("ascii")).hexdigest()


def file_digest(path: str) -> str:
    """The SHA-256 of its content."""
    content = hashlib.sha256()
    with open_file(path) as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            content.update(block)
    return content.hexdigest()


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(path)


def cache_folder() -> Path:
    """Where results that can be made again are kept. Data folders are never written to."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "deepspeech"


def check_destinations(outputs: Iterable[Tuple[str, str]], inputs: Iterable[str]) -> None:
    """Each output is a path, which may be empty, and the flag or place that asks for it."""
    taken = {os.path.realpath(path): "would replace an input" for path in inputs if path}
    for path, origin in outputs:
        if not path:
            continue
        real_path = os.path.realpath(path)
        if real_path in taken:
            raise UserError(f"{origin}: {path} {taken[real_path]}. Give it another name.")
        taken[real_path] = f"is also the output of {origin}"
        if not is_remote(path) and not _is_writable(path):
            raise UserError(f"{origin}: {path} cannot be written. Give a file in a folder of yours.")


def _is_writable(path: str) -> bool:
    # Outputs are moved into place, which must not happen to a folder, a device or /dev/stdout.
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        return False
    folder = os.path.dirname(os.path.abspath(path))
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK) and folder != "/dev"


def move_all_or_none(moves: Sequence[Tuple[str, str]]) -> None:
    """Each pair is a file and its new name, which is free by the time of its move."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            move(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not exists(source):
                move(target, source)
            elif exists(target):  # On an object store, a move is a copy and then a removal.
                remove(target)
        raise
