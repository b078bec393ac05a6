"""Any number of rows times weights that do not change, and so are packed once. The threads share out the rows."""

import numpy as np

from deepspeech_training.model.compiled import entry
from deepspeech_training.model.compiled.memory import aligned_zeros
from deepspeech_training.model.compiled.product import PANEL, empty_packed, multiply
from deepspeech_training.model.compiled.team import begin_part, end_part, run_team

_ROWS_AT_ONCE = 96  # with their sums for a few panels, they stay in the second-level cache
_PANELS_AT_ONCE = 8
_PRODUCTS_PER_THREAD = 1 << 24


@entry
def _multiply(
    board: np.ndarray, thread: int, steps: int, rows: np.ndarray, packed: np.ndarray, sums: np.ndarray
) -> None:
    parts, panels = len(board) - 1, packed.shape[1]
    while True:
        step, part = begin_part(board, thread, steps)
        if step < 0:
            return
        start, stop = len(rows) * part // parts, len(rows) * (part + 1) // parts
        for panel in range(0, panels, _PANELS_AT_ONCE):
            last = min(panel + _PANELS_AT_ONCE, panels)
            for row in range(start, stop, _ROWS_AT_ONCE):
                multiply(sums[row:], rows[row:], min(_ROWS_AT_ONCE, stop - row), rows.shape[1], packed, panel, last, 0)
        end_part(board)


class Dense:
    def __init__(self, weights: np.ndarray, threads: int) -> None:
        (depth, self._columns), self._threads = weights.shape, threads
        self._padded_columns = -(-self._columns // PANEL) * PANEL
        self._packed = empty_packed(depth, self._padded_columns, np.float32)
        block_depth = self._packed.shape[2]
        for number, block in enumerate(self._packed):
            part = np.pad(weights[number * block_depth :][:block_depth], [(0, 0), (0, -self._columns % PANEL)])
            block[:, : len(part), :, 0] = part.reshape(len(part), -1, PANEL).swapaxes(0, 1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        sums = aligned_zeros((len(rows), self._padded_columns))
        threads = min(self._threads, len(rows), rows.size * self._columns // _PRODUCTS_PER_THREAD)
        run_team(_multiply, threads, 1, np.ascontiguousarray(rows, np.float32), self._packed, sums)
        return np.ascontiguousarray(sums[:, : self._columns])
