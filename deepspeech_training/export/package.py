"""Making the wheel of `--export_format package` from a model, and proving it against the checkpoint."""

import logging
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Dict, List, Union

import numpy as np
import onnx

from deepspeech_training.backends.onnx_replay import biased_matrices, has_wide_lstm, with_narrow_recurrence
from deepspeech_training.export.card import card_text
from deepspeech_training.export.package_name import package_name
from deepspeech_training.export.settings import PACKAGE, ExportSettings
from deepspeech_training.export.source import Source, is_on_encoder, onnx_network
from deepspeech_training.export.verify import Mismatch, Reference
from deepspeech_training.export.wheel import write_wheel
from deepspeech_training.io.storage import naming_full_disk, writing
from deepspeech_training.runtime.package import packaged

log = logging.getLogger(__name__)

_TRIAL = Path(__file__).with_name("package_trial.py")
_MARK_VALUES = 32


def _marks(graph: onnx.GraphProto) -> List[List[str]]:
    """For each layer, runs of floats of which one is in every export of it, so that a package need not parse the file.

    One layer would not tell the checkpoint, since fine-tuning may freeze any. A float export stores a bias as it is.
    An 8-bit one stores the largest weight of each column, or of each row in the first layer.
    """
    marks: List[List[str]] = []
    for matrix, bias in biased_matrices(graph):
        starts = (run[:_MARK_VALUES].astype("<f4") for run in (np.abs(matrix).max(axis=0 if marks else 1), bias))
        marks.append([start.tobytes().hex() for start in starts if len(set(start)) > 1])  # not an untrained bias
    return marks or [[]]  # A file that takes samples shows no layers, and then no export stands for it.


def write_package(source: Source, settings: ExportSettings, path: str) -> bool:
    """Returns whether it has put any weights into 8 bits."""
    name = package_name(settings.card)
    network = onnx_network(source, settings)
    marks = [[]] if is_on_encoder(source) else _marks(network.graph)
    contents = packaged.Contents(*name, bool(settings.scorer_path), dict(settings.decoding), marks)
    narrows = settings.quantize and has_wide_lstm(network.graph)
    data: Dict[str, Union[bytes, Path]] = {
        packaged.CONTENTS: contents.to_json(),
        packaged.MODEL: (with_narrow_recurrence(network) if narrows else network).SerializeToString(),
    }
    if settings.scorer_path:
        data[packaged.SCORER] = Path(settings.scorer_path)
    with writing(path) as file:
        write_wheel(file, name, settings.card, card_text(settings.card, [PACKAGE]), data)
    return narrows


def try_package(reference: Reference, settings: ExportSettings, path: str, tolerance: float) -> float:
    """How far the wheel is from the checkpoint, once it is imported with no trainer at hand. Raises Mismatch."""
    module = package_name(settings.card).module
    log.info("Trying %s in a process of its own, which compiles its search.", os.path.basename(path))
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        site, clip, results = (os.path.abspath(os.path.join(folder, name)) for name in ("site", "in.npy", "out.npz"))
        with naming_full_disk(path), zipfile.ZipFile(path) as archive:
            archive.extractall(site)
            np.save(clip, reference.samples)
        of_file = reference.compare(os.path.join(site, module, packaged.DATA, packaged.MODEL), tolerance)
        # The code runs on one short clip and is thrown away, so it is not worth optimising.
        environment = {**os.environ, "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": os.path.join(site, ".cache")}
        command = [sys.executable, "-B", str(_TRIAL), site, module, clip, results]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
        if trial.returncode:
            last_lines = trial.stderr.decode("utf-8", "replace").strip().splitlines()[-1:]
            raise Mismatch(f"it does not run ({''.join(last_lines) or f'exit status {trial.returncode}'})")
        with np.load(results) as found:
            if found["has_scorer"] != bool(settings.scorer_path):
                raise Mismatch("it does not decode with its scorer")
            of_package = reference.moved(found["probabilities"])
    if not of_package <= tolerance:
        raise Mismatch(f"its outputs differ by {of_package:.2g}, where {tolerance:g} is allowed")
    return max(of_file, float(of_package))
