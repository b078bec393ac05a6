"""`deepspeech-training` as a process of its own, fitted to cards that compute nothing."""

import ctypes
import functools
import math
import os
import re
import subprocess
import sys

from deepspeech_training.backends.tensorflow import ctc
from deepspeech_training.backends.tensorflow import lstm as kernels
from deepspeech_training.cli.main import main
from deepspeech_training.tf_compat import IS_TF2
from deepspeech_training.training.towers import Towers


def replace_the_linked_runtime():
    """TensorFlow 1.15 has CUDA's runtime inside it, which would ask the driver for its private tables."""
    with open("/proc/self/maps") as maps:
        start, library = re.search(r"^(\w+)-.* (/.*/_pywrap_tensorflow_internal\.so)$", maps.read(), re.M).groups()
    symbols = subprocess.run(["nm", "--no-sort", library], capture_output=True, text=True, check=True).stdout
    stand_in = ctypes.CDLL("libcuda.so.1")
    for offset, name in re.findall(r"^(\w+) t (cuda[A-Z]\w+)$", symbols, re.M):
        if hasattr(stand_in, name):
            stand_in.redirect(ctypes.c_void_p(int(start, 16) + int(offset, 16)), getattr(stand_in, name))


def note(line):
    with open(os.environ["STAND_IN_JOURNAL"], "a") as journal:
        journal.write(f"{line}\n")


def mark_in_the_journal(name):
    method = getattr(Towers, name)

    @functools.wraps(method)
    def marked(*arguments):
        note(f"begin {name}")
        result = method(*arguments)
        note(f"end {name}")
        return result

    setattr(Towers, name, marked)


def run():
    if not IS_TF2:
        replace_the_linked_runtime()
    # The start-up comparisons still run, and cuDNN may refuse them, but the numbers mean nothing.
    kernels._CUDNN_TOLERANCE = ctc._CUDNN_TOLERANCE = math.inf
    for name in ("compute_gradients", "apply_gradients", "update_average", "losses", "losses_and_paths"):
        mark_in_the_journal(name)
    sys.exit(main())
