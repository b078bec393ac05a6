"""The wheel of `--export_format package`: its name, its contents, its check, and its life in other Pythons."""

import email
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import setuptools
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from websockets.sync.client import connect
from wheel.wheelfile import WheelFile

from deepspeech_training import api
from deepspeech_training.errors import UserError
from deepspeech_training.export import package, package_trial, wheel
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.exporter import export
from deepspeech_training.export.package_name import package_name
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.runtime.alphabet import Alphabet
from tests.export.models import SENTENCE, SMOKE, random_model
from tests.export.outside import from_stock_program, run
from tests.export.packages import write_unchecked
from tests.runtime.serving import test_openai, test_wyoming
from tests.trainer import ROOT, command, train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "given, module",
    [
        ("model", "model"),
        ("CzechSmall", "CzechSmall"),
        (" My  Model ", "my_model"),
        ("czech-small", "czech_small"),
        ("Čeština (malá) v2.1", "cestina_mala_v2_1"),
        ("_private__one_", "private_one"),
        ("../up", "up"),
        ("deepspeech", "deepspeech"),
    ],
)
def test_a_name_as_typed_becomes_one_that_imports_and_installs(given, module):
    name = package_name(ModelCard(model_name=given, model_version="v1.0-beta"))
    assert name == (module, "1.0b0")
    project, version, _, _ = parse_wheel_filename(name.file_name)
    assert (project, str(version)) == (module.lower().replace("_", "-"), "1.0b0")


@pytest.mark.parametrize(
    "flag, value, reason",
    [
        ("name", "1st", "starts with a digit. Give another, such as model_1st"),
        ("name", "русский", "only the letters a to z, not 'р'"),
        ("name", "class", "a keyword"),
        ("name", "None", "a keyword"),
        ("name", "test", "has the name test"),
        ("name", "Wave", "has the name wave"),
        ("name", "imageio-ffmpeg", "has the name imageio_ffmpeg"),
        ("name", "NUL", "has the name nul"),
        ("name", "--", "no letters"),
        ("name", "x" * 61, "the limit is 60"),
        ("version", "2024-01-05", "such as 2024.01.05,"),
        ("version", "final", "such as 1.0,"),
    ],
)
def test_a_name_or_version_that_cannot_be_is_refused_before_training(tones, tmp_path, flag, value, reason):
    flags = ("--export_dir", tmp_path / "out", "--export_format", "package", f"--export_model_{flag}={value}")
    assert reason in train(tones, tmp_path / "run", *flags, status=1)
    assert not (tmp_path / "run").exists()
    ExportSettings("out", card=ModelCard(**{f"model_{flag}": value}))  # The other formats take it.


def test_a_scorer_of_another_alphabet_is_refused_before_training(tones, tmp_path, scorers):
    (tmp_path / "alphabet.txt").write_text(Alphabet(tuple("abcde ")).to_text())
    flags = ("--export_dir", tmp_path / "out", "--export_format", "package", "--scorer_path", scorers["closed"])
    printed = train(tones, tmp_path / "run", *flags, "--alphabet_config_path", tmp_path / "alphabet.txt", status=1)
    assert "was made for another alphabet" in printed and "no effect" not in printed
    assert not list(tmp_path.glob("run/*.index"))


def test_no_module_of_this_python_or_library_of_a_package_can_be_its_name():
    libraries = [Requirement(text).name for text in sum(wheel.EXTRAS.values(), wheel.REQUIREMENTS)]
    libraries += package_trial._ABSENT  # The trial could not import a package of such a name.
    for name in [*libraries, *(name for name in getattr(sys, "stdlib_module_names", ()) if name[0] != "_")]:
        with pytest.raises(UserError, match="has the name"):
            package_name(ModelCard(model_name=name))


def test_the_wheel_is_valid_whole_and_the_same_every_time(tmp_path, scorers):
    scorer = shutil.copy(scorers["closed"], tmp_path / "my language.scorer")
    first = write_unchecked(random_model(), tmp_path / "1", scorer_path=str(scorer))
    os.utime(scorer, (1e9, 1e9))
    assert first.read_bytes() == write_unchecked(random_model(), tmp_path / "2", scorer_path=str(scorer)).read_bytes()
    with WheelFile(first) as archive:  # which checks each file against the RECORD
        files = {name: archive.read(name) for name in archive.namelist()}
    recorded = [line.split(",")[0] for line in files["tiny-0.0.1.dist-info/RECORD"].decode().splitlines()]
    assert recorded == list(files) and {name.split("/")[0] for name in files} == {"tiny", "tiny-0.0.1.dist-info"}
    assert files["tiny/data/lm.scorer"] == scorers["closed"].read_bytes()
    assert files["tiny-0.0.1.dist-info/LICENSE.txt"] == (ROOT / "LICENSE").read_bytes()
    assert b"model_name: tiny\n" in files["tiny/MODEL_CARD.md"] and "tiny/runtime/serving/page.html" in files
    assert not [name for name in files if "__pycache__" in name]


