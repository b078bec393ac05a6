"""`transcribe --src -` and `--src microphone`, as a user runs them."""

import contextlib
import ctypes.util
import importlib.util
import json
import os
import signal
import subprocess
import sys

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.runtime.audio.reading import to_pcm16, wav_bytes
from deepspeech_training.runtime.live.command import Display, DisplaySettings, StopSignals
from deepspeech_training.runtime.live.sources import Source
from deepspeech_training.runtime.transcripts import Segment, text_line
from tests.tones import RATE, record, say
from tests.trainer import ROOT

pytestmark = pytest.mark.slow


TALK = (0.3, "ab c", 1, "cab")
WAV = wav_bytes(say(*TALK), RATE)


def raw(*parts, rate=RATE):
    return to_pcm16(say(*parts, rate=rate)).tobytes()


@pytest.fixture
def flags(exports):
    return ["transcribe", "--model", str(exports["onnx"]), "--beam_width", "8"]


@pytest.fixture
def piped(flags, tmp_path, monkeypatch, capsys):
    """Runs the command on these bytes, checks its exit status, and gives its two outputs."""
    monkeypatch.chdir(tmp_path)

    def piped(content, *more, status=0):
        (tmp_path / "input").write_bytes(content)
        capsys.readouterr()
        with open(os.dup(0)) as earlier, open(tmp_path / "input") as file:
            os.dup2(file.fileno(), 0)
            try:
                found = main([*flags, "--src", "-", *more])
            finally:
                os.dup2(earlier.fileno(), 0)
        output = capsys.readouterr()
        assert found == status, output
        return output

    return piped


