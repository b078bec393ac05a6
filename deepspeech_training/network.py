"""The network: its layers, their weights and their state. This is the only file that knows which layer follows which.

A network reads one row for each frame of audio, and gives one row of logits: a score for each label of the alphabet,
and a last one for CTC's blank. It computes nothing itself. Its layers call the few operations of `Ops`, and a backend
carries those out, or writes them into a graph or a file. docs/how-it-works.md has the picture.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable, Dict, List, Tuple

import numpy as np

from deepspeech_training.operations import Activation, Arrays, Ops, Reshape, Shapes, State, Value, Weights
from deepspeech_training.runtime.features import COEFFICIENTS, MEL_CHANNELS, TO_MEL, WINDOW_FRAMES

INPUT_WIDTH = WINDOW_FRAMES * COEFFICIENTS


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

    def initial(self, name: str, random: np.random.RandomState) -> np.ndarray:
        """Glorot-uniform matrices, zero biases and gains of one."""
        shape = self.shapes[name]
        if len(shape) == 1:
            return np.full(shape, 1 if name.endswith("gamma") else 0)
        bound = np.sqrt(6 / sum(shape))
        return random.uniform(-bound, bound, shape)

    def operands(self, weights: Weights, reshape: Reshape) -> Weights:
        """Those of its weights that it computes with in another form than it stores, in that form."""
        return {}

    def gradients(self, of_operands: Arrays) -> Arrays:
        """Those of its weights, from those of what it computes with. This undoes `operands` that only reshape."""
        return {name: of_operands[name].reshape(shape) for name, shape in self.shapes.items()}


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
class Frames(Linear):
    """A last layer that gives the logits of several frames side by side, so that the others need run only so often.

    Each frame has its own, because a decoder takes a repeated frame for twice the evidence, and a fast speaker or
    bytes mode may need a label in every one. As stored, the weights still have a column for each class.
    """

    frames: int = 2

    @property
    def shapes(self) -> Shapes:
        return {self.matrix: (self.inputs * self.frames, self.width), self.bias: (self.frames, self.width)}

    def initial(self, name: str, random: np.random.RandomState) -> np.ndarray:
        return super().initial(name, random) if name == self.matrix else np.zeros(self.shapes[name])

    def operands(self, weights: Weights, reshape: Reshape) -> Weights:
        return {
            self.matrix: reshape(weights[self.matrix], (self.inputs, -1)),
            self.bias: reshape(weights[self.bias], (-1,)),
        }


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


_HEARD_FRAMES = 8  # the newest of a window
_MIDDLE_FRAME = 3  # of those; the last ones are only padding at a clip's end
_PATCH_BANDS = 8
_MEL_SCALE = 0.5  # brings the logarithms of speech near a deviation of 1


@lru_cache(maxsize=4)
def _patches(step: int) -> np.ndarray:
    """[coefficient x patch, band]: what each MFCC adds to each patch of the mel bands, which begin `step` apart."""
    starts = range(0, MEL_CHANNELS - _PATCH_BANDS + 1, step)
    bands = np.stack([TO_MEL[start : start + _PATCH_BANDS] for start in starts])
    return (bands.transpose(2, 0, 1).reshape(-1, _PATCH_BANDS) * _MEL_SCALE).astype(np.float32)


def patch_count(step: int) -> int:
    return len(_patches(step)) // COEFFICIENTS


@dataclass(frozen=True)
class Bands(Layer):
    """A convolution over time and frequency: the same small filters, slid along the mel bands of the newest frames.

    MFCCs are a linear function of the bands, so all of that is one matrix, and a backend sees only a dense layer.
    """

    relu_clip: float = 20.0
    step: int = 4  # in bands
    normalizes: bool = False

    @property
    def filters(self) -> str:
        return f"layer_{self.number}/filters"

    @property
    def bias(self) -> str:
        return f"layer_{self.number}/bias"

    @property
    def shapes(self) -> Shapes:
        return {
            self.filters: (_HEARD_FRAMES * _PATCH_BANDS, self.width // patch_count(self.step)),
            self.bias: (self.width,),
        }

    def operands(self, weights: Weights, reshape: Reshape) -> Weights:
        by_frame = reshape(weights[self.filters], (_HEARD_FRAMES, _PATCH_BANDS, -1))
        return {self.filters: reshape(_patches(self.step) @ by_frame, (-1, self.width))}

    def gradients(self, of_operands: Arrays) -> Arrays:
        patches = _patches(self.step)
        by_frame = patches.T @ of_operands[self.filters].reshape(_HEARD_FRAMES, len(patches), -1)
        return super().gradients({**of_operands, self.filters: by_frame})

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        newest = ops.columns(rows, self.inputs - _HEARD_FRAMES * COEFFICIENTS, self.inputs)
        if self.normalizes:
            middle = ops.columns(newest, _MIDDLE_FRAME * COEFFICIENTS, (_MIDDLE_FRAME + 1) * COEFFICIENTS)
            newest, state[self.number] = ops.normalize(newest, middle, state.get(self.number))
        return ops.dense(newest, weights[self.filters], weights[self.bias], Activation(self.number, self.relu_clip, ()))


@dataclass(frozen=True)
class Block(Layer):
    """A convolution over the last few frames and a wider hidden layer, whose result is added to the input.

    With a `delay` it is added to an earlier frame's input, which has then been corrected by what came after it.
    """

    relu_clip: float = 20.0
    delay: int = 0
    tap_count: int = 7
    widening: int = 2

    def _name(self, part: str) -> str:
        return f"layer_{self.number}/{part}"

    @property
    def shapes(self) -> Shapes:
        wide = self.widening * self.width
        return {
            self._name("taps"): (self.tap_count, self.width),
            self._name("weights"): (self.width, wide),
            self._name("bias"): (wide,),
            self._name("narrowing"): (wide, self.width),
        }

    def initial(self, name: str, random: np.random.RandomState) -> np.ndarray:
        if name == self._name("taps"):
            return random.uniform(-1, 1, self.shapes[name]) / np.sqrt(self.tap_count)
        # A fresh block changes its input little, so that a deep stack learns from the first step.
        return super().initial(name, random) * (0.15 if name == self._name("narrowing") else 1)

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        taps, matrix, bias, narrowing = (weights[name] for name in self.shapes)
        mixed, delayed, state[self.number] = ops.convolve(rows, taps, self.delay, state.get(self.number))
        return ops.feed_forward(mixed, matrix, bias, Activation(self.number, self.relu_clip, ()), narrowing, delayed)


@dataclass(frozen=True)
class BackwardBlock(Block):
    """The same over the next few frames."""

    def __call__(self, ops: Ops, weights: Weights, rows: Value, state: State) -> Value:
        return ops.reverse(super().__call__(ops, weights, ops.reverse(rows), state))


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


_DELAYING_BLOCKS = 4


def _stack(size: "Geometry", bands: Bands, block_count: int) -> List[Layer]:
    width = size.n_hidden
    blocks = [
        Block(3 + place, width, width, size.relu_clip, int(place < _DELAYING_BLOCKS)) for place in range(block_count)
    ]
    return [
        bands,
        Hidden(2, bands.width, width, size.relu_clip, layer_norm=True),
        *blocks,
        Hidden(3 + block_count, width, width, size.relu_clip, layer_norm=True),
        Frames(4 + block_count, width, size.n_classes),
    ]


def convolutional(size: "Geometry") -> List[Layer]:
    """A stack of causal convolutions, which learns a language from less speech than DeepSpeech's does."""
    return _stack(size, Bands(1, INPUT_WIDTH, 32 * patch_count(4), size.relu_clip, step=4), block_count=6)


