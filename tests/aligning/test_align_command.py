"""`align` as users run it, on the language of tones."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from praatio.textgrid import openTextgrid

from benchmarks.aligning import Sentence, measure
from deepspeech_training.aligning.forward_pass import LEVELS_A_SECOND, ForwardPass
from deepspeech_training.corpus.finding import find_corpus
from deepspeech_training.importers.subtitles import parse_subtitles
from deepspeech_training.runtime.audio.reading import read_audio
from tests import tones
from tests.aligning.readings import printed, prose, with_pauses

pytestmark = pytest.mark.slow


SENTENCES = prose(12, letters="abc", words=(4, 6))


def rows_of(manifest):
    with open(manifest, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def transcripts(manifest):
    return [row["transcript"] for row in rows_of(manifest)]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Two chapters. The first has a preface that is not read, and the second a sentence that is not written."""
    monkeypatch.chdir(tmp_path)
    tones.record(tmp_path / "book/one.wav", 0.5, *with_pauses(SENTENCES[:4]))
    tones.record(tmp_path / "book/two.wav", 0.5, *with_pauses(SENTENCES[4:9]), rate=22050)
    Path("book/one.txt").write_text(f"The preface, of 1901.\n\n{printed(SENTENCES[:4])}\n")
    Path("book/two.txt").write_text(printed([*SENTENCES[4:6], *SENTENCES[7:9]]))
    return Path("book")


@pytest.fixture
def align(run, checkpoint):
    return lambda *arguments, model=checkpoint, status=0: run("align", "--model", model, *arguments, status=status)


WRITTEN = [*SENTENCES[:6], *SENTENCES[7:9]]


def test_clips_hold_their_words_and_the_rest_is_listed(source, align, run, recognizer):
    output = align(source, "out")
    rows = rows_of("out/aligned.csv")
    assert [row["transcript"] for row in rows] == WRITTEN
    for row in rows:
        assert recognizer.transcribe_clip(Path("out", row["wav_filename"])).text == row["transcript"]
        assert row["original"] == printed([row["transcript"]]) and 0.9 < float(row["score"]) <= 1
    span = slice(*(round(float(rows[1][name]) * 16000) for name in ("start", "end")))
    clip = read_audio(f"out/{rows[1]['wav_filename']}", 16000)
    assert np.array_equal(read_audio(rows[1]["recording"], 16000)[span], clip)
    preface, aside = Path("out/aligned-skipped.log").read_text().splitlines()
    assert preface.endswith("one.txt:1: not heard: The preface, of 1901.")
    assert "two.wav 0:00:" in aside and f"not in the text: the model hears: {SENTENCES[6]}" in aside
    assert "8 clips" in output and "Words left out: 4 not heard." in output
    run("check", "out/aligned.csv")


def test_word_times_open_elsewhere_and_do_not_confuse_build(source, align):
    align(source, "out", "--output_format", "srt,TextGrid")
    grid = openTextgrid("out/aligned-times/one.TextGrid", includeEmptyIntervals=False)
    assert [entry.label for entry in grid.getTier("clips").entries] == SENTENCES[:4]
    words = grid.getTier("words").entries
    assert [entry.label for entry in words] == " ".join(SENTENCES[:4]).split()
    second_starts = 0.5 + (len(words[0].label) + 1) * tones.LETTER
    assert [entry.start for entry in words[:2]] == pytest.approx([0.5, second_starts], abs=0.06)
    for name, count in ("one.srt", 4), ("one.words.srt", len(words)):
        cues, faults = parse_subtitles(Path("out/aligned-times", name).read_text(), name, keeps_spaces=True)
        assert " ".join(" ".join(cue.text for cue in cues).split()) == printed(SENTENCES[:4])
        assert len(cues) == count and not faults
    assert find_corpus("out", {}).train == (str(Path("out/aligned.csv").absolute()),)


def test_only_what_has_changed_is_done_again(source, align, exports):
    align(source, "out")
    assert align(source, "out", "--min_score", 0.5).count("Done already") == 2
    assert not list(Path("out").glob("*.old"))
    Path("book/two.txt").write_text(printed(SENTENCES[4:9]))
    assert align(source, "out").count("Done already") == 1
    assert transcripts("out/aligned.csv") == SENTENCES[:9]
    Path("out/aligned-work/one.json").write_text('{"inputs"')
    assert "one.json is damaged" in align(source, "out")
    tones.record(source / "one.wav", 0.5, *with_pauses(SENTENCES[1:4]))
    assert align(source, "out").count("Done already") == 1
    assert transcripts("out/aligned.csv") == SENTENCES[1:9]
    assert "Done already" not in align(source, "out", "--max_seconds", 12)
    assert "Done already" not in align(source, "out", "--max_seconds", 12, model=exports["onnx"])
    assert transcripts("out/aligned.csv") == SENTENCES[1:9]


