"""Clipping, weight decay and feature normalisation, against AdamW in NumPy on a network whose input is normalised."""

import numpy as np
import pytest
import soundfile

from deepspeech_training.backends.tensorflow import ops
from deepspeech_training.backends.tensorflow.batch import BatchInputs
from deepspeech_training.backends.tensorflow.ops import logits_and_losses
from deepspeech_training.checkpoints.mapping import LSTM_KERNEL
from deepspeech_training.checkpoints.names import BETA_POWERS, adam_slots
from deepspeech_training.feeding.settings import DataSettings
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.network import INPUT_WIDTH, initial_weights
from deepspeech_training.runtime.features import mfcc
from deepspeech_training.spec import ModelRequest
from deepspeech_training.tf_compat import tf
from deepspeech_training.training.data import open_data
from deepspeech_training.training.normalization import Normalization, sample_windows
from tests.trainer import assert_same_variables, command, read_variables, saved, train, write_variables

pytestmark = pytest.mark.slow


SPEC = ModelRequest(n_hidden=16).new_model()
WEIGHTS, BIAS = "layer_1/weights", "layer_1/bias"
# A large epsilon lets the gradient's scale show, which Optimizer otherwise hides.
STEPS, RATE, EPSILON = 5, 0.01, 0.01


@pytest.fixture(scope="module")
def whole_set(tones):
    """One batch of all the clips, and all their windows."""
    with open_data(SPEC, DataSettings((str(tones / "train.csv"),))) as data:
        ((batch,),) = data.train.loader.steps([[np.arange(len(data.train.clips))]])
        return batch, sample_windows(data.train.clips, SPEC)


def reference(batch, mean, deviation, limit, decay, monkeypatch):
    """The trained weights, folded at the end, and each step's gradient norm."""
    weights = {name: value.astype(np.float64) for name, value in initial_weights(SPEC.geometry, 4568).items()}
    first, second, norms = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0), []
    raw_windows = ops.packed_windows
    with monkeypatch.context() as patch, tf.Graph().as_default(), tf.Session() as session:
        patch.setattr(ops, "packed_windows", lambda *arguments: (raw_windows(*arguments) - mean) / deviation)
        inputs, fed = BatchInputs(), {name: tf.placeholder(tf.float32, value.shape) for name, value in weights.items()}
        loss = tf.reduce_mean(logits_and_losses(inputs, fed, SPEC.geometry, "block")[1])
        wanted = dict(zip(fed, tf.gradients(loss, list(fed.values()))))
        for step in range(1, STEPS + 1):
            gradients = session.run(wanted, {**inputs.feed(batch), **{fed[name]: weights[name] for name in fed}})
            norms.append(np.sqrt(sum(np.square(gradient).sum() for gradient in gradients.values())))
            for name, gradient in gradients.items():
                gradient = gradient * min(1, (limit or np.inf) / norms[-1])
                first[name] = 0.9 * first[name] + 0.1 * gradient
                second[name] = 0.999 * second[name] + 0.001 * gradient**2
                direction = first[name] / (np.sqrt(second[name]) + EPSILON) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
                weights[name] -= RATE * (direction + decay * weights[name] * (gradient.ndim == 2))
    weights[WEIGHTS] /= deviation[:, None]
    weights[BIAS] -= mean @ weights[WEIGHTS]
    return weights, norms


