"""What a network's layers do, found by running them on widths in place of rows."""

from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.network import Geometry
from deepspeech_training.operations import MEAN_ROWS, Activation, Convolved, LstmState, Ops, Shapes
from deepspeech_training.runtime.features import COEFFICIENTS


class Recurrent(NamedTuple):
    """One use of `Ops.lstm`."""

    number: int  # of its layer
    width: int
    kernel: str
    bias: str


class Outline(Ops):
    """The simplest backend, whose weights are only names. Making one raises UserError unless the layers fit."""

    def __init__(self, geometry: Geometry) -> None:
        self.activated: List[int] = []  # the layers that have an activation, and so dropout
        self.lstms: List[Recurrent] = []
        self.taps: List[str] = []  # of the convolutions
        self.history_widths: Dict[int, int] = {}  # by layer number
        self._name = geometry.network
        self._shapes: Shapes = {}
        width = geometry.inputs
        for number, layer in enumerate(geometry.layers, 1):
            self._number = number
            self._require(layer.number == number, f"has the number {layer.number}")
            self._require(not self._shapes.keys() & layer.shapes.keys(), "has a weight with an earlier layer's name")
            self._shapes.update(layer.shapes)
            blanks = {name: np.broadcast_to(np.float32(0), shape) for name, shape in layer.shapes.items()}
            self._shapes.update({name: value.shape for name, value in layer.operands(blanks, np.reshape).items()})
            width = layer(self, {name: name for name in layer.shapes}, width, {})
        outputs = width // geometry.stride
        self._require(
            outputs == geometry.n_classes, f"is the last, and has {outputs} outputs for {geometry.n_classes} classes"
        )

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise UserError(f"Layer {self._number} of the network {self._name!r} {fault}.")

    def dense(self, rows: int, matrix: str, bias: str, activation: Optional[Activation] = None) -> int:
        if activation and activation.layer not in self.activated:
            self.activated.append(activation.layer)
        return self.product(rows, matrix)

    def product(self, rows: int, matrix: str) -> int:
        inputs, width = self._shapes[matrix]
        self._require(inputs == rows, f"takes {inputs} inputs, and is given {rows}")
        return width

    def columns(self, rows: int, start: int, stop: int) -> int:
        self._require(0 <= start < stop <= rows, f"takes columns {start} to {stop} of {rows}")
        return stop - start

    def _require_room_for_state(self) -> None:
        is_taken = self._number in self.history_widths or any(each.number == self._number for each in self.lstms)
        self._require(not is_taken, "has two LSTMs or convolutions, and room for one state")

    def convolve(self, rows: int, taps: str, delay: int, history: None) -> Convolved:
        count, width = self._shapes[taps]
        self._require(width == rows, f"has a convolution that does not take its {rows} inputs")
        self._require(count > 1 and count % 2 == 1, "needs 3, 5, 7... taps, for its history to fill two equal vectors")
        self._require(0 <= delay < count, f"has a delay of {delay}, which its taps do not reach")
        self._require_room_for_state()
        self.taps.append(taps)
        self.history_widths[self._number] = (count - 1) * width
        return Convolved(rows, rows, None)

    def normalize(self, rows: int, frames: int, history: None) -> Tuple[int, None]:
        self._require(frames == COEFFICIENTS and rows % frames == 0, "normalises something other than MFCCs")
        self._require_room_for_state()
        self.history_widths[self._number] = (MEAN_ROWS - 1) * frames
        return rows, None

    def lstm(self, rows: int, kernel: str, bias: str, state: Optional[LstmState]) -> Tuple[int, None]:
        width = self._shapes[bias][0] // 4
        self._require(self._shapes[kernel][0] == rows + width, f"has an LSTM that does not take its {rows} inputs")
        self._require_room_for_state()
        self.lstms.append(Recurrent(self._number, width, kernel, bias))
        return width, None

    def reverse(self, rows: int) -> int:
        return rows

    def add(self, rows: int, other_rows: int) -> int:
        self._require(rows == other_rows, f"adds rows of {rows} to rows of {other_rows}")
        return rows
