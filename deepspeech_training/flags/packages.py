"""`--model X.whl`: a package stands for its model, its scorer and its settings, under the flags that are given."""

import atexit
import os
import shutil
import tempfile
from typing import Any, Collection, Dict

from deepspeech_training.errors import UserError
from deepspeech_training.export.wheel import is_wheel, unpack_data


def expand_package(given: Dict[str, Any], own_flags: Collection[str]) -> None:
    """Its files last as long as the process, since a scorer is memory-mapped."""
    flag = "model" if given.get("model") else "checkpoint_dir"
    path = given.get(flag, "")
    if not is_wheel(path) or os.path.isdir(path):
        return
    if "beam_width" not in own_flags or given.get("train_files") or given.get("export_dir"):
        raise UserError(f"{path} is an export already, and cannot be trained or exported. Give its checkpoint.")
    if given.get("write_scorer") and not given.get("scorer_path"):
        raise UserError(f"--write_scorer cannot change {path}. Give --scorer_path too, and then export again.")
    folder = tempfile.mkdtemp(prefix="package-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    inner = os.path.join(folder, os.path.basename(path))  # so that messages tell where the files came from
    os.mkdir(inner)
    package = unpack_data(path, inner)
    given[flag] = package.model
    own = {**package.contents.decoding, "scorer_path": package.scorer}
    for name in ["beam_width"] if "scorer_path" in given else own:
        if name in own and name in own_flags:
            given.setdefault(name, own[name])
