"""What one run of `import`, `align` or `label` gives a corpus, and how that joins what the corpus has."""

import logging
import os
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Callable, Deque, Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple

import numpy as np

from deepspeech_training.corpus import released
from deepspeech_training.corpus.folder import Corpus, update
from deepspeech_training.corpus.report import counted
from deepspeech_training.corpus.rules import Resolution
from deepspeech_training.corpus.spans import Span, SpanIndex
from deepspeech_training.corpus.splits import Shares, fit_to_hold_out, split
from deepspeech_training.corpus.store import changed_cells
from deepspeech_training.corpus.supervisions import (
    ALIGNED,
    GONE,
    HELD_OUT,
    LABELLED,
    LISTED,
    MODEL,
    PERSON,
    REMOVED,
    SET,
    SETS,
    TO_TRANSCRIBE,
    Cells,
    Supervision,
    named_set,
    origin_of,
)
from deepspeech_training.io.progress import clock_time
from deepspeech_training.runtime.base.files import file_stamp
from deepspeech_training.voices import speaker_key

log = logging.getLogger(__name__)

# How a new supervision finds its earlier self. The closer tests come first, for sources that hold a recording twice.
_KEYS: Sequence[Callable[[Supervision], Any]] = (
    lambda each: (each.span, each.wav, each.manifest),
    lambda each: (each.span, each.wav),
    lambda each: (each.span, each.audio),
    lambda each: each.span,
)


@dataclass(frozen=True)
class Delivery:
    """It takes the place of what `source` gave before for these recordings, or from `root` and below.

    Either each supervision names one of the `manifests`, or they are split by `shares`. One that has no text is speech
    that was passed over, and is only counted.
    """

    source: str
    root: str
    supervisions: Sequence[Supervision]
    manifests: Sequence[str] = ()
    shares: Optional[Shares] = None


def amount(seconds: Iterable[float]) -> str:
    lengths = list(seconds)
    return f"{counted(len(lengths), 'clip')}, {clock_time(sum(lengths))}"


def source_name(corpus: Corpus, name: str, root: str, supervisions: Sequence[Supervision]) -> str:
    """For an import. A SOURCE that has been renamed goes on under its first name, and so keeps its manifests."""
    if not root or any(each.source == name for each in corpus.supervisions):
        return name
    earlier: Dict[Tuple[str, str], List[Span]] = defaultdict(list)
    for each in corpus.supervisions:
        if each.root and each.whole == f"{each.source}.csv":
            earlier[each.source, each.root].append(each.span)
    speech = SpanIndex((each.span, True) for each in supervisions)
    for (source, its_root), spans in earlier.items():
        has_moved = its_root == root or not os.path.exists(its_root)
        if has_moved and 2 * sum(bool(speech.find(span)) for span in spans) > len(spans):
            log.info("%s has the speech that was imported as %s, so it goes on under that name.", root, source)
            return source
    return name


def deliver(folder: Path, delivery: Delivery) -> Dict[str, List[Supervision]]:
    """Write the manifests, say what the corpus has made of the delivery, and give the manifests that it went to."""
    corpus = update(folder, lambda corpus: _Merge(corpus, delivery).run())
    corpus.store.warn()
    resolution = Resolution(corpus.supervisions)
    own = [each for each in corpus.supervisions if each.source == delivery.source]
    _report(delivery.source, own, resolution)
    listed = (each for each in own if each.state == LISTED and each.whole)
    names = {*delivery.manifests, *(name for each in listed for name in (each.manifest, each.whole))}
    return {name: rows for name, rows in corpus.manifests(resolution).items() if name in names}


