"""Which of a file's tiers are transcripts, by their names and their content, and what can be cut out of those."""

import itertools
from typing import Callable, List, NamedTuple, Sequence

from deepspeech_training.importers import tier_content as content
from deepspeech_training.importers.subtitles import MAX_OVERLAP_SECONDS, Cue, find_overlaps
from deepspeech_training.importers.tiers import (
    MAX_SECONDS,
    Annotation,
    Role,
    Tier,
    is_named,
    may_be_transcript,
    named_speaker,
    role_by_name,
    speaker_in_name,
)
from deepspeech_training.io.progress import some_of

_MOSTLY = 0.7
_STRAY_SHARE, _STRAY_ANNOTATIONS = 0.15, 3  # A stray tier has so little of the fullest one's text, in so few pieces.
_LISTED = 20


class TierSpeech(NamedTuple):
    """An annotation of a chosen tier, and why it cannot be used, if it cannot."""

    tier: Tier
    annotation: Annotation
    fault: str


class TierChoice(NamedTuple):
    """What the tiers of one file are taken for."""

    chosen: List[Tier]
    other_voices: List[Tier]  # They spoil what they talk over.
    doubts: List[str]


class UnclearTiers(Exception):
    """The tiers that hold the transcript cannot be told. The message lists them and says what to do."""


def choose_tiers(tiers: Sequence[Tier], patterns: Sequence[str]) -> TierChoice:
    """The tiers that the patterns name or, with none, those that can only be transcripts."""
    filled = [tier for tier in tiers if tier.annotations or tier.untimed]
    if not filled:
        raise UnclearTiers("it has no tier of intervals with text")
    if patterns:
        chosen, doubts = [tier for tier in filled if is_named(tier, patterns)], []
        problem = _conflict(chosen, is_guess=False) if chosen else "--tier names none of its tiers"
    else:
        likely = _likely_transcripts(filled)
        chosen = [tier for tier in likely if not _is_stray(tier, likely)]
        doubts = [f"{tier.name!r} has so little text that it is left out" for tier in likely if tier not in chosen]
        doubts += [f"{tier.name!r} is taken, though it only repeats a few texts" for tier in chosen if _is_labels(tier)]
        repetitive = [tier for tier in filled if tier not in likely and _may_be_speech(tier) and _is_labels(tier)]
        doubts += [f"{tier.name!r} is left out, since it only repeats a few texts" for tier in repetitive]
        problem = _conflict(chosen, is_guess=True) or _fuller_tier(chosen, filled)
    if problem:
        listed = some_of(map(_describe, filled), _LISTED)
        raise UnclearTiers(f"{problem}. Give --tier NAME for each speaker's transcript, out of: {listed}")
    rest = [tier for tier in tiers if tier not in chosen]
    voices = [tier for tier in rest if _is_another_voice(tier, chosen)]
    doubts += [
        f"{tier.name!r} overlaps the transcript, and is not taken for another speaker"
        for tier in rest
        if tier not in voices and _may_be_another_voice(tier, chosen) and _overlap(tier, chosen) > MAX_OVERLAP_SECONDS
    ]
    return TierChoice(chosen, voices, doubts)


def speech_in(choice: TierChoice, is_heard_with: Callable[[Tier, Tier], bool] = lambda *_: True) -> List[TierSpeech]:
    """The chosen tiers' annotations in order of time. `is_heard_with` says if one tier's audio has another's voice."""
    speech = []
    for tier in choice.chosen:
        others = [
            each for each in choice.chosen + choice.other_voices if each is not tier and is_heard_with(tier, each)
        ]
        phrases = content.joined_words(tier) if _is_word_by_word(tier) else tier.annotations
        heard = [(tier, each) for each in phrases]
        heard += [(other, each) for other in others for each in _turns(other, tier)]
        overlaps = find_overlaps(Cue(index, *each) for index, (_, each) in enumerate(heard) if _has_length(each))
        for index, annotation in enumerate(phrases):
            fault = "" if _has_length(annotation) else f"it runs from {annotation.start:g} to {annotation.end:g} s"
            if index in overlaps:
                fault = f"it overlaps speech in tier {heard[overlaps[index]][0].name!r}"
            speech.append(TierSpeech(tier, annotation, fault))
    return sorted(speech, key=lambda each: each.annotation.start)


def _turns(tier: Tier, listener: Tier) -> List[Annotation]:
    """Another participant's turn is speech even before anybody has transcribed it."""
    turns = content.joined_words(tier) if _is_word_by_word(tier) else tier.annotations
    return [*turns, *tier.untranscribed] if _are_named_apart(tier, listener) else turns


def _has_length(annotation: Annotation) -> bool:
    return 0 <= annotation.start < annotation.end < MAX_SECONDS


def _describe(tier: Tier) -> str:
    under = f", under {tier.parent!r}" if tier.parent else ""
    example = f", such as {tier.annotations[0].text[:30]!r}" if tier.annotations else ""
    return f"{tier.name!r} ({len(tier.annotations) + tier.untimed}{under}{example})"


def _is_word_by_word(tier: Tier) -> bool:
    return content.holds_words(tier) or (role_by_name(tier) is Role.WORDS and content.has_single_words(tier))


