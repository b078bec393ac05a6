from deepspeech_training.evaluation.unknown_words import count_unknown_words
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.runtime.decoding.helpers import BYTES, ENGLISH, scorer_from_text


def test_errors_are_counted_apart_for_words_outside_the_vocabulary(tmp_path):
    scorer = read_scorer(str(scorer_from_text(tmp_path, "the cat sat\nthe dog ran\n")))
    references = ["the yak sat", "the emu ran far", "cat"]
    found = count_unknown_words(references, ["the yak sat on it", "the dog ran", "dog"], scorer, ENGLISH)
    assert (found.unknown, found.unknown_errors, found.known, found.known_errors) == (3, 2, 5, 1)
    assert found.summary == (
        "37.5% of the words (3 of 8) are outside the scorer's vocabulary; "
        "66.7% of those are wrong, and 20.0% of the others."
    )
    assert "--open_vocabulary" in found.advice
    covered = count_unknown_words(["the cat"], ["the"], scorer, ENGLISH)
    assert (covered.summary, covered.advice) == ("Every word is in the scorer's vocabulary.", "")


def test_a_scorer_of_characters_counts_characters(tmp_path):
    scorer = read_scorer(str(scorer_from_text(tmp_path, "你好\n好的\n", BYTES, characters=True)))
    found = count_unknown_words(["你们 好"], ["你的好"], scorer, BYTES)
    assert (found.unit, found.unknown, found.unknown_errors, found.known, found.known_errors) == (
        "character",
        1,
        1,
        2,
        0,
    )


def test_a_scorer_says_what_it_knows_and_holds(tmp_path):
    scorer = read_scorer(str(scorer_from_text(tmp_path, "the cat\n", order=2, alpha=0.5, beta=2)))
    assert [scorer.knows(word, ENGLISH) for word in ("cat", "ca", "cats", "čat", "")] == [True] + [False] * 4
    assert not scorer.is_open
    assert scorer.describe() == [
        "Language model: 2-gram of words, KenLM trie; 5 1-grams, 3 2-grams",
        "Vocabulary: closed",
        "Weights: alpha 0.5, beta 2",
    ]


def test_without_dev_text_the_share_is_foreseen_from_the_words_that_occur_once(tmp_path, caplog):
    caplog.set_level("INFO", "deepspeech_training")
    scorer_from_text(tmp_path, "lights on\nlights off\n" * 20)
    assert "would be new" not in caplog.text
    scorer_from_text(tmp_path, "the cat sat\nthe cat ran\nthe dog\n")
    assert "about 40% of the words would be new" in caplog.text and "--open_vocabulary" in caplog.text
