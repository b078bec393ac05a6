"""Reading transcripts, and cleaning them into what a model should learn to write."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Dict, Optional

from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.runtime.spelling import lower_case
from deepspeech_training.text.number_words import ANY_DIGIT, number_writer, roman_number
from deepspeech_training.text.replacements import Replacements
from deepspeech_training.text.validators import Validator

# How these are spoken cannot be told from the text.
_UNSPEAKABLE = re.compile(r"[\d(<\[\]&*{]")
_PUNCTUATION = str.maketrans("-_", "  ", '.,;?!:"')
# Listed one by one, since Unicode also counts as punctuation much that is spelling, such as the dot in Catalan l·l.
_TYPOGRAPHY = str.maketrans("’‘", "''", "“”„‚«»‹›¡¿♪♫、。，！？；：「」،؛؟।॥")
# Plain small letters pass every rule, so a label that would not hides behind this, its number in letters, and this.
_DISGUISE = "qzq"
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "abcdefghij")


class Rejected(Exception):
    """A transcript that cannot be used. The message says why."""


def to_ascii(text: str) -> str:
    """Strip accents, and drop what is then still not ASCII."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def plain_sentence(text: str) -> str:
    """DeepSpeech's default rule: lower case and no punctuation; digits and brackets reject the text."""
    unspeakable = _UNSPEAKABLE.search(text)
    if unspeakable:
        raise Rejected(f"it has {unspeakable[0]!r}, and how that was spoken is unknown")
    return lower_case(text.translate(_PUNCTUATION))


def letters_only(text: str) -> str:
    """Lower case, and a space for all but apostrophes and the letters of any script, with their marks."""
    text = lower_case(text).replace("’", "'")
    return "".join(each if each == "'" or unicodedata.category(each)[0] in "LM" else " " for each in text)


def plain_dashes(alphabet: Optional[Alphabet]) -> Dict[int, int]:
    """For `str.translate`: dashes and the ellipsis part words, and so do typeset hyphens if the alphabet has none."""
    hyphen = "-" if alphabet and not alphabet.unknown_characters("-") else " "
    return str.maketrans("–—―…‐‑", 4 * " " + 2 * hyphen)


def _plain_typography(text: str, alphabet: Optional[Alphabet]) -> str:
    """An alphabet that has ’ spells with it."""
    plain = {**_TYPOGRAPHY, **plain_dashes(alphabet)}
    if not alphabet:
        return text.translate(plain)
    pieces = alphabet.pieces(alphabet.normalize(text))
    return "".join(piece if is_spelt else piece.translate(plain) for piece, is_spelt in pieces)


@lru_cache(1 << 16)
def _would_change(rule: Validator, label: str) -> bool:
    within_word = f"{_DISGUISE}{label}{_DISGUISE}"
    try:
        return rule(within_word) != within_word
    except Rejected:
        return True


def _sparing_labels(rule: Validator, text: str, alphabet: Alphabet) -> str:
    """Apply any corpus's rule to the whole text, but keep it from the alphabet's capitals, hyphen or other labels."""
    text = alphabet.normalize(text)  # before the rule's lower(), which is wrong for Turkish I
    pieces = alphabet.pieces(text)
    at_risk = {piece for piece, is_spelt in pieces if is_spelt and piece != " " and _would_change(rule, piece)}
    if not at_risk:
        return rule(text) or ""
    fence = _DISGUISE
    while fence in text.lower():
        fence += "z"
    disguises = {
        label: fence + str(number).translate(_DIGITS_AS_LETTERS) + fence for number, label in enumerate(at_risk)
    }
    labels = {disguise: label for label, disguise in disguises.items()}
    cleaned = rule("".join(disguises.get(piece, piece) for piece, _ in pieces)) or ""
    return re.sub("|".join(labels), lambda match: labels[match[0]], cleaned)


@dataclass(frozen=True)
class TextSettings:
    """What the user asks of an import's transcripts, beyond the corpus's own rule."""

    normalize: bool = False  # fold to ASCII
    validator: Optional[Validator] = None  # takes the place of the corpus's own rule
    alphabet: Optional[Alphabet] = None
    space_after_every_character: bool = False
    language: str = ""  # in which numbers are written out, if it has number words
    replacements: Replacements = Replacements()

    def spoken(self, text: str) -> str:
        """The text with the replacements made and its numbers written out. Doubtful numbers stay as digits."""
        text = self.replacements.apply(text)
        if not (self.language and ANY_DIGIT.search(text)):
            return text
        has_hyphen = self.alphabet is not None and not self.alphabet.unknown_characters("-")
        writer = number_writer(self.language, has_hyphen)
        return writer.write_out(text) if writer else text

    def clean(self, text: str, rule: Validator) -> str:
        """The transcript to train on. Raises `Rejected`."""
        written, text = text, self.spoken(text)
        has_small_words_among_capitals = text != written and written.isupper()
        # Not left to the rule, since some rules keep digits and some drop them.
        if self.language and number_writer(self.language):
            doubtful = next((word for word in text.split() if ANY_DIGIT.search(word)), "")
            doubtful = doubtful or ("" if written.isupper() else roman_number(text))
            if doubtful:
                raise Rejected(f"it has the number {doubtful[:40]!r}, and how that was spoken is unknown")
        text = self._by_rule(to_ascii(text) if self.normalize else text, rule)
        if not text.strip():
            raise Rejected("validate_label refused it" if self.validator else "it is empty")
        if has_small_words_among_capitals and not self.alphabet and text != text.lower():
            text = text.upper()
        text = self.alphabet.normalize(text) if self.alphabet else " ".join(text.split())
        unknown = self.alphabet.unknown_characters(text) if self.alphabet else ""
        if unknown:
            raise Rejected(f"the alphabet has no {describe_character(unknown[0])}")
        return " ".join(text.replace(" ", "")) if self.space_after_every_character else text

    def _by_rule(self, text: str, rule: Validator) -> str:
        if self.validator:
            return self.validator(text) or ""
        if rule is plain_sentence:
            text = _plain_typography(text, self.alphabet)
        return _sparing_labels(rule, text, self.alphabet) if self.alphabet else rule(text) or ""
