"""The mark of a model's labels: what keeps it, and what it keeps out of dev and test sets."""

from pathlib import Path

import pytest

from deepspeech_training.corpus.finding import find_corpus
from deepspeech_training.corpus.manifests import read_manifest, write_manifest
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.corpus.splits import split_off_dev
from tests.corpus.sounds import make_set
from tests.trainer import command

MARK = "model:openai/whisper-small"


def marked(manifest):
    header, *rows = Path(manifest).read_text().splitlines()
    Path(manifest).write_text("\n".join([f"{header},confidence,labelled_by", *(f"{row},0.90,{MARK}" for row in rows)]))
    return str(manifest)


def clips_of(path):
    return read_manifest(str(path))[0]


@pytest.fixture
def sources(tmp_path):
    """Ten clips of a person's, and thirty of a model's, of which the first ten have the same audio."""
    return make_set(tmp_path, ["own"] * 10, "own.csv"), marked(make_set(tmp_path, ["guess"] * 30, "labelled.csv"))


def test_the_mark_as_people_save_it(tmp_path):
    path = tmp_path / "set.csv"
    path.write_text("wav_filename;text;Labelled By\na;a;model\nb;b; Model:x\nc;c;\nd;d;a model pupil\n")
    assert clips_of(path).model_labelled.tolist() == [True, True, False, False]


@pytest.mark.parametrize("name", ["clean.csv", "clean.jsonl", "copy.csv", "copy.tar"])
def test_the_mark_is_written_again(tmp_path, name):
    source, target = marked(make_set(tmp_path, ["one", "two"])), tmp_path / name
    command(*(["check", source, "--write_clean"] if name.startswith("clean") else ["convert", source]), target)
    columns = clips_of(target).columns
    assert list(zip(columns["labelled_by"], columns["confidence"])) == [(MARK, "0.90")] * 2
    assert "Model-labelled: 2 clips" in command("check", target)


def test_an_sdb_says_that_it_loses_the_mark(tmp_path):
    source = marked(make_set(tmp_path, ["one"]))
    assert "no place for labelled_by" in command("convert", source, tmp_path / "copy.sdb")
    assert "no place for labelled_by" in command("check", source, "--write_clean", tmp_path / "clean.sdb")


def test_a_dev_split_is_what_it_would_be_without_the_models_clips(sources):
    train, dev = split_off_dev(read_clips(sources, labelled=True), 0.2, seed=1)
    _, alone = split_off_dev(read_clips(sources[:1], labelled=True), 0.2, seed=1)
    assert [clip.id for clip in dev] == [clip.id for clip in alone] and len(dev) == 2
    assert len(train) == 8 + 28 and not set(train.columns["checksum"]) & set(dev.columns["checksum"])


def test_a_models_clips_are_held_out_if_there_are_no_others(sources):
    train, dev = split_off_dev(read_clips(sources[1:], labelled=True), 0.2, seed=1)
    assert len(train) == 24 and dev.model_labelled.tolist() == [True] * 6


@pytest.mark.parametrize("name", ["rest.csv", "rest.jsonl", "rest.sdb"])
def test_a_source_that_is_wholly_held_out_leaves_a_manifest_that_can_be_read(sources, tmp_path, name):
    write_manifest(str(tmp_path / name), read_clips(sources[:1]).select([]))
    assert "10 clips" in command("check", f"{sources[0]},{tmp_path / name}")


@pytest.mark.parametrize(
    "names, expected",
    [
        ("aligned", "aligned"),
        ("labelled dev", "labelled"),
        ("labelled aligned", "aligned labelled"),
        ("labelled my", "my labelled"),
        ("labelled aligned test dev train", "train aligned labelled"),
    ],
)
def test_build_trains_on_what_align_and_label_wrote(tmp_path, names, expected):
    for name in names.split():
        make_set(tmp_path, ["one"], f"{name}.csv")
    assert " ".join(Path(path).stem for path in find_corpus(str(tmp_path), {}).train) == expected


def test_build_leaves_out_a_manifest_that_was_split_or_not_named(tmp_path):
    header, *rows = Path(make_set(tmp_path, ["one", "two"], "aligned.csv")).read_text().splitlines()
    for name, row in zip(("train", "test"), rows):
        (tmp_path / f"{name}.csv").write_text(f"{header}\n{row}\n")
    train, labelled = str(tmp_path / "train.csv"), make_set(tmp_path, ["three"], "labelled.csv")
    assert find_corpus(str(tmp_path), {}).train == (train, labelled)
    assert find_corpus(str(tmp_path), {"train": [train]}).train == (train,)
