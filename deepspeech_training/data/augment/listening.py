"""Augmented audio for people to hear, or to store. Training never turns a spectrogram back into sound."""

import logging
import math
from typing import Sequence

import numpy as np

from deepspeech_training.data.augment.augmenter import Augmenter, Draw
from deepspeech_training.data.augment.context import FEATURES, SPECTROGRAM
from deepspeech_training.data.augment.grammar import Augmentation
from deepspeech_training.data.check import frames_needed
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.features import FeatureSettings, spectrogram

log = logging.getLogger(__name__)

_TRAINING = FeatureSettings()
_STEP_MS = 8  # phases can be recovered only where windows overlap more than they do in training


class AugmentedAudio:
    """A transform for `corpus.convert`: (index, transcript, samples, rate) to samples."""

    def __init__(self, augmentations: Sequence[Augmentation], seed: int, clock: float, sample_rate: int = 0) -> None:
        self.augmenter, self._clock = Augmenter(augmentations, seed), clock
        self.sample_rate = sample_rate  # the rate that the audio must come in; 0 for any
        for name in dict.fromkeys(each.name for each in augmentations if each.domain == FEATURES):
            log.warning("%s has no effect here: it changes MFCCs, which cannot be heard. Try domain=signal.", name)
        if self.augmenter.changes(SPECTROGRAM):
            self.sample_rate = sample_rate or _TRAINING.sample_rate
            if self.sample_rate * _STEP_MS % 1000:
                raise UserError("Spectrogram augmentations need a --sample-rate such as 8000, 16000 or 48000.")
            log.warning(
                "Spectrogram augmentations are turned back into %d Hz audio with estimated phases. That is good for "
                "listening; to train with them, give them to the trainer. The first use may take half a minute.",
                self.sample_rate,
            )
            from deepspeech_training.runtime.jit import check_other_caches

            check_other_caches()

    def __call__(self, index: int, transcript: str, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        draw = Draw(index, clock=self._clock)
        samples = self.augmenter.augment_waveform(samples, sample_rate, draw)
        if not self.augmenter.changes(SPECTROGRAM):
            return samples
        settings = FeatureSettings(sample_rate, _TRAINING.window_ms, _STEP_MS, sample_rate / 2)
        power = spectrogram(np.pad(samples, settings.window_samples // 2), settings)
        needed_ms = frames_needed(transcript.encode("utf-8")) * _TRAINING.step_ms + _TRAINING.window_ms
        changed = self.augmenter.augment(SPECTROGRAM, power, 1000 / _STEP_MS, draw, math.ceil(needed_ms / _STEP_MS) + 1)
        if changed is power or len(samples) < settings.window_samples:
            return samples
        import librosa

        return librosa.griffinlim(
            np.sqrt(changed.T), hop_length=settings.step_samples, win_length=settings.window_samples, random_state=0
        )
