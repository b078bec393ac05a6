import shlex
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import decode, read_audio, read_blocks, resample, wav_bytes
from deepspeech_training.runtime.features import Framing
from tests.corpus.sounds import RATE, chirp, encoded, relative_error

SOUND = chirp()
WAV = wav_bytes(SOUND, RATE)


def saved(tmp_path, content, name="clip.wav"):
    (tmp_path / name).write_bytes(content)
    return str(tmp_path / name)


def with_lengths(riff, data):
    return WAV[:4] + struct.pack("<I", riff) + WAV[8:40] + struct.pack("<I", data) + WAV[44:]


@pytest.mark.parametrize(
    "format, subtype, tolerance",
    [
        ("WAV", "PCM_16", 0),
        ("WAV", "PCM_24", 0),
        ("WAV", "PCM_32", 0),
        ("WAV", "FLOAT", 0),
        ("WAVEX", "PCM_24", 0),
        ("FLAC", "PCM_16", 0),
        ("NIST", "PCM_16", 0),
        ("AIFF", "PCM_16", 0),
        ("WAV", "PCM_U8", 0.03),
        ("WAV", "ULAW", 0.03),
        ("MP3", None, 0.1),
        ("OGG", "VORBIS", 0.1),
        ("OGG", "OPUS", 0.2),
    ],
)
def test_formats_are_told_by_content(tmp_path, format, subtype, tolerance):
    path = saved(tmp_path, encoded(SOUND, format=format, subtype=subtype), "misnamed.raw")
    samples = read_audio(path, RATE)
    assert samples.dtype == np.float32
    assert relative_error(samples, SOUND) <= tolerance
    assert not decode(path).truncation


@pytest.mark.parametrize("rate", [8000, 44100])
def test_rates_and_channels_are_converted(tmp_path, rate):
    sound = chirp(rate=rate)
    path = saved(tmp_path, encoded(np.stack([1.5 * sound, 0.5 * sound], 1), rate))
    assert relative_error(read_audio(path, RATE), SOUND) < 0.01


@given(st.integers(1, 9000), st.sampled_from([8000, 11025, 22050, 44100, 48000]))
def test_resampled_audio_has_the_length_that_the_check_counts_on(length, rate):
    sample_by_sample = Framing(RATE, window_samples=1, step_samples=1)
    assert len(resample(np.ones(length, np.float32), rate, RATE)) == sample_by_sample.frame_counts(length / rate)


@pytest.mark.parametrize("rate", [RATE, 22050])
def test_blocks_join_up_to_the_whole(tmp_path, monkeypatch, rate):
    path = saved(tmp_path, encoded(chirp(rate=rate), rate, "MP3"))
    whole = read_audio(path, RATE)
    monkeypatch.setattr("deepspeech_training.runtime.audio.reading._BLOCK_VALUES", 3000)
    blocks = list(read_blocks(path, RATE))
    assert len(blocks) > 4
    np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-5)


@pytest.mark.parametrize(
    "riff, data", [(0, 0), (36, 0), (len(WAV) - 8, 0), (1060, 1024), (0xFFFFFFFF, 0xFFFFFFFF), (0x7FFFF024, 0x7FFFF000)]
)
def test_a_streamed_wav_is_read_to_its_end(tmp_path, riff, data):
    recording = decode(saved(tmp_path, with_lengths(riff, data)))
    assert np.array_equal(recording.samples, SOUND) and not recording.truncation


@pytest.mark.parametrize("tail", [b"LIST\x04\0\0\0INFO", b"TAG" + bytes(125)])
def test_tags_after_the_audio_are_not_sound(tail):
    assert np.array_equal(decode(WAV + tail, "clip").samples, SOUND)


def test_a_streamed_flac_is_read_to_its_end():
    content = bytearray(encoded(SOUND, format="FLAC"))
    content[22:26] = bytes(4)  # The sample count.
    recording = decode(bytes(content), "clip", max_seconds=2)
    assert np.array_equal(recording.samples, SOUND) and not recording.truncation
    with pytest.raises(AudioError, match="too long"):
        decode(bytes(content), "clip", max_seconds=0.5)


