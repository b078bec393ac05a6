"""What `label` does, in order: load the model, cut, label what is new, screen, write, and account for the rest."""

import logging
import os
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Dict, Iterable, Iterator, List, Mapping, Sequence

import filelock

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.corpus.delivery import Delivery, amount, deliver
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.report import counted, printable, shortened
from deepspeech_training.corpus.rules import IS_HELD_OUT, Resolution
from deepspeech_training.corpus.supervisions import DOUBTFUL, LABELLED, MODEL, TO_TRANSCRIBE, Supervision
from deepspeech_training.errors import UserError
from deepspeech_training.importers.pipeline import SHOWN_SKIPS
from deepspeech_training.io.progress import Forecast, Progress, clock_time
from deepspeech_training.io.storage import check_destinations, replacing
from deepspeech_training.labelling.cutting import Clip, Cutter, find_sources
from deepspeech_training.labelling.journal import Journal
from deepspeech_training.labelling.next_clips import most_worth
from deepspeech_training.labelling.own_model import OwnModel
from deepspeech_training.labelling.screening import SHORTEST_SECONDS, Label, Screening
from deepspeech_training.labelling.settings import LabelSettings
from deepspeech_training.runtime.audio.reading import read_audio
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.teachers.files import find_teacher, plain_language
from deepspeech_training.teachers.labeller import Hypothesis, Labeller

log = logging.getLogger(__name__)

MANIFEST, SKIPPED = "labelled.csv", "labelled-skipped.log"
WORK = "labelled-work"  # a folder, so that `build` does not take its files for manifests
_VERSION = 1  # of what is kept there, and of how a model's hypotheses are found
_LONGEST_QUOTE = 200
_RARE_SHARE = 0.01  # of the clips


def label_recordings(settings: LabelSettings) -> Path:
    """Gives the manifest. A recording that cannot be read is listed, and the others go on."""
    if is_remote(settings.target) or not settings.target:
        raise UserError(f"TARGET must be a folder on this machine, not {settings.target!r}.")
    return _Job(settings).run()


def _open_labeller(settings: LabelSettings) -> Labeller:
    if settings.model:
        compute = replace(settings.model.compute, intra_op_threads=settings.threads)
        return OwnModel(replace(settings.model, compute=compute), settings.decoder)
    files = find_teacher(settings.teacher, settings.teacher_language or settings.language)
    from deepspeech_training.teachers.models import load_teacher  # which imports PyTorch

    return load_teacher(files, settings.precision, settings.threads, settings.device)


def _amount(clips: Iterable[Clip]) -> str:
    return amount(clip.span.seconds for clip in clips)


