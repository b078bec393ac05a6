"""Pretrained teachers. Most are tiny and random; DEEPSPEECH_TEACHER names a real Whisper, as openai/whisper-tiny."""

import csv
import json
import os
import shutil
import socket
from types import SimpleNamespace

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.reading import read_audio, write_wav
from deepspeech_training.teachers.files import find_teacher
from tests import tones

transformers = pytest.importorskip("transformers", reason="the extra [teacher] is not installed")
torch = pytest.importorskip("torch")
hub = pytest.importorskip("huggingface_hub")
tensors = pytest.importorskip("safetensors.torch")
teachers = pytest.importorskip("deepspeech_training.teachers.models")

LABELS = ["<pad>", "<unk>", "|", "A", "B", "C"]
CLIPS = [tones.say("abc ab"), tones.say("ca"), tones.say("b", 0.5, "cab")]


@pytest.fixture(autouse=True)
def no_network(request, monkeypatch):
    def refuse(*arguments):
        pytest.fail("The network was used.")

    if "real_whisper" not in request.fixturenames:
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
        monkeypatch.setattr(socket.socket, "connect", refuse)


def load(folder, language="en", precision="float32"):
    return teachers.load_teacher(find_teacher(str(folder), language), precision, 1)


def change(path, **values):
    path.write_text(json.dumps({**json.loads(path.read_text()), **values}))


def numbered(labels):
    return {label: index for index, label in enumerate(labels)}


def save_ctc(folder, labels=LABELS, **more):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.Wav2Vec2Config(
        vocab_size=len(labels), conv_dim=[8] * 7, initializer_range=0.5, **sizes, **more
    )
    model = transformers.Wav2Vec2ForCTC(config).eval()
    model.save_pretrained(folder, max_shard_size="20KB")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(numbered(labels)))
    return model


def as_transformers_reads(model, folder, clip, **options):
    features = transformers.Wav2Vec2FeatureExtractor()(clip, sampling_rate=16000, return_tensors="pt")
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **options)
    return " ".join(tokenizer.decode(model(**features).logits[0].argmax(-1)).replace("<unk>", "\ufffd").split())


@pytest.fixture
def ctc(tmp_path):
    save_ctc(tmp_path / "ctc")
    (tmp_path / "ctc/README.md").write_text("---\nlanguage: en\n---\n")
    return tmp_path / "ctc"


@pytest.fixture
def mms(tmp_path):
    folder = tmp_path / "mms"
    model = save_ctc(folder, adapter_attn_dim=4, do_stable_layer_norm=True)
    cyrillic = [*LABELS[:3], *"абвгд"]
    languages = {"eng": LABELS, "rus": cyrillic, "srp-script_latin": LABELS, "srp-script_cyrillic": cyrillic}
    (folder / "vocab.json").write_text(json.dumps({name: numbered(labels) for name, labels in languages.items()}))
    for name, labels in languages.items():
        adapter = {key: torch.randn_like(value) for key, value in model.state_dict().items() if "adapter" in key}
        adapter.update({"lm_head.weight": torch.randn(len(labels), 16), "lm_head.bias": torch.zeros(len(labels))})
        tensors.save_file(adapter, folder / f"adapter.{name}.safetensors")
    return folder


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    controls = ["endoftext", "startoftranscript", "en", "jw", "no", "transcribe", "nospeech", "notimestamps"]
    tokens = numbered([*"abcdefghijklmnopqrstuvwxyzĠ", *(f"<|{name}|>" for name in controls)])
    (folder / "vocab.json").write_text(json.dumps(tokens))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    end, start = tokens["<|endoftext|>"], tokens["<|startoftranscript|>"]
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    ids = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": start}
    config = transformers.WhisperConfig(vocab_size=len(tokens), d_model=16, init_std=0.5, **sizes, **ids)
    torch.manual_seed(0)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    generation = {
        "decoder_start_token_id": start,
        "no_timestamps_token_id": tokens["<|notimestamps|>"],
        "lang_to_id": {token: tokens[token] for token in ("<|en|>", "<|jw|>", "<|no|>")},
        "task_to_id": {"transcribe": tokens["<|transcribe|>"]},
    }
    (folder / "generation_config.json").write_text(json.dumps(generation))
    return folder


