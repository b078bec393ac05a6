"""A recogniser that has loaded is ready. Each check runs in a new process, which has no compiled code in memory yet."""

import gc
import json
import subprocess
import sys

import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.backends.onnx import onnx_model
from deepspeech_training.errors import UserError
from deepspeech_training.network import CONVOLUTIONAL, Geometry, initial_weights
from deepspeech_training.runtime import load_recognizer
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel
from tests.tones import say

pytestmark = pytest.mark.slow


# numba takes its compiler's lock to compile, and also to read from its cache.
COUNTING = """
import json, sys
import numpy as np
from numba.core import event
from deepspeech_training.runtime import DecoderSettings, Recognizer
from deepspeech_training.runtime.decoding.decoder import Decoder

with event.install_recorder("numba:compiler_lock") as loading:
    {load}
    scorers = [(), *zip(sys.argv[1:])]
    decoders = [Decoder(recognizer.network.alphabet, DecoderSettings("auto", 3, *each)) for each in scorers]
    for decoder in decoders:
        if bool(decoder.scorer) != bool(recognizer.decoder.scorer) or decoder.open_weights:  # another kind than its own
            decoder.warm_up()
loaded = set(sys.modules)
noise = np.random.RandomState(0).normal(0, 0.1, 40 * 16000).astype(np.float32)
with event.install_recorder("numba:compiler_lock") as working:
    for decoder in decoders:
        hot = decoder.with_hot_words([("ab cab", 5), ("bac", 2.5)] * bool(decoder.scorer))
        for decoder in decoder, hot.with_beam_width(9).with_weights(1, 2):
            other = Recognizer(recognizer.network, decoder)
            for stream in other.stream(), other.stream(8000, step_frames=1):
                for chunk in np.split(noise, [0, 1, 3500, 3820, 4460, 16000]):  # The last is long enough to settle.
                    stream.feed(chunk[: None if decoder.settings.beam_width == 3 else 999])
                    stream.result()
                stream.finish()
                stream.alternatives(3)
            other.transcribe_clip(noise[:700])
            other.transcribe(np.concatenate([noise[:9000], np.zeros(32000, np.float32), noise[:20000]]))
print(json.dumps([len(loading.buffer), len(working.buffer), [name for name in sys.modules if name not in loaded]]))
"""
LOADS = {
    "runtime": "from deepspeech_training.runtime import load_recognizer; recognizer = load_recognizer({onnx!r})",
    "api": "from deepspeech_training import api; recognizer = api.load_recognizer({onnx!r}, scorer_path=sys.argv[1])",
    "checkpoint": "from deepspeech_training import api; recognizer = api.load_recognizer({checkpoint!r})",
    "convolutional": (
        "from deepspeech_training.backends.native.model import NativeModel; "
        "from tests.runtime.test_readiness import untrained; model = NativeModel(untrained('convolutional')); "
        "recognizer = Recognizer(model, Decoder(model.alphabet, DecoderSettings())); recognizer.warm_up()"
    ),
}


def untrained(network):
    geometry = Geometry(n_hidden=32, network=network)
    return TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), initial_weights(geometry, 1))


@pytest.fixture(scope="module")
def scorers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorers")
    (folder / "text.txt").write_text("ab abc\ncab ab\nabc cab ab\nab\n")
    for name in "closed", "open":
        api.build_scorer(text=[folder / "text.txt"], output=folder / name, open_vocabulary=name == "open")
    return [str(folder / "closed"), str(folder / "open")]


@pytest.mark.parametrize("way", LOADS)
def test_nothing_is_compiled_or_read_from_the_cache_after_loading(way, exports, checkpoint, scorers):
    load = LOADS[way].format(onnx=str(exports["onnx"]), checkpoint=str(checkpoint))
    output = subprocess.check_output([sys.executable, "-c", COUNTING.format(load=load), *scorers])
    while_loading, afterwards, imported = json.loads(output)
    assert while_loading > 0 and afterwards == 0
    assert not [name for name in imported if name.startswith(("numba", "numpy.fft", "deepspeech_training"))]


@pytest.mark.parametrize("was_enabled", [True, False])
def test_loading_leaves_the_garbage_collector_as_it_was(exports, was_enabled):
    gc.enable() if was_enabled else gc.disable()
    try:
        load_recognizer(exports["onnx"]).close()
        with pytest.raises(UserError):
            load_recognizer("missing.onnx")
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


@pytest.mark.parametrize("network, least", [("deepspeech", 1), (CONVOLUTIONAL, 2)])
def test_shorter_steps_give_the_same_frames_sooner(network, least, tmp_path):
    model = untrained(network)
    metadata = Metadata(model.spec.alphabet, model.spec.features, 8)
    (tmp_path / "model.onnx").write_bytes(onnx_model(model, metadata, 1).SerializeToString())
    chunks = np.split(say("abc cab"), 70)
    with load_recognizer(tmp_path / "model.onnx") as recognizer:
        streams = [recognizer.stream(step_frames=frames) for frames in (None, 1, 5)]
        assert [stream.step_frames for stream in streams] == [16, least, 4 + least]
        fed = [[stream.feed(chunk) for chunk in chunks] for stream in streams]
        assert [max(map(len, parts)) for parts in fed] == [16, least, 4 + least]
        usual, *others = (np.concatenate([*parts, stream.flush()]) for parts, stream in zip(fed, streams))
        for other in others:
            np.testing.assert_allclose(other, usual, atol=1e-5)
        with pytest.raises(UserError, match="step_frames is 0"):
            recognizer.stream(step_frames=0)


def test_an_export_of_fixed_length_keeps_its_step(exports):
    with api.load_recognizer(exports["tflite"]) as recognizer:
        assert recognizer.stream(step_frames=1).step_frames == 16
