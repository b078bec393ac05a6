from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.importers.subtitles import MAX_OVERLAP_SECONDS, parse_subtitles

SRT = "1\n00:00:01,000 --> 00:00:02,500\nOne\ntwo\n\n2\n00:01:03,000 --> 00:01:04,000\nNOTE this\n"
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

first cue
00:01.000 --> 00:02.500 align:start position:0%
<v Ann>One</v>&lrm; <00:00:02.000><c><ruby>two<rt>tu</rt></ruby></c>

NOTE a remark
of two lines

second
01:03.000 --> 01:04.000
NOTE&nbsp;this

NOTE the end
"""


def cues(text, path="a.srt"):
    found, faults = parse_subtitles(text, path)
    assert faults == []
    return [cue[1:] for cue in found]


@pytest.mark.parametrize(
    "text, path",
    [
        (SRT, "a.srt"),
        (SRT.replace("\n\n", "\n"), "a.srt"),
        (SRT.replace("\n", " \n\n"), "a.srt"),
        (SRT.replace(",", ".").replace(" --> ", "->").replace("00:0", "0:"), "a.srt"),
        (SRT.replace("02,500", "02,5").replace(",000", ""), "a.srt"),
        (SRT.replace("1\n", "A title\n\n").replace("2\n", ""), "a.srt"),
        (SRT.replace("One", '{\\an8}<font color="red"><i>One</i></font>'), "a.srt"),
        (SRT, "a.vtt"),
        (VTT, "a.VTT"),
        (VTT, "a.srt"),
    ],
)
def test_every_spelling_gives_the_same_cues(text, path):
    assert cues(text, path) == [(1, 2.5, "One two"), (63, 64, "NOTE this")]


def test_rolling_captions_give_each_line_once():
    text = """WEBVTT

00:00.000 --> 00:02.000
\x20
no<c> way</c>

00:02.000 --> 00:02.010
no way
\x20

00:02.010 --> 00:04.000
no way
yes

00:04.000 --> 00:05.000
yes
"""
    assert cues(text, "a.vtt") == [(0, 2, "no way"), (2.01, 4, "yes"), (4, 5, "yes")]


def test_bad_cues_are_reported_by_line_and_cost_no_good_one():
    timings = ["0:01 --> 0:02", "0:04 --> 0:03", "0:05 --> 0:99", "0:10 --> 0:20", "0:11 --> 0:12", "0:13 --> 0:14"]
    found, faults = parse_subtitles("".join(f"{timing}\nwords\n\n" for timing in timings), "a.srt")
    assert [cue[1:] for cue in found] == [(1, 2, "words")]
    assert [line for line, _ in faults] == [4, 7, 10, 13, 16]


@pytest.mark.parametrize("text, words", [("just words", "has no cue"), ("\n" + "<" * 5000, "a.srt:2 is over 4000")])
def test_what_is_not_subtitles_is_refused(text, words):
    with pytest.raises(UserError, match=words):
        parse_subtitles(text, "a.srt")


def timestamp(milliseconds, point):
    seconds = milliseconds // 1000
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds % 1000:03}"


LINES = st.lists(st.from_regex(r"[a-zé中]{1,5}( [a-z0-9']{1,5}){0,3}", fullmatch=True), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.integers(60, 10**7), st.integers(1, 10**4), LINES), min_size=1), st.booleans())
def test_written_cues_are_read_back(entries, is_vtt):
    text, expected, end = "WEBVTT\n\n" * is_vtt, [], 0
    for number, (gap, length, lines) in enumerate(entries, 1):
        start, end = end + gap, end + gap + length
        timing = " --> ".join(timestamp(time, "." if is_vtt else ",") for time in (start, end))
        text += "\n".join([str(number), timing, *lines, "", ""])
        expected.append((start / 1000, end / 1000, " ".join(lines)))
    assert cues(text, "a.vtt" if is_vtt else "a.srt") == expected


PIECES = [
    "\n",
    "\n\n",
    "\n0:01 --> 0:03\n",
    "\n0:02,9 --> 0:05\n",
    "\n0:05 --> 0:04",
    "-->",
    "7",
    "NOTE",
    "<",
    ">",
    "&#",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30), st.sampled_from(["a.srt", "a.vtt"]))
def test_any_text_gives_sound_cues_or_a_message(pieces, path):
    with suppress(UserError):
        found, _ = parse_subtitles("".join(pieces), path)
        assert all(cue.start < cue.end and cue.text and cue.text == " ".join(cue.text.split()) for cue in found)
        assert all(one.end - following.start <= MAX_OVERLAP_SECONDS for one, following in zip(found, found[1:]))
