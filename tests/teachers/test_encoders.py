"""Models on a pretrained encoder. Most encoders here are tiny and random; DEEPSPEECH_TEACHER names a real one."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from deepspeech_training import api
from deepspeech_training.backends.onnx_encoder import PRODUCT_IN_BYTES, _in_floats
from deepspeech_training.runtime import encoder as runtime
from deepspeech_training.teachers.encoder import PretrainedEncoder
from deepspeech_training.teachers.files import find_encoder
from tests import tones
from tests.trainer import ROOT, assert_same_variables, command, saved

transformers = pytest.importorskip("transformers", reason="the extra [teacher] is not installed")
torch = pytest.importorskip("torch")

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
WAVES = {**SIZES, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
STABLE = {**WAVES, "do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
WHISPER = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 1}
WHISPER.update(encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=48, decoder_ffn_dim=8)
KINDS = {
    "w2v-bert": ("Wav2Vec2BertModel", "SeamlessM4T", {**SIZES, "left_max_position_embeddings": 9}),
    "wav2vec2": ("Wav2Vec2ForCTC", "Wav2Vec2", WAVES),
    "xls-r": ("Wav2Vec2ForPreTraining", "Wav2Vec2", STABLE),
    "mms": ("Wav2Vec2ForCTC", "Wav2Vec2", {**STABLE, "adapter_attn_dim": 4}),
    "hubert": ("HubertModel", "Wav2Vec2", {**WAVES, "feat_proj_layer_norm": False}),
    "wavlm": ("WavLMModel", "Wav2Vec2", {**WAVES, "num_buckets": 16, "max_bucket_distance": 20}),
    "wavlm-large": ("WavLMModel", "Wav2Vec2", STABLE),
    "whisper": ("WhisperForConditionalGeneration", "Whisper", WHISPER),
}
SPEECH = tones.say("abc cab", 0.3, "ba")


def save_encoder(folder, kind="w2v-bert", seed=0, **changes):
    name, extractor, sizes = KINDS[kind]
    torch.manual_seed(seed)
    model = getattr(transformers, name)(getattr(transformers, name).config_class(**{**sizes, **changes}))
    with torch.no_grad():
        for weight in model.parameters():  # so that no gain of 1 or bias of 0 hides a mistake
            weight += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    getattr(transformers, f"{extractor}FeatureExtractor")().save_pretrained(folder)
    return folder


def both_rows(name, *mixes):
    """From the graph, and from transformers' own forward pass."""
    from deepspeech_training.teachers.encoder_on_card import TorchEncoder

    features = PretrainedEncoder(find_encoder(str(name))).features(*mixes)
    model, extractor = transformers.AutoModel.from_pretrained(name), transformers.AutoFeatureExtractor
    on_torch = features.running(TorchEncoder(b"", model, extractor.from_pretrained(name), mixes, "cpu"))
    return features.rows(SPEECH), on_torch.rows(SPEECH)


@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_gives_the_rows_of_transformers(kind, tmp_path):
    ours, theirs = both_rows(save_encoder(tmp_path, kind), (1,), (2, 3))
    assert ours.shape[1] == 64 and abs(len(ours) - len(SPEECH) / 320) < 2
    np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("kind", ["w2v-bert", "xls-r"])
