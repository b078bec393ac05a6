"""A draft as a table for a spreadsheet, which `import table` reads back."""

import csv
import io
from typing import Iterable, Iterator

from deepspeech_training.data.drafts import make_mark
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import Draft, relative_path

# With no wav_filename, it is never taken for a manifest, each of whose rows is a whole file.
_COLUMNS = ("audio", "start", "end", "speaker", "text", "confidence", "draft")


def csv_text(segments: Iterable[Segment], draft: Draft) -> Iterator[str]:
    from deepspeech_training.data.tables import inert  # It imports pandas, which --help does without.

    audio = relative_path(draft.audio, draft.path).encode("utf-8", "replace").decode()
    audio = audio if inert(audio) == audio else f"./{audio}"
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for segment in segments:
        times = f"{segment.start:.3f}", f"{segment.end:.3f}"
        confidence = "" if segment.confidence is None else f"{segment.confidence:.3f}"
        writer.writerow((audio, *times, "", inert(segment.text), confidence, make_mark(draft.model, segment.text)))
    yield "\ufeff" + text.getvalue()  # Without this mark, Excel does not take it for UTF-8.
