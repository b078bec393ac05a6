"""Clips, sets of them stored by column so that a million are cheap, and what can be wrong with one."""

import hashlib
import io
import operator
import wave
from dataclasses import dataclass
from typing import Any, Dict, Iterator, NamedTuple, Optional, Sequence

import numpy as np

from deepspeech_training.corpus.opus import decode_opus
from deepspeech_training.runtime.audio.faults import unreadable_file
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS, Recording, decode, resample
from deepspeech_training.runtime.base.files import file_stamp, is_remote, read_range

MALFORMED = "malformed row"  # The other kinds of finding are in `check` and `runtime.audio.faults`.
# A manifest's columns that say where a transcript came from. They are kept as text, and written as they were read.
LABELLING_COLUMNS = ("labelled_by", "confidence")
_WAV_HEADER_BYTES = 4096


def is_models_mark(labelled_by: str) -> bool:
    """It begins with "model", as in model:openai/whisper-small."""
    return labelled_by.strip().lower().startswith("model")


def frames_needed(labels: Sequence[int]) -> int:
    """CTC needs a frame for each label, and one more for the blank between two that are equal."""
    return len(labels) + sum(map(operator.eq, labels, labels[1:]))


class Finding(NamedTuple):
    """One thing that is wrong with one row, or worth a look."""

    kind: str
    manifest: str
    line: int  # In an SDB, the index of the sample.
    audio: str
    reason: str

    @property
    def origin(self) -> str:
        return f"{self.manifest}:{self.line}"

    def __str__(self) -> str:
        audio = self.audio if self.audio.isprintable() else repr(self.audio)
        # The ID of a sample in an SDB says no more than its origin.
        audio = "" if audio.endswith(self.origin) else audio
        return ": ".join(filter(None, (self.origin, audio, self.kind, self.reason)))


class UnknownCharacter(NamedTuple):
    """A character of the transcripts that no label covers."""

    character: str
    occurrences: int
    first_place: str


class AudioSource(NamedTuple):
    """Where a clip's audio is: a file, a span of one, a record of an SDB, or a member of a tar archive."""

    path: str
    start: float = 0.0
    seconds: float = 0.0  # 0: to the end.
    record: int = -1  # The index in an SDB or a tar, whose audio is `size` bytes at `position`.
    position: int = 0
    size: int = 0
    opus: bool = False
    member: str = ""  # Its name in a tar.
    channel: int = -1  # From 0; -1 mixes them.

    @property
    def id(self) -> str:
        if self.record >= 0:
            return f"{self.path}:{self.member or self.record}"
        # A span is written as a media fragment, so that the clips of one recording can be told apart.
        end = f",{round(self.start + self.seconds, 6)}" if self.seconds else ""
        return f"{self.path}#t={self.start}{end}" if self.start else self.path

    def decode(self) -> Recording:
        channel = self.channel if self.channel >= 0 else None
        if self.record < 0:
            return decode(self.path, self.path, self.start, self.seconds, MAX_CLIP_SECONDS, channel)
        try:
            content = read_range(self.path, self.position, self.size)
        except OSError as error:
            raise unreadable_file(self.id, error) from None
        if self.opus:
            return decode_opus(content, self.id, channel)
        return decode(content, self.id, max_seconds=MAX_CLIP_SECONDS, channel=channel)

    def is_plain_wav(self, sample_rate: int) -> bool:
        """Whether it is uncompressed, local and at this rate, so that reading it costs no more than reading a copy."""
        if is_remote(self.path):
            return False
        try:
            with open(self.path, "rb") as file:
                file.seek(self.position)
                with wave.open(io.BytesIO(file.read(_WAV_HEADER_BYTES))) as header:
                    return header.getframerate() == sample_rate
        except (OSError, EOFError, RuntimeError, wave.Error):
            return False


@dataclass(frozen=True)
class Clip:
    """One utterance of a data set. Its audio is read when it is asked for."""

    source: AudioSource
    transcript: str = ""
    origin: str = ""  # "manifest:line"
    duration: float = 0.0
    speaker: str = ""

    @property
    def id(self) -> str:
        """The audio's path, SDB:INDEX or TAR:MEMBER."""
        return self.source.id

    def read(self, sample_rate: int) -> np.ndarray:
        """Mono float32 samples at the given rate."""
        recording = self.source.decode()
        return resample(recording.samples, recording.rate, sample_rate)

    def stamp(self) -> str:
        """A text that changes when the audio does."""
        source = self.source
        channel = f":{source.channel}" if source.channel >= 0 else ""
        return f"{file_stamp(source.path)}:{source.start}:{source.seconds}:{source.record}{channel}"


