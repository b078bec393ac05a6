"""Which clips to decode when only a set's shortest or longest few are wanted."""

from typing import List, NamedTuple

import numpy as np
import pandas as pd

from deepspeech_training.data.clips import ClipSet
from deepspeech_training.data.measure import visit_files
from deepspeech_training.runtime.files import file_size

_MARGIN = 2  # times the limit are decoded, since size only hints at the length of compressed audio
_NO_FILE = -1


class Limit(NamedTuple):
    """The `clips` shortest that can be trained on, or with `reverse` the longest. A test takes flawed ones too."""

    clips: int
    reverse: bool = False
    takes_flawed: bool = False


class Shortlist:
    """The clips that may be within a limit, going by the lengths that a manifest states or else by size.

    `chosen` marks them. It never depends on what earlier checks have cached, so a resumed run gets the same clips.
    """

    def __init__(self, clips: ClipSet, eligible: np.ndarray, limit: Limit) -> None:
        hints = _length_hints(clips)
        order = np.argsort(hints, kind="stable")[:: -1 if limit.reverse else 1]
        order = order[eligible[order] & (hints[order] != _NO_FILE)]
        self._queues = _by_encoding(clips, order)
        self._wanted = limit.clips
        self.chosen = hints == _NO_FILE  # it costs nothing to report them all
        for queue in self._queues:
            self.chosen[queue[: _MARGIN * limit.clips]] = True

    def widen(self, kept: np.ndarray) -> bool:
        """Choose more clips where too few of the chosen could be kept. False if no more are needed, or left."""
        wanting = [queue for queue in self._queues if kept[queue].sum() < self._wanted and not self.chosen[queue[-1]]]
        for queue in wanting:
            self.chosen[queue[: 2 * self.chosen[queue].sum()]] = True
        return bool(wanting)


def _size(path: str) -> int:
    try:
        return file_size(path)
    except (OSError, ValueError):
        return _NO_FILE


def _length_hints(clips: ClipSet) -> np.ndarray:
    """Seconds where they are stated, and bytes elsewhere."""
    columns = clips.columns
    hints = np.where(columns["seconds"] > 0, columns["seconds"], columns["size"])
    whole_files = (columns["seconds"] == 0) & (columns["record"] < 0)
    file_of_clip, paths = pd.factorize(columns["path"][whole_files])
    hints[whole_files] = np.fromiter(visit_files(_size, paths), np.int64)[file_of_clip]
    return hints


def _by_encoding(clips: ClipSet, order: np.ndarray) -> List[np.ndarray]:
    """`order` split into the groups within which hints can be compared: by manifest, unit and type of file."""
    columns = clips.columns
    names = (member or path for member, path in zip(columns["member"][order], columns["path"][order]))
    endings = (name.rpartition(".")[2].lower() for name in names)
    keys = {
        "manifest": columns["manifest"][order],
        "is_stated": columns["seconds"][order] > 0,
        "extension": [ending if ending[:1].isalpha() and len(ending) <= 4 else "" for ending in endings],
    }
    return [order[members] for members in pd.DataFrame(keys).groupby(list(keys)).indices.values()]
