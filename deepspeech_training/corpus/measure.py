"""Decoding clips to learn their length, level and checksum: in parallel, and remembered between runs.

Every clip is decoded once, unless only a set's shortest or longest few are wanted. A `Shortlist` then picks them.
"""

import hashlib
import io
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from deepspeech_training.corpus.clips import ClipSet, Finding
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.report import counted, first_few
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import absolute, cache_folder, write_file
from deepspeech_training.io.threads import for_each
from deepspeech_training.runtime.audio.faults import MISSING, TRUNCATED, AudioError, unreadable_file
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.files import file_size, file_stamp, is_remote

log = logging.getLogger(__name__)

MEASURED_COLUMNS = ("duration", "rate", "channels", "peak", "checksum")
_CACHE_VERSION = 3  # Raise it when decoding or a measurement changes.
_SAVE_SECONDS = 60.0
_WAITING_THREADS = 32  # For work that waits on a disk or a network.
_SLOW_FILE_SECONDS = 1e-4
# A rate of 0 marks a clip that has not been measured.
_MEASUREMENT = np.dtype(
    [("key", "<u8"), ("duration", "<f8"), ("rate", "<i4"), ("channels", "<i4"), ("peak", "<f4"), ("checksum", "<u8")]
)

Faults = Dict[int, Tuple[str, str]]  # Kind and reason by clip index.
_MARGIN = 2  # times the limit are decoded, since size only hints at the length of compressed audio
_NO_FILE = -1


def measure(clips: ClipSet, is_part: bool = False) -> Tuple[ClipSet, List[Finding]]:
    """The clips of one manifest with their measurements, and what is wrong with their audio.

    A clip that cannot be read has the duration 0. Only sound clips are cached, so a fault is never remembered
    after it has been fixed. With `is_part`, what is cached of the manifest's other clips stays.
    """
    cache = cache_folder() / "checks" / f"{_cache_key(f'{_CACHE_VERSION}:{absolute(clips.name)}'):016x}.npy"
    table = np.zeros(len(clips), _MEASUREMENT)
    faults: Faults = {}
    table["key"] = _keys(clips, faults)
    known = _cached(cache)
    _recall(known, table)
    others = known[~np.isin(known["key"], table["key"])] if is_part else known[:0]
    pending = np.flatnonzero((table["rate"] == 0) & (table["key"] != 0))
    if len(pending):
        _measure_pending(clips, pending, table, faults, lambda: _remember(cache, table, others))
    measured = clips.with_columns(**{column: table[column].copy() for column in MEASURED_COLUMNS})
    return measured, [clips.finding(index, *faults[index]) for index in sorted(faults)]


def readable_clips(path: str, labelled: bool = False, files: Optional[List[str]] = None) -> ClipSet:
    """The measured clips of one manifest, or of bare audio `files`. Those that cannot be read get a warning."""
    listed, malformed = read_manifest(path, labelled) if files is None else (ClipSet.of_files(path, files), [])
    measured, faults = measure(listed)
    clips = measured.select(measured.durations > 0)
    kept_lines = set(clips.columns["line"].tolist())
    lost = malformed + [finding for finding in faults if finding.line not in kept_lines]
    listing = "".join(f"\n{line}" for line in first_few(lost))
    if not len(clips):
        raise UserError(f"{path} has no audio that can be read.{listing}")
    if lost:
        log.warning("Leaving out %s of %s:%s", counted(len(lost), "unreadable row"), path, listing)
    return clips


def _cache_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "surrogateescape"), digest_size=8).digest(), "little")


def _keys(clips: ClipSet, faults: Faults) -> np.ndarray:
    """For each clip, a number that changes when its audio does; 0 where the file is not there."""
    errors: Dict[str, AudioError] = {}

    def file_key(path: str) -> int:
        try:
            return _cache_key(f"{path}:{file_stamp(path)}")
        except OSError as error:
            errors[path] = unreadable_file(path, error)
        except ValueError as error:
            errors[path] = AudioError(path, MISSING, str(error))
        return 0

    file_of_clip, paths = pd.factorize(clips.columns["path"])
    file_keys = np.fromiter(_visit_files(file_key, paths), np.uint64)[file_of_clip]
    for index in np.flatnonzero(file_keys == 0).tolist():
        error = errors[clips.columns["path"][index]]
        # The rest are mostly missing for the reason that the first is, and looking can be slow.
        faults[index] = error.kind, error.reason + ("" if faults else _where_else(clips.source(index).path, clips.name))
    parts = pd.DataFrame(
        {"file": file_keys, **{name: clips.columns[name] for name in ("start", "seconds", "record", "channel")}}
    )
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


