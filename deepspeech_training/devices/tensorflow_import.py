"""Importing TensorFlow without its notices, and without the parts of its import that nothing here needs."""

import contextlib
import gc
import importlib
import logging
import os
import sys
import warnings
from typing import Iterator

from deepspeech_training.io.progress import silenced_standard_error

_KERAS = "keras.src.optimizers"  # TensorFlow 2 loads all of Keras by way of this, and goes on without it if it cannot
# A command sets this. Later searches for garbage then pass over all that is there after the import, which saves
# most of a second; but a program's own objects would never be collected.
freezes_after_import = False


@contextlib.contextmanager
def silenced_tensorflow() -> Iterator[None]:
    """TensorFlow 2 writes notices straight to the standard error's descriptor before its own log level applies."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":  # as `--log_level 0` sets it
        yield
        return
    with silenced_standard_error(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def import_tensorflow() -> None:
    """For work that is about to need it. Standard error and the garbage collector are as they were when it returns."""
    if "deepspeech_training.tf_compat" in sys.modules:
        return
    with contextlib.ExitStack() as restore:
        restore.enter_context(silenced_tensorflow())
        if _KERAS not in sys.modules:
            sys.modules[_KERAS] = None  # type: ignore[assignment]
            restore.callback(sys.modules.pop, _KERAS)
        if gc.isenabled():  # What the import makes lives for good, so searching it is wasted.
            gc.disable()
            restore.callback(gc.enable)
        importlib.import_module("deepspeech_training.tf_compat")
        if freezes_after_import:
            gc.freeze()
