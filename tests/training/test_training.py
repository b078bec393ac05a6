import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile
from google.protobuf import text_format

from deepspeech_training.backends import compute
from deepspeech_training.backends.tensorflow import ctc
from deepspeech_training.backends.tensorflow import lstm as lstm_cudnn
from deepspeech_training.checkpoints.mapping import LSTM_KERNEL
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.network import NETWORKS, Geometry, initial_weights
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.tf_compat import IS_TF2, tf
from deepspeech_training.training.towers import Towers
from tests.backends import cudnn_double
from tests.trainer import assert_same_variables, command, loss_on, reported_loss, saved, train

pytestmark = pytest.mark.slow


# A large epsilon keeps Adam from magnifying the rounding of gradients that are nearly zero, and lets their scale show.
COMPARABLE = ("--dropout_rate", 0, "--epochs", 2, "--epsilon", 0.1)


@pytest.fixture(scope="module")
def one_tower(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_tower")
    train(tones, folder, *COMPARABLE, "--train_batch_size", 9)
    return folder


def test_learns_reports_and_exports(tones, tmp_path):
    manifest, dev = tones / "train.csv", tones / "dev.csv"
    output = train(
        *(
            tones,
            tmp_path / "run",
            "--n_hidden",
            96,
            "--epochs",
            60,
            "--learning_rate",
            0.003,
            "--layer_norm",
            "--max_to_keep",
            2,
        ),
        *("--dev_files", dev, "--metrics_files", manifest, "--test_files", manifest, "--beam_width", 8),
        *("--export_dir", tmp_path / "export", "--summary_dir", tmp_path / "curves", "--noskip_batch_test"),
    )
    number = r"\d+\.\d{6}"
    for line in (
        r"I Device: CPU .*\nI Checkpoint folder: .*run\nI Fresh run\.",
        r"I LSTM kernel: cpu",
        r"I Initializing all variables\.",
        r"I STARTING Optimization\nI Training epoch 0\.\.\.",
        rf"I Finished training epoch 59 - loss: {number}",
        rf"I Validating epoch 0 on {dev}\.\.\.\nI Finished validating epoch 0 on {dev} - loss: {number}",
        rf"I Metrics for epoch 3 on {manifest} - loss: {number}",
        rf"I Saved new best validating model with loss {number} to: .*run/best_dev-3",
        r"-{80}\nI FINISHED optimization in \d:\d\d:\d\d\.\d{6}",
        rf"Test on {manifest} - WER: 0.000000, CER: 0.000000, loss: {number}",
        rf"I Models exported at {tmp_path}/export",
    ):
        assert re.search(f"^{line}$", output, re.MULTILINE), line
    kept = sorted(path.stem for path in (tmp_path / "run").glob("*.index"))
    assert len(kept) == 3 and kept[1:] == ["train-177", "train-180"]
    assert tf.train.latest_checkpoint(str(tmp_path / "run")) == str(tmp_path / "run/train-180")
    (events,) = (tmp_path / "curves/train").iterdir()
    tags = [value.tag for event in tf.train.summary_iterator(str(events)) for value in event.summary.value]
    assert tags.count("step_loss") == 180


@pytest.mark.parametrize(
    "flags",
    [
        ("--towers", 3, "--train_batch_size", 3),  # the last step has 2 clips, so one tower is empty
        ("--gradient_accumulation", 3, "--train_batch_size", 3),
        ("--lstm_kernel", "block", "--train_batch_size", 9),
    ],
)
def test_other_ways_to_take_the_same_steps(tones, tmp_path, one_tower, flags):
    train(tones, tmp_path, *COMPARABLE, *flags)
    assert_same_variables(tmp_path, one_tower, 1e-5)
    assert (
        np.abs(saved(tmp_path).mapped.weights[LSTM_KERNEL] - initial_weights(Geometry(16), 4568)[LSTM_KERNEL]).max()
        > 1e-3
    )


def force(monkeypatch, **choices):
    plan = compute.plan_compute
    monkeypatch.setattr(compute, "plan_compute", lambda *arguments: replace(plan(*arguments), **choices))


@pytest.mark.parametrize("network", NETWORKS)
def test_the_cudnn_path_trains_to_the_same_weights(tones, tmp_path, monkeypatch, network):
    # At a stride of 2, a clip of odd length leaves a frame past its end that has weights behind it.
    lengths = [FeatureSettings().frame_count(soundfile.info(str(path)).frames) for path in tones.glob("train*.wav")]
    assert sum(length % 2 for length in lengths) > 3
    flags = (*COMPARABLE, "--network", network, "--towers", 3, "--train_batch_size", 3)
    train(tones, tmp_path / "cpu", *flags)
    monkeypatch.setattr(lstm_cudnn, "run_cudnn", cudnn_double.run_cudnn)
    monkeypatch.setattr(ctc, "run_cudnn_ctc", cudnn_double.run_cudnn_ctc)
    force(monkeypatch, kernel="cudnn", ctc_kernel="cudnn")
    output = train(tones, tmp_path / "cudnn", *flags)
    assert "cuDNN's is not used" not in output and "loss: nan" not in output
    assert_same_variables(tmp_path / "cudnn", tmp_path / "cpu", 1e-5)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"][: 1 + IS_TF2])
def test_mixed_precision_follows_float32(tones, tmp_path, one_tower, monkeypatch, precision):
    force(monkeypatch, precision=precision)
    monkeypatch.setattr("deepspeech_training.training.start.RunState", partial(RunState, loss_scale=2.0**20))
    train(tones, tmp_path, *COMPARABLE, "--train_batch_size", 9)
    mixed, full = saved(tmp_path), saved(one_tower)
    assert mixed.state.step == full.state.step
    assert (mixed.state.loss_scale < 2**20) == (precision == "float16")
    for name, start in initial_weights(Geometry(16), 4568).items():
        error = np.linalg.norm(mixed.mapped.weights[name] - full.mapped.weights[name])
        assert 0 < error < 0.15 * np.linalg.norm(full.mapped.weights[name] - start), name


@pytest.mark.parametrize("precision", [(), ("--automatic_mixed_precision",)])
def test_the_cudnn_graph_builds_without_a_gpu(tmp_path, precision):
    command("train", "--write_graph", tmp_path / "graph", "--train_cudnn", "--towers", 2, "--n_hidden", 8, *precision)
    text = (tmp_path / "graph").read_text()
    assert text.count('op: "CudnnRNNBackpropV3"') == 2
    assert 'op: "CudnnRNNV3"' in text and "/device:GPU:1" in text
    assert ("DT_HALF" in text) == bool(precision)
    assert text.count('op: "CTCLossV2"') == 2 * IS_TF2
    assert 'op: "CTCLoss"' not in text and 'op: "StridedSliceGrad"' not in text

    nodes = text_format.Parse(text, tf.GraphDef()).node
    stages = [node.device for node in nodes if node.name.endswith("/staged_features")]
    assert stages == ["/device:GPU:0", "/device:GPU:1"]
    sums = [node for node in nodes if node.op == "AddN" and {name[:7] for name in node.input} == {"tower_0", "tower_1"}]
    updates = [node for node in nodes if node.op == "ResourceApplyAdam"]
    assert len(sums) == len(updates) == 12 and {node.device for node in sums + updates} == {"/device:GPU:0"}


def test_gpu_flags_without_a_gpu(tones, tmp_path):
    output = train(tones, tmp_path, "--train_cudnn", "True")
    assert re.search("^W .*NVIDIA", output, re.MULTILINE) and "LSTM kernel: cpu" in output
    assert "--require_gpu" in train(tones, tmp_path, "--train_cudnn", "--require_gpu", status=1)


def test_a_set_smaller_than_a_batch_and_the_dev_loss(tones, tmp_path):
    dev = tones / "dev.csv"
    output = train(tones, tmp_path, "--train_batch_size", 64, "--dev_files", dev, "--dev_batch_size", 2, "--towers", 2)
    assert saved(tmp_path).state.step == 1
    assert float(re.search(r"validating epoch 0 .* loss: (\S+)", output)[1]) == pytest.approx(loss_on(dev, tmp_path))


def test_dropout_follows_the_seed_and_each_rate(tones, tmp_path):
    flags = {"plain": (), "again": (), "seed": ("--random_seed", 1), "rate6": ("--dropout_rate6", 0.5)}
    losses = {
        name: re.search(r"- loss: (\S+)", train(tones, tmp_path / name, *more))[1] for name, more in flags.items()
    }
    assert losses["plain"] == losses["again"] and len(set(losses.values())) == 3


def test_frozen_layers_keep_their_weights_and_have_no_backward_pass(tones, tmp_path):
    train(tones, tmp_path / "run", "--freeze_layers", "1,2,3,lstm")
    start = initial_weights(Geometry(16), 4568)
    moved = {name for name, value in saved(tmp_path / "run").mapped.weights.items() if (value != start[name]).any()}
    assert moved == {"layer_5/weights", "layer_5/bias", "layer_6/weights", "layer_6/bias"}
    for frozen, has_backward in (("1,2,3,4", False), ("1,2,3", True)):
        command("train", "--write_graph", tmp_path / "graph", "--n_hidden", 8, "--freeze_layers", frozen)
        assert ("recurrence_gradient" in (tmp_path / "graph").read_text()) == has_backward


def test_plateau_returns_to_the_best_then_early_stop(tones, tmp_path, monkeypatch):
    rising = iter(range(1, 100))
    monkeypatch.setattr(Towers, "losses", lambda self, batches: np.array([float(next(rising))]))
    flags = ("--dev_files", tones / "dev.csv", "--dev_batch_size", 3, "--reduce_lr_on_plateau", "--plateau_epochs", 2)
    output = train(tones, tmp_path, *flags, "--epochs", 3)
    assert "I Encountered a plateau, reducing learning rate to 0.0001\n" in output
    best, last = saved(tmp_path, "best"), saved(tmp_path)
    assert (best.state.epoch, last.state.epoch) == (1, 3)
    for name, value in {**best.mapped.weights, **best.mapped.optimizer}.items():
        np.testing.assert_array_equal({**last.mapped.weights, **last.mapped.optimizer}[name], value)

    stopping = (*flags, "--epochs", 50, "--early_stop", "--es_epochs", 3)
    assert "I Early stop triggered" in train(tones, tmp_path, *stopping)
    assert "nothing left to train: it stopped early" in train(tones, tmp_path, *stopping, "--resume")
    assert saved(tmp_path).state.epoch == 4 and saved(tmp_path, "best").prefix == best.prefix


def poison(monkeypatch, is_poisoned):
    compute_gradients = Towers.compute_gradients

    def with_nan(self, batches, *arguments):
        for row, clip in enumerate(batches[0].clips):
            if is_poisoned(clip.id):
                batches[0].lengths[row] = 1
                batches[0].features[row] = np.nan
        return compute_gradients(self, batches, *arguments)

    monkeypatch.setattr(Towers, "compute_gradients", with_nan)


def test_a_non_finite_step_is_skipped_and_named(tones, tmp_path, monkeypatch):
    poison(monkeypatch, lambda clip: clip.endswith("train3.wav"))
    output = train(tones, tmp_path, "--epochs", 2)
    assert len(re.findall(r"^E .*loss: \S*train3\.wav", output, re.MULTILINE)) == 2
    assert saved(tmp_path).state.step == 4 and saved(tmp_path).mapped.optimizer


def test_persistent_non_finite_steps_stop_the_run(tones, tmp_path, monkeypatch):
    poison(monkeypatch, lambda clip: True)
    assert "Training stops: 3 steps in a row" in train(tones, tmp_path, "--epochs", 9, status=1)


def test_the_largest_batch_trial_changes_no_weight(tones, tmp_path):
    assert "Trying the largest batch, 4 clips" in train(tones, tmp_path / "tried", "--noskip_batch_test")
    train(tones, tmp_path / "untried")
    assert_same_variables(tmp_path / "tried", tmp_path / "untried")


@pytest.mark.parametrize(
    "error, cause",
    [
        (tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"), "ran out of memory"),
        (tf.errors.InternalError(None, None, "Failed to call ThenRnnForward with model config"), "ThenRnnForward"),
    ],
)
def test_a_batch_that_does_not_fit_is_named_before_the_first_epoch(tones, tmp_path, monkeypatch, error, cause):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(Towers, "compute_gradients", fail)
    output = train(tones, tmp_path, "--noskip_batch_test", status=1)
    assert cause in output and "4 clips of up to" in output and "train.csv:" in output
    assert "Try --train_batch_size 2" in output and "STARTING" not in output


@pytest.mark.parametrize("flag", ["--test_files", "--scorer_path", "--export_dir", "--test_output_file"])
def test_a_later_stage_s_mistake_is_found_before_training(tones, tmp_path, flag):
    bad = tones / "train.csv/nowhere"
    output = train(tones, tmp_path, "--test_files", tones / "dev.csv", flag, bad, status=1)
    assert "train.csv" in output.splitlines()[-1] and "STARTING" not in output


def test_bytes_mode_and_layer_norm_need_no_flag_afterwards(tones, tmp_path):
    flags = ("--bytes_output_mode", "--layer_norm", "--audio_sample_rate", 8000, "--relu_clip", 3)
    output = train(tones, tmp_path, *flags, "--test_files", tones / "dev.csv", "--beam_width", 1)
    assert loss_on(tones / "dev.csv", tmp_path) == reported_loss(output)
    sidecar = json.loads((tmp_path / "train-3.json").read_text())
    assert sidecar["geometry"] == {
        "n_hidden": 16,
        "n_classes": 256,
        "layer_norm": True,
        "relu_clip": 3,
        "network": "deepspeech",
        "inputs": 494,
    }
    assert sidecar["features"]["upper_mel_hz"] == 4000


@pytest.mark.parametrize(
    "heading",
    [
        "2 root error(s) found.\n  (0) Internal: ",
        'Graph execution error:\n\nDetected at node x:\n  File "a"\n    f()\nNode: x\n',
    ],
)
def test_any_failure_of_the_device_gets_its_reason(tones, tmp_path, monkeypatch, heading):
    def fail(*arguments):
        raise tf.errors.InternalError(None, None, f"{heading}Blas GEMM launch failed\n\t [[node x]]")

    monkeypatch.setattr(Towers, "apply_gradients", fail)
    assert re.search(
        "E TensorFlow failed .*Blas GEMM launch failed\nE .*--use_allow_growth", train(tones, tmp_path, status=1)
    )
