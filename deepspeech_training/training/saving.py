"""Saving beside training: a snapshot now, and the writing on a thread of its own."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Callable, Dict, Optional, Sequence

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.catalog import Entry
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.checkpoints.store import RunStore
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.training.best import describe_best
from deepspeech_training.training.native_towers import AnyTowers
from deepspeech_training.training.settings import CheckpointSettings

log = logging.getLogger(__name__)

_NOTABLE_WAIT_SECONDS = 1.0


class Saver:
    """One save is in flight at most, and the store is the writer's until it ends.

    Its lines and its errors come out in the caller's thread, from whichever method first finds it ended.
    """

    def __init__(self, store: RunStore, towers: AnyTowers, settings: CheckpointSettings) -> None:
        self._store, self._towers, self._interval = store, towers, settings.checkpoint_secs
        self._next_command = "The same command" if settings.resume else "The same command with --resume"
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="saver")
        self._in_flight: Optional[Future] = None
        self._prefixes: Dict[str, str] = {}  # of the latest save, by kind, as each is published
        self._ended_at = time.monotonic()
        self._state: Optional[RunState] = None  # the latest that is saved, or being saved
        self._has_failed = self._has_warned = False

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._writer:
            self.wait()

    def begin(self, state: RunState) -> None:
        """Take `state` as saved, since a repeat of the command would start from it."""
        self._state, self._ended_at = state, time.monotonic()

    def variables_writer(self, state: RunState, is_last_use: bool = False) -> Callable[[str], None]:
        write = self._towers.write_variables
        return partial(write, step=state.step, learning_rate=state.learning_rate, is_last_use=is_last_use)

    def save(self, state: RunState, is_best: bool = False) -> None:
        """Start to save the towers' variables as the latest checkpoint, and first as the best if they are."""
        if not self._store.writes:
            return
        asked_at = time.monotonic()
        self.wait()
        waited = time.monotonic() - asked_at
        if waited > _NOTABLE_WAIT_SECONDS and not self._has_warned:
            self._has_warned = True
            log.info("Waited %.1f s for the checkpoint before this one. --validate_every saves less often.", waited)
        self._towers.take_snapshot()
        self._state, self._prefixes = state, {}
        self._in_flight = self._writer.submit(
            self._write, state, (names.BEST, names.LAST) if is_best else (names.LAST,)
        )

    def _write(self, state: RunState, kinds: Sequence[str]) -> None:
        try:
            for kind in kinds:
                self._prefixes[kind] = self._store.save(kind, state, self.variables_writer(state, kind == kinds[-1]))
        finally:
            self._towers.release_snapshot()

    def after_step(self, state: RunState) -> None:
        """Save if --checkpoint_secs have passed. Never waits: that time runs from the end of the save before."""
        if self._in_flight and self._in_flight.done():
            self.wait()
        if not self._in_flight and 0 < self._interval <= time.monotonic() - self._ended_at:
            self.save(state)

    def wait(self) -> None:
        in_flight, self._in_flight = self._in_flight, None
        if not (in_flight and self._state):
            return
        error = in_flight.exception()
        self._ended_at = time.monotonic()
        if names.BEST in self._prefixes:
            figure, prefix = describe_best(self._state), self._prefixes[names.BEST]
            log.info("Saved new best validating model with %s to: %s", figure, prefix)
        if error:
            self._has_failed = True
            raise error

    def best(self) -> Optional[Entry]:
        self.wait()
        return self._store.best()

    def save_on_the_way_out(self, state: RunState) -> None:
        """Unless there is nothing new to save, or a save has failed already."""
        self.wait()
        if self._store.writes and self._state not in (None, state) and not self._has_failed:
            self.save(state)
            self.wait()
            log.info(
                "Saved the run to %s. %s goes on from here.",
                self._prefixes[names.LAST],
                self._next_command,
                extra=HEADLINE,
            )
