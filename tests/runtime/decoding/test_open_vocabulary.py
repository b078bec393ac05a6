import math
from dataclasses import replace

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding import beam_search
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.runtime.decoding.settings import DecoderSettings, OpenWeights
from deepspeech_training.scorers.package import write_weights
from tests.runtime.decoding.helpers import (
    BYTES,
    DATA,
    ENGLISH,
    SENTENCES,
    decoder_for,
    label_log,
    query,
    scorer_from_model,
    scorer_from_text,
    spoken,
)
from tests.runtime.decoding.test_beam_search import TINY, every_labelling, random_frames

TEXT = "\n".join(SENTENCES)
WEIGHTS = OpenWeights(alpha=0.7, beta=-0.5, unknown=1.0, letters=0.3, length=0.9, rarity=0.4, endings=0.6)


@pytest.fixture(scope="module")
def open_scorer(tmp_path_factory):
    return scorer_from_text(tmp_path_factory.mktemp("open"), TEXT, open_vocabulary=True)


@pytest.fixture(scope="module")
def tiny_scorer(tmp_path_factory):
    text = "a b\nab a\nb b a\nba\na a b\n" * 6 + "bab ab\n"
    return scorer_from_text(tmp_path_factory.mktemp("tiny"), text, TINY, open_vocabulary=True)


def heard(decoder, frames):
    return decoder.decode(frames)[0].text.strip()


def ending_of(tree, word):
    node = 0
    for symbol in [*(label + 1 for label in TINY.encode(word)[::-1]), 0]:
        longer = [index for index in range(*tree["first"][node : node + 2]) if tree["label"][index] == symbol]
        if not longer:
            break
        node = longer[0]
    return node


def documented_score(scorer, words, boosts):
    """The sum in docs/recognition.md, for a whole sentence at once."""
    opened, history, model = scorer.open_vocabulary, ["<s>"], 0.0
    tables, end, start = opened.tables, TINY.size, TINY.size + 1
    for word in words:
        backoff = 10 ** (query(scorer, [*history, "<unk>"]) - query(scorer, ["<unk>"]))
        spelling = math.exp(label_log(tables.spelling, [start, *TINY.encode(word + " ")]))
        known = scorer.knows(word, TINY)
        ngram = 10 ** query(scorer, [*history, word]) if known else (word in boosts) / scorer.layout.counts[0]
        model += math.log(ngram + opened.unknown_share * math.exp(WEIGHTS.unknown) * backoff * spelling)
        history = [*history, word] if known else ["<unk>"]
    labels = TINY.encode("".join(word + " " for word in words))
    endings, count = [ending_of(tables.endings, word) for word in words], len(tables.endings) - 1
    terms = OpenWeights(
        alpha=model,
        beta=len(words),
        unknown=0,
        letters=label_log(tables.text, [start, *labels, end]),
        length=len(labels),
        rarity=tables.rarities[labels].sum(),
        endings=label_log(tables.ending_model, [count + 1, *endings, count])
        - tables.endings["log_mass"][endings].sum(),
    )
    boost = scorer.ngrams.order * sum(boosts.get(word, 0) for word in words)
    return np.dot(terms, WEIGHTS) + (WEIGHTS.alpha + WEIGHTS.letters) * boost


@pytest.mark.parametrize("boosts", [{}, {"bb": 0.5, "a": -0.3}])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_ranks_all_labellings_by_the_documented_score(tiny_scorer, seed, boosts):
    decoder = decoder_for(
        tiny_scorer, TINY, beam_width=5000, open_weights=str(WEIGHTS), hot_words=tuple(boosts.items())
    )
    assert len(decoder.scorer.open_vocabulary.tables.endings) > 4
    frames, totals = random_frames(seed, 6), {}
    for text, mass in every_labelling(frames).items():
        if "  " not in f" {text}":
            total = math.log(mass) + documented_score(decoder.scorer, text.split(), boosts)
            totals[text.strip()] = max(total, totals.get(text.strip(), -math.inf))
    expected = [(text, pytest.approx(totals[text], abs=1e-3)) for text in sorted(totals, key=totals.get, reverse=True)]
    assert [(found.text.strip(), found.score) for found in decoder.decode(frames, 12)] == expected[:12]