def _report(source: str, own: Sequence[Supervision], resolution: Resolution) -> None:
    edited = len({each.wav for each in own if each.edits and each.state == LISTED})
    removed = len({each.wav for each in own if each.state == REMOVED})
    if edited or removed:
        log.info("You have changed or added %s, and removed %d. That stands.", counted(edited, "row"), removed)
    lengths = defaultdict(list)
    for each, reason in resolution.left_out.items():
        if each.source == source or each.set not in HELD_OUT:
            lengths[each.manifest or each.whole, reason].append(each.span.seconds)
    for (manifest, reason), seconds in lengths.items():
        log.info("Left out of %s, as %s: %s.", manifest, reason, amount(seconds))
    waiting = [each for each in own if each.state == LISTED and not each.manifest and each not in resolution.left_out]
    if waiting:
        log.warning(
            "In no set: %s. They are new clips of voices that are held out, such as %r, and dev and test stay as they "
            "are. To use them, copy their rows from %s to %s-train.csv or %s-test.csv.",
            *(amount(each.span.seconds for each in waiting), waiting[0].speaker, waiting[0].whole, source, source),
        )


def _stamp(audio: str) -> str:
    return file_stamp(audio) if os.path.isfile(audio) else ""


def _found_edits(new: Supervision, old: Supervision) -> Cells:
    """Of a row that nothing tracked, whatever is not as its source gives it."""
    edits: Cells = {}
    for cells in reversed(old.unverified):
        edits.update(changed_cells(new.cells, cells))
    # A speaker follows the name of a folder or a file, which may be new.
    if old.wav != new.wav or speaker_key(edits.get("speaker", "")) == speaker_key(new.speaker):
        edits.pop("speaker", None)
    edits.pop("labelled_by", None)
    return edits


def _warn_of_two_corrections(pairs: Dict[Supervision, Supervision]) -> None:
    corrected = ((new, old) for new, old in pairs.items() if old.given and new.origin == PERSON)
    twice = [(new, old) for new, old in corrected if new.transcript not in (old.given, old.transcript)]
    for new, old in twice[:1]:
        log.warning(
            "The source has a new text for %s that you corrected here, and your row stands. The first is %s, for which "
            "it has %r.",
            *(counted(len(twice), "clip"), old.wav, new.transcript),
        )


