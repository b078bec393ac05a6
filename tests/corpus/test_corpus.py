"""Which files of a folder are its sets, and how the missing ones are held out."""

from pathlib import Path

import pytest

from deepspeech_training.corpus.finding import find_corpus
from deepspeech_training.errors import UserError
from deepspeech_training.importers.librispeech import PARTS

COMMON_VOICE = ("train", "dev", "test", "validated", "other")
TABLES = " ".join(f"{name}.tsv" for name in (*COMMON_VOICE, "invalidated", "reported", "unvalidated_sentences"))


def found(folder, names, **given):
    """The three sets as one text, with | between them."""
    for name in names.split():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    corpus = find_corpus(str(folder), given)
    sets = corpus.train, corpus.dev, corpus.test
    return "|".join(" ".join(str(Path(path).relative_to(folder)) for path in paths) for paths in sets)


@pytest.mark.parametrize(
    "names, expected",
    [
        ("train.csv dev.csv test.csv train.clean.csv notes.csv ._dev.csv", "train.csv|dev.csv|test.csv"),
        ("Train.SDB valid.jsonl EVAL.tar", "Train.SDB|valid.jsonl|EVAL.tar"),
        ("my.csv my-train.csv my-dev.csv my-test.csv my-dev.csv.1.old", "my-train.csv|my-dev.csv|my-test.csv"),
        ("test.csv test-train.csv test-dev.csv test-test.csv", "test-train.csv|test-dev.csv|test-test.csv"),
        ("my.csv my-train.csv my-test.csv", "my-train.csv||my-test.csv"),
        ("train_si284.csv test_dev93.csv test_eval92.csv", "train_si284.csv|test_dev93.csv|test_eval92.csv"),
        ("ldc93s1.csv", "ldc93s1.csv||"),
        ("train.csv test.csv other.csv", "train.csv||test.csv"),
        (TABLES, "train.tsv|dev.tsv|test.tsv"),
        (f"{TABLES} train.csv train-all.csv dev.csv test.csv validated.csv", "train-all.csv|dev.csv|test.csv"),
        (f"{TABLES} clips/train.csv clips/dev.csv clips/test.csv", "clips/train.csv|clips/dev.csv|clips/test.csv"),
        ("ss-corpus-br.tsv audios/train.csv audios/dev.csv", "audios/train.csv|audios/dev.csv|"),
    ],
)
def test_the_sets_are_told_by_their_names(tmp_path, names, expected):
    assert found(tmp_path, names) == expected


def test_every_part_of_librispeech_is_used(tmp_path):
    sets = found(tmp_path, " ".join(f"librivox-{part}.csv" for part in PARTS))
    assert sets.replace("librivox-", "").replace(".csv", "") == (
        "train-clean-100 train-clean-360 train-other-500|dev-clean dev-other|test-clean test-other"
    )


@pytest.mark.parametrize(
    "names, message, given, expected",
    [
        ("a-train.csv b-train.csv", "a-train.csv, b-train.csv. Name one with --train_files", "train", "b-train.csv||"),
        ("aligned.csv aligned.sdb", "aligned.csv, aligned.sdb. Name one with --train_f", "train", "aligned.sdb||"),
        ("train.csv dev.csv dev.sdb", "dev.csv, dev.sdb. Name one with --dev_files", "dev", "train.csv|dev.sdb|"),
        ("train.csv dev.csv later.csv", "later.csv. Name the set with --test_f", "test", "train.csv|dev.csv|later.csv"),
        ("test.csv dev.csv", "no training set, only dev.csv, test.csv. Name one", "train", "dev.csv||test.csv"),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(tmp_path, names, message, given, expected):
    with pytest.raises(UserError, match=message):
        found(tmp_path, names)
    assert found(tmp_path, names, **{given: names.split()[-1:]}) == expected


def test_what_is_no_corpus(tmp_path):
    with pytest.raises(UserError, match="has no manifest .* `deepspeech-training import`"):
        found(tmp_path, "clip.wav clip.txt")
    with pytest.raises(UserError, match="clip.wav is a file"):
        find_corpus(str(tmp_path / "clip.wav"), {})
    with pytest.raises(UserError, match="is the test set and a training set too"):
        found(tmp_path, "a.csv", train=["a.csv"], test=["a.csv"])


def test_an_empty_set_is_an_absent_one(tmp_path):
    (tmp_path / "dev.csv").write_text("wav_filename,wav_filesize,transcript\n")
    assert found(tmp_path, "train.csv test.csv") == "train.csv||test.csv"
