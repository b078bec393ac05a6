"""The best path of a recording through a text, where either may have what the other lacks.

It is CTC's Viterbi search with one more state, off the text, in which the greedy hypothesis is free. A frame on the
text costs what its label falls short of the model's best one, and each label of the text earns its surprisal.
So the path follows the text only where the sound bears it out. It may leave after any word and return at any other,
which covers passages that are skipped, added, repeated or out of order.

Only the likely parts of the text are searched at each moment, and the path is settled a minute or two behind the
search. Neither the work for a second of audio nor the search's memory depends on the lengths.
"""

from collections import deque
from itertools import islice
from pathlib import Path
from typing import Deque, Iterable, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.aligning.forward_pass import Block
from deepspeech_training.aligning.places import Hits, TextIndex, likely_offsets, surprisals
from deepspeech_training.aligning.script import Ending, Script, space_or_blank
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.jit import entry_compiler

entry = entry_compiler([Path(__file__)])

OFF_TEXT = -1
# Costs and earnings are in nats. A model that is sure and wrong must not outweigh the words round its mistake.
_MOST_LABEL_COST = 6.5
_MOST_BLANK_COST = 5.0
_MOST_EARNED = 5.0
_JUMP_COSTS = {Ending.WORD: 6.0, Ending.PHRASE: 5.0, Ending.SENTENCE: 3.0}  # to leave the text, and again to return
_NEVER = 1e30

_MARGIN = 96  # labels searched on each side of where a block is expected
_VOTING_BLOCKS = 3
_UNSETTLED_BLOCKS = 16

# How a label's state was reached. The blank after it adds `_BLANK_FROM_LABEL`.
_STAYED, _FROM_BLANK, _FROM_LABEL, _FROM_OFF_TEXT, _BLANK_FROM_LABEL = 0, 1, 2, 3, 4


class Frames(NamedTuple):
    """The best path, with a value for each frame in every array."""

    times: np.ndarray
    places: np.ndarray  # the latest label of the text that the path has reached, or `OFF_TEXT`
    is_onset: np.ndarray  # whether that label starts here
    costs: np.ndarray
    greedy: np.ndarray  # the label that the model by itself starts here, or else the blank


@entry
def _advance(
    costs: np.ndarray,
    classes: np.ndarray,
    earnings: np.ndarray,
    follows: np.ndarray,
    entering: np.ndarray,
    leaving: np.ndarray,
    on_label: np.ndarray,
    on_blank: np.ndarray,
    off_text: float,
    moves: np.ndarray,
    exits: np.ndarray,
) -> float:
    """Update the scores over a block's frames, and give the one off the text. The blank's cost is in column -2."""
    for frame in range(len(costs)):
        blank_cost = costs[frame, -2]
        next_off_text, exits[frame] = off_text, -1
        for state in range(len(classes) - 1, -1, -1):  # backwards, so that a neighbour still has its last score
            blank, move = on_blank[state], _STAYED
            if on_label[state] > blank:
                blank, move = on_label[state], _BLANK_FROM_LABEL
            if blank - leaving[state] > next_off_text:
                next_off_text, exits[frame] = blank - leaving[state], state
            arriving, origin = off_text - entering[state], _FROM_OFF_TEXT
            if follows[state]:
                if on_blank[state - 1] > arriving:
                    arriving, origin = on_blank[state - 1], _FROM_BLANK
                if on_label[state - 1] > arriving and classes[state - 1] != classes[state]:
                    arriving, origin = on_label[state - 1], _FROM_LABEL
            label = on_label[state]
            if arriving + earnings[state] > label:
                label, move = arriving + earnings[state], move + origin
            on_label[state] = label - costs[frame, classes[state]]
            on_blank[state] = blank - blank_cost
            moves[frame, state] = move
        off_text = next_off_text
    return off_text


