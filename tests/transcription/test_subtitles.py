import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.runtime.formats import cues, srt_text, vtt_text
from deepspeech_training.runtime.transcripts import Segment, TimedWord


def spoken(words, start=0.0, pace=0.3, space=" "):
    timed = tuple(TimedWord(word, start + n * pace, start + n * pace + 0.02, 1) for n, word in enumerate(words))
    return Segment(start, start + len(words) * pace, space.join(words), timed)


def test_the_two_forms():
    segments = [spoken(["one", "two"], 0.5), spoken(["three"], 3661.25)]
    assert "".join(srt_text(segments)) == (
        "1\n00:00:00,500 --> 00:00:01,100\none two\n\n2\n01:01:01,250 --> 01:01:01,550\nthree\n\n"
    )
    assert "".join(vtt_text(segments)) == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:01.100\none two\n\n01:01:01.250 --> 01:01:01.550\nthree\n\n"
    )


@given(st.lists(st.text("ab-語", min_size=1, max_size=12), max_size=60), st.floats(0.02, 3), st.sampled_from([" ", ""]))
def test_cues_are_short_and_in_order_and_lose_no_text(words, pace, space):
    segment = spoken(words, 5, pace, space)
    found = list(cues(segment))
    assert space.join(line for cue in found for line in cue.lines) == segment.text
    assert all(len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 and 0 < cue.end - cue.start <= 8 for cue in found)
    times = [segment.start, *(time for cue in found for time in (cue.start, cue.end)), segment.end + 1e-9]
    assert times == sorted(times)


@pytest.mark.parametrize("word", ["<i>x</i>", "-->", "&amp;", "{\\an8}", "a\\Nb"])
def test_markup_in_the_text_stays_text(word):
    vtt_line = "".join(vtt_text([spoken([word])])).split("\n")[3]
    assert html.unescape(vtt_line) == word and "<" not in vtt_line and "-->" not in vtt_line
    srt_line = "".join(srt_text([spoken([word])])).split("\n")[2]
    assert srt_line.replace("\u2060", "") == word
    assert not any(markup in srt_line for markup in ("<i", "</", "-->", "&a", "{\\", "\\N"))


@pytest.mark.parametrize("text, seconds", [("\u8a9e" * 200, 6), ("\u0e01\u0e34" * 15, 19)], ids=["long", "slow"])
def test_a_sentence_without_spaces_is_divided_too(text, seconds):
    found = list(cues(Segment(0, 20, text, (TimedWord(text, 0.5, 0.5 + seconds, 1),))))
    assert "".join(line for cue in found for line in cue.lines) == text
    assert all(len(cue.lines) <= 2 and 0 < cue.end - cue.start <= 8 and cue.lines[0][0] == text[0] for cue in found)
