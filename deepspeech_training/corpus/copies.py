"""Finding the same speech in two sets by its sound: cut in other places, at another rate, or through a lossy codec.

Pairs of spectral peaks vote for a clip and an offset, as in Wang's "An Industrial-Strength Audio Search Algorithm"
(2003). The phases of the two waveforms then decide, since no two takes of a sentence agree in those.
"""

from itertools import islice
from typing import Iterator, Optional, Tuple

import numpy as np
from scipy.ndimage import maximum_filter

from deepspeech_training.corpus.clips import Clip, ClipSet
from deepspeech_training.io.progress import counting
from deepspeech_training.io.threads import for_each
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.base.cores import usable_cores

_RATE = 8000
_WINDOW, _HOP = 256, 64
_BAND = slice(4, 108)  # 125 to 3,400 Hz, which a telephone keeps too
_PEAK_AREA = (11, 9)  # frames and bins in which a peak is the largest
_PEAK_RANGE = 100  # A peak is within 40 dB of the clip's largest.
_PAIRS = 6  # for each peak
_MOST_FRAMES_APART = 63
_MOST_USES = 50  # A pair of peaks that the set has more often tells nothing.
_FEWEST_VOTES = 9
_CANDIDATES = 4
_SHORTEST_SECONDS = 0.5
_STRETCH = 2 * _RATE  # samples
_LEAST_COHERENCE = 0.9  # Other speech over the same background has less, since the loudest sound differs.
_LEAST_AGREEMENT = 0.7  # Unrelated speech has about 0.15, and a copy through Opus at 16 kbit/s over 0.8.


def _spectra(samples: np.ndarray, hop: int = _HOP) -> np.ndarray:
    starts = np.arange(0, len(samples) - _WINDOW + 1, hop)
    return np.fft.rfft(samples[starts[:, None] + np.arange(_WINDOW)] * np.hanning(_WINDOW))[:, _BAND]


def _landmarks(samples: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """A number for each pair of peaks, and the frame of its first."""
    levels = np.abs(_spectra(np.diff(samples))).astype(np.float32)
    frames, bins = np.nonzero((levels == maximum_filter(levels, _PEAK_AREA)) & (levels > levels.max() / _PEAK_RANGE))
    first = np.repeat(np.arange(len(frames)), _PAIRS)
    second = first + np.tile(np.arange(1, _PAIRS + 1), len(frames))
    first, second = first[second < len(frames)], second[second < len(frames)]
    apart = frames[second] - frames[first]
    keys = bins[first] << 13 | bins[second] << 6 | apart
    return keys[apart <= _MOST_FRAMES_APART].astype(np.int32), frames[first][apart <= _MOST_FRAMES_APART]


def _overlap(one: np.ndarray, other: np.ndarray, lag: int) -> Tuple[np.ndarray, np.ndarray]:
    """`one` begins at the sample `lag` of `other`."""
    one, other = one[max(0, -lag) :], other[max(0, lag) :]
    return one[: len(other)], other[: len(one)]


def _is_same_sound(one: np.ndarray, other: np.ndarray, rough_lag: int) -> bool:
    first, second = _overlap(one, other, rough_lag)
    if len(first) < _SHORTEST_SECONDS * _RATE:
        return False
    size = 1 << len(first).bit_length()
    cross = np.fft.rfft(second, size) * np.fft.rfft(first, size).conj()
    lags = np.arange(-3 * _HOP, 3 * _HOP + 1)
    lag = lags[np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-12))[lags]).argmax()]
    first, second = _overlap(one, other, rough_lag + lag)
    # One may have been spliced, so any stretch counts.
    starts = range(0, max(1, len(first) - _STRETCH + 1), _STRETCH // 8)
    return any(_agree(first[start : start + _STRETCH], second[start : start + _STRETCH]) for start in starts)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    spectra = _spectra(first, _WINDOW // 2), _spectra(second, _WINDOW // 2)
    cross = spectra[0] * spectra[1].conj()
    powers = [(np.abs(each) ** 2).sum(axis=0) for each in spectra]
    if np.abs(cross.sum(axis=0)).sum() <= _LEAST_COHERENCE * np.sqrt(powers[0] * powers[1]).sum():
        return False
    loudness = np.abs(cross).sum(axis=1)
    cross = cross[loudness >= np.median(loudness)]  # A codec fills pauses with noise of its own.
    weights = np.abs(cross) ** 0.25  # It spends its bits on the strong bins, but a few of those must not decide.
    agreement = (cross / (np.abs(cross) + 1e-20) * weights).sum(axis=0)
    return bool(np.abs(agreement).sum() > _LEAST_AGREEMENT * weights.sum())


def _read(clip: Clip) -> Optional[np.ndarray]:
    try:
        samples = clip.read(_RATE)
    except AudioError:
        return None
    return samples if len(samples) >= _SHORTEST_SECONDS * _RATE else None


class _Index:
    """The landmarks of a set, sorted."""

    def __init__(self, clips: ClipSet) -> None:
        self._clips = clips
        keys, places = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        for number, samples in enumerate(map(_read, clips)):
            if samples is not None:
                found, frames = _landmarks(samples)
                keys.append(found)
                places.append(number << 32 | 1 << 31 | frames.astype(np.int64))  # so that an offset may be negative
        order = np.argsort(np.concatenate(keys))
        self._keys, self._places = np.concatenate(keys)[order], np.concatenate(places)[order]
        self._most_uses = max(_MOST_USES, len(order) >> 13)

    def matches(self, samples: np.ndarray) -> Iterator[int]:
        """The clips that share speech with these samples."""
        keys, frames = _landmarks(samples)
        firsts = np.searchsorted(self._keys, keys)
        counts = np.searchsorted(self._keys, keys, "right") - firsts
        counts[counts > self._most_uses] = 0
        hits = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        offsets = self._places[hits] - np.repeat(frames, counts)
        places, votes = np.unique(np.concatenate([offsets, offsets + 1]), return_counts=True)  # Frames do not line up.
        order = np.flatnonzero(votes >= _FEWEST_VOTES)
        tried, misses = set(), 0
        for place in places[order[np.argsort(-votes[order], kind="stable")]].tolist():
            number, offset = place >> 32, (place & 0xFFFFFFFF) - (1 << 31)
            if number not in tried:
                tried.add(number)
                if _is_same_sound(samples, self._clips[number].read(_RATE), offset * _HOP):
                    yield number
                else:
                    misses += 1
            if misses == _CANDIDATES:
                return


def shares_speech(clips: ClipSet, others: ClipSet) -> np.ndarray:
    """A mask of the `clips` that have half a second or more of the sound of one of the `others`."""
    mask = np.zeros(len(clips), bool)
    if not (len(clips) and len(others)):
        return mask
    are_indexed = len(clips) < len(others)  # Only the smaller set is held in memory.
    indexed, streamed = (clips, others) if are_indexed else (others, clips)
    index = _Index(indexed)

    def compare(number: int) -> None:
        samples = _read(streamed[number])
        for match in () if samples is None else islice(index.matches(samples), None if are_indexed else 1):
            mask[match if are_indexed else number] = True

    with counting("Comparing sets", len(streamed)) as progress:
        for_each(compare, range(len(streamed)), usable_cores(), progress)
    return mask
