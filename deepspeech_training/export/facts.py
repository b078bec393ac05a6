"""What an exported file is, found without running it. Only a .pb or a .pbmm takes TensorFlow."""

import tempfile
from dataclasses import dataclass
from functools import partial
from typing import Iterator, Optional

from deepspeech_training.backends.exports import is_export, open_engine
from deepspeech_training.export.clients import feature_traps
from deepspeech_training.export.wheel import is_wheel, unpack_data
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.exports import GRAPH_VERSION, Metadata, export_format, parse_export


@dataclass(frozen=True)
class ExportFacts:
    """An export's format, its size and shapes, and what it says about itself."""

    kind: str
    file_bytes: int
    metadata: Metadata
    batch_size: Optional[int]  # None for any
    n_steps: Optional[int]  # None for any
    state_width: int  # of each of the two vectors, whatever the network keeps in them
    is_quantised: bool = False
    takes_samples: bool = False

    def stock_client_faults(self, path: str) -> Iterator[str]:
        """Why the stock client for its format cannot run it from this path."""
        if self.metadata.version < GRAPH_VERSION:
            yield f"Its graph version is {self.metadata.version}, and they need {GRAPH_VERSION}. Export it again."
        if self.batch_size not in (None, 1):
            yield f"Its batch size is {self.batch_size}. Export it again with --export_batch_size 1."
        if self.kind == "pb" and ".pbmm" in path:
            yield "They take any path with .pbmm in it for a memory-mapped model. Move or rename the file."
        yield from feature_traps(self.metadata.features)


def _facts(kind: str, content: bytes) -> ExportFacts:
    if kind != "tflite":
        with open_engine(kind, None, content) as engine:
            shapes = engine.batch_size, engine.n_steps, engine.n_hidden
            return ExportFacts(kind, len(content), engine.metadata, *shapes, engine.is_quantised, bool(engine.audio))
    from deepspeech_training.backends.tflite.reading import input_shapes, is_quantised, read_metadata

    metadata = read_metadata(content)
    inputs = input_shapes(content)
    batch_size, n_steps = inputs["input_node"][:2]
    state_width = inputs["previous_state_c"][1]
    return ExportFacts(kind, len(content), metadata, batch_size, n_steps, state_width, is_quantised(content))


def read_export_facts(path: str) -> ExportFacts:
    return parse_export(path, partial(_facts, export_format(path)))


def model_alphabet(path: str) -> Alphabet:
    """Of a wheel, an export or a checkpoint."""
    if is_wheel(path):
        with tempfile.TemporaryDirectory() as folder:
            return model_alphabet(unpack_data(path, folder).model)
    if is_export(path):
        return read_export_facts(path).metadata.alphabet
    from deepspeech_training.checkpoints.load import load_model

    return load_model(path).spec.alphabet
