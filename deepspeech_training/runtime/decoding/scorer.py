"""A `.scorer` file: a KenLM binary, a trailer with its weights, and a vocabulary. Says what is wrong with a bad one."""

import logging
import os
import re
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Iterator, List, Optional
from unicodedata import normalize

import numpy as np

from ..alphabet import Alphabet
from ..base.errors import UserError
from ..base.files import COMPRESSED, file_kind, is_remote, refuse_other_kind
from .kenlm_layout import SIGNATURE, TYPES, Damaged, Layout, Truncated, read_layout, take
from .ngram_lookup import UNKNOWN_WORD, Ngrams, find_word, is_sound, map_ngrams
from .open_vocabulary import OpenVocabulary, read_open_vocabulary
from .settings import LARGEST_WEIGHT
from .vocabulary import Vocabulary, accepts, read_vocabulary, sample_units, vocabulary_end

log = logging.getLogger(__name__)

TRAILER = struct.Struct("<4si?dd")  # magic, version, bytes mode, alpha, beta
_TRAILER_MAGIC, _TRAILER_VERSION = b"EIRT", 6
_PACKAGE = "Package it: deepspeech-training scorer --lm {path} --output FILE.scorer"
_OTHER_FILES = (
    (rb"\Z", "is empty. Download or build it again."),
    (rb"(?s)(.*\n|\xef\xbb\xbf)?\\data\\", "is an ARPA language model, not a scorer. " + _PACKAGE),
    (rb"EIRT", "is the trie of DeepSpeech 0.6 or older. Package the lm.binary beside it with `scorer --lm`."),
    (rb"(?i)\s*<(!doctype|html)", "is a web page, probably from a failed download. Download the scorer again."),
    (rb"", "is not a scorer. To make one from text: deepspeech-training scorer --text FILE --output FILE.scorer"),
)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A memory-mapped scorer. Its units are words, or in bytes mode characters."""

    path: str
    layout: Layout
    ngrams: Ngrams
    vocabulary: Vocabulary
    bytes_mode: bool
    alpha: float
    beta: float
    open_vocabulary: Optional[OpenVocabulary] = None

    @property
    def is_open(self) -> bool:
        """Whether the built-in decoder outputs words outside the vocabulary with it."""
        return self.open_vocabulary is not None and self.open_vocabulary.in_use

    @property
    def unit_name(self) -> str:
        return "character" if self.bytes_mode else "word"

    def units(self, text: str, alphabet: Alphabet) -> List[str]:
        """The text as this scorer divides it."""
        return split_units(text, alphabet, self.bytes_mode)

    def knows(self, unit: str, alphabet: Alphabet) -> bool:
        """Whether a unit, in the alphabet's spelling, is in the vocabulary."""
        if alphabet.unknown_characters(unit):
            return False
        return accepts(self.vocabulary, unit_labels(alphabet, unit, self.bytes_mode))

    def describe(self) -> List[str]:
        """A few lines on what it holds."""
        counts = ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(self.layout.counts, 1))
        kind = f"{self.ngrams.order}-gram of {self.unit_name}s, KenLM {TYPES[self.layout.kind]}"
        model, weights = f"Language model: {kind}; {counts}", f"alpha {self.alpha:g}, beta {self.beta:g}"
        opened = self.open_vocabulary
        if opened is None:
            return [model, "Vocabulary: closed", f"Weights: {weights}"]
        mode = "open" if opened.in_use else "closed, which did better in tuning; --vocabulary open opens it"
        sizes = [len(table) - 2 for table in (opened.tables.spelling, opened.tables.text, opened.tables.endings)]
        return [
            model,
            f"Vocabulary: {mode}",
            f"Open models: {opened.label_count} labels; {sizes[0]:,} n-grams of spelling, {sizes[1]:,} of running "
            f"text, {sizes[2]:,} endings; {opened.unknown_share:.1%} of {self.unit_name}s expected to be unknown",
            f"Weights when open: {opened.weights}",
            f"Weights when closed, as in the stock clients: {weights}",
        ]

    def word_id(self, unit: bytes) -> int:
        word = word_id(self.ngrams, unit)
        if word < 0:
            raise damage_error(self.path)
        return word

    def check_every_ngram(self) -> None:
        """Read the whole model, as is needed before code that trusts it is given it."""
        if not is_sound(self.ngrams):
            raise damage_error(self.path)


def word_id(ngrams: Ngrams, unit: bytes) -> int:
    return int(find_word(ngrams, np.frombuffer(bytearray(unit), np.uint8), 0, len(unit)))


def damage_error(path: str, reason: str = "its n-gram tables are not valid") -> UserError:
    return UserError(f"{path} is damaged: {reason}. Download or build it again.")


@contextmanager
def mapped(path: str) -> Iterator[np.ndarray]:
    """A file's bytes, which stay mapped while anything refers to them. Faults found in them become messages."""
    if is_remote(path):
        raise UserError(f"{path} must be copied to a local disk, because it is memory-mapped.")
    if not os.path.isfile(path):
        raise UserError(f"{path} {'is not a regular file' if os.path.exists(path) else 'does not exist'}.")
    # Windows lets nobody replace a file that is mapped, as tuning does.
    is_mapped = os.name != "nt" and os.path.getsize(path) > 0
    data = np.asarray(np.memmap(path, np.uint8, "r")) if is_mapped else np.frombuffer(Path(path).read_bytes(), np.uint8)
    try:
        yield data
    except Truncated as error:
        raise UserError(
            f"{path} is truncated: it has {len(data):,} bytes, and its headers call for at least {error.args[0]:,}. "
            "Download or copy it again."
        ) from None
    except Damaged as error:
        raise damage_error(path, str(error)) from None


