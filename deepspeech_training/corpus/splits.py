"""The one way of holding out dev and test sets: whole speakers if they fit, or else recordings, or else clips."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.report import counted, summarize
from deepspeech_training.errors import UserError
from deepspeech_training.voices import speaker_key

log = logging.getLogger(__name__)

_MINOR_VOICE = 0.2  # A speaker with more of the clips is a main voice, unless the set is to be as large.


@dataclass(frozen=True)
class Shares:
    """The fractions of the clips to hold out. Unless they are `asked` for, only a corpus's first import is split."""

    dev: float = 0.0
    test: float = 0.0
    asked: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if not (self.dev >= 0 and self.test >= 0 and self.dev + self.test < 1):
            raise UserError("--dev_fraction and --test_fraction must be 0 or more, and add up to less than 1.")

    def given(self, dev: Optional[float], test: Optional[float]) -> "Shares":
        """With the user's fractions in place of these defaults."""
        asked = dev is not None or test is not None
        return Shares(self.dev if dev is None else dev, self.test if test is None else test, asked)


def _in_order(groups: List[str], seed: Optional[int]) -> List[str]:
    if seed is None:  # The order of the hashes owes nothing to that of the files.
        return sorted(groups, key=lambda group: hashlib.sha256(group.encode("utf-8", "surrogatepass")).digest())
    return [groups[index] for index in np.random.RandomState(seed % 2**32).permutation(len(groups))]


def _fill(sizes: Counter, wanted: float, largest: float, room: int, seed: Optional[int]) -> List[str]:
    """Groups of about `wanted` clips in all, and of `room` at most."""
    chosen, total = [], 0
    for group in _in_order(list(sizes), seed):
        if abs(total + sizes[group] - wanted) < abs(total - wanted) and total + sizes[group] <= room:
            chosen.append(group)
            total += sizes[group]
    if total < wanted / 2:
        fitting = [group for group in sizes.keys() - chosen if total + sizes[group] <= min(largest, room)]
        chosen += sorted(_in_order(sorted(fitting), seed), key=sizes.__getitem__)[:1]
    return chosen


def split(
    speakers: Sequence[str], recordings: Sequence[str], clips: Sequence[str], shares: Shares, seed: Optional[int] = None
) -> Optional[List[str]]:
    """The set of each clip, or None if there are too few. Clips with one name in `clips` stay together."""
    voices = [speaker_key(speaker) or recording for speaker, recording in zip(speakers, recordings)]
    fractions = [(name, share) for name, share in (("test", shares.test), ("dev", shares.dev)) if share]
    sets = ["train"] * len(clips)
    for filled, (name, share) in enumerate(fractions):
        wanted, total = max(1, round(share * len(clips))), 0
        for groups in (voices, recordings, clips):
            free = [index for index, present in enumerate(sets) if present == "train"]
            room = len(free) - (len(fractions) - filled)  # Each later set, training too, needs a clip.
            largest = max(2 * wanted, _MINOR_VOICE * len(clips)) if groups is voices else 2 * wanted
            sizes = Counter(groups[index] for index in free)
            chosen = set(_fill(sizes, wanted - total, room if groups is clips else largest - total, room, seed))
            for index in free:
                if groups[index] in chosen:
                    sets[index], total = name, total + 1
            if total >= wanted / 2:
                break
        if not total:
            return None
    trained_voices = {speaker_key(speaker) for speaker, name in zip(speakers, sets) if name == "train"}
    if any(name != "train" and speaker_key(speaker) in trained_voices for speaker, name in zip(speakers, sets)):
        log.warning(
            "There are too few speakers of a fitting size to hold out, so some of each voice is held out instead. "
            "Those clips have voices that are trained on, and will flatter the model."
        )
    return sets


def fit_to_hold_out(is_models: np.ndarray, shares: Shares) -> np.ndarray:
    """A model's text measures nothing, so it is held out only if the other clips cannot fill every set."""
    return ~is_models | ((~is_models).sum() <= bool(shares.dev) + bool(shares.test))


def split_clips(clips: ClipSet, shares: Shares, seed: Optional[int] = None) -> Optional[np.ndarray]:
    """The same for measured clips."""
    fit = fit_to_hold_out(clips.model_labelled, shares)
    if not fit.all():
        log.info("Only the %s without a model's labels can be held out.", counted(int(fit.sum()), "clip"))
    sounds = [str(checksum) for checksum in clips.columns["checksum"][fit].tolist()]
    chosen = split(list(clips.columns["speaker"][fit]), sounds, list(sounds), shares, seed)
    if chosen is None:
        return None
    sets = np.full(len(clips), "train", object)
    sets[fit] = chosen
    return sets


def split_off_dev(clips: ClipSet, fraction: float, seed: int) -> Tuple[ClipSet, ClipSet]:
    """A training set and a dev set, with no audio in both."""
    if not 0 < fraction < 1:
        raise UserError(f"The fraction of clips for the dev set must lie between 0 and 1, not {fraction:g}.")
    sets = split_clips(clips, Shares(dev=fraction), seed)
    checksums = clips.columns["checksum"]
    if sets is None or np.isin(checksums, checksums[sets == "dev"]).all():
        raise UserError(f"{clips.name} has too few different clips to split a dev set from it.")
    dev = ClipSet(f"{clips.name} (dev split)", **clips.select(sets == "dev").columns)
    log.info("%s: %s", dev.name, summarize(dev))
    return clips.select(~np.isin(checksums, dev.columns["checksum"])), dev
