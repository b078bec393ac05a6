"""Which layers of an encoder to build on: a head learns each of a few on a little speech, and dev clips judge them."""

import logging
from dataclasses import replace
from typing import List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.prepare import prepare_training_set
from deepspeech_training.evaluation.results import ErrorCounts, count_errors, greedy_text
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
_AS_GOOD = 1.05  # times the least CER
_TRAIN_SECONDS, _DEV_SECONDS, _BATCH_SECONDS = 480, 180, 12
_WIDTH, _STEPS, _RATE = 128, 400, 0.008
_STEP = StepSettings((0.3,) * 4, beta2=0.98, clip_gradient_norm=1, optimizer="muon", weight_decay=1)


def _batches(clips: ClipSet, seconds: float, spec: ModelSpec, progress: Progress) -> List[Batch]:
    """About that much of the set, from clips of all lengths."""
    plan = plan_epoch(clips.durations, PlanSettings(batch_seconds=_BATCH_SECONDS, order="sorted"), epoch=0)
    batches = []
    with Loader(clips, spec.alphabet, spec.features) as loader:
        for (batch,) in loader.steps(plan[:: max(1, round(clips.durations.sum() / seconds))]):
            batches.append(replace(batch, features=batch.features.astype(np.float16)))
            progress.step(batch.audio_seconds)
    return batches


def _dev_cer(spec: ModelSpec, columns: slice, train: Sequence[Batch], dev: Sequence[Batch], seed: int) -> float:
    """Not the loss, which holds it against a layer that the head is surer of."""

    def narrowed(batch: Batch) -> Batch:
        return replace(batch, features=batch.features[..., columns].astype(np.float32))

    geometry = replace(spec.geometry, n_hidden=_WIDTH, inputs=columns.stop - columns.start)
    with NativeTowers(geometry, _STEP, choose_compute(ComputeSettings())) as towers:
        towers.load(initial_weights(geometry, seed))
        for step, turn in enumerate(np.random.RandomState(0).randint(len(train), size=_STEPS)):
            _, norm = towers.compute_gradients([narrowed(train[turn])], seed, step, 1.0)
            towers.apply_gradients(_RATE * (1 - step / _STEPS), norm)
        _, paths = towers.losses_and_paths(list(map(narrowed, dev)))
    references = (clip.transcript for batch in dev for clip in batch.clips)
    texts = (greedy_text(path, spec.alphabet) for path in paths)
    return sum(map(count_errors, references, texts), ErrorCounts()).cer


def best_layers(pretrained: Pretrained, spec: ModelSpec, settings: TrainSettings) -> Tuple[int, ...]:
    """The encoder runs once for all layers. Those that do about as well as the best are mixed.

    So short a trial cannot tell those apart, and their mean tends to beat each of them.
    """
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
    rates = {layer: _dev_cer(spec, each, train, dev, settings.seed) for layer, each in zip(layers, columns)}
    best = tuple(layer for layer in layers if rates[layer] <= _AS_GOOD * min(rates.values()))
    table = ", ".join(f"{rate:.1%} at layer {layer}" for layer, rate in rates.items())
    log.info("In a short trial, the dev CER was %s.", table, extra=HEADLINE)
    return best
