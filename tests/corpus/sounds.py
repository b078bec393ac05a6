"""Small recordings and manifests for tests."""

import io
import subprocess

import imageio_ffmpeg
import numpy as np
import soundfile

from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.runtime.audio.reading import to_pcm16, write_wav

RATE = 16000


def chirp(seconds=1.0, rate=RATE, pitch=200.0):
    """A rising tone that is the same sound at any rate, and is exact in 16 bits."""
    time = np.arange(round(seconds * rate)) / rate
    return to_pcm16(0.3 * np.sin(2 * np.pi * (pitch + 300 * time) * time)).astype(np.float32) / 32768


def encoded(samples, rate=RATE, format="WAV", subtype=None, **options):
    file = io.BytesIO()
    exact = to_pcm16(samples) if subtype not in ("FLOAT", "DOUBLE") else samples
    soundfile.write(file, exact, rate, subtype, format=format, **options)
    return file.getvalue()


def recoded(path, samples, options="", before=""):
    """Write a file with FFmpeg, in the format of its name. `before` may give inputs that come before the samples."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *before.split(), "-f", "wav", "-i", "-"]
    subprocess.run([*command, *options.split(), str(path)], input=encoded(samples), check=True)
    return str(path)


def relative_error(samples, expected):
    return np.linalg.norm(samples - expected) / np.linalg.norm(expected)


def make_set(folder, transcripts, name="set.csv", pitch=200):
    """A manifest of different one-second clips, named after it and numbered from 0."""
    rows = []
    for index, transcript in enumerate(transcripts):
        audio = f"{name.split('.')[0]}{index}.wav"
        rows.append((audio, write_wav(str(folder / audio), chirp(pitch=pitch + index), RATE), transcript))
    write_csv(str(folder / name), rows)
    return str(folder / name)
