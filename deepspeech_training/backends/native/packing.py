"""A ragged batch as one matrix with a row for each real frame, as the compiled operations take it."""

from typing import Sequence

import numpy as np

from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.runtime.features import COEFFICIENTS, context_windows


class Packing:
    """Rows go by time, with `sizes[t]` clips at time t, the longest first. A row stands for `stride` frames."""

    def __init__(self, clips: Sequence[np.ndarray], stride: int) -> None:
        """Each clip is its [frames, width] features."""
        self._clips = clips
        self._stride = stride
        self._frame_count = max(map(len, clips), default=0)
        lengths = np.array([-(-len(clip) // stride) for clip in clips], np.int64)
        longest_first = np.argsort(-lengths, kind="stable")
        running = np.arange(lengths.max(initial=0))[:, None] < lengths[longest_first]
        self.sizes = running.sum(axis=1, dtype=np.int32)
        self._times, places = np.nonzero(running)
        self._numbers = longest_first[places]
        self._rows_by_clip = (lengths.cumsum() - lengths)[self._numbers] + self._times

    def windows(self) -> np.ndarray:
        """What the network reads."""
        if self._clips[0].shape[1] != COEFFICIENTS:  # An encoder's rows hold their context already.
            return np.concatenate(self._clips)[self._rows_by_clip]
        by_clip = np.concatenate([context_windows(clip, self._stride) for clip in self._clips])
        return by_clip[self._rows_by_clip].reshape(-1, INPUT_WIDTH)

    def pad(self, logits: np.ndarray) -> np.ndarray:
        """The network's rows to [time, clip, classes]."""
        classes = logits.shape[1] // self._stride
        padded = np.zeros((len(self.sizes), self._stride, len(self._clips), classes), np.float32)
        padded[self._times, :, self._numbers] = logits.reshape(-1, self._stride, classes)
        return padded.reshape(-1, len(self._clips), classes)[: self._frame_count]

    def pack(self, padded: np.ndarray) -> np.ndarray:
        """The inverse of `pad`."""
        whole = np.zeros((len(self.sizes) * self._stride, *padded.shape[1:]), np.float32)
        whole[: len(padded)] = padded
        by_row = whole.reshape(len(self.sizes), self._stride, *padded.shape[1:])[self._times, :, self._numbers]
        return by_row.reshape(len(self._times), -1)
