"""Tar archives as data sets, read in place: WebDataset's, which Coqui STT trains from, and those of `convert`."""

import itertools
import posixpath
import re
import tarfile
from typing import IO, Any, Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Tuple

from deepspeech_training.corpus.clips import LABELLING_COLUMNS, MALFORMED, ClipSet, Finding
from deepspeech_training.corpus.sdb import MAX_RECORD_BYTES, MAX_TEXT_BYTES
from deepspeech_training.corpus.tables import read_table
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import absolute
from deepspeech_training.runtime.audio.reading import EXTENSIONS
from deepspeech_training.runtime.base.files import (
    COMPRESSED,
    HEAD_BYTES,
    TAR,
    decode_text,
    exists,
    file_kind,
    open_file,
    other_kind,
)

LISTING = "samples.csv"
_COLUMNS = ("path", "record", "line", "transcript", "speaker", *LABELLING_COLUMNS, "member", "position", "size")
_TRANSCRIPT = ".txt"
_TAR_NAME = re.compile(r"\.(tar(\.\w+)?|tgz)$", re.IGNORECASE)
_SHARD_RANGE = re.compile(r"\{([0-9]{1,18})\.\.([0-9]{1,18})\}")
# What macOS adds to an archive, and WebDataset's own __metadata__.
_NO_SAMPLE = re.compile(r"(.*/)?\._|__[^/]*__($|/)|__MACOSX/")


class _TarMember(NamedTuple):
    name: str
    position: int
    size: int


class _Sample(NamedTuple):
    name: str  # of its audio, if it has any
    audio: Optional[_TarMember] = None
    cells: Mapping[str, Any] = {}  # its transcript, and whatever else a listing has
    fault: str = ""


def is_shard_range(path: str) -> bool:
    """Whether the path is written as WebDataset's `train-{000..127}.tar`, and no file has that very name."""
    return bool(_TAR_NAME.search(path) and _SHARD_RANGE.search(path)) and not exists(path)


def shards(paths: Iterable[str]) -> Iterator[str]:
    """The files that manifests' paths stand for: each itself, unless it is a range of shards."""
    for path in paths:
        yield from _expand(path) if is_shard_range(path) else [path]


def _expand(path: str) -> Iterator[str]:
    found = _SHARD_RANGE.search(path)
    if not found:
        yield path
        return
    first, last = int(found[1]), int(found[2])
    is_padded = any(end.startswith("0") and end != "0" for end in found.groups())
    width = max(map(len, found.groups())) if is_padded else 0
    step = 1 if first <= last else -1
    for number in range(first, last + step, step):
        for rest in _expand(path[found.end() :]):
            yield path[: found.start()] + str(number).zfill(width) + rest


def is_tar(path: str, head: bytes) -> bool:
    """By its first bytes or, since the oldest form has no signature, by its name."""
    kind = file_kind(head)
    return kind == TAR or (bool(_TAR_NAME.search(path)) and (kind == COMPRESSED or b"\0" in head))


def read_tars(path: str, labelled: bool = True) -> Tuple[ClipSet, List[Finding]]:
    """The samples of a tar or a range of them in stored order, with their audio not yet opened, and the faulty ones."""
    rows, findings = [], []
    lines = itertools.count()
    for shard in shards([path]):
        full_path = absolute(shard)
        for index, sample in enumerate(_read_shard(shard, labelled)):
            line = next(lines)
            if sample.audio and sample.audio.size <= MAX_RECORD_BYTES:
                place = zip(("member", "position", "size"), sample.audio)
                rows.append({**sample.cells, **dict(place), "path": full_path, "record": index, "line": line})
            else:
                fault = sample.fault or f"it is over the limit of {MAX_RECORD_BYTES >> 20} MB"
                findings.append(Finding(MALFORMED, path, line, f"{full_path}:{sample.name}", fault))
    columns = {name: [row.get(name, "") for row in rows] for name in _COLUMNS}
    return ClipSet(path, manifest=path, **columns), findings


def _read_shard(path: str, labelled: bool) -> List[_Sample]:
    try:
        with open_file(path) as file:
            members = _list_members(file, path)
            listing = next((member for member in members if posixpath.basename(member.name) == LISTING), None)
            if listing:
                return _listed_samples(file, path, members, listing, labelled)
            return _paired_samples(file, path, members, labelled)
    except OSError as error:
        raise UserError(f"Cannot read the archive {path}: {error.strerror or 'not found'}.") from None


