"""The model that flags name, which may be a package, and the formats that they ask for."""

import atexit
import os
import shutil
import tempfile
from typing import Tuple

from deepspeech_training.backends.exports import is_export
from deepspeech_training.errors import UserError
from deepspeech_training.export.settings import PACKAGE, ExportSettings, format_names
from deepspeech_training.export.wheel import is_wheel, unpack_data
from deepspeech_training.flags.command import Command, by_name
from deepspeech_training.flags.values import Flags
from deepspeech_training.io.folder import Folder
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.base.settings import TRAIN


def export_formats(flags: Flags) -> Tuple[str, ...]:
    tflite = ("tflite",) if flags.export_tflite or flags.export_zip else ()
    return format_names(flags.export_format + tflite or (("onnx",) if flags.encoder else ExportSettings.formats))


def exports_a_package(flags: Flags) -> bool:
    return bool(flags.export_dir) and PACKAGE in export_formats(flags)


def resolve_model(flags: Flags, command: Command) -> None:
    """Make --checkpoint_dir name the model, wherever --model does."""
    _refuse_to_remove_the_model(flags)
    _expand_package(flags, command)
    model = flags.given.get("model")
    if model:
        for name in ("checkpoint_dir", "load_checkpoint_dir", "save_checkpoint_dir"):
            if getattr(flags, name) not in ("", model):
                raise UserError(f"--model and --{name} name two models. Leave one of them out.")
        flags.given["checkpoint_dir"] = model


def _refuse_to_remove_the_model(flags: Flags) -> None:
    path, folder = flags.given.get("model") or flags.given.get("checkpoint_dir"), flags.given.get("export_dir")
    if not (path and folder and flags.given.get("remove_export") and (is_wheel(path) or is_export(path))):
        return
    real = path if is_remote(path) else os.path.realpath(path)
    if Folder(os.path.dirname(real)).is_same(Folder(folder)):
        raise UserError(f"--remove_export could remove {path} itself. Leave it out, or give another --export_dir.")


def _expand_package(flags: Flags, command: Command) -> None:
    """A package stands for its model, its scorer and its settings, under the flags that are given.

    Its files last as long as the process, since a scorer is memory-mapped.
    """
    given, own_flags = flags.given, by_name(command.groups)
    flag = "model" if given.get("model") else "checkpoint_dir"
    path = given.get(flag, "")
    if not is_wheel(path) or os.path.isdir(path):
        return
    if given.get(TRAIN) or TRAIN in command.implied:
        raise UserError(f"{path} is an export, and cannot be trained. Give its checkpoint.")
    if given.get("write_scorer") and not given.get("scorer_path"):
        raise UserError(f"--write_scorer cannot change {path}. Give --scorer_path too, and then export again.")
    folder = tempfile.mkdtemp(prefix="package-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    inner = os.path.join(folder, os.path.basename(path))  # so that messages tell where the files came from
    os.mkdir(inner)
    package = unpack_data(path, inner)
    given[flag] = package.model
    own = {**package.contents.decoding, "scorer_path": package.scorer}
    if given.get("export_dir") and not given.get("test_files"):
        own = own if exports_a_package(flags) else {}
        own["export_beam_width"] = own.pop("beam_width", None)
    for name in ["beam_width", "export_beam_width"] if "scorer_path" in given else own:
        if own.get(name) is not None and name in own_flags:
            given.setdefault(name, own[name])
