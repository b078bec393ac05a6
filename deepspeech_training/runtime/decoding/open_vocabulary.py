"""The section that makes a scorer open. It follows the vocabulary, where the DeepSpeech clients stop reading.

After a header and its checksum come the tables, in the order of `Tables`. Each part begins at a multiple of 16.
"""

import struct
import zlib
from dataclasses import dataclass
from typing import Iterator, NamedTuple, Optional

import numpy as np

from .kenlm_layout import Damaged, take
from .label_trees import LABEL_NGRAM, PREFIX, check_label_model, check_prefixes
from .settings import LARGEST_WEIGHT, OpenWeights

_MAGIC, _VERSION = b"OPEN VOCABULARY\0", 1
# The magic, the version, whether it is in use, the unknown share, the weights, the tables' lengths and their checksum.
_HEADER = struct.Struct("<16sI?3xd7d6QI")
_CHECKSUM = struct.Struct("<I")
_HEADER_BYTES = _HEADER.size + _CHECKSUM.size


class Tables(NamedTuple):
    """What the search needs, besides the n-grams, to score any sequence of labels."""

    prefixes: np.ndarray  # the vocabulary, with each unit's id and unigram probability
    spelling: np.ndarray  # a label model of the vocabulary's units, each counted once
    text: np.ndarray  # a label model of running text
    endings: np.ndarray  # Last labels plus one, newest first, and 0 before a word. Each node has its own share as mass.
    ending_model: np.ndarray  # a model of running text whose labels are the nodes of `endings`
    rarities: np.ndarray  # for each label, -ln of its frequency, less the mean of that over the text


TABLE_TYPES = (PREFIX, LABEL_NGRAM, LABEL_NGRAM, PREFIX, LABEL_NGRAM, np.dtype("<f4"))


@dataclass(frozen=True, eq=False)
class OpenVocabulary:
    """The models and the weights with which the built-in search outputs words that the n-grams lack."""

    tables: Tables
    unknown_share: float  # of running words, as estimated when it was built
    weights: OpenWeights
    in_use: bool = True  # False once `tune` has found that the closed vocabulary does better
    offset: int = 0  # of its header in the file that it was read from

    @property
    def label_count(self) -> int:
        return len(self.tables.rarities)

    def header(self) -> bytes:
        lengths, checksum = map(len, self.tables), _checksum(self.tables)
        fields = _HEADER.pack(_MAGIC, _VERSION, self.in_use, self.unknown_share, *self.weights, *lengths, checksum)
        return fields + _CHECKSUM.pack(zlib.crc32(fields))

    def serialized(self, offset: int) -> Iterator[bytes]:
        """Its bytes, piece by piece, for a place at `offset` in a file."""
        for index in range(len(self.tables) + 1):
            padding = bytes(-offset % 16)
            part = self.tables[index - 1].tobytes() if index else self.header()
            yield from (padding, part)
            offset += len(padding) + len(part)


def _checksum(tables: Tables) -> int:
    checksum = 0
    for table in tables:
        checksum = zlib.crc32(table.view(np.uint8).data, checksum)
    return checksum


def read_open_vocabulary(data: np.ndarray, offset: int, word_count: int) -> Optional[OpenVocabulary]:
    """Map and check the section after a vocabulary that ends at `offset`. A closed scorer has none."""
    start = offset + -offset % 16
    magic = data[start : start + len(_MAGIC)].tobytes()
    # Half of the magic is enough, so that damage there is not taken for a closed scorer.
    if not magic or 2 * sum(found == wanted for found, wanted in zip(magic, _MAGIC)) < len(magic):
        return None
    header = take(data, start, _HEADER_BYTES)
    _, version, in_use, share, *numbers, checksum = _HEADER.unpack_from(header)
    if magic == _MAGIC and version != _VERSION:
        raise Damaged(f"its open vocabulary has format {version}, and this release reads {_VERSION}")
    weights, lengths = OpenWeights(*numbers[: -len(TABLE_TYPES)]), numbers[-len(TABLE_TYPES) :]
    is_whole = header.endswith(_CHECKSUM.pack(zlib.crc32(header[: _HEADER.size])))
    if not (is_whole and min(lengths) and 0 < share < 1 and all(abs(weight) <= LARGEST_WEIGHT for weight in weights)):
        raise Damaged("its open vocabulary's header is not valid")
    arrays, offset = [], start + _HEADER_BYTES
    for dtype, length in zip(TABLE_TYPES, lengths):
        offset += -offset % 16
        take(data, offset + length * dtype.itemsize, 0)
        arrays.append(np.frombuffer(data, dtype, length, offset))
        offset += length * dtype.itemsize
    tables = Tables(*arrays)
    if _checksum(tables) != checksum or not np.isfinite(tables.rarities).all():
        raise Damaged("its open vocabulary does not match its checksum")
    check_prefixes(tables.prefixes, word_count)
    check_prefixes(tables.endings, 1)
    check_label_model(tables.spelling, len(tables.rarities))
    check_label_model(tables.text, len(tables.rarities))
    check_label_model(tables.ending_model, len(tables.endings) - 1)
    return OpenVocabulary(tables, share, weights, in_use, start)
