"""The likeliest path through a grammar, by Viterbi token passing, and whether it is likely enough.

A label's cost is how far its log probability lies below that of the frame's likeliest class. A path therefore costs
nothing where the network agrees with it, however unsure the network is, and one threshold serves most models.
"""

import copy
import math
from itertools import groupby
from pathlib import Path
from typing import Dict, List, Tuple

import numpy as np

from ..base.jit import entry_compiler
from ..transcripts import Command, TimedLabel, Transcript, Word, make_transcript
from .grammar import CLOSE, END, JOIN, NOWHERE, OPEN, SPACE, START, UNKNOWN, Grammar
from .history import NODE, ROOT, compact, trace
from .settings import DecoderSettings, prepare_frames

entry = entry_compiler([Path(__file__).with_name("grammar.py")])

# Costs are in nats. These were chosen on the Czech and Mboshi dev sets.
_BLANK_COST = 1.0  # CTC is so sure of its blanks that it would pass over a word that the phrase lacks
_BEAM = 40.0
_LOOP_BEAM = 300.0  # The words so far must outlive the longest word that may be in progress.
_STRETCH = 5  # labels. A wrong word would vanish in the mean of a long phrase, so its worst stretch counts too.
_STRETCH_WEIGHT = 0.05
_HALVING_COST = 3.3  # halves the confidence
_OF_SILENCE = 0.8  # the most that a phrase may cost, as a share of blanks alone. In noise, any short one is cheap.
_FILLER_COST = 0.6  # for each frame of a letter in `[unk]`
_NOTHING = Transcript("", 0.0, ())


def frame_costs(probabilities: np.ndarray, blank_cost: float = _BLANK_COST) -> np.ndarray:
    costs = -np.log(probabilities + np.finfo(np.float32).tiny)
    costs[:, -1] += blank_cost
    return costs - costs.min(axis=1, keepdims=True)


def _confidence(label_costs: np.ndarray) -> float:
    """From 0 to 1, for a path whose cost is shared out among its labels."""
    worst = np.convolve(label_costs, np.ones(_STRETCH)).max()
    return float(0.5 ** ((label_costs.mean() + _STRETCH_WEIGHT * worst) / _HALVING_COST))


