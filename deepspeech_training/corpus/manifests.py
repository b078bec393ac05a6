"""Reading a manifest of any kind, told by its content, and writing one."""

import csv
import io
import json
import logging
import os
import posixpath
from typing import IO, Iterable, List, Sequence, Tuple

from deepspeech_training.corpus import sdb, tars
from deepspeech_training.corpus.clips import LABELLING_COLUMNS, MALFORMED, ClipSet, Finding
from deepspeech_training.corpus.tables import MAX_LINE_BYTES, inert, read_table
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import absolute, replacing, write_file
from deepspeech_training.runtime.base.files import (
    HEAD_BYTES,
    decode_text,
    is_folder,
    is_remote,
    join,
    open_file,
    read_range,
    refuse_other_kind,
)

log = logging.getLogger(__name__)

CSV_COLUMNS = ("wav_filename", "wav_filesize", "transcript")


def read_manifest(path: str, labelled: bool = True, read_buffer: int = 1 << 20) -> Tuple[ClipSet, List[Finding]]:
    """The clips in file order, with transcripts as written and audio not yet opened, and the malformed rows."""
    try:
        if tars.is_shard_range(path):
            return tars.read_tars(path, labelled)
        with open_file(path) as file:
            head = file.read(HEAD_BYTES)
            if tars.is_tar(path, head):
                return tars.read_tars(path, labelled)
            refuse_other_kind(head, path, "a manifest")
            if head.startswith(sdb.MAGIC) or path.lower().endswith(".sdb"):
                return sdb.read_sdb(path, labelled, read_buffer)
            text = decode_text(_read_bounded_lines(file, head, path), path)
    except IsADirectoryError:
        raise UserError(
            f"{path} is a folder. Give a manifest, or make one with `deepspeech-training import`."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot read the manifest {path}: {error.strerror or 'not found'}.") from None

    columns, malformed, common_voice = read_table(text, path, LABELLING_COLUMNS)
    if labelled and "transcript" not in columns:
        raise UserError(f"{path} has no transcript column (nor one named sentence or text).")
    folder = os.path.dirname(absolute(path))
    audio = [name.strip() for name in columns.pop("audio")]
    if common_voice:
        folder = f"{folder}/clips" if is_folder(f"{folder}/clips") else folder
        audio = [name if "." in name else f"{name}.mp3" for name in audio]
    clips = ClipSet(path, path=_resolve(audio, folder), manifest=path, **columns)
    return clips, [Finding(MALFORMED, path, *row) for row in malformed]


def _read_bounded_lines(file: IO[bytes], head: bytes, path: str) -> bytes:
    """The file's content. A file of some other kind is refused at its first long line, before it fills the memory."""
    blocks: List[bytes] = []
    unfinished = b""
    block = head
    while block:
        blocks.append(block)
        lines = (unfinished + block).splitlines(keepends=True)
        if max(map(len, lines)) > MAX_LINE_BYTES:
            lines = b"".join(blocks).splitlines(keepends=True)
            number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE_BYTES)
            raise UserError(f"{path}:{number} is over {MAX_LINE_BYTES >> 10} KB, the limit for a line of a manifest.")
        unfinished, block = lines[-1], file.read(1 << 20)
    return b"".join(blocks)


def _resolve(names: Sequence[str], folder: str) -> List[str]:
    prefix = folder.rstrip("/") + "/"
    if is_remote(folder):
        # An object store does not know . and ..
        scheme, _, inner = prefix.partition("://")
        relative = lambda name: f"{scheme}://{posixpath.normpath(inner + name)}"  # noqa: E731
    elif os.name == "nt":
        relative = lambda name: os.path.normpath(os.path.join(folder, name))  # noqa: E731
    else:
        relative = lambda name: prefix + (name[2:] if name[:2] == "./" else name)  # noqa: E731
    return [
        name if name[0] == "/" or ("://" in name and is_remote(name)) else relative(name.replace("\\", "/"))
        for name in names
    ]


def write_csv(
    path: str, rows: Iterable[Sequence[object]], columns: Sequence[str] = CSV_COLUMNS, errors: str = "strict"
) -> None:
    """Write a DeepSpeech CSV from rows of (wav_filename, wav_filesize, transcript), or of the given columns."""
    write_file(path, csv_bytes(rows, columns, errors))


