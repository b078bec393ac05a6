"""How far a model disputes each transcript of a set.

A transcript's cost is the negative log probability of its forced alignment. That alone ranks long and hard clips first,
so it is divided by the cost of a decoy: the same labels in another order. For a wrong transcript the two are alike.

A model that was trained on the set has memorised many wrong transcripts, but only for the exact audio. So each clip is
also run slowed, in two other voices. Missing words cost little in any voice, so they are looked for in the features.

A clip's score is the highest of three: the whole clip's cost, its worst stretch's cost, and its unwritten speech. The
constants are empirical, and `benchmarks.wrong_transcripts` measures the result. There, the loss for each character
ranks swapped transcripts as well, but finds fewer of those with a few words too many.
"""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus.clips import Clip, ClipSet, frames_needed
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.results import greedy_text
from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations
from deepspeech_training.feeding.augment.effects import FEATURES
from deepspeech_training.feeding.loader import Batch, Loader
from deepspeech_training.feeding.plan import plan_epoch
from deepspeech_training.feeding.settings import PlanSettings
from deepspeech_training.io.progress import counting
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.jit import entry_compiler
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.model import AcousticModel

log = logging.getLogger(__name__)

# Each goes beyond what the recipes' augmentation lets a model see.
_PERTURBATIONS = (
    (),
    ("tempo[factor=0.7,domain=features]", "vtlp[factor=1.17,domain=features]"),
    ("tempo[factor=0.7,domain=features]", "vtlp[factor=0.85,domain=features]"),
)
_STRETCH_SECONDS = 1.2  # two or three words
# These two are turned into labels at the set's label rate, so that they suit any script.
_SECONDS_TAKEN_ON_TRUST = 0.5  # added to each clip as if right, since a word or two may fit badly by chance
_SECONDS_IN_A_WRONG_STRETCH = 1.5  # A stretch scores 1 if it costs as much as a decoy of this length.
_ALLOWANCE = 0.5  # of the cost elsewhere in the clip, which a hard clip has in every stretch
_UNWRITTEN_SECONDS = 0.8  # A stretch also scores 1 if it has this much speech that no label is near.
_LABEL_REACH_SECONDS = 0.16
_CHANGE_SECONDS = 0.04  # to either side
_ENVELOPE = 13  # the first MFCCs, which leave out the pitch
_HOPELESS = 0.7  # as a set's median score
_LEAST_PROBABILITY = 1e-30
_BATCH_SECONDS = 60.0


@dataclass(frozen=True)
class Dispute:
    """What a model makes of one clip's transcript."""

    index: int  # in its set
    clip: Clip
    score: float  # near 0 if the model agrees; about 1 if it is no better than a decoy; infinite if it cannot fit
    stretch: Optional[Tuple[float, float]]  # in seconds, if the score is that of a part of the clip
    heard: str
    is_heard_altered: bool  # for the clip as it is, the model repeats the transcript


