"""An exponential moving average of the weights, for --average_weights."""

import math
from dataclasses import replace
from typing import Dict, Iterable, Mapping, Tuple, TypeVar

from deepspeech_training.backends.tensorflow.batch import Variables
from deepspeech_training.checkpoints.mapping import Mapped
from deepspeech_training.checkpoints.names import unaveraged
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.operations import Arrays
from deepspeech_training.tf_compat import tf

# Neighbouring steps have nearly the same weights, so a sample of them gives nearly the same average.
_UPDATES_IN_A_HORIZON, _MOST_STEPS_BETWEEN_UPDATES = 8, 16

_Value = TypeVar("_Value")


def average_of(name: str) -> str:
    return f"{name}/Average"


def as_stored(variables: Mapping[str, _Value], averaged: Iterable[str]) -> Dict[str, _Value]:
    """As a checkpoint has them: whoever reads DeepSpeech's names gets the weights that were validated."""
    stored = dict(variables)
    for name in averaged:
        stored[unaveraged(name)] = variables[name]
        stored[name] = stored.pop(average_of(name))
    return stored


def next_gain(state: RunState, horizon_steps: float) -> Tuple[RunState, float]:
    """After a step: the fraction of the new average that the present weights make up. It is 0 between updates."""
    every = min(max(int(horizon_steps / _UPDATES_IN_A_HORIZON), 1), _MOST_STEPS_BETWEEN_UPDATES)
    if state.average_mass and state.step % every:
        return state, 0.0
    newest = -math.expm1(-every / horizon_steps)
    # Dividing by the sum of all the coefficients makes it an average of trained weights, with no pull towards zero.
    total = state.average_mass * (1 - newest) + newest
    return replace(state, average_mass=total), newest / total


def update_averages(variables: Variables, names: Iterable[str], gain: tf.Tensor) -> tf.Operation:
    """Move each average a fraction, `gain`, of the way to its weight."""
    pairs = ((variables.by_name[average_of(name)], variables.by_name[name]) for name in names)
    return tf.group(
        *(mean.assign_add((now.read_value() - mean.read_value()) * gain, read_value=False) for mean, now in pairs)
    )


def variables_to_go_on(mapped: Mapped, state: RunState) -> Arrays:
    """What a run held when it saved one of its own checkpoints, with the average if `state` has one."""
    averages = {average_of(name): value for name, value in mapped.weights.items() if state.average_mass}
    return {**(mapped.unaveraged or mapped.weights), **mapped.optimizer, **averages}
