"""Made-up recording conditions, in a [frames, bins] spectrogram: another microphone, and a room's steady noise."""

import numpy as np

from deepspeech_training.features.augment.context import Context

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
