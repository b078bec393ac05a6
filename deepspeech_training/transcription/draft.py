"""What a draft says besides its text: which recording it is of, and which model wrote it."""

import os
from pathlib import Path
from typing import NamedTuple

from deepspeech_training.corpus.drafts import make_mark
from deepspeech_training.io.storage import absolute
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.transcripts import Segment

TIER_NAME = "transcription"


class Draft(NamedTuple):
    """One file that is being written."""

    path: str
    model: str
    audio: str = ""  # Live speech has none.
    seconds: float = 0.0  # of the recording, if its header tells

    def mark(self, segment: Segment) -> str:
        return make_mark(self.model, segment.text, (segment.start, segment.end))


def relative_path(path: str, file: str) -> str:
    """As `file` names it, so that the two can move together."""
    if is_remote(path) or is_remote(file) or Path(absolute(path)).drive != Path(absolute(file)).drive:
        return absolute(path)
    return Path(os.path.relpath(path, os.path.dirname(os.path.abspath(file)))).as_posix()