def test_a_later_round_leaves_the_earlier_manifest_its_audio(source, align):
    align(source, "out", "--output_format", "textgrid")
    clips = {row["wav_filename"]: Path("out", row["wav_filename"]).read_bytes() for row in rows_of("out/aligned.csv")}
    grid = Path("out/aligned-times/one.TextGrid")
    grid.write_text(grid.read_text().replace(SENTENCES[0], "corrected"))
    earlier = {path: path.read_text() for path in (Path("out/aligned.csv"), grid)}
    align(source, "out", "--output_format", "textgrid", "--min_seconds", 8)
    assert len(rows_of("out/aligned.csv")) < len(clips)
    assert {path: Path(f"{path}.1.old").read_text() for path in earlier} == earlier
    assert {name: Path("out", name).read_bytes() for name in clips} == clips


def test_corrections_outlast_later_rounds(source, align):
    align(source, "out")
    table = pd.read_csv("out/aligned.csv")
    table.loc[0, "transcript"] = "corrected"
    # As a spreadsheet saves it.
    table.drop(index=1, columns="speaker").to_csv("out/aligned.csv", sep=";", decimal=",", encoding="utf-8-sig")
    assert "changed or added 1 row, and removed 1" in align(source, "out")
    assert transcripts("out/aligned.csv") == ["corrected", *WRITTEN[2:]]
    align(source, "out", "--min_seconds", 7)
    assert transcripts("out/aligned.csv")[:2] == ["corrected", " ".join(SENTENCES[2:4])]
    with open("out/aligned.csv", "a") as file:
        file.write(",,a row without a clip\n")
    assert "names no audio file. Fix that" in align(source, "out", status=1)
    Path("out/aligned.csv").unlink()
    align(source, "out")
    assert transcripts("out/aligned.csv") == WRITTEN


def test_one_text_serves_a_whole_book(source, align):
    for name in "one.txt", "two.txt":
        (source / name).unlink()
    Path("book/all.txt").write_text(f"{printed(SENTENCES[:9])}\nThe end.")
    align(source, "out")
    assert transcripts("out/aligned.csv") == SENTENCES[:9]
    assert Path("out/aligned-skipped.log").read_text().endswith("all.txt:2: not heard: The end.\n")
    align(source / "two.wav", "single", "--text", "book/all.txt")
    assert transcripts("single/aligned.csv") == SENTENCES[4:9]


def test_bad_files_are_named_and_the_others_go_on(source, align):
    texts = {"latin": "café".encode("latin-1"), "empty": b" \n", "greek": "Καλή μέρα".encode(), "other": b"Not this."}
    for name, content in texts.items():
        shutil.copy("book/one.wav", f"book/{name}.wav")
        Path(f"book/{name}.txt").write_bytes(content)
    shutil.copy("book/one.wav", "book/alone.wav")
    tones.record(source / "silent.wav", 0.01)
    Path("book/broken.wav").write_bytes(b"not audio at all")
    for name in "silent", "broken":
        shutil.copy("book/one.txt", f"book/{name}.txt")
    output = align(source, "book/out")
    assert transcripts("book/out/aligned.csv") == WRITTEN
    for message in (
        "latin.txt:1 is not UTF-8",
        "empty.txt has no words",
        "greek.txt has no word that this model can listen for",
        "other.wav: no match: nothing of other.txt was heard",
        "silent.wav: no match",
        "alone.wav: no text: put alone.txt beside it",
        "broken.wav: undecodable",
    ):
        assert message in output
    assert "broken.txt" not in Path("book/out/aligned-skipped.log").read_text()  # Nobody has listened for it.
    assert "Not used: 7 files" in align(source, "book/out")  # Its own clips are no recordings.


def test_a_run_without_a_clip_fails_and_leaves_the_manifest(source, align):
    align(source / "one.wav", "out")
    shorter_than_any_word = "--min_seconds", 0.1, "--max_seconds", 0.3
    assert "No clip could be made" in align(source / "one.wav", "out", *shorter_than_any_word, status=1)
    assert "no place to cut: one.txt:3: " in Path("out/aligned-skipped.log").read_text()
    assert transcripts("out/aligned.csv") == SENTENCES[:4]


