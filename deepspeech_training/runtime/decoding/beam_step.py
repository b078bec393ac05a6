"""The compiled frame step of the CTC prefix beam search.

It keeps the hypotheses that ds_ctcdecoder keeps, with less work. A hypothesis's mass is the summed probability of
all the paths that spell it. Masses are float64, rescaled every frame, so no logarithm is taken for a hypothesis.

An extension that is not yet in the beam has only one source, so it is dropped unbuilt once `width` better candidates
are known; the likeliest classes go first to raise that bar early.
Unsigned indices spare numba's test for negative ones.
"""

import math
from typing import Any, NamedTuple, Optional, Tuple

import numpy as np

from ..base.jit import inner
from .kenlm_layout import MAX_ORDER
from .ngram_lookup import entry
from .open_scores import OpenLanguage, spell_openly
from .unit_scores import Language, complete_unit, follow, mix, spell

HYPOTHESIS = np.dtype(
    [
        ("in_blank", "f8"),  # the mass of its paths that end in a blank
        ("in_label", "f8"),  # and of those that end in its last label
        ("next_in_blank", "f8"),
        ("next_in_label", "f8"),
        ("gain", "f8"),  # the language model's factor for its last label
        ("key", "u8"),  # a hash of its labels
        ("parent_key", "u8"),
        ("unit_key", "u8"),  # a hash of all that the score of its unfinished unit depends on
        ("exits", "i8"),  # bit c % 64 is set if the vocabulary may allow label c next
        ("last", "i4"),
        ("node", "i4"),  # its last label in the history
        ("retimed_after", "i4"),  # its parent's node, if this frame is a better time for its last label; else -1
        ("child", "i4"),  # its extensions that are in the beam, as a linked list
        ("sibling", "i4"),
        ("state", "i4"),  # in the vocabulary
        ("spelled", "i4"),  # the labels of its unfinished unit
        ("words", "i4", (MAX_ORDER - 1,)),  # its latest units, newest first
        ("phrases", "i4", (MAX_ORDER - 1,)),  # the hot phrase state after each
    ],
    align=True,
)
CANDIDATE = np.dtype([("mass", "f8"), ("source", "i4"), ("label", "i4")])
STATUS = np.dtype([("size", "i8"), ("nodes", "i8"), ("frame", "i8"), ("log_scale", "f8")])
DAMAGED_SCORER = -1
_UNCHANGED = -1


class Buffers(NamedTuple):
    """The memory of one search, which the compiled step reads and changes."""

    status: np.ndarray  # one record
    beams: np.ndarray  # [2, width]: frame t reads row t % 2 and writes the other
    masses: np.ndarray  # of the current hypotheses, the best being 1
    candidates: np.ndarray  # twice the width
    slots: np.ndarray  # a hash table from key to hypothesis; its size is a power of two, and it is mostly empty
    history: np.ndarray  # a tree of labels


@inner
def _move_ahead(candidates: np.ndarray, low: int, high: int, pivot: float, or_equal: np.bool_) -> int:
    """Put those of a range that are heavier than the pivot first, and give where they end.

    Every candidate is swapped, since a branch on its mass would be mispredicted half of the time.
    """
    end = low
    for index in range(low, high):
        one, other = candidates[np.uintp(index)], candidates[np.uintp(end)]
        end += (one.mass > pivot) | (or_equal & (one.mass == pivot))
        one.mass, other.mass = other.mass, one.mass
        one.source, other.source = other.source, one.source
        one.label, other.label = other.label, one.label
    return end


@inner
def keep_best(candidates: np.ndarray, count: int, width: int) -> float:
    """Move the `width` heaviest candidates to the front, by quickselect, and give the least mass among them."""
    low, high = np.int64(0), count
    while True:
        pivot = candidates[(low + high) >> 1].mass
        heavier = _move_ahead(candidates, low, high, pivot, np.bool_(False))
        if width <= heavier:
            high = heavier
            continue
        low = _move_ahead(candidates, heavier, high, pivot, np.bool_(True))
        if width <= low or low == heavier:  # only a NaN is unequal to itself
            return pivot