def test_a_ctc_teacher_reads_as_transformers_does(tmp_path):
    model = save_ctc(tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    expected = [as_transformers_reads(model, tmp_path, clip) for clip in CLIPS]
    assert [hypothesis.text for hypothesis in load(tmp_path).transcribe(CLIPS)] == expected and len(expected[0]) > 5


def test_mms_takes_the_languages_adapter_and_labels(mms):
    model = transformers.Wav2Vec2ForCTC.from_pretrained(mms, use_kernels=False)
    model.load_adapter("rus", use_safetensors=True)
    (hypothesis,) = load(mms, "ru").transcribe(CLIPS[:1])
    assert hypothesis.text == as_transformers_reads(model, mms, CLIPS[0], target_lang="rus")
    assert set(hypothesis.text) & set("абвгд") and load(mms, "ru").identity != load(mms, "en").identity


def test_an_adapters_blank_is_its_own_padding_token(mms):
    expected = load(mms, "ru").transcribe(CLIPS)
    vocabulary = json.loads((mms / "vocab.json").read_text())["rus"]
    change(mms / "config.json", pad_token_id=vocabulary[expected[0].text.replace("\ufffd", "").strip()[0]])
    assert load(mms, "ru").transcribe(CLIPS) == expected


def test_omnilingual_asr_reads_as_transformers_does(tmp_path):
    from tokenizers import Tokenizer, decoders, models

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    audio = transformers.OmniASRAudioConfig(conv_dim=[8] * 7, initializer_range=0.5, **sizes)
    torch.manual_seed(0)
    model = transformers.OmniASRForCTC(
        transformers.OmniASRCTCConfig(vocab_size=8, audio_config=audio, initializer_range=0.5)
    ).eval()
    model.save_pretrained(tmp_path)
    features = transformers.OmniASRFeatureExtractor()
    features.save_pretrained(tmp_path)
    labels = Tokenizer(models.BPE(numbered(["<s>", "<pad>", "▁", *"abcde"]), []))
    labels.decoder = decoders.Metaspace()
    labels.save(str(tmp_path / "tokenizer.json"))
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=labels, bos_token="<s>", pad_token="<pad>")
    best = model(**features(CLIPS[0], sampling_rate=16000, return_tensors="pt")).logits[0].argmax(-1)
    expected = " ".join(tokenizer.decode(best, skip_special_tokens=True).split())
    assert load(tmp_path, "mdw").transcribe(CLIPS[:1])[0].text == expected and len(expected) > 5


@pytest.mark.parametrize("capability, device", [((6, 1), "cpu"), ((7, 5), "cuda"), ((12, 1), "cuda")])
def test_a_card_is_used_only_if_pytorch_has_kernels_for_it(monkeypatch, capability, device):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "card")
    assert teachers.device_and_type("auto", "float32")[0] == device
    assert teachers.device_and_type("cpu", "float32")[0] == "cpu"
    with pytest.raises(UserError, match="--teacher_device mps"):
        teachers.device_and_type("mps", "auto")


def test_a_teacher_that_was_tuned_under_another_code(run, ctc, tmp_path):
    save_ctc(ctc, ["<pad>", *"|ABCDEFG"])
    source = tones.record(tmp_path / "talk.wav", "abcabc")
    command = "label", "--teacher", ctc, "--language", "cy", "--threads", 1, source, tmp_path / "out"
    assert "--teacher_language" in run(*command, status=1)
    assert "Teacher: ctc" in run(*command, "--teacher_language", "en", "--min_confidence", 0)


