"""How much faster the recipe trains on more cores, augmentation included, and that its weights are the same.

    python -m benchmarks.cores train.csv alphabet.txt [--cores 2] [--epochs 3] [--rounds 3] [FLAGS]

It runs the real command on one core and on several, in turn, with `taskset`. The first epoch of each run, which decodes
the audio, is not counted.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from typing import List, Tuple

import numpy as np

from benchmarks.races import ROOT, spread
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.operations import Arrays


def train(cores: int, flags: List[str]) -> Tuple[float, Arrays]:
    """The audio-seconds a second, and the weights."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["taskset", "-c", f"0-{cores - 1}", sys.executable, "-m", "deepspeech_training", "train", *flags]
        output = subprocess.check_output([*command, "--checkpoint_dir", folder, "--summary_dir", folder], cwd=ROOT)
        by_epoch = dict(re.findall(r"Epoch (\d+) \| +Training .*?([\d.]+) audio-s/s", output.decode()))
        speeds = [float(speed) for epoch, speed in by_epoch.items() if epoch != "0"]
        return len(speeds) / sum(1 / speed for speed in speeds), load_model(folder).weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest")
    parser.add_argument("alphabet")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--epochs", default="3")
    parser.add_argument("--rounds", type=int, default=3)
    options, others = parser.parse_known_args()
    flags = ["--recipe", "new-language", "--train_files", options.manifest, "--epochs", options.epochs, *others]
    flags += ["--alphabet_config_path", options.alphabet]
    speeds = []
    for _ in range(options.rounds):
        (one, weights), (several, other_weights) = train(1, flags), train(options.cores, flags)
        if not all(np.array_equal(weights[name], other_weights[name]) for name in weights):
            sys.exit("The weights depend on the number of cores.")
        speeds.append((one, several))
    one, several = np.median(speeds, axis=0)
    print(f"{one:.0f} audio-seconds a second on one core, and {several:.0f} on {options.cores}, with the same weights.")
    print(f"Ratio: {spread([several / one for one, several in speeds])}")


if __name__ == "__main__":
    main()
