import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from deepspeech_training.cli.listening_tools import compare_samples, play
from deepspeech_training.cli.main import main
from deepspeech_training.runtime.audio.reading import write_wav
from tests.corpus.full_disk import room_for
from tests.corpus.sounds import RATE, chirp
from tests.trainer import ROOT


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """In the working directory, set.csv lists clips of 3, 1 and 2 seconds."""
    monkeypatch.chdir(tmp_path)
    for seconds in 1, 2, 3:
        write_wav(f"{seconds}.wav", chirp(seconds), RATE)
    (tmp_path / "set.csv").write_text("wav_filename,transcript\n3.wav,three\n1.wav,one\n2.wav,two\n")
    return tmp_path


@pytest.fixture
def player(clips, monkeypatch):
    """The only player on the path, which notes the seconds of what it is given."""
    program = clips / "aplay"
    note = f"print(os.stat(sys.argv[-1]).st_size // {2 * RATE}, file=open('played', 'a'))"
    program.write_text(f"#!{sys.executable} -S\nimport os, sys\n{note}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(clips))
    return program


@pytest.mark.parametrize(
    "spec",
    [
        "overlay[source=set.csv,snr=20]",
        "reverb[delay=50.0,decay=2.0]",
        "gaps[n=10,size=100.0]",
        "resample[rate=400]",
        "codec[bitrate=4000]",
        "volume",
    ],
)
def test_an_augmentation_changes_the_sound_and_not_the_length(clips, capsysbinary, spec):
    assert play(["--number", "1", "--quiet", "2.wav", "--augment", spec, "--pipe"]) == 0
    (clips / "out.wav").write_bytes(capsysbinary.readouterr().out)
    assert compare_samples(["--no-success-output", "--if-differ", "2.wav", "out.wav"]) == 0
    assert compare_samples(["2.wav", "out.wav"]) == 1


def test_the_script_pipes_the_clip_and_nothing_else(clips):
    command = [sys.executable, ROOT / "bin/play.py", "set.csv", "--start", "-1", "--augment", "add", "--pipe", ""]
    result = subprocess.run(command, capture_output=True, check=True)
    assert result.stdout == (clips / "3.wav").read_bytes()
    assert b'  "three"' in result.stderr and b"W add has no effect" in result.stderr


def test_a_full_disk_behind_the_pipe_is_named(clips, capsys, monkeypatch):
    with open("out.wav", "w") as output, room_for(100), monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        assert play(["1.wav", "--pipe"]) == 1
    assert "E standard output: " in capsys.readouterr().err


def test_the_clock_is_half_way_unless_given(clips, capsysbinary):
    peaks = []
    for clock in ["--clock", "0"], [], ["--clock", "1"]:
        assert play(["1.wav", "--augment", "volume[dbfs=-10:-50]", "--pipe", *clock]) == 0
        peaks.append(soundfile.read(io.BytesIO(capsysbinary.readouterr().out))[0].max())
    np.testing.assert_allclose(np.diff(20 * np.log10(peaks)), -20, atol=0.2)


@pytest.mark.parametrize("source", ["set.csv", "set.sdb"])
def test_clips_are_played_from_small_to_large_and_round_again(player, clips, capsys, source):
    assert main(["convert", "set.csv", "set.sdb"]) == 0
    assert play([source, "--start", "1", "--number", "4"]) == 0
    assert (clips / "played").read_text().split() == ["2", "3", "1", "2"]
    assert '  "three"' in capsys.readouterr().err


def test_an_unreadable_clip_is_passed_over_but_not_for_ever(player, clips, capsys):
    (clips / "1.wav").write_text("not audio")
    assert play(["set.csv", "--number", "3"]) == 0
    assert (clips / "played").read_text().split() == ["2", "3"] and "1.wav: undecodable" in capsys.readouterr().err
    for name in "2.wav", "3.wav":
        (clips / name).unlink()
    assert play(["set.csv", "--random"]) == 1


def test_without_a_working_player_the_way_out_is_named(player, capsys):
    player.write_text("#!/bin/sh\necho no sound card >&2; exit 1")
    assert play(["set.csv"]) == 1
    assert "no sound card" in capsys.readouterr().err
    player.unlink()
    assert play(["set.csv"]) == 1
    assert "--pipe >clip.wav" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, words",
    [("set.csv --start 3", "clips 0 to 2"), ("4.wav", "no such file"), ("1.wav --clock 2", "0 to 1")],
)
def test_mistakes_write_no_audio(clips, capsys, arguments, words):
    assert play([*arguments.split(), "--pipe"]) == 1
    output = capsys.readouterr()
    assert words in output.err and not output.out


def test_comparing(clips, capsys):
    write_wav("slow.wav", chirp(), RATE // 2)
    write_wav("offset.wav", chirp() + 0.01, RATE)
    assert compare_samples(["1.wav", "1.wav"]) == 0
    assert compare_samples(["1.wav", "offset.wav", "--threshold", "-36"]) == 0
    assert "-36.98 dBFS" in capsys.readouterr().err
    for other in "1.wav", "2.wav", "slow.wav":
        assert compare_samples(["1.wav", other, "--if-differ"]) == 1