def blurred(said, other, share, alphabet=ENGLISH):
    """Frames that give `share` to another text of the same length."""
    return (1 - share) * spoken(said, alphabet) + share * spoken(other, alphabet)


@pytest.mark.parametrize("width", [2, 32])
def test_new_words_are_spelt_out_and_known_ones_are_mended(open_scorer, width):
    frames = blurred("the cat sees the marmot", "the cet sees the marmot", 0.6)
    assert heard(decoder_for(beam_width=width), frames) == "the cet sees the marmot"
    assert heard(decoder_for(open_scorer, beam_width=width), frames) == "the cat sees the marmot"
    assert "marmot" not in heard(decoder_for(open_scorer, vocabulary="closed"), frames)


def test_a_new_word_is_spelt_as_the_language_spells(tmp_path):
    scorer = scorer_from_text(tmp_path, "singing ringing\nbringing sitting\nrunning", open_vocabulary=True)
    assert heard(decoder_for(scorer), blurred("winning", "winnimg", 0.7)) == "winning"


def test_a_word_is_charged_while_it_is_spelt(open_scorer):
    """With one hypothesis, a cost that came only at the word's end would come too late."""
    frames = blurred("the cat", "the cqt", 0.7)
    assert heard(decoder_for(open_scorer, beam_width=1, open_weights="letters=0,rarity=0,alpha=1"), frames) == "the cat"


@pytest.mark.parametrize("piece", [1, 7, 100])
def test_a_stream_gives_the_same_however_it_is_cut(open_scorer, monkeypatch, piece):
    monkeypatch.setattr(beam_search, "HORIZON", 100)
    monkeypatch.setattr(beam_search, "SETTLE_FRAMES", 25)
    frames = np.repeat(spoken(" ".join([*SENTENCES[:12], "a marmot"]), noise=2.5), 2, axis=0)
    decoder = decoder_for(open_scorer, beam_width=8, hot_words="marmot:1")
    stream = decoder.stream()
    for start in range(0, len(frames), piece):
        stream.feed(frames[start : start + piece])
        if start % 50 == 0:
            stream.transcripts()
    assert stream.transcripts(3) == decoder.decode(frames, 3) and len(frames) > 600


def test_a_narrow_beam_is_not_filled_by_variants_of_the_past(open_scorer):
    frames = spoken(" ".join(SENTENCES[:10]), noise=2.5)
    narrow, wide = (decoder_for(open_scorer, beam_width=width).decode(frames)[0] for width in (24, 2000))
    assert narrow.text == wide.text


@pytest.mark.parametrize(
    "hot_words, expected",
    [
        ("", "the cat sees"),
        ("zqt:4", "the zqt sees"),
        ("ZQT Sees:4", "the zqt sees"),
        ("a zqt:4", "the cat sees"),
        ("zqtz:1,zq:1", "the cat sees"),
    ],
)
def test_hot_words_need_not_be_in_the_text(open_scorer, caplog, hot_words, expected):
    frames = blurred("the cat sees", "the zqt sees", 0.9 if "zqtz" not in hot_words else 0.1)
    assert heard(decoder_for(open_scorer, beam_width=16, hot_words=hot_words), frames) == expected
    assert not caplog.text


def test_a_new_word_can_be_held_back_and_one_beyond_the_alphabet_is_reported(open_scorer, caplog):
    frames = blurred("marmat", "marmot", 0.3)
    assert heard(decoder_for(open_scorer), frames) == "marmat"
    assert heard(decoder_for(open_scorer, hot_words="marmat:-5,žeř:1"), frames) == "marmot"
    assert "'žeř' has no effect: the alphabet lacks 'ž'" in caplog.text


