"""Parses `NAME[key=value,...]`, where a value is `a`, `a~r`, `a:b` or `a:b~r`."""

import difflib
import math
import re
from dataclasses import dataclass
from typing import Dict, Iterable, List, Mapping, Sequence, Tuple

from deepspeech_training.data.augment.context import DOMAINS, SIGNAL
from deepspeech_training.data.augment.kinds import CHANCE, COQUI_KEYS, KINDS, Key
from deepspeech_training.errors import UserError

LONGEST_SPEC = 4096  # characters
_GAPS = {"n": "1", "size": "50"}
_AUGMENTATION = re.compile(r"([\w-]+)(?:\s*\[(.*?)\])?(?:\s+|\Z)", re.DOTALL)
_NUMBER = r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*"
_RANGE = re.compile(f"{_NUMBER}(?::{_NUMBER})?(?:~{_NUMBER})?")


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
    given = _parse_keys(keys, name, ["p", *kind.keys] + ["domain"] * kind.takes_domain + ["source"] * kind.takes_source)
    domain = given.get("domain", kind.domain).lower()
    if kind.takes_domain and domain not in DOMAINS[1:]:
        raise _unknown("domain", domain, DOMAINS[1:])
    if kind.takes_source and not given.get("source"):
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
