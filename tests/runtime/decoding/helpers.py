"""Made-up network outputs, small scorers, and a plain ARPA reader to check against."""

from pathlib import Path

import numpy as np

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.decoding.ngram_lookup import log10_probability
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.scorers.package import build_scorer
from deepspeech_training.scorers.settings import ScorerSettings

DATA = Path(__file__).with_name("data")
ENGLISH, BYTES = Alphabet.english(), Alphabet.utf8_bytes()
KENLM_TYPES = ["probing", "rest_costs", "trie", "quantised_trie", "array_trie", "quantised_array_trie"]
TWO_UNKNOWNS = ["two_unknowns.arpa", "two_unknowns_probing.binary", "two_unknowns_trie.binary"]
SENTENCES = (DATA / "corpus.txt").read_text().splitlines()


def spoken(text, alphabet=ENGLISH, noise=0.0, seed=0):
    """Softmax outputs that say label i at frame 2 i, with a blank after each."""
    path = [index for label in alphabet.encode(text) for index in (label, alphabet.size)]
    logits = 9 * np.eye(alphabet.size + 1)[path]
    logits += noise * np.random.RandomState(seed).randn(*logits.shape)
    return (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).astype(np.float32)


def decoder_for(scorer="", alphabet=ENGLISH, **settings):
    return make_decoder(alphabet, DecoderSettings(scorer_path=str(scorer), **{"beam_width": 32, **settings}))


def scorer_from_text(folder, text, alphabet=ENGLISH, **settings):
    (folder / "text.txt").write_text(text, "utf-8")
    output = folder / "text.scorer"
    build_scorer(ScorerSettings(str(output), text=(str(folder / "text.txt"),), **settings), alphabet)
    return output


def scorer_from_model(folder, model, **settings):
    output = folder / f"{model.stem}.scorer"
    build_scorer(ScorerSettings(str(output), lm=str(model), **settings), ENGLISH)
    return output


def query(scorer, words):
    """log10 P(the last word | the others)."""
    ids = np.array([scorer.word_id(word.encode()) for word in words[::-1][: scorer.ngrams.order]], np.int32)
    return log10_probability(scorer.ngrams, ids, len(ids))


def label_log(tree, labels):
    """ln P(labels[1:] | labels[0]) in a model of labels, by plain recursion and without its `shorter` links."""

    def find(ngram):
        node = 0
        for label in ngram:
            children = range(*tree["first"][node : node + 2])
            node = next((child for child in children if tree["label"][child] == label), None)
            if node is None:
                break
        return node

    def log(ngram):
        if find(ngram) is not None:
            return float(tree["log_probability"][find(ngram)])
        return (0 if find(ngram[:-1]) is None else float(tree["log_backoff"][find(ngram[:-1])])) + log(ngram[1:])

    return sum(log(labels[:end]) for end in range(2, len(labels) + 1))


class Arpa:
    def __init__(self, path):
        rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
        self.entries = {tuple(row[1].split()): (float(row[0]), float([*row, 0][2])) for row in rows}
        self.words = [ngram[0] for ngram in self.entries if len(ngram) == 1]

    def query(self, words):
        if words in self.entries:
            return self.entries[words][0]
        return self.entries.get(words[:-1], (0, 0))[1] + self.query(words[1:])

    def questions(self):
        """Every stored n-gram, and each again with another first and another last word."""
        random = np.random.RandomState(0)
        for ngram in self.entries:
            other = str(random.choice([word for word in self.words if word != "<s>"]))
            yield from ([] if ngram == ("<s>",) else [ngram, (other, *ngram[1:])]) + [(*ngram[:-1], other)]
