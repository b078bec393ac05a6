"""The exchange with a client of Vosk's protocol, from its first message to its last result."""

import asyncio
import math
import time
from typing import Any, Callable, Dict, Tuple, Union

from aiohttp import WSCloseCode, WSMsgType, web

from . import vosk
from .client import POLL_SECONDS, STOPPING, TIMEOUT_WHEN_STOPPING, BadMessage, Client, Failure
from .limits import TOO_BIG, RateLimit
from .session import Session

_PEEK_SECONDS = 0.02
_TEXT_COST = 1 / 100  # see RateLimit
_TEXT_BYTE_COST = 1 / (32 << 10)
_MAX_REASON_BYTES = 123  # what a closing frame holds
_REASONS: Dict[int, bytes] = {
    WSCloseCode.PROTOCOL_ERROR: b"These are not WebSocket frames, or they are compressed.",
    WSCloseCode.INVALID_TEXT: b"Text must be UTF-8. Send audio as binary messages.",
    WSCloseCode.MESSAGE_TOO_BIG: TOO_BIG,
}


class WebSocket(web.WebSocketResponse):
    """It gives a reason where aiohttp closes with a code alone."""

    async def close(self, *, code: int = WSCloseCode.OK, message: bytes = b"", **options: Any) -> bool:
        reason = message[:_MAX_REASON_BYTES] or _REASONS.get(code, b"")
        return await super().close(code=code, message=reason, **options)


class Conversation:
    """One client's stream. A config gets no reply, and every other message exactly one."""

    def __init__(self, websocket: WebSocket, client: Client, session: Session) -> None:
        self._websocket = websocket
        self._client = client
        self._session = session
        self._stopping = client.stopping
        self._idle_seconds = client.settings.idle_seconds
        self._text_limit = RateLimit()
        self._message: Union[str, bytes, None] = None  # received, and not yet answered

    async def run(self) -> Tuple[int, str]:
        """Returns the code and the reason to close with."""
        try:
            with self._client.logging_faults():
                return await self._answer_all()
        except ConnectionError:
            return WSCloseCode.OK, ""
        except BadMessage as mistake:
            return WSCloseCode.INVALID_TEXT, str(mistake)
        except Failure as failure:
            return WSCloseCode.INTERNAL_ERROR, str(failure)

    async def _answer_all(self) -> Tuple[int, str]:
        while time.monotonic() < self._stopping.deadline + TIMEOUT_WHEN_STOPPING and await self._has_message():
            message, self._message = self._message or b"", None
            if isinstance(message, str) or vosk.is_eof(message):
                if await self._obey(message.encode() if isinstance(message, str) else message) == vosk.EOF:
                    return WSCloseCode.OK, ""
                continue
            await self._recognize(message)
            if await self._is_time_to_stop():
                return await self._end_early(is_reply=True)
            await self._send(self._session.reply())
        return await self._end_early(is_reply=False)

    async def _has_message(self, timeout: float = math.inf) -> bool:
        """Wait for one, for as long as the client answers pings: Asterisk never connects a second time.

        aiohttp's own heartbeat would drop a client without its last words.
        """
        began = last_frame = time.monotonic()
        pinged = math.inf
        while self._message is None and time.monotonic() < began + self._stopping.shorten(timeout):
            self._check_open()
            try:
                frame = await self._websocket.receive(min(timeout, POLL_SECONDS))
            except asyncio.TimeoutError:
                if time.monotonic() >= pinged + self._idle_seconds / 2:
                    break
                if pinged == math.inf and time.monotonic() >= last_frame + self._idle_seconds / 2:
                    await self._websocket.ping()
                    pinged = time.monotonic()
                continue
            last_frame, pinged = time.monotonic(), math.inf
            if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                self._message = frame.data
            elif frame.type is WSMsgType.PING:
                await self._websocket.pong(frame.data)
            if self._message is None and last_frame >= began + self._idle_seconds and self._session.is_decoding:
                await self._compute(self._session.finish)  # It frees the search. The words wait for the next reply.
        return self._message is not None

    def _check_open(self) -> None:
        if self._websocket.closed or self._client.connection.is_closing():
            raise ConnectionResetError

    async def _send(self, text: str) -> None:
        await self._websocket.send_str(text.encode("utf-8", "replace").decode())

    async def _compute(self, job: Callable[[], None]) -> None:
        self._check_open()
        await self._client.compute(job, self._session.next_seconds)

    async def _obey(self, content: bytes) -> str:
        """Returns which command it was."""
        if len(content) <= vosk.MOST_TEXT_BYTES:  # Longer text is refused unread.
            self._text_limit.charge(_TEXT_COST + len(content) * _TEXT_BYTE_COST)
        await self._client.wait_for(self._text_limit)
        command, value = vosk.read_command(content)
        if command == vosk.CONFIG:
            self._session.configure(value)
        else:
            await self._compute(self._session.finish)
            await self._send(self._session.result())
        return command

    async def _recognize(self, audio: bytes) -> None:
        session = self._session
        session.add_audio(audio)
        if session.has_work and not session.is_rate_stated:  # A wrong rate gives nonsense for words, and no error.
            text = f"A client gave no sample_rate, so {session.rate} Hz is assumed. See --sample_rate."
            self._client.notices.give("no rate", text)
        while session.has_work and time.monotonic() < self._stopping.deadline:
            await self._compute(session.advance)

    async def _is_time_to_stop(self) -> bool:
        """Until the deadline, a client goes on while it is in an utterance, or has more on the way."""
        now = time.monotonic()
        if now >= self._stopping.deadline:
            return True
        if now < self._stopping.earliest or self._session.is_in_utterance:
            return False
        return not await self._has_message(_PEEK_SECONDS)

    async def _end_early(self, is_reply: bool) -> Tuple[int, str]:
        """The last words go as a reply if they can: a client that waits for each reply reads nothing else."""
        await self._compute(self._session.finish)
        if is_reply or self._session.has_result:
            await self._send(self._session.result())
        if self._stopping.has_begun:
            return WSCloseCode.GOING_AWAY, STOPPING
        return WSCloseCode.GOING_AWAY, f"The connection was idle for {self._idle_seconds:g} s."
