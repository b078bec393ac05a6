"""Tuning a scorer's weights or the threshold of phrases. The network runs once, and only the search is repeated."""

import itertools
import logging
import os
from dataclasses import dataclass, replace
from typing import Dict, List, Optional, Tuple

import numpy as np

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.corpus.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.commands import tune_threshold
from deepspeech_training.evaluation.evaluation import Output, read_test_set, run_network
from deepspeech_training.evaluation.results import describe_condition
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.evaluation.tuning import Trial, Tuning, gain_in_standard_errors, tune_weights
from deepspeech_training.evaluation.unknown_words import UnknownWords, count_unknown_words
from deepspeech_training.feeding.settings import check_augmentations
from deepspeech_training.io.progress import Progress
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.base.files import file_stamp, is_remote
from deepspeech_training.runtime.decoding.decoder import Decoder, make_decoder
from deepspeech_training.scorers.coverage import HIGH_IF_CLOSED

log = logging.getLogger(__name__)

_CLEAR_GAIN = 2.0  # standard errors


@dataclass(frozen=True)
class ScorerTuning:
    """All the settings of `tune`."""

    model: ModelSource
    sets: EvaluationSettings  # its `test_files` are pooled
    search: TuningSettings = TuningSettings()
    write_scorer: bool = False
    dev_augment: Tuple[str, ...] = ()  # If there is any, each clip counts twice: without it and with it.

    def __post_init__(self) -> None:
        check_augmentations(self.dev_augment)


@dataclass(frozen=True)
class TunedScorer:
    """What `tune` found."""

    tuning: Tuning  # of the vocabulary that did better, if the scorer can be open
    error_rate: float  # the one that was minimised: of characters for a bytes-mode scorer, or else of words
    closed: Optional[Tuning] = None  # of the alpha and beta that the stock clients read
    opened: Optional[Tuning] = None
    unknown_words: Optional[UnknownWords] = None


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


def _probabilities(network: MeasurableModel, job: ScorerTuning) -> Tuple[List[np.ndarray], List[str]]:
    sets = job.sets
    conditions = [sets.augment, sets.augment + job.dev_augment] if job.dev_augment else [sets.augment]
    if any(conditions):
        first = f"under {describe_condition(sets.augment)}" if sets.augment else "as recorded"
        second = f", and again with {describe_condition(job.dev_augment, 'dev_augment')}" if job.dev_augment else ""
        log.info("Tuning on the clips %s%s", first, second)
    clip_sets = [read_test_set(path, network, sets.check, sets.limit, sets.reverse)[0] for path in sets.test_files]
    seconds = len(conditions) * sum(clips.durations.sum() for clips in clip_sets)
    outputs: List[Output] = []
    with Progress("Network", seconds, sets.show_progress) as progress:
        for augment, clips in itertools.product(conditions, clip_sets):
            outputs += run_network(network, clips, sets.batch_size, progress, augment=augment, cache=sets.feature_cache)
    return [probabilities for _, probabilities, _ in outputs], [clip.transcript for clip, _, _ in outputs]


def _describe(trial: Trial) -> str:
    weights = trial.open_weights or f"alpha {trial.alpha:g}, beta {trial.beta:g}"
    return f"{weights}: WER {trial.errors.wer:.2%}, CER {trial.errors.cer:.2%}"


def _as_flags(trial: Trial) -> str:
    """An open scorer has two alphas and betas, so those alone might go to the wrong vocabulary."""
    if trial.open_weights:
        return f"--vocabulary open --open_weights {trial.open_weights}"
    return f"--vocabulary closed --lm_alpha={trial.alpha:g} --lm_beta={trial.beta:g}"


def _decoders(own: Decoder) -> Dict[str, Decoder]:
    """By vocabulary. Weights that were given as flags belong to the one that they would be used with."""
    decoders = {"open" if own.open_weights else "closed": own}
    settings = replace(own.settings, lm_alpha=None, lm_beta=None, open_weights=())
    if own.open_weights:
        decoders["closed"] = make_decoder(own.alphabet, replace(settings, vocabulary="closed"))
    elif (
        own.scorer
        and own.scorer.open_vocabulary
        and settings.vocabulary == "auto"
        and settings.decoder != "ds_ctcdecoder"
    ):
        decoders["open"] = make_decoder(own.alphabet, replace(settings, vocabulary="open"))
    return decoders


