"""Running an exported model: what it says about itself, and how it is fed, whatever its format."""

import hashlib
import json
import logging
import os
import struct
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Callable, Dict, List, Mapping, Optional, Sequence, Tuple, TypeVar

import numpy as np

from .alphabet import Alphabet
from .base.cores import usable_cores
from .base.errors import UserError
from .base.files import open_file, refuse_other_kind
from .encoder import Encoder, EncoderFeatures
from .features import FeatureSettings, context_windows
from .model import AcousticModel, Closable
from .onnx_audio import SAMPLES, AudioSession
from .onnx_session import open_session

log = logging.getLogger(__name__)

RECORD = ".exported.json"  # beside exports: the SHA-256 of each
USUAL_STEPS = 16  # the frames in a call
GRAPH_VERSION = 6  # the 0.7 to 0.9 clients refuse less
_BEAM_WIDTH_BEFORE_0_7 = 500  # those exports store none

_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Metadata:
    """What every export says about itself, so that it runs with nothing beside it."""

    alphabet: Alphabet
    features: FeatureSettings
    beam_width: int
    language: str = ""
    version: int = GRAPH_VERSION
    heard_narrow_band: Optional[bool] = None  # in training; None if that is not known

    @property
    def numbers(self) -> Dict[str, int]:
        """Under their names in a graph, less the prefix `metadata_`."""
        heard = {} if self.heard_narrow_band is None else {"heard_narrow_band": int(self.heard_narrow_band)}
        return {
            "version": self.version,
            "sample_rate": self.features.sample_rate,
            "feature_win_len": self.features.window_ms,
            "feature_win_step": self.features.step_ms,
            "beam_width": self.beam_width,
            **heard,
        }

    @property
    def strings(self) -> Dict[str, bytes]:
        language = {"language": self.language.encode("utf-8", "surrogateescape")} if self.language else {}
        return {"alphabet": self.alphabet.serialize(), **language}

    @classmethod
    def from_numbers(cls, numbers: Mapping[str, int], upper_mel_hz: float, alphabet: Alphabet) -> "Metadata":
        rate, window_ms, step_ms = (numbers[name] for name in ("sample_rate", "feature_win_len", "feature_win_step"))
        features = FeatureSettings(rate, window_ms, step_ms, upper_mel_hz)
        beam_width = numbers.get("beam_width", _BEAM_WIDTH_BEFORE_0_7)
        heard = bool(numbers["heard_narrow_band"]) if "heard_narrow_band" in numbers else None
        return cls(alphabet, features, beam_width, version=numbers.get("version", 0), heard_narrow_band=heard)


def stored_metadata(properties: Mapping[str, Any]) -> Metadata:
    """From the properties of a .onnx."""
    alphabet = Alphabet(properties["alphabet"], properties["bytes_mode"])
    metadata = Metadata.from_numbers(properties, properties["upper_mel_hz"], alphabet)
    return replace(metadata, language=properties.get("language", ""))


def parse_binary_alphabet(content: bytes) -> Alphabet:
    """The inverse of `Alphabet.serialize`. DeepSpeech writes the entries in any order."""
    (count,) = struct.unpack_from("<H", content)
    entries, position = {}, 2
    for _ in range(count):
        index, length = struct.unpack_from("<HH", content, position)
        position += 4 + length
        entries[index] = content[position - length : position]
    labels = [entries[index] for index in range(count)]
    if labels == [bytes([byte]) for byte in range(1, 256)]:
        return Alphabet.utf8_bytes()
    return Alphabet(tuple(label.decode("utf-8") for label in labels))


ClientState = Tuple[np.ndarray, np.ndarray]  # the LSTM's cell and output

STATE_INPUTS = ("previous_state_c", "previous_state_h")
STATE_OUTPUTS = ("new_state_c", "new_state_h")
NETWORK_INPUTS = ("input_node", *STATE_INPUTS)
NETWORK_OUTPUTS = ("logits", *STATE_OUTPUTS)  # the "logits" are probabilities, as in DeepSpeech


