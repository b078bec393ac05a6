"""What every protocol has of a client: its connection, its share of the cores, and the server's log and stopping."""

import asyncio
import contextlib
import logging
import math
import time
from dataclasses import dataclass
from typing import Callable, Dict, Iterator, TypeVar

from .limits import Connection, RateLimit
from .scheduler import Share
from .settings import ServerSettings

log = logging.getLogger(__name__)

TIMEOUT_WHEN_STOPPING = 1.0
POLL_SECONDS = 0.5  # how soon a stream that waits sees that the server is stopping, or that its client has gone
STOPPING = "The server is stopping."
_SECONDS_BETWEEN_NOTICES = 60

_Result = TypeVar("_Result")


class BadMessage(Exception):
    """A client's mistake, which ends its connection. The text is ours alone, and short enough for a closing frame."""


class Unavailable(Exception):
    """The server is full, is stopping, or waits no longer."""


class Failure(Exception):
    """A fault of our own. The text is for the client, and the cause is in the log."""


class Notices:
    """Warnings that clients cause. Each kind is logged once in a while, so that no client can fill the log."""

    def __init__(self) -> None:
        self._last_given: Dict[str, float] = {}

    def give(self, kind: str, text: str) -> None:
        now = time.monotonic()
        if now >= self._last_given.get(kind, -math.inf) + _SECONDS_BETWEEN_NOTICES:
            self._last_given[kind] = now
            log.warning("%s", text)


class Stopping:
    """The times, by time.monotonic, at which a server ends its streams. They are infinite while it runs."""

    def __init__(self) -> None:
        self.earliest = math.inf  # for a client between utterances, whose first words may be on their way
        self.deadline = math.inf  # for all

    @property
    def has_begun(self) -> bool:
        return self.deadline < math.inf

    def begin(self, seconds: float) -> None:
        self.earliest = time.monotonic() + TIMEOUT_WHEN_STOPPING
        self.deadline = time.monotonic() + seconds

    def hurry(self) -> None:
        """For a second signal. One that comes at once is no such thing: `timeout` and other wrappers echo the first."""
        if time.monotonic() > self.earliest:
            self.deadline = min(self.deadline, time.monotonic())

    def shorten(self, timeout: float) -> float:
        """No wait for a client is long once the server is stopping."""
        return min(timeout, TIMEOUT_WHEN_STOPPING) if self.has_begun else timeout


@dataclass
class Client:
    """One that has been given a place among the --max_connections."""

    connection: Connection
    share: Share
    settings: ServerSettings
    stopping: Stopping
    notices: Notices

    def check_open(self) -> None:
        if self.connection.is_closing():
            raise ConnectionResetError

    def check_deadline(self) -> None:
        if time.monotonic() >= self.stopping.deadline:
            raise Unavailable(STOPPING)

    async def compute(self, job: Callable[[], _Result], audio_seconds: float) -> _Result:
        self.check_open()
        return await self.share.run(job, audio_seconds)

    async def wait_for(self, rate_limit: RateLimit) -> None:
        while rate_limit.delay:
            await asyncio.sleep(min(rate_limit.delay, POLL_SECONDS))
            self.check_open()

    @contextlib.contextmanager
    def logging_faults(self, *answers: type) -> Iterator[None]:
        """Whatever goes wrong ends this connection alone. `answers` are exceptions that the protocol itself sends."""
        try:
            yield
        except BadMessage as mistake:
            self.notices.give(str(mistake), f"Closed a client's connection: {mistake}")
            raise
        except Exception as error:
            if isinstance(error, (ConnectionError, Unavailable, asyncio.CancelledError, *answers)):
                raise
            self.notices.give("failure", f"Recognition failed for a client: {type(error).__name__}: {error}")
            raise Failure("Recognition failed. The server's log says why.") from None
