"""What can be wrong with a row of a data set."""

from typing import NamedTuple

from deepspeech_training.runtime.audio import faults

# No audio can be had from these rows.
MALFORMED = "malformed row"
MISSING, EMPTY, UNDECODABLE = faults.MISSING, faults.EMPTY, faults.UNDECODABLE
# These clips cannot be trained on.
TRUNCATED, TOO_LONG = faults.TRUNCATED, faults.TOO_LONG
SILENT = "silent"
TOO_SHORT = "too short"
NO_TRANSCRIPT = "empty transcript"
UNKNOWN_CHARACTERS = "outside the alphabet"
# These are only remarked on.
DUPLICATE = "duplicate"
SHARED = "shared"
ODD_PACE = "odd pace"

REMARKS = frozenset((DUPLICATE, SHARED, ODD_PACE))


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
