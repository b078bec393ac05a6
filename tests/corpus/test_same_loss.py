"""However real speech is stored and listed, a trained model has to hear the same thing."""

import csv
import json
import os
import re

import numpy as np
import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.corpus import sdb
from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.runtime.audio.reading import resample, wav_bytes
from tests.corpus.sounds import RATE, encoded

STRIDE = int(os.environ.get("AN4_STRIDE", 26))  # 1 takes the whole test set.


def at(rate, samples):
    return resample(samples, RATE, rate)


def delayed(samples):
    """Opus in an SDB comes out 104 samples late, which alone moves the loss of a few clips by a tenth."""
    return encoded(np.pad(samples, (104, 0))[: len(samples)])


LOSSLESS = {
    "wav16": lambda samples: encoded(samples),
    "wav24": lambda samples: encoded(samples, format="WAVEX", subtype="PCM_24"),
    "wav32": lambda samples: encoded(samples, subtype="PCM_32"),
    "float": lambda samples: encoded(samples, subtype="FLOAT"),
    "stereo": lambda samples: encoded(np.stack([samples, samples], 1), format="FLAC"),
    "sphere": lambda samples: encoded(samples, format="NIST"),
    "streamed": lambda samples: wav_bytes(samples, RATE)[:40] + bytes(4) + wav_bytes(samples, RATE)[44:],
}
LOSSY = {
    "44100": lambda samples: encoded(at(44100, samples), 44100),
    "48000": lambda samples: encoded(at(48000, samples), 48000),
    "mp3": lambda samples: encoded(at(48000, samples), 48000, "MP3", compression_level=0.0),
    "vorbis": lambda samples: encoded(samples, RATE, "OGG", "VORBIS", compression_level=0.0),
    "opus": lambda samples: encoded(samples, RATE, "OGG", "OPUS", compression_level=0.5),
}


def write_audio_variants(folder, sounds, texts):
    for name, encode in {**LOSSLESS, **LOSSY, "delayed": delayed}.items():
        (folder / name).mkdir()
        for index, samples in enumerate(sounds):
            (folder / name / f"{index}.wav").write_bytes(encode(samples))
        write_csv(str(folder / f"{name}.csv"), [(f"{name}/{index}.wav", 0, text) for index, text in enumerate(texts)])
    for audio_type in ("wav", "opus"):
        audio = [sdb.encode_audio(samples, RATE, audio_type, 128000) for samples in sounds]
        sdb.write_sdb(str(folder / f"{audio_type}.sdb"), zip(audio, texts), audio_type)


def write_manifest_variants(folder, sounds, texts):
    rows = [(f"wav16/{index}.wav", text) for index, text in enumerate(texts)]
    with open(folder / "excel.csv", "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["AN4 test"], [], ["Transcript", "Notes", "WAV_Filename"], ["", "", ""]])
        writer.writerows((f" {text.upper()}  ", "nan", path.replace("/", "\\")) for path, text in rows)
    (folder / "tabs.txt").write_text("".join(f"{a}\t{b}\n" for a, b in [("wav_filename", "transcript"), *rows]))
    (folder / "voice.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in [("path", "sentence"), *rows]))
    (folder / "all.flac").write_bytes(encoded(np.concatenate(sounds), format="FLAC"))
    starts = np.cumsum([0, *map(len, sounds)]) / RATE
    entries = (
        {"audio_filepath": "all.flac", "offset": start, "duration": len(samples) / RATE, "text": text}
        for start, samples, text in zip(starts, sounds, texts)
    )
    (folder / "spans.jsonl").write_text("\n".join(map(json.dumps, entries)))


def test_every_form_gives_the_loss_of_the_clean_files(reference_data, tmp_path, capsys):
    clips = list(read_manifest(str(reference_data / "an4/test.csv"))[0])[::STRIDE]
    sounds, texts = [clip.read(RATE) for clip in clips], [clip.transcript for clip in clips]
    write_csv(str(tmp_path / "clean.csv"), [(clip.id, 0, clip.transcript) for clip in clips])
    write_audio_variants(tmp_path, sounds, texts)
    write_manifest_variants(tmp_path, sounds, texts)
    exact = [f"{name}.csv" for name in LOSSLESS] + ["wav.sdb", "excel.csv", "tabs.txt", "voice.tsv", "spans.jsonl"]
    close = [f"{name}.csv" for name in LOSSY]

    files = ",".join(str(tmp_path / name) for name in ["clean.csv", *exact, *close, "delayed.csv", "opus.sdb"])
    checkpoint = str(reference_data / "checkpoints/an4_weights_only")
    flags = ["--test_files", files, "--beam_width", "1", "--test_batch_size", "16"]
    assert main(["evaluate", "--checkpoint_dir", checkpoint, *flags]) == 0
    lines = re.findall(r"Test on \S*/(\S+) - .* loss: (\S+)", capsys.readouterr().out)
    losses = {name: float(loss) for name, loss in lines}
    print(losses)
    assert {name: losses[name] for name in exact} == dict.fromkeys(exact, losses["clean.csv"])
    assert {name: losses[name] for name in close} == pytest.approx(dict.fromkeys(close, losses["clean.csv"]), rel=0.1)
    assert losses["opus.sdb"] == pytest.approx(losses["delayed.csv"], rel=0.1)