def test_wide_matrices_are_in_8_bits_and_lose_little(kind, tmp_path):
    folder = save_encoder(tmp_path, kind, hidden_size=512, intermediate_size=512, num_hidden_layers=1)
    ours, theirs = both_rows(folder, (1,))
    assert 0.001 < np.std(ours - theirs) < 0.1
    graph = PretrainedEncoder(find_encoder(str(folder))).features((1,)).encoder.graph
    assert graph.count(PRODUCT_IN_BYTES.encode()) >= 6
    assert kind != "w2v-bert" or len(graph) < 0.45 * (folder / "model.safetensors").stat().st_size
    floats = onnx.load_model_from_string(graph)
    floats.graph.CopyFrom(_in_floats(floats.graph))
    assert np.std(runtime.Encoder(floats.SerializeToString())([SPEECH])[0] - theirs) < np.std(ours - theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_card_a_batch_gives_the_rows_of_the_graph_that_is_stored(kind, tmp_path, monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr("deepspeech_training.teachers.pretrained._best_device", lambda: "cpu:0")
    features = PretrainedEncoder(find_encoder(str(save_encoder(tmp_path, kind)))).features((1, 2))
    stored = features.running(runtime.Encoder(features.encoder.graph))
    assert type(features.encoder) is not runtime.Encoder and stored == features
    # The last has several windows, and with the others it needs more than one batch.
    clips = [SPEECH[:8000], SPEECH, SPEECH[:100], SPEECH[500:8660], np.resize(SPEECH, 16000 * 41)]
    for batched, clip in zip(features.rows_of_each(clips), clips):
        np.testing.assert_allclose(batched, stored.rows(clip), atol=0.01)


def test_convolutions_over_the_samples_stay_in_floats(tmp_path):
    folder = save_encoder(tmp_path, "wav2vec2", conv_dim=[16, 16, 16, 16, 16, 512, 512], num_hidden_layers=1)
    np.testing.assert_allclose(*both_rows(folder, (1,)), atol=0.01)


@pytest.mark.parametrize("kind", ["w2v-bert", "wav2vec2", "whisper"])
def test_silence_and_a_single_window_give_finite_rows(kind, tmp_path):
    features = PretrainedEncoder(find_encoder(str(save_encoder(tmp_path, kind)))).features((3,))
    for samples in np.zeros(8000, np.float32), SPEECH[: features.window_samples]:
        rows = features.rows(samples)
        assert len(rows) and np.isfinite(rows).all()


def save_plain_encoder(folder, seed=0):
    """Its rows tell the tone and little else, wherever in a clip it is."""
    model = transformers.WhisperModel.from_pretrained(save_encoder(folder, "whisper", seed))
    with torch.no_grad():
        model.encoder.embed_positions.weight.zero_()
        first = model.encoder.conv1.weight
        first.copy_(10 * (first - first.mean(1, keepdim=True)))  # deaf to the level that all bands share
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_plain_encoder(tmp_path_factory.mktemp("pretrained") / "tiny")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.RandomState(0)
    # Clips of one letter show the head which tone is which. With none, it learns the longer ones by heart.
    words = ["a", "b", "c", "ab", "ac", "ba", "bc", "ca", "cb", "abc", "bca", "cab"]
    for name, count in ("train", 120), ("dev", 6), ("test", 6):
        texts = [" ".join(random.choice(words, 1 + number % 2)) for number in range(count)]
        tones.manifest(folder, [(text, random.uniform(0, 0.5), text, random.uniform(0, 0.5)) for text in texts], name)
    return folder


QUICK = ("--encoder_copies", 1, "--n_hidden", 32, "--train_batch_seconds", 3, "--noshow_progressbar")
# The recipe's noise and decay suit a real encoder and real speech. A random one could not hear the tones through them.
EASY = ("--augment=", "--dropout_rate", 0.05, "--weight_decay", 0.01, "--epochs", 20)
EASY += ("--train_batch_seconds", 6, "--learning_rate", 0.02)


@pytest.fixture(scope="module")
def built(encoder, corpus, tmp_path_factory):
    output = tmp_path_factory.mktemp("built")
    formats = "--export_format", "onnx,onnx_audio,package", "--export_model_name", "big_tones"
    flags = ["build", corpus, output, "--encoder", encoder, *QUICK, *EASY, "--n_trials", 4, *formats]
    return SimpleNamespace(folder=output, printed=command(*flags), flags=flags, checkpoints=output / "checkpoints")


def test_a_build_finds_a_layer_learns_and_is_done_when_repeated(built, encoder):
    assert "In a short trial, the dev CER was" in built.printed and "let it label other recordings" in built.printed
    assert all(clip["src"] == clip["res"] for clip in json.loads((built.folder / "test-with-scorer.json").read_text()))
    (card,) = (built.folder / "model").glob("*.md")
    assert "It holds the weights of tiny, whose licence is not stated." in card.read_text()
    for flags in built.flags, [flag for flag in built.flags if flag not in ("--encoder", encoder)]:
        again = command(*flags)
        assert "nothing left to train" in again and "Encoding" not in again and "Next: the export" not in again


def flags_of(folder):
    return set((folder / "flags.txt").read_text().splitlines())


def test_a_build_has_the_recipe_and_the_format_in_python_and_from_a_checkpoint(encoder, corpus, tmp_path):
    quick = {"epochs": 1, "encoder_copies": 0, "n_trials": 1, "train_files": corpus / "dev.csv"}
    first = api.build(corpus, tmp_path / "first", encoder=encoder, encoder_layers=[1, 2], n_hidden=32, **quick)
    archive = shutil.make_archive(tmp_path / "model", "gztar", first.checkpoints)
    api.build(corpus, tmp_path / "tuned", load_checkpoint_dir=archive, **quick)
    api.build(corpus, tmp_path / "first", **quick)
    for name in "first", "tuned":
        assert {"--augment=room[p=0.3]", "--export_format=onnx"} <= flags_of(tmp_path / name / "checkpoints")
        assert str(saved(tmp_path / name / "checkpoints").features) == "on layers 1, 2 of tiny"


@pytest.mark.parametrize("model", ["checkpoints", "model/output_graph.onnx", "model/output_graph.audio.onnx"])
def test_it_hears_files_streams_and_long_clips(built, model, corpus, monkeypatch):
    with api.load_recognizer(built.folder / model, scorer_path=built.folder / "lm.scorer") as recognizer:
        heard = recognizer.transcribe(tones.say(0.2, "cab ab", 2, "ba ca", 0.2))
        assert heard.text == "cab ab ba ca"
        assert heard.words[2].start == pytest.approx(3.4, abs=0.25)
        live, audio = recognizer.listen(), tones.say(1, "ab cab", 1.5, "ca ba", 1)
        ended = [each for chunk in np.array_split(audio, 30) for each in live.feed(chunk)] + live.finish()
        assert [each.text for each in ended] == ["ab cab", "ca ba"]
        assert recognizer.transcribe_clip(np.zeros(100, np.float32)).text == ""
    assert "WER: 0.000000" in command("evaluate", "--model", built.folder / model, "--test_files", corpus / "test.csv")


def test_long_audio_goes_through_in_windows_that_leave_no_seam():
    lengths = []

    def first_samples(_, inputs):
        samples = inputs[runtime.SAMPLES]
        lengths.append(len(samples))
        return [samples[: len(samples) - 399 : 320, None]]

    encoder = runtime.Encoder(session=SimpleNamespace(run=first_samples))
    features = runtime.EncoderFeatures(window_ms=25, row_width=1, encoder=encoder)
    samples = np.arange(16000 * 71, dtype=np.float32)
    np.testing.assert_array_equal(features.rows(samples)[:, 0], samples[:-399:320])
    assert len(lengths) == 5 and max(lengths) <= 16000 * runtime.WINDOW_SECONDS + 400


def test_the_other_commands_take_it(built, corpus, tmp_path):
    model = "--model", built.checkpoints
    assert "of tiny" in command("inspect", built.checkpoints, built.folder / "model/output_graph.onnx")
    wrong = tones.manifest(tmp_path, [("ab cab", "ab cab"), ("ba ca", "ba ca"), ("abc abc", "ca ba")], "mixed")
    assert "mixed2.wav" in command("check", wrong, *model)
    tones.record(tmp_path / "raw/long.wav", 0.5, "ab cab", 1, "ba ca", 0.5)
    command("label", tmp_path / "raw", tmp_path / "labelled", *model, "--scorer_path", built.folder / "lm.scorer")
    assert "ab cab" in "".join(path.read_text() for path in (tmp_path / "labelled").glob("*.csv"))


def test_its_wheel_and_its_checkpoint_need_no_pytorch(built, tmp_path):
    (wheel,) = (built.folder / "model").glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    clip = tones.record(tmp_path / "clip.wav", 0.2, "cab ab", 0.2)

    def heard(module, loading, **variables):
        program = f"""
import sys
sys.modules.update(torch=None, transformers=None)
import {module}
print({module}.{loading}.transcribe({str(clip)!r}).text)
"""
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), **variables}
        return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)

    assert heard("big_tones", "Recognizer()", NUMBA_OPT="0") == "cab ab\n"  # It has to compile its search.
    assert heard("deepspeech_training.api", f"load_recognizer({str(built.checkpoints)!r})") == "cab ab\n"