def _visit_files(visit: Callable[[str], int], paths: np.ndarray) -> Iterator[int]:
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
    clips: ClipSet, pending: np.ndarray, table: np.ndarray, faults: Faults, save: Callable[[], None]
) -> None:
    saved_at = time.monotonic()

    def measure_one(index: int) -> None:
        nonlocal saved_at
        try:
            samples, rate, channels, truncation = clips.source(index).decode()
        except AudioError as error:
            faults[index] = error.kind, error.reason
            return
        if truncation:
            faults[index] = TRUNCATED, truncation
        checksum = int.from_bytes(hashlib.sha1(samples.data).digest()[:8], "little")
        # Half the range, so that a constant offset does not pass for sound.
        peak = (samples.max() - samples.min()) / 2
        table[index] = 0 if truncation else table["key"][index], len(samples) / rate, rate, channels, peak, checksum
        if time.monotonic() - saved_at > _SAVE_SECONDS:  # so that a long check that is killed can carry on
            saved_at = time.monotonic()
            save()

    if len(pending) >= 10000:
        log.info("Decoding %d clips of %s to check them; later runs reuse the result.", len(pending), clips.name)
    threads = _WAITING_THREADS if is_remote(clips.columns["path"][0]) else min(usable_cores(), 16)
    try:
        with counting("Checking audio", len(pending)) as progress:
            for_each(measure_one, pending.tolist(), threads, progress)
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
        write_file(str(cache), content.getvalue())
    except OSError as error:
        log.warning("Cannot keep the check's results in %s (%s). Set XDG_CACHE_HOME.", cache.parent, error.strerror)


class Limit(NamedTuple):
    """The `clips` shortest that can be trained on, or with `reverse` the longest. A test takes flawed ones too."""

    clips: int
    reverse: bool = False
    takes_flawed: bool = False


class Shortlist:
    """The clips that may be within a limit, going by the lengths that a manifest states or else by size.

    `chosen` marks them. It never depends on what earlier checks have cached, so a resumed run gets the same clips.
    """

    def __init__(self, clips: ClipSet, eligible: np.ndarray, limit: Limit) -> None:
        hints = _length_hints(clips)
        order = np.argsort(hints, kind="stable")[:: -1 if limit.reverse else 1]
        order = order[eligible[order] & (hints[order] != _NO_FILE)]
        self._queues = _by_encoding(clips, order)
        self._wanted = limit.clips
        self.chosen = hints == _NO_FILE  # it costs nothing to report them all
        for queue in self._queues:
            self.chosen[queue[: _MARGIN * limit.clips]] = True

    def widen(self, kept: np.ndarray) -> bool:
        """Choose more clips where too few of the chosen could be kept. False if no more are needed, or left."""
        wanting = [queue for queue in self._queues if kept[queue].sum() < self._wanted and not self.chosen[queue[-1]]]
        for queue in wanting:
            self.chosen[queue[: 2 * self.chosen[queue].sum()]] = True
        return bool(wanting)


def _size(path: str) -> int:
    try:
        return file_size(path)
    except (OSError, ValueError):
        return _NO_FILE


def _length_hints(clips: ClipSet) -> np.ndarray:
    """Seconds where they are stated, and bytes elsewhere."""
    columns = clips.columns
    hints = np.where(columns["seconds"] > 0, columns["seconds"], columns["size"])
    whole_files = (columns["seconds"] == 0) & (columns["record"] < 0)
    file_of_clip, paths = pd.factorize(columns["path"][whole_files])
    hints[whole_files] = np.fromiter(_visit_files(_size, paths), np.int64)[file_of_clip]
    return hints


def _by_encoding(clips: ClipSet, order: np.ndarray) -> List[np.ndarray]:
    """`order` split into the groups within which hints can be compared: by manifest, unit and type of file."""
    columns = clips.columns
    names = (member or path for member, path in zip(columns["member"][order], columns["path"][order]))
    endings = (name.rpartition(".")[2].lower() for name in names)
    keys = {
        "manifest": columns["manifest"][order],
        "is_stated": columns["seconds"][order] > 0,
        "extension": [ending if ending[:1].isalpha() and len(ending) <= 4 else "" for ending in endings],
    }
    return [order[members] for members in pd.DataFrame(keys).groupby(list(keys)).indices.values()]