@entry
def _trace(
    moves: np.ndarray, exits: np.ndarray, state: int, is_blank: bool, states: np.ndarray, kinds: np.ndarray
) -> Tuple[int, bool]:
    """Follow the path back through a block. `kinds` gets 0 for a blank, 1 for a label that goes on and 2 for an onset.

    Gives the state before the block, and whether the path is on its blank.
    """
    for frame in range(len(moves) - 1, -1, -1):
        states[frame], kinds[frame] = state, 0
        if state == OFF_TEXT:
            state = exits[frame]
            is_blank = state != OFF_TEXT and moves[frame, state] < _BLANK_FROM_LABEL
        elif is_blank:
            is_blank = moves[frame, state] < _BLANK_FROM_LABEL
        else:
            origin = moves[frame, state] % _BLANK_FROM_LABEL
            kinds[frame] = 1 if origin == _STAYED else 2
            is_blank = origin == _FROM_BLANK
            if origin != _STAYED:
                state = OFF_TEXT if origin == _FROM_OFF_TEXT else state - 1
    return state, is_blank


class _Scored(NamedTuple):
    """A block as the search reads it."""

    times: np.ndarray
    costs: np.ndarray  # [frames, labels + 2]: then come the blank, and any letter that the alphabet lacks
    greedy: np.ndarray
    letters: range  # its part of the whole hypothesis, spaces aside
    hits: Hits


class _Searched(NamedTuple):
    """A block whose part of the path is still open."""

    scored: _Scored
    places: np.ndarray  # of its states, in order
    moves: np.ndarray
    exits: np.ndarray


def _frame_costs(probabilities: np.ndarray, space: int) -> np.ndarray:
    """A space counts as a blank, since models drop it at pauses, and many scripts have none."""
    chances = np.concatenate([probabilities, probabilities[:, :1]], axis=1)
    if space < probabilities.shape[1] - 1:
        chances[:, -2] += chances[:, space]
        chances[:, space] = 0
    chances[:, -1] = chances[:, :-2].max(axis=1)
    least = np.full(chances.shape[1], np.exp(-_MOST_LABEL_COST), np.float32)
    least[-2] = np.exp(-_MOST_BLANK_COST)
    return -np.log(np.maximum(chances / chances.max(axis=1, keepdims=True), least))


