"""Several texts in one model, word lists, and the models of labels."""

import itertools
import math

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.scorers import mixing, open_models
from deepspeech_training.scorers.kneser_ney import estimate
from deepspeech_training.scorers.label_models import estimate_label_model
from deepspeech_training.scorers.mixing import fit_weights, mix, token_probabilities
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.spelling import ScorerSpelling
from deepspeech_training.scorers.word_lists import read_word_list
from tests.runtime.decoding.helpers import ENGLISH, SENTENCES, decoder_for, label_log, query, scorer_from_text, spoken

SYMBOLS = ["0", "1", "2", "3", "</s>", "<s>", "<unk>"]
END, START = 4, 5


def random_text(seed, shares, sentences=30):
    rows = np.random.RandomState(seed).choice(4, (sentences, 8), p=shares)
    rows[:, 0], rows[:, -1] = START, END
    return rows.ravel().astype(np.int32)


TEXTS = [random_text(0, [0.7, 0.2, 0.1, 0]), random_text(1, [0, 0.1, 0.3, 0.6])]


def probability(model, *symbols):
    return token_probabilities(model, np.array([START, *symbols]))[-1]


def test_a_mixture_sums_to_one_after_every_context():
    mixed = mix([estimate(SYMBOLS, TEXTS[0], 4, (0, 0, 1)), estimate(SYMBOLS, TEXTS[1], 2)], [0.3, 0.7])
    for context in itertools.chain(*(itertools.product(range(4), repeat=length) for length in range(4))):
        assert sum(probability(mixed, *context, last) for last in (0, 1, 2, 3, END, 6)) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("trust", [0, 0.5])
def test_a_stored_ngram_has_the_weighted_sum_of_the_models(monkeypatch, trust):
    monkeypatch.setattr(mixing, "_TRUST_IN_CONTEXT", trust)
    models = [estimate(SYMBOLS, text, 3) for text in TEXTS]
    mixed = mix(models, [0.3, 0.7])
    for first, second in np.concatenate(TEXTS).reshape(-1, 8)[:, 1:3]:
        weights = [weight * probability(model, first) ** trust for weight, model in zip([0.3, 0.7], models)]
        expected = np.average([probability(model, first, second) for model in models], weights=weights)
        assert probability(mixed, first, second) == pytest.approx(expected, rel=1e-5)


def test_the_fitted_weights_are_the_likeliest():
    models, dev = [estimate(SYMBOLS, text, 2) for text in TEXTS], random_text(2, [0.2, 0.1, 0.3, 0.4], 300)
    one, other = (token_probabilities(model, dev) for model in models)
    best = max(np.arange(0.01, 1, 0.01), key=lambda weight: np.log(weight * one + (1 - weight) * other).sum())
    assert fit_weights(models, dev) == pytest.approx([best, 1 - best], abs=0.01)


def test_the_tree_of_a_label_model_gives_its_probabilities():
    tree, _ = estimate_label_model(4, TEXTS[:1], None, 5, (0, 0, 0, 1))
    model = estimate(SYMBOLS, TEXTS[0], 5, (0, 0, 0, 1))
    for sentence in np.concatenate([TEXTS[0][:40], TEXTS[1][:40]]).reshape(-1, 8):
        expected = np.log(token_probabilities(model, sentence)[1:]).sum()
        assert label_log(tree, sentence.tolist()) == pytest.approx(expected, abs=1e-4)


def test_much_text_is_sampled_for_the_label_models_and_the_vocabulary_stays_whole(tmp_path, monkeypatch):
    whole = read_scorer(str(scorer_from_text(tmp_path, "\n".join(SENTENCES), open_vocabulary=True))).open_vocabulary
    monkeypatch.setattr(open_models, "_MOST_LABEL_NGRAMS", 800)
    sampled = decoder_for(scorer_from_text(tmp_path, "\n".join(SENTENCES), open_vocabulary=True))
    tables = sampled.scorer.open_vocabulary.tables
    assert len(tables.text) < 800 < len(whole.tables.text) and (tables.prefixes == whole.tables.prefixes).all()
    assert sampled.decode_batch([spoken(SENTENCES[-1])]) == [SENTENCES[-1]]


