"""The recordings that augmentations mix in: a user's noise or room responses, and the other clips of a set."""

import hashlib
import logging
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Dict, Optional, Tuple

import numpy as np

from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.measure import measure, readable_clips
from deepspeech_training.corpus.report import first_few
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.io.storage import absolute
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import is_audio_file

log = logging.getLogger(__name__)

_MOST_KEPT_SAMPLES = 32 << 20  # 128 MB: 35 minutes at 16 kHz
_CROWD_SIZE = 200
_CROWD_SECONDS = 5


def _read_source(path: str) -> ClipSet:
    """A manifest or an SDB, an audio file, or a folder with audio files at any depth."""
    if os.path.isdir(path):
        files = sorted(str(file) for file in Path(absolute(path)).rglob("[!.]*") if is_audio_file(file.name))
        return readable_clips(path, files=files)
    return readable_clips(path, files=[absolute(path)] if is_audio_file(path) else None).shortest_first()


class NoiseSource:
    """Clips that are read as one endless recording, or one by one.

    A small source stays in memory, and a large one in `scratch`. With no room there, it is decoded span by span.
    """

    def __init__(self, path: str, scratch: Optional[Scratch] = None) -> None:
        self._scratch = scratch or Scratch(most_bytes=0)
        try:
            self.clips = _read_source(path)
        except UserError as error:
            raise UserError(f"--augment cannot use its source: {error}") from None
        _, damaged = measure(self.clips)  # only these are decoded again
        if damaged:
            log.warning("--augment uses what there is of these:\n%s", "\n".join(first_few(damaged)))
        self._ends = np.cumsum(self.clips.durations)
        self._kept: Dict[Tuple[int, int], np.ndarray] = {}

    def stamp(self) -> str:
        return hashlib.sha256(self.clips.columns["checksum"].tobytes()).hexdigest()

    def clip(self, place: float, sample_rate: int) -> np.ndarray:
        """The whole of the clip at `place` (0 to 1) among them."""
        index = int(place * len(self.clips))
        return self._span(index, 0, math.ceil(self.clips.durations[index] * sample_rate), sample_rate)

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


class Crowd:
    """The voices of `babble`: the middles of some clips, spread evenly over a set."""

    def __init__(self, clips: ClipSet) -> None:
        self._clips = clips
        self._kept: Dict[Tuple[int, int], np.ndarray] = {}

    def voice(self, place: float, sample_rate: int) -> np.ndarray:
        """The one at `place` (0 to 1) among them, at a root mean square of 1. Callers must not change it."""
        index = int(place * _CROWD_SIZE) * len(self._clips) // _CROWD_SIZE
        if (index, sample_rate) not in self._kept:
            self._kept[index, sample_rate] = self._middle(index, sample_rate)
        return self._kept[index, sample_rate]

    def _middle(self, index: int, sample_rate: int) -> np.ndarray:
        try:
            samples = self._clips[index].read(sample_rate)
        except AudioError:  # It is reported when its own turn comes.
            samples = np.zeros(0, np.float32)
        length = _CROWD_SECONDS * sample_rate
        middle = samples[max(0, len(samples) - length) // 2 :][:length]
        return middle / middle.std() if middle.any() and middle.std() else np.zeros(length, np.float32)
