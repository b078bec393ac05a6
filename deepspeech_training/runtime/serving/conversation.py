"""The exchange with one client, from its first message to its last result, however that comes about."""

import asyncio
import logging
import math
import time
from typing import Callable, Dict

from . import vosk
from .connection import GOING_AWAY, INTERNAL_ERROR, INVALID_DATA, NORMAL, Connection
from .session import Session
from .sharing import Share

log = logging.getLogger(__name__)

PATIENCE_WHEN_STOPPING = 1.0
_GLANCE_SECONDS = 0.02
_SECONDS_BETWEEN_NOTICES = 60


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
        self.earliest = time.monotonic() + PATIENCE_WHEN_STOPPING
        self.deadline = time.monotonic() + seconds

    def hurry(self) -> None:
        """For a second signal. One that comes at once is no such thing: `timeout` and other wrappers echo the first."""
        if time.monotonic() > self.earliest:
            self.deadline = min(self.deadline, time.monotonic())


class Conversation:
    """One client's stream. A config gets no reply, and every other message exactly one."""

    def __init__(
        self, connection: Connection, session: Session, share: Share, stopping: Stopping, notices: Notices
    ) -> None:
        self._connection = connection
        self._session = session
        self._share = share
        self._stopping = stopping
        self._notices = notices

    async def run(self) -> None:
        """Whatever goes wrong ends this connection alone."""
        try:
            while await self._has_message():
                await self._answer(*self._connection.take_message())
            if self._connection.is_open:
                await self._end_early(is_reply=False)
        except vosk.BadMessage as mistake:
            self._notices.give(str(mistake), f"Closed a client's connection: {mistake}")
            self._connection.end(INVALID_DATA, str(mistake))
        except asyncio.CancelledError:  # an Exception on Python 3.7
            raise
        except Exception as error:
            self._notices.give("failure", f"Recognition failed for a client: {type(error).__name__}: {error}")
            self._connection.end(INTERNAL_ERROR, "Recognition failed. The server's log says why.")

    async def _has_message(self) -> bool:
        is_in_time = time.monotonic() < self._stopping.deadline + PATIENCE_WHEN_STOPPING
        return is_in_time and await self._connection.has_message()

    async def _compute(self, job: Callable[[], None]) -> None:
        await self._share.run(job, self._session.next_seconds)

    async def _answer(self, is_text: bool, content: bytes) -> None:
        if not (is_text or vosk.is_eof(content)):
            await self._hear(content)
            return
        command, value = vosk.read_command(content)
        if command == vosk.CONFIG:
            self._session.configure(value)
            return
        await self._compute(self._session.finish)
        self._connection.send(self._session.result())
        if command == vosk.EOF:
            self._connection.end(NORMAL)

    async def _hear(self, audio: bytes) -> None:
        session = self._session
        session.add_audio(audio)
        if session.has_work:
            self._review_rate()
        while session.has_work and time.monotonic() < self._stopping.deadline:
            await self._compute(session.hear)
            self._connection.notice_if_gone()
            if not self._connection.is_open:
                return
        if await self._is_time_to_stop():
            await self._end_early(is_reply=True)
        else:
            self._connection.send(session.reply())

    def _review_rate(self) -> None:
        """A wrong rate gives nonsense for words, and no error."""
        rate = self._session.rate
        if not self._session.stated_rate:
            self._notices.give("no rate", f"A client gave no sample_rate, so {rate} Hz is assumed. See --sample_rate.")

    async def _is_time_to_stop(self) -> bool:
        """Until the deadline, a client goes on while it is in an utterance, or has more on the way."""
        now = time.monotonic()
        if now >= self._stopping.deadline:
            return True
        if now < self._stopping.earliest or self._session.is_in_utterance:
            return False
        return not await self._connection.has_message(within=_GLANCE_SECONDS)

    async def _end_early(self, is_reply: bool) -> None:
        """The last words go as a reply if they can: a client that waits for each reply reads nothing else."""
        await self._compute(self._session.finish)
        if is_reply or self._session.has_result:
            self._connection.send(self._session.result())
        if self._stopping.has_begun:
            self._connection.end(GOING_AWAY, "The server is stopping.")
        else:
            self._connection.end(GOING_AWAY, f"The connection was idle for {self._connection.patience:g} s.")
