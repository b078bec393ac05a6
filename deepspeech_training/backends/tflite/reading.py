"""What a .tflite says about itself, read from the file with no TensorFlow.

The interpreter shows no operator's options, and that of TensorFlow 1.15 checks nothing.
"""

import struct
from typing import Any, Dict, Tuple

import tflite
from flatbuffers import flexbuffers

from deepspeech_training.runtime.exports import Metadata, parse_binary_alphabet

_STRING_HEADER_BYTES = 12


def _model(content: bytes) -> Any:
    if content[4:8] != b"TFL3":
        raise ValueError("it does not start as a TensorFlow Lite file does")
    return tflite.Model.GetRootAs(content)


def read_metadata(content: bytes) -> Metadata:
    model = _model(content)
    graph = model.Subgraphs(0)
    # Taking every buffer is what finds a file that was cut short.
    buffers = [model.Buffers(index).DataAsNumpy() for index in range(model.BuffersLength())]
    stored: Dict[str, bytes] = {}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = (graph.Tensors(operator.Outputs(0)).Name() or b"").decode("utf-8")
        if name.startswith("metadata_"):
            stored[name[len("metadata_") :]] = bytes(buffers[graph.Tensors(operator.Inputs(0)).Buffer()])
        elif model.OperatorCodes(operator.OpcodeIndex()).CustomCode() == b"Mfcc":
            stored["Mfcc"] = bytes(operator.CustomOptionsAsNumpy())
    alphabet = parse_binary_alphabet(stored["alphabet"][_STRING_HEADER_BYTES:])
    numbers = {name: struct.unpack("<i", value)[0] for name, value in stored.items() if len(value) == 4}
    return Metadata.from_numbers(numbers, flexbuffers.Loads(stored["Mfcc"])["upper_frequency_limit"], alphabet)


def input_shapes(content: bytes) -> Dict[str, Tuple[int, ...]]:
    graph = _model(content).Subgraphs(0)
    tensors = (graph.Tensors(graph.Inputs(index)) for index in range(graph.InputsLength()))
    return {tensor.Name().decode("utf-8"): tuple(map(tensor.Shape, range(tensor.ShapeLength()))) for tensor in tensors}


def is_quantised(content: bytes) -> bool:
    graph = _model(content).Subgraphs(0)
    types = {graph.Tensors(index).Type() for index in range(graph.TensorsLength())}
    return bool(types & {tflite.TensorType.INT8, tflite.TensorType.UINT8})
