import tarfile

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.importers.download import download, unpack
from tests.importers.corpora import archive, noise

CONTENT = noise(1).tobytes()


def test_a_broken_connection_is_taken_up_where_it_broke(server, tmp_path):
    server.files["/a"], server.cuts = CONTENT, [1000, 500]
    assert download(f"{server.url}/a", tmp_path / "a").read_bytes() == CONTENT
    assert [asked for _, asked in server.requests] == [None, "bytes=1000-", "bytes=1500-"]


def test_a_download_that_gave_up_is_resumed_by_the_next_run_and_then_left_alone(server, tmp_path):
    server.files["/a"], server.cuts = CONTENT, [1000, 0]
    with pytest.raises(UserError, match="after 1000 of 32000 bytes. Run again"):
        download(f"{server.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    for _ in range(2):
        assert download(f"{server.url}/a", tmp_path / "a").read_bytes() == CONTENT
    assert server.requests[2:] == [("/a", "bytes=1000-")]


@pytest.mark.parametrize(
    "partial, ranges",
    [(b"stale", False), (CONTENT, True), (CONTENT + b"longer", True)],
    ids=["no ranges", "whole", "too long"],
)
def test_whatever_was_left_behind_the_result_is_the_file(server, tmp_path, partial, ranges):
    server.files["/a"], server.ranges = CONTENT, ranges
    (tmp_path / "a.partial").write_bytes(partial)
    assert download(f"{server.url}/a", tmp_path / "a").read_bytes() == CONTENT


def test_a_missing_file_is_named(server, tmp_path):
    with pytest.raises(UserError, match="/a: HTTP Error 404"):
        download(f"{server.url}/a", tmp_path / "a")


@pytest.mark.parametrize("name", ["top/../../escaped", "{}/escaped"])
def test_a_path_that_leaves_the_folder_stops_the_unpacking(tmp_path, name):
    (tmp_path / "a.tgz").write_bytes(archive({"top/fine": "1", name.format(tmp_path): "2"}))
    with pytest.raises(UserError, match="points outside"):
        unpack(tmp_path / "a.tgz", tmp_path / "out", depth=1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tgz"]


def test_links_are_not_made_or_followed(tmp_path):
    link = tarfile.TarInfo("top/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    (tmp_path / "a.tgz").write_bytes(archive({"top/link/file": "1"}, [link]))
    unpack(tmp_path / "a.tgz", tmp_path / "out", depth=1)
    assert (tmp_path / "out/link/file").read_text() == "1"
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize("damage", [lambda x: x[:-20], lambda x: x[:5000] + b"?" + x[5001:], lambda x: b"<html>"])
def test_a_damaged_archive_leaves_no_folder(tmp_path, damage):
    (tmp_path / "a.tgz").write_bytes(damage(archive({"top/a": CONTENT})))
    with pytest.raises(UserError, match="Delete it and fetch it again"):
        unpack(tmp_path / "a.tgz", tmp_path / "out", depth=1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tgz"]
