"""From a path to the passages that were read: when each word was said, and whether to believe it."""

import math
from itertools import compress
from typing import Iterator, List, NamedTuple, Optional, Sequence

import numpy as np

from deepspeech_training.aligning.script import Ending, Script
from deepspeech_training.aligning.search import OFF_TEXT, Frames, Search
from deepspeech_training.aligning.timeline import Gap, Timeline

_SHORT_WORD = 2  # labels. A weak model may put such a word on the wrong side of a pause.
_HALF_A_LETTER = 0.04  # seconds
_LONGEST_SOUND_WITHOUT_LABEL = 1.2
_CHANCE_COST = 0.75  # Words that fit the sound by chance cost at least this share of what they earn.
_SURE_MARGIN = 9.0  # nats of evidence, beyond the log of the number of ways to pair the text with the recording
_MOST_WORDS_TO_A_NEIGHBOUR = 40
# A word is doubted if its misfit is over the least, plus a multiple of the misfit that most words stay under.
_LEAST_DOUBTED_MISFIT, _MULTIPLE, _MOST_WORDS_PERCENTILE = 2.9, 1.25, 85


class AlignedWord(NamedTuple):
    """A word of the script, where it was found."""

    number: int
    start: float
    end: float
    cost: float  # by which the model prefers its greedy hypothesis, in nats
    earned: float  # by its labels
    is_doubtful: bool
    gap_before: Optional[Gap]
    gap_after: Optional[Gap]


Passage = List[AlignedWord]  # words that follow each other in the script, said with nothing between them


def find_passages(frames: Frames, timeline: Timeline, search: Search) -> List[Passage]:
    is_on_text = frames.places != OFF_TEXT
    goes_on = is_on_text[:-1] & is_on_text[1:] & (np.diff(frames.places) == frames.is_onset[1:])
    borders = np.r_[0, np.flatnonzero(~goes_on & (is_on_text[:-1] | is_on_text[1:])) + 1, len(is_on_text)]
    runs = [range(first, end) for first, end in zip(borders, borders[1:]) if is_on_text[first]]
    passages = [part for run in runs for part in _unbroken(list(_words(run, frames, timeline, search)), timeline)]
    passages = _beyond_chance(passages, math.log(len(frames.times) * len(search.script.labels)) + _SURE_MARGIN)
    return _with_doubts(passages, search.script) if passages else []


def _words(run: range, frames: Frames, timeline: Timeline, search: Search) -> Iterator[AlignedWord]:
    """The whole words in a run of frames that stays on the text."""
    script, starts = search.script, search.script.label_starts
    first_event, end_event = np.searchsorted(timeline.event_frames, (run.start, run.stop)).tolist()
    if first_event == end_event:
        return
    first_label = int(frames.places[timeline.event_frames[first_event]])
    shift = first_event - first_label  # from a label to its event
    for number in range(np.searchsorted(starts, first_label), np.searchsorted(starts, end_event - shift, "right") - 1):
        first, end = int(starts[number]) + shift, int(starts[number + 1]) + shift
        if first == end:
            continue
        end_frame = timeline.event_frames[end] if end < end_event else run.stop
        cost = float(frames.costs[timeline.event_frames[first] : end_frame].sum())
        earned = float(search.earnings[first - shift : end - shift].sum())
        before, after = _gap(timeline, script, number, first), _gap(timeline, script, number + 1, end)
        times = timeline.event_times[first:end].tolist()
        # A dip is a place to cut, and may lie well before or after the word's own edge.
        start = before.last_pause.end if before and before.dip_db is None else max(0.0, times[0] - _HALF_A_LETTER)
        stop = float(timeline.event_times[end]) - _HALF_A_LETTER if end < end_event else times[-1] + _HALF_A_LETTER
        stop = max(start, after.first_pause.start if after and after.dip_db is None else stop)
        points = [start, *times, stop]
        is_hollow = max(map(timeline.sound_between, points, points[1:])) > _LONGEST_SOUND_WITHOUT_LABEL
        yield AlignedWord(number, start, stop, cost, earned, is_hollow, before, after)


def _gap(timeline: Timeline, script: Script, number: int, event: int) -> Optional[Gap]:
    """The one before a word, which starts at that event."""
    ending = script.ending_before(number)
    sizes = [len(script.words[each].labels) if 0 <= each < len(script.words) else 0 for each in (number - 1, number)]
    if ending > Ending.WORD:
        return timeline.gap(event, ending, sizes[0] > _SHORT_WORD, sizes[1] > _SHORT_WORD)
    is_risky = script.words[number].space and any(0 < size <= _SHORT_WORD for size in sizes)
    return None if is_risky else timeline.gap(event, ending)


def _unbroken(words: List[AlignedWord], timeline: Timeline) -> Iterator[Passage]:
    """The parts between sounds for which the model gives no label, such as music."""
    sounds = (timeline.sound_between(word.end, following.start) for word, following in zip(words, words[1:]))
    return _split(words, [sound > _LONGEST_SOUND_WITHOUT_LABEL for sound in sounds])


def _split(words: List[AlignedWord], is_last: List[bool]) -> Iterator[Passage]:
    ends = [*compress(range(1, len(words)), is_last), len(words)]
    return (words[first:end] for first, end in zip([0, *ends], ends) if first < end)


def _evidence(words: Sequence[AlignedWord]) -> float:
    return sum(_CHANCE_COST * word.earned - word.cost for word in words)


def _beyond_chance(passages: List[Passage], sure_evidence: float) -> List[Passage]:
    """A few words fit somewhere in any speech. They count only if they lead to or from a passage that counts."""
    passages = [passage for passage in passages if _evidence(passage) > 0]
    counts = [_evidence(passage) >= sure_evidence for passage in passages]
    neighbours = [
        (earlier, earlier + 1)
        for earlier, (passage, following) in enumerate(zip(passages, passages[1:]))
        if 0 < following[0].number - passage[-1].number <= _MOST_WORDS_TO_A_NEIGHBOUR
    ]
    for earlier, later in [*neighbours, *reversed(neighbours)]:
        counts[earlier] = counts[later] = counts[earlier] or counts[later]
    return list(compress(passages, counts))


def _with_doubts(passages: List[Passage], script: Script) -> List[Passage]:
    """Doubts sentences that fit no better than chance, and words that fit far worse than the rest of this recording."""
    words = [word for passage in passages for word in passage]
    usual_cost = sum(word.cost for word in words) / sum(word.earned for word in words)

    def misfit(word: AlignedWord) -> float:
        return (word.cost - usual_cost * word.earned) / math.sqrt(word.earned) if word.earned else 0.0

    limit = _LEAST_DOUBTED_MISFIT + _MULTIPLE * np.percentile(list(map(misfit, words)), _MOST_WORDS_PERCENTILE)

    def judged(passage: Passage) -> Iterator[AlignedWord]:
        for sentence in _split(passage, [script.words[word.number].ending == Ending.SENTENCE for word in passage]):
            is_forced = _evidence(sentence) < 0
            for word in sentence:
                yield word._replace(is_doubtful=bool(word.is_doubtful or is_forced or misfit(word) > limit))

    return [list(judged(passage)) for passage in passages]
