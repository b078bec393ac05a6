"""A model as a whole: its network, features and alphabet; what a user asks of one; and one with its weights."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.network import CONVOLUTIONAL, CONVOLUTIONAL_WIDTH, DEEPSPEECH, HEAD, NETWORKS, ROBUST, Geometry
from deepspeech_training.operations import Arrays
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.base.settings import ABOVE_ZERO, Settings, given_or, setting
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.features import FeatureSettings, Framing
from deepspeech_training.voices import TrainingSpeech

RECOMMENDED_ENCODER = "facebook/w2v-bert-2.0"


@dataclass(frozen=True)
class ModelSpec:
    """All that must be known about a model, besides its weights, to run it."""

    geometry: Geometry
    features: FeatureSettings
    alphabet: Alphabet
    heard_narrow_band: Optional[bool] = None  # in training; None if that is not known

    @property
    def framing(self) -> Framing:
        return self.features.framing

    def on_encoder(self, features: EncoderFeatures) -> "ModelSpec":
        geometry = replace(self.geometry, inputs=features.width)
        return replace(self, geometry=geometry, features=features, heard_narrow_band=None)

    def metadata(self, beam_width: int, language: str) -> Metadata:
        """What an export of it says about itself."""
        return Metadata(self.alphabet, self.features, beam_width, language, heard_narrow_band=self.heard_narrow_band)

    def __str__(self) -> str:
        geometry = self.geometry
        network = "" if geometry.network == DEEPSPEECH else f"{geometry.network}, "
        size = f"{geometry.n_hidden} units{', layer norm' * geometry.layer_norm}"
        return f"{network}{size}, {self.alphabet.description}; {self.features}"


@dataclass(frozen=True)
class TrainedModel:
    """A model with its weights, by name."""

    spec: ModelSpec
    weights: Arrays
    path: str = ""  # of its checkpoint
    training: TrainingSpeech = TrainingSpeech()

    @property
    def description(self) -> str:
        return f"{self.path} ({self.spec})" if self.path else str(self.spec)

    @property
    def operands(self) -> Arrays:
        """The weights in the form that the layers compute with."""
        return self.spec.geometry.operands(self.weights)


class Pretrained(ABC):
    """An encoder that a user has named."""

    digest: str  # of its weights
    depth: int
    usual_layers: Tuple[int, ...]  # none, if they are not known

    @abstractmethod
    def features(self, *mixes: Tuple[int, ...]) -> EncoderFeatures:
        """A front end that averages these layers of it. Several averages go side by side, for a trial."""

    @abstractmethod
    def on_best_device(self, stored: EncoderFeatures) -> EncoderFeatures:
        """A checkpoint's front end, whose rows come from a card if there is one."""


def default_alphabet() -> Alphabet:
    """In a checkout, data/alphabet.txt, which users edit for their language; otherwise English."""
    path = os.path.join(os.path.dirname(__file__), os.pardir, "data", "alphabet.txt")
    in_checkout = os.path.isfile(os.path.join(os.path.dirname(path), os.pardir, "DeepSpeech.py"))
    return read_alphabet(os.path.normpath(path)) if in_checkout and os.path.isfile(path) else Alphabet.english()


def _alphabet_at(path: str) -> Optional[Alphabet]:
    if path == "data/alphabet.txt" and not os.path.exists(path):  # DeepSpeech's default, from another directory
        return default_alphabet()
    return read_alphabet(path) if path else None


