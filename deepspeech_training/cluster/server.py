"""TensorFlow's gRPC server, listening on our socket and on no other.

TensorFlow binds every interface whatever address it is given, and has no option against it. So the server is made
on a port of the kernel's choosing, and before it starts to serve, our socket takes the place of its own.
"""

import contextlib
import ctypes
import errno
import os
import platform
import re
import socket
from typing import Dict, Iterator, List, Sequence
from urllib.request import getproxies_environment

from deepspeech_training.cluster.config import Address
from deepspeech_training.errors import UserError
from deepspeech_training.tf_compat import tf

JOB = "worker"
_EPOLL_CTL_ADD = 1


class _EpollEvent(ctypes.Structure):
    _pack_ = 4 if platform.machine() == "x86_64" else 8
    _fields_ = (("events", ctypes.c_uint32), ("data", ctypes.c_uint64))


def _open_files(kind: str) -> Iterator[int]:
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/self/fd/{name}").startswith(kind):
                yield int(name)


def _listeners(port: int) -> List[int]:
    found = []
    for descriptor in _open_files("socket:"):
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as copy:
            listens = copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            if listens and copy.getsockname()[:2] in (("0.0.0.0", port), ("::", port)):
                found.append(descriptor)
    return found


def _epoll_entries(descriptor: int) -> Dict[int, _EpollEvent]:
    entries = {}
    for epoll in _open_files("anon_inode:[eventpoll]"):
        with open(f"/proc/self/fdinfo/{epoll}") as file:
            entry = re.search(rf"^tfd: +{descriptor} +events: +(\w+) +data: +(\w+)", file.read(), re.MULTILINE)
        if entry:
            entries[epoll] = _EpollEvent(int(entry[1], 16), int(entry[2], 16))
    return entries


def _take_the_place_of(descriptor: int, listener: socket.socket) -> None:
    """Epoll forgets a socket that closes, so the new one is entered as gRPC had entered its own.

    A thread of gRPC's may be making those entries just now. So they are read after the swap, from when it enters our
    socket itself, and its own is held open until then.
    """
    listener.setblocking(False)
    with socket.socket(fileno=os.dup(descriptor)):
        os.dup2(listener.fileno(), descriptor, inheritable=False)
        entries = _epoll_entries(descriptor)
    libc = ctypes.CDLL(None, use_errno=True)
    for epoll, event in entries.items():
        if (
            libc.epoll_ctl(epoll, _EPOLL_CTL_ADD, descriptor, ctypes.byref(event))
            and ctypes.get_errno() != errno.EEXIST
        ):
            raise OSError(ctypes.get_errno(), "Cannot hand the worker's socket to TensorFlow's server")


@contextlib.contextmanager
def keeping_to(addresses: Sequence[Address]) -> Iterator[None]:
    """An environment in which TensorFlow's libraries use the workers' addresses and no others."""
    # A build with CUDA has NCCL open a port for a meeting that never comes, unless one is named already.
    wanted = {"NCCL_COMM_ID": str(addresses[0])}
    # gRPC would send gradients to the machine's web proxy. That of TensorFlow 1.15 knows only the second name.
    for name in ("no_grpc_proxy", "no_proxy"):
        hosts = [os.environ.get(name, getproxies_environment().get("no")), *(address.host for address in addresses)]
        wanted[name] = ",".join(filter(None, hosts))
    earlier = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(earlier)


@contextlib.contextmanager
def serving(listener: socket.socket, addresses: Sequence[Address], rank: int, config: tf.ConfigProto) -> Iterator[str]:
    """Gives the target for a session, which reaches the server within the process."""
    tasks = ["localhost:0" if index == rank else str(address) for index, address in enumerate(addresses)]
    server = tf.train.Server({JOB: tasks}, JOB, rank, "grpc", config, start=False)
    target = tf.compat.as_str(server.target)
    descriptors = _listeners(int(target.rsplit(":", 1)[1]))
    if len(descriptors) != 1:
        raise UserError(
            f"Cannot keep the server of TensorFlow {tf.__version__} to one address here, so it is not started."
        )
    _take_the_place_of(descriptors[0], listener)
    server.start()
    try:
        yield target
    finally:
        # The server cannot be stopped, but it can be left with nothing to listen on.
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), descriptors[0], inheritable=False)
        listener.close()
