"""Each format against the checkpoint, and the runner on files that are not what their names say."""

import dataclasses
import struct
from pathlib import Path

import numpy as np
import pytest

from deepspeech_training.backends import onnx as onnx_graph
from deepspeech_training.backends.exports import FORMATS, is_export, open_export
from deepspeech_training.errors import UserError
from deepspeech_training.export import exporter, verify
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import parse_binary_alphabet
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.tf_compat import tf
from tests.export.models import random_model
from tests.trainer import digests

WINDOWS = np.random.RandomState(0).normal(0, 2, (3, 37, 19, 26)).astype(np.float32)


def exported(model, folder, kind, **settings):
    return export(model, ExportSettings(str(folder), formats=(kind,), **settings))[0]


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_carries_its_settings_and_streams_as_the_checkpoint_runs(kind, tmp_path):
    alphabet, features = Alphabet((" ", "ŵ", "ll", '"', "語")), FeatureSettings(11025, 40, 40, 5512.5)
    model = random_model(alphabet, features, layer_norm=True)
    expected, _ = verify.run_checkpoint(model, WINDOWS[0])
    with open_export(exported(model, tmp_path, kind, n_steps=8, beam_width=9, quantize=False)) as runner:
        assert (runner.alphabet, runner.features, runner.beam_width) == (alphabet, features, 9)
        state, parts = runner.initial_state(), []
        for part in np.split(WINDOWS[0], [0, 2 * runner.stride]):  # no frames, whole calls, and a short rest
            probabilities, state = runner.step(part, state)
            parts.append(probabilities)
    np.testing.assert_allclose(np.concatenate(parts), expected, atol=1e-4)


@pytest.mark.parametrize("kind, size", [*((kind, 3) for kind in FORMATS), ("pb", -1), ("pbmm", -1), ("onnx", -1)])
def test_the_clips_of_a_batch_stay_apart(kind, size, tmp_path):
    model, zeros = random_model(), np.zeros((3, 24), np.float32)
    with open_export(exported(model, tmp_path, kind, batch_size=size, quantize=False)) as runner:
        _, state = runner.engine.call(WINDOWS[:, :16].copy(), (zeros, zeros))
        probabilities, _ = runner.engine.call(WINDOWS[:, 16:32].copy(), state)
    for clip, windows in enumerate(WINDOWS):
        np.testing.assert_allclose(probabilities[:, clip], verify.run_checkpoint(model, windows)[0][16:32], atol=1e-4)


def test_eight_bits_keep_weights_of_very_unequal_size(tmp_path):
    """As after normalisation is folded in: a feature that is large has small weights."""
    model, spreads = random_model(), np.geomspace(0.05, 50, 26).astype(np.float32)
    model.weights["layer_1/weights"] /= np.tile(spreads, 19)[:, None]
    model.weights["layer_2/weights"][:, 0] = model.weights["layer_1/weights"][0] = 0
    path = str(tmp_path / "model.tflite")
    exporter._write(model, ExportSettings(str(tmp_path)), "tflite", path, quantize=True)
    windows = WINDOWS[0] * spreads
    with open_export(path) as runner:
        probabilities, _ = runner.step(windows, runner.initial_state())
    np.testing.assert_allclose(probabilities, verify.run_checkpoint(model, windows)[0], rtol=0.05)


def test_a_tflite_that_eight_bits_spoil_falls_back_to_float_and_says_so(tmp_path, caplog):
    model = random_model()
    # A unit that is always off, with huge weights, leaves the others of each column under one step.
    model.weights["layer_2/bias"][0], model.weights["layer_3/weights"][0] = -1e6, 1e4
    spoilt = Path(exported(model, tmp_path / "asked", "tflite"))
    assert "falls back to float" in caplog.text
    assert spoilt.read_bytes() == Path(exported(model, tmp_path / "float", "tflite", quantize=False)).read_bytes()


