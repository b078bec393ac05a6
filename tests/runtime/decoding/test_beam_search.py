import itertools
import math
import time
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding import beam_search
from deepspeech_training.runtime.decoding.settings import DecoderSettings, parse_hot_words, prepare_frames
from tests.runtime.decoding.helpers import BYTES, ENGLISH, SENTENCES, decoder_for, query, scorer_from_text, spoken

TINY = Alphabet((" ", "a", "b"))
seeds = st.integers(0, 2**31)


def random_frames(seed, count, classes=4):
    frames = np.random.RandomState(seed).dirichlet(np.full(classes, 0.7), count) * 0.98 + 0.02 / classes
    return frames.astype(np.float32)


def every_labelling(frames):
    masses = defaultdict(float)
    for path in itertools.product(range(4), repeat=len(frames)):
        text = TINY.decode(label for label, _ in itertools.groupby(path) if label < 3)
        masses[text] += np.prod(frames[np.arange(len(path)), path], dtype=float)
    return masses


def textbook_search(frames, width):
    beam = {(): (1.0, 0.0)}
    for frame in frames.astype(float):
        new = defaultdict(lambda: [0.0, 0.0])
        for prefix, (blank, label) in beam.items():
            new[prefix][0] += (blank + label) * frame[-1]
            for index, probability in enumerate(frame[:-1]):
                repeat = prefix[-1:] == (index,)
                new[prefix][1] += label * probability * repeat
                new[(*prefix, index)][1] += (blank if repeat else blank + label) * probability
        beam = dict(sorted(new.items(), key=lambda item: -sum(item[1]))[:width])
    return next((labels, math.log(sum(masses))) for labels, masses in beam.items())


@given(seeds, st.integers(1, 40), st.integers(1, 12))
def test_a_narrow_beam_keeps_what_the_textbook_search_keeps(seed, count, width):
    frames = random_frames(seed, count)
    labels, score = textbook_search(frames, width)
    best = decoder_for("", TINY, beam_width=width).decode(frames)[0]
    assert (best.text, best.score) == (TINY.decode(labels), pytest.approx(score))


@pytest.fixture(scope="module")
def tiny_scorer(tmp_path_factory):
    return scorer_from_text(tmp_path_factory.mktemp("tiny"), "a b\nab a\nb b a\nba\na a b", TINY, order=2)


@given(seeds, st.floats(0, 2), st.floats(-2, 3), st.floats(-3, 3))
def test_a_wide_beam_finds_the_best_of_all_labellings(tiny_scorer, seed, alpha, beta, boost):
    hot_words = (("a b", boost), ("b", 1.0))
    decoder = decoder_for(tiny_scorer, TINY, beam_width=500, lm_alpha=alpha, lm_beta=beta, hot_words=hot_words)
    frames, totals = random_frames(seed, 5), {}
    for text, mass in every_labelling(frames).items():
        words = ["<s>", *text.split()]
        if set(words) <= {"<s>", "a", "b", "ab", "ba"} and "  " not in f" {text}":
            pairs = list(zip(words, words[1:]))
            boosts = [boost * (pair == ("a", "b")) + (pair[1] == "b") for pair in pairs]
            model = sum(query(decoder.scorer, pair) for pair in pairs) * math.log(10)
            # With a 2-gram, a boost counts at its own word and at the next.
            totals[text] = math.log(mass) + alpha * (model + sum(boosts) + sum(boosts[:-1])) + beta * len(pairs)
    best = decoder.decode(frames)[0]
    assert (best.text, best.score) == (max(totals, key=totals.get), pytest.approx(max(totals.values()), abs=1e-6))


def test_n_best_lists_different_readings_in_order():
    frames = random_frames(3, 5)
    readings = {}
    for text, mass in sorted(every_labelling(frames).items(), key=lambda item: -item[1]):
        readings.setdefault(" ".join(text.split()), (text, pytest.approx(math.log(mass))))
    found = decoder_for("", TINY, beam_width=500).decode(frames, 10)
    assert [(transcript.text, transcript.score) for transcript in found] == list(readings.values())[:10]


