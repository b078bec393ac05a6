"""examples/browser in Chromium. DEEPSPEECH_NODE_MODULES names the folder that `npm install` makes there."""

import json
import os
import re
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile

from deepspeech_training.backends import onnx_int8
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import AUDIO_FORMATS, ExportSettings
from deepspeech_training.runtime import DecoderSettings, load_recognizer
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import OnnxEngine
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel
from tests import test_convolutional, tones
from tests.browser import Browser
from tests.export.models import random_model
from tests.trainer import ROOT

pytestmark = pytest.mark.slow


EXAMPLE = ROOT / "examples/browser"
TONES = TrainedModel(ModelSpec(tones.GEOMETRY, FeatureSettings(), Alphabet.english()), tones.weights())


class Files(SimpleHTTPRequestHandler):
    extensions_map = {"": "text/html", ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A copy of the example, with its library."""
    modules = Path(os.environ.get("DEEPSPEECH_NODE_MODULES") or pytest.skip("DEEPSPEECH_NODE_MODULES is not set"))
    installed = json.loads((modules / "onnxruntime-web/package.json").read_text("utf-8"))["version"]
    assert json.loads((EXAMPLE / "package.json").read_text())["dependencies"] == {"onnxruntime-web": installed}
    folder = tmp_path_factory.mktemp("site") / "browser"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("node_modules"))
    (folder / "node_modules").symlink_to(modules.resolve())
    return folder


@pytest.fixture(scope="module")
def page(site):
    """The example, open. Its microphone hears a few tones."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=str(site))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        try:
            with Browser(microphone=tones.record(site / "spoken.wav", 1, "ab ca", 1)) as browser:
                browser.open(address)
                browser.wait_for("document.querySelector('#status').textContent == 'Choose a model.'")
                yield browser
                assert browser.errors == []
                assert all(url.startswith((address, "data:", "blob:", "about:")) for url in browser.requests)
        finally:
            server.shutdown()


def exported(model, folder, kind):
    return export(model, ExportSettings(str(folder), formats=(kind,)))[0]


def choose(page, field, path):
    """The status once the page has dealt with the file."""
    page.evaluate("document.querySelector('#status').textContent = ''")
    page.choose_file(field, path)
    return finished(page)


def finished(page):
    return page.wait_for("!document.querySelector('#model').disabled && document.querySelector('#status').textContent")


def transcribed(page, model, recording):
    assert choose(page, "#model", model).startswith("Ready")
    assert choose(page, "#recording", recording) == "Done."
    return page.text("#text")


@pytest.mark.parametrize("kind", AUDIO_FORMATS)
def test_a_file_gets_the_transcript_that_python_gives(page, kind, tmp_path):
    model, recording = exported(TONES, tmp_path, kind), tones.record(tmp_path / "said.wav", "abb ca cab")
    with load_recognizer(model, DecoderSettings(beam_width=4)) as recognizer:
        assert transcribed(page, model, recording) == recognizer.transcribe_clip(recording).text == "abb ca cab"


def test_another_rate_and_two_channels_are_converted(page, tmp_path):
    left = tones.say("ba c", rate=44100)
    soundfile.write(str(tmp_path / "said.flac"), np.c_[0 * left, 2 * left], 44100)
    assert transcribed(page, exported(TONES, tmp_path, "onnx_audio"), tmp_path / "said.flac") == "ba c"


def test_bytes_make_characters_across_chunks(page, tmp_path):
    """The tones a and b are the two bytes of č, and the page cuts the file between them."""
    alphabet = Alphabet.utf8_bytes()
    geometry = replace(tones.GEOMETRY, n_classes=alphabet.size + 1)
    sources = np.full(geometry.n_classes, Alphabet.english().encode("z")[0])
    sources[[*alphabet.encode("čc "), -1]] = *Alphabet.english().encode("abc "), -1
    last_layer = {name: TONES.weights[name][..., sources] for name in geometry.layers[-1].shapes}
    model = TrainedModel(ModelSpec(geometry, FeatureSettings(), alphabet), {**TONES.weights, **last_layer})
    recording = tones.record(tmp_path / "said.wav", 0.05, "cc abc")
    assert transcribed(page, exported(model, tmp_path, "onnx_audio_int8"), recording) == "cc čc"


def test_the_microphone_shows_words_before_it_is_stopped(page, tmp_path):
    choose(page, "#model", exported(TONES, tmp_path, "onnx_audio_int8"))
    page.click("#speak")
    # A busy machine drops some of the sound, so no more is asked for than two letters in their order.
    page.wait_for(
        "/a.*c|b.*a/.test(document.querySelector('#text').textContent) && !document.querySelector('#stop').disabled"
    )
    page.click("#stop")
    assert finished(page) == "Done."


def test_a_wrong_model_or_recording_gets_a_message_and_the_page_goes_on(page, tmp_path):
    assert "--export_format onnx_audio" in choose(page, "#model", exported(TONES, tmp_path, "onnx"))
    assert choose(page, "#model", exported(TONES, tmp_path, "onnx_audio")).startswith("Ready")
    assert choose(page, "#recording", EXAMPLE / "package.json").startswith("Failed")
    assert choose(page, "#recording", tones.record(tmp_path / "said.wav", "cab")) == "Done."
    assert page.text("#text") == "cab"


def test_the_manuals_page_runs_as_it_is_printed(page, site):
    (printed,) = re.findall(r"```html\n(.*?)```", (ROOT / "docs/shipping.md").read_text("utf-8"), re.DOTALL)
    (site / "own.html").write_text(printed, "utf-8")
    exported(TONES, site, "onnx_audio_int8")
    with Browser(microphone=tones.record(site / "repeated.wav", *[0.5, "abc"] * 10)) as browser:
        browser.open(page.evaluate("new URL('own.html', location).href"))
        browser.click("#speak")
        browser.wait_for("document.querySelector('#text').textContent.includes('abc')")
        assert [error for error in browser.errors if "favicon" not in error] == []


_PROBABILITIES = """(async () => {
  const { Tensor } = await import("onnxruntime-web/wasm");
  const { session } = await (await import("./recognizer.js")).loadModel("%s");
  const samples = new Tensor(Float32Array.from(%s));
  const state = new Tensor(new Float32Array(0));
  const outputs = await session.run({ samples, state, is_last: new Tensor(Int32Array.of(1)) });
  return Array.from(outputs.probabilities.data);
})()"""


@pytest.mark.parametrize("make_model", [random_model, test_convolutional.random_model], ids=["lstm", "convolutional"])
@pytest.mark.parametrize("kind", AUDIO_FORMATS)
def test_the_web_build_has_every_operator_and_gives_the_same_numbers(
    page, site, make_model, kind, request, monkeypatch
):
    monkeypatch.setattr(onnx_int8, "MOST_WEIGHTS_AS_FLOATS", 500)  # Both ways to use 8 bits, as in a large network.
    path = Path(exported(make_model(), site / request.node.callspec.id, kind))
    samples = np.concatenate([tones.say("ab"), np.full(3000, 8 / 32768, np.float32)])
    with OnnxEngine(path.read_bytes()) as engine:
        assert engine.is_quantised == (kind == "onnx_audio_int8")
        wanted = engine.audio.stream([samples])
    found = page.evaluate(_PROBABILITIES % (path.relative_to(site), samples.tolist()))
    np.testing.assert_allclose(found, wanted.ravel(), atol=0.01 if engine.is_quantised else 1e-4)