def test_capitals_become_an_ordinary_transcript(run, tmp_path):
    save_ctc(tmp_path / "ctc", ["<pad>", *"|ABCDEFG"])
    source = tones.record(tmp_path / "talk.wav", "abcabc")
    (hypothesis,) = load(tmp_path / "ctc").transcribe([read_audio(str(source), 16000)])
    flags = ["--language", "cy", "--min_confidence", 0, "--teacher_precision", "float32", "--threads", 1]
    assert "cannot be checked" in run("label", "--teacher", tmp_path / "ctc", *flags, source, tmp_path / "out")
    with open(tmp_path / "out/labelled.csv") as file:
        (row,) = csv.DictReader(file)
    assert hypothesis.text.isupper() and (row["transcript"], row["labelled_by"]) == (
        hypothesis.text.lower(),
        "model:ctc",
    )


def test_a_clip_is_read_alike_alone_and_in_a_batch(whisper):
    teacher = load(whisper)
    together = teacher.transcribe(CLIPS)
    alone = [teacher.transcribe([clip])[0] for clip in CLIPS]
    assert [hypothesis.text for hypothesis in together] == [hypothesis.text for hypothesis in alone]
    assert [hypothesis.confidence for hypothesis in together] == pytest.approx(
        [each.confidence for each in alone], abs=1e-4
    )
    assert len({len(hypothesis.text) for hypothesis in together}) > 1  # so some left the batch before others
    assert together[1].is_unfinished and len(together[1].text) <= 45 * 0.4


@pytest.mark.parametrize("places, is_causal", [(1, False), (4, False), (4, True)])
def test_attention_by_products_is_attention(places, is_causal):
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 3, places, 8), *torch.randn(2, 2, 3, 4, 8)
    found, _ = teachers._attend_by_products(SimpleNamespace(is_causal=is_causal), query, key, value, None, 0.5)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal, scale=0.5)
    torch.testing.assert_close(found, expected.transpose(1, 2))


@pytest.mark.parametrize("typed, own", [("EN", "en"), ("eng", "en"), ("en-GB", "en"), ("jv", "jw"), ("nb", "no")])
def test_a_language_is_found_under_any_of_its_codes(whisper, typed, own):
    assert find_teacher(str(whisper), typed).language == own


def test_a_language_that_the_teacher_lacks_is_refused(whisper, ctc, mms):
    for folder in whisper, ctc, mms:
        with pytest.raises(UserError, match=r"(?s)does not know the language 'cs'.* as --model"):
            find_teacher(str(folder), "cs")
    with pytest.raises(UserError, match="srp-script_latin, srp-script_cyrillic"):
        find_teacher(str(mms), "sr")
    assert find_teacher(str(mms), "srp-script_latin").weights[-1] == "adapter.srp-script_latin.safetensors"


def test_pickles_are_not_opened(ctc, mms):
    (mms / "adapter.rus.safetensors").rename(mms / "adapter.rus.bin")
    with pytest.raises(UserError, match="no adapter.rus.safetensors. Weights in .bin or .pt files are pickles"):
        load(mms, "ru")
    index = ctc / "model.safetensors.index.json"
    for name in "pytorch_model.bin", "../mms/adapter.eng.safetensors":
        change(index, weight_map={"lm_head.weight": name})
        with pytest.raises(UserError, match="must list .safetensors files of its own folder"):
            load(ctc)
    index.rename(ctc / "pytorch_model.bin")
    with pytest.raises(UserError, match="has no model.safetensors"):
        load(ctc)


def test_code_that_a_teacher_names_is_not_run(ctc):
    expected = load(ctc).transcribe(CLIPS)
    (ctc / "own.py").write_text("raise SystemExit('it ran')")
    classes = dict.fromkeys(("AutoConfig", "AutoModelForCTC", "AutoFeatureExtractor"), "own.Thing")
    change(ctc / "preprocessor_config.json", auto_map=classes)
    change(ctc / "config.json", auto_map=classes, transformers_weights="adapter_model.bin")
    change(ctc / "config.json", attn_implementation="some/kernel", _attn_implementation_internal="some/kernel")
    assert load(ctc).transcribe(CLIPS) == expected


