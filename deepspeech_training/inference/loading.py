"""Opening a checkpoint or an export by its path."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from deepspeech_training.checkpoints.request import ModelRequest
from deepspeech_training.devices.cuda import ask_driver
from deepspeech_training.devices.machine import find_processor, machine_facts
from deepspeech_training.errors import UserError
from deepspeech_training.export.runner import is_export
from deepspeech_training.inference.exported_model import ExportedModel
from deepspeech_training.inference.network import Network
from deepspeech_training.model.compute import Compute, ComputeSettings, choose_compute

if TYPE_CHECKING:  # It imports numba, which takes half a second.
    from deepspeech_training.checkpoints.load import TrainedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSource:
    path: str  # a checkpoint's folder, prefix or archive, or an exported file
    which: str = "auto"  # or best, last
    request: ModelRequest = ModelRequest()
    compute: ComputeSettings = ComputeSettings()


def open_network(source: ModelSource) -> Network:
    """Load the model and say which device runs it."""
    if is_export(source.path):
        _check_for_export(source)
        return open_exported_model(source.path)
    if _is_plain_cpu(source.compute):
        processor = find_processor()
        log.info("Device: CPU (%s, %d core%s)", processor.model, processor.cores, "s" * (processor.cores > 1))
        log.info("LSTM kernel: cpu")
        from deepspeech_training.inference.cpu_model import CpuModel

        return CpuModel(_load_checkpoint(source))
    compute = choose_compute(source.compute)
    return network_on(_load_checkpoint(source), compute)


def network_on(model: "TrainedModel", compute: Compute) -> Network:
    """For a device that is chosen already. A test after training gives the very figures of one on its own."""
    # Not at the top: `choose_compute` must be first to import TensorFlow, so that it can explain a broken one.
    from deepspeech_training.inference.acoustic_model import AcousticModel
    from deepspeech_training.inference.cpu_model import CpuModel

    return CpuModel(model) if _is_plain_cpu(compute.settings) else AcousticModel(model, compute)


def _is_plain_cpu(settings: ComputeSettings) -> bool:
    """Whether there is no card, and no flag that only TensorFlow can obey."""
    settings = replace(settings, towers=0, mixed_precision=False)  # these are for training alone
    return settings == ComputeSettings() and not ask_driver(machine_facts()).has_card


def _load_checkpoint(source: ModelSource) -> "TrainedModel":
    from deepspeech_training.checkpoints.load import load_model

    model = load_model(source.path, source.which, source.request)
    log.info("Model: %s", model.spec)
    return model


def _check_for_export(source: ModelSource) -> None:
    if source.compute.require_gpu:
        raise UserError(
            f"--require_gpu is set, but {source.path} is an export, which runs on the CPU. Give its checkpoint."
        )
    if source != ModelSource(source.path, compute=ComputeSettings(towers=source.compute.towers)):
        log.warning("Flags for a checkpoint's shape, alphabet, choice or device have no effect on an export.")


def open_exported_model(path: str) -> ExportedModel:
    log.info("Device: CPU, as for every export")
    network = ExportedModel(path)
    log.info("Model: %s", network.description)
    return network
