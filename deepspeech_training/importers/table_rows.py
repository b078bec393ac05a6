"""The rows of anybody's table of audio and text: Parquet, JSON Lines, or delimited text with or without a header."""

import io
import logging
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Mapping, NamedTuple, Optional, Tuple, Union

import numpy as np
import soundfile

from deepspeech_training.corpus import tables
from deepspeech_training.corpus.clips import is_models_mark
from deepspeech_training.corpus.drafts import Marks
from deepspeech_training.errors import UserError
from deepspeech_training.importers.table_columns import FLAGS, NAMES, Columns, choose_columns, name_unread, read_span
from deepspeech_training.runtime.audio.reading import MAX_RATE, MIN_RATE
from deepspeech_training.runtime.base.files import PARQUET, file_kind, read_head, read_text

log = logging.getLogger(__name__)

BATCH_ROWS = 32

_MAX_CHANNELS = 64

Fault = Callable[[str, str], None]  # takes where a row is, and why it cannot be read
_Records = Iterator[Tuple[str, Mapping[str, Any]]]  # where each row is, and its cells by field


class TableRow(NamedTuple):
    """One row, with its fields as the table has them."""

    origin: str
    audio: Union[str, bytes]  # a path, or a file's content
    transcript: str
    speaker: str
    split: str
    span: Optional[Tuple[float, float]]  # None if it has no times
    labelled_by: str = ""


class _Grid(NamedTuple):
    """Delimited text that is taken to have no header."""

    separator: str
    width: int  # of most rows
    lines: Dict[int, List[str]]  # by number, the cells of those that are not blank, less any empty ones at the end


class DamagedTable(UserError):
    """A Parquet file that cannot be read, or not to its end."""


def read_rows(path: Path, columns: Columns, fault: Fault) -> Iterator[TableRow]:
    """The kind of table is told by its content."""
    head = read_head(str(path))
    if head.startswith(b"PAR1") and (file_kind(head) is PARQUET or path.suffix.lower() == ".parquet"):
        records = _parquet_records(path, columns)
    elif head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        raise UserError(f"{path} is an Arrow file. Write the data set with its `to_parquet` method, and import that.")
    else:
        records = _text_records(read_text(str(path)), str(path), columns, fault)
    for origin, record in records:
        try:
            yield _row(origin, record)
        except ValueError as error:
            fault(origin, str(error))


def _text_records(text: str, path: str, columns: Columns, fault: Fault) -> _Records:
    if tables.is_json_lines(text, path):
        return _json_records(text, path, columns, fault)
    if columns.given and all(re.fullmatch("[0-9]{1,3}", name) for name in columns.given.values()):
        return _numbered_records(_split(text, path), path, columns, fault)
    audio = [tables.plain_name(columns.audio)] if columns.audio else NAMES["audio"]
    transcript = [tables.plain_name(columns.transcript)] if columns.transcript else NAMES["transcript"]
    header = tables.find_header(text, audio, transcript)
    if header:
        return _delimited_records(text, path, header, columns, fault)
    grid = _split(text, path)
    if not columns.given and (grid.separator == "|" or (grid.separator, grid.width) == ("\t", 2)):
        return _numbered_records(grid, path, columns, fault)
    # The first line that is as wide as the table is the likeliest header.
    first = next(cells for cells in grid.lines.values() if len(cells) >= grid.width)
    try:
        choose_columns(first, columns, path)
    except UserError as error:
        raise UserError(f"{error} If it has no header, give the columns' numbers, from 1.") from None
    raise UserError(f"{path} has too many lines above its header. Remove them.")


def _json_records(text: str, path: str, columns: Columns, fault: Fault) -> _Records:
    malformed: List[Tuple[int, str, str]] = []
    entries = list(tables.json_objects(text, malformed))
    for line, _, reason in malformed:
        fault(f"{path}:{line}", reason)
    names = list(dict.fromkeys(name for _, entry in entries for name in entry))
    places = choose_columns(names, columns, path) if entries else {}
    for line, entry in entries:
        yield f"{path}:{line}", {field: entry.get(names[place]) for field, place in places.items()}


