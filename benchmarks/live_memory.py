"""The memory of `transcribe --src -` over hours of speech, of speech with no pause, of noise and of silence.

    python benchmarks/live_memory.py dev.csv --hours 2 --model MODEL [more flags of transcribe.py]

Each kind is piped to a process of its own, as fast as that takes it. It reads /proc, so it needs Linux.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, Iterator, List, Sequence

import numpy as np

from deepspeech_training.cli.main import run_command
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.runtime.audio.reading import to_pcm16

RATE = 16000
MOST_GROWTH_MB = 5.0
FIRST_SHARE = 0.25  # By then every buffer has reached its size.
LEAST_HOURS = 0.25  # The command reads two minutes ahead, so with less the first peak is from before its model loads.


def without_pauses(clip: np.ndarray) -> np.ndarray:
    frames = clip[: len(clip) // 320 * 320].reshape(-1, 320)
    powers = frames.var(axis=1)
    return frames[powers > powers.max() / 100].ravel()


def kinds_of_audio(clips: Sequence[np.ndarray]) -> Dict[str, Iterator[np.ndarray]]:
    """Each is endless. The noise swells and fades, so that it is taken for speech and reaches the network."""
    random = np.random.RandomState(0)
    sizes = (random.randint(RATE // 4, RATE) for _ in itertools.count())
    return {
        "speech": (np.append(clip, random.normal(0, 1e-3, RATE)) for clip in itertools.cycle(clips)),
        "speech with no pause": itertools.cycle(map(without_pauses, clips)),
        "noise": (random.normal(0, 0.03, size) * np.hanning(size) for size in sizes),
        "silence": itertools.repeat(np.zeros(RATE)),
    }


def peak_mb(process_id: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[0]) / 1024


def growth(name: str, audio: Iterator[np.ndarray], hours: float, flags: List[str]) -> float:
    command = [sys.executable, "-m", "deepspeech_training", "transcribe", "--src", "-", "--output_format", "jsonl"]
    command += ["--raw_sample_rate", str(RATE), "--log_level", "3", *flags]
    peaks, written = [], 0
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as process:
            assert process.stdin
            for share in FIRST_SHARE, 1:
                while written < share * hours * 3600 * RATE:
                    written += process.stdin.write(to_pcm16(next(audio)).tobytes()) // 2
                peaks.append(peak_mb(process.pid))
        if process.returncode:
            sys.exit(process.returncode)
        output.seek(0)
        lengths = [line["end"] - line["start"] for line in map(json.loads, output)]
    print(f"{name:<22}{peaks[0]:10.1f}{peaks[1]:10.1f}{len(lengths):12}{max(lengths, default=0):12.1f}", flush=True)
    return peaks[1] - peaks[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest")
    parser.add_argument("--hours", type=float, default=2, help="of each kind of audio")
    options, flags = parser.parse_known_args()
    if options.hours < LEAST_HOURS:
        parser.error(f"--hours must be at least {LEAST_HOURS}")
    clips = [clip.read(RATE) for clip in read_clips([options.manifest], labelled=True)]
    times = f"{options.hours * FIRST_SHARE:8g} h{options.hours:8g} h"
    print(f"{'Peak memory in MB':<22}{times}{'utterances':>12}{'longest, s':>12}")
    most = max(growth(name, audio, options.hours, flags) for name, audio in kinds_of_audio(clips).items())
    print(f"The most growth is {most:.1f} MB; the target is {MOST_GROWTH_MB:g} at most")
    return int(most > MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(run_command(main))
