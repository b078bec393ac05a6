"""Where a run starts: fresh, continued from its own folder, or fine-tuned from a source."""

import logging
import os
import uuid
from dataclasses import dataclass, replace
from typing import Callable, Optional

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.catalog import Catalog, Entry, folder_for_saving, is_archive, singled_out
from deepspeech_training.checkpoints.load import Checkpoint, NoCheckpoint, load_checkpoint
from deepspeech_training.checkpoints.sidecar import RunState, Sidecar
from deepspeech_training.checkpoints.transfer import transfer
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.network import initial_weights
from deepspeech_training.operations import Arrays
from deepspeech_training.spec import ModelRequest, ModelSpec
from deepspeech_training.training.averaging import variables_to_go_on
from deepspeech_training.training.schedule import warming_up
from deepspeech_training.training.settings import DEFAULT_LEARNING_RATE, CheckpointSettings, TrainSettings
from deepspeech_training.voices import add_speakers

log = logging.getLogger(__name__)

Resize = Callable[[ModelSpec], ModelSpec]


@dataclass(frozen=True)
class Start:
    """The model, variables and state that a command begins to train from."""

    spec: ModelSpec
    variables: Arrays  # the weights, and Adam's state unless that starts fresh
    state: RunState
    latest: Optional[Entry] = None  # what was loaded, if it is the run's newest checkpoint that is not torn
    is_fresh: bool = False  # whether no checkpoint was loaded
    request: ModelRequest = ModelRequest()  # with which the source can be read again


def _reason_to_begin_again(folder: Folder, newest: Sidecar, settings: CheckpointSettings) -> str:
    """A folder's own run goes on, unless the flags ask for a beginning in that folder which it has not had."""
    state = newest.state
    if settings.load_train == "init":
        return "" if settings.resume and not state.source else "--load_train init"
    location = settings.load_dir or settings.save_dir
    if settings.must_load and not Folder(folder_for_saving(location)).is_same(folder):
        return ""
    if singled_out(location) not in (None, os.path.basename(state.source)):
        return f"{location} is named as the source"
    if settings.dropped_from(newest.spec.geometry) not in (0, state.dropped_layers):
        return f"--drop_source_layers {settings.drop_source_layers}"
    return ""


def _for_width(rate: float, spec: ModelSpec, settings: TrainSettings) -> float:
    """Adam's best rate falls in proportion to a layer's width, since each unit adds up that many changed weights."""
    width, own_width = settings.schedule.learning_rate_width, spec.geometry.n_hidden
    return rate * width / own_width if 0 < width < own_width else rate


def _lowered(rate: float, spec: ModelSpec, settings: TrainSettings) -> float:
    lowered = _for_width(rate, spec, settings)
    if lowered != rate:
        widths = settings.schedule.learning_rate_width, spec.geometry.n_hidden
        log.info("The rate %g is for %d units (--learning_rate_width), and is lowered for %d.", rate, *widths)
    return lowered


def _asked_rate(spec: ModelSpec, settings: TrainSettings) -> Optional[float]:
    rate = settings.schedule.learning_rate
    return None if rate is None else _lowered(rate, spec, settings)


def _warn_if_not_lowered(stored_rate: float, spec: ModelSpec, settings: TrainSettings) -> None:
    """A checkpoint's rate is that of its own width already."""
    default = _for_width(DEFAULT_LEARNING_RATE, spec, settings)
    if settings.schedule.learning_rate is None and default < min(DEFAULT_LEARNING_RATE, stored_rate):
        log.warning("--learning_rate_width has no effect on a rate from a checkpoint. Give --learning_rate with it.")


