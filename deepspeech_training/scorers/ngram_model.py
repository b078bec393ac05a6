"""A backoff n-gram model in the order of KenLM's trie, and that trie's binary form."""

from dataclasses import dataclass
from typing import IO, List, NamedTuple, Sequence

import numpy as np

from deepspeech_training.runtime.decoding.kenlm_layout import header
from deepspeech_training.runtime.decoding.ngram_lookup import word_hash
from deepspeech_training.scorers.trie_records import RECORDS_AT_ONCE, pack

UNKNOWN, START, END = SPECIAL_WORDS = ("<unk>", "<s>", "</s>")
CAPITAL_UNKNOWN = "<UNK>"  # KenLM takes it for <unk>
_UNIGRAM = np.dtype([("probability", "<f4"), ("backoff", "<f4"), ("pointer", "<u8")])


class Level(NamedTuple):
    """The n-grams of one order, with log10 values.

    Keys ascend. A unigram's is its word id. Any other's is `suffix * words + oldest word`, where the suffix is the
    index, one level down, of the n-gram without its oldest word.
    """

    keys: np.ndarray
    probabilities: np.ndarray
    backoffs: np.ndarray


@dataclass(frozen=True)
class NgramModel:
    """A language model in memory: its words, and its n-grams order by order."""

    words: Sequence[str]  # by id, as `in_id_order` gives them
    levels: Sequence[Level]


def hash_of(word: str) -> int:
    text = np.frombuffer(bytearray(word, "utf-8"), np.uint8)
    return int(word_hash(text, 0, len(text)))


def in_id_order(words: Sequence[str]) -> List[str]:
    """KenLM numbers <unk> first, and then the other words by their hashes."""
    return [UNKNOWN, *sorted(set(words) - {UNKNOWN}, key=hash_of)]


def context_indices(keys: np.ndarray, lower_keys: np.ndarray, lower_contexts: np.ndarray, size: int) -> np.ndarray:
    """For each n-gram, the index one level down of the n-gram without its newest word. A unigram's is 0."""
    suffixes, oldest = np.divmod(keys, size)
    return np.searchsorted(lower_keys, lower_contexts[suffixes] * size + oldest)


def write_trie(model: NgramModel, file: IO[bytes]) -> None:
    """Write a KenLM binary of the plain trie type, without word strings."""
    size, levels = len(model.words), model.levels
    file.write(header([len(level.keys) for level in levels]))
    file.write(np.array([size - 1, *map(hash_of, model.words[1:]), 0], "<u8").tobytes())

    def pointers(order: int) -> np.ndarray:
        return np.searchsorted(levels[order].keys, np.arange(len(levels[order - 1].keys) + 1) * size)

    unigrams = np.zeros(size + 2, _UNIGRAM)
    unigrams["probability"][:size], unigrams["backoff"][:size] = levels[0].probabilities, levels[0].backoffs + 0.0
    unigrams["pointer"][:-1] = pointers(1)
    file.write(unigrams.tobytes())
    for order, level in enumerate(levels[1:], 2):
        fields = [(level.keys % size, size.bit_length()), (level.probabilities.astype("<f4").view("<u4"), 31)]
        if order < len(levels):
            # Adding 0 turns -0.0, which would tell KenLM that the n-gram is never a context, into 0.0.
            fields.append(((level.backoffs.astype("<f4") + 0.0).view("<u4"), 32))
            fields.append((pointers(order), len(levels[order].keys).bit_length()))
        count, width = len(level.keys) + 1, sum(bits for _, bits in fields)
        for start in range(0, count, RECORDS_AT_ONCE):
            block = ((values[start:], bits) for values, bits in fields)
            file.write(pack(block, min(RECORDS_AT_ONCE, count - start), width))
        file.write(bytes(8))
