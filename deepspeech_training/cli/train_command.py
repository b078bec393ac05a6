"""`deepspeech-training train`, which is `python DeepSpeech.py`."""

import ctypes
import logging
import platform
import sys
from typing import List

from deepspeech_training.cli.console import need_output
from deepspeech_training.cli.trainer_flags import command_flags
from deepspeech_training.flags import wiring
from deepspeech_training.flags.table import TRAINING

log = logging.getLogger(__name__)

_USAGE = """usage: python DeepSpeech.py FLAGS    (or: deepspeech-training train FLAGS)
Trains if there are --train_files, then tests if there are --test_files, then exports if there is an --export_dir."""
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def _keep_freed_memory() -> None:
    """TensorFlow 1.15 hands every large tensor back to the system, and each step pays for its pages again.

    This has glibc keep them, which takes its main heap. It cannot be undone, so it is for a command and not the API.
    """
    if sys.version_info < (3, 8) and platform.libc_ver()[0] == "glibc":
        for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1):
            ctypes.CDLL(None).mallopt(option, value)


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, TRAINING)
    if flags is None:
        return 0
    need_output(not (flags.train_files or flags.export_dir))  # or else what is printed is the whole result
    if flags.train_files:
        _keep_freed_memory()
    # Not before here, so that help and a mistyped flag answer at once.
    from deepspeech_training.jobs.train import run_job, write_training_graph

    if flags.write_graph:
        step = wiring.step_settings(flags)
        write_training_graph(flags.write_graph, wiring.model_request(flags), step, wiring.compute_settings(flags))
    elif flags.train_files or flags.test_files or flags.export_dir or flags.one_shot_infer:
        transcript = run_job(wiring.job_from_flags(flags)).transcript
        if transcript is not None:
            print(transcript)
    else:
        log.warning("There is nothing to do. Give --train_files, --test_files or --export_dir; --help says more.")
    return 0
