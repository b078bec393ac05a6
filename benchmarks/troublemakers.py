"""Clients that misbehave, for trying a server of our own on 127.0.0.1. Its tests and its benchmark both use them."""

import contextlib
import os
import random
import socket
import struct
import threading
from collections import Counter
from typing import Callable, Dict, Iterator, Mapping, Optional

CONTINUATION, TEXT, BINARY, CLOSE, PING = 0, 1, 2, 8, 9
COMPRESSED = 0x40
_PAUSE_SECONDS = 0.1  # before a client that has been thrown out comes back


def frame(opcode: int, payload: bytes = b"", is_last: bool = True, length: Optional[int] = None) -> bytes:
    """With a mask of zeros, which costs the sender nothing. It may claim another `length` than it has."""
    size = len(payload) if length is None else length
    sized = bytes([0x80 | size]) if size < 126 else struct.pack(">BQ", 0x80 | 127, size)
    return bytes([opcode | 0x80 * is_last]) + sized + bytes(4) + payload


def request(port: int, path: str = "/", headers: Optional[Mapping[str, str]] = None) -> bytes:
    usual = {
        "Host": f"127.0.0.1:{port}",
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Key": "A" * 22 + "==",
        "Sec-WebSocket-Version": "13",
    }
    lines = [f"{name}: {value}\r\n" for name, value in {**usual, **(headers or {})}.items() if value]
    return f"GET {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


def shake_hands(client: socket.socket, path: str = "/", headers: Optional[Mapping[str, str]] = None) -> str:
    """The head of the server's response. An empty value leaves a header out."""
    client.sendall(request(client.getpeername()[1], path, headers))
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = client.recv(1)
        if not byte:
            raise ConnectionResetError
        head += byte
    return head.decode()


def _noise(size: int) -> bytes:
    """Bursts of it, so that it is taken for speech and searched."""
    return b"".join(os.urandom(6400) + bytes([1, 0, 255, 255, 2, 0, 0, 0]) * 400 for _ in range(size // 9600))


def _read_to_end(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while client.recv(1 << 16):
            pass


def _once(payload: Callable[[], bytes], shakes_hands: bool = True) -> Callable[[socket.socket], None]:
    def act(client: socket.socket) -> None:
        if shakes_hands:
            shake_hands(client)
        client.sendall(payload())
        _read_to_end(client)

    return act


def _flood(payload: Callable[[], bytes], reads: bool = True, first: bytes = b"") -> Callable[[socket.socket], None]:
    def act(client: socket.socket) -> None:
        shake_hands(client)
        if reads:
            threading.Thread(target=_read_to_end, args=[client], daemon=True).start()
        content = payload()
        client.sendall(first)
        while True:
            client.sendall(content)

    return act


def _vanish(client: socket.socket) -> None:
    shake_hands(client)
    client.sendall(frame(BINARY, _noise(100_000)))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # so that closing resets


_ABSURD = [
    b"[" * 10_000,
    b'{"config": 7}',
    b'{"config": {"sample_rate": NaN}}',
    b'{"config": {"sample_rate": 1%s}}' % (b"0" * 10_000),
    b'{"config": {"phrase_list": [[]]}}',
    b"\xff\xfe",
]
_WIDE = frame(TEXT, b'{"config": {"sample_rate": 16000, "max_alternatives": 1e9, "model": "/"}}')

TROUBLEMAKERS: Dict[str, Callable[[socket.socket], None]] = {
    "sends bytes that are no request": _once(lambda: os.urandom(4096), shakes_hands=False),
    "never finishes its request": _once(lambda: b"GET / HTTP/1.1\r\nHo", shakes_hands=False),
    "sends bytes that are no frames": _once(lambda: os.urandom(4096)),
    "sends absurd text": _once(lambda: frame(TEXT, random.choice(_ABSURD))),
    "sends a compressed message": _once(lambda: frame(BINARY | COMPRESSED, bytes(1000))),
    "sends a huge message": _once(lambda: frame(BINARY, bytes(100_000), length=1 << 40)),
    "stalls within a message": _once(lambda: frame(BINARY, bytes(100), length=100_000)),
    "stalls within an utterance": _once(lambda: frame(BINARY, _noise(20_000))),
    "vanishes": _vanish,
    "floods with noise": _flood(lambda: frame(BINARY, _noise(1 << 20)), first=_WIDE),
    "floods with empty messages": _flood(lambda: frame(BINARY) * 1000),
    "floods with empty fragments": _flood(
        lambda: frame(CONTINUATION, is_last=False) * 1000, first=frame(BINARY, is_last=False)
    ),
    "floods with configs": _flood(lambda: frame(TEXT, b'{"config": {"x": [%s0]}}' % (b"[]," * 80_000))),
    "floods with pings, and never reads": _flood(lambda: frame(PING, bytes(125)) * 1000, reads=False),
    "floods with noise, and never reads": _flood(lambda: frame(BINARY, _noise(9600)), reads=False),
}


@contextlib.contextmanager
def making_trouble(port: int) -> Iterator["Counter[str]"]:
    """One client of each kind, which comes back whenever it is thrown out. Gives how often each has connected."""
    is_over = threading.Event()
    visits: Counter[str] = Counter()
    clients: Dict[str, socket.socket] = {}

    def persist(name: str) -> None:
        while not is_over.wait(_PAUSE_SECONDS * bool(visits[name])):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as client:
                clients[name] = client
                visits[name] += 1
                TROUBLEMAKERS[name](client)

    threads = {name: threading.Thread(target=persist, args=[name], daemon=True) for name in TROUBLEMAKERS}
    for thread in threads.values():
        thread.start()
    try:
        yield visits
    finally:
        is_over.set()
        for name, thread in threads.items():
            while thread.is_alive():
                with contextlib.suppress(OSError, KeyError):
                    clients[name].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    clients[name].shutdown(socket.SHUT_RDWR)
                thread.join(0.05)
