"""What each augmentation does: to decoded audio, to a [frames, bins] spectrogram, or to any data with time first.

Levels of audio are peak levels, on DeepSpeech's scale, where full scale is +3.0103 dB. `specaugment` and `jitter` are
for MFCCs. They take their scale from the clip, so that no value lands far from speech.
"""

from typing import Iterator, Tuple

import numpy as np

from deepspeech_training.corpus.opus import opus_round_trip
from deepspeech_training.feeding.augment.context import Context
from deepspeech_training.runtime.audio import reading
from deepspeech_training.runtime.features import DCT, MEL_CHANNELS, TO_MEL

# In the order in which they apply. The first two both hold the waveform.
SAMPLE, SIGNAL, SPECTROGRAM, FEATURES = DOMAINS = ("sample", "signal", "spectrogram", "features")
MOST_STRETCH = 4  # however many `tempo`s or `pause`s apply, a clip grows no more than this many times
FULL_SCALE_DB = 3.0103
_COMB_RATIOS = (17, 19, 23, 29, 31)  # primes, so that the five trains of echoes seldom coincide
_INAUDIBLE_GAIN = 1e-7
_VTLP_KNEE = 0.6  # of the highest frequency: 4,800 Hz in 16 kHz audio, above the formants
_TRIM_FRAME_SECONDS = 0.02
_WOBBLE_SECONDS = 0.3  # about a syllable
_LARGEST_DB = 100  # of any one effect, and
_LARGEST_POWER = 1e12  # of a chain of them, so that float32 does not overflow
_MEL_KNEE = 700 / 8000  # of the highest frequency
_EQUALIZER_WAVES, _NOISE_WAVES, _NOISE_RIPPLE_DB = 8, 3, 7.5
_LARGEST_VALUE = 1e9  # so that no chain of multiplications overflows float32 in the spectrogram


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
    layered = np.zeros_like(samples)
    for _ in range(layers):
        layered += context.noise[source].excerpt(context.random.random(), len(samples), int(context.rows_per_second))
    peak = _peak(samples)
    return _normalized(samples + _with_peak(layered, peak * 10 ** (-snr / 20)), peak)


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


def _warped(frequencies: np.ndarray, top: float, factor: float) -> np.ndarray:
    """Where `vtlp` takes each frequency from."""
    knee = _VTLP_KNEE * top * min(factor, 1)
    return np.interp(frequencies, [0, knee, top], [0, knee / factor, top])


def vtlp(power: np.ndarray, context: Context, factor: float) -> np.ndarray:
    """Vocal tract length perturbation: scale frequencies up to a knee, and fit the rest into the band that is left."""
    top = power.shape[1] - 1
    return _read_bins(power, _warped(np.arange(top + 1), top, factor))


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


def trim(power: np.ndarray, context: Context, quiet: float, least: float = 0.0) -> np.ndarray:
    """Cut a random part of the silence at each end, `least` of it or more. It is `quiet` dB below the loudest frame."""
    return _trimmed(power, power.sum(axis=1), context, quiet, least)


def trim_samples(samples: np.ndarray, context: Context, quiet: float, least: float = 0.0) -> np.ndarray:
    size = min(len(samples), max(1, int(context.rows_per_second * _TRIM_FRAME_SECONDS)))
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    return _trimmed(samples, np.einsum("tk,tk->t", frames, frames), context, quiet, least, size)


def _trimmed(
    data: np.ndarray, levels: np.ndarray, context: Context, quiet: float, least: float, rows_per_level: int = 1
) -> np.ndarray:
    sounding = np.flatnonzero(levels >= levels.max() * 10 ** (-quiet / 10))
    first, last = sounding[0], sounding[-1]
    start = context.random.integers(int(least * first), first + 1)
    stop = context.random.integers(last, len(levels) - int(least * (len(levels) - 1 - last))) + 1
    kept = data[start * rows_per_level : stop * rows_per_level]
    return kept if len(kept) >= context.fewest_rows else data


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


