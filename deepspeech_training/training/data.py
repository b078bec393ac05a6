"""A run's training, dev and metrics sets: checked, planned and loaded, with a word if steps wait for them."""

import contextlib
import hashlib
import logging
import time
from dataclasses import dataclass, replace
from typing import Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple, TypeVar

import numpy as np

from deepspeech_training.cluster.team import Workers
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.prepare import prepare_training_set, warn_if_model_labelled
from deepspeech_training.corpus.report import counted, length_of_audio
from deepspeech_training.corpus.splits import split_off_dev
from deepspeech_training.feeding.encoded import copies_for
from deepspeech_training.feeding.loader import Batch, Loader, automatic_workers
from deepspeech_training.feeding.plan import Step, heaviest_step, plan_epoch
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.feeding.settings import DEFAULT_SEED, HELD_OUT_SEED, DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.settings import given_or
from deepspeech_training.spec import ModelSpec
from deepspeech_training.training import best

log = logging.getLogger(__name__)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode("utf-8")).hexdigest()[:16]


@dataclass(frozen=True)
class LoadedStep:
    """One worker's batches of a step, and their place in the whole step."""

    batches: List[Batch]
    first_share: int  # how many of the step's batches are earlier workers'
    step_clips: int
    step_seconds: float = 0.0
    following: Sequence[Batch] = ()  # those of the next step, if they were asked for


@dataclass(frozen=True)
class PlannedSet:
    """A set of clips, with the means to plan and load its steps."""

    clips: ClipSet
    loader: Loader
    plan_settings: PlanSettings
    weights: Optional[np.ndarray] = None  # how often each clip is heard in an epoch, unless each is heard once

    def plan(self, epoch: int, shares: int) -> Sequence[Step]:
        return plan_epoch(self.clips.durations, self.plan_settings, epoch, shares, self.weights)

    def heaviest_step(self, shares: int) -> Step:
        return heaviest_step(self.clips.durations, self.plan_settings, shares, self.weights)

    def seconds_of(self, step: Step) -> float:
        return float(sum(self.clips.durations[batch % len(self.clips)].sum() for batch in step))

    @property
    def seconds_heard(self) -> np.ndarray:
        """Of each clip, in an average epoch."""
        return self.clips.durations if self.weights is None else self.clips.durations * self.weights

    @property
    def weights_identity(self) -> str:
        return "" if self.weights is None else _digest(self.weights.tolist())

    def loaded_steps(
        self,
        plan: Sequence[Step],
        workers: Workers,
        epoch: int = 0,
        start: int = 0,
        clock: Tuple[float, float] = (0.0, 0.0),
        looks_ahead: bool = False,
    ) -> Iterator[LoadedStep]:
        """Load this worker's part of each step of `plan[start:]`, and no other clip."""
        own = plan if workers.size == 1 else [workers.own(step) for step in plan]
        loaded = self.loader.steps(own, epoch, start, clock)
        following: List[Batch] = []
        for step in plan[start:]:
            batches = following or next(loaded)
            following = next(loaded, []) if looks_ahead else []
            seconds = self.seconds_of(step)
            yield LoadedStep(batches, workers.rank * len(batches), sum(map(len, step)), seconds, following)
        loaded.close()

    def plan_identity(self, shares: int) -> str:
        """Equal for two runs whose steps hold the same clips, however those are shared among towers."""
        plan = self.plan_settings
        size = (plan.batch_seconds, shares) if plan.batch_seconds else plan.batch_size * shares
        clips = self.clips.fingerprint + self.weights_identity
        # Checkpoints hold this digest, so its parts cannot change, the constant among them.
        return _digest(clips, size, plan.order, plan.reverse, plan.shuffle_start, plan.seed, "longest anywhere")


@dataclass(frozen=True)
class TrainingData:
    """All the sets of a run."""

    train: PlannedSet
    dev: List[PlannedSet]
    metrics: List[PlannedSet]
    dev_augmented: Sequence[PlannedSet] = ()  # the dev sets again, under --dev_augment
    dev_augment: Tuple[str, ...] = ()

    @property
    def all_sets(self) -> List[PlannedSet]:
        return [self.train, *self.dev, *self.dev_augmented, *self.metrics]

    @property
    def hours(self) -> float:
        """Of the training clips."""
        return float(self.train.clips.durations.sum()) / 3600

    @property
    def epoch_hours(self) -> float:
        """The same, with each clip counted as often as an epoch hears it."""
        return float(self.train.seconds_heard.sum()) / 3600

    def with_batch_seconds(self, seconds: float) -> "TrainingData":
        plan_settings = replace(self.train.plan_settings, batch_seconds=seconds)
        return replace(self, train=replace(self.train, plan_settings=plan_settings))

    def dev_identity(self, best_by: str) -> str:
        clips = _digest(*sorted(planned.clips.fingerprint for planned in self.dev)) if self.dev else ""
        return best.dev_identity(clips, _digest(*self.dev_augment) if self.dev_augment else "", best_by)

    @property
    def facts(self) -> Dict[str, str]:
        """Equal on two machines whose sets have the same lengths and transcripts, wherever their files are."""
        sets = {"The training set": [self.train], "The dev sets": self.dev, "The metrics sets": self.metrics}
        facts = {
            name: " and ".join(f"{len(planned.clips)} clips (digest {planned.clips.fingerprint})" for planned in group)
            or "none"
            for name, group in sets.items()
        }
        return {**facts, "The digest of the clips' weights": self.train.weights_identity or "none"}


