"""A checkpoint's settings and alphabet, from the files beside it; and flags that contradict them."""

import json
import logging
import os
import re
from dataclasses import dataclass, field, replace
from typing import Any, Collection, Dict, Iterator, List, Optional, Tuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef  # the same as TensorFlow's, and quick to import

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.catalog import Entry
from deepspeech_training.checkpoints.mapping import FUSED_KERNEL
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.network import DEEPSPEECH, Geometry
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelRequest

log = logging.getLogger(__name__)

OLD_MEL_LIMIT = 4000.0  # before DeepSpeech 0.7, whatever the sample rate


@dataclass(frozen=True)
class GraphEvidence:
    """From the .meta file, which was written with the weights and so outranks flags.txt."""

    upper_mel_hz: Optional[float] = None
    window_samples: Optional[int] = None
    step_samples: Optional[int] = None
    relu_clip: Optional[float] = None
    forget_bias: Optional[float] = None


@dataclass(frozen=True)
class FlagsEvidence:
    """From flags.txt: DeepSpeech's flag lines, or Coqui's JSON."""

    values: Dict[str, str] = field(default_factory=dict)

    def number(self, flag: str) -> Optional[float]:
        try:
            return float(self.values[flag]) if 0 < float(self.values[flag]) < 1e9 else None
        except (KeyError, ValueError):
            return None

    def names_any(self, *flags: str) -> bool:
        return any(flag in self.values for flag in flags)


def read_graph_evidence(folder: Folder, name: str) -> GraphEvidence:
    try:
        graph = MetaGraphDef.FromString(folder.read_hint(name + names.META)).graph_def
    except DecodeError:
        log.warning("%s is torn or is not a TensorFlow graph, and is not used.", folder.show(name + names.META))
        return GraphEvidence()
    # The feature ops are in the input pipeline's map function, not among the top-level nodes.
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    attributes = {node.op: node.attr for node in nodes}
    mfcc, spectrogram, lstm = (attributes.get(op) for op in ("Mfcc", "AudioSpectrogram", "BlockLSTM"))
    clips = [node.attr["value"].tensor.float_val for node in graph.node if node.name == "tower_0/Minimum/y"]
    # An attribute that is absent has the op's default.
    return GraphEvidence(
        upper_mel_hz=None if mfcc is None else mfcc["upper_frequency_limit"].f or 4000.0,
        window_samples=spectrogram["window_size"].i if spectrogram else None,
        step_samples=spectrogram["stride"].i if spectrogram else None,
        relu_clip=float(f"{clips[0][0]:.7g}") if clips and clips[0] else None,
        forget_bias=None if lstm is None else lstm["forget_bias"].f if "forget_bias" in lstm else 1.0,
    )


def read_flags_evidence(folder: Folder) -> FlagsEvidence:
    text = folder.read_hint(names.FLAGS_FILE).decode("utf-8-sig", "replace")
    if not text.lstrip().startswith("{"):
        return FlagsEvidence(dict(re.findall(r"^\s*--(\w+)=?(.*?)\s*$", text, re.MULTILINE)))
    try:
        return FlagsEvidence({flag: str(value) for flag, value in json.loads(text).items()})
    except ValueError:
        log.warning("%s is torn, and is not used.", folder.show(names.FLAGS_FILE))
        return FlagsEvidence()


def _has_old_mel_limit(variables: Collection[str], flags: FlagsEvidence) -> Optional[bool]:
    if FUSED_KERNEL in variables:
        return True
    if names.LEARNING_RATE in variables or flags.names_any("scorer_path", "load_train"):
        return False
    return True if flags.names_any("lm_binary_path", "lm_trie_path") else None


def _sample_rate(graph: GraphEvidence, flags: FlagsEvidence, variables: Collection[str]) -> Optional[float]:
    if graph.upper_mel_hz and (graph.upper_mel_hz != OLD_MEL_LIMIT or names.LEARNING_RATE in variables):
        return 2 * graph.upper_mel_hz
    return flags.number("audio_sample_rate")


def identify_features(
    variables: Collection[str], graph: GraphEvidence, flags: FlagsEvidence, request: ModelRequest
) -> Tuple[FeatureSettings, List[str]]:
    """Evidence first, then the user's flags, then the defaults. Also returns each assumption, as a flag."""
    assumed = []

    def settle(flag: str, evidence: Optional[float], default: float) -> float:
        if evidence or getattr(request, flag):
            return float(evidence or getattr(request, flag))
        assumed.append(f"--{flag} {default:g}")
        return default

    defaults = FeatureSettings()
    old_limit = _has_old_mel_limit(variables, flags)
    # The graph counts in samples, so a window of the usual length gives the likeliest rate.
    likely_rate = (graph.window_samples or 0) * 1000 / (request.feature_win_len or defaults.window_ms)
    likely_rate = likely_rate if likely_rate and likely_rate % 1000 == 0 else defaults.sample_rate
    rate = settle("audio_sample_rate", _sample_rate(graph, flags, variables), likely_rate)

    def milliseconds(flag: str, samples: Optional[int], default: int) -> int:
        return round(settle(flag, samples * 1000 / rate if samples else flags.number(flag), default))

    window = milliseconds("feature_win_len", graph.window_samples, defaults.window_ms)
    step = milliseconds("feature_win_step", graph.step_samples, defaults.step_ms)
    by_release = None if old_limit is None else min(OLD_MEL_LIMIT, rate / 2) if old_limit else rate / 2
    limit = settle("feature_mel_limit", graph.upper_mel_hz or flags.number("feature_mel_limit") or by_release, rate / 2)
    return FeatureSettings(int(rate), window, step, limit), assumed


