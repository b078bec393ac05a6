"""What a test does to a worker, in that worker's process, before it starts."""

import contextlib
import os
import socket
import time
from pathlib import Path

import numpy as np

from deepspeech_training.checkpoints.store import RunStore
from deepspeech_training.cluster.ring import Ring
from deepspeech_training.feeding.loader import Loader
from deepspeech_training.training import schedule
from deepspeech_training.training.loop import Loop


def _before(owner, name, action):
    original = getattr(owner, name)

    def wrapped(*arguments):
        action(*arguments)
        return original(*arguments)

    setattr(owner, name, wrapped)


def eventful():
    """The dev CER is best after the second epoch, and one clip is not finite in the fourth. Reads are printed."""
    after_epoch, load = schedule.after_epoch, Loader._batch
    schedule.after_epoch = lambda state, dev, rules: after_epoch(
        state, dev._replace(cer=1 + abs(state.epoch - 1), wer=1), rules
    )

    def batch(loader, indices, now, *more):
        loaded = load(loader, indices, now, *more)
        for row, clip in enumerate(loaded.clips):
            if now.epoch == 1:
                os.write(1, f"\nread {Path(clip.id).name}\n".encode())
            if now.epoch == 3 and clip.id.endswith("train5.wav"):
                loaded.features[row] = np.nan
        return loaded

    Loader._batch = batch


def signal_itself(number):
    """In the middle of the second epoch, once the others are committed to an exchange of gradients."""

    def arm(loop, *_):
        if (loop.state.epoch, loop.state.position) == (1, 1):
            loop._saver.wait()
            _before(Ring, "sum", lambda *_: os.kill(os.getpid(), number))

    _before(Loop, "_train_step", arm)


def dawdle(seconds):
    """In the first step and in the last save."""
    _before(Loop, "_train_step", lambda loop, *_: time.sleep(0 if loop.state.step else seconds))
    _before(RunStore, "save", lambda *_: time.sleep(seconds))


def _listening():
    links = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.add(os.readlink(descriptor))
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        path = Path("/proc/net", table)
        for row in map(str.split, path.read_text().splitlines()[1:] if path.exists() else ()):
            if row[3] == "0A" and f"socket:[{row[9]}]" in links:
                host, port = row[1].split(":")
                words = np.frombuffer(bytes.fromhex(host), ">u4").astype("=u4")
                yield f"{socket.inet_ntop(family, words.tobytes())}:{int(port, 16)}"


def print_listening():
    """At each epoch's end, and when an export begins."""
    from deepspeech_training.export import exporter

    for owner, name in ((Loop, "_end_epoch"), (exporter, "export")):
        _before(owner, name, lambda *_, name=name: print(f"listening at {name}:", *_listening(), flush=True))
