"""Telling sound from silence as audio arrives, and the settings by which a live stream ends its utterances."""

from dataclasses import dataclass

import numpy as np

from .settings import Settings, setting

FRAME_RATE = 50
_NOISE_FRAMES = 5 * FRAME_RATE
_DIGITAL_SILENCE_DB = -100.0


@dataclass(frozen=True)
class EndpointSettings(Settings):
    """When a live stream takes an utterance to have ended."""

    GROUP = "Live speech"

    pause_ms: int = setting(500, "the silence that ends an utterance", (100, 10_000), flag="endpoint_pause_ms")
    margin_db: float = setting(8.0, "how far above the noise speech must rise", (1, 40), flag="endpoint_margin_db")
    max_seconds: float = setting(
        30.0, "speech with no pause is cut within this time", (2, 600), flag="max_utterance_seconds"
    )


class SoundDetector:
    """Judges each frame against the noise of the last few seconds, so the volume does not matter."""

    def __init__(self, margin_db: float) -> None:
        self._margin_db = margin_db
        self._recent = np.zeros(0)

    def loud(self, frames: np.ndarray) -> np.ndarray:
        """For [frames, samples], whether each rises above the noise."""
        levels = 10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-20)
        self._recent = np.concatenate([self._recent, levels[levels > _DIGITAL_SILENCE_DB]])[-_NOISE_FRAMES:]
        return levels > self._recent.min(initial=0) + self._margin_db
