"""What a backend supplies besides `operations.Ops`, if it writes exports or runs tests."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Callable, Dict, List, Sequence, Tuple

import numpy as np

from deepspeech_training.network import Geometry
from deepspeech_training.operations import LstmState, Ops, State, Value, Weights
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.voices import TrainingSpeech

if TYPE_CHECKING:  # It imports pandas, which transcription does without.
    from deepspeech_training.feeding.loader import Batch


def _state_widths(geometry: Geometry) -> Dict[int, int]:
    """By layer number, its share of each of a client's two vectors. A history has a half in each."""
    outline = Outline(geometry)
    widths = {each.number: each.width for each in outline.lstms}
    widths.update({number: width // 2 for number, width in outline.history_widths.items()})
    return widths


def client_state_width(geometry: Geometry) -> int:
    """The clients carry two vectors from call to call, and want them even from a network that remembers nothing."""
    return sum(_state_widths(geometry).values()) or 1


class StreamOps(Ops):
    """Operations on frames that go by time, with an equal number for each clip, as a client feeds them."""

    @abstractmethod
    def join(self, parts: Sequence[Value]) -> Value:
        """The parts side by side."""

    @abstractmethod
    def strided(self, stride: int, network: Callable[["StreamOps", Value], Value], windows: Value) -> Value:
        """Give every `stride`th frame to `network`, with the operations for those, and cut its rows into frames."""

    def run(self, geometry: Geometry, weights: Weights, windows: Value, carried: LstmState) -> Tuple[Value, LstmState]:
        """`geometry.forward` with a client's two vectors, in which the states of all the layers lie side by side."""
        widths = _state_widths(geometry)
        histories = Outline(geometry).history_widths
        state: State = {}
        start = 0
        for number, width in widths.items():
            parts = [self.columns(part, start, start + width) for part in carried] if len(widths) > 1 else carried
            state[number] = self.join(parts) if number in histories else LstmState(*parts)
            start += width

        def network(ops: StreamOps, rows: Value) -> Value:
            logits, after = geometry.forward(ops, weights, rows, state)
            state.update(after)
            return logits

        logits = self.strided(geometry.stride, network, windows) if geometry.stride > 1 else network(self, windows)
        for number in histories:
            state[number] = [self.columns(state[number], at, at + widths[number]) for at in (0, widths[number])]
        pairs = list(state.values()) or [carried]
        return logits, LstmState(*map(self.join, zip(*pairs)) if len(pairs) > 1 else pairs[0])


class MeasurableModel(AcousticModel):
    """A model that can also say how far it is from a transcript."""

    training = TrainingSpeech()  # Only our checkpoints record it.

    @abstractmethod
    def run(self, batch: "Batch") -> Tuple[List[np.ndarray], np.ndarray]:
        """Each clip's probabilities, and its loss: infinite if no path spells its transcript."""