@inner
def carry_over(buffers: Buffers, beam: np.ndarray, size: int, frame: np.ndarray, floor: float) -> float:
    """Make each hypothesis a candidate, with the mass that its parent passes on. Gives the least of their masses."""
    slots, masses, wrap = buffers.slots, buffers.masses, (len(buffers.slots) - 1) & 0x7FFFFFFF  # plainly positive
    for index in range(len(slots)):
        slots[index] = -1
    for index in range(size):
        slot = np.int64(beam[index].key) & wrap
        while slots[slot] >= 0:
            slot = (slot + 1) & wrap
        slots[slot], beam[index].child = index, -1
    least = np.inf
    for index in range(size):
        this, repeated, extended = beam[index], 0.0, 0.0
        this.next_in_blank, this.retimed_after = masses[index] * frame[len(frame) - 1], -1
        if this.last >= 0:
            probability = frame[this.last]
            if probability * masses[index] >= floor:
                repeated = probability * this.in_label
            slot = np.int64(this.parent_key) & wrap
            while slots[slot] >= 0 and beam[np.uintp(slots[slot])].key != this.parent_key:
                slot = (slot + 1) & wrap
            if slots[slot] >= 0:
                place = np.uintp(slots[slot])
                parent, mass = beam[place], masses[place]
                this.sibling, parent.child = parent.child, index
                if probability * mass >= floor:
                    extended = probability * this.gain * (parent.in_blank if parent.last == this.last else mass)
                    if extended > repeated and extended + repeated >= this.next_in_blank:
                        this.retimed_after = parent.node
        this.next_in_label = repeated + extended
        candidate = buffers.candidates[index]
        candidate.mass, candidate.source, candidate.label = this.next_in_blank + this.next_in_label, index, _UNCHANGED
        if candidate.mass < least:
            least = candidate.mass
    return least


@inner
def has_extension(beam: np.ndarray, this: Any, label: int) -> bool:
    """Whether the beam already has the hypothesis that is `this` and then `label`."""
    child = this.child
    while child >= 0 and beam[child].last != label:
        child = beam[child].sibling
    return bool(child >= 0)


@inner
def _extend(
    buffers: Buffers,
    language: Optional[Language],
    beam: np.ndarray,
    size: int,
    frame: np.ndarray,
    ranking: np.ndarray,
    floor: float,
    bar: float,
) -> Tuple[int, bool]:
    """Add the new hypotheses whose mass is above the bar. Gives the number of candidates, and whether all is well."""
    candidates, masses, count, width = buffers.candidates, buffers.masses, size, len(buffers.masses)
    # The slots list the hypotheses that are heavy enough for a label, and then those that it may follow.
    # One that is too light for a label is too light for all after it, but for a space, which may gain.
    slots, in_reach = buffers.slots, size
    for index in range(size):
        slots[index] = index
    for rank in range(len(ranking)):
        label = ranking[rank]
        probability = reach = frame[label]
        is_space = False
        if language is not None:
            is_space = label == language.space
            if is_space or language.space < 0:
                reach *= language.largest_gain
        if label == len(frame) - 1 or reach <= bar or probability < floor:
            continue
        # Few pass these tests, and no branch could foresee which, so they are counted instead.
        kept, passed, bit = 0, size, 1 << (label & 63)
        for place in range(size if is_space else in_reach):
            index = place if is_space else slots[np.uintp(place)]
            mass = masses[np.uintp(index)]
            is_in_reach = (mass * reach > bar) & (mass * probability >= floor)
            slots[np.uintp(passed)] = index
            passed += is_in_reach & (beam[np.uintp(index)].exits & bit != 0)
            if not is_space:
                slots[np.uintp(kept)] = index
                kept += is_in_reach
        in_reach = in_reach if is_space else kept
        for place in range(size, passed):
            source = np.uintp(slots[place])
            this = beam[source]
            if masses[source] * reach <= bar:
                continue
            if has_extension(beam, this, label):
                continue
            mass = probability * (this.in_blank if label == this.last else masses[source])
            if language is not None:  # noqa: SIM102 (numba drops the branch only if the test stands alone)
                # Inside a word, exact exits have said all that the vocabulary would.
                if is_space or language.space < 0 or len(frame) > 64 or this.exits == -1:
                    state = follow(language.vocabulary, np.int64(this.state), label)
                    if state < 0:
                        continue
                    if language.vocabulary.states[state].weight < np.inf:
                        mass *= complete_unit(language, buffers.history, this, label).gain
                        if mass != mass:
                            return count, False
            if mass > bar:
                candidates[count].mass, candidates[count].source, candidates[count].label = mass, source, label
                count += 1
                if count == len(candidates):
                    bar, count = keep_best(candidates, count, width), width
    if count > width:
        keep_best(candidates, count, width)
        count = width
    return count, True


