"""What importers and scoring scripts take from DeepSpeech's module of this name."""

import os
from typing import Any, Hashable, Iterable, List, Sequence, Union

from rapidfuzz.distance import Levenshtein

from deepspeech_training.runtime.alphabet import describe_character, read_alphabet
from deepspeech_training.util.replacements import explain_old_names

__getattr__ = explain_old_names(__name__)


class Alphabet:
    """An alphabet file, with the methods of DeepSpeech 0.7's class and of ds_ctcdecoder's, which replaced it.

    Like them it reads text one character at a time, exactly as written.
    """

    def __init__(self, config_file: Union[str, "os.PathLike[str]"]) -> None:
        self._config_file = config_file
        self._alphabet = read_alphabet(os.fspath(config_file))
        self._indices = {label: index for index, label in enumerate(self._alphabet.labels)}

    def has_char(self, char: str) -> bool:
        return char in self._indices

    def encode(self, string: str) -> List[int]:
        """Raises KeyError if the alphabet cannot spell the text, which is how importers test for that."""
        for character in string:
            if character not in self._indices:
                raise KeyError(f"{self._config_file} has no {describe_character(character)}")
        return [self._indices[character] for character in string]

    def decode(self, labels: Iterable[int]) -> str:
        return self._alphabet.decode(labels)

    def serialize(self) -> bytes:
        return self._alphabet.serialize()

    def size(self) -> int:
        return self._alphabet.size

    def config_file(self) -> Union[str, "os.PathLike[str]"]:
        return self._config_file

    def CanEncode(self, string: str) -> bool:
        return all(map(self.has_char, string))

    CanEncodeSingle = has_char
    Encode = encode
    Decode = decode
    GetSize = size


def text_to_char_array(transcript: str, alphabet: Any, context: str = "") -> List[int]:
    """The labels of a transcript, in this module's alphabet or ds_ctcdecoder's. `context` names it in a ValueError."""
    unknown = [character for character in transcript if not alphabet.CanEncodeSingle(character)]
    if unknown or not transcript:
        fault = f"the alphabet has no {describe_character(unknown[0])}" if unknown else "it is empty"
        raise ValueError(f"Cannot use the transcript {transcript!r}{f' of {context}' if context else ''}: {fault}.")
    labels: List[int] = alphabet.Encode(transcript)
    return labels


def levenshtein(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    """The edit distance between two strings, or two lists of words."""
    return int(Levenshtein.distance(a, b))
