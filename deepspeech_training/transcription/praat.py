"""Drafts as Praat's TextGrids: a new one, or a copy of a person's with its empty intervals filled.

Praat keeps nothing but tiers when it saves, so the marks are a tier of points.
"""

import itertools
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Sequence, Tuple

from deepspeech_training.corpus.drafts import MARKS_NAME
from deepspeech_training.importers.praat import TOKEN, TextGrid
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import TIER_NAME, Draft
from deepspeech_training.transcription.segmented import SegmentedFile, Slot


def grid_text(tiers: List[Dict[str, Any]], start: float, end: float, is_long: bool = True) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    grid = {"xmin": start, "xmax": end, "tiers": [{**tier, "xmin": start, "xmax": end} for tier in tiers]}
    return str(getTextgridAsStr(grid, "long_textgrid" if is_long else "short_textgrid", includeBlankSpaces=True))


def _marks_tier(name: str, marks: Iterable[Tuple[float, float, str]]) -> Dict[str, Any]:
    """A point amid each utterance. Praat allows only one at any moment."""
    points: Dict[float, str] = {}
    for start, end, mark in marks:
        moment = round((start + end) / 2, 3)
        points[moment] = f"{points.get(moment, '')} {mark}".strip()
    return {"class": "TextTier", "name": name, "entries": sorted(points.items())}


def textgrid_of(segments: Iterable[Segment], draft: Draft) -> Iterator[str]:
    segments = list(segments)
    intervals = [(segment.start, segment.end, segment.text) for segment in segments]
    tiers = [{"class": "IntervalTier", "name": TIER_NAME, "entries": intervals}]
    if segments:
        tiers.append(_marks_tier(MARKS_NAME, ((each.start, each.end, draft.mark(each)) for each in segments)))
    yield grid_text(tiers, 0, max([draft.seconds, 0.001, *(segment.end for segment in segments)]))


class SegmentedTextGrid(SegmentedFile):
    """The copy is the same text with the labels put in, so that not even a time is rounded."""

    pauses_are_slots = True

    def __init__(self, content: bytes, path: str, recordings: Sequence[str]) -> None:
        self.path, self.recording, self.offsets = path, recordings[0], {Path(recordings[0]): 0.0}
        self._file = TextGrid(content, path)
        self.tiers = self._file.tiers
        self.slots = [Slot(tier, place, *annotation) for tier, place, annotation in self._file.intervals]

    def filled(self, texts: Mapping[Slot, str], marks: Mapping[Slot, str], destination: str) -> bytes:
        changes = {slot.place: '"{}"'.format(text.replace('"', '""')) for slot, text in texts.items()}
        changes[self._file.tier_count.start()] = str(len(self.tiers) + 1)
        text = TOKEN.sub(lambda token: changes.get(token.start(), token[0]), self._file.text)
        return f"{text.rstrip()}\n{self._added_tier(marks)}".encode()

    def _added_tier(self, marks: Mapping[Slot, str]) -> str:
        """In the file's own form, and under a name that no earlier draft's has."""
        names = (MARKS_NAME + f"-{number}" * (number > 1) for number in itertools.count(1))
        name = next(name for name in names if all(tier.name != name for tier in self.tiers))
        tier = _marks_tier(name, ((slot.start, slot.end, mark) for slot, mark in marks.items()))
        is_long = "=" in self._file.text[: self._file.tier_count.start()].rpartition("\n")[2]
        alone = grid_text([tier], *self._file.span, is_long)
        if is_long:
            return f"    item [{len(self.tiers) + 1}]:{alone.partition('item [1]:')[2]}"
        return alone[alone.index('"TextTier"') :]
