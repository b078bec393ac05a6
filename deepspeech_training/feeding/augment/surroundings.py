"""What lies between a speaker and the microphone: pauses, a room, noise and other people's speech."""

import math
from typing import Tuple

import numpy as np
import scipy.fft
import soxr

from deepspeech_training.feeding.augment.context import Context
from deepspeech_training.feeding.augment.sounds import SOUND_COUNT, TUNEFUL, made_up_sound
from deepspeech_training.runtime.base.jit import entry_compiler

entry = entry_compiler([])

_TAIL_DB = 45  # a response ends when it has fallen this far
_LONGEST_RESPONSE_SECONDS = 2.0
_FIRST_REFLECTION_SECONDS = (0.001, 0.012)
_DENSE_AFTER_SECONDS = (0.01, 0.08)
_PAUSE_DB = (-25, 0)  # beside the speech
# Speeds of playing. At the last two, a voice has the texture of a real sound, but is a growl or a twitter.
_SOUND_SPEEDS, _GROWL_SPEEDS, _TWITTER_SPEEDS = (0.6, 1.7), (0.2, 0.4), (2.6, 6.0)
_VOICES_IN_A_PAUSE = (5, 12)  # too many to follow one
_LEAD_IN_SECONDS = 0.002  # of a recorded response, before its direct sound


def level(samples: np.ndarray) -> float:
    """The root mean square."""
    return math.sqrt(float(np.einsum("t,t->", samples, samples)) / len(samples))


def at_level(samples: np.ndarray, wanted: float) -> np.ndarray:
    return samples * np.float32(wanted / max(level(samples), 1e-15))


@entry
def _shape_tail(
    tail: np.ndarray, chances: np.ndarray, first: int, dense_from: float, decay: float, darkening: float
) -> None:
    """From white noise to reflections that grow denser, duller and weaker. The last two are factors for each sample."""
    gain, brightness, smoothed = 1.0, 1.0, 0.0
    for place in range(len(tail)):
        value = tail[place] - 0.5 if place >= first else 0.0
        if place < dense_from:
            density = 0.02 + 0.98 * (place / dense_from) ** 2
            value = value / math.sqrt(density) if chances[place] < density else 0.0
        smoothed += (value - smoothed) * brightness
        tail[place] = smoothed * gain
        gain *= decay
        brightness = max(brightness * darkening, 0.05)


def made_up_response(random: np.random.Generator, rate: int, rt60: float, direct: float) -> np.ndarray:
    """Polack's model of a room, which is decaying noise, after a direct sound of `direct` dB more energy."""
    response = random.random(int(min(rt60 * _TAIL_DB / 60, _LONGEST_RESPONSE_SECONDS) * rate) + 2, np.float32)
    first = max(1, int(random.uniform(*_FIRST_REFLECTION_SECONDS) * rate))
    dense_from = random.uniform(*_DENSE_AFTER_SECONDS) * rate
    decay = 10 ** (-3 / (rt60 * rate))
    darkening = decay ** random.uniform(0, 0.6)
    _shape_tail(response, random.random(int(dense_from) + 1, np.float32), first, dense_from, decay, darkening)
    response[0] = level(response) * math.sqrt(len(response)) * 10 ** (direct / 20) or 1
    return response


def convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """As long as `samples`. It goes by overlap-add, as SciPy transforms several blocks at once much faster."""
    block = scipy.fft.next_fast_len(len(response))
    count = -(-len(samples) // block)
    blocks = np.zeros((count + 1, 2 * block), np.float32)
    whole = len(samples) // block
    blocks[:whole, :block] = samples[: whole * block].reshape(whole, block)
    blocks[whole, : len(samples) % block] = samples[whole * block :]
    blocks[-1, : len(response)] = response
    spectra = scipy.fft.rfft(blocks)
    spectra[:-1] *= spectra[-1]
    parts = scipy.fft.irfft(spectra[:-1])
    parts[1:, :block] += parts[:-1, block:]
    return parts[:, :block].reshape(-1)[: len(samples)]


def room(samples: np.ndarray, context: Context, rt60: float, direct: float, source: str = "") -> np.ndarray:
    rate = int(context.rows_per_second)
    if source:
        recorded = context.noise[source].clip(context.random.random(), rate)
        start = max(0, int(np.abs(recorded).argmax() - _LEAD_IN_SECONDS * rate))
        response = recorded[start : start + int(_LONGEST_RESPONSE_SECONDS * rate)]
    else:
        response = made_up_response(context.random, rate, rt60, direct)
    return at_level(convolved(samples, response), level(samples)) if response.any() else samples


@entry
def _add_looped(mix: np.ndarray, sound: np.ndarray, start: int, gain: float) -> None:
    done = 0
    while done < len(mix):
        sums, values = mix[done:], sound[start:]
        for place in range(min(len(sums), len(values))):
            sums[place] += values[place] * np.float32(gain)
        done += len(values)
        start = 0


def _add_anywhere(mix: np.ndarray, sound: np.ndarray, context: Context, spread_db: float) -> None:
    place, loudness = context.random.random(2)
    _add_looped(mix, sound, int(place * len(sound)), 10 ** (-spread_db * loudness / 20))


def _sounds(length: int, context: Context, layers: int) -> np.ndarray:
    mix = np.zeros(length, np.float32)
    for number in context.random.integers(SOUND_COUNT, size=layers).tolist():
        _add_anywhere(mix, made_up_sound(context.seed, number, int(context.rows_per_second)), context, spread_db=15)
    return mix


def _voices(length: int, context: Context, count: int) -> np.ndarray:
    mix = np.zeros(length, np.float32)
    if context.crowd:
        for place in context.random.random(count):
            _add_anywhere(mix, context.crowd.voice(place, int(context.rows_per_second)), context, spread_db=6)
    return mix


def _mixed(samples: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    return samples + at_level(noise, level(samples) * 10 ** (-snr / 20))


def background(samples: np.ndarray, context: Context, snr: float, layers: int, source: str = "") -> np.ndarray:
    if not source:
        return _mixed(samples, _sounds(len(samples), context, layers), snr)
    noise = np.zeros_like(samples)
    for place in context.random.random(layers):
        noise += context.noise[source].excerpt(place, len(samples), int(context.rows_per_second))
    return _mixed(samples, noise, snr)


def babble(samples: np.ndarray, context: Context, snr: float, voices: int) -> np.ndarray:
    """Other clips of the same set, all at once."""
    return _mixed(samples, _voices(len(samples), context, voices), snr)


def _played(sound: np.ndarray, length: int, random: np.random.Generator, speeds: Tuple[float, float]) -> np.ndarray:
    """A loop from any point on, at one of these speeds, so that a model cannot learn it by heart."""
    speed = math.exp(random.uniform(*np.log(speeds)))
    mix = np.zeros(length, np.float32)
    changed = soxr.resample(sound, speed, 1, "QQ")
    _add_looped(mix, changed, int(random.random() * len(changed)), random.uniform(0.2, 1))
    return mix


def _wordless(length: int, context: Context) -> np.ndarray:
    """Mostly the sounds that are nearest to speech, since a model soon learns that the others have no words."""
    random, rate = context.random, int(context.rows_per_second)
    kind = random.choice(["crowd", "creatures", "tunes", "noises"], p=[0.15, 0.2, 0.45, 0.2])
    if kind == "crowd" and context.crowd:
        return _voices(length, context, int(random.integers(*_VOICES_IN_A_PAUSE)))
    layers, speeds = random.integers(1, 3), _SOUND_SPEEDS
    if kind == "creatures" and context.crowd:
        sounds = [context.crowd.voice(place, rate) for place in random.random(layers)]
        speeds = _GROWL_SPEEDS if random.random() < 0.4 else _TWITTER_SPEEDS
    else:
        numbers = random.choice(TUNEFUL if kind == "tunes" else SOUND_COUNT, layers)
        sounds = [made_up_sound(context.seed, number, rate) for number in numbers.tolist()]
    return np.sum([_played(sound, length, random, speeds) for sound in sounds], axis=0)


def pause(samples: np.ndarray, context: Context, share: float, filled: float) -> np.ndarray:
    """A stretch with no speech before and after the clip, from which a model learns that other sounds have no words."""
    random = context.random
    added = min(int(share * len(samples)), context.most_rows - len(samples))
    stretch = np.zeros(added, np.float32)
    if added and random.random() < filled:
        stretch = _wordless(added, context)
        stretch = at_level(stretch, level(samples) * 10 ** (random.uniform(*_PAUSE_DB) / 20))
    # More of it comes before, where the model has no speech yet to compare it with.
    before = int(added * random.random() ** 0.25)
    return np.concatenate([stretch[:before], samples, stretch[before:]])