def test_word_times_count_leading_silence_and_confidence_follows_the_evidence():
    frames = np.concatenate([np.eye(29)[[28] * 7], spoken("we see")])
    frames[7 + 6] = 0.6 * frames[7 + 6] + 0.4 * np.eye(29)[28]
    first, second = decoder_for().decode(frames)[0].words
    assert [(word.text, word.start, word.end) for word in (first, second)] == [("we", 7, 10), ("see", 13, 18)]
    assert (first.confidence, second.confidence) == pytest.approx((1, 0.6 ** (1 / 3)), abs=0.01)


@pytest.mark.parametrize("width", [8, 500])
def test_a_label_has_the_time_of_its_peak_though_it_entered_the_beam_before(width):
    alphabet = Alphabet((" ", *map(chr, range(0x100, 0x139))))
    peaks = {5: 3, 12: 40, 13: 0, 30: 57, 38: 3}
    frames = np.full((50, 59), 0.05 / 58)
    frames[:, -1] = 0.95
    for frame, label in peaks.items():
        frames[frame, [label, -1]] = frames[frame, [-1, label]]
    best = decoder_for("", alphabet, beam_width=width).decode(frames)[0]
    assert [(frame, label) for label, frame, _ in best.labels] == list(peaks.items())


def test_a_scorer_mends_spelling(toy_scorer):
    clips = [spoken("the kat sees the dok"), spoken(""), spoken("she paints a red boat")]
    assert decoder_for().decode_batch(clips) == ["the kat sees the dok", "", "she paints a red boat"]
    assert decoder_for(toy_scorer).decode_batch(clips) == ["the cat sees the dog", "", "she paints a red boat"]


def test_clips_are_decoded_in_order_as_they_come():
    texts = ["we see", "", "the cat"] * 30
    assert list(decoder_for(beam_width=4).decode_each(spoken(text) for text in texts)) == texts


def test_an_interruption_drops_the_searches_that_have_not_begun(monkeypatch):
    decoder, begun = decoder_for(), []
    monkeypatch.setattr("deepspeech_training.runtime.decoding.decoder.usable_cores", lambda: 1)
    monkeypatch.setattr(decoder, "decode", lambda clip: (begun.append(clip), time.sleep(0.5)))

    def clips():
        yield from range(20)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(decoder.decode_each(clips()))
    assert len(begun) < 20


def test_stored_weights_apply_unless_others_are_given(toy_scorer):
    stored, given_alpha = decoder_for(toy_scorer), decoder_for(toy_scorer, lm_alpha=0.0)
    assert (stored.alpha, stored.beta) == pytest.approx((0.931289, 1.183414))
    assert (given_alpha.alpha, given_alpha.beta) == (0, stored.beta)


def test_bytes_mode_scores_characters_or_words(tmp_path):
    clip = spoken("你好世畀", BYTES)
    best = decoder_for(scorer_from_text(tmp_path, "你好 世界\n世界好", BYTES, characters=True), BYTES).decode(clip)[0]
    assert [(word.text, word.start) for word in best.words] == [("你", 0), ("好", 6), ("世", 12), ("界", 18)]
    by_words = decoder_for(scorer_from_text(tmp_path, "süße grüße", BYTES), BYTES)
    assert by_words.decode_batch([spoken("süße grüßa", BYTES)]) == ["süße grüße"]


def test_labels_may_be_long_and_many(tmp_path):
    alphabet = Alphabet((*map(chr, range(0x4E00, 0x4E00 + 200)), "ch", "c", "a", " "))
    words = " ".join(alphabet.labels[:200])
    decoder = decoder_for(scorer_from_text(tmp_path, f"cha cac\n{words}", alphabet), alphabet)
    assert decoder.decode_batch([spoken(f"cha {words[300]} cac", alphabet)]) == [f"cha {words[300]} cac"]


def test_a_hot_phrase_counts_only_as_a_whole(toy_scorer):
    def unsure(start):
        return (spoken(f"{start} cat") + spoken(f"{start} hat")) / 2

    clips = [unsure("we saw the"), unsure("he feeds the")]
    assert decoder_for(toy_scorer).decode_batch(clips) == ["we saw the cat", "he feeds the cat"]
    boosted = decoder_for(toy_scorer, hot_words=parse_hot_words("Saw the  HAT:10, the river today:3"))
    assert boosted.decode_batch(clips) == ["we saw the hat", "he feeds the cat"]
    assert decoder_for(toy_scorer, hot_words=(("cat", -1e6),)).decode_batch(clips)[1] == "he feeds the hat"