def trailer(bytes_mode: bool, alpha: float, beta: float) -> bytes:
    return TRAILER.pack(_TRAILER_MAGIC, _TRAILER_VERSION, bytes_mode, alpha, beta)


def read_scorer(path: str) -> Scorer:
    """Map a scorer and check its structure. The n-gram tables are not read until they are queried."""
    with mapped(path) as data:
        head = data[:4096].tobytes()
        if not head or not SIGNATURE.startswith(head[: len(SIGNATURE)]):
            if file_kind(head) is COMPRESSED:
                raise UserError(
                    f"{path} is compressed. Unpack it; if it holds an ARPA model, package that with `scorer --lm`."
                )
            refuse_other_kind(head, path, "a scorer")
            problem = next(problem for pattern, problem in _OTHER_FILES if re.match(pattern, head))
            raise UserError(f"{path} {problem.format(path=path)}")
        layout = read_layout(data)
        if layout.has_word_strings or layout.end == len(data):
            words = "" if layout.has_word_strings else " --vocab WORDS.txt"
            raise UserError(f"{path} is a bare KenLM binary, not a scorer. {_PACKAGE.format(path=path)}{words}")
        magic, version, bytes_mode, alpha, beta = TRAILER.unpack(take(data, layout.end, TRAILER.size))
        if magic != _TRAILER_MAGIC:
            raise Damaged("no scorer trailer follows its language model")
        if version != _TRAILER_VERSION:
            raise UserError(
                f"{path} has scorer format {version}; DeepSpeech 0.7 and later use {_TRAILER_VERSION}. "
                f"{_PACKAGE.format(path=path)} --vocab WORDS.txt"
            )
        if not (abs(alpha) <= LARGEST_WEIGHT and abs(beta) <= LARGEST_WEIGHT):
            raise Damaged(f"its alpha and beta are {alpha} and {beta}")
        vocabulary = read_vocabulary(data, layout.end + TRAILER.size)
        opened = read_open_vocabulary(data, vocabulary_end(vocabulary, layout.end + TRAILER.size), layout.counts[0])
    return Scorer(path, layout, map_ngrams(data, layout), vocabulary, bytes_mode, alpha, beta, opened)


def spellings(alphabet: Alphabet) -> List[bytes]:
    return [label.encode("latin-1" if alphabet.bytes_mode else "utf-8") for label in alphabet.labels]


def space_label(alphabet: Alphabet) -> Optional[int]:
    return alphabet.encode(" ")[0] if " " in alphabet.labels else None


def split_units(text: str, alphabet: Alphabet, characters: bool) -> List[str]:
    """Words, or else characters without the spaces. Outside bytes mode, a label counts as one character."""
    if not characters:
        return [word for word in text.split(" ") if word]
    text = text.replace(" ", "")
    return list(text) if alphabet.bytes_mode else [piece for piece, _ in alphabet.pieces(text)]


def unit_labels(alphabet: Alphabet, unit: str, characters: bool) -> List[int]:
    """What a vocabulary holds for a unit: a word with its space, or a character alone."""
    return alphabet.encode(unit if characters else unit + " ")


def stored_spelling(word: str, alphabet: Alphabet, is_stored: Callable[[str], bool]) -> str:
    """The word as it was written, unless a model has it in its composed form (NFC) alone."""
    composed = alphabet.normalize(normalize("NFC", word))
    return composed if composed != word and not is_stored(word) and is_stored(composed) else word


def check_alphabet(scorer: Scorer, alphabet: Alphabet) -> None:
    """A scorer does not store its alphabet. But read with the wrong one, its vocabulary is unknown to its model."""

    def mismatch(reason: str) -> UserError:
        return UserError(
            f"{scorer.path} was made for another alphabet: {reason}. Use the alphabet that it was made with, "
            "or build a scorer for this one with `deepspeech-training scorer`."
        )

    opened = scorer.open_vocabulary
    if opened and opened.in_use and opened.label_count != alphabet.size:
        raise mismatch(f"it spells with {opened.label_count} labels, and this alphabet has {alphabet.size}")
    has_labels_as_units = opened is not None and opened.label_count == alphabet.size and " " not in alphabet.labels
    if scorer.bytes_mode and not (alphabet.bytes_mode or has_labels_as_units):
        raise mismatch("it is a bytes-mode scorer, and the model does not use --bytes_output_mode")
    highest = int(scorer.vocabulary.arcs["label"].max())
    if highest > alphabet.size:
        raise mismatch(f"it needs at least {highest} labels, and this alphabet has {alphabet.size}")
    pieces, ending = spellings(alphabet), b"" if scorer.bytes_mode else b" "

    def is_known(labels: Iterable[int]) -> bool:
        text = b"".join(pieces[label] for label in labels)
        return text.endswith(ending) and scorer.word_id(text[: len(text) - len(ending)]) != UNKNOWN_WORD

    samples = sample_units(scorer.vocabulary, 8)
    wrong = sorted((units for units in samples.values() if not any(map(is_known, units))), key=len)
    if wrong:
        example = f"with this one its vocabulary holds {alphabet.decode(wrong[-1][0]).strip()[:40]!r}"
        # A word list may hold a few words that the model lacks, and a rare letter may be in those alone.
        if len(wrong[-1]) > 2 or 2 * len(wrong) > len(samples):
            mode = ", and it is not for --bytes_output_mode" if alphabet.bytes_mode and not scorer.bytes_mode else ""
            raise mismatch(f"{example}, which its language model does not know{mode}")
        log.warning("%s may be for another alphabet: %s, which its language model does not know.", scorer.path, example)
