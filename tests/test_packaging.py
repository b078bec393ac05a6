import os
import shutil
import subprocess
import sys

import pytest

from deepspeech_training.export import wheel
from tests.trainer import ROOT

pytestmark = pytest.mark.slow


def test_a_wheel_trains_outside_the_checkout_and_is_quiet(tones, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "deepspeech_training", source / "deepspeech_training", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.run(arguments, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True)

    assert str(site) in run(sys.executable, "-c", "import deepspeech_training as d; print(d.__file__)").stdout
    flags = ["--train_files", tones / "dev.csv", "--n_hidden", "8", "--epochs", "1", "--checkpoint_dir", "run"]
    flags += ["--recipe", "fine-tune", "--load_train", "init", "--train_batch_size", "1"]
    flags += ["--test_files", tones / "dev.csv", "--test_html_file", "report.html", "--beam_width", "1"]
    result = run(site / "bin/deepspeech-training", "train", *flags)
    assert "8 units, 28 labels" in result.stdout and (tmp_path / "run/train-3.index").exists()
    assert result.stderr == "" and "--normalize_features=True" in (tmp_path / "run/flags.txt").read_text()
    assert (site / "deepspeech_training/keywords.pyi").exists()
    # It has every file that goes into a package, and the list that a package's name is checked against.
    listing = "from deepspeech_training.export import wheel; print(*(path.name for path in wheel._runtime_files()))"
    assert run(sys.executable, "-c", listing).stdout.split() == [path.name for path in wheel._runtime_files()]
    assert (site / "deepspeech_training/export/taken_names.txt").exists()
