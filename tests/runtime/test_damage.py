"""Cuts and holes, through every reader of audio."""

import io
import os

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.corpus.clip_files import wav_name
from deepspeech_training.feeding.augment.noise import NoiseSource
from deepspeech_training.runtime.audio import faults as audio_faults
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.ogg_pages import with_checksum
from deepspeech_training.runtime.audio.reading import audio_info, decode, read_audio, read_blocks, to_pcm16, write_wav
from tests.corpus.sounds import RATE, encoded
from tests.importers.corpora import archive, column, lay_out, run_import, samples

SECONDS = 12
SOUND = np.random.RandomState(0).uniform(-0.3, 0.3, SECONDS * RATE)
MP3 = encoded(SOUND, format="MP3")
FILES = {
    "a.wav": encoded(SOUND),
    "a.flac": encoded(SOUND, format="FLAC"),
    "a.ogg": encoded(SOUND, format="OGG"),
    "a.opus": encoded(SOUND, format="OGG", subtype="OPUS"),
    "a.mp3": MP3,
    "untagged.mp3": MP3[MP3.index(MP3[:2], 100) :],
}
COMPRESSED = list(FILES)[1:]
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
SRT = "".join(f"0:{second} --> 0:{second},9\n{word}\n\n" for second, word in enumerate(WORDS))


def damaged(name, how):
    content = FILES[name]
    middle = len(content) // 4 * 2
    rest = content[middle + 4096 :]
    return content[:middle] + {"cut": b"", "zeroed": bytes(4096) + rest, "dropped": rest}[how]


def ogg_pages(content):
    return [b"OggS" + page for page in content.split(b"OggS")[1:]]


# A zeroed block of a WAV is silence, and an MP3 with no tag does not say how long it should be.
DAMAGE = [("a.wav", "cut"), *((name, how) for name in COMPRESSED for how in ("cut", "zeroed", "dropped"))]
DAMAGE.remove(("untagged.mp3", "cut"))


@pytest.mark.parametrize("name, how", DAMAGE)
@pytest.mark.parametrize("read", [read_audio, lambda *arguments: list(read_blocks(*arguments))])
def test_reading_names_the_damage(tmp_path, caplog, name, how, read):
    path = str(lay_out(tmp_path, {name: damaged(name, how)}) / name)
    try:
        read(path, 8000)
    except AudioError as error:
        messages = [str(error)]
    else:
        messages = caplog.messages
    assert len(messages) == 1 and messages[0].startswith(f"{path}: truncated: ")


@pytest.mark.parametrize("name", FILES)
def test_sound_files_get_no_warning(tmp_path, caplog, name):
    path = str(lay_out(tmp_path, {name: FILES[name]}) / name)
    assert sum(map(len, read_blocks(path, RATE))) == len(read_audio(path, RATE)) >= len(SOUND)
    assert not caplog.messages and not audio_info(path).damage


