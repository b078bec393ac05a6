"""The recipe's augmentations of the waveform, beside the same chain in audiomentations, on one core.

    python -m benchmarks.augmentation dev.csv [--rounds 5] [--torch_python PYTHON]

Both sides have the clips in memory, and take turns. The first round is not counted. audiomentations makes no rooms or
noise of its own as cheaply, so it is given ours as files, which it keeps in memory. It has no codec like `lossy`,
and no compressor without a further package, so both sides leave those two out.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.environments import add_python_options, find_pythons
from benchmarks.races import ROOT, spread
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations
from deepspeech_training.feeding.augment.effects import SAMPLE, SIGNAL
from deepspeech_training.feeding.augment.sounds import made_up_sound
from deepspeech_training.feeding.augment.surroundings import made_up_response
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import trainer_flags

_RATE = 16000
_FILES = 32  # of rooms, and of noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", action="append", default=["lossy", "compressor"], help="leave this out too")
    add_python_options(parser, ["torch"])
    options = parser.parse_args()
    peer_python = find_pythons(options, ["torch"])["torch"]

    recipe = parse_augmentations(parse_flags(["--recipe", "new-language"], trainer_flags()).given["augment"])
    chain = [each for each in recipe if each.domain in (SAMPLE, SIGNAL) and each.name not in options.without]
    clips = read_clips([options.manifest])
    audio = [clip.read(_RATE) for clip in clips]
    augmenter = Augmenter(chain, 0, clips=clips)
    random = np.random.default_rng(0)
    files = {
        "clips": audio,
        "rooms": [made_up_response(random, _RATE, rt60, 0) for rt60 in np.linspace(0.2, 1, _FILES)],
        "noise": [made_up_sound(0, number, _RATE) for number in range(_FILES)],
    }
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chances.json").write_text(json.dumps({each.name: each.chance for each in chain}))
        for kind, sounds in files.items():
            Path(folder, kind).mkdir()
            for number, sound in enumerate(sounds):
                soundfile.write(Path(folder, kind, f"{number}.wav"), sound, _RATE, "FLOAT")
        command = [peer_python, "-m", "benchmarks.audiomentations_chain", folder]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdin and peer.stdout
            for epoch in range(1 + options.rounds):
                started = time.process_time()
                for number, samples in enumerate(audio):
                    augmenter.augment_waveform(samples, _RATE, Draw(number, epoch))
                ours = time.process_time() - started
                print(file=peer.stdin, flush=True)
                seconds.append((ours, float(peer.stdout.readline())))
    our_speed, their_speed = clips.durations.sum() / np.median(seconds[1:], axis=0)
    print(f"{our_speed:.0f} audio-seconds a CPU second, and {their_speed:.0f} in audiomentations.")
    print(f"Ratio: {spread([theirs / ours for ours, theirs in seconds[1:]])}")


if __name__ == "__main__":
    main()
