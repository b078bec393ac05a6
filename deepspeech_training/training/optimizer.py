"""Adam and Muon, in two halves: gradients are first held, and applied only once they are judged sound."""

import math
from typing import Any, Collection, List, Mapping, Optional, Sequence, Set, Tuple

import numpy as np

from deepspeech_training.backends.tensorflow.batch import Variables
from deepspeech_training.backends.tensorflow.compiled_ops import storage_type
from deepspeech_training.backends.tensorflow.lstm import split_kernel
from deepspeech_training.checkpoints.names import BETA_POWERS, adam_age, adam_slots
from deepspeech_training.network import Geometry
from deepspeech_training.operations import Arrays, Shapes
from deepspeech_training.outline import Outline
from deepspeech_training.tf_compat import tf
from deepspeech_training.training.averaging import average_of
from deepspeech_training.training.normalization import INPUT_BIAS, INPUT_WEIGHTS, Normalization
from deepspeech_training.training.settings import StepSettings

MOMENTUM = 0.95  # Muon's
# Of x, x^3 and x^5. Each polynomial is the minimax fit to 1 over what the one before leaves, with 2% to spare for
# rounding. Together they take singular values from 0.01 to 1 to within 0.3 of 1, which is near enough.
POLYNOMIALS = ((7.942, -22.287, 15.824), (3.588, -2.584, 0.489), (2.660, -1.913, 0.419))
_ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's step at a rate of 1; so one rate serves both


def orthogonalized(matrix: tf.Tensor, precision: tf.DType = tf.float32) -> tf.Tensor:
    """The matrix with every singular value brought near one, which is the idea of Muon (Jordan et al., 2024).

    Neighbouring frames are alike, so a gradient is mostly a few strong directions, and Adam learns the others slowly.
    """
    rows, columns = matrix.shape.as_list()
    tall, identity = rows > columns, tf.eye(min(rows, columns))
    matrix = tf.cast(matrix * tf.rsqrt(2 * tf.nn.l2_loss(matrix) + 1e-30), precision)
    for number, factors in enumerate(POLYNOMIALS):
        gram = tf.matmul(matrix, matrix, transpose_a=tall, transpose_b=not tall)
        gram, squared = tf.cast(gram, tf.float32), tf.cast(tf.matmul(gram, gram), tf.float32)
        if number == 0:
            # The eighth root of the sum of the singular values' eighth powers is just above the largest.
            scale = tf.pow(2 * tf.nn.l2_loss(squared) + 1e-30, -1 / 8) / 1.01
            factors = (factors[0] * scale, factors[1] * scale**3, factors[2] * scale**5)
        mixer = tf.cast(factors[0] * identity + factors[1] * gram + factors[2] * squared, precision)
        matrix = tf.matmul(matrix, mixer) if tall else tf.matmul(mixer, matrix)
    return tf.cast(matrix, tf.float32)


def muon_weights(geometry: Geometry, settings: StepSettings) -> Set[str]:
    """The hidden layers' matrices. The output layer's columns are unlike classes, and taps are no matrix."""
    others = {*geometry.layers[-1].shapes, *Outline(geometry).taps}
    matrices = {name for name, shape in geometry.shapes.items() if len(shape) == 2}
    return matrices - others if settings.optimizer == "muon" else set()


def muon_step_size(shape: Sequence[int]) -> float:
    return _ADAM_STEP_SIZE * math.sqrt(max(shape))


def muon_step(matrices: Sequence[tf.Tensor], precision: tf.DType) -> tf.Tensor:
    """For the momentum of a weight that is one matrix, or several stacked, as an LSTM's kernel is two."""
    steps = [orthogonalized(matrix, precision) * muon_step_size(matrix.shape.as_list()) for matrix in matrices]
    return tf.concat(steps, axis=0)


_OLD = 1e9  # an age past which the bias correction is the run's own


def state_shapes(weight_shapes: Shapes) -> Shapes:
    slots = {slot: shape for name, shape in weight_shapes.items() for slot in adam_slots(name)}
    return {**slots, **dict.fromkeys(BETA_POWERS, ())}


def fresh_state(name: str, shape: Tuple[int, ...], settings: StepSettings) -> np.ndarray:
    powers = dict(zip(BETA_POWERS, (settings.beta1, settings.beta2)))
    if name in powers:
        return np.array(powers[name], np.float32)
    return np.full(shape, _OLD, np.float32) if name.endswith(adam_age("")) else np.zeros(shape, np.float32)


