"""The whole way from samples to probabilities in ONNX: what `WindowStream` and the network do, for one stream.

All that waits for a later call goes into one vector, which the caller only hands back:

    the number of windows that wait for the rest of their stride, the network's two vectors, and those windows;
    the number of frames seen, up to 9, and the last 18 frames;
    the number of samples to skip, where the step is longer than the window, and the samples that are left over.

Whatever is missing from its end is taken for zeros, which is how a stream starts. In the graph, a count is
an int64 tensor of one value.
"""

import json
from typing import Any, List, Tuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from deepspeech_training.backends.onnx import END, OnnxOps, empty_model, float_tensor
from deepspeech_training.backends.onnx_int8 import Int8Ops
from deepspeech_training.backends.onnx_mfcc import add_mfcc
from deepspeech_training.backends.onnx_replay import replay
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.operations import LstmState
from deepspeech_training.runtime.exports import stored_metadata
from deepspeech_training.runtime.features import COEFFICIENTS, CONTEXT_FRAMES, WINDOW_FRAMES, FeatureSettings
from deepspeech_training.runtime.onnx_audio import IS_LAST, METADATA, NEXT_STATE, PROBABILITIES, SAMPLES, STATE

_NOTHING = np.zeros(0, np.float32)
_CONTEXT_VALUES = 2 * CONTEXT_FRAMES * COEFFICIENTS  # of a window, less its newest frame


def _length(ops: OnnxOps, values: str) -> str:
    return ops.apply("Shape", values)


def _joined(ops: OnnxOps, *parts: Any) -> str:
    return ops.apply("Concat", *parts, axis=0)


def _zeros(ops: OnnxOps, count: Any) -> str:
    return ops.apply("ConstantOfShape", count)


def _at_least_zero(ops: OnnxOps, count: str) -> str:
    return ops.apply("Max", count, [0])


def _as_float(ops: OnnxOps, count: str) -> str:
    return ops.apply("Cast", count, to=TensorProto.FLOAT)


def _spans(ops: OnnxOps, values: str, count: str, step: int, length: int) -> str:
    """[count, length]: the runs of values that start at each step."""
    apply = ops.apply
    zero, one, stop = (ops.constant(np.array(number, np.int64)) for number in (0, 1, length))
    starts = apply("Mul", apply("Range", zero, apply("Squeeze", count), one), [step])
    places = apply("Add", apply("Unsqueeze", starts, [1]), apply("Range", zero, stop, one))
    return apply("Gather", values, places)


class _StateReader:
    """Takes the state's parts from its front, in turn."""

    def __init__(self, ops: OnnxOps) -> None:
        self._ops = ops
        self.rest = STATE

    def take(self, length: Any) -> str:
        ops = self._ops
        part = ops.apply("Slice", self.rest, [0], length)
        self.rest = ops.apply("Slice", self.rest, length, [END])
        return _joined(ops, part, _zeros(ops, ops.apply("Sub", length, _length(ops, part))))

    def take_count(self) -> str:
        return self._ops.apply("Cast", self.take([1]), to=TensorProto.INT64)


def _frames(ops: OnnxOps, skipped: str, left_over: str, settings: FeatureSettings) -> Tuple[str, List[str]]:
    """The MFCCs of every window that is now whole, end to end, and this stage's part of the next state."""
    apply = ops.apply
    window, step = settings.window_samples, settings.step_samples
    received = _joined(ops, left_over, SAMPLES)
    available = apply("Sub", _length(ops, received), skipped)
    samples = apply("Slice", received, skipped, [END])
    count = apply("Div", _at_least_zero(ops, apply("Add", available, [step - window])), [step])

    def compute(inner: OnnxOps) -> List[str]:
        return [inner.apply("Reshape", add_mfcc(inner, _spans(inner, samples, count, step, window), settings), [-1])]

    (frames,) = ops.branch(apply("Greater", count, [0]), compute, [_NOTHING])
    used = apply("Mul", count, [step])
    to_skip = _at_least_zero(ops, apply("Sub", used, available))
    return frames, [_as_float(ops, to_skip), apply("Slice", samples, used, [END])]


def _windows(ops: OnnxOps, seen: str, context: str, frames: str, is_last: str) -> Tuple[str, List[str]]:
    """The window that each frame completes, end to end, and this stage's part of the next state."""
    apply = ops.apply
    frames = _joined(ops, frames, _zeros(ops, apply("Mul", is_last, [CONTEXT_FRAMES * COEFFICIENTS])))
    count = apply("Div", _length(ops, frames), [COEFFICIENTS])
    frames = _joined(ops, context, frames)
    # A stream's first nine frames complete only windows whose middle is before its start.
    too_early = apply("Mul", apply("Sub", [CONTEXT_FRAMES], seen), [INPUT_WIDTH])
    windows = apply(
        "Reshape", _spans(ops, frames, count, COEFFICIENTS, INPUT_WIDTH), apply("Mul", count, [INPUT_WIDTH])
    )
    seen = apply("Min", apply("Add", seen, count), [CONTEXT_FRAMES])
    context = apply("Slice", frames, [-_CONTEXT_VALUES], [END])
    return apply("Slice", windows, too_early, [END]), [_as_float(ops, seen), context]


