"""What `label` needs of a model that writes transcripts."""

from abc import abstractmethod
from typing import List, NamedTuple, Optional, Sequence

import numpy as np

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.model import Closable


class Hypothesis(NamedTuple):
    """What a model heard in one clip, before any cleaning. Only Whisper has the fields with defaults."""

    text: str
    confidence: float  # from 0 to 1
    is_unfinished: bool = False  # it was stopped, in a loop or at its limit of tokens
    no_speech: float = 0.0  # the probability that nobody speaks; 1 if the text is a caption of a sound
    right_language: float = 1.0  # the probability of the language that was asked for
    likeliest_language: str = ""


class Labeller(Closable):
    """A loaded model: a teacher, or the user's own."""

    name: str  # for the manifest
    identity: str  # differs wherever its hypotheses may
    min_confidence: Optional[float] = None  # None if its confidence has no fixed scale
    alphabet: Optional[Alphabet] = None  # if its text is spelt with the user's labels already

    @abstractmethod
    def transcribe(self, clips: Sequence[np.ndarray]) -> List[Hypothesis]:
        """Each clip is mono, at 16 kHz."""

    def close(self) -> None:
        """Only the user's own model has threads or a session to let go of."""
