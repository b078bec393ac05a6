"""--size_from_data: a width, a length and a batch that suit the hours of speech. No TensorFlow.

The rules were set on 1.3 hours, and follow powers of the hours from there. docs/training.md has the table.
"""

import logging
import math
from dataclasses import replace
from typing import Optional

import numpy as np

from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.network import CONVOLUTIONAL_WIDTH, HEAD, ROBUST, Geometry
from deepspeech_training.training.settings import DROPOUT_FLAGS, TrainSettings

log = logging.getLogger(__name__)

_USUAL_HOURS = 1.35
_USUAL_BATCH_SECONDS = 80
_USUAL_WEIGHT_DECAY = 0.6
_DROPOUT, _LIGHT_DROPOUT = 0.2, 0.1
_HOURS_FOR_LIGHT_DROPOUT = 2  # On dev, it gained a point of CER with three hours, and nothing with one.
_WIDTHS = (96, 512)
_WIDTH_STEP = 32  # whole vector registers, and whole panels of a product
_BATCH_SECONDS = (24, 240)
_FEWEST_EPOCHS = 20
_VALIDATIONS = 12
# The CPU time of an epoch grows as the weights that each frame meets, plus this many for all that is not a product.
_WEIGHTS_WORTH_OF_OVERHEAD = 350_000
_WEIGHTS_TIMES_EPOCHS = 85_000_000  # 120 epochs at the usual width, as the small-data recipe has
_ROBUST_WEIGHTS_TIMES_EPOCHS = 135_000_000  # 160 epochs, since it is meant for harder data
# A head learns its clips by heart quickly, so it gets smaller batches, fewer epochs and more decay.
_HEAD_WIDTHS = (128, 256)
_HEAD_EPOCHS = (10, 200)
_HEAD_EPOCHS_OF_AN_HOUR = 50
_HEAD_BATCH_SHARE = 1 / 3
_HEAD_WEIGHT_DECAY_OF_AN_HOUR = 0.55


def width_for(hours: float, network: str = ROBUST) -> int:
    width = CONVOLUTIONAL_WIDTH * (hours / _USUAL_HOURS) ** 0.25
    return int(np.clip(round(width / _WIDTH_STEP) * _WIDTH_STEP, *(_HEAD_WIDTHS if network == HEAD else _WIDTHS)))


def epochs_for(geometry: Geometry, hours: float) -> int:
    """More speech gets a wider network, and so fewer epochs."""
    if geometry.network == HEAD:
        return int(np.clip(round(_HEAD_EPOCHS_OF_AN_HOUR / math.sqrt(hours)), *_HEAD_EPOCHS))
    cost = geometry.parameter_count / geometry.stride + _WEIGHTS_WORTH_OF_OVERHEAD
    budget = _ROBUST_WEIGHTS_TIMES_EPOCHS if geometry.network == ROBUST else _WEIGHTS_TIMES_EPOCHS
    return max(_FEWEST_EPOCHS, 10 * round(budget / cost / 10))


def sized(
    settings: TrainSettings, geometry: Geometry, hours: float, epoch_hours: Optional[float] = None
) -> TrainSettings:
    """With a value for each of the sizes that the user has not given.

    Weights make an epoch `epoch_hours` long and add no speech, so the run gets as many steps as without them.
    """
    given = settings.given_sizes
    growth, is_head = hours / _USUAL_HOURS, geometry.network == HEAD
    schedule, plan, step = settings.schedule, settings.data.plan, settings.step
    if "epochs" not in given:
        schedule = replace(schedule, epochs=max(1, round(epochs_for(geometry, hours) * hours / (epoch_hours or hours))))
    if "validate_every" not in given:
        schedule = replace(schedule, validate_every=max(1, math.ceil(schedule.epochs / _VALIDATIONS)))
    if not {"train_batch_size", "train_batch_seconds"} & set(given):
        seconds = np.clip(_USUAL_BATCH_SECONDS * growth**0.3, *_BATCH_SECONDS)
        plan = replace(plan, batch_seconds=float(round(seconds * (_HEAD_BATCH_SHARE if is_head else 1))))
    if "weight_decay" not in given:
        decay = _USUAL_WEIGHT_DECAY / math.sqrt(max(growth, 1))
        decay = _HEAD_WEIGHT_DECAY_OF_AN_HOUR / max(hours, 0.1) ** (1 / 3) if is_head else decay
        step = replace(step, weight_decay=round(decay, 3))
    if "dropout_rate" not in given:
        rate = _DROPOUT if hours < _HOURS_FOR_LIGHT_DROPOUT else _LIGHT_DROPOUT
        rates = (own if flag in given else rate for flag, own in zip(DROPOUT_FLAGS, step.dropout_rates))
        step = replace(step, dropout_rates=tuple(rates))
    sizes = {
        "n_hidden": geometry.n_hidden,
        "epochs": schedule.epochs,
        "train_batch_seconds" if plan.batch_seconds else "train_batch_size": plan.batch_seconds or plan.batch_size,
        "weight_decay": step.weight_decay,
        "dropout_rate": step.dropout_rates[0],
        "validate_every": schedule.validate_every,
    }
    flags = " ".join(f"--{name} {value:g}" for name, value in sizes.items())
    log.info("For %.2f hours of speech: %s", hours, flags, extra=HEADLINE)
    return replace(settings, schedule=schedule, step=step, data=replace(settings.data, plan=plan))
