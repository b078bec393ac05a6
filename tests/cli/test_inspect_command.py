"""`inspect` on exports and scorers. Checkpoints are in tests/checkpoints."""

import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from deepspeech_training import api
from deepspeech_training.backends.onnx import onnx_model
from deepspeech_training.backends.tflite.graph import tflite_model
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.features import FeatureSettings
from tests.export.models import random_model
from tests.trainer import command

GREEK = Alphabet(tuple(" αβγ"))
MODEL = random_model(GREEK, FeatureSettings(8000, 32, 20, 4000))
METADATA = Metadata(GREEK, MODEL.spec.features, 77)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """lm.scorer, and every format in model/, some of them in model.zip."""
    folder = tmp_path_factory.mktemp("inspected")
    (folder / "alphabet.txt").write_text(GREEK.to_text(), "utf-8")
    (folder / "text.txt").write_text("αβ γα\nγα ββ\n", "utf-8")
    scorer = str(folder / "lm.scorer")
    weights = {"default_alpha": 0.5, "default_beta": 2}
    api.build_scorer(text=folder / "text.txt", alphabet_config_path=folder / "alphabet.txt", output=scorer, **weights)
    formats = "pb", "pbmm", "tflite", "onnx"
    export(MODEL, ExportSettings(str(folder / "model"), beam_width=77, formats=formats, zip=True, scorer_path=scorer))
    return folder


def facts(*arguments, status=0):
    return dict(re.findall(r"^([A-Z][\w ]+): +(.*)", command("inspect", *arguments, status=status), re.MULTILINE))


@pytest.mark.parametrize(
    "kind, weights, frames, client",
    [
        ("pb", "float", "16 frames", "the stock client deepspeech 0.9.3"),
        ("pbmm", "float", "16 frames", "the stock client deepspeech 0.9.3"),
        ("tflite", "8-bit", "16 frames", "the stock client deepspeech-tflite 0.9.3"),
        ("onnx", "float", "any number of frames", "ONNX Runtime"),
    ],
)
def test_an_export(folder, kind, weights, frames, client):
    path = folder / f"model/output_graph.{kind}"
    found = facts(path)
    assert found["Format"].endswith(f", {weights} weights")
    assert found["Size"].startswith(f"{path.stat().st_size:,} bytes")
    assert found["Alphabet"] == "4 labels: ' αβγ'"
    assert found["Features"] == "8000 Hz audio, 32 ms windows every 20 ms, mel limit 4000 Hz"
    assert found["Each call"] == f"{frames} in a batch of 1, with a state of 2 x 24 values"
    assert found["Beam width"].startswith("77,")
    assert found["Runs in"].startswith(f"{client};")


@pytest.mark.parametrize(
    "metadata, batch_size, reason",
    [
        (METADATA, 2, "Its batch size is 2"),
        (replace(METADATA, version=5), 1, "Its graph version is 5"),
        (replace(METADATA, features=FeatureSettings(8000, 32, 40, 4000)), 1, "--feature_win_step (40) is longer"),
    ],
)
def test_an_export_that_the_stock_clients_cannot_run(tmp_path, metadata, batch_size, reason):
    (tmp_path / "odd.tflite").write_bytes(tflite_model(MODEL, metadata, batch_size, 16, False))
    found = facts(tmp_path / "odd.tflite")
    assert "but not the stock 0.9.3 clients" in found["Runs in"] and reason in found["Runs in"]
    assert found["Format"] == "TensorFlow Lite, float weights"


def test_a_scorer(folder):
    found = facts(folder / "lm.scorer")
    assert found["Language model"].startswith("3-gram of words") and "6 1-grams, 6 2-grams" in found["Language model"]
    assert (found["Mode"], found["Weights"]) == ("words", "alpha 0.5, beta 2")
    assert found["Vocabulary"].startswith("closed") and found["Alphabet"].startswith("not checked")


def test_whether_a_scorer_fits(folder, tmp_path):
    scorer, own, other = folder / "lm.scorer", folder / "model/output_graph.onnx", tmp_path / "other.onnx"
    assert facts(scorer, "--model", own)["Alphabet"] == facts(own, scorer)["Alphabet"] == f"fits {own}"
    assert facts(scorer, "--alphabet_config_path", folder / "alphabet.txt")["Alphabet"].startswith("fits")
    english = random_model()
    other.write_bytes(onnx_model(english, replace(METADATA, alphabet=Alphabet.english()), 1).SerializeToString())
    assert facts(scorer, other, status=1)["Alphabet"].startswith(f"does not fit {other}. {scorer} was made for another")


def test_a_folder_and_a_zip_are_described_file_by_file(folder):
    printed = command("inspect", folder / "model")
    assert re.findall(r"^(?:Export|Scorer): .*\.(\w+)$", printed, re.MULTILINE) == [
        "onnx",
        "pb",
        "pbmm",
        "tflite",
        "scorer",
    ]
    assert printed.count(" fits ") == 4
    found = facts(folder / "model.zip")
    assert found["Scorer"] == f"{folder}/model.zip:lm.scorer"
    assert found["Alphabet"] == f"fits {folder}/model.zip:output_graph.tflite"


def test_a_folder_that_has_only_a_scorer(folder, tmp_path):
    (tmp_path / "my.scorer").write_bytes((folder / "lm.scorer").read_bytes())
    assert facts(tmp_path)["Scorer"] == f"{tmp_path}/my.scorer"


def test_only_a_graph_takes_tensorflow(folder):
    script = "import sys; from deepspeech_training.cli.main import main; sys.modules['tensorflow'] = None; exit(main())"
    paths = folder / "model.zip", folder / "model/output_graph.onnx"
    printed = subprocess.check_output([sys.executable, "-c", script, "inspect", *paths], encoding="utf-8")
    assert printed.count(" fits ") == 2


@pytest.mark.parametrize("name", ["lm.scorer", "model.zip", "model/output_graph.tflite", "model/output_graph.onnx"])
def test_a_file_that_is_cut_short_is_named(folder, tmp_path, name):
    content, path = (folder / name).read_bytes(), tmp_path / (folder / name).name
    path.write_bytes(content[: len(content) // 2])
    assert command("inspect", path, status=1).startswith(f"E {path} ")


@pytest.mark.parametrize(
    "member, message", [("notes.txt", " is a zip archive that holds no"), ("../up.onnx", ":../up.onnx is not a whole")]
)
def test_a_zip_of_other_things(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr(member, "words")
    assert f"E {tmp_path}/other.zip{message}" in command("inspect", tmp_path / "other.zip", status=1)


def test_an_open_scorer(folder, tmp_path):
    sources = "--text", folder / "text.txt", "--alphabet_config_path", folder / "alphabet.txt"
    command("scorer", "--open_vocabulary", *sources, "--output", tmp_path / "open.scorer")
    found = facts(tmp_path / "open.scorer", folder / "model/output_graph.tflite")
    assert found["Vocabulary"] == "open" and found["Weights when open"].startswith("alpha=")
    assert found["Runs in"].endswith("which use it as closed") and found["Alphabet"].startswith("fits")