def test_a_hot_word_outside_the_vocabulary_is_named(toy_scorer, caplog):
    decoder_for(toy_scorer, hot_words=(("the zebra", 5.0), ("café", 5.0), ("cat", 1.0)))
    assert len(caplog.records) == 2 and "'zebra' is not in the vocabulary" in caplog.text


def test_cutoffs_work_alone_and_keep_the_blank():
    frame = np.array([[0.5, 0.3, 0.15, 0.05]], np.float32)
    assert prepare_frames(frame, 4, DecoderSettings(cutoff_top_n=1))[0] == pytest.approx([0.5, 0, 0, 0.05])
    assert prepare_frames(frame, 4, DecoderSettings(cutoff_prob=0.7))[0] == pytest.approx([0.5, 0.3, 0, 0.05])
    frames = np.array([[0, 0.4, 0.35, 0.25], [0.4, 0, 0.35, 0.25]])
    assert decoder_for("", TINY).decode_batch([frames]) == ["b"]
    assert decoder_for("", TINY, cutoff_top_n=1).decode_batch([frames]) == ["a "]


def test_a_cutoff_that_leaves_no_word_possible_gives_an_empty_text(toy_scorer):
    assert decoder_for(toy_scorer, cutoff_prob=0.5).decode_batch([spoken("xxx")]) == [""]


@pytest.mark.parametrize("weight", [-1e6, 1e6])
def test_extreme_weights_give_a_finite_score(toy_scorer, weight):
    best = decoder_for(toy_scorer, lm_alpha=weight, lm_beta=weight).decode(spoken("the cat sees it", noise=1))[0]
    assert math.isfinite(best.score)


def test_a_long_stream_is_the_same_in_any_pieces(toy_scorer):
    text = " ".join(SENTENCES)
    frames = np.concatenate([np.eye(29)[[28] * 301], spoken(text, noise=0.8)])
    assert len(frames) > 3 * beam_search.HORIZON
    decoder = decoder_for(toy_scorer)
    stream = decoder.stream()
    for piece in np.split(frames, np.sort(np.random.RandomState(0).randint(len(frames), size=40))):
        stream.feed(piece)
        assert text.startswith(" ".join(stream.transcripts()[0].text.split()[:-2]))
    assert stream.transcripts(3) == decoder.decode(frames, 3)
    assert stream.transcripts()[0].text == stream.text() == text


def test_a_stream_holds_little_more_than_its_text():
    stream, minute = decoder_for("", TINY, beam_width=64).stream(), random_frames(0, 3000)
    stream.feed(minute)
    tracemalloc.start()
    for _ in range(10):
        stream.feed(minute)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # 16 bytes for each label, and room for the history to have been reallocated.
    assert grown < 16 * len(stream.transcripts()[0].text) + 300_000


@pytest.mark.parametrize(
    "frames, message",
    [(np.ones((3, 28)), "needs .frames, 29."), (np.full((3, 29), np.nan), "NaN"), (-np.ones((3, 29)), "softmax")],
)
def test_bad_probabilities_are_refused(frames, message):
    with pytest.raises(UserError, match=message):
        decoder_for().decode_batch([frames])


@pytest.mark.parametrize(
    "settings",
    [{"beam_width": 0}, {"cutoff_prob": 0}, {"cutoff_top_n": 0}, {"lm_alpha": math.nan}, {"decoder": "greedy"}],
)
def test_bad_settings_name_their_flag(settings):
    with pytest.raises(UserError, match=f"--{next(iter(settings))} "):
        DecoderSettings(**settings)


def test_bad_hot_words_are_refused():
    with pytest.raises(UserError, match="PHRASE:BOOST"):
        parse_hot_words("stop:5,go")
    with pytest.raises(UserError, match="--scorer_path"):
        decoder_for("", ENGLISH, hot_words=(("stop", 5.0),))


def test_an_alphabet_without_a_space_times_each_character_with_its_marks():
    alphabet = Alphabet(tuple("\u0e01\u0e34\u0e19\u00b7"))
    (best,) = decoder_for(alphabet=alphabet).decode(spoken("\u0e01\u0e34\u0e19\u00b7", alphabet))
    assert [(word.text, word.start) for word in best.words] == [("\u0e01\u0e34", 0), ("\u0e19", 4), ("\u00b7", 6)]
