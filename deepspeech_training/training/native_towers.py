"""Training on a CPU's cores without TensorFlow's graph, for a network that has no LSTM.

The operations of a small network are too short to divide among cores, so a step is divided by clips instead. It has
three phases, each a list of tasks for a pool of threads:

1. For each shard of the batch: the forward pass, the loss and the backward pass, into the shard's own gradient.
2. For each layer: the sum of the shards' gradients.
3. For each layer: the update, and the packing of its new matrices.

The shards depend on the batch alone and are added in order, so no result depends on the number of cores.
"""

import hashlib
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple, Union

import numpy as np

from deepspeech_training.backends.compute import Compute
from deepspeech_training.backends.native import ctc, updates
from deepspeech_training.backends.native.dense import PackedMatrix
from deepspeech_training.backends.native.packing import Packing
from deepspeech_training.backends.native.product import HAS_BFLOAT16_PRODUCTS
from deepspeech_training.backends.native.tape import Arena, Rows, Tape, Weight
from deepspeech_training.backends.native.vectors import LANES, aligned
from deepspeech_training.checkpoints.bundle import write_bundle
from deepspeech_training.checkpoints.names import BETA_POWERS, GLOBAL_STEP, LEARNING_RATE, adam_age, adam_slots
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import HEAD, Geometry, Layer
from deepspeech_training.operations import Arrays
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.training import optimizer
from deepspeech_training.training.averaging import as_stored, average_of
from deepspeech_training.training.data import LoadedStep
from deepspeech_training.training.settings import StepSettings
from deepspeech_training.training.towers import Towers

_ROWS_IN_A_SHARD = 250  # fewer would not repay clearing and adding up a whole gradient
_MOST_SHARDS = 16
# A fresh head can settle on a false alignment and learn its clips by heart, so it has a flat start: an even alignment,
# which gives way to its own over these steps.
FLAT_START_STEPS = 60
_POLYNOMIALS = np.array(optimizer.POLYNOMIALS)


def _shards(batch: Batch, stride: int) -> List[np.ndarray]:
    """The batch's clips by number, in groups of about equal size. A batch's clips are of about one length."""
    pairs = round(batch.lengths.sum() / stride / _ROWS_IN_A_SHARD / 2)  # an odd shard would leave one of two cores idle
    count = min(2 * pairs or 1, _MOST_SHARDS, len(batch.lengths))
    return np.array_split(np.arange(len(batch.lengths)), count) if count else []


def _dropout_key(*position: int) -> int:
    return int.from_bytes(hashlib.sha256(repr(position).encode()).digest()[:7], "little")


class _Operands:
    """The weights as the layers compute with them, and the places of their gradients in one vector."""

    def __init__(self, geometry: Geometry, weights: Arrays, dtype: Any) -> None:
        self.dtype = dtype
        self.values: Dict[str, Any] = {}
        self.spans: Dict[int, Tuple[int, int]] = {}  # by layer number
        self.size = 0
        self._shapes = {name: value.shape for name, value in geometry.operands(weights).items() if name in weights}
        self._places: Dict[str, Tuple[int, Tuple[int, ...]]] = {}
        taps = Outline(geometry).taps
        for layer in geometry.layers:
            start = self.size
            for name in layer.shapes:
                shape = self._shapes[name]
                if len(shape) == 2 and name not in taps:
                    self.values[name] = PackedMatrix(shape, dtype)
                    shape = self.values[name].padded_shape
                else:
                    self.values[name] = np.empty(shape, np.float32)
                self._places[name] = self.size, shape
                self.size += math.ceil(np.prod(shape) / LANES) * LANES
            self.spans[layer.number] = start, self.size
            self.set(layer, weights)

    def set(self, layer: Layer, weights: Arrays) -> None:
        own = {name: weights[name] for name in layer.shapes}
        for name, value in {**own, **layer.operands(own, np.reshape)}.items():
            if isinstance(self.values[name], PackedMatrix):
                self.values[name].set(value)
            else:
                self.values[name][...] = value

    def _gradient(self, vector: np.ndarray, name: str) -> np.ndarray:
        start, shape = self._places[name]
        return np.ndarray(shape, np.float32, vector.data, start * vector.itemsize)

    def with_gradients_in(self, vector: np.ndarray) -> Dict[str, Weight]:
        return {name: Weight(value, self._gradient(vector, name)) for name, value in self.values.items()}

    def stored_gradients(self, layer: Layer, vector: np.ndarray) -> Arrays:
        """Copies, in the shapes of the layer's weights."""
        unpadded = {name: self._gradient(vector, name)[tuple(map(slice, self._shapes[name]))] for name in layer.shapes}
        return {name: np.array(gradient, order="C") for name, gradient in layer.gradients(unpadded).items()}


