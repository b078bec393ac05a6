"""The `--augment` language: parsing it, and applying it to a clip's waveform, spectrogram and features."""

from deepspeech_training.feeding.augment.augmenter import Augmenter, Draw
from deepspeech_training.feeding.augment.grammar import Augmentation, parse_augmentations

__all__ = ["Augmentation", "Augmenter", "Draw", "parse_augmentations"]
