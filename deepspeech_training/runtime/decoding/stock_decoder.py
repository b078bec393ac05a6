"""Decoding with ds_ctcdecoder, the C++ search that the DeepSpeech clients embed."""

import os
from typing import Dict, List, Sequence

import numpy as np

from ..alphabet import Alphabet
from ..errors import UserError
from .settings import DecoderSettings, prepare_frames


class StockDecoder:
    """ds_ctcdecoder trusts its input and crashes on bad data, so the caller checks the scorer first."""

    def __init__(self, alphabet: Alphabet, settings: DecoderSettings, hot_words: Dict[str, float]) -> None:
        try:
            from ds_ctcdecoder import swigwrapper
        except ImportError:
            raise UserError(
                "--decoder ds_ctcdecoder needs the ds-ctcdecoder package, which has no wheel after Python 3.9. "
                "Leave the flag out: the built-in decoder runs the same search."
            ) from None
        self._native, self._alphabet, self._settings = swigwrapper, alphabet, settings
        self._hot_words = {word.encode("utf-8"): float(boost) for word, boost in hot_words.items()}
        self._labels = swigwrapper.UTF8Alphabet() if alphabet.bytes_mode else swigwrapper.Alphabet()
        serialized = alphabet.serialize()
        self._labels.Deserialize(serialized, len(serialized))
        self._scorer = None
        if settings.scorer_path:
            self._scorer = swigwrapper.Scorer()
            status = self._scorer.init(os.fsencode(settings.scorer_path), self._labels)
            if status:
                raise UserError(f"ds_ctcdecoder refuses {settings.scorer_path} with error {status:#x}.")

    def decode_batch(self, probabilities: Sequence[np.ndarray], alpha: float, beta: float, threads: int) -> List[str]:
        if not len(probabilities):
            return []
        if self._scorer:
            self._scorer.reset_params(alpha, beta)
        classes = self._alphabet.size + 1
        lengths = np.array([len(clip) for clip in probabilities], dtype=np.int32)
        padded = np.zeros((len(lengths), max(1, lengths.max()), classes))
        for row, clip in zip(padded, probabilities):
            row[: len(clip)] = prepare_frames(clip, classes, self._settings)
        # The cutoffs are already applied, because its own can crash the process.
        results = self._native.ctc_beam_search_decoder_batch(
            padded, lengths, self._labels, self._settings.beam_width, threads, 1.0, classes,
            self._scorer, self._hot_words, 1,
        )  # fmt: skip
        return [self._alphabet.decode(best[0].tokens) for best in results]
