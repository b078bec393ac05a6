"""The sample rate and the names of the WAV files in a corpus."""

import math
import os
import zlib
from typing import Optional, Tuple

SAMPLE_RATE = 16000


def wav_name(name: str, audio: str, span: Optional[Tuple[float, float]] = None, channel: Optional[int] = None) -> str:
    """A file name that differs for a corrected cue, and for another recording that goes by the same name."""
    status = os.stat(audio) if os.path.isfile(audio) else None
    identity = status and (os.path.realpath(audio), status.st_size, status.st_mtime_ns)
    times = ["end" if math.isinf(time) else f"{round(time * 1000):08d}" for time in span or ()]
    channels = [] if channel is None else [f"channel{channel + 1}"]
    return "-".join([name, *times, *channels, f"{zlib.crc32(ascii(identity).encode()):08x}.wav"])
