import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Thread

import pytest

from deepspeech_training.cluster.config import read_tf_config
from deepspeech_training.cluster.meeting import NotYet, keep_trying
from deepspeech_training.cluster.team import Team
from deepspeech_training.errors import UserError, WorkerFailed
from tests.cluster.launch import free_addresses


def settings_of(addresses, index, **more):
    config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
    return replace(read_tf_config(json.dumps(config)), start_timeout=60, **more)


def ranks(settings):
    with Team(settings).joined() as team:
        return team.gather(team.rank)


def wait_for_the_end(settings):
    with Team(settings).joined() as team:
        team.gather(None)
        while True:
            team.check()
            time.sleep(0.01)


def call(address):
    try:
        return socket.create_connection(address)
    except ConnectionRefusedError as error:
        raise NotYet from error


def test_callers_that_are_not_workers_are_passed_over():
    addresses = free_addresses(2)
    chief = settings_of(addresses, 0)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(ranks, chief)
        for request in (b"", b"GET /healthz HTTP/1.0\r\n\r\n"):
            with keep_trying(lambda: call(chief.members[0].address), 60) as connection:
                connection.sendall(request)
        assert ranks(settings_of(addresses, 1)) == result.result() == [0, 1]


@pytest.mark.parametrize("mistake", ["TF_CONFIG differs", "Two processes are worker 1"])
def test_workers_that_do_not_fit_are_refused(mistake):
    addresses = free_addresses(3)
    workers = [settings_of(addresses, 0), settings_of(addresses[:2], 1)]
    if "Two" in mistake:
        workers[1:] = [settings_of(addresses, 1), settings_of(addresses, 1, listen_host="127.0.0.9")]
    with ThreadPoolExecutor(3) as pool:
        for result in [pool.submit(ranks, worker) for worker in workers]:
            with pytest.raises((UserError, WorkerFailed), match=mistake):
                result.result()


def test_an_abandoned_step_stops_waiting_once_its_worker_has_left():
    """Or the process could never exit, since Python joins that thread."""
    addresses, raised = free_addresses(2), []

    def abandoned_step(team):
        try:
            team.gather(None)
        except WorkerFailed as error:
            raised.append(error)

    def chief():
        with pytest.raises(UserError), Team(settings_of(addresses, 0)).joined() as team:
            team.gather(None)
            raise UserError("The disk is full.")
        return team

    with ThreadPoolExecutor() as pool:
        result = pool.submit(chief)
        with pytest.raises(WorkerFailed, match="disk is full"):
            pool.submit(wait_for_the_end, settings_of(addresses, 1)).result()
    step = Thread(target=abandoned_step, args=[result.result()], daemon=True)
    step.start()
    step.join(20)
    assert raised
