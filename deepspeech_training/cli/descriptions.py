"""Checkpoints, exports and scorers in words, as `inspect` prints them."""

from typing import Dict, Iterator, Optional, Sequence, Tuple

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.load import Checkpoint
from deepspeech_training.checkpoints.mapping import CUDNN_BUFFER, FUSED_KERNEL, LOSS_SCALE
from deepspeech_training.export.clients import STOCK_CLIENTS, suits_stock_clients
from deepspeech_training.export.facts import ExportFacts
from deepspeech_training.network import DEEPSPEECH
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import Scorer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.narrow_band import is_wide_band
from deepspeech_training.runtime.package.packaged import Contents
from deepspeech_training.training.best import describe_best

_FORMATS = {
    "pb": "a frozen TensorFlow graph",
    "pbmm": "a TensorFlow graph with memory-mapped weights",
    "tflite": "TensorFlow Lite",
    "onnx": "ONNX",
}
_MOST_LABELS = 100


def _labelled(*facts: Tuple[str, str]) -> Iterator[str]:
    return (f"{label + ':':<15} {fact}" for label, fact in facts)


def _size(file_bytes: int) -> str:
    return f"{file_bytes:,} bytes" + (f" ({file_bytes / 1e6:,.1f} MB)" if file_bytes >= 1e6 else "")


def _labels(alphabet: Alphabet) -> str:
    if alphabet.bytes_mode:
        return "UTF-8 bytes"
    return f"{alphabet.size} labels: {''.join(alphabet.labels[:_MOST_LABELS])!r}"


def _origin(checkpoint: Checkpoint) -> str:
    stored = checkpoint.stored_shapes
    if checkpoint.state:
        return "deepspeech_training"
    if FUSED_KERNEL in stored:
        return "DeepSpeech 0.5"
    release = "DeepSpeech 0.7 to 0.9, or Coqui STT" if names.LEARNING_RATE in stored else "DeepSpeech 0.6 or 0.7.0"
    form = "cuDNN form" if CUDNN_BUFFER in stored else "CPU form"
    return f"{release}, {form}" + ", mixed precision" * (LOSS_SCALE in stored)


def _narrow_band(features: FeatureSettings, heard: Optional[bool]) -> Dict[str, str]:
    if heard is None or not is_wide_band(features):
        return {}
    return {"Telephone": f"{'trained' if heard else 'not trained'} on narrow-band audio"}


def describe_checkpoint(checkpoint: Checkpoint) -> Iterator[str]:
    geometry, features, mapped, state = checkpoint.geometry, checkpoint.features, checkpoint.mapped, checkpoint.state
    rate = state.learning_rate if state else mapped.learning_rate
    network = "" if geometry.network == DEEPSPEECH else f"{geometry.network}, "
    adam = "present, and kept in training" if mapped.optimizer else "absent: it starts fresh, with a warm-up"
    rate_used = f"{rate:g}, unless --learning_rate gives another" if rate else "absent: --learning_rate applies"
    unrecorded = f"{geometry.n_classes - 1} labels, not recorded: loading needs --alphabet_config_path"
    has_norm = any(name.endswith("gamma") for name in geometry.shapes)
    facts = {
        "Checkpoint": checkpoint.prefix,
        "Written by": _origin(checkpoint),
        "Network": f"{network}{geometry.n_hidden} units, {geometry.n_classes} classes, "
        f"{geometry.parameter_count:,} parameters, "
        f"{'' if has_norm else 'no '}layer norm, ReLU clipped at {geometry.relu_clip:g}",
        "Alphabet": _labels(checkpoint.alphabet) if checkpoint.alphabet else unrecorded,
        "Features": str(features),
        **_narrow_band(features, checkpoint.heard_narrow_band),
        "Step": str(mapped.step),
        "Adam state": adam,
        "Learning rate": rate_used,
    }
    if any(names.unaveraged(name) in checkpoint.stored_shapes for name in geometry.shapes):
        facts["Weights"] = "a moving average; the run itself goes on from the unaveraged weights beside it"
    if state:
        best = f", best dev {describe_best(state)}" if state.best else ""
        source = state.source or "fresh weights"
        facts["Run"] = f"{state.epoch} epochs and {state.position} steps done{best}, from {source}"
        facts["Training"] = "in its folder, continues from the latest checkpoint (--load last); in another, fine-tunes"
    else:
        facts["Training"] = "fine-tunes from it on any device, and leaves its files as they are"
    return _labelled(*facts.items())


