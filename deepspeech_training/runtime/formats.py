"""The files that a transcription is written as, subtitles among them. Each is made a segment at a time."""

import html
import json
import os
import re
import textwrap
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple
from unicodedata import category

from .transcripts import Segment, TimedWord, json_fields, json_line, text_line

_LINE_LENGTH = 42
_LINES = 2
_LONGEST_SECONDS = 7.0
_LONGEST_PAUSE = 1.5
# A label comes out part of the way through its sound, and a reader needs a moment after the last.
_LEAD, _LINGER = 0.25, 0.75
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")
# SubRip has no escapes. A word joiner, which is not drawn, keeps these from being read as tags, entities or times.
_SRT_MARKUP = re.compile(r"(?<=[<{\\&])|(?<=--)(?=>)")


class Subtitle(NamedTuple):
    """One subtitle, with its times in seconds."""

    start: float
    end: float
    lines: List[str]


def without_controls(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def _lines(text: str) -> List[str]:
    return textwrap.wrap(without_controls(text), _LINE_LENGTH, break_on_hyphens=False)


def _parts(word: TimedWord) -> Iterator[TimedWord]:
    """A word that no cue can hold, such as a sentence without spaces, is spread evenly as characters."""
    if len(word.text) <= _LINE_LENGTH and word.end - word.start <= _LONGEST_SECONDS:
        yield word
        return
    step = (word.end - word.start) / len(word.text)
    starts = [index for index, character in enumerate(word.text) if not index or category(character)[0] != "M"]
    for first, last in zip(starts, [*starts[1:], len(word.text)]):
        start, seconds = word.start + first * step, min((last - first) * step, _LONGEST_SECONDS)
        yield TimedWord(word.text[first:last], start, start + seconds, word.confidence)


def _groups(segment: Segment) -> Iterator[Subtitle]:
    """The text is sliced, not joined from words, since some languages put no spaces between them."""
    words: List[TimedWord] = []
    first = position = 0
    for word in (part for whole in segment.words for part in _parts(whole)):
        start = max(position, segment.text.find(word.text, position))
        if words and (
            len(_lines(segment.text[first : start + len(word.text)])) > _LINES
            or word.end - words[0].start > _LONGEST_SECONDS
            or word.start - words[-1].end > _LONGEST_PAUSE
        ):
            yield Subtitle(words[0].start, words[-1].end, _lines(segment.text[first:start]))
            words, first = [], start
        words.append(word)
        position = start + len(word.text)
    if words:
        yield Subtitle(words[0].start, words[-1].end, _lines(segment.text[first:]))


def cues(segment: Segment) -> Iterator[Subtitle]:
    """In order, without overlap, and within the segment."""
    groups = [group for group in _groups(segment) if group.lines]
    free_from = [segment.start, *(group.end for group in groups)]
    starts = [max(group.start - _LEAD, earliest) for group, earliest in zip(groups, free_from)]
    for group, start, latest in zip(groups, starts, [*starts[1:], segment.end]):
        yield Subtitle(start, min(group.end + _LINGER, latest), group.lines)


def _span(cue: Subtitle, decimal_mark: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"


def _srt_entries(segment: Segment) -> Iterator[str]:
    for cue in cues(segment):
        text = _SRT_MARKUP.sub("\u2060", "\n".join(cue.lines))
        yield f"{_span(cue, ',')}\n{text}\n\n"


def _vtt_entries(segment: Segment) -> Iterator[str]:
    for cue in cues(segment):
        text = html.escape("\n".join(cue.lines), quote=False)
        yield f"{_span(cue, '.')}\n{text}\n\n"


def _tlog_fields(segment: Segment) -> Dict[str, Any]:
    return {"start": round(segment.start * 1000), "end": round(segment.end * 1000), "transcript": segment.text}


class Format(NamedTuple):
    """A kind of file: the entries for each segment, and what stands round them. Calling it gives a whole file."""

    entries: Callable[[Segment], Iterable[str]]
    before_entry: Callable[[int], str] = lambda index: ""
    head: str = ""
    tail: str = ""

    def __call__(self, segments: Iterable[Segment]) -> Iterator[str]:
        document = Document(self)
        yield from map(document.add, segments)
        yield document.end()


class Document:
    """The text of one file, given out as its segments come."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._head = format.head
        self.entry_count = 0

    def add(self, segment: Segment) -> str:
        text, self._head = self._head, ""
        for entry in self._format.entries(segment):
            text += self._format.before_entry(self.entry_count) + entry
            self.entry_count += 1
        return text

    def end(self) -> str:
        return self._head + self._format.tail


def _json_array(fields: Callable[[Segment], Dict[str, Any]]) -> Format:
    return Format(
        entries=lambda segment: [json.dumps(fields(segment), ensure_ascii=False)],
        before_entry=lambda index: ",\n  " if index else "\n  ",
        head="[",
        tail="\n]\n",
    )


srt_text = Format(_srt_entries, before_entry=lambda index: f"{index + 1}\n")
vtt_text = Format(_vtt_entries, head="WEBVTT\n\n")

# By file extension.
FORMATS = {
    "tlog": _json_array(_tlog_fields),
    "txt": Format(lambda segment: [text_line(segment)]),
    "json": _json_array(json_fields),
    "jsonl": Format(lambda segment: [json_line(segment)]),
    "srt": srt_text,
    "vtt": vtt_text,
}
WITH_WORD_TIMES = ("json", "jsonl", "srt", "vtt")
FOR_PROGRAMS = ("tlog", "json", "jsonl")  # People correct the others.
# These are of a recording, so they are made whole, and never of live speech. Each has its usual extension.
OF_A_RECORDING = {"eaf": "eaf", "textgrid": "TextGrid", "csv": "csv"}
FORMAT_NAMES = (*FORMATS, *OF_A_RECORDING)
_ALIASES = {"text": "txt", "webvtt": "vtt", "ndjson": "jsonl"}


def format_named(name: str) -> str:
    name = name.lower().lstrip(".")
    return _ALIASES.get(name, name)


def format_of(path: str) -> str:
    """By its extension, which may be of no format that we know."""
    return format_named(os.path.splitext(path)[1])
