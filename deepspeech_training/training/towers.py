"""The training graph: a tower on each device over one set of weights, and the session that runs it."""

import contextlib
import math
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.compute import Compute
from deepspeech_training.backends.tensorflow.batch import BatchInputs, StagedInputs, Variables
from deepspeech_training.backends.tensorflow.ops import logits_and_losses
from deepspeech_training.checkpoints.bundle import write_bundle
from deepspeech_training.checkpoints.names import GLOBAL_STEP, LEARNING_RATE
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.network import Geometry
from deepspeech_training.operations import Arrays, Weights
from deepspeech_training.tf_compat import tf
from deepspeech_training.training import optimizer
from deepspeech_training.training.averaging import as_stored, average_of, update_averages
from deepspeech_training.training.data import LoadedStep
from deepspeech_training.training.normalization import Normalization
from deepspeech_training.training.objective import objective_and_losses
from deepspeech_training.training.settings import StepSettings
from deepspeech_training.training.transfers import Exchange, Snapshot

# Saving runs in the caller's thread, so that it need not queue behind a step that an interruption has abandoned.
_IN_THIS_THREAD = tf.RunOptions(inter_op_thread_pool=-1)


class _Tower:
    """One device's copy of the network: from a batch to its losses and their gradients."""

    def __init__(self, weights: Weights, trained: List[str], geometry: Geometry, step: StepSettings, compute: Compute):
        self.inputs = StagedInputs() if compute.stages_input else BatchInputs()
        self.seed = tf.placeholder(tf.int64, [2], "dropout_seed")
        self.clip_weight = tf.placeholder(tf.float32, [], "clip_weight")
        objective, self.losses = objective_and_losses(self.inputs, weights, geometry, step, compute, self.seed)
        # Asking only for these leaves the backward pass through frozen layers out of the step.
        wanted = [weights[name] for name in trained]
        self.gradients = tf.gradients(objective * self.clip_weight, wanted, colocate_gradients_with_ops=True)
        self.fetches = self.losses, self.inputs.advance if isinstance(self.inputs, StagedInputs) else ()

    def feed(self, session: tf.Session, batch: Batch, following: Batch) -> Dict[tf.Tensor, Any]:
        if isinstance(self.inputs, StagedInputs):
            return self.inputs.feed_ahead(session, batch, following)
        return self.inputs.feed(batch)

    def add_validation(self, weights: Weights, geometry: Geometry, compute: Compute) -> None:
        with tf.name_scope("validation"):
            logits, self.plain_losses = logits_and_losses(
                self.inputs, weights, geometry, compute.kernel, threads=compute.kernel_threads, ctc_kernel="compiled"
            )
            self.likeliest_classes = tf.argmax(logits, axis=2)