def _widths(bins: int) -> np.ndarray:
    """How wide a band of the mel scale is at each bin, as a multiple of its width at 0 Hz."""
    return 1 + np.linspace(0, 1, bins) / _MEL_KNEE


def _random_curve(context: Context, widths: np.ndarray, waves: int, gain: float, ripple: float) -> np.ndarray:
    """A factor on each bin's power, smooth on the mel scale. In dB, its mean is `gain` and its deviation `ripple`."""
    mel = np.log(widths)
    cosines = np.cos(np.pi / mel[-1] * np.arange(1, waves + 1)[:, None] * mel)
    heights = context.random.normal(0, ripple * np.sqrt(2 / waves), (waves, 1))
    return 10 ** ((gain + (heights * cosines).sum(axis=0)).clip(-_LARGEST_DB, _LARGEST_DB) / 10)


def equalizer(power: np.ndarray, context: Context, gain: float, ripple: float) -> np.ndarray:
    filtered = power * _random_curve(context, _widths(power.shape[1]), _EQUALIZER_WAVES, gain, ripple).astype(
        np.float32
    )
    return np.minimum(filtered, _LARGEST_POWER, out=filtered)


def noise(power: np.ndarray, context: Context, snr: float) -> np.ndarray:
    """Gaussian noise of a random colour, falling with frequency as a room's does, `snr` below the mean power."""
    widths = _widths(power.shape[1])
    colour = _random_curve(context, widths, _NOISE_WAVES, 0, _NOISE_RIPPLE_DB) / widths**2
    noisy = context.random.standard_exponential(power.shape, dtype=np.float32)
    noisy *= (colour / colour.mean() * min(power.mean() * 10 ** (-snr / 10), _LARGEST_POWER)).astype(np.float32)
    noisy += power
    return noisy


def _spans(context: Context, count: int, size: int, length: int) -> Iterator[slice]:
    size = min(max(size, 1), length - 1)
    for place in context.random.random(count):
        start = int(place * (length - size + 1))
        yield slice(start, start + size)


def time_mask(data: np.ndarray, context: Context, n: int, size: float) -> np.ndarray:
    masked = data.copy()
    for span in _spans(context, n, int(size * context.rows_per_second / 1000), len(data)):
        masked[span] = 0
    return masked


def frequency_mask(power: np.ndarray, context: Context, n: int, size: int) -> np.ndarray:
    masked = power.copy()
    for span in _spans(context, n, size, power.shape[1]):
        masked[:, span] = 0
    return masked


def dropout(data: np.ndarray, context: Context, rate: float) -> np.ndarray:
    return data * (context.random.random(data.shape, dtype=np.float32) >= rate)


