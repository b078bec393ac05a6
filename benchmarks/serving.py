"""How many real-time streams `serve` holds on two cores, while other clients send garbage, flood and stall.

    python -m benchmarks.serving dev.csv --model model/output_graph.onnx --scorer_path lm.scorer [more flags of serve]

Each stream speaks the manifest's clips with short pauses, in messages of 100 ms that are sent by the clock. Its
results, with their times and confidences, must be those that it gets from the server alone. A reply's lag counts from
when its message was due. The server holds a number of streams if no reply lags by more than a second. From 20, the
number is doubled until it falls behind, and then bisected. The clients share the server's two cores. It needs Linux.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np
import websockets

from benchmarks.troublemakers import TROUBLEMAKERS, making_trouble
from deepspeech_training.cli.main import run_command
from deepspeech_training.corpus.prepare import read_clips

RATE = 16000
MESSAGE_SECONDS = 0.1
PAUSE_SECONDS = 0.8
TARGET_STREAMS = 20
MOST_LAG_SECONDS = 1.0
HOPELESS_SECONDS = 3.0
MOST_STREAMS = 500
CORES = 2


class Replies(NamedTuple):
    """What one stream got back."""

    results: List[Any]
    lags: List[float]
    is_whole: bool = True  # or it gave up, far behind

    def differs_from(self, alone: "Replies") -> bool:
        return self.results != (alone.results if self.is_whole else alone.results[: len(self.results)])


class Trial(NamedTuple):
    """So many streams at once."""

    streams: int
    lags: np.ndarray
    differing: int
    cores_used: float

    @property
    def holds(self) -> bool:
        return bool(self.lags.max() <= MOST_LAG_SECONDS)

    def __str__(self) -> str:
        median, high, worst = 1000 * np.percentile(self.lags, [50, 99, 100])
        return (
            f"{self.streams:3d} streams: lag {median:.0f} ms, 99% within {high:.0f} ms, worst {worst:.0f} ms; "
            f"{self.differing} differ from alone; {self.cores_used:.2f} cores; "
            + ("holds" if self.holds else "falls behind")
        )


def recordings(manifest: str, count: int, seconds: float) -> List[bytes]:
    """No two have a clip in common, if the manifest is long enough."""
    clips, size = itertools.cycle(read_clips([manifest], labelled=True)), int(seconds * RATE)
    made = []
    for _ in range(count):
        samples = np.zeros(0)
        while len(samples) < size:
            samples = np.concatenate([samples, next(clips).read(RATE), np.zeros(int(PAUSE_SECONDS * RATE))])
        made.append((samples[:size] * 32767).clip(-32768, 32767).astype("<i2").tobytes())
    return made


@contextlib.contextmanager
def serving(flags: Sequence[str]) -> Iterator[Tuple[int, int]]:
    """The port and the process of a server."""
    command = [sys.executable, "-m", "deepspeech_training", "serve", *flags, "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen([*command, f"--max_connections={2 * MOST_STREAMS}"], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            for line in map(bytes.decode, server.stdout):
                print(line, end="", flush=True)
                address = re.match(r"Listening on ws://127.0.0.1:(\d+)", line)
                if address:
                    threading.Thread(target=server.stdout.read, daemon=True).start()
                    yield int(address[1]), server.pid
                    return
            sys.exit("The server did not start.")
        finally:
            server.terminate()
            server.wait()


async def speak(port: int, audio: bytes, interval: float, delay: float = 0.0) -> Replies:
    """A message every `interval` seconds, whether or not the last has been answered."""
    size = 2 * int(MESSAGE_SECONDS * RATE)
    messages: List[Any] = [*(audio[start : start + size] for start in range(0, len(audio), size)), '{"eof" : 1}']
    await asyncio.sleep(delay)
    client = socket.create_connection(("127.0.0.1", port))
    async with websockets.connect(f"ws://127.0.0.1:{port}", sock=client, ping_interval=None) as websocket:
        await websocket.send(json.dumps({"config": {"sample_rate": RATE}}))
        due = time.monotonic() + interval * np.arange(1, len(messages) + 1)

        async def send() -> None:
            for message, moment in zip(messages, due):
                await asyncio.sleep(moment - time.monotonic())
                await websocket.send(message)

        sending = asyncio.ensure_future(send())
        replies = Replies([], [])
        for moment in due:
            reply = json.loads(await websocket.recv())
            replies.lags.append(time.monotonic() - moment)
            if interval and replies.lags[-1] > HOPELESS_SECONDS:
                sending.cancel()
                return replies._replace(is_whole=False)
            if "partial" not in reply:
                replies.results.append(reply)
        await sending
        return replies


def cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def run_trial(port: int, process: int, voices: Sequence[Tuple[bytes, Replies]], count: int, is_calm: bool) -> Trial:
    chosen = list(itertools.islice(itertools.cycle(voices), count))
    chance = random.Random(count)

    async def speak_all() -> List[Replies]:
        return await asyncio.gather(*(speak(port, audio, MESSAGE_SECONDS, 3 * chance.random()) for audio, _ in chosen))

    began, used = time.monotonic(), cpu_seconds(process)
    with contextlib.nullcontext() if is_calm else making_trouble(port):
        replies = asyncio.run(speak_all())
    cores_used = (cpu_seconds(process) - used) / (time.monotonic() - began)
    differing = sum(together.differs_from(alone) for together, (_, alone) in zip(replies, chosen))
    trial = Trial(count, np.concatenate([each.lags for each in replies]), differing, cores_used)
    print(f"{trial}; {peak_megabytes(process):.0f} MB so far", flush=True)
    return trial


def next_count(most_held: int, least_failed: int) -> int:
    """0 when the limit is known within a tenth. `least_failed` is 0 until some number has failed."""
    if not least_failed:
        return min(2 * most_held, MOST_STREAMS) if most_held < MOST_STREAMS else 0
    return (most_held + least_failed) // 2 if least_failed - most_held > max(1, most_held // 10) else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest")
    parser.add_argument("--seconds", type=float, default=30, help="of each stream")
    parser.add_argument("--streams", type=int, help="try this number alone")
    parser.add_argument("--calm", action="store_true", help="leave out the clients that misbehave")
    options, flags = parser.parse_known_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    count = options.streams or TARGET_STREAMS
    audios = recordings(options.manifest, min(count, TARGET_STREAMS), options.seconds)
    trials: List[Trial] = []
    with serving(flags) as (port, process):
        used = cpu_seconds(process)
        voices = [(audio, asyncio.run(speak(port, audio, interval=0))) for audio in audios]
        cost = (cpu_seconds(process) - used) / (len(audios) * options.seconds)
        word_counts = [sum(len(result["text"].split()) for result in alone.results) for _, alone in voices]
        print(f"Alone: {sum(word_counts)} words in {len(voices)} streams, and {cost:.3f} of a core for each")
        if not all(word_counts):
            sys.exit("A stream got no words, so there is nothing to compare. Give a model that knows this speech.")
        print(f"With {0 if options.calm else len(TROUBLEMAKERS)} clients that misbehave:", flush=True)
        while count:
            trials.append(run_trial(port, process, voices, count, options.calm))
            most_held = max((trial.streams for trial in trials if trial.holds), default=0)
            least_failed = min((trial.streams for trial in trials if not trial.holds), default=0)
            count = 0 if options.streams else next_count(most_held, least_failed)
    if not options.streams:
        limit = f"falls behind at {least_failed}" if least_failed else "was tried no further"
        print(f"It holds {most_held} streams, and {limit}; the target is {TARGET_STREAMS}")
    return int(not trials[0].holds or any(trial.differing for trial in trials))


if __name__ == "__main__":
    sys.exit(run_command(main))
