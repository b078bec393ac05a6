"""Real workers on loopback, each a fork of one process that has imported TensorFlow."""

import contextlib
import json
import multiprocessing
import os
import socket
import sys
from collections import namedtuple

from deepspeech_training.cli.main import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["deepspeech_training.training.run", "deepspeech_training.jobs.train"])
Ended = namedtuple("Ended", "status output")


def free_addresses(count):
    """Each on a loopback address of its own."""
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(socket.socket()) for _ in range(count)]
        for number, holder in enumerate(holders, 1):
            holder.bind((f"127.0.0.{number}", 0))
        return ["{}:{}".format(*holder.getsockname()) for holder in holders]


def _work(flags, environment, log, hooks):
    os.environ.clear()
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for hook in hooks:
        hook()
    sys.exit(main(["train", *map(str, flags)]))


def run_workers(folder, flags, hooks=None, addresses=None, frozen=None):
    """Run a worker for each list of `flags`, after its `hooks`. The `frozen` one is killed once the rest have ended."""
    addresses = addresses or free_addresses(len(flags))
    logs, workers = [folder / f"{rank}.log" for rank in range(len(flags))], []
    try:
        for rank, own in enumerate(flags):
            config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": rank}}
            environment = {**os.environ, "TF_CONFIG": json.dumps(config), "CUDA_VISIBLE_DEVICES": ""}
            arguments = own, environment, logs[rank], hooks[rank] if hooks else ()
            workers.append(FORKS.Process(target=_work, args=arguments))
            workers[-1].start()
        for rank, worker in enumerate(workers):
            worker.join(0 if rank == frozen else 180)
            assert rank == frozen or not worker.is_alive(), logs[rank].read_text()
    finally:
        for worker in workers:
            if worker.is_alive():
                worker.kill()
            worker.join()
    return [Ended(worker.exitcode, log.read_text()) for worker, log in zip(workers, logs)]
