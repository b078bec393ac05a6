"""The network: its layers, their weights and their state. This is the only file that knows which layer follows which.

A network reads one row for each frame of audio, and gives one row of logits: a score for each label of the alphabet,
and a last one for CTC's blank. It computes nothing itself. Its layers call the few operations of `Ops`, and a backend
carries those out, or writes them into a graph or a file. docs/how-it-works.md has the picture.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.features import COEFFICIENTS, WINDOW_FRAMES

INPUT_WIDTH = WINDOW_FRAMES * COEFFICIENTS
LAYER_NORM_EPSILON = 1e-12

Arrays = Dict[str, np.ndarray]
Shapes = Dict[str, Tuple[int, ...]]
Value = Any  # whatever a backend computes with: an array, a tensor, or the name of a node in a file
Weights = Mapping[str, Value]


class Activation(NamedTuple):
    """What follows a hidden layer's product: a ReLU with a ceiling, any layer norm, and in training, dropout."""

    layer: int  # its number, by which training chooses the dropout
    ceiling: float
    norm: Tuple[Value, ...]  # layer norm's gain and shift, or nothing


class LstmState(NamedTuple):
    """All that an LSTM remembers of the frames so far. Each part is [clips, width]."""

    cell: Value
    output: Value


State = Dict[int, Optional[LstmState]]  # by layer number; it is empty before a clip's first frame


class Ops(ABC):
    """The operations that a backend supplies. `rows` is [frames, width], in an order that it chooses."""

    @abstractmethod
    def dense(self, rows: Value, matrix: Value, bias: Value, activation: Optional[Activation] = None) -> Value:
        """`rows @ matrix + bias`, and then the activation."""

    @abstractmethod
    def lstm(
        self, rows: Value, kernel: Value, bias: Value, state: Optional[LstmState]
    ) -> Tuple[Value, Optional[LstmState]]:
        """The output at each frame, and the state after the last. No state is a state of zeros. Frame by frame:

            admit, candidate, keep, emit = split(concatenate(row, output) @ kernel + bias, 4)
            cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
            output = sigmoid(emit) * tanh(cell)

        A backend that takes only whole clips gives no state back.
        """

    @abstractmethod
    def add(self, rows: Value, other_rows: Value) -> Value:
        """Their sum, as for a connection that skips a layer."""


@dataclass(frozen=True)
class Layer(ABC):
    """One step from rows to rows. Its weights have DeepSpeech's names, which are also those in a checkpoint."""

    number: int  # its place, from 1, which is what --freeze_layers calls it
    inputs: int
    width: int

    @property
    @abstractmethod
    def shapes(self) -> Shapes:
        """Of its weights, by name."""

    @abstractmethod
    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        """Its output. A layer that remembers anything keeps that in `state`, under its number."""


@dataclass(frozen=True)
class Linear(Layer):
    """A matrix and a bias. The last layer is one of these, with a column for each class."""

    @property
    def matrix(self) -> str:
        return f"layer_{self.number}/weights"

    @property
    def bias(self) -> str:
        return f"layer_{self.number}/bias"

    @property
    def shapes(self) -> Shapes:
        return {self.matrix: (self.inputs, self.width), self.bias: (self.width,)}

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        return ops.dense(rows, weights[self.matrix], weights[self.bias])


@dataclass(frozen=True)
class Hidden(Linear):
    """A matrix and a bias with an activation. It sees each frame alone."""

    relu_clip: float = 20.0
    layer_norm: bool = False

    @property
    def norm(self) -> Tuple[str, ...]:
        scope = f"layer_{self.number}/LayerNorm"
        return (f"{scope}/gamma", f"{scope}/beta") if self.layer_norm else ()

    @property
    def shapes(self) -> Shapes:
        return {**super().shapes, **dict.fromkeys(self.norm, (self.width,))}

    def activation(self, weights: Weights) -> Activation:
        return Activation(self.number, self.relu_clip, tuple(weights[name] for name in self.norm))

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        return ops.dense(rows, weights[self.matrix], weights[self.bias], self.activation(weights))


@dataclass(frozen=True)
class Lstm(Layer):
    """The layer that carries what it has heard from frame to frame. It never looks ahead, so the network can stream."""

    scope: str = ""  # of its weights' names, in place of layer_N

    @property
    def kernel(self) -> str:
        """The rows for its input come first, and then the recurrent ones, for its own last output."""
        return f"{self.scope or f'layer_{self.number}'}/kernel"

    @property
    def bias(self) -> str:
        return f"{self.scope or f'layer_{self.number}'}/bias"

    @property
    def shapes(self) -> Shapes:
        return {self.kernel: (self.inputs + self.width, 4 * self.width), self.bias: (4 * self.width,)}

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        rows, state[self.number] = ops.lstm(rows, weights[self.kernel], weights[self.bias], state.get(self.number))
        return rows


