"""A folder of checkpoints or exports, local or remote. TensorFlow itself only ever sees local paths."""

import contextlib
import logging
import os
import posixpath
import shutil
import tempfile
from typing import Iterator, List, Optional, Sequence

from deepspeech_training.io.storage import absolute, copy_file, move, names_in, naming_full_disk, writing
from deepspeech_training.runtime.base.files import file_kind, filesystem, is_remote, join

log = logging.getLogger(__name__)

_STAGING = ".saving-"


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDWR if os.path.isfile(path) else os.O_RDONLY)
    try:
        with naming_full_disk(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    """A folder whose files appear whole or not at all. Messages call it `shown_as`, if that is given."""

    def __init__(self, path: str, shown_as: str = "") -> None:
        self.path = path
        self.shown_as = shown_as or path
        self.is_remote = is_remote(path)
        self._files, self._root = filesystem(path)

    def _inner(self, name: str) -> str:
        return (posixpath if self.is_remote else os.path).join(self._root, name)

    def show(self, name: str) -> str:
        return join(self.shown_as, name)

    def is_same(self, other: "Folder") -> bool:
        return os.path.realpath(absolute(self.path)) == os.path.realpath(absolute(other.path))

    def exists(self) -> bool:
        return bool(self._files.isdir(self._root))

    def names(self) -> List[str]:
        return names_in(self.path)

    def read(self, name: str) -> Optional[bytes]:
        try:
            with self._files.open(self._inner(name), "rb") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def read_hint(self, name: str) -> bytes:
        """A file that loading can do without. Empty if it is missing or, with a warning, of another kind."""
        content = self.read(name) or b""
        kind = file_kind(content)
        if kind:
            log.warning("%s is %s, and is not used. %s", self.show(name), kind.name, kind.advice)
        return b"" if kind else content

    @contextlib.contextmanager
    def local_files(self, names: Sequence[str]) -> Iterator[str]:
        """A local folder that holds these files."""
        if not self.is_remote:
            yield self._root
            return
        with tempfile.TemporaryDirectory() as copy:
            for name in names:
                with naming_full_disk(os.path.join(copy, name)):
                    self._files.get_file(self._inner(name), os.path.join(copy, name))
            yield copy

    def create(self) -> None:
        self._files.makedirs(self._root, exist_ok=True)

    @contextlib.contextmanager
    def staging(self) -> Iterator[str]:
        """A local folder in which to prepare files for `publish`."""
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=None if self.is_remote else self._root) as staging:
            try:
                yield staging
            except OSError as error:
                if not self.is_remote and os.path.dirname(str(error.filename)) == staging:
                    error.filename = self.show(os.path.basename(error.filename))  # the name that the user knows
                raise

    def remove_abandoned_staging(self) -> None:
        for name in self.names():
            if name.startswith(_STAGING):
                shutil.rmtree(self._inner(name))

    def publish(self, staging: str, names: Sequence[str]) -> None:
        """Make staged files appear in this order, each whole or not at all, and keep them through a power cut."""
        if self.is_remote:
            for name in names:
                self._upload(os.path.join(staging, name), name)
            return
        for name in names:
            _sync(os.path.join(staging, name))
        for name in names:
            move(os.path.join(staging, name), self._inner(name))
        if os.name == "posix":
            _sync(self._root)

    def _upload(self, source: str, name: str) -> None:
        """An object store shows a file only once it is whole, but HDFS writes in place."""
        if self._files.exists(self._inner(name)):
            copy_file(source, join(self.path, name))
            return
        try:
            with naming_full_disk(self.show(name)):
                self._files.put_file(source, self._inner(name))
        except BaseException:
            with contextlib.suppress(OSError):
                self.remove(name)
            raise

    def write(self, name: str, content: bytes) -> None:
        with self.staging() as staging:
            with writing(os.path.join(staging, name)) as file:
                file.write(content)
            self.publish(staging, [name])

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(self._inner(name))