class Search:
    """A text, made ready for any number of recordings to be looked for in it. It has at least one label."""

    def __init__(self, script: Script, alphabet: Alphabet) -> None:
        self.script, self.alphabet = script, alphabet
        self._labels, self._blank, self._space = script.labels, alphabet.size, space_or_blank(alphabet)
        self._index = TextIndex(script.labels)
        is_known = script.labels < alphabet.size
        self.earnings = is_known * np.minimum(surprisals(script.labels), _MOST_EARNED)
        starts = script.label_starts
        jumps = np.array([_JUMP_COSTS[script.ending_before(number)] for number in range(len(starts))])
        has_labels = starts[1:] > starts[:-1]
        # A short tag that is not read must not be cheaper to force onto its neighbour's sound than to pass over.
        is_tag = np.array([word.is_tag for word in script.words])
        jumps[np.r_[is_tag, False] | np.r_[False, is_tag]] = _JUMP_COSTS[Ending.SENTENCE]
        # Round a word that cannot be listened for, there is no other way.
        jumps[np.r_[~has_labels, False] | np.r_[False, ~has_labels]] = _JUMP_COSTS[Ending.SENTENCE] / 2
        self._follows = ~np.isin(np.arange(len(script.labels)), starts[:-1][~has_labels])
        self._entering, self._leaving = np.full((2, len(script.labels)), _NEVER)
        self._entering[starts[:-1][has_labels]] = jumps[:-1][has_labels]
        self._leaving[starts[1:][has_labels] - 1] = jumps[1:][has_labels]

    def best_path(self, blocks: Iterable[Block]) -> Optional[Frames]:
        """None if there are no frames."""
        parts = list(self._settled_parts(blocks))
        return Frames(*map(np.concatenate, zip(*parts))) if parts else None

    def _scored(self, blocks: Iterable[Block]) -> Iterator[_Scored]:
        latest, count = self._blank, 0
        tail = np.zeros(0, np.int64)  # the letters with which a run that ends in the next block may start
        for times, probabilities in blocks:
            best = probabilities.argmax(axis=1)
            greedy = np.where(best != np.r_[latest, best[:-1]], best, self._blank)
            letters = greedy[(greedy != self._blank) & (greedy != self._space)]
            joined = np.concatenate([tail, letters])
            hits = self._index.hits(joined, count - len(tail))
            costs = _frame_costs(probabilities, self._space)
            yield _Scored(times, costs, greedy.astype(np.int32), range(count, count + len(letters)), hits)
            latest, count = best[-1], count + len(letters)
            tail = joined[max(0, len(joined) - self._index.run_length + 1) :]

    def _with_offsets(self, blocks: Iterable[Block]) -> Iterator[Tuple[_Scored, List[int]]]:
        """Each block, with the offsets that are voted for by any group of neighbours that it is in."""
        coming = self._scored(blocks)
        voters = deque(islice(coming, _VOTING_BLOCKS))
        results: Deque[List[int]] = deque(maxlen=_VOTING_BLOCKS)
        while voters:
            results.append(likely_offsets([voter.hits for voter in voters]))
            yield voters.popleft(), [offset for result in results for offset in result]
            voters.extend(islice(coming, 1))

    def _places_to_search(self, starts: List[int], length: int) -> np.ndarray:
        spans = [np.arange(max(0, at - _MARGIN), min(len(self._labels), at + length + _MARGIN)) for at in starts]
        return np.unique(np.concatenate(spans))

    def _settled_parts(self, blocks: Iterable[Block]) -> Iterator[Frames]:
        places, scores, off_text = np.zeros(1, np.int64), np.full((2, 1), -_NEVER), 0.0
        unsettled: List[_Searched] = []
        for scored, offsets in self._with_offsets(blocks):
            leader = int(places[scores.max(axis=0).argmax()])
            starts = [leader, *(scored.letters.start + offset for offset in offsets)]
            earlier_places, places = places, self._places_to_search(starts, len(scored.letters))
            earlier = _positions(earlier_places, places)
            scores = np.ascontiguousarray(np.where(earlier >= 0, scores[:, earlier], -_NEVER))
            follows = self._follows[places] & np.r_[False, np.diff(places) == 1]
            moves, exits = np.empty((len(scored.times), len(places)), np.uint8), np.empty(len(scored.times), np.int64)
            text = (self._labels[places], self.earnings[places], follows, self._entering[places], self._leaving[places])
            off_text = _advance(scored.costs, *text, scores[0], scores[1], off_text, moves, exits)
            unsettled.append(_Searched(scored, places, moves, exits))
            if len(unsettled) == 2 * _UNSETTLED_BLOCKS:
                yield from self._traced(unsettled, scores, off_text)[:_UNSETTLED_BLOCKS]
                del unsettled[:_UNSETTLED_BLOCKS]
        yield from self._traced(unsettled, scores - self._leaving[places], off_text)

    def _traced(self, blocks: List[_Searched], scores: np.ndarray, off_text: float) -> List[Frames]:
        """The path that ends in the best of these scores."""
        if not blocks:
            return []
        row, state = divmod(int(scores.argmax()), scores.shape[1])
        place, is_blank = int(blocks[-1].places[state]) if scores.max() > off_text else OFF_TEXT, bool(row)
        parts = []
        for scored, places, moves, exits in reversed(blocks):
            states, kinds = np.empty(len(exits), np.int64), np.empty(len(exits), np.uint8)
            state = OFF_TEXT if place == OFF_TEXT else int(np.searchsorted(places, place))
            state, is_blank = _trace(moves, exits, state, is_blank, states, kinds)
            place = OFF_TEXT if state == OFF_TEXT else int(places[state])
            classes = np.where(kinds, self._labels[places[states]], self._blank)
            costs = np.where(states == OFF_TEXT, 0, scored.costs[np.arange(len(states)), classes])
            path = np.where(states == OFF_TEXT, OFF_TEXT, places[states]).astype(np.int32)
            parts.append(Frames(scored.times, path, kinds == 2, costs, scored.greedy))
        return parts[::-1]


def _positions(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted value is, or -1."""
    positions = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, -1)
