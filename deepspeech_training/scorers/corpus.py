"""All that a scorer is estimated from, as ids of one vocabulary, and the word model that it gives."""

import logging
from dataclasses import dataclass
from typing import Dict, List, Optional, Sequence

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import split_units
from deepspeech_training.scorers.kneser_ney import estimate
from deepspeech_training.scorers.mixing import fit_weights, mix
from deepspeech_training.scorers.ngram_model import END, START, UNKNOWN, Level, NgramModel
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.scorers.spelling import ScorerSpelling
from deepspeech_training.scorers.tokens import read_texts, sentence_units, split_by_spelling
from deepspeech_training.scorers.word_lists import read_word_list

log = logging.getLogger(__name__)

_NOT_LISTED = 1e-30  # a list's probability of other words
_LIST_WEIGHTS = (0.01, 0.5)  # the range of the lists' weight where no dev text sets it
_SAMPLED_WORDS = 200_000


@dataclass(frozen=True)
class TextCorpus:
    """Texts as word ids, with <s> and </s> around each sentence. Each of them gets a model, and those are mixed."""

    words: Sequence[str]  # by id
    texts: Sequence[np.ndarray]
    dev: Optional[np.ndarray]  # what the weights of a mixture are chosen on
    lists: Sequence[np.ndarray] = ()  # each list's count of every word

    def counts(self) -> np.ndarray:
        """How often each word occurs in all the texts."""
        return np.sum([np.bincount(text, minlength=len(self.words)) for text in self.texts], axis=0)

    @property
    def new_word_share(self) -> float:
        """How often a word of more such text would be new: by Good and Turing, as often as one occurs just once."""
        counts = np.delete(self.counts(), [self.words.index(word) for word in (UNKNOWN, START, END)])
        return float(((counts == 1).sum() + 1) / (counts.sum() + 2))


def read_dev(settings: ScorerSettings, alphabet: Alphabet) -> List[List[str]]:
    """The units of each sentence of the dev files."""
    spelling = ScorerSpelling(settings, alphabet)
    sentences: List[List[str]] = []
    for path in settings.dev_files:
        units = [sentence_units(parts, alphabet, settings.characters) for parts in spelling.sentences(path)]
        if not any(units):
            raise UserError(f"There is no text in {path}.")
        sentences += filter(None, units)
    return sentences


def _tokens(sentences: Sequence[Sequence[str]], ids: Dict[str, int]) -> Optional[np.ndarray]:
    marked = (unit for sentence in sentences for unit in (START, *sentence, END))
    return np.array([ids.get(unit, ids[UNKNOWN]) for unit in marked], np.int32) if sentences else None


def _listed_units(path: str, settings: ScorerSettings, alphabet: Alphabet) -> Dict[str, float]:
    counts: Dict[str, float] = {}
    for word, count in read_word_list(path, ScorerSpelling(settings, alphabet)).items():
        for unit in split_units(word, alphabet, settings.characters):
            counts[unit] = counts.get(unit, 0) + count
    return {unit: counts[unit] for unit in split_by_spelling(list(counts), alphabet, path)[0]}


def read_corpus(settings: ScorerSettings, alphabet: Alphabet, dev: Sequence[Sequence[str]]) -> TextCorpus:
    """Without dev text, all the texts are one."""
    lists = [_listed_units(path, settings, alphabet) for path in settings.words]
    more_words = {unit for listed in lists for unit in listed}
    spelling = ScorerSpelling(settings, alphabet)
    words, texts = read_texts(settings.text, spelling, settings.characters, settings.order, settings.top_k, more_words)
    if texts and not dev:
        texts = [np.concatenate(texts)]
    for path, text in zip(settings.text, texts):
        if not len(text):
            raise UserError(f"There is no text in {path}.")
    ids = {word: index for index, word in enumerate(words)}
    counts = [np.bincount([ids[unit] for unit in listed], list(listed.values()), len(words)) for listed in lists]
    return TextCorpus(words, texts, _tokens(dev, ids), counts)


def sampled_corpus(units: Sequence[str], probabilities: np.ndarray, dev: Sequence[Sequence[str]]) -> TextCorpus:
    """For a model that comes without its text: words drawn by their unigram probabilities, ten to a sentence."""
    words = [UNKNOWN, START, END, *units]
    shares = (probabilities + _NOT_LISTED) / (probabilities + _NOT_LISTED).sum()
    sentences = 3 + np.random.RandomState(0).choice(len(units), (_SAMPLED_WORDS // 10, 12), p=shares)
    sentences[:, 0], sentences[:, -1] = words.index(START), words.index(END)
    ids = {word: index for index, word in enumerate(words)}
    return TextCorpus(words, [sentences.ravel().astype(np.int32)], _tokens(dev, ids))


def list_model(words: Sequence[str], counts: np.ndarray) -> NgramModel:
    logs = np.log10(counts / counts.sum() + _NOT_LISTED).astype("f4")
    logs[words.index(START)] = 0
    return NgramModel(words, [Level(np.arange(len(words)), logs, np.zeros(len(words), "f4"))])


def word_model(corpus: TextCorpus, settings: ScorerSettings) -> NgramModel:
    """The n-grams of the texts, mixed with each other and with the lists."""
    models = [estimate(corpus.words, text, settings.order, settings.prune) for text in corpus.texts]
    models += [list_model(corpus.words, counts) for counts in corpus.lists]
    if len(models) == 1:
        return models[0]
    if corpus.dev is None:
        share = np.clip(corpus.new_word_share, *_LIST_WEIGHTS)
        weights = [1 - share, *[share / len(corpus.lists)] * len(corpus.lists)]
        names = ["the text", *settings.words]
    else:
        weights = fit_weights(models, corpus.dev).tolist()
        names = [*settings.text, *settings.words]
    log.info("Mixing weights: %s.", ", ".join(f"{weight:.1%} {name}" for name, weight in zip(names, weights)))
    return mix(models, weights)
