"""Applies parsed augmentations to one clip, as a pure function of the clip, a seed, the epoch and the clock."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Optional, Sequence

import numpy as np

from deepspeech_training.corpus.clips import ClipSet, frames_needed
from deepspeech_training.corpus.opus import MIN_BITRATE
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment.context import Context
from deepspeech_training.feeding.augment.effects import DOMAINS, FEATURES, MOST_STRETCH, SAMPLE, SIGNAL, SPECTROGRAM
from deepspeech_training.feeding.augment.grammar import KINDS, Augmentation
from deepspeech_training.feeding.augment.noise import Crowd, NoiseSource
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.runtime.features import FeatureSettings, spectrogram

log = logging.getLogger(__name__)

_TRAINING = FeatureSettings()
_STEP_MS = 8  # phases can be recovered only where windows overlap more than they do in training
_GRIFFIN_LIM_ITERATIONS = 32
_GRIFFIN_LIM_MOMENTUM = 0.99


@dataclass(frozen=True)
class Draw:
    """Which clip is augmented, and when. Nothing about its batch, thread or tower may come into this."""

    clip: int
    epoch: int = 0
    clock: float = 0.0


class Augmenter:
    """A run's augmentations, safe to share between threads. Making one opens every `source` that they name."""

    def __init__(
        self,
        augmentations: Sequence[Augmentation],
        seed: int,
        scratch: Optional[Scratch] = None,
        clips: Optional[ClipSet] = None,
    ) -> None:
        """`clips` are the set that is augmented, from which `babble` takes its voices."""
        self._clips = clips
        self._crowd = Crowd(clips) if clips else None
        self._seed = seed % 2**32
        self._by_domain = {
            domain: [each for each in augmentations if each.domain == domain and each.chance] for domain in DOMAINS
        }
        sources = sorted({each.source for each in augmentations if each.source})
        self.noise = {source: NoiseSource(source, scratch) for source in sources}
        if any(each.ranges["bitrate"].lowest < MIN_BITRATE for each in augmentations if each.name == "codec"):
            log.info("--augment codec: lower bitrates become %d, the least that libsndfile's Opus takes.", MIN_BITRATE)

    def changes(self, *domains: str) -> bool:
        return any(self._by_domain[domain] for domain in domains)

    def waveform_stamp(self) -> str:
        """Changes whenever `augment_waveform` would give another result for the same clip and draw."""
        noise = [source.stamp() for source in self.noise.values()]
        # These take voices from the set, or leave room for a clip's transcript.
        if self._clips and any(each.name in ("babble", "pause", "trim") for each in self._by_domain[SAMPLE]):
            noise.append(self._clips.fingerprint)
        return repr((self._seed, self._by_domain[SAMPLE], self._by_domain[SIGNAL], noise))

    def most_stretch(self) -> float:
        """The most times longer that a clip can come out."""
        stretch = 1.0
        for each in (*self._by_domain[SPECTROGRAM], *self._by_domain[FEATURES]):
            if each.name == "tempo":
                stretch /= min(each.ranges["factor"].lowest, 1)
        padding = 1.0
        for each in self._by_domain[SAMPLE]:
            if each.name == "pause":
                padding *= 1 + each.ranges["share"].highest
        return min(stretch, MOST_STRETCH) * min(padding, MOST_STRETCH)

    def augment_waveform(
        self, samples: np.ndarray, sample_rate: int, draw: Draw, needed_samples: int = 1
    ) -> np.ndarray:
        """The sample domain, then the signal domain. Only `trim` and `pause` change the length."""
        return self.augment(SIGNAL, self.augment(SAMPLE, samples, sample_rate, draw, needed_samples), sample_rate, draw)

    def augment(
        self, domain: str, data: np.ndarray, rows_per_second: float, draw: Draw, needed_rows: int = 1
    ) -> np.ndarray:
        """One domain's augmentations, in order. Data that has `needed_rows` along its first axis keeps that many."""
        if not self._by_domain[domain] or not len(data):
            return data
        random = np.random.default_rng([self._seed, draw.epoch, draw.clip, DOMAINS.index(domain)])
        fewest_rows = min(max(needed_rows, 1), len(data))
        most_rows = MOST_STRETCH * len(data)
        context = Context(random, domain, rows_per_second, fewest_rows, most_rows, self.noise, self._seed, self._crowd)
        for each in self._by_domain[domain]:
            if random.random() < each.chance:
                keys = {key: span.value(draw.clock, random.random()) for key, span in each.ranges.items()}
                source = {"source": each.source} if each.source else {}
                data = KINDS[each.name].effect_in(domain)(data, context, **keys, **source)
        return data


