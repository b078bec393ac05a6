"""Carries out a batch plan on background threads, a few steps ahead of the trainer."""

import logging
import math
import threading
from collections import deque
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Deque, Generator, List, Optional, Sequence, Tuple, Union
from weakref import WeakSet

import numpy as np

from deepspeech_training.corpus.clips import Clip, ClipSet, frames_needed
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations
from deepspeech_training.feeding.augment.effects import SAMPLE, SIGNAL
from deepspeech_training.feeding.cache import FeatureCache
from deepspeech_training.feeding.encoded import EncodedCopies, suited_to_an_encoder
from deepspeech_training.feeding.extractor import Extractor
from deepspeech_training.feeding.plan import Step
from deepspeech_training.feeding.scratch import Scratch
from deepspeech_training.feeding.settings import DEFAULT_SEED, LoaderSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.settings import given_or
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.model import Closable

log = logging.getLogger(__name__)

_STEPS_AHEAD = 2
# Threads gain less and less, since they queue for the GIL between the calls that decode and transform.
_MOST_WORKERS_FOR_A_CPU = 6
_MOST_WORKERS_FOR_A_GPU = 16


@dataclass(frozen=True)
class Batch:
    """The clips that one tower takes at once, padded to one length. It may hold no clips."""

    clips: Sequence[Clip]
    features: np.ndarray  # [clips, frames, width] float32, padded with zeros
    lengths: np.ndarray  # [clips] int32; 0 for a clip under one window
    labels: np.ndarray  # [clips, labels] int32, padded with zeros
    label_lengths: np.ndarray  # [clips] int32; -1 where the alphabet cannot spell the transcript
    audio_seconds: float

    @property
    def rows(self) -> List[np.ndarray]:
        """Each clip's features, without the padding."""
        return [features[:length] for features, length in zip(self.features, self.lengths)]


def automatic_workers(on_gpu: bool = False) -> int:
    """On a CPU, a thread for every three cores, so that the trainer keeps the rest. A GPU leaves all to loading."""
    cores = usable_cores()
    if on_gpu:
        return min(cores, _MOST_WORKERS_FOR_A_GPU)
    return min(math.ceil(cores / 3), _MOST_WORKERS_FOR_A_CPU)


def _padded(rows: Sequence[np.ndarray], trailing: Tuple[int, ...], dtype: type) -> np.ndarray:
    padded: np.ndarray = np.zeros((len(rows), max(map(len, rows), default=0), *trailing), dtype)
    for target, row in zip(padded, rows):
        target[: len(row)] = row
    return padded


