"""Noticing that training steps wait for the loader, and saying what would help."""

import logging
import time
from typing import Callable, Iterator, TypeVar

from deepspeech_training.data.loader import automatic_workers
from deepspeech_training.data.settings import LoaderSettings
from deepspeech_training.runtime.cores import usable_cores

log = logging.getLogger(__name__)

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
            yield "--feature_cache PREFIX on a local disk spares later epochs the reading and decoding."
        if settings.augment and not settings.cache_for_epochs:
            yield "With the cache, --cache_for_epochs N draws --augment's effects on the waveform only every N epochs."
