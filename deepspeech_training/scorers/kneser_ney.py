"""Interpolated modified Kneser-Ney estimation (Chen and Goodman), as KenLM's lmplz does it, in whole-array steps."""

import logging
from typing import List, NamedTuple, Optional, Sequence

import numpy as np

from deepspeech_training.scorers.ngram_model import START, UNKNOWN, Level, NgramModel

log = logging.getLogger(__name__)

_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class _Counts(NamedTuple):
    keys: np.ndarray  # as in Level
    occurrences: np.ndarray
    contexts: np.ndarray  # the index, one level down, of the n-gram without its newest word


def estimate(
    words: Sequence[str], tokens: np.ndarray, order: int, prune: Sequence[int] = (0,), quiet: bool = False
) -> NgramModel:
    """Estimate a model from word ids, with <s> and </s> around each sentence.

    An n-gram of order k is dropped if it occurs at most `prune[k - 1]` times (the last value stands for all higher
    orders), or holds <unk>. Its probability goes to its context's backoff, so each distribution still sums to 1.
    """
    size, start, unknown = len(words), words.index(START), words.index(UNKNOWN)
    counts = _count(tokens, size, start, order)
    levels: List[Level] = []
    small_orders = []
    # Below the unigrams lies the uniform distribution over all words but <s>.
    lower, lower_kept = np.array([1 / (size - 1)]), np.array([True])
    for depth, (keys, occurrences, contexts) in enumerate(counts):
        suffixes, oldest = np.divmod(keys, size)
        adjusted = occurrences
        if depth + 1 < len(counts):
            # Lower orders count the different words that precede an n-gram; none can precede <s>.
            predecessors = np.bincount(counts[depth + 1].keys // size, minlength=len(keys))
            adjusted = np.where(oldest == start, occurrences, predecessors)
        kept = lower_kept[suffixes] & lower_kept[contexts]
        if depth:
            kept &= occurrences > prune[min(depth, len(prune) - 1)]
        else:
            adjusted[start] = 0
        discounts = _discounts(adjusted)
        if discounts is None:
            discounts = _FALLBACK_DISCOUNTS
            small_orders.append(str(depth + 1))
        retained = np.where(kept, adjusted - discounts[np.minimum(adjusted, 3)], 0)
        totals = np.maximum(np.bincount(contexts, adjusted, len(lower)), 1)
        backoffs = 1 - np.bincount(contexts, retained, len(lower)) / totals
        probabilities = retained / totals[contexts] + backoffs[contexts] * lower[suffixes]
        if not kept.any():
            break
        if depth == 0:
            probabilities[start] = 1
        else:
            stored = lower_kept | (depth == 1)
            levels[-1].backoffs[:] = np.log10(backoffs[stored])
            keys = (np.cumsum(stored) - 1)[suffixes] * size + oldest
        levels.append(Level(keys[kept], np.log10(probabilities[kept]).astype("f4"), np.zeros(kept.sum(), "f4")))
        if depth == 0:
            kept[unknown] = False
        lower, lower_kept = probabilities, kept
    if small_orders and not quiet:
        log.info("The text is too small to set the discounts of order %s: using 0.5, 1, 1.5.", ", ".join(small_orders))
    return NgramModel(words, levels)


def _count(tokens: np.ndarray, size: int, start: int, order: int) -> List[_Counts]:
    counts = [_Counts(np.arange(size), np.bincount(tokens, minlength=size), np.zeros(size, np.int32))]
    # Where each n-gram of the current order ends in the text, and for each such place which n-gram it is.
    ends, ngram_at = np.arange(len(tokens), dtype=np.int32), tokens.copy()
    for depth in range(1, order):
        ends = ends[tokens[ends - depth + 1] != start]
        if not len(ends):
            break
        keys = ngram_at[ends].astype(np.int64) * size + tokens[ends - depth]
        keys, ngrams, occurrences = np.unique(keys, return_inverse=True, return_counts=True)
        contexts = np.empty(len(keys), np.int32)
        contexts[ngrams] = ngram_at[ends - 1]
        ngram_at[ends] = ngrams
        counts.append(_Counts(keys, occurrences.astype(np.int32), contexts))
    return counts


def _discounts(adjusted: np.ndarray) -> Optional[np.ndarray]:
    """What is taken from counts of 0, 1, 2 and more, or None where the counts of counts cannot say."""
    seen = np.bincount(np.minimum(adjusted, 5), minlength=5)[1:5]
    if not seen[:3].all():
        return None
    count = np.arange(1, 4)
    discounts = count - (count + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:3]
    return np.append(0, discounts) if (discounts > 0).all() else None
