"""`check --model`, with the model that hears tones."""

import base64
import csv
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import assume, given
from hypothesis import strategies as st

from benchmarks.wrong_transcripts import spoil
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.corpus.clips import frames_needed
from deepspeech_training.evaluation import disputes
from tests import tones

LONG = "abc ca bac ab cab ba"
RIGHT = [(text, text) for text in ("a", "aba", "ab c", "cab ba", "bb ac abc", LONG)]


@pytest.fixture(autouse=True)
def same_voices(monkeypatch):
    """A tone in another voice is another letter, or none."""
    monkeypatch.setattr(disputes, "_PERTURBATIONS", [specs[:1] for specs in disputes._PERTURBATIONS])


@pytest.fixture
def ranked(tmp_path, run, checkpoint):
    def ranked(*manifests, model=checkpoint, status=0):
        run("check", *manifests, "--model", model, "--write_ranking", tmp_path / "out.csv", "--force", status=status)
        return list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))

    return ranked


@given(st.lists(st.integers(0, 1), max_size=3), st.integers(1, 5), st.integers(0, 9))
def test_the_path_is_the_cheapest_that_spells_the_labels(labels, frames, seed):
    assume(frames >= frames_needed(labels))
    costs = np.random.RandomState(seed).exponential(size=(frames, 3))
    paths = itertools.product(range(3), repeat=frames)
    spelling = (path for path in paths if [each for each, _ in itertools.groupby(path) if each != 2] == labels)
    least = min(costs[range(frames), path].sum() for path in spelling)
    assert costs[range(frames), disputes.best_path(costs, np.array(labels, int))].sum() == pytest.approx(least)


def test_every_kind_of_wrong_transcript_comes_before_the_right_ones(tmp_path, ranked):
    wrong = [("ba cb", "acc ab"), ("cba", "abc"), ("", "ab ca"), ("abc ca bac ba", LONG), (LONG, "abc ca cab ba")]
    rows = ranked(tones.manifest(tmp_path, [*RIGHT, *wrong, ("abc " * 20, "ab")]), status=1)
    assert (rows[0]["score"], rows[0]["heard"], rows[0]["line"]) == ("inf", "ab", "13")
    assert {(row["transcript"], row["heard"]) for row in rows[1:6]} == set(wrong)
    assert float(rows[5]["score"]) > 0.3 > 0.1 > float(rows[6]["score"])
    assert [row["rank"] for row in rows] == [str(rank) for rank in range(1, 13)]


def test_a_few_missing_words_of_a_long_clip_are_placed(tmp_path, ranked):
    first, *_ = ranked(tones.manifest(tmp_path, [*RIGHT, (f"{LONG} {LONG}", f"{LONG} cb a {LONG}")]))
    start, end = float(first["stretch_start"]), float(first["stretch_end"])
    assert first["line"] == "8" and start <= 21.5 * tones.LETTER and 24.5 * tones.LETTER <= end < start + 1.3


def test_words_that_the_model_passes_over_are_found_in_the_sound(tmp_path, monkeypatch, ranked):
    rows = [(f"{LONG} {LONG}", LONG + " ", middle, LONG) for middle in (1.2, "cacbca")]
    manifest, original = tones.manifest(tmp_path, [*RIGHT, *rows]), NativeModel.probabilities

    def deaf_in_the_middle(network, clips):
        outputs = original(network, clips)
        for output in (output for output in outputs if len(output) > 400):
            output[round(len(output) * 20.8 / 47) : round(len(output) * 26.8 / 47)] = np.eye(output.shape[1])[-1]
        return outputs

    monkeypatch.setattr(NativeModel, "probabilities", deaf_in_the_middle)
    first, second, *_ = ranked(manifest)
    assert first["line"] == "9" and float(first["score"]) > 0.2 > 0.05 > float(second["score"])
    assert float(first["stretch_start"]) == pytest.approx(21 * tones.LETTER, abs=0.3)


def test_an_export_ranks_as_its_checkpoint_and_each_set_by_itself(tmp_path, ranked, exports):
    sets = [tones.manifest(tmp_path, [("ab", "ab"), (text, "bc ca")], text) for text in ("ab", "bcca")]
    own, exported = ranked(*sets), ranked(*sets, model=exports["onnx"])
    assert [(row["rank"], Path(row["manifest"]).stem, row["line"]) for row in exported] == [
        (rank, name, line) for name in ("ab", "bcca") for rank, line in (("1", "3"), ("2", "2"))
    ]
    assert [float(row["score"]) for row in own] == pytest.approx([float(row["score"]) for row in exported], abs=1e-3)


