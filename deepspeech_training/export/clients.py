"""The stock 0.9.3 clients: which one reads a format, and what none of them can run. No TensorFlow."""

from typing import TYPE_CHECKING, Iterator

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import FeatureSettings

if TYPE_CHECKING:  # It imports numba, which an export does without.
    from deepspeech_training.runtime.decoding.scorer import Scorer

STOCK_CLIENTS = {"pb": "deepspeech", "pbmm": "deepspeech", "tflite": "deepspeech-tflite"}
_OTHERWISE = "`deepspeech-training transcribe` runs it, and so does onnxruntime with --export_format onnx"


def suits_stock_clients(scorer: "Scorer") -> bool:
    """They score characters only as UTF-8 bytes, and not as the labels of an alphabet that has no space."""
    opened = scorer.open_vocabulary
    return not (scorer.bytes_mode and opened and opened.label_count != Alphabet.utf8_bytes().size)


def feature_traps(features: FeatureSettings) -> Iterator[str]:
    if features.step_ms > features.window_ms:
        yield (
            f"The stock clients crash on a model whose --feature_win_step ({features.step_ms}) is longer than its "
            f"--feature_win_len ({features.window_ms}). Train with a shorter step for them; {_OTHERWISE}."
        )
    lengths = (("len", features.window_ms, features.window_samples), ("step", features.step_ms, features.step_samples))
    for flag, milliseconds, samples in lengths:
        # The clients divide first, in floating point, and then truncate.
        if int(features.sample_rate * (milliseconds / 1000)) != samples:
            yield (
                f"The stock clients take --feature_win_{flag} {milliseconds} at {features.sample_rate} Hz for "
                f"{samples - 1} samples, not {samples}. Train with another length for them; {_OTHERWISE}."
            )
