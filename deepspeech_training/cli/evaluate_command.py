"""`deepspeech-training evaluate`, which is `python evaluate.py`."""

from typing import List

from deepspeech_training.cli.trainer_flags import command_flags
from deepspeech_training.errors import UserError
from deepspeech_training.flags.table import EVALUATING
from deepspeech_training.flags.wiring import job_from_flags

_USAGE = """usage: python evaluate.py --checkpoint_dir DIR --test_files FILES    (or: deepspeech-training evaluate ...)
Reports the WER, CER and loss of a checkpoint or an export, and where its errors lie."""


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, EVALUATING)
    if flags is None:
        return 0
    if not flags.test_files:
        raise UserError("There is nothing to test. Give --test_files, and the model as --checkpoint_dir or --model.")
    # Not before here, so that help and a mistyped flag answer at once.
    from deepspeech_training.jobs.train import run_job

    run_job(job_from_flags(flags))
    return 0