def _continued_rate(state: RunState, spec: ModelSpec, settings: TrainSettings) -> RunState:
    flag = _asked_rate(spec, settings)
    forced = settings.schedule.force_learning_rate and not settings.checkpoints.resume
    if forced or flag not in (None, state.learning_rate_flag):
        rate = flag or _lowered(DEFAULT_LEARNING_RATE, spec, settings)
        changed = "the recipe has another" if "learning_rate" in settings.from_recipe else "--learning_rate has changed"
        why = "--force_initialize_learning_rate is set" if forced else changed
        log.info(
            "Learning rate %g in place of the run's %g, because %s.", rate, state.learning_rate, why, extra=HEADLINE
        )
        return replace(state, learning_rate=rate, learning_rate_flag=flag)
    log.info(
        "Learning rate %g, kept from the run's schedule. A changed --learning_rate replaces it.", state.learning_rate
    )
    _warn_if_not_lowered(state.learning_rate, spec, settings)
    return state


def _continue(folder: Folder, settings: TrainSettings, request: ModelRequest) -> Start:
    options = settings.checkpoints
    which = names.BEST if options.load_train == names.BEST and not options.resume else names.LAST
    checkpoint = load_checkpoint(folder.path, which, replace(request, source_alphabet=None))
    state = checkpoint.state
    assert state is not None
    spec = checkpoint.spec(request)
    log.info("Continued run: %d epochs and %d steps of the next are done.", state.epoch, state.position, extra=HEADLINE)
    _say_what_is_not_repeated(folder, state, settings)
    if not options.resume:
        stalled = 0 if state.stopped_early else state.stalled_epochs
        state = replace(state, first_epoch=state.epoch, stopped_early=False, stalled_epochs=stalled, skipped_in_a_row=0)
        state = warming_up(state, settings.schedule)
    state = _continued_rate(state, spec, settings)
    if state.average_mass and not settings.step.average_weights:
        log.warning("Without --average_weights, the run drops its average and goes on from the unaveraged weights.")
        state = replace(state, average_mass=0.0)
    variables = variables_to_go_on(checkpoint.mapped, state)
    return Start(spec, variables, state, checkpoint.entry if which == names.LAST else None, request=request)


def _say_what_is_not_repeated(folder: Folder, state: RunState, settings: TrainSettings) -> None:
    options = settings.checkpoints
    sources = (state.source, os.path.dirname(state.source)) if state.source else ()
    is_repeat = options.resume and any(Folder(options.load_dir).is_same(Folder(source)) for source in sources)
    if options.must_load and not is_repeat and not Folder(options.load_dir).is_same(folder):
        log.warning("%s is not loaded, because %s holds a run of its own to continue.", options.load_dir, folder.path)
    if options.drop_source_layers:
        began = f"This run began with --drop_source_layers {state.dropped_layers}"
        log.info("%s. The flag is not applied again; saving in a new folder starts another run.", began)
    if options.resume and options.load_train == names.BEST:
        log.warning("--load_train best has no effect with --resume, which goes on from the latest checkpoint.")
    if options.resume and settings.schedule.force_learning_rate:
        log.warning("--force_initialize_learning_rate has no effect with --resume, once the run has begun.")


def _new_state(spec: ModelSpec, settings: TrainSettings, source_rate: Optional[float] = None) -> RunState:
    flag = _asked_rate(spec, settings)
    if flag is not None:
        giver = "the recipe" if "learning_rate" in settings.from_recipe else "--learning_rate"
        rate, origin = flag, f"from {giver}" + (f"; the source had {source_rate:g}" if source_rate else "")
    elif source_rate and not settings.schedule.force_learning_rate:
        rate, origin = source_rate, "from the source checkpoint"
        _warn_if_not_lowered(rate, spec, settings)
    else:
        rate, origin = _lowered(DEFAULT_LEARNING_RATE, spec, settings), "the default"
    log.info("Learning rate %g, %s.", rate, origin)
    return RunState(uuid.uuid4().hex, rate, learning_rate_flag=flag)


