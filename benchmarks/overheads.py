"""What surrounds the steps, measured from outside the command, on the stack of the Python that runs this.

PYTHON -m benchmarks.overheads answers
PYTHON -m benchmarks.overheads saves [--n_hidden 2048] [TRAINER FLAGS]
PYTHON -m benchmarks.overheads memory DATA [TRAINER FLAGS]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import List, Sequence, Set

import numpy as np

from benchmarks.races import MAIN, ROOT, print_table, spread, timed
from deepspeech_training.cli.main import COMMANDS
from deepspeech_training.data.manifests import write_csv
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.audio.reading import write_wav

_SAVES, _SECONDS_BETWEEN_SAVES = 9, 1.5
_EPOCHS = 100


def answers() -> None:
    """Seconds for each command to answer --help and a mistyped flag."""

    def seconds(command: str, flag: str) -> str:
        runs = [timed(lambda _: [sys.executable, *MAIN, command, flag], fails=flag != "--help") for _ in range(3)]
        return spread([run.seconds for run in runs])

    rows = [[command, seconds(command, "--help"), seconds(command, "--epoks=1")] for command in COMMANDS]
    print_table([["Command", "--help, s", "A mistyped flag, s"], *rows])


def _write_short_clips(folder: str) -> str:
    """Steps that are short and all alike, so that a stall stands out."""
    noise = np.random.RandomState(0).normal(0, 0.1, (1000, 3200)).astype(np.float32)
    paths = [f"{folder}/{number}.wav" for number in range(len(noise))]
    write_csv(f"{folder}/clips.csv", [(path, write_wav(path, clip, 16000), "a") for path, clip in zip(paths, noise)])
    return f"{folder}/clips.csv"


def _copy_seconds(arrays: Sequence[np.ndarray]) -> str:
    return spread(timeit.repeat(lambda: [array.copy() for array in arrays], number=1, repeat=3), 3)


def saves(n_hidden: int, flags: Sequence[str]) -> None:
    """How long a checkpoint holds training up, beside a copy of the weights."""
    ends: List[float] = []
    seen: Set[Path] = set()
    appeared: List[int] = []  # for each checkpoint, how many steps had ended
    with tempfile.TemporaryDirectory() as folder:

        def watch(line: str, pid: int) -> bool:
            if "Steps: " in line:
                ends.append(time.perf_counter())
                present = set(Path(folder, "run").glob("train-*.index"))
                if present - seen:
                    appeared.append(len(ends))
                    seen.update(present)
            return len(appeared) > _SAVES

        start = [sys.executable, "-m", "benchmarks.every_step", "--train_files", _write_short_clips(folder)]
        saving = ["--checkpoint_dir", f"{folder}/run", "--checkpoint_secs", _SECONDS_BETWEEN_SAVES, "--max_to_keep", 2]
        timed(lambda _: [*start, *saving, "--n_hidden", n_hidden, "--epochs", 1000, *flags], watch)
    # From one checkpoint's appearing to the next's there is exactly one save, in the background or not.
    periods = [np.diff(ends[first - 1 : last]) for first, last in zip(appeared, appeared[1:])]
    usual = statistics.median(np.concatenate(periods))
    weights = [np.ones(shape, np.float32) for shape in Geometry(n_hidden=n_hidden).shapes.values()]
    megabytes = sum(array.nbytes for array in weights) / 1e6
    print_table(
        [
            [f"{n_hidden} units", "Seconds"],
            ["A usual step", f"{usual:.3f}"],
            ["A save's longest step, less that", spread([steps.max() - usual for steps in periods], 3)],
            ["Its next longest, beside the writer", spread([np.sort(steps)[-2:][0] - usual for steps in periods], 3)],
            ["All that a save adds to its steps", spread([(steps - usual).sum() for steps in periods], 3)],
            [f"A copy of the weights ({megabytes:.0f} MB)", _copy_seconds(weights)],
            ["A copy of the weights and Adam's state, as saved", _copy_seconds(3 * weights)],
        ]
    )


def memory(data: Path, flags: Sequence[str]) -> None:
    """Resident memory over a hundred epochs of a small run, with validation, saves and batches of changing shape."""
    megabytes: List[float] = []

    def watch(line: str, pid: int) -> bool:
        if "Finished training epoch" in line:
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        return len(megabytes) == _EPOCHS

    sets = [
        "--train_files",
        data / "train.csv",
        "--limit_train",
        64,
        "--dev_files",
        data / "dev.csv",
        "--limit_dev",
        16,
    ]
    run = ["--n_hidden", 128, "--train_batch_size", 8, "--dev_batch_size", 8, "--augment", "tempo[factor=1~0.1]"]
    timed(lambda _: [sys.executable, ROOT / "DeepSpeech.py", *sets, *run, "--epochs", _EPOCHS + 1, *flags], watch)
    epochs = [1, *range(10, len(megabytes) + 1, 10)]
    print_table([["Epoch", *map(str, epochs)], ["Resident MB", *(f"{megabytes[epoch - 1]:.0f}" for epoch in epochs)]])
    later = megabytes[len(megabytes) // 2 :]
    print(f"Over the second half: {np.polyfit(range(len(later)), later, 1)[0]:+.2f} MB an epoch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("answers", help=answers.__doc__)
    kinds.add_parser("saves", help=saves.__doc__).add_argument("--n_hidden", type=int, default=2048)
    kinds.add_parser("memory", help=memory.__doc__).add_argument("data", type=Path, help="has train.csv and dev.csv")
    options, flags = parser.parse_known_args()
    if options.kind == "saves":
        saves(options.n_hidden, flags)
    elif options.kind == "memory":
        memory(options.data, flags)
    else:
        parser.parse_args()  # refuses trainer flags
        answers()


if __name__ == "__main__":
    main()
