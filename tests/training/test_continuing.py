"""Running a command again, and fine-tuning from a checkpoint."""

import os
import shutil
import sys
import tarfile

import fsspec
import numpy as np
import pytest

from deepspeech_training.checkpoints.mapping import LSTM_KERNEL
from deepspeech_training.checkpoints.store import locked
from deepspeech_training.io.folder import Folder
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.training.towers import Towers
from tests.trainer import (
    assert_same_variables,
    command,
    digests,
    loss_on,
    read_variables,
    reported_loss,
    saved,
    train,
    write_variables,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pristine(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    train(tones, folder, "--epochs", 2, "--learning_rate", 0.002, "--dev_files", tones / "dev.csv")
    return folder


@pytest.fixture
def ours(pristine, tmp_path):
    return type(tmp_path)(shutil.copytree(str(pristine), str(tmp_path / "ours")))


@pytest.fixture
def foreign(pristine, tmp_path):
    """Its last checkpoint has the name that a run from its best will reach."""
    folder = tmp_path / "foreign"
    for name in ("best_dev-6", "train-9"):
        write_variables(folder / name, read_variables(pristine / "train-6"))
        (folder / f"{name}.meta").write_bytes(b"")
    (folder / "flags.txt").write_text("--scorer_path=\n--audio_sample_rate=16000\n")
    (folder / "best_dev_checkpoint").write_text('model_checkpoint_path: "/elsewhere/best_dev-6"\n')
    return folder


def test_again_trains_more_and_equals_one_longer_run(tones, tmp_path, ours):
    flags = ("--learning_rate", 0.002, "--dev_files", tones / "dev.csv")
    output = train(tones, ours, *flags, "--epochs", 2)
    assert "Continued run" in output and "training epoch 0 " in output and "kept from the run's schedule" in output
    train(tones, tmp_path / "longer", *flags, "--epochs", 4)
    assert_same_variables(ours, tmp_path / "longer")


def test_resume_finds_a_run_done_or_finishes_it(tones, ours):
    before = digests(ours)
    assert "nothing left to train" in train(tones, ours, "--epochs", 2, "--resume")
    assert digests(ours) == before
    train(tones, ours, "--epochs", 3, "--resume")
    assert saved(ours).state.epoch == 3


def test_a_worse_epoch_does_not_replace_the_best_after_a_restart(tones, ours):
    best = saved(ours, "best").prefix
    output = train(tones, ours, "--dev_files", tones / "dev.csv", "--learning_rate", 30)
    assert "--learning_rate has changed" in output
    assert saved(ours, "best").prefix == best and saved(ours).state.learning_rate == 30


def test_a_best_on_other_dev_clips_is_kept_but_not_used(tones, ours):
    output = train(tones, ours, "--test_files", tones / "dev.csv", "--beam_width", 1)
    assert f"most recent checkpoint from {ours}/train-9" in output
    assert (ours / "best_dev-6.index").exists()


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001", ".json"])
def test_a_torn_checkpoint_gives_way_to_the_one_before(tones, ours, suffix):
    for name in ("train-6", "best_dev-6"):
        os.truncate(ours / f"{name}{suffix}", 100)
    output = train(tones, ours)
    assert "torn" in output and "Falling back" in output and f"from {ours}/train-3" in output
    assert saved(ours).state.epoch == 2


def test_a_folder_of_torn_checkpoints_is_not_started_over(tones, ours):
    for path in ours.glob("*.json"):
        os.truncate(path, 10)
    assert "torn" in train(tones, ours, status=1)


def test_a_newer_format_is_refused(tones, ours):
    path = ours / "train-6.json"
    path.write_text(path.read_text().replace('"format_version": ', '"format_version": 9'))
    assert "newer deepspeech_training" in train(tones, ours, status=1)


def test_two_runs_cannot_write_one_folder(tones, ours):
    with locked(Folder(str(ours))):
        assert "Another run is writing" in train(tones, ours, status=1)


def test_free_space_is_checked_first(tones, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    output = train(tones, tmp_path, status=1)
    assert "Training needs room" in output and "STARTING" not in output


def test_a_failed_save_leaves_the_folder_as_it_was(tones, ours, monkeypatch):
    write = Towers.write_variables

    def write_to_full_disk(self, prefix, **values):
        write(self, prefix, **values)
        os.symlink("/dev/full", prefix + ".json")

    monkeypatch.setattr(Towers, "write_variables", write_to_full_disk)
    before = sorted(os.listdir(ours))
    output = train(tones, ours, status=1)
    assert "No space left" in output and "train-6 is safe" in output
    assert sorted(os.listdir(ours)) == before


def test_a_source_in_the_save_folder_is_left_whole_and_never_tested(tones, foreign):
    before, dev = digests(foreign), tones / "dev.csv"
    source_loss = loss_on(dev, foreign)
    output = train(tones, foreign, "--epochs", 3, "--max_to_keep", 1, "--test_files", dev, "--beam_width", 1)
    assert "Fine-tuned run" in output and "Learning rate 0.002, from the source" in output
    assert reported_loss(output) == loss_on(dev, foreign) != source_loss == loss_on(dev, foreign / "best_dev-6")
    train(tones, foreign, "--dev_files", dev)
    after = digests(foreign)
    assert after["best_dev_checkpoint.source"] == before.pop("best_dev_checkpoint")
    assert {name: after[name] for name in before} == before


def test_one_of_ours_is_a_source_too_and_the_flag_s_rate_wins(tones, tmp_path, ours):
    before, flags = digests(ours), ("--load_checkpoint_dir", ours, "--learning_rate", 0.001)
    assert "Fine-tuned run" in train(tones, tmp_path / "new", *flags)
    assert "Continued run" in train(tones, tmp_path / "new", *flags)
    state = saved(tmp_path / "new").state
    assert (state.epoch, state.step, state.learning_rate) == (2, 12, 0.001) and digests(ours) == before


def test_a_source_that_is_not_there_is_an_error(tones, tmp_path):
    assert "does not exist" in train(tones, tmp_path, "--load_checkpoint_dir", tmp_path / "typo", status=1)
    assert "no checkpoint" in train(tones, tmp_path / "empty", "--load_train", "last", status=1)


def test_init_starts_over_beside_an_earlier_run(tones, ours):
    assert "Fresh run" in train(tones, ours, "--load_train", "init", "--max_to_keep", 1, "--epochs", 2)
    assert "nothing left" in train(tones, ours, "--load_train", "init", "--resume")
    assert saved(ours).prefix.endswith("train-6_2") and (ours / "train-3.index").exists()


def test_dropped_layers_start_fresh_once(tones, foreign):
    source = saved(foreign, "best").mapped
    assert "Re-initialising layer_2" in train(tones, foreign, "--drop_source_layers", 5, "--epochs", 0)
    start, fresh = saved(foreign).mapped, initial_weights(Geometry(16), 4568)
    np.testing.assert_array_equal(start.weights["layer_1/weights"], source.weights["layer_1/weights"])
    np.testing.assert_array_equal(start.weights[LSTM_KERNEL], fresh[LSTM_KERNEL])
    assert not start.optimizer["layer_2/bias/Adam"].any() and start.optimizer["layer_1/bias/Adam"].any()
    assert start.optimizer["beta2_power"] == source.optimizer["beta2_power"]
    assert "not applied again" in train(tones, foreign, "--drop_source_layers", 5)


def test_a_new_alphabet_keeps_the_shared_columns(tones, tmp_path, ours):
    (tmp_path / "new.txt").write_text("e\nd\né\n \nc\nb\na\n", "utf-8")
    flags = ("--alphabet_config_path", tmp_path / "new.txt")
    train(tones, tmp_path / "new", "--load_checkpoint_dir", ours, *flags, "--epochs", 0)
    old, new = saved(ours, "best").mapped, saved(tmp_path / "new").mapped
    old_classes, new_classes = [5, 4, 0, 3, 2, 1, 28], [0, 1, 3, 4, 5, 6, 7]
    for part, name in (("weights", "weights"), ("weights", "bias"), ("optimizer", "weights/Adam_1")):
        kept, original = (getattr(mapped, part)[f"layer_6/{name}"] for mapped in (new, old))
        np.testing.assert_array_equal(kept[..., new_classes], original[..., old_classes])
    assert new.weights["layer_6/weights"][:, 2].any() and not new.optimizer["layer_6/weights/Adam"][:, 2].any()
    assert "has 28 labels and the file has 7" in train(tones, ours, *flags, status=1)


def test_remote_folders(tones):
    bucket, dev = "memory://continuing", tones / "dev.csv"
    flags = ("--dev_files", dev, "--summary_dir", f"{bucket}/curves", "--max_to_keep", 1)
    train(tones, f"{bucket}/run", *flags)
    output = train(tones, f"{bucket}/run", *flags, "--test_files", dev, "--beam_width", 1)
    assert "Continued run" in output and loss_on(dev, f"{bucket}/run") == reported_loss(output)
    files = fsspec.filesystem("memory")
    assert len(files.glob("/continuing/run/*.index")) == 2 and files.glob("/continuing/curves/train/events*")


def test_a_folder_with_awkward_characters(tones, tmp_path):
    folder = tmp_path / "runs [é] *"
    train(tones, folder)
    assert "1 epochs and 0 steps done" in command("inspect", folder)


def test_flags_txt_repeats_the_run(tones, tmp_path, ours):
    command("train", "--flagfile", ours / "flags.txt", "--checkpoint_dir", tmp_path / "repeat")
    assert_same_variables(ours, tmp_path / "repeat")


def test_the_best_loss_returns_with_its_dev_clips(tones, ours, monkeypatch):
    best = saved(ours, "best")
    train(tones, ours)
    monkeypatch.setattr(Towers, "losses", lambda self, batches: np.array([best.state.best_loss + 1]))
    train(tones, ours, "--dev_files", tones / "dev.csv")
    assert saved(ours, "best").prefix == best.prefix and saved(ours).state.best_loss == best.state.best_loss


def test_a_named_checkpoint_in_the_run_s_folder_is_a_source(tones, ours):
    assert f"Fine-tuned run, from {ours}/train-3" in train(tones, ours / "train-3", "--max_to_keep", 1)
    assert "Continued run" in train(tones, ours / "train-3", "--max_to_keep", 1)
    assert (ours / "train-3.index").exists() and saved(ours).state.step == 9


def test_a_torn_checkpoint_does_not_crowd_out_a_sound_one(tones, ours):
    for name in ("train-6", "best_dev-6"):
        os.truncate(ours / f"{name}.data-00000-of-00001", 0)
    train(tones, ours, "--max_to_keep", 1, "--resume")
    assert saved(ours).prefix.endswith("train-3")


@pytest.mark.parametrize("flags, epochs", [((), 4), (("--load_train", "init"), 2)])
def test_resume_finishes_a_command_that_was_killed_before_its_first_save(tones, ours, monkeypatch, flags, epochs):
    flags = (*flags, "--epochs", 2)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Towers, "compute_gradients", lambda *arguments: sys.exit())
        train(tones, ours, *flags)
    assert "Finished training epoch 1 " in train(tones, ours, *flags, "--resume")
    assert saved(ours).state.epoch == epochs


def test_resume_says_when_the_finished_run_had_other_clips(tones, ours):
    assert "other clips" in train(tones, ours, "--train_files", tones / "dev.csv", "--resume")
    assert "other clips" not in train(tones, ours, "--resume")


def test_another_drop_does_not_end_a_run_whose_source_is_elsewhere(tones, tmp_path, foreign):
    for count, start in ((1, "Fine-tuned run"), (2, "Continued run")):
        assert start in train(tones, tmp_path / "run", "--load_checkpoint_dir", foreign, "--drop_source_layers", count)


def test_an_archive_without_a_checkpoint_is_no_fresh_start(tones, tmp_path):
    tarfile.open(tmp_path / "models.tar.gz", "w:gz").close()
    assert "no checkpoint" in train(tones, tmp_path / "models.tar.gz", status=1)
    assert "No such file" in train(tones, tmp_path / "typo.tar.gz", status=1)
