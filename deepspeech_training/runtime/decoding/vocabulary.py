"""A scorer's vocabulary: an OpenFst acceptor whose arc labels are alphabet indices plus one."""

import struct
from typing import Dict, Iterable, List, NamedTuple, Sequence, Tuple

import numpy as np

from .kenlm_layout import Damaged, take

LONGEST_UNIT = 256  # labels in a word, its space included
_MAGIC = struct.pack("<Ii5si8sii", 0x7EB2FDD6, 5, b"const", 8, b"standard", 1, 4)
_SIZES = struct.Struct("<Qqqq")  # property bits, start state, states, arcs
_SORTED_ACCEPTOR = 0x10010001
_STATE = np.dtype([("weight", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("epsilons", "<u8")])
_ARC = np.dtype([("label", "<i4"), ("output", "<i4"), ("weight", "<f4"), ("target", "<i4")])


class Vocabulary(NamedTuple):
    """The words that a scorer can output, as an automaton over labels."""

    states: np.ndarray  # A state ends a unit when its weight is finite.
    arcs: np.ndarray
    start: int


def read_vocabulary(data: np.ndarray, offset: int) -> Vocabulary:
    """Map the acceptor at `offset`, and check that no walk through it can leave its arrays."""
    if take(data, offset, len(_MAGIC)) != _MAGIC:
        raise Damaged("its vocabulary's header is not valid")
    properties, start, state_count, arc_count = _SIZES.unpack(take(data, offset + len(_MAGIC), _SIZES.size))
    if properties & (_SORTED_ACCEPTOR | 4) != _SORTED_ACCEPTOR or not 0 <= start < state_count or arc_count < 1:
        raise Damaged("its vocabulary is empty, or its header is not valid")
    offset += len(_MAGIC) + _SIZES.size
    tables = []
    for dtype, count in (_STATE, state_count), (_ARC, arc_count):
        offset += -offset % 16
        take(data, offset + count * dtype.itemsize, 0)
        tables.append(np.frombuffer(data, dtype, count, offset))
        offset += count * dtype.itemsize
    states, arcs = tables
    ends = np.cumsum(states["arcs"], dtype=np.int64)
    if ends[-1] != arc_count or (states["first"] != ends - states["arcs"]).any() or np.isnan(states["weight"]).any():
        raise Damaged("its vocabulary's states are not valid")
    ascending = (np.diff(arcs["label"]) > 0) | (np.diff(_sources(states)) > 0)
    if not (
        ascending.all() and arcs["label"].min() > 0 and 0 <= arcs["target"].min() <= arcs["target"].max() < len(ends)
    ):
        raise Damaged("its vocabulary's arcs are not valid")
    return Vocabulary(states, arcs, start)


def vocabulary_end(vocabulary: Vocabulary, offset: int) -> int:
    """Where the acceptor that was read from `offset` ends."""
    offset += len(_MAGIC) + _SIZES.size
    for table in vocabulary.states, vocabulary.arcs:
        offset += -offset % 16 + table.nbytes
    return offset


def _sources(states: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(states)), states["arcs"].astype(np.int64))


def accepts(vocabulary: Vocabulary, labels: Iterable[int]) -> bool:
    states, arcs, state = vocabulary
    for label in labels:
        choices = arcs[states["first"][state] :][: states["arcs"][state]]
        targets = choices["target"][choices["label"] == label + 1]
        if not len(targets):
            return False
        state = targets[0]
    return bool(states["weight"][state] < np.inf)


def all_units(vocabulary: Vocabulary, most: int) -> List[Tuple[int, ...]]:
    """Every entry, as labels. Raises Damaged if it has more than `most`, as one with a loop does."""
    firsts, counts, weights = (vocabulary.states[field].tolist() for field in ("first", "arcs", "weight"))
    arcs = list(zip((vocabulary.arcs["label"] - 1).tolist(), vocabulary.arcs["target"].tolist()))
    units = []
    pending: List[Tuple[Tuple[int, ...], int]] = [((), vocabulary.start)]
    while pending:
        labels, state = pending.pop()
        if weights[state] < np.inf or not counts[state]:
            units.append(labels)
        pending += [((*labels, label), target) for label, target in arcs[firsts[state] : firsts[state] + counts[state]]]
        if len(units) > most or len(labels) > 4 * LONGEST_UNIT:
            raise Damaged("its vocabulary does not end")
    return units


def sample_units(vocabulary: Vocabulary, count: int) -> Dict[int, List[List[int]]]:
    """For each label in use, up to `count` entries that hold it, as labels."""
    states, arcs, start = vocabulary
    labels, targets, sources = arcs["label"] - 1, arcs["target"], _sources(states)
    first_arc, arc_count, final = states["first"], states["arcs"], states["weight"] < np.inf
    way_in = np.full(len(states), -1)
    way_in[targets] = np.arange(len(arcs))

    def through(arc: int) -> List[int]:
        path = [arc]
        while sources[path[0]] != start and way_in[sources[path[0]]] >= 0 and len(path) < LONGEST_UNIT:
            path.insert(0, way_in[sources[path[0]]])
        while not final[targets[path[-1]]] and arc_count[targets[path[-1]]] and len(path) < LONGEST_UNIT:
            path.append(first_arc[targets[path[-1]]])
        return labels[path].tolist()

    by_label = np.argsort(labels, kind="stable")
    groups = np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)
    return {int(labels[group[0]]): [through(arc) for arc in group[:: -(-len(group) // count)]] for group in groups}


def serialize_vocabulary(entries: Iterable[Sequence[int]], offset: int) -> bytes:
    """The smallest acceptor of `entries`, none a prefix of another, aligned for a place at `offset` in a file."""
    # Entries come in order, so a state is finished once an entry leaves its path; equal finished states are shared.
    finished: Dict[Tuple[int, ...], int] = {}
    path: List[List[int]] = [[]]  # for each unfinished state: label, target, label, target...

    def finish(depth: int) -> None:
        while len(path) > depth:
            state = finished.setdefault(tuple(path.pop()), len(finished))
            path[-1][-1] = state

    for entry in sorted(map(tuple, entries)):
        shared = 0
        while path[shared] and path[shared][-2] == entry[shared] + 1:
            shared += 1
        finish(shared + 1)
        for label in entry[shared:]:
            path[-1] += [label + 1, 0]
            path.append([])
    finish(1)
    rows = [*finished, tuple(path[0])]

    states = np.zeros(len(rows), _STATE)
    states["arcs"] = [len(row) // 2 for row in rows]
    states["first"] = np.cumsum(states["arcs"]) - states["arcs"]
    states["weight"] = np.where(states["arcs"], np.inf, 0)
    pairs = np.array([value for row in rows for value in row])
    arcs = np.zeros(len(pairs) // 2, _ARC)
    arcs["label"], arcs["output"], arcs["target"] = pairs[::2], pairs[::2], pairs[1::2]
    result = _MAGIC + _SIZES.pack(_SORTED_ACCEPTOR, len(rows) - 1, len(rows), len(arcs))
    for table in states, arcs:
        result += bytes(-(offset + len(result)) % 16) + table.tobytes()
    return result
