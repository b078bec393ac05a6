"""`deepspeech-training inspect`: what a checkpoint is, and what loading it does, in words."""

from typing import Iterator, List

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.load import Checkpoint, load_checkpoint
from deepspeech_training.checkpoints.mapping import CUDNN_BUFFER, FUSED_KERNEL, LOSS_SCALE
from deepspeech_training.cli.arguments import Parser
from deepspeech_training.network import DEEPSPEECH


def _origin(checkpoint: Checkpoint) -> str:
    stored = checkpoint.stored_shapes
    if checkpoint.state:
        return "deepspeech_training"
    if FUSED_KERNEL in stored:
        return "DeepSpeech 0.5"
    release = "DeepSpeech 0.7 to 0.9, or Coqui STT" if names.LEARNING_RATE in stored else "DeepSpeech 0.6 or 0.7.0"
    form = "cuDNN form" if CUDNN_BUFFER in stored else "CPU form"
    return f"{release}, {form}" + ", mixed precision" * (LOSS_SCALE in stored)


def _labels(checkpoint: Checkpoint) -> str:
    alphabet, count = checkpoint.alphabet, checkpoint.geometry.n_classes - 1
    if alphabet is None:
        return f"{count} labels, not recorded: loading needs --alphabet_config_path"
    return "UTF-8 bytes" if alphabet.bytes_mode else f"{count} labels: {''.join(alphabet.labels[:100])!r}"


def describe_checkpoint(checkpoint: Checkpoint) -> Iterator[str]:
    geometry, features, mapped, state = checkpoint.geometry, checkpoint.features, checkpoint.mapped, checkpoint.state
    rate = state.learning_rate if state else mapped.learning_rate
    network = "" if geometry.network == DEEPSPEECH else f"{geometry.network}, "
    adam = "present, and kept in training" if mapped.optimizer else "absent: it starts fresh, with a warm-up"
    rate_used = f"{rate:g}, unless --learning_rate gives another" if rate else "absent: --learning_rate applies"
    facts = {
        "Checkpoint": checkpoint.prefix,
        "Written by": _origin(checkpoint),
        "Network": f"{network}{geometry.n_hidden} units, {geometry.n_classes} classes, "
        f"{geometry.parameter_count:,} parameters, "
        f"{'' if geometry.layer_norm else 'no '}layer norm, ReLU clipped at {geometry.relu_clip:g}",
        "Alphabet": _labels(checkpoint),
        "Features": str(features),
        "Step": str(mapped.step),
        "Adam state": adam,
        "Learning rate": rate_used,
    }
    if any(names.unaveraged(name) in checkpoint.stored_shapes for name in geometry.shapes):
        facts["Weights"] = "a moving average; the run itself goes on from the unaveraged weights beside it"
    if state:
        best = "" if state.best_loss is None else f", best dev loss {state.best_loss:f}"
        if state.best_wer is not None:
            best = f", best dev WER {state.best_wer:f}"
        source = state.source or "fresh weights"
        facts["Run"] = f"{state.epoch} epochs and {state.position} steps done{best}, from {source}"
        facts["Training"] = "in its folder, continues from the latest checkpoint (--load last); in another, fine-tunes"
    else:
        facts["Training"] = "fine-tunes from it on any device, and leaves its files as they are"
    yield from (f"{label + ':':<15}{fact}" for label, fact in facts.items())


def main(argv: List[str]) -> int:
    parser = Parser(
        "deepspeech-training inspect", description="Tell what a checkpoint is, and what loading it will do."
    )
    parser.add_argument("checkpoint", help="a folder, a checkpoint's prefix, or a release's .tar.gz")
    parser.add_argument("--load", choices=("auto", "best", "last"), default="auto", help="which one in a folder")
    options = parser.read(argv)
    print("\n".join(describe_checkpoint(load_checkpoint(options.checkpoint, options.load))))
    return 0
