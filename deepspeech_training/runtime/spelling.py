"""Writing a text with a given set of labels: letter case, Unicode form and longest match."""

import re
from functools import lru_cache
from itertools import groupby
from typing import Dict, Iterable, List, Pattern, Sequence
from unicodedata import category, normalize


def _longest_first(pieces: Iterable[str]) -> Pattern[str]:
    """A pattern that matches the longest of the pieces that fits."""
    ordered = sorted(set(pieces), key=len, reverse=True)
    choices = [re.escape(piece) for piece in ordered if len(piece) > 1]
    singles = "".join(re.escape(piece) for piece in ordered if len(piece) == 1)
    return re.compile("|".join([*choices, f"[{singles}]" if singles else "(?!)"]))


def _letters(pieces: Iterable[str]) -> List[str]:
    """The pieces, each joined with the combining marks that follow it."""
    letters: List[List[str]] = []
    for piece in pieces:
        if not (letters and _is_mark(piece[0])):
            letters.append([])
        letters[-1].append(piece)
    return ["".join(letter) for letter in letters]


def _is_mark(character: str) -> bool:
    return category(character).startswith("M")


def compose(text: str) -> str:
    """NFC, except that a character which NFC would replace or take apart, such as a nukta letter, stays."""
    runs = groupby(text, lambda character: normalize("NFC", character) == character)
    return "".join(normalize("NFC", "".join(run)) if is_stable else "".join(run) for is_stable, run in runs)


def lower_case(text: str, turkic: bool = False) -> str:
    """`str.lower` alone would give İ a second dot, as a combining mark."""
    text = text.replace("I\u0307", "İ")
    return (text.replace("I", "ı") if turkic else text).replace("İ", "i").lower()


def is_turkic(text: str) -> bool:
    """Whether the dotless i is a letter of this text's language, and not just of a name or two in it."""
    return 5 * (text.count("ı") + text.count("İ")) > text.count("i") + text.count("I")


