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
_MOST_IN_A_MIX = 4
_TRAIN_SECONDS, _DEV_SECONDS, _BATCH_SECONDS = 480, 180, 12
_WIDTH, _STEPS, _RATE = 128, 400, 0.008
_STEP = StepSettings((0.3,) * 4, beta2=0.98, clip_gradient_norm=1, optimizer="muon", weight_decay=1)

Mix = Tuple[int, ...]


def _batches(clips: ClipSet, seconds: float, spec: ModelSpec, progress: Progress) -> List[Batch]:
    """About that much of the set, from clips of all lengths."""
    plan = plan_epoch(clips.durations, PlanSettings(batch_seconds=_BATCH_SECONDS, order="sorted"), epoch=0)
    batches = []
    with Loader(clips, spec.alphabet, spec.features) as loader:
        for (batch,) in loader.steps(plan[:: max(1, round(clips.durations.sum() / seconds))]):
            batches.append(replace(batch, features=batch.features.astype(np.float16)))
            progress.step(batch.audio_seconds)
    return batches


class _Trial:
    """The rows of some layers side by side, for which the encoder runs once."""

    def __init__(self, layers: Sequence[int], spec: ModelSpec, settings: TrainSettings) -> None:
        self._layers, self._spec, self._settings = layers, spec, settings
        self._width = spec.features.width // len(layers)
        data = settings.data
        train = self._encoded(data.train_files, _TRAIN_SECONDS)
        self._dev = self._encoded(data.dev_files, _DEV_SECONDS) if data.dev_files else train[::5]
        self._train = train if data.dev_files else [batch for place, batch in enumerate(train) if place % 5] or train

    def _encoded(self, paths: Sequence[str], seconds: float) -> List[Batch]:
        spec, settings = self._spec, self._settings
        clips = prepare_training_set(paths, spec.alphabet, spec.framing, settings.data.check)
        with Progress("Encoding for a trial", min(seconds, clips.durations.sum()), settings.show_progress) as progress:
            return _batches(clips, seconds, spec, progress)

    def _mixed(self, batch: Batch, mix: Mix) -> Batch:
        by_layer = dict(zip(self._layers, np.split(batch.features, len(self._layers), axis=2)))
        return replace(batch, features=np.array([by_layer[layer] for layer in mix], np.float32).mean(axis=0))

    def dev_cer(self, mix: Mix) -> float:
        """Not the loss, which holds it against a layer that the head is surer of."""
        geometry, seed = replace(self._spec.geometry, n_hidden=_WIDTH, inputs=self._width), self._settings.seed
        turns = np.random.RandomState(0).randint(len(self._train), size=_STEPS)
        with NativeTowers(geometry, _STEP, choose_compute(ComputeSettings())) as towers:
            towers.load(initial_weights(geometry, seed))
            for step, turn in enumerate(turns):
                _, norm = towers.compute_gradients([self._mixed(self._train[turn], mix)], seed, step, 1.0)
                towers.apply_gradients(_RATE * (1 - step / _STEPS), norm)
            _, paths = towers.losses_and_paths([self._mixed(batch, mix) for batch in self._dev])
        references = (clip.transcript for batch in self._dev for clip in batch.clips)
        texts = (greedy_text(path, self._spec.alphabet) for path in paths)
        return sum(map(count_errors, references, texts), ErrorCounts()).cer


def _named(mix: Mix) -> str:
    return "+".join(map(str, mix))


def best_layers(pretrained: Pretrained, spec: ModelSpec, settings: TrainSettings) -> Mix:
    """Each is tried alone, and then the best two, three and four together. Of equals, the first is taken."""
    layers = sorted({max(1, round(share * pretrained.depth)) for share in _DEPTHS})
    if len(layers) == 1:
        return tuple(layers)
    alone = [(layer,) for layer in layers]
    trial = _Trial(layers, spec.on_encoder(pretrained.features(*alone)), settings)
    rates = {tuple(mix): trial.dev_cer(mix) for mix in alone}
    ranked = sorted(layers, key=lambda layer: rates[(layer,)])
    for count in range(2, min(_MOST_IN_A_MIX, len(layers)) + 1):
        mix = tuple(sorted(ranked[:count]))
        rates[mix] = trial.dev_cer(mix)
    best = min(rates, key=lambda mix: rates[mix])
    table = ", ".join(f"{rate:.1%} at {_named(mix)}" for mix, rate in rates.items())
    log.info("Layer %s did best in a short trial. The dev CER was %s.", _named(best), table, extra=HEADLINE)
    return best