def _clients(path: str, export: ExportFacts) -> str:
    ours = "`transcribe`, `evaluate` and the Python API"
    if export.kind not in STOCK_CLIENTS:
        return f"ONNX Runtime; {ours}. No stock client reads this format."
    faults = " ".join(export.stock_client_faults(path))
    if faults:
        return f"{ours}, but not the stock 0.9.3 clients. {faults}"
    return f"the stock client {STOCK_CLIENTS[export.kind]} 0.9.3; {ours}"


def describe_export(path: str, export: ExportFacts) -> Iterator[str]:
    frames = f"{export.n_steps} frames" if export.n_steps else "any number of frames"
    batch = f"a batch of {export.batch_size}" if export.batch_size else "a batch of any size"
    call = f"{frames} in {batch}, with a state of 2 x {export.state_width:,} values"
    if not export.metadata.features.are_mfccs:
        call = "the samples of a whole utterance"
    facts = {
        "Export": path,
        "Format": f"{_FORMATS[export.kind]}, {'8-bit' if export.is_quantised else 'float'} weights",
        "Size": _size(export.file_bytes),
        "Alphabet": _labels(export.metadata.alphabet),
        "Features": str(export.metadata.features),
        **_narrow_band(export.metadata.features, export.metadata.heard_narrow_band),
        "Each call": "any number of samples of one stream; it computes its features" if export.takes_samples else call,
        "Beam width": f"{export.metadata.beam_width}, unless the client sets another",
        "Runs in": _clients(path, export),
    }
    return _labelled(*facts.items())


def describe_package(path: str, contents: Contents, model: ExportFacts) -> Iterator[str]:
    decoding = {"beam_width": DecoderSettings.beam_width, **contents.decoding}
    settings = ", ".join(f"{name} {value}" for name, value in decoding.items())
    facts = {
        "Package": path,
        "Name": f"{contents.name} {contents.version}, as in `from {contents.name} import Model`",
        "Model": f"ONNX, {_size(model.file_bytes)}",
        "Alphabet": _labels(model.metadata.alphabet),
        "Features": str(model.metadata.features),
        **_narrow_band(model.metadata.features, model.metadata.heard_narrow_band),
        "Decoding": f"{'its' if contents.has_scorer else 'no'} scorer, {settings}",
        "Runs in": "Python 3.9 or later, after `pip install`; `transcribe`, `evaluate`, `serve` and the Python API",
    }
    return _labelled(*facts.items())


def describe_scorer(path: str, scorer: Scorer, alphabet_verdicts: Sequence[str]) -> Iterator[str]:
    mode = "bytes: it scores characters, for --bytes_output_mode" if scorer.bytes_mode else "words"
    own_lines = (line.partition(": ") for line in scorer.describe())
    clients = "the built-in decoder, and the stock 0.7 to 0.9 clients" + ", which use it as closed" * scorer.is_open
    if not suits_stock_clients(scorer):
        mode = "characters, for an alphabet that has no space"
        clients = "the built-in decoder only. For the stock clients, train and build it with --bytes_output_mode."
    return _labelled(
        ("Scorer", path),
        ("Size", _size(len(scorer.ngrams.data))),
        ("Mode", mode),
        *((label, fact) for label, _, fact in own_lines),
        ("Runs in", clients),
        *(("Alphabet", verdict) for verdict in alphabet_verdicts),
    )
