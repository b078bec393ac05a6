"""Speech to text with an exported model. This folder imports nothing from outside it, so a copy of it works alone.

It needs NumPy, numba, onnxruntime, soundfile and soxr.
"""

from .alphabet import Alphabet
from .decoding.decoder import Decoder
from .decoding.settings import DecoderSettings
from .errors import UserError
from .recognizer import Recognizer, load_recognizer
from .segmentation import CuttingSettings
from .stream import Stream
from .transcripts import Segment, TimedWord, Transcription

__all__ = [
    "Alphabet",
    "CuttingSettings",
    "Decoder",
    "DecoderSettings",
    "Recognizer",
    "Segment",
    "Stream",
    "TimedWord",
    "Transcription",
    "UserError",
    "load_recognizer",
]
