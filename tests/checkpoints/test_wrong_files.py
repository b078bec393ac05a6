"""Files of another kind in a checkpoint's place, or among its files."""

import re
import shutil
import tarfile

import pytest

from tests.corpus.wrong_files import LFS_POINTER, PARQUET, WRONG_FILES
from tests.trainer import command, train


@pytest.fixture(scope="module")
def whole(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    train(tones, folder)
    return folder


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


@pytest.mark.parametrize("kind", WRONG_FILES)
@pytest.mark.parametrize("name", ["train-3.index", "train-3.data-00000-of-00001", "train-3.json", "other.bin"])
def test_a_file_that_is_needed_is_named(folder, name, kind):
    (folder / name).write_bytes(WRONG_FILES[kind])
    output = command("inspect", folder / name, status=1)
    assert re.search(f"E {re.escape(str(folder / name))} is a {kind}", output)


@pytest.mark.parametrize("name", ["checkpoint", "train-3.meta", "flags.txt"])
def test_a_pointer_that_can_be_done_without_gets_a_warning(folder, name):
    (folder / "train-3.json").unlink()
    (folder / name).write_bytes(LFS_POINTER)
    assert f"W {folder / name} is a Git LFS pointer, and is not used" in command("inspect", folder)


@pytest.mark.parametrize("content, kind", [(LFS_POINTER, "Git LFS pointer"), (PARQUET, "Parquet file")])
def test_an_archive_that_is_none(tmp_path, content, kind):
    (tmp_path / "release.tar.gz").write_bytes(content)
    assert f"release.tar.gz is a {kind}" in command("inspect", tmp_path / "release.tar.gz", status=1)


@pytest.mark.parametrize("name, mode", [("clips.tar", "w"), ("clips.tar.gz", "w:gz")])
def test_an_archive_of_other_things(tmp_path, name, mode):
    with tarfile.open(tmp_path / name, mode) as archive:
        archive.addfile(tarfile.TarInfo("clip.wav"))
    assert f"{name} is a tar archive that holds no checkpoint" in command("inspect", tmp_path / name, status=1)
