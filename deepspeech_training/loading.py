"""Opening a checkpoint or an export by its path."""

import logging
import os
from dataclasses import dataclass
from typing import Optional, Union

import numpy as np

from deepspeech_training.backends.compute import Compute, ComputeSettings, announce_kernel, choose_compute
from deepspeech_training.backends.exports import MeasurableExport, is_export, open_export
from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.devices.probe import ask_driver, find_processor, machine_facts
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import digest
from deepspeech_training.runtime.base.settings import DECODE, EXPORT, Settings, setting
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.runtime.recognizer import Recognizer, recognizer_for
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.spec import ModelRequest, TrainedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSource(Settings):
    """A trained model, and what to run it on."""

    path: str  # a checkpoint's folder, prefix or archive, or an exported file
    which: str = setting(
        "auto",
        "what is tested and exported",
        flag="load_evaluate",
        needs=f"{DECODE}|{EXPORT}",
        choices=("auto", "best", "last"),
        group="Checkpoints and fine-tuning",
    )
    request: ModelRequest = ModelRequest()
    compute: ComputeSettings = ComputeSettings()

    @property
    def name(self) -> str:
        """For saying which model wrote a text."""
        return "/".join(os.fspath(self.path).rstrip("/").split("/")[-2:])


def needs_tensorflow(settings: ComputeSettings) -> bool:
    """The rule for what runs a checkpoint. The native backend does, unless there is a card or a flag asks for one, for
    one of TensorFlow's LSTM kernels, or for its placement of ops.
    """
    is_asked_for = settings.lstm_kernel != "auto" or settings.require_gpu or settings.log_placement
    return is_asked_for or ask_driver(machine_facts()).has_card


def open_network(source: ModelSource) -> MeasurableModel:
    """Load the model and say which device runs it."""
    if is_export(source.path):
        _check_for_export(source)
        return open_exported_model(source.path)
    if needs_tensorflow(source.compute):
        compute = choose_compute(source.compute)
        return network_on(_load_checkpoint(source), compute)
    processor = find_processor()
    log.info("Device: CPU (%s, %d core%s)", processor.model, processor.cores, "s" * (processor.cores > 1))
    return _native(_load_checkpoint(source), source.compute)


def network_on(model: TrainedModel, compute: Compute) -> MeasurableModel:
    """For a device that is chosen already. A test after training gives the very figures of one on its own."""
    if not (needs_tensorflow(compute.settings) and model.spec.features.are_mfccs):
        return _native(model, compute.settings)
    # Not at the top: `choose_compute` must be first to import TensorFlow, so that it can explain a broken one.
    from deepspeech_training.backends.tensorflow.model import TensorFlowModel

    announce_kernel(compute.kernel, model.spec.geometry)
    return TensorFlowModel(model, compute)


def _native(model: TrainedModel, settings: ComputeSettings) -> MeasurableModel:
    from deepspeech_training.backends.native.model import NativeModel  # numba takes half a second to import

    announce_kernel("cpu", model.spec.geometry)
    return NativeModel(model, settings.intra_op_threads)


def _load_checkpoint(source: ModelSource) -> TrainedModel:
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


def open_exported_model(path: str) -> MeasurableExport:
    log.info("Device: CPU, as for every export")
    network = open_export(path)
    log.info("Model: %s", network.description)
    return network


def model_digest(network: AcousticModel) -> str:
    """Tells one model from another by its answer to a fixed input, whatever files it came from."""
    probe = np.random.RandomState(0).normal(size=(32, network.features.width)).astype(np.float32)
    return digest(network.alphabet.labels, network.features, network.probabilities([probe])[0].tobytes())


def open_recognizer(
    model: Union[str, "os.PathLike[str]", ModelSource],
    decoder: Optional[DecoderSettings] = None,
    cutting: Optional[CuttingSettings] = None,
) -> Recognizer:
    """A recogniser for a checkpoint, or for an export of any format."""
    source = model if isinstance(model, ModelSource) else ModelSource(os.fspath(model))
    return recognizer_for(open_network(source), decoder, cutting)
