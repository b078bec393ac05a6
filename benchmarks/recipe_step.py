"""A training step of the new-language recipe's network, beside the same one in PyTorch. Run it on either stack.

    python -m benchmarks.recipe_step train.csv alphabet.txt [--float32] [--rounds 5] [--torch_python PYTHON]

Both sides start from the same weights, must agree on the first batch's loss, and take turns over the same batches,
which are in memory. A step is the forward and backward pass, clipping, Muon and Adam. The first round is not counted.
Both may use every core of the process, so `taskset` sets their number.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

from benchmarks.environments import add_python_options, find_pythons
from benchmarks.races import ROOT, spread
from deepspeech_training.backends.compute import choose_compute
from deepspeech_training.cli.trainer_commands import keep_freed_memory
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import trainer_flags
from deepspeech_training.flags.wiring import job_from_flags
from deepspeech_training.network import Block, initial_weights
from deepspeech_training.runtime.features import TO_MEL
from deepspeech_training.training.data import TrainingData, open_data
from deepspeech_training.training.native_towers import NativeTowers
from deepspeech_training.training.optimizer import muon_weights
from deepspeech_training.training.sizing import sized

_STEPS = 15


def first_batches(data: TrainingData) -> List[Batch]:
    """Of a shuffled epoch."""
    return [batch for (batch,) in data.train.loader.steps(data.train.plan(1, 1)[:_STEPS])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest")
    parser.add_argument("alphabet")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--float32", action="store_true", help="no bfloat16, even where the CPU has it")
    add_python_options(parser, ["torch"])
    options = parser.parse_args()
    torch_python = find_pythons(options, ["torch"])["torch"]
    keep_freed_memory()

    flags = ["--recipe", "new-language", "--train_files", options.manifest, "--alphabet_config_path", options.alphabet]
    job = job_from_flags(parse_flags(flags + ["--noautomatic_mixed_precision"] * options.float32, trainer_flags()))
    assert job.train
    spec = job.model.new_model()
    geometry = spec.geometry
    compute = choose_compute(job.compute)
    with open_data(spec, job.train.data) as data:
        settings = sized(job.train, geometry, data.hours)
        batches = first_batches(data.with_batch_seconds(settings.data.plan.batch_seconds))
    weights: Dict[str, Any] = initial_weights(geometry, 0)
    rate = settings.schedule.learning_rate
    assert rate
    facts = {
        "precision": compute.precision,
        "learning_rate": rate,
        "dropout": settings.step.dropout_rates[0],
        **{name: getattr(settings.step, name) for name in ("weight_decay", "confidence_penalty", "clip_gradient_norm")},
        "delays": [layer.delay for layer in geometry.layers if isinstance(layer, Block)],
        "to_bands": (TO_MEL.T / 2).tolist(),
        "muon": sorted(muon_weights(geometry, settings.step)),
    }

    with tempfile.TemporaryDirectory() as folder, NativeTowers(geometry, settings.step, compute) as towers:
        Path(folder, "facts.json").write_text(json.dumps(facts))
        np.savez(Path(folder, "weights.npz"), **weights)
        for number, batch in enumerate(batches):
            arrays = {name: getattr(batch, name) for name in ("features", "lengths", "labels", "label_lengths")}
            np.savez(Path(folder, f"batch-{number:03}.npz"), **arrays)
        towers.load(weights)
        command = [torch_python, "-m", "benchmarks.torch_convolutional", folder]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdin and peer.stdout
            our_loss, their_loss = towers.losses(batches[:1]).mean(), float(peer.stdout.readline())
            if abs(our_loss - their_loss) > 1e-4 * our_loss:
                sys.exit(f"The networks differ: the first loss is {our_loss:f} here and {their_loss:f} in PyTorch.")
            seconds = []
            for _ in range(1 + options.rounds):
                started = time.perf_counter()
                for step, batch in enumerate(batches):
                    towers.apply_gradients(rate, towers.compute_gradients([batch], 0, step, 1.0)[1])
                ours = time.perf_counter() - started
                print(file=peer.stdin, flush=True)
                seconds.append((ours, float(peer.stdout.readline())))
    our_ms, their_ms = np.median(seconds[1:], axis=0) * 1000 / len(batches)
    ratios = [theirs / ours for ours, theirs in seconds[1:]]
    print(f"{geometry.n_hidden} units, {compute.precision}: {our_ms:.1f} ms a step, and {their_ms:.1f} in PyTorch.")
    print(f"Ratio: {spread(ratios)}")


if __name__ == "__main__":
    main()
