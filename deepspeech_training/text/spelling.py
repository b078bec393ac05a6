"""From written words to the spelling of a transcript: small letters, and no punctuation."""

import re
from functools import lru_cache
from itertools import groupby
from typing import List, Match, NamedTuple, Optional, Tuple

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.spelling import lower_case
from deepspeech_training.text.characters import APOSTROPHES, JOINERS, CharKind, is_letter, is_said, kind_of
from deepspeech_training.text.letters import DOTLESS_I, SOUND_MARKS
from deepspeech_training.text.quotes import ANY_APOSTROPHE, quotation_marks
from deepspeech_training.text.words import is_unspaced

_HYPHENS = "‐‑"
_MIDDLE_DOT = "·"  # spelling inside a word, as in Catalan, and a stop after one, as in Greek
# Punctuation that parts no words: U.S.A., Swedish and Finnish EU:n, and the quotation mark of Hebrew's acronyms.
_ABBREVIATION = re.compile(
    r"(?<!\w)(?:[^\W\d_]\.)+[^\W\d_](?!\w)|(?<!\w)[A-ZÅÄÖ]+:[a-zåäö]{1,4}(?!\w)|(?<=[א-ת])\"(?=[א-ת])"
)
_PARTING_SLASH = re.compile(r"/+|\W*[^\W\d_]{2,}(?:/[^\W\d_]{2,})+\W*")  # as in and/or; in km/h it is said
_DASH = re.compile(r"--+|(?<!\S)-(?=(\w?))|(?<=[,.;])-")
_STOP = re.compile(r"!(?!\w)|(?<!\S)[:?](?!\w)")


class Spelt(NamedTuple):
    """The words of what stands between two spaces, and the characters that were taken from inside them."""

    text: str
    taken: str


class Spelling:
    """`letters` are the marks that this language spells with. Whatever the alphabet spells is kept too."""

    def __init__(self, letters: str, alphabet: Optional[Alphabet]) -> None:
        self._letters, self._alphabet = letters, alphabet
        labels = "".join(alphabet.labels) if alphabet else ""
        self._own = {*labels, *(each for each in letters if not (alphabet and each in APOSTROPHES))}
        self._apostrophe = next((each for each in "'’‘ʻʼ" if each in self._own), "'")
        plain = {**dict.fromkeys(APOSTROPHES, self._apostrophe), **dict.fromkeys(_HYPHENS, "-")}
        self._plain = {ord(each): plain[each] for each in plain if each not in self._own}
        own_spaces = re.escape("".join(each for each in self._own if each.isspace() and each != " "))
        self.tokens = re.compile(rf"[\S{own_spaces}]+").findall
        self.spell = lru_cache(1 << 17)(self._spell)

    def without_lookalikes(self, sentence: str) -> str:
        """A space for each quotation mark, dash or stop that is typed like one of the letters."""
        has_lookalikes = ANY_APOSTROPHE.search(sentence) or not self._own.isdisjoint("-!:?")
        if not has_lookalikes or self._is_clean(sentence):
            return sentence
        characters = list(sentence)
        for at in quotation_marks(sentence, self._letters):
            characters[at] = " "
        sentence = _DASH.sub(lambda dash: dash[0] if (dash[1] or "").islower() else _blank(dash), "".join(characters))
        return sentence if "." in self._own else _STOP.sub(_blank, sentence)  # No word ends in a click.

    def _is_clean(self, sentence: str) -> bool:
        """In a text of one letter case and no other punctuation, they are spelling. So cleaning twice does no harm."""
        has_one_case = sentence in (sentence.lower(), sentence.upper())
        return has_one_case and all(is_said(each) or each in self._own or each in "' \r\n" for each in set(sentence))

    def _spell(self, token: str) -> Spelt:
        word = self._in_case(token) if token.isalpha() else ""
        if word and (not self._alphabet or self._is_own(word)):  # as most are
            return Spelt(word, "")
        token = token if self._is_own(token) else _ABBREVIATION.sub(self._joined, token)
        token = token.translate(self._plain)
        silent = "".join(each for each in token if self._is_silent(each))
        pieces = self._pieces(token.translate(dict.fromkeys(map(ord, silent))))
        runs = [(stays, "".join(piece for piece, _ in run)) for stays, run in groupby(pieces, lambda each: each[1])]
        text = taken = ""
        for index, (stays, run) in enumerate(runs):
            before, after = text[-1:], runs[index + 1][1][0] if index + 1 < len(runs) else ""
            if stays:
                text += run
            elif not (before and after):
                taken += run[-1] if after and run[-1] in SOUND_MARKS else ""
            elif is_unspaced(before) or is_unspaced(after):
                continue
            elif run == _MIDDLE_DOT and not self._alphabet:
                text += run
            elif before != self._apostrophe or run not in '"“„«‹':  # as in l’«homme»
                text += " "
                taken += run if len(run) == 1 and is_letter(before) and is_letter(after) else ""
        words = " ".join(filter(self._is_word, text.split(" ")))
        return Spelt(words, taken + silent if words else "")

    def _joined(self, abbreviation: Match[str]) -> str:
        return "".join(each for each in abbreviation[0] if is_said(each) or self._is_own(each))

    def _is_own(self, piece: str) -> bool:
        return piece in self._letters or bool(self._alphabet and not self._alphabet.unknown_characters(piece))

    def _is_silent(self, character: str) -> bool:
        is_spelling = character in self._own or (character in JOINERS and not self._alphabet)
        return kind_of(character) is CharKind.SILENT and not is_spelling

    def _in_case(self, token: str) -> str:
        return self._alphabet.normalize(token) if self._alphabet else lower_case(token, DOTLESS_I in self._letters)

    def _pieces(self, token: str) -> List[Tuple[str, bool]]:
        """Labels or characters in their letter case, each with whether it stays."""
        token = self._in_case(token)
        pieces = self._alphabet.pieces(token) if self._alphabet else [(each, False) for each in token]
        # With no label for it, an apostrophe stays only where the word would be another without it.
        is_optional = self._alphabet and not ANY_APOSTROPHE.search(self._letters)
        kept = []
        for at, (piece, is_spelt) in enumerate(pieces):
            if is_spelt:
                kept.append((piece, True))
            elif piece == "/" and piece not in self._letters:
                kept.append((piece, not _PARTING_SLASH.fullmatch(token)))
            elif piece in APOSTROPHES:
                is_inner = 0 < at < len(pieces) - 1 and is_said(pieces[at - 1][0][-1]) and is_said(pieces[at + 1][0][0])
                kept.append((piece, is_inner or not is_optional))
            else:
                kept.append((lower_case(piece), kind_of(piece) is not CharKind.PUNCTUATION or piece in self._letters))
        return kept

    def _is_word(self, word: str) -> bool:
        return any(is_said(each) or each in self._own for each in word)


def _blank(match: Match[str]) -> str:
    return " " * len(match[0])
