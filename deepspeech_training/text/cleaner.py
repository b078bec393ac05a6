"""The one cleaner: `import`, `align`, `label` and the scorer all get a text's words from it."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Dict, Iterable, List, Optional

from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.runtime.base.files import shell_quote
from deepspeech_training.text.characters import CharKind, is_letter, kind_of
from deepspeech_training.text.corpus_rules import Rejected, Rule, apply_rule, to_ascii, unspeakable
from deepspeech_training.text.letters import (
    DIGITS,
    SOUND_MARKS,
    find_letters,
    following_corpus,
    in_order,
    marks_of,
    remember_letters,
    remembered_letters,
)
from deepspeech_training.text.markup import (
    UNKNOWN_SPEECH,
    without_markup,
    without_numbering,
    without_pauses,
    without_tags,
)
from deepspeech_training.text.number_words import ANY_DIGIT, number_writer, roman_number
from deepspeech_training.text.quotes import ANY_APOSTROPHE
from deepspeech_training.text.replacements import Replacements
from deepspeech_training.text.sentences import LineJoiner
from deepspeech_training.text.spelling import Spelling
from deepspeech_training.text.validators import Validator

log = logging.getLogger(__name__)

_BRACKET = re.compile(r"[(<\[\]*{（［【]")  # What stands in one may or may not have been said.
_SHOWN = 8


@dataclass(frozen=True)
class TextSettings:
    """What the user asks of the cleaner."""

    normalize: bool = False  # fold to ASCII
    validator: Optional[Validator] = None  # takes the place of any other rule
    alphabet: Optional[Alphabet] = None
    space_after_every_character: bool = False
    language: str = ""  # in which numbers are written out, if it has number words
    replacements: Replacements = Replacements()
    letters: Optional[str] = None  # the marks that the language spells with; None until that is decided

    def for_corpus(self, folder: str, texts: Iterable[str], model: Optional[Alphabet] = None) -> "TextSettings":
        """With the letters decided: by the user, by the user's alphabet, as remembered, or by the texts and a model."""
        letters = self.letters
        if letters is None:
            letters = remembered_letters(folder) if folder else None
            if self.alphabet:
                has_glottal = "'" in (letters or "") and not self.alphabet.unknown_characters("'")
                letters = find_letters(texts, self.alphabet) + "'" * has_glottal
            elif letters is None:
                letters = find_letters(texts) + marks_of(model)
        return replace(self, letters=in_order(letters))

    def for_model(self, model: Optional[Alphabet]) -> "TextSettings":
        """With a model's alphabet if the user gave none, so that transcripts keep the capitals that it has learnt."""
        if self.alphabet or not model:
            return self
        return replace(self, alphabet=following_corpus(model, self.letters or ""))


