"""One beam search, fed frames piece by piece. It owns the memory that the compiled step works in."""

import copy
import math
from functools import lru_cache
from typing import Dict, List, Optional, Tuple

import numpy as np

from ..alphabet import Alphabet
from ..partials import TranscriptReader
from ..transcripts import Transcript
from .beam_step import CANDIDATE, DAMAGED_SCORER, HYPOTHESIS, STATUS, Buffers, advance
from .history import NODE, ROOT, compact, go_back, trace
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


@lru_cache(maxsize=8)
def _spelling_table(alphabet: Alphabet) -> Tuple[np.ndarray, np.ndarray, int]:
    """The labels' bytes end to end, where each starts, and the length of the longest."""
    pieces = spellings(alphabet)
    starts = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
    return np.frombuffer(b"".join(pieces), np.uint8), starts, max(map(len, pieces))


def make_language(
    scorer: Scorer, phrases: Phrases, alphabet: Alphabet, alpha: float, beta: float, beam_width: int = 1024
) -> Language:
    spelt, starts, longest = _spelling_table(alphabet)
    space = None if scorer.bytes_mode else space_label(alphabet)
    largest_term = beta + alpha * scorer.ngrams.order * phrases.boosts.max() if alpha >= 0 else LARGEST_TERM
    return Language(
        ngrams=scorer.ngrams,
        vocabulary=scorer.vocabulary,
        phrases=phrases,
        spellings=spelt,
        spelling_starts=starts,
        space=-1 if space is None else space,
        alpha=float(alpha),
        beta=float(beta),
        largest_gain=math.exp(min(max(largest_term, -LARGEST_TERM), LARGEST_TERM)),
        memo=np.zeros(min(64 << (beam_width - 1).bit_length(), 1 << 14), MEMO),
        text=np.zeros(LONGEST_UNIT * longest, np.uint8),
        words=np.zeros(scorer.ngrams.order, np.int32),
    )


