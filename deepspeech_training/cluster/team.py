"""The workers of a run: they trade small facts through the chief, and when one stops, all do. No TensorFlow."""

import contextlib
import logging
import queue
import signal
import sys
import threading
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, TypeVar

from deepspeech_training import __version__
from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.cluster.meeting import (
    Link,
    Silence,
    admit_workers,
    call_chief,
    check_reachable,
    listen,
    resolve,
)
from deepspeech_training.errors import Interrupted, UserError, WorkerFailed
from deepspeech_training.runtime.base.signals import stop_signals
from deepspeech_training.signals import handling

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
_Share = TypeVar("_Share")


class Workers:
    """Every worker must make the same calls in the same order."""

    rank, size = 0, 1

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def own(self, shares: Sequence[_Share]) -> Sequence[_Share]:
        """This worker's equal part of a step's shares."""
        count = len(shares) // self.size
        return shares[self.rank * count : (self.rank + 1) * count]

    def gather(self, value: Any) -> List[Any]:
        """Every worker's value, by rank. It must be one that JSON can hold."""
        return [value]

    def from_chief(self, value: Any) -> Any:
        return self.gather(value)[0]

    def concatenate(self, values: List[Any]) -> List[Any]:
        return [value for part in self.gather(values) for value in part]

    def agree(self, facts: Mapping[str, str]) -> None:
        """Refuse to go on unless all workers have these facts alike."""


ALONE = Workers()


class Team(Workers):
    """When another worker stops, this one is sent SIGTERM. So it notices anywhere, and saves as for any signal."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.settings, self.rank, self.size = settings, settings.rank, len(settings.members)
        self._links: Dict[int, Link] = {}  # the chief has one to each worker, and the others one to the chief
        self._inboxes: List[queue.Queue] = [queue.Queue() for _ in settings.members]
        self._watchers: List[threading.Thread] = []
        self._lock = threading.Lock()
        self._stop: Optional[Dict[str, Any]] = None  # why the run ends early
        self._is_leaving = False
        self._takes_signals = threading.current_thread() is threading.main_thread()

    @contextlib.contextmanager
    def joined(self) -> Iterator["Team"]:
        if sys.platform != "linux":
            raise UserError("Training on many machines needs Linux. Unset TF_CONFIG to train on this one.")
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(handling(stop_signals(), self._on_signal))
            try:
                self._meet(cleanup)
                self.agree({"deepspeech_training's version": __version__, **self.settings.flags})
                yield self
                self.gather(None)
            except BaseException as error:
                self._leave(error)
                if isinstance(error, Interrupted) and self._stop:
                    if self._stop["signal"]:
                        log.info("%s", self._stop["reason"])
                    self.check()
                raise
            self._leave(None)

    def _meet(self, cleanup: contextlib.ExitStack) -> None:
        members = self.settings.members
        log.info(
            "This is %s, one of %d workers. The chief is at %s.", members[self.rank], self.size, members[0].address
        )
        self.listener = cleanup.enter_context(listen(self.settings))
        self.addresses = resolve(self.settings)
        check_reachable(self.settings, self.addresses)
        if self.is_chief:
            admit_workers(self.settings, self.listener, self._admit)
        else:
            self._admit(0, call_chief(self.settings, self.addresses[0]))

    def _admit(self, rank: int, link: Link) -> None:
        link.timeout = self.settings.start_timeout
        link.start_heartbeat()
        self._links[rank] = link
        self._watchers.append(threading.Thread(target=self._watch, args=(rank, link), daemon=True))
        self._watchers[-1].start()

    def end_start_up(self) -> None:
        """From here, `timeout` applies. Loading TensorFlow from a slow disk holds up even the heartbeat."""
        for link in self._links.values():
            link.timeout = self.settings.timeout

    def _watch(self, rank: int, link: Link) -> None:
        fate = "it was killed, or its connection broke"
        try:
            for message in link.messages:
                if "done" in message:
                    return
                if "stop" in message:
                    self._halt(message["stop"])
                else:
                    self._inboxes[rank].put(message["value"])
        except Silence:
            fate = f"nothing has come from it for {link.timeout:g} s (see --worker_timeout)"
            link.close()
        self._halt({"reason": f"Lost {self.settings.members[rank]}: {fate}.", "signal": 0})

    def _halt(self, stop: Dict[str, Any]) -> None:
        with self._lock:
            if self._stop or self._is_leaving:
                return
            if self._takes_signals:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            self._stop = stop

    def check(self) -> None:
        if self._stop:
            raise Interrupted(self._stop["signal"]) if self._stop["signal"] else WorkerFailed(self._stop["reason"])
        if self._is_leaving:  # an abandoned step would wait for ever, and Python's exit for that step
            raise WorkerFailed("This worker has left the run.")

    def _receive(self, rank: int) -> Any:
        while True:
            try:
                return self._inboxes[rank].get(timeout=POLL_SECONDS)
            except queue.Empty:
                self.check()

    def gather(self, value: Any) -> List[Any]:
        """Waits for as long as all the workers live."""
        self.check()
        if not self.is_chief:
            self._links[0].send(value=value)
            return list(self._receive(0))
        values = [value, *map(self._receive, range(1, self.size))]
        for link in self._links.values():
            link.send(value=values)
        return values

    def agree(self, facts: Mapping[str, str]) -> None:
        (chief, expected), *others = zip(self.settings.members, self.gather(dict(facts)))
        for member, found in others:
            differences = [
                f"  {name}: {expected.get(name)} on {chief.task}, but {found.get(name)} on {member.task}"
                for name in {**expected, **found}
                if expected.get(name) != found.get(name)
            ]
            if differences:
                raise UserError("\n".join(["The workers must be alike, and these are not:", *differences]))

    def _on_signal(self, number: int, frame: object) -> None:
        if not (self._is_leaving or isinstance(sys.exc_info()[1], (UserError, KeyboardInterrupt))):
            raise Interrupted(number)
        # An error may be ending the run already, and its message matters more. If not, the next `gather` stops it.
        self._stop = self._stop or self._explain(Interrupted(number))

    def _leave(self, error: Optional[BaseException]) -> None:
        self._is_leaving = True
        with self._lock:  # lets a `_halt` that has begun finish
            farewell = {"done": True} if error is None else {"stop": self._stop or self._explain(error)}
        for link in self._links.values():
            link.send(**farewell)
        if error and self._watchers and not self.is_chief:
            # A scheduler may kill the whole job when one task fails, so stay until the chief has saved.
            self._watchers[0].join(self.settings.timeout)
        for link in self._links.values():
            link.close()

    def _explain(self, error: BaseException) -> Dict[str, Any]:
        who = self.settings.members[self.rank]
        if isinstance(error, Interrupted):
            name = signal.Signals(error.signal_number).name
            return {"reason": f"{name} came to {who}.", "signal": error.signal_number}
        what = error if isinstance(error, (UserError, OSError, WorkerFailed)) else repr(error)
        return {"reason": f"Stopped by {who}, which says: {what}", "signal": 0}