def _delimited_records(text: str, path: str, header: tables.TableHeader, columns: Columns, fault: Fault) -> _Records:
    places = choose_columns(header.names, columns, path)
    # Tables with bars follow LJSpeech in taking a quote for text, and so do most with tabs.
    quoted = header.separator in ",;" or text.startswith('"', header.position)
    table = tables.read_delimited(text, path, header, places, quoted)
    for line, _, reason in table.malformed:
        fault(f"{path}:{line}", reason)
    return ((f"{path}:{row['line']}", row) for row in table.rows())


def _split(text: str, path: str) -> _Grid:
    sample = [line for line in text[: 1 << 16].split("\n") if line.strip()]
    separator = next((each for each in "|\t;" if 2 * sum(each in line for line in sample) >= len(sample)), ",")
    quoted = separator in ",;" or all(line.startswith('"') for line in sample if separator in line)
    lines: Dict[int, List[str]] = {}
    widths: Counter = Counter()
    for line, cells in tables.split_rows(text.split("\n"), path, separator, quoted):
        if any("\n" in cell for cell in cells):
            raise UserError(f"{path}:{line} opens a double quote that it does not close. Close that.")
        filled = [place for place, cell in enumerate(cells, 1) if cell.strip()]
        if filled:
            widths[len(cells)] += len(filled) > 1  # A title has no say.
            cells = cells[: filled[-1]]
            lines[line] = cells if quoted else list(map(tables.undo_spreadsheet_quoting, cells))
    if not lines:
        raise UserError(f"{path} is empty.")
    usual = max(sorted(widths), key=widths.__getitem__)
    return _Grid(separator, min(usual, max(map(len, lines.values()))), lines)


def _numbered_records(grid: _Grid, path: str, columns: Columns, fault: Fault) -> _Records:
    """By default the audio is in the first column, as in LJSpeech."""
    places = {field: int(number) - 1 for field, number in columns.given.items()}
    for field, place in places.items():
        if not 0 <= place < grid.width:
            raise UserError(f"{path} has {grid.width} columns. Give {FLAGS[field]} a number from 1 to {grid.width}.")
    text_places = [places.pop("transcript")] if columns.transcript else _text_places(grid, path)
    unread = [place for place in range(grid.width) if place not in (*{"audio": 0, **places}.values(), *text_places)]
    if grid.width == 3 and len(unread) == 1 and not columns.speaker and _holds_speakers(grid, unread[0]):
        places["speaker"] = unread.pop()
        log.info("Column %d of %s is taken for the speakers.", places["speaker"] + 1, path)
    name_unread([str(place + 1) for place in unread], places, columns, path)
    for line, cells in grid.lines.items():
        if len(cells) > grid.width:
            fault(f"{path}:{line}", f"it has {len(cells)} fields, and most rows have {grid.width}")
        elif len(cells) < 2:
            fault(f"{path}:{line}", f"it has no text after a {grid.separator!r}")
        else:
            cells = cells + [""] * (grid.width - len(cells))
            record = {field: cells[place] for field, place in {"audio": 0, **places}.items()}
            record["transcript"] = next(filter(None, (cells[place] for place in text_places)), "")
            yield f"{path}:{line}", record


def _holds_speakers(grid: _Grid, place: int) -> bool:
    """Its values come again with other texts, and are no times."""
    rows = {tuple(cells[1:]) for cells in grid.lines.values() if len(cells) == 3}
    values = {row[place - 1] for row in rows if place}
    return 0 < len(values) < len(rows) and not any(re.fullmatch(r"\s*\d*[.,:][\d.,:]+\s*", value) for value in values)


def _text_places(grid: _Grid, path: str) -> List[int]:
    """Where the text is, in order of preference. A column much shorter than its neighbour holds a speaker or a time."""
    if grid.width == 2:
        return [1]
    if grid.width == 3:
        # Speakers repeat, so each value counts once.
        full = [cells for cells in grid.lines.values() if len(cells) == 3]
        second, third = (sum(map(len, {cells[place] for cells in full})) for place in (1, 2))
        if third >= 0.7 * second:
            # A text has one normalised form, and a speaker says many things.
            is_text = second >= 0.4 * third and 2 * len({cells[1] for cells in full}) > len(
                {cells[2] for cells in full}
            )
            return [2, 1] if is_text else [2]
    raise UserError(
        f"{path} has no header, and its columns are not LJSpeech's id|text or id|text|normalised text. "
        "Give --text_column the number of the text's column, from 1."
    )