class BeamSearch:
    """Results do not depend on how the frames are divided among calls. Only the settled text grows with time."""

    HYPOTHESIS = HYPOTHESIS

    def __init__(
        self,
        alphabet: Alphabet,
        settings: DecoderSettings,
        scorer: Optional[Scorer],
        language: Optional[Language],
        boosts_last_word: bool = True,
    ) -> None:
        self._alphabet, self._settings, self._scorer, self._language = alphabet, settings, scorer, language
        self._closing_language = language
        if language and not boosts_last_word:
            unboosted = language.phrases._replace(boosts=np.zeros_like(language.phrases.boosts))
            self._closing_language = language._replace(phrases=unboosted)
        width = settings.beam_width
        self._buffers = Buffers(
            status=np.array([(1, 1, 0, 0.0)], STATUS),
            beams=np.zeros((2, width), self.HYPOTHESIS),
            masses=np.ones(width),
            candidates=np.empty(2 * width, CANDIDATE),
            slots=np.empty(16 << (width - 1).bit_length(), np.int32),
            history=np.empty(128 * width, NODE),
        )
        self._status = self._buffers.status[0]
        self._buffers.history[ROOT] = (ROOT, 0, -1, 1.0)
        self._settled: List[np.ndarray] = []
        self._reader = TranscriptReader(alphabet, characters=scorer is not None and scorer.bytes_mode)
        self._best: Optional[Transcript] = None  # until more frames come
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
            self._best = None
            frame = int(self._status["frame"])
            count = min(len(probabilities), SETTLE_FRAMES - frame % SETTLE_FRAMES)
            self._search(prepare_frames(probabilities[:count], classes, self._settings))
            probabilities = probabilities[count:]
            frame += count
            if frame % SETTLE_FRAMES == 0 and frame > HORIZON:
                self._settle(frame - HORIZON)

    def branch(self) -> "BeamSearch":
        """A search that goes on from here, and leaves this one as it is. They share scratch space, so one thread."""
        other = copy.copy(self)
        other._buffers = Buffers(*(array.copy() for array in self._buffers))
        other._status = other._buffers.status[0]
        other._settled = list(self._settled)
        other._reader = copy.copy(self._reader)
        return other

    def transcripts(self, count: int = 1, spaces_differ: bool = False) -> List[Transcript]:
        """Up to `count` different readings of all the frames so far, best first. More frames may follow.

        With `spaces_differ`, as in the stock clients, one more space makes another reading.
        """
        if self._best and count <= 1:
            return [self._best]
        beam = self._beam()
        scores, order = self._ranked(beam)

        def read(reader: TranscriptReader, index: int) -> Transcript:
            path = self._buffers.history.take(self._path_to(beam["node"][index]))
            return reader.read(self._settled, path, float(scores[index]))

        self._best = read(self._reader, order[0])
        if count <= 1:
            return [self._best]
        readings: Dict[str, Transcript] = {}
        for index in order:
            transcript = read(copy.copy(self._reader), index)
            readings.setdefault(transcript.text if spaces_differ else " ".join(transcript.text.split()), transcript)
            if len(readings) >= count:
                break
        return list(readings.values())

    def text(self) -> str:
        """That of the best transcript. Timing its words is slow Python, for which other threads would have to wait."""
        beam = self._beam()
        _, order = self._ranked(beam)
        path = self._buffers.history.take(self._path_to(beam["node"][order[0]]))
        return self._alphabet.decode(np.concatenate([nodes["label"] for nodes in (*self._settled, path)]).tolist())

    def _ranked(self, beam: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """Each hypothesis's score if the audio ended here, and their indices from best to worst."""
        scores = np.log(self._buffers.masses[: len(beam)]) + self._status["log_scale"]
        if self._scorer:
            self._add_closing_terms(beam, scores)
            if np.isnan(scores).any():
                raise damage_error(self._scorer.path)
        return scores, np.lexsort((beam["last"], -scores))

    def warm_up(self) -> None:
        """Call all the compiled code of a new search, with nothing for it to do. It never queries the scorer."""
        frames = np.zeros((0, self._alphabet.size + 1))
        self._advance(frames, frames.astype(np.intp))
        if self._scorer:
            self._add_closing_terms(self._beam()[:0], np.zeros(0))
        self._settle(0)
        self._compact_history()

    def _advance(self, frames: np.ndarray, rankings: np.ndarray) -> int:
        return int(advance(self._buffers, self._language, frames, rankings))

    def _add_closing_terms(self, beam: np.ndarray, scores: np.ndarray) -> None:
        add_closing_terms(self._closing_language, self._buffers.history, beam, scores)

    def _beam(self) -> np.ndarray:
        return self._buffers.beams[self._status["frame"] % 2, : self._status["size"]]

    def _path_to(self, node: int) -> np.ndarray:
        path = np.empty(self._status["nodes"], np.intp)
        return path[trace(self._buffers.history, int(node), path) :]

    def _search(self, frames: np.ndarray) -> None:
        if not self._speech_started:
            silent = int(np.append(frames[:, -1].astype(np.float64) < _SILENCE, True).argmax())
            self._status["frame"] += silent
            self._speech_started, frames = silent < len(frames), frames[silent:]
        frames, rankings = np.add(frames, _SMALLEST, dtype=np.float64), (-frames).argsort(axis=1, kind="stable")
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
        nodes = beam["node"].copy()
        count = compact(history, nodes, np.zeros(self._status["nodes"], np.int32))
        beam["node"] = nodes
        self._status["nodes"] = count
        if 2 * count > len(history):
            self._buffers = self._buffers._replace(history=np.empty(2 * len(history), NODE))
            self._buffers.history[:count] = history[:count]

    def _settle(self, frame: int) -> None:
        """Drop the hypotheses that differ from the best before `frame`, and set aside what all the others share."""
        history, beam = self._buffers.history, self._beam()
        masses, anchors = self._buffers.masses[: len(beam)], beam["node"].copy()
        go_back(history, anchors, frame)
        anchor = anchors[masses.argmax()]
        kept = np.flatnonzero(anchors == anchor)
        beam[: len(kept)], masses[: len(kept)], self._status["size"] = beam[kept], masses[kept], len(kept)
        # The latest labels stay, since an unfinished word is read back from them.
        path = self._path_to(anchor)
        if len(path) > LONGEST_UNIT:
            self._settled.append(history[path[:-LONGEST_UNIT]])
            history["previous"][path[-LONGEST_UNIT]] = ROOT
