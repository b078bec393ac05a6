"""All that must be known about a model, besides its weights, to run it."""

from dataclasses import dataclass

from deepspeech_training.corpus.alphabet import Alphabet
from deepspeech_training.corpus.check import Framing
from deepspeech_training.features.settings import FeatureSettings
from deepspeech_training.model.geometry import Geometry


@dataclass(frozen=True)
class ModelSpec:
    geometry: Geometry
    features: FeatureSettings
    alphabet: Alphabet

    @property
    def framing(self) -> Framing:
        return self.features.framing

    def __str__(self) -> str:
        outputs = "UTF-8 bytes" if self.alphabet.bytes_mode else f"{self.alphabet.size} labels"
        return f"{self.geometry.n_hidden} units{', layer norm' * self.geometry.layer_norm}, {outputs}; {self.features}"
