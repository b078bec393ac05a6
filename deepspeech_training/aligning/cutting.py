"""Choosing the pauses at which a passage is cut into clips."""

import math
from itertools import groupby
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.aligning.passages import AlignedWord, Passage
from deepspeech_training.aligning.script import Ending, Script
from deepspeech_training.aligning.timeline import Gap

_PADDING = 0.4  # seconds of its pause that a clip gets at each end, or else half of the pause
_CUT_COSTS = {Ending.WORD: 6.0, Ending.PHRASE: 2.0, Ending.SENTENCE: -1.0}  # so each sentence is a clip if it can be
_LOSS_A_SECOND = 10.0
_DIP_COST = 8.0  # more than any cut at a pause, so that a dip is only used to save speech
_GAIN_A_DB = 0.1


class Clip(NamedTuple):
    """The words that were aligned, from `first` up to `end`, and the seconds of the recording that hold them."""

    first: int
    end: int
    start_time: float
    end_time: float
    score: float


def score(words: Sequence[AlignedWord], script: Script) -> float:
    """From 0 to 1: how likely the model finds these words beside the greedy hypothesis, for each label."""
    label_count = sum(len(script.words[word.number].labels) for word in words)
    return math.exp(-sum(word.cost for word in words) / label_count)


def _is_clean_break(script: Script, number: int) -> bool:
    """Before this word: a sentence ends, or punctuation sets off a tag or a word that cannot be listened for."""
    ending = script.ending_before(number)
    neighbours = script.words[number - 1 : number + 1]
    is_expected = ending == Ending.PHRASE and any(word.fault or word.is_tag for word in neighbours)
    return ending == Ending.SENTENCE or is_expected


def trusted_runs(passage: Passage, script: Script) -> Iterator[Passage]:
    """Where reader and text part within a sentence, it is unsure at just which word, so one more is left out."""
    for is_doubtful, group in groupby(passage, lambda word: word.is_doubtful):
        run = list(group)
        first = 0 if _is_clean_break(script, run[0].number) else 1
        end = len(run) if _is_clean_break(script, run[-1].number + 1) else -1
        run = run[first:end]
        if run and not is_doubtful:
            yield run


def _span(
    first: AlignedWord, last: AlignedWord, lengths: Tuple[float, float], seconds: float
) -> Optional[Tuple[float, float]]:
    """The times of a clip with these words at its ends. It takes more or less of the pauses to get a fit length."""
    assert first.gap_before and last.gap_after
    (earliest, start), (end, latest) = first.gap_before.last_pause, last.gap_after.first_pause
    room_before, room_after = min((start - earliest) / 2, start), min((latest - end) / 2, seconds - end)
    usual = end - start + min(room_before, _PADDING) + min(room_after, _PADDING)
    least = end - start + min(room_before, _PADDING / 3) + min(room_after, _PADDING / 3)
    length = min(max(usual, lengths[0] + 0.002), lengths[1] - 0.002)  # Times are then rounded.
    if not least <= length <= end - start + room_before + room_after + 1e-9 or end <= start:
        return None
    spare = length - (end - start)
    before = min(room_before, max(spare / 2, spare - room_after))
    return round(start - before, 3), round(end + spare - before, 3)


def _cut_cost(gap: Gap, ending: Ending) -> float:
    if gap.dip_db is None:
        return _CUT_COSTS[ending] - min(gap.first_pause.seconds, 0.5)
    return _CUT_COSTS[ending] + _DIP_COST - _GAIN_A_DB * min(gap.dip_db, 40)


def cut(run: Passage, script: Script, lengths: Tuple[float, float], seconds: float) -> List[Clip]:
    """The clips that lose least speech and have the best cuts. `lengths` are a clip's least and most seconds."""
    costs = [0.0]  # the least for each number of words from the start
    choices: List[Tuple[int, Optional[Tuple[float, float]]]] = [(0, None)]  # where the last clip or loss starts
    for end, last in enumerate(run, 1):
        costs.append(costs[-1] + _LOSS_A_SECOND * max(last.end - last.start, 0.1))
        choices.append((end - 1, None))
        if not last.gap_after:
            continue
        cut_cost = _cut_cost(last.gap_after, script.words[last.number].ending)
        for first in reversed(range(end)):
            if last.end - run[first].start > lengths[1]:
                break
            span = _span(run[first], last, lengths, seconds) if run[first].gap_before else None
            if span and costs[first] + cut_cost < costs[end]:
                costs[end], choices[end] = costs[first] + cut_cost, (first, span)
    clips, end = [], len(run)
    while end:
        first, span = choices[end]
        if span:
            clips.append(Clip(first, end, *span, score(run[first:end], script)))
        end = first
    return clips[::-1]
