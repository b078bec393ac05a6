"""Large arrays between the workers, by a ring all-reduce: each sends to the next, and receives from the one before.

Only float32 values travel. TensorFlow's collective ops would need its server, which listens on every interface and
runs any graph that it is sent.
"""

import contextlib
import select
import socket
import time
from typing import Dict, Iterator, Mapping

import numpy as np

from deepspeech_training.cluster.meeting import admit_neighbour, call_neighbour
from deepspeech_training.cluster.team import POLL_SECONDS, Team
from deepspeech_training.errors import WorkerFailed

_SECONDS_TO_LEARN_WHY = 2
_ADVICE = "Every worker must be able to reach every other at its address in TF_CONFIG."


class Ring:
    """Every worker must make the same calls in the same order, each right after a `gather`: so all have arrived, and
    an exchange that takes long is a fault of the network."""

    def __init__(self, team: Team, to_next: socket.socket, from_previous: socket.socket) -> None:
        self.team, self._to_next, self._from_previous = team, to_next, from_previous

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The sum of every worker's float32 vector, the same to the bit on all of them."""
        rank, size = self.team.rank, self.team.size
        total = np.empty(len(values), np.float32)
        own, sums = np.array_split(np.ascontiguousarray(values, np.float32), size), np.array_split(total, size)
        # Each part goes round once to be added up, and once more to be handed to all.
        passed_on = own[rank]
        for step in range(1, 2 * size - 1):
            part = (rank - step) % size
            self._exchange(passed_on.view(np.uint8).data, sums[part].view(np.uint8).data)
            if step < size:
                sums[part] += own[part]
            passed_on = sums[part]
        return total

    def broadcast(self, arrays: Mapping[str, np.ndarray]) -> Dict[str, np.ndarray]:
        """The chief's float32 arrays, as a sum to which the others add zeros."""
        shapes = self.team.from_chief({name: np.shape(array) for name, array in arrays.items()})
        if self.team.is_chief:
            for array in arrays.values():
                self.sum(np.ravel(array))
            return dict(arrays)
        return {name: self.sum(np.zeros(shape, np.float32).ravel()).reshape(shape) for name, shape in shapes.items()}

    def _exchange(self, outgoing: memoryview, incoming: memoryview) -> None:
        """Both at once, or all the workers would wait to send."""
        try:
            while outgoing or incoming:
                self._wait(bool(outgoing), bool(incoming))
                with contextlib.suppress(BlockingIOError):
                    outgoing = outgoing[self._to_next.send(outgoing, socket.MSG_DONTWAIT) :] if outgoing else outgoing
                with contextlib.suppress(BlockingIOError):
                    count = self._from_previous.recv_into(incoming, 0, socket.MSG_DONTWAIT) if incoming else 0
                    if incoming and not count:
                        raise ConnectionError("the connection closed")
                    incoming = incoming[count:]
        except OSError as error:
            time.sleep(_SECONDS_TO_LEARN_WHY)  # if a worker has died, the chief is about to say which
            self.team.check()
            raise WorkerFailed(f"An exchange failed: {error.strerror or error}.\n{_ADVICE}") from error

    def _wait(self, to_send: bool, to_receive: bool) -> None:
        poll = select.poll()
        if to_send:
            poll.register(self._to_next, select.POLLOUT)
        if to_receive:
            poll.register(self._from_previous, select.POLLIN)
        limit, waited = self.team.settings.start_timeout, 0.0
        while not poll.poll(1000 * POLL_SECONDS):
            self.team.check()
            waited += POLL_SECONDS
            if waited > limit:
                raise WorkerFailed(f"An exchange has stood still for {limit:g} s (--worker_start_timeout). {_ADVICE}")


@contextlib.contextmanager
def open_ring(team: Team) -> Iterator[Ring]:
    with team.listener, call_neighbour(team.settings, team.addresses) as to_next:
        team.gather(None)
        with admit_neighbour(team.settings, team.listener) as from_previous:
            team.gather(None)
            team.end_start_up()
            yield Ring(team, to_next, from_previous)
            team.gather(None)  # nobody leaves while another still reads from it