def _fine_tune(source: Checkpoint, settings: TrainSettings, request: ModelRequest) -> Start:
    log.info("Fine-tuned run, from %s, which is left as it is.", source.prefix, extra=HEADLINE)
    dropped = settings.checkpoints.dropped_from(source.geometry)
    if dropped < settings.checkpoints.drop_source_layers:
        log.warning("--drop_source_layers is taken as %d: layer 1 is always kept.", dropped)
    spec, variables = transfer(source, request, dropped, settings.seed)
    state = replace(
        _new_state(spec, settings, source.mapped.learning_rate),
        step=source.mapped.step,
        source=source.prefix,
        dropped_layers=dropped,
        source_speakers=" ".join(sorted(source.state.training_speech.digests)) if source.state else "",
    )
    state = warming_up(state, settings.schedule, has_fresh_adam=not source.mapped.optimizer)
    if not source.mapped.optimizer:
        steps = state.warm_up_steps
        log.warning("The source has no Adam state. Adam starts fresh, and the rate rises from 0 over %d steps.", steps)
    return Start(spec, variables, state, request=request)


def _fresh(settings: TrainSettings, request: ModelRequest, resize: Optional[Resize]) -> Start:
    log.info("Fresh run.")
    log.info("Initializing all variables.")
    spec = request.new_model()
    spec = resize(spec) if resize else spec
    other_way = replace(spec.geometry, layer_norm=not spec.geometry.layer_norm)
    if request.layer_norm is not None and spec.geometry.shapes == other_way.shapes:
        log.log(
            settings.level_for("layer_norm"), "--layer_norm has no effect on the network %r.", spec.geometry.network
        )
    dropped = settings.checkpoints.dropped_from(spec.geometry)
    if dropped or request.source_alphabet:
        log.warning(
            "--%s has no effect: no checkpoint is loaded.", "drop_source_layers" if dropped else "source_alphabet"
        )
    if settings.step.frozen_layers:
        log.warning("No checkpoint is loaded, so --freeze_layers keeps those layers at random weights.")
    state = warming_up(replace(_new_state(spec, settings), dropped_layers=dropped), settings.schedule)
    return Start(spec, initial_weights(spec.geometry, settings.seed), state, is_fresh=True)


def refuse_missing_source(options: CheckpointSettings) -> None:
    """For --require_source, before any folder is made. A source that is named apart must load in any case."""
    if not options.require_source or options.must_load or options.load_train == "init":
        return
    for location in (options.save_dir, options.load_dir or options.save_dir):
        if is_archive(location) or Catalog(Folder(folder_for_saving(location))).entries:
            return
    raise UserError(
        f"There is no checkpoint to fine-tune in {options.save_dir}, and no other source is named.\n"
        "Name one with --load_checkpoint_dir. For a model from fresh weights, use --recipe new-language."
    )


def with_training_speech(start: Start, clips: ClipSet) -> Start:
    """The run records whose speech it hears, so that a test can say whether a voice is new."""
    state = start.state
    was_trained_before = bool(state.source) or state.train_clips not in ("", clips.fingerprint)
    speakers = add_speakers(state.speakers or state.source_speakers, clips.columns["speaker"], was_trained_before)
    return replace(start, state=replace(state, speakers=speakers, train_seconds=float(clips.durations.sum())))


def find_start(
    folder: Folder, settings: TrainSettings, request: ModelRequest, resize: Optional[Resize] = None
) -> Start:
    """`resize` has the last word on a fresh run's model."""
    options, catalog = settings.checkpoints, Catalog(folder)
    if catalog.holds_run:
        reason = _reason_to_begin_again(folder, catalog.newest, options) if catalog.newest else ""
        if not reason:
            return _continue(folder, settings, request)
        log.warning("The run in %s is set aside for a new one (%s). Its checkpoints stay.", folder.path, reason)
    if options.load_train == "init":
        return _fresh(settings, request, resize)
    location = options.load_dir or options.save_dir
    try:
        source = load_checkpoint(location, options.load_train, request)
    except NoCheckpoint as error:
        if options.must_load or options.load_train != "auto" or is_archive(location):
            raise UserError(f"{error}\nTo train from fresh weights, give --load_train init.") from error
        return _fresh(settings, request, resize)
    if not options.must_load and not Folder(folder_for_saving(location)).is_same(folder):
        log.warning(
            "No source was named, so as in DeepSpeech it is the default folder. --load_train init starts fresh."
        )
    return _fine_tune(source, settings, request)
