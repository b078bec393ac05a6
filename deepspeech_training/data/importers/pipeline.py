"""What every importer does with its utterances: clean, convert, filter, account for each, split, write manifests."""

import hashlib
import itertools
import logging
import os
import threading
import unicodedata
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
from tqdm import tqdm

from deepspeech_training.data.check import TOO_SHORT, frames_needed
from deepspeech_training.data.importers.audio_files import Outcome, Utterance, write_recording
from deepspeech_training.data.manifests import CSV_COLUMNS, write_csv
from deepspeech_training.data.report import printable
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import clock_time, counting
from deepspeech_training.io.storage import keeping_earlier, replacing
from deepspeech_training.runtime.audio.faults import TOO_LONG, AudioError
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS
from deepspeech_training.runtime.cores import usable_cores
from deepspeech_training.runtime.features import Framing
from deepspeech_training.runtime.files import read_head, refuse_other_kind
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.corpus_rules import Rejected, Rule

log = logging.getLogger(__name__)

SHOWN_SKIPS = 10


@dataclass(frozen=True)
class ImportSettings:
    """What the user asks of an import, whatever the corpus."""

    text: TextSettings = TextSettings()
    max_seconds: Optional[float] = None  # None: the corpus's own limit
    channel: Optional[int] = None  # from 1
    speaker_pattern: str = ""

    def __post_init__(self) -> None:
        if self.max_seconds is not None and not 0 < self.max_seconds <= MAX_CLIP_SECONDS:
            raise UserError(f"--max_seconds must be above 0 and at most {MAX_CLIP_SECONDS:g}.")


@dataclass(frozen=True)
class CorpusRules:
    """How one corpus's transcripts are cleaned, and which of its clips are too long or too short."""

    clean: Optional[Rule] = None  # None: the cleaner's own
    max_seconds: float = 60.0
    min_seconds: float = 0.0
    min_seconds_per_character: float = 0.0


@dataclass(frozen=True)
class Shares:
    """The fractions of the clips to hold out."""

    dev: float = 0.0
    test: float = 0.0

    def __post_init__(self) -> None:
        if not (self.dev >= 0 and self.test >= 0 and self.dev + self.test < 1):
            raise UserError("--dev_fraction and --test_fraction must be 0 or more, and add up to less than 1.")


class Row(NamedTuple):
    """A clip that is written and fit for a manifest."""

    wav: str
    transcript: str
    speaker: str
    seconds: float
    recording: str
    labelled_by: str = ""


