"""Error rates without tones or other marks."""

import json

import pytest

from deepspeech_training import api
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.cli.build_command import summary_lines
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.edits import comparable
from deepspeech_training.evaluation.marks import IgnoredMarks
from deepspeech_training.jobs.building.plan import BuildResult
from deepspeech_training.jobs.building.testing import _figures
from tests.tones import manifest

TEXT = "ɛ́ñà ma55 ˥˩ ọ̀ː it's"


@pytest.mark.parametrize(
    "names, left",
    [
        (["Tones"], "ɛña ma ọː it's"),
        (["diacritics"], "ɛna ma55 ˥˩ oː it's"),
        (["acute", "dot_below"], "ɛñà ma55 ˥˩ òː it's"),
        (["éè"], "ɛña ma55 ˥˩ ọː it's"),
        (["´", "◌̃", "U+02d0", "'5"], "ɛnà ma ˥˩ ọ̀ its"),
    ],
)
def test_marks_may_be_named_in_any_usual_way(names, left):
    assert comparable(IgnoredMarks(names).remove(TEXT)) == comparable(left)


@pytest.mark.parametrize("name", ["tone", "U+12", "U+FFFFFFF"])
def test_a_misspelt_name_is_not_taken_for_letters(name):
    with pytest.raises(UserError, match="--ignore_marks"):
        IgnoredMarks([name])


def test_every_report_has_both_rates(checkpoint, tmp_path, caplog):
    caplog.set_level("INFO")
    clips = manifest(tmp_path, [("áb càb", 0.1, "ab cab"), ("ab ába", 0.1, "ab ab")])
    page, saved = tmp_path / "report.html", tmp_path / "clips.json"
    flags = {"test_html_file": page, "test_output_file": saved, "beam_width": 16, "ignore_marks": "tones"}
    (result,) = api.evaluate(checkpoint, test_files=clips, **flags)
    assert (result.wer, result.cer) == (3 / 4, 4 / 12)
    assert (result.errors_without_marks.wer, result.errors_without_marks.cer) == (1 / 4, 1 / 12)
    assert "Without tones: word error rate 25.0%, character error rate 8.3%" in caplog.text
    assert "<b>25.0%</b> without <bdi>tones" in page.read_text("utf-8")
    assert sorted(clip["without_marks"]["wer"] for clip in json.loads(saved.read_text("utf-8"))) == [0, 0.5]
    built = BuildResult("", "", "", [], _figures([result], "with-scorer", ""), RunState("run", 1.0))
    assert "without the marks 25.0% 8.3%" in [" ".join(line.split()) for line in summary_lines(built)]
