"""The account of the audio and the text that no clip holds: each with its place and its reason, and the sums."""

from bisect import bisect
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path
from typing import Dict, List, Sequence, Tuple

import numpy as np

from deepspeech_training.aligning.alignment import Alignment, PlacedWord
from deepspeech_training.aligning.cutting import Clip
from deepspeech_training.aligning.script import Script
from deepspeech_training.aligning.sources import Reading
from deepspeech_training.corpus.report import printable
from deepspeech_training.io.progress import clock_time
from deepspeech_training.io.storage import replacing

_LONGEST_QUOTATION = 400
_NOT_IN_TEXT, _NOT_HEARD, _UNKNOWN_WORD = "not in the text", "not heard", "unknown reading"
_DOUBTFUL, _NO_PAUSE, _LOW_SCORE = "doubtful", "no place to cut", "low score"


def _times(start: float, end: float) -> str:
    return "-".join(f"{clock_time(tenths // 10)}.{tenths % 10}" for tenths in (round(start * 10), round(end * 10)))


def _quoted(text: str) -> str:
    half = _LONGEST_QUOTATION // 2
    return text if len(text) <= _LONGEST_QUOTATION else f"{text[:half]} [...] {text[-half:]}"


class LeftOut:
    """The lines of the file that lists it all."""

    def __init__(self) -> None:
        self.lines: List[str] = []
        self.files: List[str] = []  # those lines that are about a whole file
        self._seconds: Dict[str, float] = defaultdict(float)
        self._words: Counter = Counter()

    def _add(self, place: str, kind: str, detail: str) -> None:
        self.lines.append(printable(": ".join(filter(None, (place, kind, detail)))))

    def add_file(self, path: str, kind: str, reason: str) -> None:
        self._add(path, kind, reason)
        self.files.append(self.lines[-1])

    def add_audio(self, reading: Reading, script: Script, alignment: Alignment, kept: Sequence[Clip]) -> None:
        """What the `kept` clips of a recording do not hold."""
        entries = [
            (start, end, _NOT_IN_TEXT, hypothesis and f"the model hears: {_quoted(hypothesis)}")
            for start, end, hypothesis in alignment.asides
        ]
        kinds = [_NO_PAUSE if word.is_trusted else _DOUBTFUL for word in alignment.words]
        kept_clips = set(kept)
        for clip in alignment.clips:
            kinds[clip.first : clip.end] = ["" if clip in kept_clips else _LOW_SCORE] * (clip.end - clip.first)
        aside_ends = [aside.end for aside in alignment.asides]

        def entry_of(index: int) -> Tuple[str, int, int]:
            """It changes with the reason, where the reader jumps, and after an aside."""
            word = alignment.words[index]
            return kinds[index], word.number - index, bisect(aside_ends, word.start)

        for (kind, _, _), indices in groupby(range(len(kinds)), entry_of):
            words = [alignment.words[index] for index in indices]
            if kind:
                first, last = words[0], words[-1]
                text = _quoted(script.as_printed(first.number, last.number + 1))
                place = f"{reading.text.name}:{script.line(first.number)}"
                entries.append((first.start, last.end, kind, f"{place}: {text}"))
                self._words[kind] += len(words)
        for start, end, kind, detail in sorted(entries):
            self._add(f"{reading.audio} {_times(start, end)}", kind, detail)
            self._seconds[kind] += end - start

    def add_text(self, path: Path, script: Script, found: Sequence[PlacedWord]) -> None:
        """The words of a text that none of its recordings has."""
        is_found = np.zeros(len(script.words), bool)
        is_found[[word.number for word in found]] = True
        for first, end in np.flatnonzero(np.diff(np.r_[True, is_found, True])).reshape(-1, 2).tolist():
            faults = [word.fault for word in script.words[first:end]]
            kind, detail = _NOT_HEARD, _quoted(script.as_printed(first, end))
            if all(faults):
                kind, detail = _UNKNOWN_WORD, f"{detail} ({faults[0]})"
            self._add(f"{path}:{script.line(first)}", kind, detail)
            self._words[kind] += end - first

    def summary(self) -> List[str]:
        sums = {
            "Audio left out": [
                f"{clock_time(seconds)} {kind}" for kind, seconds in Counter(self._seconds).most_common()
            ],
            "Words left out": [f"{count} {kind}" for kind, count in self._words.most_common()],
        }
        return [f"{title}: {', '.join(parts)}." for title, parts in sums.items() if parts]

    def write(self, path: Path) -> None:
        with replacing(str(path)) as file:
            file.write("".join(f"{line}\n" for line in self.lines).encode("utf-8"))
