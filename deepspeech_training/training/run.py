"""One training run: everything is found and checked on opening it, and only then is a graph built."""

import contextlib
import logging
from dataclasses import replace
from typing import Iterator, Optional

from deepspeech_training.backends.compute import Compute, announce_kernel
from deepspeech_training.backends.tensorflow.failures import explaining_device_errors
from deepspeech_training.checkpoints.catalog import folder_for_saving
from deepspeech_training.checkpoints.sidecar import RunState, Sidecar, parse_sidecar
from deepspeech_training.checkpoints.store import NoStore, RunStore, locked
from deepspeech_training.cluster.ring import Ring, open_ring
from deepspeech_training.cluster.team import ALONE, Team
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.network import Linear
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.spec import ModelRequest, ModelSpec
from deepspeech_training.training import best, sizing
from deepspeech_training.training.data import TrainingData, open_data
from deepspeech_training.training.history import History
from deepspeech_training.training.layer_trial import best_layers
from deepspeech_training.training.loop import Loop
from deepspeech_training.training.narrow_band import noting_narrow_band
from deepspeech_training.training.native_towers import AnyTowers, NativeTowers
from deepspeech_training.training.normalization import Normalization, sample_windows
from deepspeech_training.training.schedule import is_finished
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.start import Start, find_start, refuse_missing_source, with_training_speech
from deepspeech_training.training.towers import Towers

log = logging.getLogger(__name__)


class TrainingRun:
    """A run whose starting point is loaded and whose data is checked."""

    def __init__(
        self, settings: TrainSettings, folder: Folder, start: Start, data: TrainingData, team: Optional[Team] = None
    ) -> None:
        self._settings, self._start, self._team, self._workers = settings, start, team, team or ALONE
        self.folder, self.data = folder, data
        share_left = 1 - (start.state.epoch - start.state.first_epoch) / max(settings.schedule.epochs, 1)
        self.spec = noting_narrow_band(start.spec, data.train, settings.data.loader.augment, share_left)

    def train(self, compute: Compute, history: Optional[History] = None) -> RunState:
        self._history = history or History()
        state = self._train(compute)
        if state.before:
            log.info("%s", "\n".join(best.before_and_after(state)))
        if best.lack_of_gain(state):
            log.warning("%s", best.lack_of_gain(state))
        return state

    def _train(self, compute: Compute) -> RunState:
        settings, state, workers = self._settings, self._start.state, self._workers
        workers.agree({**compute.facts, **self.data.facts})
        store: RunStore = NoStore(self.spec)
        if workers.is_chief:
            store = RunStore(self.folder, self.spec, state.run_id, settings.checkpoints.max_to_keep, self._start.latest)
        if workers.from_chief(is_finished(state, settings.schedule) and not store.is_empty):
            why = "it stopped early" if state.stopped_early else f"its {settings.schedule.epochs} epochs are done"
            store.write_encoder()
            log.info("There is nothing left to train: %s.", why, extra=HEADLINE)
            if state.train_clips != self.data.train.clips.fingerprint:
                log.warning("The run was trained on other clips than these. To train on these, give --noresume.")
            return state
        announce_kernel(compute.kernel, self.spec.geometry)
        if workers.is_chief:
            store.check_free_space(keeps_best=bool(self.data.dev), averages=bool(settings.step.average_weights))
            store.write_companions(settings.flag_lines)
            store.write_encoder()
        for planned in self.data.all_sets:
            planned.loader.encode_ahead(settings.show_progress)
        if not self._team:
            return self._run_loop(compute, store, None)
        with open_ring(self._team) as ring:
            return self._run_loop(compute, store, ring)

    def _run_loop(self, compute: Compute, store: RunStore, ring: Optional[Ring]) -> RunState:
        settings, variables, normalization = self._settings, self._start.variables, self._normalization(ring)
        if normalization and self._start.is_fresh and self._workers.is_chief:
            variables.update(normalization.folded(variables))
        if ring:
            variables.update(ring.broadcast(variables))
        validates = bool(self.data.dev or self.data.metrics)
        towers: AnyTowers
        if NativeTowers.suits(self.spec.geometry, compute) and not normalization:
            towers = NativeTowers(self.spec.geometry, settings.step, compute)
        else:
            towers = Towers(self.spec.geometry, settings.step, compute, normalization, validates, bool(ring), variables)
        with explaining_device_errors(), towers:
            towers.load(dict(variables))  # The loop needs them again after any baseline, and then frees them.
            return Loop(settings, self.data, towers, store, self._start, ring).run(self._history)

    def _normalization(self, ring: Optional[Ring]) -> Optional[Normalization]:
        if not self._settings.step.normalize_features:
            return None
        if not (self.spec.features.are_mfccs and isinstance(self.spec.geometry.layers[0], Linear)):
            log.info("Features are not normalised: that is for a network whose first layer is a dense one on MFCCs.")
            return None
        if 1 in self._settings.step.frozen_layers and not self._start.is_fresh:
            log.log(
                self._settings.level_for("normalize_features"),
                "--normalize_features has no effect while layer 1 is frozen.",
            )
            return None
        sample = {"windows": sample_windows(self.data.train.clips, self.spec)} if self._workers.is_chief else {}
        return Normalization((ring.broadcast(sample) if ring else sample)["windows"])


