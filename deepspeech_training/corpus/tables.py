"""The rows of a text manifest, with the line that each is on: CSV, TSV or JSON Lines."""

import csv
import json
import re
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.errors import UserError

MAX_LINE_BYTES = 64 << 10
MAX_COLUMNS = 256
MAX_CELL_LENGTH = 2**31 - 1
_TITLE_LINES = 20
_SEPARATORS = ",\t;|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # Text that begins with quotes gets one more too, so that it reads back.
# In a last row with no text, this names no recording.
_FOOTER = re.compile(r"(?:grand |sub)?(?:tota\w+|sum\w*|gesamt\w*|итого|всего|合计|合計):?|```", re.IGNORECASE)
# Each field under the names that DeepSpeech, NeMo and Common Voice give it; the first one present counts.
_NAMES = {
    "audio": ("wav_filename", "audio_filepath", "path"),
    "transcript": ("transcript", "sentence", "text"),
    "speaker": ("client_id", "speaker", "speaker_id"),
}
# Numbers stay as they were typed, since a transcript may be one.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


class Table(NamedTuple):
    """The rows of a manifest, and those that could not be read."""

    columns: Dict[str, List[Any]]  # Always `line` and `audio`; perhaps `transcript`, `speaker`, `start` and `seconds`.
    malformed: List[Tuple[int, str, str]]  # Line, audio and reason.
    common_voice: bool = False

    def rows(self) -> Iterator[Dict[str, Any]]:
        return (dict(zip(self.columns, cells)) for cells in zip(*self.columns.values()))


class TableHeader(NamedTuple):
    """The line that names a delimited table's columns."""

    line: int
    position: int  # in the text
    separator: str
    names: List[str]  # as `plain_name` gives them


def read_table(text: str, path: str, other_columns: Sequence[str] = (), own_names: Mapping[str, str] = {}) -> Table:
    """`other_columns` are kept too, if a CSV or a TSV has them. `own_names` are those of a Common Voice release."""
    if is_json_lines(text, path):
        return _read_json_lines(text, other_columns)
    choices = {**_NAMES, **{field: (name, *_NAMES.get(field, ())) for field, name in own_names.items()}}
    header = find_header(text, choices["audio"])
    if not header:
        raise _no_header(text, path)
    names = header.names
    fields = locate_fields(names, path, choices)
    fields.update({name: names.index(name) for name in other_columns if name in names})
    common_voice = bool(own_names) or (names[fields["audio"]] == "path" and "sentence" in names)
    # In Common Voice's own files a quote is text.
    quoted = not (common_voice and header.separator == "\t") or text.startswith('"', header.position)
    return read_delimited(text, path, header, fields, quoted)._replace(common_voice=common_voice)


