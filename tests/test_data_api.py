"""`import`, `align`, `label` and `check` from Python."""

import logging
from pathlib import Path

import pytest

from deepspeech_training import api
from tests.aligning.readings import prose
from tests.importers.corpora import column
from tests.tones import manifest, record

QUIET = {"show_progressbar": False}


def test_from_recordings_to_checked_manifests_without_a_printed_line(exports, tmp_path, capfd, caplog):
    caplog.set_level(logging.INFO)
    (sentence,) = prose(1, letters="abc", words=(9, 10))
    for name, text in ("typed", "ab"), ("read", sentence), ("heard", "cab ba abc"):
        record(tmp_path / name / "a.wav", 0.5, text, 0.5)
        if name != "heard":
            (tmp_path / name / "a.txt").write_text(f"{text.capitalize()}.")
    corpus, model = tmp_path / "corpus", exports["onnx"]
    (imported,) = api.import_corpus("Folder", tmp_path / "typed", corpus, dev_fraction=0, test_fraction=0, **QUIET)
    aligned = api.align(tmp_path / "read", corpus, model=model, output_format=["srt"], **QUIET)
    labelled = api.label(tmp_path / "heard", corpus, model=model, beam_width=16, min_confidence=0, **QUIET)
    texts = [column(Path(path)) for path in (imported, aligned, labelled)]
    assert texts == [["ab"], [sentence], ["cab ba abc"]]
    results = api.check([imported, aligned], Path(labelled), **QUIET)
    assert [(result.row_count, result.unusable_count) for result in results] == [(1, 0)] * 3
    assert capfd.readouterr() == ("", "") and "Unusable: none" in caplog.text


def test_a_bad_row_is_a_finding(tmp_path):
    clips = manifest(tmp_path, [("ab", 0.1, "ab"), ("é", 0.1, "c")])
    (result,) = api.check(clips, write_clean=tmp_path / "clean.csv")
    assert [finding.line for finding in result.faults] == [3] and column(tmp_path / "clean.csv") == ["ab"]


@pytest.mark.parametrize(
    "call, complaint",
    [
        (lambda: api.import_corpus("foldr", "a", "b"), "Choose one of common_voice"),
        (lambda: api.import_corpus("folder", "a"), "TARGET must be"),
        (lambda: api.import_corpus("folder", target="b"), "needs a SOURCE"),
        (lambda: api.import_corpus("kaldi", "a", "b", tier="Ann"), "but for folder"),
        (lambda: api.import_corpus("folder", "a", "b", dev_fraction="0.1"), "must be a number"),
        (lambda: api.align("a", "b"), "needs --model"),
        (lambda: api.align("a", 3, model="m"), "not a path"),
        (lambda: api.label("a", "b"), "Give one model"),
        (lambda: api.label("a", "b", epochs=1), "no flag --epochs"),
        (lambda: api.check(), "nothing to check"),
        (lambda: api.check("a.csv", write_page="a.html"), "needs --model"),
        (lambda: api.check("a.csv", write_alphabet="a.txt", bytes_output_mode=True), "each choose the alphabet"),
    ],
)
def test_mistakes_raise_user_errors(call, complaint):
    with pytest.raises(api.UserError, match=complaint):
        call()
