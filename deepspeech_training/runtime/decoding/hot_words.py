"""Hot words and phrases, turned into the automaton that the search follows.

As in the stock clients, a boost counts once for each n-gram that holds the word: up to three times with a 3-gram.
"""

import logging
import math
from typing import Dict, Optional, Sequence, Tuple

import numpy as np

from ..alphabet import Alphabet, describe_character
from .label_trees import prefix_tree
from .scorer import Scorer, stored_spelling, unit_labels
from .unit_scores import Phrases

log = logging.getLogger(__name__)

HotPhrases = Dict[Tuple[str, ...], float]
_LARGEST_PROMISE = 0.05  # More would let the mere start of a hot word crowd out what was said.


def usable_phrases(hot_words: Sequence[Tuple[str, float]], scorer: Scorer, alphabet: Alphabet) -> HotPhrases:
    """The boost of each phrase, normalised and split into units. Those that cannot be output get a warning."""

    def is_known(unit: str) -> bool:
        return scorer.knows(unit, alphabet)

    def are_known(text: str) -> bool:
        return all(map(is_known, scorer.units(text, alphabet)))

    phrases = {}
    for phrase, boost in hot_words:
        words = alphabet.normalize(phrase).split(" ")
        if scorer.bytes_mode:
            units = tuple(scorer.units(stored_spelling("".join(words), alphabet, are_known), alphabet)) or ("",)
        else:
            units = tuple(stored_spelling(word, alphabet, is_known) for word in words)
        missing = [unit for unit in units if not is_known(unit)]
        unspelt = alphabet.unknown_characters("".join(units))
        if scorer.is_open and unspelt:
            log.warning("The hot word %r has no effect: the alphabet lacks %s.", phrase, describe_character(unspelt[0]))
        elif missing and not (scorer.is_open and all(units)):
            log.warning(
                "The hot word %r has no effect: %r is not in the vocabulary of %s. Add it to the scorer's text, "
                "or decode with an open vocabulary.",
                *(phrase, missing[0], scorer.path),
            )
        else:
            phrases[units] = boost
    return phrases


def open_phrases(phrases: HotPhrases, scorer: Scorer, alphabet: Alphabet) -> Tuple[Phrases, np.ndarray]:
    """For an open vocabulary: the automaton, and a tree of the phrases' units that keeps them in the beam."""
    word_count = scorer.layout.counts[0]
    promises: Dict[str, float] = {}  # what a unit of average probability would come to with its boost
    for units, boost in phrases.items():
        promise = math.exp(min(scorer.ngrams.order * boost, math.log(word_count))) / word_count if boost > 0 else 0.0
        promises.update({unit: max(promise, promises.get(unit, 0.0)) for unit in units})
    ids = {
        unit: scorer.word_id(unit.encode("utf-8")) if scorer.knows(unit, alphabet) else word_count + index
        for index, unit in enumerate(promises)
    }
    entries = [unit_labels(alphabet, unit, scorer.bytes_mode) for unit in promises]
    tree = prefix_tree(entries, list(ids.values()), list(promises.values()))
    tree["log_mass"] = np.minimum(tree["log_mass"], math.log(_LARGEST_PROMISE))
    return build_phrases(phrases, scorer, ids), tree


def build_phrases(phrases: HotPhrases, scorer: Scorer, ids: Optional[Dict[str, int]] = None) -> Phrases:
    """`ids` numbers the units in place of the language model."""
    ids = ids or {unit: scorer.word_id(unit.encode("utf-8")) for units in phrases for unit in units}
    boosts = {tuple(ids[unit] for unit in units): boost for units, boost in phrases.items()}
    # Numbered by length and then by content, the prefixes put the edges that lead to them in ascending order.
    prefixes = {(), *(words[: end + 1] for words in boosts for end in range(len(words)))}
    states = {prefix: state for state, prefix in enumerate(sorted(prefixes, key=lambda words: (len(words), words)))}
    edges, fallbacks, totals = [], [0], [0.0]
    for prefix in list(states)[1:]:
        edges.append(states[prefix[:-1]] << 32 | prefix[-1])
        fallbacks.append(next(states[prefix[cut:]] for cut in range(1, len(prefix) + 1) if prefix[cut:] in states))
        totals.append(boosts.get(prefix, 0.0) + totals[fallbacks[-1]])
    return Phrases(np.array(edges, np.int64), np.array(fallbacks, np.int64), np.array(totals))
