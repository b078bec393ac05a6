"""Comparisons with ds_ctcdecoder and the kenlm package, each skipped where it is not installed."""

import itertools
import sys

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.runtime.decoding.helpers import (
    BYTES,
    DATA,
    ENGLISH,
    KENLM_TYPES,
    SENTENCES,
    TWO_UNKNOWNS,
    decoder_for,
    query,
    scorer_from_model,
    scorer_from_text,
    spoken,
)


def assert_same_transcripts(scorer, alphabet=ENGLISH, texts=SENTENCES[:12], noise=5.0, **settings):
    pytest.importorskip("ds_ctcdecoder")
    clips = [spoken(text, alphabet, noise, seed) for seed, text in enumerate(["", *texts])]
    ours, theirs = (
        decoder_for(scorer, alphabet, decoder=name, **settings).decode_batch(clips)
        for name in ("builtin", "ds_ctcdecoder")
    )
    assert ours == theirs != ["", *texts]


def test_transcripts_equal_ds_ctcdecoders_without_a_scorer():
    assert_same_transcripts("", beam_width=8)


@pytest.mark.parametrize("kind", KENLM_TYPES)
def test_transcripts_equal_ds_ctcdecoders_with_each_kenlm_type(kind, tmp_path):
    assert_same_transcripts(scorer_from_model(tmp_path, DATA / f"{kind}.binary"))


@pytest.mark.parametrize("order", [2, 3, 6])
def test_ds_ctcdecoder_reads_the_scorers_built_here(order, tmp_path):
    assert_same_transcripts(scorer_from_text(tmp_path, "\n".join(SENTENCES[6:]), order=order))


@pytest.mark.parametrize("characters", [True, False])
def test_transcripts_equal_ds_ctcdecoders_in_bytes_mode(characters, tmp_path):
    texts = [text.replace("a", "ä").replace("t", "世") for text in SENTENCES]
    scorer = scorer_from_text(tmp_path, "\n".join(texts), BYTES, characters=characters)
    assert_same_transcripts(scorer, BYTES, texts[:6], noise=4.0)


@pytest.mark.parametrize(
    "settings", [{"cutoff_top_n": 3}, {"cutoff_prob": 0.95}, {"lm_alpha": 2, "lm_beta": -1}, {"beam_width": 2}]
)
def test_transcripts_equal_ds_ctcdecoders_under_other_settings(toy_scorer, settings):
    assert_same_transcripts(toy_scorer, **settings)


def test_hot_words_weigh_as_in_ds_ctcdecoder(toy_scorer):
    # It boosts the last word only if a space follows.
    texts = [f"{text} " for text in SENTENCES[:12]]
    assert_same_transcripts(toy_scorer, texts=texts, noise=3.0, hot_words=(("hat", 4.0), ("the", -2.0)))


def test_the_cutoff_that_crashes_ds_ctcdecoder_is_guarded(toy_scorer):
    pytest.importorskip("ds_ctcdecoder")
    assert decoder_for(toy_scorer, decoder="ds_ctcdecoder", cutoff_prob=0.5).decode_batch([spoken("xxx")]) == [""]


def test_ds_ctcdecoder_is_refused_where_it_cannot_serve(toy_scorer, monkeypatch):
    with pytest.raises(UserError, match="single words only"):
        decoder_for(toy_scorer, decoder="ds_ctcdecoder", hot_words=(("the cat", 1.0),))
    monkeypatch.setitem(sys.modules, "ds_ctcdecoder", None)
    with pytest.raises(UserError, match="no wheel after Python 3.9"):
        decoder_for(decoder="ds_ctcdecoder")


def assert_kenlms_scores(path, sentences, source=None):
    model, scorer = pytest.importorskip("kenlm").Model(str(source or path)), read_scorer(str(path))
    for words in sentences:
        marked = ["<s>", *words, "</s>"]
        ours = [query(scorer, marked[: end + 1]) for end in range(1, len(marked))]
        assert ours == pytest.approx([score for score, _, _ in model.full_scores(" ".join(words))], abs=1e-5)


def test_scores_equal_kenlms_on_the_released_scorers(reference_data):
    words, random = (reference_data / "scorers/vocab.pruned.txt").read_text().split(), np.random.RandomState(0)
    # Runs of common words reach the stored 3-grams and 4-grams.
    common = ["the", "of", "and", "to", "a", "in", "i", "he", "was", "that", "it", "had", "not", "be", "one"]
    sentences = [list(random.choice(pool, 10)) for pool in (words, common, [*common, "qqq"]) for _ in range(300)]
    assert_kenlms_scores(reference_data / "scorers/pruned_lm.scorer", sentences)
    assert_kenlms_scores(reference_data / "scorers/pruned_lm.bytes.scorer", [list(word) for word in words[:500]])


def test_kenlm_reads_every_type_and_the_models_built_here_alike(tmp_path):
    paths = [scorer_from_model(tmp_path, DATA / f"{kind}.binary") for kind in KENLM_TYPES]
    for path in [*paths, scorer_from_text(tmp_path, "\n".join(SENTENCES[20:]), order=5, prune=(0, 0, 1))]:
        assert_kenlms_scores(path, [text.split() for text in SENTENCES])


@pytest.mark.parametrize("model", TWO_UNKNOWNS)
def test_scores_equal_kenlms_where_a_model_has_unk_in_capitals_too(model, tmp_path):
    sentences = itertools.product(["north", "south", "east", "west", "up", "zz", "<UNK>"], repeat=3)
    assert_kenlms_scores(scorer_from_model(tmp_path, DATA / model), sentences, source=DATA / model)
