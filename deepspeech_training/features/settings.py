"""How audio becomes features. A model only works with the settings that it was trained with."""

from dataclasses import dataclass

from deepspeech_training.corpus.check import Framing
from deepspeech_training.errors import UserError

COEFFICIENTS = 26
MEL_CHANNELS = 40
LOWER_MEL_HZ = 20.0
CONTEXT_FRAMES = 9  # on each side
WINDOW_FRAMES = 2 * CONTEXT_FRAMES + 1


@dataclass(frozen=True)
class FeatureSettings:
    sample_rate: int = 16000
    window_ms: int = 32
    step_ms: int = 20
    upper_mel_hz: float = 8000.0  # half the rate from DeepSpeech 0.7 on; 4000 before

    def __post_init__(self) -> None:
        for flag, milliseconds in (("feature_win_len", self.window_ms), ("feature_win_step", self.step_ms)):
            samples = self.sample_rate * milliseconds / 1000
            if samples < 2 or not samples.is_integer():
                raise UserError(
                    f"--{flag} {milliseconds} is {samples:g} samples at --audio_sample_rate {self.sample_rate}. "
                    "Change one of them so that it is a whole number, 2 or more."
                )
        if not LOWER_MEL_HZ < self.upper_mel_hz <= self.sample_rate / 2:
            raise UserError(
                f"--feature_mel_limit {self.upper_mel_hz:g} must be above {LOWER_MEL_HZ:g} and at most "
                f"half of --audio_sample_rate {self.sample_rate}."
            )

    def __str__(self) -> str:
        windows = f"{self.window_ms} ms windows every {self.step_ms} ms"
        return f"{self.sample_rate} Hz audio, {windows}, mel limit {self.upper_mel_hz:g} Hz"

    @property
    def window_samples(self) -> int:
        return self.sample_rate * self.window_ms // 1000

    @property
    def step_samples(self) -> int:
        return self.sample_rate * self.step_ms // 1000

    @property
    def framing(self) -> Framing:
        return Framing(self.sample_rate, self.window_samples, self.step_samples)

    def frame_count(self, samples: int) -> int:
        return max(0, 1 + (samples - self.window_samples) // self.step_samples)
