"""Compiled queries of a memory-mapped KenLM binary, of any of its six types.

The layout is checked against the file's size beforehand, and each index read from the file is checked here, so no
read leaves the mapping and every loop ends. A query that meets damage gives NaN.
"""

from pathlib import Path
from typing import Any, NamedTuple, Tuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..base.jit import entry_compiler, inner
from .kenlm_layout import TRIE, Layout, Section

# For the functions of these files that Python calls.
_SOURCES = (
    *("kenlm_layout.py", "ngram_lookup.py", "vocabulary.py", "unit_scores.py", "beam_step.py"),
    *("label_trees.py", "open_vocabulary.py", "open_scores.py", "open_step.py", "settings.py"),
)
entry = entry_compiler(Path(__file__).with_name(name) for name in _SOURCES)


UNKNOWN_WORD = 0
_MISSING, _DAMAGED = -1, -2
_LONGEST_PROBE = 1 << 20  # Far beyond any run of full slots in a sound table.
_SECTION = np.dtype([(name, np.int64) for name in Section._fields])


class Ngrams(NamedTuple):
    """A KenLM binary in the form that compiled code takes."""

    data: np.ndarray
    sections: np.ndarray  # the vocabulary, then each order
    order: int
    is_trie: bool
    word_bits: int
    probability_bits: int
    backoff_bits: int


def map_ngrams(data: np.ndarray, layout: Layout) -> Ngrams:
    sections = np.array([tuple(section) for section in (layout.vocabulary, *layout.orders)], dtype=_SECTION)
    bits = layout.counts[0].bit_length(), layout.probability_bits, layout.backoff_bits
    return Ngrams(data, sections, len(layout.counts), layout.kind >= TRIE, *bits)


def _load_instruction(typing_context: Any, data: Any, offset: Any) -> Any:
    """The unaligned u64 at a byte offset."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), generate


_load: Any = intrinsic(_load_instruction)


@inner
def _bits(data: np.ndarray, start: int, bit: int, count: int) -> Any:
    return (np.int64(_load(data, start + (bit >> 3))) >> (bit & 7)) & ((1 << count) - 1)


@inner
def _float(bits: int) -> Any:
    return np.float64(np.uint32(bits).view(np.float32))


@inner
def _word_hash(text: np.ndarray, start: int, stop: int) -> Any:
    """MurmurHash64A, with seed 0, of the bytes text[start:stop]."""
    factor, shift = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)
    value = np.uint64(stop - start) * factor
    while stop - start >= 8:
        block = _load(text, start) * factor
        value = (value ^ (block ^ (block >> shift)) * factor) * factor
        start += 8
    if start < stop:
        for index in range(start, stop):
            value ^= np.uint64(text[index]) << np.uint64(8 * (index - start))
        value *= factor
    value = (value ^ (value >> shift)) * factor
    return value ^ (value >> shift)


@inner
def _probe(data: np.ndarray, table: Any, key: Any) -> int:
    """The slot of a hash table that holds `key`."""
    slot = int(np.int64(key % np.uint64(table.entries)))
    for _ in range(table.entries if table.entries < _LONGEST_PROBE else _LONGEST_PROBE):
        found = _load(data, table.start + slot * table.width)
        if found == key:
            return slot
        if not found:
            return _MISSING
        slot = slot + 1 if slot + 1 < table.entries else 0
    return _DAMAGED


@entry
def find_word(ngrams: Ngrams, text: np.ndarray, start: int, stop: int) -> int:
    """The id of the word text[start:stop]: UNKNOWN_WORD if the model lacks it, and negative if it is damaged."""
    data, table, key = ngrams.data, ngrams.sections[0], _word_hash(text, start, stop)
    if not ngrams.is_trie:
        slot = _probe(data, table, key)
        if slot < 0:
            return UNKNOWN_WORD if slot == _MISSING else _DAMAGED
        word = _bits(data, table.start + slot * table.width, 64, 32)
        return word if word < ngrams.sections[1].entries else _DAMAGED
    low, high = 0, table.entries
    while low < high:
        middle = (low + high) >> 1
        found = _load(data, table.start + 8 * middle)
        if found == key:
            return middle + 1
        low, high = (middle + 1, high) if found < key else (low, middle)
    return UNKNOWN_WORD


@inner
def _first_child(ngrams: Ngrams, order: int, index: int) -> Any:
    data, section = ngrams.data, ngrams.sections[order]
    if order == 1:
        return np.int64(_load(data, section.start + 16 * index + 8))
    low, high = 0, section.pointer_entries
    while high - low > 1:
        middle = (low + high) >> 1
        below = np.int64(_load(data, section.pointer_array + 8 * middle)) <= index
        low, high = (middle, high) if below else (low, middle)
    bit = (index + 1) * section.width - section.pointer_bits
    return (low << section.pointer_bits) + _bits(data, section.start, bit, section.pointer_bits)


@inner
def _find_child(ngrams: Ngrams, order: int, index: int, word: int) -> int:
    """The record, one order up, that puts `word` before the trie's record `index`."""
    children = ngrams.sections[order + 1]
    low, high = _first_child(ngrams, order, index), _first_child(ngrams, order, index + 1)
    if not 0 <= low <= high <= children.entries:
        return _DAMAGED
    while low < high:
        middle = (low + high) >> 1
        found = _bits(ngrams.data, children.start, middle * children.width, ngrams.word_bits)
        if found == word:
            return middle
        low, high = (middle + 1, high) if found < word else (low, middle)
    return _MISSING


