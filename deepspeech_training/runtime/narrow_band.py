"""Narrow-band audio, as from a telephone: telling it by its features, and warning if a model was trained on none.

The features show it whatever rate the audio was stored or fed at.
"""

import logging
import statistics
import threading
from functools import lru_cache
from typing import Iterable, Optional, Tuple

import numpy as np

from .features import TO_MEL, FeatureSettings, mel_edges

log = logging.getLogger(__name__)

_PASSED_HZ = (1400, 3600)  # within a telephone's band
_STOPPED_HZ = (4300, 8000)  # beyond what a rate of 8 kHz holds
# From the one to the other, wide-band speech fell by 37 dB at most in four corpora, even in its dullest ten frames.
# Speech at 8 kHz falls by about 100 dB, and by about 60 dB once it is stored in 16 bits at a higher rate.
_LEAST_FALL_DB = 45
_FEWEST_FRAMES = 10


@lru_cache(maxsize=8)
def _bands(settings: FeatureSettings) -> Tuple[np.ndarray, ...]:
    """The mel filters that lie within the passed range, and those within the stopped one."""
    edges = mel_edges(settings).round()
    return tuple(np.flatnonzero((edges[:-2] >= low) & (edges[2:] <= high)) for low, high in (_PASSED_HZ, _STOPPED_HZ))


def is_wide_band(settings: FeatureSettings) -> bool:
    """Whether these features show frequencies that a telephone lacks."""
    return settings.are_mfccs and all(len(filters) for filters in _bands(settings))


def is_narrow_band(features: np.ndarray, settings: FeatureSettings) -> bool:
    """Of a clip's MFCCs, [frames, 26], for a wide-band model. Silence and very short clips are not."""
    if len(features) < _FEWEST_FRAMES:
        return False
    magnitudes = np.exp(np.einsum("tc,jc->tj", features, TO_MEL)).mean(axis=0)
    # Medians, so that a beep or a whine in one filter decides nothing.
    passed, stopped = (statistics.median(magnitudes[filters].tolist()) for filters in _bands(settings))
    return bool(passed > stopped * 10 ** (_LEAST_FALL_DB / 20))


class NarrowBandCaution:
    """Warns of the first narrow-band clip that a model is given. `heard` is None if the model does not say."""

    def __init__(self, settings: FeatureSettings, heard: Optional[bool]) -> None:
        self._settings, self._heard = settings, heard
        self._first = threading.Lock()  # taken for good by the thread that warns
        self._applies = is_wide_band(settings) and not heard

    @property
    def is_pending(self) -> bool:
        return self._applies and not self._first.locked()

    def check(self, clips: Iterable[np.ndarray]) -> None:
        """Look at each clip's MFCCs."""
        is_found = self.is_pending and any(is_narrow_band(features, self._settings) for features in clips)
        if not (is_found and self._first.acquire(blocking=False)):
            return
        if self._heard is None:
            risk = "The model does not say whether it was trained on such audio. If it was not, expect many errors."
        else:
            risk = "The model was not trained on such audio, so expect many errors."
        log.warning(
            "Some of the audio is narrow-band, as from a telephone or a rate of 8 kHz. %s\n"
            "Record at 16 kHz or more, or fine-tune the model with --augment 'telephone[p=0.3]'.",
            risk,
            extra={"once": True},  # A command may load its model several times.
        )
