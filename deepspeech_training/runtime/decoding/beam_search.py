"""One beam search, fed frames piece by piece. It owns the memory that the compiled step works in."""

import copy
import math
from typing import Dict, List, Optional

import numpy as np

from ..alphabet import Alphabet
from ..transcripts import Transcript, make_transcript
from .beam_step import CANDIDATE, DAMAGED_SCORER, HYPOTHESIS, NODE, STATUS, Buffers, advance
from .scorer import Scorer, damage_error, space_label, spellings
from .settings import DecoderSettings, check_shape, prepare_frames
from .unit_scores import LARGEST_TERM, MEMO, NO_WORD, Language, Phrases, add_closing_terms
from .vocabulary import LONGEST_UNIT

# Every SETTLE_FRAMES, what the best hypothesis says of frames older than HORIZON becomes final. Otherwise the beam
# of a long stream fills with variants of its distant past, and their histories grow without bound.
HORIZON = 1500
SETTLE_FRAMES = 250
_SILENCE = 0.999  # Frames with a blank this likely are skipped until speech starts.
_SMALLEST = float(np.finfo(np.float32).tiny)  # Added to every probability, so the beam can never empty.
_ROOT = 0


def make_language(scorer: Scorer, phrases: Phrases, alphabet: Alphabet, alpha: float, beta: float) -> Language:
    pieces, space = spellings(alphabet), None if scorer.bytes_mode else space_label(alphabet)
    largest_term = beta + alpha * scorer.ngrams.order * phrases.boosts.max() if alpha >= 0 else LARGEST_TERM
    return Language(
        ngrams=scorer.ngrams,
        vocabulary=scorer.vocabulary,
        phrases=phrases,
        spellings=np.frombuffer(b"".join(pieces), np.uint8),
        spelling_starts=np.cumsum([0, *map(len, pieces)], dtype=np.int64),
        space=-1 if space is None else space,
        alpha=float(alpha),
        beta=float(beta),
        largest_gain=math.exp(np.clip(largest_term, -LARGEST_TERM, LARGEST_TERM)),
        memo=np.zeros(1 << 14, MEMO),
        text=np.zeros(LONGEST_UNIT * max(map(len, pieces)), np.uint8),
        words=np.zeros(scorer.ngrams.order, np.int32),
    )


