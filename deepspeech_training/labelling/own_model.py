"""The user's own checkpoint or export as a labeller."""

import logging
import math
from dataclasses import replace
from typing import List, Sequence

import numpy as np

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.io.storage import digest, file_digest
from deepspeech_training.loading import ModelSource, model_digest, open_recognizer
from deepspeech_training.runtime.audio.reading import resample
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.transcripts import Transcript
from deepspeech_training.teachers.labeller import Hypothesis, Labeller

log = logging.getLogger(__name__)


class OwnModel(Labeller):
    """A trained model with its decoder. It is the scorer that makes the labels better than the model."""

    def __init__(self, source: ModelSource, decoder: DecoderSettings) -> None:
        if not decoder.scorer_path:
            log.warning("Without --scorer_path, the labels hold the model's own mistakes, and will teach it little.")
        self._recognizer = open_recognizer(source, decoder)
        self.name = source.name
        self.alphabet = self._recognizer.network.alphabet
        scorer = file_digest(decoder.scorer_path) if decoder.scorer_path else ""
        search = replace(decoder, scorer_path=scorer)
        phrases = [file_digest(decoder.phrases), decoder.phrase_threshold] if decoder.phrases else []
        self.identity = digest(model_digest(self._recognizer.network), search, *phrases)

    def _probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        network = self._recognizer.network
        resampled = [resample(clip, SAMPLE_RATE, network.features.sample_rate) for clip in clips]
        return network.run_on_audio(resampled)

    def transcribe(self, clips: Sequence[np.ndarray]) -> List[Hypothesis]:
        return [_hypothesis(best) for (best,) in self._recognizer.decoder.transcribe_batch(self._probabilities(clips))]

    def close(self) -> None:
        self._recognizer.close()


def _hypothesis(transcript: Transcript) -> Hypothesis:
    """The confidence is the beam search's score per character, squeezed into 0 to 1 by a sigmoid.

    The network's own probabilities rank clips far worse: a weak one is as sure of its mistakes as of the rest.
    """
    text = " ".join(transcript.text.split())
    return Hypothesis(text, (1 + math.tanh(transcript.score / len(text) / 2)) / 2 if text else 0.0)
