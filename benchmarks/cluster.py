"""Bytes and seconds of one training step's exchange between workers, on loopback.

    python -m benchmarks.cluster [--workers 2 4] [--n_hidden 256 2048]

The bytes are the loopback interface's own count, headers included, so run it on a quiet machine.
"""

import argparse
import contextlib
import multiprocessing
import socket
import statistics
import time
from pathlib import Path
from typing import Sequence, Tuple

import numpy as np

from deepspeech_training.cluster.config import Address, ClusterSettings, Member
from deepspeech_training.cluster.team import Team
from deepspeech_training.network import Geometry

STEPS = 4


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def free_members(count: int) -> Tuple[Member, ...]:
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(socket.socket()) for _ in range(count)]
        for holder in holders:
            holder.bind(("127.0.0.1", 0))
        return tuple(Member(f"worker {rank}", Address(*holder.getsockname())) for rank, holder in enumerate(holders))


def work(settings: ClusterSettings, widths: Sequence[int]) -> None:
    from deepspeech_training.cluster.ring import open_ring

    with Team(settings).joined() as team, open_ring(team) as ring:
        for width in widths:
            gradient = np.ones(sum(int(np.prod(shape)) for shape in Geometry(width).shapes.values()), np.float32)
            ring.sum(gradient)
            team.gather(None)
            before, seconds = loopback_bytes(), []
            for _ in range(STEPS):
                started = time.perf_counter()
                team.gather([100 / 3] * 16)  # the clips' losses
                ring.sum(gradient)
                seconds.append(time.perf_counter() - started)
            team.gather(None)
            if team.is_chief:
                sent = (loopback_bytes() - before) / STEPS / team.size
                print(
                    f"{team.size} workers, {width} units: gradient {gradient.nbytes / 1e6:.1f} MB, "
                    f"each worker sends {sent / 1e6:.1f} MB a step, in {statistics.median(seconds):.3f} s "
                    f"({min(seconds):.3f} to {max(seconds):.3f})",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--n_hidden", type=int, nargs="+", default=[256, 2048])
    arguments = parser.parse_args()
    for count in arguments.workers:
        members = free_members(count)
        workers = [
            multiprocessing.Process(target=work, args=(ClusterSettings(members, rank), arguments.n_hidden))
            for rank in range(count)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        if any(worker.exitcode for worker in workers):
            raise SystemExit("A worker failed.")


if __name__ == "__main__":
    main()
