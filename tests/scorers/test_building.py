import itertools
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.decoding.vocabulary import accepts, read_vocabulary, serialize_vocabulary
from deepspeech_training.scorers import tokens
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.scorers.settings import ScorerSettings
from tests.runtime.decoding.helpers import (
    BYTES,
    DATA,
    ENGLISH,
    SENTENCES,
    TWO_UNKNOWNS,
    Arpa,
    decoder_for,
    query,
    scorer_from_model,
    scorer_from_text,
    spoken,
)

SPARSE_ARPA = """made by hand
\\data\\
ngram 1=5
ngram 2=1
ngram 3=2

\\1-grams:
-99\t<s>\t-0.1
-1\t</s>
-0.5\ta\t-0.2
-0.6\tb\t-0.3
-0.7\tc\t-0.4

\\2-grams:
-0.25\ta b\t-0.05

\\3-grams:
-0.125\ta b c
-0.0625\tc a b

\\end\\
"""


def assert_same_scores(scorer_path, arpa_path):
    scorer, arpa = read_scorer(str(scorer_path)), Arpa(arpa_path)
    questions = list(arpa.questions())
    assert [query(scorer, words) for words in questions] == pytest.approx(list(map(arpa.query, questions)), abs=1e-5)
    return scorer.layout.counts


@pytest.mark.parametrize("arpa, prune", [("corpus.arpa", (0,)), ("pruned.arpa", (0, 0, 1))])
def test_the_estimate_is_lmplzs(arpa, prune, tmp_path):
    counts = assert_same_scores(scorer_from_text(tmp_path, "\n".join(SENTENCES), order=4, prune=prune), DATA / arpa)
    assert sum(counts) == len(Arpa(DATA / arpa).entries)


sentences = st.lists(st.lists(st.sampled_from(["a", "b", "c", "dd", "42"]), max_size=7), max_size=25)


@given(sentences, st.integers(2, 6), st.integers(0, 2), st.integers(1, 5))
def test_every_distribution_sums_to_one(tmp_path_factory, lines, order, threshold, top_k):
    lines = [["a"]] * 30 + lines
    text = "\n".join(map(" ".join, lines))
    path = scorer_from_text(tmp_path_factory.mktemp("sum"), text, order=order, prune=(0, threshold), top_k=top_k)
    scorer = read_scorer(str(path))
    words = [word for word in ("a", "b", "c", "dd") if scorer.word_id(word.encode())]
    assert len(words) <= top_k
    for context in {("<s>", *line[:length]) for line in lines for length in range(6)}:
        assert sum(10 ** query(scorer, (*context, word)) for word in [*words, "</s>", "<unk>"]) == pytest.approx(
            1, 1e-5
        )


def test_an_arpa_model_is_packaged_with_its_scores(tmp_path):
    assert assert_same_scores(scorer_from_model(tmp_path, DATA / "corpus.arpa"), DATA / "corpus.arpa")[0] == 53


def test_ngrams_whose_parts_were_pruned_stay_reachable(tmp_path):
    (tmp_path / "sparse.arpa").write_text(SPARSE_ARPA)
    scorer, arpa = (
        read_scorer(str(scorer_from_model(tmp_path, tmp_path / "sparse.arpa"))),
        Arpa(tmp_path / "sparse.arpa"),
    )
    assert scorer.layout.counts == (6, 3, 2)
    for words in itertools.product("abc", repeat=3):
        assert query(scorer, words) == pytest.approx(arpa.query(words))


def test_an_arpa_model_in_capitals_takes_the_alphabets_case(tmp_path):
    for name, text in ("small", SPARSE_ARPA), ("capital", SPARSE_ARPA.replace("\ta", "\tA").replace(" a ", " A ")):
        (tmp_path / f"{name}.arpa").write_text(text)
    small, capital = (scorer_from_model(tmp_path, tmp_path / f"{name}.arpa") for name in ("small", "capital"))
    assert small.read_bytes() == capital.read_bytes()


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("\\end\\", "", "truncated"),
        ("ngram 2=1", "ngram 2=9", r"declares \[5, 9, 2\]"),
        ("-0.25", "0.25", ":15 should be a log10 probability"),
        ("-0.25", "nan", ":15 should be"),
        ("a b c", "a b", ":18 should be"),
        ("a b c", "a b z", ":18 has the word 'z'"),
        ("a b c", "c a b", "3-gram twice"),
        ("</s>", "d", "sentence marks"),
        ("\\data\\", "", "give it as --text"),
    ],
)
def test_a_bad_arpa_file_is_explained(old, new, message, tmp_path):
    (tmp_path / "bad.arpa").write_text(SPARSE_ARPA.replace(old, new))
    with pytest.raises(UserError, match=message):
        scorer_from_model(tmp_path, tmp_path / "bad.arpa")


