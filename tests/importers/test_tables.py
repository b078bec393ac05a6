"""`import table`."""

import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from deepspeech_training.corpus.finding import find_corpus
from tests.corpus.sounds import chirp, recoded
from tests.importers.corpora import column, lay_out, noise, run_import, samples, sound, stamps

CLIPS = {"wavs/a.wav": sound(seed=1), "wavs/b.wav": sound(seed=2)}


def parquet(group_rows=None, **columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file, row_group_size=group_rows)
    return file.getvalue()


def embedded(*seeds, path="clip.wav"):
    return [{"bytes": sound(form="FLAC", seed=seed), "path": path} for seed in seeds]


def sets_for_build(folder):
    corpus = find_corpus(str(folder), {})
    return [[os.path.basename(path) for path in paths] for paths in (corpus.train, corpus.dev, corpus.test)]


def test_shards_keep_their_splits_and_build_finds_them(tmp_path, capsys):
    shards = {
        "data/train-00000-of-00002.parquet": parquet(audio=embedded(0), sentence=["One."], speaker_id=[7]),
        "data/train-00001-of-00002.parquet": parquet(audio=embedded(1), sentence=["Two"], speaker_id=[0]),
        "data/validation/0000.parquet": parquet(audio=embedded(2), sentence=["Three"]),
        "data/test-00000-of-00002.parquet": parquet(audio=embedded(3), sentence=["Four"]),
        "data/test-00001-of-00002.parquet": parquet(audio=embedded(4), sentence=["Cut"])[:-99],
        "data/invalidated-00000-of-00001.parquet": parquet(audio=embedded(5), sentence=["Wrong"]),
    }
    out = tmp_path / "out"
    assert run_import("table", lay_out(tmp_path / "set", shards), out) == 0
    assert sets_for_build(out) == [["train.csv"], ["dev.csv"], ["test.csv"]]
    assert [column(out / f"{name}.csv") for name in ("train", "dev", "test")] == [["one", "two"], ["three"], ["four"]]
    assert column(out / "train.csv", "speaker") == ["7", "0"]
    np.testing.assert_array_equal(samples(out / "dev.csv")[0], noise(1, seed=2))
    assert "test-00001-of-00002.parquet cannot be read" in capsys.readouterr().out
    before = stamps(out)
    assert run_import("table", tmp_path / "set", out) == 0 and stamps(out) == before


@pytest.mark.parametrize(
    "name, manifest",
    [("validation-00000-of-00001", "dev"), ("test/0000", "test"), ("set/0000", "set"), ("part-2", "part-2")],
)
def test_a_lone_shard_is_named_by_its_split_or_its_name(tmp_path, name, manifest):
    lay_out(tmp_path, {f"{name}.parquet": parquet(audio=embedded(0), text=["yes"])})
    assert run_import("table", tmp_path / f"{name}.parquet", tmp_path / "out") == 0
    assert [path.stem for path in (tmp_path / "out").glob("*.csv")] == [manifest]


def test_a_table_with_no_splits_has_speakers_held_out(tmp_path):
    table = parquet(clip=embedded(*range(10)), text=["yes"] * 10, client_id=list("aAbBcCdDeE"))
    assert run_import("table", lay_out(tmp_path, {"my test.parquet": table}) / "my test.parquet", tmp_path / "out") == 0
    sets = sets_for_build(tmp_path / "out")
    assert sets == [["my test-train.csv"], ["my test-dev.csv"], ["my test-test.csv"]]
    assert [len(set(column(tmp_path / "out" / name, "speaker"))) for (name,) in sets] == [3, 1, 1]


@pytest.mark.parametrize(
    "audio",
    [
        sound(seed=1),
        "wavs/a.wav",
        {"bytes": None, "path": "/gone/cache/wavs/a.wav"},
        {"bytes": sound(seed=1), "path": "../../escaped.wav"},
        {"array": noise(1, seed=1) / 32768, "sampling_rate": 16000, "path": "gone.wav"},
        {"array": noise(1, seed=1).tolist(), "sampling_rate": 16000},
        {"array": [noise(1, seed=1) / 32768] * 2, "sampling_rate": 16000},
        noise(1, seed=1),
    ],
    ids=range(8),
)
def test_each_way_in_which_parquet_holds_audio(tmp_path, audio):
    files = lay_out(
        tmp_path / "set",
        {"a.parquet": parquet(audio=[audio], text=["yes"], tags=[["a"]], sample_rate=[16000]), **CLIPS},
    )
    assert run_import("table", files / "a.parquet", tmp_path / "out") == 0
    np.testing.assert_array_equal(samples(tmp_path / "out/a.csv"), [noise(1, seed=1)])
    assert not list(tmp_path.rglob("escaped*"))


