import re
import shutil
from dataclasses import replace
from pathlib import Path

import fsspec.implementations.memory
import pytest

from deepspeech_training.feeding.settings import DataSettings
from deepspeech_training.training.settings import CheckpointSettings, TrainSettings
from deepspeech_training.training.summaries import Summaries, summary_folder
from tests.trainer import train

pytestmark = pytest.mark.slow


def test_only_a_shared_folder_is_divided_among_runs():
    settings = TrainSettings(DataSettings(("a.csv",)), CheckpointSettings("runs/my model/"), summary_dir="curves")
    assert summary_folder(settings, "0123456789") == "curves"
    shared = replace(settings, summary_dir_is_shared=True)
    assert summary_folder(shared, "0123456789") == "curves/my_model-01234567"
    assert summary_folder(replace(shared, summary_dir=""), "0123456789") == ""


def test_a_drivers_own_error_stops_the_curves_and_nothing_else(monkeypatch, caplog):
    def refuse(*arguments):
        raise RuntimeError("the token has expired")

    monkeypatch.setattr(fsspec.implementations.memory.MemoryFileSystem, "put_file", refuse)
    with Summaries("memory://refused") as summaries:
        summaries.add("train", 1, step_loss=2.0)
    assert "No more curves are written to --summary_dir memory://refused: the token has expired" in caplog.text


def test_a_run_keeps_its_own_folder_and_says_which(tones, tmp_path):
    def folder_of(*flags):
        return Path(re.search("I TensorBoard folder: (.*)", train(tones, tmp_path / "run", *flags))[1])

    first = folder_of()
    assert first == folder_of() == folder_of("--resume", "--epochs", 2) and list(first.glob("train/events*"))
    begun_again = folder_of("--load_train", "init")
    shutil.rmtree(tmp_path / "run")
    assert len({first, begun_again, folder_of()}) == 3
    assert folder_of("--summary_dir", tmp_path / "mine") == tmp_path / "mine"
