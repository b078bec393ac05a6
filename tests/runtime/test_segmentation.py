import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech_training.runtime.segmentation import MAX_PIECE_SECONDS, cut_at_silences, cut_into_clips
from tests.tones import say

RATE = 8000


def spans(blocks, aggressiveness=3, rate=RATE):
    pieces = cut_at_silences(blocks, rate, aggressiveness)
    return [(piece.start / rate, (piece.start + len(piece.samples)) / rate) for piece in pieces]


@pytest.mark.parametrize("gain, offset", [(1, 0), (0.05, 0), (1, 0.2)])
def test_speech_is_kept_with_a_margin_at_any_volume(gain, offset):
    samples = say(2.0, "abcab", 30.0, "abcab", 2.0, rate=RATE) * gain + offset
    np.testing.assert_allclose(spans([samples]), [(1.82, 3.1), (32.82, 34.1)], atol=0.05)


def test_higher_aggressiveness_cuts_at_shorter_pauses():
    samples = say("ab", 0.4, "ab", 0.55, "ab", 0.8, "ab", 1.5, "ab", rate=RATE)
    assert [len(spans([samples], level)) for level in range(4)] == [2, 3, 4, 5]


def test_steady_noise_and_digital_silence_give_no_piece():
    assert spans([say(45.0, rate=RATE) * 50]) == spans([np.zeros(45 * RATE, np.float32)]) == spans([]) == []


def test_speech_without_a_pause_is_cut_where_it_is_quietest():
    (_, cut), (start, _) = spans([say("abc" * 25, 0.2, "abc" * 25, rate=RATE)])
    assert cut == start == pytest.approx(15.06, abs=0.1)


@settings(max_examples=25)
@given(
    st.lists(st.one_of(st.floats(0, 25), st.integers(1, 130).map(lambda count: "a" * count)), min_size=1, max_size=6),
    st.integers(1000, 400000),
    st.integers(0, 3),
)
def test_all_sound_is_kept_once_whatever_the_blocks(parts, block, aggressiveness):
    samples = say(*parts, rate=RATE)
    blocks = [samples[start : start + block] for start in range(0, len(samples), block)]
    assert spans(blocks, aggressiveness) == spans([samples], aggressiveness)
    uses = np.zeros(len(samples), int)
    for start, piece in cut_at_silences(blocks, RATE, aggressiveness):
        assert 0 < len(piece) <= MAX_PIECE_SECONDS * RATE
        np.testing.assert_array_equal(piece, samples[start : start + len(piece)])
        uses[start : start + len(piece)] += 1
    assert uses.max(initial=0) <= 1
    assert uses[np.abs(samples) > 0.1].all()


def test_endless_audio_is_read_only_as_far_as_needed():
    block, read = say(1.0, "abcab", rate=RATE), itertools.count()
    pieces = cut_at_silences((block for _ in read), RATE)
    assert len(list(itertools.islice(pieces, 100))) == 100
    assert next(read) <= 100 + MAX_PIECE_SECONDS


def test_a_piece_holds_no_memory_but_its_own():
    # A batch of short remarks, minutes apart, would otherwise keep all the silence between them.
    minute = say("ab", 60.0, rate=RATE)
    tracemalloc.start()
    pieces = list(cut_at_silences((minute.copy() for _ in range(10)), RATE))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(pieces) == 10 and held < minute.nbytes


def test_neighbours_are_joined_up_to_the_limit_but_not_over_a_long_silence():
    samples = say(*["abcab" * 3, 0.6] * 5, 3.0, "abcab", rate=RATE)
    found = [(clip.start / RATE, clip.end / RATE) for clip in cut_into_clips([samples], RATE, 3, 12)]
    np.testing.assert_allclose(found, [(0, 10.3), (10.62, 17.5), (20.82, 22)], atol=0.05)


@settings(max_examples=25)
@given(
    st.lists(st.one_of(st.floats(0, 6), st.integers(1, 100).map(lambda count: "a" * count)), min_size=1, max_size=8),
    st.integers(1000, 400000),
    st.integers(0, 3),
    st.floats(4, 30),
)
def test_clips_keep_all_sound_once_within_their_limit(parts, block, aggressiveness, seconds):
    samples = say(*parts, rate=RATE)
    blocks = [samples[start : start + block] for start in range(0, len(samples), block)]
    uses = np.zeros(len(samples), int)
    for clip in cut_into_clips(blocks, RATE, aggressiveness, seconds):
        assert 0 < len(clip.samples) <= seconds * RATE
        np.testing.assert_array_equal(clip.samples, samples[clip.start : clip.end])
        uses[clip.start : clip.end] += 1
    assert uses.max(initial=0) <= 1
    assert uses[np.abs(samples) > 0.1].all()