class Speller:
    """Splits text into labels. What they do not spell is first brought into their letter case and Unicode form."""

    def __init__(self, labels: Sequence[str]) -> None:
        # Of a repeated label the last index counts, as in DeepSpeech.
        self._index = {label: index for index, label in enumerate(labels)}
        any_label = _longest_first(labels).pattern
        self._label_or_character = re.compile(f"{any_label}|.", re.DOTALL)
        self._run_of_labels = re.compile(f"(?:{any_label})+")
        self._lengths = sorted(set(map(len, labels)) - {0}, reverse=True)
        characters = set("".join(labels))
        self._characters = frozenset(characters)
        self._characters_are_labels = characters.issubset(self._index)

        own_spaces = "".join(character for character in characters if character.isspace() and character != " ")
        self._spaces = re.compile(f"[^\\S{re.escape(own_spaces)}]+") if own_spaces else None

        # ß has no one-letter capital, so it is at home in an alphabet of capitals too.
        has_small = any(letter != letter.upper() and len(letter.upper()) == 1 for letter in characters)
        has_capital = any(letter != letter.lower() for letter in characters)
        self._to_small, self._to_capital = has_small and not has_capital, has_capital and not has_small
        self._turkic = "ı" in characters or "İ" in characters

        # An alphabet may mix forms, as with whole vowels (ê, ọ) and tone marks of their own.
        marks = [label for label in labels if len(label) == 1 and _is_mark(label)]
        pairs = [label + mark for label in labels for mark in marks] if len(labels) * len(marks) < 1 << 16 else []
        self._by_decomposition: Dict[str, str] = {normalize("NFD", piece): piece for piece in [*pairs, *labels]}
        self._label_parts = frozenset("".join(self._by_decomposition))
        self._decomposition = lru_cache(1)(lambda: _longest_first(self._by_decomposition))
        self._respell_word = lru_cache(1 << 16)(self._respell)
        self._fit_word = lru_cache(1 << 16)(self._fit)

    def pieces(self, text: str) -> List[str]:
        """The text as labels, longest first, and as the fewest single characters that no label covers."""
        pieces = self._label_or_character.findall(text)
        # The longest label can lead into a dead end: with a, ab and bc, it does in "abc".
        is_stuck = not self._characters_are_labels and self._characters.intersection(set(pieces) - self._index.keys())
        return self._best_pieces(text) if is_stuck else pieces

    def _best_pieces(self, text: str) -> List[str]:
        uncovered = [0] * (len(text) + 1)  # the fewest characters that are left over from each place on
        ends = [0] * len(text)  # of the piece that starts at each place
        for start in reversed(range(len(text))):
            stops = (start + length for length in self._lengths if start + length <= len(text))
            choices = [(uncovered[stop], stop) for stop in stops if text[start:stop] in self._index]
            choices.append((uncovered[start + 1] + 1, start + 1))
            uncovered[start], ends[start] = min(choices, key=lambda choice: choice[0])
        pieces = []
        start = 0
        while start < len(text):
            pieces.append(text[start : ends[start]])
            start = ends[start]
        return pieces

    def is_label(self, piece: str) -> bool:
        return piece in self._index

    def indices(self, text: str) -> List[int]:
        return [self._index[piece] for piece in self.pieces(text) if piece in self._index]

    def known(self, text: str) -> str:
        return "".join(piece for piece in self.pieces(text) if piece in self._index)

    def unknown(self, text: str) -> str:
        if self._characters_are_labels and self._characters.issuperset(text):
            return ""
        rest = self._run_of_labels.sub("", text)
        if self._characters.isdisjoint(rest):
            return rest
        return "".join(piece for piece in self.pieces(text) if piece not in self._index)

    def normalize(self, text: str) -> str:
        text = self._spaces.sub(" ", text).strip(" ") if self._spaces else " ".join(text.split())
        if text.isascii() and not self._turkic:
            return text.lower() if self._to_small else text.upper() if self._to_capital else text
        return " ".join(map(self._fit_word, text.split(" "))) if self.unknown(text) else text

    def _fit(self, word: str) -> str:
        """The word with no more changed than its spelling takes: a comma is no reason to reorder its marks."""
        cased = self._match_case(word)
        if word.isascii() or self._is_best_form(cased):
            return cased
        by_letter = "".join(map(self._fit_letter, _letters(self.pieces(cased))))
        # A label of several letters, or a Hangul syllable, shows only in the whole word.
        whole = self._respell_word(normalize("NFC", self._match_case(normalize("NFC", word))))
        return min(by_letter, whole, key=lambda spelling: len(self.unknown(spelling)))

    def _is_best_form(self, word: str) -> bool:
        """Whether the word is spelt, or is composed and lacks only what no label has a part of, such as a comma."""
        missing = self.unknown(word)
        if not missing:
            return True
        return self._label_parts.isdisjoint(normalize("NFD", missing)) and normalize("NFC", word) == word

    def _fit_letter(self, letter: str) -> str:
        missing = set(self.unknown(letter))
        if not missing:
            return letter
        respelt = self._respell_word(normalize("NFC", letter))
        return letter if missing.issubset(self.unknown(respelt)) else respelt

    def _match_case(self, text: str) -> str:
        if self._to_small:
            return lower_case(text, self._turkic)
        if self._to_capital:
            text = text.replace("i", "İ") if self._turkic else text
            return "".join(letter if letter in self._characters else letter.upper() for letter in text)
        return text

    def _respell(self, word: str) -> str:
        """A canonically equivalent word that the labels spell. Letters that they cannot spell stay composed."""
        if not self.unknown(word):
            return word
        respelt = self._decomposition().sub(lambda match: self._by_decomposition[match[0]], normalize("NFD", word))
        if not self.unknown(respelt):
            return respelt
        letters = _letters(word)
        return "".join(map(self._respell_word, letters)) if len(letters) > 1 else word
