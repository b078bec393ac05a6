"""Audio on a pipe, as programs write it there, and from a microphone."""

import io
import os
import shutil
import struct
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from imageio_ffmpeg import get_ffmpeg_exe

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.piped import ENCODINGS, SampleFormat, piped_blocks
from deepspeech_training.runtime.audio.reading import to_pcm16, wav_bytes
from deepspeech_training.runtime.live import sources as live_sources
from deepspeech_training.runtime.live.sources import Microphone, Pipe, SourceSettings
from tests.runtime.serving.servers import eventually
from tests.tones import RATE, say

PCM = to_pcm16(say("abc"))
SAMPLES = PCM / 32768
WAV = wav_bytes(SAMPLES, RATE)
RAW = SampleFormat(RATE)


def read(content, raw=RAW, is_declared=False, size=997):
    chunks = (content[start : start + size] for start in range(0, len(content), size))
    return np.concatenate(
        [[], *(block.samples.mean(axis=1) for block in piped_blocks(chunks, "the pipe", raw, is_declared))]
    )


def ffmpeg(*options):
    command = [get_ffmpeg_exe(), "-loglevel", "error", "-f", "wav", "-i", "pipe:", *options, "pipe:"]
    return subprocess.run(command, input=WAV, stdout=subprocess.PIPE, check=True).stdout


def with_lengths(file_length, audio_length):
    return WAV[:4] + struct.pack("<I", file_length) + WAV[8:40] + struct.pack("<I", audio_length) + WAV[44:]


@pytest.mark.parametrize("size", [7, 997, 1 << 20])
@pytest.mark.parametrize("content", [WAV, PCM.tobytes(), PCM.tobytes() + b"\1"], ids=["wav", "raw", "half a sample"])
def test_reads_of_any_size(content, size):
    assert np.array_equal(read(content, size=size), SAMPLES)


