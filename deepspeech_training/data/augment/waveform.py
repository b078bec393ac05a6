"""Effects on decoded audio. Levels are peak levels, on DeepSpeech's scale, where full scale is +3.0103 dB."""

import numpy as np

from deepspeech_training.data.augment.context import Context
from deepspeech_training.data.opus import opus_round_trip
from deepspeech_training.runtime.audio import reading

FULL_SCALE_DB = 3.0103
_COMB_RATIOS = (17, 19, 23, 29, 31)  # primes, so that the five trains of echoes seldom coincide
_INAUDIBLE_GAIN = 1e-7


def _peak(samples: np.ndarray) -> float:
    return float(max(samples.max(), -samples.min()))


def _with_peak(samples: np.ndarray, peak: float) -> np.ndarray:
    return samples * np.float32(peak / max(_peak(samples), 1e-16))


def _normalized(samples: np.ndarray, peak: float) -> np.ndarray:
    scaled = _with_peak(samples, peak)
    return scaled.clip(-1, 1) if peak >= 0.999 else scaled


def volume(samples: np.ndarray, context: Context, dbfs: float) -> np.ndarray:
    return _normalized(samples, 10 ** ((dbfs - FULL_SCALE_DB) / 20))


def overlay(samples: np.ndarray, context: Context, source: str, snr: float, layers: int) -> np.ndarray:
    noise = np.zeros_like(samples)
    for _ in range(layers):
        noise += context.noise[source].excerpt(context.random.random(), len(samples), int(context.rows_per_second))
    peak = _peak(samples)
    return _normalized(samples + _with_peak(noise, peak * 10 ** (-snr / 20)), peak)


def _comb(samples: np.ndarray, delay: int, gain: float) -> np.ndarray:
    """y[n] = x[n] + gain * y[n - delay]. Each pass doubles the number of echoes, so a few passes do."""
    echoed = samples.copy()
    while delay < len(echoed) and gain > _INAUDIBLE_GAIN:
        echoed[delay:] += np.float32(gain) * echoed[:-delay]
        delay, gain = 2 * delay, gain * gain
    return echoed


def reverb(samples: np.ndarray, context: Context, delay: float, decay: float) -> np.ndarray:
    mix = samples.copy()
    for ratio in _COMB_RATIOS:
        spacing = max(16, int(delay * ratio * context.rows_per_second / (1000 * _COMB_RATIOS[0])))
        mix += _comb(samples, spacing, 10 ** (-decay / 20))
    return _normalized(mix, _peak(samples))


def resample(samples: np.ndarray, context: Context, rate: int) -> np.ndarray:
    own_rate = int(context.rows_per_second)
    if rate >= own_rate:
        return samples
    return reading.resample(reading.resample(samples, own_rate, rate), rate, own_rate)[: len(samples)]


def codec(samples: np.ndarray, context: Context, bitrate: int) -> np.ndarray:
    return opus_round_trip(samples, int(context.rows_per_second), bitrate)
