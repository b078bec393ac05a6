"""How the workers find each other: their addresses, each one's link to the chief, and its neighbours in the ring."""

import contextlib
import errno
import ipaddress
import json
import logging
import selectors
import socket
import threading
import time
from typing import Any, Callable, Dict, Iterator, List, Sequence, Set, Tuple, TypeVar

from deepspeech_training.cluster.config import Address, ClusterSettings
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

Message = Dict[str, Any]

_Result = TypeVar("_Result")
_RETRY_SECONDS = 0.2
_HEARTBEAT_SECONDS = 0.25
_GREETING_SECONDS = 5


class NotYet(Exception):
    """What may come right by itself while a cluster starts."""


def keep_trying(attempt: Callable[[], _Result], seconds: float) -> _Result:
    deadline, has_said = time.monotonic() + seconds, False
    while True:
        try:
            return attempt()
        except NotYet as reason:
            if time.monotonic() >= deadline:
                raise UserError(f"{reason}\nGave up after {seconds:g} s (--worker_start_timeout).") from reason
            if not has_said:
                log.info("%s Waiting up to %g s.", reason, seconds)
            has_said = True
        time.sleep(_RETRY_SECONDS)


def _numeric(address: Address) -> Address:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise UserError(f"{address.host} cannot be a host's name.") from error
    except OSError as error:
        raise NotYet(f"The name {address.host} does not resolve: {error.strerror}.") from error
    # Every worker must pick the same one of a name's addresses: the lowest, and IPv4 first.
    return Address(min((family, str(place[0])) for family, _, _, _, place in found)[1], address.port)


def resolve(settings: ClusterSettings) -> List[Address]:
    """Every worker's address in numbers. Under Kubernetes, a name resolves only once its pod runs."""
    return keep_trying(lambda: [_numeric(member.address) for member in settings.members], settings.start_timeout)


def _is_loopback(address: Address) -> bool:
    return ipaddress.ip_address(address.host.split("%")[0]).is_loopback


def _listen_on(address: Address, given: Address) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0][4])
        listener.listen(socket.SOMAXCONN)
        return listener
    except OSError as error:
        listener.close()
        trouble = f"Cannot listen on {given}"
        if error.errno == errno.EADDRINUSE:
            advice = "Is an earlier run still there, or do two workers have the same index in TF_CONFIG?"
            raise UserError(f"{trouble}: the port is in use. {advice}") from error
        if error.errno != errno.EADDRNOTAVAIL:
            raise UserError(f"{trouble}: {error.strerror}.") from error
        # The name of a restarted pod leads to the old pod for a while.
        raise (UserError if address == given else NotYet)(
            f"{trouble}: {address.host} is not an address of this machine. Check the index in TF_CONFIG; if that "
            "address is forwarded here, as a Service's is, give this machine's own in --worker_listen_host."
        ) from error


def listen(settings: ClusterSettings) -> socket.socket:
    given = settings.members[settings.rank].address
    given = given._replace(host=settings.listen_host.strip("[]") or given.host)
    return keep_trying(lambda: _listen_on(_numeric(given), given), settings.start_timeout)


def check_reachable(settings: ClusterSettings, addresses: Sequence[Address]) -> None:
    """Debian and Ubuntu give a machine's own name a loopback address, where no other machine can call it."""
    own = settings.members[settings.rank].address
    if not settings.listen_host and _is_loopback(addresses[settings.rank]) and not all(map(_is_loopback, addresses)):
        raise UserError(
            f"{own.host} is the loopback address {addresses[settings.rank].host} here, which the workers on other "
            "machines cannot reach. List addresses in TF_CONFIG, or give this machine's in --worker_listen_host."
        )


class Silence(Exception):
    """The other end has sent nothing for too long."""


