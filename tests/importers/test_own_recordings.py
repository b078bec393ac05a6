import math
import os
import signal
import threading
from concurrent.futures import wait

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.importers import pipeline
from deepspeech_training.importers.audio_files import Utterance, file_name, write_recording
from deepspeech_training.importers.folder import find_recordings
from deepspeech_training.io import threads
from tests.importers.corpora import column, lay_out, noise, run_import, samples, sound, stamps

SRT = "1\n00:00:00,500 --> 00:00:01,500\n“Hello,”\n— it’s me…\n\n2\n00:00:02,000 --> 00:00:03,250\nSecond\n"


def test_a_recording_is_cut_at_its_cues_to_the_sample(tmp_path):
    talks = lay_out(tmp_path / "talks", {"One.FLAC": sound(4, "FLAC"), "one.cy.SRT": SRT, "one.txt": "ignored"})
    assert run_import("folder", talks, tmp_path / "out") == 0
    assert column(tmp_path / "out/talks.csv") == ["hello it's me", "second"]
    first, second = samples(tmp_path / "out/talks.csv")
    np.testing.assert_array_equal(first, noise(4)[8000:24000])
    np.testing.assert_array_equal(second, noise(4)[32000:52000])


def test_a_cue_keeps_a_space_that_the_alphabet_spells_with(tmp_path):
    cue = "1\n00:00:00,000 --> 00:00:01,000\na\u202fb  a\u00a0b\n"
    talks = lay_out(tmp_path / "talks", {"one.wav": sound(1), "one.srt": cue, "alphabet": " \na\nb\n\u202f\n"})
    assert run_import("folder", talks, tmp_path / "out", "--filter_alphabet", talks / "alphabet") == 0
    assert column(tmp_path / "out/talks.csv") == ["a\u202fb a b"]


def test_only_what_changed_is_done_again_even_inside_the_source(tmp_path, capsys):
    talks = lay_out(tmp_path / "talks", {"a.wav": sound(4), "a.srt": SRT, "b.wav": sound(1), "b.txt": "One\nline"})
    assert run_import("folder", talks, talks) == 0
    before = stamps(talks / "talks-wav")
    lay_out(talks, {"a.srt": SRT.replace("03,250", "03,500")})
    assert run_import("folder", talks, talks) == 0
    assert before.items() < stamps(talks / "talks-wav").items()
    assert "written by this run: 1\n" in capsys.readouterr().out
    assert [len(clip) for clip in samples(talks / "talks.csv")] == [16000, 24000, 16000]

    # A recording that is replaced by an older file.
    lay_out(talks, {"b.wav": sound(2)})
    os.utime(talks / "b.wav", (1e8, 1e8))
    assert run_import("folder", talks, talks) == 0
    assert len(samples(talks / "talks.csv")[2]) == 32000


@pytest.mark.parametrize("kind", ["folder", "kaldi"])
def test_corpora_of_one_name_never_take_each_others_audio(tmp_path, kind):
    for year, text in enumerate(["one", "two"]):
        files = {"a.wav": sound(seed=year), "a.txt": text, "wav.scp": "a a.wav", "text": f"a {text}"}
        lay_out(tmp_path / str(year) / "talks", files)
    for year in range(2):
        assert run_import(kind, tmp_path / str(year) / "talks", tmp_path) == 0
    for year, manifest in enumerate(["talks.csv.1.old", "talks.csv"]):
        np.testing.assert_array_equal(samples(tmp_path / manifest)[0], noise(1, seed=year))


def test_a_manifest_that_was_edited_is_kept(tmp_path, capsys):
    own = lay_out(tmp_path / "own", {"a.wav": sound(), "a.txt": "one"})
    for edit in ("", "", "a week of corrections", "another"):
        if edit:
            (tmp_path / "own.csv").write_text(edit)
        assert run_import("folder", own, tmp_path) == 0
    assert [path.read_text() for path in sorted(tmp_path.glob("own.csv.*"))] == ["a week of corrections", "another"]
    assert column(tmp_path / "own.csv") == ["one"] and "is now own.csv.2.old" in capsys.readouterr().out