def _chiefs_start(team: Team, start: Optional[Start]) -> Start:
    """The other workers' has no variables yet: those follow over the ring."""
    text, is_fresh = team.from_chief(start and (Sidecar(0, start.spec, start.state).to_json().decode(), start.is_fresh))
    sidecar = parse_sidecar(text.encode(), "The chief's description of the run")
    return start or Start(sidecar.spec, {}, sidecar.state, is_fresh=is_fresh)


@contextlib.contextmanager
def open_run(settings: TrainSettings, request: ModelRequest, team: Optional[Team] = None) -> Iterator[TrainingRun]:
    """Lock the save folder, load the starting point and check the data. Only a team's chief touches the folder."""
    folder, start = Folder(folder_for_saving(settings.checkpoints.save_dir)), None
    data: Optional[TrainingData] = None
    with contextlib.ExitStack() as stack:

        def data_for(spec: ModelSpec) -> TrainingData:
            """Opened once. It does not depend on the model's width."""
            nonlocal data
            data = data or stack.enter_context(open_data(spec, settings.data_for(spec.features)))
            return data

        def fitted(spec: ModelSpec) -> ModelSpec:
            """A fresh model gets any encoder, and the width that suits the data."""
            if request.pretrained:
                layers = request.layers or request.pretrained.usual_layers
                layers = layers or best_layers(request.pretrained, spec, settings)
                spec = spec.on_encoder(request.pretrained.features(layers))
            if not settings.size_from_data or request.n_hidden is not None:
                return spec
            width = sizing.width_for(data_for(spec).hours, spec.geometry.network)
            return replace(spec, geometry=replace(spec.geometry, n_hidden=width))

        if team and not team.is_chief:
            settings = replace(settings, summary_dir="")
        else:
            refuse_missing_source(settings.checkpoints)
            log.info("Checkpoint folder: %s", folder.path)
            stack.enter_context(locked(folder))
            start = find_start(folder, settings, request, fitted)
            if team and not start.spec.features.are_mfccs:
                raise UserError("A model on an encoder trains on one machine, and TF_CONFIG lists several. Unset it.")
        start = _chiefs_start(team, start) if team else start
        assert start
        if request.pretrained and not start.is_fresh and isinstance(start.spec.features, EncoderFeatures):
            features = request.pretrained.on_best_device(start.spec.features)
            start = replace(start, spec=replace(start.spec, features=features))
        log.info("Model: %s", start.spec, extra=HEADLINE)
        settings = settings.for_network(start.spec.geometry)
        if settings.step.recurrent_dropout and not Outline(start.spec.geometry).lstms:
            log.log(
                settings.level_for("recurrent_dropout"),
                "--recurrent_dropout has no effect on a network without an LSTM.",
            )
        data = data_for(start.spec)
        if settings.size_from_data:
            settings = sizing.sized(settings, start.spec.geometry, data.hours, data.epoch_hours)
            data = data.with_batch_seconds(settings.data.plan.batch_seconds)
        yield TrainingRun(settings, folder, with_training_speech(start, data.train.clips), data, team)
