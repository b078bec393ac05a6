"""Where a run keeps what it has decoded and has no memory for, so that later epochs need not decode it again.

Unlike the feature cache, it leaves no file behind, and can read a short part of a long recording of noise.
"""

import logging
import shutil
import tempfile
import threading
from typing import IO, Dict, Hashable, Optional, Tuple

import numpy as np

from deepspeech_training.corpus.clips import Clip
from deepspeech_training.feeding import cache
from deepspeech_training.io.storage import cache_folder
from deepspeech_training.runtime.model import Closable

log = logging.getLogger(__name__)

_VALUE_BYTES = 4


class Scratch(Closable):
    """Float32 arrays in a file that has no name, which the system therefore frees even if the run is killed.

    The file is made when it is first needed, and takes up to `most_bytes`, or else half of the disk's free space.
    Threads may share it. No fault in it stops a run: what it lacks is decoded again.
    """

    def __init__(self, most_bytes: Optional[int] = None) -> None:
        self._most_bytes = most_bytes
        self._folder = cache_folder()  # The temporary folder is often in memory.
        self._file: Optional[IO[bytes]] = None
        self._places: Dict[Hashable, Tuple[int, int]] = {}  # the first value and the count
        self._used_values = 0
        self._lock = threading.Lock()
        self.is_full = most_bytes == 0

    def close(self) -> None:
        with self._lock:
            self.is_full = True
            self._places.clear()
            if self._file:
                self._file.close()

    def get(self, key: Hashable, start: int = 0, length: Optional[int] = None) -> Optional[np.ndarray]:
        """The flat, read-only array or a part of it, or None if it is not here."""
        place = self._places.get(key)
        if place is None or self._file is None:
            return None
        first, count = place
        wanted = range(count)[start:][:length]
        try:
            with self._lock:
                self._file.seek(_VALUE_BYTES * (first + wanted.start))
                data = self._file.read(_VALUE_BYTES * len(wanted))
        except OSError as error:
            self._stop(f"{self._folder} cannot be read ({error.strerror})")
            return None
        return np.frombuffer(data, np.float32)

    def put(self, key: Hashable, array: np.ndarray) -> None:
        with self._lock:
            if self.is_full or key in self._places:
                return
            try:
                self._append(key, array.astype(np.float32, copy=False).tobytes())
            except OSError as error:
                self._stop(f"{self._folder} cannot be written ({error.strerror})")

    def audio(self, clip: Clip, sample_rate: int, start: int = 0, length: Optional[int] = None) -> Optional[np.ndarray]:
        """A clip's samples or a part of them. None if there is no room for the clip, or nothing to gain by it."""
        key = sample_rate, clip.source
        kept = self.get(key, start, length)
        if kept is not None or self.is_full or clip.source.is_plain_wav(sample_rate):
            return kept
        samples = clip.read(sample_rate)
        self.put(key, samples)
        return samples[start:][:length]

    def _append(self, key: Hashable, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        free_bytes = shutil.disk_usage(self._folder).free
        if self._most_bytes is None:
            self._most_bytes = free_bytes // 2
        if free_bytes - len(data) < cache.RESERVED_BYTES:
            self._stop(f"the disk of {self._folder} is down to its last {cache.RESERVED_BYTES >> 30} GB")
            return
        if _VALUE_BYTES * self._used_values + len(data) > self._most_bytes:
            self._stop(f"it has reached its limit of {self._most_bytes / 1e9:.3g} GB (--scratch_gb)")
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            log.info(
                "Decoded audio that does not fit in memory is kept in %s until the run ends, in up to %.3g GB.",
                self._folder,
                self._most_bytes / 1e9,
            )
        self._file.seek(_VALUE_BYTES * self._used_values)
        if self._file.write(data) != len(data):
            self._stop(f"the disk of {self._folder} is full")
            return
        self._places[key] = self._used_values, len(data) // _VALUE_BYTES
        self._used_values += len(data) // _VALUE_BYTES

    def _stop(self, reason: str) -> None:
        if not self.is_full:
            self.is_full = True
            log.warning(
                "No more decoded audio is kept: %s. The other clips are decoded in every epoch, which is slower. "
                "XDG_CACHE_HOME can name a folder on another disk.",
                reason,
            )
