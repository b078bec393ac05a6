"""`label`, with the model of `tones` or with a teacher that says what it is told to. Neither needs PyTorch."""

import csv
import importlib.util
import shutil
import sys
import tracemalloc

import filelock
import numpy as np
import pytest
import soundfile

from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.labelling import job
from deepspeech_training.teachers.labeller import Hypothesis, Labeller
from tests import tones

SENTENCE = "Good morning to all."
SPEECH = "abcabcabca"  # two seconds of it


class ScriptedTeacher(Labeller):
    """It gives its hypotheses in turn, and then SENTENCE. An exception among them is raised."""

    name = identity = "scripted"
    min_confidence = 0.4

    def __init__(self):
        self.script, self.heard = [], 0

    def transcribe(self, clips):
        hypotheses = [self.script.pop(0) if self.script else Hypothesis(SENTENCE, 0.9) for _ in clips]
        for hypothesis in hypotheses:
            if isinstance(hypothesis, BaseException):
                raise hypothesis
        self.heard += len(clips)
        return hypotheses


@pytest.fixture
def teacher(monkeypatch):
    scripted = ScriptedTeacher()
    monkeypatch.setattr(job, "_open_labeller", lambda settings: scripted)
    return scripted


@pytest.fixture
def label(run, teacher, tmp_path):
    def label(*flags, source="in", status=0):
        paths = (tmp_path / source, tmp_path / "out")
        return run("label", "--teacher", "a/b", "--language", "en", *flags, *paths, status=status)

    return label


def record(tmp_path, clips, name="in/talk.wav", speech=SPEECH):
    return tones.record(tmp_path / name, *[part for _ in range(clips) for part in (speech, 2.0)])


