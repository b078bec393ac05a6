"""Running a .tflite in TensorFlow's own interpreter."""

import struct
import threading
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np
import tflite
from flatbuffers import flexbuffers

from deepspeech_training.devices.tensorflow_import import silenced_tensorflow
from deepspeech_training.runtime.exports import (
    NETWORK_INPUTS,
    NETWORK_OUTPUTS,
    ClientState,
    Engine,
    Metadata,
    parse_binary_alphabet,
)
from deepspeech_training.tf_compat import tflite_interpreter

_STRING_HEADER_BYTES = 12


def _read_metadata(content: bytes) -> Metadata:
    """Read from the file itself: the interpreter shows no operator's options, and 1.15's checks nothing."""
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    # Taking every buffer is what finds a file that was cut short.
    buffers = [model.Buffers(index).DataAsNumpy() for index in range(model.BuffersLength())]
    stored: Dict[str, bytes] = {}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = (graph.Tensors(operator.Outputs(0)).Name() or b"").decode("utf-8")
        if name.startswith("metadata_"):
            stored[name[len("metadata_") :]] = bytes(buffers[graph.Tensors(operator.Inputs(0)).Buffer()])
        elif model.OperatorCodes(operator.OpcodeIndex()).CustomCode() == b"Mfcc":
            stored["Mfcc"] = bytes(operator.CustomOptionsAsNumpy())
    alphabet = parse_binary_alphabet(stored["alphabet"][_STRING_HEADER_BYTES:])
    numbers = {name: struct.unpack("<i", value)[0] for name, value in stored.items() if len(value) == 4}
    return Metadata.from_numbers(numbers, flexbuffers.Loads(stored["Mfcc"])["upper_frequency_limit"], alphabet)


class TfliteEngine(Engine):
    """A .tflite, in TensorFlow's interpreter."""

    def __init__(self, content: bytes) -> None:
        if content[4:8] != b"TFL3":
            raise ValueError("it does not start as a TensorFlow Lite file does")
        self.metadata = _read_metadata(content)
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
