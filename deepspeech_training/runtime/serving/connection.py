"""One client's socket: an HTTP request and then WebSocket messages, each within limits of size, rate and time.

The `websockets` package parses and writes them. Its servers are not used: they differ between the releases for Python
3.7 and for today's, and they neither count connections before the handshake nor limit a flood of frames.
"""

import asyncio
import logging
import math
import socket
import time
from collections import deque
from http import HTTPStatus
from typing import Deque, Mapping, NamedTuple, Optional

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.server import ServerProtocol

from .sharing import Pace
from .vosk import MOST_TEXT_BYTES

NORMAL, GOING_AWAY, INVALID_DATA, INTERNAL_ERROR = 1000, 1001, 1007, 1011  # codes with which a WebSocket closes

_MOST_REQUEST_BYTES = 32 << 10
_MOST_UNREAD_BYTES = 64 << 10
_MOST_UNSENT_BYTES = 1 << 20
_MOST_REASON_BYTES = 123  # what a closing frame holds
_PARSED_AT_ONCE = 1 << 10
_NO_BODY = b"content-length: 0\r\n"  # Java's client says so, and websockets 15 and earlier refuse it for that.
_CLOSING_SECONDS = 10.0
_SECONDS_BETWEEN_LOOKS = 0.5  # at a client that has to wait, in case it has gone
# Parsing holds the interpreter's lock, which recognition needs at every step. So a client gets a few percent of it.
_READ_COST = 1 / 4000
_BYTE_COST = 1 / (16 << 20)
_FRAME_COST = 1 / 1000
_TEXT_COST = 1 / 100
_TEXT_BYTE_COST = 1 / (32 << 10)
_FIRST_BURST = 0.1  # small, or connecting again would be a way round the pace

_UNHEARD = logging.Logger(__name__, logging.CRITICAL)  # The library would log addresses, and the tokens in them.


class Message(NamedTuple):
    """A whole WebSocket message."""

    is_text: bool
    content: bytes


