"""labelled.csv, which a later run writes again without undoing what the user has done to it."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence, Set, Tuple

from deepspeech_training.data.manifests import write_csv
from deepspeech_training.data.report import inert
from deepspeech_training.data.tables import read_table
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import keeping_earlier, replacing
from deepspeech_training.jobs.labelling.cutting import Span
from deepspeech_training.jobs.labelling.screening import Label
from deepspeech_training.runtime.files import decode_text

log = logging.getLogger(__name__)

_EDITABLE = ("transcript", "speaker", "labelled_by")  # A spreadsheet changes the numbers merely by saving them.


class Row(NamedTuple):
    """A line of the manifest, as its cells are written."""

    wav_filename: str
    wav_filesize: str
    transcript: str
    speaker: str
    labelled_by: str
    confidence: str
    recording: str
    start: str
    end: str

    @property
    def editable(self) -> Dict[str, str]:
        """The cells that a person may correct, less the quote that a spreadsheet may take off."""
        return {name: getattr(self, name).strip().lstrip("'") for name in _EDITABLE}


class Manifest:
    """The manifest at `path`. The file `record` tells what the model wrote into it last, and so what the user did."""

    def __init__(self, path: Path, record: Path) -> None:
        self.path, self._record = path, record
        self.corrected: List[Row] = []  # changed or added
        self.removed: Set[str] = set()
        if path.exists():
            self._find_changes()
        self._settled: Dict[str, List[Span]] = defaultdict(list)  # by recording
        for span in map(Span.of_wav, [*self.removed, *(row.wav_filename for row in self.corrected)]):
            if span:
                self._settled[span.content].append(span)

    def _find_changes(self) -> None:
        written, removed = self._read_record()
        path = str(self.path)
        table, malformed, _ = read_table(decode_text(self.path.read_bytes(), path), path, Row._fields)
        if malformed or "transcript" not in table:
            line, _, reason = malformed[0] if malformed else (1, "", "there is no transcript column")
            raise UserError(f"{path}:{line}: {reason}. Mend that, so that your corrections can be kept.")
        cells = table.reindex(columns=Row._fields, fill_value="").assign(wav_filename=table["audio"].map(str.strip))
        for row in map(Row._make, cells.itertuples(index=False)):
            earlier = written.get(row.wav_filename)
            # A column that the user has deleted is no correction of every row.
            if not earlier or any(row.editable[name] != earlier.get(name) for name in _EDITABLE if name in table):
                self.corrected.append(row)
        self.removed = (removed | set(written)) - set(cells["wav_filename"])

    def _read_record(self) -> Tuple[Dict[str, Dict[str, str]], Set[str]]:
        """The rows that were written, with no cells for those that were the user's, and the rows that are removed."""
        try:
            stored = json.loads(self._record.read_bytes())
            return {name: dict(cells) for name, cells in stored["written"].items()}, set(stored["removed"])
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            log.warning("%s is missing or damaged, so every row of %s counts as yours.", self._record, self.path.name)
            return {}, set()

    def is_settled(self, span: Span) -> bool:
        """Whether the user has corrected or removed a clip that has some of this audio."""
        return any(each.start < span.end and span.start < each.end for each in self._settled.get(span.content, ()))

    def _row(self, label: Label, labeller: str) -> Row:
        source, span = label.clip
        return Row(
            wav_filename=label.clip.wav,
            wav_filesize=str((self.path.parent / label.clip.wav).stat().st_size),
            transcript=label.transcript,
            speaker=inert(source.speaker),
            labelled_by=f"model:{labeller}".encode(errors="backslashreplace").decode(),
            confidence=f"{label.reading.confidence:.3f}",
            recording=str(source.audio),
            start=f"{span.start / 1000:.3f}",
            end=f"{span.end / 1000:.3f}",
        )

    def write(self, labels: Sequence[Label], labeller: str) -> None:
        rows = [self._row(label, labeller) for label in labels]
        written = {row.wav_filename: row.editable for row in rows}
        written.update({row.wav_filename: {} for row in self.corrected})
        stored = {"written": written, "removed": sorted(self.removed)}
        with replacing(str(self._record)) as record, keeping_earlier(self.path) as new:
            record.write(json.dumps(stored).encode("ascii"))
            record.flush()  # A full disk must show before the manifest is replaced.
            write_csv(new, sorted([*rows, *self.corrected]), Row._fields, errors="backslashreplace")