# Each column with its type and the value that it has until something is known.
_COLUMNS: Dict[str, Any] = {
    "path": (object, ""),
    "start": (np.float64, 0.0),
    "seconds": (np.float64, 0.0),
    "record": (np.int64, -1),
    "position": (np.int64, 0),
    "size": (np.int64, 0),
    "opus": (np.bool_, False),
    "member": (object, ""),
    "channel": (np.int32, -1),
    "transcript": (object, ""),
    "speaker": (object, ""),
    **dict.fromkeys(LABELLING_COLUMNS, (object, "")),
    "manifest": (object, ""),
    "line": (np.int64, 0),
    "duration": (np.float64, 0.0),
    "rate": (np.int32, 0),
    "channels": (np.int32, 0),
    "peak": (np.float32, 0.0),
    "checksum": (np.uint64, 0),  # Of the decoded samples.
}


class ClipSet:
    """An immutable sequence of clips. A column is given as one value for each clip, or as one for all."""

    def __init__(self, name: str, **columns: Any) -> None:
        self.name = name
        count = len(columns["path"])
        # A column of one value takes no memory.
        self.columns: Dict[str, np.ndarray] = {
            column: np.broadcast_to(np.asarray(columns.get(column, default), dtype), (count,))
            for column, (dtype, default) in _COLUMNS.items()
        }

    @classmethod
    def of_files(cls, name: str, paths: Sequence[str]) -> "ClipSet":
        return cls(name, path=paths, manifest=name, line=np.arange(len(paths)) + 1)

    @classmethod
    def concatenate(cls, name: str, sets: Sequence["ClipSet"]) -> "ClipSet":
        if len(sets) == 1:
            return cls(name, **sets[0].columns)
        return cls(name, **{column: np.concatenate([clips.columns[column] for clips in sets]) for column in _COLUMNS})

    def __len__(self) -> int:
        return len(self.columns["path"])

    def __getitem__(self, index: int) -> Clip:
        transcript, manifest, line, duration, speaker = (
            self.columns[column].item(index) for column in ("transcript", "manifest", "line", "duration", "speaker")
        )
        return Clip(self.source(index), transcript, f"{manifest}:{line}", duration, speaker)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.__getitem__, range(len(self)))

    def source(self, index: int) -> AudioSource:
        return AudioSource(*(self.columns[column].item(index) for column in AudioSource._fields))

    def finding(self, index: int, kind: str, reason: str) -> Finding:
        manifest, line = self.columns["manifest"].item(index), self.columns["line"].item(index)
        return Finding(kind, manifest, line, self.source(index).id, reason)

    @property
    def durations(self) -> np.ndarray:
        """In seconds."""
        return self.columns["duration"]

    @property
    def transcripts(self) -> np.ndarray:
        return self.columns["transcript"]

    @property
    def characters_per_second(self) -> np.ndarray:
        return np.fromiter(map(len, self.transcripts), np.float64, len(self)) / self.durations

    @property
    def model_labelled(self) -> np.ndarray:
        marks = self.columns["labelled_by"]
        of_models = {mark for mark in set(marks) if is_models_mark(mark)}
        return np.fromiter(map(of_models.__contains__, marks), bool, len(self))

    @property
    def optional_columns(self) -> Dict[str, np.ndarray]:
        """Those besides audio and text that a manifest of these clips must have, since some clip fills them."""
        return {name: self.columns[name] for name in ("speaker", *LABELLING_COLUMNS) if any(self.columns[name])}

    @property
    def fingerprint(self) -> str:
        """A digest of the lengths and transcripts in order, which survives moving the folder."""
        digest = hashlib.sha256(self.durations.astype("<f8").tobytes())
        digest.update("\n".join(self.transcripts).encode("utf-8"))
        return digest.hexdigest()[:16]

    def select(self, indices: Any) -> "ClipSet":
        """The clips at these indices, in their order, or where this mask is true."""
        indices = np.asarray(indices)
        indices = np.flatnonzero(indices) if indices.dtype == np.bool_ else indices.astype(np.int64)
        columns = {
            column: values[:1] if values.strides == (0,) and column != "path" and len(values) else values[indices]
            for column, values in self.columns.items()
        }
        return ClipSet(self.name, **columns)

    def with_columns(self, **columns: Any) -> "ClipSet":
        return ClipSet(self.name, **{**self.columns, **columns})

    def on_channel(self, channel: Optional[int]) -> "ClipSet":
        """None leaves the channels mixed."""
        return self if channel is None else self.with_columns(channel=channel)

    def shortest_first(self) -> "ClipSet":
        return self.select(np.argsort(self.durations, kind="stable"))
