"""The encoder that --encoder names. PyTorch is imported only once a front end has to be made from it."""

import logging
import math
from dataclasses import replace
from typing import Tuple

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import digest
from deepspeech_training.runtime.encoder import Encoder, EncoderFeatures
from deepspeech_training.spec import RECOMMENDED_ENCODER, ModelRequest, Pretrained
from deepspeech_training.teachers.files import WHISPER, TeacherFiles, find_encoder

log = logging.getLogger(__name__)

# Chosen on the dev sets of docs/figures.md. The top layers of an encoder serve its own task, and suit ours less.
_USUAL_LAYERS = {RECOMMENDED_ENCODER: (14, 15), "openai/whisper-small": (5, 6, 7, 8)}
_SAMPLES_IN_A_MS = SAMPLE_RATE // 1000


class PretrainedEncoder(Pretrained):
    """One whose files are on this machine."""

    def __init__(self, files: TeacherFiles) -> None:
        self._files = files
        is_whisper = files.config["model_type"] == WHISPER
        self._depth_key = "encoder_layers" if is_whisper else "num_hidden_layers"
        self._unused = {"decoder_layers": 0} if is_whisper else {"add_adapter": False}
        self.depth = files.config.get(self._depth_key, 0)
        if not isinstance(self.depth, int) or self.depth < 1:
            raise UserError(f"{files.folder / 'config.json'} must give the number of layers as {self._depth_key}.")
        self.digest = digest(files.weight_digests())
        self.usual_layers = _USUAL_LAYERS.get(files.name, ())

    def features(self, *mixes: Tuple[int, ...]) -> EncoderFeatures:
        import torch
        import transformers

        from deepspeech_training.teachers import encoder_graph, encoder_on_card, pretrained

        files, depth = self._files, max(map(max, mixes))
        if depth > self.depth:
            raise UserError(f"--encoder_layers has {depth}, and {files.name} has {self.depth} layers.")
        with pretrained.blaming(files):
            changes = {self._depth_key: depth, **self._unused}
            model = pretrained.load_pretrained(files, transformers.MODEL_MAPPING, torch.float32, **changes)
            extractor = pretrained.load_extractor(files)
            graph, window, step = encoder_graph.encoder_graph(model, extractor, mixes)
        if step % _SAMPLES_IN_A_MS:
            raise UserError(f"{files.name} gives a row for every {step} samples, which must be a whole number of ms.")
        device, _ = pretrained.device_and_type("auto", "auto")
        where = "the CPU, in 8 bits" if device == "cpu" else device
        message = "Encoder: %d of the %d layers of %s, on %s. Its licence is %s."
        log.info(message, depth, self.depth, files.name, where, files.licence, extra=HEADLINE)
        features = EncoderFeatures(
            window_ms=math.ceil(window / _SAMPLES_IN_A_MS),
            step_ms=step // _SAMPLES_IN_A_MS,
            name=files.name,
            revision=files.revision,
            digest=self.digest,
            licence=files.licence,
            layers=mixes[0],
            row_width=len(mixes) * model.config.hidden_size,
        )
        if device == "cpu":
            return features.running(Encoder(graph))
        return features.running(encoder_on_card.TorchEncoder(graph, model, extractor, mixes, device))

    def on_best_device(self, stored: EncoderFeatures) -> EncoderFeatures:
        from deepspeech_training.teachers.pretrained import device_and_type

        if device_and_type("auto", "auto")[0] == "cpu":
            return stored
        on_card = self.features(stored.layers).encoder
        on_card.graph = stored.encoder.graph
        return stored.running(on_card)


def with_pretrained(request: ModelRequest) -> ModelRequest:
    """With any encoder that it names found, and if need be downloaded."""
    if not request.encoder or request.pretrained:
        return request
    return replace(request, pretrained=PretrainedEncoder(find_encoder(request.encoder)))