def _is_labels(tier: Tier) -> bool:
    return content.holds_labels(tier) and not _is_word_by_word(tier)


def _may_be_speech(tier: Tier) -> bool:
    is_named_so = may_be_transcript(tier) or (role_by_name(tier) is Role.WORDS and not tier.parent)
    return is_named_so and not (content.holds_no_words(tier) or content.holds_phones(tier))


def _likely_transcripts(tiers: Sequence[Tier]) -> List[Tier]:
    """Single words give way to sentences that have those words, and repeated labels to anything else."""
    likely = list(filter(_may_be_speech, tiers))
    likely = [tier for tier in likely if named_speaker(tier) or not _is_labels(tier)] or likely
    sentences = [tier for tier in likely if not _is_word_by_word(tier)]
    all_sentences = Tier("", [each for tier in sentences for each in tier.annotations])

    def is_repeated(words: Tier) -> bool:
        return any(content.has_the_words_of(tier, words) for tier in (*sentences, all_sentences))

    return [tier for tier in likely if tier in sentences or not is_repeated(tier)]


def _is_stray(tier: Tier, likely: Sequence[Tier]) -> bool:
    """It may be a remark, or somebody who hardly speaks."""
    if role_by_name(tier) is not Role.UNKNOWN or named_speaker(tier) or len(tier.annotations) > _STRAY_ANNOTATIONS:
        return False
    return content.letter_count(tier) < _STRAY_SHARE * max(map(content.letter_count, likely))


def _fuller_tier(chosen: Sequence[Tier], tiers: Sequence[Tier]) -> str:
    """A guess must not be far the smaller part of the file. A transcript by name may lag behind its translation."""
    is_brief = sum(len(tier.annotations) for tier in chosen) <= _STRAY_ANNOTATIONS
    if any(role_by_name(tier) is not Role.UNKNOWN for tier in chosen):
        tiers = [tier for tier in tiers if is_brief and role_by_name(tier) is not Role.TRANSLATION]
    text, seconds = sum(map(content.letter_count, chosen)), content.seconds(content.covered(chosen))
    for tier in (tier for tier in tiers if not (content.holds_no_words(tier) or (_is_labels(tier) and not is_brief))):
        if content.letter_count(tier) > 2 * text and content.seconds(content.covered([tier])) > 2 * seconds:
            return f"{chosen[0].name!r} has far less than {tier.name!r}, which is not named as a transcript"
    return ""


def _are_named_apart(one: Tier, other: Tier) -> bool:
    return len({named_speaker(one).casefold(), named_speaker(other).casefold()} - {""}) == 2


def _are_the_same_speech(one: Tier, other: Tier) -> bool:
    if _are_named_apart(one, other):
        return False
    pairs = ((one, other), (other, one))
    return content.have_the_same_times(one, other) or any(
        _is_word_by_word(words) and not _is_word_by_word(tier) and content.has_the_words_of(tier, words)
        for tier, words in pairs
    )


def _conflict(chosen: Sequence[Tier], is_guess: bool) -> str:
    """Why these tiers cannot each be one speaker's transcript, if they cannot."""
    if not chosen:
        return "no tier is clearly a transcript"
    for one, other in itertools.combinations(chosen, 2):
        names = f"{one.name!r} and {other.name!r}"
        if _are_the_same_speech(one, other):
            return f"{names} describe the same speech"
        are_alike = not (named_speaker(one) or named_speaker(other)) and role_by_name(one) is role_by_name(other)
        if is_guess and not (are_alike or _are_named_apart(one, other)):
            return f"{names} may not both be transcripts"
    if is_guess and len(chosen) > 1 and not all(map(named_speaker, chosen)):
        speech = speech_in(TierChoice(list(chosen), [], []))
        if sum(bool(each.fault) for each in speech) > _MOSTLY * len(speech):
            return "its tiers overlap too much to be one speaker's each"
    return ""


def _overlap(tier: Tier, chosen: Sequence[Tier]) -> float:
    return content.shared_seconds(content.covered([tier]), content.covered(chosen))


def _may_be_another_voice(tier: Tier, chosen: Sequence[Tier]) -> bool:
    speaker = (named_speaker(tier) or speaker_in_name(tier)).casefold()
    return _may_be_speech(tier) and not any(
        tier.name == each.parent
        or speaker == (named_speaker(each) or speaker_in_name(each)).casefold()
        or _are_the_same_speech(tier, each)
        for each in chosen
    )


def _is_another_voice(tier: Tier, chosen: Sequence[Tier]) -> bool:
    """Another participant's tier is. Failing that, one is that takes turns with the chosen, or is named as they are."""
    if all(_are_named_apart(tier, each) for each in chosen):
        return _may_be_speech(tier) or role_by_name(tier) is Role.TRANSLATION
    if not (tier.annotations and _may_be_another_voice(tier, chosen)):
        return False
    overlap = _overlap(tier, chosen)
    its_share, their_share = (overlap / (content.seconds(content.covered(each)) or 1) for each in ([tier], chosen))
    if _is_labels(tier):  # It may be somebody's mm and yes, but not if it runs all along.
        return their_share < _MOSTLY
    are_all_people = all(named_speaker(each) or speaker_in_name(each) for each in chosen)
    return its_share < _MOSTLY or (are_all_people and their_share < _MOSTLY)
