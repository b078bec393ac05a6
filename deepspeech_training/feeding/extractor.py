"""One clip to its features, through augmentation and the caches.

    audio -> [sample, signal] -> spectrogram -> [spectrogram] -> MFCCs -> [features]

What is cached is the last stage before the first augmentation, so a cache saves time and changes no result. It is kept
in memory if the set is small, and in `--feature_cache` if there is one. Otherwise it goes to the run's scratch file.
"""

from functools import partial
from typing import Callable, Dict, Optional, Tuple

import numpy as np
import scipy.fft

from deepspeech_training.corpus.clips import Clip, ClipSet
from deepspeech_training.feeding.augment import Augmenter, Draw
from deepspeech_training.feeding.augment.effects import FEATURES, SAMPLE, SIGNAL, SPECTROGRAM
from deepspeech_training.feeding.cache import FeatureCache
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.runtime.features import FeatureSettings, mfcc_from_spectrogram, spectrogram, spectrogram_bins

_TRAINER_GAIN = np.float32(32768 / 32767)  # DeepSpeech's trainer divides 16-bit audio by 32767
_CACHE_FORMAT = 2  # raise it when a change to reading, features or waveform effects changes their values


class Extractor:
    """Makes a clip's features, and keeps what later epochs can use again. Safe to share between threads."""

    def __init__(
        self,
        settings: FeatureSettings,
        augmenter: Augmenter,
        cache: Optional[FeatureCache],
        hold_epochs: int = 1,
        scratch: Optional[Scratch] = None,
    ) -> None:
        """With `hold_epochs` above 1, waveform augmentations are drawn once in that many epochs, and cached too."""
        self._settings, self._augmenter, self._disk, self._hold_epochs = settings, augmenter, cache, hold_epochs
        self._scratch = scratch or Scratch(most_bytes=0)
        self._memory: Optional[Dict[int, Tuple[str, np.ndarray]]] = None
        self._frame_rate = 1000 / settings.step_ms
        self._shape: Tuple[int, ...]
        if augmenter.changes(SAMPLE, SIGNAL) and hold_epochs == 1:
            self._stage, self._shape = SAMPLE, (-1,)
        elif augmenter.changes(SPECTROGRAM):
            self._stage, self._shape = SPECTROGRAM, (-1, spectrogram_bins(settings))
        else:
            self._stage, self._shape = FEATURES, (-1, settings.width)
        self._version = f"{_CACHE_FORMAT} {settings.identity} {augmenter.waveform_stamp() if hold_epochs > 1 else ''}"

    def stored_bytes(self, clips: ClipSet) -> int:
        """About how much a cache of these clips takes."""
        per_second = self._settings.sample_rate if self._stage == SAMPLE else self._frame_rate * self._shape[1]
        return int(4 * per_second * clips.durations.sum())

    def keep_in_memory(self) -> None:
        self._memory = {}

    def features(self, clip: Clip, draw: Draw, held_draw: Draw, needed_frames: int) -> np.ndarray:
        """[frames, 26]. `held_draw` serves the waveform augmentations, if they are held."""
        data = self._stored(clip, held_draw, needed_frames)
        if self._stage == SAMPLE:
            data = self._spectrogram(data, draw, needed_frames)
        if self._stage != FEATURES:
            data = self._augmenter.augment(SPECTROGRAM, data, self._frame_rate, draw, needed_frames)
            data = mfcc_from_spectrogram(data, self._settings)
        return self._augmenter.augment(FEATURES, data, self._frame_rate, draw, needed_frames)

    def _spectrogram(self, samples: np.ndarray, draw: Draw, needed_frames: int) -> np.ndarray:
        settings = self._settings
        needed_samples = settings.window_samples + max(needed_frames - 1, 0) * settings.step_samples
        augmented = self._augmenter.augment_waveform(samples, settings.sample_rate, draw, needed_samples)
        if augmented is samples:
            return spectrogram(samples, settings)
        # No client ever gets this very audio, so it need not be matched to the last bit.
        return spectrogram(augmented, settings, np.float32, scipy.fft.rfft)

    def _stored(self, clip: Clip, draw: Draw, needed_frames: int) -> np.ndarray:
        version = f"{self._version} {draw}" if self._hold_epochs > 1 else self._version
        compute = partial(self._computed, clip, draw, needed_frames)
        if self._memory is None:
            return self._from_disk(clip, version, compute) if self._disk else self._from_scratch(clip, compute)
        kept = self._memory.get(draw.clip)
        if kept is None or kept[0] != version:
            kept = self._memory[draw.clip] = version, self._from_disk(clip, version, compute)
            kept[1].setflags(write=False)
        return kept[1]

    def _from_disk(self, clip: Clip, version: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self._disk is None:
            return compute()
        # The stamp is taken before the audio is read, so a file that changes in between is read again next time.
        slot, version = f"{self._stage} {clip.id}", f"{version} {clip.stamp()}"
        data = self._disk.get(slot, version)
        if data is None:
            data = compute()
            self._disk.put(slot, version, data)
        return data.reshape(self._shape)

    def _from_scratch(self, clip: Clip, compute: Callable[[], np.ndarray]) -> np.ndarray:
        key = self._stage, clip.source
        kept = self._scratch.get(key)
        if kept is not None:
            return kept.reshape(self._shape)
        data = compute()
        # Audio and spectrograms are larger than a plain WAV, and not worth the disk in its place.
        if self._stage == FEATURES or not clip.source.is_plain_wav(self._settings.sample_rate):
            self._scratch.put(key, data)
        return data

    def _samples(self, clip: Clip) -> np.ndarray:
        # Held augmentations are drawn again every few epochs, from audio that no other cache has.
        kept = self._scratch.audio(clip, self._settings.sample_rate) if self._hold_epochs > 1 else None
        return clip.read(self._settings.sample_rate) if kept is None else kept

    def _computed(self, clip: Clip, draw: Draw, needed_frames: int) -> np.ndarray:
        samples = self._samples(clip) * _TRAINER_GAIN
        if self._stage == SAMPLE:
            return samples
        power = self._spectrogram(samples, draw, needed_frames)
        return power if self._stage == SPECTROGRAM else mfcc_from_spectrogram(power, self._settings)
