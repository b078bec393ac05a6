import logging
import os
import shutil

import numpy as np
import pytest

from deepspeech_training.corpus.check import check_set
from deepspeech_training.corpus.clips import AudioSource, ClipSet
from deepspeech_training.corpus.prepare import (
    alphabet_from_manifests,
    prepare_test_set,
    prepare_training_set,
    warn_of_shared_clips,
)
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.corpus.splits import split_off_dev
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.features import Framing
from tests.corpus.sounds import RATE, chirp, encoded, make_set

ENGLISH, FRAMING = Alphabet.english(), Framing(RATE, 512, 320)


def prepare(*paths, limit=0, reverse=False, **settings):
    return prepare_training_set(paths, ENGLISH, FRAMING, CheckSettings(**settings), limit, reverse)


def kinds(path, alphabet=ENGLISH, **settings):
    return [(each.line, each.kind) for each in check_set([path], alphabet, FRAMING, CheckSettings(**settings)).findings]


@pytest.fixture
def flawed(tmp_path):
    path = make_set(tmp_path, ["Fine", *["text"] * 6, "ab" * 30, " ", "naïve!", "fine"])
    (tmp_path / "set1.wav").unlink()
    (tmp_path / "set2.wav").write_bytes(b"")
    (tmp_path / "set3.wav").write_bytes((tmp_path / "set3.wav").read_bytes()[:20000])
    (tmp_path / "set4.wav").write_bytes(b"not audio at all")
    write_wav(str(tmp_path / "set5.wav"), np.full(RATE, 0.01), RATE)
    write_wav(str(tmp_path / "set6.wav"), chirp(3), RATE)
    (tmp_path / "set10.wav").write_bytes(encoded(chirp(), format="FLAC"))
    return path


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded."""
    names, decode = [], AudioSource.decode
    monkeypatch.setattr(AudioSource, "decode", lambda self: names.append(os.path.basename(self.path)) or decode(self))
    return names


def test_every_fault_is_found_at_its_line_with_and_without_the_cache(flawed):
    expected = ["missing", "empty", "truncated", "undecodable", "silent", "too long", "too short"]
    expected += ["empty transcript", "outside the alphabet", "duplicate"]
    assert kinds(flawed, max_clip_seconds=2) == kinds(flawed, max_clip_seconds=2) == list(enumerate(expected, 3))


def test_ctc_needs_a_frame_for_each_label_and_each_repeat(tmp_path):
    # One second is 49 frames.
    path = make_set(tmp_path, ["ab" * 24 + "a", "ab" * 25, "a" * 25, "a" * 25 + "b"])
    assert kinds(path) == [(3, "too short"), (5, "too short")]
    assert kinds(path, Alphabet(("a", "b", "ab"))) == []
    assert kinds(make_set(tmp_path, ["日本" * 8, "日本" * 9]), Alphabet.utf8_bytes()) == [(3, "too short")]


def test_a_transcript_far_too_short_for_its_audio_is_remarked_on_and_kept(tmp_path):
    path = make_set(tmp_path, ["a"] + ["one two three", "four five six ten"] * 10)
    assert kinds(path) == [(2, "odd pace")]
    assert len(prepare(path, bad_clips="stop")) == 21


def test_auto_skips_up_to_five_percent(tmp_path, caplog):
    assert len(prepare(make_set(tmp_path, ["1"] + ["one"] * 19))) == 19
    assert f"{tmp_path}/set.csv:2: {tmp_path}/set0.wav: outside the alphabet" in caplog.text
    with pytest.raises(UserError, match="--bad_clips stop allows none"):
        prepare(str(tmp_path / "set.csv"), bad_clips="stop")
    path = make_set(tmp_path, ["1"] + ["one"] * 18)
    with pytest.raises(
        UserError, match=r"(?s)5\.3%.*U\+0031 DIGIT ONE\): 1 time, first at .*set.csv:2.*--bad_clips skip"
    ):
        prepare(path)
    assert len(prepare(path, bad_clips="skip")) == 18


def test_twenty_faults_are_shown_and_all_are_written(tmp_path):
    with pytest.raises(UserError) as error:
        prepare(make_set(tmp_path, [""] * 25), bad_clips="skip", report_dir=str(tmp_path / "reports"))
    assert str(error.value).count("the row has no text") == 20
    (report,) = (tmp_path / "reports").iterdir()
    assert str(report) in str(error.value) and report.read_text().count("the row has no text") == 25


def test_dropped_characters_are_listed(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    clips = prepare(make_set(tmp_path, ["Yes, sir, no."]), drop_unknown_characters=True)
    assert clips[0].transcript == "yes sir no"
    assert "',' (U+002C COMMA): 2 times" in caplog.text


def test_a_test_set_keeps_all_that_can_be_read(flawed, caplog):
    clips, unreadable = prepare_test_set(flawed, ENGLISH, FRAMING, CheckSettings("stop", max_clip_seconds=2))
    assert [(finding.line, finding.kind) for finding in unreadable] == [
        (3, "missing"),
        (4, "empty"),
        (6, "undecodable"),
    ]
    assert sorted(clips.columns["line"]) == [2, 5, 7, 8, 9, 10, 11, 12]
    assert all(len(clip.read(RATE)) == round(clip.duration * RATE) for clip in clips)
    assert "3 cannot be read" in caplog.text


def test_sets_are_merged_by_true_length_then_reversed_then_limited(tmp_path):
    paths = make_set(tmp_path, ["long", "mid"], "a.csv"), make_set(tmp_path, ["short"], "b.csv")
    write_wav(str(tmp_path / "a0.wav"), chirp(2, 8000), 8000)
    write_wav(str(tmp_path / "b0.wav"), chirp(0.5, 48000), 48000)
    assert list(prepare(*paths).transcripts) == ["short", "mid", "long"]
    assert list(prepare(*paths, limit=2, reverse=True).transcripts) == ["long", "mid"]


def test_only_changed_files_are_decoded_again(tmp_path, decoded):
    path = make_set(tmp_path, ["one", "two"])
    before = sorted(os.listdir(tmp_path))
    stamp = prepare(path)[1].stamp()
    decoded.clear()
    assert kinds(path) == [] and decoded == []
    status = os.stat(tmp_path / "set1.wav")
    write_wav(str(tmp_path / "set1.wav"), np.zeros(RATE), RATE)
    os.utime(tmp_path / "set1.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert kinds(path) == [(3, "silent")] and decoded == ["set1.wav"]
    assert prepare_test_set(path, ENGLISH, FRAMING, CheckSettings())[0][1].stamp() != stamp
    assert sorted(os.listdir(tmp_path)) == before


@pytest.mark.parametrize("slow_seconds", [0, 60])
def test_files_are_matched_to_their_rows_on_slow_and_fast_disks(tmp_path, monkeypatch, slow_seconds):
    monkeypatch.setattr("deepspeech_training.corpus.measure._SLOW_FILE_SECONDS", slow_seconds)
    path = make_set(tmp_path, ["text"] * 50)
    (tmp_path / "set40.wav").unlink()
    assert kinds(path) == [(42, "missing")]


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = make_set(tmp_path, ["one"])
    prepare(path)
    (cache,) = (tmp_path / "cache").rglob("*.npy")
    cache.write_bytes(cache.read_bytes()[:-5])
    assert prepare(path)[0].duration == 1
    monkeypatch.setenv("XDG_CACHE_HOME", path)
    assert prepare(path)[0].duration == 1
    assert "Cannot keep the check's results" in caplog.text


def test_spans_of_one_recording_are_different_clips(tmp_path):
    write_wav(str(tmp_path / "talk.wav"), chirp(3), RATE)
    rows = [f'{{"audio_filepath": "talk.wav", "offset": {start}, "duration": 1, "text": "a"}}' for start in (0, 1)]
    (tmp_path / "set.jsonl").write_text("\n".join(rows))
    for _ in range(2):
        first, second = prepare(str(tmp_path / "set.jsonl"))
        assert first.stamp() != second.stamp() and not kinds(str(tmp_path / "set.jsonl"))
        assert np.array_equal(second.read(RATE), chirp(3)[RATE : 2 * RATE])


def test_the_fingerprint_follows_the_clips_and_not_the_folder(tmp_path):
    (tmp_path / "a").mkdir()
    fingerprint = prepare(make_set(tmp_path / "a", ["one", "two"])).fingerprint
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert prepare(str(tmp_path / "b/set.csv")).fingerprint == fingerprint
    assert prepare(make_set(tmp_path / "a", ["one", "too"])).fingerprint != fingerprint


def test_shared_audio_is_found_under_another_name(tmp_path, caplog):
    train = prepare(make_set(tmp_path, ["one", "two"], "train.csv"))
    dev = prepare(make_set(tmp_path, ["two", "six"], "dev.csv", pitch=201))
    warn_of_shared_clips({"train": train, "dev": dev, "test": prepare(make_set(tmp_path, ["a"], pitch=300))})
    (warning,) = caplog.messages
    assert "dev shares 1 of its 2 clips with train" in warning and warning.endswith("train.csv:3")


def synthetic(speakers):
    count = len(speakers)
    return ClipSet(
        "set", path=["a.wav"] * count, speaker=speakers, duration=np.arange(count), checksum=np.arange(count)
    )


def test_a_dev_split_keeps_speakers_apart(caplog):
    clips = synthetic([f"s{index % 20}" for index in range(200)])
    train, dev = split_off_dev(clips, 0.1, seed=1)
    assert (len(train), len(dev)) == (180, 20) and not caplog.messages
    assert not set(train.columns["speaker"]) & set(dev.columns["speaker"])
    assert split_off_dev(clips, 0.1, 1)[1].fingerprint == dev.fingerprint != split_off_dev(clips, 0.1, 2)[1].fingerprint


@pytest.mark.parametrize("speaker", ["", "the only one"])
def test_a_dev_split_says_when_it_cannot_keep_speakers_apart(caplog, speaker):
    assert [len(part) for part in split_off_dev(synthetic([speaker] * 50), 0.1, 1)] == [45, 5]
    assert "flatter" in caplog.text
    with pytest.raises(UserError, match="too few"):
        split_off_dev(synthetic([speaker]), 0.1, 1)


@pytest.mark.parametrize(
    "transcripts, labels",
    [(["Ça  va", "C\u0327A #"], " #avç"), (["Işık İ"], " ikış"), (["\u095b \u1112\u1161\u11ab"], " \u095b한")],
)
def test_a_generated_alphabet_spells_its_transcripts(tmp_path, transcripts, labels):
    path = make_set(tmp_path, transcripts)
    alphabet = alphabet_from_manifests([path])
    assert "".join(alphabet.labels) == labels and not kinds(path, alphabet)


def test_a_turkish_name_does_not_give_another_language_the_turkish_rule_for_i(tmp_path, caplog):
    german = ["Ich bin in İzmir", "wir sind hier mit ihm", "die Insel ist niedlich", "sie ist die ihrige mir dir Yıl"]
    path = make_set(tmp_path, german)
    alphabet = alphabet_from_manifests([path])
    assert alphabet.normalize(german[0]) == "ich bin in izmir"
    assert kinds(path, alphabet) == [(5, "outside the alphabet")] and "leaves out ı" in caplog.text
