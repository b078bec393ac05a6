"""Stretches of recordings, which are known by their sound, and finding those that overlap."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, Dict, Iterable, Iterator, NamedTuple, Optional, Set, Tuple

from deepspeech_training.io.storage import digest
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import audio_info, read_blocks

PAUSE_SECONDS = 0.5  # Two clips of different words may share this much of the pause between them.
EDGE_SECONDS = 0.05  # No word fits into this.
_BUCKET_SECONDS = 30


def sound_id(audio: str) -> str:
    """The same under any name, tags or lossless container. It is the number that `measure` gives a whole file."""
    sound = hashlib.sha1()
    is_empty = True
    with suppress(AudioError):  # What comes before a fault tells the recording well enough.
        for block in read_blocks(audio, audio_info(audio).rate, on_damage=lambda *_: None):
            sound.update(block.tobytes())
            is_empty = False
    return digest(audio)[:16] if is_empty else sound.digest()[7::-1].hex()


class Span(NamedTuple):
    """Seconds of one channel of a recording."""

    recording: str  # its `sound_id`
    start: float
    end: float
    channel: Optional[int] = None  # from 0; None is all of them, mixed

    @classmethod
    def of_clip(cls, recording: str, start: float, seconds: float, channel: Optional[int] = None) -> "Span":
        start = round(start, 3)
        return cls(recording, start, round(start + seconds, 3), channel)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def overlaps(self, other: "Span", tolerance: float) -> bool:
        if None not in (self.channel, other.channel) and self.channel != other.channel:
            return False
        shared = min(self.end, other.end) - max(self.start, other.start)
        return self.recording == other.recording and shared > min(tolerance, self.seconds / 2, other.seconds / 2)


class SpanIndex:
    """Spans, each with a value. A search takes the same time however many there are."""

    def __init__(self, entries: Iterable[Tuple[Span, Any]] = ()) -> None:
        self._buckets: Dict[Tuple[str, int], Set[Tuple[Span, Any]]] = defaultdict(set)
        for span, value in entries:
            self.add(span, value)

    @staticmethod
    def _keys(span: Span) -> Iterator[Tuple[str, int]]:
        for bucket in range(int(span.start // _BUCKET_SECONDS), int(span.end // _BUCKET_SECONDS) + 1):
            yield span.recording, bucket

    def add(self, span: Span, value: Any = None) -> None:
        for key in self._keys(span):
            self._buckets[key].add((span, value))

    def find(self, span: Span, tolerance: float = PAUSE_SECONDS) -> Set[Any]:
        """The values of the spans that overlap this one."""
        near = (entry for key in self._keys(span) for entry in self._buckets.get(key, ()))
        return {value for other, value in near if span.overlaps(other, tolerance)}
