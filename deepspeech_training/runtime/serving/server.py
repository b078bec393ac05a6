"""The server: it accepts connections for aiohttp, checks and routes their requests, and stops in good order."""

import asyncio
import contextlib
import errno
import logging
import signal
import socket
import threading
import time
from pathlib import PurePath
from typing import Awaitable, Callable, Dict, Iterator, Set, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..base.cores import usable_cores
from ..base.errors import UserError
from ..base.signals import stop_signals
from ..live.endpointing import EndpointSettings
from ..model import Closable
from ..recognizer import Recognizer
from .access import ANY_ORIGIN, Access, is_loopback
from .conversation import TIMEOUT_WHEN_STOPPING, Conversation, Notices, Stopping, WebSocket
from .limits import Connection, RateLimit
from .page import read_page
from .scheduler import Share, Workers
from .session import Session
from .settings import TOKEN_VARIABLE, ServerSettings

log = logging.getLogger(__name__)
_MALFORMED = HttpProcessingError, UnicodeError  # aiohttp would log each such request, with any token in it.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _MALFORMED)))

MOST_WAITING = 256  # connections that are no streams: before their request, or closing
_BACKLOG = 1024
_CONNECTION_COST = 1 / 200  # see RateLimit
_CLOSING_SECONDS = 10.0
_SECONDS_TO_SEND_RESULTS = 3.0  # after --stop_seconds


