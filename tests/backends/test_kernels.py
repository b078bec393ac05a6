import numpy as np
import pytest

from deepspeech_training.backends import cudnn_layout
from deepspeech_training.backends.tensorflow import lstm as lstm_cudnn
from deepspeech_training.backends.tensorflow.lstm import open_probe, verify_cudnn
from deepspeech_training.checkpoints.mapping import LSTM_BIAS, LSTM_KERNEL
from deepspeech_training.errors import UserError
from tests.backends import cudnn_double

pytestmark = pytest.mark.slow


def assert_equals_block(kernel, lengths, width=16):
    with open_probe(kernel, "/cpu:0", None, width) as ours, open_probe("block", "/cpu:0", None, width) as block:
        results = ours(lengths), block(lengths)
    for found, expected in zip(*results):
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(found, expected, atol=2e-5)


RAGGED = (3, 1, 7, 7, 2, 5, 4, 6, 1, 2, 3, 7, 5, 5, 4, 2, 6)


@pytest.mark.parametrize(
    "lengths, width", [((1,), 4), ((6, 6), 8), ((2, 9, 1, 9, 4), 13), ((40, 3), 16), (RAGGED, 100), (RAGGED, 300)]
)
def test_cpu_outputs_and_gradients_equal_block_lstm(lengths, width):
    assert_equals_block("cpu", lengths, width)


def test_cudnn_equations_on_our_buffer_equal_block_lstm(monkeypatch):
    monkeypatch.setattr(lstm_cudnn, "run_cudnn", cudnn_double.run_cudnn)
    assert_equals_block("cudnn", (2, 9, 1, 9, 4))
    verify_cudnn("/cpu:0", None)


@pytest.mark.parametrize("inputs", [3, 5])
def test_packing_is_undone_by_unpacking(inputs):
    random = np.random.RandomState(0)
    weights = random.normal(size=(inputs + 5, 20)), random.normal(size=20)
    for found, expected in zip(cudnn_layout.unpack_weights(cudnn_layout.pack(*weights), 5), weights):
        np.testing.assert_array_equal(found, expected)


def test_a_cudnn_that_disagrees_stops_the_run(monkeypatch):
    monkeypatch.setattr(lstm_cudnn, "run_cudnn", cudnn_double.run_cudnn)
    monkeypatch.setattr(cudnn_layout, "_by_cudnn_gate", lambda values, count, ops: ops.reshape(values, [-1]))
    with pytest.raises(UserError, match="outputs on /cpu:0 differ from the CPU's"):
        verify_cudnn("/cpu:0", None)


def test_a_cudnn_that_cannot_run_stops_the_run():
    with pytest.raises(UserError, match="cuDNN cannot run on /cpu:0"):
        verify_cudnn("/cpu:0", None)


def test_layout_matches_a_buffer_trained_on_real_cudnn(reference_data):
    arrays = np.load(reference_data / "cudnn_layout.npz")
    buffer = arrays["cudnn_lstm.opaque_kernel"]
    kernel, bias = (arrays[name.replace("/", ".")] for name in (LSTM_KERNEL, LSTM_BIAS))

    for found, expected in zip(cudnn_layout.unpack_weights(buffer, 16), (kernel, bias)):
        np.testing.assert_array_equal(found, expected)
    packed = cudnn_layout.pack(kernel, bias)
    np.testing.assert_array_equal(packed[:-128], buffer[:-128])
    np.testing.assert_array_equal(packed[-128:].reshape(2, -1).sum(0), buffer[-128:].reshape(2, -1).sum(0))
