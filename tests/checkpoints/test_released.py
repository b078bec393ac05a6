"""Checkpoints written by the real releases."""

import re
import shutil
import tarfile

import numpy as np
import pytest

from tests.trainer import command, digests, loss_on, read_variables, reported_loss, saved

pytestmark = pytest.mark.slow


LOSSES = {
    "v0.5.1_cpu": 0.088938,
    "v0.6.1_cpu": 0.067789,
    "v0.6.1_cudnn": 0.067789,
    "v0.7.0_cudnn": 0.088740,
    "v0.9.3_cpu": 0.088740,
    "v0.9.3_layer_norm": 0.058546,
    "v0.9.3_mixed_precision": 0.050227,
    "v0.9.3_bytes": 0.898799,
    "coqui1.4_cpu": 0.029174,
}


@pytest.fixture
def released(reference_data):
    return reference_data / "checkpoints"


@pytest.mark.parametrize("name", LOSSES)
def test_gives_its_loss_and_fine_tunes_without_a_jump(released, ldc93s1_csv, tmp_path, name):
    assert loss_on(ldc93s1_csv, released / name) == pytest.approx(LOSSES[name], rel=1e-3)
    output = command(
        *("train", "--load_checkpoint_dir", released / name, "--save_checkpoint_dir", tmp_path, "--epochs", 5),
        *("--train_files", ldc93s1_csv, "--dev_files", ldc93s1_csv, "--dropout_rate", 0, "--learning_rate", 1e-4),
    )
    losses = [float(loss) for loss in re.findall(r"^I Finished \w+ epoch .* loss: (\S+)", output, re.MULTILINE)]
    assert losses[0] == pytest.approx(LOSSES[name], rel=1e-3) and max(losses) < 1.2 * LOSSES[name]
    assert "Adam starts fresh" not in output
    assert saved(tmp_path).features == saved(released / name, "best").features


def test_weights_without_adam_give_their_loss_and_warm_up(released, reference_data, tmp_path):
    an4, source = reference_data / "an4", released / "an4_weights_only"
    assert loss_on(an4 / "test.csv", source, "--test_batch_size", 32) == pytest.approx(13.234835, rel=1e-3)
    before = loss_on(an4 / "dev.csv", source, "--test_batch_size", 32)
    output = command(
        *("train", "--load_checkpoint_dir", source, "--save_checkpoint_dir", tmp_path, "--epochs", 1),
        *("--train_files", an4 / "train.csv", "--limit_train", 64, "--train_batch_size", 8),
        *("--test_files", an4 / "dev.csv", "--test_batch_size", 32, "--beam_width", 1),
    )
    assert "Adam starts fresh" in output and reported_loss(output) < 1.05 * before


def test_cudnn_adam_state_maps_exactly(released):
    cudnn, cpu = (saved(released / name, "best").mapped.optimizer for name in ("v0.7.0_cudnn", "v0.9.3_cpu"))
    assert cudnn.keys() == cpu.keys() and len(cpu) == 26
    for name in cpu:
        np.testing.assert_array_equal(cudnn[name], cpu[name])


@pytest.mark.parametrize("name", ["v0.9.3_cpu", "v0.9.3_layer_norm"])
def test_ours_has_the_release_s_variables(released, ldc93s1_csv, tmp_path, name):
    source = released / name / "best_dev-750"
    command(
        "train",
        "--load_checkpoint_dir",
        source,
        "--checkpoint_dir",
        tmp_path,
        "--train_files",
        ldc93s1_csv,
        "--epochs",
        0,
    )
    ours, theirs = read_variables(tmp_path / "train-750"), read_variables(source)
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        assert ours[key].dtype == value.dtype and np.array_equal(ours[key], value), key


def test_a_release_archive_loads_and_trains(released, ldc93s1_csv, tmp_path):
    archive = tmp_path / "deepspeech-0.6.1-checkpoint.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(released / "v0.6.1_cudnn", "deepspeech-0.6.1-checkpoint")
    assert loss_on(ldc93s1_csv, archive) == pytest.approx(LOSSES["v0.6.1_cudnn"], rel=1e-3)
    command("train", "--checkpoint_dir", archive, "--train_files", ldc93s1_csv, "--epochs", 1)
    assert saved(tmp_path / "deepspeech-0.6.1-checkpoint").features.upper_mel_hz == 4000


def test_an_ambiguous_mel_limit_is_said_and_can_be_given(released, ldc93s1_csv, tmp_path):
    bare = shutil.copytree(released / "v0.6.1_cpu", tmp_path / "bare", ignore=shutil.ignore_patterns("flags.txt"))
    assert re.search(r"^W .*--feature_mel_limit 4000", command("inspect", bare), re.MULTILINE)
    assert loss_on(ldc93s1_csv, bare, "--feature_mel_limit", 4000) == pytest.approx(LOSSES["v0.6.1_cpu"], rel=1e-3)


def test_inspect(released):
    before = digests(released / "v0.6.1_cudnn")
    output = command("inspect", released / "v0.6.1_cudnn")
    for fact in ("cuDNN form", "64 units, 29 classes", "mel limit 4000 Hz", "233784", "taken as English"):
        assert fact in output
    assert digests(released / "v0.6.1_cudnn") == before


def test_a_release_s_flags_txt_is_a_flagfile(released, ldc93s1_csv):
    source = released / "v0.9.3_layer_norm"
    flags = ("--flagfile", source / "flags.txt", "--load_checkpoint_dir", source, "--test_files", ldc93s1_csv)
    assert reported_loss(command("evaluate", *flags)) == pytest.approx(LOSSES["v0.9.3_layer_norm"], rel=1e-3)