def test_a_damaged_or_unfit_teacher_is_named(ctc):
    first, *_ = sorted(ctc.glob("*.safetensors"))
    first.write_bytes(first.read_bytes()[:100])
    with pytest.raises(UserError, match=f"Cannot load the model in {ctc}"):
        load(ctc)
    tensors.save_file({}, first)
    with pytest.raises(UserError, match="has no weights for"):
        load(ctc)
    change(ctc / "config.json", model_type="bert")
    with pytest.raises(UserError, match="is of the type 'bert'"):
        load(ctc)
    (ctc / "config.json").write_text("{")
    with pytest.raises(UserError, match="config.json is not JSON"):
        load(ctc)


def test_a_download_takes_what_is_needed_and_only_once(mms, tmp_path, monkeypatch, caplog):
    (mms / "pytorch_model.bin").write_text("a pickle")
    (mms / "own.py").write_text("code")
    repository = tmp_path / "cache/models--some--mms"
    snapshot = repository / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    listing = [SimpleNamespace(path=path.name, size=10**6) for path in mms.iterdir()]
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(repository.parent))
    caplog.set_level("INFO")
    with monkeypatch.context() as online:
        online.setattr(hub.HfApi, "list_repo_tree", lambda self, name: listing)
        online.setattr(hub, "hf_hub_download", lambda _, name, revision=None: shutil.copy(mms / name, snapshot))
        with pytest.raises(UserError, match="does not know"):
            find_teacher("some/mms", "cs")
        assert not list(snapshot.glob("*.safetensors"))
        files = find_teacher("some/mms", "ru")
    assert {path.name for path in snapshot.iterdir() if path.suffix != ".json"} == set(files.weights)
    assert f"adapter.rus.safetensors, {len(files.weights)} MB" in caplog.text
    assert find_teacher("some/mms", "ru") == files

    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="cannot be fetched from Hugging Face"):
        find_teacher("some/mms", "en")


@pytest.fixture
def real_whisper():
    name = os.environ.get("DEEPSPEECH_TEACHER")
    if not name:
        pytest.skip("DEEPSPEECH_TEACHER is not set")
    return ["--teacher", name, "--threads", 1]


def test_whisper_gets_no_label_for_silence_noise_or_music(real_whisper, run, tmp_path):
    random = np.random.RandomState(0)
    time = np.arange(8 * 16000) / 16000
    note = time[:6000]
    pitches = 220 * 2 ** (random.choice([0, 2, 4, 5, 7, 9, 11], 30) / 12)
    chords = [sum(np.sin(2 * np.pi * pitch * k * note) / k for k in (1, 1.5, 2, 3)) for pitch in pitches]
    music = np.concatenate([0.15 * chord * np.exp(-7 * note) for chord in chords])
    sounds = {
        "silence": np.zeros(len(time)),
        "noise": random.normal(0, 0.05, len(time)) * (1.05 + np.sin(3 * time)),
        "music": music,
        "jingle": music[:48000],
    }
    for name, samples in sounds.items():
        write_wav(str(tmp_path / f"{name}.wav"), samples, 16000)
    for language in "en", "ru":
        output = run("label", *real_whisper, "--language", language, tmp_path, tmp_path / "out", status=1)
        assert "No clip could be labelled" in output and "To label: 3 clips" in output


def test_whisper_labels_speech_and_spells_its_numbers(real_whisper, reference_data, run, tmp_path):
    paths = [reference_data / "an4/audio/cen7-mdcs-b.flac", reference_data / "ldc93s1/LDC93S1.wav"]
    numbers, sentence = (read_audio(str(path), 16000) for path in paths)
    write_wav(str(tmp_path / "talk.wav"), np.concatenate([numbers, np.zeros(48000), sentence]), 16000)
    run("label", *real_whisper, "--language", "en", tmp_path / "talk.wav", tmp_path / "out")
    with open(tmp_path / "out/labelled.csv") as file:
        first, second = (row["transcript"] for row in csv.DictReader(file))
    assert (
        first == "four one two four two two three five seven eight"
        and second.startswith("she had")
        and "greasy" in second
    )
