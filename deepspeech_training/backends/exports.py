"""Opening an export of any format, ours or DeepSpeech's. Importing this loads no format's library."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, List, Tuple

import numpy as np

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.devices.tensorflow_import import import_tensorflow
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import is_file, is_folder, read_head, refuse_other_kind
from deepspeech_training.runtime.exports import Engine, ExportedModel, OnnxEngine, export_format, parse_export

if TYPE_CHECKING:  # It imports pandas, which transcription does without.
    from deepspeech_training.feeding.loader import Batch

FORMATS = ("pb", "pbmm", "tflite", "onnx")


def is_export(path: str) -> bool:
    """Whether the path is named as an exported model is, and is no folder. It need not exist."""
    return "." in path and export_format(path) in FORMATS and not is_folder(path)


def open_engine(kind: str, session_config: Any, content: bytes) -> Engine:
    if kind == "onnx":
        return OnnxEngine(content, session_config.intra_op_parallelism_threads if session_config else 0)
    import_tensorflow()
    if kind == "tflite":
        from deepspeech_training.backends.tflite.engine import TfliteEngine

        return TfliteEngine(content)
    from deepspeech_training.backends.tensorflow.graph_files import GraphEngine, parse_graph, read_pbmm

    return GraphEngine((read_pbmm if kind == "pbmm" else parse_graph)(content), session_config)


def open_export(path: str) -> "MeasurableExport":
    if not is_export(path):
        if is_file(path):
            refuse_other_kind(read_head(path), path, "an exported model")
        raise UserError(f"{path} is not an exported model, whose name ends in .{', .'.join(FORMATS)}.")
    return MeasurableExport(parse_export(path, partial(open_engine, export_format(path), None)), path)


class MeasurableExport(ExportedModel, MeasurableModel):
    """An exported file, to be tested by the same code as a checkpoint."""

    def run(self, batch: "Batch") -> Tuple[List[np.ndarray], np.ndarray]:
        outputs = self.probabilities(batch.rows)
        losses = [
            ctc_loss(probabilities, labels[:length]) if length >= 0 else math.inf
            for probabilities, labels, length in zip(outputs, batch.labels, batch.label_lengths)
        ]
        return outputs, np.array(losses)


_SMALLEST = 1e-45  # what a float32 softmax rounds to 0 is less than this


def ctc_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The negative log of the summed probability of every path that spells `labels`; infinite if none does.

    An export gives probabilities and holds no loss op, so this is CTC at its plainest.
    """
    if not len(probabilities):
        return math.inf
    # A path moves through blank, label, blank, ..., label, blank, and may skip a blank between unequal labels.
    states = np.full(2 * len(labels) + 1, probabilities.shape[1] - 1)
    states[1::2] = labels
    skip_costs = np.where(states[2:] != states[:-2], 0.0, -np.inf)
    logs = np.log(np.maximum(probabilities, _SMALLEST, dtype=np.float64))
    forward = np.full(len(states), -np.inf)
    forward[0] = 0.0
    for frame in logs:
        arriving = forward.copy()
        arriving[1:] = np.logaddexp(arriving[1:], forward[:-1])
        arriving[2:] = np.logaddexp(arriving[2:], forward[:-2] + skip_costs)
        forward = arriving + frame[states]
    return float(-np.logaddexp.reduce(forward[-2:]))