@pytest.mark.parametrize("start", [b"", b"ID3\x03\0\0\0\0\x01\0" + bytes(128)])
@pytest.mark.parametrize("rate", [RATE, 44100])
def test_an_mp3_without_a_length_tag_is_read_to_its_end(start, rate):
    # A loud start makes the first frame large, and so a length guessed from it short.
    sound = np.concatenate([np.random.RandomState(0).uniform(-0.5, 0.5, rate // 4), np.zeros(2 * rate)])
    content = encoded(sound, rate, "MP3")
    untagged = content[content.index(content[:2], 100) :]
    assert b"Xing" in content and b"Xing" not in untagged
    recording = decode(start + untagged, "clip")
    assert 2.25 <= len(recording.samples) / rate < 2.4 and not recording.truncation


@pytest.mark.parametrize("start", [b"", b"ID3\x03\0\0\0\0\x01\0" + bytes(128)])
def test_zeros_before_an_mp3s_first_frame_change_nothing(start):
    content = encoded(SOUND, format="MP3")
    assert np.array_equal(decode(start + bytes(300) + content, "clip").samples, decode(content, "clip").samples)


def test_mp3s_joined_end_to_end_are_read_whole():
    assert 4 <= len(decode(2 * encoded(chirp(2), format="MP3"), "clip").samples) / RATE < 4.3


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF", "NIST", "MP3", "OGG", "FLAC"])
def test_truncation_is_noticed(format):
    content = encoded(np.random.RandomState(0).uniform(-0.3, 0.3, 4 * RATE), format=format)
    try:
        assert decode(content[: len(content) * 3 // 4], "clip").truncation
    except AudioError as error:
        assert (format, error.kind) == ("FLAC", "truncated")


@pytest.mark.parametrize("format, subtype", [("WAV", "GSM610"), ("FLAC", None), ("MP3", None), ("OGG", "VORBIS")])
def test_a_span_is_that_part_of_the_whole_in_any_coding(format, subtype):
    content = encoded(chirp(6), format=format, subtype=subtype)
    whole = decode(content, "clip").samples
    for start in (1, 4):
        span = decode(content, "clip", start, 1).samples
        np.testing.assert_allclose(span, whole[start * RATE :][:RATE], atol=1e-4)


def test_spans():
    assert np.array_equal(decode(WAV, "clip", 0.25, 0.5).samples, SOUND[4000:12000])
    for rounded_duration in (0.97, 1.03):
        recording = decode(WAV, "clip", 0, rounded_duration)
        assert len(recording.samples) == RATE and not recording.truncation
    assert "ends at 1.00 s" in decode(WAV, "clip", 0.5, 2).truncation
    with pytest.raises(AudioError, match="past the end"):
        decode(WAV, "clip", 1.5)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "empty: the file has no bytes"),
        (WAV[:44], "empty: it has a header and no samples"),
        (b"\0\0\0\x20ftypM4A " + bytes(99), "truncated: it lacks its index"),
        (b"\x1aE\xdf\xa3" + bytes(99), "undecodable: FFmpeg says"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (encoded(SOUND * 32768, subtype="FLOAT"), "scale them"),
        (encoded(SOUND * np.nan, subtype="FLOAT"), "reach nan"),
        (encoded(SOUND, 10), "10 Hz"),
        (encoded(SOUND, format="OGG") + encoded(SOUND, format="OGG"), "several Ogg streams.*ffmpeg -i"),
    ],
    ids=range(10),
)
def test_unreadable_audio_is_named(tmp_path, content, message):
    with pytest.raises(AudioError, match=f"clip.wav: .*{message}"):
        read_audio(saved(tmp_path, content), RATE)


def test_the_suggested_command_keeps_a_file_name_as_one_word(tmp_path):
    path = saved(tmp_path, b"not audio at all", "it's $(here); now.m4a")
    with pytest.raises(AudioError) as error:
        decode(path)
    assert shlex.split(error.value.reason.split("with: ")[1])[:3] == ["ffmpeg", "-i", path]


@given(st.sampled_from(["WAV", "FLAC", "MP3"]), st.integers(0, 63), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_samples_or_a_reason(format, position, damage):
    content = encoded(SOUND[:2000], format=format)
    try:
        samples = decode(content[:position] + damage + content[position + len(damage) :], "clip", max_seconds=9).samples
    except AudioError as error:
        assert error.reason
    else:
        assert samples.ndim == 1 and np.isfinite(samples).all()
