"""Two plain sentences from a test's figures: what the model is good for, and what would help most.

The thresholds are rules of thumb. docs/recognition.md gives the main ones.
"""

from typing import Collection, Optional, Sequence, Tuple

from deepspeech_training.evaluation.analysis import FEWEST_TO_RESAMPLE
from deepspeech_training.evaluation.results import ErrorCounts, SetResult
from deepspeech_training.voices import NO, NOT_IN_FINE_TUNING, YES

# A use needs either rate to be this low, since the WER means little in a language without spaces.
_USES = (
    (0.10, 0.03, "good for transcripts that need only light checking"),
    (0.30, 0.10, "good for drafts that a person corrects"),
    (0.50, 0.25, "good for rough drafts that need much correction"),
)
_NO_USE = "not yet good for transcription"
_LARGE_SHARE = 0.2  # of the clips
_LITTLE_SPEECH = 1800  # seconds
_FEW_VOICES = 10
_CLEARLY_WORSE = 1.5  # times the CER
_UNKNOWN_WORDS_SHARE = 1 / 3  # of the word errors


def _use(errors: ErrorCounts) -> str:
    return next((use for wer, cer, use in _USES if errors.wer <= wer or errors.cer <= cer), _NO_USE)


def _length(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 3600 else f"{seconds / 3600:.1f} hours"


class _Facts:
    """The sets of one test, pooled."""

    def __init__(self, results: Sequence[SetResult]) -> None:
        self.clips = [clip for result in results for clip in result.clips]
        self.errors = sum((clip.errors for clip in self.clips), ErrorCounts())
        self.training, self.condition = results[0].training, results[0].condition
        self.trained_voices = self._errors_of([YES])
        self.new_voices = self._errors_of([NO, NOT_IN_FINE_TUNING])
        self.unknown_words = [result.unknown_words for result in results if result.unknown_words]
        many = _LARGE_SHARE * len(self.clips)
        self.was_trained_on = sum(result.overlap.in_training for result in results) >= many
        self.is_model_labelled = sum(result.model_labelled for result in results) >= many
        self.has_known_sentences = sum(result.overlap.known_sentences for result in results) >= many

    def _errors_of(self, answers: Collection[str]) -> Optional[ErrorCounts]:
        errors = [clip.errors for clip in self.clips if clip.trained_on in answers]
        return sum(errors, ErrorCounts()) if errors else None


def _good_for(facts: _Facts) -> str:
    trained, new = facts.trained_voices, facts.new_voices
    verb = "fine-tuned" if facts.training.is_fine_tuned and not facts.training.voice_count else "trained"
    own = f"the {'voice' if facts.training.voice_count == 1 else 'voices'} that it was {verb} on"
    if trained and new and _use(trained) == _use(new):
        claim = f"{_use(new)}, with new voices as with {own}"
    elif trained and new:
        claim = f"{_use(trained)} with {own}, and {_use(new)} with new voices"
    elif new:
        claim = f"{_use(new)}, with voices that it was not {verb} on"
    elif trained:
        claim = f"{_use(trained)}, with {own}; how it does with new voices is not known"
    else:
        claim = f"{_use(facts.errors)}, with recordings like these; whether their voices are new to it is not known"
    limits = [
        *["under simulated conditions"] * bool(facts.condition),
        *["on sentences of which many were in its training"] * facts.has_known_sentences,
        *["on very few clips"] * (len(facts.clips) < FEWEST_TO_RESAMPLE),
    ]
    return f"As tested {' and '.join(limits)}, this model is {claim}." if limits else f"This model is {claim}."


def _would_help(facts: _Facts) -> str:
    training, trained, new = facts.training, facts.trained_voices, facts.new_voices
    use = _use(new or facts.errors)
    is_good = use == _USES[0][2]
    amount = f"it was {'fine-tuned' if training.is_fine_tuned else 'trained'} on {_length(training.seconds)}"
    if not is_good and 0 < training.seconds < _LITTLE_SPEECH:
        return f"more transcribed speech, since {amount} only"
    if not facts.unknown_words and not is_good and use != _NO_USE:
        return "a scorer, which knows the language's words from written text"
    if facts.condition and not is_good:
        return "transcribed speech that was recorded in such conditions"
    is_new_worse = trained and new and new.cer > _CLEARLY_WORSE * trained.cer and not is_good
    copes_with_new_voices = new and (is_good or (trained and not is_new_worse))
    if 0 < training.voice_count < _FEW_VOICES and not copes_with_new_voices:
        count = training.voice_count
        return f"recordings of more speakers, since it has learnt from only {count if count > 1 else 'one'}"
    if is_new_worse:
        return "recordings of more speakers, since it does clearly worse with new voices"
    if is_good:
        return f"a test {'' if new else 'with new voices, '}in the rooms and on the devices where it will be used"
    unknown_errors = sum(words.unknown_errors for words in facts.unknown_words if words.unit == "word")
    share = unknown_errors / max(facts.errors.word_distance, 1)
    if use != _NO_USE and share >= _UNKNOWN_WORDS_SHARE:
        return f"more written text for the scorer, since words that it lacks make {share:.0%} of the word errors"
    return f"more transcribed speech, since {amount}" if training.seconds else "more transcribed speech of this kind"


def verdict(results: Sequence[SetResult]) -> Tuple[str, str]:
    facts = _Facts(results)
    if facts.was_trained_on:
        return (
            "This test cannot say what the model is good for, since it was trained on recordings of the test.",
            "What would help most is a test set of recordings that are kept out of training.",
        )
    if facts.is_model_labelled:
        return (
            "This test cannot say what the model is good for, since another model wrote transcripts of the test.",
            "What would help most is a test set whose transcripts a person has checked.",
        )
    return _good_for(facts), f"What would help most is {_would_help(facts)}."