@pytest.mark.parametrize("model", ["corpus.arpa", "probing.binary"])
def test_a_word_list_limits_the_vocabulary(model, tmp_path, caplog):
    (tmp_path / "words").write_text("The cat\nzebra\n")
    vocabulary = read_scorer(str(scorer_from_model(tmp_path, DATA / model, vocab=str(tmp_path / "words")))).vocabulary
    assert [word for word in ("the", "cat", "dog", "zebra") if accepts(vocabulary, ENGLISH.encode(f"{word} "))] == [
        "the",
        "cat",
    ]
    assert "'zebra'" in caplog.text


@given(st.sets(st.text("ab", min_size=1, max_size=4), min_size=1), st.integers(0, 40))
def test_a_vocabulary_accepts_exactly_its_words_with_the_fewest_states(words, offset):
    content = bytes(offset) + serialize_vocabulary([ENGLISH.encode(f"{word} ") for word in words], offset)
    vocabulary = read_vocabulary(np.frombuffer(content, np.uint8), offset)
    every = ["".join(letters) for length in range(6) for letters in itertools.product("ab", repeat=length)]
    assert {word for word in every if accepts(vocabulary, ENGLISH.encode(f"{word} "))} == words
    endings = {frozenset(word[len(start) :] for word in words if word.startswith(start)) for start in every}
    assert len(vocabulary.states) == len(endings - {frozenset()}) + 1


def test_text_beyond_the_memory_is_refused_while_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "_most_tokens", lambda order: 100)
    with pytest.raises(UserError, match="passes 100 words.*lmplz"):
        scorer_from_text(tmp_path, "\n".join(SENTENCES))


def test_a_model_beyond_the_processs_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "usable_memory", lambda: 1 << 20)
    with pytest.raises(UserError, match="memory that this process may use.*lmplz"):
        scorer_from_text(tmp_path, "a b")
    with pytest.raises(UserError, match="corpus.arpa declares .* n-grams.*build_binary"):
        scorer_from_model(tmp_path, DATA / "corpus.arpa")


@pytest.mark.parametrize("error, raised", [(MemoryError, UserError), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_build_that_is_cut_short_leaves_no_file(tmp_path, monkeypatch, error, raised):
    monkeypatch.setattr("deepspeech_training.scorers.package.serialize_vocabulary", Mock(side_effect=error))
    with pytest.raises(raised):
        scorer_from_model(tmp_path, DATA / "corpus.arpa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", TWO_UNKNOWNS)
def test_unk_in_capitals_is_unk_and_hides_no_word(model, tmp_path, caplog):
    scorer = read_scorer(str(scorer_from_model(tmp_path, DATA / model)))
    scores = {"north": -0.5, "south": -0.625, "east": -0.75, "west": -0.875, "up": -1.125, "</s>": -1, "zz": -1.25}
    assert {word: query(scorer, [word]) for word in scores} == scores
    assert (query(scorer, ["south", "zz"]), query(scorer, ["zz", "west"])) == (-0.5, -0.4375)
    assert not caplog.records


def test_ngrams_with_either_spelling_of_unk_become_one(tmp_path):
    (tmp_path / "a.arpa").write_text((DATA / "two_unknowns.arpa").read_text().replace("west up", "south <unk>"))
    assert query(read_scorer(str(scorer_from_model(tmp_path, tmp_path / "a.arpa"))), ["south", "zz"]) == -0.5


@pytest.mark.parametrize("alphabet", [ENGLISH, Alphabet(tuple(" AB")), BYTES])
def test_kenlms_own_words_in_a_text_are_never_vocabulary(alphabet, tmp_path, caplog):
    marked = scorer_from_text(tmp_path, "<s> a <UNK> b <unk> </s>", alphabet).read_bytes()
    assert marked == scorer_from_text(tmp_path, "a <unk> b <unk>", alphabet).read_bytes() and not caplog.records


SHADDA_FIRST, FATHA_FIRST = "ب\u0651\u064e", "ب\u064e\u0651"
ARABIC = Alphabet(tuple(" bc" + SHADDA_FIRST))


@pytest.mark.parametrize("stored", [SHADDA_FIRST, FATHA_FIRST])
def test_an_arpa_model_a_word_list_and_a_hot_word_keep_their_marks_or_meet_in_nfc(tmp_path, caplog, stored):
    (tmp_path / "a.arpa").write_text(SPARSE_ARPA.replace("\ta", f"\t{stored}").replace(" a ", f" {stored} "), "utf-8")
    (tmp_path / "words").write_text(f"{SHADDA_FIRST}\nb\n", "utf-8")
    output = str(tmp_path / "a.scorer")
    build_scorer(ScorerSettings(output, lm=str(tmp_path / "a.arpa"), vocab=str(tmp_path / "words")), ARABIC)
    decoder = decoder_for(output, ARABIC, hot_words=((SHADDA_FIRST, 5.0),))
    assert decoder.decode_batch([spoken(stored, ARABIC)]) == [stored] and not caplog.records
