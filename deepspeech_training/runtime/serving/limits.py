"""The limits on a connection that aiohttp lacks.

It parses whatever arrives, at any rate, and it closes with bytes unread, which can cost a client its last reply.
Its release for Python 3.7 also keeps a request or a frame of any size. So its input passes through a `Connection`.
"""

import asyncio
import re
import socket
import struct
import time
from typing import Any, Callable, Optional

from aiohttp import WSCloseCode

TOO_BIG = b"The message is larger than --max_message_bytes."

_MAX_HEAD_BYTES = 32 << 10
_MAX_UNSENT_BYTES = 1 << 20
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# Java offers HTTP/2 so in every request, and aiohttp 3.8 then loses the body.
_OFFER_OF_HTTP_2 = re.compile(rb"(?im)^upgrade: *h2c\r?\n")
_CLOSE_AS_TOO_BIG = struct.pack(">BBH", 0x88, 2 + len(TOO_BIG), WSCloseCode.MESSAGE_TOO_BIG) + TOO_BIG

# Parsing holds the interpreter's lock, which recognition needs at every step. So a client gets a few percent of it.
_READ_COST = 1 / 4000
_BYTE_COST = 1 / (16 << 20)
_FRAME_COST = 1 / 1000
_MIN_PAUSE_SECONDS = 0.05  # so that a flood is read in batches
_BURST_SECONDS = 1.0
_FIRST_BURST_SECONDS = 0.1  # small, or connecting again would be a way round the limit


class RateLimit:
    """A token bucket. Each event costs some seconds, and what passes the clock by more than a burst has to wait."""

    def __init__(self) -> None:
        self._resumes_at = time.monotonic() - _FIRST_BURST_SECONDS

    def charge(self, seconds: float) -> None:
        self._resumes_at = max(self._resumes_at, time.monotonic() - _BURST_SECONDS) + seconds

    @property
    def delay(self) -> float:
        return max(0.0, self._resumes_at - time.monotonic())


class Connection(asyncio.Protocol):
    """The socket's protocol, and the transport of aiohttp or of a stream reader.

    It passes on the head of one request, and then whole frames, or as many bytes as it is asked for.
    """

    _transport: asyncio.Transport

    def __init__(self, protocol: asyncio.Protocol, max_frame_bytes: int, on_lost: Callable[[Any], None]) -> None:
        self._protocol = protocol
        self._max_frame_bytes = max_frame_bytes
        self._on_lost = on_lost
        self._rate_limit = RateLimit()
        self._unread = bytearray()
        self._allowed_bytes = 0.0
        # It passes on one part of the input, or returns False if that is incomplete. None holds the input back.
        self._forward_part: Optional[Callable[[], bool]] = self._forward_head
        self._timer: Optional[asyncio.Handle] = None
        self._is_paused = self._is_backed_up = self._is_closing = self.is_lost = False

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(_MAX_UNSENT_BYTES)
        self._protocol.connection_made(self)  # type: ignore[arg-type]

    def data_received(self, data: bytes) -> None:
        self._unread += data
        self._rate_limit.charge(_READ_COST + len(data) * _BYTE_COST)
        self._forward()

    def connection_lost(self, error: Optional[Exception]) -> None:
        self.is_lost = True
        self._on_lost(self)
        self._protocol.connection_lost(error)

    def pause_writing(self) -> None:
        """A client that does not read is not read from. aiohttp is not told, so that sending never waits."""
        self._is_backed_up = True

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._forward_in(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def pause_reading(self) -> None:
        self._is_paused = True

    def resume_reading(self) -> None:
        self._is_paused = False
        self._forward_in(0)

    def is_closing(self) -> bool:
        """While a client is not read from, only the socket's error shows that it has gone."""
        is_held = not (self._transport.is_closing() or self._transport.is_reading())
        if is_held and self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.abort()
        return self._is_closing or self._transport.is_closing()

    def close(self) -> None:
        """Send no more, and discard the input until the client closes too."""
        if self.is_closing():
            return
        self._is_closing = True
        self._forward_part = self._discard
        self.resume_reading()
        try:
            self._transport.write_eof()
        except OSError:  # The client has gone.
            self.abort()

    def abort(self) -> None:
        if not self.is_lost:
            self._transport.abort()

    def start_frames(self) -> None:
        """Once the WebSocket is open."""
        self._forward_part = self._forward_frame
        self._forward_in(0)

    def allow(self, count: float) -> None:
        """Pass on that many more bytes, whatever they are."""
        self._allowed_bytes += count
        if not self._is_closing and self._forward_part != self._forward_allowed:
            self._forward_part = self._forward_allowed
            self._forward_in(0)

    def _forward_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._forward)

    def _forward(self) -> None:
        while self._forward_part and not (self._is_paused or self._is_backed_up or self._transport.is_closing()):
            if self._rate_limit.delay:
                self._forward_in(max(self._rate_limit.delay, _MIN_PAUSE_SECONDS))
                break
            if not self._forward_part():
                self._transport.resume_reading()
                return
        self._transport.pause_reading()

    def _forward_head(self) -> bool:
        end = _END_OF_HEAD.search(self._unread, 0, _MAX_HEAD_BYTES)
        if end:
            self._forward_part = None
            size = end.end()
            self._unread[:size] = head = _OFFER_OF_HTTP_2.sub(b"", self._unread[:size])
            return self._forward_bytes(len(head))
        if len(self._unread) >= _MAX_HEAD_BYTES:
            self.abort()
        return False

    def _forward_frame(self) -> bool:
        """Only its length is read here (RFC 6455, section 5.2)."""
        if len(self._unread) < 2:
            return False
        is_masked, length = divmod(self._unread[1], 128)
        length_bytes = {126: 2, 127: 8}.get(length, 0)
        if length_bytes:
            length = int.from_bytes(self._unread[2 : 2 + length_bytes], "big")
        if length > self._max_frame_bytes:
            self._transport.write(_CLOSE_AS_TOO_BIG)
            self.close()
            return False
        return self._forward_bytes(2 + length_bytes + 4 * is_masked + length)

    def _forward_allowed(self) -> bool:
        count = int(min(len(self._unread), self._allowed_bytes))
        if self._unread and not count:
            self._forward_part = None
            return True
        self._allowed_bytes -= count
        return count > 0 and self._forward_bytes(count)

    def _forward_bytes(self, count: int) -> bool:
        if len(self._unread) < count:
            return False
        part = bytes(self._unread[:count])
        del self._unread[:count]
        self._rate_limit.charge(_FRAME_COST)
        try:
            self._protocol.data_received(part)
        except ValueError:  # a malformed URL, on Python 3.7
            self.abort()
        return True

    def _discard(self) -> bool:
        self._unread.clear()
        return False
