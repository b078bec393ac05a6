"""Every augmentation: its effect, its domain, and its keys with their defaults and limits."""

from dataclasses import dataclass
from typing import Callable, Mapping

import numpy as np

from deepspeech_training.data.augment import cells, spectral, waveform
from deepspeech_training.data.augment.context import FEATURES, MOST_STRETCH, SAMPLE, SPECTROGRAM
from deepspeech_training.runtime.features import MEL_CHANNELS


@dataclass(frozen=True)
class Key:
    """One key of an augmentation, with its default and its limits."""

    default: str
    low: float
    high: float
    whole: bool = False
    ranged: bool = True
    signed_draws: bool = False  # a deviation: `0~0.5` draws below zero, and the sign does not matter


@dataclass(frozen=True)
class Kind:
    """What a name in --augment stands for: an effect, where it applies, and its keys."""

    effect: Callable[..., np.ndarray]
    domain: str
    keys: Mapping[str, Key]
    takes_domain: bool = False
    takes_source: bool = False


CHANCE = Key("1", 0, 1, ranged=False)
COQUI_KEYS = {"num_t": "nt", "num_f": "nf", "warp_t": "wt", "warp_f": "wf"}

_MASKS = Key("3", 0, 1000, whole=True)
_GRID_LINES = Key("1", 0, 100, whole=True)
_STDDEV = Key("5", 0, 1000, signed_draws=True)

KINDS: Mapping[str, Kind] = {
    "overlay": Kind(
        waveform.overlay,
        SAMPLE,
        {"snr": Key("3", -100, 200), "layers": Key("1", 0, 100, whole=True)},
        takes_source=True,
    ),
    "reverb": Kind(waveform.reverb, SAMPLE, {"delay": Key("20", 0, 10_000), "decay": Key("10", 0, 200)}),
    "resample": Kind(waveform.resample, SAMPLE, {"rate": Key("8000", 100, 384_000, whole=True)}),
    "codec": Kind(waveform.codec, SAMPLE, {"bitrate": Key("3200", 500, 512_000, whole=True)}),
    "volume": Kind(waveform.volume, SAMPLE, {"dbfs": Key(str(waveform.FULL_SCALE_DB), -200, 100)}),
    "pitch": Kind(spectral.pitch, SPECTROGRAM, {"pitch": Key("1.075~0.125", 0.1, 10)}),
    "vtlp": Kind(spectral.vtlp, SPECTROGRAM, {"factor": Key("1~0.1", 0.5, 2)}),
    "tempo": Kind(
        spectral.tempo,
        SPECTROGRAM,
        {
            "factor": Key("1.1", 1 / MOST_STRETCH, 10),
            "max_time": Key("-1", -1, 1e9, ranged=False),
            "wobble": Key("0", 0, 1),
        },
    ),
    "trim": Kind(spectral.trim, SPECTROGRAM, {"quiet": Key("30", 1, 200)}),
    "equalizer": Kind(spectral.equalizer, SPECTROGRAM, {"gain": Key("0~10", -100, 100), "ripple": Key("4", 0, 40)}),
    "noise": Kind(spectral.noise, SPECTROGRAM, {"snr": Key("25~15", -100, 200)}),
    "warp": Kind(
        spectral.warp,
        SPECTROGRAM,
        {
            "nt": _GRID_LINES,
            "nf": _GRID_LINES,
            "wt": Key("0.1", 0, 10, signed_draws=True),
            "wf": Key("0", 0, 10, signed_draws=True),
        },
    ),
    "frequency_mask": Kind(cells.frequency_mask, SPECTROGRAM, {"n": _MASKS, "size": Key("2", 0, 10_000, whole=True)}),
    "time_mask": Kind(cells.time_mask, SPECTROGRAM, {"n": _MASKS, "size": Key("10", 0, 1e6)}, takes_domain=True),
    "dropout": Kind(cells.dropout, SPECTROGRAM, {"rate": Key("0.05", 0, 1)}, takes_domain=True),
    "specaugment": Kind(
        cells.specaugment,
        FEATURES,
        {
            "spans": Key("0.5", 0, 100),
            "ms": Key("100", 0, 10_000),
            "bands": Key("1", 0, MEL_CHANNELS, whole=True),
            "width": Key("6", 0, MEL_CHANNELS, whole=True),
        },
    ),
    "jitter": Kind(cells.jitter, FEATURES, {"share": Key("0.2", 0, 1)}),
    "add": Kind(cells.add, FEATURES, {"stddev": _STDDEV}, takes_domain=True),
    "multiply": Kind(cells.multiply, FEATURES, {"stddev": _STDDEV}, takes_domain=True),
}
