"""A socket that clients connect to, and what to do if it cannot be had."""

import contextlib
import errno
import socket
from typing import Iterator

from ..base.errors import UserError
from ..model import Closable
from .access import is_loopback

_BACKLOG = 1024


class Listener(Closable):
    """It binds when it is made. `prefix` starts the names of the two flags, for the messages."""

    def __init__(self, host: str, port: int, prefix: str = "") -> None:
        self._asked = host, port, prefix
        with self._explaining_faults(), contextlib.ExitStack() as stack:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
            self.socket = stack.enter_context(socket.socket(family, kind, protocol))
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # On Windows, the option would let two servers share a port.
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
            stack.pop_all()
        self.host, self.port = self.socket.getsockname()[:2]
        self.is_open = not is_loopback(self.host)  # to other machines
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        self.address = f"[{shown}]:{self.port}" if ":" in shown else f"{shown}:{self.port}"

    def listen(self) -> None:
        with self._explaining_faults():
            self.socket.listen(_BACKLOG)
        self.socket.setblocking(False)

    def close(self) -> None:
        self.socket.close()

    @contextlib.contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        host, port, prefix = self._asked
        try:
            yield
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None)
            if number == errno.EADDRINUSE:
                raise UserError(
                    f"Port {port} of {host} is in use. "
                    f"Stop the program that has it, or give another --{prefix}port; 0 takes a free one."
                ) from None
            if number == errno.EACCES:
                raise UserError(f"This user may not listen on port {port}. Give a --{prefix}port above 1023.") from None
            raise UserError(
                f"Cannot listen on --{prefix}host {host!r} ({getattr(error, 'strerror', error)}). "
                "Give an address of this machine with no port, or 0.0.0.0 for all of them."
            ) from None
