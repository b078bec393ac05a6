"""The compiled language-model term of the search. A unit is a word, or a character with a bytes-mode scorer."""

import math
from typing import Any, NamedTuple, Tuple

import numpy as np

from ..base.jit import inner
from .ngram_lookup import UNKNOWN_WORD, Ngrams, entry, find_word, ngram_log10
from .vocabulary import LONGEST_UNIT, Vocabulary

NO_WORD = -1  # what comes before <s>
UNKNOWN_SCORE = -1000.0
LARGEST_TERM = 200.0  # The search multiplies by exp(term), which must stay well inside a float64's range.
MEMO = np.dtype([("key", "u8"), ("gain", "f8"), ("word", "i4"), ("phrase", "i4")])
_LN_10 = math.log(10)


class Phrases(NamedTuple):
    """Hot phrases as an Aho-Corasick automaton over word ids. State 0 is the start; edge i leads to state i + 1."""

    edges: np.ndarray  # state << 32 | word, ascending
    fallbacks: np.ndarray
    boosts: np.ndarray  # of all the phrases that end in each state


class Language(NamedTuple):
    """What the search knows of a scorer, and the scratch space of one search."""

    ngrams: Ngrams
    vocabulary: Vocabulary
    phrases: Phrases
    spellings: np.ndarray  # the labels' bytes, end to end
    spelling_starts: np.ndarray
    space: int  # the label that ends a word, or -1 where units are characters
    alpha: float
    beta: float
    largest_gain: float
    memo: np.ndarray  # recent results; its size is a power of two
    text: np.ndarray
    words: np.ndarray


@inner
def mix(key: Any, value: int) -> Any:
    """Fold a value into a 64-bit hash."""
    key = (key + np.uint64(value + 2)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(32))


@inner
def follow(vocabulary: Vocabulary, state: int, label: int) -> int:
    """The state that `label` leads to, or -1."""
    low = np.int64(vocabulary.states[state].first)
    high = low + vocabulary.states[state].arcs
    while low < high:
        middle = (low + high) >> 1
        found = vocabulary.arcs[middle].label - 1
        if found == label:
            return int(np.int64(vocabulary.arcs[middle].target))
        low, high = (middle + 1, high) if found < label else (low, middle)
    return -1


@inner
def next_phrase(phrases: Phrases, state: int, word: int) -> int:
    while True:
        edge, low, high = state << 32 | word, 0, len(phrases.edges)
        while low < high:
            middle = (low + high) >> 1
            if phrases.edges[middle] == edge:
                return middle + 1
            low, high = (middle + 1, high) if phrases.edges[middle] < edge else (low, middle)
        if state == 0:
            return 0
        state = phrases.fallbacks[state]


@inner
def _score_unit(language: Language, history: np.ndarray, before: Any, label: int) -> Tuple[float, int, int]:
    """End the unit that `before` is spelling with `label`. Gives the term, the word id and the phrase state."""
    word = UNKNOWN_WORD
    if before.spelled < LONGEST_UNIT:
        start, node = len(language.text), before.node
        for _ in range(before.spelled + 1):
            if label != language.space:
                for index in range(language.spelling_starts[label + 1] - 1, language.spelling_starts[label] - 1, -1):
                    start -= 1
                    language.text[start] = language.spellings[index]
            label, node = history[node].label, history[node].previous
        word = find_word(language.ngrams, language.text, start, len(language.text))
        if word < 0:
            return np.nan, UNKNOWN_WORD, 0
    phrase = next_phrase(language.phrases, np.int64(before.phrases[0]), word)
    # As in the DeepSpeech clients, a hot word earns its boost in every n-gram that holds it.
    boost, known, length = language.phrases.boosts[phrase], word != UNKNOWN_WORD, np.int64(1)
    language.words[0] = word
    while length < language.ngrams.order and before.words[length - 1] != NO_WORD:
        language.words[length] = before.words[length - 1]
        known = known and language.words[length] != UNKNOWN_WORD
        boost += language.phrases.boosts[before.phrases[length - 1]]
        length += 1
    score = ngram_log10(language.ngrams, language.words, length) * _LN_10 if known else UNKNOWN_SCORE
    if score < UNKNOWN_SCORE:
        score = UNKNOWN_SCORE
    elif score > -UNKNOWN_SCORE:
        score = np.nan
    return language.alpha * (score + boost) + language.beta, word, phrase


@inner
def complete_unit(language: Language, history: np.ndarray, before: Any, label: int) -> Any:
    """The memo's record for the unit that `label` completes. Its gain is NaN if the scorer is damaged."""
    key = mix(before.unit_key, label)
    memo = language.memo[np.int64(key) & (len(language.memo) - 1)]
    if memo.key != key:
        term, word, phrase = _score_unit(language, history, before, label)
        term = LARGEST_TERM if term > LARGEST_TERM else -LARGEST_TERM if term < -LARGEST_TERM else term
        memo.key, memo.gain, memo.word, memo.phrase = key, math.exp(term), word, phrase
    return memo


@inner
def spell(language: Language, history: np.ndarray, before: Any, label: int, after: Any) -> None:
    """Bring the language state of `after`, a copy of `before`, past `label`."""
    vocabulary = language.vocabulary
    state = follow(vocabulary, np.int64(before.state), label)
    if vocabulary.states[state].weight < np.inf:
        unit = complete_unit(language, history, before, label)
        after.gain, after.spelled, after.unit_key, state = unit.gain, 0, 0, vocabulary.start
        for age in range(language.ngrams.order - 1):
            after.words[age] = before.words[age - 1] if age else unit.word
            after.phrases[age] = before.phrases[age - 1] if age else unit.phrase
            after.unit_key = mix(after.unit_key, np.int64(after.words[age]) << 32 | after.phrases[age])
    else:
        after.gain, after.spelled, after.unit_key = 1.0, before.spelled + 1, mix(before.unit_key, label)
    after.state, exits = state, 0
    first = np.int64(vocabulary.states[state].first)
    if vocabulary.states[state].arcs > 64:
        exits = -1
    else:
        for arc in range(first, first + vocabulary.states[state].arcs):
            exits |= 1 << ((vocabulary.arcs[arc].label - 1) & 63)
    after.exits = exits


@entry
def add_closing_terms(language: Language, history: np.ndarray, beam: np.ndarray, scores: np.ndarray) -> None:
    """Score the units that the hypotheses leave unfinished, as if the audio ended here."""
    for index in range(len(beam)):
        if beam[index].spelled:
            scores[index] += _score_unit(language, history, beam[index], language.space)[0]
        elif language.space < 0 and beam[index].last < 0:
            scores[index] += language.beta
