"""The convolutional networks: their mathematics on every backend, and the life of a model."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from deepspeech_training import api
from deepspeech_training.backends.exports import open_export
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.backends.tensorflow.ops import BlockStreamOps
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.network import CONVOLUTIONAL, ROBUST, Bands, Block, Geometry, initial_weights
from deepspeech_training.operations import LstmState
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import DCT, FeatureSettings, context_windows, mfcc
from deepspeech_training.spec import ModelSpec, TrainedModel
from deepspeech_training.tf_compat import HAS_CPU_BFLOAT16, tf
from tests.backends.test_compiled import assert_near, network_gradients
from tests.export.models import run_client
from tests.trainer import assert_same_variables, command, saved

pytestmark = pytest.mark.slow


FORMATS = ("pb", "pbmm", "tflite", "onnx")


def sized(width, classes=5, relu_clip=20.0, network=ROBUST):
    return Geometry(width, classes, relu_clip=relu_clip, network=network)


def random_model(width=12, network=ROBUST):
    geometry = sized(width, 29, 2.0, network)
    random = np.random.RandomState(0)
    weights = {
        name: value + random.normal(0, 0.1, value.shape).astype(np.float32)
        for name, value in initial_weights(geometry, 0).items()
    }
    return TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), weights)


def less_the_running_mean(heard):
    magnitudes = np.exp(heard[:, 3, 0] / np.sqrt(80))
    recent = [slice(max(0, step - 63), step + 1) for step in range(len(heard))]
    means = np.array([np.average(heard[steps, 3], axis=0, weights=magnitudes[steps]) for steps in recent])
    return heard - means[:, None] * ([1] + [0.7] * 25)


def plainly(model, features):
    """The network one step and one patch at a time, from the weights as they are stored."""
    layers, weights = model.spec.geometry.layers, model.weights
    frames = np.pad(features.astype(np.float64), [(9, 9), (0, 0)], "constant")
    steps = range(0, len(features), 2)
    for layer in layers:
        own = [weights[name].astype(np.float64) for name in layer.shapes]
        if isinstance(layer, Bands):
            heard = np.array([frames[t + 11 : t + 19] for t in steps])
            bands = (less_the_running_mean(heard) if layer.normalizes else heard) @ np.linalg.pinv(DCT).T
            patches = [[each[:, low : low + 8].ravel() / 2 for low in range(0, 33, layer.step)] for each in bands]
            rows = ((np.array(patches) @ own[0]).reshape(len(steps), -1) + own[1]).clip(0, 2)
        elif isinstance(layer, Block):
            taps, matrix, bias, narrowing = own
            padded = np.vstack([np.zeros((len(taps) - 1, layer.width)), rows])
            sums = np.array([(padded[t : t + len(taps)] * taps).sum(axis=0) for t in range(len(rows))])
            mixed = sums / np.sqrt((sums**2).mean(axis=1, keepdims=True) + 1e-5)
            rows = padded[len(taps) - 1 - layer.delay :][: len(rows)] + (mixed @ matrix + bias).clip(0, 2) @ narrowing
        elif layer is not layers[-1]:
            rows = (rows @ own[0] + own[1]).clip(0, 2)
            rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True) * own[2] + own[3]
    logits = np.array([row @ own[0][half::2] + own[1][half] for row in rows for half in (0, 1)])[: len(features)]
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def clips_of(*lengths):
    random = np.random.RandomState(1)
    return [random.normal(size=(length, 26)).astype(np.float32) for length in lengths]


@pytest.mark.parametrize("network", [CONVOLUTIONAL, ROBUST])
def test_a_ragged_batch_gives_what_the_definition_does(network):
    model, clips = random_model(network=network), clips_of(31, 1, 190, 2, 8)
    for found, clip in zip(NativeModel(model).probabilities(clips), clips):
        np.testing.assert_allclose(found, plainly(model, clip), atol=2e-5)


def test_the_level_changes_nothing_but_the_last_frames_which_see_the_padding():
    model, sound = NativeModel(random_model()), np.random.RandomState(0).normal(size=48000) * np.hanning(48000)
    loud, faint = model.probabilities([mfcc(sound * gain, FeatureSettings()) for gain in (0.3, 0.0003)])
    np.testing.assert_allclose(loud[:-10], faint[:-10], atol=1e-4)


def test_it_looks_nine_frames_ahead_and_no_more():
    model, (clip,) = NativeModel(random_model()), clips_of(60)
    changed = clip.copy()
    changed[39:] += 1
    before, after = model.probabilities([clip, changed])
    assert np.flatnonzero((before != after).any(axis=1))[0] == 30


# 21 is no whole number of vectors.
@pytest.mark.parametrize("geometry", [sized(21, relu_clip=0.7), sized(32, 5, 0.7, CONVOLUTIONAL)])
def test_the_compiled_gradients_are_tensorflows(geometry):
    assert_near(network_gradients(geometry, "cpu"), network_gradients(geometry, "block"), 2e-3)


@pytest.mark.skipif(not HAS_CPU_BFLOAT16, reason="TensorFlow 1.15 has no bfloat16 products")
def test_the_gradients_in_bfloat16():
    assert_near(network_gradients(sized(21), "cpu", tf.bfloat16), network_gradients(sized(21), "block"), 0.25)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_keeps_the_clips_of_a_batch_apart(kind, tmp_path):
    model, clips = random_model(), clips_of(12, 12, 12)
    path = export(model, ExportSettings(str(tmp_path), batch_size=3, n_steps=4, formats=(kind,), quantize=False))[0]
    windows = np.stack(list(map(context_windows, clips)))
    with open_export(path) as runner:
        state, parts = runner.initial_state(), []
        for start in (0, 4, 8):
            probabilities, state = runner.engine.call(windows[:, start : start + 4], state)
            parts.append(probabilities)
    for found, clip in zip(np.concatenate(parts).swapaxes(0, 1), clips):
        np.testing.assert_allclose(found, plainly(model, clip), atol=2e-5)


def test_the_graphs_state_is_that_after_the_real_frames():
    model, (clip,) = random_model(), clips_of(16)
    geometry, windows = model.spec.geometry, context_windows(clip).reshape(16, -1)

    def state_after(steps, length):
        weights = {name: tf.constant(value) for name, value in model.operands.items()}
        zeros = tf.zeros([1, sum(Outline(geometry).history_widths.values()) // 2])
        ops = BlockStreamOps(steps, tf.constant([length]))
        return ops.run(geometry, weights, tf.constant(windows[:steps]), LstmState(zeros, zeros))[1]

    with tf.Graph().as_default(), tf.Session() as session:
        padded, exact = session.run([state_after(16, 6), state_after(6, 6)])
    np.testing.assert_allclose(padded, exact, atol=1e-5)


def train(tones, folder, **flags):
    usual = {"network": ROBUST, "n_hidden": 32, "train_batch_size": 4, "show_progressbar": False}
    return api.train(train_files=tones / "train.csv", checkpoint_dir=folder, summary_dir=folder, **{**usual, **flags})


@pytest.fixture(scope="module")
def trained(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("convolutional")
    train(tones, folder, epochs=60, learning_rate=0.01, optimizer="muon", lr_schedule="cosine")
    api.export(folder, export_dir=folder / "exports", export_format=FORMATS, export_quantize=False)
    api.export(folder, export_dir=folder / "small", export_format="tflite")
    return folder


def test_it_learns_and_every_backend_reports_one_loss(trained, tones):
    testing = {"test_files": tones / "train.csv", "beam_width": 4, "test_batch_size": 5}
    (result,) = api.evaluate(trained, **testing)
    assert result.cer < 0.1
    others = api.evaluate(trained, lstm_kernel="block", **testing) + api.evaluate(
        trained / "exports/output_graph.onnx", **testing
    )
    assert [other.loss for other in others] == pytest.approx([result.loss] * 2, abs=1e-4)


@pytest.mark.parametrize("backend", ["native", "tensorflow", *FORMATS])
@pytest.mark.parametrize("frames", [141, 142])
def test_every_backend_streams_what_the_whole_clip_gives(trained, tones, backend, frames):
    samples = np.concatenate([soundfile.read(tones / f"train{number}.wav", dtype="float32")[0] for number in range(4)])
    samples = np.resize(samples, 192 + 320 * frames)
    (expected,) = NativeModel(TrainedModel(saved_spec(trained), saved(trained).mapped.weights)).probabilities(
        [mfcc(samples, FeatureSettings())]
    )
    model = trained / f"exports/output_graph.{backend}" if backend in FORMATS else trained
    with api.load_recognizer(model, beam_width=4, lstm_kernel="block" if backend == "tensorflow" else None) as loaded:
        stream = loaded.stream()
        parts = [stream.feed(chunk) for chunk in np.array_split(samples, 71)]
        np.testing.assert_allclose(np.concatenate([*parts, stream.flush()]), expected, atol=1e-4)
    assert len(expected) == frames


def saved_spec(folder):
    return saved(folder).entry.sidecar.spec


@pytest.mark.parametrize("name", ["exports/output_graph.pb", "exports/output_graph.pbmm", "small/output_graph.tflite"])
def test_the_stock_client_runs_it(trained, tones, name):
    clip = tones / "train1.wav"
    with api.load_recognizer(trained, beam_width=16) as recognizer:
        expected = recognizer.transcribe_clip(clip).text
    (result,) = run_client(name.rpartition(".")[2], [trained / name], clip)
    assert result["text"] == expected != ""


def test_the_stock_client_runs_a_graph_for_any_batch(trained, tones, tmp_path):
    paths = api.export(trained, export_dir=tmp_path, export_batch_size=-1, n_steps=6)
    usual, any_batch = run_client("pb", [trained / "exports/output_graph.pb", paths[0]], tones / "train1.wav")
    assert any_batch["text"] == usual["text"] != ""


def test_an_odd_number_of_steps_is_refused_before_training(tones, tmp_path):
    with pytest.raises(api.UserError, match="--n_steps is 15.*multiple of 2"):
        train(tones, tmp_path, export_dir=tmp_path / "model", n_steps=15)
    assert not list(tmp_path.glob("*.index"))


def test_a_build_that_fine_tunes_it_refuses_them_too(trained, tones, tmp_path):
    sets = {"train_files": "train.csv", "dev_files": "dev.csv", "test_files": "dev.csv"}
    with pytest.raises(api.UserError, match="--n_steps is 15"):
        api.build(tones, tmp_path, load_checkpoint_dir=trained, n_steps=15, **sets)
    assert not list(tmp_path.glob("checkpoints/*.index"))


def test_it_resumes_exactly(tones, tmp_path):
    flags = {"optimizer": "muon", "weight_decay": 0.1, "automatic_mixed_precision": True, "dropout_rate": 0.1}
    train(tones, tmp_path / "whole", epochs=2, **flags)
    train(tones, tmp_path / "parts", epochs=1, **flags)
    train(tones, tmp_path / "parts", epochs=2, resume=True, **flags)
    assert_same_variables(tmp_path / "whole", tmp_path / "parts")


def test_fine_tuning_to_another_alphabet_keeps_both_frames_of_each_shared_label(trained, tones, tmp_path):
    old = saved_spec(trained).alphabet
    new = replace(old, labels=("ž", *old.labels[::-1]))
    (tmp_path / "alphabet.txt").write_text("".join(f"{label}\n" for label in new.labels), "utf-8")
    flags = ("--load_checkpoint_dir", trained, "--alphabet_config_path", tmp_path / "alphabet.txt")
    flags += ("--train_files", tones / "train.csv", "--epochs", 1, "--learning_rate", 1e-7, "--freeze_layers", "1,3")
    command("train", "--recipe", "fine-tune", *flags, "--save_checkpoint_dir", tmp_path / "new")
    before, after = (
        api.evaluate(folder, test_files=tones / "train.csv", beam_width=4)[0] for folder in (trained, tmp_path / "new")
    )
    assert after.cer == before.cer
    source, target = saved(trained).mapped.weights, saved(tmp_path / "new").mapped.weights
    assert np.array_equal(source["layer_3/taps"], target["layer_3/taps"])
    assert not np.array_equal(source["layer_4/taps"], target["layer_4/taps"])
