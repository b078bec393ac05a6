"""Testing a model: decode each test set and count the errors."""

import itertools
import logging
import math
from dataclasses import replace
from typing import Dict, Iterator, List, Optional, Tuple, Union

import numpy as np

from deepspeech_training.backends.compute import Compute
from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.corpus.clips import Clip, ClipSet, Finding
from deepspeech_training.corpus.prepare import prepare_test_set, warn_if_model_labelled
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.analysis import analyse
from deepspeech_training.evaluation.commands import outcome
from deepspeech_training.evaluation.html_report import write_html
from deepspeech_training.evaluation.marks import IgnoredMarks
from deepspeech_training.evaluation.overlap import Overlap
from deepspeech_training.evaluation.report import analysis_lines, report_lines, write_json
from deepspeech_training.evaluation.results import ClipResult, SetResult, count_errors
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.evaluation.unknown_words import count_unknown_words
from deepspeech_training.feeding.loader import Loader
from deepspeech_training.feeding.plan import plan_epoch
from deepspeech_training.feeding.settings import HELD_OUT_SEED, LoaderSettings, PlanSettings
from deepspeech_training.io.cautions import collected_cautions
from deepspeech_training.io.progress import Progress, say
from deepspeech_training.loading import network_on
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.decoding.scorer import Scorer
from deepspeech_training.scorers.coverage import vocabulary_test
from deepspeech_training.spec import ModelSpec, TrainedModel

log = logging.getLogger(__name__)

Output = Tuple[Clip, np.ndarray, float]
KeptOutputs = Dict[Tuple[str, Tuple[str, ...]], List[Output]]  # by set and condition


def read_test_set(
    path: str, model: Union[ModelSpec, MeasurableModel], check: CheckSettings, limit: int, reverse: bool
) -> Tuple[ClipSet, List[Finding]]:
    clips, unreadable = prepare_test_set(path, model.alphabet, model.features.framing, check, limit, reverse)
    warn_if_model_labelled(clips)
    return clips, unreadable


def run_network(
    network: MeasurableModel,
    clips: ClipSet,
    batch_size: int,
    progress: Progress,
    reverse: bool = False,
    augment: Tuple[str, ...] = (),
    cache: str = "",
) -> Iterator[Output]:
    """Each clip with its probabilities and its loss. Any `augment` has one fixed draw for each clip."""
    plan = plan_epoch(clips.durations, PlanSettings(batch_size, order="sorted", reverse=reverse), epoch=0)
    loading = LoaderSettings(augment, cache, seed=HELD_OUT_SEED)
    with Loader(clips, network.alphabet, network.features, loading) as loader:
        for (batch,) in loader.steps(plan):
            network.narrow_band.check(batch.rows)
            probabilities, losses = network.run(batch)
            yield from zip(batch.clips, probabilities, losses.tolist())
            progress.step(batch.audio_seconds)


