"""The edits that turn a reference into a hypothesis."""

from typing import Iterator, List, NamedTuple, Sequence, Tuple
from unicodedata import normalize

from rapidfuzz.distance import Levenshtein


def comparable(text: str) -> str:
    """The form (NFC) in which canonically equivalent texts are equal."""
    return normalize("NFC", text)


class Pair(NamedTuple):
    """One side is empty for a deletion or an insertion."""

    reference: str
    hypothesis: str

    @property
    def kind(self) -> str:
        if comparable(self.reference) == comparable(self.hypothesis):
            return "correct"
        return "inserted" if not self.reference else "deleted" if not self.hypothesis else "substituted"


def _units(text: Sequence[str]) -> Tuple[Sequence[str], Sequence[str]]:
    """The units as they are shown, and as they are compared. Words are shown as they were written."""
    if isinstance(text, str):
        characters = comparable(text)
        return characters, characters
    return text, [comparable(word) for word in text]


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> List[Pair]:
    """For lists of words, or for strings. As many pairs differ as the edit distance counts."""
    reference, reference_keys = _units(reference)
    hypothesis, hypothesis_keys = _units(hypothesis)
    pairs: List[Pair] = []
    for tag, start, end, other_start, other_end in Levenshtein.opcodes(reference_keys, hypothesis_keys).as_list():
        said, heard = reference[start:end], hypothesis[other_start:other_end]
        pairs += map(
            Pair, [""] * len(heard) if tag == "insert" else said, [""] * len(said) if tag == "delete" else heard
        )
    return pairs


def mistakes(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[Pair]:
    """The pairs of `align` that differ, at no cost for the others."""
    reference, reference_keys = _units(reference)
    hypothesis, hypothesis_keys = _units(hypothesis)
    for edit in Levenshtein.editops(reference_keys, hypothesis_keys):
        said = "" if edit.tag == "insert" else reference[edit.src_pos]
        yield Pair(said, "" if edit.tag == "delete" else hypothesis[edit.dest_pos])
