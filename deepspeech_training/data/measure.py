"""Decoding every clip once to learn its length, level and checksum: in parallel, and remembered between runs."""

import hashlib
import io
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Callable, Dict, Iterator, List, Tuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from deepspeech_training.data.clips import ClipSet
from deepspeech_training.data.findings import MISSING, TRUNCATED, Finding
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import absolute, cache_folder, replacing
from deepspeech_training.runtime.audio.faults import AudioError, unreadable_file
from deepspeech_training.runtime.cores import usable_cores
from deepspeech_training.runtime.files import file_stamp, is_remote

log = logging.getLogger(__name__)

MEASURED_COLUMNS = ("duration", "rate", "channels", "peak", "checksum")
_CACHE_VERSION = 3  # Raise it when decoding or a measurement changes.
_SAVE_SECONDS = 60.0
_WAITING_THREADS = 32  # For work that waits on a disk or a network.
_SLOW_FILE_SECONDS = 1e-4
_CLIPS_PER_TASK = 32
_TASKS_PER_ROUND = 64
# A rate of 0 marks a clip that has not been measured.
_MEASUREMENT = np.dtype(
    [("key", "<u8"), ("duration", "<f8"), ("rate", "<i4"), ("channels", "<i4"), ("peak", "<f4"), ("checksum", "<u8")]
)

Faults = Dict[int, Tuple[str, str]]  # Kind and reason by clip index.


def measure(clips: ClipSet, is_part: bool = False) -> Tuple[ClipSet, List[Finding]]:
    """The clips of one manifest with their measurements, and what is wrong with their audio.

    A clip that cannot be read has the duration 0. Only sound clips are cached, so a fault is never remembered
    after it has been mended. With `is_part`, what is cached of the manifest's other clips stays.
    """
    cache = cache_folder() / "checks" / f"{_digest(f'{_CACHE_VERSION}:{absolute(clips.name)}'):016x}.npy"
    table = np.zeros(len(clips), _MEASUREMENT)
    faults: Faults = {}
    table["key"] = _keys(clips, faults)
    known = _cached(cache)
    _recall(known, table)
    others = known[~np.isin(known["key"], table["key"])] if is_part else known[:0]
    pending = np.flatnonzero((table["rate"] == 0) & (table["key"] != 0))
    if len(pending):
        cores = usable_cores()
        # libsndfile and the hash release the GIL, so threads decode in parallel.
        with ThreadPoolExecutor(_WAITING_THREADS if is_remote(clips.columns["path"][0]) else min(cores, 16)) as pool:
            _measure_pending(clips, pending, table, faults, pool, lambda: _remember(cache, table, others))
    measured = clips.with_columns(**{column: table[column].copy() for column in MEASURED_COLUMNS})
    return measured, [clips.finding(index, *faults[index]) for index in sorted(faults)]


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "surrogateescape"), digest_size=8).digest(), "little")


def _keys(clips: ClipSet, faults: Faults) -> np.ndarray:
    """For each clip, a number that changes when its audio does; 0 where the file is not there."""
    errors: Dict[str, AudioError] = {}

    def file_key(path: str) -> int:
        try:
            return _digest(f"{path}:{file_stamp(path)}")
        except OSError as error:
            errors[path] = unreadable_file(path, error)
        except ValueError as error:
            errors[path] = AudioError(path, MISSING, str(error))
        return 0

    file_of_clip, paths = pd.factorize(clips.columns["path"])
    file_keys = np.fromiter(visit_files(file_key, paths), np.uint64)[file_of_clip]
    for index in np.flatnonzero(file_keys == 0).tolist():
        error = errors[clips.columns["path"][index]]
        # The rest are mostly missing for the reason that the first is, and looking can be slow.
        faults[index] = error.kind, error.reason + ("" if faults else _where_else(clips.source(index).path, clips.name))
    parts = pd.DataFrame({"file": file_keys, **{name: clips.columns[name] for name in ("start", "seconds", "record")}})
    return np.where(file_keys == 0, file_keys, pd.util.hash_pandas_object(parts, index=False).to_numpy())


