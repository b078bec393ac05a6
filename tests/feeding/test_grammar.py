import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import parse_augmentations
from deepspeech_training.feeding.augment.grammar import KINDS


def parsed(spec):
    (augmentation,) = parse_augmentations([spec])
    return augmentation


@pytest.mark.parametrize(
    "text, clock, uniform, expected",
    [
        ("-10", 0.3, 0.9, -10),
        ("-10~4", 0.3, 0, -14),
        ("-10~4", 0.3, 1, -6),
        ("-10:-40", 0.5, 0.9, -25),
        ("-10:-40~2", 1, 0.75, -39),
        (" +1e1 : .5 ~ 2. ", 0, 0.5, 10),
        ("90~50", 0, 1, 100),
    ],
)
def test_ranges(text, clock, uniform, expected):
    assert parsed(f"volume[dbfs={text}]").ranges["dbfs"].value(clock, uniform) == expected


def test_whole_keys_round_and_deviations_lose_their_sign():
    assert repr(parsed("time_mask[n=1:4]").ranges["n"].value(0.6, 0)) == "3"
    assert parsed("add[stddev=0~0.5]").ranges["stddev"].value(0, 0) == 0.5


@pytest.mark.parametrize(
    "typed, plain",
    [
        ("warp[num_t=4,num_f=2,warp_t=0.5,warp_f=0.1]", "warp[nt=4,nf=2,wt=0.5,wf=0.1]"),
        (" Time_Mask [ N = 2 , domain = Signal , ] ", "time_mask[domain=signal,n=2]"),
        ("reverb[]", "reverb[p=1,delay=20,decay=10]"),
        ("pitch", "pitch[pitch=1.075~0.125]"),
        ("add", "add[stddev=5,domain=features]"),
        ("dropout", "dropout[rate=0.05,domain=spectrogram]"),
    ],
)
def test_spellings_and_defaults(typed, plain):
    assert parsed(typed) == parsed(plain)


def test_one_string_may_hold_several_and_a_path_may_hold_spaces_and_brackets():
    specs = ["volume overlay[source=My noise [new]/a=b.csv, p=0.5]\ttempo[factor=2]", ""]
    assert [(each.name, each.chance, each.source) for each in parse_augmentations(specs)] == [
        ("volume", 1, ""),
        ("overlay", 0.5, "My noise [new]/a=b.csv"),
        ("tempo", 1, ""),
    ]


@pytest.mark.parametrize(
    "spec, message",
    [
        ("time-mask", "Did you mean time_mask?"),
        ("tempo[facter=2]", "Did you mean factor?"),
        ("tempo[factor=1,5]", "decimals take a point"),
        ("tempo[factor=2", "expected NAME"),
        ("tempo,pitch", "expected NAME"),
        ("tempo[factor=0]", "from 0.25 to 10"),
        ("tempo[factor=nan]", "must be a number or a range"),
        ("tempo[factor=1~1e999]", "must be finite"),
        ("tempo[factor=1~-1]", "0 or more"),
        ("tempo[p=50]", "p must be from 0 to 1"),
        ("tempo[p=0:1]", "a plain number"),
        ("tempo[domain=signal]", "spectrogram, features"),
        ("add[domain=sample]", "signal, spectrogram, features"),
        ("time_mask[n=2.5]", "whole numbers"),
        ("warp[nt=1,num_t=2]", "nt is given twice"),
        ("overlay[snr=3]", "source=noise.csv"),
        pytest.param("add " * 2000, "longer than 4096", id="long"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(UserError, match=f"^--augment .*{re.escape(message)}"):
        parse_augmentations([spec])


PIECES = [*KINDS, *{key: 0 for kind in KINDS.values() for key in kind.keys}, *"[]=,:~-.e019 p", "domain", "1e999"]


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_parsed_or_refused(spec):
    try:
        augmentations = parse_augmentations([spec])
    except UserError as error:
        assert str(error).startswith("--augment ")
    else:
        assert bool(augmentations) == bool(spec.strip())