@pytest.mark.parametrize("normalizes, limit, decay", [(True, 0, 0), (True, 9, 2), (False, 3, 2)])
def test_steps_equal_the_reference(tones, tmp_path, whole_set, monkeypatch, normalizes, limit, decay):
    batch, windows = whole_set
    assert len(windows) == batch.lengths.sum()
    mean, deviation = windows.mean(axis=0), windows.std(axis=0)
    if not normalizes:
        mean, deviation = np.zeros_like(mean), np.ones_like(mean)
    expected, norms = reference(batch, mean, deviation, limit, decay, monkeypatch)
    assert max(norms) > limit
    train(
        *(tones, tmp_path, "--epochs", STEPS, "--learning_rate", RATE, "--epsilon", EPSILON, "--dropout_rate", 0),
        *("--train_batch_size", 6, "--gradient_accumulation", 2, f"--normalize_features={normalizes}"),
        *("--clip_gradient_norm", limit, "--weight_decay", decay),
    )
    for name, value in saved(tmp_path).mapped.weights.items():
        np.testing.assert_allclose(value, expected[name], atol=2e-5, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("before", [False, True])
def test_normalisation_goes_on_or_off_without_a_jump(tones, tmp_path, whole_set, before):
    """Layer 1's steps stay near the rate. Moments of the wrong size would make them far larger, or smaller."""
    train(tones, tmp_path, "--epochs", 20, f"--normalize_features={before}")
    start = saved(tmp_path).mapped.weights[WEIGHTS]
    train(tones, tmp_path, f"--normalize_features={not before}")
    change = saved(tmp_path).mapped.weights[WEIGHTS] - start
    steps = np.abs(change if before else change * whole_set[1].std(axis=0)[:, None]) / (3 * 0.001)
    assert steps[::26].mean() > 0.1 and steps.max() < 3


def test_a_constant_coefficient_is_not_blown_up():
    folded = Normalization(np.full((5, INPUT_WIDTH), 3.0)).folded(initial_weights(SPEC.geometry, 0))
    assert np.abs(folded[WEIGHTS]).max() < 2
    np.testing.assert_allclose(np.full(INPUT_WIDTH, 3.0) @ folded[WEIGHTS] + folded[BIAS], 0, atol=1e-4)


def test_frozen_layers_are_neither_decayed_nor_normalised(tones, tmp_path):
    train(tones, tmp_path, "--epochs", 0)
    start = saved(tmp_path).mapped.weights
    output = train(tones, tmp_path, "--freeze_layers", "1,lstm", "--weight_decay", 1, "--normalize_features")
    assert "--normalize_features has no effect" in output
    for name in (WEIGHTS, BIAS, LSTM_KERNEL):
        np.testing.assert_array_equal(saved(tmp_path).mapped.weights[name], start[name])


def test_the_graph_builds_for_gpus_with_every_option(tmp_path):
    flags = ("--normalize_features", "--weight_decay", 0.1, "--average_weights", 1, "--automatic_mixed_precision")
    flags += ("--recurrent_dropout", 0.1, "--confidence_penalty", 0.1)
    command("train", "--write_graph", tmp_path / "graph", "--train_cudnn", "--towers", 2, "--n_hidden", 8, *flags)
    assert (tmp_path / "graph").read_text().count('op: "ResourceApplyAdam"') == len(SPEC.geometry.shapes) - 1


def test_recurrent_dropout_leaves_out_that_share_of_the_recurrent_weights_alone(tones, tmp_path):
    train(tones, tmp_path, "--train_batch_size", 12, "--recurrent_dropout", 0.25, "--layer_norm")
    of_inputs, of_outputs = np.split(saved(tmp_path).mapped.optimizer[f"{LSTM_KERNEL}/Adam"], 2)
    assert of_inputs.all() and (of_outputs == 0).mean() == pytest.approx(0.25, abs=0.05)


def test_the_confidence_penalty_spreads_the_output_and_is_not_reported_as_loss(tones, tmp_path):
    def first_loss_and_entropy(penalty):
        folder = tmp_path / str(penalty)
        flags = ("--epochs", 40, "--train_batch_size", 12, "--learning_rate", 0.01, "--confidence_penalty", penalty)
        first_loss = train(tones, folder, *flags).partition("epoch 0 - loss: ")[2].split()[0]
        with open_network(ModelSource(str(folder))) as model:
            (shares,) = model.probabilities([mfcc(soundfile.read(str(tones / "train0.wav"))[0], SPEC.features)])
        return first_loss, -(shares * np.log(shares + 1e-30)).sum(axis=1).mean()

    plain, penalised = first_loss_and_entropy(0), first_loss_and_entropy(0.5)
    assert plain[0] == penalised[0] and penalised[1] > 1.3 * plain[1]


@pytest.fixture(scope="module")
def old_source(tones, tmp_path_factory):
    """A checkpoint whose Adam is long past its bias correction, and whose layer 1 has never been trained."""
    folder = tmp_path_factory.mktemp("old")
    train(tones, folder / "run", "--freeze_layers", 1)
    variables = read_variables(saved(folder / "run").prefix)
    write_variables(folder / "source/train-3", {**variables, **dict.fromkeys(BETA_POWERS, np.float32(0))})
    return folder / "source"


def fine_tune(tones, source, folder, epochs, *flags):
    """One step to an epoch."""
    locations = "--load_checkpoint_dir", source, "--save_checkpoint_dir", folder
    train(tones, folder, *locations, "--epochs", epochs, "--train_batch_size", 11, "--learning_rate", 1e-4, *flags)
    return saved(folder).mapped


def test_empty_moments_take_the_steps_of_a_fresh_adam(tones, tmp_path, old_source):
    """At so low a rate the gradient hardly changes, and then a corrected Adam moves a weight by the rate each step."""
    flags = "--drop_source_layers", 2, "--dropout_rate", 0
    start = fine_tune(tones, old_source, tmp_path / "start", 0, *flags).weights
    trained = fine_tune(tones, old_source, tmp_path / "trained", 4, *flags)
    for name in ("layer_1/weights", "layer_5/weights", "layer_6/weights", "layer_6/bias"):
        assert np.percentile(np.abs(trained.weights[name] - start[name]), 75) == pytest.approx(4e-4, rel=0.1), name
    assert {name.split("/")[0] for name in trained.optimizer if "age" in name} == {"layer_1", "layer_5", "layer_6"}

    fine_tune(tones, old_source, tmp_path / "resumed", 2, *flags)
    fine_tune(tones, old_source, tmp_path / "resumed", 4, *flags, "--resume")
    assert_same_variables(tmp_path / "trained", tmp_path / "resumed")


def test_a_new_label_takes_a_fresh_step_and_the_others_keep_their_correction(tones, tmp_path, old_source):
    (tmp_path / "alphabet.txt").write_text("a\nb\nc\nd\ne\né\n", "utf-8")
    flags = "--alphabet_config_path", tmp_path / "alphabet.txt"
    start = fine_tune(tones, old_source, tmp_path / "start", 0, *flags)
    trained = fine_tune(tones, old_source, tmp_path / "trained", 1, *flags)
    change = trained.weights["layer_6/bias"] - start.weights["layer_6/bias"]
    first, second = (trained.optimizer[slot] for slot in adam_slots("layer_6/bias"))
    expected = -1e-4 * first / np.sqrt(second)
    expected[5] = -1e-4
    np.testing.assert_allclose(change, expected, rtol=1e-3)

    (tmp_path / "alphabet.txt").write_text("é\na\nb\nc\nd\ne\nñ\n", "utf-8")
    ages = fine_tune(tones, tmp_path / "trained", tmp_path / "again", 1, *flags).optimizer["layer_6/bias/Adam_age"]
    assert (ages[0], ages[6]) == (2, 1) and ages[1] > 1e6
