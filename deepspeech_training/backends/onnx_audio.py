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

from deepspeech_training.backends.interfaces import client_state_width
from deepspeech_training.backends.onnx import END, OnnxOps, empty_model, float_tensor, model_properties
from deepspeech_training.backends.onnx_int8 import Int8Ops
from deepspeech_training.backends.onnx_mfcc import add_mfcc
from deepspeech_training.network import INPUT_WIDTH, LstmState
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.features import COEFFICIENTS, CONTEXT_FRAMES, FeatureSettings
from deepspeech_training.runtime.onnx_audio import IS_LAST, METADATA, NEXT_STATE, PROBABILITIES, SAMPLES, STATE
from deepspeech_training.spec import TrainedModel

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


def _probabilities(
    ops: OnnxOps, model: TrainedModel, carried: LstmState, windows: str, is_last: str
) -> Tuple[str, List[str]]:
    """Of the windows that make whole strides, or at the end of them all, and this stage's part of the next state."""
    apply = ops.apply
    geometry = model.spec.geometry
    count = apply("Div", _length(ops, windows), [INPUT_WIDTH])
    waiting = apply("Mul", apply("Mod", count, [geometry.stride]), apply("Sub", [1], is_last))
    used = apply("Mul", apply("Sub", count, waiting), [INPUT_WIDTH])

    def compute(inner: OnnxOps) -> List[str]:
        rows = inner.apply("Reshape", inner.apply("Slice", windows, [0], used), [-1, 1, INPUT_WIDTH])
        before = LstmState(*(inner.apply("Reshape", part, [1, client_state_width(geometry)]) for part in carried))
        logits, after = inner.run(geometry, model.operands, rows, before)
        probabilities = inner.apply("Softmax", inner.apply("Reshape", logits, [-1, geometry.n_classes]), axis=1)
        return [probabilities, *(inner.apply("Reshape", part, [-1]) for part in after)]

    no_frames = np.zeros((0, geometry.n_classes))
    probabilities, *after = ops.branch(apply("Greater", used, [0]), compute, [no_frames, *carried])
    return probabilities, [_as_float(ops, waiting), *after, apply("Slice", windows, used, [END])]


def _add_stream(ops: OnnxOps, model: TrainedModel) -> None:
    apply = ops.apply
    width = client_state_width(model.spec.geometry)
    is_last = apply("Cast", apply("Cast", IS_LAST, to=TensorProto.BOOL), to=TensorProto.INT64)

    state = _StateReader(ops)
    waiting_count = state.take_count()
    carried = LstmState(state.take([width]), state.take([width]))
    waiting = state.take(apply("Mul", waiting_count, [INPUT_WIDTH]))
    seen = state.take_count()
    context = state.take([_CONTEXT_VALUES])
    skipped = state.take_count()

    frames, of_frames = _frames(ops, skipped, state.rest, model.spec.features)
    windows, of_windows = _windows(ops, seen, context, frames, is_last)
    probabilities, of_network = _probabilities(ops, model, carried, _joined(ops, waiting, windows), is_last)
    apply("Identity", probabilities, outputs=[PROBABILITIES])
    # After the end it is empty, and so starts another stream.
    kept = apply("Mul", apply("Sub", [1], is_last), [END])
    apply("Slice", _joined(ops, *of_network, *of_windows, *of_frames), [0], kept, outputs=[NEXT_STATE])


def onnx_audio_model(model: TrainedModel, metadata: Metadata, quantize: bool) -> onnx.ModelProto:
    geometry = model.spec.geometry
    properties = {
        **model_properties(metadata),
        "stride": geometry.stride,
        "state_width": client_state_width(geometry),
        "quantised": quantize,
    }
    # The binding for Swift and Objective-C has no boolean tensors, and neither it nor the web's shows the properties.
    inputs = [
        float_tensor(SAMPLES, ["sample_count"]),
        float_tensor(STATE, ["state_length"]),
        helper.make_tensor_value_info(IS_LAST, TensorProto.INT32, [1]),
    ]
    outputs = [
        float_tensor(PROBABILITIES, ["frames", geometry.n_classes]),
        float_tensor(NEXT_STATE, ["next_state_length"]),
        helper.make_tensor_value_info(METADATA, TensorProto.STRING, [1]),
    ]
    result = empty_model(inputs, outputs, properties)
    ops = (Int8Ops if quantize else OnnxOps)(result.graph)
    _add_stream(ops, model)
    # ONNX Runtime 1.10 crashes on an output that is a constant string, so it is picked by a zero that must be computed.
    text = ops.constant(np.array([json.dumps(properties)], object))
    ops.apply("Gather", text, ops.apply("Sub", IS_LAST, IS_LAST), outputs=[METADATA])
    return result
