"""bin/run-an4.sh, on the Python that runs the tests."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.test_scripts import Machine
from tests.trainer import ROOT, digests, write_tone_corpus

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it is a shell script")]

TINY = ["--epochs", "2", "--n_hidden", "16", "--beam_width", "4"]


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "my data"
    folder.mkdir()
    for seed, (name, count) in enumerate({"train": 20, "dev": 2, "test": 3}.items()):
        write_tone_corpus(folder, name, count, seed, letters="αβγδε")
    return folder


@pytest.fixture
def run(tmp_path):
    """The script in a checkout whose environment is the present one."""
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "bin", checkout / "bin")
    (checkout / "recipes").symlink_to(ROOT / "recipes")
    definitions = (ROOT / "bin/environment.sh").read_text().partition("\nchoose_python\n")[0]
    (checkout / "bin/environment.sh").write_text(f"{definitions}\nenvironment='{sys.prefix}' python='{sys.executable}'")

    def run(*arguments, status=0, **variables):
        command, variables = [checkout / "bin/run-an4.sh", *arguments], {**os.environ, **variables}
        result = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert result.returncode == status, result.stdout
        return result.stdout

    return run


def test_a_corpus_in_another_alphabet_becomes_a_model_and_a_second_run_trains_nothing(data, run, tmp_path):
    before, output = digests(data), tmp_path / "my output"
    printed = run(data, *TINY, OUTPUT=str(output))
    assert printed.count("Finished training epoch") == 2 and printed.count(f"Test on {data}/test.csv") == 2
    assert read_alphabet(str(output / "alphabet.txt")).labels == tuple(" αβγδε")
    assert f"lm_alpha={read_scorer(str(output / 'lm.scorer')).alpha}" in printed
    for kind in ("with", "without"):
        assert len(json.loads((output / f"test-{kind}-scorer.json").read_text("utf-8"))) == 3
        assert ("no scorer" in (output / f"test-{kind}-scorer.html").read_text("utf-8")) == (kind == "without")
    assert {path.suffix for path in (output / "model").glob("output_graph.*")} == {".pbmm", ".tflite"}
    assert "nothing left to train" in run(data, *TINY, OUTPUT=str(output))
    assert digests(data) == before


def test_the_corpus_has_its_own_alphabet(data, run, tmp_path):
    (data / "alphabet.txt").write_text(" \nε\nδ\nγ\nβ\nα\nω\n", "utf-8")
    printed = run(data, "--no_such_flag", status=1, OUTPUT=str(tmp_path / "output"))
    assert "no_such_flag" in printed and "Traceback" not in printed
    assert not (tmp_path / "output/alphabet.txt").exists()


def test_nothing_is_written_into_the_corpus(data, run, tmp_path):
    (tmp_path / "link").symlink_to(data)
    assert "Name another with OUTPUT=" in run(data, status=1, OUTPUT=str(tmp_path / "link/new/run"))
    assert not (data / "new").exists()


def test_a_missing_set_is_named(data, run):
    (data / "dev.csv").unlink()
    assert run(data, status=1).startswith(f"E There is no {data}/dev.csv.")


def test_tensorflow_2_comes_before_a_python_3_7(data, tmp_path):
    machine = Machine(tmp_path)
    machine.python("path/python3.7", "3.7")
    assert machine.run("run-an4.sh", data)[1][0] == "3.11 venv"
    assert machine.run("run-an4.sh", data, PYTHON="python3.7")[1][0] == "3.7 venv"
