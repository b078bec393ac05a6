"""What a microphone, a telephone line and a cheap codec do to speech."""

import math
from typing import List, Sequence

import numpy as np
import scipy.fft

from deepspeech_training.feeding.augment.context import Context
from deepspeech_training.feeding.augment.surroundings import at_level, level
from deepspeech_training.runtime.audio.reading import resample
from deepspeech_training.runtime.base.jit import entry_compiler, inlined

entry = entry_compiler([])

_TELEPHONE_RATE = 8000
_MU = 255  # of G.711's companding
_BUTTERWORTH_QS = (0.541, 1.307)  # of the two sections of a fourth-order filter
_TREBLE_HZ = (1500, 6000)
_RELEASE_SECONDS = (0.03, 0.3)
_GAIN_SECONDS = 0.004  # how often a compressor sets its gain
_RESONANCE_HZ = (200, 6000)
_CODEC_FRAME_SECONDS = 0.02
_CODEC_BANDS = 20


def _section(kind: str, hertz: float, rate: float, q: float, gain_db: float = 0.0) -> List[float]:
    """b0, b1, b2, a1 and a2 of a biquad, by the formulas of Bristow-Johnson's Audio EQ Cookbook."""
    angle = 2 * math.pi * min(hertz / rate, 0.49)
    cosine, alpha, gain = math.cos(angle), math.sin(angle) / (2 * q), 10 ** (gain_db / 40)
    numerator = {
        "low-pass": ((1 - cosine) / 2, 1 - cosine, (1 - cosine) / 2),
        "high-pass": ((1 + cosine) / 2, -1 - cosine, (1 + cosine) / 2),
        "peak": (1 + alpha * gain, -2 * cosine, 1 - alpha * gain),
    }[kind]
    return [value / (1 + alpha / gain) for value in (*numerator, -2 * cosine, 1 - alpha / gain)]


def _shelf(hertz: float, rate: float, gain_db: float) -> List[float]:
    """A section that leaves what is well below `hertz` as it is. Its zeros and its poles are Butterworth's."""
    corner, spread = math.tan(math.pi * min(hertz / rate, 0.45)), 10 ** (gain_db / 80)
    zeros, poles = (
        [1 + 2**0.5 * k + k * k, 2 * (k * k - 1), 1 - 2**0.5 * k + k * k] for k in (corner / spread, corner * spread)
    )
    return [value / poles[0] for value in (*(zero * spread**4 for zero in zeros), *poles[1:])]


@inlined
def _biquad(value: float, section: np.ndarray, first: float, second: float) -> Sequence[float]:
    result = section[0] * value + first
    return result, section[1] * value + second - section[3] * result, section[2] * value - section[4] * result


@entry
def _filter(samples: np.ndarray, sections: np.ndarray) -> None:
    """Through four sections, in place. Their states stay in registers, which SciPy's `sosfilt` cannot do."""
    one, two, three, four = sections[0], sections[1], sections[2], sections[3]
    a1 = a2 = b1 = b2 = c1 = c2 = d1 = d2 = 0.0
    for place in range(len(samples)):
        # In silence the states would decay into denormal numbers, which are slow, but for this.
        value, a1, a2 = _biquad(samples[place] + (1e-20 if place & 2 else -1e-20), one, a1, a2)
        value, b1, b2 = _biquad(value, two, b1, b2)
        value, c1, c2 = _biquad(value, three, c1, c2)
        samples[place], d1, d2 = _biquad(value, four, d1, d2)


def _filtered(samples: np.ndarray, sections: List[List[float]]) -> np.ndarray:
    result = np.array(samples, np.float32)
    _filter(result, np.array(sections))
    return result


def microphone(samples: np.ndarray, context: Context, low: float, treble: float, ripple: float) -> np.ndarray:
    """It hears from `low` Hz up, with `treble` dB more at the top, and two resonances of about `ripple` dB."""
    rate, random = context.rows_per_second, context.random
    sections = [_section("high-pass", low, rate, 0.707), _shelf(random.uniform(*_TREBLE_HZ), rate, treble)]
    for _ in range(2):
        hertz = math.exp(random.uniform(math.log(_RESONANCE_HZ[0]), math.log(_RESONANCE_HZ[1])))
        sections.append(_section("peak", hertz, rate, random.uniform(0.5, 3), random.normal(0, ripple)))
    return at_level(_filtered(samples, sections), level(samples))


