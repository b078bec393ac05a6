"""From the network's probabilities to text: clip by clip, in batches on all cores, or as a stream."""

import copy
import itertools
import logging
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Deque, Dict, Iterable, Iterator, List, Optional, Sequence, Tuple, Union

import numpy as np

from ..alphabet import Alphabet
from ..base.cores import usable_cores
from ..base.errors import UserError
from ..base.settings import given_or
from ..transcripts import Transcript
from .grammar import Grammar, Phrases, phrase_grammar, word_grammar
from .settings import DecoderSettings, OpenWeights, check_weight, prepare_frames

if TYPE_CHECKING:  # These import numba, which takes half a second, so they wait until they are needed.
    from .beam_search import BeamSearch
    from .hot_words import HotPhrases
    from .phrase_search import PhraseSearch
    from .scorer import Scorer

__all__ = ["Decoder", "DecoderSettings", "make_decoder"]

log = logging.getLogger(__name__)

_CLIPS_IN_HAND = 64  # enough for every core, whatever the batch size


class Decoder:
    """A beam search with its scorer, or phrases. Each clip is a softmax output, [frames, classes], blank last."""

    def __init__(self, alphabet: Alphabet, settings: DecoderSettings) -> None:
        self.alphabet, self.settings = alphabet, settings
        self.scorer: Optional[Scorer] = None
        self.alpha = self.beta = 0.0
        self.open_weights: Optional[OpenWeights] = None  # if the vocabulary is open; alpha and beta are then its own
        self.grammar: Optional[Grammar] = None  # It takes the scorer's place.
        self._boosts_last_word = True
        hot_phrases: HotPhrases = {}
        if settings.scorer_path:
            from .scorer import check_alphabet

            self.scorer = _read_scorer_for(settings)
            check_alphabet(self.scorer, alphabet)
            if self.scorer.open_vocabulary and self.scorer.is_open:
                self.open_weights = self.scorer.open_vocabulary.weights._replace(**dict(settings.open_weights))
            hot_phrases = self._set_hot_words(self.scorer)
            stored = self.open_weights or self.scorer
            self._set_weights(given_or(settings.lm_alpha, stored.alpha), given_or(settings.lm_beta, stored.beta))
        self._stock: Optional[StockDecoder] = None
        if settings.decoder == "ds_ctcdecoder":
            if any(len(units) > 1 for units in hot_phrases):
                raise UserError("ds_ctcdecoder boosts single words only. For phrases, leave out --decoder.")
            if self.scorer and self.scorer.bytes_mode and not alphabet.bytes_mode:
                # It would take each label for a byte, and from the 128th on leave out the language model.
                raise UserError("ds_ctcdecoder scores characters only in bytes mode. Leave out --decoder.")
            if self.scorer:
                self.scorer.check_every_ngram()
            self._stock = StockDecoder(alphabet, settings, {units[0]: boost for units, boost in hot_phrases.items()})
        if settings.phrases:
            self.grammar = self.with_phrases(settings.phrases).grammar

    @property
    def description(self) -> str:
        if self.grammar:
            return f"{self.grammar.description}, threshold {self.settings.phrase_threshold:g}"
        search = f"{'ds_ctcdecoder' if self._stock else 'built-in beam search'}, width {self.settings.beam_width}"
        if not self.scorer:
            return f"{search}, no scorer"
        weights = f"alpha {self.alpha:g}, beta {self.beta:g}"
        if self.scorer.open_vocabulary:
            weights = f"open, {self.open_weights}" if self.open_weights else f"closed, {weights}"
        return f"{search}, {self.scorer.ngrams.order}-gram {self.scorer.path}, {weights}"

    def with_weights(self, alpha: float, beta: float) -> "Decoder":
        """A decoder with another alpha and beta that shares this one's scorer."""
        check_weight("alpha", alpha)
        check_weight("beta", beta)
        other = copy.copy(self)
        other._set_weights(alpha, beta)
        return other

    def with_open_weights(self, weights: OpenWeights) -> "Decoder":
        """The same for all the weights of an open vocabulary."""
        if not self.open_weights:
            raise UserError("Only a decoder with an open vocabulary has open weights.")
        for name, weight in weights._asdict().items():
            check_weight(name, weight)
        other = self.with_weights(weights.alpha, weights.beta)
        other.open_weights = weights
        return other

    def with_beam_width(self, width: int) -> "Decoder":
        """A decoder with another beam width that shares this one's scorer."""
        other = copy.copy(self)
        other.settings = replace(self.settings, beam_width=width)
        return other

    def with_hot_words(self, hot_words: Iterable[Tuple[str, float]], boosts_last_word: bool = True) -> "Decoder":
        """A built-in decoder with other hot words that shares this one's scorer.

        Without `boosts_last_word`, a closed vocabulary boosts a word only once a space follows, as the clients do.
        """
        other = copy.copy(self)
        other._boosts_last_word = boosts_last_word
        other.settings = replace(self.settings, hot_words=tuple(hot_words))
        if self.scorer:
            other._set_hot_words(self.scorer)
        return other

    def with_phrases(self, phrases: Optional[Phrases], threshold: Optional[float] = None) -> "Decoder":
        """A decoder for other phrases, from a file or its lines. With None, it hears any speech again."""
        other = self._with_grammar(None if phrases is None else phrase_grammar(phrases, self.alphabet))
        return other if threshold is None else other.with_threshold(threshold)

    def with_threshold(self, threshold: float) -> "Decoder":
        other = copy.copy(self)
        other.settings = replace(self.settings, phrase_threshold=threshold)
        return other

    def with_words(self, phrases: Iterable[str]) -> "Decoder":
        """A decoder for Vosk's `phrase_list`: these words in any order, and `[unk]` for others if it is listed."""
        return self._with_grammar(word_grammar(phrases, self.alphabet))

    def _with_grammar(self, grammar: Optional[Grammar]) -> "Decoder":
        if self._stock:
            raise UserError("ds_ctcdecoder takes no phrases. Leave out --decoder.")
        other = copy.copy(self)
        other.grammar = grammar
        return other

    def _set_hot_words(self, scorer: "Scorer") -> "HotPhrases":
        from .hot_words import build_phrases, open_phrases, usable_phrases

        hot_phrases = usable_phrases(self.settings.hot_words, scorer, self.alphabet)
        if self.open_weights:
            self._phrases, self._hot_prefixes = open_phrases(hot_phrases, scorer, self.alphabet)
        else:
            self._phrases = build_phrases(hot_phrases, scorer)
        return hot_phrases

    def _set_weights(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta = alpha, beta
        if self.open_weights:
            self.open_weights = self.open_weights._replace(alpha=alpha, beta=beta)

    def stream(self) -> "Union[BeamSearch, PhraseSearch]":
        """A new search: `feed` it frames as they come, and ask for its `transcripts` at any time."""
        if self._stock:
            raise UserError("Streams, word times and n-best lists need the built-in decoder. Leave out --decoder.")
        if self.grammar:
            from .phrase_search import PhraseSearch

            return PhraseSearch(self.grammar, self.settings)
        from .beam_search import BeamSearch, make_language
        from .open_search import OpenSearch

        if self.scorer and self.open_weights:
            hot_words = self._phrases, self._hot_prefixes
            return OpenSearch(self.alphabet, self.settings, self.scorer, self.open_weights, *hot_words)
        language = None
        if self.scorer:
            width = self.settings.beam_width
            language = make_language(self.scorer, self._phrases, self.alphabet, self.alpha, self.beta, width)
        return BeamSearch(self.alphabet, self.settings, self.scorer, language, self._boosts_last_word)

    def warm_up(self) -> None:
        """Compile, or read from the cache, its search. That serves any other scorer of its kind, beam and hot words."""
        if not self._stock:
            self.stream().warm_up()

    def decode(self, probabilities: np.ndarray, count: int = 1) -> List[Transcript]:
        """Up to `count` different transcripts of one clip, best first."""
        search = self.stream()
        search.feed(probabilities)
        return search.transcripts(count)

    def _text(self, probabilities: np.ndarray) -> str:
        search = self.stream()
        search.feed(probabilities)
        return search.text()

    def transcribe_batch(self, probabilities: Sequence[np.ndarray], count: int = 1) -> List[List[Transcript]]:
        """`decode` for each clip, on all cores."""
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(lambda clip: self.decode(clip, count), probabilities))

    def decode_batch(self, probabilities: Sequence[np.ndarray]) -> List[str]:
        """The best text for each clip, on all cores."""
        if self._stock:
            width = self.settings.beam_width
            return self._stock.decode_batch(probabilities, self.alpha, self.beta, usable_cores(), width)
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(self._text, probabilities))

    def decode_each(self, probabilities: Iterable[np.ndarray]) -> Iterator[str]:
        """The same for clips that are still being computed: the search goes on while it waits for the next."""
        clips = iter(probabilities)
        if self._stock:
            for group in iter(lambda: list(itertools.islice(clips, _CLIPS_IN_HAND)), []):
                yield from self.decode_batch(group)
            return
        in_hand: Deque[Future] = deque()
        with ThreadPoolExecutor(usable_cores()) as pool:
            searches = (pool.submit(self._text, clip) for clip in clips)
            try:
                in_hand.extend(itertools.islice(searches, _CLIPS_IN_HAND))
                while in_hand:
                    yield in_hand.popleft().result()
                    in_hand.extend(itertools.islice(searches, 1))
            finally:  # or Ctrl-C would wait for every one of them
                for search in in_hand:
                    search.cancel()


