import re

import numpy as np
import pytest

from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.tf_compat import tf
from deepspeech_training.training import objective, towers
from deepspeech_training.training.validation import greedy_text
from tests.trainer import loss_on, saved, train

pytestmark = pytest.mark.slow


def test_greedy_text():
    assert greedy_text(np.array([0, 0, 2, 0, 1, 1, 2, 2]), Alphabet(("a", "b"))) == "aab"
    assert greedy_text(np.array([], np.int64), Alphabet(("a", "b"))) == ""


def greedy_errors(manifest, folder):
    """By way of the test stage's network, a clip at a time."""
    from deepspeech_training.backends.compute import ComputeSettings, choose_compute
    from deepspeech_training.backends.tensorflow.model import TensorFlowModel
    from deepspeech_training.checkpoints.load import load_model
    from deepspeech_training.corpus.settings import CheckSettings
    from deepspeech_training.evaluation.evaluation import read_test_set, run_network
    from deepspeech_training.io.progress import Progress

    with TensorFlowModel(load_model(str(folder), "best"), choose_compute(ComputeSettings())) as network:
        clips, _ = read_test_set(str(manifest), network, CheckSettings(), 0, False)
        outputs = run_network(network, clips, 1, Progress("", 1, False))
        pairs = [(clip.transcript, greedy_text(frames.argmax(axis=1), network.alphabet)) for clip, frames, _ in outputs]
    return sum((count_errors(*pair) for pair in pairs), ErrorCounts())


def test_the_best_by_cer_is_the_averaged_model_that_testing_loads(tones, tmp_path):
    dev, folder = tones / "train.csv", tmp_path / "run"
    output = train(
        *(tones, folder, "--n_hidden", 48, "--layer_norm", "--normalize_features", "--learning_rate", 0.002),
        *("--epochs", 14, "--validate_every", 4, "--average_weights", 2, "--best_by", "cer", "--max_to_keep", 0),
        *("--dev_files", dev, "--dev_batch_size", 5, "--towers", 2, "--train_batch_size", 2),
        *("--summary_dir", tmp_path / "curves"),
    )
    lines = re.findall(r"epoch (\d+) .* - loss: (\S+)\nI Greedy decoding of .* - WER: (\S+), CER: (\S+)\n", output)
    assert [int(line[0]) for line in lines] == [3, 7, 11, 13]
    assert {path.stem for path in folder.glob("train*.index")} == {f"train-{3 * epochs}" for epochs in (4, 8, 12, 14)}
    cer, loss, wer = min((float(cer), float(loss), float(wer)) for _, loss, wer, cer in lines)
    errors = greedy_errors(dev, folder)
    assert 0 < cer < 1 and (wer, cer) == pytest.approx((errors.wer, errors.cer), abs=1e-6)
    assert loss_on(dev, folder) == pytest.approx(loss, abs=1e-4) and saved(folder, "best").state.best_wer == errors.wer
    (events,) = (tmp_path / "curves/dev").iterdir()
    values = [value for event in tf.train.summary_iterator(str(events)) for value in event.summary.value]
    assert min(value.simple_value for value in values if value.tag == "cer") == pytest.approx(errors.cer)
    assert f"Saved new best validating model with CER {cer:f} to" in output


def test_a_best_by_the_other_measure_stays_and_counts_when_that_returns(tones, tmp_path, monkeypatch):
    flags = ("--dev_files", tones / "dev.csv")
    train(tones, tmp_path, *flags, "--best_by", "wer")
    by_wer = saved(tmp_path, "best")
    assert "chosen by another measure" in train(tones, tmp_path, *flags)
    assert saved(tmp_path, "best").state.best_wer is None
    monkeypatch.setattr("deepspeech_training.training.validation.greedy_text", lambda *_: "wrong " * 100)
    train(tones, tmp_path, *flags, "--best_by", "wer")
    assert saved(tmp_path, "best").prefix == by_wer.prefix and saved(tmp_path).state.best_wer == by_wer.state.best_wer


@pytest.mark.parametrize("flag, networks", [(None, 1), ("--metrics_files", 2)])
def test_there_is_a_validation_graph_only_for_a_set_to_score(tones, tmp_path, monkeypatch, flag, networks):
    build, built = towers.logits_and_losses, []
    for module in (towers, objective):
        monkeypatch.setattr(
            module, "logits_and_losses", lambda *given, **named: built.append(1) or build(*given, **named)
        )
    train(tones, tmp_path, *((flag, tones / "dev.csv") if flag else ()))
    assert len(built) == networks
