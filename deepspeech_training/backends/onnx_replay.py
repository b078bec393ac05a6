"""Reading the graph that `onnx_model` writes, so that it can go into another graph, or into other arithmetic."""

import json
from typing import Any, Dict, Iterator, List, Tuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deepspeech_training.backends import onnx_int8
from deepspeech_training.backends.onnx import GATE_ORDER, OnnxOps, empty_model
from deepspeech_training.operations import LstmState
from deepspeech_training.runtime.exports import NETWORK_INPUTS, NETWORK_OUTPUTS


def _nodes(graph: onnx.GraphProto, values: Dict[str, str]) -> Iterator[Tuple[onnx.NodeProto, List[Any]]]:
    """Each with its inputs: an array if it is stored, and otherwise its name in `values`."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        yield node, [numpy_helper.to_array(stored[name]) if name in stored else values.get(name) for name in node.input]


def _lstm_weights(inward: np.ndarray, recurrent: np.ndarray, biases: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias that `Ops.lstm` takes."""
    order = np.argsort(GATE_ORDER)
    width = recurrent.shape[-1]
    by_gate = np.concatenate([inward, recurrent], axis=2).reshape(4, width, -1)[order]
    return by_gate.reshape(4 * width, -1).T, biases.reshape(2, 4, width).sum(axis=0)[order].ravel()


def replay(ops: OnnxOps, graph: onnx.GraphProto, *inputs: str) -> List[str]:
    """Apply the graph to these `NETWORK_INPUTS`, and give its `NETWORK_OUTPUTS`. `ops` stores its matrices anew."""
    values = dict(zip(NETWORK_INPUTS, inputs))
    for node, given in _nodes(graph, values):
        if node.op_type == "LSTM":
            rows, inward, recurrent, biases, _, output, cell = given
            before = LstmState(*(ops.apply("Squeeze", part, [0]) for part in (cell, output)))
            rows, after = ops.lstm(rows, *_lstm_weights(inward, recurrent, biases), before)
            results = [ops.apply("Unsqueeze", *each) for each in ((rows, [1]), (after.output, [0]), (after.cell, [0]))]
        elif node.op_type == "MatMul" and isinstance(given[1], np.ndarray):
            results = [ops.product(*given)]
        else:
            names = (ops.constant(value) if isinstance(value, np.ndarray) else value for value in given)
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            results = [ops.apply(node.op_type, *names, **attributes)]
        values.update(zip(node.output, results))
    return [values[name] for name in NETWORK_OUTPUTS]


def has_wide_lstm(graph: onnx.GraphProto) -> bool:
    widths = (each.i for node in graph.node for each in node.attribute if each.name == "hidden_size")
    return any(4 * width**2 > onnx_int8.MOST_WEIGHTS_AS_FLOATS for width in widths)


def with_narrow_recurrence(network: onnx.ModelProto) -> onnx.ModelProto:
    properties = {entry.key: json.loads(entry.value) for entry in network.metadata_props}
    result = empty_model(list(network.graph.input), list(network.graph.output), {**properties, "quantised": True})
    ops = onnx_int8.RecurrentInt8Ops(result.graph)
    for value, name in zip(replay(ops, network.graph, *NETWORK_INPUTS), NETWORK_OUTPUTS):
        ops.apply("Identity", value, outputs=[name])
    return result


def biased_matrices(graph: onnx.GraphProto) -> Iterator[Tuple[np.ndarray, np.ndarray]]:
    """The matrix and the bias of each dense layer. Of an LSTM, the recurrent rows and the bias."""
    matrix = None
    for node, given in _nodes(graph, {}):
        if node.op_type == "LSTM":
            kernel, bias = _lstm_weights(*given[1:4])
            yield kernel[-(len(bias) // 4) :], bias
        elif node.op_type == "Add" and matrix is not None and given[1] is not None:
            yield matrix, given[1]
        matrix = given[1] if node.op_type == "MatMul" else None