def _gaussian(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return context.random.standard_normal(data.shape, dtype=np.float32) * np.float32(stddev)


def _bounded(data: np.ndarray, context: Context) -> np.ndarray:
    # A negative squared magnitude has no root, and would make every coefficient of its frame NaN.
    return data.clip(0 if context.domain == SPECTROGRAM else -_LARGEST_VALUE, _LARGEST_VALUE)


def add(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return _bounded(data + _gaussian(data, context, stddev), context)


def multiply(data: np.ndarray, context: Context, stddev: float) -> np.ndarray:
    return _bounded(data * (1 + _gaussian(data, context, stddev)), context)


def _rounded_at_random(context: Context, number: float) -> int:
    return int(number + context.random.random())


def specaugment(features: np.ndarray, context: Context, spans: float, ms: float, bands: int, width: int) -> np.ndarray:
    """Flatten `bands` of up to `width` mel channels, and `spans` a second of up to `ms`, to the clip's mean."""
    random, mean = context.random, features.mean(axis=0)
    hidden = np.zeros(MEL_CHANNELS, bool)
    for size in random.integers(width + 1, size=bands):
        start = random.integers(MEL_CHANNELS - size + 1)
        hidden[start : start + size] = True
    projection = np.einsum("cm,md->cd", DCT[:, hidden], TO_MEL[hidden]).astype(np.float32)
    masked = features - np.einsum("td,cd->tc", features - mean, projection)
    for _ in range(_rounded_at_random(context, spans * len(features) / context.rows_per_second)):
        size = min(_rounded_at_random(context, random.random() * ms / 1000 * context.rows_per_second), len(masked) - 1)
        start = random.integers(len(masked) - size + 1)
        masked[start : start + size] = mean
    return masked


def jitter(features: np.ndarray, context: Context, share: float) -> np.ndarray:
    """Gaussian noise, of that share of each coefficient's deviation over the clip."""
    deviations = features.std(axis=0) * np.float32(share)
    return features + context.random.standard_normal(features.shape, np.float32) * deviations


# With `domain=features`, these stand in for the spectrogram's effects. They take the 40 mel bands that MFCCs stand for
# in place of its 257 bins, which is coarser and several times cheaper. A band holds the logarithm of a magnitude.
_BAND_WIDTHS = (1 + 1 / _MEL_KNEE) ** (np.arange(1, MEL_CHANNELS + 1) / (MEL_CHANNELS + 1))
_BAND_FREQUENCIES = (_BAND_WIDTHS - 1) * _MEL_KNEE  # as shares of the highest
_FROM_BANDS, _TO_BANDS = np.ascontiguousarray(DCT, np.float32), np.ascontiguousarray(TO_MEL, np.float32)
_LARGEST_BAND = 30.0  # so that its power fits float32
_NOISE_FLICKER = 0.5  # the deviation of the logarithm of a band's power


def _band_powers(features: np.ndarray) -> np.ndarray:
    return np.exp(2 * np.einsum("tc,bc->tb", features, _TO_BANDS).clip(-_LARGEST_BAND, _LARGEST_BAND))


def trim_features(features: np.ndarray, context: Context, quiet: float, least: float = 0.0) -> np.ndarray:
    return _trimmed(features, np.einsum("tb,b->t", _band_powers(features), 1 / _BAND_WIDTHS), context, quiet, least)


def vtlp_features(features: np.ndarray, context: Context, factor: float) -> np.ndarray:
    sources = np.interp(_warped(_BAND_FREQUENCIES, 1, factor), _BAND_FREQUENCIES, np.arange(MEL_CHANNELS))
    widening = (np.arange(MEL_CHANNELS) - sources) * np.log(_BAND_WIDTHS[0])  # a wider band sums more bins
    warping = np.einsum("cb,db->cd", _FROM_BANDS, _read_bins(_TO_BANDS.T, sources))
    return np.einsum("td,cd->tc", features, warping) + np.einsum("cb,b->c", DCT, widening).astype(np.float32)


def equalizer_features(features: np.ndarray, context: Context, gain: float, ripple: float) -> np.ndarray:
    curve = _random_curve(context, _BAND_WIDTHS, _EQUALIZER_WAVES, gain, ripple)
    return features + np.einsum("cb,b->c", DCT, np.log(curve) / 2).astype(np.float32)


def noise_features(features: np.ndarray, context: Context, snr: float) -> np.ndarray:
    """A band sums its bins' magnitudes, so noise that falls as `noise`'s does is level across the bands."""
    powers = _band_powers(features)
    colour = _random_curve(context, _BAND_WIDTHS, _NOISE_WAVES, 0, _NOISE_RIPPLE_DB)
    levels = colour * ((powers.mean(axis=0) / _BAND_WIDTHS).sum() / (colour / _BAND_WIDTHS).sum() * 10 ** (-snr / 10))
    flicker = _NOISE_FLICKER * context.random.standard_normal(powers.shape, np.float32)
    excess = flicker + np.log(levels).astype(np.float32) - np.log(powers)
    gains = np.where(excess > _LARGEST_BAND, excess, np.log1p(np.exp(np.minimum(excess, _LARGEST_BAND))))
    return features + np.einsum("tb,cb->tc", gains / 2, _FROM_BANDS)