def _has_empty_moments(variables: Arrays, name: str, by_class: bool) -> np.ndarray:
    """One answer for a weight, or in the output layer one for each class."""
    second = variables[adam_slots(name)[1]]
    return np.asarray(~np.atleast_2d(second).any(axis=0 if by_class else None))


def moment_ages(variables: Arrays, trained: Collection[str], settings: StepSettings, geometry: Geometry) -> Arrays:
    """The steps that a weight's moments have seen, where they are younger than Adam's powers.

    The powers correct for moments that began at zero, and there is one pair for the whole run. Under old powers, empty
    moments take steps up to six times too large: those of a reset layer, a new label, or a layer frozen until now.
    """
    ages = {age: variables[age] for age in map(adam_age, variables) if age in variables}
    has_stepped = variables.get(BETA_POWERS[1], 1) < np.float32(settings.beta2)
    for name in trained if has_stepped else ():
        is_empty = _has_empty_moments(variables, name, by_class=name in geometry.layers[-1].shapes)
        if is_empty.any():
            ages[adam_age(name)] = np.where(is_empty, 0, ages.get(adam_age(name), _OLD)).astype(np.float32)
    return ages


def with_state(
    values: Arrays, trained: Collection[str], averaged: Collection[str], settings: StepSettings, geometry: Geometry
) -> Arrays:
    """All of a run's variables. The moments and averages that `values` lacks start afresh."""
    variables = {name: values[name] for name in geometry.shapes}
    for name, shape in state_shapes(geometry.shapes).items():
        variables[name] = values[name] if name in values else fresh_state(name, shape, settings)
    for name in averaged:
        variables[average_of(name)] = values.get(average_of(name), values[name])
    return {**variables, **moment_ages(values, trained, settings, geometry)}


