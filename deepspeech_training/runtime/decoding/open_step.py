"""The compiled frame step of the search with an open vocabulary.

It need not give the clients' results, so it does two things that they do not. It drops hypotheses that are far
behind, and keeps only the best of those that the language model can no longer tell apart.
"""

from typing import Any, Tuple

import numpy as np

from ..base.jit import inner
from ..base.references import by_reference
from .beam_step import DAMAGED_SCORER, HYPOTHESIS, Buffers, carry_over, has_extension, keep_best, replace_beam
from .ngram_lookup import entry
from .open_scores import OPEN_FIELDS, OpenLanguage, add_open_closing_terms, may_follow, take_step
from .unit_scores import Language, mix

# Its own fields come first, or numba would take it for a subtype of the other, and warn.
OPEN_HYPOTHESIS = np.dtype([*OPEN_FIELDS, *((name, HYPOTHESIS[name]) for name in HYPOTHESIS.names or ())], align=True)


@inner
def _extend(
    buffers: Buffers, language: Language, opened: OpenLanguage, frame: np.ndarray, ranking: np.ndarray, bar: float
) -> Tuple[int, bool]:
    """Add the new hypotheses whose mass is above the bar. Gives the number of candidates, and whether all is well."""
    status, candidates, masses = buffers.status[0], buffers.candidates, buffers.masses
    beam, count, width = buffers.beams[status.frame & 1], status.size, len(masses)
    for index in range(status.size):
        bar = max(bar, candidates[index].mass * opened.least_mass)
    for rank in range(len(ranking)):
        label = ranking[rank]
        if label == len(frame) - 1:
            continue
        reach = frame[label] * opened.largest_gains[label]
        if reach <= bar:
            continue
        for index in range(status.size):
            this = beam[index]
            if masses[index] * reach <= bar or not may_follow(language, opened, this, label):
                continue
            if has_extension(beam, this, label):
                continue
            mass = frame[label] * (this.in_blank if label == this.last else masses[index])
            mass *= take_step(language, opened, this, label).gain
            if mass != mass:
                return count, False
            if mass > bar:
                candidates[count].mass, candidates[count].source, candidates[count].label = mass, index, label
                count += 1
                bar = max(bar, mass * opened.least_mass)
                # Often, since a low bar costs a query of the language model for each candidate that it lets through.
                if count > width + width // 4:
                    bar, count = max(bar, keep_best(candidates, count, width)), width
    if count > width:
        keep_best(candidates, count, width)
        count = width
    return count, True


@inner
def _future(this: Any) -> Any:
    """A hash of all that the scores of a hypothesis's further labels depend on."""
    return mix(mix(this.spelling_key, np.int64(this.text_context)) ^ this.unit_key, np.int64(this.last))


@inner
def _recombine(buffers: Buffers) -> None:
    """Keep the heaviest hypothesis of each future, or a full beam would be variants of the past."""
    status, slots, masses = buffers.status[0], buffers.slots, buffers.masses
    beam, wrap, size = buffers.beams[status.frame & 1], len(slots) - 1, 0
    for index in range(len(slots)):
        slots[index] = -1
    for index in range(status.size):
        future = _future(beam[index])
        slot = np.int64(future) & wrap
        while slots[slot] >= 0 and _future(beam[slots[slot]]) != future:
            slot = (slot + 1) & wrap
        if slots[slot] < 0:
            slots[slot] = size
            size += 1
        elif masses[slots[slot]] >= masses[index]:
            continue
        if slots[slot] != index:
            beam[slots[slot]], masses[slots[slot]] = beam[index], masses[index]
    status.size = size


@entry
def advance_openly(
    buffers: Buffers,
    language: Language,
    opened: OpenLanguage,
    frames: np.ndarray,
    rankings: np.ndarray,
    scores: np.ndarray,
) -> Any:
    """As `advance`. Then it adds the closing terms to any `scores`, which alone would compile most of it again."""
    buffers, language, opened = by_reference(buffers), by_reference(language), by_reference(opened)
    status, width = buffers.status[0], len(buffers.masses)
    for done in range(len(frames)):
        if status.nodes + width > len(buffers.history):
            return done
        beam, frame = buffers.beams[status.frame & 1], frames[done]
        least = carry_over(buffers, beam, status.size, frame, np.float64(0))
        count, sound = _extend(buffers, language, opened, frame, rankings[done], least * (status.size == width))
        if not sound:
            return DAMAGED_SCORER
        replace_beam(buffers, None, (language, opened), count, frame)
        # While there is room, the variants stay for n-best lists.
        if status.size == width:
            _recombine(buffers)
    add_open_closing_terms(language, opened, buffers.beams[status.frame & 1], scores)
    return len(frames)