def test_the_text_of_a_card_stays_text(tmp_path):
    text = "Zoë \"'''\nRequires-Dist: other\r\x85\u2028\0\udcff"
    card = ModelCard(text, "tiny\n", "1", text, text, text, description=f"Name: other\n\n{text}")
    plain, odd = (write_unchecked(random_model(), tmp_path, **more) for more in ({}, {"card": card}))
    files = [
        {name: zipfile.ZipFile(path).read(name) for name in zipfile.ZipFile(path).namelist()} for path in (plain, odd)
    ]
    assert all(files[1][name] == content for name, content in files[0].items() if name.endswith(".py"))
    metadata = email.message_from_string(files[1]["tiny-1.dist-info/METADATA"].decode("utf-8"))
    assert metadata.get_all("Name") == ["tiny"] and metadata["Author"] == "Zoë \"''' Requires-Dist: other"
    assert len(metadata.get_all("Requires-Dist")) == len(sum(wheel.EXTRAS.values(), wheel.REQUIREMENTS))


@pytest.mark.parametrize("minor", range(9, 18))
def test_every_python_gets_one_requirement_of_each_library(minor):
    requirements = map(Requirement, wheel.REQUIREMENTS)
    names = [
        each.name for each in requirements if not each.marker or each.marker.evaluate({"python_version": f"3.{minor}"})
    ]
    assert sorted(names) == ["numba", "numpy", "onnxruntime", "soundfile", "soxr"]


def test_the_extras_are_what_the_trainer_is_tested_with(monkeypatch):
    declared = {}
    monkeypatch.setattr(setuptools, "setup", declared.update)
    runpy.run_path(str(ROOT / "setup.py"))
    extras = set(sum(wheel.EXTRAS.values(), ()))
    assert extras <= {*declared["install_requires"], *declared["extras_require"]["microphone"]}


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("weights", "its outputs differ"),
        (b"import pandas", "does not run .*pandas"),
        (b"from deepspeech_training import runtime", "does not run .*deepspeech_training"),
    ],
)
def test_a_package_that_fails_its_trial_is_not_kept(tmp_path, monkeypatch, fault, reason):
    if fault == "weights":
        real = package.onnx_network
        monkeypatch.setattr(package, "onnx_network", lambda _, *rest: real(random_model(seed=1), *rest))
    else:
        monkeypatch.setattr(wheel, "_INIT", fault)
    with pytest.raises(UserError, match=reason):
        export(random_model(), ExportSettings(str(tmp_path), formats=("onnx", "package")))
    assert os.listdir(tmp_path) == []


@pytest.fixture(scope="module")
def exported(trained, scorers, tmp_path_factory):
    """The one package that is made by the command, with its check."""
    folder = tmp_path_factory.mktemp("it's a package")
    printed = command(
        *("train", "--checkpoint_dir", trained["plain"], "--export_dir", folder, "--export_format", "package"),
        *("--export_model_name", "Dark Suit", "--scorer_path", scorers["closed"], "--lm_beta", 3),
    )
    assert "any.whl (0." in printed and "matches the checkpoint" in printed and "\nW " not in printed
    return folder / "dark_suit-0.0.1-py3-none-any.whl"


def test_inspect_describes_a_package_and_its_scorer(exported, tmp_path):
    printed = command("inspect", exported.parent)
    assert "`from dark_suit import Model`" in printed and "its scorer, beam_width 1024, lm_beta 3.0" in printed
    assert f"Scorer:         {exported}:lm.scorer" in printed and f"fits {exported}\n" in printed
    (tmp_path / "cut.whl").write_bytes(exported.read_bytes()[:-100])
    zipfile.ZipFile(tmp_path / "other.whl", "w").close()
    for name, reason in ("cut", "is not a whole wheel"), ("other", "no speech model"), ("absent", "Cannot read"):
        assert reason in command("inspect", tmp_path / f"{name}.whl", status=1)


