"""Drafts as Praat's TextGrids: a new one, or a copy of a person's with its empty intervals filled.

Praat keeps nothing but tiers when it saves, so the marks are a tier of points.
"""

import itertools
import re
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Match, Sequence, Tuple

from deepspeech_training.corpus.drafts import MARKS_NAME
from deepspeech_training.errors import UserError
from deepspeech_training.importers.praat import read_textgrid, textgrid_text
from deepspeech_training.importers.tiers import Tier
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import TIER_NAME, Draft
from deepspeech_training.transcription.segmented import SegmentedFile, Slot

# Praat reads only the strings and the numbers that stand alone. All else, and what follows a !, is comment.
_TOKEN = re.compile(r'![^\n]*|("(?:[^"]|"")*"|(?<![^\s=])[-+]?\.?\d[\d.eE+-]*(?!\S))')


def _grid(tiers: List[Dict[str, Any]], start: float, end: float, is_long: bool = True) -> str:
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
    yield _grid(tiers, 0, max([draft.seconds, 0.001, *(segment.end for segment in segments)]))


def _string(token: Match[str]) -> str:
    return token[0][1:-1].replace('""', '"')


class SegmentedTextGrid(SegmentedFile):
    """The copy is the same text with the labels put in, so that not even a time is rounded."""

    pauses_are_slots = True

    def __init__(self, content: bytes, path: str, recordings: Sequence[str]) -> None:
        self.path, self.recording, self.offsets = path, recordings[0], {Path(recordings[0]): 0.0}
        read_textgrid(content, path)  # which says what is wrong with a damaged one
        self._text = textgrid_text(content, path)
        self._tokens = [token for token in _TOKEN.finditer(self._text) if token[1]]
        self.tiers, self.slots = [], []
        try:
            self._find_slots()
        except ValueError:
            raise UserError(f"{path} is damaged. See whether Praat opens it, and save it from there.") from None

    def _find_slots(self) -> None:
        tokens = iter(self._tokens)

        def take(count: int) -> Sequence[Match[str]]:
            return list(itertools.islice(tokens, count))

        _, _, start, end, self._tier_count = take(5)
        self._span = float(start[0]), float(end[0])
        for tier in range(int(self._tier_count[0])):
            kind, name, _, _, size = take(5)
            self.tiers.append(Tier(_string(name), []))
            for _ in range(int(size[0])):
                if _string(kind) == "IntervalTier":
                    start, end, label = take(3)
                    self.slots.append(Slot(tier, label.start(), float(start[0]), float(end[0]), _string(label).strip()))
                else:
                    _, _ = take(2)

    def filled(self, texts: Mapping[Slot, str], marks: Mapping[Slot, str], destination: str) -> bytes:
        changes = {slot.place: '"{}"'.format(text.replace('"', '""')) for slot, text in texts.items()}
        changes[self._tier_count.start()] = str(len(self.tiers) + 1)
        text = _TOKEN.sub(lambda token: changes.get(token.start(), token[0]), self._text)
        return f"{text.rstrip()}\n{self._added_tier(marks)}".encode()

    def _added_tier(self, marks: Mapping[Slot, str]) -> str:
        """In the file's own form, and under a name that no earlier draft's has."""
        names = (MARKS_NAME + f"-{number}" * (number > 1) for number in itertools.count(1))
        name = next(name for name in names if all(tier.name != name for tier in self.tiers))
        tier = _marks_tier(name, ((slot.start, slot.end, mark) for slot, mark in marks.items()))
        is_long = "=" in self._text[self._tokens[1].end() : self._tokens[2].start()]
        alone = _grid([tier], *self._span, is_long)
        if is_long:
            return f"    item [{len(self.tiers) + 1}]:{alone.partition('item [1]:')[2]}"
        return alone[alone.index('"TextTier"') :]
