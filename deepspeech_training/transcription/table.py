"""A draft as a table for a spreadsheet, which `import table` reads back."""

from typing import Iterable, Iterator, Tuple

from deepspeech_training.corpus.drafts import make_mark
from deepspeech_training.corpus.manifests import csv_bytes
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import Draft, relative_path

# With no wav_filename, it is never taken for a manifest, each of whose rows is a whole file.
_COLUMNS = ("audio", "start", "end", "speaker", "text", "confidence", "draft")


def csv_text(segments: Iterable[Segment], draft: Draft) -> Iterator[str]:
    audio = relative_path(draft.audio, draft.path)

    def row(segment: Segment) -> Tuple[str, ...]:
        times = f"{segment.start:.3f}", f"{segment.end:.3f}"
        confidence = "" if segment.confidence is None else f"{segment.confidence:.3f}"
        return (audio, *times, "", segment.text, confidence, make_mark(draft.model, segment.text))

    yield "\ufeff"  # Without this mark, Excel does not take it for UTF-8.
    yield csv_bytes(map(row, segments), _COLUMNS).decode("utf-8")
