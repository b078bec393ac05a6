"""What a test says of the words that its scorer lacks: on the console, in the JSON, on the page and in Python."""

import json
import re

import pytest

from deepspeech_training import api
from tests.tones import manifest

# The scorer knows ab, abc and cab. Three of these seven words are others.
ROWS = [("ab cab", 0.1, "ab cab"), ("ab ba", 0.2, "ab ab"), ("<b> abc ba", 0.3, "ab abc ab")]
SUMMARY = "42.9% of the words (3 of 7) are outside the scorer's vocabulary; 100.0% of those are wrong, and 0.0% of"
MARKED = re.compile(r'<span class="\w+ unknown"><bdi>(.*?)</bdi><bdi>')


@pytest.fixture
def evaluate(run, exports, tmp_path):
    def evaluate(rows, *flags):
        saved, page = tmp_path / "results.json", tmp_path / "report.html"
        files = "--test_files", manifest(tmp_path, rows), "--test_output_file", saved, "--test_html_file", page
        printed = run("evaluate", "--model", exports["onnx"], "--beam_width", 16, *files, *flags)
        return printed, json.loads(saved.read_text("utf-8")), page.read_text("utf-8")

    return evaluate


def test_every_report_has_the_share_the_error_rate_and_the_advice(evaluate, scorer):
    printed, clips, page = evaluate(ROWS, "--scorer_path", scorer)
    assert SUMMARY in printed and "--open_vocabulary" in printed
    assert re.search(r"^Test on \S+ - WER: 0\.428571, CER: [\d.]+, loss: [\d.]+$", printed, re.MULTILINE)
    assert [list(clip.values())[10:] for clip in clips] == [
        [[], 0, 0.0, None],
        [["ba"], 1, 0.5, 1.0],
        [["<b>", "ba"], 2, 2 / 3, 1.0],
    ]
    assert SUMMARY.replace("'", "&#x27;") in page and "--open_vocabulary" in page
    assert "Commonest: <bdi>ba</bdi> (2), <bdi>&lt;b&gt;</bdi> (1)" in page
    assert MARKED.findall(page) == ["&lt;b&gt;", "ba", "ba"]


def test_a_word_that_is_shown_letter_by_letter_is_marked_whole(evaluate, scorer):
    _, _, page = evaluate([("ba", 0.1, "ab"), ("abc", 0.1, "ab")], "--scorer_path", scorer)
    assert MARKED.findall(page) == ["b", "a"]


def test_a_covered_set_gets_no_advice_and_without_a_scorer_nothing_is_said(evaluate, scorer):
    printed, _, page = evaluate(ROWS[:1], "--scorer_path", scorer)
    assert "Every word is in the scorer's vocabulary." in printed and "--open_vocabulary" not in printed + page
    printed, clips, page = evaluate(ROWS)
    assert "vocabulary" not in printed + page and "unknown_words" not in clips[0]


def test_python_gets_the_counts(exports, scorer, tmp_path):
    (result,) = api.evaluate(exports["onnx"], test_files=manifest(tmp_path, ROWS), scorer_path=scorer, beam_width=16)
    assert (result.unknown_words.share, result.unknown_words.error_rate) == (3 / 7, 1.0)
    assert result.clips[-1].outside_vocabulary == ("<b>", "ba")
