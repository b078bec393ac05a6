"""The compiled language-model terms of a search with an open vocabulary. docs/recognition.md gives their sum.

A unit's probability is that of its n-gram, plus the chance of an unknown unit times that of its spelling. While it is
unfinished, it is charged in advance for the probability of all the units, known or not, that begin with its labels.
That charge is repaid when it ends, so it decides which hypotheses are kept but is in no final score.

A blank penalty, a temperature, label priors and longer n-grams gave no steady gain on dev, and are not used.
"""

import math
from typing import Any, NamedTuple, Tuple

import numpy as np

from ..base.jit import inner
from .label_trees import END_OFFSET, NO_NODE, ROOT, child, predict, start_context
from .ngram_lookup import UNKNOWN_WORD, ngram_log10
from .open_vocabulary import Tables
from .settings import OpenWeights
from .unit_scores import LARGEST_TERM, NO_WORD, UNKNOWN_SCORE, Language, mix, next_phrase

_SHARED_FIELDS = [
    ("spelling_log", "f8"),  # ln P(the labels of its unfinished unit) by the model of spelling
    ("advance", "f8"),  # what those labels have been charged
    ("prefix", "i4"),  # their node in the vocabulary
    ("hot_prefix", "i4"),  # and among the hot words
    ("spelling_context", "i4"),
    ("text_context", "i4"),
    ("ending_context", "i4"),
]
# What a hypothesis holds besides the closed search's fields. Here its `unit_key` is a hash of its finished units.
OPEN_FIELDS = [
    ("spelling_key", "u8"),  # a hash of the labels of its unfinished unit
    ("ending", "i8"),  # the latest of them, each plus one, the newest in the lowest bits
    *_SHARED_FIELDS,
    ("missing", "i4"),  # the bytes that its last character still lacks
]
# What one more label does to a hypothesis.
STEP = np.dtype([("key", "u8"), ("gain", "f8"), *_SHARED_FIELDS, ("word", "i4"), ("phrase", "i4")], align=True)
CONTINUATION, NEVER = -1, -2
_UNWANTED = -100.0  # A hot word with no positive boost has no mass, which is stored as a log far below this.
_LN_10 = math.log(10)


class OpenLanguage(NamedTuple):
    """What the search knows of an open vocabulary, and the scratch space of one search."""

    tables: Tables
    weights: OpenWeights
    unknown_log: float  # ln P(an unknown unit), with its weight, where there is no context
    label_terms: np.ndarray
    largest_gains: np.ndarray  # about the most that each label can multiply a mass by
    bytes_to_follow: np.ndarray  # for each label: how many must complete its character, CONTINUATION or NEVER
    label_bits: int  # in an `ending`
    hot_prefixes: np.ndarray  # Its ids from `word_count` up are of units that the vocabulary lacks.
    word_count: int
    least_mass: float  # Hypotheses this far below the best are dropped.
    steps: np.ndarray  # recent results; its size is a power of two


@inner
def _log_sum(one: float, other: float) -> float:
    high, low = (one, other) if one > other else (other, one)
    return high + math.log1p(math.exp(low - high))


@inner
def may_follow(language: Language, opened: OpenLanguage, before: Any, label: int) -> bool:
    """No word is empty, and no character broken."""
    kind = opened.bytes_to_follow[label]
    if before.missing:
        return bool(kind == CONTINUATION)
    return bool(kind >= 0 and (label != language.space or before.spelled > 0))


@inner
def _missing_after(opened: OpenLanguage, before: Any, label: int) -> int:
    return int(before.missing - 1 if before.missing else opened.bytes_to_follow[label])


@inner
def _ends_unit(language: Language, opened: OpenLanguage, before: Any, label: int) -> bool:
    return label == language.space if language.space >= 0 else _missing_after(opened, before, label) == 0


@inner
def _ngram_log(language: Language, before: Any, word: int, order: int) -> float:
    """ln P(word | the units of `before`), by n-grams up to this order. It is NaN if the scorer is damaged."""
    language.words[0] = word
    length = np.int64(1)
    while length < order and before.words[length - 1] != NO_WORD:
        language.words[length] = before.words[length - 1]
        length += 1
    log = ngram_log10(language.ngrams, language.words, length) * _LN_10
    return UNKNOWN_SCORE if log < UNKNOWN_SCORE else np.nan if log > -UNKNOWN_SCORE else log