def identify_relu_clip(
    geometry: Geometry, graph: GraphEvidence, flags: FlagsEvidence, request: ModelRequest
) -> Geometry:
    clip = graph.relu_clip or flags.number("relu_clip") or request.relu_clip
    return replace(geometry, relu_clip=clip) if clip else geometry


def flag_values(geometry: Geometry, features: FeatureSettings) -> Dict[str, Any]:
    network = {"n_hidden": geometry.n_hidden, "layer_norm": geometry.layer_norm, "relu_clip": geometry.relu_clip}
    if not features.are_mfccs:
        return network
    return {
        **network,
        "audio_sample_rate": features.sample_rate,
        "feature_win_len": features.window_ms,
        "feature_win_step": features.step_ms,
        "feature_mel_limit": features.upper_mel_hz,
    }


def _other_encoder(request: ModelRequest, features: FeatureSettings) -> Iterator[str]:
    if not isinstance(features, EncoderFeatures):
        if request.encoder:
            yield f"--encoder is {request.encoder}, but the checkpoint has no encoder."
        return
    # Only training opens the encoder that is named. To run a checkpoint, its own copy serves.
    is_same_name = os.path.basename(os.path.normpath(request.encoder)) == os.path.basename(features.name)
    if request.encoder and not (request.pretrained.digest == features.digest if request.pretrained else is_same_name):
        yield f"--encoder is {request.encoder}, but the checkpoint is {features}, of digest {features.digest[:16]}."
    if request.layers not in ((), features.layers):
        yield f"--encoder_layers is {','.join(request.encoder_layers)}, but the checkpoint is {features}."


def refuse_contradictions(request: ModelRequest, geometry: Geometry, features: FeatureSettings, prefix: str) -> None:
    def show(value: Any) -> str:
        return str(value).lower() if isinstance(value, (bool, str)) else f"{value:g}"

    problems = list(_other_encoder(request, features))
    network = {} if request.network_is_a_default else {"network": geometry.network}
    for flag, stored in {**flag_values(geometry, features), **network}.items():
        given = getattr(request, flag)
        if given is not None and given != stored:
            is_width = flag == "n_hidden" and geometry.network == DEEPSPEECH
            shapes = f" (layer_2/weights is [{stored}, {stored}], not [{given}, {given}])" if is_width else ""
            problems.append(f"--{flag} is {show(given)}, but the checkpoint has {show(stored)}{shapes}.")
    if problems:
        raise UserError(
            "\n".join([f"The flags contradict {prefix}:", *problems])
            + "\nLeave out each such flag, or the --recipe that has it, and the checkpoint's value is used. "
            "To train a new model instead, start from an empty folder."
        )


def describe_difference(stored: Alphabet, given: Alphabet) -> str:
    if stored.bytes_mode or given.bytes_mode:
        modes = {True: "UTF-8 bytes (--bytes_output_mode)", False: "an alphabet's labels"}
        return f"the checkpoint predicts {modes[stored.bytes_mode]}, and the flags ask for {modes[given.bytes_mode]}"
    sizes = f"the checkpoint has {stored.size} labels and the file has {given.size}"
    for index, (old, new) in enumerate(zip(stored.labels, given.labels)):
        if old != new:
            return f"{sizes}; label {index} is {old!r} in the checkpoint and {new!r} in the file"
    return sizes


def _alphabet_beside(folder: Folder, labels: int) -> Optional[Alphabet]:
    if names.ALPHABET_FILE not in folder.names():
        return None
    with folder.local_files([names.ALPHABET_FILE]) as local:
        beside = read_alphabet(f"{local}/{names.ALPHABET_FILE}")
    if beside.size == labels:
        return beside
    if labels != Alphabet.utf8_bytes().size:
        path = folder.show(names.ALPHABET_FILE)
        log.warning("%s has %d labels and the checkpoint %d, so it is not used.", path, beside.size, labels)
    return None


def find_alphabet(folder: Folder, entry: Entry, classes: int, request: ModelRequest) -> Optional[Alphabet]:
    """None if nothing tells."""
    prefix, labels, named = folder.show(entry.name), classes - 1, request.source_alphabet
    if named and named.size != labels:
        raise UserError(f"--source_alphabet has {named.size} labels, but {prefix} was trained with {labels}.")
    if entry.sidecar:
        recorded = entry.sidecar.spec.alphabet
        if named and named != recorded:
            difference = describe_difference(recorded, named)
            raise UserError(f"--source_alphabet contradicts {prefix}: {difference}. Leave it out.")
        return recorded  # which knows the run's spelling too
    beside = _alphabet_beside(folder, labels)
    if named or beside:
        return named or beside

    english = Alphabet.english()
    if request.alphabet and request.alphabet.size == labels:
        if labels == english.size and request.alphabet != english:
            log.warning(
                "The checkpoint does not record its alphabet, so --alphabet_config_path is taken to be its own.\n"
                "To fine-tune an English model to this alphabet, name the English one with --source_alphabet."
            )
        return request.alphabet
    if labels == Alphabet.utf8_bytes().size:
        log.info("The checkpoint has %d classes, which are taken as bytes output mode.", classes)
        return Alphabet.utf8_bytes()
    if labels == english.size:
        log.info("The checkpoint has no alphabet beside it; its %d classes are taken as English.", classes)
        return english
    return None
