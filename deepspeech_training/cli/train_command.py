"""`deepspeech-training train`, which is `python DeepSpeech.py`."""

import logging
from typing import List

from deepspeech_training.cli.console import need_output
from deepspeech_training.cli.trainer_flags import command_flags
from deepspeech_training.flags import wiring
from deepspeech_training.flags.table import TRAINING

log = logging.getLogger(__name__)

_USAGE = """usage: python DeepSpeech.py FLAGS    (or: deepspeech-training train FLAGS)
Trains if there are --train_files, then tests if there are --test_files, then exports if there is an --export_dir."""


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, TRAINING)
    if flags is None:
        return 0
    need_output(not (flags.train_files or flags.export_dir))  # or else what is printed is the whole result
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
