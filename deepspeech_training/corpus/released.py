"""Supervisions from manifests that no memory tracks, such as those of the first release.

Until a command meets a recording again, its sound is not known, and it goes by the digest in its clips' names.
"""

import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Dict, Iterator, List, Mapping, Optional, Sequence

from deepspeech_training.corpus.clip_files import SAMPLE_RATE, wav_name
from deepspeech_training.corpus.report import counted
from deepspeech_training.corpus.spans import Span
from deepspeech_training.corpus.store import Store, changed_cells
from deepspeech_training.corpus.supervisions import (
    ALIGNED,
    DERIVED,
    LABELLED,
    REMOVED,
    SETS,
    Cells,
    Rows,
    Supervision,
    origin_of,
)
from deepspeech_training.io.storage import file_digest

_UNKNOWN = "?"
_CLIP_NAME = re.compile(r"(?:-(\d{8,12})-(?:\d{8,12}|end))?(?:-channel(\d+))?-([0-9a-f]{8}|[0-9a-f]{12})\.wav$")
_RECORDS = {ALIGNED: "aligned-work/.written.json", LABELLED: "labelled-work/written.json"}
_WAV_HEADER_BYTES = 44
_SAME_RUN_SECONDS = 0.25  # by which copying a folder may part the times of its files


def _size(path: Path) -> int:
    return path.stat().st_size if os.path.isfile(path) else 0


def _name_of_recording(wav: str) -> str:
    named = _CLIP_NAME.search(wav)
    return _UNKNOWN + (named[3] if named else wav)


def from_row(folder: Path, wav: str, cells: Cells, source: str, manifest: str, run: int) -> Supervision:
    named = _CLIP_NAME.search(wav)
    start = int(named[1]) / 1000 if named and named[1] else 0.0
    channel = int(named[2]) - 1 if named and named[2] else None
    seconds = max(_size(folder / wav) - _WAV_HEADER_BYTES, 2) / 2 / SAMPLE_RATE
    span = Span.of_clip(_name_of_recording(wav), start, seconds, channel)
    audio, origin = cells.get("recording", ""), origin_of(source, cells)
    return Supervision(wav, span, dict(cells), audio, manifest, source=source, origin=origin, run=run)


def _editable(cells: Cells) -> Cells:
    return {name: cell for name, cell in cells.items() if name not in DERIVED}


def adopt_manifest(store: Store, name: str, source: str, run: int) -> List[Supervision]:
    """Any of its rows may have been corrected, which shows once the source is read again."""
    adopted = [from_row(store.folder, *row, source, name, run) for row in (store.rows(name) or {}).items()]
    for each in adopted:
        each.unverified = [_editable(each.cells)]
    return adopted


def _adopt_recorded(store: Store, source: str, run: int) -> List[Supervision]:
    """`align` and `label` recorded the cells that they wrote, and the rows that the user had removed."""
    name = f"{source}.csv"
    adopted = adopt_manifest(store, name, source, run)
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads((store.folder / _RECORDS[source]).read_bytes())
        written, removed = {wav: dict(cells) for wav, cells in record["written"].items()}, set(record["removed"])
        for each in adopted:
            cells = _editable(each.cells)
            unquoted = {column: cell.lstrip("'") for column, cell in cells.items()}
            changed = changed_cells(written[each.wav], unquoted) if written.get(each.wav) else ["transcript"]
            each.edit({column: cells[column] for column in changed})
            each.unverified = []
        for wav in sorted((removed | set(written)) - {each.wav for each in adopted}):
            adopted.append(from_row(store.folder, wav, {}, source, name, run))
            adopted[-1].state = REMOVED
    return adopted


def _unlisted_clips(folder: Path, source: str, listed: Mapping[str, object], manifests: Sequence[str]) -> Iterator[str]:
    """Clips were never deleted, so one that is older than the manifests and in none has been taken out."""
    written = max((folder / name).stat().st_mtime for name in manifests)
    for path in sorted((folder / f"{source}-wav").rglob("*.wav")):
        wav = path.relative_to(folder).as_posix()
        if wav not in listed and path.stat().st_mtime <= written:
            yield wav


