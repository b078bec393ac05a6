"""Cutting audio of any length at its silences, looking at no more than `MAX_PIECE_SECONDS` at a time.

Silence is judged against the quiet and the loud parts of the audio in view, so the volume of a recording does not
matter. Doubt counts as speech: noise that is kept costs time, while a word that is dropped is lost.
"""

from dataclasses import dataclass
from typing import Iterable, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from .base.settings import ABOVE_ZERO, POSITIVE, Settings, setting

MAX_PIECE_SECONDS = 20
_FRAME_RATE = 50
_LONGEST_GAP_SECONDS = 1  # the most silence, beyond the pieces' own margins, that is kept inside a clip
# For each aggressiveness: the frames of silence that end a piece, and the most dB above the noise that is silence.
_PAUSES = (50, 35, 25, 17, 50)
_MARGINS_DB = (6.0, 8.0, 10.0, 12.0, 12.0)
BETWEEN_COMMANDS = 4  # Half a command is rejected, and so are two together: cut at every long pause, and at no other.
_LEAST_MARGIN_DB = 2.0  # steady noise stays within this
_DIGITAL_SILENCE_DB = -100.0


class Piece(NamedTuple):
    """A stretch of audio between two silences."""

    start: int  # in samples
    samples: np.ndarray

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


def _levels(samples: np.ndarray, frame: int) -> np.ndarray:
    """In dB, for each whole frame, averaged with its neighbours. The mean is taken out, as it is no sound."""
    power = samples[: len(samples) // frame * frame].reshape(-1, frame).var(axis=1, dtype=np.float64)
    padded = np.pad(power, 1, "edge")
    return 10 * np.log10((padded[:-2] + power + padded[2:]) / 3 + 1e-20)


def _spans(levels: np.ndarray, aggressiveness: int) -> List[Tuple[int, int]]:
    """The stretches of frames that hold speech, with no pause inside that is long enough to cut at."""
    sounding = levels[levels > _DIGITAL_SILENCE_DB]
    if not len(sounding):
        return []
    noise, peak = np.percentile(sounding, 5), sounding.max()
    margin = np.clip((peak - noise) / 3, _LEAST_MARGIN_DB, _MARGINS_DB[aggressiveness])
    loud = np.flatnonzero(levels > noise + margin)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _PAUSES[aggressiveness]) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def _cuts(levels: np.ndarray, aggressiveness: int, is_last: bool) -> Tuple[List[Tuple[int, int]], int]:
    """The finished pieces in view, and the frame at which the next view starts."""
    spans, pause, view = _spans(levels, aggressiveness), _PAUSES[aggressiveness], len(levels)
    padding = pause // 2  # as much silence at each end as cannot overlap the next piece's
    pieces = [(max(0, start - padding), end + padding) for start, end in spans]
    if is_last or not spans or spans[-1][1] + pause <= view:
        return pieces, view - padding
    start = pieces.pop()[0]
    if start >= view // 10:
        return pieces, start
    # Speech with no pause: the quietest fifth of a second in the later half is the best that there is.
    quietness = np.convolve(levels[view // 2 :], np.ones(_FRAME_RATE // 5), "valid")
    cut = view // 2 + int(quietness.argmin()) + _FRAME_RATE // 10
    return [*pieces, (start, cut)], cut


def _views(
    blocks: Iterable[np.ndarray], sample_rate: int, aggressiveness: int, seconds: float
) -> Iterator[Tuple[Piece, List[Piece]]]:
    """Each stretch that is looked at, with the pieces found in it. The stretches overlap, and leave nothing out."""
    frame = sample_rate // _FRAME_RATE
    size = int(seconds * _FRAME_RATE) * frame
    blocks, held, position, is_last = iter(blocks), np.zeros(0, np.float32), 0, False
    while not is_last:
        if len(held) <= size:
            block = next(blocks, None)
            if block is not None:
                held = np.concatenate([held, block]) if len(held) else block
                continue
            is_last = True
        view = held[:size]
        if len(view) >= frame:
            spans, advance = _cuts(_levels(view, frame), aggressiveness, is_last)
            # A view would keep its whole block in memory for as long as the piece waits for a batch.
            pieces = [Piece(position + start * frame, view[start * frame : end * frame].copy()) for start, end in spans]
            yield Piece(position, view), pieces
            held, position = held[advance * frame :], position + advance * frame


def cut_at_silences(blocks: Iterable[np.ndarray], sample_rate: int, aggressiveness: int = 3) -> Iterator[Piece]:
    """The pieces that hold speech, in order and without overlap. They do not depend on the sizes of the blocks."""
    for _, pieces in _views(blocks, sample_rate, aggressiveness, MAX_PIECE_SECONDS):
        yield from pieces


def cut_into_clips(
    blocks: Iterable[np.ndarray], sample_rate: int, aggressiveness: int, max_seconds: float
) -> Iterator[Piece]:
    """The same, but neighbours are joined, with the pause between them, into clips of up to `max_seconds`."""
    longest = int(max_seconds * sample_rate)
    recent = Piece(0, np.zeros(0, np.float32))  # the view, and as much before it as a clip can reach back
    clip: Optional[Piece] = None
    for view, pieces in _views(blocks, sample_rate, aggressiveness, max_seconds):
        earlier = recent.samples[: view.start - recent.start][-longest:]
        recent = Piece(view.start - len(earlier), np.concatenate([earlier, view.samples]))
        for piece in pieces:
            if clip is None:
                clip = piece
            elif piece.start - clip.end <= _LONGEST_GAP_SECONDS * sample_rate and piece.end - clip.start <= longest:
                clip = Piece(clip.start, recent.samples[clip.start - recent.start : piece.end - recent.start].copy())
            else:
                yield clip
                clip = piece
    if clip is not None:
        yield clip


@dataclass(frozen=True)
class CuttingSettings(Settings):
    """How long audio is cut into pieces, and how many of them the network takes at once."""

    GROUP = "Transcribing"

    aggressiveness: int = setting(
        3, "0 cuts only at long, deep silences; 3 at a third of a second", (0, 3), flag="vad_aggressiveness"
    )
    batch_size: int = setting(40, "most pieces in a batch", POSITIVE)
    batch_seconds: float = setting(40.0, "most audio in a batch; it sets the memory used", ABOVE_ZERO)
