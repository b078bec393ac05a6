"""The clips that `overlay` mixes in, read as one endless recording."""

import hashlib
import logging
from dataclasses import replace
from typing import Dict, Optional, Tuple

import numpy as np

from deepspeech_training.data.measure import measure
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.data.report import first_few
from deepspeech_training.data.scratch import Scratch
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

_MOST_KEPT_SAMPLES = 32 << 20  # 128 MB: 35 minutes at 16 kHz


class NoiseSource:
    """A small source stays in memory, and a large one in `scratch`. With no room there, it is decoded span by span."""

    def __init__(self, path: str, scratch: Optional[Scratch] = None) -> None:
        self._scratch = scratch or Scratch(most_bytes=0)
        try:
            self.clips = read_clips([path])
        except UserError as error:
            raise UserError(f"--augment overlay cannot use its source: {error}") from None
        _, damaged = measure(self.clips)  # only these are decoded again
        if damaged:
            log.warning("--augment overlay uses what there is of these:\n%s", "\n".join(first_few(damaged)))
        self._ends = np.cumsum(self.clips.durations)
        self._kept: Dict[Tuple[int, int], np.ndarray] = {}

    def stamp(self) -> str:
        return hashlib.sha256(self.clips.columns["checksum"].tobytes()).hexdigest()

    def excerpt(self, place: float, length: int, sample_rate: int) -> np.ndarray:
        """`length` samples from `place` (0 to 1) on, running through consecutive clips and round to the first."""
        seconds = place * self._ends[-1]
        first = int(np.searchsorted(self._ends, seconds))
        skipped = int((seconds - (self._ends[first - 1] if first else 0)) * sample_rate)
        pieces, missing = [], length
        for number in range(len(self.clips) + 1):
            # Back at the first clip, what was skipped completes the loop.
            wanted = min(missing, skipped) if number == len(self.clips) else missing
            if wanted:
                index = (first + number) % len(self.clips)
                pieces.append(self._span(index, 0 if number else skipped, wanted, sample_rate))
                missing -= len(pieces[-1])
            if not missing:
                break
        return np.resize(np.concatenate(pieces), length)

    def _span(self, index: int, start: int, length: int, sample_rate: int) -> np.ndarray:
        if self._ends[-1] * sample_rate <= _MOST_KEPT_SAMPLES:
            if (index, sample_rate) not in self._kept:
                self._kept[index, sample_rate] = self.clips[index].read(sample_rate)
            return self._kept[index, sample_rate][start : start + length]
        clip = self.clips[index]
        kept = self._scratch.audio(clip, sample_rate, start, length)
        if kept is not None:
            return kept
        if clip.source.record < 0:
            # Whole seconds fall on a sample at any rate. A record of an SDB cannot be read in part.
            offset = max(0, start // sample_rate - 1)
            start -= offset * sample_rate
            seconds = min((start + length) // sample_rate + 2, clip.duration - offset)
            clip = replace(clip, source=clip.source._replace(start=clip.source.start + offset, seconds=seconds))
        return clip.read(sample_rate)[start : start + length]
