"""What a package offers: `Model`, `Recognizer` and its command line. They run on the trainer's own runtime here."""

import json
import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from deepspeech_training.backends.tflite.graph import tflite_model
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.errors import UserError
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.export.wheel import unpack_data
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.exports import Metadata
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.package import command as package_command
from deepspeech_training.runtime.package import packaged
from deepspeech_training.runtime.package.client import Model
from deepspeech_training.spec import ModelSpec, TrainedModel
from tests.export.models import SENTENCE, random_model
from tests.export.packages import write_unchecked


def install(model, folder, monkeypatch, **settings):
    contents, _, _ = unpack_data(str(write_unchecked(model, folder, **settings)), str(folder))
    (folder / packaged.CONTENTS).write_bytes(contents.to_json())
    monkeypatch.setattr(packaged, "FOLDER", folder)


@pytest.fixture
def installed(trained, scorers, tmp_path, monkeypatch):
    decoding = (("beam_width", 32), ("lm_alpha", 0.3))
    model = load_model(str(trained["plain"]))
    install(model, tmp_path / "data", monkeypatch, scorer_path=str(scorers["open"]), decoding=decoding)


def text_of(metadata):
    return "".join(token.text for token in metadata.transcripts[0].tokens)


def test_the_packaged_model_says_unknown_words_and_a_path_behaves_as_the_stock_client(installed, clips, caplog):
    own, stock = Model(), Model(packaged.model_path())
    assert (own.beamWidth(), stock.beamWidth(), stock.disableExternalScorer()) == (32, 500, 0x2004)
    assert own.stt(clips.samples[0]) == SENTENCE
    stock.setBeamWidth(32)
    stock.enableExternalScorer(packaged.scorer_path())
    assert "greasy" not in stock.stt(clips.samples[0]) and "used closed" in caplog.text
    stock.enableExternalScorer(vocabulary="open")
    stock.setScorerAlphaBeta(0.3, 1)
    assert stock.stt(clips.samples[0]) == SENTENCE and caplog.text.count("used closed") == 1


def test_a_scorer_that_comes_back_has_its_weights_and_hot_words(installed, clips):
    model = Model()
    plain = model.sttWithMetadata(clips.samples[0])
    model.addHotWord("dark suit", -1000)
    avoiding = model.sttWithMetadata(clips.samples[0])
    assert "dark suit " not in text_of(avoiding)
    assert model.disableExternalScorer() == 0 and model.stt(clips.samples[0]) == SENTENCE
    model.enableExternalScorer()
    assert model.sttWithMetadata(clips.samples[0]) == avoiding
    model.clearHotWords()
    assert model.sttWithMetadata(clips.samples[0]) == plain


@pytest.mark.parametrize("is_packaged", [True, False])
def test_a_last_word_is_boosted_except_where_the_stock_client_is_matched(installed, clips, is_packaged):
    model = Model() if is_packaged else Model(packaged.model_path())
    model.enableExternalScorer(vocabulary="closed")
    plain = model.stt(clips.samples[0])
    model.addHotWord(plain.split()[-1], -1000)
    assert (model.stt(clips.samples[0]) == plain) != is_packaged


def test_a_failed_call_changes_nothing(installed, clips):
    model = Model()
    before = model.sttWithMetadata(clips.samples[2], 3)
    with pytest.raises(RuntimeError, match=r"is audio, not a scorer.*\(0x2002\)"):
        model.enableExternalScorer(clips.paths[0])
    with pytest.raises(RuntimeError, match="must be a number"):
        model.addHotWord("suit", float("nan"))
    assert model.setBeamWidth(0) and model.setBeamWidth(10**9) and model.setScorerAlphaBeta(float("inf"), 0)
    assert model.sttWithMetadata(clips.samples[2], 3) == before


def test_a_stream_keeps_its_settings_and_a_flush_looks_ahead_without_changing_it(installed, clips):
    for model in Model(), Model(packaged.model_path()):
        model.setBeamWidth(16)
        audio = clips.samples[2]
        early, whole = model.sttWithMetadata(audio[:20011], 3), model.sttWithMetadata(audio, 3)
        stream = model.createStream()
        model.setBeamWidth(1)
        stream.feedAudioContent(audio[:20011])
        assert stream.intermediateDecodeWithMetadataFlushBuffers(3) == early
        assert stream.intermediateDecodeFlushBuffers() == text_of(early) != stream.intermediateDecode()
        assert text_of(stream.intermediateDecodeWithMetadata()) == stream.intermediateDecode()
        stream.feedAudioContent(audio[20011:])
        assert stream.finishStreamWithMetadata(3) == whole and len(whole.transcripts) == 3
        for call in stream.finishStream, stream.freeStream, stream.intermediateDecode:
            with pytest.raises(RuntimeError, match="already finished"):
                call()


