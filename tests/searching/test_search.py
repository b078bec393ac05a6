import csv

import numpy as np
import pympi
import pytest

from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.searching.spotting import Background, Spotter
from tests.runtime.decoding.helpers import ENGLISH, spoken
from tests.tones import LETTER, record


def test_a_word_is_found_where_it_is_said_and_the_likeliest_comes_first():
    text = "a garten in the gardens by a garden and a gardener"
    hits = list(Spotter(spoken(text), ENGLISH).find("garden", 15, 0.4))
    starts = [text.index(word) for word in ("garden and", "gardens", "gardener", "garten")]
    assert [(first, end) for _, first, end in hits] == [(2 * start, 2 * start + 11) for start in starts]
    assert hits[0][0] > hits[1][0] > hits[3][0]
    assert not list(Spotter(spoken(text), ENGLISH).find("kitchen", 15, 0.4))
    assert not list(Spotter(np.zeros((0, 29), np.float32), ENGLISH).find("garden", 15, 0.4))


def test_a_word_of_common_letters_is_less_of_a_surprise():
    background = Background(ENGLISH)
    assert background.surprise("then") == pytest.approx(background.surprise("quiz"))
    background.add(spoken("the hen and the ten men " * 9).argmax(axis=1))
    assert 2 * background.surprise("then") < background.surprise("quiz")


def test_a_word_that_is_said_over_and_over_is_found_each_time():
    frames, background = spoken("a garden " * 200), Background(ENGLISH)
    background.add(frames.argmax(axis=1))
    hits = Spotter(frames, ENGLISH).find("garden", background.surprise("garden"), SearchSettings.min_confidence)
    assert len(list(hits)) == 200


@pytest.fixture
def search(checkpoint, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    record(tmp_path / "in/one.wav", 1.0, "cc abcab", 2.0, "bacba", 1.0)
    record(tmp_path / "in/<b>/two.wav", 2.0, "abcab", 1.0)

    def search(destination, words="Abcab,bacba", source="in", status=0):
        flags = "--words", words, "--src", source, "--dst", destination, "--min_confidence", 0.65
        return run("search", "--model", checkpoint, *flags, status=status)

    return search


def rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return sorted((row["word"], row["audio"], float(row["start"])) for row in csv.DictReader(file))


def test_hits_have_their_times_and_a_second_search_does_not_run_the_network(search, tmp_path, monkeypatch):
    assert "abcab: 2 found" in search("hits.csv")
    expected = [("abcab", "in/<b>/two.wav", 2), ("abcab", "in/one.wav", 1 + 3 * LETTER), ("bacba", "in/one.wav", 4.6)]
    assert rows("hits.csv") == [(word, audio, pytest.approx(start, abs=0.12)) for word, audio, start in expected]

    first = rows("hits.csv")
    (tmp_path / "words.txt").write_bytes("\ufeffBACBA\r\n\r\n".encode())
    with monkeypatch.context() as patch:
        patch.delattr(AcousticModel, "run_on_audio")
        search("hits.csv", words="words.txt")
    assert rows("hits.csv") == first[2:]

    record(tmp_path / "in/one.wav", 1.0, "bacba", 1.0)
    for kept in (tmp_path / "cache").glob("*/search/*"):
        kept.write_bytes(kept.read_bytes()[:200])
    search("hits.csv")
    assert rows("hits.csv") == [first[0], ("bacba", "in/one.wav", pytest.approx(1, abs=0.12))]


def test_elan_files_and_a_page_hold_the_hits(search, tmp_path):
    search("one.eaf", words="abcab,bacba,cc abcab", source="in/one.wav")
    texts = [text for _, _, text in pympi.Eaf("one.eaf").get_annotation_data_for_tier("transcription")]
    assert [[hit.partition(" (")[0] for hit in text.split(", ")] for text in texts] == [
        ["cc abcab", "abcab"],
        ["bacba"],
    ]
    search("all.eaf")
    assert (tmp_path / "all/one.eaf").exists() and (tmp_path / "all/<b>/two.eaf").exists()
    search("all.eaf", words="bacba")
    assert list((tmp_path / "all").rglob("*.eaf")) == [tmp_path / "all/one.eaf"]
    for _ in range(2):
        search("hits.html")
    page = (tmp_path / "hits.html").read_text("utf-8")
    assert page.count("<audio") == 3 and "in/&lt;b&gt;/two.wav" in page


def test_mistakes_are_named_and_nobodys_work_is_replaced(search, tmp_path):
    assert "no 'é'" in search("hits.csv", words="café", status=1)
    assert "names.lst" in search("hits.csv", words="names.lst", status=1)
    assert "must end in .csv" in search("hits.txt", status=1)
    (tmp_path / "in/broken.wav").write_bytes(b"RIFF")
    (tmp_path / "in/gone.wav").symlink_to("nowhere")
    printed = search("hits.csv", status=1)
    assert "broken.wav" in printed and "gone.wav" in printed
    assert len(rows("hits.csv")) == 3
    (tmp_path / "hits.csv").write_text("my notes")
    assert "a person's work" in search("hits.csv", status=1)
    assert (tmp_path / "hits.csv").read_text() == "my notes"


@pytest.mark.parametrize("source, destination", [("in/one.wav", "in/one.eaf"), ("in", "in.eaf")])
def test_a_transcript_is_not_replaced(search, run, checkpoint, tmp_path, source, destination):
    run("transcribe", "--model", checkpoint, "--src", "in/one.wav", "--dst", "in/one.eaf")
    transcript = (tmp_path / "in/one.eaf").read_bytes()
    assert "not as `search` wrote it" in search(destination, source=source, status=1)
    assert (tmp_path / "in/one.eaf").read_bytes() == transcript
