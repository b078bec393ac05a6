"""Which columns of anybody's table hold what, and the times in them."""

import logging
import math
import re
from typing import Any, Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.corpus import tables
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

# Each field under its usual names; the first one present counts.
NAMES = {
    "audio": (
        *("file_name", "audio", "wav_filename", "audio_filepath", "audio_file_name", "audio_path", "audio_file"),
        *("path", "file_path", "filepath", "filename", "file", "wav"),
    ),
    "transcript": (
        *("normalized_text", "normalised_text", "text_normalized", "normalized_transcription"),
        *("transcript", "transcription", "sentence", "text"),
    ),
    "speaker": (
        *("client_id", "speaker", "speaker_id", "speaker_name", "speakerid", "spk", "spk_id", "spkid", "spkr"),
        *("participant", "participant_id", "talker", "reader", "reader_id"),
    ),
    "split": ("split", "partition", "subset", "set"),
    "rate": ("sampling_rate", "sample_rate"),
    "draft": ("draft",),
    "labelled_by": ("labelled_by",),
    "confidence": ("confidence",),  # It is not used, but a draft has it and needs no warning.
}
FLAGS = {
    "audio": "--audio_column",
    "transcript": "--text_column",
    **{field: f"--{field}_column" for field in ("speaker", "split", "start", "end")},
}
NO_COLUMN = "none"  # as a flag's value

# A time's name may go on with "time" and a unit, as in start_ms or ELAN's "Begin Time - ss.msec".
_TIMES = {
    "start": ("onset", "offset", "start", "begin", "tmin", "xmin"),
    "end": ("end", "stop", "tmax", "xmax"),
    "duration": ("duration",),
}
_MILLISECONDS = r"ms|msecs?|millis(?:econds)?"
_AFTER_TIME = rf"_?(?:time)?_?[(\[]?(?:{_MILLISECONDS}|s|secs?|seconds|ss\.msec|hh:mm:ss\.ms)?[)\]]?"
_IN_MILLISECONDS = re.compile(rf"(?:[_(\[]|time|start|end)(?:{_MILLISECONDS})[)\]]?$")
_IN_MS = "_ms"  # after the field's name
_NEVER_NEEDED = ("", "id", "wav_filesize", "duration", *NAMES["audio"], *NAMES["transcript"])
_LONGEST_SECONDS = 1e9


class Columns(NamedTuple):
    """The columns that the user has named: by the header or, where there is none, by number from 1."""

    audio: str = ""
    transcript: str = ""
    speaker: str = ""
    split: str = ""
    start: str = ""
    end: str = ""

    @property
    def given(self) -> Dict[str, str]:
        """By field, less those that are said to have none."""
        return {field: name for field, name in self._asdict().items() if name and name != NO_COLUMN}


def choose_columns(names: Sequence[str], columns: Columns, path: str) -> Dict[str, int]:
    """The place among `names` of each field that the table has."""
    plain = list(map(tables.plain_name, names))
    given = {field: (tables.plain_name(name),) for field, name in columns.given.items()}
    free = [name for name in plain if (name,) not in given.values()]
    usual = {**NAMES, **{field: _time_names(field, free) for field in _TIMES}}
    choices = {field: [name for name in usual[field] if name in free] for field in usual}
    places = tables.locate_fields(plain, path, {**choices, **given})
    for field, flag in FLAGS.items():
        if getattr(columns, field) == NO_COLUMN:
            places.pop(field, None)
        if field not in places and (field in given or field in ("audio", "transcript")):
            problem = (
                f"no column {columns.given[field]!r}" if field in given else f"no column that is named as its {field}"
            )
            raise UserError(f"{path} has {problem}. Give {flag} one of: {_listed(names)}.")
    if columns.start == NO_COLUMN:
        places.pop("end", None)
    unread = [name for place, name in enumerate(names) if place not in places.values()]
    name_unread([name for name in unread if tables.plain_name(name) not in _NEVER_NEEDED], places, columns, path)
    return {
        field + _IN_MS * bool(field in _TIMES and _IN_MILLISECONDS.search(plain[place])): place
        for field, place in places.items()
    }


def _time_names(field: str, names: Sequence[str]) -> Sequence[str]:
    words = _TIMES[field]
    if any(name.startswith("onset") for name in names):  # Beside an onset, the offset is the end.
        words = (*words, "offset") if field == "end" else tuple(word for word in words if word != "offset")
    return [name for word in words for name in names if re.fullmatch(word + _AFTER_TIME, name)]


def name_unread(unread: Sequence[str], places: Mapping[str, int], columns: Columns, path: str) -> None:
    """Any of them may hold speakers, splits or times under a name that is not known here."""
    lacking = [
        field for field in ("speaker", "split", "start", "end") if not (field in places or getattr(columns, field))
    ]
    if unread and lacking:
        flags = ", ".join(FLAGS[field] for field in lacking)
        log.warning(
            "Columns of %s that are not read: %s. If one is needed, name it with: %s.", path, _listed(unread), flags
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30] if name)


def read_span(record: Mapping[str, Any]) -> Optional[Tuple[float, float]]:
    """None if the row has no times. Raises ValueError with the reason if it has some that cannot be used."""
    start, end, duration = (_seconds(record, field) for field in ("start", "end", "duration"))
    if start is None and end is None:
        return None
    if start is None:
        raise ValueError("it has an end and no start")
    if end is None and not duration and ("end" in record or f"end{_IN_MS}" in record):
        raise ValueError("it has a start and no end")
    if end is None:
        end = start + duration if duration else math.inf  # as NeMo reads a duration of 0
    if not 0 <= start < min(end, _LONGEST_SECONDS):
        raise ValueError(f"it runs from {start:g} to {end:g} s")
    return start, end


def _seconds(record: Mapping[str, Any], field: str) -> Optional[float]:
    """A number of them, or a clock's 1:02.5 or 0:01:02,5. An empty cell is None."""
    cell = record.get(field, record.get(field + _IN_MS))
    if cell is None or not str(cell).strip():
        return None
    parts = str(cell).replace(",", ".").rsplit(":", 2)
    try:
        seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))
    except ValueError:
        if field == "duration" and not {"start", f"start{_IN_MS}"} & set(record):
            return None
        advice = f"--start_column {NO_COLUMN} takes recordings whole"
        raise ValueError(f"its {field}, {str(cell)[:30]!r}, is not a time in seconds; {advice}") from None
    return None if math.isnan(seconds) else seconds if field in record else seconds / 1000
