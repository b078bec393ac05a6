"""Effects on a [frames, bins] spectrogram: moving it along time or frequency, and made-up recording conditions."""

from typing import Tuple

import numpy as np

from deepspeech_training.data.augment.context import Context

_VTLP_KNEE = 0.6  # of the highest frequency: 4,800 Hz in 16 kHz audio, above the formants
_WOBBLE_SECONDS = 0.3  # about a syllable


def _neighbours(positions: np.ndarray, size: int) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices on each side of each position, and the weight of the upper one."""
    positions = positions.clip(0, size - 1)
    below = positions.astype(np.intp)
    return below, np.minimum(below + 1, size - 1), np.subtract(positions, below, dtype=np.float32)


def _blend(low: np.ndarray, high: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Overwrites `high`: these are the largest arrays in the loader's hot path."""
    high -= low
    high *= weight
    high += low
    return high


def _read_bins(power: np.ndarray, positions: np.ndarray) -> np.ndarray:
    below, above, weight = _neighbours(positions, power.shape[1])
    return _blend(power.take(below, axis=1), power.take(above, axis=1), weight)


def pitch(power: np.ndarray, context: Context, pitch: float) -> np.ndarray:
    """Multiply every frequency by `pitch`. Lowering it leaves silence at the top."""
    bins = power.shape[1]
    scaled = _read_bins(power, np.arange(bins) / pitch)
    scaled[:, int(bins * pitch) :] = 0
    return scaled


def vtlp(power: np.ndarray, context: Context, factor: float) -> np.ndarray:
    """Vocal tract length perturbation: scale frequencies up to a knee, and fit the rest into the band that is left."""
    top = power.shape[1] - 1
    knee = _VTLP_KNEE * top * min(factor, 1)
    return _read_bins(power, np.interp(np.arange(top + 1), [0, knee, top], [0, knee / factor, top]))


def tempo(power: np.ndarray, context: Context, factor: float, max_time: float, wobble: float = 0.0) -> np.ndarray:
    frames = min(int(len(power) / factor), context.most_rows)
    if max_time > 0:
        frames = min(frames, int(max_time / 1000 * context.rows_per_second))
    frames = max(frames, context.fewest_rows)
    speeds = np.ones(frames)
    if wobble:
        turns = max(2, int(frames / context.rows_per_second / _WOBBLE_SECONDS))
        logs = context.random.normal(0, wobble, turns + 1)
        speeds = np.exp(np.interp(np.linspace(0, turns, frames), np.arange(turns + 1), logs))
    middles = (np.cumsum(speeds) - speeds / 2) * (len(power) / speeds.sum())
    below, above, weight = _neighbours(middles - 0.5, len(power))
    return _blend(power[below], power[above], weight[:, None])


def trim(power: np.ndarray, context: Context, quiet: float) -> np.ndarray:
    """Cut a random part of the silence at each end. Silence is `quiet` dB below the loudest frame."""
    levels = power.sum(axis=1)
    sounding = np.flatnonzero(levels >= levels.max() * 10 ** (-quiet / 10))
    start, stop = context.random.integers(sounding[0] + 1), context.random.integers(sounding[-1], len(power)) + 1
    return power[start:stop] if stop - start >= context.fewest_rows else power


def _cubic_weights(size: int, inner_points: int) -> np.ndarray:
    """[inner_points, size]: Catmull-Rom weights of evenly spaced points, between two ends held at zero."""
    distance = np.abs(np.linspace(0, inner_points + 1, size) - np.arange(1, inner_points + 1)[:, None])
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance < 1, near, far * (distance < 2)).astype(np.float32)


def warp(power: np.ndarray, context: Context, nt: int, nf: int, wt: float, wf: float) -> np.ndarray:
    """Shift an nt x nf grid of points at random, and the cells between them smoothly. The edges stay."""
    frames, bins = power.shape
    along_time, along_frequency = _cubic_weights(frames, nt), _cubic_weights(bins, nf)

    def shifts(deviation: float) -> np.ndarray:
        grid = context.random.normal(0, abs(deviation), (nt, nf)).astype(np.float32)
        return np.einsum("it,ik->tk", along_time, np.einsum("ij,jk->ik", grid, along_frequency))

    rows = np.arange(frames, dtype=np.float32)[:, None] + shifts(wt * frames / (2 * (nt + 1)))
    earlier, later, lateness = _neighbours(rows, frames)
    earlier *= bins
    later *= bins

    def read(columns: np.ndarray) -> np.ndarray:
        return _blend(power.take(earlier + columns), power.take(later + columns), lateness)

    if not wf:
        return read(np.arange(bins))
    below, above, height = _neighbours(np.arange(bins, dtype=np.float32) + shifts(wf * bins / (2 * (nf + 1))), bins)
    return _blend(read(below), read(above), height)


_LARGEST_DB = 100  # of any one effect, and
_LARGEST_POWER = 1e12  # of a chain of them, so that float32 does not overflow
_MEL_KNEE = 700 / 8000  # of the highest frequency
_EQUALIZER_WAVES, _NOISE_WAVES, _NOISE_RIPPLE_DB = 8, 3, 7.5


def _widths(bins: int) -> np.ndarray:
    """How wide a band of the mel scale is at each bin, as a multiple of its width at 0 Hz."""
    return 1 + np.linspace(0, 1, bins) / _MEL_KNEE


def _random_curve(context: Context, bins: int, waves: int, gain: float, ripple: float) -> np.ndarray:
    """A factor on each bin's power, smooth on the mel scale. In dB, its mean is `gain` and its deviation `ripple`."""
    mel = np.log(_widths(bins))
    cosines = np.cos(np.pi / mel[-1] * np.arange(1, waves + 1)[:, None] * mel)
    heights = context.random.normal(0, ripple * np.sqrt(2 / waves), (waves, 1))
    return 10 ** ((gain + (heights * cosines).sum(axis=0)).clip(-_LARGEST_DB, _LARGEST_DB) / 10)


def equalizer(power: np.ndarray, context: Context, gain: float, ripple: float) -> np.ndarray:
    filtered = power * _random_curve(context, power.shape[1], _EQUALIZER_WAVES, gain, ripple).astype(np.float32)
    return np.minimum(filtered, _LARGEST_POWER, out=filtered)


def noise(power: np.ndarray, context: Context, snr: float) -> np.ndarray:
    """Gaussian noise of a random colour, falling with frequency as a room's does, `snr` below the mean power."""
    colour = _random_curve(context, power.shape[1], _NOISE_WAVES, 0, _NOISE_RIPPLE_DB) / _widths(power.shape[1]) ** 2
    noisy = context.random.standard_exponential(power.shape, dtype=np.float32)
    noisy *= (colour / colour.mean() * min(power.mean() * 10 ** (-snr / 10), _LARGEST_POWER)).astype(np.float32)
    noisy += power
    return noisy
