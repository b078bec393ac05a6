"""From names to addresses, and the one socket that a worker listens on."""

import errno
import ipaddress
import logging
import socket
import time
from typing import Callable, List, Sequence, TypeVar

from deepspeech_training.cluster.config import Address, ClusterSettings
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_RETRY_SECONDS = 0.2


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
