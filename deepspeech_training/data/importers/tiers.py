"""The tiers of an annotation file: which of them are transcripts, who speaks in each, and what can be cut out."""

import itertools
import re
import unicodedata
from fnmatch import fnmatchcase
from typing import List, NamedTuple, Optional, Pattern, Sequence

from deepspeech_training.data.importers.subtitles import Cue, find_overlaps

MAX_FILE_BYTES = 64 << 20
MAX_TIERS = 1000
MAX_SECONDS = 1e7

# Words that follow each other this closely are one phrase, up to this length.
_PAUSE_SECONDS = 0.3
_PHRASE_SECONDS = 15.0
_MOSTLY = 0.7
_LISTED = 20


def _names(words: str, markers: str) -> Pattern[str]:
    """Whole words of a tier's name. Toolbox's markers count only in lower case, since capitals are initials."""
    return re.compile(rf"(?<![^\W\d_])(?:(?i:{words})|{markers})(?![^\W\d_])")


_TRANSLATION = _names(
    r"(?:free)?(?:translat|tradu[ckzç]|übersetz|перевод)[^\W_]*|transl|free|gloss(?:es)?", "ft.?|gls?|g[en]"
)
_COMMENTARY = _names(
    r"notes?|comments?|references?|segnum|titles?|morph(?:s|emes?)?|phon(?:e|eme|etic)?s?|syllables?|tones?|"
    "gestures?|gaze|events?|noises?|silences|scores?",
    "ref|id|nt|mb|ps|pos|ipa|ph",
)
_WORDS = _names("words?|tokens?", "wd")
_TRANSCRIPT = _names(r"tran?scri[^\W_]*|orth(?:o|ograph[^\W_]*)?|utterances?|sentences?|phrases?|text|speech", "tx|txt")
# A type may be shared with tiers of other kinds, so a word such as "text" proves nothing there.
_TRANSCRIPT_TYPE = _names(r"tran?scri[^\W_]*|orth[^\W_]*", "tx")


class Annotation(NamedTuple):
    """Text with its times, in seconds."""

    start: float
    end: float
    text: str


class Tier(NamedTuple):
    """One layer of a file's annotations. Only ELAN gives a tier a participant, a type or a parent."""

    name: str
    annotations: List[Annotation]  # those that have text
    participant: str = ""
    type: str = ""
    parent: str = ""
    untimed: int = 0  # annotations with text that cannot be placed in time


class Speech(NamedTuple):
    """An annotation of a chosen tier, and why it cannot be used, if it cannot."""

    tier: Tier
    annotation: Annotation
    fault: str


class UnclearTiers(Exception):
    """The tiers that hold the transcript cannot be told. The message lists them and says what to do."""


def choose_tiers(tiers: Sequence[Tier], patterns: Sequence[str]) -> List[Tier]:
    """The tiers that the patterns name or, with none, those that can only be transcripts."""
    filled = [tier for tier in tiers if tier.annotations or tier.untimed]
    if not filled:
        raise UnclearTiers("it has no tier of intervals with text")
    chosen = [tier for tier in filled if is_named(tier, patterns)] if patterns else _likely_transcripts(filled)
    if chosen:
        problem = _conflict(chosen, is_guess=not patterns)
    else:
        problem = "--tier names none of its tiers" if patterns else "no tier is clearly a transcript"
    if problem:
        listed = ", ".join(map(_describe, filled[:_LISTED])) + ", and more" * (len(filled) > _LISTED)
        raise UnclearTiers(f"{problem}. Give --tier NAME for each speaker's transcript, out of: {listed}")
    return chosen


def is_named(tier: Tier, patterns: Sequence[str]) -> bool:
    name = _folded(tier.name)
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in map(_folded, patterns))


def is_translation(tier: Tier) -> bool:
    return _role(tier) is _TRANSLATION


def is_named_as_transcript(tier: Tier) -> bool:
    return _role(tier) is _TRANSCRIPT


def may_be_transcript(tier: Tier) -> bool:
    """By name and place alone. A tier that hangs from another may be a translation, unless it says otherwise."""
    return is_named_as_transcript(tier) or not (_role(tier) or tier.parent)


def named_speaker(tier: Tier) -> str:
    """Its participant, or what follows the @ in its name, as in tx@ANN."""
    return tier.participant or tier.name.partition("@")[2].strip()


