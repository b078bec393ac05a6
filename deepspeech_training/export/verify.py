"""Checking an export: that it does what the checkpoint does on a clip, and that the stock clients can run it."""

from dataclasses import dataclass
from typing import Iterator, Tuple

import numpy as np

from deepspeech_training.backends.exports import open_export
from deepspeech_training.backends.interfaces import client_state_width
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.export.clients import STOCK_CLIENTS, feature_traps
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.export.source import OnnxFile, Source
from deepspeech_training.operations import LstmState
from deepspeech_training.runtime.base.files import join
from deepspeech_training.runtime.exports import ExportedModel, Metadata
from deepspeech_training.runtime.features import FeatureSettings, context_windows
from deepspeech_training.spec import TrainedModel

# On a scale where 1 is no likeness. Rounding stays far below the first; eight bits, below the second.
FLOAT_TOLERANCE = 1e-3
QUANTISED_TOLERANCE = 0.1

_NONE = np.zeros(0)  # A model on an encoder has no windows, and no state.
_FEWEST_FRAMES = 64
_FEATURE_TOLERANCE = 0.01
_CHUNK_ENDS = np.array([0, 0.001, 0.1, 0.35, 0.36, 0.8])  # as shares of the clip


class Mismatch(Exception):
    """The export does not do what the checkpoint does."""


def _within(difference: float, tolerance: float) -> float:
    if not difference <= tolerance:
        raise Mismatch(f"its outputs differ by {difference:.2g}, where {tolerance:g} is allowed")
    return difference


def _voice(sample_count: int, rate: int) -> np.ndarray:
    """Something like speech, since no recording may be at hand: syllables of gliding pitch, between hisses."""
    time = np.arange(sample_count) / rate
    pitch = 130 + 30 * np.sin(2 * np.pi * 1.3 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    formants = np.stack([550 + 250 * np.sin(2 * np.pi * 2.1 * time), 1600 + 600 * np.cos(2 * np.pi * 1.7 * time)])
    vowel = np.zeros(sample_count)
    for harmonic in range(1, 25):
        gain = (1 / (1 + ((harmonic * pitch - formants) / 120) ** 2)).sum(axis=0)
        vowel += gain * np.sin(harmonic * phase)
    loudness = np.maximum(0, np.sin(2 * np.pi * 3 * time) + 0.5)
    hiss = np.random.RandomState(0).standard_normal(sample_count)
    return (0.03 * loudness * vowel + 0.002 * hiss).astype(np.float32)


def run_checkpoint(model: TrainedModel, windows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """The probabilities of the whole clip in one pass, and the second of the two vectors of state after it."""
    # A .onnx is made into other forms without TensorFlow.
    from deepspeech_training.backends.tensorflow.ops import BlockStreamOps
    from deepspeech_training.tf_compat import tf

    geometry = model.spec.geometry
    operands = model.operands
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        weights = {name: tf.placeholder(tf.float32, value.shape) for name, value in operands.items()}
        zeros = tf.zeros([1, client_state_width(geometry)])
        ops = BlockStreamOps(len(windows), tf.constant([len(windows)]))
        rows = tf.constant(windows.reshape(len(windows), -1))
        logits, state = ops.run(geometry, weights, rows, LstmState(zeros, zeros))
        feed = {weights[name]: value for name, value in operands.items()}
        probabilities, last_output = session.run([tf.nn.softmax(logits), state.output[0]], feed)
    return probabilities, last_output


def _run_export(export: ExportedModel, windows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """The same, call by call."""
    state, parts = export.initial_state(), []
    for start in range(0, len(windows), export.stride):
        part, state = export.step(windows[start : start + export.stride], state)
        parts.append(part)
    return np.concatenate(parts), state[1][0]


@dataclass(frozen=True)
class Reference:
    """A clip, and what the source makes of it."""

    source: Source
    metadata: Metadata
    samples: np.ndarray
    windows: np.ndarray
    probabilities: np.ndarray
    last_output: np.ndarray

    @classmethod
    def of(cls, source: Source, n_steps: int) -> "Reference":
        metadata = source.metadata if isinstance(source, OnnxFile) else source.spec.metadata(1, "")
        features = metadata.features
        frames = n_steps * max(2, -(-_FEWEST_FRAMES // n_steps))  # whole calls, so that the state is carried and exact
        samples = _voice(features.window_samples + (frames - 1) * features.step_samples, features.sample_rate)
        if not features.are_mfccs:
            with NativeModel(source) if isinstance(source, TrainedModel) else open_export(source.path) as model:
                return cls(source, metadata, samples, _NONE, model.run_on_audio([samples])[0], _NONE)
        windows = context_windows(features.rows(samples))
        if isinstance(source, TrainedModel):
            return cls(source, metadata, samples, windows, *run_checkpoint(source, windows))
        with open_export(source.path) as export:
            return cls(source, metadata, samples, windows, *_run_export(export, windows))

    def moved(self, probabilities: np.ndarray) -> float:
        """The probability that goes to other classes in an average frame."""
        if len(probabilities) != len(self.probabilities):
            raise Mismatch(f"it gives {len(probabilities)} frames for {len(self.probabilities)}")
        return np.abs(probabilities - self.probabilities).sum(axis=1).mean() / 2

    def compare(self, path: str, tolerance: float) -> float:
        """How far the export is from the checkpoint. Raises Mismatch beyond the tolerance."""
        spec = self.metadata
        with open_export(path) as export:
            if export.alphabet != spec.alphabet or str(export.features) != str(spec.features):
                raise Mismatch("its alphabet or its feature settings differ")
            if not spec.features.are_mfccs:  # In floats too, it is held to the checkpoint's encoder in 8 bits.
                return _within(self.moved(export.run_on_audio([self.samples])[0]), QUANTISED_TOLERANCE)
            features = export.engine.window_features(self.samples[: spec.features.window_samples])
            expected = self.windows[0, spec.features.context]
            if features is not None and not np.allclose(features, expected, 0, _FEATURE_TOLERANCE):
                raise Mismatch("the features that it computes differ")
            probabilities, last_output = _run_export(export, self.windows)
            moved = [self.moved(probabilities)]
            if export.engine.audio:
                chunks = np.split(self.samples, (_CHUNK_ENDS * len(self.samples)).astype(int))
                moved.append(self.moved(export.engine.audio.stream(chunks)))
        # The state tells too, for a model that gives the clip nothing but blanks.
        drift = np.abs(last_output - self.last_output).mean() / max(np.abs(self.last_output).mean(), 1e-6)
        return _within(float(np.max([*moved, drift])), tolerance)


def client_traps(features: FeatureSettings, settings: ExportSettings) -> Iterator[str]:
    formats = set(settings.formats) & set(STOCK_CLIENTS)
    if not formats:
        return
    if settings.batch_size > 1:
        yield (
            f"The stock clients cannot run a model with --export_batch_size {settings.batch_size}. They run one "
            "with 1, or with -1, which takes any batch."
        )
    path = join(settings.directory, settings.file_name)
    if "pb" in formats and ".pbmm" in path:
        yield (
            f"The stock client cannot load {path}.pb, since it takes any path with .pbmm in it for a memory-mapped "
            "model. Use another --export_dir or --export_file_name, or --export_format pbmm."
        )
    yield from feature_traps(features)