def test_each_bad_row_of_a_parquet_file_is_named(tmp_path):
    phone = tmp_path / "a.m4a"
    recoded(phone, chirp())
    audio = [{"bytes": content, "path": None} for content in (phone.read_bytes(), b"junk", None, sound())] + [None]
    lay_out(tmp_path, {"a.parquet": parquet(audio=audio, text=["yes", "no", "no", None, "no"])})
    assert run_import("table", tmp_path / "a.parquet", tmp_path) == 0 and column(tmp_path / "a.csv") == ["yes"]
    report = (tmp_path / "a-skipped.log").read_text()
    for words in "row 2: undecodable", "row 3: malformed row: it has no audio", "row 4: rejected", "row 5: malformed":
        assert words in report


def test_audio_inside_is_not_held_all_at_once(tmp_path):
    clip = sound(4)
    table = parquet(20, audio=[clip[:-2] + bytes([index, 0]) for index in range(250)], text=["yes"] * 250)
    lay_out(tmp_path, {"a.parquet": table, "warm.parquet": parquet(audio=[clip], text=["yes"])})
    assert run_import("table", tmp_path / "warm.parquet", tmp_path) == 0
    tracemalloc.start()
    assert run_import("table", tmp_path / "a.parquet", tmp_path) == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(column(tmp_path / "a.csv")) == 250 and peak < 250 * len(clip) / 2


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_pickled_column_type_is_not_loaded(tmp_path):
    extension = {"ARROW:extension:name": "arrow.py_extension_type"}
    extension["ARROW:extension:metadata"] = pickle.dumps(MakesAFolder(), 0)
    schema = pyarrow.schema([pyarrow.field("audio", pyarrow.binary(), metadata=extension), ("text", pyarrow.string())])
    pyarrow.parquet.write_table(pyarrow.table([[sound()], ["yes"]], schema=schema), str(tmp_path / "a.parquet"))
    # In a process of its own, where no other test has put the guard in place.
    command = [sys.executable, "-m", "deepspeech_training", "import", "table", "a.parquet", "out"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert not (tmp_path / "unpickled").exists() and "Traceback" not in result.stderr
    assert result.returncode == 0 or "py_extension_type" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "content, options",
    [
        ('file_name,transcription\nwavs/a.wav,"""One"", two"\nwavs/b.wav,Three\n', ""),
        ("\ufeffMy clips\r\n\r\nText;File Name;\r\nOne two;wavs\\a.wav;\r\n;;\r\nThree;b.wav;\r\n", ""),
        ('{"file_name": "wavs/a.wav", "text": "One two"}\n{"text": "Three", "file_name": "wavs/b.wav"}', ""),
        ('a|"One, two\n\nb|Three"\n', ""),
        ('a|"1, 2|"One, two\nb|3|Three\n', ""),
        ("a|1, 2|One, two\nb|Three|\nb||\n", ""),
        ("a|Al|One, two\nb|Jo|Three\nb|Jo|\n", ""),
        ('id|text\na|"One two\nb|Three\n', "--audio_column id"),
        ("a\tOne, two\nb\tThree\n", ""),
        ("wavs/a.wav|One two|0\nwavs/b.wav|Three|1\n", "--text_column 2"),
        ('7,"One, two",a.wav\n8,Three,b.wav\n', "--audio_column 3 --text_column 2"),
        ("Rec\tText\tWhat was said\na\tun\tOne two\nb\tdau\tThree\n", "--audio_column rec --text_column what_was_said"),
        ("path,text,start,end\na.wav,One two,30,31\nb.wav,Three,40,41\n", ""),
    ],
    ids=range(13),
)
def test_tables_of_text(tmp_path, content, options):
    files = lay_out(tmp_path / "set", {"metadata.csv": content, **CLIPS})
    assert run_import("table", files / "metadata.csv", tmp_path, *options.split()) == 0
    assert column(tmp_path / "set.csv") == ["one two", "three"]
    np.testing.assert_array_equal(samples(tmp_path / "set.csv"), [noise(1, seed=1), noise(1, seed=2)])


def test_a_folder_with_metadata_for_each_split(tmp_path):
    files = {"train/metadata.csv": "file_name,text\na.wav,one", "train/a.wav": sound(seed=1), "test/a.wav": sound()}
    files["test/metadata.jsonl"] = json.dumps({"file_name": "a.wav", "text": "two"})
    assert run_import("table", lay_out(tmp_path / "set", files), tmp_path / "out") == 0
    assert sets_for_build(tmp_path / "out") == [["train.csv"], [], ["test.csv"]]
    np.testing.assert_array_equal(samples(tmp_path / "out/train.csv"), [noise(1, seed=1)])


