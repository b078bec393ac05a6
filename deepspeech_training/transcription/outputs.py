"""Writing a transcription's files, and never over a person's work."""

import hashlib
import itertools
import json
import logging
import os
import re
import tempfile
from dataclasses import astuple, replace
from typing import Iterable, Iterator, List, Mapping

from deepspeech_training.corpus.drafts import DraftRecord, is_untouched, make_mark, read_record, write_record
from deepspeech_training.io.storage import file_digest, free_name, naming_full_disk, replacing, write_file
from deepspeech_training.runtime.base.files import exists, read_head
from deepspeech_training.runtime.formats import FOR_PROGRAMS, FORMATS, cues, format_of, without_controls
from deepspeech_training.runtime.transcripts import Command, Segment, TimedWord
from deepspeech_training.transcription.draft import Draft
from deepspeech_training.transcription.elan import eaf_text
from deepspeech_training.transcription.praat import textgrid_of
from deepspeech_training.transcription.table import csv_text

log = logging.getLogger(__name__)

_OF_A_RECORDING = {"eaf": eaf_text, "textgrid": textgrid_of, "csv": csv_text}


def is_a_persons(path: str, format_name: str, is_copy: bool = False) -> bool:
    """Whether a file that is there may hold somebody's work. A filled copy does, and only another may replace it."""
    if format_name in FOR_PROGRAMS:  # DeepSpeech writes its JSON under any name.
        return format_of(path) not in FOR_PROGRAMS and not re.match(rb'\s*(\[\s*[{\]]|\{"start")', read_head(path))
    return not is_untouched(path) or (bool(read_record(path).original) and not is_copy)


def free_path(path: str, format_name: str, force: bool, is_copy: bool = False) -> str:
    """For the moment of writing, since a file may have appeared or been edited while the model was at work."""
    if force and not (exists(path) and is_a_persons(path, format_name, is_copy)):
        return path
    stem, extension = os.path.splitext(path)
    free = free_name(itertools.chain([path], (f"{stem}-{number}{extension}" for number in itertools.count(2))))
    if free != path:
        log.warning("%s was written in the meantime, and is kept. This transcript goes to %s.", path, free)
    return free


def marks_beside(format_name: str, segment: Segment, model: str) -> List[str]:
    """For the formats that `import` reads and that have no place for marks."""
    if format_name in ("srt", "vtt"):
        return [make_mark(model, " ".join(cue.lines), (cue.start, cue.end)) for cue in cues(segment)]
    return [make_mark(model, segment.text)] if format_name == "txt" else []


def write_draft(path: str, content: bytes, marks: Iterable[str] = (), original: str = "") -> None:
    """The record is written first, and holds for the old file too, so a kill never leaves a draft without one."""
    new = DraftRecord((hashlib.sha256(content).hexdigest(),), original, tuple(marks))
    old = read_record(path)
    write_record(path, DraftRecord(old.written + new.written, original, old.marks + new.marks))
    write_file(path, content)
    if old != DraftRecord():
        write_record(path, new)


def record_live_draft(path: str, format_name: str, marks: Iterable[str]) -> None:
    if format_name not in FOR_PROGRAMS:
        write_record(path, DraftRecord((file_digest(path),), marks=tuple(marks)))


def write_segments(segments: Iterable[Segment], drafts: Mapping[str, Draft], force: bool) -> List[str]:
    """Write a file for each format. None appears unless all the segments arrive, and they wait on disk till then."""

    def spooled() -> Iterator[Segment]:
        spool.seek(0)
        for start, end, text, words, *_, command in map(json.loads, spool):
            timed = tuple(TimedWord(*word) for word in words)
            yield Segment(start, end, text, timed, command=command and Command(*command))

    paths = []
    with naming_full_disk(tempfile.gettempdir()), tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        spool.writelines(json.dumps(astuple(segment)) + "\n" for segment in segments)
        for name, draft in drafts.items():
            path = free_path(draft.path, name, force)
            if name in FOR_PROGRAMS:
                with replacing(path) as file:
                    file.writelines(text.encode("utf-8") for text in FORMATS[name](spooled()))
            else:
                plain = (replace(each, text=without_controls(each.text)) for each in spooled())
                texts = FORMATS[name](plain) if name in FORMATS else _OF_A_RECORDING[name](plain, draft)
                content = "".join(texts).encode("utf-8")
                marks = [mark for each in spooled() for mark in marks_beside(name, each, draft.model)]
                write_draft(path, content, marks)
            paths.append(path)
    return paths