def _list_members(file: IO[bytes], path: str) -> List[_TarMember]:
    """The files whose bytes lie in one piece in the archive, in stored order."""
    head = file.read(HEAD_BYTES)
    if file_kind(head) == COMPRESSED:
        raise UserError(
            f"{path} is compressed, so its clips cannot be read in place. Make it a plain .tar, as gunzip does, "
            "or unpack it."
        )
    file.seek(0)
    members: List[_TarMember] = []
    by_name: Dict[str, _TarMember] = {}
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for entry in archive:
                name, original = posixpath.normpath(entry.name), by_name.get(posixpath.normpath(entry.linkname))
                if entry.size < 0:
                    raise ValueError(f"{name} has a negative size")
                if entry.isreg() and not entry.issparse():
                    by_name[name] = _TarMember(name, entry.offset_data, entry.size)
                elif entry.islnk() and original:
                    by_name[name] = original._replace(name=name)
                else:
                    continue
                members.append(by_name[name])
            # tarfile takes a damaged or missing header for the end, which would drop the rest without a word.
            file.seek(archive.offset)
            if file.read(2 * tarfile.BLOCKSIZE) not in (bytes(tarfile.BLOCKSIZE), bytes(2 * tarfile.BLOCKSIZE)):
                raise ValueError(f"it breaks off at byte {archive.offset}")
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError) as error:
        damage = f"{path} is not a whole tar archive: {error}. Copy or build it again."
        raise UserError(other_kind(head, path, "a tar archive", [TAR]) or damage) from None
    return [member for member in members if not _NO_SAMPLE.match(member.name)]


def _read_text(file: IO[bytes], member: _TarMember, shown: str) -> str:
    file.seek(member.position)
    return decode_text(file.read(member.size), shown)


def _listed_samples(
    file: IO[bytes], path: str, members: List[_TarMember], listing: _TarMember, labelled: bool
) -> List[_Sample]:
    shown = f"{path}:{listing.name}"
    table = read_table(_read_text(file, listing, shown), shown, LABELLING_COLUMNS)
    if labelled and "transcript" not in table.columns:
        raise UserError(f"{shown} has no transcript column.")
    by_name = {member.name: member for member in members}
    samples = [_Sample(f"{listing.name}:{line}", fault=reason) for line, _, reason in table.malformed]
    absent = f"{LISTING} lists it, and the archive does not hold it"
    for row in table.rows():
        name = posixpath.normpath(posixpath.join(posixpath.dirname(listing.name), row["audio"].strip()))
        samples.append(_Sample(name, by_name.get(name), row, "" if name in by_name else absent))
    return samples


def _paired_samples(file: IO[bytes], path: str, members: List[_TarMember], labelled: bool) -> List[_Sample]:
    groups = _group_by_stem(members)
    extensions = {extension for _, group in groups for extension in group}
    if not extensions - {_TRANSCRIPT}:
        raise UserError(
            f"{path} is a tar archive with no audio. As a data set, it holds NAME.wav and NAME.txt for each clip."
        )
    if labelled and _TRANSCRIPT not in extensions:
        raise UserError(
            f"{path} is a tar archive with no transcripts: it has neither a NAME.txt for each NAME.wav nor a "
            f"{LISTING}. Unpack it, and see `deepspeech-training import`."
        )
    whole = {stem for stem, group in groups if _TRANSCRIPT in group and len(group) > 1}
    samples = []
    for stem, group in groups:
        # To WebDataset, NAME.clean.wav and NAME.raw.txt are further fields of the sample NAME.
        folder, name = posixpath.split(stem)
        if stem not in whole and posixpath.join(folder, name.partition(".")[0]) in whole:
            continue
        text = group.pop(_TRANSCRIPT, None)
        if group:
            audio = list(group.values())[-1]  # as in Coqui STT, if there are several
            samples.append(_paired_sample(file, audio, text, labelled))
        elif labelled:
            samples.append(_Sample(stem + _TRANSCRIPT, fault="the archive has no audio of that name"))
    return samples


def _group_by_stem(members: List[_TarMember]) -> List[Tuple[str, Dict[str, _TarMember]]]:
    """Each stem with its audio and text by extension. They need not be neighbours, as `tar` does not sort."""
    groups: List[Tuple[str, Dict[str, _TarMember]]] = []
    latest: Dict[str, Dict[str, _TarMember]] = {}
    for member in members:
        stem, extension = posixpath.splitext(member.name)
        extension = extension.lower()
        if extension == _TRANSCRIPT or extension in EXTENSIONS:
            if stem not in latest or extension in latest[stem]:  # A name may come again for another sample.
                latest[stem] = {}
                groups.append((stem, latest[stem]))
            latest[stem][extension] = member
    return groups


def _paired_sample(file: IO[bytes], audio: _TarMember, text: Optional[_TarMember], labelled: bool) -> _Sample:
    if text is None:
        fault = f"the archive has no {_TRANSCRIPT} of that name"
    elif text.size > MAX_TEXT_BYTES:
        fault = f"its transcript is over the limit of {MAX_TEXT_BYTES >> 10} KB"
    else:
        try:
            transcript = _read_text(file, text, text.name).strip("\n").replace("\n", " ")
            return _Sample(audio.name, audio, {"transcript": transcript})
        except UserError as error:
            fault = str(error)
    return _Sample(audio.name, fault=fault) if labelled else _Sample(audio.name, audio)
