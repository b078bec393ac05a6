import json
import shutil

import pytest
import soundfile

from tests.corpus.sounds import recoded
from tests.tones import RATE, manifest, record, say

SPEECH = 1.0, "ab cab", 2.0, "cc", 1.0


@pytest.fixture
def transcribe(run, exports):
    def transcribe(source, *flags, status=0):
        return run("transcribe", "--model", exports["onnx"], "--beam_width", 16, "--src", source, *flags, status=status)

    return transcribe


def heard(path):
    return " ".join(entry["transcript"] for entry in json.loads(path.read_text()))


def written(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.tlog"))


def test_a_checkpoint_names_its_device_first_and_writes_a_tlog_with_no_scorer(run, checkpoint, tmp_path):
    output = run("transcribe", "--checkpoint_dir", checkpoint, "--src", record(tmp_path / "a.wav", *SPEECH))
    assert output.startswith("I Device: ")
    first, second = json.loads((tmp_path / "a.tlog").read_text())
    assert first == {"start": pytest.approx(820, abs=50), "end": pytest.approx(2300, abs=50), "transcript": "ab cab"}
    assert isinstance(second["start"], int) and second["transcript"] == "cc"


def test_every_format(transcribe, tmp_path):
    transcribe(record(tmp_path / "a.wav", *SPEECH, rate=22050), "--output_format", "TXT,.json,srt,vtt")
    assert (tmp_path / "a.txt").read_text() == "ab cab\ncc\n"
    first, second = json.loads((tmp_path / "a.json").read_text())
    assert [word["text"] for word in first["words"]] == ["ab", "cab"]
    assert second["words"][0]["start"] == pytest.approx(4.25, abs=0.1) and 0.5 < second["confidence"] <= 1
    assert (tmp_path / "a.srt").read_text().split("\n")[2::4] == ["ab cab", "cc"]
    assert (tmp_path / "a.vtt").read_text().split("\n")[::3] == ["WEBVTT", "ab cab", "cc"]
    assert not written(tmp_path)


@pytest.mark.parametrize("name, start", [("out.SRT", "1\n00:"), ("new/out.txt", "ab\n"), ("out", "[\n  {")])
def test_the_extension_of_dst_picks_the_format(transcribe, tmp_path, name, start):
    transcribe(record(tmp_path / "a.wav", 0.5, "ab"), "--dst", tmp_path / name)
    assert (tmp_path / name).read_text().startswith(start)


def test_a_tlog_may_be_named_json_as_in_deepspeech(transcribe, tmp_path):
    transcribe(record(tmp_path / "a.wav", 0.5, "ab"), "--dst", tmp_path / "a.json", "--output_format", "tlog")
    assert heard(tmp_path / "a.json") == "ab"


def test_audio_is_converted_to_the_rate_of_the_model(run, checkpoint, tmp_path):
    flags = "--audio_sample_rate", 32000, "--feature_mel_limit", 8000  # the same features, from twice the samples
    output = run("transcribe", "--checkpoint_dir", checkpoint, "--src", record(tmp_path / "a.wav", *SPEECH), *flags)
    assert "32000 Hz audio" in output and heard(tmp_path / "a.tlog") == "ab cab cc"
    assert json.loads((tmp_path / "a.tlog").read_text())[0]["end"] == pytest.approx(2300, abs=50)


def test_recursion_reaches_every_depth(transcribe, tmp_path):
    for name, text in {"a.wav": "a", "x/b.WAV": "b", "x/y/z/c.wav": "c", "x/._b.wav": "a"}.items():
        record(tmp_path / "in" / name, 0.3, text)
    transcribe(tmp_path / "in", "--output_dir", tmp_path / "flat")
    transcribe(tmp_path / "in", "--output_dir", tmp_path / "deep", "--recursive")
    assert written(tmp_path) == ["deep/a.tlog", "deep/x/b.tlog", "deep/x/y/z/c.tlog", "flat/a.tlog"]
    assert [heard(tmp_path / name) for name in written(tmp_path)] == list("abca")


@pytest.mark.parametrize("source", ["a.wav", "."])
def test_nothing_is_replaced_without_force(transcribe, tmp_path, source):
    record(tmp_path / "a.wav", 0.3, "ab")
    (tmp_path / "a.tlog").write_text("mine")
    assert "--force" in transcribe(tmp_path / source, "--output_format", "tlog,txt")
    assert ((tmp_path / "a.tlog").read_text(), (tmp_path / "a.txt").read_text()) == ("mine", "ab\n")
    transcribe(tmp_path / source, "--force")
    assert heard(tmp_path / "a.tlog") == "ab"


def test_a_folder_goes_on_past_a_broken_file_a_silent_one_and_a_twin(transcribe, tmp_path):
    record(tmp_path / "a.wav", 0.3, "a")
    soundfile.write(str(tmp_path / "a.flac"), say(0.3, "b"), RATE)
    (tmp_path / "b.wav").write_text("not audio")
    record(tmp_path / "c.wav", 2.0)
    soundfile.write(str(tmp_path / "d.flac"), say(0.3, "c"), RATE)
    output = transcribe(tmp_path, status=1)
    assert {name: heard(tmp_path / name) for name in written(tmp_path)} == {"a.tlog": "a", "c.tlog": "", "d.tlog": "c"}
    assert "b.wav: undecodable" in output and "a.flac (for a.wav)" in output and "No words" in output


def test_a_folder_of_phone_recordings(transcribe, tmp_path):
    for name, text in ("a.M4A", "ab"), ("b.webm", "c"):
        recoded(tmp_path / name, say(0.3, text, 0.3))
    transcribe(tmp_path)
    assert {name: heard(tmp_path / name) for name in written(tmp_path)} == {"a.tlog": "ab", "b.tlog": "c"}


def test_audio_is_told_by_its_content_even_if_it_is_named_raw(transcribe, tmp_path):
    transcribe(record(tmp_path / "a.raw", 0.3, "ab"))
    assert heard(tmp_path / "a.tlog") == "ab"
    (tmp_path / "b.raw").write_bytes((tmp_path / "a.raw").read_bytes()[44:])
    assert "b.raw: undecodable" in transcribe(tmp_path / "b.raw", status=1)


def test_a_transcript_never_replaces_the_model_or_the_scorer(run, exports, scorer, tmp_path):
    model = shutil.copy(exports["onnx"], tmp_path)
    flags = "--model", model, "--scorer_path", scorer, "--src", record(tmp_path / "a.wav", "a"), "--force"
    flags += "--output_format", "tlog"
    for path in model, scorer:
        assert "replace an input" in run("transcribe", *flags, "--dst", path, status=1)


def test_a_recording_that_fails_part_way_leaves_no_output(transcribe, tmp_path):
    samples = say(*[1.0, "ab"] * 60)
    samples[-10] = 3000
    soundfile.write(str(tmp_path / "a.wav"), samples, RATE, "FLOAT")
    transcribe(tmp_path / "a.wav", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


def test_a_catalog(transcribe, tmp_path):
    record(tmp_path / "audio/caf\u00e9.wav", 0.3, "ab")
    entries = [
        {"audio": "audio\\cafe\u0301.wav", "tlog": "out\\a.tlog", "script": "ignored"},
        {"Audio": str(record(tmp_path / "b.wav", 0.3, "c")), "TLOG": "b.tlog"},
    ]
    catalog = tmp_path / "all.catalog"
    catalog.write_text(json.dumps(entries), "utf-8-sig")
    transcribe(catalog)
    assert (heard(tmp_path / "out/a.tlog"), heard(tmp_path / "b.tlog")) == ("ab", "c")
    shutil.rmtree(tmp_path / "out")
    assert "--resume" in transcribe(catalog, status=1) and written(tmp_path) == ["b.tlog"]
    assert transcribe(catalog, "--resume").count("I Transcribed") == 1 and heard(tmp_path / "out/a.tlog") == "ab"


@pytest.mark.parametrize(
    "text, complaint",
    [
        ('[\n{"audio": "a.wav", "tlog": "a.tlog"}\n{}]', "all.catalog:3:1 is not JSON"),
        ('[{"audio": "x\\a.wav"}]', "doubled"),
        ("[]", "lists no audio"),
        ('[{"audio": "\\ud800.wav"}]', "no file name"),
        ("[" * 100000, "all.catalog"),
        ('["a.wav"]', "entry 1 is not an object"),
        ('[{"audio": "a.wav"}]', 'entry 1 has no "tlog"'),
        ('[{"audio": 3, "tlog": "a.tlog"}]', "not a path"),
        ('[{"audio": "a.wav", "tlog": "a.tlog"}, {"audio": "b.wav", "tlog": "b.tlog"}]', "entry 2)"),
        ('[{"audio": "a.wav", "tlog": "a.tlog"}, {"audio": "a.wav", "tlog": "./a.tlog"}]', "also the output"),
        ('[{"audio": "a.wav", "tlog": "a.wav"}]', "replace an input"),
    ],
    ids=range(11),
)
def test_a_bad_catalog_is_refused_before_the_model_is_loaded(transcribe, tmp_path, text, complaint):
    record(tmp_path / "a.wav", "a")
    (tmp_path / "all.catalog").write_text(text)
    output = transcribe(tmp_path / "all.catalog", "--force", status=1)
    assert complaint in output and "Device" not in output


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["missing.wav"], "There is no file or folder missing.wav"),
        (["."], "add --recursive"),
        (["in", "--dst", "a.tlog"], "Use --output_dir"),
        (["in/a.wav", "--dst", "in"], "cannot be written"),
        (["in/a.wav", "--dst", "in/a.wav", "--force", "--output_format", "txt"], "replace an input"),
        (["in/a.wav", "--dst", "a.docx"], "none of .tlog"),
        (["in/a.wav", "--tier", "Ann"], "for filling an .eaf"),
        (["in/a.wav", "--output_format", "doc"], "choose from tlog"),
        (["in/a.wav", "--dst", "a.txt", "--output_format", "srt,vtt"], "--dst ends in .txt"),
        (["/dev/null", "--dst", "a.txt"], "a pipe or a device"),
        (["set.csv"], "--test_output_file"),
        (["in/a.wav", "--vad_aggressiveness", "4"], "at most 3"),
        (["in/a.wav", "--checkpoint_dir", "other"], "two models"),
        (["in/a.wav", "--require_gpu"], "runs on the CPU"),
        (["in/a.wav", "--dst", "a.srt", "--decoder", "ds_ctcdecoder"], "word times"),
    ],
)
def test_mistakes_are_named(transcribe, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "in/a.wav", "a")
    (tmp_path / "set.csv").write_text("wav_filename,transcript\nin/a.wav,a\n")
    assert complaint in transcribe(*arguments, status=1)


