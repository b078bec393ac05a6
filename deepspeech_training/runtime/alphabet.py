"""The labels that a model can output, and the file that lists them."""

import logging
import re
import struct
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, Iterable, List, Tuple

from .base.errors import UserError
from .base.files import read_text
from .spelling import Speller

log = logging.getLogger(__name__)

MAX_LABELS = 65535  # Exports store the count in 16 bits.
MAX_LABEL_LENGTH = 32
MAX_FILE_BYTES = 4 << 20
_LAYOUT = re.compile(r"\s+", re.ASCII)  # Bytes spell the other kinds of space, which some scripts need.


@dataclass(frozen=True)
class Alphabet:
    """Labels in output order. In bytes mode they are chr(1) to chr(255), each standing for that byte."""

    labels: Tuple[str, ...]
    bytes_mode: bool = False
    _speller: Speller = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))
        object.__setattr__(self, "_speller", Speller(self.labels))

    def __reduce__(self) -> tuple:
        return Alphabet, (self.labels, self.bytes_mode)

    @classmethod
    def english(cls) -> "Alphabet":
        return read_alphabet(str(Path(__file__).with_name("english_alphabet.txt")))

    @classmethod
    def utf8_bytes(cls) -> "Alphabet":
        return cls(tuple(map(chr, range(1, 256))), bytes_mode=True)

    @property
    def size(self) -> int:
        """The number of labels, which is also the index of the CTC blank."""
        return len(self.labels)

    @property
    def description(self) -> str:
        return "UTF-8 bytes" if self.bytes_mode else f"{self.size} labels"

    def encode(self, text: str) -> List[int]:
        """Label indices, longest label first. Raises UserError if the alphabet cannot spell the text."""
        unknown = self.unknown_characters(text)
        if unknown:
            raise UserError(f"The alphabet has no {describe_character(unknown[0])}, which is in {text!r}.")
        if self.bytes_mode:
            return [byte - 1 for byte in text.encode("utf-8")]
        return self._speller.indices(text)

    def decode(self, indices: Iterable[int]) -> str:
        text = "".join(self.labels[index] for index in indices)
        return text.encode("latin-1").decode("utf-8", "replace") if self.bytes_mode else text

    def normalize(self, text: str) -> str:
        """Collapse white space, and match what the labels do not spell to their letter case and Unicode form."""
        if not self.bytes_mode:
            return self._speller.normalize(text)
        return _LAYOUT.sub(" ", text).strip(" ")

    def pieces(self, text: str) -> List[Tuple[str, bool]]:
        """The text cut into labels (characters, in bytes mode) and what is left over, each with whether it is spelt."""
        if self.bytes_mode:
            return [(character, character != "\0") for character in text]
        return [(piece, self._speller.is_label(piece)) for piece in self._speller.pieces(text)]

    def unknown_characters(self, text: str) -> str:
        """The characters of the text that no label covers, in order and with repeats."""
        return "\0" * text.count("\0") if self.bytes_mode else self._speller.unknown(text)

    def drop_unknown(self, text: str) -> str:
        """The normalised text without the characters that no label covers."""
        return self.normalize(text.replace("\0", "") if self.bytes_mode else self._speller.known(text))

    def serialize(self) -> bytes:
        """The binary form that exported models carry."""
        encoded = [label.encode("latin-1" if self.bytes_mode else "utf-8") for label in self.labels]
        entries = (struct.pack("<HH", index, len(label)) + label for index, label in enumerate(encoded))
        return struct.pack("<H", self.size) + b"".join(entries)

    def to_text(self) -> str:
        """The content of an alphabet.txt."""
        if self.bytes_mode:
            return "# Bytes mode has no alphabet file: its labels are the bytes 1 to 255.\n"
        heading = "# One label to a line. A line that holds one space separates words; \\# stands for the label #.\n"
        return heading + "".join("\\#\n" if label == "#" else f"{label}\n" for label in self.labels)


def describe_character(character: str) -> str:
    """A character in a form that shows what it is even when it is invisible or looks like another."""
    return f"{character!r} (U+{ord(character):04X} {unicodedata.name(character, 'unnamed')})"


def read_alphabet(path: str) -> Alphabet:
    return parse_alphabet(read_text(path, "an alphabet", MAX_FILE_BYTES), path)


def parse_alphabet(text: str, path: str) -> Alphabet:
    """Read the text of an alphabet file; `path` names it in messages."""
    labels: List[str] = []
    first_lines: Dict[str, int] = {}
    repeats: List[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line or line.startswith("#"):
            continue
        label = "#" if line == "\\#" else line
        _check_label(label, f"{path}:{number}")
        if first_lines.setdefault(label, number) != number:
            repeats.append(f"{path}:{number} repeats the label {label!r} of line {first_lines[label]}.")
        labels.append(label)
        if len(labels) > MAX_LABELS:
            raise UserError(f"{path} has over {MAX_LABELS} labels, the most that a model can hold.")
    if not labels:
        raise UserError(f"{path} has no labels. Write one to a line, or generate it with `check --write_alphabet`.")
    if repeats:
        # Dropping a repeat would shift the outputs of a model that was trained with it.
        log.warning(
            "%s\nEach repeat takes an output that is never trained. Remove it, unless a checkpoint was made with it.",
            "\n".join(repeats[:5]),
        )
    if " " not in first_lines:
        log.warning(
            "%s has no space label, so the model cannot separate words. If the language uses spaces, add a line "
            "that holds one space; editors that trim trailing white space remove it.",
            path,
        )
    return Alphabet(tuple(labels))


def _check_label(label: str, place: str) -> None:
    if len(label) > MAX_LABEL_LENGTH:
        raise UserError(
            f"{place} has {len(label)} characters; a label has at most {MAX_LABEL_LENGTH}. "
            "Write one label to a line, and start comments with #."
        )
    if len(label) > 1 and any(character.isspace() for character in label):
        raise UserError(
            f"{place}: the label {label!r} has white space in it. Write one label to a line with nothing around it, "
            "the word separator as exactly one space, and comments after #."
        )