def train(encoder, manifest, folder, *flags, status=0):
    common = "--encoder", encoder, "--encoder_layers", 2, *QUICK, "--epochs", 2, "--lr_schedule", "constant"
    return command("train", "--train_files", manifest, "--checkpoint_dir", folder, *common, *flags, status=status)


@pytest.fixture
def calls(monkeypatch):
    """Each clip that an encoder is run on."""
    heard, run = [], runtime.Encoder.__call__
    monkeypatch.setattr(runtime.Encoder, "__call__", lambda self, clips: heard.extend(clips) or run(self, clips))
    return heard


def test_each_copy_is_encoded_once_and_a_new_round_encodes_only_new_clips(encoder, corpus, tmp_path, calls):
    train(encoder, corpus / "dev.csv", tmp_path, "--epochs", 5)
    assert len(calls) == 2 * 6
    train(encoder, f"{corpus / 'test.csv'},{corpus / 'dev.csv'}", tmp_path)
    assert len(calls) == 2 * 12


def test_a_run_in_parts_with_a_damaged_cache_and_a_lost_graph_gives_the_same_weights(encoder, corpus, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train(encoder, corpus / "dev.csv", whole, "--epochs", 4, "--resume")
    train(encoder, corpus / "dev.csv", parts, "--resume")
    with sqlite3.connect(parts / "features.sqlite") as cache:
        cache.execute("UPDATE arrays SET data = zeroblob(length(data)) WHERE rowid % 2")
    (graph,) = parts.glob("encoder-*")
    graph.write_bytes(graph.read_bytes()[:-9])
    assert "missing or damaged" in command("evaluate", "--model", parts, "--test_files", corpus / "dev.csv", status=1)
    printed = train(encoder, corpus / "dev.csv", parts, "--epochs", 4, "--resume")
    assert "has damaged entries" in printed and "is made again" in printed
    assert_same_variables(whole, parts)


def test_its_flag_file_repeats_the_run(encoder, corpus, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert "no effect on an encoder" in train(encoder, corpus / "dev.csv", first, "--cache_for_epochs", 2)
    command("train", "--flagfile", first / "flags.txt", "--checkpoint_dir", second)
    assert_same_variables(first, second)


def test_a_cache_that_keeps_nothing_stops_the_run(encoder, corpus, tmp_path):
    train(encoder, corpus / "dev.csv", tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "features.sqlite")) as cache:
        cache.execute("ALTER TABLE arrays RENAME TO lost")
    assert "If it is damaged, delete it" in train(encoder, corpus / "dev.csv", tmp_path, status=1)
    (tmp_path / "features.sqlite").unlink()
    assert "Continued run" in train(encoder, corpus / "dev.csv", tmp_path)


def test_a_checkpoint_refuses_another_encoder_but_not_its_own_elsewhere(encoder, corpus, tmp_path):
    run = tmp_path / "run"
    train(encoder, corpus / "dev.csv", run)
    step = saved(run).state.step
    other = save_plain_encoder(tmp_path / "tiny", seed=1)
    assert "but the checkpoint is on layer 2 of tiny" in train(other, corpus / "dev.csv", run, status=1)
    assert "--encoder_layers is 3" in train(encoder, corpus / "dev.csv", run, "--encoder_layers", 3, status=1)
    assert saved(run).state.step == step
    train(shutil.copytree(encoder, tmp_path / "moved"), corpus / "dev.csv", run)
    assert saved(run).state.step == 2 * step


def test_too_little_disk_is_named_before_any_clip_is_encoded(encoder, corpus, tmp_path, calls, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4 << 30))
    assert "lower --encoder_copies" in train(encoder, corpus / "dev.csv", tmp_path, status=1)
    assert not calls


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--export_dir", "out", "--export_format", "tflite"), "let this one teach it"),
        (("--write_graph", "graph.txt"), "has none"),
        (("--encoder_layers", 4), "has 3 layers"),
        (("--encoder_layers", "top"), "give numbers from 1"),
        (("--network", "robust"), "reads MFCCs"),
        (("--feature_win_step", 10), "is for MFCCs"),
        (("--encoder", "no such thing"), "--encoder no such thing is neither a folder nor a name"),
        (("--encoder", "text"), "A speech encoder is one of"),
        (("--encoder", "pickled"), "never opened"),
        (("--encoder", "torn"), "Cannot load the model"),
    ],
)
def test_mistakes_are_refused_before_training(flags, message, encoder, corpus, tmp_path, monkeypatch, calls):
    monkeypatch.chdir(tmp_path)
    transformers.BertConfig().save_pretrained("text")
    (shutil.copytree(encoder, tmp_path / "pickled") / "model.safetensors").rename("pickled/pytorch_model.bin")
    (shutil.copytree(encoder, tmp_path / "torn") / "model.safetensors").write_bytes(b"torn")
    assert message in train(encoder, corpus / "dev.csv", tmp_path / "run", *flags, status=1)
    assert not calls