class AugmentedAudio:
    """A transform for `convert` that gives audio to hear or to store. Training never turns spectrograms into sound."""

    def __init__(
        self,
        augmentations: Sequence[Augmentation],
        seed: int,
        clock: float,
        sample_rate: int = 0,
        clips: Optional[ClipSet] = None,
    ) -> None:
        if not 0 <= clock <= 1:
            raise UserError(f"--clock must be from 0 to 1, not {clock:g}.")
        # What stands in for an effect on the spectrogram is heard as that effect.
        augmentations = [
            replace(each, domain=SPECTROGRAM) if each.domain == FEATURES and KINDS[each.name].stand_ins else each
            for each in augmentations
        ]
        self.augmenter = Augmenter(augmentations, seed, clips=clips)
        self._clock = clock
        self.sample_rate = sample_rate  # the rate that the audio must come in; 0 for any
        for name in dict.fromkeys(each.name for each in augmentations if each.domain == FEATURES):
            log.warning("%s has no effect here: it changes MFCCs, which cannot be heard. Try domain=signal.", name)
        if self.augmenter.changes(SPECTROGRAM):
            self.sample_rate = sample_rate or _TRAINING.sample_rate
            if self.sample_rate * _STEP_MS % 1000:
                raise UserError("Spectrogram augmentations need a --sample-rate such as 8000, 16000 or 48000.")
            log.warning(
                "Spectrogram augmentations are turned back into %d Hz audio with estimated phases. That is good for "
                "listening; to train with them, give them to the trainer.",
                self.sample_rate,
            )

    def __call__(self, index: int, transcript: str, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        draw = Draw(index, clock=self._clock)
        needed_ms = frames_needed(transcript.encode("utf-8")) * _TRAINING.step_ms + _TRAINING.window_ms
        samples = self.augmenter.augment_waveform(samples, sample_rate, draw, math.ceil(needed_ms * sample_rate / 1000))
        if not self.augmenter.changes(SPECTROGRAM):
            return samples
        settings = FeatureSettings(sample_rate, _TRAINING.window_ms, _STEP_MS, sample_rate / 2)
        power = spectrogram(np.pad(samples, settings.window_samples // 2), settings)
        changed = self.augmenter.augment(SPECTROGRAM, power, 1000 / _STEP_MS, draw, math.ceil(needed_ms / _STEP_MS) + 1)
        if changed is power or len(samples) < settings.window_samples:
            return samples
        return _griffin_lim(changed, settings)


def _griffin_lim(power: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Samples with about this spectrogram. The phases start at random, and each round trip makes them fit better."""
    from scipy.signal import istft, stft  # slow to import, and training does without it

    window = settings.window_samples
    framing = {"nperseg": window, "noverlap": window - settings.step_samples, "nfft": 2 * (power.shape[1] - 1)}
    magnitudes = np.sqrt(power.T) / (window / 2)  # SciPy divides a spectrum by the sum of its window.
    estimate = np.exp(2j * np.pi * np.random.default_rng(0).random(magnitudes.shape, np.float32))
    spectrum = np.zeros_like(estimate)
    _, samples = istft(magnitudes * estimate, **framing)
    for _ in range(_GRIFFIN_LIM_ITERATIONS):
        previous = spectrum
        _, _, spectrum = stft(samples, **framing)
        estimate = spectrum + _GRIFFIN_LIM_MOMENTUM * (spectrum - previous)
        _, samples = istft(magnitudes / (np.abs(estimate) + 1e-20) * estimate, **framing)
    return samples.astype(np.float32)