class Link:
    """A connection between the chief and one worker: lines of JSON, and empty lines as a heartbeat.

    The heartbeat has a thread of its own, so a worker that is busy is not taken for a dead one.
    """

    def __init__(self, connection: socket.socket, timeout: float) -> None:
        connection.setblocking(True)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.timeout = timeout
        self.connection, self._sending, self._closed = connection, threading.Lock(), threading.Event()
        self.messages = self._read()

    def start_heartbeat(self) -> None:
        def heartbeat() -> None:
            while not self._closed.wait(_HEARTBEAT_SECONDS):
                self._write(b"")

        threading.Thread(target=heartbeat, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._write(json.dumps(message).encode())

    def _write(self, line: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # a broken connection is for its reader to report
            self.connection.sendall(line + b"\n")

    def _read(self) -> Iterator[Message]:
        """Ends when the connection does."""
        pending, silent = b"", 0.0
        with contextlib.suppress(OSError), selectors.PollSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            while True:
                # Counted in waits and not by the clock, so that a job that is suspended as a whole goes on afterwards.
                if not selector.select(_HEARTBEAT_SECONDS):
                    silent += _HEARTBEAT_SECONDS
                    if silent >= self.timeout:
                        raise Silence
                    continue
                received = self.connection.recv(1 << 20)
                if not received:
                    return
                *lines, pending = (pending + received).split(b"\n")
                silent = 0.0
                yield from (json.loads(line) for line in lines if line)

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on it
        self.connection.close()


def _roster(settings: ClusterSettings) -> str:
    return ", ".join(map(str, settings.members))


def _greeting(link: Link, key: str) -> Any:
    """None from whatever else may be at the other end: a health check, or a run that is ending."""
    with contextlib.suppress(Silence, StopIteration, ValueError, TypeError, KeyError):
        return next(link.messages)[key]
    return None


def _call(settings: ClusterSettings, address: Address, who: str) -> Link:
    try:
        return Link(socket.create_connection(address, _GREETING_SECONDS), settings.start_timeout)
    except OSError as error:
        raise NotYet(f"{who} does not answer: {error.strerror or error}.") from error


def _callers(listener: socket.socket, key: str) -> Iterator[Tuple[Link, Any]]:
    """Those that are waiting now, each with its rank and roster. Whatever else has called is hung up on."""
    listener.setblocking(False)
    with contextlib.suppress(BlockingIOError, ConnectionError):
        while True:
            link = Link(listener.accept()[0], _GREETING_SECONDS)
            greeting = _greeting(link, key)
            if isinstance(greeting, list) and len(greeting) == 2:
                yield link, greeting
            else:
                link.close()


def call_chief(settings: ClusterSettings, address: Address) -> Link:
    def attempt() -> Link:
        chief = f"The chief at {settings.members[0].address}"
        link = _call(settings, address, chief)
        link.send(hello=[settings.rank, _roster(settings)])
        refusal = _greeting(link, "refusal")
        if refusal == "":
            return link
        link.close()
        raise UserError(refusal) if refusal else NotYet(f"{chief} does not answer.")

    return keep_trying(attempt, settings.start_timeout)


def admit_workers(settings: ClusterSettings, listener: socket.socket, admit: Callable[[int, Link], None]) -> None:
    """Hand each worker to `admit` as it arrives, so that it is watched while the others are awaited."""
    missing: Set[int] = set(range(1, len(settings.members)))

    def attempt() -> None:
        for link, (rank, roster) in _callers(listener, "hello"):
            refusal = ""
            if roster != _roster(settings):
                refusal = f"TF_CONFIG differs. The chief's lists {_roster(settings)}; a worker's lists {roster}."
            elif rank not in missing:
                refusal = f"Two processes are {settings.members[rank]}. Give each its own index in TF_CONFIG."
            link.send(refusal=refusal)
            if refusal:
                link.close()
                raise UserError(refusal)
            missing.remove(rank)
            admit(rank, link)
        if missing:
            raise NotYet(f"Not here yet: {', '.join(str(settings.members[rank]) for rank in sorted(missing))}.")

    keep_trying(attempt, settings.start_timeout)


def call_neighbour(settings: ClusterSettings, addresses: Sequence[Address]) -> socket.socket:
    """A connection to the worker of the next rank."""
    rank = (settings.rank + 1) % len(addresses)
    link = keep_trying(lambda: _call(settings, addresses[rank], str(settings.members[rank])), settings.start_timeout)
    link.send(neighbour=[rank, _roster(settings)])
    return link.connection


def admit_neighbour(settings: ClusterSettings, listener: socket.socket) -> socket.socket:
    def attempt() -> socket.socket:
        for link, greeting in _callers(listener, "neighbour"):
            if greeting == [settings.rank, _roster(settings)]:
                return link.connection
            link.close()
        raise NotYet(f"{settings.members[settings.rank - 1]} has not called.")

    return keep_trying(attempt, settings.start_timeout)
