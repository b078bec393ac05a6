"""Segments to SubRip and WebVTT cues of a size that can be read."""

import html
import re
import textwrap
from typing import Iterable, Iterator, List, NamedTuple
from unicodedata import category

from deepspeech_training.runtime.transcripts import Segment, TimedWord

_LINE_LENGTH = 42
_LINES = 2
_LONGEST_SECONDS = 7.0
_LONGEST_PAUSE = 1.5
# A label comes out part of the way through its sound, and a reader needs a moment after the last.
_LEAD, _LINGER = 0.25, 0.75
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")
# SubRip has no escapes. A word joiner, which is not drawn, keeps these from being read as tags, entities or times.
_SRT_MARKUP = re.compile(r"(?<=[<{\\&])|(?<=--)(?=>)")


class Cue(NamedTuple):
    """One subtitle, with its times in seconds."""

    start: float
    end: float
    lines: List[str]


def _lines(text: str) -> List[str]:
    return textwrap.wrap(_CONTROLS.sub("\ufffd", text), _LINE_LENGTH, break_on_hyphens=False)


def _parts(word: TimedWord) -> Iterator[TimedWord]:
    """A word that no cue can hold, such as a sentence without spaces, is spread evenly as characters."""
    if len(word.text) <= _LINE_LENGTH and word.end - word.start <= _LONGEST_SECONDS:
        yield word
        return
    pace = (word.end - word.start) / len(word.text)
    starts = [index for index, character in enumerate(word.text) if not index or category(character)[0] != "M"]
    for first, last in zip(starts, [*starts[1:], len(word.text)]):
        start, seconds = word.start + first * pace, min((last - first) * pace, _LONGEST_SECONDS)
        yield TimedWord(word.text[first:last], start, start + seconds, word.confidence)


def _groups(segment: Segment) -> Iterator[Cue]:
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
            yield Cue(words[0].start, words[-1].end, _lines(segment.text[first:start]))
            words, first = [], start
        words.append(word)
        position = start + len(word.text)
    if words:
        yield Cue(words[0].start, words[-1].end, _lines(segment.text[first:]))


def cues(segment: Segment) -> Iterator[Cue]:
    """In order, without overlap, and within the segment."""
    groups = [group for group in _groups(segment) if group.lines]
    free_from = [segment.start, *(group.end for group in groups)]
    starts = [max(group.start - _LEAD, earliest) for group, earliest in zip(groups, free_from)]
    for group, start, latest in zip(groups, starts, [*starts[1:], segment.end]):
        yield Cue(start, min(group.end + _LINGER, latest), group.lines)


def _span(cue: Cue, decimal_mark: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"


def srt_text(segments: Iterable[Segment]) -> Iterator[str]:
    for number, cue in enumerate((cue for segment in segments for cue in cues(segment)), 1):
        text = _SRT_MARKUP.sub("\u2060", "\n".join(cue.lines))
        yield f"{number}\n{_span(cue, ',')}\n{text}\n\n"


def vtt_text(segments: Iterable[Segment]) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in (cue for segment in segments for cue in cues(segment)):
        text = html.escape("\n".join(cue.lines), quote=False)
        yield f"{_span(cue, '.')}\n{text}\n\n"
