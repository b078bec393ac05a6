"""DeepSpeech's sample database: one file that holds audio and transcripts. All its numbers are big-endian."""

import io
import json
import shutil
import struct
import tempfile
from typing import IO, Iterable, List, Optional, Tuple

import numpy as np

from deepspeech_training.corpus.clips import MALFORMED, ClipSet, Finding
from deepspeech_training.corpus.opus import encode_opus
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import absolute, naming_full_disk, replacing
from deepspeech_training.runtime.audio.reading import wav_bytes
from deepspeech_training.runtime.base.files import is_remote, open_file

MAGIC = b"SAMPLEDB"
MAX_RECORD_BYTES = 256 << 20
MAX_TEXT_BYTES = 64 << 10  # For the metadata and for a transcript.
MIME_TYPES = {"wav": "audio/wav", "opus": "application/vnd.mozilla.opus"}


class _DamagedSdb(Exception):
    """The bytes do not follow the format."""


def read_sdb(path: str, labelled: bool = True, read_buffer: int = 1 << 20) -> Tuple[ClipSet, List[Finding]]:
    """The samples in stored order, with their audio not yet opened, and the records that are damaged."""
    with open_file(path, buffer_size=min(read_buffer, 1 << 30)) as file:
        try:
            schema = _read_schema(file)
            offsets, records_end = _read_index(file)
        except _DamagedSdb as error:
            raise UserError(f"{path} is not a whole SDB: {error}. Copy or build it again.") from None
        speech = _find_column(schema, "speech", list(MIME_TYPES.values()))
        text = _find_column(schema, "transcript", ["text/plain"])
        if speech is None:
            raise UserError(f"{path} has no speech column of a known type ({', '.join(MIME_TYPES.values())}).")
        if text is None and labelled:
            raise UserError(f"{path} has no transcripts. It can serve as noise for `overlay`, but not as a data set.")
        rows, findings, full_path = [], [], absolute(path)
        for index, (offset, end) in enumerate(zip(offsets, [*offsets[1:], records_end])):
            try:
                rows.append((index, *_read_record(file, offset, min(end, records_end), speech, text)))
            except _DamagedSdb as error:
                findings.append(Finding(MALFORMED, path, index, f"{full_path}:{index}", str(error)))
    records, positions, sizes, transcripts = zip(*rows) if rows else [()] * 4
    clips = ClipSet(
        path,
        path=[full_path] * len(rows),
        record=records,
        position=positions,
        size=sizes,
        opus=schema[speech]["mime-type"] == MIME_TYPES["opus"],
        transcript=transcripts,
        manifest=path,
        line=records,
    )
    return clips, findings


def _read_number(file: IO[bytes], size: int) -> int:
    content = file.read(size)
    if len(content) < size:
        raise _DamagedSdb("it ends early")
    return int.from_bytes(content, "big")


