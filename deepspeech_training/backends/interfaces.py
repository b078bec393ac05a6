"""What a backend supplies besides `network.Ops`, if it writes exports or runs tests."""

from abc import abstractmethod
from typing import TYPE_CHECKING, List, Sequence, Tuple

import numpy as np

from deepspeech_training.network import Geometry, LstmState, Ops, State, Value, Weights
from deepspeech_training.runtime.model import AcousticModel

if TYPE_CHECKING:  # It imports pandas, which transcription does without.
    from deepspeech_training.data.loader import Batch


def client_state_width(geometry: Geometry) -> int:
    """The clients carry two vectors from call to call, and want them even from a network that remembers nothing."""
    return sum(layer.width for layer in geometry.lstms) or 1


class StreamOps(Ops):
    """Operations on frames that go by time, with an equal number for each clip, as a client feeds them."""

    @abstractmethod
    def columns(self, rows: Value, start: int, stop: int) -> Value:
        """`rows[:, start:stop]`."""

    @abstractmethod
    def join(self, parts: Sequence[Value]) -> Value:
        """The parts side by side."""

    def run(self, geometry: Geometry, weights: Weights, windows: Value, carried: LstmState) -> Tuple[Value, LstmState]:
        """`geometry.forward` with a client's two vectors, in which the states of all the LSTMs lie side by side."""
        lstms = geometry.lstms
        state: State = {}
        start = 0
        for layer in lstms:
            stop = start + layer.width
            parts = (self.columns(part, start, stop) for part in carried)
            state[layer.number] = LstmState(*parts) if len(lstms) > 1 else carried
            start = stop
        logits, state = geometry.forward(self, weights, windows, state)
        states = [own for own in state.values() if own] or [carried]
        return logits, LstmState(*map(self.join, zip(*states))) if len(states) > 1 else states[0]


class MeasurableModel(AcousticModel):
    """A model that can also say how far it is from a transcript."""

    @abstractmethod
    def run(self, batch: "Batch") -> Tuple[List[np.ndarray], np.ndarray]:
        """Each clip's probabilities, and its loss: infinite if no path spells its transcript."""
