"""The server: it accepts connections, judges their requests, and stops in good order."""

import asyncio
import contextlib
import errno
import json
import logging
import signal
import socket
import threading
import time
from http import HTTPStatus
from pathlib import PurePath
from typing import Dict, Iterator, Set

from websockets.http11 import Request, Response

from ..cores import usable_cores
from ..endpointing import EndpointSettings
from ..errors import UserError
from ..live_command import stop_signals
from ..model import Closable
from ..recognizer import Recognizer
from .access import ANY_ORIGIN, Access, is_loopback
from .connection import Connection
from .conversation import PATIENCE_WHEN_STOPPING, Conversation, Notices, Stopping
from .page import read_page
from .session import Session
from .settings import TOKEN_VARIABLE, ServerSettings
from .sharing import Pace, Share, Workers

log = logging.getLogger(__name__)

MOST_WAITING = 256  # connections that are no streams: before their request, or closing
_BACKLOG = 1024
_CONNECTION_COST = 1 / 200  # see Pace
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
        self._waiting: Dict[Connection, None] = {}  # oldest first
        self._streams: Set[Connection] = set()
        self._tasks: Set[asyncio.Future[None]] = set()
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
        self._workers = Workers(usable_cores())
        asyncio.run(self._serve())

    def stop(self) -> None:
        """From any thread, while it serves. A second call cuts short the time that speakers are given."""
        self._loop.call_soon_threadsafe(self._begin_stopping)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._accepting = asyncio.ensure_future(self._accept())
        self._take_signals()
        print(f"Listening on ws://{self.address}. Try it at http://{self.address}/", flush=True)
        self.is_listening.set()
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await self._accepting
            self.close()
            while self._tasks and time.monotonic() < self._stopping.deadline + _SECONDS_TO_SEND_RESULTS:
                await asyncio.wait(self._tasks, timeout=0.1)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._workers.close()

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
        for connection in [*self._streams, *self._waiting]:
            connection.set_patience(PATIENCE_WHEN_STOPPING)
        log.info("Stopping. Streams in hand: %d.", len(self._streams))

    async def _accept(self) -> None:
        pace = Pace()
        while True:
            pace.charge(_CONNECTION_COST)
            await asyncio.sleep(pace.delay)
            try:
                client, _ = await self._loop.sock_accept(self._listener)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._notices.give("files", "There are too many open files to accept a client. Raise `ulimit -n`.")
                    await asyncio.sleep(0.1)
                continue
            task = asyncio.ensure_future(self._attend(client))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _attend(self, client: socket.socket) -> None:
        patience = PATIENCE_WHEN_STOPPING if self._stopping.has_begun else self._settings.handshake_seconds
        connection = Connection(self._settings.max_message_bytes, patience)
        try:
            await self._loop.connect_accepted_socket(lambda: connection, client)
        except OSError:
            client.close()
            return
        try:
            self._add_waiting(connection)
            request = await connection.request()
            if request:
                connection.respond(self._response(connection, request))
                if connection.is_open:
                    await self._stream(connection)
                await connection.linger()
        except UnicodeError:
            pass  # websockets 11 cannot quote a malformed header that is not ASCII, and so cannot refuse it.
        finally:
            self._waiting.pop(connection, None)
            connection.abort()

    def _add_waiting(self, connection: Connection) -> None:
        """The oldest makes room, so that connections which say nothing cannot keep others out."""
        self._waiting[connection] = None
        if len(self._waiting) > MOST_WAITING:
            oldest = next(iter(self._waiting))
            del self._waiting[oldest]
            oldest.abort()

    def _response(self, connection: Connection, request: Request) -> Response:
        def header(name: str) -> str:
            return ", ".join(request.headers.get_all(name))

        path, _, query = request.path.partition("?")
        host, origin = header("Host"), header("Origin")
        is_websocket = "websocket" in header("Upgrade").lower()
        if not self._access.allows_host(host, is_browser=bool(origin) or not is_websocket):
            self._notices.give("host", f"Refused the name {host[:100]!a}. If it is yours, give it to --allow_origin.")
            text = "This server does not answer to that name. Start it with --allow_origin and this site's address."
            return connection.plain_response(HTTPStatus.FORBIDDEN, text)
        if origin and not self._access.allows_origin(origin, host):
            self._notices.give("origin", f"Refused a page of {origin[:100]!a}. To let it in, use --allow_origin.")
            text = "Pages of other sites may not use this server, unless it is started with --allow_origin."
            return connection.plain_response(HTTPStatus.FORBIDDEN, text)
        if not is_websocket and path == "/":
            return connection.plain_response(HTTPStatus.OK, self._page, self._page_headers)
        if not is_websocket and path != "/status":
            return connection.plain_response(HTTPStatus.NOT_FOUND, "There is only the page at /, and /status.")
        if not self._access.has_token(query, header("Authorization")):
            self._notices.give("token", "Refused a client without the token.")
            text = "This server needs its token. Add ?token=... to the address."
            return connection.plain_response(HTTPStatus.UNAUTHORIZED, text, {"WWW-Authenticate": "Bearer"})
        if self._stopping.has_begun:
            return connection.plain_response(HTTPStatus.SERVICE_UNAVAILABLE, "The server is stopping.")
        if not is_websocket:
            return connection.plain_response(HTTPStatus.OK, self._status(), {"Content-Type": "application/json"})
        if len(self._streams) >= self._settings.max_connections:
            self._notices.give("full", f"Refused a client, as --max_connections is {self._settings.max_connections}.")
            return connection.plain_response(HTTPStatus.SERVICE_UNAVAILABLE, "The server is full. Try again later.")
        return connection.websocket.accept(request)

    def _status(self) -> str:
        status = {
            "model": self._name,
            "sample_rate": self._recognizer.sample_rate,
            "connections": len(self._streams),
            "max_connections": self._settings.max_connections,
            "max_message_bytes": self._settings.max_message_bytes,
        }
        return json.dumps(status)

    async def _stream(self, connection: Connection) -> None:
        del self._waiting[connection]
        self._streams.add(connection)
        connection.set_patience(self._settings.idle_seconds)
        session = Session(self._recognizer, self._endpointing, self._settings.sample_rate)
        try:
            await Conversation(connection, session, Share(self._workers), self._stopping, self._notices).run()
        finally:
            self._streams.discard(connection)
            self._add_waiting(connection)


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
