"""How often transcripts use each label of an alphabet that was made from them, and which labels look like mistakes."""

import itertools
from collections import Counter
from typing import Dict, Iterator, List, Mapping, Sequence, Set

from deepspeech_training.corpus import report
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.runtime.alphabet import Alphabet, describe_character

MOST_LISTED = 120  # labels; a syllabary or a script of ideographs has more than a terminal should show
_MOST_DOUBTS = 10
_MOST_CLIPS = 5
_MOST_IN_A_LINE = 40
_LONGEST_QUOTE = 60
# A label is rare below this count, if the set is so large that the mean label is this many times as common.
_RARE = 10
# Scripts by their codes in ISO 15924. Every script uses the first two: punctuation, modifiers and combining marks.
_SHARED_SCRIPTS = {"Zyyy", "Zinh", "Zzzz"}  # The last is that of characters that Unicode does not assign.
_HAN = "Hani"
_WRITTEN_WITH = {_HAN: {"Bopo"}, "Hira": {_HAN, "Kana"}, "Kana": {_HAN, "Hira"}, "Hang": {_HAN}}
_SHARE_BESIDE_HAN = 0.1  # With this much kana or Hangul, a text that is mostly Han is not Chinese.


def _own_scripts(counts: Mapping[str, int]) -> Set[str]:
    """The commonest script, and those that one language writes together with it."""
    main = max(counts, key=counts.__getitem__, default="")
    leading = {main}
    if main == _HAN:
        leading.update(name for name in _WRITTEN_WITH if counts.get(name, 0) >= _SHARE_BESIDE_HAN * counts[main])
    return leading.union(*(_WRITTEN_WITH.get(name, ()) for name in leading))


def from_other_scripts(uses: Mapping[str, int]) -> Dict[str, str]:
    """Of characters and their counts, those from outside the text's own scripts, each with the name of its script."""
    from fontTools.unicodedata import script, script_name  # Python's own tables have no scripts.

    scripts = {character: script(character) for character in uses if script(character) not in _SHARED_SCRIPTS}
    counts: Dict[str, int] = Counter()
    for character, code in scripts.items():
        counts[code] += uses[character]
    own = _own_scripts(counts)
    return {character: script_name(code) for character, code in sorted(scripts.items()) if code not in own}


class LabelCensus:
    """The uses of an alphabet's labels, which are single characters, in the transcripts of some manifests."""

    def __init__(self, manifests: Sequence[str], alphabet: Alphabet) -> None:
        self._clips = ClipSet.concatenate(",".join(manifests), [read_manifest(path)[0] for path in manifests])
        self._texts = list(map(alphabet.normalize, self._clips.transcripts))
        uses = Counter(itertools.chain.from_iterable(self._texts))
        self._first_clips: Dict[str, int] = {}
        for index, text in enumerate(self._texts):
            self._first_clips.update(dict.fromkeys(set(text).difference(self._first_clips), index))
        self.counts = {label: uses[label] for label in sorted(alphabet.labels, key=lambda label: -uses[label])}
        self.strangers = from_other_scripts(self.counts)
        rare_below = min(_RARE, sum(self.counts.values()) / alphabet.size / _RARE)
        self.rare = [label for label, count in self.counts.items() if count < rare_below and label != " "]

    def _first_place(self, label: str) -> str:
        return self._clips[self._first_clips[label]].origin if label in self._first_clips else ""

    def _remarks(self) -> Dict[str, str]:
        strangers = {label: f"another script ({name})" for label, name in self.strangers.items()}
        return {**dict.fromkeys(self.rare, "rare"), **strangers}

    def table(self) -> Iterator[str]:
        """A line for each label, commonest first, or for the first few of very many."""
        remarks, labels = self._remarks(), list(self.counts)
        shown = labels if len(labels) <= MOST_LISTED else labels[: report.SHOWN]
        yield f"  {'Code':<8}{'Count':>10}  Label  First at"
        for label in shown:
            # The label's width on a terminal is not known, so no column of numbers follows it.
            line = f"  {_code(label):<8}{self.counts[label]:>10}  {label!r:<5}  {self._first_place(label)}"
            yield f"{line}  {remarks.get(label, '')}".rstrip()
        if len(shown) < len(labels):
            yield f"  ... and {len(labels) - len(shown)} more"

    def write_table(self, path: str) -> None:
        remarks = self._remarks()
        rows = (
            (label, _code(label), count, self._first_place(label), remarks.get(label, ""))
            for label, count in self.counts.items()
        )
        write_csv(path, rows, ("label", "code", "count", "first_place", "remark"), errors="backslashreplace")

    def doubts(self) -> List[str]:
        """Lines on the labels that are rare or from another script, which name their clips; none if all is well."""
        lines = []
        names = list(dict.fromkeys(self.strangers.values()))
        for name in names[:_MOST_DOUBTS]:
            lines += self._describe_script(name)
        if len(names) > _MOST_DOUBTS:
            lines.append(f"... and labels from {report.counted(len(names) - _MOST_DOUBTS, 'more script')}.")
        rare = [label for label in reversed(self.rare) if label not in self.strangers]
        if rare:
            lines.append(f"{report.counted(len(rare), 'rare label')}, which a model can hardly learn:")
            lines += report.first_few(rare, _MOST_DOUBTS, self._describe_rare)
        if lines:
            lines.append("If these belong to your spelling, do nothing. If not, correct those texts, and start again.")
        return lines

    def _describe_script(self, name: str) -> List[str]:
        labels = [label for label, script in self.strangers.items() if script == name]
        wanted = set(labels)
        clips = [index for index, text in enumerate(self._texts) if not wanted.isdisjoint(text)]
        listing = " ".join(label if label.isprintable() else _code(label) for label in labels[:_MOST_IN_A_LINE])
        amount = f"{report.counted(len(labels), 'label')} from another script ({name})"
        heading = f"{amount}, in {report.counted(len(clips), 'clip')}: {listing}"
        heading += " ..." * (len(labels) > _MOST_IN_A_LINE)
        return [heading, *report.first_few(clips, _MOST_CLIPS, self._describe_clip)]

    def _describe_rare(self, label: str) -> str:
        times = report.counted(self.counts[label], "time")
        first = f", first at {self._describe_clip(self._first_clips[label])}" if label in self._first_clips else ""
        return f"{describe_character(label)}: {times}{first}"

    def _describe_clip(self, index: int) -> str:
        quote = report.shortened(self._texts[index], _LONGEST_QUOTE)
        return str(self._clips.finding(index, "", repr(quote)))


def _code(label: str) -> str:
    return f"U+{ord(label):04X}"
