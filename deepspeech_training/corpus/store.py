"""Manifests that users edit, and a memory beside them that changes in one step with them.

The memory holds a copy of each manifest as it was written, so an edit is whatever differs from that. A commit stages
the new manifests, replaces the memory's index, and then moves them into place. Whenever it is killed, a staged file
that is still there shows that its manifest is still the earlier one.
"""

import hashlib
import json
import logging
import os
import posixpath
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional, Set, Tuple

import filelock

from deepspeech_training.corpus.encodings import restored
from deepspeech_training.corpus.report import counted
from deepspeech_training.corpus.supervisions import DERIVED, Cells, Rows
from deepspeech_training.corpus.tables import find_header, read_table
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import keep_copy, write_file
from deepspeech_training.runtime.base.files import decode_text

log = logging.getLogger(__name__)

_VERSION = 1
_VERSIONS_KEPT = 4  # of each manifest, since a spreadsheet may stay open through some runs


class Change(NamedTuple):
    """A manifest as the user found it, and as they left it."""

    name: str
    before: Rows
    after: Rows


def row_key(path: str) -> str:
    """One spelling of a clip's path, by which its rows are matched. It is not for opening the file."""
    return posixpath.normpath(path.strip().replace("\\", "/"))


def read_rows(content: bytes, path: Path) -> Optional[Rows]:
    """None for a file that lists no clips in any form. One that lists them unreadably is an error."""
    text = decode_text(content, str(path))
    header = find_header(text, ["wav_filename"])
    if not header and ".wav" not in text:
        return None
    names = [name for name in header.names if name not in ("", "line", "audio")] if header else []
    table, malformed, _ = read_table(text, str(path), names)
    if malformed or "transcript" not in table:
        line, _, reason = malformed[0] if malformed else (1, "", "there is no transcript column")
        raise UserError(f"{path}:{line}: {reason}. Fix that, so that your corrections can be kept.")
    columns = [column for column in table if column not in ("line", "audio", "wav_filename")]
    wavs = map(row_key, table["audio"])
    return {wav: dict(zip(columns, cells)) for wav, *cells in zip(wavs, *(table[each] for each in columns))}


def _is_same(one: str, other: str) -> bool:
    """A spreadsheet saves 007 as 7, and true as TRUE. Some editors compose accents."""
    if one == other:
        return True
    one, other = (unicodedata.normalize("NFC", cell.strip()) for cell in (one, other))
    if one == other or {one.lower(), other.lower()} in ({"true"}, {"false"}):
        return True
    return one.isdecimal() and other.isdecimal() and one == other.lstrip("0")


def changed_cells(before: Cells, after: Cells) -> Cells:
    """A column that is missing has not been edited."""
    return {
        name: cell for name, cell in after.items() if name not in DERIVED and not _is_same(cell, before.get(name, ""))
    }


def _texts(rows: Rows) -> Set[Tuple[str, str]]:
    return {(wav, row["transcript"].strip()) for wav, row in rows.items()}


def _is_copy_of(earlier: Rows, written: Rows, present: Rows) -> bool:
    """Whether a file has none of what later runs did, and shows it by more than that some rows are missing."""
    old, new, now = _texts(earlier), _texts(written), _texts(present)
    if (
        len({wav for wav, _ in old ^ new}) < 2
        or now & (new - old)
        or present.keys() & (written.keys() - earlier.keys())
    ):
        return False
    return bool(now - new)