def test_new_letters_are_named_and_a_formula_stays_text(source, align):
    Path("book/one.txt").write_text("- " + printed(SENTENCES[:4]).replace("c", "ç", 1), "utf-8")
    assert "alphabet lacks: 'ç' (1)" in align(source / "one.wav", "out")
    rows = rows_of("out/aligned.csv")
    assert "\n".join(row["transcript"] for row in rows) == "\n".join(SENTENCES[:4]).replace("c", "ç", 1)
    assert rows[0]["original"].startswith("'- ")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nowhere", "out"], "nowhere is not a folder or a file"),
        (["book/one.txt", "out"], "is a text"),
        (["book", "book/one.txt"], "cannot be written"),
        (["book", "gs://bucket/out"], "TARGET must be a folder on this machine"),
        (["book", "out", "--text", "none.txt"], "--text none.txt is not a file"),
        (["book", "out", "--output_format", "eaf"], "choose from srt, textgrid"),
        (["book", "out", "--min_seconds", 20], "must be below --max_seconds"),
        (["book", "out", "--min_score", 50], "--min_score is 50"),
    ],
)
def test_mistakes_are_refused_before_any_work(source, align, arguments, message):
    assert message in align(*arguments, status=1)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "end, transcript, is_exact",
    [(3.2, "abc cab", True), (1.6, "abc", True), (1.6, "abc cab", False), (3.2, "abc", False), (0.96, "abc", False)],
)
def test_the_benchmark_tells_which_clips_are_exact(recognizer, tmp_path, end, transcript, is_exact):
    audio = tones.record(tmp_path / "sentence.wav", 0.5, "abc", 1.0, "cab", 0.5)
    chapters = {"chapter.wav": [Sentence(str(audio), 0.0, 3.2, ["abc", "cab"], "")]}
    clip = {
        "wav_filename": "",
        "recording": "chapter.wav",
        "start": 0,
        "end": end,
        "transcript": transcript,
        "score": 1,
    }
    kept, exact = measure(chapters, pd.DataFrame([clip]), recognizer.network)
    assert (kept, exact) == (pytest.approx(is_exact * end / 3.2), is_exact)


def test_levels_do_not_depend_on_the_blocks(recognizer):
    samples = tones.say("abc", 1.0, "cab")
    passes = [ForwardPass(recognizer.network, np.array_split(samples, count), lambda _: None) for count in (1, 301)]
    for forward in passes:
        list(forward.blocks())
    assert len(passes[0].levels) == len(samples) * LEVELS_A_SECOND // 16000
    assert np.allclose(passes[0].levels, passes[1].levels)


def test_a_name_that_is_as_long_as_a_name_can_be(source, align):
    for ending in "wav", "txt":
        (source / f"one.{ending}").rename(source / f"{'я' * 125}.{ending}")
    align(source, "out", "--output_format", "srt,textgrid")
    assert sorted(transcripts("out/aligned.csv")) == sorted(WRITTEN)


@pytest.mark.parametrize("name", ["one.en.txt", "One.wav.TXT", "novel.txt"])
def test_a_lone_recording_finds_its_text_as_in_a_folder(source, align, name):
    (source / "one.txt").rename(source / name)
    assert "Not used" not in align(source / "one.wav", "out")
    assert transcripts("out/aligned.csv") == SENTENCES[:4]


def test_the_manifest_grows_and_a_correction_outlasts_a_rename(source, align):
    align(source / "one.wav", "out")
    manifest = Path("out/aligned.csv")
    header, first, _, *rest = manifest.read_text().splitlines(keepends=True)
    manifest.write_text("".join([header, first.replace(SENTENCES[0], "corrected", 1), *rest]))
    align(source / "two.wav", "out")
    assert transcripts(manifest) == ["corrected", *WRITTEN[2:]]
    source.rename("moved")
    for ending in "wav", "txt":
        Path(f"moved/one.{ending}").rename(f"moved/first.{ending}")
    align("moved", "out")
    assert transcripts(manifest) == ["corrected", *WRITTEN[2:]]
    Path("moved/two.wav").unlink()
    align("moved", "out")
    assert transcripts(manifest) == ["corrected", *WRITTEN[2:4]]
