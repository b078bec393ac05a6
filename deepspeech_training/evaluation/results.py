"""The results of a test, as data. Errors are kept as counts, so that sets can be pooled."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Optional, Sequence, Tuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.evaluation.edits import comparable
from deepspeech_training.evaluation.overlap import Overlap
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import shell_quote
from deepspeech_training.voices import NOT_KNOWN, TrainingSpeech

if TYPE_CHECKING:  # It loads the decoder.
    from deepspeech_training.evaluation.unknown_words import UnknownWords


@dataclass(frozen=True)
class ErrorCounts:
    """Edit distances and reference lengths. A set's rate is its total distance over its total length."""

    char_distance: int = 0
    char_length: int = 0
    word_distance: int = 0
    word_length: int = 0

    # Against an empty reference, each inserted unit counts as one whole error.
    @property
    def wer(self) -> float:
        return self.word_distance / max(self.word_length, 1)

    @property
    def cer(self) -> float:
        return self.char_distance / max(self.char_length, 1)

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.char_distance + other.char_distance,
            self.char_length + other.char_length,
            self.word_distance + other.word_distance,
            self.word_length + other.word_length,
        )


def greedy_text(path: np.ndarray, alphabet: Alphabet) -> str:
    """What each frame's likeliest class spells, once repeats are merged and blanks dropped."""
    merged = path[np.diff(path, prepend=-1) != 0]
    return alphabet.decode(merged[merged != alphabet.size].tolist())


def count_errors(reference: str, hypothesis: str) -> ErrorCounts:
    """Levenshtein distances over code points (spaces included) and over words, of the texts' comparable forms."""
    reference, hypothesis = comparable(reference), comparable(hypothesis)
    words = reference.split()
    return ErrorCounts(
        char_distance=Levenshtein.distance(reference, hypothesis),
        char_length=len(reference),
        word_distance=Levenshtein.distance(words, hypothesis.split()),
        word_length=len(words),
    )


def describe_condition(augment: Sequence[str], flag: str = "augment") -> str:
    return " ".join(f"--{flag} {shell_quote(each)}" for each in augment)


@dataclass(frozen=True)
class ClipResult:
    """What was said in one clip, what the model heard, and how far apart the two are."""

    clip_id: str
    duration: float
    reference: str
    hypothesis: str
    loss: float  # infinite if the transcript does not fit the alphabet or the audio's length
    errors: ErrorCounts
    speaker: str = ""
    source: Optional[AudioSource] = None
    unknown_words: Optional["UnknownWords"] = None  # with a scorer
    outside_vocabulary: Tuple[str, ...] = ()  # those words of the reference, in order
    trained_on: str = NOT_KNOWN  # its voice: yes, no, not in fine-tuning, or not known
    errors_without_marks: Optional[ErrorCounts] = None  # with --ignore_marks
    outcome: str = ""  # with --phrases: right, missed, wrong, rejected or falsely accepted


@dataclass(frozen=True)
class SetResult:
    """The results of one test set. Its error rates are capped at 1, as in DeepSpeech."""

    name: str
    clips: Tuple[ClipResult, ...]  # from best to worst
    unreadable_rows: int = 0
    unknown_words: Optional["UnknownWords"] = None  # with a scorer
    model_labelled: int = 0  # clips
    condition: Tuple[str, ...] = ()  # the --augment that the clips were tested under
    training: TrainingSpeech = TrainingSpeech()
    overlap: Overlap = Overlap()  # known only to a job that has the training set
    ignored_marks: Tuple[str, ...] = ()  # as --ignore_marks names them

    def __repr__(self) -> str:
        return f"<{self.name}: WER {self.wer:.1%}, CER {self.cer:.1%}, loss {self.loss:.2f}, {len(self.clips)} clips>"

    @property
    def errors(self) -> ErrorCounts:
        return sum((clip.errors for clip in self.clips), ErrorCounts())

    @property
    def errors_without_marks(self) -> Optional[ErrorCounts]:
        counts = (clip.errors_without_marks or clip.errors for clip in self.clips)
        return sum(counts, ErrorCounts()) if self.ignored_marks else None

    @property
    def wer(self) -> float:
        return min(1.0, self.errors.wer)

    @property
    def cer(self) -> float:
        return min(1.0, self.errors.cer)

    @property
    def loss(self) -> float:
        """The mean over the clips that have one."""
        losses = [clip.loss for clip in self.clips if math.isfinite(clip.loss)]
        return sum(losses) / len(losses) if losses else math.inf
