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
from deepspeech_training.scorers.spelling import ScorerSpelling

log = logging.getLogger(__name__)

# A shorter sentence turns up inside others by chance, so it counts only where it is the whole line.
_LONG_IN_WORDS = 6
_LONG_IN_CHARACTERS = 12

_Units = Tuple[str, ...]


@lru_cache(maxsize=1)
def _without_punctuation() -> Dict[int, None]:
    return dict.fromkeys(point for point in range(sys.maxunicode) if category(chr(point))[0] == "P")


class HeldOutSentences:
    """Finds these sentences in a text as the scorer reads it, whatever their letter case and punctuation."""

    def __init__(self, sentences: Iterable[str], alphabet: Alphabet, settings: ScorerSettings) -> None:
        self._spelling = ScorerSpelling(settings, alphabet)
        self.reader = self._spelling.reader
        self._characters = settings.characters
        self._long = _LONG_IN_CHARACTERS if settings.characters else _LONG_IN_WORDS
        self._whole: Set[_Units] = set(filter(None, map(self._units, sentences)))
        self._longest = max(map(len, self._whole), default=1)
        self._by_end: Dict[_Units, List[_Units]] = defaultdict(list)
        for units in self._whole:
            if len(units) >= self._long:
                self._by_end[units[-self._long :]].append(units)

    def _units(self, sentence: str) -> _Units:
        # The marks that the alphabet spells are still there, which in bytes mode is every one.
        text = " ".join(self._spelling.parts(sentence)).translate(_without_punctuation()).casefold()
        return tuple(text.replace(" ", "") if self._characters else text.split())

    def places_in(self, lines: Iterable[str]) -> Set[int]:
        """The indices of the lines that hold one, or a part of a long one: a clip may span several of a book's."""
        places: Set[int] = set()
        recent: _Units = ()
        origins: List[int] = []  # the line of each of those
        for index, line in enumerate(lines):
            units = self._units(line)
            if units in self._whole:
                places.add(index)
            recent = recent[-self._longest :] + units
            origins = origins[-self._longest :] + [index] * len(units)
            for end in range(max(self._long, len(recent) - len(units) + 1), len(recent) + 1):
                for sentence in self._by_end.get(recent[end - self._long : end], ()):
                    if end >= len(sentence) and recent[end - len(sentence) : end] == sentence:
                        places.update(origins[end - len(sentence) : end])
        return places


def without_held_out(path: str, held_out: HeldOutSentences, folder: str) -> List[str]:
    """The text itself if it has none of the sentences, or else a copy in `folder` of any others, one to a line."""
    leaks = held_out.places_in(held_out.reader.written(path))
    if not leaks:
        return [path]
    log.info("%s: the scorer does not get the lines that hold a dev or test sentence (%d).", path, len(leaks))
    copy = os.path.join(folder, os.path.basename(path).partition(".")[0] + ".txt")
    has_others = False
    with replacing(copy) as file:
        for index, line in enumerate(held_out.reader.written(path)):
            if index not in leaks and line.strip():
                # The empty line keeps a heading from being joined to the next sentence, if the copy is read as prose.
                file.write(" ".join(line.splitlines()).encode("utf-8") + b"\n\n")
                has_others = True
    return [copy] if has_others else []
