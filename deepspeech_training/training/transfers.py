"""How values leave the training graph: the variables to be saved, and the gradient to be summed over machines."""

from typing import Mapping, Sequence, Tuple

import numpy as np

from deepspeech_training.checkpoints.names import GLOBAL_STEP, LEARNING_RATE
from deepspeech_training.tf_compat import HOST, tf


class Snapshot:
    """On a CPU, `take` only shares each variable's memory. TensorFlow copies a variable that is shared before it
    changes it, so a save costs at most one copy, and none if `release` comes before the next update."""

    def __init__(self, values: Mapping[str, tf.Tensor]) -> None:
        with tf.device(HOST), tf.name_scope("snapshot"):
            nothing = tf.zeros([0])
            kept = {name: tf.Variable(nothing, shape=tf.TensorShape(None), use_resource=True) for name in values}
            self.take = tf.group(*(kept[name].assign(value, read_value=False) for name, value in values.items()))
            self.release = tf.group(*(variable.assign(nothing, read_value=False) for variable in kept.values()))
            self.prefix = tf.placeholder(tf.string, [], "checkpoint_prefix")
            self.step = tf.placeholder(tf.int64, [], GLOBAL_STEP)
            self.learning_rate = tf.placeholder(tf.float32, [], LEARNING_RATE)
            saved = {name: variable.read_value() for name, variable in kept.items()}
            saved.update({GLOBAL_STEP: self.step, LEARNING_RATE: self.learning_rate})
            self.write = tf.raw_ops.SaveV2(
                prefix=self.prefix,
                tensor_names=list(saved),
                shape_and_slices=[""] * len(saved),
                tensors=list(saved.values()),
            )


class Exchange:
    """On many machines, a step's gradient leaves the graph as one vector, and the sum of all workers' comes back.

    `hold` and `add` collect this worker's part on the device, and `take` gives it up.
    `gradients` are the pieces of the vector that is fed as `total`.
    """

    def __init__(self, parts: Sequence[tf.Tensor], shapes: Sequence[Tuple[int, ...]]) -> None:
        nothing, vector = tf.zeros([0]), tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
        held = tf.Variable(nothing, shape=tf.TensorShape(None), name="own_gradient", use_resource=True)
        self.hold = held.assign(vector, read_value=False)
        self.add = held.assign_add(vector, read_value=False)
        value = held.read_value()
        with tf.control_dependencies([value]):
            self.take = value, held.assign(nothing, read_value=False)

        sizes = [int(np.prod(shape)) for shape in shapes]
        self.total = tf.placeholder(tf.float32, [sum(sizes)], "total_gradient")
        self.gradients = [tf.reshape(piece, shape) for piece, shape in zip(tf.split(self.total, sizes), shapes)]
