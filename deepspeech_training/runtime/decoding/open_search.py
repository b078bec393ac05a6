"""A beam search that can output any word: what it is given, and where it departs from the closed one."""

import math

import numpy as np

from ..alphabet import Alphabet
from .beam_search import BeamSearch, make_language
from .label_trees import start_context
from .open_scores import CONTINUATION, NEVER, STEP, OpenLanguage
from .open_step import OPEN_HYPOTHESIS, advance_openly
from .scorer import Scorer, space_label
from .settings import DecoderSettings, OpenWeights
from .unit_scores import LARGEST_TERM, Phrases

_NO_FRAMES = np.zeros((0, 1)), np.zeros((0, 1), np.intp)
_LIKELY_CONTEXT = 3.0  # the most, as a rule, that a unit's score gains over its advance


def _bytes_to_follow(alphabet: Alphabet, characters: bool) -> np.ndarray:
    kinds = np.zeros(alphabet.size, np.int64)
    if alphabet.bytes_mode:
        firsts = [0x80, 0xC0, 0xC2, 0xE0, 0xF0, 0xF5]  # the ranges of UTF-8
        ranges = np.searchsorted(firsts, np.arange(1, 256), "right")
        kinds = np.array([0, CONTINUATION, NEVER, 1, 2, 3, NEVER], np.int64)[ranges]
    space = space_label(alphabet)
    if characters and space is not None:
        kinds[space] = NEVER
    return kinds


class OpenSearch(BeamSearch):
    """The search with an open scorer."""

    HYPOTHESIS = OPEN_HYPOTHESIS

    def __init__(
        self,
        alphabet: Alphabet,
        settings: DecoderSettings,
        scorer: Scorer,
        weights: OpenWeights,
        phrases: Phrases,
        hot_prefixes: np.ndarray,
    ) -> None:
        assert scorer.open_vocabulary
        # The language's memo is as small as can be, since this search has its own in `steps`.
        language = make_language(scorer, phrases, alphabet, weights.alpha, weights.beta, beam_width=1)
        super().__init__(alphabet, settings, scorer, language)
        tables = scorer.open_vocabulary.tables
        label_terms = weights.length + weights.rarity * tables.rarities.astype(np.float64)
        largest_boost = (weights.alpha + weights.letters) * scorer.ngrams.order * phrases.boosts.max()
        may_end_unit = (np.arange(alphabet.size) == language.space) | scorer.bytes_mode
        # What a rare label gains by its rarity, the language model as a rule takes back.
        largest_terms = np.minimum(label_terms, weights.length)
        largest_terms += may_end_unit * (max(weights.beta, 0) + _LIKELY_CONTEXT + largest_boost)
        self._opened = OpenLanguage(
            tables=tables,
            weights=OpenWeights(*map(float, weights)),
            unknown_log=math.log(scorer.open_vocabulary.unknown_share) + weights.unknown,
            label_terms=label_terms,
            largest_gains=np.exp(np.clip(largest_terms, -LARGEST_TERM, LARGEST_TERM)),
            bytes_to_follow=_bytes_to_follow(alphabet, scorer.bytes_mode),
            label_bits=alphabet.size.bit_length(),
            hot_prefixes=hot_prefixes,
            word_count=scorer.layout.counts[0],
            least_mass=1e-3 / settings.beam_width,  # so that a wider beam is a deeper one too
            steps=np.zeros(min(64 << (settings.beam_width - 1).bit_length(), 1 << 15), STEP),
        )
        empty = self._buffers.beams[:, 0]
        empty["spelling_context"] = empty["text_context"] = start_context.py_func(alphabet.size)
        empty["ending_context"] = start_context.py_func(len(tables.endings) - 1)

    def _advance(self, frames: np.ndarray, rankings: np.ndarray) -> int:
        return int(advance_openly(self._buffers, self._language, self._opened, frames, rankings, np.zeros(0)))

    def _add_closing_terms(self, beam: np.ndarray, scores: np.ndarray) -> None:
        advance_openly(self._buffers, self._language, self._opened, *_NO_FRAMES, scores)