@inner
def _values(ngrams: Ngrams, order: int, index: int) -> Tuple[float, float]:
    """An entry's log10 probability and backoff. The probability's sign bit is a flag, or is not stored."""
    data, section, longest = ngrams.data, ngrams.sections[order], order == ngrams.order
    start, backoff = section.start, np.int64(0)
    if order == 1 or not ngrams.is_trie:
        # The last table ends the file: read its values from the end of the key, to stay inside.
        start += index * section.width + (0 if order == 1 else 4 if longest else 8)
        both = np.int64(_load(data, start))
        probability, backoff = (both >> 32, backoff) if longest else (both, both >> 32)
    elif ngrams.probability_bits:
        bit = index * section.width + ngrams.word_bits
        if not longest:
            choice = (1 << ngrams.probability_bits) + _bits(data, start, bit, ngrams.backoff_bits)
            backoff = np.int64(_load(data, section.bins + 4 * choice))
            bit += ngrams.backoff_bits
        probability = np.int64(_load(data, section.bins + 4 * _bits(data, start, bit, ngrams.probability_bits)))
    else:
        bit = index * section.width + ngrams.word_bits
        probability = _bits(data, start, bit, 31)
        if not longest:
            backoff = _bits(data, start, bit + 31, 32)
    return _float(probability | 0x80000000), _float(backoff)


@inner
def ngram_log10(ngrams: Ngrams, words: np.ndarray, length: int) -> float:
    """log10 P(words[0] | words[1:length]), for word ids given newest first."""
    result, matched = 0.0, 0
    # The first walk finds the longest stored n-gram; the second adds the backoffs of the contexts that it left out.
    for first in range(2):
        index, key = int(np.int64(0)), np.uint64(0)  # a literal would have the callees compiled twice
        for order in range(1, length - first + 1):
            word = np.int64(words[first + order - 1])
            if order == 1:
                index, key = int(word), np.uint64(word)
            elif ngrams.is_trie:
                index = _find_child(ngrams, order - 1, index, word)
            else:
                key = key * np.uint64(8978948897894561157) ^ np.uint64(word + 1) * np.uint64(17894857484156487943)
                index = _probe(ngrams.data, ngrams.sections[order], key)
            if index == _DAMAGED:
                return np.nan
            if index == _MISSING:
                break
            probability, backoff = _values(ngrams, order, index)
            if first == 0:
                result, matched = probability, order
            elif order >= matched:
                result += backoff
        if matched == length:
            break
    return result


# For Python. Compiled callers take the inner functions, and so compile no way in from Python.
word_hash, log10_probability = entry(_word_hash.py_func), entry(ngram_log10.py_func)


@entry
def is_sound(ngrams: Ngrams) -> bool:
    """Read the whole model, and say whether KenLM, which checks nothing, can query it safely."""
    data = ngrams.data
    for order in range(ngrams.order + 1):
        section, free_slots, previous = ngrams.sections[order], 0, 0
        hashed = not ngrams.is_trie and order != 1
        for index in range(section.entries):
            start = section.start + index * section.width
            if hashed and not _load(data, start):
                free_slots += 1
            elif order:
                probability, backoff = _values(ngrams, order, index)
                if not (probability <= 0 and backoff < 1e6):
                    return False
            elif hashed and _bits(data, start, 64, 32) >= ngrams.sections[1].entries:
                return False
        if hashed and not free_slots:
            return False
        if ngrams.is_trie and 0 < order < ngrams.order:
            for index in range(section.pointer_entries):
                first = np.int64(_load(data, section.pointer_array + 8 * index))
                if not previous <= first <= (section.entries + 1 if index else 0):
                    return False
                previous = int(first)
            previous = 0
            for index in range(section.entries + 1):
                child = _first_child(ngrams, order, index)
                if not previous <= child <= ngrams.sections[order + 1].entries:
                    return False
                previous = child
    return True
