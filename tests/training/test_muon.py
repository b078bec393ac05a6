import numpy as np
import pytest

from deepspeech_training.checkpoints.mapping import LSTM_KERNEL
from deepspeech_training.checkpoints.names import adam_slots
from deepspeech_training.tf_compat import HAS_CPU_BFLOAT16, tf
from deepspeech_training.training.optimizer import orthogonalized
from tests.trainer import assert_same_variables, loss_on, saved, train

pytestmark = pytest.mark.slow


MUON = ("--optimizer", "muon", "--learning_rate", 0.005)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"] if HAS_CPU_BFLOAT16 else ["float32"])
@pytest.mark.parametrize("shape, size", [((20, 50), 1e-6), ((50, 20), 1e4), ((20, 20), 1)])
def test_singular_values_come_near_one_and_their_vectors_stay(shape, size, precision):
    left, _, right = np.linalg.svd(np.random.RandomState(0).normal(size=shape), full_matrices=False)
    matrices = left * np.geomspace(size, size / 80, 20) @ right, np.outer(left[:, 0], right[0]), np.zeros(shape)
    with tf.Graph().as_default(), tf.Session() as session:
        full, single, zero = session.run(
            [orthogonalized(tf.constant(matrix, tf.float32), tf.as_dtype(precision)) for matrix in matrices]
        )
    assert np.abs(left.T @ full @ right.T - np.eye(20)).max() < 0.33
    assert 0.7 < np.linalg.norm(single, 2) < 1.3 and not zero.any()


def test_a_step_follows_the_gradient_at_adams_size_after_decay(tones, tmp_path):
    train(tones, tmp_path, "--epochs", 0)
    start = saved(tmp_path).mapped.weights
    train(tones, tmp_path, *MUON, "--weight_decay", 2, "--train_batch_size", 12)
    end = saved(tmp_path).mapped
    for name, rows in (("layer_1/weights", slice(None)), (LSTM_KERNEL, slice(16)), (LSTM_KERNEL, slice(16, None))):
        uphill = (start[name] * (1 - 0.005 * 2) - end.weights[name])[rows] / 0.005
        left, _, right = np.linalg.svd(end.optimizer[adam_slots(name)[0]][rows], full_matrices=False)
        strongest = (left.T @ uphill @ right.T)[:3, :3] / (0.2 * np.sqrt(max(uphill.shape)))
        assert np.abs(strongest - np.eye(3)).max() < 0.3


def test_muon_learns_resumes_exactly_and_hands_over_to_adam(tones, tmp_path):
    flags = (*MUON, "--normalize_features", "--resume")
    train(tones, tmp_path / "whole", *flags, "--epochs", 30)
    train(tones, tmp_path / "parts", *flags, "--epochs", 1)
    before = loss_on(tones / "train.csv", tmp_path / "parts")
    train(tones, tmp_path / "parts", *flags, "--epochs", 30)
    assert_same_variables(tmp_path / "whole", tmp_path / "parts")
    learnt = loss_on(tones / "train.csv", tmp_path / "parts")
    train(tones, tmp_path / "parts", "--learning_rate", 0.001, "--normalize_features")
    assert loss_on(tones / "train.csv", tmp_path / "parts") < 1.1 * learnt < before / 3
