"""The packed records of a KenLM trie, read and written a whole column at a time."""

from pathlib import Path
from typing import Dict, Iterable, Tuple

import numpy as np

from deepspeech_training.runtime.base.jit import entry_compiler
from deepspeech_training.runtime.decoding.kenlm_layout import Layout

RECORDS_AT_ONCE = 1 << 16  # A multiple of 8, so that each block is whole bytes.
_SIGN = 1 << 31


@entry_compiler([Path(__file__)])
def _put(packed: np.ndarray, values: np.ndarray, first_bit: int, width: int) -> None:
    for index in range(len(values)):
        bit = first_bit + index * width
        shift = np.uint64(bit & 63)
        packed[bit >> 6] |= values[index] << shift
        packed[(bit >> 6) + 1] |= values[index] >> np.uint64(1) >> (np.uint64(63) - shift)


def pack(columns: Iterable[Tuple[np.ndarray, int]], count: int, width: int) -> bytes:
    """(values, bits) columns as records of `width` bits, lowest bit first. A column that ends early has zeros."""
    packed, first_bit = np.zeros(count * width // 64 + 2, "<u8"), 0
    for values, bits in columns:
        _put(packed, values[:count].astype(np.uint64) & np.uint64(2**bits - 1), first_bit, width)
        first_bit += bits
    return packed.view(np.uint8)[: -(-count * width // 8)].tobytes()


class Records:
    """The n-grams of one order. A code is a value as it is stored: a float's bits, or the number of a bin."""

    def __init__(self, data: np.ndarray, layout: Layout, order: int) -> None:
        self.section = section = layout.orders[order - 1]
        self.has_children = order < len(layout.counts)
        self._unaligned = np.ndarray(len(data) - 7, "<i8", data.data, strides=(1,))
        self._high_bits = np.frombuffer(data, "<i8", section.pointer_entries, section.pointer_array)
        self._bins = None
        values = {"probability": 31, "backoff": 32 * self.has_children}
        if layout.probability_bits and order > 1:
            values = {"backoff": layout.backoff_bits * self.has_children, "probability": layout.probability_bits}
            self._bins = np.frombuffer(data, "<f4", 2**layout.probability_bits + 2 ** values["backoff"], section.bins)
        self.bits: Dict[str, int] = {"word": layout.counts[0].bit_length(), **values, "pointer": section.pointer_bits}
        self.width = section.width
        if order == 1:
            self.bits, self.width = {"word": 0, "probability": 32, "backoff": 32, "pointer": 56}, 8 * section.width
        self._first_bits = dict(zip(self.bits, np.cumsum([0, *self.bits.values()])))

    def read(self, field: str, records: np.ndarray) -> np.ndarray:
        if not self.bits[field]:
            return np.zeros(len(records), np.int64)
        bits = records * self.width + (8 * self.section.start + self._first_bits[field])
        codes = self._unaligned[bits >> 3] >> (bits & 7) & (2 ** self.bits[field] - 1)
        if field == "pointer" and len(self._high_bits):
            codes += np.searchsorted(self._high_bits, records, "right") - 1 << self.bits[field]
        return codes

    def log10(self, field: str, records: np.ndarray) -> np.ndarray:
        """Their probabilities or their backoffs."""
        codes, is_probability = self.read(field, records), field == "probability"
        if self._bins is not None:
            return self._bins[codes + (0 if is_probability else 2 ** self.bits["probability"])]
        return (codes | _SIGN * is_probability).astype("<u4").view("<f4")

    def probability_codes(self, logs: np.ndarray) -> np.ndarray:
        """A quantised one is rounded up, so that it is never less than was asked, unless no bin is that high."""
        if self._bins is None:
            return logs.astype("<f4").view("<u4")
        bins = self._bins[: 2 ** self.bits["probability"]]
        return np.minimum(np.searchsorted(bins, logs.astype("<f4")), len(bins) - 1)

    def context_backoffs(self, codes: np.ndarray, is_stored: np.ndarray) -> np.ndarray:
        """With 0.0 for a missing one, and for -0.0, which tells KenLM that an n-gram is never a context."""
        minus_zero, zero = (_SIGN, 0) if self._bins is None else (0, 1)
        return np.where(is_stored & (codes != minus_zero), codes, zero)

    def search(self, words: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """In each range of siblings, the first record whose word is not below that one."""
        while (low < high).any():
            middle = (low + high) >> 1
            is_below = (self.read("word", middle) < words) & (low < high)
            low, high = np.where(is_below, middle + 1, low), np.where(is_below, high, middle)
        return low
