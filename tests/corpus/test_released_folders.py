"""Corpus and build folders as the first release left them, with a user's edits.

released_folders.json has their text files and the names of their clips. The audio is made again here.
"""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from deepspeech_training.io.storage import file_digest
from deepspeech_training.labelling import job
from deepspeech_training.runtime.audio.reading import read_audio, write_wav
from tests import tones
from tests.corpus.building import choose, stand_in_runs, texts
from tests.labelling.test_label_command import ScriptedTeacher

STORED = json.loads(Path(__file__).with_name("released_folders.json").read_text())
SAID = STORED["said"]
SOURCES = {"rec": "rec", "aligned": "book", "labelled": "radio"}
MENDED = "cab a"  # the first row of rec-train.csv, aligned.csv and labelled.csv, each of which has lost a row too
MENDED_IN_THE_WHOLE = "cab a a a a a a"
SETS = {
    "dev": sorted(SAID["rec/s8/day"]),
    "test": sorted(SAID["rec/s7/day"]),
    "train": sorted(
        [
            *(text for speaker in (3, 4, 5, 6, 9) for text in SAID[f"rec/s{speaker}/day"]),
            *(MENDED, SAID["rec/s0/day"][1], SAID["rec/s1/day"][1], SAID["rec/s2/day"][0], MENDED_IN_THE_WHOLE),
            *(MENDED, SAID["book/one"][2], MENDED, "good morning to all"),
        ]
    ),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "_open_labeller", lambda settings: ScriptedTeacher())
    stand_in_runs(monkeypatch)
    for name, sentences in SAID.items():
        tones.record(tmp_path / f"{name}.wav", *(part for text in sentences for part in (2.0, text)), 2.0)
    for clip in STORED["clips"]:
        source, name, start, end = re.fullmatch(r"\w+/(\w+)-wav/(.*)-(\d+)-(\d+)-\w+\.wav", clip).groups()
        Path(clip).parent.mkdir(parents=True, exist_ok=True)
        write_wav(clip, read_audio(f"{SOURCES[source]}/{name}.wav", 16000)[int(start) * 16 : int(end) * 16], 16000)
    for name, text in STORED["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace("ROOT", str(tmp_path)))
    # The record has digests of the manifests, whose paths are this folder's now.
    record = json.loads(Path("result/work/finished.json").read_text())
    files = record["stages"]["the sets to hold out"]["files"]
    files.update({name: file_digest(f"result/{name}") for name in files})
    Path("result/work/finished.json").write_text(json.dumps(record))
    return tmp_path


def column(manifest):
    return sorted(row["transcript"] for row in csv.DictReader(Path(manifest).read_text().splitlines()))


@pytest.mark.parametrize("is_renamed", [False, True])
def test_corrections_removals_and_splits_outlast_every_command(root, run, checkpoint, is_renamed):
    for source in SOURCES.values() if is_renamed else ():
        for path in [path for path in Path(source).rglob("*") if path.is_file()]:
            path.rename(path.with_name(f"new{path.suffix}"))
    shutil.copytree("book", "rec/eva")
    tones.record(next(Path("rec/eva").glob("*.wav")), "abc abc abc abc abc abc abc")
    next(Path("rec/eva").glob("*.txt")).write_text("abc")
    for _ in range(2):
        run("label", "--teacher", "a/b", "--language", "en", "radio", "corpus")
        run("import", "folder", "rec", "corpus")
        run("align", "--model", checkpoint, "book", "corpus")
        assert texts(choose("corpus", "new", "--nocompare_sound")) == {**SETS, "train": sorted(["abc", *SETS["train"]])}
    assert column("corpus/rec-test.csv") == SETS["test"] and MENDED_IN_THE_WHOLE in column("corpus/rec-train.csv")


@pytest.mark.parametrize("newer, text", [("rec.csv", MENDED_IN_THE_WHOLE), ("rec-train.csv", MENDED)])
def test_build_reads_a_released_corpus_without_writing_to_it(root, caplog, newer, text):
    os.utime(f"corpus/{newer}", (2e9, 2e9))
    sets = texts(choose("corpus", "new", "--nocompare_sound"))
    assert (sets["dev"], sets["test"], len(sets["train"])) == (SETS["dev"], SETS["test"], len(SETS["train"]))
    assert sets["train"].count(text) == SETS["train"].count(text) and "differ in 2 rows" in caplog.text
    assert not Path("corpus/corpus-memory").exists()


def test_a_row_that_was_removed_from_a_lone_manifest_stays_out(root, run):
    header, first, *rest = Path("plain/rec.csv").read_text().splitlines(keepends=True)
    Path("plain/rec.csv").write_text("".join([header, *rest]))
    run("import", "folder", "rec", "plain", "--dev_fraction", 0, "--test_fraction", 0)
    assert Path("plain/rec.csv").read_text() == "".join([header, *rest])


def test_a_released_build_keeps_its_sets_its_edits_and_what_it_was_trained_on(root, caplog):
    header, first, second = Path("result/sets/test.csv").read_text().splitlines(keepends=True)
    Path("result/sets/test.csv").write_text(header + first.replace(first.split(",")[2], MENDED) + second)
    for _ in range(2):
        sets = texts(choose("plain", "result", "--nocompare_sound"))
        assert (sets["dev"], sets["test"]) == (SETS["dev"], sorted([MENDED, second.split(",")[2]]))
        assert len(sets["train"]) == 16
    flags = "--load_checkpoint_dir", "result/checkpoints", "--nocompare_sound", "--test_files", "corpus/rec.csv"
    chosen = choose("plain", "second", *flags)
    assert texts(chosen)["test"] == sorted(SETS["dev"] + SETS["test"]) and "has been trained on" in caplog.text
