"""Applies parsed augmentations to one clip, as a pure function of the clip, a seed, the epoch and the clock."""

import logging
from dataclasses import dataclass
from typing import Any, Dict, Sequence

import numpy as np

from deepspeech_training.data.augment.context import DOMAINS, MOST_STRETCH, SAMPLE, SIGNAL, SPECTROGRAM, Context
from deepspeech_training.data.augment.grammar import Augmentation
from deepspeech_training.data.augment.kinds import KINDS
from deepspeech_training.data.augment.noise import NoiseSource
from deepspeech_training.data.opus import MIN_BITRATE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draw:
    """Which clip is augmented, and when. Nothing about its batch, thread or tower may come into this."""

    clip: int
    epoch: int = 0
    clock: float = 0.0


class Augmenter:
    """Safe to share between threads. Making one opens the sources of any `overlay`."""

    def __init__(self, augmentations: Sequence[Augmentation], seed: int) -> None:
        self._seed = seed % 2**32
        self._by_domain = {
            domain: [each for each in augmentations if each.domain == domain and each.chance] for domain in DOMAINS
        }
        sources = sorted({each.source for each in augmentations if each.source})
        self.noise = {source: NoiseSource(source) for source in sources}
        if any(each.ranges["bitrate"].lowest < MIN_BITRATE for each in augmentations if each.name == "codec"):
            log.info("--augment codec: lower bitrates become %d, the least that libsndfile's Opus takes.", MIN_BITRATE)

    def changes(self, *domains: str) -> bool:
        return any(self._by_domain[domain] for domain in domains)

    def waveform_stamp(self) -> str:
        """Changes whenever `augment_waveform` would give another result for the same clip and draw."""
        noise = [source.stamp() for source in self.noise.values()]
        return repr((self._seed, self._by_domain[SAMPLE], self._by_domain[SIGNAL], noise))

    def most_stretch(self) -> float:
        """The most times longer that a clip can come out."""
        stretch = 1.0
        for each in self._by_domain[SPECTROGRAM]:
            if each.name == "tempo":
                stretch /= min(each.ranges["factor"].lowest, 1)
        return min(stretch, MOST_STRETCH)

    def augment_waveform(self, samples: np.ndarray, sample_rate: int, draw: Draw) -> np.ndarray:
        """The sample domain, then the signal domain. The length stays."""
        return self.augment(SIGNAL, self.augment(SAMPLE, samples, sample_rate, draw), sample_rate, draw)

    def augment(
        self, domain: str, data: np.ndarray, rows_per_second: float, draw: Draw, needed_rows: int = 1
    ) -> np.ndarray:
        """One domain's augmentations, in order. Data that has `needed_rows` along its first axis keeps that many."""
        if not self._by_domain[domain] or not len(data):
            return data
        random = np.random.default_rng([self._seed, draw.epoch, draw.clip, DOMAINS.index(domain)])
        fewest_rows = min(max(needed_rows, 1), len(data))
        context = Context(random, domain, rows_per_second, fewest_rows, MOST_STRETCH * len(data), self.noise)
        for each in self._by_domain[domain]:
            if random.random() < each.chance:
                keys: Dict[str, Any] = {
                    key: span.value(draw.clock, random.random()) for key, span in each.ranges.items()
                }
                if each.source:
                    keys["source"] = each.source
                data = KINDS[each.name].effect(data, context, **keys)
        return data
