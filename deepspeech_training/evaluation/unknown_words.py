"""The words of a test that lie outside the scorer's vocabulary, and how well they were recognised."""

from dataclasses import dataclass
from typing import Dict, Iterable

from deepspeech_training.evaluation.edits import align
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.scorer import Scorer
from deepspeech_training.scorers.coverage import advice_on_unknown_words, describe_share, vocabulary_test


@dataclass(frozen=True)
class UnknownWords:
    """The references' words outside a vocabulary and inside it. An error is a word substituted or deleted."""

    unit: str  # "word", or "character" for a scorer of characters
    unknown: int
    unknown_errors: int
    known: int
    known_errors: int
    advice: str  # empty unless the share is high

    @property
    def share(self) -> float:
        return self.unknown / max(self.unknown + self.known, 1)

    @property
    def error_rate(self) -> float:
        return self.unknown_errors / max(self.unknown, 1)

    @property
    def known_error_rate(self) -> float:
        return self.known_errors / max(self.known, 1)

    @property
    def summary(self) -> str:
        """The figures in one sentence, without the advice."""
        if not self.unknown:
            return f"Every {self.unit} is in the scorer's vocabulary."
        share = describe_share(self.unknown, self.unknown + self.known, self.unit)
        others = f", and {self.known_error_rate:.1%} of the others" if self.known else ""
        return f"{share}; {self.error_rate:.1%} of those are wrong{others}."


def count_unknown_words(
    references: Iterable[str], hypotheses: Iterable[str], scorer: Scorer, alphabet: Alphabet
) -> UnknownWords:
    """Give the decoder's own `scorer`, since the advice depends on whether it was decoded as open."""
    is_known = vocabulary_test(scorer, alphabet)
    totals: Dict[bool, int] = {False: 0, True: 0}
    errors: Dict[bool, int] = {False: 0, True: 0}
    for reference, hypothesis in zip(references, hypotheses):
        for pair in align(scorer.units(reference, alphabet), scorer.units(hypothesis, alphabet)):
            if pair.reference:
                known = is_known(pair.reference)
                totals[known] += 1
                errors[known] += pair.kind != "correct"
    share = totals[False] / max(sum(totals.values()), 1)
    advice = advice_on_unknown_words(share, scorer.is_open, scorer.open_vocabulary is not None)
    return UnknownWords(scorer.unit_name, totals[False], errors[False], totals[True], errors[True], advice)
