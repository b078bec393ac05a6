"""Whose speech a model was trained on. A checkpoint holds digests of the speakers' names, and never the names."""

import hashlib
import unicodedata
from typing import FrozenSet, Iterable, NamedTuple

from deepspeech_training.runtime.audio.reading import EXTENSIONS

# Whether a voice was trained on.
YES, NO, NOT_IN_FINE_TUNING, NOT_KNOWN = "yes", "no", "not in fine-tuning", "not known"
_UNNAMED = "unnamed"  # stands for the speakers of clips that name none
_UNRECORDED = "unrecorded"  # and for those of earlier training that kept no record


def speaker_key(speaker: str) -> str:
    """A name as it is compared, so that Eva and eva are one person."""
    return unicodedata.normalize("NFKC", speaker).casefold().strip()


def _digest(speaker: str) -> str:
    key = speaker_key(speaker)
    # A recording's name stands in for its speaker to keep it in one set, and says nothing of whose voice it is.
    if not key or key.endswith(EXTENSIONS):
        return _UNNAMED
    return hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:10]


def add_speakers(record: str, speakers: Iterable[str], was_trained_before: bool) -> str:
    """A run's record of its speakers, with these in it too."""
    earlier = record.split() or [_UNRECORDED] * was_trained_before
    return " ".join(sorted({*earlier, *map(_digest, set(speakers))}))


class TrainingSpeech(NamedTuple):
    """What is known of a model's training. With no digests, nothing is."""

    digests: FrozenSet[str] = frozenset()
    seconds: float = 0.0  # of its latest training set
    is_fine_tuned: bool = False

    @property
    def has_unnamed_speakers(self) -> bool:
        return _UNNAMED in self.digests

    @property
    def voice_count(self) -> int:
        """0 if it is not known."""
        return 0 if self.digests & {_UNNAMED, _UNRECORDED} else len(self.digests)

    def has(self, speaker: str) -> str:
        if _digest(speaker) == _UNNAMED or not self.digests:
            return NOT_KNOWN
        if _digest(speaker) in self.digests:
            return YES
        if self.voice_count:
            return NO
        return NOT_IN_FINE_TUNING if self.is_fine_tuned and not self.has_unnamed_speakers else NOT_KNOWN
