"""Hot words and phrases, turned into the automaton that the search follows."""

import logging
from typing import Dict, Sequence, Tuple

import numpy as np

from ..alphabet import Alphabet
from .scorer import Scorer, stored_spelling
from .unit_scores import Phrases

log = logging.getLogger(__name__)

HotPhrases = Dict[Tuple[str, ...], float]


def usable_phrases(hot_words: Sequence[Tuple[str, float]], scorer: Scorer, alphabet: Alphabet) -> HotPhrases:
    """The boost of each phrase, normalised and split into units. Those that cannot be output get a warning."""

    def can_output(unit: str) -> bool:
        return scorer.knows(unit, alphabet)

    phrases = {}
    for phrase, boost in hot_words:
        words = alphabet.normalize(phrase).split(" ")
        if scorer.bytes_mode:
            units = tuple(stored_spelling("".join(words), alphabet, lambda text: all(map(can_output, text)))) or ("",)
        else:
            units = tuple(stored_spelling(word, alphabet, can_output) for word in words)
        missing = [unit for unit in units if not can_output(unit)]
        if missing:
            log.warning(
                "The hot word %r has no effect: %r is not in the vocabulary of %s. Add it to the scorer's text.",
                *(phrase, missing[0], scorer.path),
            )
        else:
            phrases[units] = boost
    return phrases


def build_phrases(phrases: HotPhrases, scorer: Scorer) -> Phrases:
    boosts = {tuple(scorer.word_id(unit.encode("utf-8")) for unit in units): boost for units, boost in phrases.items()}
    # Numbered by length and then by content, the prefixes put the edges that lead to them in ascending order.
    prefixes = {(), *(words[: end + 1] for words in boosts for end in range(len(words)))}
    states = {prefix: state for state, prefix in enumerate(sorted(prefixes, key=lambda words: (len(words), words)))}
    edges, fallbacks, totals = [], [0], [0.0]
    for prefix in list(states)[1:]:
        edges.append(states[prefix[:-1]] << 32 | prefix[-1])
        fallbacks.append(next(states[prefix[cut:]] for cut in range(1, len(prefix) + 1) if prefix[cut:] in states))
        totals.append(boosts.get(prefix, 0.0) + totals[fallbacks[-1]])
    return Phrases(np.array(edges, np.int64), np.array(fallbacks, np.int64), np.array(totals))
