"""The arithmetic behind the speed figures."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import races, speed
from benchmarks.sides import Measurement
from benchmarks.step_profile import Op, frame_flops, seconds_by
from benchmarks.streaming import widened
from benchmarks.workloads import chosen_clips
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import COEFFICIENTS, FeatureSettings
from deepspeech_training.spec import ModelSpec, TrainedModel


def test_a_rate_leaves_out_the_first_step_and_stops_the_trainer(monkeypatch):
    monkeypatch.setattr(races, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    trainer = "import signal\nfor step in (0, 1, 1, 2, 3, 4): print('Steps:', step)\nsignal.pause()"
    rate, _ = races.steady_rate(lambda scratch: [sys.executable, "-c", trainer], [1000, 3, 5, 1000], last_step=3)
    assert rate == (3 + 5) / 2


def test_a_trainer_that_fails_gives_no_rate():
    with pytest.raises(races.Failure, match="out of memory"):
        races.steady_rate(lambda scratch: [sys.executable, "-c", "print('Steps: 1'); exit('out of memory')"], [1, 1], 2)


def test_timed_batches_are_whole_ones_from_all_over_the_epoch():
    batches = np.reshape(chosen_clips(count=83, batch_size=4, steps=2), (-1, 4))
    assert batches[:, 0].tolist() == [0, 20, 60, 64, 68] and (np.diff(batches) == 1).all()


def test_rows_share_runs_alternate_and_outlive_a_failure():
    calls = []

    def measure(side, pythons):
        calls.append(side.environment)
        if side.environment == "torch":
            raise races.Failure("no")
        return Measurement(1.0, 1)

    rows = speed.select_rows(speed.CPU_ROWS, ["large-tf1", "large-tf2", "large-torch"])
    results = speed.run_rounds(rows, {"large": SimpleNamespace(measure=measure, title="")}, {}, rounds=2)
    assert calls == ["tf1", "coqui", "tf2", "torch", "tf2", "coqui", "tf1"]
    assert {side.environment: len(runs) for (_, side), runs in results.items()} == {"tf1": 2, "coqui": 2, "tf2": 2}


def test_ops_that_run_at_once_share_the_time():
    ops = [Op("a", "MatMul", 0, 4), Op("tower_0/recurrence_1", "PyFunc", 2, 5), Op("c", "_MklMatMul", 7, 8)]
    assert seconds_by(lambda op: op.kind, ops) == {"MatMul": 4, "recurrence (compiled)": 2}


def test_flops_count_every_matrix_of_the_model():
    geometry = Geometry(n_hidden=8)
    sizes = {name: np.prod(shape) for name, shape in geometry.shapes.items() if len(shape) == 2}
    assert frame_flops(8, geometry.n_classes) == 6 * sum(sizes.values()) - 2 * sizes["layer_1/weights"]


@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_widened_model_gives_the_same_probabilities(layer_norm):
    random, geometry = np.random.RandomState(0), Geometry(n_hidden=8, layer_norm=layer_norm)
    weights = {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in geometry.shapes.items()}
    narrow = TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), weights)
    wide = widened(narrow, 24)
    assert {name: value.shape for name, value in wide.weights.items()} == Geometry(24, layer_norm=layer_norm).shapes
    clips = [random.normal(size=(20, COEFFICIENTS)).astype(np.float32)]
    np.testing.assert_allclose(*(NativeModel(model).probabilities(clips) for model in (wide, narrow)), atol=1e-4)
