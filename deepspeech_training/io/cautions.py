"""Collecting the warnings about data and models as they are logged, so that a report can repeat them."""

import contextlib
import logging
from contextvars import ContextVar
from typing import Iterable, Iterator, List, Optional

log = logging.getLogger(__name__)

_PACKAGE = "deepspeech_training"
# These modules warn of the machine and its files, which changes no figure.
_OF_THE_MACHINE = tuple(
    f"{_PACKAGE}.{name}"
    for name in (
        *("backends", "cluster", "devices", "runtime.base.jit", "checkpoints.store", "jobs.building.record"),
        *("feeding.cache", "feeding.scratch", "corpus.measure", "io.storage", "training.data", "training.summaries"),
    )
)
_collected: ContextVar[Optional[List[str]]] = ContextVar("cautions", default=None)


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.cautions: List[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not record.name.startswith(_OF_THE_MACHINE):
            self.cautions.append(record.getMessage())


def warn_again(cautions: Iterable[str]) -> None:
    for caution in cautions:
        log.warning("%s", caution)


def _handlers_of(logger: logging.Logger) -> List[logging.Handler]:
    return logger.handlers + (_handlers_of(logger.parent) if logger.propagate and logger.parent else [])


@contextlib.contextmanager
def collected_cautions() -> Iterator[List[str]]:
    """A list that grows by each warning, whatever the log's level. Blocks within this one get the same list."""
    outer = _collected.get()
    if outer is not None:
        yield outer
        return
    logger, collector = logging.getLogger(_PACKAGE), _Collector()
    least = logger.getEffectiveLevel()

    def was_shown(record: logging.LogRecord) -> bool:
        return record.levelno >= least or not record.name.startswith(_PACKAGE)

    with contextlib.ExitStack() as restore:
        restore.callback(_collected.reset, _collected.set(collector.cautions))
        # Python prints warnings by itself only while there is no handler at all.
        stand_ins = [logging.lastResort] if logging.lastResort and not logger.hasHandlers() else []
        if least > logging.WARNING:
            for handler in _handlers_of(logger) + stand_ins:
                handler.addFilter(was_shown)
                restore.callback(handler.removeFilter, was_shown)
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        for handler in (collector, *stand_ins):
            logger.addHandler(handler)
            restore.callback(logger.removeHandler, handler)
        yield collector.cautions
