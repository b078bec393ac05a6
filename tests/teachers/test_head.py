"""What can be tested of a model on an encoder without PyTorch."""

import numpy as np
import pytest

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.backends.exports import open_export
from deepspeech_training.backends.onnx import empty_model
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import HEAD, Geometry, initial_weights
from deepspeech_training.training.native_towers import NativeTowers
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
    towers.compute_gradients([batch()], 0, 0, 1.0)
    gradients = dict(towers._held)

    def loss(name, change):
        towers.load({**weights, name: weights[name] + change})
        return towers.losses([batch()]).mean()

    assert gradients.keys() == weights.keys()
    for name, gradient in gradients.items():
        norm = np.linalg.norm(gradient)
        change = step * gradient / norm
        assert (loss(name, change) - loss(name, -change)) / (2 * step) == pytest.approx(norm, rel=0.03), name


def test_an_onnx_runtime_that_is_too_old_is_named_and_the_file_is_not_blamed(tmp_path):
    model = empty_model([], [], {})
    model.opset_import[0].version = 99
    (tmp_path / "new.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match=r"^ONNX Runtime \S+ is too old for this model"):
        open_export(str(tmp_path / "new.onnx"))