@entry
def _advance(
    table: np.ndarray,
    joins: np.ndarray,
    frames: np.ndarray,
    costs: np.ndarray,
    trails: np.ndarray,
    is_alive: np.ndarray,
    best_cost: np.ndarray,
    beam: float,
    history: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Returns how many frames it took before the history was full. `counts` are the frames and the history's nodes.

    Each node has a token in its label, in column 0, and one in the blanks after it. A token is a cost and a trail.
    """
    blank = frames.shape[1] - 2
    frame = 0
    while True:
        for index in range(len(joins)):
            node = joins[index]
            first, second = table[node, 1], table[node, 2]
            if is_alive[node] or is_alive[first] or is_alive[second]:
                is_alive[node] = is_alive[first] or is_alive[second]
                for side in range(2):
                    before = first if costs[first, side] <= costs[second, side] else second
                    costs[node, side], trails[node, side] = costs[before, side], trails[before, side]
        if frame == len(frames) or counts[1] + len(table) > len(history):
            return frame
        limit, best = best_cost[0] + frames[frame, blank] + beam, math.inf  # The best token can always stay.
        for index in range(len(table) - 1, 0, -1):  # backwards, so that the node before is still of the last frame
            node = np.uint32(index)
            label, before = table[node, 0], table[node, 1]
            if not (is_alive[node] or is_alive[before]) or label == JOIN:
                continue
            if costs[node, 0] < costs[node, 1]:
                costs[node, 1], trails[node, 1] = costs[node, 0], trails[node, 0]
            costs[node, 1] += frames[frame, blank]
            side = 0 if costs[before, 0] < costs[before, 1] else 1
            if side == 0 and table[history[trails[before, 0]].label, 0] == label:
                side = 1  # A label that is repeated needs a blank in between.
            cost = costs[before, side]
            if cost < costs[node, 0] and cost + frames[frame, label] < limit:
                step = history[counts[1]]
                step.previous, step.label, step.frame, step.probability = trails[before, side], node, counts[0], cost
                costs[node, 0], trails[node, 0] = cost, counts[1]
                counts[1] += 1
            costs[node, 0] += frames[frame, label]
            cost = costs[node, 0] if costs[node, 0] < costs[node, 1] else costs[node, 1]
            best = cost if cost < best else best
            is_alive[node] = cost < limit
            if cost >= limit:
                costs[node, 0] = costs[node, 1] = math.inf
        best_cost[0] = best
        counts[0] += 1
        frame += 1


class PhraseSearch:
    """One utterance, fed as a `BeamSearch` is. Its history holds nodes of the grammar, with the cost before each."""

    def __init__(self, grammar: Grammar, settings: DecoderSettings) -> None:
        self._grammar, self._settings = grammar, settings
        self._costs = np.full((len(grammar.table), 2), np.inf, np.float32)
        self._costs[START, 1] = 0
        self._trails = np.zeros(self._costs.shape, np.int32)
        self._is_alive = np.isfinite(self._costs[:, 1])
        self._best_cost = np.zeros(1)
        self._history = np.empty(4 * len(grammar.table) + 10_000, NODE)
        self._history[ROOT] = ROOT, START, -1, 0
        self._counts = np.array([0, 1])

    def feed(self, probabilities: np.ndarray) -> None:
        """Search more softmax outputs, [frames, classes]."""
        grammar = self._grammar
        costs = frame_costs(prepare_frames(probabilities, grammar.alphabet.size + 1, self._settings))
        letters = np.delete(costs, [grammar.space, grammar.alphabet.size], axis=1)
        frames = np.ascontiguousarray(np.column_stack([costs, letters.min(axis=1) + np.float32(_FILLER_COST)]))
        beam = _LOOP_BEAM if grammar.is_loop else _BEAM
        tokens = self._costs, self._trails, self._is_alive, self._best_cost, beam
        while len(frames):
            frames = frames[_advance(grammar.table, grammar.joins, frames, *tokens, self._history, self._counts) :]
            if len(frames):
                self._compact_history()

    def warm_up(self) -> None:
        self.feed(np.ones((1, self._grammar.alphabet.size + 1)))
        self._compact_history()
        self._path_to(ROOT)

    def branch(self) -> "PhraseSearch":
        """A search that goes on from here, and leaves this one as it is."""
        return copy.deepcopy(self, {id(self._grammar): self._grammar})

    def text(self) -> str:
        return self.transcripts()[0].text

    def transcripts(self, count: int = 1, spaces_differ: bool = False) -> List[Transcript]:
        """One, whatever the `count`. It is empty unless the frames so far hold a whole phrase, surely enough."""
        end = self._grammar.end
        side = self._costs[end].argmin()
        cost = float(self._costs[end, side])
        best = self._read(self._path_to(self._trails[end, side]), cost) if math.isfinite(cost) else _NOTHING
        is_noise = cost > _OF_SILENCE * self._costs[START, 1]
        is_rejected = best.command and (is_noise or best.command.confidence < self._settings.phrase_threshold)
        return [_NOTHING if is_rejected else best]

    def _path_to(self, node: int) -> np.ndarray:
        path = np.empty(self._counts[1], np.intp)
        return self._history[path[trace(self._history, int(node), path) :]]

    def _compact_history(self) -> None:
        count = compact(self._history, self._trails.reshape(-1), np.zeros(self._counts[1], np.int32))
        self._counts[1] = count
        if 2 * count > len(self._history):
            self._history = np.resize(self._history, 2 * len(self._history))

    def _read(self, path: np.ndarray, cost: float) -> Transcript:
        grammar = self._grammar
        is_letter = grammar.table[path["label"], 0] != grammar.space
        if not is_letter.any():
            return _NOTHING
        label_costs = np.diff(path["probability"][is_letter][1:], prepend=0, append=cost)
        probabilities = iter(np.exp(-np.minimum(label_costs, _BEAM)).tolist())
        labels: List[TimedLabel] = []
        slots: Dict[str, str] = {}
        slot_starts: List[int] = []
        name, earlier = "", START
        for node, frame in [*zip(path["label"].tolist(), path["frame"].tolist()), (NOWHERE, 0)]:
            label, before, _ = grammar.nodes[node] if node else (grammar.space, grammar.end, 0)
            for mark in grammar.marks_between(earlier, before):
                if mark.kind == SPACE and grammar.space < grammar.alphabet.size:
                    labels.append((grammar.space, frame, 1.0))
                elif mark.kind == OPEN:
                    slot_starts.append(len(labels))
                elif mark.kind == CLOSE:
                    said = self._words(labels[slot_starts.pop() :])[0]
                    slots[mark.name] = mark.value or said
                elif mark.kind == END:
                    name = mark.name
            if label == grammar.filler and [timed[0] for timed in labels[-2:]] == [label, grammar.space]:
                labels.pop()  # One `[unk]` stands for a run of words.
            if label != grammar.space:
                labels.append((label, frame, next(probabilities)))
            earlier = node
        text, words = self._words(labels)
        command = None if grammar.is_loop else Command(name, slots, _confidence(label_costs))
        return Transcript(text, -cost, words, [each for each in labels if each[0] != grammar.filler], command)

    def _words(self, labels: List[TimedLabel]) -> Tuple[str, Tuple[Word, ...]]:
        grammar = self._grammar
        texts: List[str] = []
        words: List[Word] = []
        for is_filler, group in groupby(labels, lambda timed: timed[0] == grammar.filler):
            run = list(group)
            if is_filler:
                part = Transcript(UNKNOWN, 0.0, (Word(UNKNOWN, run[0][1], run[-1][1] + 1, 1.0),))
            else:
                part = make_transcript(run, 0.0, grammar.alphabet, characters=False)
            texts += part.text.split()
            words += part.words
        return " ".join(texts), tuple(words)
