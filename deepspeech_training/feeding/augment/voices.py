"""Made-up voices, by pitch-synchronous overlap-add (PSOLA; Moulines and Charpentier, 1990).

Resampling moves the formants. Grains of the result, each round one pulse of the vocal folds, are then laid out at the
new pitch and in the old timing.
"""

import numpy as np
import soxr

from deepspeech_training.feeding.augment.context import Context
from deepspeech_training.runtime.base.jit import entry_compiler, inner

entry = entry_compiler([])

# A woman's pitch is about 1.8 times a man's, and her formants 1.17 times his. A child's go on along the same line.
_FORMANTS_BY_PITCH = 0.27
_FORMANT_FACTORS = (0.6, 1.6)
_LOWEST_HZ, _HIGHEST_HZ = 60, 500
_TRACKING_RATE = 4000  # the first few harmonics tell the pitch
_HOP_SECONDS = 0.01
_HOPS_IN_A_WINDOW = 3
_VOICED_CORRELATION = 0.5
# In correlation, for each octave: from the shortest period, and then from the usual one.
_FIRST_OCTAVE_COST, _OCTAVE_COST = 0.04, 0.15
_CLEARLY_HIGHER = 1.6
_UNVOICED_SECONDS = 0.005  # between grains, on average


@entry
def _correlate(
    samples: np.ndarray, factor: int, hop: int, low: np.ndarray, energies: np.ndarray, products: np.ndarray
) -> None:
    """`products[frame, lag]` becomes the normalised correlation of a window of the decimated audio with a later one."""
    for place in range(len(samples) // factor - 1):
        pair = samples[place * factor :]
        value = np.float32(0)
        for offset in range(factor):  # a triangle, against aliasing
            value += pair[offset] * (offset + 1) + pair[np.uintp(factor + offset)] * (factor - 1 - offset)
        low[place] = value
    for place in range(len(low)):
        energies[place + 1] = energies[place] + low[place] * low[place]
    for frame in range(len(products)):
        row = products[frame]
        for place in range(frame * hop, (frame + 1) * hop):
            later, value = low[place:], low[place]
            for lag in range(len(row)):
                row[lag] += value * later[lag]
    for frame in range(len(products) - _HOPS_IN_A_WINDOW + 1):
        row, starts, ends = products[frame], energies[frame * hop :], energies[(frame + _HOPS_IN_A_WINDOW) * hop :]
        for other in range(frame + 1, frame + _HOPS_IN_A_WINDOW):
            for lag in range(len(row)):
                row[lag] += products[other][lag]
        for lag in range(len(row)):
            row[lag] /= np.sqrt(np.float32((ends[0] - starts[0]) * (ends[lag] - starts[lag])) + np.float32(1e-20))


@entry
def _choose_lags(correlations: np.ndarray, costs: np.ndarray, shortest: int, lags: np.ndarray) -> None:
    """Each frame's best peak, placed between the lags by a parabola, or 0 where there is none."""
    for frame in range(len(lags)):
        row, best, lags[frame] = correlations[frame], -np.inf, 0
        for lag in range(shortest, len(row) - 1):
            before, value, after = row[np.uintp(lag - 1)], row[np.uintp(lag)], row[np.uintp(lag + 1)]
            if value > _VOICED_CORRELATION and before < value >= after:
                offset = (before - after) / (2 * (before - 2 * value + after))
                score = value + offset * (after - before) / 4 - costs[lag]
                if score > best:
                    best, lags[frame] = score, lag + offset


def _decimation(rate: int) -> int:
    return max(1, rate // _TRACKING_RATE)


def _hop(rate: int) -> int:
    return _decimation(rate) * max(1, round(rate / _decimation(rate) * _HOP_SECONDS))


def pitch_periods(samples: np.ndarray, rate: int) -> np.ndarray:
    """In samples, for each hundredth of a second, and 0 where the sound has no pitch."""
    factor = _decimation(rate)
    hop = _hop(rate) // factor
    lag_count = int(rate / factor / _LOWEST_HZ) + 2
    frames = len(samples) // (hop * factor) + 1
    low = np.zeros((frames + _HOPS_IN_A_WINDOW) * hop + lag_count, np.float32)
    correlations = np.zeros((frames + _HOPS_IN_A_WINDOW - 1, lag_count), np.float32)
    _correlate(samples, factor, hop, low, np.zeros(len(low) + 1), correlations)
    octaves = np.log2(np.arange(lag_count) + 0.5)
    shortest = max(2, rate // factor // _HIGHEST_HZ)
    lags = np.zeros(frames + 1)  # a window's middle is a hop later than its start
    # Twice a period correlates as well as the period. So short lags are favoured at first, and then the usual one.
    _choose_lags(correlations, _FIRST_OCTAVE_COST * octaves, shortest, lags[1:])
    if lags.any():
        _choose_lags(correlations, _OCTAVE_COST * np.abs(octaves - np.log2(_usual(lags))), shortest, lags[1:])
    return lags * factor


def _usual(periods: np.ndarray) -> float:
    voiced = np.sort(periods[periods > 0])
    return float(voiced[len(voiced) // 2])


@inner
def _peak_near(source: np.ndarray, time: int, reach: int, sign: float) -> int:
    peak = min(time, len(source) - 1)
    for place in range(max(0, time - reach), min(len(source), time + reach + 1)):
        if sign * source[np.uintp(place)] > sign * source[np.uintp(peak)]:
            peak = place
    return peak


@inner
def _next_pulse(source: np.ndarray, pulse: int, period: int, sign: float, scratch: np.ndarray) -> int:
    """Where the waveform round this pulse repeats best, so that grains join in phase."""
    shortest, longest = period - period // 8, period + period // 8 + 1
    if pulse < period or pulse + period + longest >= len(source):
        return pulse + period
    sums = scratch[: longest - shortest]
    for lag in range(len(sums)):
        sums[lag] = 0
    for place in range(pulse - period // 2, pulse + period // 2, 2):
        value, later = source[np.uintp(place)], source[place + shortest :]
        for lag in range(len(sums)):
            sums[lag] += value * later[lag]
    found = pulse + shortest + _peak_near(sums, 0, len(sums), 1.0)
    # Such marks drift within the period. They go back to its peak once they have clearly left it.
    near, highest = _peak_near(source, found, period // 8, sign), _peak_near(source, found, period // 2, sign)
    return highest if sign * source[highest] > _CLEARLY_HIGHER * sign * source[near] else found


@inner
def _add_slope(target: np.ndarray, at: int, source: np.ndarray, centre: int, width: int, gain: float) -> None:
    """Half of a grain: before its centre if the width is negative. A rising slope and a falling one add up to 1."""
    start, stop = min(width, 0), max(width, 0)
    start, stop = max(start, -at, -centre), min(stop, len(target) - at, len(source) - centre)
    if start >= stop:
        return
    sums, values = target[at + start : at + stop], source[centre + start : centre + stop]
    first, scale = np.float32(start), np.float32(1 / abs(width))
    for place in range(len(sums)):
        distance = abs(first + np.float32(np.int32(place))) * scale
        window = np.float32(1) - distance * distance * (np.float32(3) - np.float32(2) * distance)
        sums[place] += values[place] * window * np.float32(gain)


@entry
def _overlap_add(
    source: np.ndarray,
    periods: np.ndarray,
    new_periods: np.ndarray,
    hop: int,
    gaps: np.ndarray,
    scratch: np.ndarray,
    target: np.ndarray,
) -> None:
    """`periods` are in the source's samples, and the rest in the target's. `gaps` space the unvoiced grains."""
    speed = len(source) / len(target)
    skew = 0.0
    for place in range(0, len(source), 4):
        skew += source[place] ** 3
    sign = 1.0 if skew > 0 else -1.0  # a microphone may be wired either way
    time, previous, pulse, grain = 0.0, 0, -1, 0
    while previous < len(target):
        at = int(time + 0.5)
        frame = min(int(time / hop), len(periods) - 1)
        period, centre = int(periods[frame]), int(time * speed + 0.5)
        time += new_periods[frame] if period else gaps[grain % len(gaps)]
        before, after, gain = at - previous, int(time + 0.5) - at, 1.0
        if period:
            pulse = _peak_near(source, centre, period // 2, sign) if pulse < 0 else pulse
            while pulse + period // 2 < centre:
                pulse = _next_pulse(source, pulse, period, sign, scratch)
            # A grain of two periods holds the formants and nothing of the old pitch.
            centre, before, after, gain = pulse, period, period, np.sqrt(new_periods[frame] / period)
        else:
            pulse = -1
        _add_slope(target, at, source, centre, -before, gain)
        _add_slope(target, at, source, centre, after, gain)
        previous, grain = at, grain + 1


def voice(samples: np.ndarray, context: Context, pitch: float, formants: float, intonation: float) -> np.ndarray:
    """The same words in the same time, by a speaker whose usual pitch is `pitch` Hz."""
    rate = int(context.rows_per_second)
    samples = np.array(samples, np.float32)  # numba would compile anew for an array that is read-only
    periods = pitch_periods(samples, rate)
    if not periods.any():
        return samples
    usual = _usual(periods)
    factor = float(np.clip(formants * (pitch * usual / rate) ** _FORMANTS_BY_PITCH, *_FORMANT_FACTORS))
    # Beyond an octave, a period is likelier a mistake than a part of the melody.
    melody = (periods / usual).clip(0.5, 2) ** intonation
    new_periods = np.maximum(rate / pitch * melody, 2)
    gaps = np.maximum(rate * _UNVOICED_SECONDS * (0.5 + context.random.random(257)), 2)  # even ones would buzz
    source = soxr.resample(samples, factor, 1, "QQ")
    changed = np.zeros_like(samples)
    scratch = np.empty(rate // _LOWEST_HZ, np.float32)
    _overlap_add(source, np.ceil(periods / factor), new_periods, _hop(rate), gaps, scratch, changed)
    return changed
