"""A connection between the chief and one worker: lines of JSON, and empty lines as a pulse."""

import contextlib
import json
import selectors
import socket
import threading
from typing import Any, Dict, Iterator

Message = Dict[str, Any]

_PULSE_SECONDS = 0.25


class Silence(Exception):
    """The other end has sent nothing for too long."""


class Link:
    """The pulse has a thread of its own, so a worker that is busy is not taken for a dead one."""

    def __init__(self, connection: socket.socket, patience: float) -> None:
        connection.setblocking(True)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.patience = patience
        self._connection, self._sending, self._closed = connection, threading.Lock(), threading.Event()
        self.messages = self._read()

    def start_pulse(self) -> None:
        def pulse() -> None:
            while not self._closed.wait(_PULSE_SECONDS):
                self._write(b"")

        threading.Thread(target=pulse, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._write(json.dumps(message).encode())

    def _write(self, line: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # a broken connection is for its reader to report
            self._connection.sendall(line + b"\n")

    def _read(self) -> Iterator[Message]:
        """Ends when the connection does."""
        pending, silent = b"", 0.0
        with contextlib.suppress(OSError), selectors.PollSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            while True:
                # Counted in waits and not by the clock, so that a job that is suspended as a whole goes on afterwards.
                if not selector.select(_PULSE_SECONDS):
                    silent += _PULSE_SECONDS
                    if silent >= self.patience:
                        raise Silence
                    continue
                received = self._connection.recv(1 << 20)
                if not received:
                    return
                *lines, pending = (pending + received).split(b"\n")
                silent = 0.0
                yield from (json.loads(line) for line in lines if line)

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on it
        self._connection.close()
