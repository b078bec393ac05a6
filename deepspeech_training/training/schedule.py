"""The rules that steer a run, as pure functions from one `RunState` to the next."""

import math
from dataclasses import dataclass, replace
from typing import Optional

from deepspeech_training.checkpoints.run_state import FRESH_ADAM_WARM_UP_STEPS, RunState
from deepspeech_training.training.settings import ScheduleSettings

_STEPS_BEFORE_DOUBLING_LOSS_SCALE = 2000


@dataclass(frozen=True)
class EpochVerdict:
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


def after_epoch(state: RunState, dev_loss: Optional[float], settings: ScheduleSettings) -> EpochVerdict:
    """A gain smaller than `es_min_delta` is a new best, and still counts as a stall."""
    state = replace(state, epoch=state.epoch + 1, position=0, loss_sum=0.0, loss_clips=0)
    if dev_loss is None:
        return EpochVerdict(state)
    best = math.inf if state.best_loss is None else state.best_loss
    is_best = dev_loss < best
    stalled = 0 if math.isfinite(dev_loss) and dev_loss <= best - settings.es_min_delta else state.stalled_epochs + 1
    stops = settings.early_stop and stalled >= settings.es_epochs
    is_plateau = settings.reduce_lr_on_plateau and not stops and stalled > 0 and stalled % settings.plateau_epochs == 0
    state = replace(
        state,
        best_loss=dev_loss if is_best else state.best_loss,
        stalled_epochs=stalled,
        stopped_early=stops,
        learning_rate=state.learning_rate * (settings.plateau_reduction if is_plateau else 1),
    )
    return EpochVerdict(state, is_best, is_plateau)
