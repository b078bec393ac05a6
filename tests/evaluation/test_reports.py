import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.evaluation.analysis import analyse, bootstrap_interval
from deepspeech_training.evaluation.edits import Pair, align, mistakes
from deepspeech_training.evaluation.html_report import MOST_CLIPS, MOST_PLAYERS, write_html
from deepspeech_training.evaluation.report import report_lines
from deepspeech_training.evaluation.results import ClipResult, SetResult, count_errors
from tests.tones import manifest, record


def clip(reference, hypothesis, seconds=1.0, name="clip", **more):
    return ClipResult(name, seconds, reference, hypothesis, 1.0, count_errors(reference, hypothesis), **more)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def page_of(folder, *sets):
    write_html(str(folder / "report.html"), [(result, analyse(result)) for result in sets], [sets[0].name])
    return Page(folder / "report.html")


@pytest.mark.parametrize(
    "clips, count, groups", [(9, 3, "012 345 678"), (8, 2, "01 34 67"), (2, 5, "01 01 01"), (3, 0, "  ")]
)
def test_the_groups_are_the_first_the_middle_and_the_last(clips, count, groups):
    result = SetResult("set", tuple(clip("a", "a", name=str(number)) for number in range(clips)))
    marks = [line[-1] for line in report_lines(result, count) if line.startswith(" - wav") or line.endswith("WER: ")]
    assert "".join(marks) == f" {groups}"


def test_a_sets_rate_is_pooled_and_capped_but_a_clips_is_not():
    pooled = SetResult("set", (clip("a b c", "a b c"), clip("a", "b")))
    assert next(report_lines(pooled, 1)) == "Test on set - WER: 0.250000, CER: 0.166667, loss: 1.000000"
    lines = list(report_lines(SetResult("set", (clip("a", "b b"),)), 1))
    assert " - WER: 1.000000, CER: 1.000000" in lines[0] and lines[4].startswith("WER: 2.000000, CER: 3.000000")


@given(st.text("ab ", max_size=14), st.text("ab ", max_size=14))
def test_an_alignment_holds_both_texts_and_as_many_errors_as_are_counted(reference, hypothesis):
    errors = count_errors(reference, hypothesis)
    for split, distance in (list, errors.char_distance), (str.split, errors.word_distance):
        pairs = align(split(reference), split(hypothesis))
        assert [pair.reference for pair in pairs if pair.reference] == split(reference)
        assert [pair.hypothesis for pair in pairs if pair.hypothesis] == split(hypothesis)
        wrong = [pair for pair in pairs if pair.kind != "correct"]
        assert len(wrong) == distance and wrong == list(mistakes(split(reference), split(hypothesis)))


def test_the_interval_is_the_binomial_one_for_clips_of_one_word():
    margin = 1.96 * np.sqrt(0.2 * 0.8 / 1000)
    interval = bootstrap_interval(np.arange(1000) < 200, np.ones(1000))
    assert interval == pytest.approx((0.2 - margin, 0.2 + margin), abs=0.003)
    assert bootstrap_interval(np.arange(9) % 2, np.ones(9)) is bootstrap_interval(np.zeros(50), np.ones(50)) is None


def test_speakers_who_differ_widen_the_interval():
    def width(named):
        clips = [clip("a", "ab"[n % 10 < 3], name=str(n), speaker=str(n % 10) * named) for n in range(300)]
        return np.ptp(analyse(SetResult("set", tuple(clips))).wer_interval)

    assert width(True) > 3 * width(False)


def test_errors_are_counted_by_length_and_by_kind():
    clips = clip("to be", "two be", 0.5), clip("to go on", "two go", 1.0), clip("go", "go up", 1.9), clip("a", "a", 600)
    analysis = analyse(SetResult("set", clips))
    assert [(*band[:3], band.errors.wer) for band in analysis.bands] == [
        (0, 1, 1, 0.5),
        (1, 2, 2, 0.75),
        (512, 1024, 1, 0),
    ]
    assert analysis.word_edits == {"substituted": 2, "deleted": 1, "inserted": 1}
    assert analysis.word_confusions == [(Pair("to", "two"), 2), (Pair("", "up"), 1), (Pair("on", ""), 1)]
    assert analysis.character_confusions[0] == (Pair("", "w"), 2)


def test_the_page_plays_the_worst_clip_first_and_fetches_nothing(run, checkpoint, tmp_path):
    clips = manifest(tmp_path, [("ab a", 0.1, "ab c"), ("ab a", 2.0, "c c"), ("ab", 0.1, "ab")])
    run("evaluate", "--model", checkpoint, "--test_files", clips, "--test_html_file", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert [link.partition(",")[0] for link in links] == ["data:audio/mpeg;base64"] * 2
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(links[0].partition(",")[2])))
    assert len(samples) / rate == pytest.approx(2.6, abs=0.2) and samples.max() == pytest.approx(0.3, abs=0.1)
    assert "60.0%" in page.texts and not page.named("script")


def test_users_text_stays_text(tmp_path):
    markup = "<script>x('&amp;\")</script>"
    page = page_of(tmp_path, *[SetResult(markup, (clip(f"{markup} a", "<b> a", name=f"{markup}\udcff"),))] * 2)
    assert not page.named("script") and markup in page.texts and "<b>" in page.texts


def test_alignment_follows_the_writing(tmp_path):
    page = page_of(
        tmp_path, SetResult("he", (clip("שלום עולם", "שלום"),)), SetResult("zh", (clip("你好吗", "你号吗"),))
    )
    assert [div["dir"] for div in page.named("div") if "dir" in div] == ["rtl", "ltr"]
    kinds = [span["class"] for span in page.named("span") if span["class"] in ("correct", "deleted", "substituted")]
    assert kinds == ["correct", "deleted", "correct", "substituted", "correct"]


def test_the_page_has_a_bounded_size(tmp_path):
    source = AudioSource(str(record(tmp_path / "a.wav", "a")))
    text = " ".join(["<" * 45] * 160)
    huge = clip(f"{text} a", text, name="n" * 9999, source=source)
    page = page_of(tmp_path, SetResult("one", (huge,) * 52), SetResult("two", (huge,) * 52))
    assert (len(page.named("article")), len(page.named("audio"))) == (MOST_CLIPS, MOST_PLAYERS)
    assert (tmp_path / "report.html").stat().st_size < 6e6  # 100 clips of 150 pairs of 40 escaped characters


def test_audio_that_has_gone_does_not_cost_the_report(tmp_path):
    page = page_of(tmp_path, SetResult("set", (clip("a", "b", source=AudioSource(str(tmp_path / "gone.wav"))),)))
    assert "Its audio can no longer be read." in page.texts


def test_equivalent_spellings_are_no_mistake_and_words_are_shown_as_written(tmp_path):
    reference, hypothesis = "\u095b e\u0301 a", "\u091c\u093c é b"
    pairs = align(reference.split(), hypothesis.split())
    assert [pair.kind for pair in pairs] == ["correct", "correct", "substituted"] and pairs[0].reference == "\u095b"
    analysis = analyse(SetResult("set", (clip(reference, hypothesis),)))
    assert analysis.word_confusions == analysis.character_confusions == [(Pair("a", "b"), 1)]
    page = page_of(tmp_path, SetResult("set", (clip("e\u0301a", "éb"),)))
    assert [span["class"] for span in page.named("span")[-2:]] == ["correct", "substituted"]
