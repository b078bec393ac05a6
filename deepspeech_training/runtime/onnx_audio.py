"""The .onnx that takes samples: its tensors' names, and how to give it features that are computed already."""

from typing import Any, Dict, Tuple

import numpy as np

SAMPLES, STATE, IS_LAST = "samples", "state", "is_last"
PROBABILITIES, NEXT_STATE, METADATA = "probabilities", "next_state", "metadata"


def audio_inputs(samples: np.ndarray, state: np.ndarray, is_last: bool) -> Dict[str, np.ndarray]:
    return {SAMPLES: samples, STATE: state, IS_LAST: np.array([is_last], np.int32)}


def run_on_windows(
    session: Any, stride: int, windows: np.ndarray, state: Tuple[np.ndarray, np.ndarray]
) -> Tuple[np.ndarray, Tuple[np.ndarray, np.ndarray]]:
    """`Engine.call`, for a batch of one.

    The file's state starts with the number of windows that wait for the network, the network's two vectors, and those
    windows. It takes what is missing after them for zeros. So windows put there are run, by a call with no samples.
    """
    count = windows.shape[1]
    filling = np.zeros((-count % stride, *windows.shape[2:]), np.float32)  # or the last ones would go on waiting
    parts = np.array(count + len(filling), np.float32), *state, windows, filling
    inputs = audio_inputs(np.zeros(0, np.float32), np.concatenate(parts, axis=None), is_last=False)
    probabilities, after = session.run([PROBABILITIES, NEXT_STATE], inputs)
    cell, output = after[1 : 1 + 2 * state[0].size].reshape(2, 1, -1)
    return probabilities[:count, None], (cell, output)