def inert(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula. Reading the table takes the quote off again."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_typed(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def is_json_lines(text: str, path: str) -> bool:
    if re.match(r"\s*\[\s*[{\]]", text):
        raise UserError(f"{path} is a JSON array. Write it as JSON Lines: one object to a line, with no commas.")
    return bool(re.search(r"""^[ \t]*\{\s*["']""", text[:1000], re.MULTILINE))


def plain_name(name: str) -> str:
    """A column's name as it is compared."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def locate_fields(names: Sequence[str], path: str, choices: Mapping[str, Sequence[str]]) -> Dict[str, int]:
    """The column of each field that is there, under the first of its `choices` of name that is."""
    fields = {}
    for field in choices:
        name = next((choice for choice in choices[field] if choice in names), None)
        if name is not None:
            if names.count(name) > 1:
                raise UserError(f"{path} has two columns named {name}. Remove or rename one.")
            fields[field] = names.index(name)
    return fields


def find_header(text: str, *choices: Sequence[str]) -> Optional[TableHeader]:
    """The first line, below any title, that has one name out of each of the `choices`."""
    number, position = 1, 0
    for _, line in zip(range(_TITLE_LINES), re.finditer(r"[^\n]+", text)):
        number, position = number + text.count("\n", position, line.start()), line.start()
        for separator in sorted(_SEPARATORS, key=line[0].count, reverse=True):
            cells = next(csv.reader([line[0][:MAX_LINE_BYTES]], delimiter=separator, skipinitialspace=True))
            names = [plain_name(cell) for cell in cells]
            if all(set(names) & set(each) for each in choices):
                return TableHeader(number, position, separator, names)
    return None


def _no_header(text: str, path: str) -> UserError:
    if not text.strip():
        return UserError(f"{path} is empty.")
    first_line = text.lstrip()[:80].split("\n")[0]
    return UserError(
        f"{path} has no header with a wav_filename column; it starts with {first_line!r}. A manifest is a CSV that "
        "starts with wav_filename,wav_filesize,transcript, a Common Voice TSV, a NeMo JSON Lines file, an SDB "
        "or a WebDataset tar. `deepspeech-training import table` reads other tables."
    )


def read_delimited(text: str, path: str, header: TableHeader, fields: Mapping[str, int], quoted: bool) -> Table:
    """`fields` gives the column of `audio`, and of each other field to keep. Unless `quoted`, a quote is text."""
    header_line, position, separator, names = header
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{path}:{header_line} has {len(names)} columns, over the limit of {MAX_COLUMNS}.")
    width = max(index for index, name in enumerate(names) if name) + 1
    lines: List[int] = []
    columns: Dict[str, List[Any]] = {field: [] for field in fields}
    wanted, malformed = [(columns[field], place) for field, place in fields.items()], []
    for line, cells in split_rows(text[position:].split("\n")[1:], path, separator, quoted, header_line):
        cells += [""] * (width - len(cells))
        audio = cells[fields["audio"]]
        if not audio.strip():
            malformed += [(line, "", "it names no audio file")] if "".join(cells).strip() else []
        elif len(cells) > width and "".join(cells[width:]).strip():
            reason = f"it has more fields than the header; put text that holds {separator!r} in double quotes"
            malformed.append((line, audio, reason))
        elif audio != names[fields["audio"]]:  # Manifests that were joined with `cat` repeat their header.
            lines.append(line)
            for column, place in wanted:
                column.append(cells[place])
    if lines and _FOOTER.fullmatch(columns["audio"][-1].strip()) and not columns.get("transcript", "?")[-1].strip():
        for column in (lines, *columns.values()):
            column.pop()
    if not quoted and '""' in text and "transcript" in columns:
        columns["transcript"] = list(map(undo_spreadsheet_quoting, columns["transcript"]))
    if re.search(r"'[=+\-@\t\r]", text):
        columns = {field: list(map(as_typed, cells)) for field, cells in columns.items()}
    return Table({"line": lines, **columns}, malformed)


def split_rows(
    lines: Sequence[str], path: str, separator: str, quoted: bool, above: int = 0
) -> Iterator[Tuple[int, List[str]]]:
    """Each row's first line and its cells. A quoted cell may span lines, unless it seems to hold other rows."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    ended = (f"{line}\n" for line in (*lines, ""))
    reader = csv.reader(ended, delimiter=separator, quoting=quoting, skipinitialspace=True)
    file_name_below = re.compile(rf"\n.*\.\w{{3,4}}\s*({re.escape(separator)}|$)", re.MULTILINE)
    line = 1
    for cells in reader:
        if reader.line_num > line and (reader.line_num > len(lines) or any(map(file_name_below.search, cells))):
            raise UserError(
                f"{path}:{above + line} opens a double quote that it does not close, which swallows the rows after it. "
                'Remove the quote, or put the whole field in quotes and write those inside it as "".'
            )
        yield above + line, cells
        line = reader.line_num + 1


def undo_spreadsheet_quoting(cell: str) -> str:
    """A spreadsheet wraps a cell that has quotes in quotes and doubles the inner ones, which no sentence does."""
    inner = cell[1:-1]
    wrapped = cell.startswith('"') and cell.endswith('"') and '""' in inner and '"' not in inner.replace('""', "")
    return inner.replace('""', '"') if wrapped else cell


def json_objects(text: str, malformed: List[Tuple[int, str, str]]) -> Iterator[Tuple[int, Dict[str, Any]]]:
    """Each object with its line, with keys in lower case and no nulls. Other lines are added to `malformed`."""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = _JSON.decode(line)
        except json.JSONDecodeError as error:
            malformed.append((number, "", f"it is not one JSON object ({error.msg})"))
        except RecursionError as error:
            malformed.append((number, "", str(error)))
        else:
            if isinstance(entry, dict):
                yield number, {key.lower(): value for key, value in entry.items() if value is not None}
            else:
                malformed.append((number, "", "it is not a JSON object"))


def _read_json_lines(text: str, other_columns: Sequence[str]) -> Table:
    rows = []
    malformed: List[Tuple[int, str, str]] = []
    for number, entry in json_objects(text, malformed):
        try:
            rows.append((number, *_parse_json_row(entry), *(str(entry.get(name, "")) for name in other_columns)))
        except ValueError as error:
            malformed.append((number, "", str(error)))
    names = ["line", *_NAMES, "start", "seconds", *other_columns]
    columns = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    transcripts = columns.pop("transcript")
    if set(transcripts) != {None}:
        columns["transcript"] = [transcript or "" for transcript in transcripts]
    return Table(columns, malformed)


def _parse_json_row(entry: Dict[str, Any]) -> Tuple[str, Optional[str], str, float, float]:
    audio, transcript, speaker = (
        next((entry[name] for name in names if name in entry), None) for names in _NAMES.values()
    )
    if not isinstance(audio, str) or not audio.strip() or re.search("[\0\ud800-\udfff]", audio):
        raise ValueError("it names no audio file in audio_filepath")
    if transcript is not None and (not isinstance(transcript, str) or re.search("[\ud800-\udfff]", transcript)):
        raise ValueError("its text is not a string of Unicode characters")
    speaker = speaker if isinstance(speaker, str) else ""
    return audio, transcript, speaker, _seconds(entry, "offset"), _seconds(entry, "duration")


def _seconds(entry: dict, key: str) -> float:
    try:
        seconds = float(entry.get(key, 0))
    except (TypeError, ValueError):
        seconds = -1.0
    if not 0 <= seconds < 1e9:
        raise ValueError(f"its {key}, {entry[key]!r}, is not a number of seconds")
    return seconds