def _read_schema(file: IO[bytes]) -> list:
    if file.read(len(MAGIC)) != MAGIC:
        raise _DamagedSdb(f"it does not start with {MAGIC.decode()}")
    length = _read_number(file, 8)
    if length > MAX_TEXT_BYTES:
        raise _DamagedSdb(f"its metadata claims {length} bytes, over the limit of {MAX_TEXT_BYTES}")
    try:
        return [dict(column) for column in json.loads(file.read(length).decode("utf-8"))["schema"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _DamagedSdb("its metadata is not JSON with a schema") from None


def _find_column(schema: list, content: str, mime_types: List[str]) -> Optional[int]:
    fits = (column.get("content") == content and column.get("mime-type") in mime_types for column in schema)
    return next((index for index, fit in enumerate(fits) if fit), None)


def _read_index(file: IO[bytes]) -> Tuple[List[int], int]:
    """The offsets of the records, and where the last one ends."""
    length = _read_number(file, 8)
    records_end = file.tell() + length
    count = _read_number(file, 8)
    if length < 8:
        raise _DamagedSdb("the program that wrote it did not finish")
    file.seek(0, io.SEEK_END)
    if records_end + 16 + 8 * count > file.tell():
        raise _DamagedSdb(f"it has {file.tell()} bytes of the {records_end + 16 + 8 * count} that its header promises")
    file.seek(records_end + 8)
    if _read_number(file, 8) != count:
        raise _DamagedSdb("its header and its index disagree on the number of samples")
    return np.frombuffer(file.read(8 * count), ">u8").tolist(), records_end


def _read_record(file: IO[bytes], offset: int, limit: int, speech: int, text: Optional[int]) -> Tuple[int, int, str]:
    """The position and size of a record's audio, and its transcript."""
    if offset + 4 > limit:
        raise _DamagedSdb("the index points outside the samples, or out of order")
    file.seek(offset)
    length = _read_number(file, 4)
    if length > MAX_RECORD_BYTES:
        raise _DamagedSdb(f"the record claims {length} bytes, over the limit of {MAX_RECORD_BYTES >> 20} MB")
    position, end = offset + 4, min(offset + 4 + length, limit)
    fields = []
    for _ in range(max(speech, text or 0) + 1):
        file.seek(position)
        size = _read_number(file, 4)
        fields.append((position + 4, size))
        position += 4 + size
        if position > end:
            raise _DamagedSdb("a field runs past the end of its record")
    if text is None:
        return (*fields[speech], "")
    if fields[text][1] > MAX_TEXT_BYTES:
        raise _DamagedSdb(f"the transcript is over the limit of {MAX_TEXT_BYTES >> 10} KB")
    file.seek(fields[text][0])
    try:
        return (*fields[speech], file.read(fields[text][1]).decode("utf-8"))
    except UnicodeDecodeError:
        raise _DamagedSdb("the transcript is not UTF-8") from None


def encode_audio(samples: np.ndarray, sample_rate: int, audio_type: str, bitrate: Optional[int] = None) -> bytes:
    """Mono samples as the bytes that `write_sdb` takes. `audio_type` is "wav" or "opus"."""
    return encode_opus(samples, sample_rate, bitrate) if audio_type == "opus" else wav_bytes(samples, sample_rate)


def write_sdb(path: str, samples: Iterable[Tuple[bytes, str]], audio_type: str, labelled: bool = True) -> None:
    """Write pairs of encoded audio and transcript. DeepSpeech expects the shortest first."""
    schema = [{"content": "speech", "mime-type": MIME_TYPES[audio_type]}]
    schema += [{"content": "transcript", "mime-type": "text/plain"}] if labelled else []
    with replacing(path) as file:
        if not is_remote(path):
            return _write(file, schema, samples, path)
        # The header is filled in last, and a remote file cannot be written out of order.
        with naming_full_disk(tempfile.gettempdir()), tempfile.TemporaryFile() as local_file:
            _write(local_file, schema, samples, path)
            local_file.seek(0)
            shutil.copyfileobj(local_file, file)


def _write(file: IO[bytes], schema: list, samples: Iterable[Tuple[bytes, str]], path: str) -> None:
    metadata = json.dumps({"schema": schema}).encode("utf-8")
    file.write(MAGIC + struct.pack(">Q", len(metadata)) + metadata)
    header_position = file.tell()
    file.write(bytes(16))
    offsets: List[int] = []
    for audio, transcript in samples:
        fields = (audio, transcript.encode("utf-8"))[: len(schema)]
        record = b"".join(struct.pack(">I", len(field)) + field for field in fields)
        if len(record) > MAX_RECORD_BYTES or any(len(field) > MAX_TEXT_BYTES for field in fields[1:]):
            raise UserError(
                f"Sample {len(offsets)} is too large for {path}: a record holds {MAX_RECORD_BYTES >> 20} MB, "
                f"and a transcript {MAX_TEXT_BYTES >> 10} KB. Cut it into pieces."
            )
        offsets.append(file.tell())
        file.write(struct.pack(">I", len(record)) + record)
    records_length = file.tell() - header_position - 8
    file.write(struct.pack(">QQ", 8 + 8 * len(offsets), len(offsets)) + np.array(offsets, ">u8").tobytes())
    file.seek(header_position)
    file.write(struct.pack(">QQ", records_length, len(offsets)))
