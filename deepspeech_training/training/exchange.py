"""On many machines, a step's gradient leaves the graph as one vector, and the sum of all workers' comes back."""

from typing import Sequence, Tuple

import numpy as np

from deepspeech_training.tf_compat import tf


class Exchange:
    """`hold` and `add` collect this worker's part on the device, and `take` gives it up.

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