def robust(size: "Geometry") -> List[Layer]:
    """The same for other voices and rooms: it takes out the level and the microphone, and is finer and deeper."""
    bands = Bands(1, INPUT_WIDTH, 24 * patch_count(2), size.relu_clip, step=2, normalizes=True)
    return _stack(size, bands, block_count=8)


def head(size: "Geometry") -> List[Layer]:
    """For the rows of a pretrained encoder. Its blocks look ahead and back in turn, so it cannot stream."""
    width = size.n_hidden
    kinds = (BackwardBlock, Block) * 3
    blocks = [kind(number, width, width, size.relu_clip) for number, kind in enumerate(kinds, 2)]
    first = Hidden(1, size.inputs, width, size.relu_clip, layer_norm=True)
    return [first, *blocks, Linear(2 + len(blocks), width, size.n_classes)]


DEEPSPEECH = "deepspeech"
CONVOLUTIONAL = "convolutional"
ROBUST = "robust"
HEAD = "head"  # which --encoder brings
CONVOLUTIONAL_WIDTH = 160  # the default of those three
# What --network chooses among. A checkpoint stores the name.
NETWORKS: Dict[str, Callable[["Geometry"], List[Layer]]] = {
    DEEPSPEECH: deepspeech,
    CONVOLUTIONAL: convolutional,
    ROBUST: robust,
}


@dataclass(frozen=True)
class Geometry:
    """One of the `NETWORKS`, at one size. Weights, dropout, freezing and transfer all follow from its `layers`."""

    n_hidden: int = 2048
    n_classes: int = 29  # the alphabet, then the CTC blank
    layer_norm: bool = False
    relu_clip: float = 20.0
    network: str = DEEPSPEECH
    inputs: int = INPUT_WIDTH  # a window of MFCCs, or a row of an encoder

    @property
    def layers(self) -> List[Layer]:
        return head(self) if self.network == HEAD else NETWORKS[self.network](self)

    @property
    def stride(self) -> int:
        """With a stride of N it reads every Nth window, and each row that it gives holds the logits of N frames."""
        last = self.layers[-1]
        return last.frames if isinstance(last, Frames) else 1

    def operands(self, weights: Weights, reshape: Reshape = np.reshape) -> Dict[str, Value]:
        """The stored weights in the form that `forward` takes."""
        operands = dict(weights)
        for layer in self.layers:
            operands.update(layer.operands(weights, reshape))
        return operands

    def forward(self, ops: Ops, weights: Weights, windows: Value, state: State) -> Tuple[Value, State]:
        """[frames, inputs] to [frames, classes], and the state with which to go on to later frames.

        The weights are the `operands`. The caller leaves out the windows that the `stride` skips.
        """
        rows = windows
        state = dict(state)
        for layer in self.layers:
            rows = layer(ops, weights, rows, state)
        return rows, state

    @property
    def shapes(self) -> Shapes:
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    @property
    def parameter_count(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes.values())


def initial_layer(geometry: Geometry, layer: int, seed: int) -> Arrays:
    """Drawn by NumPy, so that both stacks start alike."""
    random = np.random.RandomState([seed % 2**32, layer])
    chosen = geometry.layers[layer - 1]
    return {name: chosen.initial(name, random).astype(np.float32) for name in chosen.shapes}


def initial_weights(geometry: Geometry, seed: int) -> Arrays:
    layers = (initial_layer(geometry, layer.number, seed) for layer in geometry.layers)
    return {name: value for layer in layers for name, value in layer.items()}
