"""Which clips a build trains, validates and tests on.

Dev and test lose what the weights have been trained on. Training loses all speech of dev and test, and each clip whose
speech has a better transcript. A set that the corpus lacks is held out once, and is the same from then on.
"""

import logging
import os
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.checkpoints.catalog import folder_for_saving, is_archive
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.copies import shares_speech
from deepspeech_training.corpus.delivery import amount
from deepspeech_training.corpus.measure import Limit, Shortlist, measure
from deepspeech_training.corpus.rules import IS_HELD_OUT, IS_REPLACED
from deepspeech_training.corpus.spans import EDGE_SECONDS, PAUSE_SECONDS, Span
from deepspeech_training.corpus.speech import Speech, overlapping
from deepspeech_training.corpus.splits import Shares, split_clips
from deepspeech_training.corpus.supervisions import HELD_OUT, LISTED, SETS
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import digest
from deepspeech_training.jobs.building.plan import Build
from deepspeech_training.jobs.building.record import Record
from deepspeech_training.jobs.building.set_files import SetFiles, edited, names_for, spans_in, written_as
from deepspeech_training.jobs.building.settings import Output
from deepspeech_training.jobs.building.trained import TrainedSpeech
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.voices import speaker_key

log = logging.getLogger(__name__)

CORPUS = "the training clips"  # in the record
_USUAL_SHARE = 0.1
_ENOUGH_CLIPS = 2000  # More would make a figure little surer, and tuning slow.
_NOWHERE = -1
_HELD_OUT_VOICE = "new clips of voices that are held out"


class ChosenSets(NamedTuple):
    """The manifests of each set: the user's own wherever they hold just the right clips."""

    files: Dict[str, Tuple[str, ...]]
    identity: str  # changes with the training clips' audio or text
    speech: Speech
    trained: TrainedSpeech
    written: SetFiles


class _Manifest(NamedTuple):
    set: str
    name: str  # in OUTPUT/sets, if it has to be written
    source: str = ""  # empty for a set that is held out


def contents(clips: ClipSet) -> str:
    """The same wherever the files are, and in any order."""
    return digest(sorted(zip(clips.columns["checksum"].tolist(), clips.transcripts)))


def choose_sets(build: Build, record: Record) -> ChosenSets:
    return _SetChooser(build).run(record)


def _source_folder(build: Build) -> str:
    options = build.train.checkpoints
    if not options.must_load or options.load_train == "init" or is_archive(options.load_dir):
        return ""
    folder = folder_for_saving(options.load_dir)
    return "" if Folder(folder).is_same(Folder(build.output.checkpoints)) else folder


