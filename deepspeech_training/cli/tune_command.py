"""`deepspeech-training tune`, which is `python lm_optimizer.py`."""

import logging
from typing import List

from deepspeech_training.cli.trainer_flags import command_flags
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.flags.table import TUNING
from deepspeech_training.flags.wiring import check_settings, evaluation_settings, model_source

log = logging.getLogger(__name__)

_USAGE = """usage: python lm_optimizer.py --checkpoint_dir DIR --scorer_path FILE --dev_files FILES
    (or: deepspeech-training tune ...)
Finds the alpha and beta with which a scorer makes the fewest errors on a dev set."""


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, TUNING)
    if flags is None:
        return 0
    if not (flags.dev_files or flags.test_files):
        raise UserError("There is nothing to tune on. Give a dev set as --dev_files.")
    if flags.dev_files and flags.test_files:
        log.warning("--test_files has no effect: tuning uses --dev_files, so that the test stays fair.")
    flags.given["test_files"] = flags.dev_files or flags.test_files
    # Not before here, so that help and a mistyped flag answer at once.
    from deepspeech_training.jobs.tune import ScorerTuning, tune_scorer

    sets = evaluation_settings(flags, check_settings(flags))
    result = tune_scorer(ScorerTuning(model_source(flags), sets, flags.make(TuningSettings), flags.write_scorer))
    best = result.tuning.best
    print(f"Best params: lm_alpha={best.alpha} and lm_beta={best.beta} with WER={result.error_rate}")
    return 0