class Evaluation:
    """A test of a model on some sets, with its reports.

    Making one checks the sets and the scorer, which needs no weights and so can come before training.
    """

    def __init__(self, spec: Union[ModelSpec, MeasurableModel], settings: EvaluationSettings) -> None:
        self._spec, self._settings = spec, settings
        self.overlaps: Dict[str, Overlap] = {}  # by set, for a job that has the training set to fill
        with collected_cautions() as self._cautions:
            self._decoder = make_decoder(spec.alphabet, settings.decoder)
            self._sets = [
                read_test_set(path, spec, settings.check, settings.limit, settings.reverse)
                for path in settings.test_files
            ]

    @property
    def clip_sets(self) -> List[ClipSet]:
        return [clips for clips, _ in self._sets]

    def run(self, model: TrainedModel, compute: Compute) -> List[SetResult]:
        """Test a checkpoint's weights on each set, and print its report."""
        with network_on(model, compute) as network:
            return self.run_on(network)

    def run_on(self, network: MeasurableModel, kept: Optional[KeptOutputs] = None) -> List[SetResult]:
        """The same for a network that is open already. Tests that differ only in their decoders can share `kept`."""
        results, analyses = [], []
        log.info("Decoder: %s", self._decoder.description)
        with collected_cautions() as cautions:
            for clips, unreadable in self._sets:
                say(f"Testing model on {clips.name}")
                result = SetResult(
                    clips.name,
                    self._test(network, clips, kept),
                    len(unreadable),
                    model_labelled=int(clips.model_labelled.sum()),
                    condition=self._settings.augment,
                    training=network.training,
                    overlap=self.overlaps.get(clips.name, Overlap()),
                )
                if self._settings.ignore_marks:
                    result = _also_without_marks(result, self._settings.ignore_marks)
                scorer = None if self._decoder.grammar else self._decoder.scorer
                results.append(_with_unknown_words(result, scorer, self._spec.alphabet) if scorer else result)
                say("\n".join(report_lines(results[-1], self._settings.report_count)))
                analyses.append(analyse(results[-1]))
                say("\n".join(analysis_lines(results[-1], analyses[-1])))
                _warn_of_gaps(results[-1])
        if self._settings.output_file:
            write_json(self._settings.output_file, results)
        if self._settings.html_file:
            about = f"Model: {network.description}", f"Decoder: {self._decoder.description}"
            write_html(self._settings.html_file, list(zip(results, analyses)), about, [*self._cautions, *cautions])
            log.info("Wrote the report to %s", self._settings.html_file)
        return results

    def _outputs(
        self, network: MeasurableModel, clips: ClipSet, progress: Progress, kept: Optional[KeptOutputs]
    ) -> Iterator[Output]:
        settings = self._settings
        key = clips.name, settings.augment
        if kept and key in kept:
            for output in kept[key]:
                yield output
                progress.step(output[0].duration)
            return
        outputs = []
        loading = settings.reverse, settings.augment, settings.feature_cache
        for output in run_network(network, clips, settings.batch_size, progress, *loading):
            yield output
            if kept is not None:
                outputs.append(output)
        if kept is not None:
            kept[key] = outputs

    def _test(self, network: MeasurableModel, clips: ClipSet, kept: Optional[KeptOutputs]) -> Tuple[ClipResult, ...]:
        settings, results = self._settings, []
        if not settings.show_progress:
            log.info("Test epoch...")
        with Progress("Test epoch", clips.durations.sum(), settings.show_progress) as progress:
            outputs, ahead = itertools.tee(self._outputs(network, clips, progress, kept))
            texts = self._decoder.decode_each(probabilities for _, probabilities, _ in ahead)
            for text, (clip, _, loss) in zip(texts, outputs):
                errors = count_errors(clip.transcript, text)
                result = ClipResult(
                    clip.id, clip.duration, clip.transcript, text, loss, errors, clip.speaker, clip.source
                )
                if self._decoder.grammar:
                    result = replace(result, outcome=outcome(clip.transcript, text, self._decoder))
                results.append(replace(result, trained_on=network.training.has(clip.speaker)))
        by_characters = self._spec.alphabet.bytes_mode  # its languages often have no spaces
        return tuple(
            sorted(results, key=lambda clip: (clip.errors.cer if by_characters else clip.errors.wer, -clip.loss))
        )


def _also_without_marks(result: SetResult, names: Tuple[str, ...]) -> SetResult:
    remove = IgnoredMarks(names).remove
    clips = tuple(
        replace(clip, errors_without_marks=count_errors(remove(clip.reference), remove(clip.hypothesis)))
        for clip in result.clips
    )
    if all(clip.errors_without_marks == clip.errors for clip in clips):
        log.warning("--ignore_marks changes no figure: the transcripts of %s may have none of those.", result.name)
    return replace(result, clips=clips, ignored_marks=names)


def _with_unknown_words(result: SetResult, scorer: Scorer, alphabet: Alphabet) -> SetResult:
    is_known = vocabulary_test(scorer, alphabet)
    clips = tuple(
        replace(
            clip,
            unknown_words=count_unknown_words([clip.reference], [clip.hypothesis], scorer, alphabet),
            outside_vocabulary=tuple(unit for unit in scorer.units(clip.reference, alphabet) if not is_known(unit)),
        )
        for clip in result.clips
    )
    references = (clip.reference for clip in clips)
    hypotheses = (clip.hypothesis for clip in clips)
    return replace(result, clips=clips, unknown_words=count_unknown_words(references, hypotheses, scorer, alphabet))


def _warn_of_gaps(result: SetResult) -> None:
    if result.unreadable_rows:
        log.warning("These figures leave out %d unreadable rows of %s.", result.unreadable_rows, result.name)
    if result.model_labelled:
        log.warning("These figures count %d model-labelled transcripts as right.", result.model_labelled)
    lossless = sum(not math.isfinite(clip.loss) for clip in result.clips)
    if lossless:
        log.warning("%d clips count towards WER and CER only: no output can spell their transcripts.", lossless)
