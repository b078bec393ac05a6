"""Pieces for small corpora."""

import csv
import io
import tarfile

import numpy as np
import soundfile

from deepspeech_training.cli.main import main


def noise(seconds, rate=16000, seed=0):
    return np.random.RandomState(seed).randint(-8000, 8000, round(seconds * rate)).astype(np.int16)


def sound(seconds=1.0, form="WAV", rate=16000, seed=0):
    file = io.BytesIO()
    soundfile.write(file, noise(seconds, rate, seed), rate, format=form)
    return file.getvalue()


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def archive(files, extra_members=()):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        for member in extra_members:
            tar.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(content))
            tar.addfile(member, io.BytesIO(as_bytes(content)))
    return file.getvalue()


def run_import(*arguments):
    return main(["import", *map(str, arguments)])


def rows(manifest):
    """The manifest's rows, once each is seen to name a 16 kHz mono WAV file of the stated size."""
    with manifest.open(encoding="utf-8", newline="") as file:
        found = list(csv.DictReader(file))
    for row in found:
        wav = manifest.parent / row["wav_filename"]
        info = soundfile.info(str(wav))
        assert (info.format, info.subtype, info.samplerate, info.channels) == ("WAV", "PCM_16", 16000, 1)
        assert wav.stat().st_size == int(row["wav_filesize"])
    return found


def column(manifest, name="transcript"):
    return [row[name] for row in rows(manifest)]


def samples(manifest):
    return [soundfile.read(str(manifest.parent / name), dtype="int16")[0] for name in column(manifest, "wav_filename")]


def stamps(folder):
    """Changes when any file but a manifest or a report is written again."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".csv", ".log")]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}
