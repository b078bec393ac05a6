"""A package as a wheel: what goes into it, what it asks pip for, and how it is read again. No TensorFlow.

The same files give the same bytes, since nothing in it tells the time or the machine.
"""

import base64
import hashlib
import io
import os
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO, Dict, Iterator, List, Mapping, NamedTuple, Union

import deepspeech_training
from deepspeech_training import runtime
from deepspeech_training.errors import UserError
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.package_name import PackageName
from deepspeech_training.io.storage import writing
from deepspeech_training.runtime.base.files import open_file
from deepspeech_training.runtime.package import packaged

PYTHONS = ">=3.9"
REQUIREMENTS = (
    # The compiled code uses numba's internals, so it is held to the releases that have been run, where there are any.
    'numba>=0.60,<0.69; python_version != "3.10" and python_version < "3.16"',
    'numba>=0.68; python_version >= "3.16"',
    'numba<0.63; sys_platform == "darwin" and platform_machine == "x86_64"',  # the last with wheels for an Intel Mac
    # These two limits keep an install under 400 MB. Up to Python 3.10, ONNX Runtime brings 50 MB of SymPy.
    'numba>=0.60,<0.62; python_version == "3.10"',
    'onnxruntime>=1.16,<1.29; python_version < "3.15"',
    'onnxruntime; python_version >= "3.15"',
    # The stock clients do not import beside NumPy 2, and an application may keep one while it moves over.
    'numpy>=1.22,<2; python_version < "3.10"',
    'numpy>=1.22; python_version >= "3.10"',
    "soundfile>=0.13",
    "soxr>=0.3.7",
)
EXTRAS = {
    "serve": ("aiohttp>=3.8.6", "wyoming>=1.6"),
    "microphone": ("sounddevice>=0.4.6",),
    "media": ("imageio-ffmpeg>=0.5.1",),
}

_RUNTIME = Path(runtime.__file__).parent
_LICENCE = "LICENSE.txt"
_CARD = "MODEL_CARD.md"
_EARLIEST_TIME = (1980, 1, 1, 0, 0, 0)  # that a zip can hold
_UNIX, _PLAIN_FILE = 3, 0o100644
_BLOCK_BYTES = 1 << 20

# Every package has this same code, so nothing that a user types can become code.
_INIT = b'''\
"""Speech to text. `Model` has the interface of DeepSpeech's client; `Recognizer` takes files and live speech."""

from .runtime import CuttingSettings, DecoderSettings, EndpointSettings, UserError
from .runtime.package import packaged
from .runtime.package.client import CandidateTranscript, Metadata, Model, Stream, TokenMetadata, version
from .runtime.package.packaged import Recognizer

__all__ = [
    "MODEL_PATH", "SCORER_PATH", "CandidateTranscript", "CuttingSettings", "DecoderSettings", "EndpointSettings",
    "Metadata", "Model", "Recognizer", "Stream", "TokenMetadata", "UserError", "load_recognizer", "version",
]

__version__ = packaged.read_contents().version
MODEL_PATH = packaged.model_path()
SCORER_PATH = packaged.scorer_path()
load_recognizer = Recognizer  # the name in the trainer's runtime
'''
_MAIN = b"""\
import sys

from .runtime.package.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
"""

_Source = Union[bytes, Path]


def _runtime_files() -> Iterator[Path]:
    for path in sorted(_RUNTIME.rglob("*")):
        parts = path.relative_to(_RUNTIME).parts
        is_debris = any(part == "__pycache__" or part.startswith(".") for part in parts) or path.name.endswith("~")
        if path.is_file() and not is_debris:
            yield path