def test_samples_in_any_plain_form_give_the_same_and_others_are_refused(installed, clips):
    model, audio = Model(), clips.samples[1]
    expected = model.sttWithMetadata(audio)
    content = audio.tobytes()
    for same in audio.tolist(), audio.astype(">i2"), audio / 32768, memoryview(audio), content, memoryview(content):
        assert model.sttWithMetadata(same) == expected
    for wrong in audio.astype(np.int32), audio.astype(float), "clip.wav", None, content[1:], [40000], audio[None]:
        with pytest.raises(TypeError):
            model.stt(wrong)
    assert model.stt([]) == "" and model.sttWithMetadata(audio, 0).transcripts == []


def test_in_bytes_mode_tokens_are_characters_that_make_up_the_text(tmp_path, monkeypatch, clips):
    install(random_model(Alphabet.utf8_bytes()), tmp_path, monkeypatch, decoding=(("beam_width", 2),))
    model = Model()
    (candidate,) = model.sttWithMetadata(clips.samples[0]).transcripts
    text = model.stt(clips.samples[0])
    assert "".join(token.text for token in candidate.tokens) == text and not text.isascii()
    assert all(token.start_time == pytest.approx(token.timestep * 0.02) for token in candidate.tokens)


def _convolutional():
    geometry = Geometry(32, 29, network="convolutional")
    weights = initial_weights(geometry, 0)
    random = np.random.RandomState(0)
    for name, value in weights.items():  # as training would
        value += random.normal(0, 0.01, value.shape).astype(np.float32) * name.endswith("bias")
    return TrainedModel(ModelSpec(geometry, FeatureSettings(), Alphabet.english()), weights)


@pytest.mark.parametrize("make", [random_model, _convolutional])
def test_a_stock_file_of_the_same_checkpoint_stands_for_the_packaged_model(make, tmp_path, monkeypatch):
    model = make()
    install(model, tmp_path / "data", monkeypatch, beam_width=7)
    paths = export(model, ExportSettings(str(tmp_path / "8 bits"), formats=("pb", "pbmm", "tflite")))[:3]
    paths += export(model, ExportSettings(str(tmp_path / "floats"), formats=("tflite",), quantize=False))[:1]
    assert [Model(path).beamWidth() for path in paths] == [7] * 4


@pytest.mark.parametrize("quantize", [False, True])
@pytest.mark.parametrize("make", [random_model, _convolutional])
def test_a_model_that_was_tuned_with_all_layers_but_one_frozen_is_another(make, quantize, tmp_path, monkeypatch):
    model = make()
    install(model, tmp_path / "data", monkeypatch)
    metadata = Metadata(model.spec.alphabet, model.spec.features, 8)
    for layer in model.spec.geometry.layers:
        changed = {name: model.weights[name] * np.float32(1.01) for name in layer.shapes}
        tuned = TrainedModel(model.spec, {**model.weights, **changed})
        (tmp_path / "tuned.tflite").write_bytes(tflite_model(tuned, metadata, 1, 2, quantize))
        with pytest.raises(RuntimeError, match="is not an export of the packaged model"):
            Model(tmp_path / "tuned.tflite")


def test_a_stock_file_of_another_model_needs_its_onnx(installed, trained, tmp_path, caplog):
    other = trained["unusual"] / "export/output_graph.tflite"
    assert Model(other).sampleRate() == 16000 and "output_graph.onnx is used in place of" in caplog.text
    (tmp_path / "empty.pb").touch()
    (tmp_path / "cut.onnx").write_bytes(other.with_suffix(".onnx").read_bytes()[:999])
    reasons = {
        shutil.copy(other, tmp_path): "is not an export of the packaged model",
        tmp_path / "empty.pb": "is not an export of the packaged model",
        tmp_path / "absent.pbmm": r"No such file or directory. Model\(\) opens",
        tmp_path / "cut.onnx": "is not a whole .onnx",
        "": r"does not end in .onnx.*\(0x1000\)",
    }
    for path, reason in reasons.items():
        with pytest.raises(RuntimeError, match=reason):
            Model(path)


