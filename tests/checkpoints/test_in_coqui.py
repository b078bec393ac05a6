"""Our checkpoints in Coqui STT 1.4, whose Python is named by DEEPSPEECH_COQUI_PYTHON."""

import os
import subprocess

import pytest

from tests.trainer import loss_on, reported_loss, train

pytestmark = pytest.mark.slow


COQUI = os.environ.get("DEEPSPEECH_COQUI_PYTHON")


@pytest.mark.skipif(not COQUI, reason="DEEPSPEECH_COQUI_PYTHON is not set")
@pytest.mark.parametrize("learning", [(), ("--average_weights", 2, "--normalize_features")])
def test_coqui_gives_the_same_loss_and_trains_on(tones, tmp_path, monkeypatch, learning):
    dev = str(tones / "dev.csv")
    train(tones, tmp_path, "--epochs", 3, "--layer_norm", "--dev_files", dev, *learning)
    flags = ["--checkpoint_dir", str(tmp_path), "--n_hidden", "16", "--layer_norm", "true", "--beam_width", "1"]
    expected = loss_on(dev, tmp_path)
    monkeypatch.delenv("TF2_BEHAVIOR", raising=False)  # importing TensorFlow 2 sets it, and it would reach Coqui

    def coqui(module, *more):
        return subprocess.check_output([COQUI, "-m", f"coqui_stt_training.{module}", *flags, *more], text=True)

    assert reported_loss(coqui("evaluate", "--test_files", dev)) == pytest.approx(expected, rel=1e-5)
    assert "FINISHED optimization" in coqui("train", "--train_files", dev, "--epochs", "1", "--skip_batch_test", "true")
