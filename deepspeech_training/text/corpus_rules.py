"""The rules of the importers for public corpora, whose transcripts stay as DeepSpeech's importers make them."""

import re
import unicodedata
from itertools import groupby
from typing import Callable, Optional

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.spelling import lower_case

Rule = Callable[[str], str]  # It looks at one character at a time, so that it can be kept from an alphabet's labels.

_UNSPEAKABLE = re.compile(r"[\d(<\[\]&*{]")
_PLAIN = str.maketrans("’‘-_–—―…‐‑", "''" + 8 * " ", '.,;?!:"“”„‚«»‹›¡¿♪♫、。，！？；：「」،؛؟।॥')


class Rejected(Exception):
    """A transcript that cannot be used. The message says why."""


def unspeakable(written: str, advice: str = "") -> Rejected:
    return Rejected(f"it has {written[:40]!r}, and how that was spoken is unknown{advice}")


def plain_sentence(text: str) -> str:
    """Common Voice's: lower case and no punctuation; digits and brackets reject the text."""
    found = _UNSPEAKABLE.search(text)
    if found:
        raise unspeakable(found[0])
    return lower_case(text.translate(_PLAIN))


def letters_only(text: str) -> str:
    """VoxForge's: lower case, and a space for all but apostrophes and the letters of any script, with their marks."""
    text = lower_case(text).replace("’", "'")
    return "".join(each if each == "'" or unicodedata.category(each)[0] in "LM" else " " for each in text)


def to_ascii(text: str) -> str:
    """Strip accents, and drop what is then still not ASCII."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def apply_rule(rule: Rule, text: str, alphabet: Optional[Alphabet]) -> str:
    """What the alphabet spells is kept from the rule."""
    if not alphabet:
        return rule(text)
    if rule is plain_sentence:  # A label of several characters may have the plain form of a mark.
        typeset = (each for each in "’‘‐‑" if each not in "".join(alphabet.labels))
        text = text.translate({ord(each): "'" if each in "’‘" else "-" for each in typeset})
    runs = groupby(alphabet.pieces(alphabet.normalize(text)), lambda piece: piece[1])
    return "".join((str if is_spelt else rule)("".join(piece for piece, _ in run)) for is_spelt, run in runs)
