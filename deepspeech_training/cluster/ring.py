"""Large arrays between the workers, over TensorFlow's collective ops and its gRPC server.

These have a small graph and a session of their own. The network stays in a plain local session, as on one machine.

The server listens on our socket and on no other. TensorFlow binds every interface whatever address it is given, and
has no option against it. So the server is made on a port of the kernel's choosing, and before it starts to serve, our
socket takes the place of its own.
"""

import contextlib
import ctypes
import errno
import os
import platform
import re
import socket
import threading
import time
from concurrent.futures import Future, wait
from typing import Dict, Iterator, List, Mapping, Sequence, Tuple
from urllib.request import getproxies_environment

import numpy as np

from deepspeech_training.cluster.config import Address
from deepspeech_training.cluster.team import POLL_SECONDS, Team
from deepspeech_training.errors import UserError, WorkerFailed
from deepspeech_training.tf_compat import tf

JOB = "worker"
_EPOLL_CTL_ADD = 1
_PIECE_BYTES = 4 << 20  # pieces of this size travel twice as fast as whole shares
_SECONDS_TO_LEARN_WHY = 2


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
        has_failed = libc.epoll_ctl(epoll, _EPOLL_CTL_ADD, descriptor, ctypes.byref(event))
        if has_failed and ctypes.get_errno() != errno.EEXIST:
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


class Ring:
    """Every worker must make the same calls in the same order, each right after a `gather`: so all have arrived, and
    an exchange that takes long is a fault of the network."""

    def __init__(self, team: Team, session: tf.Session) -> None:
        self.team, self._session = team, session
        self._sums: Dict[int, Tuple[tf.Tensor, tf.Tensor]] = {}

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The sum of every worker's float32 vector, the same to the bit on all of them."""
        if len(values) not in self._sums:
            with self._session.graph.as_default(), tf.device(f"{_task(self.team.rank)}/device:CPU:0"):
                part = tf.placeholder(tf.float32, values.shape)
                total = tf.raw_ops.CollectiveReduce(
                    input=part,
                    group_size=self.team.size,
                    group_key=1,
                    instance_key=len(self._sums) + 1,
                    merge_op="Add",
                    final_op="Id",
                    subdiv_offsets=[0] * (1 + values.nbytes // self.team.size // _PIECE_BYTES),
                )
            self._sums[len(values)] = (part, total)
        part, total = self._sums[len(values)]
        return self._run(total, {part: values})

    def broadcast(self, arrays: Mapping[str, np.ndarray]) -> Dict[str, np.ndarray]:
        """The chief's float32 arrays, as a sum to which the others add zeros."""
        shapes = self.team.from_chief({name: np.shape(array) for name, array in arrays.items()})
        if self.team.is_chief:
            for array in arrays.values():
                self.sum(np.ravel(array))
            return dict(arrays)
        return {name: self.sum(np.zeros(shape, np.float32).ravel()).reshape(shape) for name, shape in shapes.items()}

    def _run(self, total: tf.Tensor, feed: Dict[tf.Tensor, np.ndarray]) -> np.ndarray:
        """A collective op whose peer has gone may never return, so it runs in a thread that can be left behind."""
        future: Future = Future()

        def run() -> None:
            try:
                future.set_result(self._session.run(total, feed))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        advice = "Every worker must be able to reach every other at its address in TF_CONFIG."
        limit, waited = self.team.settings.start_timeout, 0.0
        while not wait([future], POLL_SECONDS).done:
            self.team.check()
            waited += POLL_SECONDS
            if waited > limit:
                raise WorkerFailed(f"An exchange has not ended in {limit:g} s (--worker_start_timeout). {advice}")
        try:
            return future.result()
        except tf.errors.OpError as error:
            time.sleep(_SECONDS_TO_LEARN_WHY)  # if a worker has died, the chief is about to say which
            self.team.check()
            raise WorkerFailed(f"An exchange failed: {error.message.strip().splitlines()[0]}\n{advice}") from error


def _task(rank: int) -> str:
    return f"/job:{JOB}/replica:0/task:{rank}"


@contextlib.contextmanager
def open_ring(team: Team, intra_op_threads: int = 0) -> Iterator[Ring]:
    config = tf.ConfigProto(device_count={"GPU": 0}, device_filters=[_task(team.rank)])
    config.intra_op_parallelism_threads = intra_op_threads  # the first session of a process sizes the pool for all
    config.experimental.collective_group_leader = _task(0)
    config.experimental.recv_buf_max_chunk = -1  # or else a tensor travels as strings of 4 kB
    with keeping_to(team.addresses), serving(team.listener, team.addresses, team.rank, config) as target:
        team.gather(None)
        team.end_start_up()
        session = tf.Session(target, tf.Graph(), config)
        yield Ring(team, session)
        team.gather(None)  # nobody leaves while another still reads from it
        session.close()
