"""Checkpoints are written while training goes on. Three steps make an epoch here."""

import errno
import os
import threading

import numpy as np
import pytest

from deepspeech_training.checkpoints.store import RunStore
from deepspeech_training.training.towers import Towers
from tests.trainer import read_variables, saved, train

pytestmark = pytest.mark.slow


def hold_writer_until_step(monkeypatch, last_step):
    """Nothing is written before training has got that far, so a loop that waits for a save fails."""
    compute, write, reached = Towers.compute_gradients, Towers.write_variables, threading.Event()

    def compute_gradients(self, batches, seed, step, *rest):
        if step == last_step:
            reached.set()
        return compute(self, batches, seed, step, *rest)

    def write_variables(self, prefix, **values):
        assert reached.wait(60)
        write(self, prefix, **values)

    monkeypatch.setattr(Towers, "compute_gradients", compute_gradients)
    monkeypatch.setattr(Towers, "write_variables", write_variables)


@pytest.mark.parametrize("more", [(), ("--weight_decay", 1, "--normalize_features", "--average_weights", 1)])
def test_steps_taken_during_a_save_do_not_reach_it(tones, tmp_path, monkeypatch, more):
    flags = ("--dev_files", tones / "dev.csv", *more)
    train(tones, tmp_path / "one", *flags)
    hold_writer_until_step(monkeypatch, 5)
    output = train(tones, tmp_path / "two", *flags, "--epochs", 2)
    assert output.index("Training epoch 1") < output.index("best_dev-3")
    expected, found = (read_variables(tmp_path / name / "train-3") for name in ("one", "two"))
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def test_a_timed_save_is_put_off_while_another_is_written(tones, tmp_path, monkeypatch):
    hold_writer_until_step(monkeypatch, 5)
    train(tones, tmp_path, "--epochs", 2, "--validate_every", 2, "--checkpoint_secs", 1e-9, "--max_to_keep", 0)
    assert {path.stem for path in tmp_path.glob("*.index")} - {"train-6_2"} == {"train-1", "train-6"}


@pytest.mark.parametrize("failing, published", [("best_dev-3", []), ("train-3", ["best_dev-3"])])
def test_a_failure_of_the_writer_ends_the_run_and_only_real_saves_are_announced(
    tones, tmp_path, monkeypatch, failing, published
):
    write = Towers.write_variables

    def write_to_full_disk(self, prefix, **values):
        if prefix.endswith(failing):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(self, prefix, **values)

    monkeypatch.setattr(Towers, "write_variables", write_to_full_disk)
    output = train(tones, tmp_path, "--dev_files", tones / "dev.csv", "--epochs", 9, status=1)
    assert f"E Cannot save {tmp_path / failing}: No space left" in output and "epoch 2" not in output
    assert output.count("I Saved") == len(published) and [path.stem for path in tmp_path.glob("*.index")] == published


def test_a_plateau_waits_for_the_best_to_be_written(tones, tmp_path, monkeypatch):
    save, validations, second_validation = RunStore.save, [], threading.Event()

    def losses(self, batches):
        validations.append(1)
        if len(validations) == 2:
            threading.Timer(0.2, second_validation.set).start()
        return np.array([1.0])

    monkeypatch.setattr(Towers, "losses", losses)
    monkeypatch.setattr(RunStore, "save", lambda *arguments: second_validation.wait(60) and save(*arguments))
    flags = ("--dev_files", tones / "dev.csv", "--dev_batch_size", 3, "--reduce_lr_on_plateau", "--plateau_epochs", 1)
    assert "Loading best" in train(tones, tmp_path, *flags, "--epochs", 2)
    np.testing.assert_array_equal(*(saved(tmp_path, kind).mapped.weights["layer_6/bias"] for kind in ("best", "last")))