def test_linked_folders_are_read_once(tmp_path):
    own = lay_out(tmp_path / "own", {"ann/a.caf": sound(form="CAF"), "ann/a.txt": "one"})
    (own / "ben").symlink_to(lay_out(tmp_path / "disk", {"b.wav": sound(), "b.txt": "İki"}))
    (own / "ann/up").symlink_to(own)
    assert run_import("folder", own, tmp_path / "out") == 0
    assert column(tmp_path / "out/own.csv") == ["one", "iki"]


def test_subfolders_are_speakers_and_stay_apart(tmp_path):
    clips = [f"audio/speaker{speaker}/day{day}/clip" for speaker in range(10) for day in range(2)]
    files = {f"{clip}{ending}": content for clip in clips for ending, content in ((".wav", sound()), (".txt", "yes"))}
    assert run_import("folder", lay_out(tmp_path / "own", files), tmp_path, "--dev_fraction", "0.2") == 0
    train, dev, test = (column(tmp_path / f"own-{name}.csv", "speaker") for name in ("train", "dev", "test"))
    assert (len(train), len(dev), len(test)) == (14, 4, 2)
    assert (len(set(train)), len(set(dev)), len(set(test)), len({*train, *dev, *test})) == (7, 2, 1, 10)


def test_every_unusable_file_is_named(tmp_path):
    late = "00:00:00,000 --> 00:00:01,000\nfine\n\n00:00:01,000 --> 00:00:09,000\ncut off\n\n00:00:09,000 00:00:10,000"
    files = {
        **{f"{name}.wav": sound(2) for name in ("alone", "late", "old", "twice", "video.converted")},
        **{f"{name}.txt": "text" for name in ("orphan", "phone", "video")},
        **dict.fromkeys(("phone.m4a", "video.mp4"), b"\0\0\0 ftypM4A "),
        **dict.fromkeys(("twice.en.srt", "twice.de.srt"), SRT),
        "late.srt": late,
        "old.txt": "é".encode("latin-1"),
    }
    assert run_import("folder", lay_out(tmp_path / "own", files), tmp_path) == 0
    assert column(tmp_path / "own.csv") == ["fine", "text"]
    report = (tmp_path / "own-skipped.log").read_text()
    expected = [
        "alone.wav: no text",
        "orphan.txt: missing",
        "old.txt:1 is not UTF-8",
        "phone.txt: undecodable: FFmpeg says",
        "late.srt:7: bad cue",
    ]
    expected += ["late.srt:4: truncated", "twice.wav: several texts", "video.mp4: duplicate"]
    assert [words for words in expected if words not in report] == []
    assert len(report.splitlines()) == len(expected)


def test_importing_nothing_is_an_error_that_keeps_the_last_manifest(tmp_path, capsys):
    own = lay_out(tmp_path / "own", {"a.wav": sound(), "a.txt": "one"})
    assert run_import("folder", own, tmp_path) == 0
    assert run_import("folder", lay_out(own, {"a.txt": "[music]"}), tmp_path) == 1
    assert "E Nothing could be imported" in capsys.readouterr().out
    assert column(tmp_path / "own.csv") == ["one"]


def test_kaldi_segments_with_paths_from_the_recipe(tmp_path):
    files = {
        "audio/my talk.flac": sound(4, "FLAC"),
        "data/train/wav.scp": "talk\t/usr/bin/flac  -c -d -s 'audio/my talk.flac' |\n",
        "data/train/segments": "a/1 talk 0.5 1.5\nb2 talk 3 -1\nc3 talk 2 1\n",
        "data/train/text": "a/1  Ni3 <unk>\r\n\r\nb2 007\r\nc3 backwards\r\nd4 nowhere",
        "data/train/utt2spk": "a/1 ann\nb2 ben\n",
    }
    assert run_import("kaldi", lay_out(tmp_path, files) / "data/train", tmp_path / "out") == 0
    manifest = tmp_path / "out/train.csv"
    assert (column(manifest), column(manifest, "speaker")) == (["Ni3 <unk>", "007"], ["ann", "ben"])
    np.testing.assert_array_equal(samples(manifest)[1], noise(4)[48000:])
    report = (tmp_path / "out/train-skipped.log").read_text()
    assert "segments:3: malformed row" in report and "text:5: missing: segments has no d4" in report
    assert [path.name for path in (tmp_path / "out").glob("*.csv")] == ["train.csv"]


