"""Adding sentences and words to a KenLM trie whose text is not at hand.

The additions get a small model of their own. Each of its n-grams is interpolated with the trie's probability, and is
stored if that is higher. Every other record is copied as it is, so the rest of the language keeps its scores, nothing
is quantised twice, and the trie is never unpacked whole. The distributions then sum to a little more than 1.

KenLM numbers words in the order of their hashes, so new words change the ids of the others, but not their order.
"""

import logging
import struct
from typing import IO, List, NamedTuple, Optional

import numpy as np

from deepspeech_training.runtime.decoding.kenlm_layout import MAGIC, PARAMETERS, WORD_STRINGS_FLAG, Layout, read_layout
from deepspeech_training.scorers.corpus import TextCorpus, list_model
from deepspeech_training.scorers.kneser_ney import estimate
from deepspeech_training.scorers.mixing import mix
from deepspeech_training.scorers.ngram_model import START, UNKNOWN, Level, NgramModel, context_indices, hash_of
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.trie_records import RECORDS_AT_ONCE, Records, pack

log = logging.getLogger(__name__)

_WORDS_OF_THE_TRIE = 20_000  # It weighs as much as a text of this length, and never less than the additions.
_NEVER = -30.0  # log10 of the trie's probability of a word that it lacks


class _Places(NamedTuple):
    """Where the additions' n-grams of one order are in the trie, or else the record before which they belong."""

    records: np.ndarray
    is_stored: np.ndarray

    @property
    def merged(self) -> np.ndarray:
        """Their records in the new trie."""
        return self.records + np.cumsum(~self.is_stored) - ~self.is_stored

    @property
    def inserted(self) -> np.ndarray:
        return self.merged[~self.is_stored]