def csv_bytes(rows: Iterable[Sequence[object]], columns: Sequence[str], errors: str = "backslashreplace") -> bytes:
    """No cell is a formula. An audio file's name gets ./ for that, which DeepSpeech reads too."""
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", errors, newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, columns))
    for row in rows:
        cells = [inert(cell) if isinstance(cell, str) else cell for cell in row]
        if columns[0] == CSV_COLUMNS[0] and cells[0] != row[0]:
            cells[0] = f"./{row[0]}"
        writer.writerow(cells)
    text.flush()
    return content.getvalue()


def manifest_form(path: str) -> str:
    """The extension of a manifest that is to be written."""
    extension = os.path.splitext(path)[1].lower()
    if extension not in (".csv", ".json", ".jsonl", ".sdb"):
        raise UserError(f"Cannot tell the form of {path} from its name. End it in .csv, .jsonl or .sdb.")
    return extension


def write_manifest(path: str, clips: ClipSet) -> None:
    """List the clips in the form that the extension names. Only an SDB gets a copy of the audio."""
    extension, columns = manifest_form(path), clips.columns
    if extension == ".sdb":
        return _write_sdb(path, clips)
    if (columns["record"] >= 0).any():
        raise UserError(
            f"The audio of {clips.name} is inside an SDB or a tar, so {path} cannot point to it. End the name in .sdb."
        )
    folder = join(os.path.dirname(absolute(path)), "")
    names = [name[len(folder) :] if name.startswith(folder) else name for name in columns["path"]]
    if extension in (".json", ".jsonl") and len(clips):  # An empty file is no manifest, as a header alone is.
        return _write_json_lines(path, names, clips)
    if columns["start"].any() or columns["seconds"].any():
        raise UserError(f"{clips.name} has offsets or durations, which a CSV cannot hold. End {path} in .jsonl.")
    return write_csv(path, *csv_table(names, clips))


def csv_table(
    names: Iterable[str], clips: ClipSet, always: Sequence[str] = ()
) -> Tuple[Iterable[Sequence[object]], Sequence[str]]:
    """Rows and columns. Of the optional columns it has those that some clip fills, and those in `always`."""
    # DeepSpeech sorts by this column, so it is the size that the clip has as a 16-bit WAV at 16 kHz.
    sizes = [44 + 2 * round(duration * 16000) for duration in clips.durations.tolist()]
    others = {**{name: clips.columns[name] for name in always}, **clips.optional_columns}
    return zip(names, sizes, clips.transcripts, *others.values()), (*CSV_COLUMNS, *others)


def _write_json_lines(path: str, names: Sequence[str], clips: ClipSet) -> None:
    others = clips.optional_columns
    with replacing(path) as file:
        for index, (name, clip) in enumerate(zip(names, clips)):
            entry = {"audio_filepath": name, "offset": clip.source.start, "duration": clip.duration}
            entry["text"] = clip.transcript
            entry.update({column: values[index] for column, values in others.items() if values[index]})
            file.write(json.dumps(entry, ensure_ascii=False).encode("utf-8") + b"\n")


def warn_if_mark_is_lost(sdb_path: str, clips: ClipSet) -> None:
    if clips.model_labelled.any():
        log.warning("An SDB has no place for labelled_by, so %s does not say that clips are model-labelled.", sdb_path)


def _write_sdb(path: str, clips: ClipSet) -> None:
    warn_if_mark_is_lost(path, clips)
    # Opus records are copied as they are, since encoding them again would lose more.
    audio_type = "opus" if len(clips) and clips.columns["opus"].all() else "wav"

    def stored_audio(index: int) -> bytes:
        source = clips.source(index)
        if source.record >= 0 and not source.member and source.opus == (audio_type == "opus"):
            return read_range(source.path, source.position, source.size)
        recording = source.decode()
        return sdb.encode_audio(recording.samples, recording.rate, audio_type)

    clips = clips.shortest_first()
    sdb.write_sdb(path, zip(map(stored_audio, range(len(clips))), clips.transcripts), audio_type)