def _version_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class Store:
    """The manifests in `folder` that the folder `memory` tracks, and any `state` that JSON can hold."""

    def __init__(self, folder: Path, memory: Path) -> None:
        self.folder, self._memory = folder, memory
        index = self._read_index()
        self.state: Any = index.get("state")
        self.generation: int = index.get("generation", 0)
        self._stored: Dict[str, List[str]] = index.get("manifests", {})
        self.unwritten = [name for name in self._stored if self._staged(self.generation, name).exists()]
        # The digests of each manifest's versions, latest first.
        self._versions = {name: each[name in self.unwritten :] for name, each in self._stored.items()}
        self.cautions: List[str] = []  # for whoever acts on what was read to show, once
        self._contents: Dict[str, Optional[bytes]] = {}

    def _read_index(self) -> Dict[str, Any]:
        path = self._memory / "index.json"
        try:
            index = json.loads(path.read_bytes())
            if index["version"] > _VERSION:
                raise UserError(f"{path} was written by a newer deepspeech_training. Upgrade this one to open it.")
            return {key: index[key] for key in ("state", "generation", "manifests")}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, LookupError, TypeError):
            raise self.damaged() from None

    def damaged(self) -> UserError:
        return UserError(f"{self._memory} is damaged. Put back a copy, or delete it to go on from the manifests.")

    def _staged(self, generation: int, name: str) -> Path:
        return self._memory / f"{generation}-{_version_id(os.fsencode(name))}.staged"

    @property
    def names(self) -> List[str]:
        return list(self._stored)

    def _read(self, name: str) -> Optional[bytes]:
        path = self.folder / name
        return path.read_bytes() if path.is_file() else None

    def content(self, name: str) -> Optional[bytes]:
        """As it was when first asked for; None if there is no such file."""
        if name not in self._contents:
            self._contents[name] = self._read(name)
        return self._contents[name]

    def rows(self, name: str) -> Optional[Rows]:
        content = self.content(name)
        return None if content is None else read_rows(content, self.folder / name)

    def is_deleted(self, name: str) -> bool:
        return bool(self._versions.get(name)) and self.content(name) is None

    def _version(self, digest: str) -> Rows:
        path = self._memory / f"{digest}.copy"
        try:
            return read_rows(path.read_bytes(), path) or {}
        except FileNotFoundError:
            raise self.damaged() from None

    def changes(self) -> Iterator[Change]:
        for name, versions in self._versions.items():
            content = self.content(name)
            if content is None or not versions or _version_id(content) == versions[0]:
                continue
            present = self.rows(name)
            if present is not None:
                written, *earlier = map(self._version, versions)
                present = self._with_its_letters(name, written, present)
                yield Change(name, self._base(name, present, written, earlier), present)

    def _with_its_letters(self, name: str, written: Rows, present: Rows) -> Rows:
        repaired = restored(written, present)
        if repaired:
            self.cautions.append(
                f"{self.folder / name} was opened or saved in another encoding than UTF-8, which spoilt its letters. "
                'They are taken as they were. Check the words that you changed, and use "CSV UTF-8" from now on.'
            )
        return repaired or present

    def _base(self, name: str, present: Rows, written: Rows, earlier: List[Rows]) -> Rows:
        """The version that the user has worked on, which is an earlier one if it was open during a run."""
        texts = _texts(present)
        nearest = min([written, *earlier], key=lambda rows: len(_texts(rows) ^ texts))
        if not _is_copy_of(nearest, written, present):
            return written
        lacking = counted(len(_texts(written) - _texts(nearest)), "new row")
        self.cautions.append(
            f"{self.folder / name} was saved from a copy that is older than the last run. Your edits stand, and so do "
            f"the {lacking} that it lacks. To remove those, open it again after the next run."
        )
        return nearest

    def warn(self) -> None:
        for caution in self.cautions:
            log.warning("%s", caution)

    def commit(self, state: Any, manifests: Mapping[str, bytes], keeps_earlier: bool = True) -> bool:
        """False, with nothing changed, if the user or another command has written since these files were read."""
        replaced = {name: content for name, content in manifests.items() if content != self.content(name)}
        versions = {name: self._next_versions(name, content) for name, content in manifests.items()}
        if not replaced and not self.unwritten and (versions, state) == (self._stored, self.state):
            return True
        self._memory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(str(self._memory / "lock")):
            if self._read_index().get("generation", 0) != self.generation:
                return False
            self._stage(manifests, replaced, keeps_earlier)
            if any(self._read(name) != content for name, content in self._contents.items()):
                return False
            index = {"version": _VERSION, "generation": self.generation + 1, "manifests": versions, "state": state}
            compact = json.dumps(index, separators=(",", ":"))
            write_file(str(self._memory / "index.json"), compact.encode("ascii"), durable=True)
            is_whole = all([self._publish(name) for name in replaced])  # noqa: C419
            if is_whole:
                self._tidy({digest for each in versions.values() for digest in each})
        return is_whole

    def _next_versions(self, name: str, content: bytes) -> List[str]:
        present, earlier = self.content(name), self._versions.get(name, [])[1:]
        read = [] if present in (None, content) else [_version_id(present or b"")]
        return [_version_id(content), *read, *(earlier if present is not None else ())][:_VERSIONS_KEPT]

    def _stage(self, manifests: Mapping[str, bytes], replaced: Mapping[str, bytes], keeps_earlier: bool) -> None:
        for path in self._memory.glob(f"{self.generation + 1}-*.staged"):  # of a commit that never came about
            path.unlink()
        for name, content in manifests.items():
            present = self.content(name)
            for version in {content} if present is None else {content, present}:
                path = self._memory / f"{_version_id(version)}.copy"
                if not path.exists():
                    write_file(str(path), version, durable=True)
        for name, content in replaced.items():
            write_file(str(self._staged(self.generation + 1, name)), content, durable=True)
            if keeps_earlier and self.content(name) is not None:
                kept = keep_copy(str(self.folder / name))
                log.info("%s changes. The earlier one is now %s.", name, os.path.basename(kept))

    def _publish(self, name: str) -> bool:
        if self._read(name) != self.content(name):
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        os.replace(self._staged(self.generation + 1, name), self.folder / name)
        return True

    def _tidy(self, digests: Set[str]) -> None:
        for path in self._memory.iterdir():
            if path.suffix in (".copy", ".staged", ".partial") and path.stem not in digests:
                with suppress(FileNotFoundError):
                    path.unlink()