@pytest.mark.parametrize(
    "entry, is_read",
    [
        ("a.wav", True),
        ("sox a.wav -r 16k -c 1 -t wav - |", True),
        ("sph2pipe -f wav -p a.wav|", True),
        ("sox a.wav -t wav - speed 0.9 |", False),
        ("/opt/sph2pipe -f wav -p -c 1 a.wav |", True),
        ("sph2pipe -f wav -t 0:0.5 a.wav |", False),
        ("ffmpeg -i a.wav -f wav -ar 16000 -ab 16 -ac 1 - |", True),
        ("ffmpeg -nostdin -loglevel error -i 'a.wav' -acodec pcm_s16le -f wav pipe:1 2>/dev/null |", True),
        ("ffmpeg -f wav -i a.wav -f wav -bitexact - < /dev/null |", True),
        ("ffmpeg -f s16le -i a.wav -f wav - |", False),
        ("ffmpeg -ss 0.5 -i a.wav -f wav - |", False),
        ("ffmpeg -i a.wav -af atempo=0.9 -f wav - |", False),
        ("touch ran; cat a.wav |", False),
        ("cat $(touch ran) |", False),
    ],
)
def test_a_kaldi_command_is_understood_or_skipped_but_never_run(tmp_path, monkeypatch, capsys, entry, is_read):
    monkeypatch.chdir(lay_out(tmp_path, {"a.wav": sound(), "set/wav.scp": f"a {entry}", "set/text": "a yes"}))
    assert run_import("kaldi", "set", "out") == (0 if is_read else 1)
    assert ("wav.scp:1: command: commands are never run" in capsys.readouterr().out) != is_read
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "entry, field, expected",
    [
        ("sph2pipe -f wav -p -c 1 a.sph |", None, 0),
        ("sph2pipe -c 2 -f wav a.sph |", None, 1),
        ("sph2pipe -f wav -c2 a.sph |", "0", 1),
        ("sox a.sph -t wav - remix 2 |", "", 1),
        ("a.sph", "0", 0),
        ("sph2pipe -f wav a.sph |", "1", 1),
        ("ffmpeg -i a.sph -ac 1 -f wav - |", "0", [0, 1]),
        ("a.sph", "2", "no channel 3"),
        ("a.sph", "B", "segments:1: malformed row"),
        ("sph2pipe -f wav -c 1 a.sph |", "1", "leaves only 0"),
    ],
)
def test_kaldi_takes_the_channel_that_is_asked_for(tmp_path, capsys, entry, field, expected):
    sides = np.stack([noise(1, seed=1), noise(1, seed=2)], 1)
    soundfile.write(str(tmp_path / "a.sph"), sides, 16000, format="NIST")
    segments = {} if field is None else {"segments": f"a a 0 1 {field}"}
    lay_out(tmp_path, {"wav.scp": f"a {entry}", "text": "a yes", **segments})
    if isinstance(expected, str):
        assert run_import("kaldi", tmp_path, tmp_path / "out") == 1 and expected in capsys.readouterr().out
        return
    assert run_import("kaldi", tmp_path, tmp_path / "out") == 0
    (clip,) = samples(tmp_path / f"out/{tmp_path.name}.csv")
    np.testing.assert_allclose(clip, sides[:, np.ravel(expected)].mean(axis=1), atol=0.5)


def test_both_sides_of_a_call_and_a_corrected_channel(tmp_path):
    sides = np.stack([noise(1, seed=1), noise(1, seed=2)], 1)
    soundfile.write(str(tmp_path / "call.wav"), sides, 16000)
    for first, second in (0, 1), (1, 0):
        files = {"wav.scp": "c ../call.wav", "text": "a yes\nb no", "segments": f"a c 0 1 {first}\nb c 0 1 {second}"}
        assert run_import("kaldi", lay_out(tmp_path / "set", files), tmp_path) == 0
        np.testing.assert_array_equal(samples(tmp_path / "set.csv"), sides.T[[first, second]])


def test_one_speakers_folder_is_one_speaker(tmp_path, capsys):
    files = {f"reader/{take}.wav": sound(seed=take) for take in range(4)}
    files.update({f"reader/{take}.txt": "yes" for take in range(4)})
    assert run_import("folder", lay_out(tmp_path / "own", files), tmp_path) == 0
    assert column(tmp_path / "own.csv", "speaker") == ["reader"] * 4
    assert "too few speakers" in capsys.readouterr().out