def test_keywords_change_the_packaged_settings_one_by_one(installed, scorers):
    def settings(*arguments, **changes):
        with packaged.Recognizer(*arguments, **changes) as recognizer:
            chosen = recognizer.decoder.settings
        return chosen.scorer_path, chosen.beam_width, chosen.lm_alpha

    assert settings(beam_width=4) == (packaged.scorer_path(), 4, 0.3)
    assert settings(scorer_path=Path(packaged.scorer_path())) == (packaged.scorer_path(), 32, 0.3)
    assert settings(scorer_path=scorers["closed"]) == (str(scorers["closed"]), 32, None)
    assert settings(packaged.model_path()) == settings(decoder=DecoderSettings()) == ("", 1024, None)


@pytest.mark.parametrize("threads", [-1, "2", 1.5])
def test_a_wrong_number_of_threads_is_not_blamed_on_the_model(installed, threads):
    with pytest.raises(UserError, match=f"threads is {threads!r};"):
        packaged.Recognizer(threads=threads)


def test_the_trainers_runtime_has_no_packaged_model():
    with pytest.raises(UserError, match="There is no packaged model"):
        Model()


@pytest.fixture
def run_command(installed, capsys, monkeypatch):
    def run(*arguments, status=0):
        monkeypatch.setattr(logging.root, "handlers", [])
        assert package_command.main([str(argument) for argument in arguments]) == status
        return capsys.readouterr()

    return run


def test_each_file_gets_a_line_even_if_it_cannot_be_read(run_command, clips, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    files = [clips.paths[0], tmp_path / "absent.wav", "gs://bucket/clip.wav", clips.paths[0]]
    printed = run_command(*files, status=1)
    assert printed.out == f"{SENTENCE}\n\n\n{SENTENCE}\n"
    assert "absent.wav: missing" in printed.err and "pip install fsspec" in printed.err
    printed = run_command(files[0], "--output_format", "jsonl", files[1], "--no_scorer", "--lm_beta", 1, status=1)
    heard, failed = map(json.loads, printed.out.splitlines())
    assert (heard["file"], [word["text"] for word in heard["words"]]) == (str(files[0]), SENTENCE.split())
    assert "missing" in failed["error"] and "--lm_beta has no effect" in printed.err


def test_files_get_a_warning_for_flags_of_live_speech_and_a_pipe_gets_advice(run_command, clips, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    printed = run_command(clips.paths[0], tmp_path / "pipe", "--raw_sample_rate", 8000, "--nopartial_text", status=1)
    assert printed.out == f"{SENTENCE}\n\n"
    assert printed.err.splitlines() == [
        "W --raw_sample_rate has no effect: it is for live audio.",
        "W --partial_text has no effect: it is for live audio.",
        f"E {tmp_path}/pipe is a pipe or a device. To read it, give - in its place: - < {tmp_path}/pipe",
    ]


def test_a_long_file_is_cut_at_its_silences(run_command, clips, tmp_path):
    pause = np.zeros(16000 * package_command.LONGEST_CLIP_SECONDS)
    write_wav(str(tmp_path / "long.wav"), np.concatenate([clips.samples[0], pause, clips.samples[0]]) / 32768, 16000)
    with packaged.Recognizer() as recognizer:
        expected = recognizer.transcribe(tmp_path / "long.wav")
    assert run_command(tmp_path / "long.wav").out == f"{expected.text}\n" and expected.segments[-1].start > 40


def test_a_pipe_is_live_speech(run_command, clips):
    standard_input = os.dup(0)
    try:
        with open(clips.paths[0], "rb") as clip:
            os.dup2(clip.fileno(), 0)
        assert run_command("-").out == f"{SENTENCE}\n"
    finally:
        os.dup2(standard_input, 0)
        os.close(standard_input)


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (["clip.wav", "-"], "comes alone"),
        (["--beam_width", "4", "serve"], "serve comes first"),
        (["clip.wav", "--beam_width", "0"], "--beam_width is 0"),
        (["clip.wav", "--scorer_path", "absent.scorer"], "absent.scorer does not exist"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_line(run_command, arguments, reason):
    printed = run_command(*arguments, status=1)
    assert printed.out == "" and reason in printed.err and printed.err.count("\n") == 1