@dataclass(frozen=True)
class ModelRequest(Settings):
    """What a user has said about the model. None means not said: the checkpoint decides, or else the default."""

    GROUP = "Model (a checkpoint's own values need no flag)"

    n_hidden: Optional[int] = setting(
        None, "width of the hidden layers and the LSTM", (1, 16384), shown=Geometry.n_hidden, common=True
    )
    layer_norm: Optional[bool] = setting(None, "layer normalisation after each hidden dense layer", shown=False)
    relu_clip: Optional[float] = setting(None, "ceiling of the ReLU", ABOVE_ZERO, shown=Geometry.relu_clip)
    audio_sample_rate: Optional[int] = setting(
        None, "the model's rate in Hz; other audio is converted", (1000, 384000), shown=FeatureSettings.sample_rate
    )
    feature_win_len: Optional[int] = setting(
        None, "length of a window in ms", (1, 1000), shown=FeatureSettings.window_ms
    )
    feature_win_step: Optional[int] = setting(
        None, "step between windows in ms", (1, 1000), shown=FeatureSettings.step_ms
    )
    feature_mel_limit: Optional[float] = setting(
        None, "top of the mel filters in Hz; 0 is half the rate; 0.5 and 0.6 had 4000", shown=0.0
    )
    bytes_output_mode: Optional[bool] = setting(None, "predict UTF-8 bytes, with no alphabet", shown=False)
    alphabet: Optional[Alphabet] = setting(
        None,
        "alphabet file; by default the checkpoint's, or data/alphabet.txt",
        flag="alphabet_config_path",
        shown="",
        parse=_alphabet_at,
        common=True,
        group="Data",
    )
    source_alphabet: Optional[Alphabet] = setting(
        None, "a checkpoint's own alphabet, where it does not record it", shown="", parse=_alphabet_at
    )
    network: Optional[str] = setting(None, "which layers it has", shown=Geometry.network, choices=NETWORKS)
    encoder: str = setting(
        "",
        f"a pretrained encoder, as a folder or a name on Hugging Face: try {RECOMMENDED_ENCODER}",
        common=True,
    )
    encoder_layers: Tuple[str, ...] = setting(
        (),
        "its layers to average, as in 14,15; by default known ones, or the best in a trial",
        needs="encoder",
    )
    pretrained: Optional[Pretrained] = None  # `encoder`, once it has been found
    network_is_a_default: bool = False  # as a recipe's is, which gives way to that of a run begun with another

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("feature_mel_limit", self.feature_mel_limit or None)
        self.settle("encoder_layers", tuple(map(str, self.encoder_layers)))
        if not all(number.isdecimal() and int(number) for number in self.encoder_layers):
            raise UserError(f"--encoder_layers is {','.join(self.encoder_layers)}; give numbers from 1, as in 14,15.")
        for_mfccs = ("audio_sample_rate", "feature_win_len", "feature_win_step", "feature_mel_limit")
        for name in for_mfccs if self.encoder else ():
            if getattr(self, name) is not None:
                raise UserError(f"--{name} is for MFCCs, and --encoder takes their place. Leave one of them out.")
        if self.encoder and self.network and not self.network_is_a_default:
            raise UserError(f"--network {self.network} reads MFCCs, and cannot take an --encoder. Leave one out.")

    @property
    def layers(self) -> Tuple[int, ...]:
        return tuple(sorted(set(map(int, self.encoder_layers))))

    def features(self) -> FeatureSettings:
        defaults = FeatureSettings()
        rate = given_or(self.audio_sample_rate, defaults.sample_rate)
        return FeatureSettings(
            rate,
            given_or(self.feature_win_len, defaults.window_ms),
            given_or(self.feature_win_step, defaults.step_ms),
            given_or(self.feature_mel_limit, rate / 2),
        )

    def new_model(self) -> ModelSpec:
        alphabet = Alphabet.utf8_bytes() if self.bytes_output_mode else self.alphabet or default_alphabet()
        defaults = Geometry()
        network = HEAD if self.encoder else given_or(self.network, defaults.network)
        usual_width = CONVOLUTIONAL_WIDTH if network in (CONVOLUTIONAL, ROBUST, HEAD) else defaults.n_hidden
        geometry = Geometry(
            given_or(self.n_hidden, usual_width),
            alphabet.size + 1,
            given_or(self.layer_norm, defaults.layer_norm),
            given_or(self.relu_clip, defaults.relu_clip),
            network,
        )
        return ModelSpec(geometry, self.features(), alphabet, heard_narrow_band=False)
