"""A scorer's text, spelt as training spells its transcripts."""

import logging
from functools import lru_cache
from typing import Dict
from unicodedata import category

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.scorers.ngram_model import END, START

log = logging.getLogger(__name__)

_HYPHENS = "\u2010\u2011"
_WORD_BREAKS = "-_\u2013\u2014\u2015\u2026" + _HYPHENS  # with dashes and the ellipsis
_SHOWN = 20


class Cleaner:
    """Gives any text that training accepts the very spelling that training gives it.

    Unless it drops unknown characters, training refuses a text that has some. Books have them in every line, so
    here their punctuation is made plain, as on import.
    """

    def __init__(self, alphabet: Alphabet, drop_unknown_characters: bool = False) -> None:
        self._alphabet, self._drops = alphabet, drop_unknown_characters
        self._sentence_marks = {alphabet.normalize(START), alphabet.normalize(END)}
        self._plain_marks = dict.fromkeys(_WORD_BREAKS, " ")
        if not alphabet.unknown_characters("-"):
            self._plain_marks.update(dict.fromkeys(_HYPHENS, "-"))
        self._mended = lru_cache(1 << 16)(self._mend)
        self._dropped: Dict[str, None] = {}  # characters, in the order in which they were met
        self._first_difference = ""  # from what dropping would give

    def word(self, word: str) -> str:
        """A word of a language model or of a list, which is never split."""
        word = self._alphabet.normalize(word)
        return self._mended(word) if self._drops else word

    def sentence(self, sentence: str) -> str:
        """Where a word has gone, two spaces may meet."""
        text = self._alphabet.normalize(sentence)
        return " ".join(map(self._mended, text.split(" "))) if self._alphabet.unknown_characters(text) else text

    def report(self) -> None:
        if self._dropped:
            listed = " ".join(map(repr, list(self._dropped)[:_SHOWN])) + " ..." * (len(self._dropped) > _SHOWN)
            log.info("Characters dropped from the text, as they are outside the alphabet: %s", listed)
        if self._first_difference:
            log.info("%s If training had --drop_unknown_characters, give it here too.", self._first_difference)

    def _mend(self, word: str) -> str:
        unknown = self._alphabet.unknown_characters(word)
        if not unknown:
            return word
        if word in self._sentence_marks:
            return ""
        if self._drops:
            self._dropped.update(dict.fromkeys(unknown))
            return self._alphabet.drop_unknown(word)
        plain = " ".join(filter(None, map(self._stripped, self._with_plain_marks(word).split(" "))))
        may_be_first = not self._first_difference and not self._alphabet.unknown_characters(plain)
        if may_be_first and plain != self._alphabet.drop_unknown(word):
            self._first_difference = f"Words such as {word[:40]!r} are taken as {plain[:40]!r}."
        return plain

    def _with_plain_marks(self, word: str) -> str:
        pieces = self._alphabet.pieces(word)
        is_letter = [False, *(category(piece[0])[0] in "LMN" for piece, _ in pieces), False]
        plain = []
        for (piece, is_spelt), before, after in zip(pieces, is_letter, is_letter[2:]):
            if is_spelt:
                plain.append(piece)
            elif piece == "\u2019" and before and after:  # elsewhere it closes a quotation
                plain.append("'")
            else:
                plain.append(self._plain_marks.get(piece, piece))
        return "".join(plain)

    def _stripped(self, word: str) -> str:
        """The word without the punctuation around it that the alphabet lacks."""
        pieces = self._alphabet.pieces(word)
        kept = [index for index, (piece, is_spelt) in enumerate(pieces) if is_spelt or category(piece)[0] != "P"]
        return "".join(piece for piece, _ in pieces[kept[0] : kept[-1] + 1]) if kept else ""
