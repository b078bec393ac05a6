"""Packages for tests. Their trial compiles the search anew, so most are written without it."""

from pathlib import Path
from typing import List, NamedTuple

import numpy as np

from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.package import write_package
from deepspeech_training.export.settings import ExportSettings


class Clips(NamedTuple):
    """The sentence that the trained models know, whole and then damaged, so that decoders have a choice."""

    manifest: Path
    paths: List[Path]
    samples: List[np.ndarray]


def write_unchecked(model, folder, **settings):
    settings = ExportSettings(
        str(folder), **{"formats": ("package",), "card": ModelCard(model_name="tiny"), **settings}
    )
    path = folder / settings.model_name("package")
    folder.mkdir(exist_ok=True)
    write_package(model, settings, str(path))
    return path
