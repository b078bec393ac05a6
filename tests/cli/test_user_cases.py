"""Command lines that failed for DeepSpeech's users, with only the paths, the width and the epochs changed.

Their GPU diagnoses are tested in tests/devices.
"""

import shlex
import shutil
from pathlib import Path

import pytest

from deepspeech_training.backends.exports import open_export
from deepspeech_training.tf_compat import tf
from tests.trainer import command, reported_loss, saved

pytestmark = pytest.mark.slow


SETS = "--train_files train.csv --dev_files dev.csv"
CASE_2 = f"--n_hidden 64 --epochs 3 {SETS} --test_files dev.csv --learning_rate 0.0001 --use_allow_growth true"
CASE_3 = (
    f"--n_hidden 64 --checkpoint_dir v0.7.0_cudnn --epochs 2 {SETS} --learning_rate 0.000001 "
    "--scorer_path models.scorer --train_cudnn --use_allow_growth --train_batch_size 32 --dev_batch_size 32 "
    "--es_epochs 10 --early_stop True"
)
CASE_5 = (
    f"--n_hidden 64 --checkpoint_dir v0.7.0_cudnn --export_dir model/ --epochs 2 {SETS} --test_files test.csv "
    "--train_cudnn=True --automatic_mixed_precision=True"
)


@pytest.fixture
def run(reference_data, ldc93s1_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("v0.6.1_cudnn", "v0.7.0_cudnn"):
        Path(name).mkdir()
        for path in (reference_data / "checkpoints" / name).iterdir():
            shutil.copyfile(path, Path(name) / path.name)
    for name in ("train.csv", "dev.csv", "test.csv"):
        shutil.copyfile(ldc93s1_csv, name)
    shutil.copyfile(reference_data / "scorers/pruned_lm.scorer", "models.scorer")
    return lambda line: command("train", *shlex.split(line))


def test_cases_1_and_4_name_the_device_first(run):
    output = run(f"--n_hidden 64 --epochs 1 {SETS} --train_cudnn True --automatic_mixed_precision")
    assert "I Device: CPU" in "".join(output.splitlines()[:3]) and "I FINISHED" in output


@pytest.mark.parametrize(
    "source", ["--checkpoint_dir v0.6.1_cudnn/ --use_cudnn_rnn true", "--cudnn_checkpoint v0.6.1_cudnn"]
)
def test_case_2_uses_the_old_release_s_features(run, source, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    output = run(f"{CASE_2} {source}")
    assert "mel limit 4000 Hz" in output and "Test on dev.csv - WER: 0.000000" in output


def test_case_3_exports_the_weights_just_trained(run):
    for name in "train.csv", "dev.csv":  # The source knows the true text by heart, so no epoch could beat it.
        Path(name).write_text(Path(name).read_text().replace("dark suit", "dark coat"))
    output = run(f"{CASE_3} --export_dir model --save_checkpoint_dir model")
    assert output.index("Trying the largest batch") < output.index("STARTING")
    graph = tf.GraphDef.FromString(Path("model/output_graph.pb").read_bytes())
    (exported,) = (tf.make_ndarray(node.attr["value"].tensor) for node in graph.node if node.name == "layer_6/weights")
    trained, source = (saved(folder, "best").mapped.weights["layer_6/weights"] for folder in ("model", "v0.7.0_cudnn"))
    assert (exported == trained).all() and (exported != source).any()
    assert open_export("model/output_graph.pb").features.upper_mel_hz == 8000


@pytest.mark.parametrize("line", [CASE_5, f"{CASE_3} --automatic_mixed_precision --test_files test.csv"])
@pytest.mark.parametrize("advice", ["", "--load_cudnn"])
def test_case_5_keeps_its_adam_state(run, line, advice):
    assert reported_loss(run(f"{line} {advice}")) < 0.1
    assert saved("v0.7.0_cudnn").mapped.optimizer["beta2_power"] == pytest.approx(0.47172192 * 0.999**2)
