"""Phone and video formats."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.runtime.audio import media
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import audio_info, decode, read_audio, read_blocks, stated_seconds
from deepspeech_training.runtime.base.files import AUDIO, file_kind, open_file
from tests.corpus.sounds import RATE, chirp, encoded, recoded, relative_error
from tests.importers.corpora import column, lay_out, run_import, samples

SOUND = chirp(5)
PICTURE = "-f lavfi -i color=s=32x32:r=5:d=8"
FORMS = {
    "index at the end.m4a": "",
    "index first.mp4": "-movflags +faststart",
    "fragments.mp4": "-movflags frag_keyframe+empty_moov -frag_duration 500000",
    "a.webm": "-ar 48000",
    "no duration.webm": "-ar 48000 -live 1",
    "a.3gp": "-ar 8000 -b:a 12.2k",
    "a.amr": "-ar 8000 -b:a 12.2k",
    "a.wma": "",
    "tagged.aac": "-write_id3v2 1 -metadata title=Radio",
    "a.wv": "",
    "a.avi": "-c:a pcm_s16le",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    return {name: Path(recoded(folder / name, SOUND, options)) for name, options in FORMS.items()}


def match(heard, expected):
    """By how many seconds `heard` is late, and its correlation with `expected` then."""
    size = 1 << 18
    products = np.fft.irfft(np.fft.rfft(heard, size) * np.conj(np.fft.rfft(expected, size)))
    lag = (products.argmax() + size // 2) % size - size // 2
    return lag / RATE, products.max() / np.linalg.norm(heard) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_its_sound_whole_and_in_spans(files, name):
    path = str(files[name])
    heard = read_audio(path, RATE)
    lag, likeness = match(heard, SOUND)
    # Bare AAC and fragments do not record their encoder's delay of one frame.
    assert abs(lag) <= (0.064 if name in ("tagged.aac", "fragments.mp4", "a.wma") else 0.006) and likeness > 0.8
    info = audio_info(path)
    assert abs(len(heard) / RATE - 5) < 0.13 and abs(info.seconds - len(heard) / RATE) < 0.01 and not info.damage

    whole = decode(files[name].read_bytes(), "clip")
    span = decode(path, start=3.25, seconds=1)
    expected = whole.samples[round(3.25 * whole.rate) :][: whole.rate]
    lag, likeness = match(span.samples, expected)
    assert len(span.samples) == whole.rate and abs(lag) * RATE / whole.rate < 0.01 and likeness > 0.9
    assert not whole.truncation and not span.truncation
    assert file_kind(files[name].read_bytes()[:512]) is AUDIO


def test_the_encoders_delay_is_taken_off(files):
    heard = read_audio(str(files["index at the end.m4a"]), RATE)
    assert relative_error(heard[: len(SOUND)], SOUND) < 0.1


def test_lossless_channels_are_exact(tmp_path):
    sides = np.stack([SOUND, chirp(5, pitch=400)], 1)
    path = recoded(tmp_path / ("it's -a.m4a" if os.name == "nt" else "it's: -a\n[error] name.m4a"), sides, "-c:a alac")
    np.testing.assert_array_equal(decode(path, channel=1).samples, sides[:, 1])
    np.testing.assert_array_equal(decode(path, start=2.5, seconds=1).samples, sides.mean(axis=1)[40000:56000])
    assert decode(path).truncation == "" and stated_seconds(path) == 5
    with pytest.raises(AudioError, match="no audio after|past the end"):
        decode(path, start=9)
    with pytest.raises(AudioError, match="too long"):
        decode(path, max_seconds=4)


def test_a_videos_sound_keeps_its_time_and_a_longer_picture_is_no_damage(tmp_path):
    path = recoded(tmp_path / "a.mkv", SOUND, "-c:v mpeg4 -c:a pcm_s16le", f"{PICTURE} -itsoffset 2")
    whole = decode(path)
    np.testing.assert_array_equal(whole.samples, np.concatenate([np.zeros(2 * RATE), SOUND]))
    np.testing.assert_array_equal(decode(path, start=2, seconds=1).samples, SOUND[:RATE])
    assert not whole.truncation and not audio_info(path).damage


def test_a_pause_in_the_recording_is_silence(tmp_path):
    path = recoded(tmp_path / "a.mka", SOUND, "-af asetpts=PTS+gt(T\\,2)*3/TB -c:a pcm_s16le")
    whole = decode(path)
    assert len(whole.samples) == 8 * RATE and not whole.samples[40000:70000].any() and not whole.truncation
    np.testing.assert_array_equal(whole.samples[-RATE:], SOUND[-RATE:])


def test_joined_aac_files_of_two_rates_keep_their_length(tmp_path):
    parts = [Path(recoded(tmp_path / f"{rate}.aac", SOUND, f"-ar {rate}")).read_bytes() for rate in (16000, 44100)]
    path = str(lay_out(tmp_path, {"joined.aac": b"".join(parts)}) / "joined.aac")
    assert 10 <= len(read_audio(path, RATE)) / RATE < 10.2 and 10 <= audio_info(path).seconds < 10.2


def test_a_track_that_starts_absurdly_late_is_refused(tmp_path):
    path = recoded(tmp_path / "a.mkv", SOUND, "-c:v mpeg4 -c:a pcm_s16le", f"{PICTURE} -itsoffset 9000")
    with pytest.raises(AudioError, match="starts after 9000 s"):
        decode(path)


def test_the_first_of_several_tracks_is_read_with_a_warning(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(media.log, "warning", lambda _, message: warnings.append(message))
    path = recoded(tmp_path / "a.mp4", SOUND, "-map 1 -map 0 -ac:1 2", "-f lavfi -i sine=d=5")
    assert match(read_audio(path, RATE), SOUND)[1] > 0.95 and decode(path).channels == 1
    assert warnings == [f"{path} has 2 sound tracks. The first is used."]


def test_a_video_without_sound(tmp_path):
    with pytest.raises(AudioError, match="a.mp4: empty: it has no sound track"):
        decode(recoded(tmp_path / "a.mp4", SOUND[:99], "-an -c:v mpeg4", PICTURE))


@pytest.mark.parametrize("name", ["index first.mp4", "fragments.mp4", "no duration.webm", "a.wma"])
def test_a_file_that_is_cut_short_is_known_to_be(files, name):
    content = files[name].read_bytes()
    content = content[: len(content) * 6 // 10]
    whole = decode(content, "clip")
    assert "it breaks off at" in whole.truncation and 1.5 < len(whole.samples) / whole.rate < 3.6
    assert not decode(content, "clip", 0.2, 1).truncation


def test_a_file_that_has_lost_its_index(files):
    with pytest.raises(AudioError, match="truncated: it lacks its index"):
        decode(files["index at the end.m4a"].read_bytes()[:9000], "clip")


@pytest.mark.parametrize("name", ["index at the end.m4a", "a.webm"])
def test_no_cue_is_cut_from_a_hole_or_after_it(files, tmp_path, name):
    content = bytearray(files[name].read_bytes())
    middle = len(content) // 2
    content[middle : middle + 1500] = bytes(1500)
    cues = "0:00.5 --> 0:01.5\nearly\n\n0:02 --> 0:03.5\nholed\n\n0:04 --> 0:04.5\nlate\n"
    talks = lay_out(tmp_path / "talks", {name: bytes(content), f"{Path(name).stem}.srt": cues})
    assert run_import("folder", talks, tmp_path) == 0
    assert column(tmp_path / "talks.csv") == ["early"]
    assert match(samples(tmp_path / "talks.csv")[0], SOUND[8000:24000])[1] > 0.9


@pytest.mark.parametrize(
    "playlist", ["#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{}\n", "ffconcat version 1.0\nfile {}"]
)
def test_a_playlist_is_not_followed(tmp_path, playlist):
    text = playlist.format("other.wav").encode()
    lay_out(tmp_path, {"other.wav": encoded(SOUND), "a.m4a": text, "b.m4a": b"\0\0\0\x08free\n" + text})
    with pytest.raises(AudioError, match="it is a playlist"):
        decode(str(tmp_path / "a.m4a"))
    with pytest.raises(AudioError, match="b.m4a"):
        decode(str(tmp_path / "b.m4a"))


def test_a_long_recording_is_read_in_flat_memory(tmp_path):
    path = recoded(
        tmp_path / "a.mka", SOUND[:99], "-map 0 -c:a flac", "-t 600 -f lavfi -i anullsrc=r=48000:cl=mono:n=48000"
    )
    tracemalloc.start()
    count = sum(map(len, read_blocks(path, 48000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600 * 48000 and peak < 30e6


def test_a_reader_that_stops_early_leaves_no_process(files, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *words, **options: started.append(start(*words, **options)) or started[-1]
    )
    decode(str(files["a.webm"]), seconds=0.1)
    assert started and None not in [process.returncode for process in started]


def test_a_remote_file_is_fetched_once_for_its_spans(files, monkeypatch):
    with open_file("memory://media/a.m4a", "wb") as file:
        file.write(files["index at the end.m4a"].read_bytes())
    copies, copy = [], media._copy
    monkeypatch.setattr(media, "_SHORT_FILE_BYTES", 0)
    monkeypatch.setattr(media, "_copy", lambda file: copies.append(file) or copy(file))
    for start in 1, 3:
        span = decode("memory://media/a.m4a", start=start, seconds=1)
        assert relative_error(span.samples, SOUND[start * RATE :][:RATE]) < 0.1
    assert len(copies) == 1


def test_a_manifest_lists_them_as_any_other_audio(files, tmp_path):
    write_csv(str(tmp_path / "set.csv"), [(files[name], 0, "yes") for name in ("a.3gp", "a.wma", "no duration.webm")])
    np.testing.assert_allclose(read_clips([str(tmp_path / "set.csv")], labelled=True).durations, [5] * 3, atol=0.1)


def test_only_these_formats_need_ffmpeg(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert len(decode(encoded(SOUND), "clip").samples) == len(SOUND)
    with pytest.raises(AudioError, match="pip install imageio-ffmpeg"):
        decode(str(files["a.wma"]))