class _Merge:
    """One delivery's way into one corpus."""

    def __init__(self, corpus: Corpus, delivery: Delivery) -> None:
        self._corpus, self._delivery, self._source = corpus, delivery, delivery.source
        self._whole = "" if delivery.shares is None else f"{delivery.source}.csv"
        stamps = {audio: _stamp(audio) for audio in {each.audio for each in delivery.supervisions}}
        facts: Dict[str, Any] = {"source": self._source, "root": delivery.root}
        self._new = [
            replace(
                each,
                cells=dict(each.cells),
                whole=each.whole or self._whole,
                stamp=stamps[each.audio],
                origin=origin_of(self._source, each.cells),
                run=corpus.run,
                priority=corpus.run,
                **facts,
            )
            for each in delivery.supervisions
        ]

    def run(self) -> None:
        corpus = self._corpus
        self._adopt_untracked()
        released.identify(corpus.folder, corpus.supervisions, self._new)
        self._spell_speakers_alike()
        corpus.wanted = manifests = self._delivery.manifests  # Tables with splits of their own share train.csv.
        earlier = [each for each in corpus.supervisions if each.source == self._source or each.manifest in manifests]
        better = self._better_from_elsewhere()
        pairs = self._pairs([each for each in earlier if each not in better])
        _warn_of_two_corrections(pairs)
        for new, old in pairs.items():
            self._inherit(new, old)
        unmatched = [each for each in self._new if each not in pairs]
        texts = {(each.span, each.transcript) for each in corpus.supervisions if each.state == LISTED}
        for each in unmatched:
            if (each.span, each.transcript) in texts:  # A second copy displaces nothing.
                each.priority = -corpus.run
        if self._delivery.shares is not None:
            self._place([each for each in self._new if each not in pairs or each.manifest == self._whole])
        matched = set(pairs.values())
        others = list(self._still_kept((each for each in corpus.supervisions if each not in matched), better))
        if TO_TRANSCRIBE in manifests:  # A new list takes the place of the last.
            for each in others:
                each.whole = "" if each.whole == TO_TRANSCRIBE else each.whole
        self._insert(others)

    def _adopt_untracked(self) -> None:
        """A manifest that is about to be written and that nothing tracks may hold corrections too."""
        corpus, tracked = self._corpus, set(self._corpus.names)
        if self._whole and tracked.isdisjoint([self._whole, *map(self._manifest, SETS)]):
            corpus.supervisions += released.adopt_import(corpus.store, self._source, corpus.run)
        for name in self._delivery.manifests:
            if name not in (*tracked, TO_TRANSCRIBE):
                corpus.supervisions += released.adopt_manifest(corpus.store, name, self._source, corpus.run)

    def _spell_speakers_alike(self) -> None:
        """As first typed, so that Eva and eva are one."""
        spellings: Dict[str, str] = {}
        for speaker in dict.fromkeys(each.speaker for each in (*self._corpus.supervisions, *self._new)):
            spellings.setdefault(speaker_key(speaker), speaker)
        for each in self._new:
            if each.speaker:
                each.cells["speaker"] = spellings[speaker_key(each.speaker)]

    def _better_from_elsewhere(self) -> Set[Supervision]:
        """Drafts may come back in a folder that has the name of the one with a person's texts."""
        drafts = SpanIndex((each.span, True) for each in self._new if each.origin == MODEL)
        only_drafted = {each.span.recording for each in self._new}
        only_drafted -= {each.span.recording for each in self._new if each.origin > MODEL}
        elsewhere = (each for each in self._corpus.supervisions if each.root != self._delivery.root)
        better = (each for each in elsewhere if each.origin > MODEL)
        return {each for each in better if each.span.recording in only_drafted or drafts.find(each.span)}

    def _pairs(self, earlier: Sequence[Supervision]) -> Dict[Supervision, Supervision]:
        pairs: Dict[Supervision, Supervision] = {}
        for key in _KEYS:
            taken = set(pairs.values())
            free: Dict[Any, Deque[Supervision]] = defaultdict(deque)
            for old in sorted(earlier, key=lambda each: each.state != LISTED):
                if old not in taken:
                    free[key(old)].append(old)
            for new in self._new:
                if new not in pairs and free.get(key(new)):
                    pairs[new] = free[key(new)].popleft()
        by_clip = {(old.span, old.wav): old for old in earlier}  # Common Voice lists a clip in several manifests.
        for new in self._new:
            if new not in pairs and (new.span, new.wav) in by_clip:
                pairs[new] = by_clip[new.span, new.wav]
        return pairs

    def _inherit(self, new: Supervision, old: Supervision) -> None:
        new.run = old.run
        if old.whole == TO_TRANSCRIBE and TO_TRANSCRIBE not in self._delivery.manifests:
            new.whole = old.whole
        if not new.transcript:
            new.cells = dict(old.cells)
        if new.transcript == old.transcript or old.edits:
            new.priority = old.priority
        if old.state == REMOVED and new.origin <= old.origin:
            new.state = REMOVED
        if SET in old.edits:
            new.move(old.manifest)
        elif self._whole:
            new.manifest = old.manifest
        new.edit(_found_edits(new, old))
        new.edit({name: old.cells[name] for name in old.edits if name != SET})
        if old.wav != new.wav and os.path.isfile(self._corpus.folder / old.wav):  # A rename changes no row.
            new.wav, new.cells["wav_filesize"] = old.wav, str(os.path.getsize(self._corpus.folder / old.wav))

    def _still_kept(self, supervisions: Iterable[Supervision], better: Set[Supervision]) -> Iterator[Supervision]:
        """What the source no longer gives is dropped, unless the user has touched it or it has been held out."""
        recordings = {each.span.recording for each in self._new}
        paths = {each.audio for each in self._new}
        below = os.path.join(self._delivery.root, "")
        for each in supervisions:
            is_below = f"{each.root}{os.sep}".startswith(below) and (each.whole or each.manifest in self._corpus.wanted)
            is_covered = each not in better and (is_below or each.span.recording in recordings or each.audio in paths)
            if each.source != self._source or not is_covered or each.state == REMOVED or each.edits or each.unverified:
                yield each
            elif each.set in HELD_OUT:
                each.state = GONE
                yield each

    def _insert(self, others: List[Supervision]) -> None:
        """Rows keep their order. `align` and `label` list theirs by recording and time."""
        supervisions = self._corpus.supervisions
        first = next(
            (index for index, each in enumerate(supervisions) if each.source == self._source), len(supervisions)
        )
        ahead = set(supervisions[:first])
        own = [*self._new, *(each for each in others if each.source == self._source)]
        if self._source in (ALIGNED, LABELLED):
            own.sort(key=lambda each: each.wav)
        rest = [each for each in others if each.source != self._source]
        before, after = [each for each in rest if each in ahead], [each for each in rest if each not in ahead]
        self._corpus.supervisions = [*before, *own, *after]

    def _place(self, unplaced: Sequence[Supervision]) -> None:
        """Give each a set. Speech that has had one keeps it, and dev and test take nothing else once they exist."""
        known = [*self._corpus.supervisions, *self._new]  # The new ones have the speakers' present names.
        placed = [each for each in known if each.set and each.manifest not in ("", self._whole)]
        imported = [each for each in placed if each.source not in (ALIGNED, LABELLED)]
        sets = SpanIndex(
            (each.span, each.manifest if each.set in HELD_OUT else "")
            for each in (*imported, *(each for each in placed if each.edits))
        )
        # Only a split of ours is known to be by speaker.
        held_out_voices = {speaker_key(each.speaker) for each in imported if each.set in HELD_OUT and each.whole} - {""}
        held_out_voices -= {speaker_key(each.speaker) for each in imported if each.set == "train"}
        free = []
        for each in unplaced:
            found = sets.find(each.span)
            if found:
                each.manifest = max(found) or self._manifest("train")
            elif speaker_key(each.speaker) in held_out_voices:
                each.manifest = ""
            else:
                free.append(each)
        names = self._split(free, imported)
        shares = self._delivery.shares
        is_split = bool(names) or len(free) < len(unplaced) or (bool(imported) and shares != Shares())
        is_split = is_split or any(each.source == self._source for each in imported) or self._has_own_sets()
        for each, name in zip(free, names or ["train"] * len(free)):
            each.manifest = self._manifest(name) if is_split else self._whole

    def _manifest(self, name: str) -> str:
        return f"{self._source}-{name}.csv"

    def _has_own_sets(self) -> bool:
        """Whether the user has put a dev or test set into the folder. Kaldi's folders are sets as they are."""
        tracked = {self._whole, *self._corpus.names}
        names = [path.name for path in self._corpus.folder.glob("*.csv") if path.name not in tracked]
        return self._delivery.shares != Shares() and any(named_set(name) in HELD_OUT for name in names)

    def _split(self, free: Sequence[Supervision], imported: Sequence[Supervision]) -> Optional[List[str]]:
        shares = self._delivery.shares
        assert shares
        if shares == Shares() or (not shares.asked and (imported or self._has_own_sets())):
            if free and shares != Shares():
                log.info("The new clips are all for training. The corpus's dev and test sets stay as they are.")
            return None
        own = Counter(each.set for each in imported if each.source == self._source)
        shares = Shares(0.0 if own["dev"] else shares.dev, 0.0 if own["test"] else shares.test)
        if shares == Shares() or not free:
            log.info("The sets stay as they are. To split afresh, delete %s and its sets' files.", self._whole)
            return None
        fit = list(compress(free, fit_to_hold_out(np.array([each.origin == MODEL for each in free]), shares)))
        # By sound and not by path, so that the same recordings get the same sets on every computer.
        recordings = [each.span.recording for each in fit]
        clips = [f"{each.span.recording} {each.span.start:.3f} {each.span.channel}" for each in fit]
        names = split([each.speaker for each in fit], recordings, clips, shares)
        if names is None:
            log.warning("There are too few clips to hold some out, so there are no dev and test sets.")
            return None
        chosen = dict(zip(fit, names))
        return [chosen.get(each, "train") for each in free]
