"""What recognition needs of a model, whatever runs it."""

from abc import ABC, abstractmethod
from typing import Any, List, Sequence, Tuple, TypeVar

import numpy as np

from .alphabet import Alphabet
from .features import COEFFICIENTS, FeatureSettings, context_windows, mfcc
from .narrow_band import NarrowBandCaution

_Self = TypeVar("_Self")


class Closable(ABC):
    """What holds memory or threads until it is closed, as the end of a `with` does."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Let go of them."""


class AcousticModel(Closable):
    """A network with its weights, ready to run. Probabilities are [frames, classes], with the blank last."""

    alphabet: Alphabet
    features: FeatureSettings
    description: str
    narrow_band: NarrowBandCaution  # Whoever computes features from a user's audio shows them to this.
    is_closed = False  # set by its recogniser, whose streams may outlive it
    stride = 1  # every `step` of a stream but the last takes a multiple of this many frames, as a rule

    @property
    def least_stride(self) -> int:
        """The shortest stride that gives the same results. It lowers a stream's delay, and costs time."""
        return self.stride

    def warm_up(self) -> None:
        """Run in every way that recognition does, so that whatever is compiled or built on first use is there."""
        clip = np.zeros((2 * self.stride, COEFFICIENTS), np.float32)
        self.probabilities([clip, clip[:1]])
        _, state = self.step(context_windows(clip), self.initial_state())
        self.step(context_windows(clip[:1]), state)

    def run_on_audio(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        """The probabilities for each clip's samples, which are at the model's rate."""
        features = [mfcc(samples, self.features) for samples in clips]
        self.narrow_band.check(features)
        return self.probabilities(features)

    @abstractmethod
    def probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        """For each clip's MFCCs, [frames, 26]."""

    @abstractmethod
    def initial_state(self) -> Any:
        """What the network remembers before the first frame."""

    @abstractmethod
    def step(self, windows: np.ndarray, state: Any) -> Tuple[np.ndarray, Any]:
        """The probabilities for one or more further context windows, [frames, 19, 26], and the state after them."""
