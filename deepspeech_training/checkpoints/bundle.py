"""TensorFlow's checkpoint files, read without its slow import, and written for less of the CPU than it takes."""

import re
from pathlib import Path
from typing import Dict, Sequence, Tuple

import google_crc32c
import numpy as np

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.bundle_index import (
    StoredTensor,
    index_content,
    masked,
    read_index,
    stored_checksum,
)
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import writing
from deepspeech_training.io.uncached import UncachedFile
from deepspeech_training.network import Arrays
from deepspeech_training.runtime.files import read_head, refuse_other_kind

_ONLY_FOR_TRAINING = re.compile(r"/(Adam|Adam_1|Unaveraged)$")
_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 10: "?", 19: "<f2"}  # by TensorFlow's numbers
_DTYPE_NUMBERS = {np.dtype(dtype): number for number, dtype in _DTYPES.items()}
_PIECE_BYTES = 256 << 10  # stays in the processor's cache, from its copy to its checksum and on


def _read_tensor(shards: Sequence[Path], key: str, stored: StoredTensor) -> np.ndarray:
    files = [path for path in shards if f".data-{stored.shard:05}-of-" in path.name]
    if not files or files[0].stat().st_size < stored.offset + stored.size:
        raise ValueError(f"its data ends before {key}")
    content = np.fromfile(files[0], np.uint8, stored.size, offset=stored.offset)
    if stored_checksum(content) != stored.checksum:
        raise ValueError(f"{key} does not match its checksum")
    return content.view(_DTYPES[stored.dtype]).reshape(stored.shape)


def _refuse_other_kind(local_path: Path, shown: str) -> None:
    try:
        refuse_other_kind(read_head(str(local_path)), shown, "a part of a checkpoint")
    except UserError as error:
        raise DamagedCheckpoint(str(error)) from None  # An earlier checkpoint may have been fetched whole.


def read_bundle(folder: Folder, name: str, with_optimizer: bool = True) -> Tuple[Arrays, Dict[str, Tuple[int, ...]]]:
    """The variables, each verified against its checksum, and the shapes of all, read or not."""
    shown = folder.show(name)
    present = folder.names()
    shards = [file for file in present if file.startswith(f"{name}.data-")]
    if not shards or name + names.INDEX not in present:
        missing = name + (names.INDEX if shards else names.DATA)
        raise DamagedCheckpoint(f"The checkpoint {shown} is incomplete: {missing} is missing.")
    with folder.local_files([name + names.INDEX, *shards]) as local:
        try:
            index = read_index(Path(local, name + names.INDEX).read_bytes())
            shapes = {key: stored.shape for key, stored in index.items()}
            if "layer_1/weights" not in shapes and name + names.SIDECAR not in present:
                examples = ", ".join(sorted(shapes)[:3])
                raise UserError(
                    f"{shown} is a TensorFlow checkpoint, but not one of DeepSpeech 0.5 or later: "
                    f"it has no layer_1/weights. Its variables begin: {examples}."
                )
            wanted = [key for key in shapes if with_optimizer or not _ONLY_FOR_TRAINING.search(key)]
            paths = [Path(local, shard) for shard in shards]
            return {key: _read_tensor(paths, key, index[key]) for key in wanted if index[key].dtype in _DTYPES}, shapes
        except ValueError as error:
            for file in (name + names.INDEX, *shards):
                _refuse_other_kind(Path(local, file), folder.show(file))
            raise DamagedCheckpoint(
                f"The checkpoint {shown} is torn or corrupt, as after a copy or download that was cut short ({error})."
            ) from error


def write_bundle(prefix: str, variables: Arrays, empties: bool = False) -> None:
    """Another thread may put a copy in a variable's place meanwhile, so none is held for longer than one piece.

    With `empties`, each is let go of once it is written.
    """
    index = {}
    offset = 0
    with UncachedFile(prefix + names.DATA) as data:
        for name in list(variables):
            size = variables[name].nbytes
            checksum = 0
            for start in range(0, size, _PIECE_BYTES):
                piece = variables[name].reshape(-1).view(np.uint8)[start : start + _PIECE_BYTES].copy()
                checksum = google_crc32c.extend(checksum, piece)
                data.write(piece)
            dtype = _DTYPE_NUMBERS[variables[name].dtype]
            index[name] = StoredTensor(dtype, variables[name].shape, 0, offset, size, masked(checksum))
            offset += size
            if empties:
                del variables[name]
    with writing(prefix + names.INDEX) as file:
        file.write(index_content(index))
