"""Audio that a program hands over in memory, checked and made mono float32."""

import numbers
from typing import Optional, Union

import numpy as np

from ..base.errors import UserError
from ..base.files import AUDIO, HEAD_BYTES, file_kind
from .channels import Mixer
from .reading import MAX_RATE, MIN_RATE

Audio = Union[np.ndarray, bytes]
_MOST_CHANNELS = 8
_LOUDEST = 16.0  # floats may overshoot 1 a little; far beyond that, they are integers that nobody scaled


def check_rate(sample_rate: int) -> int:
    if not (isinstance(sample_rate, numbers.Real) and MIN_RATE <= float(sample_rate) <= MAX_RATE):
        raise UserError(f"The sample rate is {sample_rate!r}; it must be from {MIN_RATE} to {MAX_RATE} Hz.")
    return sample_rate


def is_encoded(audio: Audio) -> bool:
    """As opposed to bare samples."""
    return isinstance(audio, (bytes, bytearray, memoryview)) and file_kind(bytes(audio[:HEAD_BYTES])) is AUDIO


def mono_samples(audio: Audio, mixer: Optional[Mixer] = None) -> np.ndarray:
    """From int16 or floats, as [samples] or [samples, channels], or from the bytes of mono 16-bit PCM."""
    if isinstance(audio, (bytes, bytearray, memoryview)) and getattr(audio, "itemsize", 1) == 1:
        if is_encoded(audio):
            raise UserError("These bytes start an audio file. Feed bare samples, or give it to `transcribe`.")
        if len(audio) % 2:
            raise UserError(f"{len(audio)} bytes are not whole 16-bit samples. Give an even number.")
        audio = np.frombuffer(audio, "<i2")
    if isinstance(audio, (tuple, list)) and any(map(np.ndim, audio[:2])) and len(set(map(np.shape, audio))) > 1:
        raise UserError("The audio is a pair or a list of unlike parts. Give one array, and any rate as sample_rate.")
    samples = np.asarray(audio)
    if not (samples.ndim == 1 or (samples.ndim == 2 and 1 <= samples.shape[1] <= _MOST_CHANNELS)):
        raise UserError(f"The audio has the shape {samples.shape}; give [samples] or [samples, channels].")
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    elif samples.dtype.kind != "f":
        raise UserError(f"The audio's type is {samples.dtype}; give int16, or floats between -1 and 1.")
    elif samples.size and not np.abs(samples).max() <= _LOUDEST:
        raise UserError(f"The audio's samples reach {np.abs(samples).max():g}; scale them to lie between -1 and 1.")
    return np.asarray((mixer or Mixer()).mono(samples), np.float32)