def test_each_flag_works_or_says_that_it_does_not(transcribe, tmp_path):
    flags = {"outlier_duration_ms": 5000, "outlier_batch_size": 2, "recursive": True, "epochs": 3}
    working = "--vad_aggressiveness", 0, "--batch_size", 1, "--dst", tmp_path / "a.txt"
    output = transcribe(record(tmp_path / "a.wav", "a", 0.8, "b"), *working, *(f"--{k}={v}" for k, v in flags.items()))
    assert {line.split()[1][2:] for line in output.splitlines() if "no effect" in line} == set(flags)
    assert (tmp_path / "a.txt").read_text() == "ab\n"


def test_the_stock_decoder_writes_a_tlog_too(transcribe, tmp_path):
    pytest.importorskip("ds_ctcdecoder")
    transcribe(record(tmp_path / "a.wav", *SPEECH), "--decoder", "ds_ctcdecoder")
    assert heard(tmp_path / "a.tlog") == "ab cab cc"


def test_one_shot_infer_prints_the_text_last_after_training(run, checkpoint, tmp_path):
    clips = manifest(tmp_path, [("ab", 0.1, "ab")])
    places = "--load_checkpoint_dir", checkpoint, "--save_checkpoint_dir", tmp_path / "run"
    training = "--train_files", clips, "--test_files", clips, "--epochs", 1, "--learning_rate", 1e-9
    refusal = run("train", *places, *training, "--one_shot_infer", clips, status=1)
    assert "--one_shot_infer" in refusal and not (tmp_path / "run").exists()
    output = run("train", *places, *training, "--one_shot_infer", record(tmp_path / "a.wav", 0.1, "cab ba"))
    assert "FINISHED" in output and "Test on" in output and output.endswith("\ncab ba\n")


