"""Small sets of real files for this package's tests."""

import numpy as np
import soundfile

RATE = 16000


def tone(hertz, seconds=1.0, peak=0.5, rate=RATE):
    return (peak * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def noise(seconds=1.0, seed=0):
    return np.random.RandomState(seed).uniform(-0.3, 0.3, int(seconds * RATE)).astype(np.float32)


def write_set(folder, name, sounds, transcripts=None, rate=RATE):
    """A manifest of WAV files, with no transcript column unless transcripts are given."""
    lines = ["wav_filename,transcript" if transcripts else "wav_filename"]
    for number, samples in enumerate(sounds):
        soundfile.write(str(folder / f"{name}{number}.wav"), samples, rate)
        lines.append(f"{name}{number}.wav" + (f",{transcripts[number]}" if transcripts else ""))
    manifest = folder / f"{name}.csv"
    manifest.write_text("\n".join(lines) + "\n", "utf-8")
    return str(manifest)
