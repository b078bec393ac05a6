"""The rows of `encoder_graph` from transformers' own forward pass, for training where PyTorch has a GPU."""

import threading
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import numpy as np
import torch
from torch.nn.functional import gelu, layer_norm
from torch.nn.utils.rnn import pad_sequence

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.runtime.encoder import Encoder
from deepspeech_training.teachers.files import WHISPER

_BATCH_SECONDS = 80  # with the padding


class TorchEncoder(Encoder):
    """It keeps the graph, which checkpoints and exports hold. Padding is masked, so a batch changes no clip's rows."""

    clips_at_once = 32
    threads = 2  # One prepares a batch while the card runs the other's. More would only queue for the GIL.

    def __init__(self, graph: bytes, model: Any, extractor: Any, mixes: Sequence[Tuple[int, ...]], device: str) -> None:
        super().__init__(graph)
        self._model, self._extractor, self._mixes, self._device = model.to(device), extractor, mixes, device
        self._outputs: Dict[Any, torch.Tensor] = {}
        self._card = threading.Lock()
        # The smaller wav2vec2 models normalise their first layer over time, and no mask keeps the padding out of that.
        self._hears_padding = getattr(model.config, "feat_extract_norm", "") == "group"
        for number in set().union(*mixes):
            model.encoder.layers[number - 1].register_forward_hook(self._keep)

    def _keep(self, layer: Any, inputs: Any, output: Any) -> None:
        rows = output[0] if isinstance(output, tuple) else output
        self._outputs[layer] = layer_norm(rows, rows.shape[-1:])

    def __call__(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        """A clip's rows may be followed by those of its padding."""
        rows: Dict[int, np.ndarray] = {}
        for batch in self._batches([len(clip) for clip in clips]):
            rows.update(zip(batch, self._run([clips[index] for index in batch])))
        return [rows[index] for index in range(len(clips))]

    def _batches(self, lengths: Sequence[int]) -> Iterator[List[int]]:
        left = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        while left:
            size = 1 if self._hears_padding else max(1, _BATCH_SECONDS * SAMPLE_RATE // lengths[left[0]])
            yield left[:size]
            left = left[size:]

    @torch.inference_mode()
    def _run(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        model = self._model
        options = {"sampling_rate": SAMPLE_RATE, "padding": "longest", "return_attention_mask": True}
        prepared = [self._extractor(clip, **options, return_tensors="pt") for clip in clips]
        inputs = [each[model.main_input_name][0] for each in prepared]
        with self._card:
            if model.config.model_type == WHISPER:
                self._run_whisper(inputs)
            else:
                mask = self._padded([each["attention_mask"][0] for each in prepared])
                model(self._padded(inputs), attention_mask=mask)
            by_mix = [[self._outputs[model.encoder.layers[number - 1]] for number in mix] for mix in self._mixes]
            means = torch.cat([torch.stack(outputs).mean(0) for outputs in by_mix], -1)
            return means.half().cpu().numpy()

    def _padded(self, tensors: List[torch.Tensor]) -> torch.Tensor:
        return pad_sequence(tensors, batch_first=True).to(self._device)

    def _run_whisper(self, spectrograms: Sequence[torch.Tensor]) -> None:
        """Its own `forward` takes nothing but 30 seconds."""
        encoder = self._model.encoder
        embedded = [gelu(encoder.conv2(gelu(encoder.conv1(each.to(self._device))))).T for each in spectrograms]
        rows = self._padded(embedded)
        rows = rows + encoder.embed_positions.weight[: rows.shape[1]]
        mask = self._padded([torch.ones(len(each)) for each in embedded]).log()[:, None, None]
        for layer in encoder.layers:
            rows = layer(rows, mask)
