"""Whether a run's model hears narrow-band audio. Its checkpoints and exports record that."""

from dataclasses import replace
from typing import Sequence

import numpy as np

from deepspeech_training.feeding.augment import Augmentation, parse_augmentations
from deepspeech_training.runtime.narrow_band import is_narrow_band, is_wide_band
from deepspeech_training.spec import ModelSpec
from deepspeech_training.training.data import PlannedSet, plain_features

_FAIR_SHARE = 0.05  # of what an epoch hears
_HIGHEST_NARROW_RATE = 8600  # Hz
_CLIPS_SAMPLED = 100


def _chance(augmentation: Augmentation) -> float:
    """That it makes a clip narrow-band, over a whole run."""
    if augmentation.name == "resample":
        grid = np.linspace(0, 1, 21)
        rates = np.array([augmentation.ranges["rate"].value(clock, uniform) for clock in grid for uniform in grid])
        return augmentation.chance * float(np.mean(rates <= _HIGHEST_NARROW_RATE))
    return augmentation.chance if augmentation.name == "telephone" else 0.0


def _share_of_clips(train: PlannedSet, spec: ModelSpec) -> float:
    """Estimated from clips at even steps through the seconds that an epoch hears."""
    ends = np.cumsum(train.seconds_heard)
    places = (np.arange(_CLIPS_SAMPLED) + 0.5) * ends[-1] / _CLIPS_SAMPLED
    chosen, counts = np.unique(np.searchsorted(ends, places), return_counts=True)
    is_narrow = [is_narrow_band(features, spec.features) for features in plain_features(train.clips, chosen, spec)]
    return float(np.average(is_narrow, weights=counts))


def noting_narrow_band(spec: ModelSpec, train: PlannedSet, augment: Sequence[str], share_left: float) -> ModelSpec:
    """The model as it is after that share of a run on this set. What it has heard before stays heard."""
    if spec.heard_narrow_band or not is_wide_band(spec.features):
        return spec
    by_augmentation = share_left * sum(map(_chance, parse_augmentations(augment)))
    hears = by_augmentation >= _FAIR_SHARE or by_augmentation + _share_of_clips(train, spec) >= _FAIR_SHARE
    return replace(spec, heard_narrow_band=True) if hears else spec
