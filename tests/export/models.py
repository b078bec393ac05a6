"""Small untrained models, and the clips and clients to run them on."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel
from tests.trainer import ROOT

SMOKE = ROOT / "data/smoke"
SENTENCE = "she had your dark suit in greasy wash water all year"

_CLIENT = """
import json, sys, wave, deepspeech, numpy
samples = numpy.frombuffer(wave.open(sys.argv[1]).readframes(1 << 30), numpy.int16)
def transcribe(path):
    model = deepspeech.Model(path)
    stored = {"rate": model.sampleRate(), "beam_width": model.beamWidth()}
    model.setBeamWidth(16)
    if sys.argv[2]:
        model.enableExternalScorer(sys.argv[2])
    return dict(stored, text=model.stt(samples))
print(json.dumps([transcribe(path) for path in sys.argv[3:]]))
"""


def random_model(alphabet=None, features=None, layer_norm=False, seed=0):
    """No bias is zero and no gain is one, so that leaving any out shows."""
    alphabet = alphabet or Alphabet.english()
    geometry = Geometry(24, alphabet.size + 1, layer_norm, relu_clip=5.0)
    random = np.random.RandomState(seed)
    weights = {
        name: value + random.normal(0, 0.2, value.shape).astype(np.float32) * (value.ndim == 1)
        for name, value in initial_weights(geometry, seed).items()
    }
    return TrainedModel(ModelSpec(geometry, features or FeatureSettings(), alphabet), weights)


def client_python(kind):
    """The Python that has the stock client for a format. Without one, the test is skipped."""
    variable = "DEEPSPEECH_TFLITE_CLIENT_PYTHON" if kind == "tflite" else "DEEPSPEECH_CLIENT_PYTHON"
    is_here = kind != "tflite" and importlib.util.find_spec("deepspeech")
    return os.environ.get(variable) or (sys.executable if is_here else pytest.skip(f"{variable} is not set"))


def run_client(kind, paths, clip, scorer=""):
    """For each model, its text, rate and beam_width as the stock client gives them."""
    arguments = [client_python(kind), "-c", _CLIENT, clip, scorer, *paths]
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[-2000:]
    return json.loads(result.stdout)
