"""`build`, on a language of tones with a network too small to learn it."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import filelock
import pytest

from deepspeech_training import api
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.export import package
from deepspeech_training.export.wheel import unpack_data
from deepspeech_training.flags.building import BUILDING, build_from_flags, default_recipe
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import TRAINING
from deepspeech_training.io.storage import digest, file_digest
from deepspeech_training.jobs.building import checks, job
from deepspeech_training.jobs.building.texts import HeldOutSentences, without_held_out
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.spelling import ScorerSpelling
from deepspeech_training.text.letters import remember_letters
from tests.trainer import command, digests, saved, write_tone_corpus

pytestmark = pytest.mark.slow


TINY = {"recipe": "small-data", "epochs": 1, "n_hidden": 8, "beam_width": 4, "n_trials": 3, "show_progressbar": False}
TINY["vocabulary"] = "open"  # which such a network gives tuning no reason to choose
TINY["dev_augment"] = "volume[dbfs=-40]"
GREEK = Alphabet(tuple(" αβγδε"))
SCORER_STAGES = ["the scorer's weights", "the test with scorer", "the test with closed scorer"]
SCORER_STAGES.append("the test with scorer in conditions")


def build(data, output, *flags, status=0):
    tiny = (f"--{name}={value}" for name, value in TINY.items())
    return command("build", data, output, *tiny, "--log_level=1", *flags, status=status)


def stages_run(printed):
    """Other than the training, which always looks whether any of it is left."""
    return [stage for stage in re.findall(r"^I Next: (.*)\.$", printed, re.MULTILINE) if stage != "the training"]


def write_corpus(folder, seed=0):
    """As `import folder` names its files. The last test sentence is in the text, and in no training clip."""
    folder.mkdir()
    for name, count in ("train", 12), ("dev", 2), ("test", 3):
        write_tone_corpus(folder, f"my-{name}", count, seed + count, letters="αβγδε")
    test = folder / "my-test.csv"
    test.write_text(test.read_text("utf-8").rpartition(",")[0] + ",αβα\n", "utf-8")
    (folder / "text.txt").write_text("Γδγ εδε.\nΑβα!\n", "utf-8")
    return folder


@pytest.fixture
def data(tmp_path):
    return write_corpus(tmp_path / "data")


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    data, output = write_corpus(folder / "my data"), folder / "it's, $HOME"
    before = digests(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        printed = build(data, output)
    assert digests(data) == before
    shutil.copytree(output, folder / "as built")
    return data, output, printed


@pytest.fixture
def built(first_build):
    """The same, with the output folder as the first build left it."""
    _, output, _ = first_build
    shutil.rmtree(output)
    shutil.copytree(output.with_name("as built"), output)
    return first_build


def test_a_folder_becomes_a_model_a_tuned_scorer_and_its_reports(built):
    _, output, printed = built
    assert read_alphabet(str(output / "alphabet.txt")) == GREEK
    assert {path.suffix for path in (output / "model").glob("output_graph.*")} == {".pbmm", ".tflite", ".onnx"}
    rows = re.findall(r"^  \w.*? +([\d.]+%) +([\d.]+%) +([\d.]+%)? +test-(.*)\.html$", printed, re.MULTILINE)
    assert [row[3] for row in rows] == [
        "without-scorer",
        "with-scorer",
        "with-closed-scorer",
        "with-scorer-in-conditions",
    ]
    for _, cer, unknown, decoding in rows:
        clips = json.loads((output / f"test-{decoding}.json").read_text("utf-8"))
        errors, length = (sum(clip[key] for clip in clips) for key in ("char_distance", "char_length"))
        assert cer == f"{errors / length:.1%}"
        assert ("condition" in clips[0]) == decoding.endswith("conditions")
        if decoding != "without-scorer":
            assert unknown == f"{sum(len(clip['unknown_words']) for clip in clips) / 3:.1%}"
    assert parse_flags(["--flagfile", str(output / "checkpoints/flags.txt")], TRAINING.table).n_hidden == 8


def test_the_scorer_has_the_text_but_not_the_test_sentence_in_it(built):
    scorer = read_scorer(str(built[1] / "lm.scorer"))
    assert scorer.is_open
    assert [scorer.knows(word, GREEK) for word in ("γδγ", "εδε", "αβα")] == [True, True, False]


def test_the_printed_commands_work_whatever_the_paths(built, tmp_path):
    data, output, printed = built
    lines = [shlex.split(line) for line in printed.splitlines() if line.startswith("  deepspeech")]
    serving, ours, *stock, offer = lines
    assert serving[1:] == ["serve", *ours[2:-4]] and offer[-2] == "--encoder"
    command(*ours[1:-4], "--src", data / "my-test0.wav", "--dst", tmp_path / "text.txt")
    assert (tmp_path / "text.txt").exists()
    assert [words[2] for words in stock] == [f"{output}/model/output_graph.{kind}" for kind in ("pbmm", "tflite")]


def test_a_second_call_redoes_nothing_and_python_gets_the_same_figures(built):
    data, output, printed = built
    again = build(data, output)
    assert stages_run(again) == [] and "nothing left to train" in again
    assert again.partition("Results on")[2] == printed.partition("Results on")[2]
    result = api.build(data, output, **TINY)
    assert (result.state.epoch, result.scorer) == (1, str(output / "lm.scorer"))
    assert [f"{row.cer:.1%}" in again and Path(row.report).exists() for row in result.figures] == [True] * 4


def test_only_what_is_missing_or_stale_is_done_again(built, tmp_path):
    data, output, _ = built
    (output / "test-without-scorer.json").unlink()
    assert stages_run(build(data, output)) == ["the test without scorer"]
    (tmp_path / "more.txt").write_text("εεε\n", "utf-8")
    (output / "lm.scorer").write_bytes(b"mine")
    assert stages_run(build(data, output, "--text", tmp_path / "more.txt")) == ["the scorer", *SCORER_STAGES]
    assert read_scorer(str(output / "lm.scorer")).knows("εεε", GREEK)
    assert (output / "lm.scorer.old").read_bytes() == b"mine"


def test_the_scorer_is_tuned_in_mixed_conditions_and_again_if_they_change(built):
    data, output, printed = built
    assert re.search(r"Tuning on the clips as recorded, and again with .*--dev_augment 'volume\[dbfs=-40\]'", printed)
    assert stages_run(build(data, output, "--dev_augment=volume[dbfs=-9]"))[0] == "the scorer's weights"


def test_a_report_has_the_cautions_of_stages_that_an_earlier_call_finished(built, tmp_path):
    data, output, _ = built
    (tmp_path / "more.txt").write_text("εεε qqq\n", "utf-8")
    build(data, output, "--text", tmp_path / "more.txt")
    (output / "test-with-scorer.html").unlink()
    assert stages_run(build(data, output, "--text", tmp_path / "more.txt", "--log_level=3")) == []
    page = (output / "test-with-scorer.html").read_text("utf-8")
    assert "words that cannot be spelt" in page and html.escape(f"Model: {output}/checkpoints/best_dev-") in page


def test_clips_that_were_trained_on_are_no_test(built, tmp_path):
    data, output, printed = built
    copy = shutil.copytree(data, tmp_path / "copy") / "my-train.csv"
    assert "It is not known whether these voices were trained on: the set names no speakers." in printed
    assert len(read_clips([str(output / "sets/trained-on.csv")])) == 12
    refusal = build(data, output, "--test_files", copy, status=1)
    assert "Left out of test, since the model has been trained on that speech: 12 clips" in refusal
    assert "Give --test_files other speech" in refusal


def test_changed_clips_get_a_round_of_their_own_which_outlasts_an_interruption(built, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    data, output, _ = built
    mended = shutil.copytree(data, tmp_path / "mended")
    header, first, *rest = (mended / "my-train.csv").read_text("utf-8").splitlines()
    (mended / "my-train.csv").write_text("\n".join([header, first + "α", *rest]), "utf-8")
    before = saved(output / "checkpoints").state
    assert "add --data_changed" in build(mended, output, status=1)
    with monkeypatch.context() as patch:
        patch.setattr(job, "run_job", interrupt)
        build(mended, output, "--data_changed", status=130)
    assert "Finished training epoch 0" in build(mended, output, "--export_format=onnx")
    best = saved(output / "checkpoints", "best").state
    assert (best.run_id, best.first_epoch, best.epoch) == (before.run_id, 1, 2) and best.step > before.step
    assert "nothing left to train" in build(mended, output, "--data_changed", "--export_format=onnx")


def test_a_folder_with_a_version_1_record_keeps_its_scorer_and_its_figures(built):
    data, output, printed = built
    path, scorer = output / "work/finished.json", (output / "lm.scorer").read_bytes()
    stages = json.loads(path.read_text())["stages"]
    for name, stage in stages.items():
        del stage["cautions"]
        if name.startswith("the test"):
            stage.update(inputs="of fewer facts", values=[[row[0], *row[2:5], 0] for row in stage["values"]])
    stages["the scorer's weights"]["inputs"] = digest(*tuning_inputs(data, output))
    path.write_text(json.dumps({"version": 1, "stages": stages}))
    again = build(data, output)
    assert all(stage.startswith("the test") for stage in stages_run(again))
    assert again.partition("Results on")[2] == printed.partition("Results on")[2]
    assert (output / "lm.scorer").read_bytes() == scorer


def tuning_inputs(data, output):
    """As version 1 of the record has them."""
    checkpoint = saved(output / "checkpoints", "auto")
    dev = digest(checks.contents(read_clips([str(data / "my-dev.csv")], labelled=True)))
    decoder = DecoderSettings(beam_width=4, scorer_path=str(output / "work/tuned.scorer"), vocabulary="open")
    weights = digest(checkpoint.state.run_id, checkpoint.entry.name)
    return weights, dev, file_digest(str(output / "work/untuned.scorer")), decoder, TuningSettings(trials=3)


def test_a_closed_scorer_has_one_report(built):
    data, output, _ = built
    assert build(data, output, "--noopen_vocabulary", "--nocorpus_text", "--vocabulary=auto").count("Test on") == 2
    scorer = read_scorer(str(output / "lm.scorer"))
    assert not scorer.is_open and not scorer.knows("γδγ", GREEK)
    assert not list(output.glob("test-with-closed*"))


def test_an_interrupted_build_of_one_manifest_goes_on(data, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    for name in ("dev", "test"):
        (data / f"my-{name}.csv").unlink()
    flags = data, tmp_path / "out", "--export_format", "onnx"
    with monkeypatch.context() as patch:
        patch.setattr(job, "tune_scorer", interrupt)
        assert "Finished training epoch" in build(*flags, status=130)
    assert not (tmp_path / "out/lm.scorer").exists()
    printed = build(*flags)
    assert "Finished training epoch" not in printed
    assert stages_run(printed) == [SCORER_STAGES[0], "the test without scorer", *SCORER_STAGES[1:], "the export"]
    assert f"Results on {tmp_path}/out/sets/test.csv" in printed


def test_fine_tuning_keeps_an_alphabet_that_spells_the_transcripts(built, tmp_path):
    (tmp_path / "few").mkdir()
    write_tone_corpus(tmp_path / "few", "clips", 10, seed=9, letters="αβγδ")
    flags = {**TINY, "recipe": None, "load_checkpoint_dir": built[1] / "checkpoints", "export_format": "onnx"}
    result = api.build(tmp_path / "few", tmp_path / "out", **flags)
    assert result.state.source.startswith(str(built[1])) and result.state.learning_rate == 0.002
    assert read_alphabet(f"{result.checkpoints}/alphabet.txt") == GREEK


@pytest.mark.parametrize("flag, is_for_clients", [("--bytes_output_mode", True), ("--units=characters", False)])
def test_a_language_without_spaces(data, tmp_path, flag, is_for_clients):
    printed = build(data, tmp_path / "out", flag, "--export_format=tflite")
    scorer = read_scorer(str(tmp_path / "out/lm.scorer"))
    assert scorer.bytes_mode and scorer.is_open and "Every character is in the scorer's vocabulary" in printed
    assert (" --scorer " in printed) == ("as stock clients use it" in printed) == is_for_clients
    described = command("inspect", tmp_path / "out")
    assert f"fits {tmp_path}/out/model/output_graph.tflite" in described
    assert ("the built-in decoder only" not in described) == is_for_clients


def test_sentences_without_spaces_get_a_warning_and_commands_do_not(caplog):
    checks._warn_if_written_without_spaces(["backwards", "stop"] * 5)
    assert not caplog.text
    checks._warn_if_written_without_spaces(["今天的天气真是非常好", "我们明天早上去图书馆", "好"])
    assert "--bytes_output_mode" in caplog.text


def test_so_do_sentences_with_spaces_only_between_phrases(caplog):
    checks._warn_if_written_without_spaces(["gerçekleştirebileceklerimizi bu akşam konuşalım", "çok güzel oldu bence"])
    assert not caplog.text
    checks._warn_if_written_without_spaces(["วันนี้อากาศดีมากเลยนะครับ เราไปเดินเล่นที่สวนกันไหม", "ขอบคุณ ครับ"])
    assert "--bytes_output_mode" in caplog.text


def test_two_corpora_are_not_mixed_up(built, tmp_path):
    data, output, _ = built
    other = shutil.copytree(data, tmp_path / "other")
    shutil.copy(data / "my-train1.wav", other / "my-train0.wav")  # the same names and transcripts
    before = digests(output / "checkpoints")
    assert "holds a run on other training clips" in build(other, output, status=1)
    assert "--data_changed" in build(data, output, "--limit_train", 5, status=1)
    (output / "work/finished.json").unlink()
    assert "--data_changed" in build(other, output, status=1)
    assert digests(output / "checkpoints") == before
    assert "Finished training epoch 1" in build(other, output, "--data_changed", "--epochs", 2, "--export_format=onnx")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--epoch 3", "Did you mean --epochs"),
        ("--export_format onxx", "choose from pb"),
        ("--order 9", "--order is 9"),
        ("--checkpoint_dir run", "give it as --load_checkpoint_dir"),
        ("--load_checkpoint_dir nowhere", "There is no checkpoint at nowhere"),
        ("--recipe fine-tune", "There is no checkpoint to fine-tune"),
        ("--dev_augment overlay[source=noise.csv]", "cannot use its source"),
        ("--augment overlay[source=noise.csv]", "cannot use its source"),
        ("--text books.txt", "Cannot read --text books.txt"),
        ("--text latin.txt", "latin.txt is not UTF-8 text"),
        ("--text data/my-dev.csv", "is a dev or test set"),
        ("--test_files latin.txt", "latin.txt:1 is not UTF-8 text"),
        ("--export_dir latin.txt", "Cannot write to --export_dir"),
        ("--feature_cache data/cache", "which is only read. Name another --feature_cache"),
        ("--alphabet_config_path english.txt", "outside the alphabet"),
    ],
)
def test_a_mistake_is_found_before_any_stage(data, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("latin.txt").write_bytes("café au lait".encode("latin-1"))
    Path("english.txt").write_text(Alphabet.english().to_text())
    printed = build(data, "out", *flags.split(), status=1)
    assert message in printed and "Next:" not in printed


def test_an_output_that_cannot_be_used(data, tmp_path):
    (tmp_path / "link").symlink_to(data)
    (tmp_path / "file").touch()
    before = digests(data)
    assert "only read. Name another OUTPUT" in build(data, tmp_path / "link/new", status=1)
    assert digests(data) == before and not (data / "new").exists()
    assert f"Cannot write to {tmp_path}/file" in build(data, tmp_path / "file", status=1)
    assert "takes DATA OUTPUT before any flags" in command("build", data, "--epochs", 1, status=1)
    (tmp_path / "busy/work").mkdir(parents=True)
    with filelock.FileLock(str(tmp_path / "busy/work/.lock")):
        assert "Another build is writing" in build(data, tmp_path / "busy", status=1)


def test_the_defaults(data, tmp_path):
    (data / "alphabet.txt").write_text(" \nω\n", "utf-8")
    flags = parse_flags([], BUILDING.table)
    assert default_recipe(flags) == "new-language"
    assert default_recipe(parse_flags(["--load_checkpoint_dir=other"], BUILDING.table)) == "fine-tune"
    settings = build_from_flags(str(data), str(tmp_path / "out"), flags)
    assert settings.model.request.alphabet.labels == (" ", "ω")
    assert settings.scorer.text == (str(data / "my-train.csv"), str(data / "text.txt"))
    assert settings.scorer.dev_files == (str(data / "my-dev.csv"),)
    assert [test.decoder.beam_width for test in settings.tests.values()] == [1024, 1024, 500, 1024]
    assert "--open_vocabulary" in command("build", "--help")


@pytest.mark.parametrize(
    "line, is_held_out",
    [
        ("Yes!", True),
        ("Yes, it is.", False),
        ("She said: “The cat sat on the mat,” and left.", True),
        ("The cat sat on the hat.", False),
        ("", False),
    ],
)
def test_a_long_sentence_is_found_inside_a_line_and_a_short_one_only_alone(line, is_held_out):
    settings = ScorerSettings("unused", text=("unused",))
    held_out = HeldOutSentences(["yes", "the cat sat on the mat", ""], Alphabet.english(), settings)
    assert bool(held_out.places_in([line])) == is_held_out


def test_the_scorer_follows_the_letters_of_the_corpus(data, tmp_path):
    remember_letters(str(data), ":")
    settings = build_from_flags(str(data), str(tmp_path / "output"), parse_flags([], BUILDING.table)).scorer
    spelling = ScorerSpelling(settings, Alphabet(tuple(" an:,")))
    assert settings.letters == ":" and spelling.parts("Na:na, an.") == ["na:na an"]


def test_a_clip_of_a_book_is_found_as_it_is_said_and_across_sentences(data, tmp_path):
    book, table = tmp_path / "book.txt", tmp_path / "table.csv"
    book.write_text("It was late. The cat sat on\n2 mats. Dr. Who left. Nobody\nsaw it go.\n")
    table.write_text("Dr.,doctor\n")
    flags = parse_flags(["--language", "en", "--replace", str(table), "--text_layout", "prose"], BUILDING.table)
    settings = build_from_flags(str(data), str(tmp_path / "output"), flags).scorer
    held_out = HeldOutSentences(["the cat sat on two mats doctor who left"], Alphabet.english(), settings)
    (copy,) = without_held_out(str(book), held_out, str(tmp_path / "copies"))
    assert list(held_out.reader.written(copy)) == ["It was late.", "Nobody saw it go."]


@pytest.mark.parametrize(
    "alphabet, characters, sentence, line",
    [
        (Alphabet(tuple("今天气很好")), True, "今天天气很好", "今天，天气很好。"),
        (Alphabet.utf8_bytes(), True, "今天天气很好", "“今天，天气很好。”"),
        (Alphabet.utf8_bytes(), False, "bạn có khỏe không", "Bạn có khỏe không?"),
    ],
)
def test_a_sentence_is_found_whatever_marks_the_scorer_would_keep(alphabet, characters, sentence, line):
    held_out = HeldOutSentences([sentence], alphabet, ScorerSettings("unused", ("unused",), characters=characters))
    assert held_out.places_in([line]) and not held_out.places_in([line[2:]])


def test_a_package_can_be_added_to_a_finished_build_and_holds_the_tuned_scorer(built, tmp_path, monkeypatch):
    monkeypatch.setattr(package, "try_package", lambda *_: 0.0)  # which compiles, and has tests of its own
    data, output, printed = built
    assert "--export_format package" in printed
    again = build(data, output, "--export_format", "package", "--export_model_name", "Greek Tones")
    path = output / "model/greek_tones-0.0.1-py3-none-any.whl"
    assert stages_run(again) == ["the export"] and f"\n  pip install {shlex.quote(str(path))}\n" in again
    contents, _, scorer = unpack_data(str(path), str(tmp_path))
    assert contents.decoding == {"vocabulary": "open", "beam_width": 4}
    assert Path(scorer).read_bytes() == (output / "lm.scorer").read_bytes()
