"""The rows of `encoder_graph` from transformers' own forward pass, for training where PyTorch has a GPU."""

import threading
from typing import Any, Dict, Sequence, Tuple

import numpy as np
import torch
from torch.nn.functional import gelu, layer_norm

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.runtime.encoder import Encoder
from deepspeech_training.teachers.files import WHISPER


class TorchEncoder(Encoder):
    """It keeps the graph, which checkpoints and exports hold. Clips go singly, since padding changes their rows."""

    def __init__(self, graph: bytes, model: Any, extractor: Any, mixes: Sequence[Tuple[int, ...]], device: str) -> None:
        super().__init__(graph)
        self._model, self._extractor, self._mixes, self._device = model.to(device), extractor, mixes, device
        self._outputs: Dict[Any, torch.Tensor] = {}
        self._card = threading.Lock()
        for layer in model.encoder.layers:
            layer.register_forward_hook(self._keep)

    def _keep(self, layer: Any, inputs: Any, output: Any) -> None:
        rows = (output[0] if isinstance(output, tuple) else output)[0]
        self._outputs[layer] = layer_norm(rows, rows.shape[1:])

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> np.ndarray:
        prepared = self._extractor(samples, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
        inputs, layers = prepared[self._model.main_input_name].to(self._device), self._model.encoder.layers
        with self._card:
            (self._run_whisper if self._model.config.model_type == WHISPER else self._model)(inputs)
            means = [torch.stack([self._outputs[layers[number - 1]] for number in mix]).mean(0) for mix in self._mixes]
        return torch.cat(means, 1).half().float().cpu().numpy()

    def _run_whisper(self, spectrogram: torch.Tensor) -> None:
        """Its own `forward` takes nothing but 30 seconds."""
        encoder = self._model.encoder
        rows = gelu(encoder.conv2(gelu(encoder.conv1(spectrogram)))).mT
        rows = rows + encoder.embed_positions.weight[: rows.shape[1]]
        for layer in encoder.layers:
            rows = layer(rows, None)
