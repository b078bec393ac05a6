"""N-gram models of labels, in the form that the search reads."""

import math
from typing import Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.runtime.decoding.label_trees import LABEL_NGRAM, linked
from deepspeech_training.scorers.kneser_ney import estimate
from deepspeech_training.scorers.mixing import fit_weights, mix
from deepspeech_training.scorers.ngram_model import END, START, UNKNOWN, NgramModel, context_indices

UNKNOWN_OFFSET = 2  # After a model's labels come </s>, <s> and this symbol, which no n-gram is kept across.
_LN_10 = math.log(10)


def estimate_label_model(
    label_count: int, texts: Sequence[np.ndarray], dev: Optional[np.ndarray], order: int, prune: Sequence[int] = (0,)
) -> Tuple[np.ndarray, Sequence[float]]:
    """A Kneser-Ney model of each text, mixed to suit `dev`. Gives it as a tree, and the weights."""
    symbols = [*map(str, range(label_count)), END, START, UNKNOWN]
    models = [estimate(symbols, text, order, prune, quiet=True) for text in texts]
    weights = [1 / len(models)] * len(models) if dev is None else fit_weights(models, dev).tolist()
    return _as_tree(mix(models, weights)), weights


def _as_tree(model: NgramModel) -> np.ndarray:
    """The same model keyed oldest label first, so that a context is one node and a query one step from it."""
    size = len(model.words)
    unigrams = np.arange(size - 1)  # without <unk>, which is no label
    levels, parents = [np.zeros(1, LABEL_NGRAM)], []
    # For each n-gram of the level below: its node, its newest label, and the index of its context.
    nodes = newest = contexts = np.zeros(1, np.int64)
    count = 1
    for depth, level in enumerate(model.levels):
        keys = level.keys if depth else unigrams
        suffixes = keys // size
        if depth:
            contexts, newest = context_indices(keys, model.levels[depth - 1].keys, contexts, size), newest[suffixes]
        else:
            contexts, newest = np.zeros(len(keys), np.int64), keys
        order = np.argsort(nodes[contexts] * size + newest)
        rows = np.zeros(len(keys), LABEL_NGRAM)
        rows["label"] = newest[order]
        rows["shorter"] = nodes[suffixes[order]]
        rows["log_probability"] = level.probabilities[order] * _LN_10
        rows["log_backoff"] = level.backoffs[order] * _LN_10
        levels.append(rows)
        parents.append(nodes[contexts[order]])
        nodes = np.empty(len(keys), np.int64)
        nodes[order] = count + np.arange(len(keys))
        count += len(keys)
    return linked(levels, parents)
