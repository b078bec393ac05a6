"""The network for an encoder's rows, which looks both ways. tests/teachers has the encoders themselves."""

import numpy as np
import pytest

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import HEAD, Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.spec import ModelSpec, TrainedModel
from deepspeech_training.training.native_towers import FLAT_START_STEPS, NativeTowers
from deepspeech_training.training.settings import StepSettings

GEOMETRY = Geometry(32, 4, network=HEAD, inputs=24)
SPEC = ModelSpec(GEOMETRY, EncoderFeatures(row_width=24), Alphabet(tuple("abc")))
WEIGHTS = initial_weights(GEOMETRY, 0)
ROWS = np.random.RandomState(0).normal(size=(3, 60, 24)).astype(np.float32)
LENGTHS = np.array([9, 60, 31], np.int32)


def test_a_frame_hears_as_far_ahead_as_back_and_nothing_of_other_clips():
    model, changed = NativeModel(TrainedModel(SPEC, WEIGHTS)), ROWS[1].copy()
    changed[30] += 1
    plain, moved = model.probabilities([ROWS[1], changed])
    reached = np.flatnonzero(np.abs(plain - moved).max(axis=1) > 1e-6)
    assert 12 <= reached.min() <= 24 and 36 <= reached.max() <= 48
    clips = [rows[:length] for rows, length in zip(ROWS, LENGTHS)]
    for clip, in_batch in zip(clips, model.probabilities(clips)):
        np.testing.assert_allclose(model.probabilities([clip])[0], in_batch, atol=1e-5)


def test_its_gradient_is_the_slope_of_its_loss():
    batch = Batch([None] * 3, ROWS, LENGTHS, np.array([[0, 1, 2]] * 3, np.int32), np.array([2, 3, 3], np.int32), 2.0)
    with NativeTowers(GEOMETRY, StepSettings((0.0,) * 4), choose_compute(ComputeSettings())) as towers:
        towers.load(dict(WEIGHTS))
        towers.compute_gradients([batch], 0, FLAT_START_STEPS, 1.0)
        gradients = dict(towers._held)
        for name in "layer_1/weights", "layer_2/taps":
            norm, losses = np.linalg.norm(gradients[name]), []
            for step in 0.003, -0.003:
                towers.load({**WEIGHTS, name: WEIGHTS[name] + step * gradients[name] / norm})
                losses.append(towers.losses([batch]).mean())
            assert (losses[0] - losses[1]) / 0.006 == pytest.approx(norm, rel=0.03)
