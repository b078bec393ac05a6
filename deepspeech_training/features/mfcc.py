"""MFCCs in NumPy, equal to TensorFlow's AudioSpectrogram and Mfcc ops, which exported models use.

The products go through `einsum`, never `@`: BLAS would start a pool of spinning threads beside the trainer's.
"""

from functools import lru_cache
from typing import List, Tuple

import numpy as np

from deepspeech_training.features.settings import COEFFICIENTS, LOWER_MEL_HZ, MEL_CHANNELS, FeatureSettings

_FILTER_FLOOR = 1e-12
_FRAMES_AT_ONCE = 64  # larger float64 scratch arrays miss the cache, and are paged in anew for every clip
_FILTERS_IN_A_BAND = 5
DCT = np.sqrt(2 / MEL_CHANNELS) * np.cos(
    np.pi / MEL_CHANNELS * np.outer(np.arange(COEFFICIENTS), np.arange(MEL_CHANNELS) + 0.5)
)


def spectrogram_bins(settings: FeatureSettings) -> int:
    """Bins from 0 Hz to half the sample rate, once the window is padded to a power of two."""
    return (1 << (settings.window_samples - 1).bit_length()) // 2 + 1


@lru_cache(maxsize=8)
def _periodic_hann(length: int) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)


def _mel(hertz: np.ndarray) -> np.ndarray:
    return 1127.0 * np.log1p(hertz / 700.0)


def _mel_filters(settings: FeatureSettings) -> np.ndarray:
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
    for filters in np.split(_mel_filters(settings), MEL_CHANNELS // _FILTERS_IN_A_BAND):
        covered = np.flatnonzero(filters.any(axis=0))
        bins = slice(covered[0], covered[-1] + 1) if len(covered) else slice(0, 1)
        bands.append((bins, filters[:, bins].copy()))
    return bands


def spectrogram(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Squared magnitudes, [frames, bins] float32. Samples after the last whole window are left out."""
    samples = np.ascontiguousarray(samples)
    count, bins = settings.frame_count(len(samples)), spectrogram_bins(settings)
    frames = np.lib.stride_tricks.as_strided(
        samples, (count, settings.window_samples), (settings.step_samples * samples.itemsize, samples.itemsize)
    )
    window = _periodic_hann(settings.window_samples)
    power = np.empty((count, bins), np.float32)
    for start in range(0, count, _FRAMES_AT_ONCE):
        spectrum = np.fft.rfft(frames[start : start + _FRAMES_AT_ONCE] * window, 2 * (bins - 1))
        power[start : start + _FRAMES_AT_ONCE] = spectrum.real**2 + spectrum.imag**2
    return power


def mfcc_from_spectrogram(power: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """[frames, bins] squared magnitudes to [frames, 26] float32."""
    magnitudes = np.sqrt(power)
    filtered = np.hstack([np.einsum("tk,jk->tj", magnitudes[:, bins], band) for bins, band in _mel_bands(settings)])
    logs = np.log(np.maximum(filtered, _FILTER_FLOOR, dtype=np.float64))
    return np.einsum("tj,cj->tc", logs, DCT).astype(np.float32)


def mfcc(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """[frames, 26] float32 of mono samples at `settings.sample_rate`, taken at the scale given."""
    return mfcc_from_spectrogram(spectrogram(samples, settings), settings)
