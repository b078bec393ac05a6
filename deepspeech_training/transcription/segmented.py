"""A person's ELAN file or TextGrid with empty annotations: which of those a model is to fill."""

import bisect
import itertools
import logging
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from pathlib import Path
from typing import Dict, Iterator, List, Mapping, NamedTuple, Sequence

from deepspeech_training.errors import UserError
from deepspeech_training.importers.tiers import Tier, is_named, is_named_as_transcript, may_be_transcript
from deepspeech_training.io.progress import some_of

log = logging.getLogger(__name__)


class Slot(NamedTuple):
    """One annotation, with or without text. Times are seconds of the recording."""

    tier: int  # its index among the file's tiers
    place: int  # where the file holds it
    start: float
    end: float
    text: str


class SegmentedFile(ABC):
    """A parsed file, of which a copy can be made with more text in it."""

    path: str
    recording: str  # whose times the slots have
    offsets: Dict[Path, float]  # each of its recordings, with the seconds to add for that
    tiers: List[Tier]  # with their names and relations; their annotations are the slots
    slots: List[Slot]
    pauses_are_slots: bool  # as in Praat, where a tier is all intervals

    @abstractmethod
    def filled(self, texts: Mapping[Slot, str], marks: Mapping[Slot, str], destination: str) -> bytes:
        """The copy that is to be written to `destination`."""


class Filling:
    """The empty annotations of the tiers that `patterns` name or, with none, of those that can only be transcripts."""

    def __init__(self, file: SegmentedFile, patterns: Sequence[str]) -> None:
        self.file = file
        self._slots: Dict[int, List[Slot]] = defaultdict(list)
        for slot in file.slots:
            self._slots[slot.tier].append(slot)
        likely = self._likely_tiers()
        self._chosen = [at for at in self._slots if is_named(file.tiers[at], patterns)] if patterns else likely
        self.empty = sorted(
            (slot for at in self._chosen for slot in self._slots[at] if not slot.text and slot.start < slot.end),
            key=lambda slot: slot.start,
        )
        for pattern in patterns:
            if not any(is_named(tier, [pattern]) for tier in file.tiers):
                raise self._unclear(f"--tier {pattern!r} names none of its tiers")
        if not self.empty:
            raise self._unclear("no tier of transcripts has an empty annotation to fill")
        for one, other in itertools.combinations(() if patterns else likely, 2):
            if self._are_parallel(one, other):
                raise self._unclear(f"{self._name(one)} and {self._name(other)} have the same annotations' times")
        self._others = [at for at in likely if not any(self._are_parallel(at, each) for each in self._chosen)]

    def spoken(self, moments: Sequence[float]) -> List[Slot]:
        """The empty intervals that are no pauses, given the moments at which words are heard, in order.

        One speaker's pause takes in the others' turns. So a word belongs to an interval that has text, or else to the
        shortest that holds it, and an interval is a turn if at least half of its words belong to it.
        """

        def held(slot: Slot) -> range:
            return range(bisect.bisect_left(moments, slot.start), bisect.bisect_left(moments, slot.end))

        def claim(slot: Slot) -> float:
            return 0 if slot.text else round(slot.end - slot.start, 2)

        holders: Dict[int, List[Slot]] = defaultdict(list)
        for slot in (slot for at in {*self._chosen, *self._others} for slot in self._slots[at]):
            for word in held(slot):
                holders[word].append(slot)
        owned: Counter = Counter()
        tied: Counter = Counter()
        for slots in holders.values():
            best = [slot for slot in slots if claim(slot) == min(map(claim, slots))]
            (owned if len(best) == 1 else tied).update(best)
        doubtful = sorted({slot.start for slot in self.empty if 2 * tied[slot] > len(held(slot))})
        if doubtful:
            log.warning(
                "%s does not tell who speaks from %s s, since two tiers have the same empty interval. Both stay empty.",
                self.file.path,
                some_of((f"{start:.2f}" for start in doubtful), 10),
            )
        return [slot for slot in self.empty if owned[slot] and 2 * owned[slot] >= len(held(slot))]

    def _likely_tiers(self) -> List[int]:
        """A tier that only divides the speech for a transcript below it stays as it is."""
        tiers = self.file.tiers
        likely = [at for at in self._slots if may_be_transcript(tiers[at])]
        parents = {tiers[at].parent for at in likely}
        return [at for at in likely if tiers[at].name not in parents or is_named_as_transcript(tiers[at])]

    def _are_parallel(self, one: int, other: int) -> bool:
        """As a transcript and its translation are, and two speakers are not."""
        spans, others = ({(round(s.start, 2), round(s.end, 2)) for s in self._slots[at]} for at in (one, other))
        return 2 * len(spans & others) > min(len(spans), len(others))

    def _name(self, tier: int) -> str:
        return repr(self.file.tiers[tier].name)

    def _described(self) -> Iterator[str]:
        for at in range(len(self.file.tiers)):
            slots = self._slots.get(at, [])
            yield f"{self._name(at)} ({sum(not slot.text for slot in slots)} of {len(slots)} empty)"

    def _unclear(self, problem: str) -> UserError:
        listed = some_of(self._described(), 20) or "none"
        return UserError(
            f"{self.file.path}: {problem}. --tier NAME chooses the tiers to fill, out of: {listed}.\n"
            f"For a new draft of the whole recording, give {self.file.recording} as --src."
        )
