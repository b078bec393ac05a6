from dataclasses import replace

import pytest

from deepspeech_training.backends import compute
from deepspeech_training.devices.hardware import Hardware
from deepspeech_training.feeding import loader
from deepspeech_training.feeding.settings import LoaderSettings
from deepspeech_training.training import data as data_wait
from tests.trainer import train


def run_epochs(load_seconds, step_seconds, epochs=5, steps=20, **settings):
    now = [0.0]
    watch = data_wait.DataWait(LoaderSettings(**settings), lambda: now[0])

    def loaded():
        for step in range(steps):
            now[0] += load_seconds
            yield step

    for _ in range(epochs):
        for _ in watch.timed(loaded()):
            now[0] += step_seconds


def test_waiting_is_reported_once_with_what_would_help(caplog, monkeypatch):
    monkeypatch.setattr(data_wait, "usable_cores", lambda: 8)
    run_epochs(1, 1, augment=("reverb",), workers=2)
    (message,) = caplog.messages
    assert "waited for data for 48% of the last 31 s" in message and "2 of the 8 cores" in message
    assert "--feature_cache PREFIX" in message and "--cache_for_epochs" in message


def test_short_waits_and_those_for_an_epochs_first_step_are_not(caplog):
    run_epochs(0.1, 1)
    run_epochs(100, 1, epochs=100, steps=1)
    assert caplog.messages == []


@pytest.mark.parametrize(
    "gpus, flags, threads", [((), (), 4), (("card",), (), 12), (("card",), ("--loader_workers", 2), 2)]
)
def test_a_gpu_leaves_every_core_to_the_loader(tones, tmp_path, monkeypatch, gpus, flags, threads):
    plan, pool, sizes = compute.plan_compute, loader.ThreadPoolExecutor, []
    hardware = Hardware(gpus, "", False, "")
    monkeypatch.setattr(compute, "plan_compute", lambda *arguments: replace(plan(*arguments), hardware=hardware))
    monkeypatch.setattr(loader, "usable_cores", lambda: 12)
    monkeypatch.setattr(loader, "ThreadPoolExecutor", lambda size, **names: sizes.append(size) or pool(size, **names))
    train(tones, tmp_path, *flags)
    assert sizes[0] == 1 and set(sizes[1:]) == {threads}  # The first only samples the clips' bandwidth.
