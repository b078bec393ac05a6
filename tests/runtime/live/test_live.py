"""A live stream, on the model that understands tones, and the endpointer beneath it."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

from benchmarks.live import measure
from deepspeech_training.errors import UserError
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.audio.reading import to_pcm16
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.live.endpointing import Endpointer, EndpointSettings
from tests.tones import LETTER, RATE, manifest, say

pytestmark = pytest.mark.slow


TALK = (0.7, "ab c", 1, "cab", 0.3, "a", 2, "ba")
TEXTS = ["ab c", "caba", "ba"]


def heard(stream, samples, sizes=()):
    chunks = np.split(samples, np.cumsum(sizes, dtype=int))
    return [segment for chunk in chunks for segment in stream.feed(chunk)] + stream.finish()


def texts(segments):
    return [segment.text for segment in segments]


def noise(seconds, db, seed=1):
    return np.random.RandomState(seed).normal(0, 10 ** (db / 20), int(seconds * RATE)).astype(np.float32)


def zeros(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def babble(seconds, db=-20):
    """Noise that swells and fades as syllables do, and never pauses."""
    return noise(seconds, db) * (1.05 + np.sin(np.arange(int(seconds * RATE)) * 8 * np.pi / RATE)).astype(np.float32)


def spans(samples, rate=RATE, **settings):
    """Of the utterances, in seconds. Their parts must be the very audio, in order, with no hole or overlap."""
    endpointer = Endpointer(rate, EndpointSettings(**settings))
    whole = len(samples) // endpointer.step_samples * endpointer.step_samples
    parts = [part for step in samples[:whole].reshape(-1, endpointer.step_samples) for part in endpointer.take(step)]
    found, start, end = [], None, 0
    for part in parts + endpointer.end(samples[whole:]):
        assert part.start >= end if start is None else part.start == end
        start, end = part.start if start is None else start, part.start + len(part.samples)
        assert np.array_equal(part.samples, samples[part.start : end])
        if part.is_last:
            found.append((start / rate, end / rate))
            start = None
    assert start is None
    return found


def test_each_utterance_comes_soon_after_its_end_with_partial_text_before(recognizer):
    stream, samples = recognizer.listen(), say(*TALK, 1)
    finals, partials = [], []
    for start in range(0, len(samples), RATE // 10):
        finals += [(start / RATE + 0.1, each) for each in stream.feed(samples[start : start + RATE // 10])]
        partials.append(stream.partial().text)
    assert texts(each for _, each in finals) == TEXTS and stream.finish() == []
    assert all(0.45 <= time - each.words[-1].end <= 0.7 for time, each in finals)
    assert {"", "a", "ab", "ab c", "ca", "ba"} <= set(partials) and partials[-1] == ""
    starts = [0.7, 1.7 + 4 * LETTER, 4 + 8 * LETTER]
    assert [each.words[0].start for _, each in finals] == pytest.approx(starts, abs=0.05)


@pytest.mark.parametrize("rate", [RATE, 8000, 44100])
def test_results_do_not_depend_on_the_chunks(recognizer, rate):
    samples = to_pcm16(say(*TALK, rate=rate))
    whole = heard(recognizer.listen(rate), samples)
    assert whole and (rate == 8000 or texts(whole) == TEXTS)
    for most in 50, 5000:
        sizes = np.random.RandomState(most).randint(0, most, 2 * len(samples) // most)
        assert heard(recognizer.listen(rate), samples, sizes) == whole


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_exports_with_a_scorer(exports, scorer, kind):
    with open_recognizer(exports[kind], DecoderSettings(beam_width=16, scorer_path=str(scorer))) as loaded:
        assert texts(heard(loaded.listen(), say("ab ca", 1, "abc"))) == ["ab cab", "abc"]


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_ending_an_utterance_loses_nothing_and_keeps_the_time(recognizer, rate):
    stream = recognizer.listen(rate)
    assert stream.end_utterance() == []
    assert stream.feed(say(0.33, "ab", rate=rate)[: -rate // 15]) == []
    (first,) = stream.end_utterance()
    assert stream.partial().text == "" and stream.end_utterance() == []
    (second,) = heard(stream, say(0.067, "cb", rate=rate))
    assert texts([first, second]) == ["ab", "cb"] and first.end <= second.start
    assert second.words[0].start == pytest.approx(0.33 + 2 * LETTER, abs=0.05)
    assert stream.finish() == []
    with pytest.raises(UserError, match="finished"):
        stream.feed(b"\0\0")


def test_alternatives_are_ranked_and_timed_as_the_best_is(recognizer):
    stream = recognizer.listen()
    (plain,) = stream.feed(say(0.3, "ab", 1))
    stream.max_alternatives = 3
    (best,) = stream.feed(say("ab", 1))
    assert plain.alternatives == () and len(set(texts(best.alternatives))) == 3
    assert best.alternatives[0].words == best.words and {each.start for each in best.alternatives} == {best.start}
    assert best.alternatives[0].score > best.alternatives[1].score >= best.alternatives[2].score


def test_blanks_end_an_utterance_where_noise_hides_the_pause(recognizer):
    talk = say(0.3, "ab", 3, "ca", 3)
    rustle = noise(8, -48)[: len(talk)] * (np.arange(len(talk)) // 320 % 15 < 10)
    assert len(spans(talk + rustle)) == 1
    first, second = recognizer.listen().feed(talk + rustle)
    assert texts([first, second]) == ["ab", "ca"] and first.words[-1].end <= first.end <= second.start


@pytest.mark.parametrize("text", ["abc" * 25, "abca " * 15])
def test_speech_with_no_pause_is_cut_with_no_letter_lost_or_doubled(recognizer, text):
    segments = heard(recognizer.listen(None, EndpointSettings(max_seconds=5)), say(0.3, text))
    assert "".join(texts(segments)).replace(" ", "") == text.replace(" ", "")
    assert len(segments) > 3 and all(each.end - each.start <= 5 for each in segments)


def test_times_stay_exact_after_years(recognizer):
    late, seconds = recognizer.listen(), 10 * 365 * 86400
    late._endpointer._now, late._endpointer._given = 50 * seconds, RATE * seconds
    words = [
        [word for each in heard(stream, say(*TALK)) for word in each.words] for stream in (recognizer.listen(), late)
    ]
    assert [word.start - seconds for word in words[1]] == pytest.approx([word.start for word in words[0]], abs=1e-6)


@pytest.mark.parametrize("sound", [say("ab", 0.6), say("abcab"), babble(1), noise(1, -40), zeros(1)], ids=range(5))
def test_memory_is_flat(recognizer, sound):
    stream = recognizer.listen(None, EndpointSettings(max_seconds=5))
    sizes = []
    tracemalloc.start()
    try:
        for _ in range(2):
            for _ in range(12):
                stream.feed(sound)
            stream.end_utterance()
            gc.collect()
            sys._clear_type_cache()  # It fills with the names that NumPy looks up.
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 8000  # one step of audio is 6400 bytes


def test_the_benchmark_counts_the_errors_that_the_cuts_add(recognizer, tmp_path):
    """The shorter pause cuts one of the four words in two, which is a substitution and an insertion."""
    clips = str(manifest(tmp_path, [("ab c", 0.1, "ab c"), ("caba", 0.1, "cab", 0.3, "a"), ("ba", 0.1, "ba")]))
    assert measure(recognizer, EndpointSettings(), clips) == 0
    assert measure(recognizer, EndpointSettings(pause_ms=200), clips) == 50


def test_mistakes_are_named(recognizer):
    with pytest.raises(UserError, match="sample rate is 0"):
        recognizer.listen(0)
    with pytest.raises(UserError, match="--endpoint_pause_ms is 0.5"):
        EndpointSettings(pause_ms=0.5)
    stream = recognizer.listen()
    stream.feed(say(0.3, "ab"))
    with pytest.raises(UserError, match="reach nan"):
        stream.feed(np.array([np.nan]))
    assert texts(stream.finish()) == ["ab"]


@pytest.mark.parametrize("gain", [3, 1, 0.03])
def test_the_volume_does_not_move_the_cuts(gain):
    assert np.ravel(spans(gain * say(*TALK))) == pytest.approx([0.62, 1.76, 2.42, 3.86, 5.52, 6], abs=0.03)


@pytest.mark.parametrize("pause", [zeros(0.6), noise(0.6, -85), noise(0.6, -45), noise(4, -45)], ids=range(4))
def test_a_pause_may_be_unlike_the_recordings_own_silence(pause):
    first, second = spans(np.concatenate([say(0.05, "abc"), pause, say(0.05, "abc")]))
    assert first[0] == 0 and 0.57 < first[1] <= 1.1
    assert -0.2 < second[0] - (0.7 + len(pause) / RATE) < 0


@pytest.mark.parametrize("offset", range(0, 1600, 230))
def test_exactly_the_pause_is_enough(offset):
    sound = babble(1)
    first, second = spans(np.concatenate([zeros(1)[:offset], sound, zeros(0.5), sound]))
    assert second[0] - first[1] == pytest.approx(0.5)


def test_digital_silence_is_left_out_to_the_sample():
    clip = say(0.03, "ab")
    (span,) = spans(np.concatenate([zeros(1.0123), clip, zeros(1)]))
    assert round(span[0] * RATE) == len(zeros(1.0123)) and round((span[1] - span[0]) * RATE) == len(clip)


def test_a_word_may_start_with_the_first_sample_or_be_drawn_out():
    vowel = 0.3 * np.cos(np.arange(int(0.7 * RATE)) / 5).astype(np.float32)
    assert spans(np.concatenate([vowel, say("ab", 1)])) == [(0, pytest.approx(1.36, abs=0.03))]
    assert len(spans(np.concatenate([say(0.3, "a"), vowel, say("b", 1)]))) == 1


def test_what_is_no_speech_starts_no_utterance():
    clicks = noise(5, -60)
    clicks[RATE::3000] = 0.5
    hum = noise(5, -60) + 0.2 * np.sin(np.arange(5 * RATE) * 2 * np.pi * 50 / RATE).astype(np.float32)
    for samples in zeros(5), zeros(5) + 0.25, noise(20, -20), clicks, hum:
        assert spans(samples) == []


def test_a_fan_that_starts_is_soon_taken_for_noise():
    fan = np.concatenate([zeros(2), noise(8, -30)])
    started, spoken = spans(say(6, "abc", 3.4) + fan)
    assert started[1] < 3.5 and spoken == pytest.approx((5.92, 6.86), abs=0.05)


@pytest.mark.parametrize("pause_ms, count", [(200, 4), (500, 3), (1500, 2), (10000, 1)])
def test_the_pause_is_a_setting(pause_ms, count):
    assert len(spans(say(*TALK), pause_ms=pause_ms)) == count


@pytest.mark.parametrize("seed", range(12))
def test_any_audio_gives_orderly_parts_within_the_limit(seed):
    random = np.random.RandomState(seed)
    makers = [zeros, babble, babble, lambda seconds: noise(seconds, random.uniform(-90, -10))]
    samples = np.concatenate([random.choice(makers)(random.exponential(2)) for _ in range(20)])
    rate, pause_ms = random.choice([1000, 8000, 11025, 48000]), random.choice([200, 500, 10000])
    found = spans(samples[: 60 * rate], int(rate), pause_ms=int(pause_ms), max_seconds=5)
    assert found and max(end - start for start, end in found) <= 5 + 1e-9


def test_sound_with_no_pause_is_cut_at_its_quietest_and_all_given():
    samples = babble(12)
    samples[int(4.1 * RATE) : int(4.18 * RATE)] /= 30
    found = spans(samples, max_seconds=5, margin_db=1)
    assert [end for _, end in found[:-1]] == [start for start, _ in found[1:]]
    assert found[0] == (0, pytest.approx(4.15, abs=0.05)) and found[-1][1] == 12
