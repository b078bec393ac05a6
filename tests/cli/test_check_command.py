import csv
import os
import runpy
import sys
from pathlib import Path

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.corpus.prepare import read_clips
from tests.corpus.sounds import chirp, encoded, make_set
from tests.importers.corpora import lay_out, sound


def test_a_sound_set_passes_with_its_statistics(tmp_path, capsys):
    assert main(["check", make_set(tmp_path, ["one", "three"])]) == 0
    output = capsys.readouterr().out
    for text in ("2 clips, 2.0 seconds", "16000 Hz (2)", "median 4.0", "1 to 1.25 s        2 ####", "Unusable: none"):
        assert text in output


def test_findings_are_written_with_file_and_line_and_as_text(tmp_path):
    train, test = make_set(tmp_path, ["one", "2"], "train.csv"), make_set(tmp_path, ["one"], "test.csv")
    with open(test, "a") as file:
        file.write("=1+1,0,a,b\n")
    assert main(["check", train, test, "--write_findings", str(tmp_path / "findings.csv")]) == 1
    rows = list(csv.reader((tmp_path / "findings.csv").read_text().splitlines()))
    assert [row[:4] for row in rows[1:]] == [
        [train, "3", f"{tmp_path}/train1.wav", "outside the alphabet"],
        [test, "3", "'=1+1", "malformed row"],
        [test, "2", f"{tmp_path}/test0.wav", "shared"],
    ]


@pytest.mark.parametrize("name", ["clean.csv", "elsewhere/clean.jsonl", "clean.sdb"])
def test_the_cleaned_manifest_passes_the_check(tmp_path, name):
    test, train = make_set(tmp_path, ["held out"], "test.csv"), make_set(tmp_path, ["held out", "Yes, Sir", "?", "no"])
    with open(train, "a") as file:
        file.write("set3.wav,0,no\ngone.wav,0,lost\n")
    clean = str(tmp_path / name)
    assert main(["check", test, train, "--drop_unknown_characters", "--write_clean", clean]) == 0
    assert list(read_clips([clean]).transcripts) == ["yes sir", "no"]
    assert main(["check", clean]) == 0


def test_a_generated_alphabet_is_used_and_its_odd_labels_are_pointed_out(tmp_path, capsys):
    manifest, alphabet = make_set(tmp_path, ["Ŋa 5!"]), str(tmp_path / "alphabet.txt")
    assert main(["check", manifest]) == 1
    assert main(["check", manifest, "--write_alphabet", alphabet]) == 0
    assert "not letters: '!' '5'" in capsys.readouterr().out
    assert main(["check", manifest, "--alphabet_config_path", alphabet]) == 0
    assert main(["check", manifest, "--bytes_output_mode"]) == 0


def test_nothing_is_overwritten_by_accident(tmp_path, capsys):
    manifest, other = make_set(tmp_path, ["One"]), tmp_path / "other.csv"
    other.write_text("precious")
    assert main(["check", manifest, "--write_clean", manifest, "--force"]) == 1
    assert main(["check", manifest, "--write_clean", str(other)]) == 1
    assert "One" in Path(manifest).read_text() and other.read_text() == "precious"
    assert "--force" in capsys.readouterr().out
    assert main(["check", manifest, "--write_clean", str(other), "--force"]) == 0
    assert other.read_text() == "wav_filename,wav_filesize,transcript\nset0.wav,32044,one\n"


def run_script(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(Path(__file__).parents[2] / script), run_name="__main__")
    return stop.value.code


def test_stats(tmp_path, monkeypatch, capsys):
    manifests = f"{make_set(tmp_path, ['a', 'b'])},{make_set(tmp_path, ['c'], 'more.csv')}"
    assert run_script(monkeypatch, "stats.py", "-csv", manifests) == 0
    assert capsys.readouterr().out == "Total bytes: 96132\nTotal files: 3\nTotal time: 0:00:03\n"


def test_check_characters(tmp_path, monkeypatch, capsys):
    arguments = "deepspeech_training/util/check_characters.py", "-csv", make_set(tmp_path, ["B a#", "ﬁ"])
    assert run_script(monkeypatch, *arguments) == 1
    assert "set.csv:3" in capsys.readouterr().out
    assert run_script(monkeypatch, *arguments, "-unicode", "-alpha") == 0
    assert capsys.readouterr().out.splitlines()[1:] == [" ", "\\#", "B", "a", "ﬁ"]


def test_a_damaged_mp3_is_named_and_its_decoder_stays_quiet(tmp_path, capfd):
    manifest, content = make_set(tmp_path, ["one"]), encoded(chirp(4), format="MP3")
    (tmp_path / "set0.wav").write_bytes(content[: len(content) // 2])
    (tmp_path / "set0.txt").write_text("one")
    assert main(["check", manifest]) == 1
    assert main(["convert", manifest, str(tmp_path / "set.sdb")]) == 0
    assert main(["import", "folder", str(tmp_path), str(tmp_path / "out")]) == 1
    os.write(2, b"heard again")
    output, errors = capfd.readouterr()
    assert "set0.wav: truncated" in output and errors == "heard again"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "findings"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert main(["check", make_set(tmp_path, ["1"]), "--write_findings", str(pipe), "--force"]) == 1
        assert "outside the alphabet" in reader.read() and pipe.is_fifo()


@pytest.mark.parametrize(
    "row, words",
    [
        ("data/Clips/é.wav,a", "no such file; paths start at the manifest's folder"),
        ("clips\\E\u0301.WAV,a", "data/Clips/é.wav, which differs in letter case"),
        ("Clips/e.wav,a", "no such file\n"),
        ("", "lists no clips"),
    ],
)
def test_the_reason_for_finding_no_audio_is_given(tmp_path, monkeypatch, capsys, row, words):
    monkeypatch.chdir(lay_out(tmp_path, {"data/Clips/é.wav": sound(), "data/set.csv": f"wav_filename,text\n{row}"}))
    assert main(["check", "data/set.csv"]) == 1
    assert words in capsys.readouterr().out


def test_the_alphabet_is_the_corpuss_or_english_is_said_to_be_assumed(tmp_path, capsys):
    manifest = lay_out(tmp_path, {"a.csv": "wav_filename,transcript\na.wav,ŵy\n", "a.wav": sound()}) / "a.csv"
    assert main(["check", str(manifest)]) == 1 and "English is assumed" in capsys.readouterr().out
    lay_out(tmp_path, {"alphabet.txt": " \nŵ\ny\n"})
    assert main(["check", str(manifest)]) == 0 and f"{tmp_path}/alphabet.txt" in capsys.readouterr().out
