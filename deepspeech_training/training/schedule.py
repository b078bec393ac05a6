"""The rules that steer a run, as pure functions from one `RunState` to the next."""

import math
from dataclasses import dataclass, replace
from typing import Optional

from deepspeech_training.checkpoints.sidecar import FRESH_ADAM_WARM_UP_STEPS, RunState
from deepspeech_training.runtime.settings import given_or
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


def after_epoch(
    state: RunState, dev_loss: Optional[float], settings: ScheduleSettings, dev_wer: Optional[float] = None
) -> EpochVerdict:
    """A gain in loss smaller than `es_min_delta` is a new best, and still counts as a stall.

    Where there is a WER, it decides both, and the loss only breaks its ties.
    """
    epochs_judged = (state.epoch - state.first_epoch) % settings.validate_every + 1
    state = replace(state, epoch=state.epoch + 1, position=0, loss_sum=0.0, loss_clips=0)
    if dev_loss is None:
        return EpochVerdict(state)
    score, best_loss = (dev_wer or 0.0, dev_loss), given_or(state.best_loss, math.inf)
    best_wer = 0.0 if dev_wer is None else given_or(state.best_wer, math.inf)
    is_best = math.isfinite(dev_loss) and score < (best_wer, best_loss)
    gains = math.isfinite(dev_loss) and score <= (best_wer, best_loss - settings.es_min_delta)
    stalled = 0 if gains else state.stalled_epochs + epochs_judged
    stops = settings.early_stop and stalled >= settings.es_epochs
    passes_plateau = stalled // settings.plateau_epochs > state.stalled_epochs // settings.plateau_epochs
    is_plateau = settings.reduce_lr_on_plateau and not stops and passes_plateau
    state = replace(
        state,
        best_loss=dev_loss if is_best else state.best_loss,
        best_wer=dev_wer if is_best else state.best_wer,
        stalled_epochs=stalled,
        stopped_early=stops,
        learning_rate=state.learning_rate * (settings.plateau_reduction if is_plateau else 1),
    )
    return EpochVerdict(state, is_best, is_plateau)
