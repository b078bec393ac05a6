"""The .onnx that takes samples, called as an application calls it, against the checkpoint on the trainer's features."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from deepspeech_training import api, runtime
from deepspeech_training.backends import onnx_audio, onnx_int8, onnx_mfcc
from deepspeech_training.backends.onnx import onnx_model
from deepspeech_training.backends.onnx_audio import onnx_audio_model
from deepspeech_training.errors import UserError
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import AUDIO_FORMATS, ExportSettings
from deepspeech_training.export.verify import run_checkpoint
from deepspeech_training.network import CONVOLUTIONAL, NETWORKS, Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import Metadata, OnnxEngine
from deepspeech_training.runtime.features import FeatureSettings, context_windows, mfcc
from deepspeech_training.spec import ModelSpec, TrainedModel
from tests import test_another_network, test_convolutional, tones
from tests.export.models import random_model
from tests.trainer import command

pytestmark = pytest.mark.slow


NOTHING = np.zeros(0, np.float32)
FEATURES = [
    FeatureSettings(),
    FeatureSettings(upper_mel_hz=4000),
    FeatureSettings(8000, 25, 10, 4000),
    FeatureSettings(8000, 10, 25, 3000),  # The step is longer than the window.
    FeatureSettings(11025, 40, 40, 5512.5),
    FeatureSettings(48000, 32, 20, 24000),
    FeatureSettings(1000, 2, 2, 500),
    FeatureSettings(96000, 1000, 1000, 100),
]


def model_of(network):
    if network == CONVOLUTIONAL:
        return test_convolutional.random_model()
    geometry = Geometry(24, layer_norm=True, network=network)
    return TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), initial_weights(geometry, 0))


@pytest.fixture(params=[*NETWORKS, "toy", "forgetful"])
def model(request, monkeypatch):
    monkeypatch.setitem(NETWORKS, "toy", test_another_network.toy)
    monkeypatch.setitem(NETWORKS, "forgetful", test_another_network.forgetful)
    return model_of(request.param)


def written(model, quantize=False):
    network = onnx_model(model, Metadata(model.spec.alphabet, model.spec.features, 9), 1)
    return onnx_audio_model(network, model.spec.geometry.stride, quantize)


def opened(model, quantize=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(written(model, quantize).SerializeToString(), options)


def call(session, samples, state=NOTHING, is_last=0):
    feed = {"samples": samples, "state": state, "is_last": np.array([is_last], np.int32)}
    return session.run(["probabilities", "next_state"], feed)


def streamed(session, chunks):
    state, parts = NOTHING, []
    for number, chunk in enumerate(chunks, 1):
        probabilities, state = call(session, chunk, state, is_last=number == len(chunks))
        parts.append(probabilities)
    return np.concatenate(parts)


def sound(features, frames):
    """Noise, digital silence, silence with an offset, a loud tone, and noise again."""
    length = features.window_samples + (frames - 1) * features.step_samples
    samples = np.random.RandomState(frames).normal(0, 0.1, length).astype(np.float32)
    _, silence, offset, tone, _ = np.array_split(samples, 5)
    silence[:] = 0
    offset[:] = 8 / 32768
    tone[:] = np.sin(np.pi / 8 * np.arange(len(tone)))
    return samples


def expected(model, samples):
    return run_checkpoint(model, context_windows(mfcc(samples, model.spec.features)))[0]


def divisions(samples):
    random = np.random.RandomState(0)
    yield [samples]
    yield [NOTHING, samples, NOTHING]
    yield np.array_split(samples, 150)
    for cuts in 3, 10, 40:
        yield np.split(samples, np.sort(random.randint(0, len(samples), cuts)).repeat(random.randint(1, 3, cuts)))


@pytest.mark.parametrize("frames", [40, 41])
def test_every_network_gives_the_checkpoints_probabilities_however_the_audio_is_divided(model, frames):
    samples, session = sound(model.spec.features, frames), opened(model)
    wanted = expected(model, samples)
    for chunks in divisions(samples):
        np.testing.assert_allclose(streamed(session, chunks), wanted, atol=1e-4)


@pytest.mark.parametrize("features", FEATURES[1:-1], ids=str)
def test_every_framing_does_too(features):
    model = model_of(CONVOLUTIONAL)
    model = replace(model, spec=replace(model.spec, features=features))
    samples, session = sound(features, 35), opened(model)
    wanted = expected(model, samples)
    for chunks in divisions(samples):
        np.testing.assert_allclose(streamed(session, chunks), wanted, atol=1e-4)


@pytest.mark.parametrize("features", FEATURES, ids=str)
def test_the_features_are_the_trainers_even_where_a_band_holds_nothing(features):
    count = features.window_samples
    noise = np.random.RandomState(0).normal(0, 0.1, count)
    with OnnxEngine(written(random_model(features=features)).SerializeToString()) as engine:
        for window in noise, np.zeros(count), np.full(count, 8 / 32768), np.sin(0.4 * np.arange(count)):
            samples = window.astype(np.float32)
            np.testing.assert_allclose(engine.window_features(samples), mfcc(samples, features)[0], atol=1e-3)


@pytest.mark.parametrize("length, frames", [(0, 0), (511, 0), (512, 1), (832, 2), (3391, 9), (3392, 10)])
def test_a_short_stream_has_all_its_frames(length, frames):
    model = model_of(CONVOLUTIONAL)
    samples = sound(model.spec.features, 60)[:length]
    probabilities, _ = call(opened(model), samples, is_last=1)
    assert probabilities.shape == (frames, 29)
    if frames:
        np.testing.assert_allclose(probabilities, expected(model, samples), atol=1e-4)


def test_a_frame_comes_out_once_nine_more_are_heard_and_the_state_does_not_grow():
    session, state = opened(random_model()), NOTHING
    counts, lengths = [], []
    for chunk in np.zeros((40, 320), np.float32):
        probabilities, state = call(session, chunk, state)
        counts.append(len(probabilities))
        lengths.append(len(state))
    assert counts == [0] * 10 + [1] * 30 and len(set(lengths)) == 1


def test_a_stream_starts_from_no_state_or_a_zero_or_the_state_after_an_end():
    model = model_of(CONVOLUTIONAL)
    samples, session = sound(model.spec.features, 21), opened(model)
    first, _ = call(session, samples, is_last=1)
    _, spoilt = call(session, np.full(5000, np.nan, np.float32))
    _, after_the_end = call(session, samples, spoilt, is_last=7)
    for state in np.zeros(1, np.float32), after_the_end:
        np.testing.assert_array_equal(call(session, samples, state, is_last=1)[0], first)


def test_an_output_says_what_the_properties_say():
    alphabet = Alphabet((" ", "ŵ", "ll", '"', "𠮷"))
    session = opened(random_model(alphabet, FEATURES[2]))
    feed = {"samples": NOTHING, "state": NOTHING, "is_last": np.zeros(1, np.int32)}
    ((text,),) = session.run(["metadata"], feed)
    stored = json.loads(text)
    assert text.isascii() and (stored["alphabet"], stored["sample_rate"]) == (list(alphabet.labels), 8000)
    assert stored == {name: json.loads(value) for name, value in session.get_modelmeta().custom_metadata_map.items()}


def domains(graph):
    for node in graph.node:
        yield node.domain
        for attribute in node.attribute:
            yield from domains(attribute.g)


@pytest.mark.parametrize("most_as_floats, tolerance", [(1 << 20, 0.01), (0, 0.03)])
def test_eight_bits_stay_near_the_checkpoint_in_standard_operators(model, most_as_floats, tolerance, monkeypatch):
    monkeypatch.setattr(onnx_int8, "MOST_WEIGHTS_AS_FLOATS", most_as_floats)
    file = written(model, quantize=True)
    onnx.checker.check_model(file, full_check=True)
    assert (file.ir_version, [opset.version for opset in file.opset_import]) == (7, [13])
    assert set(domains(file.graph)) == {""}
    assert (b"MatMulInteger" in file.SerializeToString()) == (not most_as_floats)

    samples, session = tones.say("ab ca"), opened(model, quantize=True)
    whole, wanted = streamed(session, [samples]), expected(model, samples)
    assert np.abs(whole - wanted).sum(axis=1).mean() / 2 < tolerance
    assert np.abs(streamed(session, np.array_split(samples, 70)) - whole).sum(axis=1).mean() / 2 < tolerance / 10


def test_eight_bits_take_about_a_quarter_of_the_room():
    for geometry in Geometry(256), Geometry(160, network=CONVOLUTIONAL):
        model = TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), initial_weights(geometry, 0))
        assert written(model, quantize=True).ByteSize() < 0.3 * written(model).ByteSize()


def test_a_file_that_eight_bits_spoil_falls_back_to_float_and_says_so(tmp_path, caplog):
    model = random_model()
    # Two units that are always equal, with huge weights that cancel but for what is rounded away.
    weights = model.weights
    weights["layer_2/weights"][:, :2], weights["layer_2/bias"][:2] = 0, 5
    weights["layer_3/weights"][:2] += np.array([[1], [-1]]) * np.linspace(100, 300, 24)
    floats, spoilt, _ = export(model, ExportSettings(str(tmp_path), formats=tuple(AUDIO_FORMATS)))
    assert "output_graph.audio.int8.onnx does not match the checkpoint" in caplog.text and "falls back" in caplog.text
    assert onnx.load(spoilt) == onnx.load(floats)


@pytest.mark.parametrize(
    "module, name, value, message",
    [
        (onnx_mfcc, "periodic_hann", np.ones, "the features that it computes differ"),
        (onnx_audio, "_at_least_zero", lambda ops, count: ops.apply("Abs", count), "it gives \\d+ frames for 64"),
    ],
)
def test_a_wrong_file_is_caught(module, name, value, message, tmp_path, monkeypatch):
    monkeypatch.setattr(module, name, value)
    with pytest.raises(UserError, match=f"output_graph.audio.onnx does not match the checkpoint: {message}"):
        export(random_model(), ExportSettings(str(tmp_path), formats=("onnx_audio",)))
    assert not list(tmp_path.glob("*.onnx"))


def test_a_format_may_be_written_with_hyphens_or_as_its_ending():
    settings = ExportSettings("model", formats=("ONNX-Audio", ".audio.int8.onnx", "onnx_audio_int8", "onnx"))
    assert [settings.model_name(kind) for kind in settings.formats] == [
        "output_graph.audio.onnx",
        "output_graph.audio.int8.onnx",
        "output_graph.onnx",
    ]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The model of `tones`, by format."""
    spec = ModelSpec(tones.GEOMETRY, FeatureSettings(), Alphabet.english())
    settings = ExportSettings(str(tmp_path_factory.mktemp("audio")), formats=tuple(AUDIO_FORMATS))
    return dict(zip(AUDIO_FORMATS, export(TrainedModel(spec, tones.weights()), settings)))


