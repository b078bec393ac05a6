"""Reading a stream's text again and again. Only the end of it changes, so only the end is worked out anew."""

from dataclasses import replace
from typing import Any, Iterator, List, Optional, Sequence, Tuple

import numpy as np

from .alphabet import Alphabet
from .features import FeatureSettings
from .transcripts import Segment, TimedLabel, Transcript, make_segment, make_transcript

_NOTHING = Transcript("", 0.0, ())
_CHANGING_CHARACTERS = 2000  # more than a search leaves unsettled, as a rule


def _timed_labels(nodes: np.ndarray) -> List[TimedLabel]:
    return list(zip(nodes["label"].tolist(), nodes["frame"].tolist(), nodes["probability"].tolist()))


class _Labels(Sequence[TimedLabel]):
    """The labels of some runs of nodes. Few callers want them, so they are listed on first use."""

    def __init__(self, runs: Sequence[np.ndarray]) -> None:
        self._runs = runs
        self._labels: Optional[List[TimedLabel]] = None

    def _listed(self) -> List[TimedLabel]:
        if self._labels is None:
            self._labels = [label for run in self._runs for label in _timed_labels(run)]
        return self._labels

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __iter__(self) -> Iterator[TimedLabel]:
        return iter(self._listed())

    def __getitem__(self, index: Any) -> Any:
        return self._listed()[index]


class TranscriptReader:
    """Turns successive hypotheses of one search into transcripts, as `make_transcript` would. A copy is a branch."""

    def __init__(self, alphabet: Alphabet, characters: bool) -> None:
        self._alphabet = alphabet
        self._characters = characters
        self._last = _NOTHING
        self._last_path: Optional[np.ndarray] = None
        self._last_settled = 0  # how many runs came before that path

    def read(self, settled: Sequence[np.ndarray], path: np.ndarray, score: float) -> Transcript:
        """`settled` holds runs of nodes, and only ever grows. The nodes of `path` follow them."""
        newly_settled = settled[self._last_settled :]
        nodes = np.concatenate([*newly_settled, path]) if newly_settled else path
        kept_words, kept_characters, kept_nodes = self._unchanged(nodes)
        if not kept_words and self._last_settled:
            nodes = np.concatenate([*settled, path])
        end = make_transcript(_timed_labels(nodes[kept_nodes:]), score, self._alphabet, self._characters)
        text = self._last.text[:kept_characters] + end.text
        words = self._last.words[:kept_words] + end.words
        self._last = Transcript(text, score, words, _Labels([*settled, path]))
        self._last_path = path
        self._last_settled = len(settled)
        return self._last

    def _unchanged(self, nodes: np.ndarray) -> Tuple[int, int, int]:
        """The words, characters and `nodes` before the last word whose first label is as it was, or else zeros."""
        before, words = self._last_path, self._last.words
        if before is None or len(words) < 2:
            return 0, 0, 0
        length = min(len(before), len(nodes))
        old, new = before[:length], nodes[:length]  # A label and its frame settle its probability.
        (differences,) = ((old["label"] != new["label"]) | (old["frame"] != new["frame"])).nonzero()
        shared = differences[0] if len(differences) else length
        frames = before["frame"][:shared].tolist()
        count = len(words) - 1
        while count and frames and words[count].start > frames[-1]:
            count -= 1
        if not count or words[count].start not in frames:
            return 0, 0, 0
        first = frames.index(words[count].start)
        return count, len(self._last.text) - len(self._alphabet.decode(before["label"][first:].tolist())), first


class SegmentReader:
    """Turns those transcripts into segments, as `make_segment` would. A copy is a branch."""

    def __init__(self, features: FeatureSettings) -> None:
        self._features = features
        self._last = _NOTHING
        self._segment = Segment(0.0, 0.0, "")
        self._head = ""  # the start of the text, up to a space
        self._collapsed_head = ""

    def read(self, transcript: Transcript, sample_count: int) -> Segment:
        if transcript is self._last:
            return replace(self._segment, end=sample_count / self._features.sample_rate)
        # A word that is the very same object has only such words before it.
        kept = min(len(transcript.words), len(self._last.words))
        while kept and transcript.words[kept - 1] is not self._last.words[kept - 1]:
            kept -= 1
        new = Transcript("", transcript.score, transcript.words[kept:], command=transcript.command)
        end = make_segment(new, 0, sample_count, self._features)
        self._segment = replace(
            end, text=self._collapsed(transcript.text), words=self._segment.words[:kept] + end.words
        )
        self._last = transcript
        return self._segment

    def _collapsed(self, text: str) -> str:
        """With single spaces between its words, and none round them."""
        if not text.startswith(self._head):
            self._head = self._collapsed_head = ""
        cut = text.rfind(" ", len(self._head), -_CHANGING_CHARACTERS) + 1
        if cut:
            self._collapsed_head += "".join(f"{word} " for word in text[len(self._head) : cut].split())
            self._head = text[:cut]
        return (self._collapsed_head + " ".join(text[len(self._head) :].split())).rstrip()
