import csv
import itertools
import os
import re
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from deepspeech_training.cli.main import main
from deepspeech_training.corpus import sdb
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.io import storage
from deepspeech_training.io.storage import names_in
from deepspeech_training.runtime.base.files import filesystem
from tests.corpus.full_disk import room_for
from tests.feeding.clips import RATE, noise, tone, write_set
from tests.trainer import command

BIN = Path(__file__).parents[2] / "bin"
SHORTEST_FIRST = ["nan", "Čaj 007", '"one, two"']


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path, "a", [tone(300, 0.9), tone(500, 0.3)], ['"""one, two"""', "nan"])
    write_set(tmp_path, "b", [tone(700, 0.6)], ["Čaj 007"])


def convert(arguments):
    return main(["convert", *arguments.split()])


def content(*paths):
    return [(clip.transcript, clip.read(RATE).tobytes()) for clip in read_clips(paths)]


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_csv_to_sdb_and_back_loses_nothing():
    assert convert("a.csv b.csv all.sdb --audio-type wav") == 0
    assert list(sdb.read_sdb("all.sdb")[0].transcripts) == SHORTEST_FIRST
    assert convert("all.sdb --workers 1 new/back.csv") == 0
    assert content("new/back.csv") == content("a.csv", "b.csv")
    first = {"wav_filename": "back/sample00000000.wav", "wav_filesize": str(44 + 9600), "transcript": "nan"}
    assert rows("new/back.csv")[0] == first


@pytest.mark.parametrize("name, mode", [("all.tar", "r:"), ("all.TAR.GZ", "r:gz"), ("all.tgz", "r:gz")])
def test_a_tar_unpacks_to_a_data_set(name, mode):
    Path("LICENSE").write_text("free")
    assert convert(f"a.csv b.csv {name} --include LICENSE") == 0
    Path("out/samples").mkdir(parents=True)
    with tarfile.open(name, mode) as archive:
        for entry in archive:
            Path("out", entry.name).write_bytes(archive.extractfile(entry).read())
    assert content("out/samples.csv") == content("a.csv", "b.csv")
    assert Path("out/LICENSE").read_text() == "free"


def test_opus_is_the_default_follows_the_bitrate_and_is_not_coded_twice(capsys):
    assert convert("a.csv low.sdb --bitrate 8000") == convert("a.csv high.sdb --bitrate 64000") == 0
    assert "lossy" in capsys.readouterr().out
    assert 3 * Path("low.sdb").stat().st_size < Path("high.sdb").stat().st_size
    assert convert("low.sdb again.sdb") == 0
    assert Path("again.sdb").read_bytes() == Path("low.sdb").read_bytes()


@pytest.mark.parametrize("target, rate", [("x.csv", 44100), ("x.csv --sample-rate 8000", 8000), ("x.sdb", 48000)])
def test_rates(tmp_path, target, rate):
    write_set(tmp_path, "cd", [tone(300, 0.5, rate=44100)], ["a"], rate=44100)
    assert convert(f"cd.csv {target}") == 0
    written = read_clips(target.split()[:1])
    assert (written.columns["rate"][0], written.durations[0]) == (rate, pytest.approx(0.5, abs=1e-3))


def test_unlabeled_noise_serves_as_an_overlay(tmp_path):
    soundfile.write("hiss.wav", noise(), RATE)
    assert convert("hiss.wav noise.sdb") == 1
    assert convert("hiss.wav noise.sdb --unlabeled") == 0
    assert convert("b.csv noisy.csv --augment overlay[source=noise.sdb,snr=0] --absolute-paths --unlabeled") == 0
    (row,) = rows("noisy.csv")
    assert row == {"wav_filename": str(tmp_path / "noisy/sample00000000.wav"), "wav_filesize": "19244"}
    assert 0.5 < np.corrcoef(soundfile.read(row["wav_filename"])[0], tone(700, 0.6))[0, 1] < 0.95


def test_one_file_to_listen_to_at_a_point_of_the_clock(capsys):
    assert convert("b0.wav heard.wav --augment volume[dbfs=3.0103:-36.9897] --clock 0.5 --augment add") == 0
    assert soundfile.read("heard.wav")[0].max() == pytest.approx(0.1, abs=1e-3)
    assert "add has no effect here" in capsys.readouterr().out


def test_spectrogram_augmentations_can_be_heard():
    assert convert("a.csv b.csv heard.wav --limit 1 --augment pitch[pitch=2] --augment tempo[factor=0.5]") == 0
    samples, rate = soundfile.read("heard.wav")
    assert len(samples) / rate == pytest.approx(1.2, abs=0.02)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(1400, abs=60)


