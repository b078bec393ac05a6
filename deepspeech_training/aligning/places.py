"""Where in a text a stretch of speech may be, by short runs of labels that it shares with the greedy hypothesis."""

import math
from typing import List, NamedTuple

import numpy as np

# A run is as long as it takes to tell that many places apart, or every place of a longer text.
_FEWEST_PLACES = 1 << 13
_LONGEST_RUN = 12
_MOST_HITS = 32  # of one run, so that the work does not grow with the text
_BIN = 32  # labels by which a hypothesis may drift from its text, through those that the model drops or adds
_GUESSES = 3
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Hits(NamedTuple):
    """Runs that a hypothesis shares with the text. An offset is the place in the text less that in the hypothesis."""

    offsets: np.ndarray
    weights: np.ndarray


def surprisals(labels: np.ndarray) -> np.ndarray:
    """For each label of a text, the negative log of its share of that text."""
    return -np.log(np.bincount(labels)[labels] / len(labels))


def _run_keys(labels: np.ndarray, length: int) -> np.ndarray:
    keys = np.zeros(max(0, len(labels) - length + 1), np.uint64)
    for shift in range(length):
        keys = keys * _HASH_FACTOR + labels[shift : shift + len(keys)].astype(np.uint64)
    return keys


class TextIndex:
    """The places of every run of labels in a text. Runs are short where labels are many, as in Chinese."""

    def __init__(self, labels: np.ndarray) -> None:
        chance_match = float(np.square(np.bincount(labels) / len(labels)).sum())
        needed = math.log(max(len(labels), _FEWEST_PLACES)) / max(-math.log(chance_match), 1e-9)
        self.run_length = min(math.ceil(needed), _LONGEST_RUN, len(labels))
        keys = _run_keys(labels, self.run_length)
        self._places = np.argsort(keys, kind="stable")
        self._keys = keys[self._places]

    def hits(self, hypothesis: np.ndarray, first: int) -> Hits:
        """For a part of the hypothesis that starts at its label `first`. A run that is everywhere says little."""
        keys = _run_keys(hypothesis, self.run_length)
        starts = np.searchsorted(self._keys, keys, "left")
        counts = np.minimum(np.searchsorted(self._keys, keys, "right") - starts, _MOST_HITS)
        runs = np.repeat(np.arange(len(keys)), counts)
        within = np.arange(len(runs)) - (np.cumsum(counts) - counts)[runs]
        return Hits(self._places[starts[runs] + within] - (first + runs), 1 / np.sqrt(counts[runs]))


def likely_offsets(hits: List[Hits]) -> List[int]:
    """The few offsets on which most hits agree, the likeliest first."""
    offsets, weights = map(np.concatenate, zip(*hits))
    # Each hit counts in two bins, so that a group on a border is not halved.
    bins, members = np.unique(np.concatenate([offsets // _BIN, offsets // _BIN + 1]), return_inverse=True)
    votes = np.bincount(members, np.tile(weights, 2), len(bins))
    chosen: List[int] = []
    for offset in (_BIN * bins[np.argsort(-votes, kind="stable")[: 3 * _GUESSES]]).tolist():
        if all(abs(offset - other) > _BIN for other in chosen):
            chosen.append(offset)
    return chosen[:_GUESSES]
