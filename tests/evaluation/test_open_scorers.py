"""An open scorer with a real model: in `tune`, and in the stock clients."""

import re

import pytest

from deepspeech_training import api
from deepspeech_training.cli.evaluate_tflite import evaluate_tflite
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.export.models import run_client
from tests.tones import manifest, record


@pytest.fixture
def open_scorer(tmp_path):
    """It knows the words ab, abc and cab."""
    (tmp_path / "text.txt").write_text("ab abc\ncab ab\nabc cab ab\nab\n")
    api.build_scorer(text=[tmp_path / "text.txt"], output=tmp_path / "open.scorer", open_vocabulary=True)
    return tmp_path / "open.scorer"


def test_tune_stores_both_sets_of_weights_and_the_better_vocabulary(run, exports, open_scorer, tmp_path):
    def tune(*texts):
        clips = manifest(tmp_path, [(text, 0.1, text, 0.1) for text in texts])
        flags = "--model", exports["onnx"], "--scorer_path", open_scorer, "--beam_width", 16
        output = run("tune", *flags, "--dev_files", clips, "--n_trials", 30, "--write_scorer")
        assert " - WER: 0.000000" in run("evaluate", *flags, "--test_files", clips)
        return output, read_scorer(str(open_scorer))

    output, scorer = tune("cab abc", "ab ab")
    assert not scorer.is_open and "The closed vocabulary does as well or better" in output
    assert "Every word is in the scorer's vocabulary" in output

    output, scorer = tune("cab bac", "ab cba", "abc ab")
    assert scorer.is_open and "The open vocabulary does better" in output
    assert f"as in the stock clients: alpha {scorer.alpha:g}, beta {scorer.beta:g}: WER" in output
    assert f"With an open one: {scorer.open_vocabulary.weights}: WER 0.00%" in output
    assert "33.3% of the words (2 of 6) are outside the scorer's vocabulary; 0.0% of those are wrong" in output


@pytest.mark.parametrize("text, vocabulary", [("cab abc", "closed"), ("cab bac", "open")])
def test_tune_gives_the_flags_for_weights_that_it_does_not_store(run, exports, open_scorer, tmp_path, text, vocabulary):
    clips = manifest(tmp_path, [(text, 0.1, text, 0.1)])
    flags = "--model", exports["onnx"], "--scorer_path", open_scorer, "--beam_width", 16
    output = run("tune", *flags, "--dev_files", clips, "--n_trials", 4)
    advised = re.search("decode with: (.*)", output).group(1).split()
    output = run("evaluate", *flags, "--test_files", clips, *advised)
    assert f"{open_scorer}, {vocabulary}, alpha" in output and " - WER: 0.000000" in output


def test_evaluate_tflite_decodes_it_closed_as_a_client_does(exports, open_scorer, tmp_path, capsys):
    clips = manifest(tmp_path, [("cab bac", 0.1, "cab bac", 0.1)])
    evaluate_tflite(["--model", str(exports["onnx"]), "--scorer", str(open_scorer), "--csv", str(clips)])
    assert "100.0% of those are wrong" in capsys.readouterr().out


def test_tuning_a_closed_scorer_says_what_it_cannot_output(run, exports, scorer, tmp_path):
    clips = manifest(tmp_path, [("cab bac", 0.1, "cab bac", 0.1)])
    output = run("tune", "--model", exports["onnx"], "--scorer_path", scorer, "--dev_files", clips, "--n_trials", 2)
    assert re.search(r"50.0% of the words .* 100.0% of those are wrong.*\nW .*with --open_vocabulary", output)


@pytest.mark.parametrize("kind", ["pbmm", "tflite"])
def test_the_stock_clients_load_it_as_the_closed_scorer(exports, open_scorer, scorer, tmp_path, kind):
    clip = record(tmp_path / "clip.wav", 0.1, "cab bac ab", 0.3)
    opened, closed = (run_client(kind, [exports[kind]], clip, path)[0]["text"] for path in (open_scorer, scorer))
    assert opened == closed and set(opened.split()) <= {"ab", "abc", "cab"} and opened.startswith("cab ")
    with api.load_recognizer(exports["onnx"], scorer_path=open_scorer, beam_width=16) as recognizer:
        assert recognizer.transcribe(clip).text == "cab bac ab"
