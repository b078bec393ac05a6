"""Made-up sounds that are not speech, so that training needs no recordings. Each is a loop of a few seconds."""

from functools import lru_cache

import numpy as np
import scipy.fft

SOUND_COUNT = 256  # for each seed; a clip hears a mix of a few, from any point on
_LENGTH = 1 << 16
_PLACES = np.arange(_LENGTH)
_WAVE_LENGTH = 1024
_BIN_OCTAVES = np.log2(np.arange(_LENGTH // 2 + 1) + 1.0)
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])  # in semitones


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def _curve(random: np.random.Generator, turns: float, length: int = _LENGTH) -> np.ndarray:
    """A random line with a deviation of about 1, which ends where it began."""
    heights = random.standard_normal(max(2, int(turns)))
    return np.interp(_PLACES[:length], np.linspace(0, length, len(heights) + 1), [*heights, heights[0]])


def _coloured(random: np.random.Generator, rate: int, samples: np.ndarray, slope: float, ripple: float) -> np.ndarray:
    """Through a filter with this slope in dB for each octave, and random hills of about `ripple` dB."""
    octaves = np.linspace(np.log2(60 * _LENGTH / rate + 1), _BIN_OCTAVES[-1], random.integers(4, 24))
    decibels = slope * (octaves - octaves[0]) + random.normal(0, ripple, len(octaves))
    gains = np.interp(_BIN_OCTAVES, octaves, 10 ** (decibels / 20)).astype(np.float32)
    gains[: 30 * _LENGTH // rate + 1] = 0
    return scipy.fft.irfft(scipy.fft.rfft(samples.astype(np.float32)) * gains)


def _steady(random: np.random.Generator, rate: int) -> np.ndarray:
    """Fans, hiss and rain."""
    return _coloured(random, rate, random.standard_normal(_LENGTH, np.float32), random.uniform(-8, 2), 5)


def _swelling(random: np.random.Generator, rate: int) -> np.ndarray:
    """Wind, traffic, water and rustling."""
    sound = np.zeros(_LENGTH)
    for _ in range(random.integers(1, 4)):
        noise = _coloured(random, rate, random.standard_normal(_LENGTH, np.float32), random.uniform(-8, 2), 9)
        swell = np.exp(_curve(random, _log_uniform(random, 0.5, 20) * _LENGTH / rate) * random.uniform(0.3, 1.2))
        sound += noise * swell / noise.std()
    return sound


def _add(sound: np.ndarray, start: int, event: np.ndarray) -> None:
    start %= _LENGTH
    head = event[: _LENGTH - start]
    sound[start : start + len(head)] += head
    sound[: len(event) - len(head)] += event[len(head) :]


def _event_length(rate: int, seconds: float) -> int:
    return int(np.clip(rate * seconds, 2, _LENGTH))


def _impacts(random: np.random.Generator, rate: int, spacing: int = 0) -> np.ndarray:
    """Clicks, crackle, steps, typing and dishes; with a spacing, drums."""
    count = int(_log_uniform(random, 1, 30) * _LENGTH / rate) + 1
    starts = _PLACES[::spacing] if spacing else random.integers(_LENGTH, size=count)
    length = _event_length(rate, _log_uniform(random, 0.005, 0.3))
    fading = np.exp(-6 * _PLACES[:length] / length)
    sound = np.zeros(_LENGTH)
    for start in starts:
        _add(sound, start, random.standard_normal(length) * fading * np.exp(random.normal(0, 0.7)))
    return _coloured(random, rate, sound, random.uniform(-6, 3), 10)


def _timbre(random: np.random.Generator, highest_hz: float, rate: int) -> np.ndarray:
    """One period of a wave with random harmonics, which stay below half the rate up to this pitch."""
    count = int(np.clip(rate / 2 / highest_hz, 1, 60))
    strengths = np.exp(random.normal(0, 0.8, count)) / np.arange(1, count + 1) ** random.uniform(0.3, 2.5)
    return np.fft.irfft([0, *strengths * np.exp(2j * np.pi * random.random(count))], _WAVE_LENGTH)


def _tone(timbre: np.ndarray, hertz: np.ndarray, rate: int) -> np.ndarray:
    return timbre[(np.cumsum(hertz) * (_WAVE_LENGTH / rate)).astype(np.int64) % _WAVE_LENGTH]


def _hum(random: np.random.Generator, rate: int) -> np.ndarray:
    """Mains, engines and whining machines."""
    pitch = _log_uniform(random, 30, 500)
    hertz = pitch * np.exp(_curve(random, 6) * _log_uniform(random, 0.001, 0.15))
    return _coloured(random, rate, _tone(_timbre(random, pitch * 1.2, rate), hertz, rate), 0, 6)


def _chirps(random: np.random.Generator, rate: int) -> np.ndarray:
    """Birds, squeaks, beeps, sirens and animals."""
    pitch = min(_log_uniform(random, 400, 6000), rate / 3)
    timbre = _timbre(random, pitch * 1.3, rate)
    seconds = _log_uniform(random, 0.04, 0.8)
    sound = np.zeros(_LENGTH)
    for start in random.integers(_LENGTH, size=int(random.uniform(0.2, 1) * _LENGTH / rate / seconds) + 1):
        length = _event_length(rate, seconds * random.uniform(0.5, 1.5))
        hertz = pitch * np.exp(_curve(random, int(random.integers(2, 8)), length) * random.uniform(0, 0.3))
        _add(sound, start, _tone(timbre, hertz, rate) * np.hanning(length) ** 0.5 * random.uniform(0.2, 1))
    return sound


def _instrument(random: np.random.Generator, rate: int, key: float, beat: int) -> np.ndarray:
    """A tune, plucked, struck or blown. Each note's timbre changes as it sounds, as a syllable's does."""
    lowest = 55 * 2 ** (key + random.integers(4))
    first, last = _timbre(random, 2 * lowest, rate), _timbre(random, lowest * _log_uniform(random, 2, 20), rate)
    spacing = beat * 2 ** random.integers(3)
    attack, fading, chord = _log_uniform(random, 0.002, 0.1), random.uniform(0, 5), random.choice([1, 1, 2, 3])
    vibrato, slide = random.choice([0, 0, 0.02]), random.choice([0, 0, 0.1])
    sound = np.zeros(_LENGTH)
    for start in range(0, _LENGTH, spacing):
        seconds = _PLACES[: int(spacing * random.uniform(0.5, 2)) + 1] / rate
        change = np.exp(-fading * seconds / (seconds[-1] + 1e-9))
        envelope = np.minimum(seconds / attack, 1) * np.minimum(seconds[::-1] / 0.02, 1) * change
        bend = 1 + vibrato * np.sin(2 * np.pi * 5.5 * seconds) - slide * np.exp(-seconds / 0.05)
        for note in random.choice(_SCALE, chord * (random.random() < 0.8)):
            hertz = lowest * 2 ** (note / 12) * bend
            tone = _tone(first, hertz, rate) * change + _tone(last, hertz, rate) * (1 - change)
            _add(sound, start, tone * envelope * random.uniform(0.3, 1))
    sound = _coloured(random, rate, sound, 0, random.uniform(3, 12))
    return sound / max(sound.std(), 1e-15)


def _music(random: np.random.Generator, rate: int) -> np.ndarray:
    """A few instruments on one scale and beat, perhaps with drums."""
    beat, key = _event_length(rate, random.uniform(0.09, 0.3)), random.random()
    sound = sum(_instrument(random, rate, key, beat) * random.uniform(0.2, 1) for _ in range(random.integers(1, 5)))
    drums = _impacts(random, rate, 2 * beat)
    return sound + drums * (random.choice([0, 0.3, 0.7]) * np.std(sound) / drums.std())


_NOISES = (_steady, _steady, _swelling, _swelling, _swelling, _impacts, _impacts, _hum)
_KINDS = (*_NOISES, _chirps, _music, _music)
TUNEFUL = [number for number in range(SOUND_COUNT) if _KINDS[number % len(_KINDS)] not in _NOISES]


@lru_cache(maxsize=SOUND_COUNT)
def made_up_sound(seed: int, number: int, rate: int) -> np.ndarray:
    """With a root mean square of 1. Callers share it, and must not change it."""
    sound = _KINDS[number % len(_KINDS)](np.random.default_rng([seed, number]), rate)
    return (sound / max(sound.std(), 1e-15)).astype(np.float32)