def _lengths(rows: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([len(row) for row in rows], np.int32)


def _hold_epochs(settings: LoaderSettings, augmenter: Augmenter, features: FeatureSettings) -> int:
    if not settings.cache_for_epochs:
        return 1
    if not features.are_mfccs:
        log.warning("--cache_for_epochs has no effect on an encoder, which hears fixed copies: see --encoder_copies.")
    elif not settings.feature_cache:
        log.warning("--cache_for_epochs has no effect without --feature_cache.")
    elif not augmenter.changes(SAMPLE, SIGNAL):
        log.info("--cache_for_epochs has no effect: with no --augment on the waveform, the cache never needs renewing.")
    else:
        return settings.cache_for_epochs
    return 1


class Loader(Closable):
    """Turns the steps of a plan over `clips` into batches. Use it as a context manager, and keep it for every epoch."""

    def __init__(
        self,
        clips: ClipSet,
        alphabet: Alphabet,
        features: FeatureSettings,
        settings: LoaderSettings = LoaderSettings(),
        scratch: Optional[Scratch] = None,
    ) -> None:
        """`scratch` is for sets that are read more than once."""
        self._clips, self._alphabet, self._features = clips, alphabet, features
        self._workers = settings.workers or automatic_workers()
        self._passes: WeakSet[Generator[List[Batch], None, None]] = WeakSet()
        seed = given_or(settings.seed, DEFAULT_SEED)
        augmentations = parse_augmentations(settings.augment)
        suited = augmentations if features.are_mfccs else suited_to_an_encoder(augmentations)
        self._augmenter = Augmenter(suited, seed, scratch, clips)
        self._hold_epochs = _hold_epochs(settings, self._augmenter, features)
        self._cache = FeatureCache(settings.feature_cache) if settings.feature_cache else None
        self._extractor: Union[Extractor, EncodedCopies]
        if isinstance(features, EncoderFeatures):
            self._extractor = EncodedCopies(features, self._augmenter, self._cache, settings.encoder_copies)
            return
        self._extractor = Extractor(features, self._augmenter, self._cache, self._hold_epochs, scratch)
        size = self._extractor.stored_bytes(clips)
        if size <= settings.memory_bytes:
            self._extractor.keep_in_memory()
        if self._cache:
            log.info("Caching %s in %s (about %s MB).", clips.name, self._cache.path, f"{math.ceil(size / 1e6):,}")

    def encode_ahead(self, show_progress: bool) -> None:
        """An encoder's rows are computed before training, so that their time and their room are known."""
        if isinstance(self._extractor, EncodedCopies):
            self._extractor.fill_cache(self._clips, show_progress)

    def close(self) -> None:
        for unfinished in list(self._passes):
            unfinished.close()
        if self._cache:
            self._cache.close()

    def steps(
        self, plan: Sequence[Step], epoch: int = 0, start: int = 0, clock: Tuple[float, float] = (0.0, 0.0)
    ) -> Generator[List[Batch], None, None]:
        """The batches of each step of `plan[start:]`. Closing the iterator stops its threads.

        The augmentation clock runs from `clock[0]` to `clock[1]` over the whole plan.
        """
        steps = self._prefetch(plan, epoch, start, clock)
        self._passes.add(steps)
        return steps

    def trial(self, step: Step) -> List[Batch]:
        """The step's batches for trying memory, each clip repeated to the most frames that augmentation can give it."""
        stretch, batches = self._augmenter.most_stretch(), []
        width = self._features.width
        for batch in next(self.steps([step])):
            rows = []
            for clip, frames in zip(batch.clips, batch.rows):
                plain = self._features.frame_count(round(clip.duration * self._features.sample_rate))
                rows.append(np.resize(frames, (max(len(frames), int(plain * stretch)), width)))
            batches.append(replace(batch, features=_padded(rows, (width,), np.float32), lengths=_lengths(rows)))
        return batches

    def _prefetch(
        self, plan: Sequence[Step], epoch: int, start: int, clock: Tuple[float, float]
    ) -> Generator[List[Batch], None, None]:
        # Held draws date from the start of their first epoch, which a run that resumes later can work out too.
        age, span = epoch % self._hold_epochs, clock[1] - clock[0]
        held = Draw(0, epoch - age, round(max(0.0, clock[0] - age * span), 9))
        stop = threading.Event()
        pending: Deque[List[Future]] = deque()
        with ThreadPoolExecutor(self._workers, thread_name_prefix="loader") as pool:
            try:
                for number in range(start, len(plan)):
                    now = Draw(0, epoch, clock[0] + span * number / len(plan))
                    pending.append([pool.submit(self._batch, indices, now, held, stop) for indices in plan[number]])
                    if len(pending) > max(_STEPS_AHEAD, self._workers):
                        yield [batch.result() for batch in pending.popleft()]
                while pending:
                    yield [batch.result() for batch in pending.popleft()]
            finally:
                stop.set()

    def _encode(self, transcript: str) -> Optional[List[int]]:
        try:
            return self._alphabet.encode(transcript)
        except UserError:
            return None

    def _batch(self, indices: np.ndarray, now: Draw, held: Draw, stop: threading.Event) -> Batch:
        clips, features, labels, label_lengths = [], [], [], []
        for occurrence in indices.tolist():
            if stop.is_set():
                raise CancelledError
            index = occurrence % len(self._clips)  # see `plan`
            clip = self._clips[index]
            encoded = self._encode(clip.transcript)
            label_lengths.append(-1 if encoded is None else len(encoded))
            # What is cached belongs to the clip, and the other augmentations to this occurrence of it.
            draws = replace(now, clip=occurrence), replace(held, clip=index)
            features.append(self._extractor.features(clip, *draws, frames_needed(encoded or [])))
            clips.append(clip)
            labels.append(np.array(encoded or [], np.int32))
        return Batch(
            clips=clips,
            features=_padded(features, (self._features.width,), np.float32),
            lengths=_lengths(features),
            labels=_padded(labels, (), np.int32),
            label_lengths=np.array(label_lengths, np.int32),
            audio_seconds=float(sum(clip.duration for clip in clips)),
        )
