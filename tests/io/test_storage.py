"""Remote paths, on a file system that behaves like an object store: no random writes, and no `..`."""

import fsspec
import numpy as np
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from deepspeech_training.cli.main import main
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import move, names_in, replacing
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.base.files import decode_text, filesystem, open_file, read_range
from tests.corpus.sounds import RATE, chirp
from tests.corpus.wrong_files import WRONG_FILES


class BucketFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        return self.fs.objects[self.path][start:end]

    def _initiate_upload(self):
        self.fs.objects[self.path] = b""

    def _upload_chunk(self, final=False):
        self.fs.objects[self.path] += self.buffer.getvalue()


class Bucket(AbstractFileSystem):
    protocol = "bucket"
    objects = {}

    def info(self, path, **_):
        path = self._strip_protocol(path)
        if path not in self.objects:
            raise FileNotFoundError(path)
        return {"name": path, "size": len(self.objects[path]), "type": "file", "etag": hash(self.objects[path])}

    def mv(self, source, target):
        self.objects[target] = self.objects.pop(source)

    def _open(self, path, mode="rb", block_size=None, **_):
        return BucketFile(self, path, mode, block_size)


@pytest.fixture
def bucket():
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    Bucket.objects.clear()
    write_wav("bucket://data/audio/a.wav", chirp(), RATE)
    write_csv("bucket://data/lists/set.csv", [("..\\audio\\a.wav", 0, "one"), ("gone.wav", 0, "two")])
    return Bucket.objects


def test_a_remote_set_is_checked_and_written_as_a_remote_sdb(bucket, capsys):
    outputs = ["--write_clean", "bucket://out/clean.sdb", "--write_alphabet", "bucket://out/alphabet.txt"]
    assert main(["check", "bucket://data/lists/set.csv", *outputs]) == 0
    assert "set.csv:3: bucket://data/lists/gone.wav: missing" in capsys.readouterr().out
    assert sorted(name for name in bucket if name.startswith("out")) == ["out/alphabet.txt", "out/clean.sdb"]
    (clip,) = read_clips(["bucket://out/clean.sdb"])
    assert clip.transcript == "one" and np.array_equal(clip.read(RATE), chirp())
    assert read_alphabet("bucket://out/alphabet.txt") == Alphabet(tuple(" enotw"))


def test_a_changed_remote_file_is_measured_again(bucket):
    assert read_clips(["bucket://data/lists/set.csv"])[0].duration == 1
    write_wav("bucket://data/audio/a.wav", chirp(2), RATE)
    assert read_clips(["bucket://data/lists/set.csv"])[0].duration == 2


def test_a_missing_driver_is_named(monkeypatch):
    def no_driver(path):
        raise ImportError("not installed")

    monkeypatch.setattr(fsspec.core, "url_to_fs", no_driver)
    with pytest.raises(UserError, match="pip install gcsfs"):
        open_file("gs://bucket/set.csv")
    with pytest.raises(UserError, match="web address"):
        open_file("https://example.invalid/a.wav")


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_file_of_another_kind_is_named_in_place_of_text(kind):
    with pytest.raises(UserError, match=f"^notes.txt is .*{kind}"):
        decode_text(WRONG_FILES[kind], "notes.txt")


@pytest.mark.parametrize("text", ["RIFF RAFF AND SO ON", "PAR1 hole", "OggS", "ID3 tags", "x" * 256 + "mustard"])
def test_text_that_starts_like_a_signature_is_text(text):
    assert decode_text(text.encode(), "notes.txt") == text


@pytest.mark.parametrize("name", ["a [1]", "a *", "a ?"])
def test_a_remote_name_is_never_a_pattern(tmp_path, name):
    folder = f"memory://{tmp_path.name}"
    for path in (f"{folder}/a 1", f"{folder}/{name}", f"{folder}/{name}"):
        with replacing(path) as file:
            file.write(path.encode())
    with pytest.raises(ZeroDivisionError), replacing(f"{folder}/{name}") as file:
        file.write(bytes(1 // 0))
    move(f"{folder}/{name}", f"{folder}/b")
    assert names_in(folder) == ["a 1", "b"]
    assert read_range(f"{folder}/b", 0, 999) == f"{folder}/{name}".encode()


def test_a_driver_that_parses_paths_as_web_addresses_keeps_the_whole_name():
    class LikeHdfs(Bucket):
        @classmethod
        def _strip_protocol(cls, path):
            return fsspec.utils.infer_storage_options(path)["path"]

    fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
    for name in ("/runs/why?/a.csv", "/take #2/a?.csv"):
        assert filesystem(f"likehdfs://host{name}")[1] == name