class Engine(Closable):
    """An export, open in the library that runs its format."""

    metadata: Metadata
    batch_size: Optional[int]  # None for any
    n_steps: Optional[int]  # None for any
    n_hidden: int  # the width of each half of the state
    audio: Optional[AudioSession] = None  # for a file that takes samples
    is_quantised = False  # Only a .onnx says so.

    @abstractmethod
    def call(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        """[batch, steps, 19, 26] and a [batch, H] state to [steps, batch, classes] and the next state."""

    def window_features(self, samples: np.ndarray) -> Optional[np.ndarray]:
        """The 26 features that a stock client gets for one window, or None if the format leaves them to the caller."""
        return None


class ExportedModel(AcousticModel):
    """An export as a recogniser uses it."""

    def __init__(self, engine: Engine, name: str) -> None:
        metadata = engine.metadata
        description = f"{name}, {metadata.alphabet.description}; {metadata.features}"
        super().__init__(metadata.alphabet, metadata.features, metadata.heard_narrow_band, description)
        self.engine = engine
        self.beam_width = metadata.beam_width  # the one that clients decode with
        self.stride = engine.n_steps or USUAL_STEPS
        self._least_stride = engine.n_steps  # or None until it is asked for

    @property
    def least_stride(self) -> int:
        if not self._least_stride:
            self._least_stride = self._find_stride()
        return self._least_stride

    def _warm_up_network(self) -> None:
        self.step(np.zeros((self.least_stride, *self.features.context_shape), np.float32), self.initial_state())

    def _find_stride(self) -> int:
        """A file does not say that its network skips windows. The first after window 0 to have an effect shows it."""
        noise = np.random.RandomState(0).normal(size=(USUAL_STEPS, *self.features.context_shape)).astype(np.float32)

        def outcome(windows: np.ndarray) -> bytes:
            probabilities, (cell, output) = self.step(windows, self.initial_state())
            return probabilities.tobytes() + cell.tobytes() + output.tobytes()

        for stride in range(1, USUAL_STEPS):
            if outcome(noise[: stride + 1]) != outcome(np.concatenate([noise[:stride], noise[:1]])):
                return stride
        return USUAL_STEPS

    def probabilities(self, clips: Sequence[np.ndarray]) -> List[np.ndarray]:
        if not self.features.are_mfccs:  # An encoder's file holds the head too.
            return list(clips)
        return [self.step(context_windows(clip), self.initial_state())[0] for clip in clips]

    def initial_state(self) -> ClientState:
        zeros = np.zeros((self.engine.batch_size or 1, self.engine.n_hidden), np.float32)
        return zeros, zeros

    def step(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        """The state is exact only after a whole multiple of the engine's `n_steps`."""
        steps = self.engine.n_steps or max(len(windows), 1)
        if len(windows) == steps and len(state[0]) == 1:  # as in nearly every step of a stream
            outputs, state = self.engine.call(np.ascontiguousarray(windows, np.float32)[None], state)
            return outputs[:, 0], state
        probabilities = np.empty((len(windows), self.alphabet.size + 1), np.float32)
        for start in range(0, len(windows), steps):
            part = windows[start : start + steps]
            batch = np.zeros((len(state[0]), steps, *part.shape[1:]), np.float32)
            batch[:, : len(part)] = part
            outputs, state = self.engine.call(batch, state)
            probabilities[start : start + steps] = outputs[: len(part), 0]
        return probabilities, state

    def close(self) -> None:
        self.engine.close()


def export_format(path: str) -> str:
    return path.rpartition(".")[2].lower()


def parse_export(path: str, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    """Whatever `parse` finds wrong with the file's content becomes a UserError."""
    try:
        with open_file(path) as file:
            content = file.read()
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror or 'there is no such file'}.") from None
    refuse_other_kind(content, path, "an exported model")
    warn_if_changed(path, content)
    try:
        return parse(content)
    except (ValueError, LookupError, TypeError, RuntimeError, struct.error) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip().split("\n")[0][:200]
        raise UserError(
            f"{path} is not a whole .{export_format(path)} model of DeepSpeech 0.6 or later ({reason}).\n"
            "If it was cut short or renamed, copy it again; otherwise export it again from its checkpoint."
        ) from error


def warn_if_changed(path: str, content: bytes) -> None:
    """Compare an export with what the record beside it says, if there is one. Damaged weights often still run."""
    folder, name = os.path.split(path)
    record = os.path.join(folder, RECORD)
    try:
        with open_file(record) as file:
            recorded = dict(json.loads(file.read() or "{}")).get(name)
    except FileNotFoundError:
        return
    except (OSError, ValueError, TypeError):
        log.warning("%s cannot be read, so %s is not checked against it.", record, name)
        return
    if recorded and recorded != hashlib.sha256(content).hexdigest():
        log.warning(
            "%s has changed since it was exported: its SHA-256 is not the one in %s. Unless you replaced it, it is "
            "damaged and its results may be wrong. Copy it again, or export it again from its checkpoint.",
            path,
            RECORD,
        )


_BYTES_WORTH_THREADS = 16 << 20  # A smaller network is done before a second thread has woken.


class OnnxEngine(Engine):
    """A .onnx, in ONNX Runtime. With `threads` 0, a small network gets one and a large one every core."""

    def __init__(self, content: bytes, threads: int = 0) -> None:
        self._session = open_session(content, threads or (usable_cores() if len(content) > _BYTES_WORTH_THREADS else 1))
        shapes = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        stored = {name: json.loads(text) for name, text in self._session.get_modelmeta().custom_metadata_map.items()}
        self.metadata = stored_metadata(stored)
        self.is_quantised = stored.get("quantised", False)
        if "encoder" in stored:
            features = replace(EncoderFeatures.from_stored(stored["encoder"]), encoder=Encoder(session=self._session))
            self.metadata = replace(self.metadata, features=features)
            self.batch_size, self.n_steps, self.n_hidden = 1, 1, 0
            return
        if SAMPLES in shapes:
            self.batch_size, self.n_steps, self.n_hidden = 1, None, stored["state_width"]
            self.audio = AudioSession(self._session, stored["stride"], self.n_hidden)
            return
        self.batch_size, self.n_steps = (size if isinstance(size, int) else None for size in shapes["input_node"][:2])
        self.n_hidden = shapes["previous_state_c"][1]

    def window_features(self, samples: np.ndarray) -> Optional[np.ndarray]:
        return self.audio.window_features(samples) if self.audio else None

    def call(self, windows: np.ndarray, state: ClientState) -> Tuple[np.ndarray, ClientState]:
        if self.audio:
            return self.audio.call(windows, state)
        feed = dict(zip(NETWORK_INPUTS, (windows, *state)))
        probabilities, cell, output = self._session.run(list(NETWORK_OUTPUTS), feed)
        return probabilities, (cell, output)

    def close(self) -> None:
        self._session = self.audio = None
