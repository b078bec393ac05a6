"""Keeping the sentences of the dev and test sets out of a scorer's texts, which are often where they were read from."""

import logging
import os
import sys
from collections import defaultdict
from functools import lru_cache
from typing import Dict, Iterable, List, Set, Tuple
from unicodedata import category

from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.text import Cleaner, read_sentences

log = logging.getLogger(__name__)

# A shorter sentence turns up inside others by chance, so it counts only where it is the whole line.
_LONG_IN_WORDS = 6
_LONG_IN_CHARACTERS = 12

_Units = Tuple[str, ...]


@lru_cache(maxsize=1)
def _without_punctuation() -> Dict[int, None]:
    return dict.fromkeys(point for point in range(sys.maxunicode) if category(chr(point))[0] == "P")


class HeldOutSentences:
    """Finds these sentences in lines of text, whatever their letter case and punctuation."""

    def __init__(self, sentences: Iterable[str], alphabet: Alphabet, settings: ScorerSettings) -> None:
        self._cleaner = Cleaner(alphabet, settings.drop_unknown_characters)
        self._characters = settings.characters
        self._long = _LONG_IN_CHARACTERS if settings.characters else _LONG_IN_WORDS
        self._whole: Set[_Units] = set(filter(None, map(self._units, sentences)))
        self._by_start: Dict[_Units, List[_Units]] = defaultdict(list)
        for units in self._whole:
            if len(units) >= self._long:
                self._by_start[units[: self._long]].append(units)

    def _units(self, sentence: str) -> _Units:
        # The cleaner leaves marks inside a word, as all are in a line without spaces, and in bytes mode every one.
        text = self._cleaner.sentence(sentence).translate(_without_punctuation()).casefold()
        return tuple(text.replace(" ", "") if self._characters else text.split())

    def occur_in(self, line: str) -> bool:
        units = self._units(line)
        return units in self._whole or any(
            units[start : start + len(sentence)] == sentence
            for start in range(len(units) - self._long + 1)
            for sentence in self._by_start.get(units[start : start + self._long], ())
        )


def without_held_out(path: str, held_out: HeldOutSentences, folder: str) -> List[str]:
    """The text itself if it has none of the sentences, or else a copy in `folder` of any other lines."""
    leaks = set()
    has_others = False
    for number, line in enumerate(read_sentences(path)):
        if held_out.occur_in(line):
            leaks.add(number)
        elif line.strip():
            has_others = True
    if not leaks:
        return [path]
    log.info("%s: the scorer does not get the lines that hold a dev or test sentence (%d).", path, len(leaks))
    copy = os.path.join(folder, os.path.basename(path).partition(".")[0] + ".txt")
    with replacing(copy) as file:
        for number, line in enumerate(read_sentences(path)):
            if number not in leaks:
                file.write(" ".join(line.splitlines()).encode("utf-8") + b"\n")
    return [copy] if has_others else []
