"""Which of a session's recordings, and which channel of it, is each speaker's own."""

import re
from pathlib import Path
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence, Set

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import comparable
from deepspeech_training.importers.tier_choice import UnclearTiers
from deepspeech_training.importers.tier_content import covered
from deepspeech_training.importers.tiers import Tier, is_named, named_speaker, speaker_in_name
from deepspeech_training.runtime.audio.channels import STEP_SECONDS, are_unrelated, step_powers
from deepspeech_training.runtime.audio.reading import audio_info, read_blocks

TIER_SOURCE_HELP = "a tier's own recording or channel, as in Ben=ben.wav or Ben=2; repeatable (found by name or sound)"

# In dB. A speaker's own microphone is louder in their turns than outside them, and more so than any other is.
_LEAST_RISE, _LEAST_LEAD = 3.0, 6.0
_INAUDIBLE = 25.0  # below the microphone's own speaker
_SILENCE = 1e-10
_CHANNEL_IN_NAME = re.compile(r"(?<![^\W_])(?:(left)|(right)|ch(?:an(?:nel)?)?[ _-]?([12]))(?![^\W_])", re.IGNORECASE)


class TierSource(NamedTuple):
    """A recording, or one channel of it."""

    recording: Path
    channel: Optional[int] = None  # from 0


def parse_tier_sources(pairs: Sequence[str]) -> Dict[str, str]:
    """From TIER=FILE or TIER=CHANNEL."""
    parts = [pair.rpartition("=") for pair in pairs]
    for pair, (tier, _, source) in zip(pairs, parts):
        if not tier.strip() or not source.strip(" 0"):
            raise UserError(f"--tier_source is {pair!r}. Write TIER=FILE or TIER=CHANNEL, as in Ben=ben.wav or Ben=2.")
    return {tier: source.strip() for tier, _, source in parts}


class Microphones:
    """Those of one annotation file. `offsets` has its recordings, each with the seconds to add to the tiers' times.

    The methods raise AudioError for a recording that cannot be read.
    """

    def __init__(self, offsets: Mapping[Path, float], given: Mapping[str, str], channel: Optional[int]) -> None:
        self._offsets, self._given, self._channel = offsets, given, channel
        self._recordings = list(offsets)
        self._powers: Dict[TierSource, np.ndarray] = {}

    def of(self, tier: Tier) -> TierSource:
        """The one that the user or a name gives, or else the one that hears the tier's turns best."""
        given = next((source for pattern, source in self._given.items() if is_named(tier, [pattern])), "")
        recording = self._named_recording(tier, given) if given and not given.isdecimal() else self._recording(tier)
        if given.isdecimal():
            return TierSource(recording, int(given) - 1)
        if self._channel is not None:
            return TierSource(recording, self._channel)
        count = audio_info(str(recording)).channels
        if count == 1:
            return TierSource(recording)
        named = _CHANNEL_IN_NAME.search(tier.name)
        by_name = TierSource(recording, int(named[3]) - 1 if named[3] else int(bool(named[2]))) if named else None
        channels = [TierSource(recording, channel) for channel in range(count)]
        return self._closest(tier, channels) or by_name or TierSource(recording)

    def hears(self, microphone: TierSource, tier: Tier, other: Tier) -> bool:
        """Whether the microphone of `tier` picks up the other speaker, as it does unless their own turns show not."""
        if microphone.channel is None and len(self._recordings) == 1:
            return True
        own, others = (self._during(each, microphone) for each in (tier, other))
        if not ((own & ~others).any() and (others & ~own).any()):
            return True
        return self._level(microphone, own & ~others) - self._level(microphone, others & ~own) < _INAUDIBLE

    def _named_recording(self, tier: Tier, name: str) -> Path:
        for recording in self._recordings:
            if comparable(Path(name).name) in (comparable(recording.name), comparable(recording.stem)):
                return recording
        raise UnclearTiers(f"--tier_source gives {tier.name!r} {name}, and its recordings are {self._listed()}")

    def _recording(self, tier: Tier) -> Path:
        first, *others = self._recordings
        if not others:
            return first
        whole = [TierSource(recording) for recording in self._recordings]
        speaker = _words(named_speaker(tier) or speaker_in_name(tier))
        namesakes = [each for each in whole if speaker and speaker <= _words(each.recording.stem)]
        best = namesakes[0] if len(namesakes) == 1 else self._closest(tier, whole)
        if best:
            return best.recording
        if not any(are_unrelated(self._power(whole[0]), self._power(each)) for each in whole[1:]):
            return first
        raise UnclearTiers(
            f"it cannot be told which of {self._listed()} has the speech of {tier.name!r}. "
            f"Give --tier_source '{tier.name}=FILE'"
        )

    def _listed(self) -> str:
        return ", ".join(recording.name for recording in self._recordings)

    def _closest(self, tier: Tier, microphones: List[TierSource]) -> Optional[TierSource]:
        """Each is compared with itself, so their gains do not matter."""
        rises = {}
        for microphone in microphones:
            during = self._during(tier, microphone)
            has_both = during.any() and not during.all()
            rises[microphone] = self._level(microphone, during) - self._level(microphone, ~during) if has_both else 0.0
        best, second, *_ = sorted(microphones, key=rises.__getitem__, reverse=True)
        return best if rises[best] >= max(_LEAST_RISE, rises[second] + _LEAST_LEAD) else None

    def _during(self, tier: Tier, microphone: TierSource) -> np.ndarray:
        during = np.zeros(len(self._power(microphone)), bool)
        for span in covered([tier]):
            first, end = np.clip(np.rint(np.divide(span, STEP_SECONDS)), 0, len(during)).astype(int)
            during[first:end] = True
        return during

    def _level(self, microphone: TierSource, steps: np.ndarray) -> float:
        return float(10 * np.log10(self._power(microphone)[steps].mean() + _SILENCE))

    def _power(self, microphone: TierSource) -> np.ndarray:
        """Step by step, in the tiers' time."""
        if microphone not in self._powers:
            rate, rest, parts = 8000, np.zeros(0, np.float32), [np.zeros(0)]
            path = str(microphone.recording)
            for block in read_blocks(path, rate, on_damage=lambda *_: None, channel=microphone.channel):
                rest = np.concatenate([rest, block])
                parts.append(step_powers(rest, rate))
                rest = rest[len(parts[-1]) * round(STEP_SECONDS * rate) :]
            powers = np.concatenate(parts)
            shift = int(np.clip(round(self._offsets[microphone.recording] / STEP_SECONDS), -len(powers), len(powers)))
            self._powers[microphone] = np.pad(powers[max(0, shift) :], (max(0, -shift), 0))
        return self._powers[microphone]


def _words(name: str) -> Set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", comparable(name)))