class Towers:
    """The weights and the optimiser in a session, with a copy of the network (a tower) on each device."""

    def __init__(
        self,
        geometry: Geometry,
        settings: StepSettings,
        compute: Compute,
        normalization: Optional[Normalization] = None,
        validates: bool = True,
        exchanges: bool = False,
        starts_from: Optional[Arrays] = None,
    ) -> None:
        """`starts_from` is what `load` will be given, if that has Adam's state: some moments may need an age."""
        self._settings, self._config = settings, compute.session_config()
        self._averaged = list(geometry.shapes) if settings.average_weights else []
        self._shares_snapshot = not compute.hardware.gpus
        self.count = len(compute.devices)
        self.stages_input = compute.stages_input
        self.scales_loss = compute.precision == "float16"
        frozen = settings.frozen_in(geometry)
        trained = [name for layer in geometry.layers if layer.number not in frozen for name in layer.shapes]
        self._trained = trained
        self._geometry = geometry
        ages = optimizer.moment_ages(starts_from or {}, trained, settings, geometry)
        age_shapes = {name: age.shape for name, age in ages.items()}
        optimizer_shapes = {**optimizer.state_shapes(geometry.shapes), **age_shapes}
        self.graph = tf.Graph()
        with self.graph.as_default(), tf.device(compute.devices[0]):
            average_shapes = {average_of(name): geometry.shapes[name] for name in self._averaged}
            self._variables = Variables({**geometry.shapes, **optimizer_shapes, **average_shapes})
            values = self._variables.read()
            stored = as_stored(values, self._averaged)
            self._towers = []
            for index, device in enumerate(compute.devices):
                with tf.device(device), tf.name_scope(f"tower_{index}"):
                    self._towers.append(_Tower(values, trained, geometry, settings, compute))
                    if validates:
                        self._towers[-1].add_validation(stored, geometry, compute)
            self._loss_scale = tf.placeholder(tf.float32, [], "loss_scale")
            sums = [tf.add_n(list(parts)) for parts in zip(*(tower.gradients for tower in self._towers))]
            gradients = [total / self._loss_scale for total in sums] if self.scales_loss else sums
            self._exchange = Exchange(gradients, [geometry.shapes[name] for name in trained]) if exchanges else None
            gradients = self._exchange.gradients if self._exchange else gradients
            by_name = dict(zip(trained, gradients))
            precision = tf.as_dtype(compute.precision)
            self._optimizer = optimizer.Optimizer(
                self._variables, by_name, settings, normalization, precision, geometry
            )
            self._average_gain = tf.placeholder(tf.float32, [], "average_gain")
            self._update_averages = update_averages(self._variables, self._averaged, self._average_gain)
            self._snapshot = Snapshot(stored)
        self.graph.finalize()

    def __enter__(self) -> "Towers":
        self._session = tf.Session(graph=self.graph, config=self._config)
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def load(self, values: Arrays) -> None:
        """Take the weights, with Adam's state and the average if there. `values` is emptied, to free its memory."""
        complete = optimizer.with_state(values, self._trained, self._averaged, self._settings, self._geometry)
        values.clear()
        # An earlier checkpoint of the run may have ages that this graph has no use for, or lack some that it has.
        for name, variable in self._variables.by_name.items():
            complete.setdefault(name, optimizer.fresh_state(name, tuple(variable.shape.as_list()), self._settings))
        self._variables.assign(self._session, {name: complete[name] for name in self._variables.by_name})

    def compute_gradients(
        self, batches: Sequence[Batch], seed: int, step: int, loss_scale: float, loaded: Optional[LoadedStep] = None
    ) -> Tuple[np.ndarray, float]:
        """Hold the gradient of the mean loss over all these clips, changing no weight. Gives losses and its norm.

        The towers take one batch each, as many times as gradient accumulation needs. With `exchanges`, the gradient is
        this worker's part of the step's, and has no norm before `exchange_gradients`. `loaded` says which part.
        """
        loaded = loaded or LoadedStep(list(batches), 0, sum(len(batch.clips) for batch in batches))
        clip_weight = (loss_scale if self.scales_loss else 1) / loaded.step_clips
        next_on_same_tower = [*batches, *(loaded.following or batches)][self.count :]
        accumulator = self._exchange or self._optimizer
        losses = []
        norm = 0.0
        for first in range(0, len(batches), self.count):
            side_by_side = batches[first : first + self.count]
            feed: Dict[tf.Tensor, Any] = {self._loss_scale: loss_scale}
            for index, (tower, batch) in enumerate(zip(self._towers, side_by_side), first):
                feed.update(tower.feed(self._session, batch, next_on_same_tower[index]))
                feed[tower.seed] = [seed % 2**32 + ((loaded.first_share + index) << 32), step]
                feed[tower.clip_weight] = clip_weight if len(batch.clips) else 0
            accumulate = accumulator.add if first else accumulator.hold
            norm, fetched = self._session.run([accumulate, [tower.fetches for tower in self._towers]], feed)
            losses.append(_of_real_clips([own for own, _ in fetched], side_by_side))
        return np.concatenate(losses), math.nan if self._exchange else float(norm)

    def exchange_gradients(self, add_up: Callable[[np.ndarray], np.ndarray]) -> float:
        """Hold the sum of all the workers' parts in place of this one's. Gives its norm."""
        assert self._exchange
        total = add_up(self._session.run(self._exchange.take)[0])
        return float(self._session.run(self._optimizer.hold, {self._exchange.total: total}))

    def apply_gradients(self, learning_rate: float, norm: float = 0.0) -> None:
        """`norm` is that of the held gradient, for clipping."""
        if self._shares_snapshot:
            self._snapshot.detach()
        if 0 < self._settings.clip_gradient_norm < norm:
            self._session.run(
                self._optimizer.rescale, {self._optimizer.factor: self._settings.clip_gradient_norm / norm}
            )
        self._session.run(self._optimizer.apply, {self._optimizer.learning_rate: learning_rate})

    def update_average(self, gain: float) -> None:
        """Move the average this fraction of the way to the present weights."""
        self._session.run(self._update_averages, {self._average_gain: gain})

    def _validate(self, fetches: Any, batches: Sequence[Batch]) -> Any:
        feeds = (tower.inputs.feed(batch) for tower, batch in zip(self._towers, batches))
        return self._session.run(fetches, {key: value for feed in feeds for key, value in feed.items()})

    def losses(self, batches: Sequence[Batch]) -> np.ndarray:
        """Each clip's loss, in float32, without dropout, and with the averaged weights if there are any."""
        return _of_real_clips(self._validate([tower.plain_losses for tower in self._towers], batches), batches)

    def losses_and_paths(self, batches: Sequence[Batch]) -> Tuple[np.ndarray, List[np.ndarray]]:
        """The same, with the likeliest class of each frame of each clip."""
        fetches = [(tower.plain_losses, tower.likeliest_classes) for tower in self._towers]
        losses, classes = zip(*self._validate(fetches, batches))
        paths = [
            path[:length] for padded, batch in zip(classes, batches) for path, length in zip(padded.T, batch.lengths)
        ]
        return _of_real_clips(losses, batches), paths

    def take_snapshot(self) -> None:
        self._session.run(self._snapshot.take, options=_IN_THIS_THREAD)

    def release_snapshot(self) -> None:
        self._snapshot.arrays = {}

    def write_variables(self, prefix: str, step: int, learning_rate: float, is_last_use: bool = False) -> None:
        """Write the snapshot, which another thread may do while training goes on; without one, the present values."""
        with contextlib.ExitStack() as cleanup:
            if not self._snapshot.arrays:
                self.take_snapshot()
                cleanup.callback(self.release_snapshot)
            arrays = self._snapshot.arrays
            arrays[GLOBAL_STEP] = np.array(step, np.int64)
            arrays[LEARNING_RATE] = np.array(learning_rate, np.float32)
            write_bundle(prefix, arrays, empties=is_last_use)


def _of_real_clips(by_tower: Sequence[np.ndarray], batches: Sequence[Batch]) -> np.ndarray:
    return np.concatenate([losses[: len(batch.clips)] for losses, batch in zip(by_tower, batches)]).astype(np.float64)
