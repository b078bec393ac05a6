"""Adding sentences and words to a scorer whose text is not at hand."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.errors import UserError
from deepspeech_training.export.exporter import export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.runtime.decoding.scorer import read_scorer
from deepspeech_training.scorers import extension
from tests.export.models import SENTENCE, run_client
from tests.runtime.decoding.helpers import DATA, ENGLISH, KENLM_TYPES, SENTENCES, decoder_for, query, spoken
from tests.trainer import command

OLD_WORDS = sorted({word for sentence in SENTENCES for word in sentence.split()})
TRIES = [f"{kind}.binary" for kind in KENLM_TYPES[2:]]
NEW_WORDS = ["".join(letters) for letters in itertools.product("zqvj", repeat=4)]  # enough to widen a word's id


def packaged(name, folder, **flags):
    (folder / "words.txt").write_text("\n".join(OLD_WORDS))
    api.build_scorer(lm=DATA / name, vocab=folder / "words.txt", output=folder / "old.scorer", **flags)
    return read_scorer(str(folder / "old.scorer"))


def extended(old, folder, **flags):
    api.build_scorer(lm=old.path, output=folder / "new.scorer", **flags)
    new = read_scorer(str(folder / "new.scorer"))
    new.check_every_ngram()
    return new


def additions():
    """Old sentences that go on or begin with other words, and new words alone."""
    choose = random.Random(0).choice
    words = OLD_WORDS[::2] + NEW_WORDS[:3]
    return [f"{choose(words)} {each} {choose(words)} {choose(words)}" for each in SENTENCES[:3]] + NEW_WORDS


def ngrams(sentences):
    for words in (["<s>", *sentence.split()] for sentence in sentences):
        yield from (words[start:end] for end in range(2, len(words) + 1) for start in range(max(end - 5, 0), end))


@pytest.mark.parametrize("name", TRIES)
def test_the_additions_gain_and_every_other_word_keeps_its_score(name, tmp_path, monkeypatch):
    monkeypatch.setattr(extension, "RECORDS_AT_ONCE", 16)
    old = packaged(name, tmp_path, default_alpha=0.25, default_beta=3)
    new = extended(old, tmp_path, text=additions(), default_beta=2)
    assert (new.layout.kind, new.alpha, new.beta) == (old.layout.kind, 0.25, 2)
    assert new.ngrams.word_bits > old.ngrams.word_bits
    assert all(new.knows(word, ENGLISH) for word in OLD_WORDS + NEW_WORDS)
    added = {word for sentence in additions() for word in sentence.split()}
    kept = [each for each in ngrams([*SENTENCES, " ".join(OLD_WORDS)]) if each[-1] not in added]
    assert len(kept) > 20 and [query(new, each) for each in kept] == [query(old, each) for each in kept]
    gains = [
        query(new, each) - query(old, each) for each in ngrams(SENTENCES + additions()) if set(each) <= {*OLD_WORDS}
    ]
    assert min(gains) >= 0 and max(gains) > 0.01


@pytest.mark.parametrize("name", TRIES)
def test_kenlm_reads_the_same_scores(name, tmp_path):
    """It forgets a context that is marked as never going on, which our own queries do not."""
    kenlm = pytest.importorskip("kenlm")
    new = extended(packaged(name, tmp_path), tmp_path, text=additions(), added_share=0.5)
    model = kenlm.Model(new.path)
    for sentence in SENTENCES + additions():
        words = ["<s>", *sentence.split()]
        ours = [query(new, words[:end]) for end in range(2, len(words) + 1)]
        np.testing.assert_allclose([each[0] for each in model.full_scores(sentence, eos=False)], ours, atol=1e-5)


@pytest.mark.parametrize("name", ["two_unknowns.arpa", "two_unknowns_trie.binary"])
@pytest.mark.parametrize("is_open", [False, True])
def test_a_list_of_words_alone_goes_into_a_model_of_any_form(name, is_open, tmp_path):
    api.build_scorer(lm=DATA / name, words=["Zigbee"], output=tmp_path / "new.scorer", open_vocabulary=is_open)
    assert decoder_for(tmp_path / "new.scorer").decode_batch([spoken("zigbee")]) == ["zigbee"]


def test_a_released_scorer_learns_a_word_that_the_stock_client_then_writes(reference_data, tmp_path):
    released, new = reference_data / "scorers/pruned_lm.scorer", tmp_path / "new.scorer"
    model = load_model(str(reference_data / "checkpoints/v0.9.3_cpu"))
    swapped = np.arange(ENGLISH.size + 1)
    swapped[ENGLISH.encode("gz")] = ENGLISH.encode("zg")  # so that it hears "zreasy"
    weights = {name: value[..., swapped] if "layer_6" in name else value for name, value in model.weights.items()}
    path, _ = export(replace(model, weights=weights), ExportSettings(str(tmp_path), formats=("pbmm",)))
    (tmp_path / "words.txt").write_text("zreasy\n")
    command("scorer", "--lm", released, "--words", tmp_path / "words.txt", "--model", path, "--output", new)
    clip = reference_data / "ldc93s1/LDC93S1.wav"
    before, after = (run_client("pbmm", [path], clip, scorer)[0]["text"] for scorer in (released, new))
    assert "zreasy" not in before and after == SENTENCE.replace("greasy", "zreasy")
    scorer, words = read_scorer(str(new)), (reference_data / "scorers/vocab.pruned.txt").read_text().split()
    assert all(scorer.knows(word, ENGLISH) for word in words)


def test_what_cannot_be_added_to_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a probing model"):
        extended(packaged("probing.binary", tmp_path), tmp_path, words=["zigbee"])
    old = packaged("trie.binary", tmp_path)
    with pytest.raises(UserError, match="--added_share is the weight"):
        extended(old, tmp_path, added_share=0.1)
    (tmp_path / "alphabet.txt").write_text("\n".join(ENGLISH.labels[::-1]) + "\n")
    with pytest.raises(UserError, match="made for another alphabet"):
        extended(old, tmp_path, words=["zigbee"], alphabet_config_path=tmp_path / "alphabet.txt")
    assert not (tmp_path / "new.scorer").exists()