def speaker_in_name(tier: Tier) -> str:
    """What is left of a name such as "Ann - words". Nothing is left of "transcription"."""
    name = _WORDS.sub("", _TRANSCRIPT.sub("", tier.name)).strip(" -_.:()")
    return "" if name == "default" else name


def speech_in(chosen: Sequence[Tier], tiers: Sequence[Tier]) -> List[Speech]:
    """The chosen tiers' annotations in order of time. A speaker who was not chosen still spoils what they talk over."""
    speakers = {"", *map(named_speaker, chosen)}
    others = [tier for tier in _likely_transcripts(tiers) if named_speaker(tier) not in speakers and len(speakers) > 1]
    spoken = [(tier, annotation) for tier in chosen for annotation in _phrases(tier)]
    heard = spoken + [(tier, annotation) for tier in others for annotation in tier.annotations]
    timed = [Cue(index, *annotation) for index, (_, annotation) in enumerate(heard) if _has_length(annotation)]
    overlaps = find_overlaps(timed)
    speech = []
    for index, (tier, annotation) in enumerate(spoken):
        fault = "" if _has_length(annotation) else f"it runs from {annotation.start:g} to {annotation.end:g} s"
        if index in overlaps:
            fault = f"it overlaps speech in tier {heard[overlaps[index]][0].name!r}"
        speech.append(Speech(tier, annotation, fault))
    return sorted(speech, key=lambda each: each.annotation.start)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _has_length(annotation: Annotation) -> bool:
    return 0 <= annotation.start < annotation.end < MAX_SECONDS


def _describe(tier: Tier) -> str:
    under = f", under {tier.parent!r}" if tier.parent else ""
    example = f", such as {tier.annotations[0].text[:30]!r}" if tier.annotations else ""
    return f"{tier.name!r} ({len(tier.annotations) + tier.untimed}{under}{example})"


def _role(tier: Tier) -> Optional[Pattern[str]]:
    name = tier.name.partition("@")[0]
    for role in _TRANSLATION, _COMMENTARY, _WORDS:
        if role.search(name) or role.search(tier.type):
            return role
    return _TRANSCRIPT if _TRANSCRIPT.search(name) or _TRANSCRIPT_TYPE.search(tier.type) else None


def _likely_transcripts(tiers: Sequence[Tier]) -> List[Tier]:
    """Words are the last resort."""
    filled = [tier for tier in tiers if tier.annotations or tier.untimed]
    whole = [tier for tier in filled if may_be_transcript(tier)]
    return whole or [tier for tier in filled if _role(tier) is _WORDS and not tier.parent]


def _conflict(chosen: Sequence[Tier], is_guess: bool) -> str:
    """Why these tiers cannot each be one speaker's transcript, if they cannot."""
    # Times are compared to a tenth of a second.
    spans = [{(round(each.start, 1), round(each.end, 1)) for each in tier.annotations} for tier in chosen]
    for (one, its_spans), (other, other_spans) in itertools.combinations(zip(chosen, spans), 2):
        names = f"{one.name!r} and {other.name!r}"
        speakers = {named_speaker(one), named_speaker(other)}
        if len(speakers - {""}) == 2:
            continue
        shared = len(its_spans & other_spans)
        if 2 * shared > min(len(its_spans), len(other_spans)) and (shared > 1 or its_spans == other_spans):
            return f"{names} describe the same speech"
        if is_guess and (speakers != {""} or _role(one) is not _role(other)):
            return f"{names} may not both be transcripts"
    if is_guess and not all(map(named_speaker, chosen)):
        speech = speech_in(chosen, [])
        if len(chosen) > 1 and sum(bool(each.fault) for each in speech) > _MOSTLY * len(speech):
            return "its tiers overlap too much to be one speaker's each"
    return ""


def _phrases(tier: Tier) -> List[Annotation]:
    """A tier of single words, as an aligner writes, would give clips too short to learn from."""
    if _role(tier) is not _WORDS or any(len(each.text.split()) > 1 for each in tier.annotations):
        return tier.annotations
    runs: List[List[Annotation]] = []
    for word in sorted(tier.annotations):
        if runs and word.start - runs[-1][-1].end < _PAUSE_SECONDS and word.end - runs[-1][0].start <= _PHRASE_SECONDS:
            runs[-1].append(word)
        else:
            runs.append([word])
    return [Annotation(run[0].start, run[-1].end, " ".join(word.text for word in run)) for run in runs]