@pytest.mark.parametrize("length", [0, 1, 1001, 4000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_false_length_loses_nothing(length):
    for file_length in 0, min(length + 36, 0xFFFFFFFF), 0xFFFFFFFF:
        assert np.array_equal(read(with_lengths(file_length, length)), SAMPLES)


def test_tags_and_further_headers_are_not_sound():
    tags = b"LIST" + struct.pack("<I", 301) + b"x" * 301 + b"\0"
    body = WAV[8:36] + tags + WAV[36:] + tags
    tagged = b"RIFF" + struct.pack("<I", len(body)) + body
    odd = io.BytesIO()
    soundfile.write(odd, np.zeros(11), RATE, "PCM_U8", format="WAV")
    assert np.array_equal(read(tagged + odd.getvalue() + WAV + tagged), [*SAMPLES, *[0] * 11, *SAMPLES, *SAMPLES])


def test_a_chunk_before_the_audio_may_have_any_name_as_in_a_file():
    content = WAV[:36] + b"(c) " + struct.pack("<I", 3) + b"me\0\0" + WAV[36:]
    assert np.array_equal(read(content), SAMPLES)


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64", "RIFX"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
def test_every_kind_of_sample(form, subtype):
    file = io.BytesIO()
    channels = np.stack([SAMPLES, SAMPLES / 2, -SAMPLES / 4], axis=1)
    soundfile.write(file, channels, RATE, subtype, "BIG" if form == "RIFX" else None, form.replace("RIFX", "WAV"))
    expected = soundfile.read(io.BytesIO(file.getvalue()))[0].mean(axis=1)
    assert read(file.getvalue()) == pytest.approx(expected, abs=1e-6)


def test_24_bits_in_the_low_end_of_32_as_arecord_writes_them():
    header = with_lengths(0x80000024, 0x80000000)[:44]
    content = header[:32] + struct.pack("<HH", 4, 24) + header[36:] + (PCM.astype("<i4") << 8).tobytes()
    assert np.array_equal(read(content), SAMPLES)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_raw_formats_are_those_of_ffmpeg(encoding):
    found = read(ffmpeg("-f", encoding, "-ac", "2"), SampleFormat(RATE, 2, encoding), is_declared=True)
    assert np.corrcoef(found, SAMPLES)[0, 1] > 0.999 and 0.7 < found.std() / SAMPLES.std() < 1.01


@pytest.mark.parametrize("options", ["-c:a pcm_s16le", "-c:a pcm_f32le", "-c:a pcm_s24le -rf64 always"])
def test_wav_from_ffmpeg(options):
    assert np.array_equal(read(ffmpeg(*options.split(), "-f", "wav")), SAMPLES)


@pytest.mark.skipif(not shutil.which("sox"), reason="sox is not installed")
@pytest.mark.parametrize("options", ["", "-b 24", "-e float", "-B"])
def test_wav_from_sox(options):
    command = f"sox -V0 -t s16 -r {RATE} -c 1 - -t wav {options} -".split()
    content = subprocess.run(command, input=PCM.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    assert np.array_equal(read(content), SAMPLES)


@pytest.mark.parametrize(
    "options", ["mp3", "mp3 -id3v2_version 0", "flac", "ogg", "adts", "aiff", "au", "caf", "w64", "matroska", "mpegts"]
)
def test_other_formats_are_refused_with_a_cure(options):
    with pytest.raises(UserError, match="the pipe has audio in another format. .*`ffmpeg .* -i FILE -f wav -`"):
        read(ffmpeg("-f", *options.split()))


@pytest.mark.parametrize(
    "content, message",
    [
        (b"a.wav\nb.wav\n", "has text"),
        ("řeč.wav\r\n".encode() * 300, "has text"),
        (b"\x1f\x8b\x08" + bytes(99), "has a compressed file"),
        (WAV[:30], "ends before its audio begins"),
        (WAV[:12] + WAV[36:], "damaged"),
        (WAV[:12] + b"JUNK\xff\xff\xff\x7f" + WAV[12:], "damaged, or over 16 MB"),
        (WAV[:20] + b"\x11" + WAV[21:], "compressed.*format 0x11"),
        (WAV[:22] + b"\0" + WAV[23:], "0 channels"),
        (WAV[:24] + bytes(4) + WAV[28:], "at 0 Hz"),
    ],
    ids=range(9),
)
def test_what_is_no_audio_is_named(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["f32le", "f32be", "f64le"])
def test_integers_that_are_declared_as_floats_are_named(encoding):
    with pytest.raises(UserError, match=f"its samples are not {encoding}. Check any --raw_format"):
        read(PCM.tobytes(), SampleFormat(RATE, 2, encoding), is_declared=True)


def test_samples_may_start_as_another_format_does():
    for start in b"\xff\xfb\x90\0", b"\xff\xf1\x50\x80\x10\0":
        assert np.array_equal(read(start + PCM.tobytes())[-len(PCM) :], SAMPLES)
    assert len(read(b"\x1f\x8b\0\0", is_declared=True)) == 2


def test_a_damaged_header_gives_audio_or_a_message():
    random = np.random.RandomState(0)
    for _ in range(300):
        content = np.frombuffer(WAV[:200], np.uint8).copy()
        content[random.randint(4, 44, 2)] = random.choice([0, 1, 3, 255, random.randint(256)], 2)
        try:
            assert len(read(content.tobytes())) <= 200
        except UserError as error:
            assert "the pipe" in str(error)


@pytest.fixture
def ends():
    reading, writing = os.pipe()
    with open(reading, "rb", 0), open(writing, "wb", 0) as writer:
        yield reading, writer


@pytest.mark.parametrize("blocks", [True, False])
def test_a_pipe_converts_each_rate_and_keeps_only_so_much(ends, monkeypatch, blocks):
    monkeypatch.setattr(live_sources, "_MOST_BYTES_AHEAD", 1000)
    reading, writer = ends
    os.set_blocking(reading, blocks)
    content = WAV + wav_bytes(say(20, "abc", rate=8000), 8000)
    feeder = threading.Thread(target=lambda: (writer.write(content), writer.close()))
    with Pipe(SourceSettings(), reading) as pipe:
        feeder.start()
        feeder.join(0.1)
        assert feeder.is_alive()
        found = np.concatenate(list(pipe.blocks(RATE)))
    assert np.array_equal(found[: len(PCM)], SAMPLES) and len(found) == 2 * len(PCM) + 20 * RATE


def test_a_stopped_pipe_gives_what_was_written_though_it_stays_open(ends):
    reading, writer = ends
    with Pipe(SourceSettings(), reading) as pipe:
        writer.write(WAV)
        eventually(lambda: pipe._arrivals.qsize())
        pipe.stop()
        assert np.array_equal(np.concatenate(list(pipe.blocks(RATE))), SAMPLES)


def test_a_stopped_pipe_takes_what_its_recorder_writes_last(ends, monkeypatch):
    monkeypatch.setattr(live_sources, "_LAST_READS_SECONDS", 3600)
    reading, writer = ends
    with Pipe(SourceSettings(), reading) as pipe:
        pipe.stop()
        writer.write(WAV)
        writer.close()
        assert np.array_equal(np.concatenate(list(pipe.blocks(RATE))), SAMPLES)


def test_an_empty_pipe_and_a_terminal(ends):
    reading, writer = ends
    writer.close()
    with Pipe(SourceSettings(), reading) as pipe, pytest.raises(UserError, match="No audio came"):
        list(pipe.blocks(RATE))
    controller, terminal = os.openpty()
    with open(controller), open(terminal), pytest.raises(UserError, match="is a terminal"):
        Pipe(SourceSettings(), terminal)


class PortAudioError(Exception):
    pass


@pytest.fixture
def library(monkeypatch):
    """Stands in for sounddevice, with one device that records only in stereo at 48 kHz, all its `blocks` at once."""
    device = {"index": 3, "name": "USB", "max_input_channels": 2, "default_samplerate": 48000.0}
    fake = SimpleNamespace(PortAudioError=PortAudioError, devices=[device], blocks=[], closed=[])

    def query_devices(wanted=None, kind=None):
        if kind and not (fake.devices and wanted in (None, 3, "usb")):
            raise ValueError if isinstance(wanted, str) else PortAudioError
        return device if kind else fake.devices

    def open_stream(rate, size, index, channels, dtype, callback):
        if (rate, channels) != (48000, 2) or not fake.blocks:
            raise PortAudioError("Device unavailable")

        def start():
            for level, has_overflowed in fake.blocks:
                callback(np.full((size, 2), level, dtype), size, None, SimpleNamespace(input_overflow=has_overflowed))

        return SimpleNamespace(start=start, close=lambda: fake.closed.append(True), samplerate=48000.0)

    fake.query_devices, fake.InputStream = query_devices, open_stream
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    return fake


@pytest.fixture
def warnings(monkeypatch):
    found = []
    monkeypatch.setattr(live_sources.log, "warning", lambda text, *values: found.append(text % values))
    return found


@pytest.mark.parametrize(
    "blocks, seconds, warning",
    [
        ([(0.1, False)] * 20, 1, ""),
        ([(0.1, True)] * 20, 1, "Audio was dropped"),
        ([(0.1, False)] * 1300, 60, "Audio was dropped"),
        ([(0, False)] * 120, 6, "Only zeros"),
    ],
    ids=["well", "overflow", "far behind", "muted"],
)
def test_a_microphone_in_its_own_form(library, warnings, blocks, seconds, warning):
    library.blocks = blocks
    count = 0
    with Microphone(SourceSettings(microphone_device="3")) as microphone:
        for samples in microphone.blocks(RATE):
            microphone.stop()
            count += len(samples)
    assert count == seconds * RATE and library.closed == [True]
    assert len(warnings) == bool(warning) and all(warning in each for each in warnings)


def test_what_is_wrong_with_a_microphone_is_named(library, monkeypatch):
    monkeypatch.setattr(live_sources, "_SECONDS_TO_NOTICE", 0.1)
    with pytest.raises(UserError, match="'7' does not name exactly one microphone.*\n  3  USB"):
        Microphone(SourceSettings(microphone_device="7"))
    with pytest.raises(UserError, match="Cannot record from the microphone 'USB': Device unavailable"):
        list(Microphone(SourceSettings()).blocks(RATE))
    library.blocks = [(0.1, False)]
    with pytest.raises(UserError, match="No more audio comes"):
        list(Microphone(SourceSettings(microphone_device="usb")).blocks(RATE))
    library.devices.clear()
    with pytest.raises(UserError, match="There is no microphone"):
        Microphone(SourceSettings())


@pytest.mark.parametrize(
    "error, message",
    [("ImportError", r"extra \[microphone\]"), ("OSError", "PortAudio library"), ("Exception", "cannot start")],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, error, message):
    (tmp_path / "sounddevice.py").write_text(f"raise {error}('no')")
    monkeypatch.syspath_prepend(str(tmp_path))
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(UserError, match=message):
        Microphone(SourceSettings())