def _read_scorer_for(settings: DecoderSettings) -> "Scorer":
    """The scorer, open or closed as the settings ask."""
    from .scorer import read_scorer

    scorer = read_scorer(settings.scorer_path)
    if scorer.open_vocabulary is None:
        if settings.vocabulary == "open" or settings.open_weights:
            raise UserError(f"{scorer.path} has a closed vocabulary. Build it with `scorer --open_vocabulary`.")
        return scorer
    is_open = scorer.is_open if settings.vocabulary == "auto" else settings.vocabulary == "open"
    is_open = is_open and settings.decoder != "ds_ctcdecoder"
    if settings.open_weights and not is_open:
        log.warning("--open_weights has no effect, as the vocabulary is closed. --vocabulary open opens it.")
    return replace(scorer, open_vocabulary=replace(scorer.open_vocabulary, in_use=is_open))


def make_decoder(alphabet: Alphabet, settings: DecoderSettings) -> Decoder:
    """Raises UserError at once if the scorer is unusable, or was made for another alphabet."""
    return Decoder(alphabet, settings)


class StockDecoder:
    """ds_ctcdecoder, the C++ search that the DeepSpeech clients embed.

    It trusts its input and crashes on bad data, so the caller checks the scorer first.
    """

    def __init__(self, alphabet: Alphabet, settings: DecoderSettings, hot_words: Dict[str, float]) -> None:
        try:
            from ds_ctcdecoder import swigwrapper
        except ImportError:
            raise UserError(
                "--decoder ds_ctcdecoder needs the ds-ctcdecoder package, which has no wheel after Python 3.9. "
                "Leave the flag out: the built-in decoder runs the same search."
            ) from None
        self._native, self._alphabet, self._settings = swigwrapper, alphabet, settings
        self._hot_words = {word.encode("utf-8"): float(boost) for word, boost in hot_words.items()}
        self._labels = swigwrapper.UTF8Alphabet() if alphabet.bytes_mode else swigwrapper.Alphabet()
        serialized = alphabet.serialize()
        self._labels.Deserialize(serialized, len(serialized))
        self._scorer = None
        if settings.scorer_path:
            self._scorer = swigwrapper.Scorer()
            status = self._scorer.init(os.fsencode(settings.scorer_path), self._labels)
            if status:
                raise UserError(f"ds_ctcdecoder refuses {settings.scorer_path} with error {status:#x}.")

    def decode_batch(
        self, probabilities: Sequence[np.ndarray], alpha: float, beta: float, threads: int, width: int = 0
    ) -> List[str]:
        if not len(probabilities):
            return []
        if self._scorer:
            self._scorer.reset_params(alpha, beta)
        classes = self._alphabet.size + 1
        lengths = np.array([len(clip) for clip in probabilities], dtype=np.int32)
        padded = np.zeros((len(lengths), max(1, lengths.max()), classes))
        for row, clip in zip(padded, probabilities):
            row[: len(clip)] = prepare_frames(clip, classes, self._settings)
        # The cutoffs are already applied, because its own can crash the process.
        results = self._native.ctc_beam_search_decoder_batch(
            padded, lengths, self._labels, width or self._settings.beam_width, threads, 1.0, classes,
            self._scorer, self._hot_words, 1,
        )  # fmt: skip
        return [self._alphabet.decode(best[0].tokens) for best in results]
