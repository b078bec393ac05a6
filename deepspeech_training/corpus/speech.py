"""The clips of any manifests as speech: with every edit applied, and with the spans that their corpora know."""

import os
from pathlib import Path
from typing import Dict, Iterable, List, Optional, Tuple

import numpy as np

from deepspeech_training.corpus.clips import LABELLING_COLUMNS, ClipSet
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.rules import Resolution
from deepspeech_training.corpus.spans import Span, SpanIndex
from deepspeech_training.corpus.store import row_key
from deepspeech_training.corpus.supervisions import ALIGNED, ALIGNMENT, MODEL, PERSON, REMOVED, Supervision, stem
from deepspeech_training.runtime.base.files import is_remote

_COLUMNS = ("transcript", "speaker", *LABELLING_COLUMNS)


def _rows(clips: ClipSet) -> List[Tuple[str, ...]]:
    return sorted(zip(map(os.path.normpath, clips.columns["path"]), *(clips.columns[name] for name in _COLUMNS[:3])))


class Speech:
    """What the corpora that hold these manifests know of their clips."""

    def __init__(self, manifests: Iterable[str]) -> None:
        folders = dict.fromkeys(os.path.dirname(path) for path in manifests if not is_remote(path))
        self.corpora = [Corpus(Path(folder)) for folder in folders]
        self.left_out: Dict[str, List[Tuple[Supervision, str]]] = {}  # by manifest, each with its reason
        self._listed: Dict[str, List[Supervision]] = {}
        self._by_clip: Dict[str, Supervision] = {}
        for corpus in self.corpora:
            corpus.store.warn()
            resolution, prefix = Resolution(corpus.supervisions), os.path.join(corpus.folder, "")
            self._listed.update((prefix + name, rows) for name, rows in corpus.manifests(resolution).items())
            self._by_clip.update((row_key(os.path.join(prefix, each.wav)), each) for each in corpus.supervisions)
            for each, reason in resolution.left_out.items():
                self.left_out.setdefault(prefix + each.manifest, []).append((each, reason))

    def _known(self, clips: ClipSet) -> List[Optional[Supervision]]:
        return [self._by_clip.get(row_key(path)) for path in clips.columns["path"]]

    def read(self, path: str) -> Tuple[ClipSet, bool]:
        """The clips, and whether they differ from the file's, as when a row was corrected in another manifest."""
        written = read_manifest(path)[0]
        if path not in self._listed:
            return self._corrected(written)
        rows = self._listed[path]
        paths = [os.path.normpath(os.path.join(os.path.dirname(path), each.wav)) for each in rows]
        cells = {name: [each.cells.get(name, "") for each in rows] for name in _COLUMNS}
        clips = ClipSet(path, path=paths, manifest=path, line=np.arange(len(rows)) + 2, **cells)
        return (written, False) if _rows(clips) == _rows(written) else (clips, True)

    def _corrected(self, clips: ClipSet) -> Tuple[ClipSet, bool]:
        """For a manifest that the user has made of a corpus's rows, some of which have been edited since."""
        if not self._by_clip:
            return clips, False
        texts, marks = np.array(clips.transcripts, object), np.array(clips.columns["labelled_by"], object)
        of_rows, is_removed = self._known(clips), np.zeros(len(clips), bool)
        for index, known in enumerate(of_rows):
            if known and known.given == texts[index] != "":
                texts[index], marks[index] = known.transcript, known.cells.get("labelled_by", "")
            is_removed[index] = bool(known and known.state == REMOVED and known.transcript == texts[index])
        corrected = clips.with_columns(transcript=texts, labelled_by=marks)
        # Rows that were cut out to make a set look removed too. Only in a copy are most of the rows still listed.
        if 2 * is_removed.sum() < sum(map(bool, of_rows)):
            corrected = corrected.select(~is_removed)
        return (clips, False) if _rows(corrected) == _rows(clips) else (corrected, True)

    def spans(self, clips: ClipSet) -> List[List[Span]]:
        """A measured clip is the whole of its own sound, and may be part of a recording too."""
        spans = []
        for known, checksum, seconds in zip(self._known(clips), clips.columns["checksum"].tolist(), clips.durations):
            own = [Span.of_clip(f"{checksum:016x}", 0.0, float(seconds))] if seconds else []
            spans.append([*own, known.span] if known else own)
        return spans

    def ranks(self, clips: ClipSet) -> np.ndarray:
        """Twice the origin of each clip's text, and one more if its row has been edited."""
        aligned = {manifest for manifest in set(clips.columns["manifest"]) if stem(manifest) == ALIGNED}
        ranks = []
        for row, manifest, is_models in zip(self._known(clips), clips.columns["manifest"], clips.model_labelled):
            known = row if manifest in self._listed else None
            origin = MODEL if is_models else ALIGNMENT if manifest in aligned else PERSON
            ranks.append(2 * known.rank[0] + bool(known.edits) if known else 2 * origin)
        return np.array(ranks, np.int64)


def overlapping(spans: Iterable[List[Span]], others: Iterable[Span], tolerance: float) -> np.ndarray:
    """A mask of the clips that have a span in common with the `others`."""
    index = SpanIndex((span, True) for span in others)
    return np.array([any(index.find(span, tolerance) for span in of_clip) for of_clip in spans], bool)
