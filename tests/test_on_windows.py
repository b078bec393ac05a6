"""A user's whole way on Windows, in real processes. `.ci/wine` runs it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import soundfile
from websockets.sync.client import connect

from deepspeech_training.corpus.manifests import read_manifest
from tests.trainer import write_tone_corpus

pytestmark = pytest.mark.skipif(os.name != "nt", reason="it is for Windows; .ci/wine runs it")

QUICK = [
    "--epochs",
    "40",
    "--n_hidden",
    "32",
    "--train_batch_size",
    "8",
    "--warmup_steps",
    "5",
    "--n_trials",
    "2",
    "--beam_width",
    "4",
]
PLAIN = "--augment=", "--dev_augment=", "--export_format", "onnx,tflite,package", "--export_model_name", "tones"


def run(*arguments, module="deepspeech_training", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert result.returncode == 0, result.stdout.decode("utf-8", "replace")
    return result.stdout.decode("utf-8")


@pytest.fixture
def output():
    with tempfile.TemporaryDirectory(dir=os.environ.get("DEEPSPEECH_OTHER_DRIVE")) as folder:
        yield Path(folder, "my résult")


def test_recordings_become_a_served_model(tmp_path, output):
    recordings, corpus = tmp_path / "záznamy", tmp_path / "corpus"
    recordings.mkdir()
    clips = list(read_manifest(str(write_tone_corpus(recordings, "clip", 60, seed=0, letters="αβγδε")))[0])
    quiet = np.random.RandomState(0).normal(0, 0.001, 5000)
    for clip in clips:
        soundfile.write(clip.id, np.concatenate([quiet, clip.read(16000), quiet]), 16000)
        Path(clip.id).with_suffix(".txt").write_text(clip.transcript, "utf-8")
    phone = [imageio_ffmpeg.get_ffmpeg_exe(), "-loglevel", "error", "-i", clips[1].id, str(recordings / "clip1.m4a")]
    subprocess.run(phone, check=True, stdin=subprocess.DEVNULL)
    os.remove(clips[1].id)

    run("import", "folder", recordings, corpus)
    assert len(read_manifest(str(corpus / "záznamy.csv"))[0]) == 60
    assert "α" in run("check", corpus / "záznamy.csv", "--write_alphabet", corpus / "alphabet.txt")
    training = corpus / "záznamy-train.csv"
    header, _, *rows = training.read_text("utf-8").splitlines(True)
    training.write_text(header + "".join(rows), "utf-8")

    build = "build", corpus.as_posix(), output, *QUICK, *PLAIN, "--export_dir", tmp_path / "model"
    assert "Results on" in run(*build)
    assert len(read_manifest(str(output / "sets/trained-on.csv"))[0]) == len(rows)
    assert "nothing left to train" in run(*build)

    tested = json.loads((output / "test-with-scorer.json").read_text("utf-8"))
    heard = next(Path(row["wav_filename"]) for row in tested if row["res"] == row["src"])
    text = next(row["src"] for row in tested if Path(row["wav_filename"]) == heard)
    model = "--model", tmp_path / "model/output_graph.onnx", "--scorer_path", output / "lm.scorer"
    run("transcribe", *model, "--src", heard, "--dst", output / "draft.eaf")
    assert f">{text}<" in (output / "draft.eaf").read_text("utf-8")

    with zipfile.ZipFile(next((tmp_path / "model").glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert run(heard, module="tones", cwd=tmp_path / "site").split()[-1] == text
    serve = [sys.executable, "-m", "tones", "serve", "--port", "0", "--sample_rate", "16000"]
    with subprocess.Popen(serve, cwd=tmp_path / "site", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            address = next(filter(None, (re.search(rb"ws://[\d.]+:\d+", line) for line in server.stdout)))[0]
            with connect(address.decode()) as client:
                client.send(soundfile.read(str(heard), dtype="int16")[0].tobytes())
                client.send('{"eof": 1}')
                assert "".join(json.loads(reply).get("text", "") for reply in client) == text
        finally:
            server.kill()
