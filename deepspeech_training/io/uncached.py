"""Writing a large file past the system's cache. Filling that cache costs several times a copy in memory."""

import errno
import mmap
import os
from contextlib import suppress

import numpy as np

_BUFFER_BYTES = 8 << 20
_DIRECT = getattr(os, "O_DIRECT", 0)  # Linux's


class UncachedFile:
    """A new local file, as a context manager. It is written in the usual way where the file system knows no other."""

    def __init__(self, path: str) -> None:
        memory = np.empty(_BUFFER_BYTES + mmap.PAGESIZE, np.uint8)
        self._buffer = memory[-memory.ctypes.data % mmap.PAGESIZE :]  # on a page's edge, as the disk needs
        self._filled = 0
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._is_direct = False
        with suppress(OSError):
            self._go_direct(True)

    def __enter__(self) -> "UncachedFile":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        with self._file:
            if error_type is None:
                self._go_direct(False)  # The last piece is no whole number of blocks.
                self._flush()

    def write(self, content: np.ndarray) -> None:
        """Of an array of bytes."""
        while len(content):
            count = min(len(content), _BUFFER_BYTES - self._filled)
            self._buffer[self._filled : self._filled + count] = content[:count]
            self._filled += count
            content = content[count:]
            if self._filled == _BUFFER_BYTES:
                self._flush()

    def _go_direct(self, is_direct: bool) -> None:
        if _DIRECT:
            import fcntl  # Windows has none

            fcntl.fcntl(self._file, fcntl.F_SETFL, _DIRECT * is_direct)
            self._is_direct = is_direct

    def _flush(self) -> None:
        rest = self._buffer[: self._filled].data
        while rest:
            try:
                rest = rest[self._file.write(rest) :]
            except OSError as error:
                if not (self._is_direct and error.errno == errno.EINVAL):
                    raise
                self._go_direct(False)  # Some file systems accept the flag, and then refuse the write.
        self._filled = 0