@pytest.fixture
def start(flags):
    with contextlib.ExitStack() as stack:

        def start(*more, source="-", **environment):
            command = [sys.executable, "-m", "deepspeech_training", *flags, "--src", source, *map(str, more)]
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = subprocess.Popen(command, bufsize=0, cwd=ROOT, env={**os.environ, **environment}, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_standard_output_has_the_text_and_nothing_else(piped):
    output = piped(WAV, "--batch_size", "2", "--dropout_rate", "0.3", "--microphone_device", "1", "--dst", "-")
    assert output.out == "ab c\ncab\n" and "I Reading standard input as WAV: s16le, 16000 Hz, 1 channel" in output.err
    assert all(
        f"W --{name} has no effect" in output.err for name in ("batch_size", "dropout_rate", "microphone_device")
    )
    assert piped(raw(*TALK, rate=44100), "--raw_sample_rate", "44100").out == "ab c\ncab\n"
    assert piped(raw(*TALK), "--endpoint_pause_ms", "2000").out == "ab ccab\n"
    silent = piped(raw(2), "--output_format", "json")
    assert json.loads(silent.out) == [] and "No words were heard" in silent.err


def test_lines_for_programs_and_partial_text_on_request(piped):
    lines = list(map(json.loads, piped(WAV, "--output_format", "jsonl", "--partial_text").out.splitlines()))
    finals = [line for line in lines if "text" in line]
    assert finals == json.loads(piped(WAV, "--output_format", "json").out)
    assert [word["text"] for word in finals[0]["words"]] == ["ab", "c"]
    assert lines.index({"partial": "ab"}) < lines.index(finals[0]) < lines.index({"partial": "ca"})
    plain = piped(WAV, "--partial_text")
    assert plain.out == "ab c\ncab\n" and "\n... ab\n" in plain.err


def test_files_are_written_and_never_replaced_unasked(piped, tmp_path):
    assert piped(WAV, "--dst", "new/talk.srt", "--output_format", "srt,tlog").out == "ab c\ncab\n"
    subtitles = (tmp_path / "new/talk.srt").read_text()
    assert subtitles == piped(WAV, "--output_format", "srt").out and subtitles.split("\n")[4] == "2"
    assert [each["transcript"] for each in json.loads((tmp_path / "new/talk.tlog").read_text())] == ["ab c", "cab"]
    assert "Already there" in piped(WAV, "--dst", "new/talk.srt", status=1).err
    piped(b"", "--dst", "new/talk.srt", "--force", status=1)
    assert (tmp_path / "new/talk.srt").read_text() == subtitles


@pytest.mark.parametrize(
    "content, more, message",
    [
        (b"fLaC\0" + bytes(99), [], "another format"),
        (WAV, ["--output_format", "txt,srt"], "Standard output takes one format"),
        (WAV, ["--dst", "a.eaf"], "live audio has none"),
        (WAV, ["--output_dir", "out"], "name a file with --dst"),
        (WAV, ["--raw_format", "s17le"], "choose one of s16le"),
        (WAV, ["--no_such_flag"], "There is no flag"),
        (WAV, ["--decoder", "ds_ctcdecoder"], "needs the built-in decoder"),
    ],
    ids=range(7),
)
def test_mistakes_go_to_standard_error(piped, content, more, message):
    output = piped(content, *more, status=1)
    assert output.out == "" and message in output.err


def test_the_words_before_a_fault_are_kept(piped, tmp_path):
    output = piped(WAV + WAV[:30], "--dst", "talk.json", status=1)
    assert output.out == "ab c\ncab\n" and len(json.loads((tmp_path / "talk.json").read_text())) == 2


def test_a_folder_called_microphone_is_transcribed(run, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "microphone/clip.wav", "ab")
    output = run(*flags, "--src", "microphone", "--output_format", "jsonl", "--raw_channels", "2")
    assert "To listen, run this elsewhere" in output and "--raw_channels has no effect" in output
    assert json.loads((tmp_path / "microphone/clip.jsonl").read_text())["text"] == "ab"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_utterance_is_printed_as_it_ends_and_a_signal_loses_no_words(start, tmp_path, number):
    process = start("--dst", tmp_path / "talk.jsonl")
    process.stdin.write(raw(0.1, "ab", 0.7, "cab"))  # little enough to be read at once
    assert process.stdout.readline() == b"ab\n" and json.loads((tmp_path / "talk.jsonl").read_text())["text"] == "ab"
    process.send_signal(number)
    assert process.stdout.read() == b"cab\n" and process.wait() == 128 + number
    assert b"Traceback" not in process.stderr.read()


def test_a_reader_that_leaves_ends_the_command_unless_there_is_a_file(start, tmp_path):
    alone, with_file = start(), start("--dst", tmp_path / "talk.txt")
    for process in alone, with_file:
        process.stdout.close()
        process.stdin.write(WAV)
    with_file.stdin.close()
    assert alone.wait() == 1 and all(line.startswith(b"I ") for line in alone.stderr)
    assert with_file.wait() == 0 and (tmp_path / "talk.txt").read_text() == "ab c\ncab\n"


def test_a_later_signal_ends_it_at_once_and_an_echo_does_not(monkeypatch):
    source = type("Idle", (Source,), {"_blocks": None, "close": None})()
    earlier = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt), StopSignals(source):
        os.kill(os.getpid(), signal.SIGTERM)
    source.has_begun = True
    monkeypatch.setattr("deepspeech_training.runtime.live.command._ECHO_SECONDS", 3600)
    with StopSignals(source):
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
        assert source.is_stopped
        monkeypatch.setattr("deepspeech_training.runtime.live.command._ECHO_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            os.kill(os.getpid(), signal.SIGINT)
    assert signal.getsignal(signal.SIGTERM) == earlier


def test_a_terminal_shows_partial_text_on_one_line_that_fits(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "8")
    for stream in sys.stdout, sys.stderr:
        monkeypatch.setattr(stream, "isatty", lambda: True)
    display = Display(text_line, DisplaySettings(), is_json_lines=False)
    for text in "abc", "abc", "a", "ab 你好嗎":
        display.partial(Segment(0, 1, text))
    display.utterance(Segment(0, 1, "ab"))
    assert display.shows_partials and capsys.readouterr() == ("ab\n", "\rabc\r\ra  \r\r 你好嗎\r\r       \r")


@pytest.mark.skipif(
    not (sys.platform == "linux" and importlib.util.find_spec("sounddevice") and ctypes.util.find_library("portaudio")),
    reason="it needs the extra [microphone], and PortAudio on ALSA",
)
def test_portaudio_with_a_file_as_the_microphone(start, tmp_path):
    """The configuration has no other device. This one gives its file as fast as it is read."""
    (tmp_path / "speech.raw").write_bytes(raw(*TALK, 2))
    device = f'type file slave.pcm {{ type null }} file "/dev/null" infile "{tmp_path}/speech.raw"'
    formed = f"type plug slave {{ pcm {{ {device} }} format S16_LE rate {RATE} channels 1 }}"
    # PortAudio 19.6 fails an assertion if every device that is listed works.
    (tmp_path / "alsa.conf").write_text(f"pcm.recording {{ {formed} }}\npcm.unusable {{ type plug }}\n")
    process = start("--microphone_device", "record", source="microphone", ALSA_CONFIG_PATH=str(tmp_path / "alsa.conf"))
    assert [process.stdout.readline(), process.stdout.readline()] == [b"ab c\n", b"cab\n"]
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0 and b"Listening to the microphone 'recording' at 16000 Hz" in process.stderr.read()
