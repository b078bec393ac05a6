"""The compiled ops against the same mathematics in TensorFlow's own."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from deepspeech_training.backends.native import activation, ctc, recurrence
from deepspeech_training.backends.native.vectors import CPU_FEATURES
from deepspeech_training.backends.tensorflow.batch import BatchInputs
from deepspeech_training.backends.tensorflow.ctc import compiled_ctc_losses
from deepspeech_training.backends.tensorflow.ops import logits_and_losses
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.tf_compat import HAS_CPU_BFLOAT16, tf

pytestmark = pytest.mark.slow


def network_gradients(geometry, kernel, precision=tf.float32):
    random = np.random.RandomState(1)
    lengths = np.array([40, 7, 90, 90, 61, 33, 1, 52, 18])
    features = random.normal(size=(9, 90, 26)) * (np.arange(90) < lengths[:, None])[..., None]
    batch = Batch([], features, lengths, random.randint(0, 4, (9, 3)), np.minimum(lengths, 3), 0.0)
    values = {
        name: value + random.normal(0, 0.1 * (value.ndim == 1), value.shape).astype(np.float32)
        for name, value in initial_weights(geometry, 0).items()
    }
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, weights = BatchInputs(), {name: tf.constant(value) for name, value in values.items()}
        losses = logits_and_losses(inputs, weights, geometry, kernel, precision=precision)[1]
        return session.run([losses, *tf.gradients(losses, list(weights.values()))], inputs.feed(batch))


def assert_near(results, references, share):
    for found, expected in zip(results, references):
        assert np.linalg.norm(found - expected) < share * np.linalg.norm(expected)


@pytest.mark.parametrize("geometry", [Geometry(21, 5, False, 0.7), Geometry(21, 5, True, 0.7), Geometry(64, 5, True)])
def test_the_networks_losses_and_gradients(geometry):
    assert_near(network_gradients(geometry, "cpu"), network_gradients(geometry, "block"), 2e-4)


@pytest.mark.skipif(not HAS_CPU_BFLOAT16, reason="TensorFlow 1.15 has no bfloat16 products")
@pytest.mark.parametrize("width", [21, 300])
def test_the_network_in_bfloat16(width):
    geometry = Geometry(width, 5, True)
    assert_near(network_gradients(geometry, "cpu", tf.bfloat16), network_gradients(geometry, "block"), 0.2)


def run_recurrence(threads, stored=lambda matrix: matrix):
    random, sizes, width = np.random.RandomState(0), np.array([11, 11, 9, 4, 4, 4, 1], np.int32), 333
    projected, d_outputs, recurrent, bias = (
        random.normal(0, scale, shape).astype(np.float32)
        for scale, shape in [(1, (44, 4 * width)), (1, (44, width)), (0.1, (width, 4 * width)), (1, 4 * width)]
    )
    outputs, trace = recurrence.forward(projected, sizes, stored(recurrent), bias, threads, traced=True)
    return (outputs, *recurrence.backward(d_outputs, sizes, stored(recurrent), trace.gates, trace.cells, threads))


def test_a_matrix_too_large_for_the_cache_gives_a_clip_the_same_outputs_in_any_batch():
    random, width = np.random.RandomState(0), 1056
    projected = random.normal(size=(2, 17, 4 * width)).astype(np.float32)
    recurrent, bias = random.normal(0, 0.1, (width, 4 * width)).astype(np.float32), np.zeros(4 * width, np.float32)

    def second_outputs(clips):
        rows, sizes = np.concatenate(projected[:, :clips]), np.full(2, clips, np.int32)
        return recurrence.forward(rows, sizes, recurrent, bias, 2, traced=False)[0][clips:]

    whole = second_outputs(17)
    assert whole.all()
    for clips in (1, 5, 6, 7, 8, 9):
        np.testing.assert_array_equal(second_outputs(clips), whole[:clips])


def test_the_number_of_threads_changes_no_bit():
    random = np.random.RandomState(0)
    products, parameters = random.normal(size=(3100, 1030)).astype(np.float32), np.ones((3, 1030), np.float32)
    logits, labels = random.normal(size=(300, 8, 5)).astype(np.float32), random.randint(0, 4, (8, 70), np.int32)
    settings = activation.ActivationSettings(20, 1e-12, 0.1)

    def results(threads):
        yield from run_recurrence(threads)
        yield activation.forward(products, parameters, 5, settings, threads)
        yield from activation.backward(products, products, parameters, 5, settings, threads)
        yield from ctc.losses_and_gradient(logits, np.full(8, 300, np.int32), labels, np.full(8, 70, np.int32), threads)

    for alone, together in zip(results(1), results(4)):
        assert alone.any()
        np.testing.assert_array_equal(alone, together)


@pytest.mark.skipif("+avx512bf16" not in CPU_FEATURES, reason="no bfloat16")
def test_the_recurrent_product_in_bfloat16():
    def rounded(matrix):
        return ((matrix.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)

    assert_near(run_recurrence(2, rounded), run_recurrence(2), 0.01)


def test_dropout_drops_its_share_independently_and_the_gradient_follows():
    ones, bias, settings = (
        np.ones((2000, 100), np.float32),
        np.zeros((1, 100), np.float32),
        activation.ActivationSettings(20, 0, 0.2),
    )
    first, second = (activation.forward(ones, bias, key, settings, 1) for key in (1 << 40, 2 << 40))
    assert set(np.unique(first)) == {0, 1.25}
    assert np.abs(first.mean(axis=0) - 1).max() < 0.05 and abs(first.mean() - 1) < 0.005
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1), np.roll(first, 16, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(activation.backward(ones, ones, bias, 1 << 40, settings, 1)[0], first)


@pytest.mark.parametrize("frames, most_labels, classes, scale", [(6, 3, 3, 1), (70, 30, 29, 5), (1500, 500, 256, 1)])
def test_ctc_losses_and_gradients(frames, most_labels, classes, scale):
    random = np.random.RandomState(0)
    label_lengths = np.array([most_labels, 1, *random.randint(1, most_labels, 3)], np.int32)
    lengths = np.array([frames, 1, *random.randint(2 * most_labels - 1, frames, 3)], np.int32)
    labels = random.randint(0, classes - 1, (5, most_labels), np.int32)
    places = np.argwhere(np.arange(most_labels) < label_lengths[:, None])
    with tf.Graph().as_default(), tf.Session() as session:
        logits = tf.constant(random.normal(0, scale, (frames, 5, classes)), tf.float32)
        ours = compiled_ctc_losses(logits, lengths, labels, label_lengths)
        theirs = tf.nn.ctc_loss(tf.SparseTensor(places, labels[tuple(places.T)], labels.shape), logits, lengths)
        found, expected = session.run(
            [[loss, *tf.gradients(loss * np.arange(1, 6), logits)] for loss in (ours, theirs)]
        )
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(found[1], expected[1], atol=frames * 1e-4)


def test_ctc_of_no_labels_of_too_many_and_of_a_diverged_model():
    logits = np.zeros((2, 3, 4), np.float32)
    logits[1, 2, 0] = np.nan
    arrays = (np.array(values, np.int32) for values in ([2, 2, 2], [[0, 0], [1, 1], [2, 0]], [0, 2, 1]))
    losses, gradient = ctc.losses_and_gradient(logits, *arrays, threads=1)
    np.testing.assert_allclose(losses, [2 * np.log(4), np.inf, np.nan], rtol=1e-6)
    np.testing.assert_allclose(gradient[:, 0], [[0.25, 0.25, 0.25, -0.75]] * 2, atol=1e-6)


def test_the_loss_alone_is_the_same_and_keeps_no_lattice():
    random = np.random.RandomState(0)
    logits = random.normal(size=(2000, 4, 5)).astype(np.float32)
    lengths, label_lengths = np.array([2000, 1, 1501, 3], np.int32), np.array([700, 0, 30, 4], np.int32)
    arguments = logits, lengths, random.randint(0, 4, (4, 700), np.int32), label_lengths, 2
    expected, _ = ctc.losses_and_gradient(*arguments)
    with tf.Graph().as_default(), tf.Session() as session:
        in_a_graph = compiled_ctc_losses(tf.constant(logits), *arguments[1:])
        tracemalloc.start()
        found = ctc.losses_alone(*arguments), session.run(in_a_graph)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    np.testing.assert_array_equal(found, [expected, expected])
    assert np.isfinite(expected[:3]).all() and peak < 2000 * 1400 * 4 / 10


@pytest.mark.skipif("+avx512f" not in CPU_FEATURES, reason="this CPU's own code is that")
def test_the_code_for_a_cpu_without_avx512(tmp_path):
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "networks_losses or ctc_losses",
    ]
    result = subprocess.run(tests, env={**os.environ, **target}, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0 and "6 passed" in result.stdout, result.stdout


def test_a_portable_cache_gets_no_instruction_of_this_cpus():
    code = "from deepspeech_training.backends.native import product as p; print(p.PANEL, p.HAS_BFLOAT16_PRODUCTS)"
    variables = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == "16 False\n"