def test_a_wrong_export_is_caught_and_nothing_is_moved_into_place(tmp_path, monkeypatch):
    settings = ExportSettings(str(tmp_path), formats=("pb", "onnx"), remove_earlier=True)
    export(random_model(seed=1), dataclasses.replace(settings, formats=FORMATS))
    before = digests(tmp_path)
    monkeypatch.setattr(onnx_graph, "GATE_ORDER", [0, 1, 2, 3])
    with pytest.raises(UserError, match="output_graph.onnx does not match the checkpoint"):
        export(random_model(), settings)
    assert digests(tmp_path) == before and len(list(tmp_path.iterdir())) == len(before)


@pytest.mark.parametrize("module, kind", [("tensorflow.client_graph", "pb"), ("tflite.graph", "tflite")])
def test_wrong_features_are_caught(module, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(f"deepspeech_training.backends.{module}.LOWER_MEL_HZ", 125.0)
    with pytest.raises(UserError, match="the features that it computes differ"):
        exported(random_model(), tmp_path, kind)


def test_diverged_weights_are_refused(tmp_path):
    model = random_model()
    model.weights["layer_5/bias"][3] = np.nan
    with pytest.raises(UserError, match="layer_5/bias holds NaN"):
        exported(model, tmp_path, "pb")


def test_a_pbmm_maps_its_matrices_and_leaves_them_out_of_the_graph(tmp_path):
    from tensorflow.core.util.memmapped_file_system_pb2 import MemmappedFileSystemDirectory

    model = random_model()
    content = Path(exported(model, tmp_path, "pbmm")).read_bytes()
    *tensors, graph = MemmappedFileSystemDirectory.FromString(
        content[struct.unpack("<Q", content[-8:])[0] : -8]
    ).element
    assert {region.offset % 64 for region in tensors} == {0}
    matrices = {value.tobytes() for value in model.weights.values() if value.ndim == 2}
    assert {content[region.offset : region.offset + region.length] for region in tensors} == matrices
    assert graph.length < 10000


def test_the_onnx_file_is_valid_and_needs_no_recent_runtime(tmp_path):
    import onnx

    model = onnx.load(exported(random_model(layer_norm=True), tmp_path, "onnx"))
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (7, [13])


def test_an_alphabet_is_read_in_any_order():
    entries = [struct.pack("<HH", index, len(label)) + label for index, label in enumerate([b" ", "é".encode()])]
    assert parse_binary_alphabet(b"\2\0" + b"".join(reversed(entries))) == Alphabet((" ", "é"))
    assert parse_binary_alphabet(Alphabet.utf8_bytes().serialize()) == Alphabet.utf8_bytes()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_torn_or_foreign_file_is_named(kind, tmp_path, capfd):
    export(random_model(), ExportSettings(str(tmp_path), formats=FORMATS))
    files = {other: (tmp_path / f"output_graph.{other}").read_bytes() for other in FORMATS}
    whole = files.pop(kind)
    with tf.Graph().as_default() as graph:
        tf.placeholder(tf.float32, [1, 224, 224, 3], "image")
    cuts = [whole[: int(len(whole) * share)] for share in np.linspace(0, 0.999, 25)]
    path = tmp_path / f"bad.{kind}"
    for content in [*cuts, *files.values(), graph.as_graph_def().SerializeToString(), b"<html>Not found</html>"]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=f"bad.{kind} is not a whole .{kind} model"):
            open_export(str(path))
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="git lfs pull"):
        open_export(str(path))
    with pytest.raises(UserError, match="Cannot read the model"):
        open_export(str(tmp_path / f"absent.{kind}"))
    assert capfd.readouterr().err == ""


def test_an_export_is_told_from_a_checkpoint_by_its_name(tmp_path):
    (tmp_path / "run.pb").mkdir()
    names = ["a.pb", "a.PBMM", "a.tflite", "a.onnx", "run.pb", "best_dev-750", "a.scorer"]
    assert [is_export(str(tmp_path / name)) for name in names] == [True] * 4 + [False] * 3
