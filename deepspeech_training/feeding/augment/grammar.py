"""The `--augment` language: every augmentation's keys, with their defaults and limits, and the parser.

An augmentation is `NAME[key=value,...]`, where a value is `a`, `a~r`, `a:b` or `a:b~r`.
"""

import difflib
import math
import re
from dataclasses import dataclass, field
from typing import Callable, Dict, Iterable, List, Mapping, Sequence, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import channels, effects, surroundings, voices
from deepspeech_training.feeding.augment.effects import DOMAINS, FEATURES, MOST_STRETCH, SAMPLE, SIGNAL, SPECTROGRAM
from deepspeech_training.runtime.features import MEL_CHANNELS

LONGEST_SPEC = 4096  # characters
_GAPS = {"n": "1", "size": "50"}
_AUGMENTATION = re.compile(r"([\w-]+)(?:\s*\[(.*?)\])?(?:\s+|\Z)", re.DOTALL)
_NUMBER = r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*"
_RANGE = re.compile(f"{_NUMBER}(?::{_NUMBER})?(?:~{_NUMBER})?")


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
    needs_source: bool = False
    stand_ins: Mapping[str, Callable[..., np.ndarray]] = field(default_factory=dict)  # for other domains than its own

    @property
    def domains(self) -> Sequence[str]:
        """Those that the `domain` key may name, if it has that key."""
        return DOMAINS[1:] if self.takes_domain else (self.domain, *self.stand_ins) if self.stand_ins else ()

    def effect_in(self, domain: str) -> Callable[..., np.ndarray]:
        return self.stand_ins.get(domain, self.effect)


CHANCE = Key("1", 0, 1, ranged=False)
COQUI_KEYS = {"num_t": "nt", "num_f": "nf", "warp_t": "wt", "warp_f": "wf"}

_MASKS = Key("3", 0, 1000, whole=True)
_GRID_LINES = Key("1", 0, 100, whole=True)
_STDDEV = Key("5", 0, 1000, signed_draws=True)

