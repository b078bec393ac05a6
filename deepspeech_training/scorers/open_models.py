"""The models that make a scorer open: of spelling, of running text label by label, and of word endings."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.label_trees import END_OFFSET, START_OFFSET, prefix_tree
from deepspeech_training.runtime.decoding.open_vocabulary import OpenVocabulary, Tables
from deepspeech_training.runtime.decoding.scorer import unit_labels
from deepspeech_training.runtime.decoding.settings import OpenWeights
from deepspeech_training.scorers.corpus import TextCorpus
from deepspeech_training.scorers.label_models import UNKNOWN_OFFSET, estimate_label_model
from deepspeech_training.scorers.ngram_model import END, START, UNKNOWN

# Lengths are in characters; in bytes mode each is several labels.
_SPELLING_ORDER = 6
_TEXT_ORDER = 8
_LONGEST_UNPRUNED = 6  # Longer n-grams of the text are kept only if they occur twice.
_HIGHEST_ORDER = 14
_LONGEST_ENDING = 3
_ENDING_ORDER = 2
_RAREST_ENDING = 1 / 1000  # of the running words
_MOST_LABEL_NGRAMS = 32_000_000  # labels times order. More text is sampled, so these models' cost has a ceiling.
_WORD_WEIGHTS = OpenWeights(alpha=0.56, beta=-1.0, unknown=-2.0, letters=0.35, length=1.35, rarity=0.5, endings=0.4)
_CHARACTER_WEIGHTS = OpenWeights(alpha=0.15, beta=0.0, unknown=0.0, letters=0.68, length=1.3, rarity=0.4, endings=0.0)

Spellings = Sequence[Sequence[int]]  # the symbols of each word id


def build_open_vocabulary(
    corpus: TextCorpus,
    unigrams: Dict[str, Tuple[int, float]],
    alphabet: Alphabet,
    characters: bool,
    unknown_share: float,
) -> OpenVocabulary:
    """`unigrams` has each unit of the vocabulary, with its id and its probability in the scorer's language model."""
    labels = {unit: unit_labels(alphabet, unit, characters) for unit in unigrams}
    space = [] if characters else alphabet.encode(" ")
    marks = _marks(alphabet.size)
    marks[UNKNOWN] += space
    spellings = [labels.get(word) or marks.get(word, marks[UNKNOWN]) for word in corpus.words]
    counts = corpus.counts()
    labels_per_character = _labels_per_character(corpus.words, counts, alphabet)

    def in_labels(length: int) -> int:
        return min(round(length * labels_per_character), _HIGHEST_ORDER)

    ids, probabilities = zip(*unigrams.values())
    longest_ending = 0 if characters else min(in_labels(_LONGEST_ENDING), 63 // alphabet.size.bit_length() - 1)
    with ThreadPoolExecutor(1) as pool:  # The model of the text takes as long as the others together.
        orders = in_labels(_TEXT_ORDER), in_labels(_LONGEST_UNPRUNED)
        text = pool.submit(_text_model, corpus, spellings, alphabet.size, *orders)
        prefixes = prefix_tree(list(labels.values()), ids, probabilities)
        spelling = _spelling_model(corpus, spellings, alphabet.size, in_labels(_SPELLING_ORDER))
        endings = _endings(corpus, labels, counts, longest_ending)
        tables = Tables(prefixes, spelling, text.result(), *endings, _rarities(spellings, counts, alphabet.size))
    weights = _CHARACTER_WEIGHTS if characters else _WORD_WEIGHTS
    weights = weights._replace(length=round(weights.length / labels_per_character, 2))
    return OpenVocabulary(tables, unknown_share, weights)


def _marks(count: int) -> Dict[str, List[int]]:
    return {END: [count + END_OFFSET], START: [count + START_OFFSET], UNKNOWN: [count + UNKNOWN_OFFSET]}


def _labels_per_character(words: Sequence[str], counts: np.ndarray, alphabet: Alphabet) -> float:
    if not alphabet.bytes_mode:
        return 1.0
    lengths = [(len(word.encode("utf-8")), len(word)) if word not in _marks(0) else (0, 0) for word in words]
    byte_count, character_count = counts @ np.array(lengths) + 1
    return float(byte_count / character_count)


def _spelt(tokens: np.ndarray, spellings: Spellings) -> np.ndarray:
    """Word ids as their symbols, end to end."""
    lengths = np.array([len(spelling) for spelling in spellings])
    symbols = np.fromiter((symbol for spelling in spellings for symbol in spelling), np.int32)
    shifts = (np.cumsum(lengths) - lengths)[tokens] - (np.cumsum(lengths[tokens]) - lengths[tokens])
    return symbols[np.repeat(shifts, lengths[tokens]) + np.arange(lengths[tokens].sum())]


def _sampled(texts: Sequence[np.ndarray], start: int, spellings: Spellings, order: int) -> List[np.ndarray]:
    """The texts as symbols. If they are too much, the longest lose sentences evenly."""
    lengths = np.array([len(spelling) for spelling in spellings], np.int16)
    sizes = [int(lengths[text].sum(dtype=np.int64)) for text in texts]
    room = _MOST_LABEL_NGRAMS // order
    samples: Dict[int, np.ndarray] = {}
    for index in np.argsort(sizes, kind="stable"):
        text = texts[index]
        share = min(room / (len(texts) - len(samples)) / sizes[index], 1.0)
        is_start = text == start
        is_kept = np.diff(np.ceil(np.arange(is_start.sum() + 1) * share)) > 0
        samples[index] = _spelt(text[is_kept[np.cumsum(is_start, dtype=np.int32) - 1]], spellings)
        room -= int(share * sizes[index])
    return [samples[index] for index in range(len(texts))]


def _spelling_model(corpus: TextCorpus, spellings: Spellings, label_count: int, order: int) -> np.ndarray:
    """Each word counts once, since a new word is more like a rare one than a common one."""
    marks = [corpus.words.index(word) for word in (START, END, UNKNOWN)]
    start, end, _ = marks
    words = np.delete(np.arange(len(corpus.words)), marks)
    text = np.stack([np.full_like(words, start), words, np.full_like(words, end)], axis=1).ravel()
    return estimate_label_model(label_count, _sampled([text], start, spellings, order), None, order)[0]


def _spelt_dev(corpus: TextCorpus, spellings: Spellings) -> Optional[np.ndarray]:
    return None if corpus.dev is None else _spelt(corpus.dev, spellings)


def _text_model(corpus: TextCorpus, spellings: Spellings, label_count: int, order: int, unpruned: int) -> np.ndarray:
    texts = _sampled(corpus.texts, corpus.words.index(START), spellings, order)
    prune = (0,) * min(unpruned, order - 2) + (1,)
    return estimate_label_model(label_count, texts, _spelt_dev(corpus, spellings), order, prune)[0]


def _endings(
    corpus: TextCorpus, labels: Dict[str, List[int]], counts: np.ndarray, longest: int
) -> Tuple[np.ndarray, np.ndarray]:
    """The common endings, and a model of how they follow each other. It knows of agreement between unseen words."""
    # Newest first and without the space. A word that is no longer than an ending is marked as whole by a 0.
    reversed_words = {word: (*(label + 1 for label in spelling[-2::-1]), 0) for word, spelling in labels.items()}
    reversed_words = {word: ending[: longest + (len(ending) == longest + 1)] for word, ending in reversed_words.items()}
    totals: Dict[Tuple[int, ...], int] = Counter()
    for word, count in zip(corpus.words, counts.tolist()):
        for length in range(1, len(reversed_words.get(word, ())) + 1):
            totals[reversed_words[word][:length]] += count
    least = max(_RAREST_ENDING * counts.sum(), 10) if longest else math.inf
    # Ordered by length and then by content, they are the nodes of their tree.
    endings = sorted([(), *(ending for ending, total in totals.items() if total >= least)], key=lambda e: (len(e), e))
    nodes = {ending: node for node, ending in enumerate(endings)}
    marks = _marks(len(nodes))

    def node_of(ending: Tuple[int, ...]) -> int:
        return nodes[ending] if ending in nodes else node_of(ending[:-1])

    spellings = [marks.get(word) or [node_of(reversed_words.get(word, ()))] for word in corpus.words]
    texts = _sampled(corpus.texts, corpus.words.index(START), spellings, _ENDING_ORDER)
    model, weights = estimate_label_model(len(nodes), texts, _spelt_dev(corpus, spellings), _ENDING_ORDER)
    node_counts = [np.bincount(text, minlength=len(nodes))[: len(nodes)] + 0.5 for text in texts]
    shares = sum(weight * count / count.sum() for weight, count in zip(weights, node_counts))
    tree = prefix_tree(endings[1:], [0] * (len(nodes) - 1), [1.0] * (len(nodes) - 1))
    tree["log_mass"][:-1] = np.log(shares)
    return tree, model


def _rarities(spellings: Spellings, counts: np.ndarray, label_count: int) -> np.ndarray:
    lengths = [len(spelling) for spelling in spellings]
    symbols = _spelt(np.arange(len(spellings)), spellings)
    totals = np.bincount(symbols, np.repeat(counts, lengths), label_count)[:label_count] + 1e-3
    shares = totals / totals.sum()
    # The floor keeps labels that the text hardly has from earning much.
    rarities = -np.log(np.maximum(shares, 0.03 / label_count))
    return (rarities - shares @ rarities).astype("<f4")