class NativeTowers:
    """What `Towers` does, on NumPy's arrays and compiled code. A test holds the two to the same results."""

    stages_input = False
    scales_loss = False

    def __init__(self, geometry: Geometry, settings: StepSettings, compute: Compute) -> None:
        self.count = len(compute.devices)
        self._geometry = geometry
        self._stride = geometry.stride
        self._settings = settings
        self._dtype = np.uint16 if compute.precision == "bfloat16" and HAS_BFLOAT16_PRODUCTS else np.float32
        self._dropout_rates = settings.dropout_in(geometry)
        frozen = settings.frozen_in(geometry)
        trained = (layer for layer in geometry.layers if layer.number not in frozen)
        # The largest go first, so that no core is left with one at the end.
        self._trained = sorted(trained, key=lambda layer: -sum(map(np.prod, layer.shapes.values())))
        self._muon_weights = optimizer.muon_weights(geometry, settings)
        self._averaged = list(geometry.shapes) if settings.average_weights else []
        self._pool = ThreadPoolExecutor(compute.settings.intra_op_threads or usable_cores(), "step")
        self._of_thread = threading.local()
        self._variables: Arrays = {}
        self._held: Arrays = {}
        self._snapshot: Arrays = {}
        self._validated: Optional[_Operands] = None

    @staticmethod
    def suits(geometry: Geometry, compute: Compute) -> bool:
        is_on_cpu = compute.kernel == "cpu" and not compute.hardware.gpus
        # A head is small, and leaves any card to its encoder.
        return geometry.network == HEAD or (is_on_cpu and not Outline(geometry).lstms)

    def __enter__(self) -> "NativeTowers":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(wait=False)

    def load(self, values: Arrays) -> None:
        """Take the weights, with Adam's state and the average if there. `values` is emptied, to free its memory."""
        trained = [name for layer in self._trained for name in layer.shapes]
        complete = optimizer.with_state(values, trained, self._averaged, self._settings, self._geometry)
        self._variables = {name: np.array(value, np.float32, order="C") for name, value in complete.items()}
        values.clear()
        self._operands = _Operands(self._geometry, self._variables, self._dtype)
        self._by_shard = aligned((_MOST_SHARDS, self._operands.size))  # rows that are never used take no memory
        self._weights_by_shard = [self._operands.with_gradients_in(vector) for vector in self._by_shard]
        self._sums = aligned((self._operands.size,))
        self._validated = None

    def _arena(self) -> Arena:
        """This thread's, emptied."""
        arena: Arena = self._of_thread.__dict__.setdefault("arena", Arena())
        arena.used = 0
        return arena

    def _forward(self, packing: Packing, tape: Tape, weights: Dict[str, Weight]) -> Rows:
        rows: Rows = self._geometry.forward(tape, weights, Rows(packing.windows(), is_constant=True), {})[0]
        return rows

    def _packing(self, batch: Batch, clips: np.ndarray) -> Packing:
        return Packing([batch.features[clip, : batch.lengths[clip]] for clip in clips], self._stride)

    def _shard_losses(
        self, batch: Batch, clip_weight: float, step: int, shard: int, clips: np.ndarray, key: int
    ) -> np.ndarray:
        """It leaves the gradient in the shard's row."""
        packing = self._packing(batch, clips)
        tape = Tape(packing.sizes, self._dtype, self._dropout_rates, key, self._arena())
        rows = self._forward(packing, tape, self._weights_by_shard[shard])
        logits, lengths = packing.pad(rows.values), batch.lengths[clips]
        labels = batch.labels[clips], batch.label_lengths[clips]
        losses, gradient = ctc.losses_and_gradient(logits, lengths, *labels, 1)
        if self._geometry.network == HEAD and step < FLAT_START_STEPS:
            gradient = ctc.annealed_gradient(logits, lengths, *labels, trust=step / FLAT_START_STEPS)
        if self._settings.confidence_penalty:
            ctc.add_confidence_penalty(logits, lengths, self._settings.confidence_penalty, gradient)
        rows.gradient = packing.pack(gradient) * np.float32(clip_weight)
        self._by_shard[shard].view(np.uint8).fill(0)
        tape.backward()
        return losses

    def _hold(self, shards: int, adds: bool, layer: Layer) -> float:
        """Gives the sum of the squares of what it holds."""
        updates.add_up(self._by_shard[:shards], *self._operands.spans[layer.number], self._sums)
        for name, gradient in self._operands.stored_gradients(layer, self._sums).items():
            self._held[name] = self._held[name] + gradient if adds else gradient
        return self._held_squares(layer)

    def _held_squares(self, layer: Layer) -> float:
        return sum(updates.squares(np.atleast_2d(self._held[name])) for name in layer.shapes)

    def compute_gradients(
        self, batches: Sequence[Batch], seed: int, step: int, loss_scale: float, loaded: Optional[LoadedStep] = None
    ) -> Tuple[np.ndarray, float]:
        """Hold the gradient of the mean loss over all these clips, changing no weight. Gives losses and its norm."""
        loaded = loaded or LoadedStep(list(batches), 0, sum(len(batch.clips) for batch in batches))
        losses = [np.zeros(0)]
        squares = 0.0
        for index, batch in enumerate(batches):
            shards = _shards(batch, self._stride)
            numbers = range(len(shards))
            keys = [_dropout_key(seed, step, loaded.first_share + index, shard) for shard in numbers]
            shard_losses = partial(self._shard_losses, batch, 1 / loaded.step_clips, step)
            losses += self._pool.map(shard_losses, numbers, shards, keys)
            squares = sum(self._pool.map(partial(self._hold, len(shards), index > 0), self._trained))
        return np.concatenate(losses), math.sqrt(squares)

    def exchange_gradients(self, add_up: Callable[[np.ndarray], np.ndarray]) -> float:
        """Hold the sum of all the workers' parts in place of this one's. Gives its norm."""
        # In the order of `Towers`, since another worker may have a GPU.
        parts = [self._held[name] for layer in self._geometry.layers if layer in self._trained for name in layer.shapes]
        total = add_up(np.concatenate([part.ravel() for part in parts]))
        for part, piece in zip(parts, np.split(total, np.cumsum([part.size for part in parts]))):
            part[...] = piece.reshape(part.shape)
        return math.sqrt(sum(map(self._held_squares, self._trained)))

    def apply_gradients(self, learning_rate: float, norm: float = 0.0) -> None:
        """`norm` is that of the held gradient, for clipping."""
        limit = self._settings.clip_gradient_norm
        factor = limit / norm if 0 < limit < norm else 1.0
        list(self._pool.map(partial(self._update_layer, float(learning_rate), factor), self._trained))
        for name, beta in zip(BETA_POWERS, (self._settings.beta1, self._settings.beta2)):
            self._variables[name] *= np.float32(beta)
        self._validated = None

    def _update_layer(self, rate: float, factor: float, layer: Layer) -> None:
        for name in layer.shapes:
            self._update(name, rate, factor)
            if adam_age(name) in self._variables:
                self._variables[adam_age(name)] += 1
        self._operands.set(layer, self._variables)

    def _update(self, name: str, rate: float, factor: float) -> None:
        settings, variables = self._settings, self._variables
        gradient = np.atleast_2d(self._held[name])
        first, second, weights = (np.atleast_2d(variables[each]) for each in (*adam_slots(name), name))
        kept = 1 - rate * settings.weight_decay if variables[name].ndim == 2 else 1.0
        if name in self._muon_weights:
            size = rate * optimizer.muon_step_size(gradient.shape)
            numbers = factor, optimizer.MOMENTUM, float(settings.beta2), _POLYNOMIALS, size, kept
            updates.muon_step(gradient, numbers, (first, second, weights), self._dtype, self._arena())
            return
        betas = float(settings.beta1), float(settings.beta2)
        powers: List[Any] = [float(variables[power]) for power in BETA_POWERS]
        if adam_age(name) in variables:
            powers = [np.maximum(power, beta ** (variables[adam_age(name)] + 1)) for power, beta in zip(powers, betas)]
        rates = np.full(gradient.shape[1], rate * (1 - powers[1]) ** 0.5 / (1 - powers[0]), np.float32)
        updates.adam_step(gradient, factor, *betas, float(settings.epsilon), rates, kept, first, second, weights)

    def update_average(self, gain: float) -> None:
        """Move the average this fraction of the way to the present weights."""
        for name in self._averaged:
            mean = self._variables[average_of(name)]
            mean += (self._variables[name] - mean) * np.float32(gain)
        self._validated = None

    def _stored(self) -> Arrays:
        return as_stored(self._variables, self._averaged)

    def _validate_shard(self, operands: _Operands, batch: Batch, clips: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        packing = self._packing(batch, clips)
        tape = Tape(packing.sizes, np.float32, dict.fromkeys(self._dropout_rates, 0.0), 0, self._arena())
        logits = packing.pad(self._forward(packing, tape, operands.with_gradients_in(self._sums)).values)
        losses = ctc.losses_alone(logits, batch.lengths[clips], batch.labels[clips], batch.label_lengths[clips], 1)
        return losses, logits.argmax(axis=2).T

    def losses(self, batches: Sequence[Batch]) -> np.ndarray:
        """Each clip's loss, in float32, without dropout, and with the averaged weights if there are any."""
        return self.losses_and_paths(batches)[0]

    def losses_and_paths(self, batches: Sequence[Batch]) -> Tuple[np.ndarray, List[np.ndarray]]:
        """The same, with the likeliest class of each frame of each clip."""
        self._validated = self._validated or _Operands(self._geometry, self._stored(), np.float32)
        losses, paths = [np.zeros(0)], []
        for batch in batches:
            shards = _shards(batch, self._stride)
            results = self._pool.map(partial(self._validate_shard, self._validated, batch), shards)
            for clips, (own_losses, classes) in zip(shards, results):
                losses.append(own_losses)
                paths += [path[:length] for path, length in zip(classes, batch.lengths[clips])]
        return np.concatenate(losses), paths

    def take_snapshot(self) -> None:
        self._snapshot = {name: value.copy() for name, value in self._stored().items()}

    def release_snapshot(self) -> None:
        self._snapshot = {}

    def write_variables(self, prefix: str, step: int, learning_rate: float, is_last_use: bool = False) -> None:
        """Write the snapshot, which another thread may do while training goes on; without one, the present values."""
        counters: Arrays = {GLOBAL_STEP: np.array(step, np.int64), LEARNING_RATE: np.array(learning_rate, np.float32)}
        write_bundle(prefix, {**(self._snapshot or self._stored()), **counters})


AnyTowers = Union[Towers, NativeTowers]
