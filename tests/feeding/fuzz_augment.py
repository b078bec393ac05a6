"""Coverage-guided fuzzing of `--augment`: any text is refused with a UserError, or gives finite features.

pip install atheris
python -m tests.feeding.fuzz_augment -max_total_time=60 -timeout=10
"""

import sys

import atheris
import numpy as np

with atheris.instrument_imports(include=["deepspeech_training.feeding"]):
    from deepspeech_training.errors import UserError
    from deepspeech_training.feeding.augment import Augmenter, Draw, parse_augmentations
    from deepspeech_training.feeding.augment.grammar import KINDS
    from deepspeech_training.runtime.features import FeatureSettings, mfcc_from_spectrogram, spectrogram

SAMPLES = np.random.RandomState(0).uniform(-1, 1, 2000).astype(np.float32)
# Bytes from 128 up stand for pieces of the language, which chance alone would seldom spell.
PIECES = [
    *KINDS,
    *(f" {name}[{key}=" for name, kind in KINDS.items() for key in kind.keys),
    *sorted({f",{key}=" for kind in KINDS.values() for key in kind.keys}),
    *(f",domain={domain}" for domain in ("signal", "spectrogram", "features")),
    *[
        ",p=",
        ",source=x",
        "0]",
        "1]",
        "1~1e308]",
        "0:1",
        "1000",
        "1e-320",
        "1e999",
        "nan",
        "٣",
        "²",
        "\udcff",
        "\u2028",
    ],
]


def try_one(data):
    spec = "".join(chr(byte) if byte < 128 else PIECES[(byte - 128) % len(PIECES)] for byte in data)
    try:
        augmentations = parse_augmentations([spec])
    except UserError:
        return
    # A source would be a path of the fuzzer's choosing.
    augmenter = Augmenter([each for each in augmentations if not each.source], seed=len(data))
    draw, settings = Draw(0, 0, len(data) % 3 / 2), FeatureSettings()
    power = spectrogram(augmenter.augment_waveform(SAMPLES, 16000, draw), settings)
    power = augmenter.augment("spectrogram", power, 50, draw, needed_rows=3)
    features = augmenter.augment("features", mfcc_from_spectrogram(power, settings), 50, draw)
    assert len(features) >= 3 and np.isfinite(features).all(), spec


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
