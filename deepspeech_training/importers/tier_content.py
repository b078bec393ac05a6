"""What a tier holds, going by its annotations, since its name may be anything."""

import re
from bisect import bisect_left, bisect_right
from statistics import median
from typing import Iterable, List, Sequence, Tuple

from deepspeech_training.importers.tiers import Annotation, Tier
from deepspeech_training.text.markup import UNKNOWN_SPEECH, pause_labels

Span = Tuple[float, float]

# Words that follow each other this closely are one phrase, up to this length.
_PAUSE_SECONDS = 0.3
_PHRASE_SECONDS = 15.0
_LONGEST_WORD_SECONDS, _LONGEST_PHONE_SECONDS = 1.0, 0.13  # for a tier's median
_LONGEST_PHONE = 3  # characters
_NEARLY_ALL = 0.8
_USES_OF_A_LABEL = 4
_NUMBERED_OR_BRACKETED = re.compile(r"\S*\d\S*|[(\[<{][^)\]>}]*[)\]>}]")


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def letter_count(tier: Tier) -> int:
    return sum(len(letters(each.text)) for each in tier.annotations)


def has_single_words(tier: Tier) -> bool:
    return sum(len(each.text.split()) == 1 for each in tier.annotations) >= _NEARLY_ALL * len(tier.annotations)


def holds_words(tier: Tier) -> bool:
    """Running speech a word at a time, as an aligner writes it. A speaker's lone short answers are not that."""
    words = sorted(tier.annotations)
    joins = sum(word.start - earlier.end < _PAUSE_SECONDS for earlier, word in zip(words, words[1:]))
    is_running = 2 * joins >= len(words) > 2
    return is_running and has_single_words(tier) and _median_seconds(tier) <= _LONGEST_WORD_SECONDS


def holds_phones(tier: Tier) -> bool:
    is_brief = holds_words(tier) and _median_seconds(tier) <= _LONGEST_PHONE_SECONDS
    return is_brief and median(len(each.text) for each in tier.annotations) <= _LONGEST_PHONE


def holds_no_words(tier: Tier) -> bool:
    """Only numbers, serial names such as talk.001, or remarks in brackets."""
    texts = [each.text for each in tier.annotations]
    if not texts or not all(map(_NUMBERED_OR_BRACKETED.fullmatch, texts)):
        return False
    stems = {letters(text) for text in texts if text[0] not in "([<{"}  # They differ if the digits are tones.
    return stems <= {""} or (len(stems) == 1 and len(texts) > 1)


def holds_labels(tier: Tier) -> bool:
    """A few values over and over, such as the names of languages or of who has the turn."""
    return 0 < _USES_OF_A_LABEL * len({each.text for each in tier.annotations}) <= len(tier.annotations)


def _median_seconds(tier: Tier) -> float:
    return median(each.end - each.start for each in tier.annotations)


def has_the_words_of(tier: Tier, words: Tier) -> bool:
    """Whether most of the single `words` stand in the tier's text for their time."""
    texts = sorted((each.start, each.end, letters(each.text)) for each in tier.annotations)
    starts = [start for start, _, _ in texts]

    def stands(word: Annotation) -> bool:
        middle = (word.start + word.end) / 2
        place = bisect_right(starts, middle)
        return bool(place) and middle <= texts[place - 1][1] and letters(word.text) in texts[place - 1][2]

    return 2 * sum(map(stands, words.annotations)) > len(words.annotations)


def have_the_same_times(one: Tier, other: Tier) -> bool:
    """Most annotations of one start and end with the other's, to a tenth of a second."""
    spans, others = ({(round(a.start, 1), round(a.end, 1)) for a in tier.annotations} for tier in (one, other))
    shared = len(spans & others)
    return 2 * shared > min(len(spans), len(others)) and (shared > 1 or spans == others)


def covered(tiers: Iterable[Tier]) -> List[Span]:
    """The stretches of time that their annotations take, in order and apart."""
    spans: List[Span] = []
    for start, end, _ in sorted(each for tier in tiers for each in tier.annotations if each.start < each.end):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def seconds(spans: Sequence[Span]) -> float:
    return sum(end - start for start, end in spans)


def shared_seconds(spans: Sequence[Span], others: Sequence[Span]) -> float:
    """Of two results of `covered`."""
    starts, ends = [start for start, _ in others], [end for _, end in others]
    return sum(
        min(end, ends[index]) - max(start, starts[index])
        for start, end in spans
        for index in range(bisect_right(ends, start), bisect_left(starts, end))
    )


def without_pause_labels(tier: Tier) -> Tier:
    are_pauses = pause_labels(tier.annotations)
    return tier._replace(annotations=[each for each, is_pause in zip(tier.annotations, are_pauses) if not is_pause])


def _goes_on(run: Sequence[Annotation], word: Annotation) -> bool:
    """A word that is not known stands alone, so that it costs no others."""
    is_near = word.start - run[-1].end < _PAUSE_SECONDS and word.end - run[0].start <= _PHRASE_SECONDS
    return is_near and not UNKNOWN_SPEECH.search(f"{run[-1].text} {word.text}")


def joined_words(tier: Tier) -> List[Annotation]:
    """A clip for each word would be too short to learn from."""
    runs: List[List[Annotation]] = []
    for word in sorted(tier.annotations):
        if runs and _goes_on(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    return [Annotation(run[0].start, run[-1].end, " ".join(word.text for word in run)) for run in runs]
