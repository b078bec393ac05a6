"""A network that no backend has heard of trains, streams and exports."""

import numpy as np
import pytest
import soundfile

from deepspeech_training import api
from deepspeech_training.network import INPUT_WIDTH, NETWORKS, Hidden, Layer, Linear, Lstm
from deepspeech_training.operations import Activation
from deepspeech_training.runtime.features import mfcc
from tests.export.models import run_client
from tests.trainer import assert_same_variables, command, saved

pytestmark = pytest.mark.slow


class Residual(Hidden):
    def __call__(self, ops, weights, rows, state):
        return ops.add(rows, super().__call__(ops, weights, rows, state))


def toy(size):
    """Two LSTMs of different widths, with a connection that skips the layer between them."""
    wide, narrow = size.n_hidden, size.n_hidden // 2 + 1
    return [
        Hidden(1, INPUT_WIDTH, wide, layer_norm=True),
        Lstm(2, wide, narrow),
        Residual(3, narrow, narrow),
        Lstm(4, narrow, wide),
        Linear(5, wide, size.n_classes),
    ]


def forgetful(size):
    return [Hidden(1, INPUT_WIDTH, size.n_hidden, layer_norm=True), Linear(2, size.n_hidden, size.n_classes)]


FORMATS = ("pb", "pbmm", "tflite", "onnx")


@pytest.fixture(scope="module", autouse=True)
def networks():
    NETWORKS.update(toy=toy, forgetful=forgetful)
    yield
    del NETWORKS["toy"], NETWORKS["forgetful"]


def train(tones, folder, **flags):
    usual = {"n_hidden": 40, "train_batch_size": 4, "show_progressbar": False, "summary_dir": folder / "curves"}
    return api.train(train_files=tones / "train.csv", checkpoint_dir=folder, **{**usual, **flags})