def test_columns_of_splits_speakers_and_times(tmp_path):
    table = "file;text;who;split;start;end\nlong;one;Ann;Train;0;1\nlong;two;Ben;valid;1,5;2,5\nlong;no;Ben;train;;\n"
    lay_out(tmp_path, {"list.csv": table, "elsewhere/long.flac": sound(3, "FLAC")})
    options = "--speaker_column", "who", "--audio_dir", tmp_path / "elsewhere"
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out", *options) == 0
    assert column(tmp_path / "out/train.csv", "speaker") == ["Ann"]
    np.testing.assert_array_equal(samples(tmp_path / "out/dev.csv"), [noise(3)[24000:40000]])
    assert "list.csv:4: malformed row" in (tmp_path / "out/list-skipped.log").read_text()


@pytest.mark.parametrize(
    "table",
    [
        "file,text,start,end\na,one,1,2\nb,two,0,1.5",
        "file;text;start;end\na;one;00:00:01,000;00:00:02,000\nb;two;0:00;0:01.5",
        '{"audio": "a", "text": "one", "offset": 1, "duration": 1}\n'
        '{"audio": "b", "text": "two", "offset": 0, "duration": 1.5}',
    ],
    ids=["seconds", "clock", "offset"],
)
def test_times_cut_a_longer_recording_that_has_only_one_row(tmp_path, table):
    lay_out(tmp_path, {"list.txt": table, "a.wav": sound(4, seed=1), "b.wav": sound(4, seed=2)})
    assert run_import("table", tmp_path / "list.txt", tmp_path / "out") == 0
    first, second = samples(tmp_path / "out/list.csv")
    np.testing.assert_array_equal(first, noise(4, seed=1)[16000:32000])
    np.testing.assert_array_equal(second, noise(4, seed=2)[:24000])


@pytest.mark.parametrize("times, is_warned", [("0.3,4.1", False), ("60,64", False), ("1000,2000", True)])
def test_a_clip_that_is_cut_already_stays_whole(tmp_path, capsys, times, is_warned):
    lay_out(tmp_path, {"list.csv": f"file,text,start,end\na,one,{times}", "a.wav": sound(4)})
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out") == 0
    np.testing.assert_array_equal(samples(tmp_path / "out/list.csv"), [noise(4)])
    assert ("are not seconds within its recordings" in capsys.readouterr().out) == is_warned


def test_parts_of_a_recording_without_times_do_not_each_get_all_of_it(tmp_path, capsys):
    lay_out(tmp_path, {"list.csv": "file,text,von,bis\na,one,0,1\na,two,1,2\nb,three,0,1", **CLIPS})
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out") == 0
    assert column(tmp_path / "out/list.csv") == ["three"]
    assert capsys.readouterr().out.count("other rows give its recording another text") == 2


def test_no_path_in_a_table_is_written_to_or_fetched(tmp_path, server):
    table = f"file_name,text\n../a.wav,one\n{tmp_path}/b.flac,two\n{server.url}/c.wav,three\n"
    lay_out(tmp_path, {"set/list.csv": table, "a.wav": sound(rate=8000), "b.flac": sound(form="FLAC")})
    before, out = stamps(tmp_path), tmp_path / "deep/out"
    assert run_import("table", tmp_path / "set/list.csv", out) == 0 and column(out / "list.csv") == ["one", "two"]
    assert {path: stamp for path, stamp in stamps(tmp_path).items() if out not in path.parents} == before
    assert not server.requests and "nothing is downloaded" in (out / "list-skipped.log").read_text()


def test_the_table_is_never_replaced(tmp_path, capsys):
    lay_out(tmp_path, {"list.csv": "a|one", **CLIPS})
    assert run_import("table", tmp_path / "list.csv", tmp_path) == 1
    assert "would replace an input" in capsys.readouterr().out and (tmp_path / "list.csv").read_text() == "a|one"