class Importer:
    """One import into `folder`. `finish` reports on it, and returns the manifests."""

    def __init__(self, name: str, folder: Path, rules: CorpusRules, settings: ImportSettings) -> None:
        self.name, self.folder = name, folder
        self._rules, self._text = rules, settings.text
        self._cleaner = Cleaner(settings.text, rules.clean)
        self._has_letters = rules.clean is not None
        self._max_seconds = settings.max_seconds or rules.max_seconds
        self._manifests: Dict[Path, int] = {}  # with their numbers of rows
        self._kinds: Counter = Counter()
        self._skips: List[str] = []
        self._converted = 0
        self._speakers: Dict[str, str] = {}

    def speaker(self, typed: str) -> str:
        """A name as it was first typed, so that Ann and ANN are not held out apart."""
        return self._speakers.setdefault(unicodedata.normalize("NFKC", typed).casefold(), typed)

    def skip(self, origin: str, kind: str, reason: str) -> None:
        self._kinds[kind] += 1
        self._skips.append(printable(": ".join(filter(None, (origin, kind, reason)))))

    def convert(self, utterances: Iterable[Utterance], progress: Optional[tqdm] = None) -> List[Row]:
        """Write the WAV files that are not there yet, and return the rows that are fit to train on.

        Calls that each bring a batch of one job can share a bar, as `progress`.
        """
        utterances = list(utterances)
        if utterances and not self._has_letters:  # The first transcripts decide them.
            text = self._text.for_corpus(str(self.folder), (each.transcript for each in utterances))
            self._cleaner, self._has_letters = Cleaner(text), True
        accepted = []
        recordings: Dict[Tuple[str, Optional[int]], List[Utterance]] = defaultdict(list)
        for utterance in utterances:
            try:
                transcript = self._cleaner.clean(utterance.transcript)
            except Rejected as reason:
                self.skip(utterance.origin, "rejected transcript", str(reason))
                continue
            accepted.append(utterance._replace(transcript=transcript))
            recordings[utterance.audio, utterance.channel].append(accepted[-1])
        with counting("Converting", len(recordings), "file") if progress is None else nullcontext(progress) as bar:
            outcomes = _write_in_parallel(list(recordings.values()), self._max_seconds, bar)
        rows = [self._row(utterance, outcomes[utterance.wav]) for utterance in accepted]
        return [row for row in rows if row]

    def _row(self, utterance: Utterance, outcome: Outcome) -> Optional[Row]:
        if isinstance(outcome, AudioError):
            named = "" if utterance.content or utterance.audio == utterance.origin else f" ({utterance.audio})"
            self.skip(utterance.origin, outcome.kind, outcome.reason + named)
            return None
        self._converted += outcome.is_new
        text, seconds, rules = utterance.transcript, outcome.seconds, self._rules
        frames = Framing().frame_counts(np.array(seconds))
        least = max(rules.min_seconds, rules.min_seconds_per_character * len(text))
        if seconds > self._max_seconds + 0.001:
            self.skip(utterance.origin, TOO_LONG, f"over --max_seconds, which is {self._max_seconds:g}")
        elif seconds <= least or frames < frames_needed([*map(ord, text)]):
            self.skip(utterance.origin, TOO_SHORT, f"{seconds:.2f} s for {len(text)} characters")
        else:
            return Row(outcome.wav, text, utterance.speaker, seconds, utterance.audio, utterance.labelled_by)
        return None

    def write(self, name: str, rows: Sequence[Row], with_speakers: bool = False) -> None:
        """Write a manifest. Its paths are relative, so that the folder can move."""
        path = self.folder / name
        self._manifests[path] = len(rows)
        if not rows:
            return  # left to `finish`: an import that yields nothing at all must not empty an earlier one's manifests
        columns: Tuple[str, ...] = (*CSV_COLUMNS, "speaker") if with_speakers else CSV_COLUMNS
        columns += ("labelled_by",) * any(row.labelled_by for row in rows)
        cells = (
            (
                Path(row.wav).relative_to(self.folder).as_posix(),
                os.path.getsize(row.wav),
                row.transcript,
                row.speaker,
                row.labelled_by,
            )
            for row in rows
        )
        _write_keeping_earlier(path, (row[: len(columns)] for row in cells), columns)
        duration = clock_time(sum(row.seconds for row in rows))
        log.info("%s: %s, clips %d, speakers %d", path, duration, len(rows), len({row.speaker for row in rows}))

    def import_and_split(self, utterances: Iterable[Utterance], shares: Shares) -> List[Path]:
        """Every step for a corpus that has no splits of its own. Returns the manifests."""
        write_splits(self, self.convert(utterances), shares)
        return self.finish()

    def finish(self) -> List[Path]:
        report = self.folder / f"{self.name}-skipped.log"
        lines = []
        if self._skips:
            with replacing(str(report)) as file:
                file.write("".join(f"{line}\n" for line in self._skips).encode("utf-8"))
            counts = ", ".join(f"{count} {kind}" for kind, count in self._kinds.most_common())
            lines = [f"Skipped {len(self._skips)} ({counts}). All are in {report}.", *self._skips[:SHOWN_SKIPS]]
        elif report.exists():
            report.unlink()
        if not any(self._manifests.values()):
            raise UserError("\n".join(["Nothing could be imported.", *lines]))
        for path in (path for path, count in self._manifests.items() if not count):
            _write_keeping_earlier(path, [], CSV_COLUMNS)
            log.warning("%s has no clips.", path)
        self._cleaner.finish(str(self.folder))
        if lines:
            log.warning("%s", "\n".join(lines))
        log.info("WAV files written by this run: %d", self._converted)
        return list(self._manifests)


