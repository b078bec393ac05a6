"""Text files with a key at the start of each line, as Kaldi, LibriSpeech and VoxForge have them."""

from pathlib import Path
from typing import Iterator, Tuple

from deepspeech_training.runtime.base.files import read_text


def keyed_lines(path: Path) -> Iterator[Tuple[str, str, str]]:
    """The origin, the first word and the rest of each line that is not blank."""
    for number, line in enumerate(read_text(str(path)).split("\n"), 1):
        if line.strip():
            key, *rest = line.split(None, 1)
            yield f"{path}:{number}", key, "".join(rest)
