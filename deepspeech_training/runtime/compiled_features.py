"""The front end of a stream, with `features.mfcc` as one compiled loop. The two agree to float32's rounding.

The FFT is our own, since a stream has a few frames at a time, for which NumPy's calls take longer than their arithmetic
and hold the GIL. With `features.mfcc` a small model streams 15% to 23% slower.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .base.jit import entry_compiler, inner
from .features import (
    DCT,
    FILTER_FLOOR,
    MARGIN,
    FeatureSettings,
    mel_filters,
    periodic_hann,
    sliding_windows,
    spectrogram_bins,
)

entry = entry_compiler([])  # Whatever it needs of `features` comes in the tables.


class _Tables(NamedTuple):
    """All that follows from the settings. The FFT is of half the window's size, with two samples to a point."""

    step: int
    window: np.ndarray
    places: np.ndarray  # of each sample among the points' parts: the points are in bit-reversed order
    roots: np.ndarray  # of unity, for each bin
    filters: np.ndarray  # [channels, bins]
    spans: np.ndarray  # each filter's first bin, and the one past its last
    floor: float
    dct: np.ndarray  # [channels, coefficients]


@lru_cache(maxsize=8)
def _tables(settings: FeatureSettings) -> _Tables:
    points = spectrogram_bins(settings) - 1
    reversed_order = np.zeros(1, np.intp)
    while len(reversed_order) < points:
        reversed_order = np.concatenate([2 * reversed_order, 2 * reversed_order + 1])
    filters = mel_filters(settings).astype(np.float64)
    covered = filters > 0
    firsts = covered.argmax(axis=1)
    return _Tables(
        step=int(settings.step_samples),
        window=periodic_hann(settings.window_samples),
        places=(2 * reversed_order[:, None] + [0, 1]).ravel().astype(np.uintp),
        roots=np.exp(-1j * np.pi * np.arange(points + 1) / points),
        filters=filters,
        spans=np.stack([firsts, firsts + covered.sum(axis=1)], axis=1).astype(np.uintp),
        floor=FILTER_FLOOR,
        dct=DCT.T.copy(),
    )


@inner
def _times(one: complex, other: complex) -> complex:
    """numba's own product looks after infinities, and takes long to compile."""
    return complex(one.real * other.real - one.imag * other.imag, one.real * other.imag + one.imag * other.real)


@inner
def _transform(points: np.ndarray, roots: np.ndarray) -> None:
    """A radix-2 FFT in place. Unsigned indices spare numba's test for negative ones."""
    half = 1
    while half < len(points):
        stride = len(points) // half
        for offset in range(half):
            root = roots[offset * stride]
            low = np.uintp(offset)
            for _ in range(stride >> 1):
                high = low + np.uintp(half)
                even, odd = points[low], _times(points[high], root)
                points[low], points[high] = even + odd, even - odd
                low = high + np.uintp(half)
        half *= 2


@inner
def _measure(points: np.ndarray, roots: np.ndarray, magnitudes: np.ndarray) -> None:
    """The magnitudes of the samples' own spectrum, which joins those of the even and of the odd ones."""
    wrap = len(points) - 1
    for index in range(len(magnitudes)):
        one, other = points[np.uintp(index & wrap)], points[np.uintp(-index & wrap)].conjugate()
        odd = _times(one - other, roots[index])
        real, imaginary = one.real + other.real + odd.imag, one.imag + other.imag - odd.real
        magnitudes[index] = 0.5 * math.sqrt(real * real + imaginary * imaginary)


@entry
def _fill(
    frames: np.ndarray, samples: np.ndarray, tables: _Tables, parts: np.ndarray, points: np.ndarray, bins: np.ndarray
) -> None:
    """`parts` and `points` are the same scratch space, as floats and as complex numbers. `frames` starts as zeros."""
    for frame in range(len(frames)):
        for index in range(len(tables.window)):
            parts[tables.places[index]] = samples[np.uintp(frame * tables.step + index)] * tables.window[index]
        for index in range(len(tables.window), len(parts)):
            parts[tables.places[index]] = 0.0
        _transform(points, tables.roots)
        _measure(points, tables.roots, bins)
        for channel in range(len(tables.filters)):
            total = 0.0
            for place in range(tables.spans[channel, 0], tables.spans[channel, 1]):
                total += bins[place] * tables.filters[channel, place]
            log = math.log(total if total > tables.floor else tables.floor)
            for index in range(frames.shape[1]):
                frames[frame, index] += log * tables.dct[channel, index]


def compiled_mfcc(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """[frames, 26] float32 of float32 samples. numba compiles anew for a read-only or a strided array."""
    tables = _tables(settings)
    frames = np.zeros((settings.frame_count(len(samples)), settings.width))
    parts = np.empty(len(tables.places))
    _fill(frames, samples, tables, parts, parts.view(np.complex128), np.empty(len(tables.roots)))
    return frames.astype(np.float32)


class WindowStream:
    """Gives the windows of the whole audio, however it is divided, as soon as `stride` more of them are known."""

    def __init__(self, settings: FeatureSettings, stride: int = 1) -> None:
        self._settings, self._stride = settings, stride
        self._samples, self._frames = np.zeros(0, np.float32), MARGIN
        self._next_frame = 0  # where it starts in `_samples`: past their end if the step is longer than the window

    def feed(self, samples: np.ndarray) -> np.ndarray:
        self._samples = np.concatenate([self._samples, samples]).astype(np.float32, copy=False)
        # Frames are computed only when they complete a stride: for so few, a call costs more than its arithmetic.
        known = len(self._frames) + self._settings.frame_count(len(self._samples) - self._next_frame)
        if known < 2 * self._settings.context + self._stride:
            return np.zeros((0, *self._settings.context_shape), np.float32)
        return self._take(self._new_frames(), self._stride)

    def finish(self) -> np.ndarray:
        return self._take(np.concatenate([self._new_frames(), MARGIN]), 1)

    def _new_frames(self) -> np.ndarray:
        frames = compiled_mfcc(self._samples[self._next_frame :], self._settings)
        self._next_frame += len(frames) * self._settings.step_samples
        used = min(self._next_frame, len(self._samples))
        self._samples, self._next_frame = self._samples[used:], self._next_frame - used
        return frames

    def _take(self, more_frames: np.ndarray, stride: int) -> np.ndarray:
        frames = np.concatenate([self._frames, more_frames])
        count = max(0, len(frames) - 2 * self._settings.context) // stride * stride
        self._frames = frames[count:]
        return sliding_windows(frames, count)
