"""Exports in the programs that users ship them to: DeepSpeech 0.9.3's two clients, and onnxruntime."""

import runpy
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.runtime.audio.reading import read_audio, write_wav
from deepspeech_training.runtime.features import FeatureSettings, mfcc
from tests.export.models import SENTENCE, SMOKE, client_python, random_model, run_client
from tests.trainer import ROOT, command

pytestmark = pytest.mark.slow


CLIP = SMOKE / "synthesised.wav"
EXAMPLE = ROOT / "examples/onnx_transcribe.py"
CLIENT_FORMATS = ["pb", "pbmm", "tflite"]


@pytest.mark.parametrize("kind", CLIENT_FORMATS)
def test_the_stock_client_transcribes_what_we_trained(trained, kind):
    paths = [folder / f"export/output_graph.{kind}" for folder in trained.values()]
    assert run_client(kind, paths, CLIP) == [{"text": SENTENCE, "rate": 16000, "beam_width": 500}] * len(paths)


def test_the_tflite_that_the_client_runs_is_quantised(trained):
    for folder in trained.values():
        sizes = {kind: (folder / f"export/output_graph.{kind}").stat().st_size for kind in ("pb", "tflite")}
        assert sizes["tflite"] < 0.45 * sizes["pb"]


@pytest.mark.parametrize("kind", CLIENT_FORMATS)
def test_the_stock_client_takes_any_batch_other_steps_and_float_weights(trained, kind, tmp_path):
    client_python(kind)
    variants = [("--export_batch_size", -1), ("--n_steps", 1), ("--n_steps", 37, "--noexport_quantize")]
    for number, flags in enumerate(variants):
        command(
            *("train", "--checkpoint_dir", trained["unusual"], "--export_dir", tmp_path, "--export_format", kind),
            *("--export_file_name", number, "--export_beam_width", 77, "--export_language", "en-GB", *flags),
        )
    results = run_client(kind, sorted(tmp_path.glob(f"*.{kind}")), CLIP)
    assert results == [{"text": SENTENCE, "rate": 16000, "beam_width": 77}] * len(variants)


@pytest.mark.parametrize("kind", CLIENT_FORMATS)
def test_the_stock_client_transcribes_ldc93s1_from_released_checkpoints(reference_data, kind, tmp_path):
    client_python(kind)
    names = ["v0.9.3_cpu", "v0.9.3_layer_norm", "v0.9.3_bytes", "v0.7.0_cudnn", "v0.6.1_cpu", "v0.5.1_cpu"]
    for name in names:
        flags = ("--export_dir", tmp_path, "--export_format", kind, "--export_file_name", name)
        command("train", "--checkpoint_dir", reference_data / "checkpoints" / name, *flags)
    results = run_client(kind, [tmp_path / f"{name}.{kind}" for name in names], reference_data / "ldc93s1/LDC93S1.wav")
    assert [result["text"] for result in results] == [SENTENCE] * len(names)


def test_a_zip_is_all_that_the_tflite_client_needs(trained, tmp_path):
    client_python("tflite")
    (tmp_path / "text.txt").write_text(f"{SENTENCE}\n")
    command("scorer", "--text", tmp_path / "text.txt", "--output", tmp_path / "lm.scorer")
    flags = ("--export_dir", tmp_path / "app", "--export_zip", "--scorer_path", tmp_path / "lm.scorer")
    command("train", "--checkpoint_dir", trained["plain"], *flags)
    unpacked = tmp_path / "unpacked"
    with zipfile.ZipFile(tmp_path / "app.zip") as archive:
        archive.extractall(unpacked)
    assert run_client("tflite", [unpacked / "output_graph.tflite"], CLIP, unpacked / "lm.scorer")[0]["text"] == SENTENCE


def test_the_onnx_example_transcribes_without_this_package_or_tensorflow(trained):
    barred = "import runpy, sys; sys.modules.update(tensorflow=None, deepspeech_training=None); del sys.argv[0]; "
    for folder in trained.values():
        arguments = ["-c", barred + "runpy.run_path(sys.argv[0])", EXAMPLE, folder / "export/output_graph.onnx", CLIP]
        assert subprocess.check_output([sys.executable, *map(str, arguments)], text=True).strip() == SENTENCE


@pytest.mark.parametrize("features", [FeatureSettings(upper_mel_hz=4000), FeatureSettings(8000, 25, 10, 4000)], ids=str)
def test_the_onnx_example_computes_the_trainers_features(features, tmp_path, monkeypatch):
    model, _ = export(random_model(features=features), ExportSettings(str(tmp_path), formats=("onnx",)))
    clip = str(tmp_path / "clip.wav")
    write_wav(clip, read_audio(str(CLIP), 16000), features.sample_rate)
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), model, clip])
    expected = mfcc(read_audio(clip, features.sample_rate), features)
    np.testing.assert_allclose(runpy.run_path(str(EXAMPLE))["features"], expected, atol=1e-3)
