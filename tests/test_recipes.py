import pytest

from tests.trainer import ROOT, command, loss_on, saved


def run(recipe, tones, *flags):
    data = ("--train_files", tones / "train.csv", "--dev_files", tones / "dev.csv")
    output = command("train", "--flagfile", ROOT / f"recipes/{recipe}.flags", *data, *flags)
    assert "no effect" not in output
    return output


def test_the_recipes_need_only_paths_and_both_learn(tones, tmp_path):
    first, second, manifest = tmp_path / "first", tmp_path / "second", tones / "train.csv"
    run("small-data", tones, "--checkpoint_dir", tmp_path / "fresh", "--epochs", 0)
    run("small-data", tones, "--checkpoint_dir", first, "--epochs", 12, "--train_batch_seconds", 1)
    run("fine-tune", tones, "--load_checkpoint_dir", first, "--save_checkpoint_dir", second, "--epochs", 15)
    losses = [loss_on(manifest, folder, "--load_evaluate", "last") for folder in (tmp_path / "fresh", first, second)]
    assert losses[0] > 2 * losses[1] > 3 * losses[2]
    assert saved(second).state.learning_rate == pytest.approx(0.002)
