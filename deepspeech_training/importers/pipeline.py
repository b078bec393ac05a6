"""What every importer does with its utterances: clean, convert, filter, account for each, and deliver them."""

import logging
import os
import threading
from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Dict, Iterable, List, Optional, Sequence, Tuple

import numpy as np
from tqdm import tqdm

from deepspeech_training.corpus.check import TOO_SHORT
from deepspeech_training.corpus.clips import frames_needed
from deepspeech_training.corpus.delivery import Delivery, deliver, source_name
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.report import printable
from deepspeech_training.corpus.splits import Shares
from deepspeech_training.corpus.store import row_key
from deepspeech_training.corpus.supervisions import ALIGNED, LABELLED, TO_TRANSCRIBE, Supervision
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Outcome, Utterance, Written, write_recording
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.io.progress import clock_time, counting
from deepspeech_training.io.storage import write_file
from deepspeech_training.io.threads import for_each
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import TOO_LONG, AudioError
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.features import Framing
from deepspeech_training.text.cleaner import Cleaner
from deepspeech_training.text.corpus_rules import Rejected, Rule

log = logging.getLogger(__name__)

SHOWN_SKIPS = 10


@dataclass(frozen=True)
class CorpusRules:
    """How one corpus's transcripts are cleaned, and which of its clips are too long or too short."""

    clean: Optional[Rule] = None  # None: the cleaner's own
    max_seconds: float = 60.0
    min_seconds: float = 0.0
    min_seconds_per_character: float = 0.0
    shares: Shares = Shares()  # to hold out, unless the user gives others


