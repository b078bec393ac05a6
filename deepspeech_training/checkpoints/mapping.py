"""From the variables of any released checkpoint to ours: a pure NumPy function that reports what it did."""

from dataclasses import dataclass, field
from typing import List, Optional, Tuple

import numpy as np

from deepspeech_training.backends import cudnn_layout
from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.names import adam_age, adam_slots, unaveraged
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint
from deepspeech_training.errors import UserError
from deepspeech_training.network import Geometry
from deepspeech_training.operations import Arrays
from deepspeech_training.outline import Outline

(_LSTM,) = Outline(Geometry()).lstms
LSTM_KERNEL, LSTM_BIAS = _LSTM.kernel, _LSTM.bias
FUSED_KERNEL = "lstm_fused_cell/kernel"
_FUSED_BIAS = "lstm_fused_cell/bias"
CUDNN_BUFFER = "cudnn_lstm/opaque_kernel"
LOSS_SCALE = "current_loss_scale"


@dataclass(frozen=True)
class Mapped:
    """A checkpoint's variables under our names, sorted by what they are."""

    geometry: Geometry  # with the default relu_clip, which variables do not reveal
    weights: Arrays
    optimizer: Arrays  # Adam's slots and powers: all of them, or none; and any ages
    step: int
    learning_rate: Optional[float]
    report: Tuple[str, ...]
    unaveraged: Arrays = field(default_factory=dict)  # the weights in training, if `weights` is their moving average


def _geometry(variables: Arrays) -> Geometry:
    """The size that DeepSpeech's network would have, with these variables."""

    def width(name: str) -> int:
        return int(np.size(variables[name])) if name in variables else 0

    return Geometry(width("layer_1/bias"), width("layer_6/bias"), "layer_1/LayerNorm/gamma" in variables)


def _canonical_lstm(variables: Arrays, width: int, report: List[str]) -> None:
    """Put the LSTM and its Adam slots under the canonical names."""
    if FUSED_KERNEL in variables:
        for old, new in ((FUSED_KERNEL, LSTM_KERNEL), (_FUSED_BIAS, LSTM_BIAS)):
            for old_name, new_name in zip((old, *adam_slots(old)), (new, *adam_slots(new))):
                if old_name in variables:
                    variables[new_name] = variables.pop(old_name)
        report.append("The LSTM has DeepSpeech 0.5's variable names, and was renamed.")
    buffer = variables.pop(CUDNN_BUFFER, None)
    if buffer is None or buffer.size != cudnn_layout.buffer_size(width, width):
        return
    if LSTM_KERNEL not in variables:
        variables[LSTM_KERNEL], variables[LSTM_BIAS] = cudnn_layout.unpack_weights(buffer, width)
    for slot, kernel_slot, bias_slot in zip(*map(adam_slots, (CUDNN_BUFFER, LSTM_KERNEL, LSTM_BIAS))):
        if slot in variables and variables[slot].size == buffer.size:
            variables[kernel_slot], variables[bias_slot] = cudnn_layout.unpack_adam_slot(variables.pop(slot), width)
    report.append("The LSTM is in cuDNN's form. It is unpacked, with any Adam state, and runs on every kernel.")


def _optimizer(variables: Arrays, weights: Arrays, report: List[str]) -> Arrays:
    state = {}
    for power in names.BETA_POWERS:
        # Mixed precision creates these inside a conditional, which gives them its scope.
        stored = sorted((name for name in variables if name.split("/")[-1] == power), key=len)
        if stored:
            state[power] = variables[stored[0]]
            if stored[0] != power and power == names.BETA_POWERS[0]:
                report.append("It was trained with mixed precision; its Adam state is kept, with or without it.")
    for name, weight in weights.items():
        for slot in adam_slots(name):
            if np.shape(variables.get(slot, 0)) == weight.shape:
                state[slot] = variables[slot]
    if len(state) == 2 * len(weights) + 2 and all(np.isfinite(value).all() for value in state.values()):
        ages = (adam_age(name) for name in weights)
        return {**state, **{age: variables[age] for age in ages if age in variables}}
    if len(state) > 2:
        report.append("Its Adam state is incomplete or not finite, and is left out.")
    return {}


def _unaveraged(variables: Arrays, weights: Arrays, prefix: str) -> Arrays:
    found = {name: variables[unaveraged(name)] for name in weights if unaveraged(name) in variables}
    if found and not all(name in found and np.isfinite(found[name]).all() for name in weights):
        raise DamagedCheckpoint(f"The unaveraged weights in {prefix} are incomplete or not finite.")
    return found


def map_variables(
    stored: Arrays, prefix: str, forget_bias: Optional[float] = None, geometry: Optional[Geometry] = None
) -> Mapped:
    """`forget_bias` is the one in the checkpoint's graph, if that is known; otherwise the names decide.

    Without a `geometry`, the network is DeepSpeech's, at the size that the variables show.
    """
    variables = dict(stored)
    report: List[str] = []
    if forget_bias is None:
        forget_bias = 1.0 if FUSED_KERNEL in variables else 0.0
    geometry = geometry or _geometry(variables)
    width = geometry.n_hidden
    _canonical_lstm(variables, width, report)

    for name, shape in geometry.shapes.items():
        if name not in variables or variables[name].shape != shape:
            found = f"has the shape {list(variables[name].shape)}" if name in variables else "is missing"
            raise UserError(
                f"{prefix} does not hold DeepSpeech's network: {name} {found}, where {width} units need {list(shape)}. "
                "It comes from a changed model, or from a release before 0.5."
            )
        if not np.isfinite(variables[name]).all():
            raise DamagedCheckpoint(f"{name} in {prefix} holds NaN or infinity: the run that saved it had diverged.")
    weights = {name: variables[name].astype(np.float32, copy=False) for name in geometry.shapes}

    if forget_bias:
        weights[LSTM_BIAS] = weights[LSTM_BIAS].copy()
        weights[LSTM_BIAS][2 * width : 3 * width] += forget_bias
        report.append(
            f"Its forget bias of {forget_bias:g} is added into the LSTM's bias, which gives the same outputs."
        )
    optimizer = _optimizer(variables, weights, report)
    # By way of its shortest decimal form, so that float32's 0.001 is 0.001.
    learning_rate = float(str(variables[names.LEARNING_RATE])) if names.LEARNING_RATE in variables else None
    step = int(variables.get(names.GLOBAL_STEP, 0))
    in_training = _unaveraged(variables, weights, prefix)
    return Mapped(geometry, weights, optimizer, step, learning_rate, tuple(report), in_training)
