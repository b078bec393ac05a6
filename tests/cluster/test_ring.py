import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from deepspeech_training.cluster.ring import open_ring
from deepspeech_training.cluster.team import Team
from deepspeech_training.errors import WorkerFailed
from tests.cluster.launch import free_addresses
from tests.cluster.test_meeting import settings_of


def on_every_worker(count, work):
    addresses = free_addresses(count)

    def worker(rank):
        with Team(settings_of(addresses, rank)).joined() as team:
            with socket.create_connection(team.addresses[rank]) as health_check:
                health_check.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            with open_ring(team) as ring:
                return work(ring)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(worker, range(count)))


@pytest.mark.parametrize("count", [2, 3])
def test_all_get_the_same_sum_of_any_length(count):
    lengths = 0, 1, 3_000_001  # The last is more than the sockets' buffers hold.
    values = np.random.RandomState(0).normal(size=(count, max(lengths))).astype(np.float32)
    results = on_every_worker(count, lambda ring: [ring.sum(values[ring.team.rank, :length]) for length in lengths])
    for length, (first, *others) in zip(lengths, zip(*results)):
        np.testing.assert_allclose(first, values[:, :length].sum(axis=0), atol=1e-5)
        assert all(np.array_equal(first, other) for other in others)


def test_an_exchange_that_stands_still_ends_the_run():
    def work(ring):
        if ring.team.is_chief:
            ring.team.settings = replace(ring.team.settings, start_timeout=0.2)
            ring.sum(np.ones(4, np.float32))

    with pytest.raises(WorkerFailed, match="stood still for 0.2 s"):
        on_every_worker(2, work)
