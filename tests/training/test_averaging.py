import math
import sys

import numpy as np
import pytest

from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.training.averaging import next_gain
from deepspeech_training.training.towers import Towers
from tests.trainer import assert_same_variables, command, read_variables, saved, train

pytestmark = pytest.mark.slow


AVERAGED = ("--average_weights", 2, "--learning_rate", 0.01)


def assert_equal_arrays(first, second):
    assert first and first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def test_upstream_s_names_hold_the_average_and_training_is_as_without_it(tones, tmp_path):
    flags = ("--train_batch_size", 11, "--epochs", 4, "--max_to_keep", 0, "--learning_rate", 0.01)
    train(tones, tmp_path / "plain", *flags)
    train(tones, tmp_path / "averaged", *flags, *AVERAGED)
    steps = [read_variables(tmp_path / f"plain/train-{step}") for step in (1, 2, 3, 4)]
    found, plain = read_variables(tmp_path / "averaged/train-4"), saved(tmp_path / "plain").mapped
    assert set(steps[-1]) == {*plain.weights, *plain.optimizer, "global_step", "learning_rate"}
    assert set(found) == {*steps[-1], *(f"{name}/Unaveraged" for name in plain.weights)}
    for name in plain.weights:
        expected = np.average([step[name] for step in steps], axis=0, weights=np.exp(np.arange(4) / 2))
        np.testing.assert_allclose(found[name], expected, atol=1e-6)
    assert_equal_arrays(saved(tmp_path / "averaged").mapped.unaveraged, plain.weights)
    assert "a moving average" in command("inspect", tmp_path / "averaged")

    assert "drops its average" in train(tones, tmp_path / "averaged", *flags)
    train(tones, tmp_path / "plain", *flags)
    assert_same_variables(tmp_path / "averaged", tmp_path / "plain")


def test_a_long_horizon_is_sampled_and_keeps_its_length():
    state, shares = RunState("run", 1.0), []
    for step in range(1, 4001):
        state, share = next_gain(RunState("run", 1.0, step, average_mass=state.average_mass), 400)
        shares.append(share)
    assert shares[0] == 1 and np.count_nonzero(shares) == 1 + 4000 // 16
    assert np.prod(1 - np.array(shares[-400:])) == pytest.approx(1 / math.e, rel=1e-3)


def test_a_plateau_takes_the_average_back_too(tones, tmp_path, monkeypatch):
    monkeypatch.setattr(Towers, "losses", lambda self, batches: np.array([1.0]))
    flags = ("--dev_files", tones / "dev.csv", "--reduce_lr_on_plateau", "--plateau_epochs", 1, "--epochs", 2)
    train(tones, tmp_path, *AVERAGED, *flags)
    best, last = saved(tmp_path, "best"), saved(tmp_path)
    assert (best.state.epoch, last.state.epoch) == (1, 2) and best.state.average_mass == last.state.average_mass
    assert_equal_arrays(best.mapped.weights, last.mapped.weights)
    assert_equal_arrays(best.mapped.unaveraged, last.mapped.unaveraged)


def test_resume_is_exact_with_every_learning_flag(tones, tmp_path, monkeypatch):
    flags = (
        *("--epochs", 5, "--average_weights", 6, "--normalize_features", "--warmup_steps", 12, "--weight_decay", 0.1),
        *("--lr_schedule", "cosine", "--clip_gradient_norm", 5, "--best_by", "wer", "--validate_every", 2),
        *("--dev_files", tones / "dev.csv", "--checkpoint_secs", 1e-6, "--resume"),
    )
    train(tones, tmp_path / "whole", *flags)
    compute = Towers.compute_gradients
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Towers, "compute_gradients", lambda *given: sys.exit() if given[3] == 8 else compute(*given))
        train(tones, tmp_path / "stopped", *flags)
    assert 6 <= saved(tmp_path / "stopped").state.step <= 8
    train(tones, tmp_path / "stopped", *flags)
    assert_same_variables(tmp_path / "stopped", tmp_path / "whole")
