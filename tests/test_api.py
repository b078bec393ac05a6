"""`deepspeech_training.api`, and the checks that Python callers get."""

import ast
import copy
import inspect
import logging
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Optional

import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.backends.compute import ComputeSettings
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import Interrupted
from deepspeech_training.feeding.settings import DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.flags import table
from deepspeech_training.io.progress import silenced_standard_error
from deepspeech_training.jobs.train import Job, run_job
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.settings import CheckpointSettings, ScheduleSettings, StepSettings, TrainSettings
from tests.trainer import ROOT, assert_same_variables, train

pytestmark = pytest.mark.slow


def test_from_manifests_to_a_transcript_without_a_printed_line(tones, tmp_path, capfd, caplog):
    caplog.set_level(logging.INFO)
    sets, quiet = {"train_files": [tones / "train.csv"], "dev_files": tones / "dev.csv"}, {"show_progressbar": False}
    run, scorer = tmp_path / "run", tmp_path / "lm.scorer"
    result = api.train(
        recipe="small-data", **sets, checkpoint_dir=run, n_hidden=48, epochs=40, train_batch_size=3, **quiet
    )
    assert result.state.epoch == 40 and result.state.best_wer is not None
    assert (
        api.build_scorer(text=tones / "train.csv", output=scorer, order=2, prune=[0, 0]).file_bytes
        == scorer.stat().st_size
    )
    model, card = api.export(run, export_dir=tmp_path / "model", export_format="onnx")
    (test,) = api.evaluate(model, test_files=tones / "train.csv", scorer_path=scorer, beam_width=32, **quiet)
    assert test.cer < 0.3 and card.endswith(".md")
    with api.load_recognizer(run, scorer_path=scorer, beam_width=32) as recognizer:
        assert recognizer.transcribe_clip(test.clips[0].clip_id).text == test.clips[0].reference
        whole_file = Path(test.clips[0].clip_id).read_bytes()
        assert recognizer.transcribe_clip(whole_file) == recognizer.transcribe_clip(test.clips[0].clip_id)
    with pytest.raises(api.UserError, match="closed"):
        recognizer.stream()
    printed, errors = capfd.readouterr()
    # Other tests have imported TensorFlow before we could set its log level, so its own C++ may speak.
    assert printed == "" and all(".cc:" in line for line in errors.splitlines()) and "Test on " in caplog.text


def test_it_trains_what_the_command_trains_and_records_the_flags(tones, tmp_path):
    train(tones, tmp_path / "command", "--epochs", 2, "--random_seed", 1, "--augment", "add[stddev=1,p=0.5]")
    flags = {"n_hidden": np.int64(16), "epochs": 2, "train_batch_size": 4, "random_seed": 1, "scorer": None}
    api.train(train_files=tones / "train.csv", checkpoint_dir=tmp_path / "api", augment="add[stddev=1,p=0.5]", **flags)
    assert_same_variables(tmp_path / "command", tmp_path / "api")
    train(tones, tmp_path / "again", "--flagfile", tmp_path / "api/flags.txt", "--checkpoint_dir", tmp_path / "again")
    assert_same_variables(tmp_path / "command", tmp_path / "again")

    data = DataSettings([tones / "train.csv"], plan=PlanSettings(4), loader=LoaderSettings(("add[stddev=1,p=0.5]",)))
    settings = TrainSettings(data, CheckpointSettings(tmp_path / "classes"), schedule=ScheduleSettings(2), seed=1)
    run_job(Job(settings, model=ModelRequest(16)))
    assert_same_variables(tmp_path / "command", tmp_path / "classes")


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"lr_schedule": "cosin"}, "choose one of constant, cosine"),
        ({"epoch": 3}, "Did you mean --epochs"),
        ({"seed": 3}, "Did you mean --random_seed"),
        ({"epochs": 2.5}, "a whole number"),
        ({"epochs": "3"}, "must be a number"),
        ({"layer_norm": "false"}, "True or False"),
        ({"dropout_rate": 1}, "below 1"),
        ({"learning_rate": float("nan")}, "above 0"),
        ({"checkpoint_dir": 3}, "text or a path"),
        ({"recipe": "tiny"}, "choose one of encoder, fine-tune"),
        ({"augment": ["echo"]}, "echo"),
        ({"lm_binary_path": "lm.binary"}, "retired"),
        ({"train_files": None}, "nothing to do without train_files"),
        ({}, "Cannot read --train_files a.csv"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(api.UserError, match=message) as caught:
        api.train(**{"train_files": "a.csv", **keywords})
    assert str(copy.copy(caught.value)) == str(caught.value)  # as a pool of processes hands it back


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ScheduleSettings(lr_schedule="cosin"), "choose one of constant, cosine"),
        (lambda: ScheduleSettings(validate_every=0), "1 or more"),
        (lambda: StepSettings(optimizer="sgd"), "choose one of adam, muon"),
        (lambda: StepSettings(dropout_rates=(0, 0, 1, 0)), "below 1"),
        (lambda: CheckpointSettings("run", load_train="lastest"), "choose one of auto"),
        (lambda: ComputeSettings(lstm_kernel="gpu"), "choose one of auto"),
        (lambda: ModelRequest(n_hidden=0), "1 or more"),
        (lambda: Job(load_evaluate="newest"), "choose one of auto"),
        (lambda: DataSettings(("a.csv",), ("b.csv",), dev_split=0.1), "stands in for"),
        (lambda: LoaderSettings(augment=("echo",)), "echo"),
        (
            lambda: TrainSettings(DataSettings("a.csv"), CheckpointSettings("run"), StepSettings(frozen_layers=(99,))),
            "list some",
        ),
    ],
)
def test_the_settings_classes_have_the_command_lines_checks(make, message):
    with pytest.raises(api.UserError, match=message):
        make()


