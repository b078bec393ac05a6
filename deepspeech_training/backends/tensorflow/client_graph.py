"""The frozen streaming graph that the stock clients run, in only the ops that their cut-down TensorFlow has."""

from typing import Optional

import numpy as np

from deepspeech_training.backends.interfaces import client_state_width
from deepspeech_training.backends.tensorflow.ops import BlockStreamOps
from deepspeech_training.network import INPUT_WIDTH, Geometry
from deepspeech_training.operations import Arrays, LstmState
from deepspeech_training.runtime.exports import STATE_INPUTS, STATE_OUTPUTS, Metadata
from deepspeech_training.runtime.features import COEFFICIENTS, LOWER_MEL_HZ, MEL_CHANNELS, WINDOW_FRAMES
from deepspeech_training.spec import ModelSpec, TrainedModel
from deepspeech_training.tf_compat import tf


def _add_features(spec: ModelSpec) -> None:
    """Not connected to the network: the client calls this for each window and builds the context itself."""
    features = spec.features
    samples = tf.placeholder(tf.float32, [features.window_samples], "input_samples")
    spectrogram = tf.raw_ops.AudioSpectrogram(
        input=tf.expand_dims(samples, -1),
        window_size=features.window_samples,
        stride=features.step_samples,
        magnitude_squared=True,
    )
    mfccs = tf.raw_ops.Mfcc(
        spectrogram=spectrogram,
        sample_rate=features.sample_rate,
        upper_frequency_limit=features.upper_mel_hz,
        lower_frequency_limit=LOWER_MEL_HZ,
        filterbank_channel_count=MEL_CHANNELS,
        dct_coefficient_count=COEFFICIENTS,
    )
    tf.reshape(mfccs, [-1, COEFFICIENTS], name="mfccs")


def _add_network(geometry: Geometry, operands: Arrays, batch_size: Optional[int], steps: int) -> None:
    windows = tf.placeholder(tf.float32, [batch_size, steps, WINDOW_FRAMES, COEFFICIENTS], "input_node")
    lengths = tf.placeholder(tf.int32, [batch_size], "input_lengths")
    state_shape = [batch_size, client_state_width(geometry)]
    state = LstmState(*(tf.placeholder(tf.float32, state_shape, name) for name in STATE_INPUTS))
    weights = {name: tf.placeholder(tf.float32, value.shape, name) for name, value in operands.items()}
    rows = tf.reshape(tf.transpose(windows, [1, 0, 2, 3]), [-1, INPUT_WIDTH])
    logits, state = BlockStreamOps(steps, lengths).run(geometry, weights, rows, state)
    for part, name in zip(state, STATE_OUTPUTS):
        tf.identity(part, name)
    tf.reshape(tf.nn.softmax(logits), [steps, -1, geometry.n_classes], name="logits")


def _add_metadata(metadata: Metadata) -> None:
    for name, number in metadata.numbers.items():
        tf.constant(np.array([number], np.int32), name=f"metadata_{name}")
    for name, text in metadata.strings.items():
        tf.constant([text], name=f"metadata_{name}")


def _avoid_squares(graph_def: tf.GraphDef, zero: str) -> None:
    """The client's optimiser turns x * x, as in layer norm, into a Square, for which it then has no kernel."""
    for node in graph_def.node:
        if node.op == "Mul" and node.input[0] == node.input[1]:
            node.op, node.input[1] = "SquaredDifference", zero


def _fill_in_weights(graph_def: tf.GraphDef, weights: Arrays) -> None:
    """They stand as placeholders until now, since each step of building a graph would copy them."""
    for node in graph_def.node:
        if node.name in weights:
            node.op = "Const"
            del node.attr["shape"]
            tensor, value = node.attr["value"].tensor, weights[node.name]
            tensor.dtype, tensor.tensor_content = node.attr["dtype"].type, value.astype("<f4", copy=False).tobytes()
            tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())


def client_graph(model: TrainedModel, metadata: Metadata, batch_size: Optional[int], steps: int) -> tf.GraphDef:
    """A `batch_size` of None takes any."""
    operands = model.operands
    with tf.Graph().as_default() as graph:
        _add_features(model.spec)
        _add_network(model.spec.geometry, operands, batch_size, steps)
        _add_metadata(metadata)
        zero = tf.constant(0.0, name="zero")
        # The client's TensorFlow 2.3 refuses attributes that were added since, even at their defaults.
        graph_def = tf.train.export_meta_graph(graph=graph, strip_default_attrs=True).graph_def
    _avoid_squares(graph_def, zero.op.name)
    _fill_in_weights(graph_def, operands)
    return graph_def