@inner
def _ending_log(opened: OpenLanguage, before: Any) -> Tuple[float, int]:
    """ln of how much likelier the word's ending is after those before it than elsewhere, and the next context."""
    endings, labels, node = opened.tables.endings, before.ending, np.int64(ROOT)
    for _ in range(63 // opened.label_bits):
        longer = child(endings, node, labels & ((1 << opened.label_bits) - 1))
        if longer == NO_NODE:
            break
        node, labels = longer, labels >> opened.label_bits
    log, context = predict(opened.tables.ending_model, np.int64(before.ending_context), node)
    return log - endings[node].log_mass, context


@inner
def _end_unit(language: Language, opened: OpenLanguage, before: Any, step: Any) -> float:
    """The term for a unit whose last label `step` has taken. Leaves `step` at the start of the next."""
    order, unknown = language.ngrams.order, np.int64(UNKNOWN_WORD)
    # An unknown unit is as much likelier as the context leaves more to its backoff.
    backoff = _ngram_log(language, before, unknown, order) - _ngram_log(language, before, unknown, np.int64(1))
    log = opened.unknown_log + backoff + step.spelling_log
    step.word = UNKNOWN_WORD if step.prefix == NO_NODE else opened.tables.prefixes[step.prefix].word
    hot_word = np.int64(step.word)
    if step.word != UNKNOWN_WORD:
        log = _log_sum(log, _ngram_log(language, before, np.int64(step.word), order))
    elif step.hot_prefix != NO_NODE:
        hot = opened.hot_prefixes[step.hot_prefix]
        hot_word = np.int64(hot.word)
        if hot.log_mass > _UNWANTED:
            # However oddly a wanted word is spelt, it is as likely as the average known one.
            log = _log_sum(log, -math.log(opened.word_count))
    step.phrase = next_phrase(language.phrases, np.int64(before.phrases[0]), hot_word)
    weights = opened.weights
    boost = (weights.alpha + weights.letters) * order * language.phrases.boosts[step.phrase]
    ending_log, step.ending_context = _ending_log(opened, before)
    step.spelling_log = step.advance = 0.0
    step.prefix = step.hot_prefix = ROOT
    step.spelling_context = start_context(len(opened.label_terms))
    return weights.alpha * log + weights.beta + weights.endings * ending_log + boost


@inner
def _advance(opened: OpenLanguage, step: Any) -> float:
    log = opened.unknown_log + step.spelling_log
    if step.prefix != NO_NODE:
        log = _log_sum(log, np.float64(opened.tables.prefixes[step.prefix].log_mass))
    if step.hot_prefix != NO_NODE:
        log = _log_sum(log, np.float64(opened.hot_prefixes[step.hot_prefix].log_mass))
    return opened.weights.alpha * log


@inner
def _work_out(language: Language, opened: OpenLanguage, before: Any, label: int, step: Any) -> None:
    spelling_log, step.spelling_context = predict(opened.tables.spelling, np.int64(before.spelling_context), label)
    text_log, step.text_context = predict(opened.tables.text, np.int64(before.text_context), label)
    step.spelling_log = before.spelling_log + spelling_log
    step.prefix = child(opened.tables.prefixes, np.int64(before.prefix), label)
    step.hot_prefix = child(opened.hot_prefixes, np.int64(before.hot_prefix), label)
    term = opened.weights.letters * text_log + opened.label_terms[label] - before.advance
    if _ends_unit(language, opened, before, label):
        term += _end_unit(language, opened, before, step)
    else:
        step.advance = _advance(opened, step)
        term += step.advance
    step.gain = math.exp(LARGEST_TERM if term > LARGEST_TERM else -LARGEST_TERM if term < -LARGEST_TERM else term)


@inner
def take_step(language: Language, opened: OpenLanguage, before: Any, label: int) -> Any:
    """The record of what `label` does, which is valid until the next call. Its gain is NaN if the scorer is damaged."""
    key = mix(mix(before.spelling_key, label), np.int64(before.text_context))
    if _ends_unit(language, opened, before, label):
        key = mix(key ^ before.unit_key, label)
    step = opened.steps[np.int64(key) & (len(opened.steps) - 1)]
    if step.key != key:
        _work_out(language, opened, before, label, step)
        step.key = key
    return step


@inner
def spell_openly(language: Language, opened: OpenLanguage, before: Any, label: int, after: Any) -> None:
    """Bring the language state of `after`, a copy of `before`, past `label`."""
    step = take_step(language, opened, before, label)
    after.gain, after.spelling_log, after.advance = step.gain, step.spelling_log, step.advance
    after.prefix, after.hot_prefix = step.prefix, step.hot_prefix
    after.spelling_context, after.text_context = step.spelling_context, step.text_context
    after.missing = _missing_after(opened, before, label)
    if not _ends_unit(language, opened, before, label):
        after.spelled = before.spelled + 1
        after.spelling_key = mix(before.spelling_key, label)
        after.ending = before.ending << opened.label_bits | (label + 1)
        return
    after.spelled = after.ending = 0
    after.spelling_key = 0
    after.phrases[0], after.ending_context = step.phrase, step.ending_context
    after.unit_key = mix(np.uint64(step.phrase) << np.uint64(32), np.int64(step.ending_context))
    for age in range(language.ngrams.order - 1):
        # No n-gram reaches past an unknown unit.
        after.words[age] = step.word if not age else NO_WORD if step.word == UNKNOWN_WORD else before.words[age - 1]
        after.unit_key = mix(after.unit_key, np.int64(after.words[age]))


@inner
def add_open_closing_terms(language: Language, opened: OpenLanguage, beam: np.ndarray, scores: np.ndarray) -> None:
    """Score the end of each hypothesis's word and of its sentence, as if the audio ended here."""
    tables, weights = opened.tables, opened.weights
    for index in range(len(scores)):
        this = beam[index]
        text_context, ending_context = np.int64(this.text_context), np.int64(this.ending_context)
        if this.missing:
            scores[index] += UNKNOWN_SCORE
        elif this.spelled:
            step = take_step(language, opened, this, language.space)
            scores[index] += math.log(step.gain)
            text_context, ending_context = np.int64(step.text_context), np.int64(step.ending_context)
        text_log, _ = predict(tables.text, text_context, len(opened.label_terms) + END_OFFSET)
        ending_log, _ = predict(tables.ending_model, ending_context, len(tables.endings) - 1 + END_OFFSET)
        scores[index] += weights.letters * text_log + weights.endings * ending_log
