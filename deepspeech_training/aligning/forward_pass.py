"""A model's output for a recording of any length, a few seconds at a time, and how loud the recording is.

`cut_at_silences` only picks what the network runs on. Its smoothed levels and pauses of a third of a second are too
coarse to cut between words, so the levels for `timeline` are measured here.
"""

from typing import Callable, Iterable, Iterator, List, NamedTuple

import numpy as np

from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.runtime.segmentation import cut_at_silences

LEVELS_A_SECOND = 50
_BLOCK_FRAMES = 200


class Block(NamedTuple):
    """Some frames of a model's output. Long silences between them are left out."""

    times: np.ndarray
    probabilities: np.ndarray


class ForwardPass:
    """One pass of a model over a recording. `levels` is whole once `blocks` has ended."""

    def __init__(self, network: AcousticModel, audio: Iterable[np.ndarray], advance: Callable[[float], None]) -> None:
        self._network, self._audio, self._advance = network, audio, advance
        self._rate = network.features.sample_rate
        self._levels: List[np.ndarray] = [np.zeros(0, np.float32)]
        self.seconds = 0.0

    @property
    def levels(self) -> np.ndarray:
        """In dB, `LEVELS_A_SECOND` of them."""
        return np.concatenate(self._levels)

    def blocks(self) -> Iterator[Block]:
        features = self._network.features
        times, held = np.zeros(0), np.zeros((0, self._network.alphabet.size + 1), np.float32)
        for start, samples in cut_at_silences(self._measured(), self._rate):
            frame_count = features.frame_count(len(samples))
            if not frame_count:
                continue
            centres = start + features.window_samples / 2 + features.step_samples * np.arange(frame_count)
            times = np.concatenate([times, centres / self._rate])
            held = np.concatenate([held, *self._network.run_on_audio([samples])])
            while len(held) >= _BLOCK_FRAMES:
                yield Block(times[:_BLOCK_FRAMES], held[:_BLOCK_FRAMES])
                times, held = times[_BLOCK_FRAMES:], held[_BLOCK_FRAMES:]
        if len(held):
            yield Block(times, held)

    def _measured(self) -> Iterator[np.ndarray]:
        rest, level_count, sample_count = np.zeros(0, np.float32), 0, 0
        for samples in self._audio:
            rest = np.concatenate([rest, samples])
            sample_count += len(samples)
            # By their borders, since a level need not span a whole number of samples.
            numbers = np.arange(level_count, sample_count * LEVELS_A_SECOND // self._rate + 1)
            borders = numbers * self._rate // LEVELS_A_SECOND - (sample_count - len(rest))
            frames = rest[borders[:-1, None] + np.arange(self._rate // LEVELS_A_SECOND)]
            self._levels.append(10 * np.log10(frames.var(axis=1) + 1e-12))
            rest, level_count = rest[borders[-1] :], numbers[-1]
            self.seconds = sample_count / self._rate
            yield samples
            self._advance(len(samples) / self._rate)
