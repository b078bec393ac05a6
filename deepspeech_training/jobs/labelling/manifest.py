"""labelled.csv, which a later run writes again without undoing what the user has done to it."""

from collections import defaultdict
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence

from deepspeech_training.data.corrections import CorrectedManifest
from deepspeech_training.data.report import inert
from deepspeech_training.jobs.labelling.cutting import Span
from deepspeech_training.jobs.labelling.screening import Label

_EDITABLE = ("transcript", "speaker", "labelled_by")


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


class Manifest(CorrectedManifest):
    """The labels that are kept, and the stretches of audio that the user has settled."""

    def __init__(self, path: Path, record: Path) -> None:
        super().__init__(path, record, Row._fields, _EDITABLE)
        self._settled: Dict[str, List[Span]] = defaultdict(list)  # by recording
        for span in map(Span.of_wav, [*self.removed, *(row["wav_filename"] for row in self.corrected)]):
            if span:
                self._settled[span.content].append(span)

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

    def write_labels(self, labels: Sequence[Label], labeller: str) -> None:
        self.write([self._row(label, labeller)._asdict() for label in labels])
