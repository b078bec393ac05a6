"""The rules that steer a run, as pure functions from one `RunState` to the next."""

import math
from dataclasses import dataclass, replace
from typing import Optional, Tuple

from deepspeech_training.checkpoints.sidecar import FRESH_ADAM_WARM_UP_STEPS, DevFigures, RunState
from deepspeech_training.training.best import rank
from deepspeech_training.training.settings import ScheduleSettings

_STEPS_BEFORE_DOUBLING_LOSS_SCALE = 2000


@dataclass(frozen=True)
class EpochVerdict:
    """The state after an epoch, and what its dev score calls for."""

    state: RunState
    is_best: bool = False
    is_plateau: bool = False


def is_finished(state: RunState, settings: ScheduleSettings) -> bool:
    return state.stopped_early or state.epoch - state.first_epoch >= settings.epochs


def warming_up(state: RunState, settings: ScheduleSettings, has_fresh_adam: bool = False) -> RunState:
    """The state with which a command begins. --warmup_steps takes the place of any other warm-up."""
    steps = settings.warmup_steps or (FRESH_ADAM_WARM_UP_STEPS if has_fresh_adam else 0)
    return replace(state, warm_up_steps=steps, warm_up_steps_left=steps) if steps else state


def step_learning_rate(state: RunState, settings: Optional[ScheduleSettings] = None, epoch_steps: int = 1) -> float:
    """`state.learning_rate` is the peak, which only a plateau lowers."""
    rate = state.learning_rate * (1 - state.warm_up_steps_left / (state.warm_up_steps + 1))
    if settings and settings.lr_schedule == "cosine":
        epochs_done = state.epoch - state.first_epoch + state.position / epoch_steps
        rate *= (1 + math.cos(math.pi * epochs_done / settings.epochs)) / 2
    return rate


def after_update(state: RunState, loss_sum: float, clips: int, scales_loss: bool) -> RunState:
    steps_at_scale = state.steps_at_loss_scale + scales_loss
    doubles = steps_at_scale >= _STEPS_BEFORE_DOUBLING_LOSS_SCALE
    return replace(
        state,
        step=state.step + 1,
        position=state.position + 1,
        loss_sum=state.loss_sum + loss_sum,
        loss_clips=state.loss_clips + clips,
        warm_up_steps_left=max(0, state.warm_up_steps_left - 1),
        loss_scale=state.loss_scale * (2 if doubles else 1),
        steps_at_loss_scale=0 if doubles else steps_at_scale,
        skipped_in_a_row=0,
    )


def after_overflow(state: RunState) -> RunState:
    return replace(state, loss_scale=state.loss_scale / 2, steps_at_loss_scale=0)


def after_skip(state: RunState) -> RunState:
    return replace(state, position=state.position + 1, skipped_in_a_row=state.skipped_in_a_row + 1)


def validates(state: RunState, settings: ScheduleSettings) -> bool:
    """Whether the epoch in hand ends with a validation and a save."""
    number = state.epoch - state.first_epoch + 1
    return number % settings.validate_every == 0 or number >= settings.epochs


def after_epoch(state: RunState, dev: Optional[DevFigures], settings: ScheduleSettings) -> EpochVerdict:
    """A gain in loss smaller than `es_min_delta` is a new best, and still counts as a stall.

    A stall is judged against the earlier epochs, since a run that is still catching up with its source has not stalled.
    """
    epochs_judged = (state.epoch - state.first_epoch) % settings.validate_every + 1
    state = replace(state, epoch=state.epoch + 1, position=0, loss_sum=0.0, loss_clips=0)
    if dev is None:
        return EpochVerdict(state)
    wer, cer, loss = rank(state.after if state.source else state.best, settings.best_by)
    gains = math.isfinite(dev.loss) and rank(dev, settings.best_by) <= (wer, cer, loss - settings.es_min_delta)
    stalled = 0 if gains else state.stalled_epochs + epochs_judged
    stops = settings.early_stop and stalled >= settings.es_epochs
    passes_plateau = stalled // settings.plateau_epochs > state.stalled_epochs // settings.plateau_epochs
    is_plateau = settings.reduce_lr_on_plateau and not stops and passes_plateau
    state, is_best = after_measuring(state, dev, settings)
    rate = state.learning_rate * (settings.plateau_reduction if is_plateau else 1)
    state = replace(state, stalled_epochs=stalled, stopped_early=stops, learning_rate=rate)
    return EpochVerdict(state, is_best, is_plateau)


def after_measuring(
    state: RunState, dev: DevFigures, settings: ScheduleSettings, is_source: bool = False
) -> Tuple[RunState, bool]:
    """The state with some weights' figures, and whether those are the best."""

    def beats(other: Optional[DevFigures]) -> bool:
        return rank(dev, settings.best_by) < rank(other, settings.best_by)

    if is_source and beats(None):
        state = replace(state, before=dev)
    elif state.source and beats(state.after):
        state = replace(state, after=dev)
    return (state.with_best(dev), True) if beats(state.best) else (state, False)
