"""Loading any checkpoint: find it, read it, work out its settings and map its variables. No graph is built."""

import logging
from dataclasses import dataclass, replace
from typing import Dict, List, Optional, Sequence, Tuple

from deepspeech_training.checkpoints import identify, names
from deepspeech_training.checkpoints.bundle import read_bundle
from deepspeech_training.checkpoints.catalog import Catalog, Entry, is_archive, open_location, read_entry
from deepspeech_training.checkpoints.mapping import Mapped, map_variables
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint, RunState
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.encoder import Encoder, EncoderFeatures
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelRequest, ModelSpec, TrainedModel
from deepspeech_training.voices import TrainingSpeech

log = logging.getLogger(__name__)

_KIND_PHRASES = {names.BEST: "best validating", names.LAST: "most recent"}


class NoCheckpoint(UserError):
    """There is nothing to load at all."""


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint that has been read, with all that is known of its model."""

    prefix: str
    geometry: Geometry
    features: FeatureSettings
    alphabet: Optional[Alphabet]  # None if nothing tells
    mapped: Mapped
    stored_shapes: Dict[str, Tuple[int, ...]]
    entry: Entry

    @property
    def state(self) -> Optional[RunState]:
        """Only ours have one."""
        return self.entry.sidecar.state if self.entry.sidecar else None

    @property
    def heard_narrow_band(self) -> Optional[bool]:
        return self.entry.sidecar.spec.heard_narrow_band if self.entry.sidecar else None

    def spec(self, request: ModelRequest) -> ModelSpec:
        """The model exactly as it was saved, unless the request asks for another alphabet."""
        labels = self.geometry.n_classes - 1
        if self.alphabet is None:
            given = f", not {request.alphabet.size}" if request.alphabet else ""
            raise UserError(
                f"{self.prefix} has {labels + 1} classes and no alphabet beside it. "
                f"Give the file that it was trained with ({labels} labels{given}) as --alphabet_config_path."
            )
        wanted = requested_alphabet(request, self.alphabet)
        if wanted and wanted != self.alphabet:
            flag = "--bytes_output_mode" if wanted.bytes_mode or not request.alphabet else "--alphabet_config_path"
            raise UserError(
                f"{flag} contradicts {self.prefix}: {identify.describe_difference(self.alphabet, wanted)}.\n"
                "Leave the flag out to use the checkpoint as it is. To fine-tune it to other outputs, train into an "
                "empty folder, and with --drop_source_layers 1 to enter or leave bytes mode."
            )
        return ModelSpec(self.geometry, self.features, self.alphabet, self.heard_narrow_band)


def requested_alphabet(request: ModelRequest, stored: Optional[Alphabet]) -> Optional[Alphabet]:
    if request.bytes_output_mode:
        return Alphabet.utf8_bytes()
    if request.bytes_output_mode is False and stored and stored.bytes_mode:
        return request.new_model().alphabet
    return request.alphabet


def read_checkpoint(folder: Folder, entry: Entry, request: ModelRequest, with_optimizer: bool = True) -> Checkpoint:
    if entry.damage:
        raise DamagedCheckpoint(entry.damage)
    prefix = folder.show(entry.name)
    variables, shapes = read_bundle(folder, entry.name, with_optimizer)
    if entry.sidecar:
        geometry, features = entry.sidecar.spec.geometry, entry.sidecar.spec.features
        if geometry.shapes != {name: shape for name, shape in shapes.items() if names.is_weight(name)}:
            raise DamagedCheckpoint(f"{prefix}{names.SIDECAR} describes another model than the weights beside it.")
        mapped = map_variables(variables, prefix, geometry=geometry)
    else:
        graph, flags = identify.read_graph_evidence(folder, entry.name), identify.read_flags_evidence(folder)
        mapped = map_variables(variables, prefix, graph.forget_bias)
        geometry = identify.identify_relu_clip(mapped.geometry, graph, flags, request)
        features, assumed = identify.identify_features(shapes, graph, flags, request)
        for line in mapped.report:
            log.info("%s", line)
        _report_assumptions(assumed)
    identify.refuse_contradictions(request, geometry, features, prefix)
    if isinstance(features, EncoderFeatures):
        features = _with_encoder(folder, features, request)
    alphabet = identify.find_alphabet(folder, entry, geometry.n_classes, request)
    return Checkpoint(prefix, geometry, features, alphabet, mapped, shapes, entry)


def _with_encoder(folder: Folder, features: EncoderFeatures, request: ModelRequest) -> EncoderFeatures:
    loaded = features.running(Encoder(folder.read(features.file_name) or b""))
    if loaded != features and request.pretrained:
        log.warning("%s is missing or damaged, and is made again.", folder.show(features.file_name))
        loaded = request.pretrained.features(features.layers)
    if loaded.graph_digest != features.graph_digest:
        raise UserError(
            f"{folder.show(features.file_name)} is missing or damaged. It is the model's encoder, {features.name}.\n"
            "Copy the whole folder again, or repeat the command that trained it, which makes the file anew."
        )
    return replace(features, encoder=loaded.encoder)


def _report_assumptions(assumed: List[str]) -> None:
    if not assumed:
        return
    message = (
        f"The checkpoint does not record all its feature settings. Assumed, unless you give them: {' '.join(assumed)}"
    )
    if assumed[-1].startswith("--feature_mel_limit"):
        log.warning("%s\nIf it comes from DeepSpeech 0.6, it needs --feature_mel_limit 4000.", message)
    else:
        log.info("%s", message)


def _nothing_found(catalog: Catalog, kinds: Sequence[str]) -> UserError:
    folder, orphans = catalog.folder, catalog.data_without_index()
    if catalog.entries:
        other = names.LAST if kinds[0] == names.BEST else names.BEST
        return UserError(f"{folder.shown_as} has no {_KIND_PHRASES[kinds[0]]} checkpoint. Ask for {other} or auto.")
    if orphans:
        return UserError(f"The checkpoint {folder.show(orphans[0])} is incomplete: its {names.INDEX} file is missing.")
    if not folder.exists():
        return NoCheckpoint(f"There is no checkpoint at {folder.shown_as}: the folder does not exist.")
    if is_archive(folder.shown_as):
        return NoCheckpoint(
            f"{folder.shown_as} is a tar archive that holds no checkpoint (no {names.INDEX} file). "
            "Give a checkpoint's folder, or a release's checkpoint .tar.gz."
        )
    exports = [name for name in catalog.files if name.endswith(names.EXPORTS)]
    if exports:
        return NoCheckpoint(
            f"There is no checkpoint in {folder.shown_as}, only an export, which cannot be trained. "
            f"To run it, name its file: {folder.show(exports[0])}"
        )
    if "checkpoints" in catalog.files:  # as in the output of `build`
        return NoCheckpoint(f"There is no checkpoint in {folder.shown_as} itself. Name {folder.show('checkpoints')}.")
    held = f" It holds: {', '.join(catalog.files[:6])}" if catalog.files else ""
    return NoCheckpoint(f"There is no checkpoint (no {names.INDEX} file) in {folder.shown_as}.{held}")


def load_checkpoint(
    location: str, which: str = "auto", request: Optional[ModelRequest] = None, with_optimizer: bool = True
) -> Checkpoint:
    """`which` is best, last, or auto for those two in turn. A torn checkpoint gives way to the one before it."""
    kinds = (names.BEST, names.LAST) if which == "auto" else (which,)
    with open_location(location) as (folder, name):
        if name:
            entry = read_entry(folder, name)
            candidates = {name: (entry.kind, entry)}
        else:
            catalog, candidates = Catalog(folder), {}
            for kind in kinds:
                for entry in catalog.candidates(kind):
                    candidates.setdefault(entry.name, (kind, entry))
            if not candidates:
                raise _nothing_found(catalog, kinds)
        *earlier, final = candidates.values()

        def attempt(kind: str, entry: Entry) -> Checkpoint:
            log.info("Loading %s checkpoint from %s", _KIND_PHRASES[kind], folder.show(entry.name))
            return read_checkpoint(folder, entry, request or ModelRequest(), with_optimizer)

        for candidate in earlier:
            try:
                return attempt(*candidate)
            except DamagedCheckpoint as error:
                log.warning("%s\nFalling back to the checkpoint before it.", error)
        return attempt(*final)


def load_model(location: str, which: str = "auto", request: Optional[ModelRequest] = None) -> TrainedModel:
    """A checkpoint's model, for testing, transcribing or exporting."""
    request = request or ModelRequest()
    checkpoint = load_checkpoint(location, which, request, with_optimizer=False)
    training = checkpoint.state.training_speech if checkpoint.state else TrainingSpeech()
    return TrainedModel(checkpoint.spec(request), checkpoint.mapped.weights, checkpoint.prefix, training)
