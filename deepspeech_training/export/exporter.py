"""Writing a model in each format, proving each against the checkpoint, and only then moving them into place."""

import logging
import os
import zipfile
from dataclasses import replace
from typing import IO, Dict, List

import numpy as np

from deepspeech_training.backends.onnx_audio import onnx_audio_model
from deepspeech_training.errors import UserError
from deepspeech_training.export import package
from deepspeech_training.export.card import ModelCard, card_name, card_text
from deepspeech_training.export.clients import STOCK_CLIENTS, suits_stock_clients
from deepspeech_training.export.destination import ARCHIVE, Destination
from deepspeech_training.export.package_name import package_name, package_usage
from deepspeech_training.export.settings import AUDIO_FORMATS, PACKAGE, ExportSettings, file_ending
from deepspeech_training.export.source import OnnxFile, Source, is_on_encoder, onnx_network, open_onnx_file, stride_of
from deepspeech_training.export.verify import FLOAT_TOLERANCE, QUANTISED_TOLERANCE, Mismatch, Reference, client_traps
from deepspeech_training.io.storage import naming_full_disk, writing
from deepspeech_training.network import HEAD
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import is_folder, is_remote
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel

log = logging.getLogger(__name__)

_LARGEST_FILE = 2**31 - 2**24  # protobuf and flatbuffers both end at 2 GB; the rest is room for the graph
_LONGEST_NAME_BYTES = 230  # most file systems allow 255, and a file that is set aside gets a suffix


def _names(settings: ExportSettings) -> List[str]:
    """Of the files that go into the folder."""
    scorer = [os.path.basename(settings.scorer_path)] if settings.zip and settings.scorer_path else []
    return [*map(settings.model_name, settings.formats), card_name(settings.card), *scorer]


def _check_destination(settings: ExportSettings) -> None:
    destination, names = Destination(settings.directory), _names(settings)
    try:
        destination.folder.create()
        with destination.folder.staging():
            pass
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise UserError(f"Cannot write to --export_dir {settings.directory}: {reason}.") from error
    for name in names + [ARCHIVE] * settings.zip:
        path = destination.path(name)
        if len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
            raise UserError(f"The name {name} is too long for a file. Shorten the --export_ flag that it comes from.")
        if is_folder(path) or names.count(name) > 1:
            raise UserError(f"The export cannot write {path}: a folder, or the scorer, has that name. Rename it.")
    archive = destination.archive_path
    if settings.zip and not is_remote(archive) and not os.access(os.path.dirname(archive), os.W_OK):
        raise UserError(f"--export_zip cannot write {archive}. Give an --export_dir inside a folder of yours.")


def _check_size(spec: ModelSpec, settings: ExportSettings) -> None:
    for kind in settings.formats:
        size = spec.geometry.parameter_count * (1 if settings.is_quantised(kind) else 4)
        if size > _LARGEST_FILE:
            raise UserError(
                f"With {spec.geometry.n_hidden} units a .{file_ending(kind)} would take {size / 1e9:.1f} GB, and it "
                "can hold 2.1. Use a smaller --n_hidden; in 8 bits, a file holds twice the width."
            )


def check_for_encoder(features: FeatureSettings, settings: ExportSettings) -> None:
    streaming = [kind for kind in settings.formats if kind in STOCK_CLIENTS]
    if streaming:
        raise UserError(
            f"A .{streaming[0]} is for the stock clients, which cannot run a pretrained encoder. Give --export_format "
            "onnx or package.\nFor a small model that they run, let this one teach it: `label --model` on "
            "untranscribed recordings, and then `build` without --encoder."
        )
    size = len(features.encoder.graph) if isinstance(features, EncoderFeatures) else 0
    if "onnx_audio" in settings.formats and 4 * size > _LARGEST_FILE:
        raise UserError("In floats, this encoder would pass the 2.1 GB that a .onnx holds. Export it as onnx.")


def _check_steps(stride: int, settings: ExportSettings) -> None:
    if settings.n_steps % stride:
        raise UserError(
            f"--n_steps is {settings.n_steps}, and this network takes {stride} frames at a time. "
            f"Give a multiple of {stride}."
        )


def _check_scorer(alphabet: Alphabet, settings: ExportSettings) -> None:
    if settings.zip and settings.scorer_path:
        from deepspeech_training.runtime.decoding.scorer import check_alphabet, read_scorer

        scorer = read_scorer(settings.scorer_path)
        check_alphabet(scorer, alphabet)
        if not suits_stock_clients(scorer):
            log.warning(
                "The stock clients score characters only in bytes mode, so %s is for the built-in decoder alone. "
                "For them, train and build the scorer with --bytes_output_mode.",
                settings.scorer_path,
            )
    if PACKAGE in settings.formats and settings.scorer_path:
        make_decoder(alphabet, settings.package_decoder)


def check_export(spec: ModelSpec, settings: ExportSettings) -> None:
    """Find what would spoil the export. It needs no weights, so it can come before training."""
    if spec.geometry.network == HEAD:
        check_for_encoder(spec.features, settings)
    _check_size(spec, settings)
    _check_steps(spec.geometry.stride, settings)
    _check_scorer(spec.alphabet, settings)
    _check_destination(settings)
    for trap in client_traps(spec.features, settings):
        log.warning("%s", trap)


