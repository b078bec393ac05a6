import tarfile

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.corpus.manifests import read_manifest
from tests.corpus.sounds import make_set


@pytest.fixture(autouse=True)
def two_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_set(tmp_path, ["one"], "a.csv")
    make_set(tmp_path, ["two"], "b.csv", pitch=400)


def convert(line):
    return main(["convert", *line.split(" ")])


def test_sources_and_target_give_what_the_positions_give(tmp_path):
    assert convert("a.csv b.csv old.sdb --audio-type wav --augment volume --augment reverb") == 0
    assert convert("--target=new.sdb --sources a.csv b.csv --audio_type wav --augment volume reverb") == 0
    assert (tmp_path / "new.sdb").read_bytes() == (tmp_path / "old.sdb").read_bytes()


def test_switches_take_true_or_false_and_lists_several_words(tmp_path):
    assert convert("--sources a.csv --target c.csv --unlabeled false --absolute_paths True --workers 1") == 0
    assert f"{tmp_path}/c/sample00000000.wav,32044,one" in (tmp_path / "c.csv").read_text()
    assert convert("--sources a.csv --target c.tar --include a.csv b.csv --unlabeled true") == 0
    with tarfile.open("c.tar") as archive:
        assert {"a.csv", "b.csv"} < set(archive.getnames())
        assert b"transcript" not in archive.extractfile("samples.csv").read()


def test_an_empty_argument_is_ignored_but_never_makes_a_source_the_target(tmp_path, capsys):
    assert convert("a.csv  c.sdb --force ") == 0
    assert list(read_manifest("c.sdb")[0].transcripts) == ["one"]
    before = (tmp_path / "b.csv").read_text()
    assert convert("a.csv b.csv  --force") == 1
    assert "An empty argument follows b.csv" in capsys.readouterr().out and (tmp_path / "b.csv").read_text() == before