@pytest.mark.parametrize(
    "files, options, message",
    [
        ({"metadata.csv": "rec,said\na,one"}, "", "Give --audio_column one of: 'rec', 'said'"),
        ({"metadata.csv": "file_name,said\na,one"}, "", "Give --text_column one of: 'file_name', 'said'"),
        ({"metadata.csv": "file_name,text\na,one"}, "--speaker_column who", "no column 'who'"),
        ({"metadata.csv": "a|one two|ann\nb|three four|ben"}, "", "Give --text_column the number"),
        ({"metadata.csv": "a|one"}, "--text_column 3", "a number from 1 to 2"),
        ({"metadata.csv": "a|one|x\nc|two\nd|three"}, "", "metadata.csv:1: malformed row: it has 3 fields"),
        ({"metadata.csv": "\n"}, "", "is empty"),
        ({"a.parquet": parquet(audio=embedded(0), translation=["un"])}, "", "one of: 'audio', 'translation'"),
        ({"a.parquet": "version https://git-lfs.github.com/spec/v1\n"}, "", "git lfs pull"),
        ({"cy/train.parquet": "", "ga/train/0.parquet": ""}, "", "2 subsets: cy, ga"),
        ({}, "", "Give the table itself"),
    ],
    ids=range(11),
)
def test_a_table_that_is_unclear_says_what_to_do(tmp_path, capsys, files, options, message):
    assert run_import("table", lay_out(tmp_path / "set", {**files, **CLIPS}), tmp_path / "out", *options.split()) == 1
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    "header, times, options",
    [
        ("start_ms,end_ms", "1000,2000", ""),
        ("Begin Time - ss.msec,End Time - ss.msec", "1,2", ""),
        ("onset,offset", "1,2", ""),
        ("Start (s),Duration (ms)", "1,1000", ""),
        ("von,bis", "1,2", "--start_column von --end_column bis"),
    ],
)
def test_times_under_other_names(tmp_path, header, times, options):
    lay_out(tmp_path, {"list.csv": f"file,text,{header}\na,one,{times}", "a.wav": sound(4)})
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out", *options.split()) == 0
    np.testing.assert_array_equal(samples(tmp_path / "out/list.csv"), [noise(4)[16000:32000]])


@pytest.mark.parametrize(
    "times, reason", [(",3", "an end and no start"), ("2,", "a start and no end"), ("2,0", "2 to 0"), ("x,3", "'x'")]
)
def test_an_empty_or_bad_time_is_no_zero(tmp_path, capsys, times, reason):
    lay_out(tmp_path, {"list.csv": f"file,text,start,end\na,one,1,2\na,two,{times}", "a.wav": sound(4)})
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out") == 0
    assert column(tmp_path / "out/list.csv") == ["one"] and reason in capsys.readouterr().out


@pytest.mark.parametrize(
    "table, options, speakers, message",
    [
        ("a|7|One\nb|7|Two", "", ["7", "7"], "Column 2"),
        ("a|Annabel|One\nb|Annabel|Two", "", ["Annabel"] * 2, "Column 2"),
        ("a|One|7\nb|Two|7", "--text_column 2", ["7", "7"], "Column 3"),
        ("a|7|Sentence\nb|8|Another", "", ["", ""], "not read: '2'"),
        ("file,text,Sprecher\na,one,Ann\nb,two,Ben", "", ["", ""], "not read: 'sprecher'"),
        ("file,text\nwavs/a.wav,one\nb,two", "--speaker_pattern {speaker}", ["a", "b"], ""),
        ("file,text,set\na,one,x\nb,two,y", "", ["", ""], "'x' (1), which is no set"),
    ],
    ids=range(7),
)
def test_a_column_is_read_or_named(tmp_path, capsys, table, options, speakers, message):
    lay_out(tmp_path, {"list.csv": table, **CLIPS})
    assert run_import("table", tmp_path / "list.csv", tmp_path / "out", *options.split()) == 0
    assert column(tmp_path / "out/list.csv", "speaker") == speakers and message in capsys.readouterr().out


def test_a_part_of_a_files_name_gives_its_split(tmp_path):
    tables = {"train_manifest.json": '{"audio": "a", "text": "one"}', "an4-test.csv": "b|two"}
    for name in tables:
        assert run_import("table", lay_out(tmp_path, {**tables, **CLIPS}) / name, tmp_path / "out") == 0
    assert sets_for_build(tmp_path / "out") == [["train_manifest-train.csv"], [], ["an4-test-test.csv"]]


@pytest.mark.parametrize("name, cell", [("train", "test"), ("test", "train")])
def test_a_row_is_held_out_if_its_cell_or_its_file_says_so(tmp_path, capsys, name, cell):
    lay_out(tmp_path, {f"{name}.csv": f"file,text,split\na,one,{cell}", **CLIPS})
    assert run_import("table", tmp_path / f"{name}.csv", tmp_path / "out") == 0
    assert column(tmp_path / "out/test.csv") == ["one"] and "go to the set test" in capsys.readouterr().out