def _parquet_records(path: Path, columns: Columns) -> _Records:
    import pyarrow
    import pyarrow.parquet
    import pyarrow_hotfix  # noqa: F401  (Python 3.7's pyarrow would unpickle a column's type.)

    number = 0
    try:
        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            names = table.schema_arrow.names
            embedded = [field.name for field in table.schema_arrow if _holds_audio(field.type)]
            if not columns.audio and (len(embedded) == 1 or "audio" in embedded):
                columns = columns._replace(audio="audio" if "audio" in embedded else embedded[0])
            wanted = {field: names[place] for field, place in choose_columns(names, columns, str(path)).items()}
            # A group at a time, since the reader keeps all that it has read of the groups that it was asked for.
            for group in range(table.num_row_groups):
                for batch in table.iter_batches(BATCH_ROWS, [group], list(set(wanted.values())), use_threads=False):
                    for index in range(batch.num_rows):
                        number += 1
                        record = {field: _value(batch.column(name)[index]) for field, name in wanted.items()}
                        yield f"{path}, row {number}", record
    except (pyarrow.ArrowException, OSError, RuntimeError, UnicodeDecodeError) as error:
        place = f" after row {number}" if number else ""
        reason = str(error).partition("\n")[0]
        raise DamagedTable(f"{path} cannot be read{place} ({reason}). If it was cut short, fetch it again.") from None


def _holds_audio(kind: Any) -> bool:
    """Whether an Arrow type is one in which Hugging Face keeps a file or its samples."""
    import pyarrow

    return pyarrow.types.is_struct(kind) and any(field.name in ("bytes", "array") for field in kind)


def _value(cell: Any) -> Any:
    """An Arrow scalar for Python. Samples go to NumPy whole."""
    import pyarrow

    if cell.is_valid and isinstance(cell, pyarrow.StructScalar):
        return {name: _value(cell[name]) for name in cell}
    if cell.is_valid and isinstance(cell, pyarrow.ListScalar):
        return cell.values.to_numpy(zero_copy_only=False)
    return cell.as_py()


def _row(origin: str, record: Mapping[str, Any]) -> TableRow:
    """Raises ValueError with the reason."""
    transcript, speaker, split = (_text(record.get(field), field) for field in ("transcript", "speaker", "split"))
    audio = _audio(record.get("audio"), record.get("rate"))
    stated = str(record.get("labelled_by")).strip()
    labelled_by = stated if is_models_mark(stated) else Marks(str(record.get("draft"))).labelled_by(transcript)
    return TableRow(origin, audio, transcript, speaker.strip(), split, read_span(record), labelled_by)


def _text(value: Any, field: str) -> str:
    if value is None or isinstance(value, (int, float)):
        return "" if value is None or math.isnan(value) else str(value)
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"its {field} is not text")
    return value


def _audio(value: Any, rate: Any) -> Union[str, bytes]:
    if isinstance(value, dict) and not value.get("bytes") and value.get("array") is not None:
        return _as_wav(value["array"], value.get("sampling_rate", rate))
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, (np.ndarray, list)):
        return _as_wav(value, rate)
    audio = value if isinstance(value, bytes) else _text(value, "audio").strip()
    if not audio:
        raise ValueError("it has no audio")
    return audio


def _as_wav(array: Any, rate: Any) -> bytes:
    """Decoded audio goes the way of all other, with the same checks."""
    try:
        rate = int(rate)
        samples = np.stack(array) if len(array) and np.ndim(array[0]) else np.asarray(array)
        if samples.dtype.kind == "i" and samples.size and np.abs(samples).max() <= 1 << 15:
            samples = samples / (1 << 15)  # 16 bits, in whatever type they are kept
        samples = samples.astype(np.float32)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its audio is not an array of numbers with a sampling_rate") from None
    if samples.ndim == 2 and len(samples) < samples.shape[1]:
        samples = samples.T
    if samples.ndim > 2 or samples.size > _MAX_CHANNELS * len(samples) or not MIN_RATE <= rate <= MAX_RATE:
        raise ValueError(f"its audio has the shape {samples.shape} and the rate {rate}")
    file = io.BytesIO()
    soundfile.write(file, samples, rate, "FLOAT", format="WAV")
    return file.getvalue()
