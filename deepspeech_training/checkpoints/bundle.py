"""TensorFlow's checkpoint files, read without its slow import.

The writer is ours too. TensorFlow's SaveV2 takes over three times the CPU, and holds every variable until it ends, so
the next step of training would have to copy them all.

The .index file is an uncompressed LevelDB table from each variable's name to a protocol buffer, which says where in
the .data files its bytes are.
"""

import io
import re
import struct
from pathlib import Path
from typing import BinaryIO, Dict, Iterator, Mapping, NamedTuple, Sequence, Tuple, Union

import google_crc32c
import numpy as np
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import writing
from deepspeech_training.io.uncached import UncachedFile
from deepspeech_training.operations import Arrays
from deepspeech_training.runtime.base.files import other_kind, read_head

_FOOTER_BYTES = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_TRAILER = struct.Struct("<BI")  # after each block: its compression, and a checksum of the block and that
_VARINT, _BYTES, _FOUR_BYTES = 0, 2, 5  # protocol buffers' wire types
_HEADER = b"\x08\x01\x1a\x02\x08\x01"  # a BundleHeaderProto: one shard, little-endian, version 1
_DTYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM = range(1, 7)  # the fields of TensorFlow's BundleEntryProto

_ONLY_FOR_TRAINING = re.compile(r"/(Adam|Adam_1|Unaveraged)$")
_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 10: "?", 19: "<f2"}  # by TensorFlow's numbers
_DTYPE_NUMBERS = {np.dtype(dtype): number for number, dtype in _DTYPES.items()}
_PIECE_BYTES = 256 << 10  # stays in the processor's cache, from its copy to its checksum and on


class StoredTensor(NamedTuple):
    """A variable's type and shape, and where its bytes are."""

    dtype: int  # in TensorFlow's numbering
    shape: Tuple[int, ...]
    shard: int
    offset: int
    size: int
    checksum: int


def masked(checksum: int) -> int:
    """A CRC-32C, rotated and offset as it is in a file."""
    return (checksum >> 15 | checksum << 17) + 0xA282EAD8 & 0xFFFFFFFF


def stored_checksum(content: Union[bytes, np.ndarray]) -> int:
    return masked(google_crc32c.value(content))


def _varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = stream.read(1)
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value


def _block_entries(table: bytes, handle: BinaryIO) -> Iterator[Tuple[bytes, bytes]]:
    """The keys and values of the block whose offset and size come next in `handle`."""
    start = _varint(handle)
    stop = start + _varint(handle)
    if len(table) < stop + _TRAILER.size:
        raise ValueError("its index is cut short")
    if _TRAILER.unpack_from(table, stop) != (0, stored_checksum(table[start : stop + 1])):
        raise ValueError("its index does not match its checksum")
    (restarts,) = struct.unpack_from("<I", table, stop - 4)  # offsets for a binary search, which end the block
    entries, key = io.BytesIO(table[start : stop - 4 - 4 * restarts]), b""
    while entries.tell() < len(entries.getvalue()):
        shared, unshared, value_size = (_varint(entries) for _ in range(3))
        key = key[:shared] + entries.read(unshared)
        yield key, entries.read(value_size)


def _stored_tensor(message: bytes) -> StoredTensor:
    stream, numbers, shape = io.BytesIO(message), dict.fromkeys(range(_CHECKSUM + 1), 0), TensorShapeProto()
    while stream.tell() < len(message):
        field, wire_type = divmod(_varint(stream), 8)
        if wire_type == _BYTES:
            content = stream.read(_varint(stream))
            shape = TensorShapeProto.FromString(content) if field == _SHAPE else shape
        else:
            numbers[field] = _varint(stream) if wire_type == _VARINT else int.from_bytes(stream.read(4), "little")
    sizes = tuple(dimension.size for dimension in shape.dim)
    return StoredTensor(numbers[_DTYPE], sizes, *(numbers[field] for field in (_SHARD, _OFFSET, _SIZE, _CHECKSUM)))


def read_index(table: bytes) -> Dict[str, StoredTensor]:
    """Raises ValueError if it is damaged."""
    if not table.endswith(_MAGIC):
        raise ValueError("its index does not end as one")
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _varint(footer), _varint(footer)  # the place of a block that a checkpoint leaves empty
    return {
        key.decode("utf-8", "replace"): _stored_tensor(message)
        for _, handle in _block_entries(table, footer)
        for key, message in _block_entries(table, io.BytesIO(handle))
        if key[:1] not in (b"", b"\0")  # the header, and slices of a partitioned variable
    }


def _varints(*values: int) -> bytes:
    encoded = bytearray()
    for value in values:
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _message(stored: StoredTensor) -> bytes:
    shape = TensorShapeProto(dim=[TensorShapeProto.Dim(size=size) for size in stored.shape]).SerializeToString()
    message = _varints(_DTYPE << 3, stored.dtype, _SHAPE << 3 | _BYTES, len(shape)) + shape
    message += _varints(_OFFSET << 3, stored.offset, _SIZE << 3, stored.size)
    return message + _varints(_CHECKSUM << 3 | _FOUR_BYTES) + struct.pack("<I", stored.checksum)


def index_content(tensors: Mapping[str, StoredTensor]) -> bytes:
    """The inverse of `read_index`, for one shard. All the entries go in one block, each with its whole key."""
    table = bytearray()

    def add_block(entries: Mapping[bytes, bytes]) -> bytes:
        """Gives its offset and size."""
        content = b""
        starts = []
        for key, value in sorted(entries.items()):
            starts.append(len(content))
            content += _varints(0, len(key), len(value)) + key + value
        starts = starts or [0]
        content += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
        handle = _varints(len(table), len(content))
        table.extend(content + _TRAILER.pack(0, stored_checksum(content + b"\0")))
        return handle

    entries = {b"": _HEADER, **{name.encode("utf-8"): _message(stored) for name, stored in tensors.items()}}
    by_last_key = {max(entries): add_block(entries)}
    footer = add_block({}) + add_block(by_last_key)
    return bytes(table) + footer.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC


def _read_tensor(shards: Sequence[Path], key: str, stored: StoredTensor) -> np.ndarray:
    files = [path for path in shards if f".data-{stored.shard:05}-of-" in path.name]
    if not files or files[0].stat().st_size < stored.offset + stored.size:
        raise ValueError(f"its data ends before {key}")
    content = np.fromfile(files[0], np.uint8, stored.size, offset=stored.offset)
    if stored_checksum(content) != stored.checksum:
        raise ValueError(f"{key} does not match its checksum")
    return content.view(_DTYPES[stored.dtype]).reshape(stored.shape)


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
                wrong_file = other_kind(read_head(str(Path(local, file))), folder.show(file), "a part of a checkpoint")
                if wrong_file:
                    raise DamagedCheckpoint(wrong_file) from error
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
