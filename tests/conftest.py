"""Fixtures for the whole suite."""

import logging
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.tone_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real speech and released checkpoints; tests that need it are skipped without it."""
    folder = os.environ.get("DEEPSPEECH_REFERENCE_DATA")
    if not folder:
        pytest.skip("DEEPSPEECH_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep default checkpoint, summary and cache folders out of the real home."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


@pytest.fixture(autouse=True)
def plain_logging():
    """Undo what a command run in this process did to logging, so that `caplog` works in every test.

    It runs after the fixtures of wider scope, whose commands it has to undo too.
    """
    logger = logging.getLogger("deepspeech_training")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A folder with train.csv (11 clips) and dev.csv (3), in a language whose letters are tones."""
    from tests.trainer import write_tone_corpus

    folder = tmp_path_factory.mktemp("tones")
    write_tone_corpus(folder, "train", 11, seed=1)
    write_tone_corpus(folder, "dev", 3, seed=2)
    return folder


@pytest.fixture(scope="session")
def toy_scorer(tmp_path_factory):
    """A 4-gram of the decoder's data/corpus.txt. Tests must not change it."""
    from tests.runtime.decoding.helpers import DATA, scorer_from_model

    return scorer_from_model(tmp_path_factory.mktemp("scorer"), DATA / "trie.binary")


@pytest.fixture(scope="session")
def ldc93s1_csv(reference_data, tmp_path_factory):
    """A manifest of the clip that the reference checkpoints know by heart."""
    path = tmp_path_factory.mktemp("ldc93s1") / "one.csv"
    sentence = "she had your dark suit in greasy wash water all year"
    path.write_text(f"wav_filename,transcript\n{reference_data / 'ldc93s1/LDC93S1.wav'},{sentence}\n")
    return path


@pytest.fixture(scope="session")
def stand_in_library(tmp_path_factory):
    """tests/card's stand-in for CUDA and cuDNN, as one shared library."""
    if not shutil.which("cc") or (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the stand-in card needs a C compiler, on x86-64 Linux")
    library = tmp_path_factory.mktemp("card") / "stand_in.so"
    sources = sorted((Path(__file__).parent / "card").glob("*.c"))
    # TensorFlow exports functions of the same names, and the stand-in's own calls must not go to those.
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", library, *sources], check=True)
    return library