def _where_else(path: str, manifest: str) -> str:
    """A hint on a file that is not where the manifest says."""
    if is_remote(path) or os.path.exists(path):
        return ""
    folder = os.path.join(os.path.dirname(absolute(manifest)), "")
    if path.startswith(folder) and os.path.isfile(path[len(folder) :]):
        return "; paths start at the manifest's folder, and this one starts at the working directory"
    twin = _spelt_otherwise(path)
    return f"; but there is {twin}, which differs in letter case or Unicode form" if twin else ""


def _spelt_otherwise(path: str) -> str:
    """The existing path that Windows or macOS would take this one for, if any."""
    found = Path()
    try:
        for part in Path(path).parts:
            wanted = normalize("NFC", part).casefold()
            if (found / part).exists():
                found /= part
            else:
                found /= next(name for name in os.listdir(found) if normalize("NFC", name).casefold() == wanted)
    except (OSError, ValueError, StopIteration):
        return ""
    return str(found)


def visit_files(visit: Callable[[str], int], paths: np.ndarray) -> Iterator[int]:
    """Visit the files in order. Threads hide the latency of a network or a cold disk, but slow a warm one down."""
    with ThreadPoolExecutor(_WAITING_THREADS) as pool:
        for start in range(0, len(paths), 4096):
            sample, rest = paths[start : start + 8], paths[start + 8 : start + 4096]
            began = time.perf_counter()
            yield from [visit(path) for path in sample]
            if time.perf_counter() - began < len(sample) * _SLOW_FILE_SECONDS:
                yield from map(visit, rest)
            else:
                for results in pool.map(lambda part: list(map(visit, part)), np.array_split(rest, _WAITING_THREADS)):
                    yield from results


def _measure_pending(
    clips: ClipSet,
    pending: np.ndarray,
    table: np.ndarray,
    faults: Faults,
    pool: ThreadPoolExecutor,
    save: Callable[[], None],
) -> None:
    def measure_some(indices: np.ndarray) -> int:
        for index in indices.tolist():
            try:
                samples, rate, channels, truncation = clips.source(index).decode()
            except AudioError as error:
                faults[index] = error.kind, error.reason
                continue
            if truncation:
                faults[index] = TRUNCATED, truncation
            checksum = int.from_bytes(hashlib.sha1(samples.data).digest()[:8], "little")
            # Half the range, so that a constant offset does not pass for sound.
            peak = (samples.max() - samples.min()) / 2
            table[index] = 0 if truncation else table["key"][index], len(samples) / rate, rate, channels, peak, checksum
        return len(indices)

    tasks = [pending[start : start + _CLIPS_PER_TASK] for start in range(0, len(pending), _CLIPS_PER_TASK)]
    if len(pending) >= 10000:
        log.info("Decoding %d clips of %s to check them; later runs reuse the result.", len(pending), clips.name)
    saved_at = time.monotonic()
    try:
        with counting("Checking audio", len(pending)) as progress:
            # Short rounds keep Ctrl-C prompt, and the saves between them let a long check that was killed carry on.
            for start in range(0, len(tasks), _TASKS_PER_ROUND):
                for count in pool.map(measure_some, tasks[start : start + _TASKS_PER_ROUND]):
                    progress.update(count)
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    save()
                    saved_at = time.monotonic()
    finally:
        save()


def _cached(cache: Path) -> np.ndarray:
    with suppress(OSError, ValueError, EOFError):
        known: np.ndarray = np.load(cache, allow_pickle=False)
        if known.dtype == _MEASUREMENT:
            return known
    return np.zeros(0, _MEASUREMENT)


def _recall(known: np.ndarray, table: np.ndarray) -> None:
    if len(known):
        nearest = known[np.searchsorted(known["key"], table["key"]).clip(max=len(known) - 1)]
        hits = nearest["key"] == table["key"]
        table[hits] = nearest[hits]


def _remember(cache: Path, table: np.ndarray, others: np.ndarray) -> None:
    sound = np.concatenate([table[(table["rate"] > 0) & (table["key"] != 0)], others])
    try:
        content = io.BytesIO()  # NumPy's own writing hides why a write failed.
        np.save(content, sound[np.argsort(sound["key"])])
        with replacing(str(cache)) as file:
            file.write(content.getbuffer())
    except OSError as error:
        log.warning("Cannot keep the check's results in %s (%s). Set XDG_CACHE_HOME.", cache.parent, error.strerror)
