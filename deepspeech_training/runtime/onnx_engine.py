"""Running a .onnx in ONNX Runtime. No TensorFlow."""

import json
from typing import Tuple

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from .alphabet import Alphabet
from .exports import NETWORK_INPUTS, NETWORK_OUTPUTS, ClientState, Engine, Metadata

_LOG_ONLY_FATAL = 4
_UNREADABLE = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.InvalidProtobuf,
    failures.NotImplemented,
)


class OnnxEngine(Engine):
    """A .onnx, in ONNX Runtime. With `threads` 0, that chooses."""

    def __init__(self, content: bytes, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _LOG_ONLY_FATAL
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except _UNREADABLE as error:
            raise ValueError("ONNX Runtime cannot load it") from error
        shapes = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        self.batch_size, self.n_steps = (size if isinstance(size, int) else None for size in shapes["input_node"][:2])
        self.n_hidden = shapes["previous_state_c"][1]
        stored = {name: json.loads(text) for name, text in self._session.get_modelmeta().custom_metadata_map.items()}
        alphabet = Alphabet(stored["alphabet"], stored["bytes_mode"])
        self.metadata = Metadata.from_numbers(stored, stored["upper_mel_hz"], alphabet)

    def call(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        feed = dict(zip(NETWORK_INPUTS, (windows, *state)))
        probabilities, cell, output = self._session.run(list(NETWORK_OUTPUTS), feed)
        return probabilities, (cell, output)

    def close(self) -> None:
        self._session = None
