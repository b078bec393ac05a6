"""Which layer of an encoder to build on: a head learns each of a few, on a little speech, and dev clips judge them."""

import logging
from dataclasses import replace
from typing import List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.prepare import prepare_training_set
from deepspeech_training.feeding.loader import Batch, Loader
from deepspeech_training.feeding.plan import plan_epoch
from deepspeech_training.feeding.settings import PlanSettings
from deepspeech_training.io.progress import HEADLINE, Progress
from deepspeech_training.network import initial_weights
from deepspeech_training.spec import ModelSpec, Pretrained
from deepspeech_training.training.native_towers import NativeTowers
from deepspeech_training.training.settings import StepSettings, TrainSettings

log = logging.getLogger(__name__)

_DEPTHS = (0.4, 0.5, 0.6, 0.7, 0.8, 1.0)  # as shares of the encoder's
_TRAIN_SECONDS, _DEV_SECONDS, _BATCH_SECONDS = 480, 120, 12
_STEPS = 400
_RATE = 0.004
_STEP = StepSettings((0.3,) * 4, beta2=0.98, clip_gradient_norm=1, optimizer="muon")


def _batches(clips: ClipSet, seconds: float, spec: ModelSpec, progress: Progress) -> List[Batch]:
    """About that much of the set, from clips of all lengths."""
    plan = plan_epoch(clips.durations, PlanSettings(batch_seconds=_BATCH_SECONDS, order="sorted"), epoch=0)
    batches = []
    with Loader(clips, spec.alphabet, spec.features) as loader:
        for (batch,) in loader.steps(plan[:: max(1, round(clips.durations.sum() / seconds))]):
            batches.append(replace(batch, features=batch.features.astype(np.float16)))
            progress.step(batch.audio_seconds)
    return batches


def _dev_loss(spec: ModelSpec, columns: slice, train: Sequence[Batch], dev: Sequence[Batch], seed: int) -> float:
    def narrowed(batch: Batch) -> Batch:
        return replace(batch, features=batch.features[..., columns].astype(np.float32))

    geometry, random = replace(spec.geometry, inputs=columns.stop - columns.start), np.random.RandomState(0)
    with NativeTowers(geometry, _STEP, choose_compute(ComputeSettings())) as towers:
        towers.load(initial_weights(geometry, seed))
        for step in range(_STEPS):
            _, norm = towers.compute_gradients([narrowed(train[random.randint(len(train))])], seed, step, 1.0)
            towers.apply_gradients(_RATE * (1 - step / _STEPS), norm)
        return float(towers.losses(list(map(narrowed, dev))).mean())


def best_layers(pretrained: Pretrained, spec: ModelSpec, settings: TrainSettings) -> Tuple[int, ...]:
    """The encoder runs once for all of them."""
    layers = sorted({max(1, round(share * pretrained.depth)) for share in _DEPTHS})
    if len(layers) == 1:
        return tuple(layers)
    spec, data = spec.on_encoder(pretrained.features(*((layer,) for layer in layers))), settings.data

    def batches(paths: Sequence[str], seconds: float) -> List[Batch]:
        clips = prepare_training_set(paths, spec.alphabet, spec.framing, data.check)
        with Progress("Encoding for a trial", min(seconds, clips.durations.sum()), settings.show_progress) as progress:
            return _batches(clips, seconds, spec, progress)

    train = batches(data.train_files, _TRAIN_SECONDS)
    dev = batches(data.dev_files, _DEV_SECONDS) if data.dev_files else train[::5]
    train = train if data.dev_files else [batch for place, batch in enumerate(train) if place % 5] or train
    width = spec.features.width // len(layers)
    columns = [slice(start, start + width) for start in range(0, spec.features.width, width)]
    losses = [_dev_loss(spec, each, train, dev, settings.seed) for each in columns]
    best = layers[int(np.nanargmin(losses))]
    table = ", ".join(f"{loss:.1f} at {layer}" for layer, loss in zip(layers, losses))
    log.info("Layer %d did best in a short trial. The dev loss was %s.", best, table, extra=HEADLINE)
    return (best,)
