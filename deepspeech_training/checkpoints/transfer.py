"""Adapting a source checkpoint for fine-tuning: fresh top layers, or a new alphabet."""

import logging
from dataclasses import replace
from typing import Tuple

import numpy as np

from deepspeech_training.checkpoints.load import Checkpoint, requested_alphabet
from deepspeech_training.checkpoints.names import adam_age, adam_slots
from deepspeech_training.errors import UserError
from deepspeech_training.network import Lstm, initial_layer
from deepspeech_training.operations import Arrays
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.spec import ModelRequest, ModelSpec

log = logging.getLogger(__name__)


def _target_spec(source: Checkpoint, request: ModelRequest, drops_layers: bool) -> ModelSpec:
    old, new = source.alphabet, requested_alphabet(request, source.alphabet)
    if new is None or (old and old.bytes_mode != new.bytes_mode and not drops_layers):
        return source.spec(request)
    if old is None and not drops_layers:
        raise UserError(
            f"{source.prefix} has {source.geometry.n_classes - 1} labels and does not say which; "
            f"the new alphabet has {new.size}.\nName its alphabet with --source_alphabet to keep the shared "
            "characters, or start the output layer afresh with --drop_source_layers 1."
        )
    return ModelSpec(replace(source.geometry, n_classes=new.size + 1), source.features, new, source.heard_narrow_band)


def _shared_classes(old: Alphabet, new: Alphabet) -> Tuple[np.ndarray, np.ndarray]:
    """Where each shared label, and the blank, is in the old and in the new output layer."""
    old_places = {label: place for place, label in enumerate(old.labels)}
    pairs = [(old_places[label], place) for place, label in enumerate(new.labels) if label in old_places]
    old_classes, new_classes = np.array([*pairs, (old.size, new.size)]).T
    return old_classes, new_classes


def transfer(source: Checkpoint, request: ModelRequest, drop_layers: int, seed: int) -> Tuple[ModelSpec, Arrays]:
    """The model to train, and its variables with whatever Adam state the source has."""
    spec = _target_spec(source, request, drop_layers > 0)
    variables = {**source.mapped.weights, **source.mapped.optimizer}

    output_layer = spec.geometry.layers[-1].number

    def fresh_layer(layer: int) -> Arrays:
        weights = initial_layer(spec.geometry, layer, seed)
        slots = {slot: np.zeros_like(value) for name, value in weights.items() for slot in adam_slots(name)}
        ages = {age: np.zeros_like(variables[age]) for age in map(adam_age, weights) if age in variables}
        if layer == output_layer:  # which has an age for each class
            ages = {age: np.zeros(spec.geometry.n_classes, np.float32) for age in ages}
        return {**weights, **slots, **ages} if source.mapped.optimizer else weights

    if drop_layers:
        dropped = spec.geometry.layers[-drop_layers:]
        for layer in dropped:
            variables.update(fresh_layer(layer.number))
        listed = ", ".join("the LSTM" if isinstance(layer, Lstm) else f"layer_{layer.number}" for layer in dropped)
        log.info("Re-initialising %s, as --drop_source_layers %d asks.", listed, drop_layers)
    elif source.alphabet and source.alphabet != spec.alphabet:
        old_classes, new_classes = _shared_classes(source.alphabet, spec.alphabet)
        for name, value in fresh_layer(output_layer).items():
            value[..., new_classes] = variables[name][..., old_classes]
            variables[name] = value
        added = [label for label in spec.alphabet.labels if label not in source.alphabet.labels]
        shown = " ".join(map(repr, added[:40])) + (" ..." if len(added) > 40 else "")
        kept = len(new_classes) - 1
        log.info(
            "New alphabet: the outputs of %d shared labels are kept, and %d start fresh. %s", kept, len(added), shown
        )
    return spec, variables