def _write_in_parallel(recordings: List[List[Utterance]], max_seconds: float, progress: tqdm) -> Dict[str, Outcome]:
    outcomes: Dict[str, Outcome] = {}
    stop = threading.Event()
    waiting = iter(recordings)  # shared, since a future for each of a million clips would take gigabytes
    cores = usable_cores()

    def work() -> None:
        for utterances in itertools.takewhile(lambda _: not stop.is_set(), waiting):
            outcomes.update(write_recording(utterances, max_seconds, stop))
            progress.update()

    # libsndfile and soxr release the GIL, so threads use every core.
    with ThreadPoolExecutor(cores) as pool:
        try:
            running = {pool.submit(work) for _ in range(cores)}
            while running:
                # A signal that comes just as a wait begins is not seen until it ends.
                finished, running = wait(running, timeout=0.2)
                for worker in finished:
                    worker.result()
        finally:
            stop.set()  # After an error or an interruption, each thread finishes the clip in hand and no more.
    return outcomes


def _write_keeping_earlier(path: Path, rows: Iterable[Sequence[object]], columns: Sequence[str]) -> None:
    """A manifest that is there and differs may hold the user's corrections, or be another corpus's."""
    with keeping_earlier(path) as new:
        write_csv(new, rows, columns)


def existing_folder(path: str) -> Path:
    if os.path.isfile(path):
        refuse_other_kind(read_head(path), path, "a folder")
    if not os.path.isdir(path):
        raise UserError(f"{path} is not a folder on this machine." + " Unpack it first." * os.path.isfile(path))
    return Path(os.path.abspath(path))


def assign_groups(groups: Sequence[str], shares: Shares) -> Optional[Dict[str, str]]:
    """The set of each group, given the group of each clip; None where there are too few to fill every set."""
    sizes = Counter(groups)
    wanted = {name: share * len(groups) for name, share in (("test", shares.test), ("dev", shares.dev)) if share}
    if len(sizes) <= len(wanted):
        return None
    # The order of the hashes owes nothing to the order of the files, and a new speaker does not reshuffle it.
    free = sorted(sizes, key=lambda group: hashlib.sha256(group.encode()).digest())
    assignment = dict.fromkeys(free, "train")
    for filled, (name, size) in enumerate(wanted.items()):
        spare = len(free) - (len(wanted) - filled)  # each later set, training too, needs one group
        chosen: list = []
        total = 0
        for group in free:
            if len(chosen) < spare and abs(total + sizes[group] - size) < abs(total - size):
                chosen.append(group)
                total += sizes[group]
        assignment.update(dict.fromkeys(chosen or [min(free, key=sizes.__getitem__)], name))
        free = [group for group in free if assignment[group] == "train"]
    return assignment


def write_splits(importer: Importer, rows: Sequence[Row], shares: Shares) -> None:
    """Write NAME.csv with every row and, as `shares` asks, NAME-train.csv, -dev and -test, which share no speaker."""
    importer.write(f"{importer.name}.csv", rows, with_speakers=True)
    if not rows:
        return
    groups = [row.speaker for row in rows]
    assignment = assign_groups(groups, shares) if shares != Shares() else {}
    if assignment is None:
        groups = [row.recording for row in rows]
        assignment = assign_groups(groups, shares)
        log.warning(
            "There are too few speakers to hold some out, so recordings are held out instead. Dev and test have "
            "voices that training hears, and will flatter the model."
            if assignment
            else "There are too few recordings to hold some out, so there are no dev and test sets."
        )
    for name in ("train", "dev", "test"):
        members = [row for row, group in zip(rows, groups) if assignment and assignment[group] == name]
        manifest = f"{importer.name}-{name}.csv"
        if members:
            importer.write(manifest, members, with_speakers=True)
        elif (importer.folder / manifest).exists():
            log.warning(
                "%s is from an earlier split, and may share speakers with this one.", importer.folder / manifest
            )