@pytest.mark.parametrize("name, how", [case for case in DAMAGE if case[0] != "a.flac"])
def test_no_cue_gets_anothers_speech_on_any_run(tmp_path, capsys, name, how):
    talks = lay_out(tmp_path / "talks", {name: damaged(name, how), name.split(".")[0] + ".srt": SRT})
    whole = to_pcm16(decode(FILES[name], name).samples).astype(int)
    for _ in range(2):
        assert run_import("folder", talks, tmp_path) == 0
        assert f"W {talks / name}: truncated: " in capsys.readouterr().out
        kept = column(tmp_path / "talks.csv")
        assert kept == WORDS[: len(kept)] and 4 <= len(kept) <= 6
        for second, clip in enumerate(samples(tmp_path / "talks.csv")):
            np.testing.assert_allclose(clip, whole[second * RATE :][: 9 * RATE // 10], atol=1)


def test_a_holed_flac_gives_no_cue_after_the_hole(tmp_path, capsys):
    talks = lay_out(tmp_path / "talks", {"a.flac": damaged("a.flac", "dropped"), "a.srt": "0:09 --> 0:10\nlate\n"})
    assert run_import("folder", talks, tmp_path) == 1
    assert "a.srt:1: truncated" in capsys.readouterr().out


def test_a_clip_that_was_once_cut_from_after_a_hole_is_not_listed_again(tmp_path):
    talks = lay_out(tmp_path / "talks", {"a.ogg": damaged("a.ogg", "zeroed"), "a.srt": SRT})
    (tmp_path / "talks-wav").mkdir()
    for second in (0, 9):
        wav = wav_name(str(tmp_path / "talks-wav/a"), str(talks / "a.ogg"), (second, second + 0.9))
        write_wav(wav, np.zeros(RATE), RATE)
    assert run_import("folder", talks, tmp_path) == 0
    assert not samples(tmp_path / "talks.csv")[0].any(), "the earlier run's clips are not found"
    assert "nine" not in column(tmp_path / "talks.csv")


def test_a_wav_that_needs_no_converting_is_still_checked(tmp_path):
    files = {
        "ann/etc/PROMPTS": "a one\nb two",
        "ann/wav/a.wav": FILES["a.wav"],
        "ann/wav/b.wav": damaged("a.wav", "cut"),
    }
    source = lay_out(tmp_path / "source", {"ann.tgz": archive(files)})
    assert run_import("voxforge", source, tmp_path) == 0
    assert column(tmp_path / "voxforge.csv") == ["one"]
    assert "PROMPTS:2: truncated" in (tmp_path / "voxforge-skipped.log").read_text()


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.mp3", "untagged.mp3"])
def test_a_span_is_sound_only_before_a_hole(name):
    content = damaged(name, "dropped")
    assert not decode(content, name, 1, 2).truncation
    for start in (5, 8):
        try:
            assert "hole at" in decode(content, name, start, 2).truncation
        except AudioError as error:  # the MP3 decoder may give up there
            assert error.kind in ("truncated", "empty")


@given(st.sampled_from(["a.ogg", "a.opus", "a.mp3"]), st.floats(0.15, 0.9), st.integers(500, 3000), st.booleans())
def test_what_is_called_intact_is_as_it_was(tmp_path_factory, name, place, length, keeps_size):
    content = FILES[name]
    start = int(place * len(content))
    holed = content[:start] + bytes(length * keeps_size) + content[start + length :]
    path = str(lay_out(tmp_path_factory.mktemp("holed"), {name: holed}) / name)
    reasons = []
    intact = np.concatenate([[], *read_blocks(path, RATE, lambda _, why: reasons.append(why), stop_at_hole=True)])
    assert reasons and len(intact) > (place * SECONDS - 2.5) * RATE
    np.testing.assert_allclose(intact, decode(content, name).samples[: len(intact)], atol=1e-4)


def test_a_whole_page_that_is_missing_is_a_hole():
    pages = ogg_pages(FILES["a.opus"])
    assert "hole at 3.0 s" in decode(b"".join(pages[:5] + pages[6:]), "clip").truncation


def test_a_recording_of_a_live_stream_has_no_hole_at_its_start():
    pages = ogg_pages(FILES["a.opus"])
    assert all(with_checksum(page) == page for page in pages)
    assert not decode(b"".join(pages[:2] + pages[6:]), "clip").truncation
    holed = b"".join(pages[:2] + pages[6:9] + pages[10:])
    assert "hole at 3.0 s" in decode(holed, "clip").truncation


@pytest.mark.parametrize("tags", [b"TAG" + bytes(125), b"ID3\x03\0\0\0\0\x01\0" + bytes(128)], ids=["ID3v1", "ID3v2"])
def test_tags_between_joined_mp3s_are_no_hole(tags):
    assert not decode(MP3 + tags + MP3 + tags, "clip").truncation


@pytest.mark.parametrize("name", ["a.ogg", "a.opus"])
@pytest.mark.parametrize("tail", [b"TAG" + bytes(125), bytes(5000)], ids=["tag", "padding"])
def test_bytes_after_the_last_page_are_no_damage(name, tail):
    recording = decode(FILES[name] + tail, name)
    assert not recording.truncation and len(recording.samples) == len(SOUND)


@pytest.mark.parametrize("format, subtype", [("WAV", "PCM_16"), ("AIFF", "PCM_16"), ("OGG", "OPUS"), ("OGG", "VORBIS")])
def test_long_tags_do_not_hide_a_cut(format, subtype):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", RATE, 1, subtype, format=format) as sound:
        sound.title = sound.artist = sound.comment = "A talk, with all that its page said of it. " * 20
        sound.write(SOUND)
    content = file.getvalue()
    assert not decode(content, "whole").truncation
    assert decode(content[: len(content) // 2], "half").truncation


def test_a_long_file_is_searched_once_until_it_changes(tmp_path, monkeypatch):
    searches = []
    search = audio_faults.unbroken_ogg
    monkeypatch.setattr(audio_faults, "unbroken_ogg", lambda *given: searches.append(1) or search(*given))
    monkeypatch.setattr(audio_faults, "_LONG_FILE_BYTES", 1000)
    path = str(lay_out(tmp_path, {"a.ogg": damaged("a.ogg", "zeroed")}) / "a.ogg")
    assert all(decode(path, start=start, seconds=1).truncation for start in (7, 8, 9)) and len(searches) == 1
    lay_out(tmp_path, {"a.ogg": FILES["a.ogg"]})
    os.utime(path, (1e8, 1e8))
    assert not decode(path, start=7, seconds=1).truncation


def test_damaged_noise_is_named_and_used(tmp_path, caplog):
    lay_out(tmp_path, {"a.wav": damaged("a.wav", "cut"), "noise.csv": "wav_filename\na.wav\n"})
    assert NoiseSource(str(tmp_path / "noise.csv")).excerpt(0.5, 100, RATE).any()
    assert "a.wav: truncated: its header promises" in caplog.text
