"""Where each section of a KenLM binary lies. The file stores no offsets: all follow from the counts in its header."""

import struct
from dataclasses import dataclass
from typing import List, NamedTuple, Sequence, Tuple

import numpy as np

SIGNATURE = b"mmap lm http://kheafield.com/code"
MAGIC = SIGNATURE + b" format version 5\n\0\0\0\0\0" + struct.pack("<3f3IQ", 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1)
PARAMETERS = struct.Struct("<B3xfIB3xI")  # order, probing multiplier, type, word strings follow, search version
WORD_STRINGS_FLAG = 100
MAX_ORDER = 6
TYPES = ("probing", "probing with rest costs", "trie", "quantised trie", "array trie", "quantised array trie")
TRIE = TYPES.index("trie")


class Truncated(Exception):
    """The file ends before a section does."""


class Damaged(Exception):
    """The file's contents contradict its format."""


class Section(NamedTuple):
    """The n-grams of one order. Offsets are in bytes from the start of the file."""

    start: int
    entries: int  # slots of a hash table, or records of a trie
    width: int  # of an entry: bytes for unigrams and hash tables, bits for a trie's records
    pointer_bits: int = 0  # the low bits of a child pointer, kept in the record
    pointer_array: int = 0  # for each value of the high bits, the first record that has it
    pointer_entries: int = 0
    bins: int = 0  # the quantiser's probabilities, followed by its backoffs


@dataclass(frozen=True)
class Layout:
    """The type, the counts and the sections of a KenLM binary."""

    kind: int  # an index into TYPES
    counts: Tuple[int, ...]
    has_word_strings: bool
    vocabulary: Section
    orders: Tuple[Section, ...]
    probability_bits: int  # 0 unless quantised
    backoff_bits: int
    end: int
    word_count: int = 0  # without <unk>; a model that listed <UNK> too has one fewer than its count suggests


def header(counts: Sequence[int]) -> bytes:
    """The header of a plain trie without word strings."""
    fields = MAGIC + PARAMETERS.pack(len(counts), 1.5, TRIE, 0, 1) + struct.pack(f"<{len(counts)}Q", *counts)
    return fields + bytes(-len(fields) % 8)


def take(data: np.ndarray, start: int, length: int) -> bytes:
    """Bytes of a mapped file, which must all be there."""
    if start + length > len(data):
        raise Truncated(start + length)
    return data[start : start + length].tobytes()


def read_layout(data: np.ndarray) -> Layout:
    """Lay out the KenLM binary at the start of `data`, and check that all of it is there."""
    if take(data, 0, len(MAGIC)) != MAGIC:
        raise Damaged("its KenLM header is not format version 5 from a little-endian machine, or was never finished")
    order, multiplier, kind, strings, version = PARAMETERS.unpack(take(data, len(MAGIC), PARAMETERS.size))
    if not (2 <= order <= MAX_ORDER and kind < len(TYPES) and 1 <= multiplier < 1e6 and version == (kind >= TRIE)):
        raise Damaged(f"its header gives order {order} and type {kind}; orders 2 to 6 and types 0 to 5 are readable")
    start = len(MAGIC) + PARAMETERS.size
    counts = struct.unpack(f"<{order}Q", take(data, start, 8 * order))
    if not 2 <= counts[0] < 2**31 or max(counts) >= 2**48:
        raise Damaged("its n-gram counts are impossible")
    start += 8 * order + 4
    bits = (0, 0)
    if kind < TRIE:
        table_version, next_id = struct.unpack("<II", take(data, start, 8))
        word_count = next_id - 1
        if table_version:
            raise Damaged("its word table's header is not valid")
        vocabulary, orders, end = _hash_tables(counts, multiplier, 12 if kind else 8, start)
    else:
        word_count = _sorted_word_count(data, counts[0], start)
        vocabulary = Section(start + 8, word_count, 8)
        start += 8 + 8 * counts[0]
        if kind % 2:
            version, probability_bits, backoff_bits = take(data, start, 3)
            bits = (probability_bits, backoff_bits)
            if version != 2 or not (min(bits) >= 1 and max(bits) <= 25):
                raise Damaged("its quantiser's header is not valid")
        orders, end = _trie(data, counts, bits, kind >= 4, start)
    take(data, end, 0)
    return Layout(kind, counts, bool(strings), vocabulary, tuple(orders), bits[0], bits[1], end, word_count)


def _sorted_word_count(data: np.ndarray, unigrams: int, start: int) -> int:
    """KenLM counts <unk> and <UNK> as two unigrams but stores the hash of neither, and leaves their slots empty."""
    count = int.from_bytes(take(data, start, 8), "little")
    if not 0 < count < unigrams or (count < unigrams - 1 and any(take(data, start + 8 + 8 * count, 8))):
        raise Damaged("its word table's header is not valid")
    return count


def _hash_tables(
    counts: Sequence[int], multiplier: float, value_bytes: int, start: int
) -> Tuple[Section, List[Section], int]:
    slots = [max(count + 1, int(np.float32(multiplier) * np.float32(count))) for count in counts]
    shapes = [
        (slots[0], 12),
        (counts[0] + 1, value_bytes),
        *((n, 8 + value_bytes) for n in slots[1:-1]),
        (slots[-1], 12),
    ]
    sections = []
    start += 8
    for entries, width in shapes:
        sections.append(Section(start, entries, width))
        start += entries * width
    return sections[0], sections[1:], start


def _trie(
    data: np.ndarray, counts: Sequence[int], bits: Tuple[int, int], has_arrays: bool, start: int
) -> Tuple[List[Section], int]:
    bins, bins_bytes = 0, 0
    if bits[0]:
        bins, bins_bytes = start + 8, 4 * (2 ** bits[0] + 2 ** bits[1])
        start = bins + bins_bytes * (len(counts) - 2) + 4 * 2 ** bits[0]
    sections = [Section(start, counts[0], 16)]
    start += 16 * (counts[0] + 2)
    most_high_bits = 0
    if has_arrays and len(counts) > 2:
        version, most_high_bits = take(data, start, 2)
        if version != 0:
            raise Damaged("its pointer array's header is not valid")
    for count, children in zip(counts[1:], [*counts[2:], None]):
        width = counts[0].bit_length() + (bits[0] or 31)
        low_bits = array = entries = 0
        if children is not None:
            low_bits = children.bit_length()
            if has_arrays:
                low_bits -= _high_bits(count, children, most_high_bits)
                array, entries = start + -start % 8 + 8, (children >> low_bits) + 1
                start += 8 * (entries + 1) + 7
            width += (bits[1] or 32) + low_bits
        sections.append(Section(start, count, width, low_bits, array, entries, bins))
        start += ((count + 1) * width + 7) // 8 + 8
        bins += bins_bytes
    return sections, start


def _high_bits(count: int, children: int, most: int) -> int:
    """How many bits of each pointer KenLM moves to the array: as many as make the file smallest."""
    total = children.bit_length()
    return min(range(min(total, most) + 1), key=lambda high: 64 * (children >> (total - high)) - (count + 1) * high)
