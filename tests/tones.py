"""A language of tones, and real weights that understand it, so that tests know what a model should hear."""

import numpy as np

from deepspeech_training.checkpoints.mapping import LSTM_BIAS, LSTM_KERNEL
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.features import COEFFICIENTS, CONTEXT_FRAMES, FeatureSettings, mfcc

RATE = 16000
HERTZ = {"a": 400, "b": 900, "c": 1600, " ": 2600}
TONE, GAP = 0.12, 0.08
LETTER = TONE + GAP
GEOMETRY = Geometry(n_hidden=8)


def say(*parts, rate=RATE):
    """Text is played, and a number is that many seconds of pause. A faint hiss lies under it all."""
    tone = np.arange(round(TONE * rate)) / rate
    sounds = []
    for part in parts:
        if isinstance(part, str):
            for letter in part:
                sounds += [0.3 * np.sin(2 * np.pi * HERTZ[letter] * tone), np.zeros(round(GAP * rate))]
        else:
            sounds.append(np.zeros(int(round(part * rate))))
    samples = np.concatenate(sounds)
    return (samples + np.random.RandomState(0).normal(0, 1e-3, len(samples))).astype(np.float32)


def record(path, *parts, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_wav(str(path), say(*parts, rate=rate), rate)
    return path


def manifest(folder, rows, name="set"):
    """Each row is the reference and what is really said."""
    paths = [record(folder / f"{name}{index}.wav", *said) for index, (_, *said) in enumerate(rows)]
    write_csv(str(folder / f"{name}.csv"), [(str(path), 0, row[0]) for path, row in zip(paths, rows)])
    return folder / f"{name}.csv"


def weights():
    """Layer 1 tells the tones apart, by least squares. The rest pass that on, the LSTM with a little memory."""
    letters, text = list(HERTZ), "abc " * 12
    features, targets = [], []
    for delay in np.arange(8) * 0.0025:
        frames = mfcc(say(delay, text, 0.5), FeatureSettings())
        index, within = np.divmod(np.arange(len(frames)) * 0.02 + 0.016 - delay, LETTER)
        sounding = (index >= 0) & (index < len(text)) & ((within < TONE + 0.008) | (within > LETTER - 0.008))
        letter = (index + (within > LETTER - 0.008)).astype(int) % len(letters)
        features.append(np.c_[frames, np.ones(len(frames))])
        targets.append(np.eye(len(letters))[letter] * sounding[:, None])
    fit = np.linalg.lstsq(np.concatenate(features), np.concatenate(targets), rcond=None)[0]

    width, count = GEOMETRY.n_hidden, len(letters)
    values = {name: np.zeros(shape, np.float32) for name, shape in GEOMETRY.shapes.items()}
    # The other frames of the window count a little, so that a mistake in the context shows.
    values["layer_1/weights"][:] = np.random.RandomState(0).normal(0, 5e-5, values["layer_1/weights"].shape)
    values["layer_1/weights"][CONTEXT_FRAMES * COEFFICIENTS :][:COEFFICIENTS, :count] = fit[:-1]
    values["layer_1/bias"][:count] = fit[-1]
    for layer in 2, 3, 5:
        values[f"layer_{layer}/weights"][:] = np.eye(width)
    values[LSTM_KERNEL][:width, width : 2 * width] = np.eye(width)
    values[LSTM_KERNEL][width:, width : 2 * width] = 0.05 * np.eye(width)
    values[LSTM_BIAS][:] = np.repeat([8, 0, -2, 8], width)
    values["layer_6/weights"][range(count), Alphabet.english().encode("".join(letters))] = 40
    values["layer_6/bias"][-1] = 19
    return values
