import json
from dataclasses import replace

import pytest

from deepspeech_training.checkpoints.sidecar import parse_sidecar
from deepspeech_training.errors import UserError
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.training.schedule import step_learning_rate
from tests.trainer import saved, train, write_variables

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


@pytest.mark.parametrize("added", [{}, {"warm_up_steps": 9}, {"best_wer": 0.0}, {"average_mass": 0.5}])
def test_version_2_is_written_only_when_it_is_needed(added):
    old = parse_sidecar(VERSION_1.encode(), "old")
    new, expected = replace(old, state=replace(old.state, **added)), json.loads(VERSION_1)
    expected.update(format_version=2 if added else 1, run={**expected["run"], **added})
    assert json.loads(new.to_json()) == expected and parse_sidecar(new.to_json(), "new") == new


@pytest.mark.parametrize("last_label, version", [("e", 1), ("é", 3), ("ee", 3)])
def test_a_new_run_records_its_rules_and_keeps_out_releases_that_would_spell_otherwise(last_label, version):
    old = parse_sidecar(VERSION_1.encode(), "old")
    new = replace(old, spec=replace(old.spec, alphabet=Alphabet((*" abcd", last_label))))
    document = json.loads(new.to_json())
    assert (document["format_version"], document["data_rules"]) == (version, 2)
    assert old.spec.alphabet.first_rules and not parse_sidecar(new.to_json(), "new").spec.alphabet.first_rules
    with pytest.raises(UserError, match="newer"):
        parse_sidecar(json.dumps({**document, "data_rules": 3}).encode(), "newer")
