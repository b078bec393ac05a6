"""A model as recognition uses it, whatever runs it: samples in, probabilities out."""

import copy
from abc import ABC, abstractmethod
from typing import Any, List, Optional, Sequence, Tuple, TypeVar, Union

import numpy as np

from .alphabet import Alphabet
from .base.errors import UserError
from .features import FeatureSettings, context_windows
from .narrow_band import NarrowBandCaution

_Self = TypeVar("_Self")
_FRAMES_CHECKED_AT_ONCE = 100  # for narrow-band audio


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
    """A front end and a network with its weights. Probabilities are [frames, classes], with the blank last.

    Callers give audio to `run_on_audio` or `stream`. A backend supplies the abstract methods, which take features.
    """

    is_closed = False  # set by its recogniser, whose streams may outlive it
    stride = 1  # every `step` of a stream but the last takes a multiple of this many frames, as a rule

    def __init__(
        self, alphabet: Alphabet, features: FeatureSettings, heard_narrow_band: Optional[bool], description: str
    ) -> None:
        self.alphabet = alphabet
        self.features = features
        self.description = description
        self.narrow_band = NarrowBandCaution(features, heard_narrow_band)  # A loader's rows must be shown to it too.

    @property
    def least_stride(self) -> int:
        """The shortest stride that gives the same results. It lowers a stream's delay, and costs time."""
        return self.stride

    def check_open(self) -> None:
        if self.is_closed:
            raise UserError("This recogniser is closed, as at the end of a `with`. Load it again.")

    def run_on_audio(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        """The probabilities for each clip's samples, which are at the model's rate."""
        self.check_open()
        rows = [self.features.rows(samples) for samples in clips]
        self.narrow_band.check(rows)
        return self.probabilities(rows)

    def stream(self, step_frames: Optional[int] = None) -> Union["ModelStream", "UtteranceStream"]:
        """The network runs whenever `step_frames` more frames are ready, rounded up to what the model allows."""
        self.check_open()
        if not self.features.are_mfccs:
            return UtteranceStream(self)
        if step_frames is None:
            return ModelStream(self, self.stride)
        if step_frames < 1:
            raise UserError(f"step_frames is {step_frames}; it must be 1 or more.")
        return ModelStream(self, -(-step_frames // self.least_stride) * self.least_stride)

    def warm_up(self) -> None:
        """Run in every way that recognition does, so that whatever is compiled or built on first use is there."""
        self.features.rows(np.zeros(self.features.window_samples, np.float32))  # NumPy imports its FFT on first use.
        self.stream().feed(np.zeros(0, np.float32), is_last=True)
        if self.features.are_mfccs:
            self._warm_up_network()
        else:
            self.run_on_audio([np.zeros(self.features.window_samples, np.float32)])

    def _warm_up_network(self) -> None:
        clip = np.zeros((2 * self.stride, self.features.width), np.float32)
        self.probabilities([clip, clip[:1]])
        _, state = self.step(context_windows(clip), self.initial_state())
        self.step(context_windows(clip[:1]), state)

    @abstractmethod
    def probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        """For each clip's rows from the front end."""

    @abstractmethod
    def initial_state(self) -> Any:
        """What the network remembers before the first frame."""

    @abstractmethod
    def step(self, windows: np.ndarray, state: Any) -> Tuple[np.ndarray, Any]:
        """The probabilities for one or more further context windows, and the state after them."""


class ModelStream:
    """A model's forward pass over audio that is still arriving."""

    def __init__(self, model: AcousticModel, step_frames: int) -> None:
        from .compiled_features import WindowStream  # Whole clips do without numba.

        self.step_frames = step_frames
        self._model = model
        self._windows = WindowStream(model.features, step_frames)
        self._state = model.initial_state()
        self._unchecked = np.zeros((0, model.features.width), np.float32)

    def feed(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        """The probabilities of the frames that these samples complete. They are at the model's rate."""
        model = self._model
        model.check_open()
        windows = self._windows.feed(samples)
        if is_last:
            windows = np.concatenate([windows, self._windows.finish()])
        if model.narrow_band.is_pending and (len(windows) or is_last):
            self._check_band(windows[:, model.features.context], is_last)
        if not len(windows):
            return np.zeros((0, model.alphabet.size + 1), np.float32)
        probabilities, self._state = model.step(windows, self._state)
        return probabilities

    def branch(self) -> "ModelStream":
        """A copy that goes on by itself."""
        other = copy.copy(self)
        other._windows = copy.deepcopy(self._windows)
        other._state = copy.deepcopy(self._state)
        return other

    def _check_band(self, rows: np.ndarray, is_last: bool) -> None:
        self._unchecked = np.concatenate([self._unchecked, rows])
        if is_last or len(self._unchecked) >= _FRAMES_CHECKED_AT_ONCE:
            self._model.narrow_band.check([self._unchecked])
            self._unchecked = rows[:0]


class UtteranceStream:
    """The same for a model on an encoder, which hears an utterance whole, and so answers at its end."""

    step_frames = 1

    def __init__(self, model: AcousticModel) -> None:
        self._model = model
        self._chunks: List[np.ndarray] = []

    def feed(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        self._model.check_open()
        self._chunks.append(np.array(samples, np.float32))  # The caller may use its buffer again.
        if not is_last:
            return np.zeros((0, self._model.alphabet.size + 1), np.float32)
        return self._model.run_on_audio([np.concatenate(self._chunks)])[0]

    def branch(self) -> "UtteranceStream":
        other = copy.copy(self)
        other._chunks = list(self._chunks)
        return other
