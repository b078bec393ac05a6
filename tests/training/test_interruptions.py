import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from deepspeech_training.errors import Interrupted
from deepspeech_training.signals import Interruption, handling, stopping_as_for_ctrl_c
from tests.trainer import ROOT, assert_same_variables, saved, train, train_flags

pytestmark = pytest.mark.slow


def eventful(tones):
    """Dropout, shuffling, augmentation and plateaus, with a save after every step."""
    return (
        *("--epochs", 30, "--train_batch_size", 2, "--dropout_rate", 0.2, "--learning_rate", 0.05, "--resume"),
        *(
            "--dev_files",
            tones / "dev.csv",
            "--reduce_lr_on_plateau",
            "--plateau_epochs",
            2,
            "--plateau_reduction",
            0.7,
        ),
        *("--augment", "tempo[p=0.5,factor=1~0.1]", "--checkpoint_secs", 1e-6, "--max_to_keep", 1),
    )


@pytest.fixture(scope="module")
def uninterrupted(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    assert "plateau" in train(tones, folder, *eventful(tones))
    return folder


@contextlib.contextmanager
def trainer(flags, log):
    """Gives `run(until, signal)`, which starts the trainer, signals it once `until` returns, and gives its status."""
    arguments = [sys.executable, "-m", "tests.training.fork_server", "train", *flags]
    with subprocess.Popen(arguments, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def run(until=None, signal_number=None):
            print(log, file=server.stdin, flush=True)
            child = int(server.stdout.readline())
            if until:
                try:
                    until()
                finally:
                    os.kill(child, signal_number)
            return int(server.stdout.readline())

        yield run


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def assert_same_run(folder, other):
    assert_same_variables(folder, other)
    for which in ("best", "last"):
        assert replace(saved(folder, which).state, run_id="") == replace(saved(other, which).state, run_id="")


def test_twenty_kills_end_in_the_weights_of_an_uninterrupted_run(tones, tmp_path, uninterrupted):
    folder, moments = tmp_path / "run", random.Random(0)

    def a_random_moment():
        if moments.random() < 0.2:
            time.sleep(moments.uniform(0, 0.3))  # while it starts up
            return
        for _ in range(moments.randint(1, 4)):
            before = set(folder.glob("*.index"))
            wait_for(lambda: set(folder.glob("*.index")) - before)  # noqa: B023
        time.sleep(moments.uniform(0, 0.02))

    with trainer(train_flags(tones, folder, *eventful(tones)), tmp_path / "log") as run:
        assert [run(a_random_moment, signal.SIGKILL) for _ in range(20)] == [-signal.SIGKILL] * 20
        assert 0 < saved(folder).state.epoch < 30
        assert run() == 0
    assert "torn" not in (tmp_path / "log").read_text()
    assert_same_run(folder, uninterrupted)
    assert len(os.listdir(folder)) == len(os.listdir(uninterrupted))


def test_ctrl_c_sigterm_and_sighup_save_and_exit(tones, tmp_path, uninterrupted):
    folder, log = tmp_path / "run", tmp_path / "log"
    flags = train_flags(tones, folder, *eventful(tones), "--checkpoint_secs", 0)
    with handling([signal.SIGHUP], signal.SIG_DFL), trainer(flags, log) as run:  # even if the tests run under nohup
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            log.write_text("")
            assert run(lambda: wait_for(lambda: "Finished training" in log.read_text()), number) == 128 + number
            assert f"Stopped by {number.name}" in log.read_text()
        assert run() == 0
    assert_same_run(folder, uninterrupted)


def test_sighup_stays_ignored_under_nohup():
    with handling([signal.SIGHUP], signal.SIG_IGN), stopping_as_for_ctrl_c(), Interruption():
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def test_a_signal_does_not_wait_for_a_long_step():
    step_may_end = threading.Event()

    def long_step():
        os.kill(os.getpid(), signal.SIGTERM)
        step_may_end.wait()

    with pytest.raises(Interrupted), Interruption() as interruption:
        interruption.abandonable(long_step)
    step_may_end.set()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
