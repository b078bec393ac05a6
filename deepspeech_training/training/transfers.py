"""How values leave the training graph: the variables to be saved, and the gradient to be summed over machines."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Mapping, Sequence, Tuple

import numpy as np

from deepspeech_training.operations import Arrays
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.tf_compat import HOST, tf

_MOST_COPYING_THREADS = 4


class Snapshot:
    """The variables as they were at one moment, as `arrays` in the host's memory, to be written while training goes on.

    On a CPU they share the variables' memory, which is safe: TensorFlow copies a shared variable before changing it.
    But it is slow to, so `detach` copies those that the writer has not yet finished with. After a long step, none is.
    """

    def __init__(self, values: Mapping[str, tf.Tensor]) -> None:
        self.arrays: Arrays = {}
        self._names = list(values)
        self._is_detached = False
        # A session would give copies of the values. A function inside the graph sees them where they are.
        with tf.device(HOST), tf.name_scope("snapshot"):
            self.take = tf.py_func(self._keep, list(values.values()), [])

    def _keep(self, *values: np.ndarray) -> None:
        self.arrays = dict(zip(self._names, map(np.asarray, values)))
        self._is_detached = False

    def detach(self) -> None:
        """From the last backwards, to meet the writer, which empties `arrays` from the first."""
        arrays = self.arrays
        if self._is_detached or not arrays:
            return

        def copy(name: str) -> None:
            with contextlib.suppress(KeyError):
                arrays[name] = arrays[name].copy()

        with ThreadPoolExecutor(min(usable_cores(), _MOST_COPYING_THREADS)) as pool:
            list(pool.map(copy, self._names[::-1]))
        self._is_detached = True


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
