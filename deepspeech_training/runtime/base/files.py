"""Reading local and remote (`gs://`, `hdfs://`) files, and telling their kinds. No path is taken for a pattern."""

import io
import os
import posixpath
import re
import shlex
import stat
from typing import IO, Any, NamedTuple, Optional, Sequence, Tuple

from .errors import UserError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_WEB_SCHEMES = ("http", "https", "ftp")
_DRIVERS = {"gs": "gcsfs", "gcs": "gcsfs", "hdfs": "pyarrow", "s3": "s3fs"}
HEAD_BYTES = 512  # Enough of a file's start to tell its kind.


class FileKind(NamedTuple):
    """A kind of file that is often given in place of another, and what to do about it."""

    signature: bytes
    name: str
    advice: str


# No text that a person would write starts as one of these does.
LFS_POINTER = FileKind(rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`.")
TAR = FileKind(rb".{257}ustar(\0|  \0)", "a tar archive", "Unpack it first.")
PARQUET = FileKind(
    rb"PAR1\x15", "a Parquet file", "Import its audio with `deepspeech-training import table`, or save its text."
)
COMPRESSED = FileKind(rb"\x1f\x8b|BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd", "a compressed file", "Unpack it first.")
ZIP = FileKind(
    rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a spreadsheet or a zip archive", 'Save it as "CSV UTF-8", or unpack it.'
)
# The formats that FFmpeg reads for us, by its names for them. Bare AAC is not here: samples can start as it does.
MEDIA_SIGNATURES = {
    "mov": rb"\0...(?:ftyp|moov|wide|free)",  # with MP4, M4A and 3GP
    "matroska": rb"\x1aE\xdf\xa3",  # with WebM
    "asf": rb"0&\xb2u\x8ef\xcf\x11",  # WMA and WMV
    "amr": rb"#!AMR(?:-WB)?\n",
    "avi": rb"RIFF.{4}AVI ",
    "wv": rb"wvpk...\0",
}
AUDIO = FileKind(
    b"|".join([rb"RIFF.{4}WAVE|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]|NIST_1A\n", *MEDIA_SIGNATURES.values()]),
    "audio",
    "Check the path. To use it as data, list it in a manifest with its transcript.",
)


def is_remote(path: str) -> bool:
    """Whether the path starts with a scheme, such as `gs://`."""
    return _SCHEME.match(path) is not None


def join(folder: str, name: str) -> str:
    """A local path gets the system's separator, so that one file has one spelling."""
    return posixpath.join(folder, name) if is_remote(folder) else os.path.join(folder, name)


def shell_quote(word: str) -> str:
    """For a command that the user is told to run. The shells of Windows share only double quotes."""
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:/\\=+-]+", word) else f'"{word}"'


def filesystem(path: str) -> Tuple[Any, str]:
    """The fsspec file system that holds `path`, and the path within it."""
    match = _SCHEME.match(path)
    scheme = match.group(1) if match else ""
    if scheme.lower() in _WEB_SCHEMES:
        raise UserError(f"{path} is a web address. Download it and give the local path.")
    try:
        import fsspec
    except ImportError:  # A package does without it.
        raise UserError(f"Cannot use {path} without fsspec. Copy it to a local disk, or: pip install fsspec") from None
    if not match:
        return fsspec.filesystem("file"), os.path.abspath(path)
    try:
        system, inner_path = fsspec.core.url_to_fs(path)
    except (ImportError, ValueError) as error:
        advice = f"Install its driver: pip install {_DRIVERS[scheme]}" if scheme in _DRIVERS else "Check its spelling."
        raise UserError(f"Cannot use {scheme}:// in {path} ({error}). {advice}") from None
    # Some drivers, HDFS's among them, drop what would be a web address's query or fragment.
    tail = re.search(r"[?#].*", path)
    if tail and tail[0][0] not in inner_path:
        inner_path += tail[0].rstrip("/")
    return system, inner_path