@pytest.mark.parametrize("kind, weights", zip(AUDIO_FORMATS, ["float", "8-bit"]))
def test_our_commands_take_it(exported, kind, weights, tmp_path):
    path = exported[kind]
    assert re.search(f"ONNX, {weights} weights.*any number of samples", command("inspect", path), re.DOTALL)
    (result,) = api.evaluate(path, test_files=tones.manifest(tmp_path, [("ab ca", "ab ca")]), beam_width=4)
    assert result.wer == 0


def test_a_torn_file_is_named(exported, tmp_path):
    whole, torn = Path(exported["onnx_audio_int8"]).read_bytes(), tmp_path / "torn.audio.int8.onnx"
    for length in np.linspace(0, len(whole) - 1, 12).astype(int):
        torn.write_bytes(whole[:length])
        with pytest.raises(UserError, match="torn.audio.int8.onnx is not a whole .onnx model"):
            runtime.load_recognizer(torn)


@pytest.mark.parametrize("kind", AUDIO_FORMATS)
def test_the_runtime_streams_it_as_an_application_would(kind, tmp_path):
    model = model_of(CONVOLUTIONAL)
    path, _ = export(model, ExportSettings(str(tmp_path), formats=(kind,)))
    samples = sound(model.spec.features, 41)
    with runtime.load_recognizer(path, runtime.DecoderSettings(beam_width=1)) as recognizer:
        assert recognizer.network.least_stride == 2
        stream = recognizer.stream()
        parts = [stream.feed(chunk) for chunk in np.array_split(samples, 9)] + [stream.flush()]
    wanted, _ = call(onnxruntime.InferenceSession(path), samples, is_last=1)
    np.testing.assert_allclose(np.concatenate(parts), wanted, atol=1e-4)