def test_a_little_matching_text_is_not_drowned(tmp_path):
    texts = {
        "little": "lights on\nlights off\n",
        "much": "lights out\nnights on end\n" * 500,
        "dev": "lights on\n" * 20,
    }
    paths = {name: str(tmp_path / name) for name in texts}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)

    def chance_of_on(**settings):
        output = str(tmp_path / "out.scorer")
        build_scorer(ScorerSettings(output, (paths["little"], paths["much"]), **settings), ENGLISH)
        return 10 ** query(read_scorer(output), ["<s>", "lights", "on"])

    assert chance_of_on() < 0.01 and chance_of_on(dev_files=(paths["dev"],)) > 0.3


def test_listed_words_can_be_output_by_a_closed_scorer_and_their_counts_matter(tmp_path):
    (tmp_path / "list.txt").write_text("marmot 900\nmarmit 9\n")
    path = scorer_from_text(tmp_path, "the cat sees it\nthe cat sees a dog\n", words=(str(tmp_path / "list.txt"),))
    frames = 0.4 * spoken("the marmot") + 0.6 * spoken("the marmit")
    assert decoder_for(path).decode_batch([frames]) == ["the marmot"]
    scorer, words = (
        read_scorer(str(path)),
        ["the", "cat", "sees", "it", "a", "dog", "marmot", "marmit", "</s>", "<unk>"],
    )
    assert math.fsum(10 ** query(scorer, ["the", word]) for word in words) == pytest.approx(1, abs=1e-5)


def listed(tmp_path, content):
    (tmp_path / "list").write_bytes(content.encode())
    return read_word_list(str(tmp_path / "list"), ScorerSpelling(ScorerSettings("unused", ("unused",)), ENGLISH))


@pytest.mark.parametrize(
    "content",
    [
        "the 1200\ncat 30\nit's 2",
        "   1200 the\n     30 cat\n      2 it's\n",
        "\ufeffWord\tCount\r\nThe\t1200\r\n\t\r\n\r\nCAT\t30\r\nit’s\t2\r\n",
        'Commonest words, 2020;\n;\n"word";"n"\n"the";"1 200"\n"cat";30,0\n"it\'s";2\n',
        "rank,word,count,kind\n1,the,1200,a\n2,cat,30,b\n3,it's,2,c\n",
        "# counts\n1\tthe\t1.2e3\n2\tcat\t30\n3\tit's\t2\n",
        "the 1200,0\ncat 30,0\nit's 2,0\n",
        "the 700\nthe ５００\ncat 20\ncat 10\nit's 2\nTotal 1232\n",
        "the|1000\nThe|200\ncat|30\nit's|2\n",
        "the,1200\n\",7\ncat,30\nit's,2\n",
    ],
)
def test_a_frequency_list_in_any_layout(tmp_path, content):
    assert listed(tmp_path, content) == {"the": 1200, "cat": 30, "it's": 2}


@pytest.mark.parametrize(
    "content",
    [
        "the\ncat\nsat",
        "Words\n\nThe\n cat \nthe\nsat\n",
        "the, cat, sat",
        "3\nthe\ncat/SM\nsat/X",
        "3\nthe/7,12\ncat/1,2,30\nsat/4,5",
        "the\tD\ncat\tN\nsat\tV",
    ],
)
def test_a_plain_list_in_any_layout(tmp_path, content):
    assert listed(tmp_path, content) == {"the": 1, "cat": 1, "sat": 1}


@pytest.mark.parametrize(
    "content, message",
    [
        ("\n\n", "There is no word in"),
        ("12\n7\n9\n", "There is no word in"),
        ("the 1,200\ncat 30\nsat 3", "list:1 has the count 1,200, which may be thousands or a fraction"),
        ("the 12\ncat\nsat 3", "list:2 has no count, and other lines have"),
        ("word,count\nthe,n/a\ncat,3\nsat,2", "list:2 has no count"),
        ("word,count\n", "There is no word in"),
        ("the -1.5\ncat -3", "not their logs"),
        ("the,12,7\ncat,5,3\nsat,9,1", "has numbers in columns 2 and 3"),
    ],
)
def test_an_unclear_list_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        listed(tmp_path, content)
