"""The server: it accepts connections, checks and routes their requests, and stops in good order."""

import asyncio
import contextlib
import errno
import logging
import math
import signal
import threading
import time
import warnings
from functools import partial
from pathlib import PurePath
from typing import Awaitable, Callable, Dict, Iterator, Optional, Set, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..audio.piped import SampleFormat
from ..base.cores import usable_cores
from ..base.signals import stop_signals
from ..live.endpointing import EndpointSettings
from ..model import Closable
from ..recognizer import Recognizer
from . import openai, wyoming
from .access import ANY_ORIGIN, Access
from .client import STOPPING, TIMEOUT_WHEN_STOPPING, BadMessage, Client, Failure, Notices, Stopping, Unavailable
from .conversation import Conversation, WebSocket
from .limits import Connection, RateLimit
from .listener import Listener
from .page import read_page
from .scheduler import Share, Workers
from .session import Session
from .settings import TOKEN_VARIABLE, ServerSettings

log = logging.getLogger(__name__)
_MALFORMED = HttpProcessingError, UnicodeError  # aiohttp would log each such request, with any token in it.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _MALFORMED)))

MOST_WAITING = 256  # connections that are no streams: before their request, or closing
_CONNECTION_COST = 1 / 200  # see RateLimit
_CLOSING_SECONDS = 10.0
_SECONDS_TO_SEND_RESULTS = 3.0  # after --stop_seconds
_ROUTES = f"This server has GET /, GET /status, GET {openai.MODELS}, POST {openai.TRANSCRIPTIONS} and a WebSocket."

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Server(Closable):
    """One recogniser for many clients. It binds when it is made, before a model loads, and listens in `run`."""

    def __init__(self, settings: ServerSettings, endpointing: EndpointSettings) -> None:
        self._settings = settings
        self._endpointing = endpointing
        token = settings.read_token()
        with contextlib.ExitStack() as sockets:
            self._listener = sockets.enter_context(Listener(settings.host, settings.port))
            self._access = Access(settings.host, self._listener.is_open, settings.allow_origin, token)
            self._wyoming: Optional[Listener] = None
            if settings.wyoming_port is not None:
                # It has no token, so it does not follow --host where that would be a way round one.
                host = settings.wyoming_host or ("127.0.0.1" if token else settings.host)
                self._wyoming = sockets.enter_context(Listener(host, settings.wyoming_port, "wyoming_"))
            self._sockets = sockets.pop_all()
        self.port, self.address = self._listener.port, self._listener.address
        self.wyoming_port = self._wyoming.port if self._wyoming else None
        self._warn_of_settings(bool(token))
        self._page, self._page_headers = read_page()
        self._waiting: Dict[Connection, asyncio.Handle] = {}  # with their timeouts, oldest first
        self._streams: Set[Connection] = set()
        self._notices = Notices()
        self._stopping = Stopping()
        self.is_listening = threading.Event()

    def close(self) -> None:
        self._sockets.close()

    def _warn_of_settings(self, has_token: bool) -> None:
        anyone = "Anyone who can reach port %d of %s can use this server. %s"
        if self._listener.is_open and not has_token:
            advice = f"Require a token with --token_file or {TOKEN_VARIABLE}."
            log.warning(anyone, self.port, self._listener.host, advice)
        if self._wyoming and self._wyoming.is_open:
            advice = "Wyoming has no token, so keep that port to a network that you trust."
            log.warning(anyone, self._wyoming.port, self._wyoming.host, advice)
        if self._wyoming and not self._settings.language:
            log.warning("Home Assistant offers a recogniser only for its language. Name that, as in --language cs.")
        if ANY_ORIGIN in self._settings.allow_origin and not has_token:
            log.warning("--allow_origin %s lets every site that a browser visits use this server.", ANY_ORIGIN)

    def run(self, recognizer: Recognizer, name: str) -> None:
        """Serve until a signal or `stop`. `name` is the model's name or path, for the page."""
        recognizer.listen(None, self._endpointing)  # If it cannot stream, this says why.
        recognizer.warm_up()
        recognizer.decoder.with_words([]).warm_up()  # for a client's phrase_list
        self._recognizer = recognizer
        self._name = "/".join(PurePath(name).parts[-2:])  # Most exports are called output_graph, so its folder too.
        for listener in filter(None, (self._listener, self._wyoming)):
            listener.listen()
        logging.getLogger("aiohttp.websocket").setLevel(logging.ERROR)  # It warns of each client with a subprotocol.
        warnings.filterwarnings("ignore", module="aiohttp.multipart")  # and of each odd header in a form
        with contextlib.closing(Workers(usable_cores())) as self._workers:
            asyncio.run(self._serve())

    def stop(self) -> None:
        """From any thread, while it serves. A second call cuts short the time that speakers are given."""
        self._loop.call_soon_threadsafe(self._begin_stopping)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        application = web.Application(middlewares=[_answer_faults, self._guard])
        application.router.add_get("/", self._show_page)
        application.router.add_get("/status", self._show_status)
        application.router.add_get(openai.MODELS, self._show_models)
        application.router.add_post(openai.TRANSCRIPTIONS, self._upload)
        application.on_response_prepare.append(self._add_headers)
        # A Connection lingers by itself. A compressed body could grow without limit.
        runner = web.AppRunner(application, logger=log, access_log=None, lingering_time=0, auto_decompress=False)
        await runner.setup()
        aiohttp = cast(web.Server, runner.server)
        accepting = [self._accept(self._listener, lambda: self._connect(aiohttp()))]
        self._take_signals()
        print(f"Listening on ws://{self.address}. Try it at http://{self.address}/", flush=True)
        if self._wyoming:
            accepting.append(self._accept(self._wyoming, self._connect_wyoming))
            reach = "anyone who can reach it" if self._wyoming.is_open else "this machine alone; see --wyoming_host"
            print(f"Wyoming is on tcp://{self._wyoming.address}, with no token, for {reach}.", flush=True)
        self._accepting = asyncio.gather(*accepting)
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

    def _connect(self, protocol: asyncio.Protocol) -> Connection:
        connection = Connection(protocol, self._settings.max_message_bytes, self._remove_waiting)
        self._add_waiting(connection, self._settings.handshake_seconds)
        return connection

    async def _accept(self, listener: Listener, connect: Callable[[], Connection]) -> None:
        """aiohttp's sites accept at any rate, so a burst of clients would push each other out of `_waiting`."""
        rate_limit = RateLimit()
        while True:
            rate_limit.charge(_CONNECTION_COST)
            await asyncio.sleep(rate_limit.delay)
            try:
                client, _ = await self._loop.sock_accept(listener.socket)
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

    @contextlib.contextmanager
    def _admitting(self, connection: Optional[Connection]) -> Iterator[Client]:
        """It holds one of the places, and has no timeout but its protocol's own."""
        settings = self._settings
        if self._stopping.has_begun:
            raise Unavailable(STOPPING)
        if len(self._streams) >= settings.max_connections:
            self._notices.give("full", f"Refused a client, as --max_connections is {settings.max_connections}.")
            raise Unavailable("The server is full. Try again later.")
        if not connection:
            raise ConnectionResetError
        self._remove_waiting(connection)
        self._streams.add(connection)
        try:
            yield Client(connection, Share(self._workers), settings, self._stopping, self._notices)
        finally:
            self._streams.discard(connection)
            self._add_waiting(connection, min(_CLOSING_SECONDS, settings.idle_seconds))

    @web.middleware
    async def _guard(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        """Every route but the page needs the token. A WebSocket may have any path."""
        header = partial(_header, request)
        host, origin = header("Host"), header("Origin")
        is_websocket = request.method == "GET" and "websocket" in header("Upgrade").lower()
        # Browsers name their origin in every request that can bring audio.
        may_be_browser = bool(origin) or not (is_websocket or request.method == "POST")
        if not self._access.allows_host(host, may_be_browser):
            self._notices.give("host", f"Refused the name {host[:100]!a}. If it is yours, give it to --allow_origin.")
            text = "This server does not answer to that name. Start it with --allow_origin and this site's address."
            raise web.HTTPForbidden(text=text)
        if origin and not self._access.allows_origin(origin, host):
            self._notices.give("origin", f"Refused a page of {origin[:100]!a}. To let it in, use --allow_origin.")
            text = "Pages of other sites may not use this server, unless it is started with --allow_origin."
            raise web.HTTPForbidden(text=text)
        if origin and request.method == "OPTIONS":  # A browser asks first, and without the token.
            asked = header("Access-Control-Request-Headers")
            return web.Response(status=204, headers={"Access-Control-Allow-Headers": asked if asked.isascii() else ""})
        no_route = request.match_info.http_exception
        if no_route is not None and not is_websocket:
            no_route.text = _ROUTES
            raise no_route
        needs_token = is_websocket or request.path != "/"
        if needs_token and not self._access.has_token(request.raw_path.partition("?")[2], header("Authorization")):
            self._notices.give("token", "Refused a client without the token.")
            text = "This server needs its token. Send it as the API key, or add ?token=... to the address."
            raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
        if self._stopping.has_begun:
            raise Unavailable(STOPPING)
        return await (self._stream if is_websocket else handler)(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        if isinstance(response, WebSocket):
            return
        response.force_close()  # A `Connection` carries one request.
        response.headers.update({"Connection": "close", "Cache-Control": "no-store"})
        origin = _header(request, "Origin")
        if origin and origin.isascii() and self._access.allows_origin(origin, _header(request, "Host")):
            response.headers["Access-Control-Allow-Origin"] = origin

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

    async def _show_models(self, request: web.Request) -> web.Response:
        return web.json_response(openai.model_list(self._name))

    async def _upload(self, request: web.Request) -> web.Response:
        with self._admitting(cast(Connection, request.transport)) as client:
            return await openai.Upload(client, self._recognizer).answer(request)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        settings = self._settings
        # aiohttp refuses a message of exactly its limit.
        websocket = WebSocket(autoping=False, compress=False, max_msg_size=settings.max_message_bytes + 1)
        session = Session(self._recognizer, self._endpointing, SampleFormat(settings.sample_rate, 1, settings.encoding))
        with self._admitting(cast(Connection, request.transport)) as client:
            try:
                await websocket.prepare(request)
            except ValueError:  # for a header that is not ASCII
                raise web.HTTPBadRequest(text="The WebSocket handshake is malformed.") from None
            client.connection.start_frames()
            code, reason = await Conversation(websocket, client, session).run()
        await websocket.close(code=code, message=reason.encode("ascii", "replace"))
        return websocket

    def _connect_wyoming(self) -> Connection:
        reader = wyoming.Reader(self._settings.max_message_bytes)
        connection = self._connect(asyncio.StreamReaderProtocol(reader, partial(self._serve_wyoming, reader)))
        connection.allow(math.inf)  # The reader has its own limits.
        return connection

    async def _serve_wyoming(
        self, reader: wyoming.Reader, _: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.CancelledError):
            try:
                event = await reader.event()  # Until then it takes no place.
                with self._admitting(cast(Connection, writer.transport)) as client:
                    exchange = wyoming.Exchange(client, self._recognizer, self._endpointing, self._name)
                    await exchange.run(event, reader, writer)
            except (BadMessage, Unavailable, Failure) as fault:
                await wyoming.send_error(writer, str(fault))


def _header(request: web.Request, name: str) -> str:
    return ", ".join(request.headers.getall(name, ()))


@web.middleware
async def _answer_faults(request: web.Request, handler: _Handler) -> web.StreamResponse:
    """As a line of text, or as the JSON that OpenAI's clients read."""
    headers = {}
    try:
        return await handler(request)
    except web.HTTPException as fault:
        status, text = fault.status, fault.text or fault.reason
        headers = {name: fault.headers[name] for name in ("Allow", "WWW-Authenticate") if name in fault.headers}
    except Unavailable as fault:
        status, text = web.HTTPServiceUnavailable.status_code, str(fault)
    except Failure as fault:
        status, text = web.HTTPInternalServerError.status_code, str(fault)
    except ConnectionError:  # Nobody reads this, but aiohttp would log the exception.
        status, text = web.HTTPRequestTimeout.status_code, ""
    if request.path.startswith(openai.PREFIX):
        return web.json_response(openai.error_body(status, text), status=status, headers=headers)
    return web.Response(text=text + "\n", status=status, headers=headers)