def adopt_import(store: Store, source: str, run: int) -> List[Supervision]:
    """NAME.csv and its splits were written alike, so a row that one of them lacks has been removed."""
    folder, whole = store.folder, f"{source}.csv"
    every_row = store.rows(whole)
    found = {name: store.rows(name) for name in (f"{source}-{each}.csv" for each in SETS)}
    splits: Dict[str, Rows] = {name: rows for name, rows in found.items() if rows is not None}
    if every_row is None and not splits:
        return []
    homes = {wav: name for name, rows in splits.items() for wav in rows}  # Dev and test come last, and win.
    rows = {**(every_row or {}), **{wav: splits[name][wav] for wav, name in homes.items()}}
    is_split = f"{source}-train.csv" in splits
    adopted, disputed = [], 0
    for wav, cells in rows.items():
        each = from_row(folder, wav, cells, source, homes.get(wav, "" if is_split else whole), run)
        each.whole, each.unverified = whole, [_editable(cells)]
        other: Optional[Cells] = cells if every_row is None else every_row.get(wav)
        if other is None or not each.manifest:
            each.state = REMOVED
        elif changed_cells(cells, other):
            disputed += 1
            lead = (folder / whole).stat().st_mtime - (folder / each.manifest).stat().st_mtime
            each.unverified.insert(0 if lead > _SAME_RUN_SECONDS else 1, _editable(other))
            each.cells.update(each.unverified[0])
        adopted.append(each)
    if disputed:
        store.cautions.append(
            f"{folder / whole} and its sets differ in {counted(disputed, 'row')}. The file that was saved last counts, "
            "until a new import shows which is your correction."
        )
    for wav in _unlisted_clips(folder, source, rows, [*splits, *[whole] * (every_row is not None)]):
        adopted.append(from_row(folder, wav, {}, source, "", run))
        adopted[-1].state, adopted[-1].whole = REMOVED, whole
    return adopted


def adopt_folder(store: Store) -> List[Supervision]:
    """All that `import`, `align` and `label` have written: each put its clips into NAME-wav."""
    adopted: List[Supervision] = []
    for number, clips in enumerate(sorted(store.folder.glob("*-wav")), 1):
        source = clips.name[: -len("-wav")]
        if source not in _RECORDS:
            of_source = adopt_import(store, source, -number)
        else:
            of_source = _adopt_recorded(store, source, -number) if store.content(f"{source}.csv") else []
        if any(each.wav.startswith(f"{clips.name}/") and each.cells for each in of_source):
            adopted += of_source
    return adopted


def identify(folder: Path, supervisions: Sequence[Supervision], known: Sequence[Supervision]) -> None:
    """Give the supervisions whose sound is unknown the recordings of those `known`, wherever their clips tell."""
    unknown = [each for each in supervisions if each.span.recording.startswith(_UNKNOWN)]
    if not unknown:
        return
    known = [each for each in known if not each.span.recording.startswith(_UNKNOWN)]
    by_wav = {each.wav: each for each in known}
    by_audio = {each.audio: each.span.recording for each in known if each.audio}
    recordings = {_name_of_recording(wav_name("", audio)): recording for audio, recording in by_audio.items()}
    recordings.update({_name_of_recording(each.wav): each.span.recording for each in known})
    by_length: Dict[Span, List[Supervision]] = defaultdict(list)
    for each in known:
        by_length[each.span._replace(recording="")].append(each)
    by_content: Dict[str, str] = {}
    for each in unknown:
        name = each.span.recording
        if name not in recordings and _size(folder / each.wav):  # Its recording has been renamed or tagged.
            for other in by_length.pop(each.span._replace(recording=""), []):
                if _size(folder / other.wav):
                    by_content[file_digest(str(folder / other.wav))] = other.span.recording
            recording = by_content and by_content.get(file_digest(str(folder / each.wav))) or by_audio.get(each.audio)
            if recording:
                recordings[name] = recording
    for each in unknown:
        recording = recordings.get(each.span.recording, each.span.recording)
        each.span = by_wav[each.wav].span if each.wav in by_wav else each.span._replace(recording=recording)
