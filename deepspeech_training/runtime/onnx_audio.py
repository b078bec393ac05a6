"""Running the .onnx that takes samples: as an application does, or on features that are computed already."""

from typing import Any, Iterable, Tuple

import numpy as np

from .features import COEFFICIENTS, CONTEXT_FRAMES

SAMPLES, STATE, IS_LAST = "samples", "state", "is_last"
PROBABILITIES, NEXT_STATE, METADATA = "probabilities", "next_state", "metadata"

_NOTHING = np.zeros(0, np.float32)


class AudioSession:
    """Such a file in ONNX Runtime.

    Its state starts with the number of windows that wait for the network, the network's two vectors, and those
    windows. Then come a count and the last 18 frames. What is missing from the end is taken for zeros.
    """

    def __init__(self, session: Any, stride: int, state_width: int) -> None:
        self._session = session
        self._stride = stride
        self._windows_start = 1 + 2 * state_width

    def _feed(self, samples: np.ndarray, state: np.ndarray, is_last: bool = False) -> Tuple[np.ndarray, np.ndarray]:
        inputs = {SAMPLES: samples, STATE: state, IS_LAST: np.array([is_last], np.int32)}
        probabilities, state = self._session.run([PROBABILITIES, NEXT_STATE], inputs)
        return probabilities, state

    def stream(self, chunks: Iterable[np.ndarray]) -> np.ndarray:
        """The probabilities of one whole stream of float32 samples."""
        state = _NOTHING
        parts = []
        for chunk in chunks:
            probabilities, state = self._feed(chunk, state)
            parts.append(probabilities)
        last_frames, _ = self._feed(_NOTHING, state, is_last=True)
        return np.concatenate([*parts, last_frames])

    def window_features(self, samples: np.ndarray) -> np.ndarray:
        """The MFCCs of one window of samples, which are then the newest frame in the state."""
        _, state = self._feed(samples, _NOTHING)
        return state[: self._windows_start + 1 + 2 * CONTEXT_FRAMES * COEFFICIENTS][-COEFFICIENTS:]

    def call(
        self, windows: np.ndarray, carried: Tuple[np.ndarray, np.ndarray]
    ) -> Tuple[np.ndarray, Tuple[np.ndarray, np.ndarray]]:
        """`Engine.call` for a batch of one. The windows go in as if they had been waiting, with no samples."""
        count = windows.shape[1]
        filling = np.zeros((-count % self._stride, *windows.shape[2:]), np.float32)  # or the last would go on waiting
        parts = [np.array(count + len(filling), np.float32), *carried, windows, filling]
        probabilities, state = self._feed(_NOTHING, np.concatenate(parts, axis=None))
        cell, output = state[1 : self._windows_start].reshape(2, 1, -1)
        return probabilities[:count, None], (cell, output)
