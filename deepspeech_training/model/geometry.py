"""The network's shape and its variables, under DeepSpeech's names. No TensorFlow."""

from dataclasses import dataclass
from typing import Dict, Tuple

import numpy as np

from deepspeech_training.features.settings import COEFFICIENTS, WINDOW_FRAMES

Arrays = Dict[str, np.ndarray]

LAYER_NORM_EPSILON = 1e-12
INPUT_WIDTH = WINDOW_FRAMES * COEFFICIENTS
LAYERS = (1, 2, 3, 4, 5, 6)
LSTM_LAYER = 4
OUTPUT_LAYER = 6

_LSTM_SCOPE = "cudnn_lstm/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell"
LSTM_KERNEL = f"{_LSTM_SCOPE}/kernel"  # [2H, 4H]: input rows first; gates in the order i, c, f, o
LSTM_BIAS = f"{_LSTM_SCOPE}/bias"
OUTPUT_BIAS = "layer_6/bias"


@dataclass(frozen=True)
class Geometry:
    n_hidden: int = 2048
    n_classes: int = 29  # the alphabet, then the CTC blank
    layer_norm: bool = False
    relu_clip: float = 20.0

    def layer_shapes(self, layer: int) -> Dict[str, Tuple[int, ...]]:
        width = self.n_hidden
        if layer == LSTM_LAYER:
            return {LSTM_KERNEL: (2 * width, 4 * width), LSTM_BIAS: (4 * width,)}
        inputs = INPUT_WIDTH if layer == 1 else width
        outputs = self.n_classes if layer == OUTPUT_LAYER else width
        shapes: Dict[str, Tuple[int, ...]] = {
            f"layer_{layer}/weights": (inputs, outputs),
            f"layer_{layer}/bias": (outputs,),
        }
        if self.layer_norm and layer != OUTPUT_LAYER:
            shapes[f"layer_{layer}/LayerNorm/gamma"] = shapes[f"layer_{layer}/LayerNorm/beta"] = (width,)
        return shapes

    @property
    def shapes(self) -> Dict[str, Tuple[int, ...]]:
        return {name: shape for layer in LAYERS for name, shape in self.layer_shapes(layer).items()}

    @property
    def parameter_count(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes.values())


def initial_layer(geometry: Geometry, layer: int, seed: int) -> Arrays:
    """Glorot-uniform matrices and zero biases, drawn by NumPy so that both stacks start alike."""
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
    return {name: value for layer in LAYERS for name, value in initial_layer(geometry, layer, seed).items()}