def _write_for_clients(
    model: TrainedModel, settings: ExportSettings, kind: str, file: IO[bytes], quantize: bool
) -> None:
    from deepspeech_training.backends.tensorflow.client_graph import client_graph  # These import TensorFlow.
    from deepspeech_training.backends.tensorflow.graph_files import write_pbmm
    from deepspeech_training.backends.tflite.graph import tflite_model

    metadata = model.spec.metadata(settings.beam_width, settings.card.language)
    if kind == "pb":
        file.write(client_graph(model, metadata, settings.fixed_batch, settings.n_steps).SerializeToString())
    elif kind == "pbmm":
        write_pbmm(client_graph(model, metadata, settings.fixed_batch, settings.n_steps), file)
    else:
        file.write(tflite_model(model, metadata, settings.fixed_batch or 1, settings.n_steps, quantize))


def _write(source: Source, settings: ExportSettings, kind: str, path: str, quantize: bool) -> None:
    with writing(path) as file:
        if is_on_encoder(source):
            file.write(onnx_network(source, settings, quantize_encoder=quantize).SerializeToString())
        elif kind == "onnx":
            file.write(onnx_network(source, settings, settings.fixed_batch).SerializeToString())
        elif kind in AUDIO_FORMATS:
            file.write(
                onnx_audio_model(onnx_network(source, settings), stride_of(source), quantize).SerializeToString()
            )
        else:
            assert isinstance(source, TrainedModel)
            _write_for_clients(source, settings, kind, file, quantize)


def _tolerance(quantize: bool) -> float:
    return QUANTISED_TOLERANCE if quantize else FLOAT_TOLERANCE


def _write_checked(reference: Reference, settings: ExportSettings, kind: str, path: str, quantize: bool) -> None:
    name, source = settings.model_name(kind), reference.source
    origin = "the .onnx" if isinstance(source, OnnxFile) else "the checkpoint"
    try:
        if kind == PACKAGE:
            quantize = package.write_package(source, settings, path)
            difference = package.try_package(reference, settings, path, _tolerance(quantize))
        else:
            _write(source, settings, kind, path, quantize)
            difference = reference.compare(path, _tolerance(quantize))
    except Mismatch as mismatch:
        if not quantize:
            raise UserError(
                f"{name} does not match {origin}: {mismatch}. Nothing was exported, and {origin} is "
                "intact. Try another --export_format, and please report this."
            ) from None
        log.warning("In 8 bits, %s does not match %s: %s. It falls back to float.", name, origin, mismatch)
        return _write_checked(reference, replace(settings, quantize=False), kind, path, quantize=False)
    size = f"{os.path.getsize(path) / 1e6:.1f} MB{', 8-bit weights' * quantize}"
    log.info("%s (%s) matches %s on a trial clip: the difference is %.1g.", name, size, origin, difference)


def _write_archive(path: str, sources: Dict[str, str], settings: ExportSettings) -> None:
    other_models = {settings.model_name(kind) for kind in settings.formats if kind != "tflite"}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, source in sources.items():
            if name not in other_models:
                archive.write(source, name)


def export(model: TrainedModel, settings: ExportSettings) -> List[str]:
    """Returns the paths of the models, the card and, with a zip, the scorer and the zip."""
    broken = [name for name, value in model.weights.items() if not np.isfinite(value).all()]
    if broken:
        raise UserError(f"The checkpoint's {broken[0]} holds NaN or infinity. Export one from before it diverged.")
    return _export(model, settings)


def export_again(path: str, settings: ExportSettings) -> List[str]:
    """The same from a .onnx, with its checks."""
    source = open_onnx_file(path, settings)
    _check_scorer(source.metadata.alphabet, settings)
    _check_destination(settings)
    return _export(source, settings)


def _export(model: Source, settings: ExportSettings) -> List[str]:
    _check_steps(stride_of(model), settings)
    reference = Reference.of(model, settings.n_steps)
    destination = Destination(settings.directory)
    earlier_card = None
    if isinstance(model, OnnxFile):  # Another form of a model says what its first did, unless a flag says more.
        earlier_card = destination.folder.read(card_name(settings.card)) if settings.card == ModelCard() else None
        language = settings.card.language or model.metadata.language
        settings = replace(settings, card=replace(settings.card, language=language))
    features = reference.metadata.features
    if isinstance(features, EncoderFeatures):
        credit = f"It holds the weights of {features.name}, whose licence is {features.licence}."
        description = f"{settings.card.description}\n\n{credit}".strip()
        settings = replace(settings, card=replace(settings.card, description=description))
    destination.folder.create()
    with destination.folder.staging() as staging:
        sources = {name: os.path.join(staging, name) for name in _names(settings)}
        for kind in settings.formats:
            path = sources[settings.model_name(kind)]
            # A head was trained on its encoder in 8 bits, so that is the usual form.
            quantize = kind in ("onnx", "onnx_audio_int8") if is_on_encoder(model) else settings.is_quantised(kind)
            _write_checked(reference, settings, kind, path, quantize)
        with writing(sources[card_name(settings.card)]) as file:
            file.write(earlier_card or card_text(settings.card, settings.formats).encode("utf-8", "surrogateescape"))
        if settings.zip:
            if settings.scorer_path:
                sources[os.path.basename(settings.scorer_path)] = settings.scorer_path
            archive = os.path.join(staging, ".zip")
            with naming_full_disk(destination.archive_path):
                _write_archive(archive, sources, settings)
            sources[ARCHIVE] = archive
        paths = destination.publish(sources, staging, settings.remove_earlier)
    log.info("Models exported at %s", settings.directory)
    if PACKAGE in settings.formats:
        usage = package_usage(destination.path(settings.model_name(PACKAGE)), package_name(settings.card).module)
        log.info("%s", "\n".join(usage))
    if settings.zip:
        log.info("Exported packaged model %s", destination.archive_path)
    return paths