class Optimizer:
    """The ops that turn gradients into new weights: by Adam as DeepSpeech has it, or for hidden matrices by Muon.

    `hold` or `add` keeps the gradients and gives their norm, and `rescale` multiplies them by `factor`.
    `apply` is the only op that changes a weight.
    """

    def __init__(
        self,
        variables: Variables,
        gradients: Mapping[str, tf.Tensor],
        settings: StepSettings,
        normalization: Optional[Normalization] = None,
        precision: tf.DType = tf.float32,
        geometry: Geometry = Geometry(),
    ) -> None:
        self._geometry = geometry
        self._muon_weights = muon_weights(geometry, settings)
        self._muon_precision = storage_type(precision)
        self._variables, self._settings = variables.by_name, settings
        if normalization and INPUT_WEIGHTS in gradients:
            normalized = normalization.gradient(gradients[INPUT_WEIGHTS], gradients[INPUT_BIAS])
            gradients = {**gradients, INPUT_WEIGHTS: normalized}
        # With no fixed shape, these take over each gradient's memory without a copy, and can give it back.
        nothing = tf.zeros([0])
        held = {name: tf.Variable(nothing, shape=tf.TensorShape(None), use_resource=True) for name in gradients}

        def keep(values: Mapping[str, tf.Tensor]) -> tf.Tensor:
            squares = tf.add_n([2 * tf.nn.l2_loss(value) for value in values.values()])
            with tf.control_dependencies(
                [held[name].assign(value, read_value=False) for name, value in values.items()]
            ):
                return tf.sqrt(squares)

        def rescaled(gradient: tf.Variable) -> tf.Operation:
            # Once the variable has let go of the memory, the product is made in place.
            value = gradient.read_value()
            with tf.control_dependencies([value]):
                release = gradient.assign(nothing, read_value=False)
            with tf.control_dependencies([release]):
                return gradient.assign(value * self.factor, read_value=False)

        self.hold = keep(gradients)
        self.add = keep({name: held[name].read_value() + gradient for name, gradient in gradients.items()})
        self.factor = tf.placeholder(tf.float32, [], "gradient_factor")
        self.rescale = tf.group(*map(rescaled, held.values()))

        self.learning_rate = tf.placeholder(tf.float32, [], "step_learning_rate")
        powers = [self._variables[name] for name in BETA_POWERS]
        self._powers = [power.read_value() for power in powers]
        self._ages = {name: self._variables[adam_age(name)] for name in held if adam_age(name) in self._variables}
        values = {name: gradient.read_value() for name, gradient in held.items()}
        for name, value in values.items():
            value.set_shape(self._variables[name].shape)
        input_gradient = values.pop(INPUT_WEIGHTS, None) if normalization else None
        updates = {name: self._update(name, gradient) for name, gradient in values.items()}
        if normalization and input_gradient is not None:
            with tf.control_dependencies([updates[INPUT_BIAS]]):
                updates[INPUT_WEIGHTS] = self._update_normalized(input_gradient, normalization)
        with tf.control_dependencies(list(updates.values())):
            betas = (settings.beta1, settings.beta2)
            decays = [power.assign(power.read_value() * beta, read_value=False) for power, beta in zip(powers, betas)]
            ageing = [age.assign_add(tf.ones(age.shape), read_value=False) for age in self._ages.values()]
            releases = [gradient.assign(nothing, read_value=False) for gradient in held.values()]
        self.apply = tf.group(*decays, *ageing, *releases)

    def _powers_for(self, name: str) -> List[tf.Tensor]:
        if name not in self._ages:
            return self._powers
        steps = self._ages[name].read_value() + 1
        betas = (self._settings.beta1, self._settings.beta2)
        return [tf.maximum(power, tf.pow(beta, steps)) for power, beta in zip(self._powers, betas)]

    def _update(self, name: str, gradient: tf.Tensor) -> tf.Operation:
        weights, settings, shrinking = self._variables[name], self._settings, []
        decays = settings.weight_decay and len(weights.shape) == 2
        kept = 1 - self.learning_rate * settings.weight_decay
        powers = self._powers_for(name)
        if name in self._muon_weights or powers[0].shape.ndims:  # TensorFlow's op takes one pair of powers for a weight
            direction, moments = self._direction(name, gradient)
            shrunk = weights.read_value() * kept if decays else weights.read_value()
            return tf.group(moments, weights.assign(shrunk - direction * self.learning_rate, read_value=False))
        if decays:
            shrinking.append(weights.assign(weights.read_value() * kept, read_value=False))
        first, second = (self._variables[slot] for slot in adam_slots(name))
        with tf.control_dependencies(shrinking):
            return tf.raw_ops.ResourceApplyAdam(
                var=weights.handle,
                m=first.handle,
                v=second.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=self.learning_rate,
                beta1=settings.beta1,
                beta2=settings.beta2,
                epsilon=settings.epsilon,
                grad=gradient,
            )

    def _direction(self, name: str, gradient: tf.Tensor, magnitude: Any = None) -> Tuple[tf.Tensor, tf.Operation]:
        """The way uphill, as far as a rate of 1 would go, and the op that updates the moments.

        The moments are kept for `magnitude` times the gradient, which cancels. Muon keeps the second one too, unused.
        So they suit any checkpoint and any trainer, whichever of these flags it was or will be trained with.
        """
        settings, slots = self._settings, [self._variables[slot] for slot in adam_slots(name)]
        beta1, epsilon = MOMENTUM if name in self._muon_weights else settings.beta1, settings.epsilon
        if magnitude is not None:
            gradient, epsilon = gradient * magnitude, epsilon * magnitude
        fresh = gradient * (1 - beta1)
        first = slots[0].read_value() * beta1 + fresh
        second = slots[1].read_value() * settings.beta2 + tf.square(gradient) * (1 - settings.beta2)
        if name in self._muon_weights:
            ahead = first * beta1 + fresh  # Nesterov's
            ahead = ahead if magnitude is None else ahead / magnitude
            is_lstm = any(name == layer.kernel for layer in Outline(self._geometry).lstms)
            direction = muon_step(split_kernel(ahead) if is_lstm else [ahead], self._muon_precision)
        else:
            powers = self._powers_for(name)
            direction = first / (tf.sqrt(second) + epsilon) * (tf.sqrt(1 - powers[1]) / (1 - powers[0]))
        return direction, tf.group(slots[0].assign(first, read_value=False), slots[1].assign(second, read_value=False))

    def _update_normalized(self, gradient: tf.Tensor, normalization: Normalization) -> tf.Operation:
        """The step for layer 1's matrix, taken in the normalised coordinates and carried back."""
        weights = self._variables[INPUT_WEIGHTS]
        direction, moments = self._direction(INPUT_WEIGHTS, gradient, normalization.raw_magnitude)
        uphill = normalization.to_raw(direction)
        if self._settings.weight_decay:
            uphill += weights.read_value() * self._settings.weight_decay
        change = uphill * -self.learning_rate
        return tf.group(
            moments,
            weights.assign_add(change, read_value=False),
            self._variables[INPUT_BIAS].assign_add(normalization.bias_shift(change), read_value=False),
        )
