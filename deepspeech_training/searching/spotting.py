"""Keyword spotting: the cheapest paths that spell a word, wherever they start. The costs are those of phrases.

A path's cost is weighed against how unusual the word's letters are, since common ones match by chance.
"""

import math
from collections import Counter
from typing import Iterator, Tuple

import numpy as np

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.jit import entry_compiler
from deepspeech_training.runtime.decoding.phrase_search import frame_costs

entry = entry_compiler([])

# In nats. These were chosen on the Czech and Mboshi dev sets.
_MOST_EDGE_COST = 4.0  # of a missing space before or after a word, since models often run words together
_HIT_COST = 5.0  # so that even a perfect match of a short word is in doubt
_LEAST_SURPRISE = 8.0  # With less, not even a perfect match of a frequent word would reach the default confidence.
_SMOOTHING = 20  # as if each label had been followed by so many more, at their usual rates


@entry
def _ends(costs: np.ndarray, states: np.ndarray, edges: np.ndarray, tokens: np.ndarray, ends: np.ndarray) -> None:
    """For each frame, the cost and the first frame of the best path that ends in it. `tokens` are those of the states.

    `edges` has the cost of a word's starting and of its ending in each frame.
    """
    for frame in range(len(costs)):
        for state in range(len(states) - 1, -1, -1):
            best = state
            if state and tokens[state - 1, 0] < tokens[best, 0]:
                best = state - 1
            if state > 1 and states[state - 2] != states[state] and tokens[state - 2, 0] < tokens[best, 0]:
                best = state - 2
            cost, start = tokens[best, 0], tokens[best, 1]
            if not state and edges[frame, 0] < cost:
                cost, start = edges[frame, 0], frame
            tokens[state, 0], tokens[state, 1] = cost + costs[frame, states[state]], start
        ends[frame, 0], ends[frame, 1] = tokens[-1, 0] + edges[frame, 1], tokens[-1, 1]


class Background:
    """A bigram model of the labels that the network outputs in all the recordings."""

    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self._counts = np.ones(alphabet.size)
        self._pairs: Counter = Counter()

    def add(self, likeliest: np.ndarray) -> None:
        """Count a recording, from the likeliest class of each frame."""
        labels = likeliest[(np.diff(likeliest, prepend=-1) != 0) & (likeliest != self._alphabet.size)]
        self._counts += np.bincount(labels, minlength=self._alphabet.size)
        self._pairs.update(zip(labels.tolist(), labels[1:].tolist()))

    def surprise(self, word: str) -> float:
        """The negative log probability of its labels."""
        labels = self._alphabet.encode(f" {word} " if " " in self._alphabet.labels else word)
        rates = self._counts / self._counts.sum()
        total = -math.log(rates[labels[0]]) if len(labels) == 1 else 0.0
        for before, label in zip(labels, labels[1:]):
            total -= math.log(
                (self._pairs[before, label] + _SMOOTHING * rates[label]) / (self._counts[before] + _SMOOTHING)
            )
        return max(total, _LEAST_SURPRISE)


class Spotter:
    """The frames of one recording, ready for any number of words."""

    def __init__(self, probabilities: np.ndarray, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self._costs = costs = frame_costs(probabilities, blank_cost=0)
        self._edges = np.zeros((len(costs), 2))
        if " " in alphabet.labels:
            space = alphabet.labels.index(" ")
            self._edges = np.column_stack([_edge_costs(costs, space), _edge_costs(costs[::-1], space)[::-1]])

    def find(self, word: str, surprise: float, least: float) -> Iterator[Tuple[float, int, int]]:
        """The confidence, the first frame and the frame past the last of each hit, best first. None overlap."""
        labels = self._alphabet.encode(word)
        states = np.full(2 * len(labels) - 1, self._alphabet.size)
        states[::2] = labels
        ends = np.empty((len(self._costs), 2))
        _ends(self._costs, states, self._edges, np.full((len(states), 2), np.inf), ends)
        confidences = np.exp2(-(ends[:, 0] + _HIT_COST) / surprise)
        frames = np.flatnonzero(confidences >= least)
        is_taken = np.zeros(len(ends), bool)
        for last in frames[np.argsort(-confidences[frames], kind="stable")].tolist():
            first = int(ends[last, 1])
            if not is_taken[first : last + 1].any():
                is_taken[first : last + 1] = True
                yield float(confidences[last]), first, last + 1


def _edge_costs(costs: np.ndarray, space: int) -> np.ndarray:
    """For each frame, the least cost of a space and then blanks just before it. The recording's start is a space."""
    blanks = np.append(0, np.cumsum(costs[:, -1], dtype=float))
    spaces = np.append(0, costs[:, space])
    return np.minimum(np.minimum.accumulate(spaces - blanks) + blanks, _MOST_EDGE_COST)[:-1]
