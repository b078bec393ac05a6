"""SubRip (.srt) and WebVTT (.vtt) cues, read as leniently as players read them."""

import html
import re
from itertools import groupby
from typing import Dict, Iterable, List, NamedTuple, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.text.markup import speaker_names, without_speakers

MAX_LINE_LENGTH = 4000
# Editors let cues touch or overlap a little. Beyond this, each cue's audio has words of the other.
MAX_OVERLAP_SECONDS = 0.25

_TIME = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,6}))?"
_TIMING = re.compile(rf"{_TIME}\s*[-–—]+\s*>\s*{_TIME}(?:\s|$)")
_LOOKS_LIKE_TIMING = re.compile(r"-?\d+:\d+:\d+[.,:]\d|-?\d[\d:.,\s]*-->")
_MARKUP = re.compile(r"<rt>[^<]*|<[^<>]*>|\{\\[^{}]*\}")
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\ufeff]")
_NOT_A_CUE = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)")


class Cue(NamedTuple):
    """One subtitle, with the line of the file on which it starts."""

    line: int
    start: float
    end: float
    text: str


def parse_subtitles(text: str, path: str, keeps_spaces: bool = False) -> Tuple[List[Cue], List[Tuple[int, str]]]:
    """The usable cues in order of time, and the line and fault of each other one.

    With `keeps_spaces`, white space within a line is left as it is, since an alphabet may spell with some.
    """
    lines = [_DIRECTION_MARKS.sub("", line).strip() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            raise UserError(f"{path}:{number} is over {MAX_LINE_LENGTH} characters, the limit for a subtitle line.")
    starts = [index for index, line in enumerate(lines) if _TIMING.match(line) or _LOOKS_LIKE_TIMING.match(line)]
    if not starts:
        raise UserError(f"{path} has no cue. One starts with a line such as 00:00:01,000 --> 00:00:03,500.")
    is_vtt = path.lower().endswith(".vtt") or text.lstrip().startswith("WEBVTT")

    names = speaker_names(html.unescape(_MARKUP.sub("", line)) for line in lines)
    cues: List[Cue] = []
    faults = []
    last_line = ""
    for index, following in zip(starts, [*starts[1:], len(lines)]):
        timing = _TIMING.match(lines[index])
        if not timing:
            faults.append((index + 1, f"{lines[index][:60]!r} is not a timing such as 00:00:01,000 --> 00:00:03,500"))
            continue
        start, end = _seconds(*timing.groups("0")[:4]), _seconds(*timing.groups("0")[4:])
        spoken = _spoken_lines(lines[index + 1 : following], is_vtt, is_last=following == len(lines))
        spoken = without_speakers(spoken, names)
        if not keeps_spaces:
            spoken = [" ".join(line.split()) for line in spoken]
        # Rolling captions show the line before again, above the new one or alone for an instant.
        repeats = bool(cues and spoken) and spoken[0].split() == last_line.split() and abs(start - cues[-1].end) < 0.05
        if repeats and (len(spoken) > 1 or end - start < 0.05):
            spoken = spoken[1:]
        if spoken and end <= start:
            faults.append((index + 1, "it does not end after it starts"))
        elif spoken:
            cues.append(Cue(index + 1, start, end, " ".join(spoken)))
            last_line = spoken[-1]
    cues, overlaps = _without_overlaps(cues)
    return cues, sorted(faults + overlaps)


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return round(int(hours) * 3600 + int(minutes) * 60 + int(seconds) + float(f"0.{fraction}"), 6)


def _spoken_lines(lines: List[str], is_vtt: bool, is_last: bool) -> List[str]:
    """The text among the lines from one timing to the next, which end with the next cue's number or name."""
    if is_vtt and not is_last and len(lines) > 1 and lines[-1] and not lines[-2]:
        lines = lines[:-1]
    blocks = [list(block) for filled, block in groupby(lines, bool) if filled]
    if is_vtt:  # the first block is the cue's own, whatever word it starts with
        blocks = [block for at, block in enumerate(blocks) if not (_NOT_A_CUE.match(block[0]) and (at or not lines[0]))]
    lines = [line for block in blocks for line in block]
    if lines and not is_last and lines[-1].isdigit() and not (is_vtt and len(blocks) == 1 and len(lines) == 1):
        lines = lines[:-1]
    plain = (_DIRECTION_MARKS.sub("", html.unescape(_MARKUP.sub("", line))).replace("\\N", " ") for line in lines)
    return [line.strip() for line in plain if line.strip()]


def find_overlaps(cues: Iterable[Cue]) -> Dict[int, int]:
    """The line of each cue that overlaps another, with the line of one such."""
    overlapped = {}
    latest = None  # of the cues so far, the one that ends last
    for cue in sorted(cues, key=lambda cue: cue.start):
        if latest and latest.end - cue.start > MAX_OVERLAP_SECONDS:
            overlapped.update({cue.line: latest.line, latest.line: cue.line})
        latest = latest if latest and latest.end > cue.end else cue
    return overlapped


def _without_overlaps(cues: List[Cue]) -> Tuple[List[Cue], List[Tuple[int, str]]]:
    overlapped = find_overlaps(cues)
    faults = [(line, f"it overlaps the cue of line {other}") for line, other in overlapped.items()]
    return sorted((cue for cue in cues if cue.line not in overlapped), key=lambda cue: cue.start), faults