def _one_line(text: str) -> str:
    """A line break would start another field, such as a requirement."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _metadata(name: PackageName, card: ModelCard) -> bytes:
    language = f" for {card.language}" if card.language else ""
    fields = [
        ("Metadata-Version", "2.1"),
        ("Name", name.module),
        ("Version", name.version),
        ("Summary", f"{card.model_name}: a speech recogniser{language}"),
        ("Author", card.author_id),
        ("License", f"{card.license or 'not stated'} (the model); MPL-2.0 (the code)"),
        ("Requires-Python", PYTHONS),
        ("Description-Content-Type", "text/markdown"),
        *(("Requires-Dist", requirement) for requirement in REQUIREMENTS),
        *(("Provides-Extra", extra) for extra in EXTRAS),
        *(("Requires-Dist", f'{requirement}; extra == "{extra}"') for extra in EXTRAS for requirement in EXTRAS[extra]),
    ]
    usage = [
        f"    python -m {name.module} FILE...    # or -, microphone or serve; see --help",
        "",
        f"    from {name.module} import Model",
        "    print(Model().stt(samples))    # mono int16, at Model().sampleRate()",
    ]
    lines = [*(f"{field}: {_one_line(value)}" for field, value in fields), "", *usage, "", card.description, ""]
    return "\n".join(lines).encode("utf-8", "replace")


def _add(archive: zipfile.ZipFile, name: str, source: _Source) -> str:
    """Returns its line of the RECORD."""
    entry = zipfile.ZipInfo(name, _EARLIEST_TIME)
    entry.create_system = _UNIX
    entry.external_attr = _PLAIN_FILE << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.file_size = len(source) if isinstance(source, bytes) else source.stat().st_size  # which may call for Zip64
    digest = hashlib.sha256()
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:  # noqa: SIM117
        with archive.open(entry, "w") as member:
            for block in iter(lambda: file.read(_BLOCK_BYTES), b""):
                digest.update(block)
                member.write(block)
    return f"{name},sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')},{entry.file_size}\n"


def write_wheel(
    file: IO[bytes], name: PackageName, card: ModelCard, card_text: str, data: Mapping[str, _Source]
) -> None:
    """`data` has the files that `runtime.package.packaged` reads, by their names."""
    generator = f"deepspeech_training {deepspeech_training.__version__}"
    package: Dict[str, _Source] = {
        "__init__.py": _INIT,
        "__main__.py": _MAIN,
        "py.typed": b"",
        _CARD: card_text.encode("utf-8", "replace"),
        **{f"{packaged.DATA}/{member}": source for member, source in data.items()},
        **{f"runtime/{path.relative_to(_RUNTIME).as_posix()}": path for path in _runtime_files()},
    }
    facts: Dict[str, _Source] = {
        _LICENCE: _RUNTIME / _LICENCE,
        "METADATA": _metadata(name, card),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: {generator}\nRoot-Is-Purelib: true\nTag: py3-none-any\n".encode(),
        "top_level.txt": f"{name.module}\n".encode(),
    }
    info = f"{name.stem}.dist-info"
    with zipfile.ZipFile(file, "w") as archive:
        lines = [_add(archive, f"{name.module}/{member}", package[member]) for member in sorted(package)]
        lines += [_add(archive, f"{info}/{member}", source) for member, source in facts.items()]
        _add(archive, f"{info}/RECORD", "".join([*lines, f"{info}/RECORD,,\n"]).encode())


class Unpacked(NamedTuple):
    """What a wheel says of itself, and where its model and its scorer are now."""

    contents: packaged.Contents
    model: str
    scorer: str  # empty if it has none


def is_wheel(path: str) -> bool:
    return path.lower().endswith(".whl")


def unpack_data(path: str, folder: str) -> Unpacked:
    """None of its code is run, and no path in it is followed."""
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            ending = f"/{packaged.DATA}/{packaged.CONTENTS}"
            listing = next((name for name in archive.namelist() if name.endswith(ending)), None)
            if listing is None:
                raise UserError(f"{path} is a wheel with no speech model in it. --export_format package makes one.")
            contents = packaged.Contents.from_json(archive.read(listing), f"{path}:{listing}")
            copies: List[str] = []
            for name in [packaged.MODEL, packaged.SCORER] if contents.has_scorer else [packaged.MODEL]:
                entry = archive.getinfo(listing[: -len(packaged.CONTENTS)] + name)
                if entry.file_size > shutil.disk_usage(folder).free:
                    raise UserError(f"There is no room to unpack {path} in {folder}. Set TMPDIR to a larger disk.")
                copies.append(os.path.join(folder, name))
                with archive.open(entry) as member, writing(copies[-1]) as copy:
                    shutil.copyfileobj(member, copy, _BLOCK_BYTES)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read the package {path}: {error.strerror or 'there is no such file'}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
        raise UserError(f"{path} is not a whole wheel ({error}). Download or export it again.") from None
    return Unpacked(contents, copies[0], "".join(copies[1:]))