def test_the_trainer_runs_a_package_with_its_scorer_and_settings(exported, scorers, tmp_path):
    with api.load_recognizer(exported, beam_width=8) as recognizer:
        assert recognizer.transcribe_clip(SMOKE / "synthesised.wav").text == SENTENCE
        assert (recognizer.decoder.beta, recognizer.decoder.settings.beam_width) == (3, 8)
    with api.load_recognizer(exported, scorer_path=scorers["closed"]) as recognizer:
        assert recognizer.decoder.beta == recognizer.decoder.scorer.beta != 3
    with pytest.raises(UserError, match=re.escape(f"{exported} is an export, and cannot be trained")):
        api.train(checkpoint_dir=exported, train_files=SMOKE / "synthesised.csv")
    flags = ("--model", exported, "--dev_files", SMOKE / "synthesised.csv", "--write_scorer")
    assert "--write_scorer cannot change" in command("tune", *flags, status=1)
    printed = command("check", SMOKE / "synthesised.csv", "--model", exported, status=1)
    assert "is a package, not a checkpoint" in printed


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"layout": 2}, "later release"),
        ({"decoding": {"test_output_file": "x"}}, "damaged"),
        ({"decoding": 1}, "damaged"),
    ],
)
def test_a_package_sets_no_flag_but_the_decoders(tmp_path, change, reason):
    with zipfile.ZipFile(write_unchecked(random_model(), tmp_path)) as archive:
        fields = json.loads(archive.read("tiny/data/package.json"))
    with zipfile.ZipFile(tmp_path / "changed.whl", "w") as archive:
        archive.writestr("tiny/data/package.json", json.dumps({**fields, **change}))
    with pytest.raises(UserError, match=reason):
        api.load_recognizer(tmp_path / "changed.whl")


def _installed(variable, folder, monkeypatch, *wheels):
    """A Python that has a package's dependencies and nothing of the trainer. The wheels go into `folder`."""
    python = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.path.join(os.path.dirname(python), "../compiled"))  # for the next run
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip = (python, "-m", "pip", "install", "--no-index")
    run(*pip, "--dry-run", *(f"{path}[serve]" for path in wheels))  # It has all that they ask for.
    run(*pip, "--no-deps", "--target", folder, *wheels)
    return python


_TWO_PACKAGES = """
import json, sys, wave, numpy, dark_suit, tiny
clips = [numpy.frombuffer(wave.open(path).readframes(1 << 30), numpy.int16) for path in sys.argv[1:]]
model, other = dark_suit.Model(), tiny.Model()
other.setBeamWidth(2)
print(json.dumps([[model.stt(clip), other.stt(clip)] for clip in clips]))
"""


def test_on_a_new_python_two_packages_give_what_evaluate_does(exported, trained, scorers, clips, tmp_path, monkeypatch):
    model = random_model(Alphabet(tuple("žluť ")))
    other = write_unchecked(model, tmp_path / "other")
    site = tmp_path / "site"
    python = _installed("DEEPSPEECH_PACKAGE_PYTHON", site, monkeypatch, exported, other)
    flags = {"test_files": clips.manifest, "show_progressbar": False}
    tests = [
        *api.evaluate(trained["plain"], scorer_path=scorers["closed"], lm_beta=3, **flags),
        *api.evaluate(other, beam_width=2, drop_unknown_characters=True, **flags),
    ]
    texts = [{clip.clip_id: clip.hypothesis for clip in test.clips} for test in tests]
    expected = [[each[str(path)] for each in texts] for path in clips.paths]
    assert json.loads(run(python, "-c", _TWO_PACKAGES, *clips.paths, site=site)) == expected
    lines = run(python, "-m", "dark_suit", *clips.paths, site=site).splitlines()
    assert lines == [text.strip() for text, _ in expected] and len(set(lines)) > 1

    serving = [python, "-m", "dark_suit", "serve", "--port", "0", "--wyoming_port", "0", "--language", "en"]
    with subprocess.Popen(serving, cwd=site, stdout=subprocess.PIPE, text=True) as server:
        try:
            port, wyoming_port = (int(re.search(r"1:(\d+)", server.stdout.readline())[1]) for _ in range(2))
            file = test_openai.part("file", Path(clips.paths[0]).read_bytes())
            uploaded = test_openai.post(port, test_openai.form(file))
            (command,) = test_wyoming.heard(wyoming_port, test_wyoming.command(clips.samples[0].tobytes()))
            with connect(f"ws://127.0.0.1:{port}") as client:
                client.send('{"config": {"sample_rate": 16000}}')
                client.send(clips.samples[0].tobytes())
                replies = [client.recv()]
                client.send('{"eof" : 1}')
                replies.append(client.recv())
        finally:
            server.terminate()
    assert " ".join(json.loads(reply).get("text", "") for reply in replies).strip() == SENTENCE
    assert json.loads(uploaded.text)["text"] == command == SENTENCE and server.returncode == 0


def test_on_python_3_9_a_stock_program_runs_with_only_its_import_changed(
    exported, trained, scorers, clips, tmp_path, monkeypatch
):
    python = _installed("DEEPSPEECH_PACKAGE_OLD_PYTHON", tmp_path / "site", monkeypatch, exported)
    model = shutil.copy(trained["plain"] / "export/output_graph.pbmm", tmp_path)
    ours, stock = (
        from_stock_program(python, module, model, scorers["open"], *clips.paths, site=tmp_path / "site")
        for module in ("dark_suit", "deepspeech")
    )
    assert ours == stock and stock["clips"][0]["text with no scorer"] == SENTENCE