def plain_features(clips: ClipSet, indices: np.ndarray, spec: ModelSpec) -> Iterator[np.ndarray]:
    """The MFCCs of each of these few clips, without augmentation."""
    with Loader(clips, spec.alphabet, spec.features, LoaderSettings(workers=1)) as loader:
        for (batch,) in loader.steps([[index] for index in indices[:, None]]):
            yield batch.features[0]


def _clip_weights(clips: ClipSet, set_weights: Mapping[str, float]) -> Optional[np.ndarray]:
    if set(set_weights.values()) <= {1}:
        return None
    return np.array([set_weights[manifest] for manifest in clips.columns["manifest"]])


def _log_shares(planned: PlannedSet, settings: DataSettings) -> None:
    clips, heard = planned.clips, planned.seconds_heard
    by_model = clips.model_labelled
    lines = [f"An epoch hears {length_of_audio(heard.sum())}:"]
    for path in dict.fromkeys(settings.train_files):
        own = clips.columns["manifest"] == path
        amount = f"{counted(int(own.sum()), 'clip')}, {length_of_audio(clips.durations[own].sum())}"
        mark = f", {by_model[own].sum()} model-labelled" if by_model[own].any() else ""
        weight = settings.set_weights.get(path, 1)
        lines.append(f"  {heard[own].sum() / heard.sum():>6.1%} {path} (weight {weight:g}; {amount}{mark})")
    log.info("%s", "\n".join(lines))


@contextlib.contextmanager
def open_data(spec: ModelSpec, settings: DataSettings) -> Iterator[TrainingData]:
    def checked(paths: Sequence[str], limit: int, reverse: bool) -> ClipSet:
        return prepare_training_set(paths, spec.alphabet, spec.framing, settings.check, limit, reverse)

    train = checked(settings.train_files, settings.limit_train, settings.plan.reverse)
    dev, metrics = (
        [checked([path], settings.limit_dev, settings.reverse_dev) for path in paths]
        for paths in (settings.dev_files, settings.metrics_files)
    )
    if settings.dev_split:
        train, held_out = split_off_dev(train, settings.dev_split, given_or(settings.plan.seed, DEFAULT_SEED))
        dev.append(held_out)
    for clips in (*dev, *metrics):
        warn_if_model_labelled(clips)

    plain_loader = replace(settings.loader, augment=(), cache_for_epochs=0, encoder_copies=None)
    plain_plan = PlanSettings(settings.dev_batch_size, order="sorted", reverse=settings.reverse_dev)
    scratch_bytes = None if settings.loader.scratch_gb is None else round(1e9 * settings.loader.scratch_gb)
    with Scratch(scratch_bytes) as scratch, contextlib.ExitStack() as loaders:

        def planned(
            clips: ClipSet, loader: LoaderSettings = plain_loader, plan: PlanSettings = plain_plan
        ) -> PlannedSet:
            opened = loaders.enter_context(Loader(clips, spec.alphabet, spec.features, loader, scratch))
            return PlannedSet(clips, opened, plan)

        weights = _clip_weights(train, settings.set_weights)
        copies = given_or(settings.loader.encoder_copies, copies_for(train.durations.sum() / 3600))
        training = planned(train, replace(settings.loader, encoder_copies=copies), settings.plan)
        training = replace(training, weights=weights)
        if len(settings.train_files) > 1 or weights is not None:
            _log_shares(training, settings)
        # The draw does not follow the run's seed, so that the figures of different runs can be compared.
        dev_loader = replace(plain_loader, augment=settings.dev_augment, seed=HELD_OUT_SEED)
        augmented = [planned(clips, dev_loader) for clips in dev if settings.dev_augment]
        yield TrainingData(
            training, list(map(planned, dev)), list(map(planned, metrics)), augmented, settings.dev_augment
        )


_Step = TypeVar("_Step")

_SECONDS_JUDGED = 30.0
_NOTABLE_FRACTION = 0.2


class DataWait:
    """A stopwatch on the loader. It warns once in a run, of a half minute in which steps waited much."""

    def __init__(self, settings: LoaderSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._clock = settings, clock
        self._waited = 0.0
        self._worked = 0.0
        self._has_warned = False

    def timed(self, steps: Iterator[_Step]) -> Iterator[_Step]:
        """The same steps. The wait for an epoch's first is not counted, since nothing can be loaded ahead of it."""
        asked_at = None
        for step in steps:
            given_at = self._clock()
            if asked_at is not None:
                self._waited += given_at - asked_at
            yield step
            asked_at = self._clock()
            self._worked += asked_at - given_at
            self._judge()

    def _judge(self) -> None:
        seconds = self._waited + self._worked
        if seconds < _SECONDS_JUDGED:
            return
        fraction = self._waited / seconds
        self._waited = self._worked = 0.0
        if fraction >= _NOTABLE_FRACTION and not self._has_warned:
            self._has_warned = True
            advice = "\n".join(self._advice())
            log.warning("Steps waited for data for %.0f%% of the last %.0f s.\n%s", 100 * fraction, seconds, advice)

    def _advice(self) -> Iterator[str]:
        settings, cores = self._settings, usable_cores()
        workers = settings.workers or automatic_workers()
        if workers < cores:
            yield f"The loader uses {workers} of the {cores} cores; --loader_workers gives it more."
        else:
            yield f"The loader uses every core ({cores}); a machine with more would load faster."
        if settings.feature_cache:
            yield "Once --feature_cache is full, later epochs load faster."
        else:
            yield "--feature_cache PREFIX on a local disk spares later epochs and runs all reading of the audio."
        if settings.augment and not settings.cache_for_epochs:
            yield "With the cache, --cache_for_epochs N draws --augment's effects on the waveform only every N epochs."