KINDS: Mapping[str, Kind] = {
    "overlay": Kind(
        effects.overlay,
        SAMPLE,
        {"snr": Key("3", -100, 200), "layers": Key("1", 0, 100, whole=True)},
        takes_source=True,
        needs_source=True,
    ),
    "voice": Kind(
        voices.voice,
        SAMPLE,
        {"pitch": Key("185~105", 50, 500), "formants": Key("1.03~0.14", 0.7, 1.4), "intonation": Key("1.1~0.5", 0, 3)},
    ),
    "pause": Kind(
        surroundings.pause, SAMPLE, {"share": Key("0.5~0.5", 0, MOST_STRETCH - 1), "filled": Key("0.85", 0, 1)}
    ),
    "room": Kind(
        surroundings.room,
        SAMPLE,
        {"rt60": Key("0.6~0.4", 0.02, 5), "direct": Key("-3~12", -60, 60)},
        takes_source=True,
    ),
    "background": Kind(
        surroundings.background,
        SAMPLE,
        {"snr": Key("16~14", -100, 200), "layers": Key("2~1", 0, 100, whole=True)},
        takes_source=True,
    ),
    "babble": Kind(
        surroundings.babble, SAMPLE, {"snr": Key("16~9", -100, 200), "voices": Key("6~3", 0, 100, whole=True)}
    ),
    "microphone": Kind(
        channels.microphone,
        SIGNAL,
        {"low": Key("170~150", 10, 2000), "treble": Key("2~20", -60, 60), "ripple": Key("5", 0, 20)},
    ),
    "compressor": Kind(channels.compressor, SIGNAL, {"ratio": Key("2.5~1.3", 1, 20), "depth": Key("28~12", 0, 60)}),
    "telephone": Kind(
        channels.telephone,
        SIGNAL,
        {"low": Key("230~170", 10, 1000), "high": Key("3500~400", 1500, 4000), "bits": Key("7~1.5", 2, 16)},
    ),
    "lossy": Kind(channels.lossy, SIGNAL, {"snr": Key("12~8", 0, 100), "depth": Key("45~20", 0, 200)}),
    "reverb": Kind(effects.reverb, SAMPLE, {"delay": Key("20", 0, 10_000), "decay": Key("10", 0, 200)}),
    "resample": Kind(effects.resample, SAMPLE, {"rate": Key("8000", 100, 384_000, whole=True)}),
    "codec": Kind(effects.codec, SAMPLE, {"bitrate": Key("3200", 500, 512_000, whole=True)}),
    "volume": Kind(effects.volume, SAMPLE, {"dbfs": Key(str(effects.FULL_SCALE_DB), -200, 100)}),
    "pitch": Kind(effects.pitch, SPECTROGRAM, {"pitch": Key("1.075~0.125", 0.1, 10)}),
    "vtlp": Kind(
        effects.vtlp, SPECTROGRAM, {"factor": Key("1~0.1", 0.5, 2)}, stand_ins={FEATURES: effects.vtlp_features}
    ),
    "tempo": Kind(
        effects.tempo,
        SPECTROGRAM,
        {
            "factor": Key("1.1", 1 / MOST_STRETCH, 10),
            "max_time": Key("-1", -1, 1e9, ranged=False),
            "wobble": Key("0", 0, 1),
        },
        stand_ins={FEATURES: effects.tempo},
    ),
    "trim": Kind(
        effects.trim,
        SPECTROGRAM,
        {"quiet": Key("30", 1, 200), "least": Key("0", 0, 1)},
        stand_ins={SAMPLE: effects.trim_samples, FEATURES: effects.trim_features},
    ),
    "equalizer": Kind(
        effects.equalizer,
        SPECTROGRAM,
        {"gain": Key("0~10", -100, 100), "ripple": Key("4", 0, 40)},
        stand_ins={FEATURES: effects.equalizer_features},
    ),
    "noise": Kind(
        effects.noise, SPECTROGRAM, {"snr": Key("25~15", -100, 200)}, stand_ins={FEATURES: effects.noise_features}
    ),
    "warp": Kind(
        effects.warp,
        SPECTROGRAM,
        {
            "nt": _GRID_LINES,
            "nf": _GRID_LINES,
            "wt": Key("0.1", 0, 10, signed_draws=True),
            "wf": Key("0", 0, 10, signed_draws=True),
        },
    ),
    "frequency_mask": Kind(effects.frequency_mask, SPECTROGRAM, {"n": _MASKS, "size": Key("2", 0, 10_000, whole=True)}),
    "time_mask": Kind(effects.time_mask, SPECTROGRAM, {"n": _MASKS, "size": Key("10", 0, 1e6)}, takes_domain=True),
    "dropout": Kind(effects.dropout, SPECTROGRAM, {"rate": Key("0.05", 0, 1)}, takes_domain=True),
    "specaugment": Kind(
        effects.specaugment,
        FEATURES,
        {
            "spans": Key("0.5", 0, 100),
            "ms": Key("100", 0, 10_000),
            "bands": Key("1", 0, MEL_CHANNELS, whole=True),
            "width": Key("6", 0, MEL_CHANNELS, whole=True),
        },
    ),
    "jitter": Kind(effects.jitter, FEATURES, {"share": Key("0.2", 0, 1)}),
    "add": Kind(effects.add, FEATURES, {"stddev": _STDDEV}, takes_domain=True),
    "multiply": Kind(effects.multiply, FEATURES, {"stddev": _STDDEV}, takes_domain=True),
}


@dataclass(frozen=True)
class Range:
    """Uniform within `radius` of a centre that moves from `start` to `end` as the clock runs from 0 to 1."""

    start: float
    end: float
    radius: float
    key: Key

    @property
    def lowest(self) -> float:
        return max(min(self.start, self.end) - self.radius, self.key.low)

    @property
    def highest(self) -> float:
        return min(max(self.start, self.end) + self.radius, self.key.high)

    def value(self, clock: float, uniform: float) -> float:
        """The value for a random number between 0 and 1, held within the key's limits."""
        drawn = self.start + clock * (self.end - self.start) + self.radius * (2 * uniform - 1)
        drawn = min(max(abs(drawn) if self.key.signed_draws else drawn, self.key.low), self.key.high)
        return round(drawn) if self.key.whole else drawn


