"""TensorFlow's graph API, and everything that differs between TensorFlow 1.15 and 2.

Commands and the API first call `devices.tensorflow_import`, which makes this import quiet and quick.
"""

import os
import platform

# TensorFlow reads this as it loads. Its second version turns oneDNN on by itself only with AVX-512, but that doubles
# AVX2's matrix products too.
if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import tensorflow.compat.v1 as tf

IS_TF2 = not tf.__version__.startswith("1.")
HAS_CPU_BFLOAT16 = IS_TF2
HAS_CUDNN_CTC = IS_TF2
COMPILES_EACH_PRODUCT_SHAPE = IS_TF2 and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
HOST = "/cpu:0"  # for what a card should not compute


def tflite_interpreter(content: bytes) -> "tf.lite.Interpreter":  # not looked up on import, since it is to be removed
    """Ready to run. TensorFlow 2's default delegate is left out: it copies a shared matrix for each of its uses."""
    resolvers = tf.lite.experimental.OpResolverType if IS_TF2 else None
    options = {"experimental_op_resolver_type": resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES} if resolvers else {}
    interpreter = tf.lite.Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter
