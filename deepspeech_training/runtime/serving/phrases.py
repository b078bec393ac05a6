"""A client's `phrase_list`. Vosk recognises nothing but its words, in any order; here they become hot words."""

import copy
from typing import Sequence

from ..recognizer import Recognizer

BOOST = 1.0  # From 3, the words appear where they were not said.


def favouring(recognizer: Recognizer, phrases: Sequence[str]) -> Recognizer:
    """A recogniser that shares the model and the scorer. Without a scorer, there is nothing to boost."""
    decoder = recognizer.decoder
    scorer, alphabet = decoder.scorer, decoder.alphabet
    if not (scorer and phrases):
        return recognizer

    def is_usable(word: str) -> bool:
        """The decoder would log each of the others, and a client must not fill the log."""
        if alphabet.unknown_characters(word):
            return False
        return scorer.is_open or all(scorer.knows(unit, alphabet) for unit in scorer.units(word, alphabet))

    words = dict.fromkeys(word for phrase in phrases for word in alphabet.normalize(phrase).split())
    boosts = [(word, BOOST) for word in words if is_usable(word)]
    other = copy.copy(recognizer)
    other.decoder = decoder.with_hot_words([*boosts, *decoder.settings.hot_words])
    return other
