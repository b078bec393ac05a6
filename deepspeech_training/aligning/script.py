"""A running text as words to listen for: how each is printed, how a transcript writes it, and its labels."""

import hashlib
import re
from bisect import bisect
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import Callable, Iterator, List, NamedTuple, Tuple
from unicodedata import category

import numpy as np
from rapidfuzz.distance import Levenshtein

from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.runtime.base.settings import given_or
from deepspeech_training.runtime.decoding.scorer import space_label
from deepspeech_training.text.characters import CharKind, is_said, kind_of
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.corpus_rules import Rejected, unspeakable
from deepspeech_training.text.markup import without_markup
from deepspeech_training.text.sentences import LineJoiner, sentence_spans
from deepspeech_training.text.words import UNSPACED

_UNSPACED = re.compile(f"[{UNSPACED}]")  # Each such letter stands for a word.
_TOKEN = re.compile(r"[^\s—–―…]+[—–―…]*|[—–―…]+")
_NUMBERING = re.compile(r"[(\[]?\d+(?:[:.–-]\d+)*[.)\]]?")
_MOST_WORDS_IN_A_NAME = 3
_MOST_UNKNOWN_IN_A_ROW = 2

Span = Tuple[int, int]


class Ending(IntEnum):
    """The most that ends with a word."""

    WORD = 0
    PHRASE = 1
    SENTENCE = 2


class Word(NamedTuple):
    """One word, or all that one printed number or abbreviation stands for."""

    start: int  # in the text as printed, with the punctuation round it
    end: int
    text: str  # as in a transcript
    space: str  # before it, there
    ending: Ending
    labels: Tuple[int, ...]  # with no spaces; one more than the blank stands for a letter that the alphabet lacks
    fault: str  # why it has no labels
    is_tag: bool  # it may be a verse's number or a speaker's name, which is printed and not read


class Script:
    """A text's words, and their labels end to end."""

    def __init__(self, printed: str, settings: TextSettings, alphabet: Alphabet) -> None:
        if settings.letters is None:
            settings = settings.for_corpus("", [printed], alphabet)
        self._printed = printed = without_markup(printed)
        self._join_lines = LineJoiner(printed).join
        spelling = _Spelling(settings, alphabet)
        self.cleaner = spelling.cleaner
        self.words = list(_without_long_guesses(_words(printed, self._join_lines, spelling, alphabet), alphabet))
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", printed))]
        self.label_starts = np.cumsum([0, *(len(word.labels) for word in self.words)])
        self.labels = np.fromiter((label for word in self.words for label in word.labels), np.int64)

    def line(self, number: int) -> int:
        """The line on which a word is printed, from 1."""
        return bisect(self._line_starts, self.words[number].start)

    def ending_before(self, number: int) -> Ending:
        return self.words[number - 1].ending if number else Ending.SENTENCE

    def transcript(self, first: int, end: int) -> str:
        return "".join(word.space + word.text for word in self.words[first:end]).lstrip(" ")

    def as_printed(self, first: int, end: int) -> str:
        """On one line."""
        return " ".join(self._join_lines(self._printed[self.words[first].start : self.words[end - 1].end]).split())

    def digest(self) -> str:
        """It changes with the text, and with any setting that changes a word."""
        digest = hashlib.sha256()
        for word in self.words:
            digest.update(ascii(tuple(word)).encode("ascii"))
        return digest.hexdigest()


def space_or_blank(alphabet: Alphabet) -> int:
    return given_or(space_label(alphabet), alphabet.size)


def _token_spans(text: str) -> List[Span]:
    spans: List[Span] = []
    for match in _TOKEN.finditer(text):
        starts = [match.start()]
        if _UNSPACED.search(match[0]):
            letters = [at for at in range(*match.span()) if category(text[at])[0] in "LN"]
            starts += [
                at for last, at in zip(letters, letters[1:]) if _UNSPACED.match(text[last]) or _UNSPACED.match(text[at])
            ]
        spans += zip(starts, [*starts[1:], match.end()])
    return spans


def _printed_and_spoken(printed: str, spoken: str) -> Iterator[Tuple[Span, Span]]:
    """The tokens of a sentence in its two forms. Those that differ are paired as a group."""
    printed_spans = _token_spans(printed)
    if printed == spoken:
        yield from zip(printed_spans, printed_spans)
        return
    spoken_spans = _token_spans(spoken)
    tokens = [printed[start:end] for start, end in printed_spans], [spoken[start:end] for start, end in spoken_spans]
    # With a hint, the work goes by the differences, which counts where a text has no sentence ends.
    for is_same, group in groupby(Levenshtein.opcodes(*tokens, score_hint=1), lambda edit: edit.tag == "equal"):
        edits = list(group)
        before = printed_spans[edits[0].src_start : edits[-1].src_end]
        after = spoken_spans[edits[0].dest_start : edits[-1].dest_end]
        if is_same:
            yield from zip(before, after)
        elif after:
            before = before or [printed_spans[max(0, edits[0].src_start - 1)]]
            yield (before[0][0], before[-1][1]), (after[0][0], after[-1][1])