class _SetChooser:
    """All the clips of one build. `_homes` has the number of each one's manifest, or `_NOWHERE`."""

    def __init__(self, build: Build) -> None:
        self._build, self._source = build, _source_folder(build)
        self._manifests = [
            _Manifest(name, file, source)
            for name in SETS
            for file, source in zip(names_for(name, getattr(build.corpus, name)), getattr(build.corpus, name))
        ]
        self._speech = Speech(each.source for each in self._manifests)
        self._files = SetFiles(build.output)
        self._compared: Dict[str, List[int]] = {}
        self._left_out: Dict[str, List[float]] = {}  # the lengths of training clips, by the reason

        read = [self._read(each) for each in self._manifests]
        self._parts = parts = [clips for clips, _ in read]
        self._is_rewritten = [is_rewritten for _, is_rewritten in read]
        self._clips = ClipSet.concatenate(",".join(build.corpus.train), parts)
        self._first_homes = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        self._homes = self._first_homes.copy()
        self._spans = self._speech.spans(self._clips)
        self._trained = TrainedSpeech()
        for folder in filter(None, (build.output.checkpoints, self._source)):
            self._trained.add_run(Folder(folder))

    def _read(self, manifest: _Manifest) -> Tuple[ClipSet, bool]:
        """A trial with a limit decodes only the clips that may be within it."""
        data, corpus = self._build.train.data, self._build.corpus
        clips, is_rewritten = self._speech.read(manifest.source)
        clips = clips.on_channel(channel_index(data.check.channel))
        if manifest.set != "train" or not (data.limit_train and corpus.dev and corpus.test):
            return measure(clips)[0], is_rewritten
        limit = Limit(max(data.limit_train, _ENOUGH_CLIPS), data.plan.reverse)
        chosen = Shortlist(clips, np.ones(len(clips), bool), limit).chosen
        return measure(clips.select(chosen), is_part=True)[0], is_rewritten or not chosen.all()

    def run(self, record: Record) -> ChosenSets:
        if self._trained and not self._files.is_tracked and os.path.isdir(self._build.output.checkpoints):
            self._trained.save(Folder(self._build.output.checkpoints))  # Its flags name files that are about to change.
        self._adopt_released_edits(record)
        edits = self._files.edits(self._clips)
        self._clips = edited(self._clips, edits)
        for index, edit in edits.items():
            self._is_rewritten[self._first_homes[index]] = True
            if edit.get("manifest", "") is None:
                self._homes[index] = _NOWHERE
        self._leave_out_the_replaced()
        self._leave_out_the_trained()
        moves = {index: edit["manifest"] for index, edit in edits.items() if edit.get("manifest")}
        held_out = self._hold_out(moves)
        self._leave_out_the_held_out(held_out, list(moves))
        self._report()
        return self._write()

    def _in(self, *sets: str) -> np.ndarray:
        return np.isin(self._homes, [number for number, each in enumerate(self._manifests) if each.set in sets])

    def _spans_of(self, mask: np.ndarray) -> List[Span]:
        return [span for index in np.flatnonzero(mask).tolist() for span in self._spans[index]]

    def _overlapping(self, mask: np.ndarray, spans: Sequence[Span], tolerance: float = EDGE_SECONDS) -> np.ndarray:
        found = np.zeros(len(mask), bool)
        if spans:
            found[mask] = overlapping((self._spans[index] for index in np.flatnonzero(mask).tolist()), spans, tolerance)
        return found

    def _sounding_like(self, mask: np.ndarray, others: ClipSet) -> np.ndarray:
        """This decodes both sets, so the answer is kept for as long as they stay the same."""
        found, clips = np.zeros(len(mask), bool), self._clips.select(mask)
        if self._build.options.compare_sound and len(clips) and len(others):
            key = digest(clips.columns["checksum"].tolist(), others.columns["checksum"].tolist())
            known = self._files.state.get("compared", {}).get(key)
            self._compared[key] = np.flatnonzero(shares_speech(clips, others)).tolist() if known is None else known
            found[np.flatnonzero(mask)[self._compared[key]]] = True
        return found

    def _sharing(self, mask: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
        found = self._overlapping(mask, self._spans_of(others), tolerance)
        return found | self._sounding_like(mask & ~found, self._clips.select(others))

    def _leave_out(self, mask: np.ndarray, reason: str) -> None:
        self._left_out.setdefault(reason, []).extend(self._clips.durations[mask].tolist())
        self._homes[mask] = _NOWHERE

    def _adopt_released_edits(self, record: Record) -> None:
        paths = [str(path) for path in self._files.folder.glob("*.csv")]
        if not self._files.is_tracked and any(map(record.is_the_users, paths)):
            training = [part for part, each in zip(self._parts, self._manifests) if each.set == "train"]
            lacking = {name: self._build.fractions[name] for name in HELD_OUT if not getattr(self._build.corpus, name)}
            identity = digest(sorted(map(contents, training)), 0, lacking)
            self._files.adopt_edits(self._clips.select(self._in("train")), record.inputs_of(CORPUS) == identity)

    def _leave_out_the_replaced(self) -> None:
        ranks = self._speech.ranks(self._clips)
        for rank in np.unique(ranks[self._in("train")])[-2::-1]:
            training = self._in("train")
            self._leave_out(
                self._sharing(training & (ranks == rank), training & (ranks > rank), PAUSE_SECONDS), IS_REPLACED
            )

    def _leave_out_the_trained(self) -> None:
        """A clip that was clear at the last call has been kept out of training since."""
        held_out, checksums = self._in(*HELD_OUT), self._clips.columns["checksum"]
        found = self._overlapping(held_out, list(self._trained.spans))
        source, clear = self._files.state.get("clear", ("", []))
        unknown = held_out & ~found & ~np.isin(checksums, np.array(clear if source == self._source else [], np.uint64))
        if self._trained and self._build.options.compare_sound:
            found[unknown] = shares_speech(self._clips.select(unknown), self._trained.clips)
        for name in HELD_OUT:
            lost = self._clips.durations[found & self._in(name)]
            if len(lost):
                log.warning("Left out of %s, since the model has been trained on that speech: %s.", name, amount(lost))
        self._homes[found] = _NOWHERE
        self._files.state["clear"] = [self._source, checksums[held_out & ~found].tolist()]

    def _held_out_before(self, name: str) -> Optional[Dict[str, Any]]:
        """By this build, or by the one that it starts from. Another fraction counts only before any training."""
        earlier = self._files.held_out(name)
        if not earlier and self._source and not is_remote(self._source):
            earlier = SetFiles(Output(os.path.dirname(os.path.abspath(self._source)))).held_out(name)
        if earlier and self._build.fractions[name] not in (None, earlier["fraction"]):
            if not self._trained:
                return None
            log.info("The %s set stays as it was held out, whatever --%s_split says.", name, name, extra=HEADLINE)
        return earlier

    def _hold_out(self, moves: Dict[int, str]) -> Dict[str, Dict[str, Any]]:
        """Gives what is to be remembered of each set that is held out here, now or earlier."""
        held_out = {name: each for name in HELD_OUT for each in [self._held_out_before(name)] if each}
        empty = [name for name in HELD_OUT if not self._in(name).any()]
        # The sets of a corpus's first import are used beside those that the earlier rounds were measured on.
        lacking = [name for name in HELD_OUT if name in empty or name in held_out.keys() & self._build.corpus.imported]
        form = written_as(self._build.corpus.train)
        for number, given in enumerate(self._manifests):
            if given.set in empty:
                self._manifests[number] = given._replace(set="", name="")
            elif given.set in lacking:
                self._manifests[number] = given._replace(name=f"imported-{given.name}")
        self._manifests += [_Manifest(name, name + form) for name in lacking]
        homes = {each.name: number for number, each in enumerate(self._manifests)}
        for name in held_out.keys() - lacking:
            log.warning("The %s set is no longer the one that was held out, so its figures are not comparable.", name)
        for name in [name for name in lacking if name in held_out]:
            self._homes[self._members(held_out[name])] = homes[name + form]
        fresh = [name for name in lacking if not self._in(name).any()]
        if fresh:
            for name, members in self._split(fresh, held_out).items():
                self._homes[members] = homes[name + form]
                voices = set(map(speaker_key, self._clips.columns["speaker"][members])) - {""}
                earlier = held_out.get(name, {}).get("spans", [])  # in case DATA was named by mistake
                held_out[name] = {"spans": earlier, "voices": sorted(voices), "fraction": self._build.fractions[name]}
            is_trained_on = self._in("train") & ~self._clips.model_labelled
            trained = set(map(speaker_key, self._clips.columns["speaker"][is_trained_on]))
            for name in fresh:
                held_out[name]["voices"] = [voice for voice in held_out[name]["voices"] if voice not in trained]
        is_trained = self._overlapping(np.isin(np.arange(len(self._homes)), list(moves)), list(self._trained.spans))
        for index, manifest in moves.items():
            if manifest.startswith("train") or not is_trained[index]:
                self._homes[index] = homes.get(manifest, self._homes[index])
        moved_spans = {span for index in moves for span in self._spans[index]}
        for name, each in held_out.items():
            spans = [span for span in spans_in(each) if span not in moved_spans]
            spans += self._spans_of(self._homes == homes[name + form]) if name in lacking else []
            held_out[name] = {**each, "spans": [list(span) for span in dict.fromkeys(spans)]}
        self._files.state["held out"] = held_out
        return held_out

    def _members(self, held_out: Dict[str, Any]) -> np.ndarray:
        """The very clips, and any that have since taken the place of one, as a person's does of a model's."""
        spans = spans_in(held_out)
        near, exact = self._overlapping(self._in("train"), spans, PAUSE_SECONDS), set(spans)
        same = near & np.array([bool(of_clip) and of_clip[0] in exact for of_clip in self._spans], bool)
        firsts: Dict[Span, int] = {}  # A copy in a later manifest does not join the set.
        for index in np.flatnonzero(same).tolist():
            same[index] = firsts.setdefault(self._spans[index][0], self._homes[index]) == self._homes[index]
        return same | near & ~self._overlapping(near, self._spans_of(same))

    def _split(self, names: Sequence[str], held_out: Dict[str, Dict[str, Any]]) -> Dict[str, np.ndarray]:
        """Out of the clips that no weights were trained on, and that no other set has."""
        taken = [span for name, each in held_out.items() if name not in names for span in spans_in(each)]
        free = self._in("train") & (self._clips.durations > 0)
        free &= ~self._overlapping(free, [*self._trained.spans, *taken, *self._spans_of(self._in(*HELD_OUT))])
        if self._trained and self._build.options.compare_sound:
            free[free] = ~shares_speech(self._clips.select(free), self._trained.clips)
        usual = min(_USUAL_SHARE, _ENOUGH_CLIPS / max(1, free.sum()))
        fractions = {name: self._build.fractions[name] or usual for name in names}
        if sum(fractions.values()) >= 1:
            raise UserError("--dev_split and --test_split leave nothing to train on. Give smaller fractions.")
        sets = np.full(len(free), "", object)
        shares = Shares(fractions.get("dev", 0.0), fractions.get("test", 0.0))
        chosen = split_clips(self._clips.select(free), shares) if free.any() else None
        wanted, flags = (
            " and a ".join(f"{name} set" for name in names),
            " and ".join(f"--{name}_files" for name in names),
        )
        if chosen is None and self._trained:
            raise UserError(
                f"The model has been trained on too much of this speech to leave a {wanted}. Give {flags} other "
                "speech, or build from fresh weights in another OUTPUT."
            )
        if chosen is None:
            raise UserError(f"{self._clips.name} has too few different clips to hold a {wanted} out. Give {flags}.")
        sets[free] = chosen
        log.info("Held a %s out of %s, into %s.", wanted, self._clips.name, self._files.folder, extra=HEADLINE)
        return {name: sets == name for name in names}

    def _leave_out_the_held_out(self, held_out: Dict[str, Dict[str, Any]], moved: List[int]) -> None:
        """Speech that has been in dev or test counts too, unless the user names that very set to train on."""
        training = self._build.corpus.train
        spans = [span for each in held_out.values() for span in spans_in(each)]
        for corpus in self._speech.corpora:
            earlier = (each for each in corpus.supervisions if each.set in HELD_OUT)
            spans += [each.span for each in earlier if os.path.join(corpus.folder, each.manifest) not in training]
        self._leave_out(self._overlapping(self._in("train"), spans), IS_HELD_OUT)
        self._leave_out(self._sharing(self._in("train"), self._in(*HELD_OUT), EDGE_SECONDS), IS_HELD_OUT)
        voices = {voice for each in held_out.values() for voice in each["voices"]}
        is_theirs = np.array([speaker_key(speaker) in voices for speaker in self._clips.columns["speaker"]], bool)
        is_theirs[moved] = False
        self._leave_out(self._in("train") & is_theirs & ~self._clips.model_labelled, _HELD_OUT_VOICE)

    def _report(self) -> None:
        for path in self._build.corpus.train:
            for supervision, reason in self._speech.left_out.get(path, ()):
                self._left_out.setdefault(reason, []).append(supervision.span.seconds)
        for corpus in self._speech.corpora:
            waiting = (each for each in corpus.supervisions if each.state == LISTED and not each.manifest)
            self._left_out[_HELD_OUT_VOICE] += [each.span.seconds for each in waiting]
        for reason, seconds in self._left_out.items():
            if seconds:
                level = logging.WARNING if reason == IS_HELD_OUT else logging.INFO
                log.log(level, "Left out of training, as %s: %s.", reason, amount(seconds), extra=HEADLINE)
        if self._left_out.get(IS_HELD_OUT) and not self._in("train").any():
            raise UserError("Nothing is left to train on: it is all dev or test speech. Give those sets other clips.")

    def _write(self) -> ChosenSets:
        files: Dict[str, Tuple[str, ...]] = dict.fromkeys(SETS, ())
        written, training = {}, []
        for number, each in enumerate(self._manifests):
            members = self._homes == number
            if each.set != "train" and not members.any():  # An empty training set stays, as it may have a weight.
                continue
            clips = self._clips.select(members)
            if not each.source or self._is_rewritten[number] or (members != (self._first_homes == number)).any():
                written[each.name] = clips
            files[each.set] += (str(self._files.folder / each.name) if each.name in written else each.source,)
            training += [contents(clips)] if each.set == "train" and len(clips) else []
        self._files.state["compared"] = self._compared
        self._files.write(written)
        identity = digest(sorted(training), self._build.train.data.limit_train)
        return ChosenSets(files, identity, self._speech, self._trained, self._files)