class Extension:
    """A trie with additions, which is merged as it is written."""

    def __init__(self, data: np.ndarray, layout: Layout, corpus: TextCorpus, settings: ScorerSettings) -> None:
        self._data, self._layout, self._size = data, layout, len(corpus.words)
        order = len(layout.counts)
        self._old = [Records(data, layout, number) for number in range(1, order + 1)]
        models = [estimate(corpus.words, text, order, settings.prune, quiet=True) for text in corpus.texts]
        models += [list_model(corpus.words, counts) for counts in corpus.lists]
        self._keys = [level.keys for level in models[0].levels]
        self._keys += [np.zeros(0, np.int64)] * (order - len(self._keys))

        old_hashes = np.frombuffer(data, "<u8", layout.word_count, layout.vocabulary.start)
        hashes = np.array(list(map(hash_of, corpus.words[1:])), np.uint64)
        self._hashes = np.union1d(old_hashes, hashes)
        unigrams = np.append(0, np.searchsorted(old_hashes, hashes) + 1), np.append(True, np.isin(hashes, old_hashes))
        self._places = [_Places(*unigrams)]
        for depth in range(1, order):
            self._places.append(self._find(depth))
        self.counts = [count + len(places.inserted) for count, places in zip(layout.counts, self._places)]
        self._new_ids = np.delete(np.arange(self.counts[0] + 1), self._places[0].inserted)

        lengths = np.array([*map(len, corpus.texts), *map(np.count_nonzero, corpus.lists)])
        share = settings.added_share or min(lengths.sum() / (lengths.sum() + _WORDS_OF_THE_TRIE), 0.5)
        known = self._as_known(corpus)
        mixed = mix([known, *models], [1 - share, *(share * lengths / lengths.sum())])
        self._logs = [np.maximum(old.probabilities, new.probabilities) for old, new in zip(known.levels, mixed.levels)]
        for word in START, UNKNOWN:
            index = corpus.words.index(word)
            self._logs[0][index] = self._old[0].log10("probability", self._places[0].records[[index]])[0]
        amounts = self.counts[0] - layout.counts[0], sum(self.counts[1:]) - sum(layout.counts[1:])
        log.info("Adding %d words and %d longer n-grams, with an --added_share of %.2g.", *amounts, share)

    def _find(self, depth: int) -> _Places:
        suffixes, oldest = np.divmod(self._keys[depth], self._size)
        parents, words = (_Places(*(part[at] for part in self._places[of])) for of, at in ((-1, suffixes), (0, oldest)))
        low, high = (self._old[depth - 1].read("pointer", parents.records + step) for step in (0, parents.is_stored))
        records = self._old[depth].search(words.records, low, high)
        is_same_word = words.is_stored & (self._old[depth].read("word", records) == words.records)
        return _Places(records, (records < high) & is_same_word)

    def _as_known(self, corpus: TextCorpus) -> NgramModel:
        """The trie's own probability of each n-gram of the additions."""
        levels: List[Level] = []
        contexts = np.zeros(self._size, np.int64)
        for keys, old, (records, is_stored) in zip(self._keys, self._old, self._places):
            backed_off = np.full(len(keys), _NEVER)
            if levels:
                contexts = context_indices(keys, levels[-1].keys, contexts, self._size)
                backed_off = levels[-1].probabilities[keys // self._size] + levels[-1].backoffs[contexts]
            logs = np.where(is_stored, old.log10("probability", records), backed_off)
            if not levels:
                logs[corpus.words.index(START)] = 0  # as in our own models, where KenLM's may have -99
            levels.append(Level(keys, logs, np.where(is_stored, old.log10("backoff", records), 0)))
        return NgramModel(corpus.words, levels)

    def unigram_logs(self) -> np.ndarray:
        """By the ids of the new trie."""
        logs = np.zeros(self.counts[0] + 1)
        logs[self._new_ids] = self._old[0].log10("probability", np.arange(len(self._new_ids)))
        logs[self._places[0].merged] = self._logs[0]
        return logs

    def word_id(self, word: str) -> int:
        return int(np.searchsorted(self._hashes, np.uint64(hash_of(word)))) + 1

    def write(self, file: IO[bytes]) -> None:
        """A trie of the same type, with the same bins, and without word strings."""
        data, layout, counts = self._data, self._layout, self.counts
        head = bytearray(data[: len(MAGIC) + PARAMETERS.size].data) + struct.pack(f"<{len(counts)}Q4x", *counts)
        head[WORD_STRINGS_FLAG] = 0
        head += struct.pack("<Q", len(self._hashes)) + self._hashes.tobytes().ljust(8 * counts[0], b"\0")
        head += data[layout.vocabulary.start + 8 * layout.counts[0] : layout.orders[0].start].data  # the quantiser
        file.write(head)
        # The layout follows from the head, and from the first bytes after the unigrams. No other page is ever touched.
        array_head = data[layout.orders[0].start + 16 * (layout.counts[0] + 2) :][:2]
        outline = np.zeros(len(head) + 2 * len(data) + 32 * (sum(counts) - sum(layout.counts)), np.uint8)
        outline[: len(head)] = np.frombuffer(head, np.uint8)
        outline[len(head) + 16 * (counts[0] + 2) :][:2] = array_head
        new_layout = read_layout(outline)
        for depth, section in enumerate(new_layout.orders):
            if section.pointer_entries:
                file.write(array_head.tobytes().ljust(section.start - file.tell(), b"\0"))
            self._write_records(depth, Records(outline, new_layout, depth + 1), file)
            file.write(bytes(8 if depth else 16))

    def _write_records(self, depth: int, new: Records, file: IO[bytes]) -> None:
        old, places, section = self._old[depth], self._places[depth], new.section
        merged, inserted = places.merged, places.inserted
        changes = {
            "word": self._places[0].merged[self._keys[depth] % self._size],
            "probability": old.probability_codes(self._logs[depth]),
            "backoff": old.context_backoffs(old.read("backoff", places.records), places.is_stored),
        }
        new_childrens_parents: Optional[np.ndarray] = None
        if old.has_children:
            new_childrens_parents = merged[self._keys[depth + 1][~self._places[depth + 1].is_stored] // self._size]
        high_counts = np.zeros(section.pointer_entries, np.int64)
        for start in range(0, section.entries + 1, RECORDS_AT_ONCE):  # One more record closes the last range.
            records = np.arange(start, min(start + RECORDS_AT_ONCE, section.entries + 1))
            sources = records - np.searchsorted(inserted, records)
            columns = {field: old.read(field, sources) for field in old.bits}
            columns["word"] = self._new_ids.take(columns["word"], mode="clip")
            changed = slice(*np.searchsorted(merged, [start, start + RECORDS_AT_ONCE]))
            for field, codes in changes.items():
                columns[field][merged[changed] - start] = codes[changed]
            if new_childrens_parents is not None:
                columns["pointer"] += np.searchsorted(new_childrens_parents, records)
            if section.pointer_entries:
                high_counts += np.bincount(columns["pointer"] >> section.pointer_bits, minlength=len(high_counts))
            file.write(pack(((columns[field], bits) for field, bits in new.bits.items()), len(records), new.width))
        if section.pointer_entries:
            end = file.tell()
            file.seek(section.pointer_array)
            file.write((np.cumsum(high_counts) - high_counts).astype("<u8").tobytes())
            file.seek(end)