class Importer:
    """One import into `target`, from `root` if sources of one name are to add up. `finish` writes the manifests."""

    def __init__(self, name: str, target: str, rules: CorpusRules, settings: ImportSettings, root: str = "") -> None:
        is_taken = f"{name.lower()}.csv" in (f"{ALIGNED}.csv", f"{LABELLED}.csv", TO_TRANSCRIBE)
        self.name, self._root = name + "-import" * is_taken, root
        self.folder = folder = Path(os.path.abspath(target))
        self._corpus = Corpus(folder)  # One that cannot be read must not show only after hours.
        labels = (each for each in self._corpus.supervisions if each.source == LABELLED)
        self._labels = {row_key(os.path.join(folder, each.wav)): each.given or each.transcript for each in labels}
        self._rules, self._text, self.settings = rules, settings.text, settings
        self.channel = channel_index(settings.channel)
        self.shares = rules.shares.given(settings.dev_fraction, settings.test_fraction)
        self.wavs = folder / f"{self.name}-wav"
        self._cleaner = Cleaner(settings.text, rules.clean)
        self._has_letters = rules.clean is not None
        self._max_seconds = settings.max_seconds or rules.max_seconds
        self._manifests: List[str] = []
        self._rows: List[Supervision] = []
        self._shares: Optional[Shares] = None
        self._kinds: Counter = Counter()
        self._skips: List[str] = []
        self._converted = 0

    def skip(self, origin: str, kind: str, reason: str) -> None:
        self._kinds[kind] += 1
        self._skips.append(printable(": ".join(filter(None, (origin, kind, reason)))))

    def convert(self, utterances: Iterable[Utterance], progress: Optional[tqdm] = None) -> List[Supervision]:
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
            if self.channel is not None and not self._root:  # A public corpus's importer knows no channels.
                wav = f"{os.path.splitext(utterance.wav)[0]}-channel{self.channel + 1}.wav"
                utterance = utterance._replace(wav=wav, channel=self.channel)
            accepted.append(utterance._replace(transcript=transcript))
            recordings[utterance.audio, utterance.channel].append(accepted[-1])
        outcomes: Dict[str, Outcome] = {}
        stop = threading.Event()
        with counting("Converting", len(recordings), "file") if progress is None else nullcontext(progress) as bar:
            groups = list(recordings.values())
            for_each(lambda group: outcomes.update(self._write_clips(group, stop)), groups, usable_cores(), bar, stop)
        rows = [self._row(utterance, outcomes[utterance.wav]) for utterance in accepted]
        return [row for row in rows if row]

    def _write_clips(self, utterances: List[Utterance], stop: threading.Event) -> Dict[str, Outcome]:
        outcomes = write_recording(utterances, self._max_seconds, stop)
        for utterance in utterances:
            outcome = outcomes.get(utterance.wav)
            if isinstance(outcome, Written) and not stop.is_set():
                self._corpus.recording(_sound_file(utterance, outcome))  # here, since threads share the decoding
                break
        return outcomes

    def _row(self, utterance: Utterance, outcome: Outcome) -> Optional[Supervision]:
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
            cells = {"transcript": text, "speaker": utterance.speaker}
            if utterance.labelled_by and not self._is_corrected_label(utterance):
                cells["labelled_by"] = utterance.labelled_by
            audio, start = _sound_file(utterance, outcome), utterance.span[0] if utterance.span else 0.0
            return self._corpus.supervision(outcome.wav, audio, start, seconds, cells, utterance.channel)
        return None

    def _is_corrected_label(self, utterance: Utterance) -> bool:
        """Whoever corrects a copy of labelled.csv leaves its labelled_by as it is."""
        label = self._labels.get(row_key(utterance.audio))
        return label is not None and label != utterance.transcript

    def write(self, name: str, rows: Sequence[Supervision], with_speakers: bool = False) -> None:
        """Give these rows a manifest of their own, as a corpus with its own splits has."""
        self._manifests.append(name)
        for row in rows:
            cells = {column: cell for column, cell in row.cells.items() if with_speakers or column != "speaker"}
            self._rows.append(replace(row, cells=cells, manifest=name))

    def split_and_finish(self, rows: Sequence[Supervision]) -> List[Path]:
        """For a corpus with no splits of its own: NAME.csv gets every row, and NAME-train.csv and the rest a share."""
        self._rows, self._shares = list(rows), self.shares
        return self.finish()

    def finish(self) -> List[Path]:
        report = self.folder / f"{self.name}-skipped.log"
        lines = []
        if self._skips:
            write_file(str(report), "".join(f"{line}\n" for line in self._skips).encode("utf-8"))
            counts = ", ".join(f"{count} {kind}" for kind, count in self._kinds.most_common())
            lines = [f"Skipped {len(self._skips)} ({counts}). All are in {report}.", *self._skips[:SHOWN_SKIPS]]
        elif report.exists():
            report.unlink()
        if not self._rows:  # Earlier manifests stay.
            raise UserError("\n".join(["Nothing could be imported.", *lines]))
        self._cleaner.finish(str(self.folder))
        source = source_name(self._corpus, self.name, self._root, self._rows) if self._shares else self.name
        manifests = deliver(self.folder, Delivery(source, self._root, self._rows, self._manifests, self._shares))
        for name, rows in manifests.items():
            if rows:
                facts = clock_time(sum(row.span.seconds for row in rows)), len(rows), len({row.speaker for row in rows})
                log.info("%s: %s, clips %d, speakers %d", self.folder / name, *facts)
            else:
                log.warning("%s has no clips.", self.folder / name)
        if lines:
            log.warning("%s", "\n".join(lines))
        log.info("WAV files written by this run: %d", self._converted)
        return [self.folder / name for name in manifests]


def _sound_file(utterance: Utterance, clip: Written) -> str:
    return utterance.audio if utterance.content is None else clip.wav


def existing_folder(path: str) -> Path:
    if os.path.isfile(path):
        raise UserError(f"{path} is a file, not a folder. Give its folder or, if it is an archive, unpack it first.")
    if not os.path.isdir(path):
        raise UserError(f"{path} is not a folder on this machine.")
    return Path(os.path.abspath(path))