class Connection(asyncio.Protocol):
    """A socket that one task uses. No wait for the client lasts longer than `patience` seconds.

    No extension is accepted, so no message is compressed.
    """

    _transport: asyncio.Transport

    def __init__(self, max_message_bytes: int, patience: float) -> None:
        self.websocket = ServerProtocol(max_size=max_message_bytes, logger=_UNHEARD)
        self.patience = patience
        self._pace = Pace(_FIRST_BURST)
        self._unread = bytearray()
        self._fragments = bytearray()
        self._is_text = False
        self._messages: Deque[Message] = deque()
        self._change: Optional[asyncio.Future[None]] = None
        self._has_ended = False  # the client sends no more
        self._is_backed_up = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self._transport.set_write_buffer_limits(_MOST_UNSENT_BYTES)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        self._pace.charge(_READ_COST + len(data) * _BYTE_COST)
        if len(self._unread) >= _MOST_UNREAD_BYTES or self._pace.delay:
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        """A request is still answered, but a WebSocket that is half closed has been given up."""
        self._has_ended = True
        self._wake()
        return self.websocket.state is State.CONNECTING

    def connection_lost(self, error: Optional[Exception]) -> None:
        self._wake()

    def pause_writing(self) -> None:
        self._is_backed_up = True

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._wake()

    @property
    def is_open(self) -> bool:
        """Whether a message can be sent."""
        return self.websocket.state is State.OPEN and not self._transport.is_closing()

    def notice_if_gone(self) -> None:
        """While a client is ahead it is not read from, and so its leaving would show only at the next reply."""
        self._notice_reset()
        if len(self._unread) < _MOST_UNREAD_BYTES and not self._pace.delay:
            self._transport.resume_reading()

    def set_patience(self, seconds: float) -> None:
        """It holds for a wait that has begun, too."""
        self.patience = seconds
        self._wake()

    async def request(self) -> Optional[Request]:
        """None if it is malformed, too long or too slow."""
        began = time.monotonic()
        size = 0
        while size < _MOST_REQUEST_BYTES and await self._readable(began):
            # A line at a time, so that no frame is parsed before the request has been judged.
            line = self._take(self._unread.find(b"\n", 0, _PARSED_AT_ONCE) + 1 or _PARSED_AT_ONCE)
            size += len(line)
            self._pace.charge(len(line) * _TEXT_BYTE_COST)
            if line.lower() != _NO_BODY:
                self.websocket.receive_data(line)
            for event in self.websocket.events_received():
                assert isinstance(event, Request)
                return event
            if self.websocket.handshake_exc:
                break
        self._flush()
        return None

    def plain_response(self, status: HTTPStatus, text: str, headers: Optional[Mapping[str, str]] = None) -> Response:
        """One that opens no WebSocket."""
        response = self.websocket.reject(status, f"{text}\n")
        for name, value in {"Cache-Control": "no-store", **(headers or {})}.items():
            response.headers.pop(name, None)  # Setting one would add to it.
            response.headers[name] = value
        return response

    def respond(self, response: Response) -> None:
        self.websocket.send_response(response)
        self._flush()

    async def has_message(self, within: float = math.inf) -> bool:
        """Wait for one. Pings are answered meanwhile, but do not lengthen the wait."""
        began = time.monotonic()
        while self.is_open and not self._messages and await self._readable(began, within):
            self.websocket.receive_data(self._take(_PARSED_AT_ONCE))
            for frame in self.websocket.events_received():
                assert isinstance(frame, Frame)
                self._assemble(frame)
            self._flush()
        while self.is_open and self._messages and self._pace.delay:
            await self._wait_for_pace()
        return self.is_open and bool(self._messages)

    def take_message(self) -> Message:
        return self._messages.popleft()

    def send(self, text: str) -> None:
        """It never waits. A client that does not read is not read from either, so little piles up."""
        if self.is_open:
            self.websocket.send_text(text.encode("utf-8", "replace"))
            self._flush()

    def end(self, code: int, reason: str = "") -> None:
        """Begin the closing handshake."""
        if self.is_open:
            self.websocket.send_close(code, reason.encode("ascii", "replace")[:_MOST_REASON_BYTES].decode())
            self._flush()

    async def linger(self) -> None:
        """Wait for the client to close. Closing with bytes unread would reset it, and it could lose its last reply."""
        began = time.monotonic()
        self._messages.clear()
        while await self._readable(began, _CLOSING_SECONDS):
            self.websocket.receive_data(self._take(_PARSED_AT_ONCE))
            self._pace.charge(len(self.websocket.events_received()) * _FRAME_COST)
            self._flush()

    def abort(self) -> None:
        self._transport.abort()

    def _notice_reset(self) -> None:
        client = self._transport.get_extra_info("socket")
        if not self._transport.is_closing() and client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.abort()

    def _assemble(self, frame: Frame) -> None:
        self._pace.charge(_FRAME_COST)
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
            self._is_text = frame.opcode is Opcode.TEXT
        elif frame.opcode is not Opcode.CONT:
            return
        self._fragments += frame.data
        if frame.fin:
            self._messages.append(Message(self._is_text, bytes(self._fragments)))
            if self._is_text and len(self._fragments) <= MOST_TEXT_BYTES:  # Longer text is refused unread.
                self._pace.charge(_TEXT_COST + len(self._fragments) * _TEXT_BYTE_COST)
            self._fragments.clear()

    def _take(self, count: int) -> bytes:
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken

    def _flush(self) -> None:
        for data in self.websocket.data_to_send():
            if self._transport.is_closing():
                return
            try:
                if data:
                    self._transport.write(data)
                else:
                    self._transport.write_eof()
            except OSError:  # The client has gone.
                self.abort()

    async def _readable(self, began: float, within: float = math.inf) -> bool:
        """Wait until there are bytes that may be parsed. False if the time is up, or none will come."""
        while not self._transport.is_closing() and (self._unread or not self._has_ended):
            left = began + min(within, self.patience) - time.monotonic()
            if left <= 0:
                break
            if self._pace.delay:
                await self._wait_for_pace()
            elif self._is_backed_up:
                await self._sleep(left)
            elif self._unread:
                return True
            else:
                self._transport.resume_reading()
                await self._sleep(left)
        return False

    async def _wait_for_pace(self) -> None:
        await self._sleep(min(self._pace.delay, _SECONDS_BETWEEN_LOOKS))
        self._notice_reset()

    async def _sleep(self, seconds: float) -> None:
        """Or less, if anything happens."""
        loop = asyncio.get_running_loop()
        self._change = loop.create_future()
        timer = loop.call_later(seconds, self._wake)
        try:
            await self._change
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._change and not self._change.done():
            self._change.set_result(None)
