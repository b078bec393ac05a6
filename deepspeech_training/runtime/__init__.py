"""Speech to text with an exported model. This folder imports nothing from outside it, so a copy of it works alone.

It needs NumPy, numba, onnxruntime, soundfile and soxr. Each is imported only when it is used, since the trainer's
`doctor` takes its errors from here, and has to run where they are broken.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .base.errors import UserError

__all__ = ["CuttingSettings", "DecoderSettings", "EndpointSettings", "Recognizer", "UserError", "load_recognizer"]

if TYPE_CHECKING:
    from .decoding.settings import DecoderSettings
    from .live.endpointing import EndpointSettings
    from .recognizer import Recognizer, load_recognizer
    from .segmentation import CuttingSettings
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(".recognizer", __name__), name)
