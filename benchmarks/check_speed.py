"""Time the data check beside the least that any check has to do: `python benchmarks/check_speed.py --clips 10000`.

The first run is set beside a loop that only decodes the clips with soundfile, and the cached run beside one that
only reads the manifest with pandas and asks the file system about each file.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import Callable

import numpy as np
import pandas as pd
import soundfile

from deepspeech_training.data.manifests import write_csv
from deepspeech_training.data.prepare import prepare_training_set
from deepspeech_training.data.settings import CheckSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import Framing

RATE = 16000


def make_corpus(folder: Path, clips: int, seconds: float) -> Path:
    """Different clips of noise as FLAC, each with 15 characters of text to a second."""
    random = np.random.RandomState(0)
    sentence = ("the quick brown fox jumps over the lazy dog " * int(seconds + 1))[: int(15 * seconds)]
    for index in range(clips):
        soundfile.write(str(folder / f"{index}.flac"), 0.05 * random.randn(int(seconds * RATE)), RATE)
    write_csv(str(folder / "set.csv"), ((f"{index}.flac", 0, sentence) for index in range(clips)))
    return folder / "set.csv"


def seconds_for(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=10000)
    parser.add_argument("--seconds", type=float, default=4.0, help="the length of each clip")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        manifest = make_corpus(Path(folder), options.clips, options.seconds)

        def check() -> None:
            prepare_training_set([str(manifest)], Alphabet.english(), Framing(), CheckSettings("stop"))

        def visit_files(visit: Callable[[str], object]) -> None:
            for name in pd.read_csv(manifest)["wav_filename"]:
                visit(f"{folder}/{name}")

        for name, peer, visit in (("first run", "soundfile.read", soundfile.read), ("cached", "os.stat", os.stat)):
            ours, theirs = seconds_for(check), seconds_for(lambda: visit_files(visit))  # noqa: B023
            print(f"{name}: {ours:.2f} s; pandas and {peer}: {theirs:.2f} s; ratio {ours / theirs:.2f}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
