"""A corpus on disk: its supervisions, the edits that its manifests have had since, and the manifests that follow."""

import os
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence, Set

from deepspeech_training.corpus import released
from deepspeech_training.corpus.manifests import CSV_COLUMNS, csv_bytes
from deepspeech_training.corpus.rules import Resolution
from deepspeech_training.corpus.spans import Span, sound_id
from deepspeech_training.corpus.store import Change, Store, changed_cells
from deepspeech_training.corpus.supervisions import (
    DOUBTFUL,
    HELD_OUT,
    LABELLED,
    LISTED,
    REMOVED,
    SET,
    TO_TRANSCRIBE,
    Cells,
    Supervision,
    named_set,
)
from deepspeech_training.runtime.base.files import file_stamp

MEMORY = "corpus-memory"  # a folder, so that `build` does not take its files for manifests
_FIELDS = [each.name for each in fields(Supervision)]


class Corpus:
    """A folder as it is now, edits included. Opening one writes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = Store(folder, folder / MEMORY)
        self.run = self.store.generation + 1
        self.supervisions = self._stored() if self.store.generation else released.adopt_folder(self.store)
        self._sounds = {(each.audio, each.stamp): each.span.recording for each in self.supervisions if each.stamp}
        self.wanted: Sequence[str] = ()  # manifests to write even if they have no rows
        self._forget_deleted()
        self._absorb(list(self.store.changes()))

    def _stored(self) -> List[Supervision]:
        try:
            rows = self.store.state
            return [Supervision(wav, Span(*span), dict(cells), *rest) for wav, span, cells, *rest in rows]
        except (ValueError, TypeError):
            raise self.store.damaged() from None

    def recording(self, audio: str) -> str:
        """Its `sound_id`. A file that has not changed since its last run is not decoded for that."""
        key = audio, file_stamp(audio)
        if key not in self._sounds:
            self._sounds[key] = sound_id(audio)
        return self._sounds[key]

    def supervision(
        self, wav: str, audio: str, start: float, seconds: float, cells: Cells, channel: Optional[int] = None
    ) -> Supervision:
        """For a clip that has been written into the folder. Its path is relative, so that the folder can move."""
        span = Span.of_clip(self.recording(audio), start, seconds, channel)
        name = Path(wav).relative_to(self.folder).as_posix()
        return Supervision(name, span, {"wav_filesize": str(os.path.getsize(wav)), **cells}, audio)

    def _forget_deleted(self) -> None:
        """Deleting every manifest of a source is how a user starts afresh."""
        manifests: Dict[str, Set[str]] = defaultdict(set)
        for each in self.supervisions:
            is_foreign = not each.manifest.startswith(each.source) and (each.whole or SET in each.edits)
            manifests[each.source].update([each.whole] if is_foreign else [each.whole, each.manifest])
        tracked = set(self.store.names)
        of_sources = {source: names & tracked - {TO_TRANSCRIBE} for source, names in manifests.items()}
        deleted = {source for source, names in of_sources.items() if names and all(map(self.store.is_deleted, names))}
        self.supervisions = [each for each in self.supervisions if each.source not in deleted]
        for each in self.supervisions if self.store.is_deleted(TO_TRANSCRIBE) else ():
            each.whole = "" if each.whole == TO_TRANSCRIBE else each.whole

    def _absorb(self, changes: List[Change]) -> None:
        """An edit holds for the clip, in every manifest that lists it."""
        if not changes:
            return
        by_wav: Dict[str, List[Supervision]] = defaultdict(list)
        for each in self.supervisions:
            by_wav[each.wav].append(each)
        wholes = {each.whole for each in self.supervisions}
        arrived = {wav for change in changes for wav in change.after.keys() - change.before.keys()}
        left = {(change.name, wav) for change in changes for wav in change.before.keys() - change.after.keys()}
        neighbours = {name: each for each in self.supervisions for name in (each.whole, each.manifest)}

        def of_clip(name: str, wav: str, cells: Cells) -> List[Supervision]:
            if not by_wav[wav]:
                by_wav[wav].append(self._new_row(name, wav, cells, neighbours.get(name)))
            return by_wav[wav]

        for name, before, after in sorted(changes, key=lambda change: change.name not in wholes):  # A set's edit wins.
            for wav in [wav for wav in before if wav not in after and wav not in arrived]:
                for each in of_clip(name, wav, before[wav]):
                    each.state = REMOVED
            for wav, cells in after.items():
                if wav in before:
                    edits = changed_cells(before[wav], cells)
                else:
                    edits = _take_back(of_clip(name, wav, cells), name, cells, left)
                for each in of_clip(name, wav, before.get(wav, cells)) if edits else ():
                    each.edit(edits)
        released.identify(self.folder, self.supervisions, self.supervisions)

    def _new_row(self, name: str, wav: str, cells: Cells, neighbour: Optional[Supervision]) -> Supervision:
        """A clip that the user has added, or one of an earlier run that they have worked on."""
        source, whole = (neighbour.source, neighbour.whole) if neighbour else (name[: -len(".csv")], "")
        manifest = f"{source}-train.csv" if name == whole and f"{source}-train.csv" in self.store.names else name
        if TO_TRANSCRIBE in (name, whole):
            source, whole, manifest = LABELLED, "", f"{LABELLED}.csv"
        added = released.from_row(self.folder, wav, cells, source, manifest, self.run)
        added.whole = whole
        added.move(manifest)
        self.supervisions.append(added)
        return added

    @property
    def names(self) -> List[str]:
        """Of its manifests. One that has lost all its rows stays, and is empty."""
        named = (name for each in self.supervisions if each.state == LISTED for name in (each.whole, each.manifest))
        kept = (name for name in self.store.names if not self.store.is_deleted(name))
        return [name for name in dict.fromkeys([*self.wanted, *named, *kept]) if name]

    def manifests(self, resolution: Optional[Resolution] = None) -> Dict[str, List[Supervision]]:
        left_out = (resolution or Resolution(self.supervisions)).left_out
        listed: Dict[str, List[Supervision]] = {name: [] for name in self.names}
        for each in self.supervisions:
            if each in left_out or not (each.transcript or each.is_edited):
                continue
            if each.state == LISTED and each.manifest:
                listed[each.manifest].append(each)
            if each.state in (LISTED, DOUBTFUL) and each.whole not in ("", each.manifest):
                listed.setdefault(each.whole, []).append(each)
        listed.get(TO_TRANSCRIBE, []).sort(key=lambda each: each.cells.get("confidence", ""))
        return listed

    def save(self) -> bool:
        """False if the folder has changed since it was opened."""
        state = [[_plain(getattr(each, name)) for name in _FIELDS] for each in self.supervisions]
        return self.store.commit(state, {name: as_csv(rows) for name, rows in self.manifests().items()})


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, Span) else value


def _take_back(same_clip: Sequence[Supervision], name: str, cells: Cells, left: Set[Any]) -> Cells:
    """For a row that the user has put into a manifest. A copy of a dev or test row does not move it."""
    each = max(same_clip, key=lambda each: ((each.manifest, each.wav) in left, each.set in HELD_OUT))
    is_free = each.state != LISTED or (each.manifest, each.wav) in left or not (each.manifest and each.set)
    if name not in (each.whole, each.manifest) and (is_free or named_set(name) in HELD_OUT):
        each.move(name)
    for other in same_clip:
        other.state = LISTED
    return changed_cells(each.cells, cells)


def as_csv(supervisions: Iterable[Supervision]) -> bytes:
    rows = [{"wav_filename": each.wav, **each.cells} for each in supervisions]
    columns = list(dict.fromkeys([*CSV_COLUMNS, *(column for row in rows for column in row)]))
    return csv_bytes(([row.get(column, "") for column in columns] for row in rows), columns)


def update(folder: Path, change: Callable[[Corpus], None]) -> Corpus:
    """Open, change and save. If someone else writes meanwhile, the change is made again on top of theirs."""
    while True:
        corpus = Corpus(folder)
        change(corpus)
        if corpus.save():
            return corpus