def open_file(path: str, mode: str = "rb", buffer_size: int = 0) -> IO[Any]:
    """Open a local or remote file. Text is UTF-8; a `buffer_size` of 0 leaves the choice to the file system."""
    encoding = None if "b" in mode else "utf-8-sig" if "r" in mode else "utf-8"
    if not is_remote(path):
        return open(path, mode, buffering=buffer_size if buffer_size > 1 else -1, encoding=encoding)
    system, inner_path = filesystem(path)
    options = {"encoding": encoding} if encoding else {}
    file: IO[Any] = system.open(inner_path, mode, block_size=buffer_size or None, **options)
    return file


def read_range(path: str, position: int, size: int) -> bytes:
    """Up to `size` bytes from `position`, with no reading ahead."""
    if is_remote(path):
        system, inner_path = filesystem(path)
        return bytes(system.cat_file(inner_path, start=position, end=position + size))
    with open(path, "rb") as file:
        file.seek(position)
        return file.read(size)


def read_head(path: str) -> bytes:
    """Enough of a file's start to tell its kind."""
    return read_range(path, 0, HEAD_BYTES)


def is_folder(path: str) -> bool:
    if not is_remote(path):
        return os.path.isdir(path)
    system, inner_path = filesystem(path)
    return bool(system.isdir(inner_path))


def is_file(path: str) -> bool:
    system, inner_path = filesystem(path)
    return bool(system.isfile(inner_path))


def exists(path: str) -> bool:
    if not is_remote(path):
        return os.path.exists(path)
    system, inner_path = filesystem(path)
    return bool(system.exists(inner_path))


def file_size(path: str) -> int:
    if not is_remote(path):
        return os.path.getsize(path)
    system, inner_path = filesystem(path)
    return int(system.size(inner_path))


def file_stamp(path: str) -> str:
    """A text that changes when the file does. Raises OSError unless `path` is a regular file."""
    if is_remote(path):
        system, inner_path = filesystem(path)
        return str(system.ukey(inner_path))
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "Not a regular file", path)
    # The change time gives away a replacement that kept the size and the modification time, as `cp -p` can.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def file_kind(head: bytes) -> Optional[FileKind]:
    """The kind of a file that starts with these bytes, of which `HEAD_BYTES` are enough, if it is a known one."""
    kinds = (LFS_POINTER, TAR, PARQUET, COMPRESSED, ZIP, AUDIO)
    return next((kind for kind in kinds if re.match(kind.signature, head, re.DOTALL)), None)


def other_kind(head: bytes, path: str, wanted: str, fitting: Sequence[FileKind] = ()) -> str:
    """A message that names the file's kind, if that is known and not `fitting`. `wanted` is such as "a scorer"."""
    kind = file_kind(head)
    return f"{path} is {kind.name}, not {wanted}. {kind.advice}" if kind and kind not in fitting else ""


def refuse_other_kind(head: bytes, path: str, wanted: str) -> None:
    message = other_kind(head, path, wanted)
    if message:
        raise UserError(message)


def read_file(path: str, wanted: str, max_bytes: int) -> bytes:
    """The content of a user's file. Raises UserError if it is unreadable, too large, or of a known other kind."""
    try:
        with open_file(path) as file:
            blocks = [file.read(HEAD_BYTES)]
            refuse_other_kind(blocks[0], path, wanted)
            while blocks[-1]:
                if sum(map(len, blocks)) > max_bytes:
                    raise UserError(f"{path} is over {max_bytes >> 20} MB, too large to be read as {wanted}.")
                blocks.append(file.read(1 << 20))
    except OSError as error:
        raise UserError(f"Cannot read {path} as {wanted}: {error.strerror or 'there is no such file'}.") from None
    return b"".join(blocks)


def read_text(path: str, wanted: str = "UTF-8 text", max_bytes: int = 1 << 31) -> str:
    return decode_text(read_file(path, wanted, max_bytes), path)


def decode_text(content: bytes, path: str) -> str:
    """The text of a UTF-8 file, with every line ended by a line feed alone."""
    refuse_other_kind(content, path, "UTF-8 text")
    advice = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line} is not UTF-8 text. {advice}") from None
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: it has zero bytes, as UTF-16 does. {advice}")
    return text