class _Job:
    """One run. It holds a few facts for each clip, and the audio of one batch."""

    def __init__(self, settings: LabelSettings) -> None:
        self._settings = settings
        self._target = Path(os.path.abspath(settings.target))
        self._work = self._target / WORK
        self._skipped_files: List[str] = []

    def run(self) -> Path:
        check_destinations([(str(self._target / MANIFEST), "TARGET")], [self._settings.source])
        sources = find_sources(self._settings.source, self._target, self._skip, self._settings.speaker_pattern)
        corpus = Corpus(self._target)
        with _open_labeller(self._settings) as labeller, self._locked():
            log.info("Cutting %s at pauses.", counted(len(sources), "recording"))
            journal = Journal(self._work / f"cuts-{_VERSION}.jsonl")
            clips = Cutter(self._settings, corpus, journal, self._skip).cut_all(sources)
            resolution = Resolution(corpus.supervisions)
            by_reason: Dict[str, List[Clip]] = defaultdict(list)
            for clip in clips:
                by_reason[resolution.why_settled(clip.span, MODEL)].append(clip)
            labels = self._labels(by_reason.pop("", []), labeller)
            screening = Screening(labels, self._settings, labeller)
            screening.run()
            self._write(labels, by_reason, labeller.name)
        self._advise(labels, screening, labeller)
        return self._target / MANIFEST

    def _skip(self, path: str, kind: str, reason: str) -> None:
        self._skipped_files.append(f"{path}: {kind}: {reason}")

    def _locked(self) -> ExitStack:
        self._work.mkdir(parents=True, exist_ok=True)
        stack = ExitStack()
        try:
            stack.enter_context(filelock.FileLock(str(self._work / ".lock"), timeout=0))
        except filelock.Timeout:
            raise UserError(f"Another `label` is writing to {self._target}. Wait for it, or name another.") from None
        return stack

    def _labels(self, clips: Sequence[Clip], labeller: Labeller) -> List[Label]:
        """Each model has a journal of its own, so going back to one costs nothing."""
        journal = Journal(self._work / f"readings-{_VERSION}-{labeller.identity[:16]}.jsonl")
        long_enough = [clip for clip in clips if clip.span.seconds >= SHORTEST_SECONDS]
        new = [clip for clip in long_enough if clip.key not in journal.entries]
        if len(new) < len(long_enough):
            log.info("Done already: %s.", _amount(clip for clip in long_enough if clip.key in journal.entries))
        if new:
            log.info("To label: %s.", _amount(new))
            self._transcribe_clip(new, labeller, journal)
        return [
            Label(clip, Hypothesis(*journal.entries[clip.key]))
            if clip.span.seconds >= SHORTEST_SECONDS
            else Label(clip, Hypothesis("", 0.0), fault=("too short", f"it lasts under {SHORTEST_SECONDS} s"))
            for clip in clips
        ]

    def _transcribe_clip(self, clips: Sequence[Clip], labeller: Labeller, journal: Journal) -> None:
        left = sum(clip.span.seconds for clip in clips)
        forecast, size = Forecast(work="labelling"), self._settings.batch_size
        forecast.note(left)
        with Progress("Labelling", left, shown=True) as progress:
            for batch in (clips[start : start + size] for start in range(0, len(clips), size)):
                hypotheses = labeller.transcribe(
                    [read_audio(str(self._target / clip.wav), SAMPLE_RATE) for clip in batch]
                )
                journal.add({clip.key: hypothesis for clip, hypothesis in zip(batch, hypotheses)})
                if batch[0] is clips[0]:  # A wrong language or model shows at once.
                    log.info("It begins: %s", printable(shortened(hypotheses[0].text, _LONGEST_QUOTE)))
                seconds = sum(clip.span.seconds for clip in batch)
                left -= seconds
                progress.step(seconds)
                forecast.note(left)

    def _supervision(self, label: Label, labeller: str) -> Supervision:
        clip, audio = label.clip, str(label.clip.source.audio)
        size = (self._target / clip.wav).stat().st_size
        cells = {"wav_filesize": str(size), "transcript": label.transcript, "speaker": clip.source.speaker}
        cells.update(labelled_by=f"model:{labeller}", confidence=f"{label.hypothesis.confidence:.3f}", recording=audio)
        cells.update(start=f"{clip.span.start:.3f}", end=f"{clip.span.end:.3f}")
        return Supervision(clip.wav, clip.span, cells, audio, MANIFEST)

    def _write(self, labels: Sequence[Label], settled: Mapping[str, List[Clip]], labeller: str) -> None:
        """`settled` has the clips that needed no label, by the reason."""
        kept = [label for label in labels if not label.fault]
        with replacing(str(self._target / SKIPPED)) as file:
            for line in [*self._skipped_files, *_dropped(labels)]:
                file.write(f"{printable(line)}\n".encode())
        account = list(self._account(labels))
        if not (kept or settled or most_worth(labels, self._settings.to_transcribe)):  # An earlier manifest stays.
            raise UserError("\n".join(["No clip could be labelled.", *account]))
        confidence = f", median confidence {median(label.hypothesis.confidence for label in kept):.2f}" if kept else ""
        log.info("Model-labelled: %s%s", _amount(label.clip for label in kept), confidence)
        for reason in settled.keys() - {IS_HELD_OUT}:  # The corpus counts those, and so does `build`.
            log.info("Not labelled, as %s: %s.", reason, _amount(settled[reason]))
        held_out = [Label(clip, Hypothesis("", 0.0)) for clip in settled.get(IS_HELD_OUT, ())]
        rows = {label.clip: self._supervision(label, labeller) for label in (*kept, *held_out)}
        for label in most_worth(labels, self._settings.to_transcribe):
            draft = self._supervision(replace(label, transcript=label.transcript or label.words), labeller)
            rows[label.clip] = replace(draft, whole=TO_TRANSCRIBE, state=DOUBTFUL if label.fault else draft.state)
        names = [MANIFEST, TO_TRANSCRIBE] if self._settings.to_transcribe else [MANIFEST]
        delivery = Delivery(LABELLED, os.path.abspath(self._settings.source), list(rows.values()), names)
        for name, listed in deliver(self._target, delivery).items():
            log.info("%s: %s", self._target / name, amount(row.span.seconds for row in listed))
        if account:
            log.log(logging.WARNING if self._skipped_files else logging.INFO, "%s", "\n".join(account))

    def _account(self, labels: Sequence[Label]) -> Iterator[str]:
        kinds = Counter(label.fault[0] for label in labels if label.fault)
        for kind, _ in kinds.most_common():
            dropped = [label for label in labels if label.fault and label.fault[0] == kind]
            yield f"Dropped, {kind}: {_amount(label.clip for label in dropped)}"
        if self._skipped_files:
            yield f"Not used, or only in part: {counted(len(self._skipped_files), 'file')}."
            yield from map(printable, self._skipped_files[:SHOWN_SKIPS])
        if kinds or self._skipped_files:
            yield f"Each is in {self._target / SKIPPED}, with its reason."

    def _advise(self, labels: Sequence[Label], screening: Screening, labeller: Labeller) -> None:
        kept = [label for label in labels if not label.fault]
        language = self._settings.teacher_language or self._settings.language
        languages = Counter(
            label.hypothesis.likeliest_language for label in kept if label.hypothesis.likeliest_language
        )
        for likeliest, count in languages.most_common(1):
            if 2 * count > len(kept) and plain_language(likeliest) != plain_language(language):
                log.warning(
                    "The teacher takes most of these clips for %s, not %s. Read some labels: they may be translations.",
                    *(likeliest, language),
                )
        if screening.plain_letters:
            pairs = ", ".join(f"{letter} as {plain}" for letter, plain in sorted(screening.plain_letters.items()))
            log.info("The alphabet lacks some accents, so the labels have %s.", pairs)
        if not (self._settings.text.alphabet or labeller.alphabet):
            clips_with = Counter(character for label in kept for character in set(label.transcript))
            rare = sorted(character for character, count in clips_with.items() if count < _RARE_SHARE * len(kept))
            log.info(
                "Training skips a clip that its alphabet cannot spell, and --filter_alphabet leaves those out now.%s",
                f" Few clips have these: {shortened(' '.join(rare), _LONGEST_QUOTE)}" if rare else "",
            )


def _dropped(labels: Sequence[Label]) -> Iterator[str]:
    for label in labels:
        if label.fault:
            source, span, _ = label.clip
            place = f"{source.audio} {clock_time(span.start)}-{clock_time(span.end)}"
            yield f"{place}: {': '.join(label.fault)}: {shortened(label.hypothesis.text, 500)!r}: {label.clip.wav}"
