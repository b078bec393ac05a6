"""OUTPUT/sets: the manifests that a build writes, what it has held out, and the user's edits to those manifests."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional, Sequence

import numpy as np

from deepspeech_training.corpus.clips import ClipSet, is_models_mark
from deepspeech_training.corpus.manifests import csv_bytes, csv_table, write_manifest
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.corpus.spans import Span
from deepspeech_training.corpus.speech import Speech
from deepspeech_training.corpus.store import Change, Store, changed_cells, row_key
from deepspeech_training.corpus.supervisions import EDITABLE, SETS
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import digest
from deepspeech_training.jobs.building.settings import Output

_FORMS = (".csv", ".jsonl", ".sdb")
_WRITTEN_AS = {".sdb": ".sdb", ".tar": ".sdb", ".json": ".jsonl", ".jsonl": ".jsonl"}


def written_as(sources: Sequence[str]) -> str:
    """The simplest form that can hold the clips of all. Audio is copied only out of an SDB or a tar."""
    return max((_WRITTEN_AS.get(os.path.splitext(path)[1].lower(), ".csv") for path in sources), key=_FORMS.index)


def names_for(name: str, sources: Sequence[str]) -> List[str]:
    """Each source keeps a manifest of its own, so that it can have a weight or figures of its own."""
    if len(sources) == 1:
        return [name + written_as(sources)]
    stems = (os.path.splitext(os.path.basename(source))[0] for source in sources)
    parts = ([name, str(number), *re.findall(r"\w+", stem)] for number, stem in enumerate(stems, 1))
    return ["-".join(words) + written_as([source]) for words, source in zip(parts, sources)]


class SetFiles:
    """`state` is kept for the next call. Opening writes nothing."""

    def __init__(self, output: Output) -> None:
        self.folder = Path(output.held_out_sets)
        self._store = Store(self.folder, Path(output.sets_memory))
        self.is_tracked = bool(self._store.generation)
        self.state: Dict[str, Any] = {**(self._store.state or {})}
        self._changes = list(self._store.changes())
        # This one is written later than the sets, and only if training goes ahead. No row can be moved to it.
        self._listing = Store(self.folder, Path(output.sets_memory, "trained-on"))
        self._listing_name = Path(output.trained_on).name
        self._listing_changes = [
            Change(name, before, {path: row for path, row in after.items() if path in before})
            for name, before, after in self._listing.changes()
        ]

    def held_out(self, name: str) -> Optional[Dict[str, Any]]:
        """The `spans`, the `voices` and the `fraction` of a set that was held out here, if one was."""
        if self.is_tracked:
            return self.state.get("held out", {}).get(name)
        for path in filter(Path.is_file, (self.folder / (name + form) for form in _FORMS)):
            spans = Speech([]).spans(read_clips([str(path)]))
            return {"spans": [span for of_clip in spans for span in of_clip], "voices": [], "fraction": None}
        return None

    def adopt_edits(self, clips: ClipSet, is_same_corpus: bool) -> None:
        """For edited manifests of an earlier release, which were made from `clips` and of which there is no copy."""
        cells = zip(*(clips.columns[column] for column in EDITABLE))
        before = {path: dict(zip(EDITABLE, row)) for path, row in zip(_keys(clips), cells)}
        names = [path.name for name in SETS for path in self.folder.glob(f"{name}*.csv")]
        after = {path: row for name in names for path, row in (self._store.rows(name) or {}).items() if path in before}
        self._changes = [Change("", before if is_same_corpus else {path: before[path] for path in after}, after)]

    def edits(self, clips: ClipSet) -> Dict[int, Dict[str, Any]]:
        """By clip: changed cells, and under "manifest" where its row was moved, or None if it was removed.

        An edit lapses once the corpus itself has another text for the clip, which is the later word on it.
        """
        moved = self._moved(clips)

        def in_place(rows: Mapping[str, Any]) -> Dict[str, Any]:
            return {moved.get(path, path): row for path, row in rows.items()}

        found = [*self._listing_changes, *self._changes]
        changes = [Change(name, in_place(before), in_place(after)) for name, before, after in found]
        texts = dict(zip(_keys(clips), clips.transcripts)) if changes else {}
        edits = in_place(self.state.get("edits", {}))
        arrived = {path for change in changes for path in change.after.keys() - change.before.keys()}
        for name, before, after in changes:
            for path in {*before, *after} & texts.keys():
                edit: Dict[str, Any] = {"manifest": None} if path not in after and path not in arrived else {}
                if path in after:
                    edit = changed_cells(before.get(path, {"transcript": texts[path]}), after[path])
                    edit.update({} if path in before else {"manifest": name})
                if edit:
                    edits[path] = {**edits.get(path, {}), **edit, "was": texts[path]}
        self.state["edits"] = edits
        earlier = in_place(self.state.get("sounds", {}))
        self.state["sounds"] = {**{path: earlier[path] for path in edits if path in earlier}, **_sounds(clips)}
        rows = enumerate(zip(_keys(clips), clips.transcripts))
        return {index: edits[path] for index, (path, text) in rows if path in edits and edits[path]["was"] == text}

    def _moved(self, clips: ClipSet) -> Dict[str, str]:
        """The present path of each clip whose folder has been moved or renamed."""
        present = _sounds(clips)
        paths = {sound: path for path, sound in present.items()}
        earlier = self.state.get("sounds", {}).items()
        return {path: paths[sound] for path, sound in earlier if path not in present and sound in paths}

    def write(self, sets: Mapping[str, ClipSet]) -> None:
        self._store.warn()
        self._listing.warn()
        tables, copies = {}, {}
        for name, clips in sets.items():
            if name.endswith(".csv"):
                tables[name] = csv_bytes(*csv_table(clips.columns["path"], clips))
                continue
            copies[name] = digest(*(clips.columns[column].tolist() for column in ("path", "checksum", *EDITABLE)))
            if self.state.get("copies", {}).get(name) != copies[name] or not (self.folder / name).is_file():
                write_manifest(str(self.folder / name), clips.select(clips.durations > 0))
        stale = {*self._store.names, *self.state.get("copies", ())} - set(sets)
        state = {**self.state, "copies": copies}
        if not self._store.commit(state, tables, keeps_earlier=bool(self._changes) or not self.is_tracked):
            raise self._saved_meanwhile()
        for name in stale:
            with suppress(FileNotFoundError):
                os.remove(self.folder / name)

    def write_trained_on(self, clips: ClipSet) -> None:
        """A clip that is part of a file goes by the name that reports give it."""
        table = csv_bytes(*csv_table([clip.id for clip in clips], clips, always=("speaker",)))
        keeps_earlier = bool(self._listing_changes) or not self._listing.generation
        if not self._listing.commit(None, {self._listing_name: table}, keeps_earlier):
            raise self._saved_meanwhile()

    def _saved_meanwhile(self) -> UserError:
        return UserError(f"A manifest in {self.folder} was saved while it was being read. Run this again.")


def _keys(clips: ClipSet) -> List[str]:
    return list(map(row_key, clips.columns["path"]))


def _sounds(clips: ClipSet) -> Dict[str, int]:
    readable = clips.select(clips.durations > 0)
    return dict(zip(_keys(readable), readable.columns["checksum"].tolist()))


def edited(clips: ClipSet, edits: Mapping[int, Mapping[str, Any]]) -> ClipSet:
    columns = {name: np.array(clips.columns[name]) for name in EDITABLE}
    for index, edit in edits.items():
        for name in edit.keys() & columns.keys():
            columns[name][index] = edit[name]
        if "transcript" in edit and is_models_mark(columns["labelled_by"][index]):
            columns["labelled_by"][index] = ""
    return clips.with_columns(**columns)


def spans_in(held_out: Mapping[str, Any]) -> List[Span]:
    return [Span(*span) for span in held_out["spans"]]
