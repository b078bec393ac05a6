"""Large arrays between the workers, over TensorFlow's collective ops.

These have a small graph and a session of their own. The network stays in a plain local session, as on one machine.
"""

import contextlib
import threading
import time
from concurrent.futures import Future, wait
from typing import Dict, Iterator, Mapping, Tuple

import numpy as np

from deepspeech_training.cluster.server import JOB, keeping_to, serving
from deepspeech_training.cluster.team import POLL_SECONDS, Team
from deepspeech_training.errors import WorkerFailed
from deepspeech_training.tf_compat import tf

_PIECE_BYTES = 4 << 20  # pieces of this size travel twice as fast as whole shares
_SECONDS_TO_LEARN_WHY = 2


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
                self._sums[len(values)] = (
                    part,
                    tf.raw_ops.CollectiveReduce(
                        input=part,
                        group_size=self.team.size,
                        group_key=1,
                        instance_key=len(self._sums) + 1,
                        merge_op="Add",
                        final_op="Id",
                        subdiv_offsets=[0] * (1 + values.nbytes // self.team.size // _PIECE_BYTES),
                    ),
                )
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
