"""A run that the first release began goes on as that release would have. The figures here are that release's."""

import json
import re
import shutil

import pytest
import soundfile

from deepspeech_training.network import Geometry, initial_weights
from tests.trainer import command, loss_on, saved, train, write_tone_corpus, write_variables

# Shadda, fatha and a nukta letter with its parts: NFC reorders the first two and splits the third.
LETTERS = "ب\u0651\u064e\u095b\u091c\u093c"
FLAGS = ("--limit_train", 10, "--dropout_rate", 0, "--epochs", 3)
SIDECAR = {
    "format_version": 1,
    "serial": 1,
    "geometry": {"n_hidden": 16, "n_classes": 8, "layer_norm": False, "relu_clip": 20.0},
    "features": {"sample_rate": 16000, "window_ms": 32, "step_ms": 20, "upper_mel_hz": 8000.0},
    "alphabet": [" ", *LETTERS],
    "run": {"run_id": "5f0c", "learning_rate": 0.001, "step": 4, "epoch": 1, "position": 1, "plan": "e0ee6e0a501e2132"},
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    write_tone_corpus(folder, "train", 40, seed=1, letters=LETTERS)
    for number in range(0, 40, 3):  # so that the smallest files are not the shortest
        path = str(folder / f"train{number}.wav")
        soundfile.write(path, *soundfile.read(path), "DOUBLE")
    write_variables(folder / "run/train-4", initial_weights(Geometry(16, 8), 0))
    (folder / "run/train-4.json").write_text(json.dumps(SIDECAR))
    return folder


def test_it_resumes_within_an_epoch_to_the_same_losses(corpus, tmp_path):
    run = shutil.copytree(str(corpus / "run"), str(tmp_path / "run"))
    output = train(corpus, run, *FLAGS, "--resume")
    losses = [float(loss) for loss in re.findall(r"Finished training epoch \d - loss: (\S+)", output)]
    assert losses == pytest.approx([13.184743, 12.975448], rel=1e-4) and saved(run).state.step == 9
    assert loss_on(corpus / "train.csv", run) == pytest.approx(20.213286, rel=1e-4)
    assert saved(run).alphabet.first_rules and "data_rules" not in (tmp_path / "run/train-9.json").read_text()


def test_a_run_that_is_fine_tuned_from_it_has_the_present_rules(corpus, tmp_path):
    folders = "--load_checkpoint_dir", corpus / "run", "--save_checkpoint_dir", tmp_path
    command("train", "--train_files", corpus / "train.csv", *folders, "--limit_train", 2, "--epochs", 1)
    assert not saved(tmp_path).alphabet.first_rules


def test_its_scorer_takes_its_spelling_and_another_is_warned_of(corpus, tmp_path):
    (tmp_path / "alphabet.txt").write_text("\n".join(SIDECAR["alphabet"]), "utf-8")
    scorer, run = tmp_path / "a.scorer", ("--checkpoint_dir", corpus / "run")
    for labels, is_warned in (("--alphabet_config_path", tmp_path / "alphabet.txt"), True), (run, False):
        command("scorer", "--text", corpus / "train.csv", "--output", scorer, *labels)
        test = "--test_files", corpus / "train.csv", "--limit_test", 1, "--beam_width", 4, "--scorer_path", scorer
        assert ("scorer --checkpoint_dir" in command("evaluate", *run, *test)) == is_warned
