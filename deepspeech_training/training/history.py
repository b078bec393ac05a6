"""The figures of each epoch, for a program that trains."""

from typing import Any, Callable, List, NamedTuple, Optional

import numpy as np


class Epoch(NamedTuple):
    """The dev figures are None where they were not measured. The rates are those of greedy decoding."""

    epoch: int  # as printed
    step: int
    loss: float
    dev_loss: Optional[float] = None
    dev_wer: Optional[float] = None
    dev_cer: Optional[float] = None


Callback = Callable[[Epoch], Any]


class History:
    """Keeps the epochs, and shows each to the callback."""

    def __init__(self, callback: Optional[Callback] = None) -> None:
        self.epochs: List[Epoch] = []
        self._callback = callback

    def add(self, epoch: Epoch) -> bool:
        """Whether the callback asks to stop. Only True does, since a lambda returns whatever it has called."""
        self.epochs.append(epoch)
        answer = self._callback and self._callback(epoch)
        return answer is True or answer is np.True_