def test_a_build_refuses_a_format_that_cannot_hold_it_before_training(encoder, corpus, tmp_path, calls, monkeypatch):
    monkeypatch.setattr("deepspeech_training.export.exporter._LARGEST_FILE", 2_000_000)
    flags = "--encoder", encoder, "--encoder_layers", 2, *QUICK, "--export_format", "onnx_audio"
    assert "Export it as onnx" in command("build", corpus, tmp_path, *flags, status=1)
    assert not calls


def test_a_real_encoder_in_8_bits_is_close_to_transformers_and_learns(corpus, tmp_path):
    name = os.environ.get("DEEPSPEECH_TEACHER") or pytest.skip("DEEPSPEECH_TEACHER is not set")
    ours, theirs = both_rows(name, (4,))  # Its top layers have outliers.
    assert np.std(ours - theirs) < 0.1
    (tmp_path / "labels.txt").write_text(" \na\nb\nc\n")
    flags = *EASY, "--lr_schedule", "cosine", "--alphabet_config_path", tmp_path / "labels.txt"
    printed = train(name, corpus / "train.csv", tmp_path, *flags, "--test_files", corpus / "test.csv")
    assert "Its licence is apache-2.0" in printed and "WER: 0.000000" in printed
    assert len(saved(tmp_path).features.revision) == 40


def test_the_commands_of_the_manual_run(encoder, corpus, tmp_path, monkeypatch):
    page = (ROOT / "docs/encoder.md").read_text("utf-8").replace("facebook/w2v-bert-2.0", str(encoder))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus, "corpus")
    tones.record(tmp_path / "untranscribed/talk.wav", 0.5, "ab cab", 1, "ba ca", 0.5)
    big, label, small = (line.split()[1:] for line in page.splitlines() if line.startswith("deepspeech-training "))
    command(*big, *QUICK, *EASY, "--encoder_layers", 2, "--n_trials", 4)
    assert "Model-labelled: 1 clip," in command(*label)
    assert "--encoder" in command(*small, "--epochs", 1, "--n_trials", 1, "--export_format", "onnx")
    assert "talk" in (tmp_path / "small/sets/trained-on.csv").read_text()
