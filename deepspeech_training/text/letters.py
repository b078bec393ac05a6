"""Which marks are letters in a corpus's language: found from its alphabet or its text, and remembered in its folder."""

import logging
import re
from collections import defaultdict
from itertools import islice
from typing import Dict, Iterable, Optional, Sequence, Set

from deepspeech_training.io.storage import write_file
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import is_file, join, read_text
from deepspeech_training.runtime.spelling import is_turkic
from deepspeech_training.text.characters import APOSTROPHES, RAISED_DIGITS, is_letter
from deepspeech_training.text.markup import without_markup
from deepspeech_training.text.quotes import ANY_APOSTROPHE, find_quotes
from deepspeech_training.text.words import letter_pattern

log = logging.getLogger(__name__)

LETTERS_FILE = "corpus.letters"
SOUND_MARKS = ":?!·=+|~^@"  # Spellings use these for length, glottal stops, clicks, tones and vowels.
DIGITS = "0123456789"
DOTLESS_I = "ı"  # Among the letters, it says that I is its capital.
SAMPLED_TEXTS = 20_000

_OPENING_A_FORMULA = "=+@"  # or a handle, so one word proves nothing, however short the text
_SAMPLED_CHARACTERS = 1 << 20
_HEADING = "# The marks that are letters in this corpus, on the next line. import, align, label and build follow it."
# The least share of the words that have a mark, if it is a letter. Footnotes have raised digits too.
_MARK_SHARE = 0.01
_GLOTTAL_SHARE = 0.005
_DIGIT_SHARES = {DIGITS: 0.15, RAISED_DIGITS: 0.5}


def in_order(letters: Iterable[str]) -> str:
    return "".join(sorted({each for each in letters if not each.isspace()}))


def marks_of(alphabet: Optional[Alphabet]) -> str:
    """Its labels that would not be letters otherwise. English has ' too, so that label proves no glottal stop."""
    labels = alphabet.labels if alphabet and not alphabet.bytes_mode else ()
    return in_order(each for each in labels if len(each) == 1 and each != "'" and not is_letter(each))


def find_letters(texts: Iterable[str], alphabet: Optional[Alphabet] = None) -> str:
    """An alphabet says which marks are letters. With none, it is those that the texts use as no punctuation is used."""
    sample = []
    size = 0
    for text in islice(texts, SAMPLED_TEXTS):
        sample.append(without_markup(text[:_SAMPLED_CHARACTERS]))
        size += len(text)
        if size > _SAMPLED_CHARACTERS:
            break
    whole = " ".join(sample)
    if alphabet and not alphabet.bytes_mode:
        labels = "".join(alphabet.labels)
        letters, is_dotless = marks_of(alphabet), DOTLESS_I in labels
        may_have_glottal = "'" in labels or "ʻ" in labels or "ʼ" in labels
    else:
        letters, is_dotless, may_have_glottal = _used_as_letters(whole.split()), is_turkic(whole), True
    has_glottal = may_have_glottal and _starts_words(sample, letters)
    return in_order(letters + "'" * has_glottal + DOTLESS_I * is_dotless)


def _used_as_letters(tokens: Sequence[str]) -> str:
    letter, words = letter_pattern(), set(tokens)
    inner: Dict[str, Set[str]] = defaultdict(set)
    initial: Dict[str, Set[str]] = defaultdict(set)
    before_letter = re.compile(rf"(?:^|(?<={letter}))([{SOUND_MARKS}])(?=({letter}))")
    for word in words:
        for match in before_letter.finditer(word):
            if not match.start():
                initial[match[1]].add(word)
            elif not match[2].isupper() and not word[match.start() - 1].isupper():
                inner[match[1]].add(word)
    letters = ""
    for mark in {*inner, *initial}:
        uses = len(inner[mark]) + 2 * len(initial[mark])  # One inside a word may be a slip.
        if mark in _OPENING_A_FORMULA and len(inner[mark] | initial[mark]) < 2:
            continue
        if uses >= max(2, _MARK_SHARE * len(words), sum(word.endswith(mark) for word in words) / 2):
            letters += mark
    for digits, share in _DIGIT_SHARES.items():
        tone = re.compile(rf"({letter})[{digits}]")
        uses = sum(any(not before.isupper() for before in tone.findall(word)) for word in words)
        letters += digits * (uses >= max(2, share * len(words)))
    return letters


def _starts_words(texts: Sequence[str], letters: str) -> bool:
    """Whether apostrophes open words much more often than they close quotations."""
    spare = closed = 0.0
    for text in filter(ANY_APOSTROPHE.search, texts):
        found = find_quotes(text, letters)
        # Each mark of a quotation of several sentences is alone in its own.
        spare += len(found.openers) + len(re.findall(r"\w‘\w", text))
        closed += len(found.pairs) + len(found.sure) * 1.5
    return spare > 0 and spare >= max(closed, _GLOTTAL_SHARE * sum(len(text.split()) for text in texts))


def remembered_letters(folder: str) -> Optional[str]:
    """None if nothing has been decided for this folder."""
    path = join(folder, LETTERS_FILE)
    if not is_file(path):
        return None
    text = read_text(path)
    return in_order("".join(line for line in text.split("\n") if not re.match(r"\s*#\s+[A-Za-z]{2}", line)))


def remember_letters(folder: str, letters: str) -> None:
    earlier, path = remembered_letters(folder), join(folder, LETTERS_FILE)
    if earlier == letters:
        return
    write_file(path, f"{_HEADING}\n{' '.join(letters)}\n".encode())
    if earlier is not None:
        change = f"from {_listed(earlier)} to {_listed(letters)}"
        log.warning("The marks that are letters have changed %s. Bring in this corpus's other sources again.", change)
    elif letters:
        log.info("These count as letters, as %s remembers: %s. --letters changes that.", path, _listed(letters))


def _listed(letters: str) -> str:
    return " ".join(map(repr, letters)) or "none"


def following_corpus(alphabet: Alphabet, letters: str) -> Optional[Alphabet]:
    """A model's alphabet without the marks that are no letters of this corpus. Bytes say nothing about spelling."""
    if alphabet.bytes_mode:
        return None
    others = set(marks_of(alphabet)).difference(letters, APOSTROPHES)
    return Alphabet(tuple(label for label in alphabet.labels if label not in others)) if others else alphabet
