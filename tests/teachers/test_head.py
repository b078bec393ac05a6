"""What can be tested of a model on an encoder without PyTorch."""

import numpy as np
import pytest
from scipy.special import softmax

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.backends.exports import open_export
from deepspeech_training.backends.native import ctc
from deepspeech_training.backends.onnx import empty_model
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import HEAD, Geometry, initial_weights
from deepspeech_training.training.native_towers import FLAT_START_STEPS, NativeTowers
from deepspeech_training.training.settings import StepSettings

GEOMETRY = Geometry(16, 5, network=HEAD, inputs=12)
RANDOM = np.random.RandomState(0)
ROWS = RANDOM.normal(size=(3, 30, 12)).astype(np.float32)
LENGTHS, LABELS = np.int32([17, 30, 9]), RANDOM.randint(4, size=(3, 4)).astype(np.int32)


def batch(clips=slice(None)):
    return Batch([None] * len(LENGTHS[clips]), ROWS[clips], LENGTHS[clips], LABELS[clips], np.int32([4] * 3)[clips], 1)


@pytest.fixture
def towers():
    with NativeTowers(GEOMETRY, StepSettings((0.0,) * 4), choose_compute(ComputeSettings())) as opened:
        opened.load(initial_weights(GEOMETRY, 1))
        yield opened


def test_a_clip_does_not_look_ahead_into_its_padding_or_its_neighbours(towers):
    alone = towers.losses([batch(slice(clip, clip + 1)) for clip in range(3)])
    np.testing.assert_allclose(towers.losses([batch()]), alone, rtol=1e-5)


def test_each_gradient_is_the_slope_of_the_loss(towers):
    weights, step = initial_weights(GEOMETRY, 1), 1e-3
    towers.compute_gradients([batch()], 0, FLAT_START_STEPS, 1.0)
    gradients = dict(towers._held)

    def loss(name, change):
        towers.load({**weights, name: weights[name] + change})
        return towers.losses([batch()]).mean()

    assert gradients.keys() == weights.keys()
    for name, gradient in gradients.items():
        norm = np.linalg.norm(gradient)
        change = step * gradient / norm
        assert (loss(name, change) - loss(name, -change)) / (2 * step) == pytest.approx(norm, rel=0.03), name


def test_a_flat_start_begins_with_an_even_alignment_and_ends_with_the_networks_own():
    logits = np.random.RandomState(0).normal(0, 3, (30, 2, 5)).astype(np.float32)
    clips = np.int32([30, 18]), np.int32([[0, 1, 2], [2, 3, 0]]), np.int32([3, 2])
    gradient = ctc.annealed_gradient(logits, *clips, trust=0)
    alignment = softmax(logits, 2) - gradient
    assert np.average(np.arange(30), weights=alignment[:, 0, 1]) == pytest.approx(14.5, abs=0.01)
    np.testing.assert_allclose(alignment[:18, 1, 2], alignment[17::-1, 1, 3], atol=1e-4)
    assert not gradient[18:, 1].any()
    own = ctc.losses_and_gradient(logits, *clips, threads=1)[1]
    np.testing.assert_allclose(ctc.annealed_gradient(logits, *clips, trust=1), own, atol=1e-5)


def test_a_fresh_head_learns_the_letters_where_it_could_learn_the_clips_by_heart():
    random, geometry = np.random.RandomState(0), Geometry(32, 7, network=HEAD, inputs=32)

    def clips():
        """Six columns tell the letter, and the noise in the others tells the clip."""
        labels = np.int32(random.randint(1, 6, (8, 30)).cumsum(axis=1) % 6)
        rows = np.dstack([np.eye(6)[labels.repeat(4, axis=1)], random.normal(size=(8, 120, 26))])
        return Batch([None] * 8, np.float32(rows), np.int32([120] * 8), labels, np.int32([30] * 8), 1)

    train, settings = clips(), StepSettings((0.1,) * 4, optimizer="muon", clip_gradient_norm=1)
    with NativeTowers(geometry, settings, choose_compute(ComputeSettings())) as towers:
        towers.load(initial_weights(geometry, 0))
        for step in range(150):
            towers.apply_gradients(0.01, towers.compute_gradients([train], 0, step, 1.0)[1])
        assert towers.losses([clips()]).mean() < 90  # With no flat start, it is about 180.


def test_an_onnx_runtime_that_is_too_old_is_named_and_the_file_is_not_blamed(tmp_path):
    model = empty_model([], [], {})
    model.opset_import[0].version = 99
    (tmp_path / "new.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match=r"^ONNX Runtime \S+ is too old for this model"):
        open_export(str(tmp_path / "new.onnx"))
