"""The real TensorFlow on stand-in cards: what it asks of cuDNN, and what it copies."""

import os
import re
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from deepspeech_training.devices.versions import CUDA_10_0, CUDA_12
from deepspeech_training.network import DEEPSPEECH, NETWORKS, Geometry, initial_weights
from deepspeech_training.outline import Outline
from deepspeech_training.tf_compat import IS_TF2, tf
from tests.trainer import ROOT, saved, train_flags

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow is built without CUDA"),
]

# A prime above any count of frames here, so that a copy's size tells whether it has a layer's width.
WIDTH = 211
EVERY_INGREDIENT = (
    *("--automatic_mixed_precision", "--layer_norm", "--optimizer", "muon", "--normalize_features"),
    *("--weight_decay", 0.1, "--recurrent_dropout", 0.1, "--confidence_penalty", 0.1, "--average_weights", 1),
    *("--best_by", "wer", "--gradient_accumulation", 2, "--train_batch_size", 2),
)


class Run(NamedTuple):
    status: int
    output: str
    journal: str

    def steps(self):
        """What happened within each half of a training step, and within each validation step."""
        return re.findall(r"^begin (\w+)\n(.*?)^end \1$", self.journal, re.MULTILINE | re.DOTALL)

    def wide_crossings(self):
        """The copies in a step, to or from the host, of a weight, a gradient or a hidden layer's rows."""
        calls, seen = "", Counter()
        for name, own_calls in self.steps():
            seen[name] += 1
            # A graph's first run sends its constants, and the trial batch leaves accumulation's graph to the next step.
            calls += own_calls if seen[name] > 2 else ""
        copies = re.findall(r"^copy (host_to_card|card_to_host) (\d+)$", calls, re.MULTILINE)
        return [(way, size) for way, size in copies if int(size) % WIDTH == 0]


@pytest.fixture
def on_cards(stand_in_library, tmp_path):
    """Runs a command in a process that sees stand-in cards. `fault` is Python code that spoils the trainer first."""
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", *(CUDA_12 if IS_TF2 else CUDA_10_0).libraries):
        (tmp_path / name).symlink_to(stand_in_library)

    def run(*arguments, cards=1, fault=""):
        journal = tmp_path / "journal"
        journal.write_text("")
        environment = {
            **{name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"},
            "LD_LIBRARY_PATH": str(tmp_path),
            "TF_GPU_ALLOCATOR": "cuda_malloc",  # TensorFlow's own would hand out used memory, with any numbers in it
            "STAND_IN_CARDS": str(cards),
            "STAND_IN_CAPABILITY": "70",
            "STAND_IN_CUDA": "12050" if IS_TF2 else "10000",
            "STAND_IN_CUDNN": "91002" if IS_TF2 else "7605",
            "STAND_IN_JOURNAL": str(journal),
        }
        program = f"from tests.card import faults, watched\n{fault}\nwatched.run()"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=600)
        return Run(result.returncode, result.stdout + result.stderr, journal.read_text())

    return run


def training(tones, folder, *flags):
    return ["train", *train_flags(tones, folder, "--n_hidden", WIDTH, "--train_cudnn", *flags)]


@pytest.mark.parametrize(
    "network, cards, flags",
    [pytest.param(DEEPSPEECH, 1, (), id="one card")]
    + [pytest.param(network, 2, EVERY_INGREDIENT, id=f"two cards, {network}") for network in NETWORKS],
)
def test_train_validate_save_and_test(on_cards, tones, tmp_path, network, cards, flags):
    has_lstm = bool(Outline(Geometry(network=network)).lstms)
    stages = "--dev_files", tones / "dev.csv", "--test_files", tones / "dev.csv", "--beam_width", 1
    sizes = "--epochs", 2, "--dev_batch_size", 2, "--test_batch_size", 2, "--noskip_batch_test"
    run = on_cards(*training(tones, tmp_path / "run", "--network", network, *stages, *sizes, *flags), cards=cards)

    assert run.status == 0, run.output
    assert "Device: GPU" in run.output and "Saved new best" in run.output and "Test on" in run.output
    assert not re.search("^W .*(cuDNN|CPU)", run.output, re.MULTILINE)
    assert "stale" not in run.journal
    assert run.wide_crossings() == []
    gradients = "".join(calls for name, calls in run.steps() if name == "compute_gradients")
    for card in range(cards):
        assert (f"lstm forward {card}" in gradients) == (f"lstm backward {card}" in gradients) == has_lstm
        assert (f"ctc forward {card}" in gradients) == IS_TF2
    if not flags:
        # Adam's kernel does nothing here, so the weights come back from the card as they went.
        for name, value in initial_weights(Geometry(WIDTH), 4568).items():
            np.testing.assert_array_equal(saved(tmp_path / "run").mapped.weights[name], value)


def test_true_lengths_make_a_descriptor_stale_and_the_start_up_comparison_finds_it(on_cards, tones, tmp_path):
    run = on_cards(*training(tones, tmp_path / "run"), fault="faults.give_true_lengths()")
    assert "stale forward" in run.journal
    assert run.status == 1 and "cuDNN cannot run on /gpu:0, for a ragged batch" in run.output


def test_weights_that_are_kept_on_the_host_are_seen_to_cross(on_cards, tones, tmp_path):
    run = on_cards(*training(tones, tmp_path / "run"), fault="faults.keep_weights_on_host()")
    assert ("host_to_card", str(4 * 8 * WIDTH**2)) in run.wide_crossings(), run.output


def test_two_epochs_of_an4_make_no_stale_call(on_cards, reference_data, tmp_path):
    flags = "--train_files", reference_data / "an4/train.csv", "--dev_files", reference_data / "an4/dev.csv"
    sizes = "--n_hidden", 8, "--epochs", 2, "--train_batch_size", 4, "--dev_batch_size", 4
    run = on_cards("train", *flags, *sizes, "--train_cudnn", "--checkpoint_dir", tmp_path / "run")
    assert run.status == 0, run.output
    assert run.journal.count("lstm backward") > 2 * 869 / 4 and "stale" not in run.journal
