"""A model on a pretrained encoder in ONNX: the encoder's graph with the head added, from samples to probabilities."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deepspeech_training.backends.onnx import END, OnnxOps, float_tensor, model_properties
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.encoder import ROWS, EncoderFeatures
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.onnx_audio import PROBABILITIES
from deepspeech_training.spec import TrainedModel

PRODUCT_IN_BYTES = "DynamicQuantizeMatMul"


class _HeadOps(OnnxOps):
    """For one whole clip."""

    def reverse(self, rows: str) -> str:
        return self.apply("Slice", rows, [-1], [-END], [0], [-1])


def _in_floats(graph: onnx.GraphProto) -> onnx.GraphProto:
    """With plain products of the same weights."""
    result = onnx.GraphProto(name=graph.name, input=graph.input, output=graph.output)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != PRODUCT_IN_BYTES:
            result.node.append(node)
            continue
        rows, steps, scales, zero, *bias = node.input
        matrix = numpy_helper.to_array(stored[steps]) * numpy_helper.to_array(stored.pop(scales))
        stored[steps] = numpy_helper.from_array(matrix, steps)
        del stored[zero]
        result.node.append(helper.make_node("Gemm", [rows, steps, *bias], node.output, node.name))
    result.initializer.extend(stored.values())
    return result


def onnx_encoder_model(model: TrainedModel, metadata: Metadata, quantize: bool) -> onnx.ModelProto:
    features, geometry = model.spec.features, model.spec.geometry
    assert isinstance(features, EncoderFeatures)
    result = onnx.load_model_from_string(features.encoder.graph)
    ops = _HeadOps(result.graph)
    zeros = {number: np.zeros((1, width), np.float32) for number, width in Outline(geometry).history_widths.items()}
    logits, _ = geometry.forward(ops, model.operands, ops.apply("Unsqueeze", ROWS, [1]), zeros)
    ops.apply("Softmax", ops.apply("Squeeze", logits, [1]), outputs=[PROBABILITIES])
    result.graph.output[0].CopyFrom(float_tensor(PROBABILITIES, ["frames", geometry.n_classes]))
    if not quantize:
        result.graph.CopyFrom(_in_floats(result.graph))
    # To whoever runs the file, all of it is the front end, and its rows are the probabilities.
    digest = hashlib.sha256(result.graph.SerializeToString()).hexdigest()
    whole = replace(features, row_width=geometry.n_classes, graph_digest=digest)
    properties = {**model_properties(metadata), "encoder": whole.stored, "quantised": quantize}
    helper.set_model_props(result, {name: json.dumps(value) for name, value in properties.items()})
    return result