def test_alone_it_names_its_files_and_the_page_holds_the_audio_of_an_sdb(tmp_path, run, checkpoint):
    run("convert", tones.manifest(tmp_path, [("cab", "ab ca"), *RIGHT]), tmp_path / "set.sdb")
    printed = run("check", tmp_path / "set.sdb", "--model", checkpoint, "--page_clips", 2)
    assert re.search(r"1\. \S+set.sdb:3: score .*\n +written: 'cab'\n +heard: +'ab ca'", printed)
    table, page = (Path(path).read_text("utf-8") for path in re.findall(r" in (\S+disputed\.\w+)$", printed, re.M))
    sounds = re.findall(r'src="data:audio/mpeg;base64,([^"]+)"', page)
    assert len(table.splitlines()) == 1 + 7 and len(sounds) == page.count(" src=") == 2
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(sounds[0])))
    assert len(samples) / rate == pytest.approx(5 * tones.LETTER, abs=0.15)


def test_text_stays_text_and_unreadable_rows_are_counted(tmp_path, run, checkpoint):
    manifest = tones.manifest(tmp_path, [("=ab <script>", "ab"), *RIGHT], "<b>")
    (tmp_path / "<b>1.wav").unlink()
    page, table = tmp_path / "new/page.html", tmp_path / "new/table.csv"
    printed = run("check", manifest, "--model", checkpoint, "--write_page", page, "--write_ranking", table, status=1)
    assert "leaves out 1 row" in printed and ",'=ab <script>," in table.read_text()
    html = page.read_text("utf-8")
    assert "&lt;script&gt;" in html and not re.search("<script|<b>[.0-9]*(wav|csv)", html)


def test_a_set_that_is_out_of_step_gets_a_warning(tmp_path, run, checkpoint):
    manifest = tones.manifest(tmp_path, [("ab ab ab aba", "cc c cc c cc")] * 2)
    assert "out of step" in run("check", manifest, "--model", checkpoint)
    assert "out of step" not in run("check", tones.manifest(tmp_path, RIGHT), "--model", checkpoint)


def test_the_page_has_an_index_the_warning_and_each_clips_line(tmp_path, monkeypatch, run, checkpoint):
    monkeypatch.chdir(tmp_path)
    tones.manifest(tmp_path, [("ab ab ab aba", "cc c cc c cc")], "wrong")
    tones.manifest(tmp_path, [*RIGHT[:2], ("cab", "ab ca"), *RIGHT[2:]], "right")
    run("check", "wrong.csv", "right.csv", "--model", checkpoint, "--write_page", "page.html")
    index, wrong, right = Path("page.html").read_text("utf-8").split("<section>")
    assert re.findall(r'href="#(\w+)"><bdi>(\w+)', index) == [("set0", "wrong"), ("set1", "right")]
    assert 'id="set0"' in wrong and 'id="set1"' in right and index.count("may say little") == 1
    assert "out of step" in wrong and "out of step" not in right
    line, manifest = re.search(r"edit <b>line (\d+)</b> of <bdi>(.*?)</bdi>", right).groups()
    assert manifest == str(tmp_path / "right.csv")
    assert Path(manifest).read_text().splitlines()[int(line) - 1].endswith(",cab")


@pytest.mark.parametrize(
    "text, flags, words",
    [
        ("да", ["--model", "MODEL"], "spells less than half"),
        ("", ["--model", "MODEL"], "has no transcripts"),
        ("ab", ["--model", "nowhere"], "no checkpoint at nowhere"),
        ("ab", ["--write_page", "page.html"], "--write_page needs --model"),
        ("ab", ["--model", "MODEL", "--page_clips", "1001"], "from 1 to 1000"),
        ("ab", ["--model", "MODEL", "--write_ranking", "set.csv", "--force"], "is also an input"),
        ("ab", ["--model", "MODEL", "--write_page", "set0.wav"], "exists"),
        ("ab", ["--model", "MODEL", "--write_page", ".", "--force"], "cannot be written"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, run, checkpoint, text, flags, words):
    monkeypatch.chdir(tmp_path)
    flags = [checkpoint if flag == "MODEL" else flag for flag in flags]
    assert words in run("check", tones.manifest(tmp_path, [(text, "ab")]), *flags, status=1)


@pytest.mark.parametrize("fault, words", [("swapped", 6), ("missing", 3), ("extra", 9)])
def test_the_benchmark_spoils_its_share(fault, words):
    transcripts = [f"{number} b c d e f" for number in range(100)]
    spoilt = spoil(transcripts, 0.05, fault, seed=0)
    assert [len(text.split()) for index, text in spoilt.items() if text != transcripts[index]] == [words] * 5
