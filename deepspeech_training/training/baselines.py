"""Weights that a run's epochs have to beat: those of its source, and of a best that another measure chose."""

import logging
import os
from dataclasses import dataclass, replace
from typing import List, Optional

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.catalog import is_archive
from deepspeech_training.checkpoints.load import load_checkpoint, read_checkpoint
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint, RunState
from deepspeech_training.checkpoints.store import RunStore
from deepspeech_training.checkpoints.transfer import transfer
from deepspeech_training.errors import UserError
from deepspeech_training.operations import Arrays
from deepspeech_training.spec import ModelRequest, ModelSpec
from deepspeech_training.training.averaging import variables_to_go_on
from deepspeech_training.training.best import same_clips
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.start import Start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Baseline:
    """Variables, and the model and the state of the run to store with them if they are the best."""

    variables: Arrays
    spec: ModelSpec
    state: RunState

    @property
    def is_source(self) -> bool:
        return self.state.epoch == 0


def _earlier_best(state: RunState, store: RunStore, settings: TrainSettings) -> Optional[Baseline]:
    entry = store.newest_best(lambda dev_sets: same_clips(dev_sets, state.dev_sets))
    if not (entry and entry.sidecar):
        return None
    if settings.checkpoints.has_rounds and entry.sidecar.state.epoch <= state.first_epoch > 0:
        return None
    try:
        mapped = read_checkpoint(store.folder, entry, ModelRequest()).mapped
    except DamagedCheckpoint as error:
        log.warning("%s\nThe best checkpoint will be chosen among the epochs to come.", error)
        return None
    spec, earlier = entry.sidecar.spec, entry.sidecar.state
    if settings.step.average_weights:
        return Baseline(variables_to_go_on(mapped, earlier), spec, earlier)
    return Baseline({**mapped.weights, **mapped.optimizer}, spec, replace(earlier, average_mass=0.0))


def _source(start: Start, settings: TrainSettings) -> Optional[Baseline]:
    """With the run's alphabet, and with all its own layers."""
    state, alphabet = start.state, start.spec.alphabet
    if not (state.epoch or state.position or state.dropped_layers):
        return Baseline(dict(start.variables), start.spec, state)
    request = replace(start.request, alphabet=None if alphabet.bytes_mode else alphabet)
    request = replace(request, bytes_output_mode=alphabet.bytes_mode)
    folder, name = os.path.split(state.source)
    try:
        source = load_checkpoint(folder if is_archive(folder) else state.source, names.kind_of(name), request)
    except (UserError, OSError) as error:
        log.warning("The source cannot be read again, so the epochs are not compared with it. %s", error)
        return None
    try:
        spec, variables = transfer(source, request, 0, settings.seed)
    except UserError:
        spec = None
    if not spec or (spec.geometry, spec.alphabet) != (start.spec.geometry, start.spec.alphabet):
        log.info("The source's outputs cannot be matched to this run's labels, so it is not measured.")
        return None
    unstarted = replace(state, epoch=0, first_epoch=0, position=0, loss_sum=0.0, loss_clips=0, stalled_epochs=0)
    return Baseline(variables, spec, replace(unstarted, step=source.mapped.step, average_mass=0.0))


def find_baselines(start: Start, state: RunState, store: RunStore, settings: TrainSettings) -> List[Baseline]:
    """Those that have no figures yet by the measure that `state` names."""
    if not state.dev_sets:
        if state.source:
            log.info("Without a dev set, nothing shows whether fine-tuning improves on the source.")
        return []
    earlier = _earlier_best(state, store, settings) if state.best is None else None
    needs_source = state.source and state.before is None and not (earlier and earlier.is_source)
    source = _source(start, settings) if needs_source else None
    return [baseline for baseline in (earlier, source) if baseline]