@pytest.fixture(scope="module", params=["toy", "forgetful"])
def trained(request, tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    learning = {"epochs": 80, "learning_rate": 0.01, "optimizer": "muon", "normalize_features": True}
    train(tones, folder, network=request.param, recurrent_dropout=0.1, **learning)
    api.export(folder, export_dir=folder / "exports", export_format=FORMATS, export_quantize=False)
    return folder


def test_it_learns(trained, tones):
    (result,) = api.evaluate(trained, test_files=tones / "train.csv", beam_width=4)
    assert result.cer < 0.1
    (in_tensorflow,) = api.evaluate(trained, test_files=tones / "train.csv", beam_width=4, lstm_kernel="block")
    assert in_tensorflow.loss == pytest.approx(result.loss, abs=1e-4)


@pytest.mark.parametrize("backend", ["native", "tensorflow", *FORMATS])
def test_every_backend_streams_what_the_whole_clip_gives(trained, tones, backend):
    samples = np.concatenate([soundfile.read(tones / f"train{number}.wav", dtype="float32")[0] for number in range(4)])
    with api.load_recognizer(trained, beam_width=4) as whole:
        (expected,) = whole.network.probabilities([mfcc(samples, whole.network.features)])
    model = trained / f"exports/output_graph.{backend}" if backend in FORMATS else trained
    with api.load_recognizer(
        model, beam_width=4, lstm_kernel="block" if backend == "tensorflow" else None
    ) as recognizer:
        stream = recognizer.stream()
        parts = [stream.feed(chunk) for chunk in np.array_split(samples, 23)]
        np.testing.assert_allclose(np.concatenate([*parts, stream.flush()]), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["pb", "pbmm", "tflite"])
def test_the_stock_client_runs_it(trained, tones, kind):
    clip = tones / "train1.wav"
    with api.load_recognizer(trained, beam_width=16) as recognizer:
        expected = recognizer.transcribe_clip(clip).text
    (result,) = run_client(kind, [trained / f"exports/output_graph.{kind}"], clip)
    assert result["text"] == expected != ""


def test_it_resumes_exactly(tones, tmp_path):
    train(tones, tmp_path / "whole", network="toy", epochs=2)
    train(tones, tmp_path / "parts", network="toy", epochs=1)
    train(tones, tmp_path / "parts", epochs=2, resume=True)
    assert_same_variables(tmp_path / "whole", tmp_path / "parts")


def test_freezing_and_transfer_follow_its_layers(tones, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    train(tones, source, network="toy", epochs=1)
    train(
        tones,
        target,
        load_checkpoint_dir=source,
        epochs=1,
        freeze_layers="lstm",
        drop_source_layers=1,
        learning_rate=1e-5,
    )
    before, after = saved(source).mapped.weights, saved(target).mapped.weights
    changes = {name: np.abs(after[name] - before[name]).max() for name in before}
    assert {name.split("/")[0] for name, change in changes.items() if change == 0} == {"layer_2", "layer_4"}
    assert {name.split("/")[0] for name, change in changes.items() if change > 1e-3} == {"layer_5"}
    with pytest.raises(api.UserError, match="list some of 1,2,3,4,5"):
        train(tones, source, freeze_layers=6)


class Block(Layer):
    """It has no parent that a backend could know: an LSTM, then a dense layer."""

    @property
    def shapes(self):
        width = self.width
        return {"k": (self.inputs + width, 4 * width), "kb": (4 * width,), "w": (width, width), "wb": (width,)}

    def __call__(self, ops, weights, rows, state):
        rows, state[self.number] = ops.lstm(rows, weights["k"], weights["kb"], state.get(self.number))
        return ops.dense(rows, weights["w"], weights["wb"], Activation(self.number, 20.0, ()))


def test_a_layer_of_a_new_kind(tones, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(NETWORKS, "MyNet", lambda size: [Block(1, INPUT_WIDTH, 9), Linear(2, 9, size.n_classes)])
    testing = {"test_files": tones / "dev.csv", "beam_width": 2}
    result = train(
        tones,
        tmp_path,
        network="MyNet",
        epochs=1,
        layer_norm=True,
        export_dir=tmp_path,
        export_format=FORMATS,
        **testing,
    )
    assert api.evaluate(result.exported[3], **testing)[0].loss == pytest.approx(result.tests[0].loss, rel=1e-3)
    assert "--layer_norm has no effect" in caplog.text


@pytest.mark.parametrize(
    "layers, fault",
    [
        ([Linear(1, INPUT_WIDTH, 28)], "Layer 1 .* 28 outputs for 29 classes"),
        ([Linear(0, INPUT_WIDTH, 29)], "Layer 1 .* has the number 0"),
        ([Hidden(1, INPUT_WIDTH, 8), Linear(2, 9, 29)], "Layer 2 .* takes 9 inputs, and is given 8"),
        ([Lstm(1, 26, 29)], "does not take its 494 inputs"),
        ([Residual(1, INPUT_WIDTH, 29)], "adds rows of 494 to rows of 29"),
        ([Block(1, INPUT_WIDTH, 29), Block(2, 29, 29)], "Layer 2 .* earlier layer's name"),
    ],
)
def test_layers_that_do_not_fit_are_refused_before_the_data_is_read(tones, tmp_path, monkeypatch, layers, fault):
    monkeypatch.setitem(NETWORKS, "wrong", lambda size: layers)
    monkeypatch.setattr("deepspeech_training.training.run.open_data", None)
    with pytest.raises(api.UserError, match=fault):
        train(tones, tmp_path, network="wrong")


def test_its_checkpoint_names_it(tones, tmp_path, monkeypatch):
    train(tones, tmp_path, network="toy", epochs=0)
    with pytest.raises(api.UserError, match="--network is deepspeech, but the checkpoint has toy"):
        train(tones, tmp_path, network="deepspeech")
    monkeypatch.delitem(NETWORKS, "toy")
    assert "the network 'toy', which is not defined here" in command("inspect", tmp_path, status=1)
