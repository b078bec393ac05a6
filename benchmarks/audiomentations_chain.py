"""The peer of benchmarks.augmentation. For each line of input it augments every clip, and prints its CPU time."""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path

import audiomentations as effects
import soundfile
from audiomentations import Compose

RATE = 16000


def chain(folder: Path) -> Compose:
    noise, voices = (
        effects.AddBackgroundNoise(folder / name, min_snr_db=5, max_snr_db=30, p=1) for name in ("noise", "clips")
    )
    by_name = {
        "trim": [effects.Trim(35, p=1)],
        "voice": [effects.PitchShift(-8, 12, p=1)],
        "pause": [effects.Padding(min_fraction=0.01, max_fraction=0.5, p=1)],
        "room": [effects.ApplyImpulseResponse(folder / "rooms", p=1)],
        "background": [noise],
        "babble": [voices],
        "volume": [effects.Normalize(p=1), effects.Gain(-40, 0, p=1)],
        "microphone": [
            effects.HighPassFilter(20, 320, 12, 12, p=1),
            effects.HighShelfFilter(1500, 6000, p=1),
            effects.PeakingFilter(200, 6000, p=1),
            effects.PeakingFilter(200, 6000, p=1),
        ],
        "telephone": [
            effects.HighPassFilter(60, 400, 24, 24, p=1),
            effects.LowPassFilter(3100, 3900, 24, 24, p=1),
            effects.Resample(8000, 8000, p=1),
            effects.BitCrush(6, 8, p=1),
            effects.Resample(2 * RATE, 2 * RATE, p=1),  # it takes the 8 kHz audio for 16 kHz
        ],
    }
    chances = json.loads((folder / "chances.json").read_text())
    return Compose([Compose(by_name[name], p=chance) for name, chance in chances.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    augment = chain(folder)
    clips = [soundfile.read(path, dtype="float32")[0] for path in (folder / "clips").iterdir()]
    for _ in sys.stdin:
        started = time.process_time()
        for samples in clips:
            augment(samples, RATE)
        print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main()
