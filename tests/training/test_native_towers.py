"""The step without TensorFlow's graph, against the graph's."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from deepspeech_training.backends.compute import Compute, ComputeSettings
from deepspeech_training.backends.native.product import HAS_BFLOAT16_PRODUCTS
from deepspeech_training.checkpoints.names import BETA_POWERS
from deepspeech_training.devices.hardware import Hardware
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import INPUT_WIDTH, NETWORKS, Geometry, Hidden, Layer, Linear, initial_weights
from deepspeech_training.training import native_towers
from deepspeech_training.training.native_towers import NativeTowers
from deepspeech_training.training.settings import StepSettings
from deepspeech_training.training.towers import Towers
from tests.trainer import read_variables

pytestmark = pytest.mark.slow


PLAIN = StepSettings(dropout_rates=(0, 0, 0, 0), confidence_penalty=0.3, clip_gradient_norm=1.0, weight_decay=0.3)
ROBUST = Geometry(32, 5, relu_clip=0.9, network="robust")


@dataclass(frozen=True)
class Mixer(Layer):
    """It uses its input twice, and the operations that our own layers leave to a fused one."""

    @property
    def shapes(self):
        return {"mixer/taps": (3, 7), "mixer/matrix": (7, self.width)}

    def __call__(self, ops, weights, rows, state):
        mixed, delayed, _ = ops.convolve(ops.columns(rows, 2, 9), weights["mixer/taps"], 1, None)
        return ops.add(rows, ops.product(ops.add(mixed, delayed), weights["mixer/matrix"]))


@pytest.fixture(autouse=True)
def small_shards_and_another_network(monkeypatch):
    monkeypatch.setattr(native_towers, "_ROWS_IN_A_SHARD", 60)
    layers = [Hidden(1, INPUT_WIDTH, 21, layer_norm=True), Mixer(2, 21, 21), Linear(3, 21, 5)]
    monkeypatch.setitem(NETWORKS, "mixing", lambda size: layers)


def compute(kernel="cpu", precision="float32", threads=0):
    return Compute(
        ComputeSettings(intra_op_threads=threads), Hardware((), "CPU", False, ""), ("/cpu:0",), kernel, precision
    )


def batch_of(*lengths):
    random = np.random.RandomState(len(lengths))
    lengths = np.array(lengths, np.int32)
    features = random.normal(size=(len(lengths), lengths.max(), 26)).astype(np.float32)
    features[np.arange(lengths.max()) >= lengths[:, None]] = 0
    labels = random.randint(4, size=(len(lengths), 9)).astype(np.int32)
    return Batch([None] * len(lengths), features, lengths, labels, np.minimum(lengths // 3, 9), 0.0)


BATCHES = [batch_of(31, 601, 5, 90, 8), batch_of(55, 54)]


def after_steps(towers, variables, folder, steps=2):
    """The losses and norms, the losses of validation, and how far each variable has moved."""
    figures = []
    with towers:
        towers.load(dict(variables))
        for step in range(steps):
            losses, norm = towers.compute_gradients(BATCHES, 0, step, 1.0)
            towers.apply_gradients(0.001, norm)
            towers.update_average(0.5)
            figures += [*losses, norm]
        figures += list(towers.losses(BATCHES[:1]))
        towers.write_variables(str(folder / "saved"), steps, 0.001)
    saved = read_variables(folder / "saved")
    return np.array(figures), {name: value - variables.get(name, 0) for name, value in saved.items()}


def assert_alike(found, expected, share):
    np.testing.assert_allclose(found[0], expected[0], rtol=share / 10)
    assert found[1].keys() == expected[1].keys()
    for name, change in expected[1].items():
        assert np.linalg.norm(found[1][name] - change) <= share * np.linalg.norm(change), name


@pytest.mark.parametrize(
    "geometry, settings",
    [
        (ROBUST, replace(PLAIN, optimizer="muon", average_weights=1.0)),
        (Geometry(21, 5, network="convolutional"), replace(PLAIN, optimizer="muon", frozen_layers=(1, 4))),
        (Geometry(21, 5, network="mixing"), PLAIN),
    ],
)
def test_it_takes_the_graphs_steps(geometry, settings, tmp_path):
    weights = initial_weights(geometry, 0)
    expected = after_steps(Towers(geometry, settings, compute("block")), weights, tmp_path)
    assert_alike(after_steps(NativeTowers(geometry, settings, compute()), weights, tmp_path), expected, 0.02)


def test_empty_moments_under_old_powers_age_as_in_the_graph(tmp_path):
    geometry = Geometry(21, 5, network="mixing")
    variables = {**initial_weights(geometry, 0), **dict.fromkeys(BETA_POWERS, np.float32(0.01))}
    for name, shape in geometry.shapes.items():
        variables[f"{name}/Adam_1"] = np.full(shape, 0 if "layer_1" in name else 1e-4, np.float32)
    variables["layer_3/weights/Adam_1"][:, 2] = 0
    expected = after_steps(Towers(geometry, PLAIN, compute("block"), starts_from=variables), variables, tmp_path)
    assert_alike(after_steps(NativeTowers(geometry, PLAIN, compute()), variables, tmp_path), expected, 0.02)


@pytest.mark.skipif(not HAS_BFLOAT16_PRODUCTS, reason="this CPU has no bfloat16")
@pytest.mark.parametrize("geometry", [replace(ROBUST, n_hidden=64), Geometry(21, 5, network="mixing")])
def test_bfloat16_follows_float32(geometry, tmp_path):
    settings, weights = replace(PLAIN, optimizer="muon"), initial_weights(geometry, 0)
    found, expected = (
        after_steps(NativeTowers(geometry, settings, compute(precision=precision)), weights, tmp_path, steps=1)
        for precision in ("bfloat16", "float32")
    )
    assert not np.array_equal(found[0], expected[0])
    assert_alike(found, expected, 0.5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_no_result_depends_on_the_number_of_threads(precision, tmp_path):
    settings = replace(PLAIN, optimizer="muon", dropout_rates=(0.2,) * 4)
    weights = initial_weights(ROBUST, 0)
    one, five = (
        after_steps(NativeTowers(ROBUST, settings, compute("cpu", precision, threads)), weights, tmp_path)
        for threads in (1, 5)
    )
    assert_alike(one, five, 0)


@pytest.mark.parametrize("width", [21, 32])
def test_the_gradient_under_dropout_is_the_slope_of_the_loss(width):
    geometry = replace(ROBUST, n_hidden=width)
    settings = StepSettings(dropout_rates=(0.3,) * 4)
    weights = initial_weights(geometry, 0)
    with NativeTowers(geometry, settings, compute()) as towers:
        towers.load(dict(weights))
        losses, norm = towers.compute_gradients(BATCHES[1:], 0, 0, 1.0)
        assert not np.array_equal(losses, towers.compute_gradients(BATCHES[1:], 0, 1, 1.0)[0])
        towers.compute_gradients(BATCHES[1:], 0, 0, 1.0)
        uphill = {name: gradient / norm for name, gradient in towers._held.items()}

        def loss_at(distance):
            towers.load({name: weights[name] + distance * uphill[name] for name in weights})
            return towers.compute_gradients(BATCHES[1:], 0, 0, 1.0)[0].mean()

        assert (loss_at(1e-4) - loss_at(-1e-4)) / 2e-4 == pytest.approx(norm, rel=0.03)


def test_workers_parts_add_up_to_the_whole_step():
    weights = initial_weights(ROBUST, 0)
    with NativeTowers(ROBUST, PLAIN, compute()) as towers:
        towers.load(weights)
        norm = towers.compute_gradients(BATCHES, 0, 0, 1.0)[1]
        assert towers.exchange_gradients(lambda part: 3 * part) == pytest.approx(3 * norm)


def test_a_worker_without_the_graph_lays_out_its_part_as_one_with_it():
    weights, parts = initial_weights(ROBUST, 0), []
    for towers in NativeTowers(ROBUST, PLAIN, compute()), Towers(ROBUST, PLAIN, compute("block"), exchanges=True):
        with towers:
            towers.load(dict(weights))
            towers.compute_gradients(BATCHES, 0, 0, 1.0)
            towers.exchange_gradients(lambda part: parts.append(part) or part)
    assert np.linalg.norm(parts[0] - parts[1]) < 0.01 * np.linalg.norm(parts[1])
