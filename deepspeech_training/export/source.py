"""What is exported: a checkpoint's model, or a .onnx that was exported before. Either gives an ONNX graph."""

import json
from typing import NamedTuple, Optional, Union

import onnx

from deepspeech_training.backends.exports import open_export
from deepspeech_training.backends.onnx import onnx_model
from deepspeech_training.backends.onnx_encoder import onnx_encoder_model
from deepspeech_training.errors import UserError
from deepspeech_training.export.settings import AUDIO_FORMATS, PACKAGE, ExportSettings
from deepspeech_training.runtime.base.files import open_file
from deepspeech_training.runtime.exports import Metadata, export_format
from deepspeech_training.spec import TrainedModel


class OnnxFile(NamedTuple):
    """An export of which other forms can be made."""

    path: str
    metadata: Metadata
    stride: int


Source = Union[TrainedModel, OnnxFile]


def open_onnx_file(path: str, settings: ExportSettings) -> OnnxFile:
    """Raises UserError unless it can be written in all the formats."""
    if export_format(path) != "onnx":
        raise UserError(f"{path} is an export already. To export again, give its checkpoint, or a .onnx.")
    with open_export(path) as export:
        is_final = export.engine.audio or export.engine.is_quantised or not export.features.are_mfccs
        possible = [PACKAGE] if is_final else [PACKAGE, *AUDIO_FORMATS, "onnx"]
        if not set(settings.formats) <= set(possible):
            raise UserError(
                f"From {path}, --export_format can be {' or '.join(possible)}. For any other, give its checkpoint."
            )
        return OnnxFile(path, export.engine.metadata, export.least_stride)


def stride_of(source: Source) -> int:
    return source.stride if isinstance(source, OnnxFile) else source.spec.geometry.stride


def is_on_encoder(source: Source) -> bool:
    return not (source.metadata if isinstance(source, OnnxFile) else source.spec).features.are_mfccs


def onnx_network(
    source: Source, settings: ExportSettings, batch_size: Optional[int] = 1, quantize_encoder: bool = True
) -> onnx.ModelProto:
    """A file keeps its batch size, and what it says of itself unless a setting says otherwise."""
    if isinstance(source, TrainedModel):
        metadata = source.spec.metadata(settings.beam_width, settings.card.language)
        if is_on_encoder(source):
            return onnx_encoder_model(source, metadata, quantize_encoder)
        return onnx_model(source, metadata, batch_size)
    with open_file(source.path) as file:
        network = onnx.load_model_from_string(file.read())
    beam_width = settings.beam_width if settings.beam_width != ExportSettings.beam_width else None
    given = {"beam_width": beam_width, "language": settings.card.language}
    for entry in network.metadata_props:
        if given.get(entry.key):
            entry.value = json.dumps(given[entry.key])
    return network
