"""Several n-gram models of one vocabulary, interpolated and merged into one backoff model."""

from typing import Sequence

import numpy as np

from deepspeech_training.scorers.ngram_model import START, UNKNOWN, Level, NgramModel, context_indices

_ROUNDS = 100
_LEAST_MASS = 1e-7  # Stored values are float32, so a smaller remainder is rounding.
# After a context, each model's weight is multiplied by its probability of that context to this power. 0 would be plain
# interpolation, and 1 Bayes' rule; halfway gave the lowest perplexity.
_TRUST_IN_CONTEXT = 0.5


def token_probabilities(model: NgramModel, tokens: np.ndarray) -> np.ndarray:
    """P(token | those before it in its sentence), for word ids with <s> and </s> around each sentence."""
    size, levels = len(model.words), model.levels
    is_start = tokens == model.words.index(START)
    logs = levels[0].probabilities[tokens].astype(np.float64)
    ngrams = tokens.astype(np.int64)  # The n-gram of the current order that ends at each token, or -1.
    for depth, level in enumerate(levels[1:], 1):
        contexts = np.where(is_start, -1, np.roll(ngrams, 1))
        wanted = ngrams * size + np.roll(tokens, depth)
        places = np.minimum(np.searchsorted(level.keys, wanted), len(level.keys) - 1)
        ngrams = np.where((contexts >= 0) & (level.keys[places] == wanted), places, -1)
        backoffs = np.where(contexts >= 0, levels[depth - 1].backoffs[contexts], 0)
        logs = np.where(ngrams >= 0, level.probabilities[ngrams], logs + backoffs)
    return 10**logs


def fit_weights(models: Sequence[NgramModel], tokens: np.ndarray) -> np.ndarray:
    """The weights under which a text's known words are likeliest, by expectation-maximisation."""
    words = models[0].words
    scored = (tokens != words.index(START)) & (tokens != words.index(UNKNOWN))
    probabilities = np.array([token_probabilities(model, tokens)[scored] for model in models])
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_ROUNDS):
        shares = weights[:, None] * probabilities
        # One token is granted to each model, so that a short text cannot rule any out.
        counts = (shares / shares.sum(axis=0)).sum(axis=1) + 1
        weights = counts / counts.sum()
    return weights


class _Component:
    """One model's view of the merged n-grams of the latest order. Values are log10."""

    def __init__(self, model: NgramModel, weight: float) -> None:
        self._levels, self._size, self._depth = model.levels, len(model.words), 0
        self._places = np.arange(self._size)  # of its own n-grams among them
        self.probabilities = model.levels[0].probabilities.astype(np.float64)
        self.trust = np.log10(weight) + _TRUST_IN_CONTEXT * self.probabilities  # its weight after each

    def next_keys(self) -> np.ndarray:
        """Its n-grams of the next order, keyed as the merged model's are."""
        if self._depth + 1 >= len(self._levels):
            return np.zeros(0, np.int64)
        suffixes, oldest = np.divmod(self._levels[self._depth + 1].keys, self._size)
        return self._places[suffixes] * self._size + oldest

    def move_up(self, keys: np.ndarray, contexts: np.ndarray) -> None:
        """Go on to the merged n-grams of the next order, backing off for those that it lacks."""
        backoffs, places = np.zeros(len(self.probabilities)), np.searchsorted(keys, self.next_keys())
        self.probabilities = self.probabilities[keys // self._size]
        if len(places):
            backoffs[self._places] = self._levels[self._depth].backoffs
            self.probabilities += backoffs[contexts]
            self.probabilities[places] = self._levels[self._depth + 1].probabilities
        self.trust = self.trust[contexts] + _TRUST_IN_CONTEXT * self.probabilities
        self._places = places
        self._depth += 1


def mix(models: Sequence[NgramModel], weights: Sequence[float]) -> NgramModel:
    """Each n-gram of any model gets a weighted sum of their probabilities, and the backoffs share out the rest."""
    if len(models) == 1:
        return models[0]
    size = len(models[0].words)
    parts = [_Component(model, weight) for model, weight in zip(models, weights)]
    contexts = np.zeros(size, np.int64)
    lower = sum((weight * 10**part.probabilities for weight, part in zip(weights, parts)), np.zeros(size))
    levels = [_level(np.arange(size), lower)]
    for _ in range(1, max(len(model.levels) for model in models)):
        # Each part's keys are in order, which a stable sort merges many times faster than `np.unique` hashes them.
        keys = np.sort(np.concatenate([part.next_keys() for part in parts]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) != 0]
        contexts = context_indices(keys, levels[-1].keys, contexts, size)
        total_trust = sum(10**part.trust for part in parts)
        mixed = np.zeros(len(keys))
        for part in parts:
            shares = (10**part.trust / total_trust)[contexts]
            part.move_up(keys, contexts)
            mixed += shares * 10**part.probabilities
        left = 1 - np.bincount(contexts, mixed, len(lower))
        left_below = 1 - np.bincount(contexts, lower[keys // size], len(lower))
        levels[-1].backoffs[:] = np.log10(np.maximum(left, _LEAST_MASS) / np.maximum(left_below, _LEAST_MASS))
        levels.append(_level(keys, mixed))
        lower = mixed
    return NgramModel(models[0].words, levels)


def _level(keys: np.ndarray, probabilities: np.ndarray) -> Level:
    return Level(keys, np.minimum(np.log10(probabilities), 0).astype("f4"), np.zeros(len(keys), "f4"))