def test_one_shot_infer_takes_an_export_and_long_audio(run, exports, tmp_path):
    audio = record(tmp_path / "a.wav", "ab", 61.0, "c")
    assert run("train", "--checkpoint_dir", exports["pb"], "--one_shot_infer", audio).endswith("\nab c\n")


def test_a_folder_is_searched_for_every_format_that_can_be_read(transcribe, tmp_path):
    for form in "AU", "CAF", "NIST", "W64":
        soundfile.write(str(tmp_path / f"{form}.{form.lower()}"), say(0.3, "ab"), RATE, format=form)
    transcribe(tmp_path)
    assert [heard(tmp_path / name) for name in written(tmp_path)] == ["ab"] * 4


def test_a_recording_that_is_cut_short_is_named_once_and_heard(transcribe, run, checkpoint, tmp_path):
    audio = record(tmp_path / "a.wav", *SPEECH)
    audio.write_bytes(audio.read_bytes()[: 6 * RATE])
    one_shot = run("train", "--checkpoint_dir", checkpoint, "--one_shot_infer", audio)
    for output in transcribe(audio), one_shot:
        assert output.count(f"W {audio}: truncated: its header promises") == 1
    assert heard(tmp_path / "a.tlog") == one_shot.splitlines()[-1] == "ab cab"
