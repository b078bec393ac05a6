"""Where a test's errors lie, along a shortest edit path, and how sure its figures are. Rates are not capped at 1."""

from collections import Counter
from dataclasses import dataclass
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus.report import counted
from deepspeech_training.evaluation.edits import Pair, mistakes
from deepspeech_training.evaluation.results import ClipResult, ErrorCounts, SetResult

FEWEST_TO_RESAMPLE = 10
_RESAMPLES = 2000
_LENGTH_EDGES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024)  # seconds; no clip is longer
_CONFUSIONS = 10


class Interval(NamedTuple):
    """The range in which an error rate probably lies."""

    low: float
    high: float


class LengthBand(NamedTuple):
    """The errors of the clips within a range of lengths."""

    shortest: int  # seconds, inclusive
    longest: int  # exclusive
    clip_count: int
    errors: ErrorCounts


@dataclass(frozen=True)
class Analysis:
    """How sure a set's figures are, and where its errors lie."""

    wer_interval: Optional[Interval]  # 95%; None if the clips are too few, or all alike
    cer_interval: Optional[Interval]
    resampled: str  # such as "130 clips" or "12 speakers"
    word_edits: Dict[str, int]  # substituted, deleted, inserted
    bands: List[LengthBand]
    word_confusions: List[Tuple[Pair, int]]  # commonest first
    character_confusions: List[Tuple[Pair, int]]


def bootstrap_interval(errors: np.ndarray, lengths: np.ndarray) -> Optional[Interval]:
    """The middle 95% of the pooled rate, over sets drawn from these units with replacement. The draws are seeded."""
    if len(errors) < FEWEST_TO_RESAMPLE:
        return None
    random = np.random.RandomState(0)
    draws = (random.randint(len(errors), size=len(errors)) for _ in range(_RESAMPLES))
    low, high = np.percentile([errors[draw].sum() / max(1, lengths[draw].sum()) for draw in draws], (2.5, 97.5))
    return Interval(float(low), float(high)) if low < high else None


def _independent_units(clips: Sequence[ClipResult]) -> Tuple[List[ErrorCounts], str]:
    """One speaker's clips go right or wrong together, so drawing them one by one would give too narrow an interval."""
    speakers: Dict[str, ErrorCounts] = {}
    for clip in clips:
        speakers[clip.speaker] = speakers.get(clip.speaker, ErrorCounts()) + clip.errors
    if "" not in speakers and len(speakers) >= FEWEST_TO_RESAMPLE:
        return list(speakers.values()), f"{len(speakers)} speakers"
    return [clip.errors for clip in clips], counted(len(clips), "clip")


def _bands(clips: Sequence[ClipResult]) -> List[LengthBand]:
    members: Dict[int, List[ErrorCounts]] = {}
    for band, clip in zip(np.searchsorted(_LENGTH_EDGES, [clip.duration for clip in clips], "right"), clips):
        members.setdefault(band, []).append(clip.errors)
    return [
        LengthBand(_LENGTH_EDGES[band - 1], _LENGTH_EDGES[band], len(errors), sum(errors, ErrorCounts()))
        for band, errors in sorted(members.items())
    ]


def _commonest(counts: Dict[Pair, int]) -> List[Tuple[Pair, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_CONFUSIONS]


def analyse(result: SetResult) -> Analysis:
    # In a fixed order, so that the draws do not depend on how losses broke ties.
    clips = sorted(result.clips, key=lambda clip: clip.clip_id)
    units, resampled = _independent_units(clips)
    counts = np.array([(unit.word_distance, unit.word_length, unit.char_distance, unit.char_length) for unit in units])
    words = Counter(pair for clip in clips for pair in mistakes(clip.reference.split(), clip.hypothesis.split()))
    characters = Counter(pair for clip in clips for pair in mistakes(clip.reference, clip.hypothesis))
    kinds = ("substituted", "deleted", "inserted")
    return Analysis(
        wer_interval=bootstrap_interval(counts[:, 0], counts[:, 1]),
        cer_interval=bootstrap_interval(counts[:, 2], counts[:, 3]),
        resampled=resampled,
        word_edits={kind: sum(count for pair, count in words.items() if pair.kind == kind) for kind in kinds},
        bands=_bands(clips),
        word_confusions=_commonest(words),
        character_confusions=_commonest(characters),
    )
