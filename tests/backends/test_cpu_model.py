"""A checkpoint on a CPU needs no TensorFlow, and gives TensorFlow's results."""

import subprocess
import sys

import numpy as np
import pytest

from deepspeech_training import loading
from deepspeech_training.backends.compute import ComputeSettings
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.backends.native.product import Dense
from deepspeech_training.backends.tensorflow.model import TensorFlowModel
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.evaluation import Evaluation
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.features import context_windows
from tests.trainer import loss_on, train

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(loading.needs_tensorflow(ComputeSettings()), reason="this machine has a card"),
]


@pytest.mark.parametrize("flags", [["--n_hidden", 160], ["--layer_norm", "--n_hidden", 21]])
def test_both_runtimes_agree_on_a_ragged_batch(tones, tmp_path, flags):
    train(tones, tmp_path, *flags)
    clips = [np.random.RandomState(frames).randn(frames, 26).astype("f") for frames in (7, 0, 230, 1)]
    in_tensorflow = ModelSource(str(tmp_path), compute=ComputeSettings("cpu"))
    with open_network(ModelSource(str(tmp_path))) as plain, open_network(in_tensorflow) as usual:
        assert isinstance(plain, NativeModel) and isinstance(usual, TensorFlowModel)
        for found, expected in zip(plain.probabilities(clips), usual.probabilities(clips)):
            np.testing.assert_allclose(found, expected, atol=1e-5)
        for network in (plain, usual):
            windows = context_windows(clips[2])
            first, state = network.step(windows[:11], network.initial_state())
            streamed = np.concatenate([first, network.step(windows[11:], state)[0]])
            np.testing.assert_allclose(streamed, usual.probabilities(clips)[2], atol=1e-5)
    arguments = tones / "train.csv", tmp_path, "--test_batch_size", 4
    assert loss_on(*arguments) == pytest.approx(loss_on(*arguments, "--lstm_kernel", "cpu"), rel=1e-5)


def test_running_out_of_memory_names_the_flag_to_lower(checkpoint, tones, monkeypatch):
    def refuse(self, rows):
        raise MemoryError

    monkeypatch.setattr(Dense, "__call__", refuse)
    with open_network(ModelSource(str(checkpoint))) as network:
        with pytest.raises(UserError, match="out of memory on 2 s of audio. Lower --batch_seconds"):
            network.probabilities([np.zeros((100, 26), "f")])
        with pytest.raises(UserError, match="out of memory .* Lower --test_batch_size"):
            Evaluation(network, EvaluationSettings((str(tones / "dev.csv"),))).run_on(network)


def test_a_product_is_the_same_on_any_number_of_threads():
    random = np.random.RandomState(0)
    rows, weights = random.randn(333, 500).astype("f"), random.randn(500, 310).astype("f")
    alone, together = (Dense(weights, threads)(rows) for threads in (1, 3))
    assert np.array_equal(alone, together)
    np.testing.assert_allclose(alone, rows @ weights, atol=1e-3)


def test_a_test_does_not_import_tensorflow(checkpoint, tones):
    code = "import sys; sys.modules['tensorflow'] = None; from deepspeech_training.cli.main import main; exit(main())"
    flags = ["--checkpoint_dir", checkpoint, "--test_files", tones / "dev.csv", "--beam_width", "4"]
    assert b"Test on " in subprocess.check_output([sys.executable, "-c", code, "evaluate", *flags])
