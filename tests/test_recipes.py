import pytest

from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import RECIPES, trainer_flags
from tests.trainer import ROOT, command, loss_on, saved

pytestmark = pytest.mark.slow


def run(recipe, tones, *flags):
    data = ("--train_files", tones / "train.csv", "--dev_files", tones / "dev.csv")
    output = command("train", "--flagfile", ROOT / f"recipes/{recipe}.flags", *data, *flags)
    assert "no effect" not in output
    return output


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_its_flag_file_under_any_other_flags(name):
    def given(*arguments):
        return parse_flags(list(map(str, arguments)), trainer_flags()).given

    others = ("--epochs", 3, "--augment", "volume")
    assert given(*others, "--recipe", name.upper()) == given("--flagfile", RECIPES[name], *others)
    assert "train_batch_seconds" not in given("--recipe", name, "--train_batch_size", 2)
    assert given("--recipe", name, "--augment=")["augment"] == ()


def test_an_unknown_recipe_gets_the_list():
    assert "one of encoder, fine-tune, new-language, none, small-data" in command("train", "--recipe", "tiny", status=1)


def test_the_recipes_need_only_paths_and_both_learn(tones, tmp_path):
    first, second, manifest = tmp_path / "first", tmp_path / "second", tones / "train.csv"
    run("small-data", tones, "--checkpoint_dir", tmp_path / "fresh", "--epochs", 0)
    run("small-data", tones, "--checkpoint_dir", first, "--epochs", 12, "--train_batch_seconds", 1)
    run("fine-tune", tones, "--load_checkpoint_dir", first, "--save_checkpoint_dir", second, "--epochs", 15)
    losses = [loss_on(manifest, folder, "--load_evaluate", "last") for folder in (tmp_path / "fresh", first, second)]
    assert losses[0] > 2 * losses[1] > 3 * losses[2]
    assert saved(second).state.learning_rate == pytest.approx(0.002)
