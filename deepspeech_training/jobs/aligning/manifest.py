"""aligned.csv. Audio whose row the user has corrected or removed is theirs, and a later round gives it no new row."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence, Tuple

from deepspeech_training.data.corrections import CorrectedManifest
from deepspeech_training.data.report import counted

log = logging.getLogger(__name__)

_CLIP_NAME = re.compile(r"(.*)-(\d{8,12})-(\d{8,12})-[0-9a-f]{8}\.wav")  # as `wav_name` makes it
_MOST_SHARED_SECONDS = 0.5  # Clips of two rounds may share that much of the pause between them.


class Row(NamedTuple):
    """A line of the manifest."""

    wav_filename: str
    wav_filesize: int
    transcript: str
    speaker: str
    score: float
    recording: str
    start: float
    end: float
    original: str


def open_manifest(path: Path, work: Path) -> CorrectedManifest:
    return CorrectedManifest(path, work / ".written.json", Row._fields, ("transcript", "speaker"))


def write_manifest(manifest: CorrectedManifest, rows: Sequence[Row]) -> None:
    settled: Dict[str, List[Tuple[float, float]]] = defaultdict(list)  # by recording
    for name in (*manifest.removed, *(row["wav_filename"] for row in manifest.corrected)):
        match = _CLIP_NAME.fullmatch(name)
        if match:
            settled[match[1]].append((int(match[2]) / 1000, int(match[3]) / 1000))

    def is_free(row: Row) -> bool:
        recording = row.wav_filename.rsplit("-", 3)[0]
        shared = (min(row.end, end) - max(row.start, start) for start, end in settled[recording])
        return max(shared, default=0) < min(_MOST_SHARED_SECONDS, (row.end - row.start) / 2)

    free = list(filter(is_free, rows))
    manifest.write([dict(zip(Row._fields, map(str, row))) for row in free])
    if manifest.corrected or manifest.removed:
        changes = f"changed or added {counted(len(manifest.corrected), 'row')}, and removed {len(manifest.removed)}"
        log.info(
            "You have %s. That stands, in place of %s of this run.", changes, counted(len(rows) - len(free), "clip")
        )
