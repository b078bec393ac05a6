"""Running a .tflite in TensorFlow's own interpreter."""

import threading
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.tflite.reading import read_metadata
from deepspeech_training.devices.tensorflow_import import silenced_tensorflow
from deepspeech_training.runtime.exports import NETWORK_INPUTS, NETWORK_OUTPUTS, ClientState, Engine
from deepspeech_training.tf_compat import tflite_interpreter


class TfliteEngine(Engine):
    """A .tflite, in TensorFlow's interpreter."""

    def __init__(self, content: bytes) -> None:
        self.metadata = read_metadata(content)
        with silenced_tensorflow():
            self._interpreter = tflite_interpreter(content)
        self._lock = threading.Lock()  # the interpreter has one set of tensors for all its callers
        inputs, outputs = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        tensors = {tensor["name"]: tensor for tensor in inputs + outputs}
        names = (*NETWORK_INPUTS, *NETWORK_OUTPUTS, "input_samples", "mfccs")
        self._indices = {name: tensors[name]["index"] for name in names}
        self.batch_size, self.n_steps = map(int, tensors["input_node"]["shape"][:2])
        self.n_hidden = int(tensors["previous_state_c"]["shape"][1])
        # The interpreter runs both halves of the graph at every call, so neither may start on stray memory.
        for tensor in inputs:
            self._interpreter.set_tensor(tensor["index"], np.zeros(tensor["shape"], tensor["dtype"]))

    def call(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        probabilities, cell, output = self._run(dict(zip(NETWORK_INPUTS, (windows, *state))), NETWORK_OUTPUTS)
        return probabilities.reshape(windows.shape[1], len(windows), -1), (cell, output)

    def window_features(self, samples: np.ndarray) -> Optional[np.ndarray]:
        return self._run({"input_samples": samples}, ["mfccs"])[0].ravel()

    def _run(self, inputs: Dict[str, np.ndarray], outputs: Sequence[str]) -> List[np.ndarray]:
        with self._lock:
            for name, value in inputs.items():
                self._interpreter.set_tensor(self._indices[name], value)
            self._interpreter.invoke()
            return [self._interpreter.get_tensor(self._indices[name]) for name in outputs]

    def close(self) -> None:
        self._interpreter = None