def test_speakers_are_kept_and_bad_rows_are_named(capsys):
    Path("cut.wav").write_bytes(Path("a0.wav").read_bytes()[:8000])
    Path("c.csv").write_text("wav_filename,transcript,speaker\nb0.wav,x,s1\ngone.wav,y,s2\ncut.wav,z,s3\n")
    assert convert("c.csv out.csv") == 0
    assert [(row["transcript"], row["speaker"]) for row in rows("out.csv")] == [("z", "s3"), ("x", "s1")]
    output = capsys.readouterr().out
    assert "c.csv:3" in output and "cut.wav is copied as it is, though cut short" in output


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("a.csv b.csv", "b.csv is already there"),
        ("a.csv a.csv --force", "which is an input"),
        ("a.csv link.csv --force", "which is an input"),
        ("a.csv a0.wav --force --limit 1", "which is an input"),
        ("copy.csv old.csv --force", "which is an input"),
        ("a.csv b.csv --force --augment overlay[source=b.csv]", "which is an input"),
        ("a.csv mine.csv --force", "holds other things"),
        ("a.csv ..csv --force", "Cannot tell what to write"),
        ("a.csv out.zip", "Cannot tell what to write"),
        ("a.csv out.wav", "can hold one clip"),
        ("a.csv out.sdb --include b.csv", "needs a .tar"),
        ("a.csv out.tar --include b.csv --include ./b.csv", "already has a b.csv"),
        ("a.csv out.tar --include gone", "not a file"),
        ("a.csv out.sdb --sample-rate 44100", "Opus cannot store"),
        ("a.csv out.sdb --bitrate 16", "--bitrate is 16; it must be 6000 or more"),
        ("a.csv out.csv --augment echo", "no augmentation 'echo'"),
        ("gone.wav out.wav", "no such file"),
    ],
)
def test_a_refusal_changes_no_file(capsys, arguments, message):
    convert("a.csv old.csv")
    Path("copy.csv").write_bytes(Path("old.csv").read_bytes())
    Path("link.csv").symlink_to("a.csv")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("precious")
    before = snapshot()
    assert convert(arguments) == 1
    assert message in capsys.readouterr().out
    assert snapshot() == before


@pytest.mark.parametrize("target", ["out.csv", "out.sdb", "out.tgz"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_failure_half_way_leaves_things_as_they_were(monkeypatch, target, earlier):
    if earlier:
        convert(f"b.csv {target}")
    before = snapshot()

    def encode_audio(samples, *_):
        if len(samples) > 0.8 * RATE:
            raise UserError("The disk is full.")
        return b"audio"

    monkeypatch.setattr(sdb, "encode_audio", encode_audio)
    assert convert(f"a.csv {target} --force") == 1
    assert snapshot() == before


@pytest.mark.parametrize("place", ["", "memory://convert-test/"])
def test_force_replaces_an_earlier_result_whole(place):
    assert convert(f"a.csv {place}out.csv") == convert(f"b.csv {place}out.csv --force") == 0
    assert content(f"{place}out.csv") == content("b.csv")
    system, inner = filesystem(f"{place}out")
    assert len(system.ls(inner)) == 1


def test_deepspeechs_scripts(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", "a.csv", "out.csv"])
    with pytest.raises(SystemExit, match="^0$"):
        runpy.run_path(str(BIN / "data_set_tool.py"), run_name="__main__")
    assert content("out.csv") == content("a.csv")


@pytest.mark.parametrize("place", ["", "memory://convert-patterns/"])
@pytest.mark.parametrize("name", ["set [1]", "set *", "set ?"])
def test_force_takes_no_name_for_a_pattern(place, name):
    for source, folder in (("a.csv", "set 1"), ("a.csv", name), ("b.csv", name)):
        assert main(["convert", source, f"{place}{folder}/out.csv", "--force"]) == 0
    assert content(f"{place}{name}/out.csv") == content("b.csv")
    assert content(f"{place}set 1/out.csv") == content("a.csv")
    assert names_in(f"{place}{name}") == ["out", "out.csv"]
    assert names_in(f"{place}{name}/out") == ["sample00000000.wav"]


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("when", ["before", "after"])
def test_the_earlier_set_comes_back_if_the_new_one_does_not_get_into_place(monkeypatch, failing, when):
    convert("b.csv out.csv")
    before, calls = snapshot(), itertools.count()

    def move(source, target):
        fails = next(calls) == failing
        if fails and when == "before":
            raise KeyboardInterrupt
        os.replace(source, target)
        if fails:
            raise KeyboardInterrupt

    monkeypatch.setattr(storage, "move", move)
    assert convert("a.csv out.csv --force") == 130
    assert snapshot() == before


@pytest.mark.parametrize("target", ["out.csv", "out.sdb", "out.tar"])
def test_a_full_disk_names_the_file_and_keeps_the_earlier_one(target):
    convert(f"b.csv {target}")
    before = snapshot()
    with room_for(2000):
        output = command("convert", "a.csv", target, "--force", "--audio-type", "wav", status=1)
    assert re.fullmatch(r"E out(\.sdb|\.tar|/.*\.wav): File too large\n", output)
    assert snapshot() == before
