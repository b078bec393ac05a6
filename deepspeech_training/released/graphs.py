"""Functions that built parts of DeepSpeech's network in TensorFlow, from before there was one definition of it."""

from typing import Any, Callable, Optional, Tuple

from deepspeech_training.backends.tensorflow.batch import Packing
from deepspeech_training.backends.tensorflow.lstm import split_kernel
from deepspeech_training.backends.tensorflow.ops import BatchOps, CpuOps, Dropout
from deepspeech_training.checkpoints.mapping import LSTM_KERNEL
from deepspeech_training.network import Activation, Geometry, Hidden, Weights
from deepspeech_training.released import OUTPUT_LAYER
from deepspeech_training.tf_compat import tf
from deepspeech_training.training.optimizer import muon_step

Lstm = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]  # rows, kernel, bias
Activate = Callable[[tf.Tensor, int], tf.Tensor]  # products, layer


def logits(
    windows: tf.Tensor,
    weights: Weights,
    geometry: Geometry,
    lstm: Lstm,
    dropout: Optional[Dropout] = None,
    precision: tf.DType = tf.float32,
    activate: Optional[Activate] = None,
) -> tf.Tensor:
    class GivenOps(BatchOps):
        def lstm(self, rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, state: Any) -> Tuple[tf.Tensor, None]:
            return lstm(rows, kernel, bias), None

        def activate(self, products: tf.Tensor, bias: tf.Tensor, activation: Activation) -> tf.Tensor:
            return activate(products, activation.layer) if activate else super().activate(products, bias, activation)

    ops = GivenOps(None, "block", dropout, precision)  # type: ignore[arg-type]
    return geometry.forward(ops, weights, windows, {})[0]


def cpu_logits(
    windows: tf.Tensor,
    packing: Packing,
    weights: Weights,
    geometry: Geometry,
    dropout: Optional[Dropout],
    precision: tf.DType,
    threads: int,
) -> tf.Tensor:
    return CpuOps(packing, dropout, precision, threads).logits(geometry, weights, windows)


def cpu_activation(weights: Weights, geometry: Geometry, dropout: Optional[Dropout], threads: int = 0) -> Activate:
    ops = CpuOps(None, dropout, tf.float32, threads)  # type: ignore[arg-type]
    hidden = {layer.number: layer for layer in geometry.layers if isinstance(layer, Hidden)}
    return lambda products, layer: ops.activate(
        products, weights[hidden[layer].bias], hidden[layer].activation(weights)
    )


def takes_muon(name: str, rank: int) -> bool:
    return rank == 2 and not name.startswith(f"layer_{OUTPUT_LAYER}/")


def muon_direction(name: str, momentum: tf.Tensor, precision: tf.DType) -> tf.Tensor:
    return muon_step(split_kernel(momentum) if name == LSTM_KERNEL else [momentum], precision)
