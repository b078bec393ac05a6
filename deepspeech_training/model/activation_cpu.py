"""A hidden layer's activation as one op, in place of the twenty that TensorFlow would run forward and back."""

from typing import Any, Callable, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.cores import usable_cores
from deepspeech_training.model.compiled import activation
from deepspeech_training.model.compiled_op import compiled_op, storage_type
from deepspeech_training.model.geometry import Geometry
from deepspeech_training.model.network import LAYER_NORM_EPSILON, Activate, Dropout, SeededDropout, Weights
from deepspeech_training.tf_compat import tf

_SEED_MIXERS = [0x2545F4914F6CDD1D, 0x61C8864680B583EB]  # far apart, so that no two seeds give neighbouring keys


def _activation_op(
    products: tf.Tensor, parameters: tf.Tensor, settings: activation.Activation, dropout_key: tf.Tensor, threads: int
) -> tf.Tensor:
    stored = storage_type(products.dtype)

    def forward(products: np.ndarray, parameters: np.ndarray, key: int) -> Sequence[np.ndarray]:
        return [activation.forward(products, parameters, key, settings, threads)]

    def backward(d_outputs: np.ndarray, products: np.ndarray, parameters: np.ndarray, key: int) -> Sequence[np.ndarray]:
        return activation.backward(d_outputs, products, parameters, key, settings, threads)

    @tf.custom_gradient
    def activate(products: tf.Tensor, parameters: tf.Tensor) -> Tuple[tf.Tensor, Callable[..., Any]]:
        inputs, rows = [products, parameters, dropout_key], (stored, products.shape)

        def gradient(d_outputs: tf.Tensor) -> Sequence[tf.Tensor]:
            results = [rows, (tf.float32, parameters.shape)]
            return compiled_op("activation_gradient", backward, [d_outputs, *inputs], results)

        return compiled_op("activation", forward, inputs, [rows])[0], gradient

    return activate(tf.cast(products, stored), parameters)


def cpu_activation(weights: Weights, geometry: Geometry, dropout: Optional[Dropout], threads: int = 0) -> Activate:
    """For `network.logits`. It keeps bfloat16 products in bfloat16, and draws other masks than TensorFlow would."""
    parts = ("bias", "LayerNorm/gamma", "LayerNorm/beta") if geometry.layer_norm else ("bias",)

    def activate(products: tf.Tensor, layer: int) -> tf.Tensor:
        rate, key = 0.0, tf.constant(0, tf.int64)
        if isinstance(dropout, SeededDropout):
            rate, key = dropout.rates[layer], tf.reduce_sum(dropout.layer_seed(layer) * _SEED_MIXERS)
        parameters = tf.stack([weights[f"layer_{layer}/{part}"] for part in parts])
        settings = activation.Activation(geometry.relu_clip, LAYER_NORM_EPSILON, rate)
        rows = _activation_op(products, parameters, settings, key, threads or usable_cores())
        return rows if dropout is None or isinstance(dropout, SeededDropout) else dropout(rows, layer)

    return activate