class Server(Closable):
    """One recogniser for many clients. It binds when it is made, before a model loads, and listens in `run`."""

    def __init__(self, settings: ServerSettings, endpointing: EndpointSettings) -> None:
        self._settings = settings
        self._endpointing = endpointing
        token = settings.read_token()
        self._listener = _bind(settings)
        address, self.port = self._listener.getsockname()[:2]
        is_open = not is_loopback(address)
        try:
            self._access = Access(settings.host, is_open, settings.allow_origin, token)
        except UserError:
            self.close()
            raise
        if is_open and not token:
            log.warning(
                "Anyone who can reach port %d of %s can use this server. Require a token with --token_file or %s.",
                *(self.port, address, TOKEN_VARIABLE),
            )
        if ANY_ORIGIN in settings.allow_origin and not token:
            log.warning("--allow_origin %s lets every site that a browser visits use this server.", ANY_ORIGIN)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.address = f"[{shown}]:{self.port}" if ":" in shown else f"{shown}:{self.port}"
        self._page, self._page_headers = read_page()
        self._waiting: Dict[Connection, asyncio.Handle] = {}  # with their timeouts, oldest first
        self._streams: Set[Connection] = set()
        self._notices = Notices()
        self._stopping = Stopping()
        self.is_listening = threading.Event()

    def close(self) -> None:
        self._listener.close()

    def run(self, recognizer: Recognizer, name: str) -> None:
        """Serve until a signal or `stop`. `name` is the model's name or path, for the page."""
        recognizer.listen(None, self._endpointing)  # If it cannot stream, this says why.
        recognizer.warm_up()
        self._recognizer = recognizer
        self._name = "/".join(PurePath(name).parts[-2:])  # Most exports are called output_graph, so its folder too.
        with _explaining_faults(self._settings):
            self._listener.listen(_BACKLOG)
        self._listener.setblocking(False)
        logging.getLogger("aiohttp.websocket").setLevel(logging.ERROR)  # It warns of each client with a subprotocol.
        with contextlib.closing(Workers(usable_cores())) as self._workers:
            asyncio.run(self._serve())

    def stop(self) -> None:
        """From any thread, while it serves. A second call cuts short the time that speakers are given."""
        self._loop.call_soon_threadsafe(self._begin_stopping)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        application = web.Application(middlewares=[self._guard])
        application.add_routes([web.get("/", self._show_page), web.get("/status", self._show_status)])
        application.on_response_prepare.append(_close_after)
        runner = web.AppRunner(application, logger=log, access_log=None, lingering_time=0)  # A Connection lingers.
        await runner.setup()
        self._accepting = asyncio.ensure_future(self._accept(cast(web.Server, runner.server)))
        self._take_signals()
        print(f"Listening on ws://{self.address}. Try it at http://{self.address}/", flush=True)
        self.is_listening.set()
        with contextlib.suppress(asyncio.CancelledError):
            await self._accepting
        self.close()
        while self._streams or self._waiting:
            if time.monotonic() >= self._stopping.deadline + _SECONDS_TO_SEND_RESULTS:
                break
            await asyncio.sleep(0.02)
        for connection in [*self._streams, *self._waiting]:
            connection.abort()

    def _take_signals(self) -> None:
        for number in stop_signals():
            try:
                self._loop.add_signal_handler(number, self._begin_stopping)
            except NotImplementedError:  # on Windows
                signal.signal(number, lambda number, frame: self.stop())

    def _begin_stopping(self) -> None:
        if self._stopping.has_begun:
            self._stopping.hurry()
            return
        self._stopping.begin(self._settings.stop_seconds)
        self._accepting.cancel()
        for connection in list(self._waiting):
            self._add_waiting(connection, TIMEOUT_WHEN_STOPPING)
        log.info("Stopping. Streams in hand: %d.", len(self._streams))

    async def _accept(self, aiohttp: web.Server) -> None:
        """aiohttp's sites accept at any rate, so a burst of clients would push each other out of `_waiting`."""
        rate_limit = RateLimit()

        def connect() -> Connection:
            connection = Connection(aiohttp(), self._settings.max_message_bytes, self._remove_waiting)
            self._add_waiting(connection, self._settings.handshake_seconds)
            return connection

        while True:
            rate_limit.charge(_CONNECTION_COST)
            await asyncio.sleep(rate_limit.delay)
            try:
                client, _ = await self._loop.sock_accept(self._listener)
                await self._loop.connect_accepted_socket(connect, client)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._notices.give("files", "There are too many open files to accept a client. Raise `ulimit -n`.")
                    await asyncio.sleep(0.1)

    def _add_waiting(self, connection: Connection, timeout: float) -> None:
        """The oldest makes room, so that connections which say nothing cannot keep others out."""
        self._remove_waiting(connection)
        if not connection.is_lost:
            self._waiting[connection] = self._loop.call_later(self._stopping.shorten(timeout), connection.abort)
        if len(self._waiting) > MOST_WAITING:
            oldest = next(iter(self._waiting))
            self._remove_waiting(oldest)
            oldest.abort()

    def _remove_waiting(self, connection: Connection) -> None:
        if connection in self._waiting:
            self._waiting.pop(connection).cancel()

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        """Every route but the page needs the token. A WebSocket may have any path."""

        def header(name: str) -> str:
            return ", ".join(request.headers.getall(name, ()))

        host, origin = header("Host"), header("Origin")
        is_websocket = request.method == "GET" and "websocket" in header("Upgrade").lower()
        if not self._access.allows_host(host, is_browser=bool(origin) or not is_websocket):
            self._notices.give("host", f"Refused the name {host[:100]!a}. If it is yours, give it to --allow_origin.")
            text = "This server does not answer to that name. Start it with --allow_origin and this site's address.\n"
            raise web.HTTPForbidden(text=text)
        if origin and not self._access.allows_origin(origin, host):
            self._notices.give("origin", f"Refused a page of {origin[:100]!a}. To let it in, use --allow_origin.")
            text = "Pages of other sites may not use this server, unless it is started with --allow_origin.\n"
            raise web.HTTPForbidden(text=text)
        if not is_websocket and (request.path == "/" or request.match_info.http_exception is not None):
            return await handler(request)
        if not self._access.has_token(request.raw_path.partition("?")[2], header("Authorization")):
            self._notices.give("token", "Refused a client without the token.")
            text = "This server needs its token. Add ?token=... to the address.\n"
            raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
        if self._stopping.has_begun:
            raise web.HTTPServiceUnavailable(text="The server is stopping.\n")
        return await (self._stream if is_websocket else handler)(request)

    async def _show_page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._page, headers=self._page_headers)

    async def _show_status(self, request: web.Request) -> web.Response:
        status = {
            "model": self._name,
            "sample_rate": self._recognizer.sample_rate,
            "connections": len(self._streams),
            "max_connections": self._settings.max_connections,
            "max_message_bytes": self._settings.max_message_bytes,
        }
        return web.json_response(status)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        settings, connection = self._settings, cast(Connection, request.transport)
        if len(self._streams) >= settings.max_connections:
            self._notices.give("full", f"Refused a client, as --max_connections is {settings.max_connections}.")
            raise web.HTTPServiceUnavailable(text="The server is full. Try again later.\n")
        if not connection:  # It has gone.
            raise web.HTTPRequestTimeout()
        # aiohttp refuses a message of exactly its limit.
        websocket = WebSocket(autoping=False, compress=False, max_msg_size=settings.max_message_bytes + 1)
        session = Session(self._recognizer, self._endpointing, settings.sample_rate)
        conversation = Conversation(
            websocket, connection, session, Share(self._workers), self._stopping, self._notices, settings.idle_seconds
        )
        self._remove_waiting(connection)
        self._streams.add(connection)
        try:
            await websocket.prepare(request)
            connection.start_frames()
            code, reason = await conversation.run()
        except (ValueError, ConnectionError):  # aiohttp raises the first for a header that is not ASCII.
            raise web.HTTPBadRequest(text="The WebSocket handshake is malformed.\n") from None
        finally:
            self._streams.discard(connection)
            self._add_waiting(connection, min(_CLOSING_SECONDS, settings.idle_seconds))
        await websocket.close(code=code, message=reason.encode("ascii", "replace"))
        return websocket


async def _close_after(request: web.Request, response: web.StreamResponse) -> None:
    """A `Connection` carries one request."""
    if not isinstance(response, WebSocket):
        response.force_close()
        response.headers.update({"Connection": "close", "Cache-Control": "no-store"})


def _bind(settings: ServerSettings) -> socket.socket:
    with _explaining_faults(settings):
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        try:
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # On Windows, the option would let two servers share a port.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
        return listener


@contextlib.contextmanager
def _explaining_faults(settings: ServerSettings) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE:
            raise UserError(
                f"Port {settings.port} of {settings.host} is in use. "
                "Stop the program that has it, or give another --port; 0 takes a free one."
            ) from None
        if number == errno.EACCES:
            raise UserError(f"This user may not listen on port {settings.port}. Give a --port above 1023.") from None
        raise UserError(
            f"Cannot listen on --host {settings.host!r} ({getattr(error, 'strerror', error)}). "
            "Give an address of this machine with no port, or 0.0.0.0 for all of them."
        ) from None