class _Spelling:
    """Gives a token's form in a transcript, and its labels."""

    def __init__(self, settings: TextSettings, alphabet: Alphabet) -> None:
        self._alphabet, self._space = alphabet, space_or_blank(alphabet)
        self.cleaner = Cleaner(settings.for_model(alphabet))
        self._as_asked = Cleaner(settings)  # for a word with letters that the model lacks
        self._letters = settings.letters or ""
        self._labels_of = lru_cache(1 << 17)(self._labels)

    def __call__(self, token: str) -> Tuple[str, Tuple[int, ...], str]:
        """The text, the labels and the fault. Punctuation has none of the three."""
        if not any(self.cleaner.spelling.spell(each).text for each in token.split()):
            return "", (), ""
        try:
            try:
                text = self.cleaner.transcript(token)
            except Rejected:
                text = self._as_asked.transcript(token)
            return text, self._labels_of(text), ""
        except Rejected as reason:
            return "", (), str(reason)

    def _labels(self, text: str) -> Tuple[int, ...]:
        alphabet, labels = self._alphabet, []
        for piece, is_spelt in alphabet.pieces(alphabet.normalize(text)):
            if kind_of(piece[0]) is CharKind.SIGN and not is_spelt and piece not in self._letters:  # from a validator
                raise unspeakable(piece)
            if is_spelt:
                labels += [label for label in alphabet.encode(piece) if label != self._space]
            elif category(piece[0])[0] == "L":
                labels.append(alphabet.size + 1)
        unknown = labels.count(alphabet.size + 1)
        if not labels or (2 * unknown > len(labels) and not _UNSPACED.match(text)):
            lacking = alphabet.unknown_characters(alphabet.normalize(text)).strip(" ") or text
            raise Rejected(f"the model's alphabet has no {describe_character(lacking[0])}")
        return tuple(labels)


def _words(printed: str, join_lines: Callable[[str], str], spelling: _Spelling, alphabet: Alphabet) -> List[Word]:
    cleaner, settings = spelling.cleaner, spelling.cleaner.settings
    has_spaces = " " in alphabet.labels
    words: List[Word] = []
    for sentence_start, sentence_end in sentence_spans(printed, settings.language, settings.replacements.abbreviations):
        sentence = printed[sentence_start:sentence_end]
        spoken = cleaner.spoken(join_lines(sentence))
        plain = cleaner.without_lookalikes(spoken)
        first_word, latest_end = len(words), 0
        for (start, end), (spoken_start, spoken_end) in _printed_and_spoken(sentence, spoken):
            token = spoken[spoken_start:spoken_end]
            text, labels, fault = spelling(plain[spoken_start:spoken_end])
            if not text and not fault:
                if len(words) > first_word:
                    words[-1] = words[-1]._replace(end=sentence_start + end, ending=Ending.PHRASE)
                continue
            is_joined = bool(words) and _are_joined(words[-1].text, spoken[latest_end:spoken_start], text)
            space = " " * (settings.space_after_every_character or (has_spaces and not is_joined))
            is_tag = _is_tag(sentence[start:end], words[max(first_word, len(words) - _MOST_WORDS_IN_A_NAME) :])
            start = sentence_start + start * (len(words) > first_word)
            is_spaced_off = _UNSPACED.match(token[-1]) and spoken.startswith(" ", spoken_end)  # as Thai marks a phrase
            ending = Ending.PHRASE if is_tag or is_spaced_off or not is_said(token[-1]) else Ending.WORD
            words.append(Word(start, sentence_start + end, text, space, ending, labels, fault, is_tag))
            latest_end = spoken_end
        if len(words) > first_word:
            words[-1] = words[-1]._replace(end=sentence_end, ending=Ending.SENTENCE)
    return words


def _is_tag(printed: str, before: List[Word]) -> bool:
    """`before` has the latest words of its sentence."""
    if _NUMBERING.fullmatch(printed):
        return not before or before[-1].ending > Ending.WORD
    return printed.endswith(":") and len(before) < _MOST_WORDS_IN_A_NAME


def _are_joined(earlier: str, between: str, later: str) -> bool:
    return bool(_UNSPACED.match(earlier[-1:]) or _UNSPACED.match(later)) and " " not in between


def _without_long_guesses(words: List[Word], alphabet: Alphabet) -> Iterator[Word]:
    """Any sound will do for a letter that the alphabet lacks, so only their neighbours vouch for such letters."""
    for is_guess, group in groupby(words, lambda word: set(word.labels) == {alphabet.size + 1}):
        members = list(group)
        for word in members:
            if is_guess and len(members) > _MOST_UNKNOWN_IN_A_ROW:
                yield word._replace(labels=(), fault=f"the model's alphabet has no {describe_character(word.text[0])}")
            else:
                yield word