def deepspeech(size: "Geometry") -> List[Layer]:
    """The network of DeepSpeech 0.5 to 0.9 and of Coqui STT."""
    width = size.n_hidden
    return [
        Hidden(1, INPUT_WIDTH, width, size.relu_clip, size.layer_norm),
        Hidden(2, width, width, size.relu_clip, size.layer_norm),
        Hidden(3, width, width, size.relu_clip, size.layer_norm),
        Lstm(4, width, width, scope="cudnn_lstm/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell"),
        Hidden(5, width, width, size.relu_clip, size.layer_norm),
        Linear(6, width, size.n_classes),
    ]


DEEPSPEECH = "deepspeech"
# What --network chooses among. A checkpoint stores the name.
NETWORKS: Dict[str, Callable[["Geometry"], List[Layer]]] = {DEEPSPEECH: deepspeech}


@dataclass(frozen=True)
class Geometry:
    """One of the `NETWORKS`, at one size. Weights, dropout, freezing and transfer all follow from its `layers`."""

    n_hidden: int = 2048
    n_classes: int = 29  # the alphabet, then the CTC blank
    layer_norm: bool = False
    relu_clip: float = 20.0
    network: str = DEEPSPEECH

    @property
    def layers(self) -> List[Layer]:
        return NETWORKS[self.network](self)

    def forward(self, ops: Ops, weights: Weights, windows: Value, state: State) -> Tuple[Value, State]:
        """[frames, 494] to [frames, classes], and the state with which to go on to later frames."""
        rows = windows
        state = dict(state)
        for layer in self.layers:
            rows = layer(ops, weights, rows, state)
        return rows, state

    @property
    def outline(self) -> "Outline":
        """Raises UserError unless the layers fit together."""
        return Outline(self)

    @property
    def lstms(self) -> List["Recurrent"]:
        return self.outline.lstms

    def layer_shapes(self, layer: int) -> Shapes:
        return self.layers[layer - 1].shapes

    @property
    def shapes(self) -> Shapes:
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    @property
    def parameter_count(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes.values())


class Recurrent(NamedTuple):
    """One use of `Ops.lstm`."""

    number: int  # of its layer
    width: int
    kernel: str
    bias: str


class Outline(Ops):
    """The simplest backend. Its rows are only widths and its weights only names, so it shows what the layers do."""

    def __init__(self, geometry: Geometry) -> None:
        self.activated: List[int] = []  # the layers that have an activation, and so dropout
        self.lstms: List[Recurrent] = []
        self._name = geometry.network
        self._shapes: Shapes = {}
        width = INPUT_WIDTH
        for number, layer in enumerate(geometry.layers, 1):
            self._number = number
            self._require(layer.number == number, f"has the number {layer.number}")
            self._require(not self._shapes.keys() & layer.shapes.keys(), "has a weight with an earlier layer's name")
            self._shapes.update(layer.shapes)
            width = layer(self, {name: name for name in layer.shapes}, width, {})
        self._require(
            width == geometry.n_classes, f"is the last, and has {width} outputs for {geometry.n_classes} classes"
        )

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise UserError(f"Layer {self._number} of the network {self._name!r} {fault}.")

    def dense(self, rows: int, matrix: str, bias: str, activation: Optional[Activation] = None) -> int:
        inputs, width = self._shapes[matrix]
        self._require(inputs == rows, f"takes {inputs} inputs, and is given {rows}")
        if activation and activation.layer not in self.activated:
            self.activated.append(activation.layer)
        return width

    def lstm(self, rows: int, kernel: str, bias: str, state: Optional[LstmState]) -> Tuple[int, None]:
        width = self._shapes[bias][0] // 4
        self._require(self._shapes[kernel][0] == rows + width, f"has an LSTM that does not take its {rows} inputs")
        self._require(all(lstm.number != self._number for lstm in self.lstms), "has two LSTMs, and room for one state")
        self.lstms.append(Recurrent(self._number, width, kernel, bias))
        return width, None

    def add(self, rows: int, other_rows: int) -> int:
        self._require(rows == other_rows, f"adds rows of {rows} to rows of {other_rows}")
        return rows


def initial_layer(geometry: Geometry, layer: int, seed: int) -> Arrays:
    """Glorot-uniform matrices, zero biases and gains of one, drawn by NumPy so that both stacks start alike."""
    random = np.random.RandomState([seed % 2**32, layer])
    values = {}
    for name, shape in geometry.layer_shapes(layer).items():
        if len(shape) == 2:
            bound = np.sqrt(6 / sum(shape))
            values[name] = random.uniform(-bound, bound, shape).astype(np.float32)
        else:
            values[name] = np.full(shape, 1 if name.endswith("gamma") else 0, np.float32)
    return values


def initial_weights(geometry: Geometry, seed: int) -> Arrays:
    layers = (initial_layer(geometry, layer.number, seed) for layer in geometry.layers)
    return {name: value for layer in layers for name, value in layer.items()}
