"""The `--feature_cache` file: arrays in SQLite, which gives atomic writes and sharing between processes."""

import hashlib
import logging
import os
import shutil
import sqlite3
import threading
import zlib
from typing import Any, List, Optional

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import is_remote

log = logging.getLogger(__name__)

FILE_NAME = "features.sqlite"
RESERVED_BYTES = 4 << 30  # left free on the disk, for checkpoints
_APPLICATION_ID = int.from_bytes(b"DSfc", "big")


def _row_key(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _connect(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        database.execute("BEGIN IMMEDIATE")  # another process may be making the file too
        if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute("CREATE TABLE arrays (slot BLOB PRIMARY KEY, version BLOB, crc INTEGER, data BLOB)")
        database.execute("COMMIT")
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error:
        database.close()
        raise
    return database


class FeatureCache:
    """Each slot holds one version of an array. A new version takes the old one's place, so stale data cannot pile up.

    Once it is open, no fault in the cache stops a run: what cannot be read or written is computed again.
    """

    def __init__(self, prefix: str) -> None:
        if is_remote(prefix):
            raise UserError(f"--feature_cache {prefix} must be on a local disk.")
        prefix = os.path.expanduser(prefix)
        is_folder = os.path.isdir(prefix) or prefix.endswith(("/", os.sep))
        self.path = os.path.abspath(os.path.join(prefix, FILE_NAME) if is_folder else f"{prefix}.{FILE_NAME}")
        self._lock = threading.Lock()
        self._warned = False
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self._database = _connect(self.path)
        except (OSError, sqlite3.Error) as error:
            raise UserError(
                f"Cannot use {self.path} as the feature cache: {error}. "
                "Give --feature_cache another path or, if that file is a damaged cache, delete it."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def has(self, slot: str, version: str) -> bool:
        """Without reading the array, which may yet be found damaged."""
        return bool(self._select("crc", slot, version))

    def get(self, slot: str, version: str, dtype: str = "<f4") -> Optional[np.ndarray]:
        """The flat, read-only array, or None if the slot does not hold this version of it intact."""
        for crc, data in self._select("crc, data", slot, version):
            if isinstance(data, bytes) and zlib.crc32(data) == crc:
                return np.frombuffer(data, dtype)
            self._warn("has damaged entries")
        return None

    def _select(self, columns: str, slot: str, version: str) -> List[Any]:
        query = f"SELECT {columns} FROM arrays WHERE slot = ? AND version = ?"
        try:
            with self._lock:
                return self._database.execute(query, (_row_key(slot), _row_key(version))).fetchall()
        except sqlite3.Error as error:
            self._warn(f"cannot be read ({error}); if that lasts, delete it")
            return []

    def put(self, slot: str, version: str, array: np.ndarray, dtype: str = "<f4") -> None:
        data = array.astype(dtype, copy=False).tobytes()
        row = (_row_key(slot), _row_key(version), zlib.crc32(data), data)
        try:
            if shutil.disk_usage(os.path.dirname(self.path)).free < RESERVED_BYTES:
                self._warn(f"has stopped growing, to leave {RESERVED_BYTES >> 30} GB of its disk free")
                return
            with self._lock:
                self._database.execute("REPLACE INTO arrays VALUES (?, ?, ?, ?)", row)
        except (OSError, sqlite3.Error) as error:
            self._warn(f"cannot be written ({error})")

    def _warn(self, trouble: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("The feature cache %s %s. What it lacks is computed from the audio.", self.path, trouble)
