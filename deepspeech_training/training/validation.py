"""Scoring the dev and metrics sets between epochs: the loss, and greedy error rates from the same pass."""

import logging
import math
from dataclasses import astuple, dataclass
from functools import partial
from typing import Dict, Iterator, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.tensorflow.failures import explaining_failures
from deepspeech_training.checkpoints.sidecar import DevFigures
from deepspeech_training.cluster.team import ALONE, Workers
from deepspeech_training.evaluation.results import ErrorCounts, count_errors, greedy_text
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.io.progress import Progress
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.signals import Interruption
from deepspeech_training.training.best import measure_name
from deepspeech_training.training.data import LoadedStep, PlannedSet, TrainingData
from deepspeech_training.training.native_towers import AnyTowers
from deepspeech_training.training.settings import TrainSettings
from deepspeech_training.training.summaries import Summaries

log = logging.getLogger(__name__)

_PHRASES = {
    "dev": ("Validation", "Validating", "Finished validating"),
    "dev_augmented": ("Augmented", "Augmented validation of", "Finished augmented validation of"),
    "metrics": ("Metrics", "Metrics for", "Metrics for"),
}


@dataclass(frozen=True)
class Score:
    """Sums only, so that the scores of any parts of the clips add up to that of them all."""

    loss_sum: float = 0.0
    clips: int = 0
    errors: ErrorCounts = ErrorCounts()  # counted only where they are needed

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
        data: TrainingData,
        alphabet: Alphabet,
        towers: AnyTowers,
        summaries: Summaries,
        interruption: Interruption,
        workers: Workers = ALONE,
        is_fine_tuning: bool = False,
    ) -> None:
        self._data, self._workers = data, workers
        self._alphabet, self._towers, self._summaries, self._interruption = alphabet, towers, summaries, interruption
        self._shows_progress, self._best_by = settings.show_progress, settings.schedule.best_by
        self._counts_errors = self._best_by != "loss" or is_fine_tuning
        self.latest = ""  # the last dev figure, in a few words

    def recall(self, best: Optional[DevFigures]) -> None:
        """A run that goes on has only its best figure to show, until it validates."""
        if best and not self.latest:
            self.latest = f"best dev {measure_name(self._best_by)} {self._deciding_figure(best)}"

    def after_epoch(self, epoch: int, step: int) -> Optional[DevFigures]:
        """Score, show and record every set. Gives the figures of the dev sets, if there are any."""
        recorded = self._score(self._data.dev, "dev", epoch, step)
        augmented = self._score(self._data.dev_augmented, "dev_augmented", epoch, step)
        dev = self._together(f"Epoch {epoch}", recorded, augmented) if self._data.dev else None
        self._score(self._data.metrics, "metrics", epoch, step)
        return dev

    def measure(self, subject: str) -> DevFigures:
        """Score the dev sets for weights that end no epoch, and so get no curve and none of DeepSpeech's lines."""
        recorded = sum((self._measure_set(subject, planned, "") for planned in self._data.dev), Score())
        augmented = (self._measure_set(subject, planned, ", augmented") for planned in self._data.dev_augmented)
        return self._together(subject, recorded, sum(augmented, Score()))

    def _measure_set(self, subject: str, planned: PlannedSet, condition: str) -> Score:
        score = sum((self._score_step(loaded) for loaded in self._steps(planned)), Score())
        log.info("%s on %s%s - %s", subject, planned.clips.name, condition, self._describe(score))
        return score

    def _together(self, subject: str, recorded: Score, augmented: Score) -> DevFigures:
        score = recorded + augmented
        self.latest = f"dev {measure_name(self._best_by)} {self._deciding_figure(self._figures(recorded))}"
        if augmented.clips:
            self.latest += f", augmented {self._deciding_figure(self._figures(augmented))}"
            log.info("%s on dev, as recorded and augmented together - %s", subject, self._describe(score))
        return self._figures(score)

    def _figures(self, score: Score) -> DevFigures:
        return DevFigures(score.loss, **self._rates(score))

    def _deciding_figure(self, figures: DevFigures) -> str:
        return format(getattr(figures, self._best_by), ".2f" if self._best_by == "loss" else ".1%")

    def _rates(self, score: Score) -> Dict[str, float]:
        return {"wer": score.errors.wer, "cer": score.errors.cer} if self._counts_errors else {}

    def _describe(self, score: Score) -> str:
        figures = {"loss": score.loss, **self._rates(score)}
        return ", ".join(f"{measure_name(name)}: {value:f}" for name, value in figures.items())

    def _score(self, sets: Sequence[PlannedSet], phase: str, epoch: int, step: int) -> Score:
        score = sum((self._score_set(planned, phase, epoch, step) for planned in sets), Score())
        if sets:
            self._summaries.add(phase, step, epoch_loss=score.loss, **self._rates(score))
        return score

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
        if self._best_by != "loss":
            heard = f"{name}, augmented" if phase == "dev_augmented" else name
            rates = score.errors.wer, score.errors.cer
            log.info("Greedy decoding of epoch %d on %s - WER: %f, CER: %f", epoch, heard, *rates)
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
