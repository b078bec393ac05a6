"""Reading the small text files of a corpus."""

from pathlib import Path
from typing import Iterator, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.files import decode_text, read_head, refuse_other_kind


def read_text(path: Path, max_bytes: int = 1 << 31) -> str:
    if path.stat().st_size > max_bytes:
        refuse_other_kind(read_head(str(path)), str(path), "UTF-8 text")
        raise UserError(f"{path} is over {max_bytes >> 20} MB, the limit for a file of its kind.")
    return decode_text(path.read_bytes(), str(path))


def keyed_lines(path: Path) -> Iterator[Tuple[str, str, str]]:
    """The origin, the first word and the rest of each line that is not blank."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            key, *rest = line.split(None, 1)
            yield f"{path}:{number}", key, "".join(rest)
