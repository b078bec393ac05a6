"""One clip to the rows of a pretrained encoder, which are far too slow to compute in every epoch.

So a clip has a few fixed copies, each computed once: the first as recorded, and the others through the augmentations
of the waveform. Every second epoch takes the first, since a head underfits on the others alone.
Augmentations of the rows are drawn anew each time.
"""

import logging
import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus.clips import Clip, ClipSet, frames_needed
from deepspeech_training.corpus.report import length_of_audio
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import Augmentation, Augmenter, Draw
from deepspeech_training.feeding.augment.effects import FEATURES, SAMPLE, SIGNAL, SPECTROGRAM
from deepspeech_training.feeding.cache import RESERVED_BYTES, FeatureCache
from deepspeech_training.io.progress import HEADLINE, Progress
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.encoder import EncoderFeatures

log = logging.getLogger(__name__)

_FOR_ANY_ROWS = ("tempo", "time_mask", "dropout", "jitter", "add", "multiply")
_STORED = "<f2"  # to which the encoder has rounded them
_MOST_COPIES = 4
_HOURS_OF_COPIES = 3.1
_BATCHES_QUEUED = 256


def copies_for(hours: float) -> int:
    """The less speech there is, the more a copy helps, and the less it costs."""
    return min(_MOST_COPIES, int(_HOURS_OF_COPIES / hours))


def suited_to_an_encoder(augmentations: Sequence[Augmentation]) -> Sequence[Augmentation]:
    def is_for_mfccs(each: Augmentation) -> bool:
        return each.domain == SPECTROGRAM or (each.domain == FEATURES and each.name not in _FOR_ANY_ROWS)

    for name in dict.fromkeys(each.name for each in augmentations if is_for_mfccs(each)):
        log.warning("The augmentation %s has no effect on an encoder: it changes spectrograms or MFCCs.", name)
    return [each for each in augmentations if not is_for_mfccs(each)]


class EncodedCopies:
    """What `Extractor` is for MFCCs. With no `copies`, there is one: that which the augmentations give."""

    def __init__(
        self, settings: EncoderFeatures, augmenter: Augmenter, cache: Optional[FeatureCache], copies: Optional[int]
    ) -> None:
        self._settings, self._augmenter, self._cache = settings, augmenter, cache
        self._stamp = augmenter.waveform_stamp()
        self._copies = [0]
        if augmenter.changes(SAMPLE, SIGNAL):
            self._copies = [1] if copies is None else list(range(copies + 1))

    def features(self, clip: Clip, draw: Draw, held_draw: Draw, needed_frames: int) -> np.ndarray:
        turn, is_plain = divmod(draw.epoch + draw.clip, 2)
        copies = self._copies[:1] if is_plain else self._copies[1:] or self._copies
        rows = self._rows(clip, copies[turn % len(copies)])
        return self._augmenter.augment(FEATURES, rows, 1000 / self._settings.step_ms, draw, needed_frames)

    def _place(self, clip: Clip, copy: int) -> Tuple[str, str]:
        """A slot in the cache and its version. Both copies of a dev clip have a slot, whichever set asks."""
        slot = f"{self._settings.identity} {clip.id} {copy} {self._stamp if copy else ''}"
        return slot, clip.stamp()

    def _rows(self, clip: Clip, copy: int) -> np.ndarray:
        kept = self._cache.get(*self._place(clip, copy), _STORED) if self._cache else None
        if kept is None:
            return self._encode([(clip, copy)])[0]
        return kept.reshape(-1, self._settings.width).astype(np.float32)

    def _samples(self, clip: Clip, copy: int) -> np.ndarray:
        settings = self._settings
        samples = clip.read(settings.sample_rate)
        if not copy:
            return samples
        needed = settings.window_samples + frames_needed(clip.transcript.encode("utf-8")) * settings.step_samples
        draw = Draw(zlib.crc32(samples.tobytes()), copy)  # by the sound, and not by a place in a set that may grow
        return self._augmenter.augment_waveform(samples, settings.sample_rate, draw, needed)

    def _encode(self, copies: Sequence[Tuple[Clip, int]]) -> List[np.ndarray]:
        places = [self._place(*each) for each in copies]  # first, so that a file that changes meanwhile is read again
        encoded = self._settings.rows_of_each([self._samples(*each) for each in copies])
        if self._cache:
            for place, rows in zip(places, encoded):
                self._cache.put(*place, rows, _STORED)
        return encoded

    def fill_cache(self, clips: ClipSet, show_progress: bool) -> None:
        """Compute what it lacks. Each batch is stored as it is done, so a stopped run goes on."""
        cache = self._cache
        assert cache
        numbers = ((index, copy) for index in range(len(clips)) for copy in self._copies)
        lacking = [(index, copy) for index, copy in numbers if not cache.has(*self._place(clips[index], copy))]
        if not lacking:
            return
        lacking.sort(key=lambda each: -clips.durations[each[0]])  # so that a batch has little padding
        seconds = float(sum(clips.durations[index] for index, _ in lacking))
        self._check_disk(cache.path, seconds)
        count = sum(map(bool, self._copies))
        copies = f", with {count} augmented {'copy' if count == 1 else 'copies'} of each clip" if count else ""
        log.info("Encoding %s of %s%s.", length_of_audio(seconds), clips.name, copies, extra=HEADLINE)
        size, threads = self._settings.encoder.clips_at_once, self._settings.encoder.threads or usable_cores()

        def encode(start: int) -> float:
            batch = [(clips[index], copy) for index, copy in lacking[start : start + size]]
            self._encode(batch)
            if not cache.has(*self._place(*batch[-1])):  # Every epoch would run the encoder again.
                raise UserError(
                    f"{cache.path} does not keep the encoder's rows. If its disk is nearly full, free some. "
                    "If it is damaged, delete it: the checkpoints do not need it."
                )
            return sum(clip.duration for clip, _ in batch)

        starts = range(0, len(lacking), size)
        with Progress("Encoding", seconds, show_progress) as progress, ThreadPoolExecutor(threads) as pool:
            for first in range(0, len(starts), _BATCHES_QUEUED):
                for duration in pool.map(encode, starts[first : first + _BATCHES_QUEUED]):
                    progress.step(duration)

    def _check_disk(self, path: str, seconds: float) -> None:
        needed = seconds * 1000 / self._settings.step_ms * self._settings.width * np.dtype(_STORED).itemsize
        free = shutil.disk_usage(os.path.dirname(path)).free
        if needed + RESERVED_BYTES > free:
            raise UserError(
                f"The encoder's rows need {needed / 1e9:.1f} GB in {path}, and {RESERVED_BYTES / 1e9:.1f} GB are kept "
                f"free for checkpoints. That disk has {free / 1e9:.1f} GB.\n"
                "Free some, give --feature_cache a path on another disk, or lower --encoder_copies."
            )