@pytest.mark.parametrize("alphabet", [BYTES, Alphabet(tuple("你好们的我是猫狗"))], ids=["bytes", "no space"])
def test_a_language_without_spaces(tmp_path, alphabet):
    text = "你好\n我是猫\n你们好\n我们好\n你是我的猫\n" * 3
    scorer = scorer_from_text(tmp_path, text, alphabet, characters=True, open_vocabulary=True)
    decoder, frames = decoder_for(scorer, alphabet), spoken("我是狗", alphabet) ** 3
    frames /= frames.sum(axis=1, keepdims=True)
    assert [word.text for word in decoder.decode(frames)[0].words] == ["我", "是", "狗"]
    assert "狗" not in heard(decoder_for(scorer, alphabet, vocabulary="closed"), frames)
    assert heard(decoder, blurred("你们好", "你们的", 0.6, alphabet)) == "你们好"
    unsure = blurred("我是猫", "我是狗", 0.4, alphabet)
    assert [heard(decoder_for(scorer, alphabet, hot_words=hot), unsure) for hot in ("", "是狗:5")] == [
        "我是猫",
        "我是狗",
    ]


@pytest.mark.parametrize("characters", [False, True])
def test_bytes_are_output_only_as_whole_characters(tmp_path, characters):
    scorer = scorer_from_text(tmp_path, "кот спит\nкит", BYTES, characters=characters, open_vocabulary=True)
    decoder = decoder_for(scorer, BYTES)
    assert heard(decoder, spoken("кот скот", BYTES)) == ("котскот" if characters else "кот скот")
    broken = np.delete(spoken("кот", BYTES), [4, 5, 10, 11], axis=0)
    assert "\ufffd" not in heard(decoder, broken)


@pytest.mark.parametrize("model", ["trie.binary", "probing.binary"])
def test_an_existing_model_can_be_opened(tmp_path, model):
    decoder = decoder_for(scorer_from_model(tmp_path, DATA / model, open_vocabulary=True))
    assert heard(decoder, blurred("the cat sees", "the cet sees", 0.6)) == "the cat sees"
    assert heard(decoder, spoken("the marmat")) == "the marmat"


def test_the_file_begins_with_the_closed_scorer_and_decodes_as_that_on_request(open_scorer, tmp_path):
    closed = scorer_from_text(tmp_path, TEXT)
    assert open_scorer.read_bytes().startswith(closed.read_bytes())
    frames = spoken("the marmot sees a cat", noise=3)
    assert decoder_for(open_scorer, vocabulary="closed").decode(frames, 5) == decoder_for(closed).decode(frames, 5)
    with pytest.raises(UserError, match="has a closed vocabulary. Build it with `scorer --open_vocabulary`"):
        decoder_for(closed, vocabulary="open")


def test_ds_ctcdecoder_takes_it_as_closed(open_scorer):
    pytest.importorskip("ds_ctcdecoder")
    clips = [spoken("the marmot sees a cat", noise=2)]
    stock, ours = decoder_for(open_scorer, decoder="ds_ctcdecoder"), decoder_for(open_scorer, vocabulary="closed")
    assert not stock.scorer.is_open and stock.decode_batch(clips) == ours.decode_batch(clips)


def test_ds_ctcdecoder_follows_an_open_scorer_of_characters_in_bytes_mode(tmp_path):
    pytest.importorskip("ds_ctcdecoder")
    scorer = scorer_from_text(tmp_path, "你好们你们\n" * 50 + "们的", BYTES, characters=True, open_vocabulary=True)
    frames = 0.4 * spoken("你好们你们", BYTES) + 0.6 * spoken("你的们你们", BYTES)
    assert decoder_for(scorer, BYTES, decoder="ds_ctcdecoder", lm_alpha=2).decode_batch([frames]) == ["你好们你们"]