@dataclass(frozen=True)
class Augmentation:
    """One --augment, parsed."""

    name: str
    domain: str
    chance: float
    ranges: Mapping[str, Range]
    source: str = ""


def _unknown(what: str, given: str, known: Sequence[str]) -> UserError:
    guess = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(given, known, 1))
    return UserError(f"there is no {what} {given!r}.{guess} Choose from: {', '.join(known)}.")


def _parse_range(name: str, text: str, key: Key) -> Range:
    match = _RANGE.fullmatch(text)
    if not match or (not key.ranged and (match[2] or match[3])):
        forms = "a number or a range (a~r, a:b or a:b~r)" if key.ranged else "a plain number"
        raise UserError(f"{name} must be {forms}, not {text!r}.")
    start, end, radius = float(match[1]), float(match[2] or match[1]), float(match[3] or 0)
    if not (key.low <= start <= key.high and key.low <= end <= key.high):
        raise UserError(f"{name} must be from {key.low:,.10g} to {key.high:,.10g}, not {text}.")
    if not 0 <= radius < math.inf:
        raise UserError(f"in {name}={text}, the number after ~ must be finite, and 0 or more.")
    if key.whole and not all(number.is_integer() for number in (start, end, radius)):
        raise UserError(f"{name} takes whole numbers, not {text}.")
    return Range(start, end, radius, key)


def _parse_keys(text: str, name: str, known: Sequence[str]) -> Dict[str, str]:
    given: Dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UserError(f"{key!r} is not key=value. Commas separate keys, so decimals take a point: 0.5.")
        key = key.lower()
        key = COQUI_KEYS.get(key, key) if name == "warp" else key
        if key not in known:
            raise _unknown(f"{name} key", key, known)
        if key in given:
            raise UserError(f"{key} is given twice.")
        given[key] = value
    return given


def _parse_one(name: str, keys: str) -> Augmentation:
    if name == "gaps":  # an early DeepSpeech's name for this case of time_mask
        given = {**_GAPS, **_parse_keys(keys, name, ["p", *_GAPS]), "domain": SIGNAL}
        return _parse_one("time_mask", ",".join(f"{key}={value}" for key, value in given.items()))
    if name not in KINDS:
        raise _unknown("augmentation", name, list(KINDS))
    kind = KINDS[name]
    given = _parse_keys(
        keys, name, ["p", *kind.keys] + ["domain"] * bool(kind.domains) + ["source"] * kind.takes_source
    )
    domain = given.get("domain", kind.domain).lower()
    if kind.domains and domain not in kind.domains:
        raise _unknown("domain", domain, kind.domains)
    if kind.needs_source and not given.get("source"):
        raise UserError(f"{name} needs the clips to mix in: {name}[source=noise.csv].")
    return Augmentation(
        name=name,
        domain=domain,
        chance=_parse_range("p", given.get("p", CHANCE.default), CHANCE).start,
        ranges={key: _parse_range(key, given.get(key, limits.default), limits) for key, limits in kind.keys.items()},
        source=given.get("source", ""),
    )


def _parse_spec(spec: str) -> Iterable[Augmentation]:
    if len(spec) > LONGEST_SPEC:
        raise UserError(f"it is longer than {LONGEST_SPEC} characters. Repeat the flag for each augmentation.")
    position = 0
    while position < len(spec):
        match = _AUGMENTATION.match(spec, position)
        if not match:
            raise UserError('expected NAME or "NAME[key=value,key=value]", with one flag or a space for each.')
        yield _parse_one(match[1].lower(), match[2] or "")
        position = match.end()


def parse_augmentations(specs: Iterable[str]) -> Tuple[Augmentation, ...]:
    """The augmentations in the order given. A string may hold several, with spaces between. Opens no file."""
    augmentations: List[Augmentation] = []
    for spec in specs:
        try:
            augmentations.extend(_parse_spec(spec.strip()))
        except UserError as error:
            raise UserError(f"--augment {spec[:200]!r}: {error}") from None
    return tuple(augmentations)
