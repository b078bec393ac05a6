"""The front end, from samples to what the network reads: MFCCs, and a window of context round each frame of them.

The MFCCs equal those of TensorFlow's AudioSpectrogram and Mfcc ops, which exported models use. Their products go
through `einsum`, never `@`: BLAS would start a pool of spinning threads beside the trainer's.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Callable, ClassVar, Dict, List, Tuple

import numpy as np

from .base.errors import UserError


@dataclass(frozen=True)
class Framing:
    """How audio is cut into feature frames."""

    sample_rate: int = 16000
    window_samples: int = 512
    step_samples: int = 320

    def frame_counts(self, durations: np.ndarray) -> np.ndarray:
        # Resampling rounds the length up; the margin absorbs the rounding in a duration.
        samples = np.ceil(durations * self.sample_rate - 1e-6).astype(np.int64)
        return np.maximum(0, 1 + (samples - self.window_samples) // self.step_samples)


COEFFICIENTS = 26
MEL_CHANNELS = 40
LOWER_MEL_HZ = 20.0
CONTEXT_FRAMES = 9  # on each side
WINDOW_FRAMES = 2 * CONTEXT_FRAMES + 1

_LONGEST_USEFUL_MS = 50  # speech changes within a longer window or step


def _nearest_whole_ms(milliseconds: int, sample_rate: int) -> int:
    """The nearest length that is a whole number of samples, 2 or more."""
    unit = 1000 // math.gcd(int(sample_rate), 1000)
    fewest_units = math.ceil(2000 / (unit * max(sample_rate, 1)))
    return unit * max(fewest_units, math.floor(milliseconds / unit + 0.5))


def _not_whole_samples(unfit: Dict[str, int], sample_rate: int) -> str:
    faults = " and ".join(f"--{flag} {ms} is {sample_rate * ms / 1000:g} samples" for flag, ms in unfit.items())
    nearest = {flag: _nearest_whole_ms(ms, sample_rate) for flag, ms in unfit.items()}
    cure = " ".join(f"--{flag} {ms}" for flag, ms in nearest.items())
    if max(nearest.values()) > max(_LONGEST_USEFUL_MS, 2 * max(unfit.values())):
        cure = f"--audio_sample_rate {max(2, round(sample_rate / 1000)) * 1000}, to which the audio is converted"
    return f"{faults} at --audio_sample_rate {sample_rate}, and must be a whole number, 2 or more. Use {cure}."


@dataclass(frozen=True)
class FeatureSettings:
    """A model's front end: samples in, and a row out for each frame. Making one checks that its fields fit together.

    Code that need not know what the rows mean uses `rows`, `width`, `context` and `identity`, and names no constant.
    """

    context: ClassVar[int] = CONTEXT_FRAMES  # the rows on each side of a frame that the network reads with it
    are_mfccs: ClassVar[bool] = True

    sample_rate: int = 16000
    window_ms: int = 32
    step_ms: int = 20
    upper_mel_hz: float = 8000.0  # half the rate from DeepSpeech 0.7 on; 4000 before

    def __post_init__(self) -> None:
        spans = {"feature_win_len": self.window_ms, "feature_win_step": self.step_ms}
        unfit = {flag: ms for flag, ms in spans.items() if ms != _nearest_whole_ms(ms, self.sample_rate)}
        if unfit:
            raise UserError(_not_whole_samples(unfit, self.sample_rate))
        if not LOWER_MEL_HZ < self.upper_mel_hz <= self.sample_rate / 2:
            raise UserError(
                f"--feature_mel_limit {self.upper_mel_hz:g} must be above {LOWER_MEL_HZ:g} and at most "
                f"half of --audio_sample_rate {self.sample_rate}."
            )

    def __str__(self) -> str:
        windows = f"{self.window_ms} ms windows every {self.step_ms} ms"
        return f"{self.sample_rate} Hz audio, {windows}, mel limit {self.upper_mel_hz:g} Hz"

    @property
    def width(self) -> int:
        """Of a row."""
        return COEFFICIENTS

    @property
    def identity(self) -> str:
        """Differs wherever the rows would. Feature caches on disk hold it."""
        return str((self.sample_rate, self.window_samples, self.step_samples, float(self.upper_mel_hz)))

    @property
    def context_shape(self) -> Tuple[int, int]:
        """Of what the network reads for one frame."""
        return 2 * self.context + 1, self.width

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

    def rows(self, samples: np.ndarray) -> np.ndarray:
        """[frames, width] of a whole clip."""
        return mfcc(samples, self)


FILTER_FLOOR = 1e-12
_SCRATCH_BYTES = 1 << 18  # larger scratch arrays miss the cache, and are paged in anew for every clip
_FILTERS_IN_A_BAND = 5
DCT = np.sqrt(2 / MEL_CHANNELS) * np.cos(
    np.pi / MEL_CHANNELS * np.outer(np.arange(COEFFICIENTS), np.arange(MEL_CHANNELS) + 0.5)
)
# The first row of TensorFlow's DCT is longer than the others, so the way back is not just its transpose.
TO_MEL = np.linalg.pinv(DCT)


def spectrogram_bins(settings: FeatureSettings) -> int:
    """Bins from 0 Hz to half the sample rate, once the window is padded to a power of two."""
    return (1 << (settings.window_samples - 1).bit_length()) // 2 + 1


@lru_cache(maxsize=8)
def periodic_hann(length: int) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)


def _mel(hertz: np.ndarray) -> np.ndarray:
    return 1127.0 * np.log1p(hertz / 700.0)


def mel_edges(settings: FeatureSettings) -> np.ndarray:
    """In Hz. Filter n rises from edge n to edge n + 1, and falls to edge n + 2."""
    low, high = _mel(np.array([LOWER_MEL_HZ, settings.upper_mel_hz]))
    return 700.0 * np.expm1(np.linspace(low, high, MEL_CHANNELS + 2) / 1127.0)


def mel_filters(settings: FeatureSettings) -> np.ndarray:
    """[channels, bins]: triangles on the mel scale, not normalised by area."""
    bins = np.arange(spectrogram_bins(settings))
    hertz_per_bin = settings.sample_rate / 2 / bins[-1]
    low, high = _mel(np.array([LOWER_MEL_HZ, settings.upper_mel_hz]))
    edges, spacing = np.linspace(low, high, MEL_CHANNELS + 2, retstep=True)
    filters = np.maximum(0, 1 - np.abs(_mel(bins * hertz_per_bin) - edges[1:-1, None]) / spacing)
    used = (bins >= int(1.5 + LOWER_MEL_HZ / hertz_per_bin)) & (bins <= int(settings.upper_mel_hz / hertz_per_bin))
    return (filters * used).astype(np.float32)


@lru_cache(maxsize=8)
def _mel_bands(settings: FeatureSettings) -> List[Tuple[slice, np.ndarray]]:
    """A few filters at a time, cut to the bins that they cover. That leaves out most of the products with zero."""
    bands = []
    for filters in np.split(mel_filters(settings), MEL_CHANNELS // _FILTERS_IN_A_BAND):
        covered = np.flatnonzero(filters.any(axis=0))
        bins = slice(covered[0], covered[-1] + 1) if len(covered) else slice(0, 1)
        bands.append((bins, filters[:, bins].copy()))
    return bands


def spectrogram(
    samples: np.ndarray, settings: FeatureSettings, dtype: type = np.float64, rfft: Callable[..., Any] = np.fft.rfft
) -> np.ndarray:
    """Squared magnitudes, [frames, bins] float32. Samples after the last whole window are left out.

    The transform is made in `dtype`. In float32, SciPy's `rfft` is several times as fast as NumPy's.
    """
    samples = np.ascontiguousarray(samples)
    count, bins = settings.frame_count(len(samples)), spectrogram_bins(settings)
    frames = np.lib.stride_tricks.as_strided(
        samples, (count, settings.window_samples), (settings.step_samples * samples.itemsize, samples.itemsize)
    )
    window: np.ndarray = periodic_hann(settings.window_samples).astype(dtype)
    at_once = _SCRATCH_BYTES // window.nbytes + 1
    power = np.empty((count, bins), np.float32)
    for start in range(0, count, at_once):
        spectrum = rfft(frames[start : start + at_once] * window, 2 * (bins - 1))
        power[start : start + at_once] = spectrum.real**2 + spectrum.imag**2
    return power


def mfcc_from_spectrogram(power: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """[frames, bins] squared magnitudes to [frames, 26] float32."""
    magnitudes = np.sqrt(power)
    filtered = np.hstack([np.einsum("tk,jk->tj", magnitudes[:, bins], band) for bins, band in _mel_bands(settings)])
    logs = np.log(np.maximum(filtered, FILTER_FLOOR, dtype=np.float64))
    return np.einsum("tj,cj->tc", logs, DCT).astype(np.float32)


def mfcc(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """[frames, 26] float32 of mono samples at `settings.sample_rate`, taken at the scale given."""
    return mfcc_from_spectrogram(spectrogram(samples, settings), settings)


MARGIN = np.zeros((CONTEXT_FRAMES, COEFFICIENTS), np.float32)  # the context beyond each end of a clip


def sliding_windows(frames: np.ndarray, count: int, stride: int = 1) -> np.ndarray:
    """The windows that start at the first `count` frames. Copying overlapping views is faster than indexing."""
    frames = np.ascontiguousarray(frames)
    row, item = frames.shape[1] * frames.itemsize, frames.itemsize
    shape = -(-count // stride), WINDOW_FRAMES, frames.shape[1]
    return np.ndarray(shape, frames.dtype, frames.data, 0, (stride * row, row, item)).copy()


def context_windows(features: np.ndarray, stride: int = 1) -> np.ndarray:
    """A whole clip's [frames, 26] to [frames, 19, 26], or to every `stride`th of those."""
    return sliding_windows(np.concatenate([MARGIN, features, MARGIN]), len(features), stride)
