"""What was said and when: in frames as a search returns it, and in seconds as a recogniser does."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Dict, List, Optional, Sequence, Tuple
from unicodedata import category

from .alphabet import Alphabet
from .features import FeatureSettings

TimedLabel = Tuple[int, int, float]  # a label, the frame at which it is output, and its probability there


@dataclass(frozen=True)
class Word:
    """One word of a `Transcript`. Times are in frames, the end being one past the frame of the last label."""

    text: str
    start: int
    end: int
    confidence: float  # the geometric mean of its labels' probabilities, from 0 to 1


@dataclass(frozen=True)
class Command:
    """Which of the phrases was said."""

    name: str  # what follows `->` in its line, if anything does
    slots: Dict[str, str] = field(hash=False)  # the value of each list
    confidence: float  # from 0 to 1


@dataclass(frozen=True)
class Transcript:
    """One hypothesis of a clip, as a search gives it."""

    text: str  # The labels as they are, so it may end in a space.
    score: float  # A natural log, with the language model's terms; the DeepSpeech clients call it confidence.
    words: Tuple[Word, ...]
    labels: Sequence[TimedLabel] = field(default=(), compare=False, repr=False)
    command: Optional[Command] = None


def make_transcript(labels: Sequence[TimedLabel], score: float, alphabet: Alphabet, characters: bool) -> Transcript:
    """Each character is a word of its own with `characters`, as for a bytes-mode scorer, or if no label is a space."""

    def continues_a_character(piece: str) -> bool:
        return "\x80" <= piece < "\xc0" if alphabet.bytes_mode else category(piece[0])[0] == "M"

    characters = characters or " " not in alphabet.labels
    groups: List[List[TimedLabel]] = [[]]
    for timed in labels:
        piece = alphabet.labels[timed[0]]
        if piece == " " or (characters and not continues_a_character(piece)):
            groups.append([])
        if piece != " ":
            groups[-1].append(timed)
    words = []
    for group in filter(None, groups):
        indices, frames, probabilities = zip(*group)
        confidence = math.exp(sum(map(math.log, probabilities)) / len(group))
        words.append(Word(alphabet.decode(indices), frames[0], frames[-1] + 1, confidence))
    return Transcript(alphabet.decode(label for label, _, _ in labels), score, tuple(words), labels)


@dataclass(frozen=True)
class TimedWord:
    """One word, with its times in seconds from the start of the audio."""

    text: str
    start: float
    end: float
    confidence: float  # the geometric mean of its labels' probabilities, from 0 to 1


@dataclass(frozen=True)
class Segment:
    """Speech between two silences, or all of a stream."""

    start: float
    end: float
    text: str
    words: Tuple[TimedWord, ...] = ()  # ds_ctcdecoder gives none
    score: float = field(default=0.0, compare=False, repr=False)  # its `Transcript`'s, which ranks the hypotheses
    alternatives: Tuple["Segment", ...] = field(default=(), repr=False)  # from a live stream, if asked; best first
    command: Optional[Command] = None  # with phrases, unless the speech is rejected and the text is empty

    def shifted(self, seconds: float) -> "Segment":
        """The same, that much later. The rounding keeps two ways to one moment from differing in the last bit."""

        def later(time: float) -> float:
            return round(time + seconds, 9)

        words = tuple(TimedWord(word.text, later(word.start), later(word.end), word.confidence) for word in self.words)
        return replace(self, start=later(self.start), end=later(self.end), words=words)

    @property
    def confidence(self) -> Optional[float]:
        """Its command's, or else the mean over its words."""
        if self.command:
            return self.command.confidence
        return sum(word.confidence for word in self.words) / len(self.words) if self.words else None


@dataclass(frozen=True)
class Transcription:
    """The text of a whole recording, segment by segment."""

    segments: Tuple[Segment, ...]

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.segments)

    @property
    def words(self) -> Tuple[TimedWord, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @property
    def commands(self) -> Tuple[Command, ...]:
        return tuple(segment.command for segment in self.segments if segment.command)


def make_segment(transcript: Transcript, first_sample: int, sample_count: int, features: FeatureSettings) -> Segment:
    def seconds(samples: int) -> float:
        return (first_sample + min(samples, sample_count)) / features.sample_rate

    step = features.step_samples
    words = (
        TimedWord(word.text, seconds(word.start * step), seconds(word.end * step), word.confidence)
        for word in transcript.words
    )
    text = " ".join(transcript.text.split())
    return Segment(seconds(0), seconds(sample_count), text, tuple(words), transcript.score, command=transcript.command)


def json_fields(segment: Segment) -> Dict[str, Any]:
    def fields(part: Any) -> Dict[str, Any]:
        confidence = None if part.confidence is None else round(part.confidence, 4)
        return {"start": round(part.start, 3), "end": round(part.end, 3), "text": part.text, "confidence": confidence}

    command = {"command": segment.command.name, "slots": segment.command.slots} if segment.command else {}
    return {**fields(segment), **command, "words": list(map(fields, segment.words))}


def json_line(segment: Segment) -> str:
    return json.dumps(json_fields(segment), ensure_ascii=False) + "\n"


def text_line(segment: Segment) -> str:
    return segment.text + "\n"
