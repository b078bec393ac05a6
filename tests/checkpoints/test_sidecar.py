import json

import pytest

from deepspeech_training.checkpoints.sidecar import FORMAT_VERSION, parse_sidecar
from deepspeech_training.errors import UserError
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.training.schedule import step_learning_rate
from tests.trainer import saved, train, write_tone_corpus, write_variables

pytestmark = pytest.mark.slow


VERSION_1 = """{
  "format_version": 1,
  "serial": 4,
  "geometry": {"n_hidden": 16, "n_classes": 7, "layer_norm": false, "relu_clip": 20.0},
  "features": {"sample_rate": 16000, "window_ms": 32, "step_ms": 20, "upper_mel_hz": 8000.0},
  "alphabet": [" ", "a", "b", "c", "d", "e"],
  "run": {
    "run_id": "5f0c", "learning_rate": 0.001, "step": 6, "source": "old/best_dev-0", "dropped_layers": 0,
    "learning_rate_flag": null, "epoch": 2, "first_epoch": 0, "position": 0, "train_clips": "", "plan": "",
    "loss_sum": 0.0, "loss_clips": 0, "dev_sets": "", "best_loss": null, "stalled_epochs": 0, "stopped_early": false,
    "warm_up_steps_left": 194, "loss_scale": 32768.0, "steps_at_loss_scale": 0, "skipped_in_a_row": 0
  }
}"""


def test_a_version_1_run_resumes_in_the_middle_of_its_warm_up(tones, tmp_path):
    write_variables(tmp_path / "train-6", initial_weights(Geometry(16, 7), 0))
    (tmp_path / "train-6.json").write_text(VERSION_1)
    train(tones, tmp_path, "--resume", "--epochs", 3)
    state = saved(tmp_path).state
    assert (state.run_id, state.step) == ("5f0c", 9) and step_learning_rate(state) == pytest.approx(0.001 * 10 / 201)


ADDED_BY_VERSION = {
    1: {},
    2: {"run": {"warm_up_steps": 300, "best_wer": 0.5}},
    3: {"data_rules": 2, "alphabet": [*" abcd", "é"]},
    4: {"data_rules": 2, "geometry": {"network": "convolutional"}},
}


def stored_as(version):
    document = {**json.loads(VERSION_1), "format_version": version}
    for key, added in ADDED_BY_VERSION[version].items():
        document[key] = {**document[key], **added} if isinstance(added, dict) else added
    return document


@pytest.mark.parametrize("version", ADDED_BY_VERSION)
def test_every_version_opens_whole_and_is_saved_as_the_present_one(version):
    stored = stored_as(version)
    old = parse_sidecar(json.dumps(stored).encode(), "old")
    new = json.loads(old.to_json())
    assert all(stored[key].items() <= new[key].items() for key in ("geometry", "features", "run"))
    assert (new["format_version"], new["alphabet"]) == (FORMAT_VERSION, stored["alphabet"])
    assert parse_sidecar(old.to_json(), "new") == old and old.spec.heard_narrow_band is None


def test_a_version_4_run_resumes(tones, tmp_path):
    write_variables(tmp_path / "train-6", initial_weights(Geometry(16, 7, network="convolutional"), 0))
    (tmp_path / "train-6.json").write_text(json.dumps(stored_as(4)))
    train(tones, tmp_path, "--resume", "--epochs", 3)
    assert (saved(tmp_path).state.run_id, saved(tmp_path).state.step) == ("5f0c", 9)


def test_a_later_version_is_refused():
    with pytest.raises(UserError, match="newer"):
        parse_sidecar(json.dumps({**stored_as(1), "format_version": FORMAT_VERSION + 1}).encode(), "newer")


def test_a_run_without_data_rules_begins_its_unfinished_epoch_again(tmp_path):
    letters = "ب\u0651\u064e\u095b\u091c\u093c"  # NFC, to which such a run brought its text, changes these
    write_tone_corpus(tmp_path, "train", 10, seed=1, letters=letters)
    stored = {**stored_as(1), "alphabet": [" ", *letters]}
    stored["geometry"]["n_classes"] = 8
    stored["run"].update(position=1, plan="e0ee6e0a501e2132")
    write_variables(tmp_path / "run/train-6", initial_weights(Geometry(16, 8), 0))
    (tmp_path / "run/train-6.json").write_text(json.dumps(stored))
    assert "the unfinished epoch starts again" in train(tmp_path, tmp_path / "run", "--resume", "--epochs", 3)
    state = saved(tmp_path / "run").state
    assert (state.run_id, state.epoch, state.step) == ("5f0c", 3, 9)