def test_sigterm_ends_an_import_after_the_clip_in_hand_and_leaves_no_partial_file(tmp_path, monkeypatch):
    all_started = threading.Event()

    def write_until_stopped(utterances, max_seconds, stop):
        all_started.wait(10)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        stop.wait(10)
        return write_recording(utterances, max_seconds, stop)

    monkeypatch.setattr(threads, "wait", lambda workers, timeout: all_started.set() or wait(workers, timeout))
    monkeypatch.setattr(pipeline, "write_recording", write_until_stopped)
    talks = lay_out(tmp_path / "talks", {"a.wav": sound(4), "a.srt": SRT})
    assert run_import("folder", talks, tmp_path / "out") == 128 + signal.SIGTERM
    assert [path.suffix for path in (tmp_path / "out").rglob("*.*")] == [".wav"]


def test_a_kaldi_key_with_two_values_is_refused(tmp_path, capsys):
    lay_out(tmp_path, {"wav.scp": "a a.wav", "text": "a yes\na no"})
    assert run_import("kaldi", tmp_path, tmp_path / "out") == 1
    assert "text:2 gives a another value" in capsys.readouterr().out


def test_cuts_across_blocks_and_past_the_end(tmp_path):
    lay_out(tmp_path, {"long.wav": sound(140)})  # over two of the decoder's blocks
    spans = [(130, 132), (65, 66), (65.5, 65.6), (0, 1), (139, 140.5), (138, math.inf), (141, 142), (2, math.inf)]
    cuts = [Utterance("", str(tmp_path / "long.wav"), str(tmp_path / f"{span}.wav"), "", "", span) for span in spans]
    outcomes = write_recording(cuts, max_seconds=10)
    for cut in cuts[:-2]:
        start, end = (round(min(time, 140) * 16000) for time in cut.span)
        assert np.array_equal(np.fromfile(cut.wav, np.int16)[22:], noise(140)[start:end])
    assert [outcomes[cut.wav].kind for cut in cuts[-2:]] == ["truncated", "too long"]


@given(st.text("./\\%2EF\0a", min_size=1), st.text("./\\%2EF\0a", min_size=1))
def test_file_names_are_distinct_and_stay_in_their_folder(one, other):
    assert (file_name(one) == file_name(other)) == (one == other)
    assert file_name(one)[0] != "." and not set(file_name(one)) & set("/\\\0")


def test_names_that_are_as_long_as_a_name_can_be(tmp_path):
    one, two = "ก" * 83 + "1", "ก" * 83 + "2"
    files = {f"{one}.wav": sound(4), f"{one}.srt": SRT, f"{two}.wav": sound(1), f"{two}.txt": "Third"}
    assert run_import("folder", lay_out(tmp_path / "talks", files), tmp_path / "out") == 0
    assert column(tmp_path / "out/talks.csv") == ["hello it's me", "second", "third"]
    assert file_name(one) != file_name(two)


def test_a_text_is_found_whichever_way_the_accents_of_its_name_are_stored(tmp_path):
    files = {
        "e\u0301te\u0301.wav": sound(seed=1),
        "\u00c9t\u00e9.txt": "One",
        "\u0439.wav": sound(),
        "\u0438\u0306.txt": "Two",
    }
    assert run_import("folder", lay_out(tmp_path / "talks", files), tmp_path / "out") == 0
    assert sorted(column(tmp_path / "out/talks.csv")) == ["one", "two"]


def test_the_clips_of_a_corpus_are_no_recordings_to_align_or_label(tmp_path):
    files = {"a.wav": sound(4), "a.srt": SRT, "old-wav/b.wav": sound(), "old.csv": "notes\nold-wav/b.wav"}
    files.update({"corpus/labelled-wav/c.wav": sound(), "corpus/labelled-work/.lock": ""})
    talks = lay_out(tmp_path / "talks", files)
    assert run_import("folder", talks, talks / "corpus") == 0
    found = find_recordings(talks, tmp_path / "out", pytest.fail)
    assert [audio.name for audio, _ in found] == ["a.wav", "b.wav"]
    assert len(find_recordings(talks / "corpus/talks-wav", tmp_path / "out", pytest.fail)) == 2