def _tune(decoder: Decoder, probabilities: List[np.ndarray], references: List[str], search: TuningSettings) -> Tuning:
    def show(trial: Trial) -> None:
        is_narrow = trial.beam_width < decoder.settings.beam_width
        limits = [f"width {trial.beam_width}"] * is_narrow + [f"part {trial.part} of the clips"] * bool(trial.part)
        log.info("Tried %s%s", _describe(trial), f" ({', '.join(limits)})" * bool(limits))

    log.info("Decoder: %s", decoder.description)
    tuning = tune_weights(decoder, probabilities, references, search, show)
    best = tuning.best
    log.info("%d trials. Before: %s. After: %s.", len(tuning.trials), _describe(tuning.before), _describe(best))
    for name, value, top in ("alpha", best.alpha, search.alpha_max), ("beta", best.beta, search.beta_max):
        if top and top <= value:
            log.warning("The best %s is at the top of its range. Raise --lm_%s_max, or leave it out.", name, name)
    return tuning


def _kept(tuning: Tuning) -> Trial:
    return tuning.before if tuning.is_worse else tuning.best


def _is_open_better(tunings: Dict[str, Tuning], references: List[str], closed: Decoder) -> bool:
    """Where nearly every word is known, only a clear gain counts: it had more weights to fit, and can make words up."""
    assert closed.scorer
    log.info("With a closed vocabulary, as in the stock clients: %s", _describe(_kept(tunings["closed"])))
    log.info("With an open one: %s", _describe(_kept(tunings["open"])))
    texts = tunings["closed"].texts
    gain = gain_in_standard_errors(references, texts, tunings["open"].texts, closed.scorer.bytes_mode)
    is_covered = count_unknown_words(references, texts, closed.scorer, closed.alphabet).share < HIGH_IF_CLOSED
    if gain <= 0:
        log.info("The closed vocabulary does as well or better.")
    elif is_covered and gain < _CLEAR_GAIN:
        log.info("The closed vocabulary is the safer: it has nearly every word, and the difference may be chance.")
    else:
        log.info("The open vocabulary does better.")
        return True
    return False


def _store(job: ScorerTuning, tunings: Dict[str, Tuning], vocabulary: str) -> None:
    from deepspeech_training.scorers.package import write_weights

    path, settings = job.sets.decoder.scorer_path, job.sets.decoder
    if all(tuning.is_worse for tuning in tunings.values()):
        log.warning("The weights from before lie outside the range and do better, so %s is unchanged.", path)
    elif not job.write_scorer:
        log.info("%s is unchanged; --write_scorer stores the weights in it.", path)
        if "open" in tunings:
            log.info("Until then, decode with: %s", _as_flags(_kept(tunings[vocabulary])))
    else:
        closed = _kept(tunings["closed"])
        open_weights = _kept(tunings["open"]).open_weights if "open" in tunings else None
        is_open = vocabulary == "open" if open_weights or settings.vocabulary == "closed" else None
        write_weights(path, closed.alpha, closed.beta, open_weights, is_open)
        log.info("Wrote these weights into %s%s", path, f", which is now decoded as {vocabulary}" * bool(open_weights))


def tune_phrases(job: ScorerTuning) -> float:
    if job.write_scorer:
        raise UserError("--write_scorer is for a scorer's weights. Leave out that or --phrases.")
    with open_network(job.model) as network:
        decoder = make_decoder(network.alphabet, job.sets.decoder)
        return tune_threshold(decoder, *_probabilities(network, job))


def tune_scorer(job: ScorerTuning) -> TunedScorer:
    _check_paths(job)
    with open_network(job.model) as network:
        decoders = _decoders(make_decoder(network.alphabet, job.sets.decoder))
        probabilities, references = _probabilities(network, job)
    tunings = {name: _tune(decoders[name], probabilities, references, job.search) for name in sorted(decoders)}
    by_characters = decoders["closed"].scorer is not None and decoders["closed"].scorer.bytes_mode
    is_open_better = "open" in tunings and _is_open_better(tunings, references, decoders["closed"])
    vocabulary = "open" if is_open_better or job.sets.decoder.vocabulary == "open" else "closed"
    tuning, decoder = tunings[vocabulary], decoders[vocabulary]
    assert decoder.scorer
    once = references[: len(references) // 2] if job.dev_augment else references
    unknown = count_unknown_words(once, tuning.texts, decoder.scorer, decoder.alphabet)
    level = logging.WARNING if unknown.advice and vocabulary == "closed" else logging.INFO
    log.log(level, "%s", f"In tuning: {unknown.summary}\n{unknown.advice}".rstrip())
    _store(job, tunings, vocabulary)
    error_rate = min(1.0, tuning.best.errors.cer if by_characters else tuning.best.errors.wer)
    return TunedScorer(tuning, error_rate, tunings["closed"], tunings.get("open"), unknown)
