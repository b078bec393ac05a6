"""Tuning a scorer's alpha and beta: the network runs once, and only the search is repeated."""

import logging
import os
from dataclasses import dataclass
from typing import List, Tuple

import numpy as np

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.data.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.evaluation import read_test_set, run_network
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.evaluation.tuning import Trial, Tuning, tune_weights
from deepspeech_training.io.progress import Progress
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.files import file_stamp, is_remote

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScorerTuning:
    """All the settings of `tune`."""

    model: ModelSource
    sets: EvaluationSettings  # its `test_files` are pooled
    search: TuningSettings = TuningSettings()
    write_scorer: bool = False


@dataclass(frozen=True)
class TunedScorer:
    """What `tune` found."""

    tuning: Tuning
    error_rate: float  # the one that was minimised: of characters for a bytes-mode scorer, or else of words


def _check_paths(job: ScorerTuning) -> None:
    scorer = job.sets.decoder.scorer_path
    if not scorer:
        raise UserError("Alpha and beta weigh a scorer, so tuning them needs --scorer_path.")
    for path in shards([*job.sets.test_files, scorer]):
        try:
            file_stamp(path)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror or 'there is no such file'}.") from error
    is_writable = os.access(scorer, os.W_OK) and os.access(os.path.dirname(os.path.realpath(scorer)), os.W_OK)
    if job.write_scorer and (is_remote(scorer) or not is_writable):
        raise UserError(f"--write_scorer cannot change {scorer}. Tune a copy in a local folder of yours.")


def _probabilities(network: MeasurableModel, sets: EvaluationSettings) -> Tuple[List[np.ndarray], List[str]]:
    clip_sets = [read_test_set(path, network, sets.check, sets.limit, sets.reverse)[0] for path in sets.test_files]
    with Progress("Network", sum(clips.durations.sum() for clips in clip_sets), sets.show_progress) as progress:
        outputs = [output for clips in clip_sets for output in run_network(network, clips, sets.batch_size, progress)]
    return [probabilities for _, probabilities, _ in outputs], [clip.transcript for clip, _, _ in outputs]


def _describe(trial: Trial) -> str:
    return f"alpha {trial.alpha:g}, beta {trial.beta:g}: WER {trial.errors.wer:.2%}, CER {trial.errors.cer:.2%}"


def tune_scorer(job: ScorerTuning) -> TunedScorer:
    _check_paths(job)
    with open_network(job.model) as network:
        decoder = make_decoder(network.alphabet, job.sets.decoder)
        log.info("Decoder: %s", decoder.description)
        probabilities, references = _probabilities(network, job.sets)
    tuning = tune_weights(
        decoder, probabilities, references, job.search, lambda trial: log.info("Tried %s", _describe(trial))
    )
    best, scorer_path = tuning.best, job.sets.decoder.scorer_path
    log.info("%d trials. Before: %s. After: %s.", len(tuning.trials), _describe(tuning.before), _describe(best))
    for name, value, top in ("alpha", best.alpha, job.search.alpha_max), ("beta", best.beta, job.search.beta_max):
        if 0 < top <= value:
            log.warning("The best %s is at the top of its range. Try a higher --lm_%s_max.", name, name)
    if tuning.is_worse:
        log.warning("The weights from before lie outside the range and do better, so %s is unchanged.", scorer_path)
    elif job.write_scorer:
        from deepspeech_training.scorers.package import write_weights

        write_weights(scorer_path, best.alpha, best.beta)
        log.info("Wrote these weights into %s", scorer_path)
    else:
        log.info("%s is unchanged; --write_scorer stores the weights in it.", scorer_path)
    by_characters = decoder.scorer is not None and decoder.scorer.bytes_mode
    return TunedScorer(tuning, min(1.0, best.errors.cer if by_characters else best.errors.wer))
