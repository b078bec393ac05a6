"""A pretrained encoder as a model's front end. It is an ONNX graph from samples to rows, so it needs no PyTorch."""

import hashlib
import threading
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Dict, Iterator, List, Mapping, Sequence, Tuple

import numpy as np

from .base.cores import usable_cores
from .features import FeatureSettings
from .onnx_session import open_session

SAMPLES, ROWS = "samples", "rows"
# Attention takes time and memory as the square of the length, so longer audio goes through in overlapping windows.
WINDOW_SECONDS = 20
_MARGIN_SECONDS = 2  # of a window, heard for context alone


class Encoder:
    """A graph, which is opened when it is first run. Threads may share it."""

    clips_at_once = 1  # A CPU gains nothing from a batch.
    threads = 0  # that are worth giving it work at once; 0 for every core

    def __init__(self, graph: bytes = b"", session: Any = None) -> None:
        self.graph = graph
        self._session = session
        self._lock = threading.Lock()

    def __call__(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        with self._lock:
            if self._session is None:
                self._session = open_session(self.graph, usable_cores())
        return [self._session.run(None, {SAMPLES: samples})[0] for samples in clips]


@dataclass(frozen=True)
class EncoderFeatures(FeatureSettings):
    """The rows of some layers of a frozen encoder. They have heard the whole utterance, so they cannot stream."""

    context: ClassVar[int] = 0
    are_mfccs: ClassVar[bool] = False

    name: str = ""
    revision: str = ""  # on Hugging Face
    digest: str = ""  # of the pretrained weights
    licence: str = ""
    layers: Tuple[int, ...] = ()  # counted from 1; their outputs are averaged
    row_width: int = 0
    graph_digest: str = ""
    encoder: Encoder = field(default_factory=Encoder, compare=False, repr=False)

    def __str__(self) -> str:
        revision = f" at {self.revision[:10]}" if self.revision else ""
        return f"on layer{'s' * (len(self.layers) > 1)} {', '.join(map(str, self.layers))} of {self.name}{revision}"

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> "EncoderFeatures":
        return cls(**{**values, "layers": tuple(map(int, values["layers"])), "encoder": Encoder()})

    @property
    def stored(self) -> Dict[str, Any]:
        """What a checkpoint or an export records, beside the graph."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    def running(self, encoder: Encoder) -> "EncoderFeatures":
        return replace(self, encoder=encoder, graph_digest=hashlib.sha256(encoder.graph).hexdigest())

    @property
    def file_name(self) -> str:
        """Of the graph, in a folder of checkpoints."""
        return f"encoder-{self.graph_digest[:16]}.graph"

    @property
    def width(self) -> int:
        return self.row_width

    @property
    def identity(self) -> str:
        return self.graph_digest

    def rows(self, samples: np.ndarray) -> np.ndarray:
        return self.rows_of_each([samples])[0]

    def rows_of_each(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        rows = [np.empty((self.frame_count(len(samples)), self.width), np.float32) for samples in clips]
        windows = [(own, *window) for own, samples in zip(rows, clips) for window in self._windows(samples)]
        size = self.encoder.clips_at_once
        for batch in (windows[start : start + size] for start in range(0, len(windows), size)):
            for (own, _, first, kept), encoded in zip(batch, self.encoder([window[1] for window in batch])):
                own[kept] = encoded[kept.start - first : kept.stop - first]
        return rows

    def _windows(self, samples: np.ndarray) -> Iterator[Tuple[np.ndarray, int, slice]]:
        """The samples of each, the number of its first row in the clip, and the clip's rows that are taken from it."""
        count, step = self.frame_count(len(samples)), self.step_samples
        window, margin = (seconds * self.sample_rate // step for seconds in (WINDOW_SECONDS, _MARGIN_SECONDS))
        done = 0
        while done < count:
            first = max(0, done - margin)
            last = min(count, first + window)
            kept = last if last == count else last - margin
            heard = samples[first * step : (last - 1) * step + self.window_samples]
            yield np.ascontiguousarray(heard, np.float32), first, slice(done, kept)
            done = kept