@inner
def replace_beam(
    buffers: Buffers,
    closed: Optional[Language],
    opened: Optional[Tuple[Language, OpenLanguage]],
    count: int,
    frame: np.ndarray,
) -> None:
    """Build the next beam from the candidates. Only the branch of the language that is not None is compiled."""
    status, best = buffers.status[0], 0.0
    beam, following = buffers.beams[status.frame & 1], buffers.beams[~status.frame & 1]
    for index in range(count):
        if buffers.candidates[index].mass > best:
            best = buffers.candidates[index].mass
    scale, size = 1 / best, 0
    least = 1e-200  # Out of reach for good; dropping it keeps denormals away.
    if opened is not None:
        least = opened[1].least_mass
    for index in range(count):
        candidate = buffers.candidates[index]
        if candidate.mass * scale < least:
            continue
        before, label = beam[np.uintp(candidate.source)], np.int64(candidate.label)
        following[np.uintp(size)] = before
        after = following[np.uintp(size)]
        if label == _UNCHANGED:
            after.in_blank, after.in_label = before.next_in_blank * scale, before.next_in_label * scale
            previous = before.retimed_after
        else:
            after.in_blank, after.in_label, after.last = 0.0, candidate.mass * scale, label
            after.key, after.parent_key, previous = mix(before.key, label), before.key, before.node
            if opened is not None:
                spell_openly(opened[0], opened[1], before, label, after)
            if closed is not None:
                spell(closed, buffers.history, before, label, after)
        if previous >= 0:
            node = buffers.history[status.nodes]
            node.previous, node.label, node.frame = previous, after.last, status.frame
            node.probability, after.node = frame[after.last], status.nodes
            status.nodes += 1
        buffers.masses[size] = candidate.mass * scale
        size += 1
    status.size = size
    status.frame += 1
    status.log_scale += math.log(best)


@entry
def advance(buffers: Buffers, language: Optional[Language], frames: np.ndarray, rankings: np.ndarray) -> Any:
    """Search frames of positive probabilities until the history is full. Gives how many, or DAMAGED_SCORER."""
    status, width = buffers.status[0], len(buffers.masses)
    for done in range(len(frames)):
        if status.nodes + width > len(buffers.history):
            return done
        beam, size, frame, floor = buffers.beams[status.frame & 1], status.size, frames[done], 0.0
        if language is not None:  # noqa: SIM102
            if size == width:
                # ds_ctcdecoder ignores what falls below this. Doing the same gives the clients' results.
                floor = 1.0
                for index in range(size):
                    if buffers.masses[index] < floor:
                        floor = buffers.masses[index]
                floor *= frame[len(frame) - 1] * (math.exp(-language.beta) if language.beta > 0 else 1.0)
        least = carry_over(buffers, beam, size, frame, floor)
        count, sound = _extend(buffers, language, beam, size, frame, rankings[done], floor, least * (size == width))
        if not sound:
            return DAMAGED_SCORER
        replace_beam(buffers, language, None, count, frame)
    return len(frames)