def test_ds_ctcdecoder_is_refused_characters_that_are_labels(tmp_path):
    alphabet = Alphabet(tuple("你好们"))
    scorer = scorer_from_text(tmp_path, "你好\n你们好", alphabet, characters=True, open_vocabulary=True)
    with pytest.raises(UserError, match="only in bytes mode"):
        decoder_for(scorer, alphabet, decoder="ds_ctcdecoder")


def test_both_sets_of_weights_are_stored_and_flags_replace_those_in_use(tmp_path):
    path = scorer_from_text(tmp_path, TEXT, open_vocabulary=True)
    write_weights(str(path), 2, 3, WEIGHTS)
    assert decoder_for(path).open_weights == WEIGHTS
    given = decoder_for(path, lm_alpha=0.1, open_weights=" Unknown = -4, ")
    assert given.open_weights == WEIGHTS._replace(alpha=0.1, unknown=-4)
    assert read_scorer(str(path)).describe()[3:] == [
        "Weights when open: alpha=0.7,beta=-0.5,unknown=1,letters=0.3,length=0.9,rarity=0.4,endings=0.6",
        "Weights when closed, as in the stock clients: alpha 2, beta 3",
    ]
    write_weights(str(path), 2, 1, is_open=False)
    closed = decoder_for(path)
    assert (closed.alpha, closed.beta, closed.open_weights) == (2, 1, None)
    assert decoder_for(path, vocabulary="open").open_weights == WEIGHTS


@pytest.mark.parametrize("weight", [-1e6, 1e6])
def test_extreme_weights_give_finite_scores(open_scorer, weight):
    for name in OpenWeights._fields:
        best = decoder_for(open_scorer, open_weights=((name, weight),)).decode(spoken("the cat", noise=1))[0]
        assert math.isfinite(best.score)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"open_weights": "gamma=1"}, "the weights are alpha, beta, unknown"),
        ({"open_weights": "alpha=0,5"}, "'5', not NAME=NUMBER"),
        ({"open_weights": "alpha=nan"}, "must be a number"),
        ({"vocabulary": "open", "decoder": "ds_ctcdecoder"}, "has no open vocabulary"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        DecoderSettings(scorer_path="a.scorer", **settings)


def test_another_alphabet_is_refused(open_scorer):
    with pytest.raises(UserError, match="it spells with 28 labels, and this alphabet has 29"):
        decoder_for(open_scorer, Alphabet((*ENGLISH.labels, "é")))


def test_damage_anywhere_in_the_open_section_is_found(open_scorer, tmp_path):
    content, path = open_scorer.read_bytes(), tmp_path / "bad.scorer"
    start = read_scorer(str(open_scorer)).open_vocabulary.offset
    for place in [*range(start, start + 144), *range(start + 150, len(content), 4999), len(content) - 1]:
        path.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        with pytest.raises(UserError, match="is damaged"):
            read_scorer(str(path))
        path.write_bytes(content[: max(place, start + 1)])
        with pytest.raises(UserError, match="is truncated"):
            read_scorer(str(path))


@pytest.mark.parametrize(
    "table, field, value",
    [
        ("prefixes", "word", 10**6),
        ("prefixes", "first", -5),
        ("text", "shorter", 40),
        ("spelling", "log_backoff", np.nan),
    ],
)
def test_wrong_tables_with_a_right_checksum_are_refused(open_scorer, tmp_path, table, field, value):
    opened, path = read_scorer(str(open_scorer)).open_vocabulary, tmp_path / "bad.scorer"
    changed = getattr(opened.tables, table).copy()
    changed[field][40] = value
    section = replace(opened, tables=opened.tables._replace(**{table: changed})).serialized(opened.offset)
    path.write_bytes(open_scorer.read_bytes()[: opened.offset] + b"".join(section))
    with pytest.raises(UserError, match="is damaged: its .* not valid"):
        read_scorer(str(path))