@entry
def _compress(blocks: np.ndarray, floor: float, release: float, exponent: float) -> None:
    """In place. The gain follows the peaks at once, and comes back up by the factor `release` for each block."""
    envelope, gain = floor, -1.0
    for number in range(len(blocks)):
        block, peak = blocks[number], np.float32(0)
        for value in block:
            peak = max(peak, abs(value))
        envelope = max(float(peak), envelope * release, floor)
        wanted = envelope**exponent
        gain = wanted if gain < 0 else min(gain, wanted)
        start, slope = np.float32(gain), np.float32((wanted - gain) / len(block))
        for place in range(len(block)):
            block[place] *= start + slope * np.float32(np.int32(place))
        gain = wanted


def compressor(samples: np.ndarray, context: Context, ratio: float, depth: float) -> np.ndarray:
    """The automatic gain of phones and broadcasts: over the top `depth` dB, `ratio` dB of level become one."""
    size = max(1, int(context.rows_per_second * _GAIN_SECONDS))
    blocks = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    floor = max(float(np.abs(samples).max()) * 10 ** (-depth / 20), 1e-15)
    _compress(blocks, floor, math.exp(-_GAIN_SECONDS / context.random.uniform(*_RELEASE_SECONDS)), 1 / ratio - 1)
    return at_level(blocks.reshape(-1)[: len(samples)], level(samples))


def _companded(samples: np.ndarray, bits: float) -> np.ndarray:
    peak = max(float(np.abs(samples).max()), 1e-15)
    steps = np.float32(2 ** (bits - 1) / math.log1p(_MU))
    codes = np.rint(np.log1p(np.abs(samples) * np.float32(_MU / peak)) * steps)
    return np.copysign(np.expm1(codes / steps) * np.float32(peak / _MU), samples)


def telephone(samples: np.ndarray, context: Context, low: float, high: float, bits: float) -> np.ndarray:
    """A band from `low` to `high` Hz, sampled at 8 kHz in mu-law."""
    rate = int(context.rows_per_second)
    line_rate = min(rate, _TELEPHONE_RATE)
    edges = ("high-pass", low), ("low-pass", high)
    sections = [_section(kind, hertz, line_rate, q) for kind, hertz in edges for q in _BUTTERWORTH_QS]
    sent = _companded(_filtered(resample(samples, rate, line_rate), sections), bits)
    received = resample(sent, line_rate, rate)[: len(samples)]
    if context.random.random() < 0.5:
        # A program that converts the rate may round to 16 bits, whose noise then fills the empty upper band.
        return np.rint(received * np.float32(32768)) / np.float32(32768)
    return received


def _fold(frames: np.ndarray, direction: int) -> None:
    """Mix the ends of neighbouring frames, or part them again. With a DCT of type IV, that makes the MDCT."""
    half = frames.shape[1] // 2
    angles = (np.pi / 4 * (1 - (np.arange(half) + 0.5) / half)).astype(np.float32)
    cosines, sines = np.cos(angles), direction * np.sin(angles)
    after, before = frames[1:, :half], frames[:-1, : half - 1 : -1]
    after[:], before[:] = after * cosines + before * sines, before * cosines - after * sines


def lossy(samples: np.ndarray, context: Context, snr: float, depth: float) -> np.ndarray:
    """A transform codec, like MP3 or Opus at a low rate, in a hundredth of their time.

    Each band is rounded to leave noise `snr` dB below it. One that is `depth` dB below its frame's mean is dropped.
    """
    size = 2 * _CODEC_BANDS * max(1, round(context.rows_per_second * _CODEC_FRAME_SECONDS / _CODEC_BANDS / 2))
    frames = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    _fold(frames, 1)
    bands = scipy.fft.dct(frames, 4, norm="ortho").reshape(len(frames), _CODEC_BANDS, -1)
    powers = np.einsum("tbk,tbk->tb", bands, bands) / np.float32(bands.shape[2])
    is_kept = powers > powers.mean(axis=1, keepdims=True) * np.float32(10 ** (-depth / 10))
    # Rounding to steps of one leaves noise with a power of a twelfth.
    steps = np.sqrt(powers * np.float32(12 * 10 ** (-snr / 10)))[:, :, None] + np.float32(1e-15)
    rounded = np.rint(bands / steps) * (steps * is_kept[:, :, None])
    frames = scipy.fft.dct(rounded.reshape(-1, size), 4, norm="ortho")
    _fold(frames, -1)
    return frames.reshape(-1)[: len(samples)]
