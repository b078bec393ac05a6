"""How values leave the training graph: the variables to be saved, and the gradient to be summed over machines."""

from typing import Callable, Mapping, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.network import Arrays
from deepspeech_training.tf_compat import HOST, tf


class Snapshot:
    """The variables as they were at one moment, in the host's memory, to be written while training goes on.

    On a CPU, `take` only shares each variable's memory. TensorFlow copies a variable that is shared before it changes
    it, so a save costs at most one copy, and none if `release` comes before the next update.
    """

    def __init__(self, values: Mapping[str, tf.Tensor]) -> None:
        with tf.device(HOST), tf.name_scope("snapshot"):
            nothing = tf.zeros([0])
            kept = {name: tf.Variable(nothing, shape=tf.TensorShape(None), use_resource=True) for name in values}
            self.take = tf.group(*(kept[name].assign(value, read_value=False) for name, value in values.items()))
            self.release = tf.group(*(variable.assign(nothing, read_value=False) for variable in kept.values()))
            # A session would give copies of the values. A function inside the graph sees them where they are.
            self._names = list(kept)
            self._visit = tf.py_func(self._call_reader, [variable.read_value() for variable in kept.values()], [])
        self._reader: Callable[[Arrays], None]
        self._failure: Optional[Exception] = None

    def _call_reader(self, *values: np.ndarray) -> None:
        try:
            self._reader(dict(zip(self._names, map(np.asarray, values))))
        except Exception as error:  # TensorFlow would turn it into text.
            self._failure = error

    def read(self, run: Callable[[tf.Operation], None], reader: Callable[[Arrays], None]) -> None:
        """Show what was taken to `reader`, which must not keep it. `run` runs an op in the session."""
        self._reader = reader
        run(self._visit)
        failure, self._failure = self._failure, None
        if failure:
            raise failure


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
