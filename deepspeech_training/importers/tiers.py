"""The tiers of an annotation file, and what their names say: what each holds, and who speaks in it."""

import re
import unicodedata
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import List, NamedTuple, Pattern, Sequence

MAX_FILE_BYTES = 64 << 20
MAX_TIERS = 1000
MAX_SECONDS = 1e7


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
_WORDS = _names("words?|tokens?", "wd|ORT(?:-MAU)?")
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
    untranscribed: Sequence[Annotation] = ()  # ELAN's empty annotations; in Praat those are the pauses


class Role(Enum):
    """What a tier's name or type says that it holds."""

    TRANSLATION = auto()
    COMMENTARY = auto()
    WORDS = auto()
    TRANSCRIPT = auto()
    UNKNOWN = auto()


def role_by_name(tier: Tier) -> Role:
    name = tier.name.partition("@")[0]
    for role, names in (Role.TRANSLATION, _TRANSLATION), (Role.COMMENTARY, _COMMENTARY), (Role.WORDS, _WORDS):
        if names.search(name) or names.search(tier.type):
            return role
    return Role.TRANSCRIPT if _TRANSCRIPT.search(name) or _TRANSCRIPT_TYPE.search(tier.type) else Role.UNKNOWN


def is_named(tier: Tier, patterns: Sequence[str]) -> bool:
    name = _folded(tier.name)
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in map(_folded, patterns))


def is_named_as_transcript(tier: Tier) -> bool:
    return role_by_name(tier) is Role.TRANSCRIPT


def may_be_transcript(tier: Tier) -> bool:
    """By name and place alone. A tier that hangs from another may be a translation, unless it says otherwise."""
    return is_named_as_transcript(tier) or (role_by_name(tier) is Role.UNKNOWN and not tier.parent)


def named_speaker(tier: Tier) -> str:
    """Its participant, or what follows the @ in its name, as in tx@ANN."""
    return tier.participant or tier.name.partition("@")[2].strip()


def speaker_in_name(tier: Tier) -> str:
    """What is left of a name such as "Ann - words". Nothing is left of "transcription"."""
    name = _WORDS.sub("", _TRANSCRIPT.sub("", tier.name)).strip(" -_.:()")
    return "" if name == "default" else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