def test_the_settings_classes_take_what_the_command_line_takes():
    assert StepSettings(optimizer="Muon").optimizer == "muon"
    assert DataSettings("a.csv, b.csv").train_files == ("a.csv", "b.csv")
    assert CheckSettings(read_buffer="2KB").read_buffer == 2048
    assert DecoderSettings(scorer_path=None, hot_words=None) == DecoderSettings()
    assert copy.copy(Interrupted(2)).signal_number == 2


def test_calls_that_overlap_give_standard_error_back(capfd):
    first, second = silenced_standard_error(), silenced_standard_error()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    os.write(2, b"dropped")
    second.__exit__(None, None, None)
    os.write(2, b"kept")
    assert capfd.readouterr().err == "kept"


def test_a_keyword_without_an_effect_is_warned_of(caplog):
    with pytest.raises(api.UserError):
        api.evaluate("nowhere", test_files="a.csv", epochs=3, lm_alpha=1)
    assert "--epochs has no effect in this command" in caplog.text and "without --scorer_path" in caplog.text


def test_a_log_level_shows_the_log_for_one_call(tones, tmp_path):
    call = f"api.train(train_files={str(tones / 'dev.csv')!r}, checkpoint_dir='run', n_hidden=4, epochs=1"
    call += ", show_progressbar=False"
    code = f"from deepspeech_training import api; {call}, log_level=1); print('and then'); {call})"
    code += "; import gc; assert not gc.get_freeze_count()"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Finished training epoch 0" in result.stdout and result.stdout.endswith("and then\n") and result.stderr == ""


def test_every_flag_is_a_typed_keyword_and_the_stub_is_current():
    parameters = inspect.signature(api.train).parameters
    assert set(table.by_name(table.GROUPS)) - set(parameters) == {
        "write_graph",
        "lm_alpha_max",
        "lm_beta_max",
        "n_trials",
    }
    assert parameters["epochs"].annotation == Optional[int] and "epochs: passes over" in api.train.__doc__
    writer = runpy.run_path(str(ROOT / "bin/write_keywords.py"))
    assert writer["STUB"].read_text() == writer["stub_text"](), "run bin/write_keywords.py"


def test_the_reference_lists_everything_public():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in api.__all__ if not re.search(rf"`{name}\b", page)] == []


def test_importing_leaves_the_program_as_it_was():
    code = """
import gc, importlib, os, pkgutil, deepspeech_training as package
os.dup2 = gc.freeze = None
in_pytorch = [f".teachers.{name}" for name in ("models", "pretrained", "encoder_graph", "encoder_on_card")]
for module in pkgutil.walk_packages(package.__path__, "deepspeech_training."):
    if not module.name.endswith(("__main__", *in_pytorch)):
        importlib.import_module(module.name)
assert gc.get_freeze_count() == 0 and gc.isenabled()
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_every_public_class_says_what_it_is():
    trees = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "deepspeech_training").rglob("*.py"))
    classes = (node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [node.name for node in classes if node.name[0] != "_" and not ast.get_docstring(node)] == []


def test_a_language_model_is_packaged_although_the_trainer_has_a_retired_flag_of_that_name(tmp_path):
    scorer = tmp_path / "a.scorer"
    built = api.build_scorer(lm=ROOT / "tests/runtime/decoding/data/corpus.arpa", output=scorer)
    assert built.file_bytes == scorer.stat().st_size
    with pytest.raises(api.UserError, match="--lm is retired"):
        api.train(lm="a.arpa", train_files="a.csv")
