import numpy as np
import pytest

from deepspeech_training.backends.tensorflow.batch import BatchInputs, StagedInputs
from deepspeech_training.backends.tensorflow.ops import logits_and_losses
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.tf_compat import tf


def test_losses_of_an_empty_and_of_a_one_path_transcript():
    geometry, lengths = Geometry(8, 4), np.array([5, 2])
    features = np.random.RandomState(0).normal(size=(2, 5, 26))
    batch = Batch([], features, lengths, np.array([[0, 0], [2, 1]]), np.array([0, 2]), 0.0)
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = BatchInputs()
        weights = {name: tf.constant(value) for name, value in initial_weights(geometry, 0).items()}
        logits, losses = logits_and_losses(inputs, weights, geometry, "cpu")
        logs, losses = session.run([tf.nn.log_softmax(logits), losses], inputs.feed(batch))
    assert losses == pytest.approx([-logs[:, 0, 3].sum(), -logs[0, 1, 2] - logs[1, 1, 1]], rel=1e-5)


def test_staged_features_arrive_a_step_ahead_and_any_other_batch_is_copied_on_demand():
    one = np.ones(1, np.int32)
    first, second, other = (
        Batch([], np.full((1, n, 26), n, np.float32), one * n, one[None], one, 0) for n in (1, 2, 3)
    )
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        with tf.device("/cpu:1"):
            inputs = StagedInputs()

        def step(batch, following):
            return session.run([inputs.features, inputs.advance], inputs.feed_ahead(session, batch, following))[0]

        assert step(first, second).tolist() == first.features.tolist()
        assert session.run(inputs.features).tolist() == second.features.tolist()
        assert session.run(inputs.features, inputs.feed(other)).tolist() == other.features.tolist()
        assert step(second, first).tolist() == second.features.tolist()
        assert step(other, first).tolist() == other.features.tolist()
