"""The streaming network in ONNX, under the .pb's tensor names, for any number of frames. Features are the caller's."""

import copy
import json
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deepspeech_training import __version__
from deepspeech_training.backends.interfaces import StreamOps, client_state_width
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.operations import (
    ATTENTION_BY_C0,
    CONVOLUTION_EPSILON,
    HISTORY_SHIFT,
    LAYER_NORM_EPSILON,
    MEAN_ROWS,
    MEAN_SHARES,
    Activation,
    Convolved,
    LstmState,
)
from deepspeech_training.runtime.exports import NETWORK_INPUTS, NETWORK_OUTPUTS, STATE_INPUTS, STATE_OUTPUTS, Metadata
from deepspeech_training.runtime.features import COEFFICIENTS, WINDOW_FRAMES
from deepspeech_training.spec import TrainedModel

# Fixed, so that the installed `onnx` does not decide which runtimes can load the file.
_OPSET = 13
_IR_VERSION = 7
END = 2**31 - 1  # of any slice
GATE_ORDER = [0, 3, 2, 1]  # ours is i, c, f, o; ONNX's is i, o, f, c

_Ops = TypeVar("_Ops", bound="OnnxOps")


def float_tensor(name: str, shape: Optional[List[Any]]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


class OnnxOps(StreamOps):
    """Adds nodes to a graph. Rows are [frames, clips, width]. A value is its name, or an array to store."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._scope = ""
        self._outer: Optional[OnnxOps] = None

    def constant(self, array: np.ndarray) -> str:
        """Store it with the type that it has."""
        # One graph out: an inner graph is copied into its node, and ONNX Runtime packs no matrix from further away.
        holder = self._outer or self
        name = f"{holder._scope}constant_{len(holder._graph.initializer)}"
        holder._graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return name

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return self.constant(np.asarray(value, np.int64 if isinstance(value, list) else np.float32))

    def _new_name(self, kind: str) -> str:
        return f"{self._scope}{kind}_{len(self._graph.node)}"

    def apply(self, kind: str, *inputs: Any, outputs: Optional[List[str]] = None, **attributes: Any) -> str:
        name = self._new_name(kind)
        outputs = outputs or [name]
        self._graph.node.append(helper.make_node(kind, list(map(self._name, inputs)), outputs, name, **attributes))
        return outputs[0]

    def apply_several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> List[str]:
        """For an operator that has `count` outputs."""
        outputs = [f"{self._new_name(kind)}_{place}" for place in range(count)]
        self.apply(kind, *inputs, outputs=outputs, **attributes)
        return outputs

    def inner_graph(self: _Ops, name: str, body: Callable[..., Sequence[Any]], *inputs: str) -> onnx.GraphProto:
        """A branch or a loop's body, from floats to floats. `body` takes the operations for it, and its inputs."""
        inner = copy.copy(self)
        inner._graph = onnx.GraphProto(name=self._new_name(name))
        inner._scope = f"{inner._graph.name}/"
        inner._outer = self
        names = [inner._scope + each for each in inputs]
        outputs = [inner.apply("Identity", value) for value in body(inner, *names)]
        inner._graph.input.extend(float_tensor(each, None) for each in names)
        inner._graph.output.extend(float_tensor(each, None) for each in outputs)
        return inner._graph

    def branch(
        self: _Ops, condition: str, then: Callable[[_Ops], Sequence[str]], otherwise: Sequence[Any]
    ) -> List[str]:
        """What `then` gives, which is computed only if the condition holds; or else the values `otherwise`."""
        then_branch = self.inner_graph("then", then)
        else_branch = self.inner_graph("else", lambda _: otherwise)
        return self.apply_several(len(otherwise), "If", condition, then_branch=then_branch, else_branch=else_branch)

    def stored(self, matrix: np.ndarray) -> Any:
        """A matrix of weights, or a stack of them, as an operator's input."""
        return matrix

    def dense(self, rows: str, matrix: np.ndarray, bias: np.ndarray, activation: Optional[Activation] = None) -> str:
        apply = self.apply
        rows = apply("Add", self.product(rows, matrix), bias)
        if not activation:
            return rows
        rows = apply("Clip", rows, 0.0, activation.ceiling)
        if not activation.norm:
            return rows
        centred = apply("Sub", rows, apply("ReduceMean", rows, axes=[2]))
        variance = apply("ReduceMean", apply("Mul", centred, centred), axes=[2])
        rows = apply("Div", centred, apply("Sqrt", apply("Add", variance, LAYER_NORM_EPSILON)))
        gain, shift = activation.norm
        return apply("Add", apply("Mul", rows, gain), shift)

    def lstm(
        self, rows: str, kernel: np.ndarray, bias: np.ndarray, state: Optional[LstmState]
    ) -> Tuple[str, LstmState]:
        assert state
        apply = self.apply
        width = len(bias) // 4
        by_gate = kernel.reshape(-1, 4, width).transpose(1, 2, 0)
        matrices = (part[GATE_ORDER].reshape(1, 4 * width, -1) for part in np.split(by_gate, [-width], axis=2))
        bias = bias.reshape(4, width)[GATE_ORDER].ravel()
        biases = np.concatenate([bias, np.zeros_like(bias)])[None]  # ONNX adds one to each of the two products
        before = [apply("Unsqueeze", part, [0]) for part in (state.output, state.cell)]
        names = [self._new_name(name) for name in ("outputs", "output", "cell")]
        apply("LSTM", rows, *map(self.stored, matrices), biases, "", *before, outputs=names, hidden_size=width)
        outputs, output, cell = names
        return apply("Squeeze", outputs, [1]), LstmState(apply("Squeeze", cell, [0]), apply("Squeeze", output, [0]))

    def add(self, rows: str, other_rows: str) -> str:
        return self.apply("Add", rows, other_rows)

    def columns(self, rows: str, start: int, stop: int) -> str:
        return self.apply("Slice", rows, [start], [stop], [-1])

    def product(self, rows: str, matrix: np.ndarray) -> str:
        return self.apply("MatMul", rows, self.stored(matrix))

    def _after(self, history: str, rows: str, kept: int, width: int) -> Tuple[str, str]:
        """The rows after the `kept` before them, and the next history."""
        apply = self.apply
        earlier = apply("Transpose", apply("Reshape", history, [0, kept, width]), perm=[1, 0, 2])
        frames = apply("Concat", earlier, rows, axis=0)
        last = apply("Transpose", apply("Slice", frames, [-kept], [END], [0]), perm=[1, 0, 2])
        return frames, apply("Reshape", last, [0, -1])

    def convolve(self, rows: str, taps: np.ndarray, delay: int, history: str) -> Convolved:
        apply = self.apply
        count, width = taps.shape
        frames, history = self._after(history, rows, count - 1, width)

        def back(lag: int) -> str:
            return apply("Slice", frames, [count - 1 - lag], [-lag or END], [0])

        sums = apply("Sum", *(apply("Mul", back(lag), tap) for lag, tap in enumerate(taps[::-1])))
        mean_square = apply("ReduceMean", apply("Mul", sums, sums), axes=[2])
        mixed = apply("Div", sums, apply("Sqrt", apply("Add", mean_square, CONVOLUTION_EPSILON)))
        return Convolved(mixed, back(delay), history)

    def normalize(self, rows: str, frames: str, history: str) -> Tuple[str, str]:
        apply = self.apply
        frames, history = self._after(history, apply("Add", frames, HISTORY_SHIFT), MEAN_ROWS - 1, COEFFICIENTS)
        frames = apply("Sub", frames, HISTORY_SHIFT)
        zero, one = (self.constant(np.array(number, np.int64)) for number in (0, 1))
        times = apply("Range", zero, apply("Gather", apply("Shape", rows), zero), one)
        recent = apply("Gather", frames, apply("Add", apply("Unsqueeze", times, [1]), list(range(MEAN_ROWS))))
        recent = apply("Transpose", recent, perm=[0, 2, 1, 3])  # [time, clip, lag, coefficient]
        weights = apply("Softmax", apply("Mul", apply("Gather", recent, zero, axis=3), ATTENTION_BY_C0), axis=-1)
        means = apply("MatMul", apply("Unsqueeze", weights, [2]), recent)
        removed = apply("Mul", means, MEAN_SHARES)
        by_frame = apply("Reshape", rows, [0, 0, -1, COEFFICIENTS])
        return apply("Reshape", apply("Sub", by_frame, removed), [0, 0, -1]), history

    def strided(self, stride: int, network: Callable[[StreamOps, str], str], windows: str) -> str:
        apply = self.apply
        logits = network(self, apply("Slice", windows, [0], [END], [0], [stride]))
        by_frame = apply("Transpose", apply("Reshape", logits, [0, 0, stride, -1]), perm=[0, 2, 1, 3])
        shape = apply("Concat", [-1], apply("Slice", apply("Shape", by_frame), [2], [4]), axis=0)
        frame_count = apply("Slice", apply("Shape", windows), [0], [1])
        return apply("Slice", apply("Reshape", by_frame, shape), [0], frame_count, [0])

    def join(self, parts: Sequence[str]) -> str:
        return self.apply("Concat", *parts, axis=1)


def _add_network(graph: onnx.GraphProto, model: TrainedModel) -> None:
    ops = OnnxOps(graph)
    windows = ops.apply("Transpose", ops.apply("Reshape", "input_node", [0, 0, INPUT_WIDTH]), perm=[1, 0, 2])
    logits, state = ops.run(model.spec.geometry, model.operands, windows, LstmState(*STATE_INPUTS))
    for part, name in zip(state, STATE_OUTPUTS):
        ops.apply("Identity", part, outputs=[name])
    ops.apply("Softmax", logits, outputs=["logits"], axis=2)


def model_properties(metadata: Metadata) -> Dict[str, Any]:
    return {
        **metadata.numbers,
        "upper_mel_hz": metadata.features.upper_mel_hz,
        "alphabet": metadata.alphabet.labels,
        "bytes_mode": metadata.alphabet.bytes_mode,
        "language": metadata.language,
    }


def empty_model(
    inputs: List[onnx.ValueInfoProto], outputs: List[onnx.ValueInfoProto], properties: Dict[str, Any]
) -> onnx.ModelProto:
    result = helper.make_model(
        helper.make_graph([], "deepspeech", inputs, outputs),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="deepspeech_training",
        producer_version=__version__,
    )
    helper.set_model_props(result, {name: json.dumps(value) for name, value in properties.items()})
    return result


def onnx_model(model: TrainedModel, metadata: Metadata, batch_size: Optional[int]) -> onnx.ModelProto:
    geometry, batch = model.spec.geometry, batch_size or "batch"
    state = [batch, client_state_width(geometry)]
    inputs = map(float_tensor, NETWORK_INPUTS, [[batch, "frames", WINDOW_FRAMES, COEFFICIENTS], state, state])
    outputs = map(float_tensor, NETWORK_OUTPUTS, [["frames", batch, geometry.n_classes], state, state])
    result = empty_model(list(inputs), list(outputs), model_properties(metadata))
    _add_network(result.graph, model)
    return result
