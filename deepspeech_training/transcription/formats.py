"""The files that a transcription is written as. Each is made a segment at a time."""

import json
import tempfile
from dataclasses import astuple
from typing import Any, Callable, Dict, Iterable, Iterator, Mapping

from deepspeech_training.io.storage import naming_full_disk, replacing
from deepspeech_training.runtime.transcripts import Segment, TimedWord
from deepspeech_training.transcription.subtitles import srt_text, vtt_text


def _json_array(items: Iterable[Dict[str, Any]]) -> Iterator[str]:
    yield "["
    for index, item in enumerate(items):
        yield f"{',' if index else ''}\n  {json.dumps(item, ensure_ascii=False)}"
    yield "\n]\n"


def _plain_text(segments: Iterable[Segment]) -> Iterator[str]:
    return (f"{segment.text}\n" for segment in segments)


def _tlog_text(segments: Iterable[Segment]) -> Iterator[str]:
    return _json_array(
        {"start": round(segment.start * 1000), "end": round(segment.end * 1000), "transcript": segment.text}
        for segment in segments
    )


def _json_text(segments: Iterable[Segment]) -> Iterator[str]:
    def fields(part: Any) -> Dict[str, Any]:
        confidence = None if part.confidence is None else round(part.confidence, 4)
        return {"start": round(part.start, 3), "end": round(part.end, 3), "text": part.text, "confidence": confidence}

    return _json_array({**fields(segment), "words": list(map(fields, segment.words))} for segment in segments)


# By file extension.
FORMATS: Dict[str, Callable[[Iterable[Segment]], Iterator[str]]] = {
    "tlog": _tlog_text,
    "txt": _plain_text,
    "json": _json_text,
    "srt": srt_text,
    "vtt": vtt_text,
}
WITH_WORD_TIMES = ("json", "srt", "vtt")


def _from_line(line: str) -> Segment:
    start, end, text, words = json.loads(line)
    return Segment(start, end, text, tuple(TimedWord(*word) for word in words))


def write_segments(segments: Iterable[Segment], paths: Mapping[str, str]) -> None:
    """Write a file for each format. None appears unless all the segments arrive, and they wait on disk till then."""
    with naming_full_disk(tempfile.gettempdir()), tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        spool.writelines(json.dumps(astuple(segment)) + "\n" for segment in segments)
        for name, path in paths.items():
            spool.seek(0)
            with replacing(path) as file:
                for text in FORMATS[name](map(_from_line, spool)):
                    file.write(text.encode("utf-8"))
