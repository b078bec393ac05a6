"""One training run: everything is found and checked on opening it, and only then is a graph built."""

import contextlib
import logging
from typing import Iterator, Optional

from deepspeech_training.checkpoints.folder import Folder
from deepspeech_training.checkpoints.location import folder_for_saving
from deepspeech_training.checkpoints.request import ModelRequest
from deepspeech_training.checkpoints.run_state import RunState
from deepspeech_training.checkpoints.store import RunStore, locked
from deepspeech_training.model.compute import Compute
from deepspeech_training.model.failures import explaining_device_errors
from deepspeech_training.training.data import TrainingData, open_data
from deepspeech_training.training.loop import Loop
from deepspeech_training.training.normalization import Normalization, sample_windows
from deepspeech_training.training.schedule import is_finished
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.start import Start, find_start
from deepspeech_training.training.towers import Towers

log = logging.getLogger(__name__)


class TrainingRun:
    def __init__(self, settings: TrainSettings, folder: Folder, start: Start, data: TrainingData) -> None:
        self._settings, self._start = settings, start
        self.folder, self.spec, self.data = folder, start.spec, data

    def train(self, compute: Compute) -> RunState:
        settings, state = self._settings, self._start.state
        store = RunStore(self.folder, self.spec, state.run_id, settings.checkpoints.max_to_keep, self._start.latest)
        if is_finished(state, settings.schedule) and not store.is_empty:
            why = "it stopped early" if state.stopped_early else f"its {settings.schedule.epochs} epochs are done"
            log.info("There is nothing left to train: %s.", why)
            if state.train_clips != self.data.train.clips.fingerprint:
                log.warning("The run was trained on other clips than these. To train on these, leave out --resume.")
            return state
        store.check_free_space(keeps_best=bool(self.data.dev), averages=bool(settings.step.average_weights))
        store.write_companions(settings.flag_lines)
        normalization = self._normalization()
        if normalization and self._start.is_fresh:
            self._start.variables.update(normalization.folded(self._start.variables))
        validates = bool(self.data.dev or self.data.metrics)
        towers = Towers(self.spec.geometry, settings.step, compute, normalization, validates)
        with explaining_device_errors(), towers:
            towers.load(self._start.variables)
            return Loop(settings, self.data, towers, store, state).run()

    def _normalization(self) -> Optional[Normalization]:
        if not self._settings.step.normalize_features:
            return None
        if 1 in self._settings.step.frozen_layers and not self._start.is_fresh:
            log.warning("--normalize_features has no effect while layer 1 is frozen.")
            return None
        return Normalization(sample_windows(self.data.train.clips, self.spec))


@contextlib.contextmanager
def open_run(settings: TrainSettings, request: ModelRequest) -> Iterator[TrainingRun]:
    """Lock the save folder, load the starting point and check the data."""
    folder = Folder(folder_for_saving(settings.checkpoints.save_dir))
    log.info("Checkpoint folder: %s", folder.path)
    with locked(folder):
        start = find_start(folder, settings, request)
        log.info("Model: %s", start.spec)
        with open_data(start.spec, settings.data) as data:
            yield TrainingRun(settings, folder, start, data)