class Cleaner:
    """Cleans texts, and counts what it takes from inside their words. A public corpus brings its own `rule`."""

    def __init__(self, settings: TextSettings, rule: Optional[Rule] = None) -> None:
        self.settings, self._rule, self._alphabet = settings, rule, settings.alphabet
        self._letters = settings.letters or ""
        self.spelling = Spelling(self._letters, self._alphabet)
        self._is_verbatim = bool(self._alphabet and self._alphabet.bytes_mode)
        self.follows_own_rule = not (rule or settings.validator or self._is_verbatim)
        self._own = self._letters + marks_of(self._alphabet)
        self._numbers = number_writer(settings.language, "-" in self._own) if settings.language else None
        self._taken: Counter = Counter()
        self._examples: Dict[str, str] = {}

    def clean(self, written: str) -> str:
        """The transcript to train on. Raises `Rejected`."""
        text = written
        if self.follows_own_rule and not self._is_spelt(text):
            text = without_tags(without_markup(text))
            text = LineJoiner(text).join(text) if "\n" in text.strip() else text
        spoken = self.spoken(text)
        # Not left to the rule, since some rules keep digits and some drop them.
        if self._numbers:
            doubtful = next(filter(self.has_number, spoken.split()), "")
            doubtful = doubtful or ("" if written.isupper() else roman_number(spoken))
            if doubtful:
                raise Rejected(f"it has the number {doubtful[:40]!r}, and how that was spoken is unknown")
        if self.follows_own_rule:
            for bracket in _BRACKET.findall(spoken):
                if bracket not in self._own and not self._is_spelt(spoken):
                    raise unspeakable(bracket)
            return self.transcript(self.without_lookalikes(spoken))
        return self.transcript(spoken, in_capitals=spoken != written and written.isupper())

    def spoken(self, sentence: str) -> str:
        """As `written_out`, less the labels of pauses and the numbers of footnotes."""
        if self.follows_own_rule:
            sentence = without_pauses(sentence)
            if ANY_DIGIT.search(sentence) and not self._is_spelt(sentence):
                sentence = without_numbering(sentence, self._own)
        return self.written_out(sentence)

    def written_out(self, sentence: str) -> str:
        """With the replacements made and its numbers written out. Doubtful numbers stay as digits."""
        sentence = self.settings.replacements.apply(sentence)
        return self._numbers.write_out(sentence) if self._numbers and ANY_DIGIT.search(sentence) else sentence

    def has_number(self, word: str) -> bool:
        """A digit that is one of the letters is no number in a word that has others."""
        digits = ANY_DIGIT.findall(word)
        return bool(digits) and not (set(self._letters).issuperset(digits) and any(map(is_letter, word)))

    def without_lookalikes(self, spoken: str) -> str:
        """As `Spelling` has it, with every character in its place. Pairs of quotation marks are counted."""
        plain = self.spelling.without_lookalikes(spoken)
        if plain != spoken:
            for mark in ANY_APOSTROPHE.finditer(spoken):
                at = mark.start()
                if plain[at] == " " and spoken[at + 1 : at + 2].islower():
                    self._count("'", spoken[at : at + 40].split()[0])
        return plain

    def words(self, plain: str) -> str:
        """The words of what `without_lookalikes` gives. One that has a sign in it keeps it."""
        tokens: List[str] = self.spelling.tokens(plain)
        spelt = list(map(self.spelling.spell, tokens))
        for token, (_, taken) in zip(tokens, spelt):
            for character in taken:
                self._count(character, token)
        return " ".join(text for text, _ in spelt if text)

    def transcript(self, plain: str, in_capitals: bool = False) -> str:
        """The same, as the user's settings ask for them. Raises `Rejected`."""
        settings, alphabet = self.settings, self._alphabet
        fold = to_ascii if settings.normalize else str
        if settings.validator:
            text = settings.validator(fold(plain)) or ""
        elif self.follows_own_rule:
            text = self.words(plain)
            self._refuse_signs(text)
            text = fold(text)
        else:
            text = apply_rule(self._rule or str, fold(plain), alphabet)
        if not text.strip():
            raise Rejected("validate_label refused it" if settings.validator else "it is empty")
        if in_capitals and not alphabet and text != text.lower():  # Number words come in small letters.
            text = text.upper()
        text = alphabet.normalize(text) if alphabet else " ".join(text.split())
        unknown = alphabet.unknown_characters(text) if alphabet else ""
        if unknown:
            raise Rejected(f"the alphabet has no {describe_character(unknown[0])}")
        return " ".join(text.replace(" ", "")) if settings.space_after_every_character else text

    def taken_from_words(self) -> str:
        """What that was, for the log; empty if nothing."""
        shown = self._taken.most_common(_SHOWN)
        listed = "; ".join(f"{mark!r} ({count:,}), as in {self._examples[mark][:40]!r}" for mark, count in shown)
        return listed and f"Taken out of words: {listed}{'; and more' * (len(self._taken) > _SHOWN)}."

    @property
    def log_level(self) -> int:
        """Of that line: a warning if some spellings have one of those characters for a sound."""
        return logging.INFO if set(SOUND_MARKS).isdisjoint(self._taken) else logging.WARNING

    def finish(self, folder: str = "") -> None:
        """Report, and have the corpus's folder remember its letters."""
        if folder and self.follows_own_rule:
            remember_letters(folder, self._letters)
        if self._taken:
            likely = [mark for mark in SOUND_MARKS + "'-" if mark in self._taken]
            flag = f"as in {self._flag_with(likely[0])}" if likely else "with --letters."
            advice = f"If any is a letter here, list all such marks, {flag}"
            log.log(self.log_level, "%s\n%s", self.taken_from_words(), advice)

    def count_in(self, other: "Cleaner") -> None:
        self._taken.update(other._taken)
        self._examples = {**other._examples, **self._examples}

    def _flag_with(self, marks: str) -> str:
        return f"--letters={shell_quote(in_order(self._letters + marks))}"

    def _count(self, character: str, word: str) -> None:
        self._taken[character] += 1
        self._examples.setdefault(character, word)

    def _is_spelt(self, text: str) -> bool:
        return self._alphabet is not None and not self._alphabet.unknown_characters(text)

    def _refuse_signs(self, words: str) -> None:
        unknown = UNKNOWN_SPEECH.search(words)
        if unknown:
            raise Rejected(f"it has {unknown[0]!r}, which stands for words that are not known")
        if all(kind_of(each) is not CharKind.SIGN for each in set(words)):
            return
        for word in words.split(" "):
            has_letter = any(map(is_letter, word))
            for sign in self._alphabet.unknown_characters(word) if self._alphabet else word:
                if kind_of(sign) is CharKind.SIGN and not (sign in self._letters and has_letter):
                    marks = DIGITS if sign.isdecimal() else sign
                    raise unspeakable(sign, f"; if it is a letter, give {self._flag_with(marks)}" * has_letter)
