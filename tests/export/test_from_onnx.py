"""`export` as a command, the other forms of a .onnx, and the alphabet of any model."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.backends import onnx_int8
from deepspeech_training.backends.exports import open_export
from deepspeech_training.export import package
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.export.wheel import unpack_data
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import read_audio
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.export.models import SENTENCE, SMOKE, random_model
from tests.export.packages import write_unchecked
from tests.trainer import command

pytestmark = pytest.mark.slow

FORMS = ("--export_format", "package,onnx_audio,onnx_audio_int8", "--export_model_name", "tiny")
WHEEL = "tiny-0.0.1-py3-none-any.whl"


@pytest.fixture(autouse=True)
def no_trial(monkeypatch):
    monkeypatch.setattr(package, "try_package", lambda *_: 0.0)  # which compiles, and has tests of its own


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_onnx_gives_the_very_files_that_its_checkpoint_does(trained, scorers, tmp_path):
    for name, model in ("first", trained["unusual"]), ("second", trained["unusual"] / "export/output_graph.onnx"):
        output = command("export", "--model", model, "--export_dir", tmp_path / name, *FORMS)
    assert output.count("matches the .onnx on a trial clip") == 3
    assert files(tmp_path / "first") == files(tmp_path / "second")
    with api.load_recognizer(tmp_path / "second/output_graph.audio.int8.onnx", beam_width=8) as recognizer:
        assert recognizer.transcribe_clip(SMOKE / "synthesised.wav").text == SENTENCE


def test_a_wheel_hands_its_scorer_and_settings_to_a_new_one_and_to_no_other_form(scorers, tmp_path):
    decoding = {"beam_width": 7, "lm_beta": 3.0}
    wheel = write_unchecked(
        random_model(), tmp_path, scorer_path=str(scorers["open"]), decoding=tuple(decoding.items())
    )
    command("export", "--model", wheel, "--export_dir", tmp_path / "new", *FORMS)
    with zipfile.ZipFile(tmp_path / "new" / WHEEL) as archive:
        assert json.loads(archive.read("tiny/data/package.json"))["decoding"] == decoding
        assert archive.read("tiny/data/lm.scorer") == scorers["open"].read_bytes()
    assert "W " not in command("export", "--model", wheel, "--export_dir", tmp_path, "--export_format", "onnx_audio")


def test_a_file_keeps_its_beam_width_unless_another_is_given_and_its_batch_does_not_matter(tmp_path):
    source, _ = export(random_model(), ExportSettings(str(tmp_path), formats=("onnx",), beam_width=7, batch_size=3))
    windows = np.random.RandomState(0).normal(size=(16, 19, 26))
    for given, stored in (None, 7), (9, 9):
        made, _ = api.export(source, export_dir=tmp_path, export_format="onnx_audio", export_beam_width=given)
        with open_export(made) as new, open_export(source) as old:
            assert new.beam_width == stored
            np.testing.assert_allclose(*(each.step(windows, each.initial_state())[0] for each in (new, old)), atol=1e-5)


def test_a_wide_lstm_is_packaged_in_eight_bits_and_hardly_changes(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_int8, "MOST_WEIGHTS_AS_FLOATS", 500)
    source, samples = trained["plain"] / "export/output_graph.onnx", read_audio(str(SMOKE / "synthesised.wav"), 16000)
    results = []
    for quantize in False, True:
        wheel, _ = api.export(source, export_dir=tmp_path, export_format="package", export_quantize=quantize)
        with open_export(unpack_data(wheel, str(tmp_path)).model) as model:
            assert model.engine.is_quantised == quantize
            results += model.run_on_audio([samples])
    assert 0 < np.abs(results[0] - results[1]).sum(axis=1).mean() < 0.002
    flags = "--model", wheel, "--export_dir", tmp_path, "--export_format", "onnx_audio"
    assert "can be package. For any other" in command("export", *flags, status=1)


@pytest.mark.parametrize(
    "ending, flags, message",
    [
        ("onnx", (), "can be package or onnx_audio or onnx_audio_int8 or onnx"),
        ("audio.onnx", ("--export_format", "onnx_audio_int8"), "can be package. For any other, give its checkpoint"),
        ("onnx", ("--export_format", "onnx_audio", "--remove_export"), "--remove_export could remove"),
        ("tflite", FORMS, "give its checkpoint, or a .onnx"),
        ("absent.onnx", FORMS, "Cannot read the model"),
    ],
)
def test_what_cannot_be_made_is_refused_and_nothing_changes(tmp_path, ending, flags, message):
    export(random_model(), ExportSettings(str(tmp_path), formats=("onnx", "onnx_audio", "tflite")))
    before, model = files(tmp_path), tmp_path / f"output_graph.{ending}"
    assert message in command("export", "--model", model, "--export_dir", tmp_path, *flags, status=1)
    assert files(tmp_path) == before


def test_a_scorer_takes_its_alphabet_from_any_form_of_a_model(tmp_path):
    alphabet = Alphabet(tuple("ŵba "))
    model = random_model(alphabet)
    *models, _ = export(model, ExportSettings(str(tmp_path), formats=("onnx", "pbmm", "tflite", "package")))
    (tmp_path / "text.txt").write_text("ŵa ab\n", "utf-8")
    for path in models:
        command("scorer", "--model", path, "--text", tmp_path / "text.txt", "--output", tmp_path / "one.scorer")
        api.build_scorer(model=path, text=tmp_path / "text.txt", output=tmp_path / "two.scorer")
        assert all(read_scorer(str(tmp_path / f"{name}.scorer")).knows("ŵa", alphabet) for name in ("one", "two"))


@pytest.mark.parametrize("model", ["link/output_graph.onnx", "out/model-0.0.1-py3-none-any.whl"])
def test_the_source_is_not_removed_as_a_wheel_or_through_a_link(tmp_path, model):
    (tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to("out")
    (tmp_path / model).touch()
    flags = "--export_dir", tmp_path / "out", "--export_format", "onnx_audio", "--remove_export"
    assert "could remove" in command("export", "--model", tmp_path / model, *flags, status=1)


def test_another_form_keeps_the_card_and_the_language(tmp_path):
    card = ModelCard(license="CC0-1.0", language="mdw")
    source, described = export(random_model(), ExportSettings(str(tmp_path), formats=("onnx",), card=card))
    api.export(source, export_dir=tmp_path, export_format="onnx_audio")
    assert "license: CC0-1.0" in Path(described).read_text()
    _, elsewhere = api.export(source, export_dir=tmp_path / "other", export_format="onnx_audio")
    assert "language: mdw" in Path(elsewhere).read_text()
