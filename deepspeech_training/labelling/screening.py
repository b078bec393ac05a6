"""Which labels are fit to train on. No test knows a language: each is absolute, or compares a clip with the others."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus.label_census import from_other_scripts
from deepspeech_training.labelling.cutting import Clip
from deepspeech_training.labelling.settings import LabelSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.teachers.labeller import Hypothesis, Labeller
from deepspeech_training.text.cleaner import Cleaner
from deepspeech_training.text.corpus_rules import Rejected, letters_only
from deepspeech_training.text.number_words import roman_number

NO_SPEECH = "no speech"
LOOP = "loop"
OTHER_LANGUAGE = "another language"
LOW_CONFIDENCE = "low confidence"
ODD_PACE = "odd pace"
STOCK_PHRASE = "stock phrase"
REJECTED = "rejected transcript"
OTHER_SCRIPT = "another script"

SHORTEST_SECONDS = 0.5
_MOST_NO_SPEECH = 0.6
_FEWEST_TO_COMPARE = 10  # clips
# Speech has about 12 bytes of UTF-8 a second in any script, or more, where a second of Chinese has 4 characters.
_LEAST_BYTES_A_SECOND = 2
_MOST_CHARACTERS_A_SECOND = 35
_RATE_FACTOR = 2.5
_SECONDS_FOR_A_RATE = 4  # The margins of a shorter clip can halve its speaking rate.
_RUN = 6  # characters
_LEAST_NEW_RUNS = 0.4  # A sentence that is said twice has 0.5.
_SHORTEST_LOOP = 24
_FEWEST_STOCK_PHRASES = 3

Fault = Tuple[str, str]  # a kind, and the particulars


@dataclass
class Label:
    """A clip, what was heard in it, and the verdict."""

    clip: Clip
    hypothesis: Hypothesis
    transcript: str = ""
    fault: Optional[Fault] = None

    def __post_init__(self) -> None:
        self.words = " ".join(letters_only(self.hypothesis.text).split())  # whatever the user's cleaning makes of them

    @property
    def speaking_rate(self) -> float:
        return len(self.words) / self.clip.span.seconds


class Screening:
    """The tests, for the labels of one run. A label gets the fault of the first one that it fails."""

    def __init__(self, labels: Sequence[Label], settings: LabelSettings, labeller: Labeller) -> None:
        self._labels, self._settings, self._labeller = labels, settings, labeller
        texts = (label.hypothesis.text for label in labels)
        self._text = settings.text.for_corpus(settings.target, texts, labeller.alphabet).for_model(labeller.alphabet)
        self._cleaner = Cleaner(self._text)
        self.min_confidence = 0.0
        self.plain_letters: Dict[str, str] = {}  # what has replaced each accented letter that the alphabet lacks

    def run(self) -> None:
        self._test(_as_speech)
        self._test_language()
        self._test_confidence()
        self._test_speaking_rate()
        self._test_stock_phrases()
        self._test(self._clean)
        if not (self._text.alphabet or self._text.validator):
            self._test_scripts()
        self._keep_the_surest()
        # What a model writes decides nothing for the corpus.
        asked = self._settings.text
        self._cleaner.finish(self._settings.target if asked.letters is not None or asked.alphabet else "")

    @property
    def passed(self) -> List[Label]:
        return [label for label in self._labels if not label.fault]

    def _test(self, test: Callable[[Label], Optional[Fault]]) -> None:
        for label in self.passed:
            label.fault = test(label)

    def _usual(self, measure: Callable[[Label], float], percentile: float = 50) -> Optional[float]:
        passed = self.passed
        return (
            float(np.percentile(list(map(measure, passed)), percentile)) if len(passed) >= _FEWEST_TO_COMPARE else None
        )

    def _test_language(self) -> None:
        """Whisper translates a foreign voice into the language that it is given, and puts words to music."""
        # It takes many small languages for their neighbours, so the clips are compared with one another.
        least = self._settings.min_language * (self._usual(lambda label: label.hypothesis.right_language, 75) or 1)
        for label in self.passed:
            if label.hypothesis.right_language < least:
                label.fault = (
                    OTHER_LANGUAGE,
                    f"if it is speech, it is most like {label.hypothesis.likeliest_language!r}",
                )

    def _test_confidence(self) -> None:
        least = self._settings.min_confidence
        least = self._labeller.min_confidence if least is None else least
        if least is None:  # The upper quartile is still speech where most of a recording is music.
            least = (self._usual(lambda label: label.hypothesis.confidence, 75) or 0) / 3
        self.min_confidence = least
        for label in self.passed:
            if label.hypothesis.confidence < least:
                label.fault = LOW_CONFIDENCE, f"{label.hypothesis.confidence:.3f} is below {least:.3f}"

    def _test_speaking_rate(self) -> None:
        """Too few characters mean that speech was left out, or that most of the clip is none."""
        usual = self._usual(lambda label: label.speaking_rate)
        if usual is None:
            return
        for label in self.passed:
            is_slow = label.speaking_rate < usual / _RATE_FACTOR and label.clip.span.seconds >= _SECONDS_FOR_A_RATE
            if is_slow or label.speaking_rate > usual * _RATE_FACTOR:
                label.fault = ODD_PACE, f"{label.speaking_rate:.1f} characters a second, where {usual:.1f} is usual"

    def _test_stock_phrases(self) -> None:
        """A model has a few phrases for all that is no speech. A prompt that many read passes the other tests."""
        uses = Counter(label.words for label in self._labels)
        kinds = (NO_SPEECH, OTHER_LANGUAGE, ODD_PACE)
        exposed = Counter(label.words for label in self._labels if label.fault and label.fault[0] in kinds)
        for label in self.passed:
            count, failed = uses[label.words], exposed[label.words]
            if count >= _FEWEST_STOCK_PHRASES and 3 * failed >= count:
                label.fault = STOCK_PHRASE, f"{count} clips have this text, and {failed} of them fail other tests"

    def _clean(self, label: Label) -> Optional[Fault]:
        text = label.hypothesis.text
        # Whisper writes these for centuries, and now and then for the digits that it is denied.
        roman = not text.isupper() and roman_number(self._cleaner.spoken(text))
        if roman:
            return REJECTED, f"it has the number {roman!r}, and how that was spoken is unknown"
        if self._text.alphabet:
            text = self._without_unknown_accents(text, self._text.alphabet)
        try:
            label.transcript = self._cleaner.clean(text)
        except Rejected as reason:
            return REJECTED, str(reason)
        return None

    def _without_unknown_accents(self, text: str, alphabet: Alphabet) -> str:
        """A teacher writes ё or café, whether or not the user's spelling does."""
        text = alphabet.normalize(text)
        for letter in set(alphabet.unknown_characters(text)):
            parts = unicodedata.normalize("NFD", letter)
            base, marks = parts[0], parts[1:]
            if marks and all(map(unicodedata.combining, marks)) and not alphabet.unknown_characters(base):
                self.plain_letters[letter] = base
                text = text.replace(letter, base)
        return text

    def _test_scripts(self) -> None:
        strangers = from_other_scripts(Counter(character for label in self.passed for character in label.transcript))
        for label in self.passed:
            stranger = next((character for character in label.transcript if character in strangers), None)
            if stranger:
                label.fault = OTHER_SCRIPT, f"{stranger!r} is {strangers[stranger]}"

    def _keep_the_surest(self) -> None:
        ranked = sorted(self.passed, key=lambda label: -label.hypothesis.confidence)
        for label in ranked[math.ceil(round(self._settings.keep_fraction * len(ranked), 6)) :]:
            label.fault = LOW_CONFIDENCE, f"{label.hypothesis.confidence:.3f} is outside --keep_fraction"


def _as_speech(label: Label) -> Optional[Fault]:
    hypothesis, words, seconds = label.hypothesis, label.words, label.clip.span.seconds
    if hypothesis.no_speech > _MOST_NO_SPEECH:
        return NO_SPEECH, "the teacher takes it for another sound"
    if not any(map(str.isalnum, hypothesis.text)):
        return NO_SPEECH, "no word was heard"
    if hypothesis.is_unfinished or _is_repetitive(words):
        return LOOP, "the text repeats itself, or does not end"
    if len(words.encode()) < _LEAST_BYTES_A_SECOND * seconds or label.speaking_rate > _MOST_CHARACTERS_A_SECOND:
        return ODD_PACE, f"{label.speaking_rate:.1f} characters a second"
    return None


def _is_repetitive(words: str) -> bool:
    runs = [words[start : start + _RUN] for start in range(len(words) - _RUN + 1)]
    return len(words) >= _SHORTEST_LOOP and len(set(runs)) < _LEAST_NEW_RUNS * len(runs)
