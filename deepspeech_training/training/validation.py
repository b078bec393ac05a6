"""Scoring the dev and metrics sets between epochs: the loss, and greedy error rates from the same pass."""

import logging
import math
from dataclasses import astuple, dataclass
from functools import partial
from typing import Iterator, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.tensorflow.failures import explaining_failures
from deepspeech_training.cluster.team import ALONE, Workers
from deepspeech_training.data.loader import Batch
from deepspeech_training.evaluation.results import ErrorCounts, count_errors, greedy_text
from deepspeech_training.io.progress import Progress
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.signals import Interruption
from deepspeech_training.training.data import LoadedStep, PlannedSet
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.summaries import Summaries
from deepspeech_training.training.towers import Towers

log = logging.getLogger(__name__)

_PHRASES = {
    "dev": ("Validation", "Validating", "Finished validating"),
    "metrics": ("Metrics", "Metrics for", "Metrics for"),
}


@dataclass(frozen=True)
class Score:
    """Sums only, so that the scores of any parts of the clips add up to that of them all."""

    loss_sum: float = 0.0
    clips: int = 0
    errors: ErrorCounts = ErrorCounts()  # counted only for --best_by wer

    @property
    def loss(self) -> float:
        return self.loss_sum / self.clips if self.clips else math.nan

    def __add__(self, other: "Score") -> "Score":
        return Score(self.loss_sum + other.loss_sum, self.clips + other.clips, self.errors + other.errors)


def faulty_clips(batches: Sequence[Batch], losses: np.ndarray, workers: Workers = ALONE) -> str:
    """The clips whose loss is not finite, or all of them if the fault is in the gradient."""
    ids = workers.concatenate([clip.id for batch in batches for clip in batch.clips])
    return ",".join([name for name, loss in zip(ids, losses) if not math.isfinite(loss)] or ids)


class Validation:
    """The scoring of dev and metrics sets between epochs, on the towers that train."""

    def __init__(
        self,
        settings: TrainSettings,
        alphabet: Alphabet,
        towers: Towers,
        summaries: Summaries,
        interruption: Interruption,
        workers: Workers = ALONE,
    ) -> None:
        self._workers = workers
        self._alphabet, self._towers, self._summaries, self._interruption = alphabet, towers, summaries, interruption
        self._shows_progress, self._counts_errors = settings.show_progress, settings.schedule.best_by == "wer"

    def score(self, feeds: List[PlannedSet], phase: str, epoch: int, step: int) -> Optional[Score]:
        """Over all the clips of these sets (`feeds`), if there are any. `phase` is dev or metrics."""
        if not feeds:
            return None
        score = sum((self._score_set(planned, phase, epoch, step) for planned in feeds), Score())
        rates = {"wer": score.errors.wer, "cer": score.errors.cer} if self._counts_errors else {}
        self._summaries.add(phase, step, epoch_loss=score.loss, **rates)
        return score

    def glance(self, feeds: List[PlannedSet], steps_done: int) -> None:
        """Show how the dev sets fare in the middle of an epoch. Nothing is recorded."""
        for planned in feeds:
            score = sum((self._score_step(loaded) for loaded in self._steps(planned)), Score())
            rates = f", WER: {score.errors.wer:f}, CER: {score.errors.cer:f}" if self._counts_errors else ""
            log.info("First look at %s, after %d steps - loss: %f%s", planned.clips.name, steps_done, score.loss, rates)

    def _steps(self, planned: PlannedSet) -> Iterator[LoadedStep]:
        return planned.loaded_steps(planned.plan(0, self._towers.count * self._workers.size), self._workers)

    def _score_step(self, loaded: LoadedStep) -> Score:
        batches = loaded.batches
        with explaining_failures(batches, "--dev_batch_size"):
            losses, errors = self._interruption.abandonable(partial(self._run_together, batches))
        if not np.isfinite(losses).all():
            log.error("These clips gave a non-finite loss: %s", faulty_clips(batches, losses, self._workers))
        return Score(float(losses.sum()), len(losses), errors)

    def _score_set(self, planned: PlannedSet, phase: str, epoch: int, step: int) -> Score:
        title, opening, closing = _PHRASES[phase]
        name, shown, score = planned.clips.name, self._shows_progress, Score()
        if not shown:
            log.info("%s epoch %d on %s...", opening, epoch, name)
        with Progress(f"Epoch {epoch} | {title:>10}", planned.clips.durations.sum(), shown, name) as progress:
            for loaded in self._steps(planned):
                of_step = self._score_step(loaded)
                score += of_step
                self._summaries.add(phase, step, step_loss=of_step.loss)
                progress.step(loaded.step_seconds, score.loss)
        log.info("%s epoch %d on %s - loss: %f", closing, epoch, name, score.loss)
        if self._counts_errors:
            log.info(
                "Greedy decoding of epoch %d on %s - WER: %f, CER: %f", epoch, name, score.errors.wer, score.errors.cer
            )
        return score

    def _run_together(self, batches: Sequence[Batch]) -> Tuple[np.ndarray, ErrorCounts]:
        own_losses, own_errors = self._run(batches)
        losses, errors = zip(*self._workers.gather((own_losses.tolist(), astuple(own_errors))))
        return np.concatenate(losses), sum((ErrorCounts(*counts) for counts in errors), ErrorCounts())

    def _run(self, batches: Sequence[Batch]) -> Tuple[np.ndarray, ErrorCounts]:
        if not self._counts_errors:
            return self._towers.losses(batches), ErrorCounts()
        losses, paths = self._towers.losses_and_paths(batches)
        clips = (clip for batch in batches for clip in batch.clips)
        errors = (count_errors(clip.transcript, greedy_text(path, self._alphabet)) for clip, path in zip(clips, paths))
        return losses, sum(errors, ErrorCounts())
