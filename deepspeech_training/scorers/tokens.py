"""Text files and manifests as one array of word ids."""

import logging
import re
from array import array
from collections import Counter, defaultdict
from itertools import count
from typing import Collection, Dict, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.devices.memory import usable_memory
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.runtime.decoding.scorer import split_units
from deepspeech_training.runtime.decoding.vocabulary import LONGEST_UNIT
from deepspeech_training.scorers.ngram_model import (
    CAPITAL_UNKNOWN,
    END,
    SPECIAL_WORDS,
    START,
    UNKNOWN,
    hash_of,
    in_id_order,
)
from deepspeech_training.scorers.reading import MAX_LINE_LENGTH
from deepspeech_training.scorers.spelling import ScorerSpelling

log = logging.getLogger(__name__)

_SCRATCH_BYTES = 48 << 20  # what building takes whatever the model's size
_NEW_WORD_COST = 5  # a word of the vocabulary takes the memory of this many in the text
_SPACED_WORDS = re.compile(r"\w\w \w\w")  # DeepSpeech's recipe for bytes mode has a space after every character


def sentence_units(parts: Iterable[str], alphabet: Alphabet, characters: bool) -> List[str]:
    """The words or characters of a clean sentence, with <unk> between each two of its parts."""
    units = []
    for part in parts:
        units += [UNKNOWN, *split_units(part, alphabet, characters)]
    return units[1:]


def can_spell(alphabet: Alphabet, unit: str) -> bool:
    """Whether a unit may enter a vocabulary."""
    if unit in SPECIAL_WORDS or alphabet.unknown_characters(unit):
        return False
    return len(unit) < LONGEST_UNIT // 4 or len(alphabet.encode(unit)) < LONGEST_UNIT


def _most_tokens(order: int) -> int:
    """How much text there is memory to estimate a model from, if most of its n-grams are different."""
    return min(spare_memory() // (40 + 30 * order), 2**31 - MAX_LINE_LENGTH)


def spare_memory() -> int:
    """The bytes that a model may take while it is built."""
    hash_of("")  # loads the compiler, so that its memory counts as taken
    return max(usable_memory() - _SCRATCH_BYTES, 0)


def read_texts(
    paths: Sequence[str],
    spelling: ScorerSpelling,
    characters: bool,
    order: int,
    top_k: Optional[int],
    more_words: Collection[str] = (),
) -> Tuple[List[str], List[np.ndarray]]:
    """The vocabulary by id, `more_words` included, and each file's ids with <s> and </s> around each sentence.

    Words that the alphabet cannot spell, or that are not among the `top_k` commonest, become <unk>.
    """
    if not paths:
        return in_id_order([START, END, *more_words]), []
    # The sentence marks are ids 0 and 1, under keys that no word can be.
    seen: Dict[str, int] = defaultdict(count(2).__next__, {" start": 0, " end": 1})
    raw, limit = array("i"), _most_tokens(order)
    alphabet = spelling.alphabet
    spaced, ends = 0, []
    for path in paths:
        for parts in spelling.sentences(path):
            spaced += characters and any(map(_SPACED_WORDS.search, parts))
            raw.append(0)
            raw.extend(map(seen.__getitem__, sentence_units(parts, alphabet, characters)))
            raw.append(1)
            if len(raw) + _NEW_WORD_COST * len(seen) > limit:
                raise UserError(
                    f"The text passes {limit:,} words in {path}, counting {_NEW_WORD_COST} more for each new one. At "
                    f"order {order}, that fills the memory that this process may use. Give it more, or estimate the "
                    "model on disk with KenLM's lmplz and package it with --lm."
                )
        ends.append(len(raw))
    spelling.report()
    cleaned = list(seen)[2:]
    totals = dict(zip(cleaned, np.bincount(raw, minlength=2)[2:].tolist()))
    vocabulary = _choose_vocabulary(totals, alphabet, top_k, ", ".join(paths))

    words = in_id_order([START, END, *vocabulary, *more_words])
    ids = {word: index for index, word in enumerate(words)}
    tokens = np.array([ids.get(word, ids[UNKNOWN]) for word in (START, END, *cleaned)], np.int32)[np.asarray(raw)]
    texts = [_without_empty(part, ids[START], ids[END]) for part in np.split(tokens, ends[:-1])]
    sentences, unit = sum(int((part == ids[START]).sum()) for part in texts), "characters" if characters else "words"
    log.info("Read %s sentences with %s %s.", f"{sentences:,}", f"{sum(map(len, texts)) - 2 * sentences:,}", unit)
    if 2 * spaced > sentences and alphabet.bytes_mode:
        log.warning("A scorer of characters never outputs a space, and this text has them. Add --units words.")
    return words, texts


def _without_empty(tokens: np.ndarray, start: int, end: int) -> np.ndarray:
    """Without the sentences that have no words."""
    empty = np.flatnonzero((tokens[:-1] == start) & (tokens[1:] == end))
    return np.delete(tokens, np.concatenate([empty, empty + 1]))


def _choose_vocabulary(totals: Dict[str, int], alphabet: Alphabet, top_k: Optional[int], source: str) -> List[str]:
    if not totals:
        raise UserError(f"There is no text in {source}.")
    ranked = sorted(totals, key=lambda word: (-totals[word], word))
    usable, left_out = split_by_spelling(ranked, alphabet, source)
    if left_out:
        share = sum(totals[word] for word in left_out) / sum(totals.values())
        advice = "--language writes numbers out, and --replace takes a table of symbols."
        log.warning("Those words are %.2f%% of the text. %s", 100 * share, advice)
    return usable[:top_k]


def split_by_spelling(words: Sequence[str], alphabet: Alphabet, source: str) -> Tuple[List[str], List[str]]:
    """The words that the alphabet can spell, and those that it cannot, which are reported."""
    usable: List[str] = []
    left_out: List[str] = []
    for word in words:
        if word not in SPECIAL_WORDS and word != CAPITAL_UNKNOWN:
            (usable if can_spell(alphabet, word) else left_out).append(word)
    missing = Counter(character for word in left_out for character in alphabet.unknown_characters(word))
    lacks = ", ".join(describe_character(character) for character, _ in missing.most_common(5))
    reason = f"The alphabet lacks {lacks}." if lacks else f"A word has at most {LONGEST_UNIT - 1} labels."
    if not usable:
        raise UserError(
            f"No word of {source} can be spelt. {reason if left_out else 'It has none.'} "
            "Give the model's alphabet with --alphabet_config_path."
        )
    if left_out:
        examples = ", ".join(repr(word[:40]) for word in left_out[:5])
        log.warning(
            "The scorer leaves out %s words that cannot be spelt, such as %s.\n%s",
            f"{len(left_out):,}",
            examples,
            reason,
        )
    return usable, left_out
