"""What the best checkpoint has to beat: dev in mixed conditions, a source, and a best by another measure."""

import json
import re
import shutil
import sys
import tarfile

import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.training.towers import Towers
from tests.trainer import assert_same_variables, command, saved, train

pytestmark = pytest.mark.slow


NOISY = ("--dev_augment", "add[stddev=3,domain=features]", "--dev_augment", "volume[dbfs=-30~20]")
RUINOUS = ("--learning_rate", 3)


def figures(output, opening):
    """The numbers of each line that opens so."""
    lines = re.findall(f"^I {opening}.* - (.*)$", output, re.MULTILINE)
    return [[float(number) for number in re.findall(r": ([\d.]+)", line)] for line in lines]


def assert_same_weights(first, second):
    for name, weight in first.mapped.weights.items():
        np.testing.assert_array_equal(weight, second.mapped.weights[name])


@pytest.fixture(scope="module")
def source(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    train(tones, folder, "--epochs", 6, "--learning_rate", 0.003)
    return folder


@pytest.fixture
def fine_tune(tones, source, tmp_path):
    def run(*flags, name="run", status=0):
        sets = ("--load_checkpoint_dir", source, "--dev_files", tones / "dev.csv")
        return train(tones, tmp_path / name, *sets, *flags, status=status)

    return run


def test_dev_is_scored_under_one_draw_too_and_both_choose_the_best(tones, source, fine_tune, tmp_path):
    flags = (*NOISY, "--learning_rate", 1e-20, "--best_by", "cer")  # so that the weights stay as they are
    output = fine_tune(*flags, "--epochs", 2)
    ((recorded,), _), (first, second) = figures(output, "Finished validating"), figures(output, "Finished augmented")
    assert first == second != [recorded]
    assert saved(tmp_path / "run").state.after.loss == pytest.approx((recorded + first[0]) / 2, abs=1e-5)
    others = fine_tune(*flags, "--loader_workers", 3, "--dev_batch_size", 2, "--random_seed", 1, name="other")
    assert figures(others, "Finished augmented") == [pytest.approx(first, rel=1e-5)]
    assert "under other augmentations" in fine_tune(*flags[2:])


def test_a_source_that_no_epoch_beats_stays_the_best_across_a_resume(source, fine_tune, tmp_path):
    fine_tune(*RUINOUS, "--resume")
    output = fine_tune(*RUINOUS, "--resume", "--epochs", 2)
    assert "The source on" not in output and "Saved new best" not in output and "is not loaded" not in output
    assert "is not loaded" in fine_tune("--resume", "--load_checkpoint_dir", tmp_path / "another")
    assert_same_weights(saved(tmp_path / "run", "best"), saved(source))
    state = saved(tmp_path / "run").state
    assert state.epoch == 2 and state.best == state.before and state.after.loss > state.before.loss
    for printed in (output, fine_tune(*RUINOUS, "--resume", "--epochs", 2)):
        assert "W Fine-tuning did not help: no epoch beat the source's dev loss" in printed
        assert re.search(
            f"Before: WER .* loss {state.before.loss:.2f}\nI   After: .* {state.after.loss:.2f}\n", printed
        )


@pytest.mark.parametrize("flags", [(), ("--drop_source_layers", 1)])
def test_a_source_that_stays_the_best_has_not_heard_what_the_run_has(fine_tune, tmp_path, flags):
    assert "did not help" in fine_tune(*RUINOUS, "--augment", "resample", *flags)
    assert [saved(tmp_path / "run", which).heard_narrow_band for which in ("best", "last")] == [False, True]


def test_an_epoch_that_beats_the_source_replaces_it(fine_tune, tmp_path):
    output = fine_tune("--epochs", 3, "--learning_rate", 0.001)
    state = saved(tmp_path / "run", "best").state
    assert figures(output, "The source on") == [pytest.approx(state.before, abs=1e-6)]
    assert state.best == state.after < state.before and "did not help" not in output
    assert len(list(tmp_path.glob("run/best_dev-*.index"))) == 1


def test_dropped_layers_are_judged_against_the_whole_source_which_changes_no_step(
    source, fine_tune, tmp_path, monkeypatch
):
    flags = ("--drop_source_layers", 2, "--learning_rate", 1e-4, "--resume", "--average_weights", 1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Towers, "compute_gradients", lambda *arguments: sys.exit())
        fine_tune(*flags)
    assert "did not help" in fine_tune(*flags)
    assert_same_weights(saved(tmp_path / "run", "best"), saved(source))
    assert len(list(tmp_path.glob("run/best_dev-*.index"))) == 1
    fine_tune(*flags, name="at once")
    assert "nothing shows whether" in fine_tune(*flags, "--dev_files=", name="unmeasured")
    for name in ("run", "at once"):
        assert_same_variables(tmp_path / name, tmp_path / "unmeasured")


def test_a_source_is_measured_with_a_new_alphabet_but_not_in_another_kind_of_labels(fine_tune, tmp_path):
    (tmp_path / "alphabet.txt").write_text("\n".join(" edcbaé") + "\n", "utf-8")
    assert "Before: " in fine_tune("--alphabet_config_path", tmp_path / "alphabet.txt", "--drop_source_layers", 1)
    output = fine_tune("--bytes_output_mode", "--drop_source_layers", 1, name="bytes")
    assert "so it is not measured" in output and "Before: " not in output and "Saved new best" in output


def as_version_4(folder):
    for path in folder.glob("*.json"):
        document = json.loads(path.read_text("utf-8"))
        run = {name: value for name, value in document["run"].items() if name not in ("best_cer", "before", "after")}
        run["dev_sets"] = run["dev_sets"].replace(", then cer", "")
        path.write_text(json.dumps({**document, "format_version": 4, "run": run}), "utf-8")


@pytest.mark.parametrize("best_by", ["wer", "cer"])
def test_the_best_of_a_version_4_run_is_measured_again_and_stays_the_best(tones, tmp_path, monkeypatch, best_by):
    flags = ("--dev_files", tones / "dev.csv", "--resume")
    train(tones, tmp_path, *flags, "--best_by", "wer")
    as_version_4(tmp_path)
    earlier = saved(tmp_path, "best")
    assert "nothing left to train" in train(tones, tmp_path, *flags, "--best_by", best_by, *NOISY)
    assert saved(tmp_path, "best").prefix == earlier.prefix
    texts = iter([""] * 6)  # for the earlier best's three clips, as recorded and augmented
    monkeypatch.setattr("deepspeech_training.training.validation.greedy_text", lambda *_: next(texts, "wrong " * 9))
    output = train(tones, tmp_path, *flags, "--best_by", best_by, *NOISY, "--epochs", 2)
    assert "\nW " not in output and saved(tmp_path).state.epoch == 2 and saved(tmp_path).state.best_cer == 1
    assert_same_weights(saved(tmp_path, "best"), earlier)


def test_a_run_that_never_measured_its_source_does_so_when_it_goes_on(source, fine_tune, tmp_path, monkeypatch):
    archive = tmp_path / "source.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(source, "source")
    with monkeypatch.context() as patch:
        patch.setattr("deepspeech_training.training.loop.find_baselines", lambda *_: [])
        fine_tune(*RUINOUS, "--load_checkpoint_dir", archive)
    as_version_4(tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "orphan")
    assert "did not help" in fine_tune(*RUINOUS)
    assert_same_weights(saved(tmp_path / "run", "best"), saved(source))
    assert saved(tmp_path / "run").state.epoch == 2
    archive.unlink()
    assert "W The source cannot be read again" in fine_tune(*RUINOUS, name="orphan")


def test_the_fine_tune_recipe_needs_something_to_load(tones, tmp_path):
    flags = {"recipe": "fine-tune", "train_files": tones / "train.csv", "checkpoint_dir": tmp_path / "checkpiont"}
    output = command("train", *(f"--{name}={value}" for name, value in flags.items()), status=1)
    assert f"E There is no checkpoint to fine-tune in {tmp_path}/checkpiont" in output
    with pytest.raises(api.UserError, match="Name one with --load_checkpoint_dir"):
        api.train(**flags)
    assert not list(tmp_path.iterdir())
