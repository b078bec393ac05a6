"""Programs and runs from the released commit, 1af0560. The .txt files here are its examples, as they stood."""

import importlib
import inspect
import re
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from deepspeech_training.backends.tensorflow.batch import Packing
from deepspeech_training.backends.tensorflow.lstm import block_lstm
from deepspeech_training.backends.tensorflow.ops import BatchOps
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.old_modules import MOVED
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.tf_compat import tf
from tests.trainer import ROOT, command, train, train_flags

HERE = Path(__file__).parent
RELEASE = "1af0560"
MODULES = dict(line.partition(" ")[::2] for line in (HERE / "names.txt").read_text().splitlines()[1:])


def run_example(name, **given):
    exec(compile((HERE / f"{name}.txt").read_text(), name, "exec"), given)
    return given


def test_the_examples_of_its_docs(tones, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, source in ("train", "train"), ("test", "dev"):
        Path(f"{name}.csv").write_text(
            (tones / f"{source}.csv").read_text().replace(f"\n{source}", f"\n{tones}/{source}")
        )
    run_example("training")
    printed = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"33 [\d.]+", printed[-1]) and any(
        line.startswith("Test on test.csv - WER") for line in printed
    )

    train(tones, "run", "--n_hidden", 256, "--epochs", 30, "--learning_rate", 0.002, "--normalize_features")
    command("scorer", "--text", "train.csv", "--output", "my.scorer")
    said = Path("train.csv").read_text().splitlines()[1].split(",")[-1]
    samples, rate = soundfile.read(tones / "train0.wav", dtype="float32")
    soundfile.write("talk.mp3", np.concatenate([samples, samples / 100] * 2), rate)
    microphone = np.array_split(soxr.resample(samples, rate, 48000), 5)
    found = run_example("transcription", microphone=microphone)
    assert found["stream"].result().text == said and found["result"].words

    probabilities = np.eye(29)[[label for letter in Alphabet.english().encode(said) for label in (letter, 28)]]
    assert run_example("scorers", probabilities=probabilities * 0.99 + 0.01 / 29)["texts"] == [said]

    command("train", "--checkpoint_dir", "run", "--export_dir", "model", "--export_format", "onnx")
    monkeypatch.setattr(sys, "argv", ["example", "model/output_graph.onnx", str(tones / "train0.wav")])
    capsys.readouterr()
    run_example("onnx_transcribe", __name__="__main__")
    assert capsys.readouterr().out.strip() == said


def test_every_public_name_keeps_its_path_and_its_arguments():
    changed = []
    for module, names in MODULES.items():
        for name, has_arguments, arguments in (entry.rstrip(")").partition("(") for entry in names.split()):
            found = reduce(
                lambda owner, part: getattr(owner, part, MISSING), name.split("."), importlib.import_module(module)
            )
            expected = arguments.split(",") if arguments else []
            if found is MISSING or (has_arguments and not takes(found, expected)):
                changed.append(f"{module}.{name}")
    assert changed == []


MISSING = object()


def takes(function, names):
    """Whether those arguments still come first, and any that have been added are optional."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    parameters = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    added_are_optional = all(each.default is not each.empty for each in parameters[len(names) :])
    return [each.name for each in parameters[: len(names)]] == names and added_are_optional


def test_a_moved_module_serves_every_form_of_import():
    code = """
import pickle, sys
import deepspeech_training.corpus.alphabet
from deepspeech_training.features import cache
from deepspeech_training.model.compiled import ctc
from deepspeech_training.inference.recognizer import *
assert deepspeech_training.corpus.alphabet.Alphabet.english().size == 28 and ctc.losses_alone and load_recognizer
cache.RESERVED_BYTES = 7
assert sys.modules["deepspeech_training.data.cache"].RESERVED_BYTES == 7
assert pickle.loads(b"cdeepspeech_training.inference.segments\\nSegment\\n.")
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_the_table_hides_no_module_and_leads_to_real_ones():
    for old in MOVED:
        path = ROOT / old.replace(".", "/")
        assert not path.with_suffix(".py").exists() and not (path / "__init__.py").exists()
        dir(importlib.import_module(old))


def test_the_functions_that_built_the_network_give_what_the_definition_gives():
    network, by_cpu, activations = (
        importlib.import_module(f"deepspeech_training.model.{name}")
        for name in ("network", "network_cpu", "activation_cpu")
    )
    geometry = Geometry(8, 4, layer_norm=True)
    with tf.Graph().as_default(), tf.Session() as session:
        weights = {name: tf.constant(value) for name, value in initial_weights(geometry, 0).items()}
        packing = Packing(tf.constant([5]))
        windows = network.context_windows(tf.random.stateless_normal([1, 5, 26], [1, 2]), packing)

        def lstm(rows, kernel, bias):
            return block_lstm(rows, packing, kernel, bias, tf.float32)

        expected, *others = session.run(
            [
                BatchOps(packing, "block", None, tf.float32).logits(geometry, weights, windows),
                network.logits(windows, weights, geometry, lstm),
                network.logits(
                    windows, weights, geometry, lstm, activate=activations.cpu_activation(weights, geometry, None)
                ),
                by_cpu.cpu_logits(windows, packing, weights, geometry, None, tf.float32, 1),
            ]
        )
    for found in others:
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_run_that_it_began_resumes_to_the_loss_that_it_reaches(tones, tmp_path):
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", RELEASE, "deepspeech_training"], cwd=ROOT, capture_output=True
    )
    if not archive or archive.returncode:
        pytest.skip("the released commit is not in this copy's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    flags = ("--layer_norm", "--optimizer", "muon", "--recurrent_dropout", 0.2, "--augment", "tempo", "--resume")

    def train_as_released(folder, epochs):
        arguments = [
            sys.executable,
            "-m",
            "deepspeech_training",
            *train_flags(tones, folder, *flags, "--epochs", epochs),
        ]
        return subprocess.check_output(arguments, cwd=tmp_path, text=True)

    def losses(output):
        return [float(loss) for loss in re.findall(r"Finished training epoch \d - loss: (\S+)", output)]

    train_as_released(tmp_path / "theirs", 2)
    shutil.copytree(tmp_path / "theirs", tmp_path / "ours")
    ours = train(tones, tmp_path / "ours", *flags, "--epochs", 5)
    assert "An earlier release began this run" in ours and len(losses(ours)) == 3
    assert losses(ours) == pytest.approx(losses(train_as_released(tmp_path / "theirs", 5)), rel=1e-5)