def rows(tmp_path):
    with open(tmp_path / "out/labelled.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def transcripts(tmp_path):
    return [row["transcript"] for row in rows(tmp_path)]


def skipped(tmp_path):
    return (tmp_path / "out/labelled-skipped.log").read_text("utf-8").splitlines()


def save(tmp_path, table, encoding="utf-8", **dialect):
    with open(tmp_path / "out/labelled.csv", "w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), **dialect)
        writer.writeheader()
        writer.writerows(table)


def test_an_own_model_labels_a_folder(run, exports, checkpoint, scorer, tmp_path):
    source = tones.record(tmp_path / "in/anna/talk.wav", 1.0, "ab cab", 3.0, "abc ab ", 0.5, "cab", 1.0, rate=44100)
    tones.record(tmp_path / "in/ben/memo.wav", "cab ab")
    flags = ["--scorer_path", scorer, "--beam_width", 16, tmp_path / "in", tmp_path / "out"]
    run("label", "--model", exports["onnx"], *flags)
    table = rows(tmp_path)
    assert [(row["transcript"], row["speaker"]) for row in table] == [
        ("ab cab", "anna"),
        ("abc ab cab", "anna"),
        ("cab ab", "ben"),
    ]
    assert table[0]["labelled_by"].startswith("model:") and table[0]["labelled_by"].endswith("/output_graph.onnx")
    assert table[0]["recording"] == str(source) and all(0 < float(row["confidence"]) < 1 for row in table)
    np.testing.assert_allclose([float(table[1]["start"]), float(table[1]["end"])], [5.02, 7.8], atol=0.06)
    clip = soundfile.info(str(tmp_path / "out" / table[1]["wav_filename"]))
    assert (clip.samplerate, clip.frames * 2 + 44) == (16000, int(table[1]["wav_filesize"]))
    assert read_manifest(str(tmp_path / "out/labelled.csv"))[0].model_labelled.all()

    assert "To label" not in run("label", "--model", exports["onnx"], *flags)
    assert "To label: 3 clips" in run("label", "--model", exports["onnx"], "--lm_alpha", 0.5, *flags)
    assert "Without --scorer_path" in run("label", "--model", checkpoint, *flags[2:])


def test_an_own_model_is_less_sure_of_what_its_scorer_does_not_know(run, exports, scorer, tmp_path):
    tones.record(tmp_path / "talk.wav", "cab ab", 3.0, "bb cca")
    flags = ["--scorer_path", scorer, "--beam_width", 16, tmp_path / "talk.wav", tmp_path / "out"]
    run("label", "--model", exports["onnx"], "--keep_fraction", 0.5, *flags)
    assert transcripts(tmp_path) == ["cab ab"] and "outside --keep_fraction" in skipped(tmp_path)[0]


@pytest.mark.parametrize(
    "hypothesis, reason",
    [
        (Hypothesis("Thanks for watching!", 0.9, no_speech=0.8), "no speech"),
        (Hypothesis("...", 0.9), "no speech"),
        (Hypothesis(SENTENCE, 0.9, is_unfinished=True), "loop"),
        (Hypothesis("and so on " * 5, 0.9), "loop"),
        (Hypothesis(SENTENCE, 0.9, right_language=0.02, likeliest_language="de"), "another language"),
        (Hypothesis(SENTENCE, 0.3), "low confidence"),
        (Hypothesis("Oh.", 0.9), "odd pace"),
        (Hypothesis("The quick brown fox jumps over the lazy dog, and runs away.", 0.9), "odd pace"),
        (Hypothesis("Good (laughs) morning", 0.9), "rejected transcript"),
        (Hypothesis("Good \ufffd morning", 0.9), "rejected transcript"),
        (Hypothesis("Good morning, Louis XIV", 0.9), "rejected transcript"),
        (Hypothesis("=good + morning", 0.9), "rejected transcript"),
        (Hypothesis("Good утро to all", 0.9), "another script"),
    ],
)
def test_an_invention_is_dropped_and_listed(label, teacher, tmp_path, hypothesis, reason):
    source = record(tmp_path, 12)
    teacher.script = [Hypothesis(SENTENCE, 0.9), hypothesis]
    assert f"Dropped, {reason}: 1 clip, 0:00:02" in label()
    assert transcripts(tmp_path) == ["good morning to all"] * 11
    (line,) = skipped(tmp_path)
    assert line.startswith(f"{source} 0:00:04-0:00:06: {reason}: ") and repr(hypothesis.text) in line
    assert (tmp_path / "out" / line.rpartition(": ")[2]).is_file()


def test_a_phrase_that_stands_for_noise_elsewhere_is_dropped_everywhere(label, teacher, tmp_path):
    record(tmp_path, 5)
    teacher.script = [Hypothesis("Thanks for watching!", 0.9, no_speech=chance) for chance in (0.9, 0.1, 0.2)]
    assert "Dropped, stock phrase: 2 clips" in label()
    assert transcripts(tmp_path) == ["good morning to all"] * 2


def test_half_a_transcript_is_dropped(label, teacher, tmp_path):
    record(tmp_path, 11, speech=SPEECH * 3)
    teacher.script = [Hypothesis("The quick brown fox jumps over the lazy dog, and then runs away.", 0.9)] * 10
    assert "Dropped, odd pace: 1 clip" in label()


@pytest.mark.parametrize("text", ["今日はいい天気ですね、カメラ", "สวัสดีครับทุกคน", "नमस्ते आप कैसे हैं", "col·legi d'art"])
def test_other_ways_of_writing_pass(label, teacher, tmp_path, text):
    record(tmp_path, 11)
    teacher.script = [Hypothesis(text, 0.9)] * 11
    label()
    assert transcripts(tmp_path) == [text.replace("、", "")] * 11


def test_a_language_that_whisper_takes_for_its_neighbour_is_kept_with_a_warning(label, teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "plain_language", str)
    record(tmp_path, 11)
    teacher.script = [Hypothesis(SENTENCE, 0.9, right_language=0.03, likeliest_language="nl")] * 11
    assert "takes most of these clips for nl, not en" in label() and len(rows(tmp_path)) == 11


def test_a_confidence_with_no_scale_is_held_to_the_other_clips(label, teacher, tmp_path):
    record(tmp_path, 12)
    teacher.min_confidence = None
    teacher.script = [Hypothesis(SENTENCE, confidence) for confidence in [0.03] * 7 + [0.11] + [0.3] * 4]
    assert "Dropped, low confidence: 7 clips" in label()
    assert "Dropped" not in label("--min_confidence", 0) and teacher.heard == 12


def test_labels_are_cleaned_to_the_users_alphabet(label, teacher, tmp_path):
    record(tmp_path, 3)
    (tmp_path / "alphabet.txt").write_text("\n".join(" абвгдежзийклмнопрстуфхцчшщъыьэюя"), "utf-8")
    (tmp_path / "table.csv").write_text("т.е.,то есть\n", "utf-8")
    teacher.script = [Hypothesis(text, 0.9) for text in ("Ёлка, т.е. мой «дом»!", "Это мой iPhone.", "Он — её брат…")]
    output = label("--filter_alphabet", tmp_path / "alphabet.txt", "--replace", tmp_path / "table.csv")
    assert transcripts(tmp_path) == ["елка то есть мой дом", "он ее брат"]
    assert "ё as е" in output and "the alphabet has no 'i'" in skipped(tmp_path)[0]


def test_a_run_goes_on_within_a_recording(label, teacher, tmp_path):
    record(tmp_path, 5)
    teacher.script = [Hypothesis("The first of them.", 0.9)] * 2 + [KeyboardInterrupt()]
    label("--batch_size", 2, status=130)
    (journal,) = (tmp_path / "out/labelled-work").glob("readings-*")
    with journal.open("a") as file:
        file.write('\n{"cut short')
    assert "Done already: 2 clips" in label() and teacher.heard == 5
    assert transcripts(tmp_path) == ["the first of them"] * 2 + ["good morning to all"] * 3
    assert "To label" not in label()


def test_only_what_has_changed_is_labelled_again(label, teacher, tmp_path):
    record(tmp_path, 2)
    label()
    shutil.move(str(tmp_path / "in"), str(tmp_path / "moved"))
    shutil.rmtree(tmp_path / "out/labelled-wav")
    label(source="moved")
    assert teacher.heard == 2 and (tmp_path / "out" / rows(tmp_path)[0]["wav_filename"]).is_file()
    record(tmp_path, 3, "moved/talk.wav")
    label(source="moved")
    assert teacher.heard == 5 and len(rows(tmp_path)) == 3
    teacher.identity = "another"
    label(source="moved")
    assert teacher.heard == 8


@pytest.mark.parametrize("form", [{}, {"delimiter": ";", "encoding": "utf-8-sig"}, {"quoting": csv.QUOTE_ALL}])
def test_corrections_outlast_another_teacher_and_other_cuts(label, teacher, tmp_path, form):
    record(tmp_path, 4)
    label()
    first, second, third, fourth = rows(tmp_path)
    save(tmp_path, [{**first, "transcript": "dobré ráno"}, {**third, "labelled_by": ""}, fourth], **form)
    teacher.identity, teacher.script = "another", [Hypothesis("A better label.", 0.9)] * 2
    for flags in [], ["--vad_aggressiveness", 2]:
        assert "changed or added 2 rows, and removed 1" in label(*flags)
        assert transcripts(tmp_path) == ["dobré ráno", "good morning to all", "a better label"]
    assert [row["labelled_by"] for row in rows(tmp_path)] == ["", "", "model:scripted"]

    save(tmp_path, rows(tmp_path)[1:])
    label()
    assert transcripts(tmp_path) == ["good morning to all", "a better label"]
    (tmp_path / "out/labelled.csv").unlink()
    label()
    assert len(rows(tmp_path)) == 4


def test_the_clips_most_worth_transcribing_are_listed_and_corrected_there(label, teacher, tmp_path):
    record(tmp_path, 4, "in/anna/talk.wav")
    record(tmp_path, 2, "in/ben/talk.wav", SPEECH[::-1])
    teacher.script = [Hypothesis(SENTENCE, confidence) for confidence in (0.5, 0.2, 0.6, 0.1, 0.9, 0.8)]
    teacher.script[3] = Hypothesis("...", 0.1)
    label("--to_transcribe", 3)
    path = tmp_path / "out/to-transcribe.csv"
    listed = list(csv.DictReader(path.read_text().splitlines()))
    assert [(row["speaker"], row["confidence"]) for row in listed] == [
        ("anna", "0.200"),
        ("anna", "0.500"),
        ("ben", "0.800"),
    ]
    assert len(rows(tmp_path)) == 4
    path.write_text(path.read_text().replace("good morning to all", "by ear", 2))
    label("--to_transcribe", 1)
    assert [(row["transcript"], row["labelled_by"]) for row in rows(tmp_path)][:2] == [("by ear", "")] * 2
    assert [row["confidence"] for row in csv.DictReader(path.read_text().splitlines())] == ["0.600"]


def test_a_correction_made_during_a_run_is_kept(label, teacher, tmp_path):
    record(tmp_path, 1)
    label()

    def transcribe(clips):
        save(tmp_path, [{**rows(tmp_path)[0], "transcript": "mine"}])
        return [Hypothesis("A better label.", 0.9)]

    teacher.identity, teacher.transcribe = "another", transcribe
    label()
    assert transcripts(tmp_path) == ["mine"]


def test_a_manifest_that_cannot_be_read_or_replaced_stays(label, teacher, tmp_path):
    record(tmp_path, 2)
    label()
    manifest = tmp_path / "out/labelled.csv"
    whole = manifest.read_text()
    assert "No clip could be labelled" in label("--min_confidence", 1, status=1) and manifest.read_text() == whole
    manifest.write_text(whole.replace("good morning", "good, morning", 1))
    assert "labelled.csv:2: it has more fields" in label(status=1) and "good, morning" in manifest.read_text()
    manifest.write_text(whole.replace("good", "fine", 1))
    (tmp_path / "out/corpus-memory/index.json").write_text('{"version"')
    assert "corpus-memory is damaged" in label(status=1)
    shutil.rmtree(tmp_path / "out/corpus-memory")
    label()
    assert transcripts(tmp_path) == ["fine morning to all", "good morning to all"]


def test_files_that_give_nothing_are_listed_and_the_rest_go_on(label, tmp_path):
    source = record(tmp_path, 1, "in/=a.wav")
    shutil.copy(source, tmp_path / "in/copy.wav")
    tones.record(tmp_path / "in/hiss.wav", 3.0)
    tones.record(tmp_path / "in/click.wav", 1.0, "a", 1.0)
    (tmp_path / "in/text.mp3").write_text("no audio")
    label()
    assert [row["speaker"] for row in rows(tmp_path)] == ["'=a.wav"]
    assert [line.split(": ")[1] for line in skipped(tmp_path)] == ["duplicate", "silent", "undecodable", "too short"]


def test_a_target_inside_the_source_is_not_labelled_in_turn(label, tmp_path):
    record(tmp_path, 2)
    label(source=".")
    assert "Cutting 1 recording " in label(source=".")
    assert "holds the clips that `label` writes" in label(source="out/labelled-wav/in", status=1)


def test_two_runs_cannot_share_a_target(label, tmp_path):
    record(tmp_path, 1)
    label()
    with filelock.FileLock(str(tmp_path / "out/labelled-work/.lock")):
        assert "Another `label` is writing" in label(status=1)


def test_memory_does_not_hold_a_recording(label, tmp_path):
    minute = tones.say(*[SPEECH * 4, 2.0] * 6)
    peaks = []
    for minutes in 3, 12:
        soundfile.write(str(tmp_path / "long.wav"), np.tile(minute, minutes), tones.RATE)
        tracemalloc.start()
        label(source="long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(rows(tmp_path)) == 72 and peaks[1] < peaks[0] + minute.nbytes


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], "Give one model"),
        (["--teacher", "a/b", "--language", "en", "--model", "m"], "Give one model"),
        (["--teacher", "a/b"], "needs the language"),
        (["--teacher", "a/b", "--language", "en", "--scorer_path", "s"], "are for --model"),
        (["--model", "m", "--decoder", "ds_ctcdecoder"], "needs the built-in decoder"),
        (["--model", "m", "--max_seconds", "31"], "at most 30"),
        (["--teacher", "whisper-small", "--language", "en"], "neither a folder nor a name"),
        (["--teacher", "./models/whisper", "--language", "en"], "neither a folder nor a name"),
        (["--teacher", "in/whisper", "--language", "en"], "The folder in has no in/whisper"),
        (["--teacher", "in/talk.wav", "--language", "en"], "is a file"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(run, tmp_path, monkeypatch, flags, message):
    record(tmp_path, 1)
    monkeypatch.chdir(tmp_path)
    assert message in run("label", *flags, "in", "out", status=1) and not (tmp_path / "out").exists()


def test_a_teacher_says_what_to_install(run, tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *more: name != "torch" and find_spec(name, *more))
    output = run("label", "--teacher", "a/b", "--language", "en", record(tmp_path, 1), tmp_path / "out", status=1)
    assert "pip install '.[teacher]'" in output and ("Python 3.11" in output) == (sys.version_info < (3, 11))
