"""Named variables in a graph, filled from NumPy arrays."""

from typing import Dict, Mapping, Tuple

import numpy as np

from deepspeech_training.tf_compat import tf


class Variables:
    """Values are fed rather than built into the graph, which would hold a second copy of them for good."""

    def __init__(self, shapes: Mapping[str, Tuple[int, ...]]) -> None:
        self._feeds = {name: tf.placeholder(tf.float32, shape) for name, shape in shapes.items()}
        self.by_name = {name: tf.Variable(feed, name=name, use_resource=True) for name, feed in self._feeds.items()}

    def read(self) -> Dict[str, tf.Tensor]:
        return {name: variable.read_value() for name, variable in self.by_name.items()}

    def assign(self, session: tf.Session, values: Mapping[str, np.ndarray]) -> None:
        initializers = [self.by_name[name].initializer for name in values]
        session.run(initializers, {self._feeds[name]: value for name, value in values.items()})
