"""Telling what a model wrote from what a person did."""

import pytest

from deepspeech_training.aligning.sources import find_readings
from deepspeech_training.corpus.drafts import DraftRecord, Marks, make_mark, write_record
from deepspeech_training.io.storage import file_digest
from tests.importers.corpora import lay_out, rows, run_import, sound

MODEL = 'my "run"/<é>'
MARKS = Marks(" ".join([make_mark(MODEL, "é ba", (1, 2)), make_mark(MODEL, "-ka", (3, 4))]))
SRT = "1\n00:00:00,100 --> 00:00:01,900\nwrong words\n"


@pytest.mark.parametrize(
    "text, span, is_the_models",
    [
        ("é ba", (1, 2), True),
        (" E\u0301\n ba", (0.8, 1.7), True),
        ("'-ka", (3, 4), True),
        ("é ba -ka", (1, 4), True),
        ("é ba -ka", None, True),
        ("è ba", (1, 2), False),
        ("é", (1, 2), False),
        ("é ba.", (1, 2), False),
        ("é ba ba", (1, 2), False),
        ("é ba", (5, 6), False),
        ("", (1, 2), False),
    ],
)
def test_only_the_models_words_in_their_place_are_model_labelled(text, span, is_the_models):
    assert MARKS.labelled_by(text, span) == f"model:{MODEL}" * is_the_models


def draft(path, text):
    path.write_text(text)
    write_record(str(path), DraftRecord((file_digest(str(path)),), marks=(make_mark("run", "wrong words", (0, 2)),)))


@pytest.mark.parametrize("is_draft, taken, other", [(True, "right words", "1.srt"), (False, "wrong words", "1.txt")])
def test_a_draft_never_displaces_a_persons_text_and_what_is_passed_over_is_named(
    tmp_path, capsys, is_draft, taken, other
):
    lay_out(tmp_path / "rec", {"1.wav": sound(2), "1.txt": "right words", "1.srt": SRT})
    if is_draft:
        draft(tmp_path / "rec/1.srt", SRT)
    run_import("folder", tmp_path / "rec", tmp_path / "out")
    assert [row["transcript"] for row in rows(tmp_path / "out/rec.csv")] == [taken]
    assert f"{other} (for " in capsys.readouterr().out


def test_align_does_not_take_an_uncorrected_draft_for_the_text(tmp_path):
    lay_out(tmp_path, {"1.wav": sound(2)})
    draft(tmp_path / "1.txt", "wrong words\n")
    skips = []
    assert not find_readings(str(tmp_path), "", tmp_path / "clips", lambda *skip: skips.append(skip))
    assert "a model's draft" in skips[0][2]
    (tmp_path / "1.txt").write_text("right words\n")
    assert len(find_readings(str(tmp_path), "", tmp_path / "clips", print)) == 1