def _last_size(tensor: onnx.ValueInfoProto) -> int:
    return int(tensor.type.tensor_type.shape.dim[-1].dim_value)


def _probabilities(
    ops: OnnxOps, network: onnx.GraphProto, stride: int, carried: LstmState, windows: str, is_last: str
) -> Tuple[str, List[str]]:
    """Of the windows that make whole strides, or at the end of them all, and this stage's part of the next state."""
    apply = ops.apply
    classes = _last_size(network.output[0])
    count = apply("Div", _length(ops, windows), [INPUT_WIDTH])
    waiting = apply("Mul", apply("Mod", count, [stride]), apply("Sub", [1], is_last))
    used = apply("Mul", apply("Sub", count, waiting), [INPUT_WIDTH])

    def compute(inner: OnnxOps) -> List[str]:
        rows = inner.apply("Reshape", inner.apply("Slice", windows, [0], used), [1, -1, WINDOW_FRAMES, COEFFICIENTS])
        before = (inner.apply("Reshape", part, [1, _last_size(network.output[1])]) for part in carried)
        probabilities, *after = replay(inner, network, rows, *before)
        flat = (inner.apply("Reshape", part, [-1]) for part in after)
        return [inner.apply("Reshape", probabilities, [-1, classes]), *flat]

    no_frames = np.zeros((0, classes))
    probabilities, *after = ops.branch(apply("Greater", used, [0]), compute, [no_frames, *carried])
    return probabilities, [_as_float(ops, waiting), *after, apply("Slice", windows, used, [END])]


def _add_stream(ops: OnnxOps, network: onnx.GraphProto, stride: int, features: FeatureSettings) -> None:
    apply = ops.apply
    width = _last_size(network.output[1])
    is_last = apply("Cast", apply("Cast", IS_LAST, to=TensorProto.BOOL), to=TensorProto.INT64)

    state = _StateReader(ops)
    waiting_count = state.take_count()
    carried = LstmState(state.take([width]), state.take([width]))
    waiting = state.take(apply("Mul", waiting_count, [INPUT_WIDTH]))
    seen = state.take_count()
    context = state.take([_CONTEXT_VALUES])
    skipped = state.take_count()

    frames, of_frames = _frames(ops, skipped, state.rest, features)
    windows, of_windows = _windows(ops, seen, context, frames, is_last)
    probabilities, of_network = _probabilities(ops, network, stride, carried, _joined(ops, waiting, windows), is_last)
    apply("Identity", probabilities, outputs=[PROBABILITIES])
    # After the end it is empty, and so starts another stream.
    kept = apply("Mul", apply("Sub", [1], is_last), [END])
    apply("Slice", _joined(ops, *of_network, *of_windows, *of_frames), [0], kept, outputs=[NEXT_STATE])


def onnx_audio_model(network: onnx.ModelProto, stride: int, quantize: bool) -> onnx.ModelProto:
    """The network is one of `onnx_model`, which takes features."""
    classes, state_width, _ = map(_last_size, network.graph.output)
    properties = {entry.key: json.loads(entry.value) for entry in network.metadata_props}
    properties.update(stride=stride, state_width=state_width, quantised=quantize)
    # The binding for Swift and Objective-C has no boolean tensors, and neither it nor the web's shows the properties.
    inputs = [
        float_tensor(SAMPLES, ["sample_count"]),
        float_tensor(STATE, ["state_length"]),
        helper.make_tensor_value_info(IS_LAST, TensorProto.INT32, [1]),
    ]
    outputs = [
        float_tensor(PROBABILITIES, ["frames", classes]),
        float_tensor(NEXT_STATE, ["next_state_length"]),
        helper.make_tensor_value_info(METADATA, TensorProto.STRING, [1]),
    ]
    result = empty_model(inputs, outputs, properties)
    ops = (Int8Ops if quantize else OnnxOps)(result.graph)
    _add_stream(ops, network.graph, stride, stored_metadata(properties).features)
    # ONNX Runtime 1.10 crashes on an output that is a constant string, so it is picked by a zero that must be computed.
    text = ops.constant(np.array([json.dumps(properties)], object))
    ops.apply("Gather", text, ops.apply("Sub", IS_LAST, IS_LAST), outputs=[METADATA])
    return result