class BeamSearch:
    """Results do not depend on how the frames are divided among calls. Only the settled text grows with time."""

    HYPOTHESIS = HYPOTHESIS

    def __init__(
        self, alphabet: Alphabet, settings: DecoderSettings, scorer: Optional[Scorer], language: Optional[Language]
    ) -> None:
        self._alphabet, self._settings, self._scorer, self._language = alphabet, settings, scorer, language
        width = settings.beam_width
        self._buffers = Buffers(
            status=np.array([(1, 1, 0, 0.0)], STATUS),
            beams=np.zeros((2, width), self.HYPOTHESIS),
            masses=np.ones(width),
            candidates=np.empty(2 * width, CANDIDATE),
            slots=np.empty(4 << (width - 1).bit_length(), np.int32),
            history=np.empty(128 * width, NODE),
        )
        self._status = self._buffers.status[0]
        self._buffers.history[_ROOT] = (_ROOT, 0, -1, 1.0)
        self._settled: List[np.ndarray] = []
        self._speech_started = False
        empty = self._buffers.beams[:, 0]  # In both rows, since leading silence may end on either.
        empty["in_blank"], empty["gain"], empty["last"], empty["exits"], empty["words"] = 1, 1, -1, -1, NO_WORD
        if scorer:
            empty["state"], empty["words"][:, 0] = scorer.vocabulary.start, scorer.word_id(b"<s>")

    def feed(self, probabilities: np.ndarray) -> None:
        """Search more softmax outputs, [frames, classes]."""
        classes = self._alphabet.size + 1
        check_shape(probabilities, classes)
        while len(probabilities):
            count = SETTLE_FRAMES - self._status["frame"] % SETTLE_FRAMES
            self._search(prepare_frames(probabilities[:count], classes, self._settings))
            probabilities = probabilities[count:]
            if self._status["frame"] % SETTLE_FRAMES == 0 and self._status["frame"] > HORIZON:
                self._settle(self._status["frame"] - HORIZON)

    def branch(self) -> "BeamSearch":
        """A search that goes on from here, and leaves this one as it is. They share scratch space, so one thread."""
        other = copy.copy(self)
        other._buffers = Buffers(*(array.copy() for array in self._buffers))
        other._status = other._buffers.status[0]
        other._settled = list(self._settled)
        return other

    def transcripts(self, count: int = 1, spaces_differ: bool = False) -> List[Transcript]:
        """Up to `count` different readings of all the frames so far, best first. More frames may follow.

        With `spaces_differ`, as in the stock clients, one more space makes another reading.
        """
        beam = self._beam()
        scores = np.log(self._buffers.masses[: len(beam)]) + self._status["log_scale"]
        if self._scorer:
            self._add_closing_terms(beam, scores)
            if np.isnan(scores).any():
                raise damage_error(self._scorer.path)
        characters = self._scorer is not None and self._scorer.bytes_mode
        readings: Dict[str, Transcript] = {}
        for index in np.lexsort((beam["last"], -scores)):
            nodes = np.concatenate([*self._settled, self._buffers.history[self._path_to(beam["node"][index])]])
            labels = nodes[["label", "frame", "probability"]].tolist()
            transcript = make_transcript(labels, float(scores[index]), self._alphabet, characters)
            readings.setdefault(transcript.text if spaces_differ else " ".join(transcript.text.split()), transcript)
            if len(readings) >= count:
                break
        return list(readings.values())

    def _advance(self, frames: np.ndarray, rankings: np.ndarray) -> int:
        return int(advance(self._buffers, self._language, frames, rankings))

    def _add_closing_terms(self, beam: np.ndarray, scores: np.ndarray) -> None:
        add_closing_terms(self._language, self._buffers.history, beam, scores)

    def _beam(self) -> np.ndarray:
        return self._buffers.beams[self._status["frame"] % 2, : self._status["size"]]

    def _path_to(self, node: int) -> List[int]:
        previous, path = self._buffers.history["previous"], []
        while node != _ROOT:
            path.append(node)
            node = previous[node]
        return path[::-1]

    def _search(self, frames: np.ndarray) -> None:
        if not self._speech_started:
            silent = int(np.append(frames[:, -1].astype(np.float64) < _SILENCE, True).argmax())
            self._status["frame"] += silent
            self._speech_started, frames = silent < len(frames), frames[silent:]
        frames, rankings = frames.astype(np.float64) + _SMALLEST, np.argsort(-frames, axis=1, kind="stable")
        while len(frames):
            done = self._advance(frames, rankings)
            if self._scorer and done == DAMAGED_SCORER:
                raise damage_error(self._scorer.path)
            frames, rankings = frames[done:], rankings[done:]
            if len(frames):
                self._compact_history()

    def _compact_history(self) -> None:
        """Keep only the nodes that the beam reaches, with at least as much room again."""
        history, beam = self._buffers.history, self._beam()
        previous, reached = history["previous"], np.zeros(self._status["nodes"], bool)
        reached[_ROOT], frontier = True, beam["node"]
        while len(frontier):
            reached[frontier] = True
            frontier = previous[frontier]
            frontier = frontier[~reached[frontier]]
        kept = np.flatnonzero(reached)
        nodes = history[kept]
        nodes["previous"], beam["node"] = np.searchsorted(kept, nodes["previous"]), np.searchsorted(kept, beam["node"])
        if 2 * len(kept) > len(history):
            history = np.empty(2 * len(history), NODE)
            self._buffers = self._buffers._replace(history=history)
        history[: len(kept)], self._status["nodes"] = nodes, len(kept)

    def _settle(self, frame: int) -> None:
        """Drop the hypotheses that differ from the best before `frame`, and set aside what all the others share."""
        history, beam = self._buffers.history, self._beam()
        previous, frames, masses = history["previous"], history["frame"], self._buffers.masses[: len(beam)]
        anchors, recent = beam["node"].copy(), np.arange(len(beam))
        while len(recent):
            recent = recent[frames[anchors[recent]] >= frame]
            anchors[recent] = previous[anchors[recent]]
        anchor = anchors[masses.argmax()]
        kept = np.flatnonzero(anchors == anchor)
        beam[: len(kept)], masses[: len(kept)], self._status["size"] = beam[kept], masses[kept], len(kept)
        # The latest labels stay, since an unfinished word is read back from them.
        path = self._path_to(anchor)
        if len(path) > LONGEST_UNIT:
            self._settled.append(history[path[:-LONGEST_UNIT]])
            previous[path[-LONGEST_UNIT]] = _ROOT