class Ranking(NamedTuple):
    """A set's clips, the most disputed first."""

    clips: ClipSet
    disputes: List[Dispute]

    @property
    def median(self) -> float:
        return self.disputes[len(self.disputes) // 2].score

    @property
    def caution(self) -> str:
        """Empty unless the ranking says little."""
        if self.median <= _HOPELESS:
            return ""
        return (
            f"The model disputes most transcripts of {self.clips.name}. Either it is too weak for this speech, and "
            "the ranking says little, or the transcripts are out of step with the audio."
        )


class _Alignment(NamedTuple):
    """One run of the network over a clip, set against its transcript. Costs are negative log probabilities."""

    text: str
    label_count: int  # of that text
    least_cost: float  # of the likeliest path
    excesses: np.ndarray  # for each frame, what the transcript's best path costs more
    label_frames: np.ndarray  # where that path begins each label
    decoy_excess: float


@entry_compiler([Path(__file__)])
def _search(costs: np.ndarray, states: np.ndarray, totals: np.ndarray, moves: np.ndarray, path: np.ndarray) -> None:
    """Viterbi's search of CTC's states. `totals` starts as 0 for the first and infinite for the others."""
    for frame in range(len(costs)):
        for state in range(len(states) - 1, -1, -1):
            move = 0
            if state > 0 and totals[state - 1] < totals[state]:
                move = 1
            if state > 1 and states[state] != states[state - 2] and totals[state - 2] < totals[state - move]:
                move = 2
            totals[state] = totals[state - move] + costs[frame, states[state]]
            moves[frame, state] = move
    state = len(states) - 1
    if state > 0 and totals[state - 1] < totals[state]:
        state -= 1
    for frame in range(len(costs) - 1, -1, -1):
        path[frame] = states[state]
        state -= moves[frame, state]


def best_path(costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each frame of [frames, classes], its class on the cheapest path that spells the labels, which must fit."""
    states = np.full(2 * len(labels) + 1, costs.shape[1] - 1, np.int32)
    states[1::2] = labels
    totals = np.full(len(states), np.inf)
    totals[0] = 0
    path = np.zeros(len(costs), np.int32)
    moves = np.zeros((len(costs), len(states)), np.int8)
    _search(np.ascontiguousarray(costs, np.float32), states, totals, moves, path)
    return path


def _decoy(labels: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    """Labels that need as many frames. A text such as "a" or "ha ha ha" is much the same backwards."""
    backwards = labels[::-1]
    return backwards if 2 * np.count_nonzero(backwards == labels) < len(labels) else (labels + 1) % alphabet.size


def _label_frames(path: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    return np.flatnonzero((np.diff(path, prepend=-1) != 0) & (path != alphabet.size))


def _align(probabilities: np.ndarray, labels: np.ndarray, alphabet: Alphabet) -> _Alignment:
    costs = -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    frames = np.arange(len(costs))
    likeliest = costs.argmin(axis=1)
    least = costs[frames, likeliest]
    own = best_path(costs, labels)
    decoy = best_path(costs, _decoy(labels, alphabet))
    return _Alignment(
        text=greedy_text(likeliest, alphabet).strip(" "),
        label_count=len(_label_frames(likeliest, alphabet)),
        least_cost=float(least.sum()),
        excesses=costs[frames, own] - least,
        label_frames=_label_frames(own, alphabet),
        decoy_excess=float((costs[frames, decoy] - least).sum()),
    )


def _running_sum(values: np.ndarray, frames: int) -> np.ndarray:
    """From 0 to the whole sum, with the values spread over that many frames."""
    sums = np.append(0, np.cumsum(values, dtype=np.float64))
    return np.interp(np.linspace(0, 1, frames + 1), np.linspace(0, 1, len(sums)), sums)


def _heaviest_stretch(running: np.ndarray, length: int) -> Tuple[int, float]:
    """Where the `length` frames with the largest sum start, and that sum."""
    sums = running[length:] - running[:-length]
    nearly = np.flatnonzero(sums >= 0.99 * sums.max())
    # Of the stretches that hold a short fault whole, the middle one is centred on it.
    return int(np.median(nearly[nearly <= nearly[0] + length])), float(sums.max())


def _unwritten_speech(features: np.ndarray, label_frames: np.ndarray, frame_rate: float) -> np.ndarray:
    """A mask of the frames that no label is near, and whose sound is loud and changes as it does at the labels."""
    if not len(label_frames):
        return np.zeros(len(features), bool)
    side = max(1, round(_CHANGE_SECONDS * frame_rate))
    envelope = np.pad(features[:, :_ENVELOPE], ((side, side), (0, 0)), "edge")
    change = np.linalg.norm(envelope[2 * side :] - envelope[: -2 * side], axis=1)
    loudness = features[:, 0]
    change[loudness <= np.percentile(loudness[label_frames], 10)] = 0
    is_unwritten = change > np.median(change[label_frames])
    reach = round(_LABEL_REACH_SECONDS * frame_rate)
    is_unwritten[(label_frames[:, None] + np.arange(-reach, reach + 1)).clip(0, len(features) - 1)] = False
    return is_unwritten


class _Judge:
    """A model, with a set's usual number of labels a second."""

    def __init__(self, network: AcousticModel, label_rate: float) -> None:
        self._network, self._label_rate = network, label_rate
        perturbations = _PERTURBATIONS if network.features.are_mfccs else _PERTURBATIONS[:1]
        self._augmenters = [Augmenter(parse_augmentations(specs), seed=0) for specs in perturbations]
        self._frame_rate = 1000 / network.features.step_ms

    def judge(self, batch: Batch, indices: np.ndarray, clips: ClipSet) -> Iterator[Dispute]:
        """`clips` has the transcripts that are shown, and the batch those that the model can spell."""
        alphabet = self._network.alphabet
        features = batch.rows
        self._network.narrow_band.check(features)
        runs = [
            self._network.probabilities([each.augment(FEATURES, clip, self._frame_rate, Draw(0)) for clip in features])
            for each in self._augmenters
        ]
        for place, (index, outputs) in enumerate(zip(indices.tolist(), zip(*runs))):
            labels = batch.labels[place, : batch.label_lengths[place]]
            if len(outputs[0]) < max(1, frames_needed(labels.tolist())):
                heard = greedy_text(outputs[0].argmax(axis=1), alphabet)
                yield Dispute(index, clips[index], math.inf, None, heard, False)
                continue
            alignments = [_align(probabilities, labels, alphabet) for probabilities in outputs]
            shown = next((each for each in alignments if each.text != batch.clips[place].transcript), alignments[0])
            score, stretch = self._score(alignments, self._mfccs(clips[index], features[place]))
            yield Dispute(index, clips[index], score, stretch, shown.text, shown is not alignments[0])

    def _mfccs(self, clip: Clip, rows: np.ndarray) -> np.ndarray:
        """An encoder's rows do not show how loud a frame is."""
        own = self._network.features
        if own.are_mfccs:
            return rows
        return FeatureSettings(own.sample_rate, own.window_ms, own.step_ms).rows(clip.read(own.sample_rate))

    def _score(
        self, alignments: Sequence[_Alignment], features: np.ndarray
    ) -> Tuple[float, Optional[Tuple[float, float]]]:
        """That of the whole clip, or that of its worst stretch if it is higher, with the stretch."""
        label_frames, frames = alignments[0].label_frames, len(features)
        size = max(len(label_frames), sum(each.label_count for each in alignments) / len(alignments))
        least = sum(each.least_cost for each in alignments)
        running = np.sum([_running_sum(each.excesses, frames) for each in alignments], axis=0)
        excess = float(running[-1])
        decoy_excess = max(excess, sum(each.decoy_excess for each in alignments))  # By chance, it may be what is said.
        if not decoy_excess:  # Nothing is written, and nothing is heard.
            return 0.0, None
        whole = (least + excess) / (least + decoy_excess) * size / (size + _SECONDS_TAKEN_ON_TRUST * self._label_rate)

        length = min(max(1, round(_STRETCH_SECONDS * self._frame_rate)), frames)
        costly_start, stretch_cost = _heaviest_stretch(running, length)
        cost_elsewhere = (excess - stretch_cost) * length / max(frames - length, length)  # of a stretch as long
        cost_if_wrong = decoy_excess / size * _SECONDS_IN_A_WRONG_STRETCH * self._label_rate
        costly = (stretch_cost - _ALLOWANCE * cost_elsewhere) / cost_if_wrong

        speech = _unwritten_speech(features, label_frames, self._frame_rate)
        unwritten_start, count = _heaviest_stretch(_running_sum(speech, frames), length)
        unwritten = count / self._frame_rate / _UNWRITTEN_SECONDS

        part, start = max((costly, costly_start), (unwritten, unwritten_start))
        if part <= whole:
            return whole, None
        return part, (start / self._frame_rate, (start + length) / self._frame_rate)


def _as_the_model_spells(clips: ClipSet, alphabet: Alphabet) -> ClipSet:
    """Without the characters that it lacks."""
    texts = list(map(alphabet.normalize, clips.transcripts))
    spelt = list(map(alphabet.drop_unknown, texts))
    if not any(texts):
        raise UserError(f"{clips.name} has no transcripts for --model to judge.")
    if 2 * sum(map(len, spelt)) < sum(map(len, texts)):
        raise UserError(
            f"The model's alphabet spells less than half of the text of {clips.name}, so it cannot judge the "
            "transcripts. Give --model one that was trained on this language."
        )
    return clips.with_columns(transcript=np.array(spelt, object))


def _label_rate(clips: ClipSet, alphabet: Alphabet) -> float:
    counts = np.array([len(alphabet.encode(text)) for text in clips.transcripts])
    return float(np.median((counts / clips.durations)[counts > 0]))


def rank_disputes(network: AcousticModel, clips: ClipSet) -> Ranking:
    """The clips' audio must be readable. A clip's score depends on the others only through the set's label rate."""
    spelt = _as_the_model_spells(clips, network.alphabet)
    judge = _Judge(network, _label_rate(spelt, network.alphabet))
    plan = plan_epoch(clips.durations, PlanSettings(batch_seconds=_BATCH_SECONDS, order="sorted"), epoch=0)
    disputes: List[Dispute] = []
    with Loader(spelt, network.alphabet, network.features) as loader, counting("Listening", len(clips)) as progress:
        for (indices,), (batch,) in zip(plan, loader.steps(plan)):
            disputes += judge.judge(batch, indices, clips)
            progress.update(len(indices))
    disputes.sort(key=lambda dispute: (-dispute.score, dispute.index))
    ranking = Ranking(clips, disputes)
    if ranking.caution:
        log.warning("%s", ranking.caution)
    return ranking
