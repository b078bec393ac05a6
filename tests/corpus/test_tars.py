"""Tar archives as data sets."""

import gzip
import io
import json
import os
import subprocess
import tarfile

import numpy as np
import pytest
import soundfile

from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.corpus.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.audio.reading import wav_bytes
from tests.corpus.sounds import RATE, chirp
from tests.corpus.wrong_files import LFS_POINTER, tar_bytes
from tests.trainer import assert_same_variables, command, reported_loss, train

WAV = wav_bytes(chirp(), RATE)
PAIR = [("one.wav", WAV), ("one.txt", b"one")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, content):
    with replacing(path) as file:
        file.write(content if isinstance(content, bytes) else tar_bytes(content))
    return path


def flac(samples):
    file = io.BytesIO()
    soundfile.write(file, soundfile.read(io.BytesIO(wav_bytes(samples, RATE)), dtype="int16")[0], RATE, format="FLAC")
    return file.getvalue()


def content(path):
    return [(clip.transcript, clip.speaker, clip.read(RATE).tobytes()) for clip in read_clips([str(path)])]


def pairs(path):
    clips, malformed = read_manifest(path)
    assert not malformed
    return [(clip.id.partition(".tar:")[2], clip.transcript) for clip in clips]


@pytest.mark.parametrize("path", ["set.tar", "memory://tars/set.tar"])
@pytest.mark.parametrize("tar_format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_audio_is_read_in_place(path, tar_format):
    name = "ü" * 40 + "/" + "n" * 60
    members = [*PAIR, (f"{name}.json", b"{}"), (f"{name}.TXT", "čaj".encode()), (f"{name}.flac", flac(chirp(2)))]
    first, second = read_clips([write(path, tar_bytes(members, tar_format))], labelled=True)
    assert (first.transcript, second.transcript) == ("one", "čaj") and second.id.endswith(f"set.tar:{name}.flac")
    assert np.array_equal(first.read(RATE), chirp()) and np.array_equal(second.read(RATE), chirp(2))


def test_an_archive_as_tar_and_editors_make_it():
    members = [
        ("./set/b.1.wav", WAV),
        ("./set/._a.wav", b"\0\5\x16\7"),
        ("./set/a.txt", b"\xef\xbb\xbfa long\r\nline\r\n"),
        ("./set/a.raw.txt", b"A LONG LINE."),
        ("./set/b.1.txt", b"b\n"),
        ("./set/a.wav", WAV),
        ("__meta__/notes.txt", b"notes"),
        ("./set/a.wav", WAV),
        ("./set/a.txt", b"again"),
    ]
    expected = [("set/b.1.wav", "b"), ("set/a.wav", "a long line"), ("set/a.wav", "again")]
    assert pairs(write("set.tar", members)) == expected


def test_a_hard_link_is_its_file():
    for name, stored in PAIR:
        write(name, stored)
        os.link(name, name.replace("one", "two"))
    with tarfile.open("set.tar", "w") as archive:
        for name in ("one.wav", "one.txt", "two.wav", "two.txt"):
            archive.add(name)
    first, second = content("set.tar")
    assert first == second


def test_each_faulty_sample_is_named():
    faulty = [("a.wav", WAV), ("b.txt", b"b"), ("c.wav", WAV), ("c.txt", b"\xe9"), ("d.txt", b"d"), ("d.wav", b"junk")]
    output = command("check", write("set.tar", [*PAIR, *faulty]), status=1)
    for fault in (
        "set.tar:a.wav: malformed row: the archive has no .txt",
        "set.tar:b.txt: malformed row: the archive has no audio",
        "set.tar:c.wav: malformed row: c.txt:1 is not UTF-8",
        "set.tar:d.wav: undecodable",
    ):
        assert fault in output
    assert len(read_clips(["set.tar"])) == 3  # Noise needs no transcripts.


SECOND_HEADER = 512 + -(-len(WAV) // 512) * 512


@pytest.mark.parametrize(
    "name, stored, message",
    [
        ("set.tar.gz", gzip.compress(tar_bytes(PAIR)), "is compressed.*gunzip"),
        ("set.tar", LFS_POINTER, "git lfs pull"),
        ("set.tar", tar_bytes(PAIR)[:2000], "not a whole tar"),
        ("set.tar", tar_bytes(PAIR)[:SECOND_HEADER], "not a whole tar"),
        ("set.tar", tar_bytes(PAIR).replace(b"one.txt", b"one.txu"), "not a whole tar"),
        ("set.tar", tar_bytes(PAIR[:1]), "no transcripts"),
        ("set", tar_bytes(PAIR[1:]), "tar archive with no audio"),
    ],
    ids=["gzip", "pointer", "cut in a file", "cut between files", "damaged header", "no text", "no audio"],
)
def test_an_archive_that_cannot_serve_is_refused(name, stored, message):
    with pytest.raises(UserError, match=message):
        read_manifest(write(name, stored))


def test_a_range_of_shards_is_one_set_unless_a_file_has_that_name():
    assert list(shards(["{1..0}/s-{9..10}.tar"])) == ["1/s-9.tar", "1/s-10.tar", "0/s-9.tar", "0/s-10.tar"]
    write("s-09.tar", PAIR)
    write("s-10.tar", [("one.wav", b"junk"), ("one.txt", b"bad"), ("two.wav", WAV), ("two.txt", b"two")])
    assert [clip.transcript for clip in read_clips(["s-{09..10}.tar"])] == ["one", "two"]
    with pytest.raises(UserError, match="Cannot read the archive s-11.tar"):
        read_manifest("s-{10..99999999999}.tar")
    assert pairs(write("s-{09..10}.tar", PAIR)) == [("one.wav", "one")]


def test_the_tar_that_convert_writes_is_a_data_set():
    write("one.wav", WAV)
    write("a.csv", b'wav_filename,transcript,speaker\none.wav,"one, two",ann\n')
    command("convert", "a.csv", "out.tar", "--include", write("readme.txt", b"hello"))
    assert content("out.tar") == content("a.csv")


def test_an_sdb_made_from_a_tar_holds_wav():
    write("set.tar", [("one.flac", flac(chirp())), ("one.txt", b"one")])
    command("check", "set.tar", "--write_clean", "clean.sdb")
    with open("clean.sdb", "rb") as file:
        assert WAV in file.read()


def tone_members(tones):
    members = []
    for clip in read_manifest(str(tones / "train.csv"))[0]:
        name = os.path.basename(clip.id)
        members += [(name, (tones / name).read_bytes()), (name.replace(".wav", ".txt"), clip.transcript.encode())]
    return members


def test_training_and_testing_give_what_the_csv_gives(tones, tmp_path):
    write("s-0.tar", tone_members(tones)[:8])
    write("s-1.tar", tone_members(tones)[8:])
    sets = {"csv": tones / "train.csv", "tar": "s-{0..1}.tar"}
    assert "11 clips" in command("check", sets["tar"])
    losses = set()
    for kind, path in sets.items():
        flags = ("--train_files", path, "--dev_files", path, "--test_files", path, "--beam_width", 1)
        losses.add(reported_loss(train(tones, tmp_path / kind, *flags)))
    assert len(losses) == 1
    assert_same_variables(tmp_path / "csv", tmp_path / "tar")


@pytest.mark.skipif("DEEPSPEECH_COQUI_PYTHON" not in os.environ, reason="DEEPSPEECH_COQUI_PYTHON is not set")
def test_shards_that_webdataset_writes_are_read_as_it_reads_them():
    program = """
import json, webdataset
with webdataset.ShardWriter("s-%03d.tar", maxcount=2) as sink:
    for number in range(5):
        sink.write({"__key__": f"a/{number}", "wav": open("one.wav", "rb").read(), "txt": "é" * number, "json": {}})
print(json.dumps([(s["__key__"] + ".wav", s["txt"].decode()) for s in webdataset.WebDataset("s-{000..002}.tar")]))
"""
    write("one.wav", WAV)
    output = subprocess.check_output([os.environ["DEEPSPEECH_COQUI_PYTHON"], "-c", program])
    expected = sorted(map(tuple, json.loads(output.splitlines()[-1])))
    assert len(expected) == 5 and pairs("s-{000..002}.tar") == expected
