"""What `align` does, in order: find the readings, align each one or take it as it was saved, cut, and account."""

import logging
import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Dict, Iterable, Iterator, List, Sequence

from deepspeech_training.aligning.alignment import Alignment, PlacedWord, align, load_alignment, save_alignment
from deepspeech_training.aligning.cutting import Clip
from deepspeech_training.aligning.forward_pass import ForwardPass
from deepspeech_training.aligning.left_out import LeftOut
from deepspeech_training.aligning.script import Script
from deepspeech_training.aligning.search import Search
from deepspeech_training.aligning.settings import AlignSettings
from deepspeech_training.aligning.sources import Reading, find_readings
from deepspeech_training.aligning.word_times import write_word_times
from deepspeech_training.corpus.clip_files import wav_name
from deepspeech_training.corpus.delivery import Delivery, amount, deliver
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.report import counted
from deepspeech_training.corpus.supervisions import ALIGNED, Supervision
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, write_recording
from deepspeech_training.importers.folder import MAX_TEXT_BYTES
from deepspeech_training.importers.pipeline import SHOWN_SKIPS
from deepspeech_training.io.progress import Progress, clock_time
from deepspeech_training.io.storage import check_destinations, digest
from deepspeech_training.loading import model_digest, open_network
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import read_blocks, stated_seconds
from deepspeech_training.runtime.base.files import file_stamp, is_remote, read_text
from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.text.cleaner import Cleaner

log = logging.getLogger(__name__)

MANIFEST, LEFT_OUT = "aligned.csv", "aligned-skipped.log"
# All else is in folders, where `build` does not take it for a manifest.
CLIPS, TIMES, WORK = "aligned-wav", "aligned-times", "aligned-work"
_VERSION = 2  # of what is saved for each recording, and of how that is found


def align_recordings(settings: AlignSettings) -> Path:
    """Gives the manifest. A recording or a text that cannot be read is listed, and the others go on."""
    if is_remote(settings.target):
        raise UserError(f"TARGET must be a folder on this machine, not {settings.target}.")
    target, left_out = Path(os.path.abspath(settings.target)), LeftOut()
    check_destinations([(str(target / MANIFEST), "TARGET")], [])
    corpus = Corpus(target)  # One that cannot be read must not show only after hours.
    readings = find_readings(
        settings.source,
        settings.text,
        target / CLIPS,
        left_out.add_file,
        settings.text_extension,
        settings.speaker_pattern,
    )
    if not readings:
        raise UserError("\n".join(["No recording has a text.", *left_out.files[:SHOWN_SKIPS]]))
    by_text: Dict[Path, List[Reading]] = defaultdict(list)
    for reading in readings:
        by_text[reading.text].append(reading)
    seconds = sum(stated_seconds(str(reading.audio)) for reading in readings)
    with open_network(settings.model) as network, Progress("Aligning", seconds, shown=True) as progress:
        transcripts = settings.transcripts.for_corpus(str(target), _readable(by_text), network.alphabet)
        job = _Job(replace(settings, transcripts=transcripts), corpus, network, left_out, progress)
        for text, its_readings in by_text.items():
            job.align_text(text, its_readings)
    return job.finish()


def _readable(texts: Iterable[Path]) -> Iterator[str]:
    for text in texts:
        with suppress(UserError):  # It is listed when its turn comes.
            yield read_text(str(text), max_bytes=MAX_TEXT_BYTES)


def _amount(rows: Sequence[Supervision], seconds: float) -> str:
    kept = sum(row.span.seconds for row in rows)
    return f"{counted(len(rows), 'clip')}, {clock_time(kept)} of {clock_time(seconds)} ({kept / seconds:.0%})"


class _Job:
    """One run, which holds one text and one recording's alignment at a time."""

    def __init__(
        self, settings: AlignSettings, corpus: Corpus, network: AcousticModel, left_out: LeftOut, progress: Progress
    ) -> None:
        self._settings, self._corpus, self._target, self._network = settings, corpus, corpus.folder, network
        self._left_out, self._progress = left_out, progress
        self._lengths = (settings.min_seconds, settings.max_seconds)
        self._channel = channel_index(settings.channel)
        self._inputs = digest(_VERSION, model_digest(network), self._lengths, self._channel)
        self._rows: List[Supervision] = []
        self._seconds = 0.0
        self._cleaner = Cleaner(settings.transcripts)

    def align_text(self, text: Path, readings: Sequence[Reading]) -> None:
        try:
            script = self._script(text)
        except UserError as error:
            self._left_out.add_file("", "unusable text", str(error))
            return
        if len(readings) > 1:
            log.info("%s is the text of %d recordings.", text, len(readings))
        search = Search(script, self._network.alphabet)
        inputs = digest(self._inputs, script.digest())
        found: List[PlacedWord] = []
        is_any_readable = False
        for reading in readings:
            try:
                alignment = self._alignment(reading, search, inputs)
            except AudioError as error:
                self._left_out.add_file(str(reading.audio), error.kind, error.reason)
                continue
            self._write(reading, script, alignment)
            found += alignment.words
            is_any_readable = True
        if is_any_readable:
            self._left_out.add_text(text, script, found)

    def _script(self, text: Path) -> Script:
        printed = read_text(str(text), max_bytes=MAX_TEXT_BYTES)
        script = Script(printed, self._settings.transcripts, self._network.alphabet)
        self._cleaner.count_in(script.cleaner)
        if not script.words:
            raise UserError(f"{text} has no words.")
        if not (script.labels < self._network.alphabet.size).any():
            first, fault = script.as_printed(0, 1)[:40], script.words[0].fault or "it is not in the model's alphabet"
            raise UserError(f"{text} has no word that this model can listen for. The first is {first!r}: {fault}.")
        return script

    def _alignment(self, reading: Reading, search: Search, text_inputs: str) -> Alignment:
        audio, saved = str(reading.audio), self._target / WORK / f"{reading.name}.json"
        inputs = digest(text_inputs, file_stamp(audio))
        alignment = load_alignment(saved, inputs)
        if alignment:
            log.info("Done already: %s.", audio)
            self._progress.step(alignment.seconds)
        else:
            # The clips' writer stops at a hole too, since all later speech comes early.
            samples = read_blocks(audio, self._network.features.sample_rate, stop_at_hole=True, channel=self._channel)
            alignment = align(ForwardPass(self._network, samples, self._progress.step), search, self._lengths)
            save_alignment(saved, inputs, alignment)
        return alignment

    def _write(self, reading: Reading, script: Script, alignment: Alignment) -> None:
        good = [clip for clip in alignment.clips if clip.score >= self._settings.min_score]
        rows = self._write_clips(reading, script, alignment, good) if good else []
        self._left_out.add_audio(reading, script, alignment, good)
        write_word_times(self._target / TIMES / reading.name, self._settings.formats, script, alignment)
        self._seconds += alignment.seconds
        self._rows += rows
        if alignment.words:
            log.info("%s: %s", reading.audio, _amount(rows, alignment.seconds))
        else:
            reason = f"nothing of {reading.text.name} was heard in it. Is that its text, in the model's language?"
            self._left_out.add_file(str(reading.audio), "no match", reason)

    def _write_clips(
        self, reading: Reading, script: Script, alignment: Alignment, clips: Sequence[Clip]
    ) -> List[Supervision]:
        """A clip's name tells its recording and its times, so an earlier manifest's clips stay as they are."""
        audio, stem = str(reading.audio), str(self._target / CLIPS / reading.name)
        spans = [(clip.start_time, clip.end_time) for clip in clips]
        utterances = [
            Utterance(audio, audio, wav_name(stem, audio, span, self._channel), "", span=span, channel=self._channel)
            for span in spans
        ]
        outcomes = write_recording(utterances, self._settings.max_seconds)
        rows = []
        for clip, span, utterance in zip(clips, spans, utterances):
            outcome = outcomes[utterance.wav]
            if isinstance(outcome, AudioError):
                self._left_out.add_file(audio, outcome.kind, outcome.reason)
                continue
            numbers = alignment.numbers(clip)
            cells = {"transcript": script.transcript(*numbers), "speaker": reading.speaker}
            cells.update(score=str(round(clip.score, 3)), recording=audio, start=str(span[0]), end=str(span[1]))
            cells.update(original=script.as_printed(*numbers))
            row = self._corpus.supervision(outcome.wav, audio, span[0], outcome.seconds, cells, utterance.channel)
            rows.append(replace(row, manifest=MANIFEST))
        return rows

    def finish(self) -> Path:
        manifest, left_out, rows = self._target / MANIFEST, self._left_out, self._rows
        left_out.write(self._target / LEFT_OUT)
        account = [*left_out.summary(), f"All that is left out is listed in {self._target / LEFT_OUT}."]
        if not rows:  # An earlier manifest stays.
            raise UserError("\n".join(["No clip could be made.", *left_out.files[:SHOWN_SKIPS], *account]))
        score = median(float(row.cells["score"]) for row in rows)
        log.info("Aligned: %s, median score %.2f", _amount(rows, self._seconds), score)
        delivery = Delivery(ALIGNED, os.path.abspath(self._settings.source), rows, [MANIFEST])
        log.info("%s: %s", manifest, amount(row.span.seconds for row in deliver(self._target, delivery)[MANIFEST]))
        if left_out.lines:
            log.info("%s", "\n".join(account))
        if left_out.files:
            shown = "\n".join(left_out.files[:SHOWN_SKIPS])
            log.warning("Not used: %s.\n%s", counted(len(left_out.files), "file"), shown)
        self._cleaner.finish(str(self._target))
        self._warn_of_new_characters()
        return manifest

    def _warn_of_new_characters(self) -> None:
        alphabet = self._network.alphabet
        texts = (alphabet.normalize(row.transcript) for row in self._rows)
        counts = Counter(character for text in texts for character in alphabet.unknown_characters(text))
        if counts:
            log.warning(
                "The transcripts have %s that the model's alphabet lacks: %s. To train on them, make a new alphabet "
                "with `check --write_alphabet`. To leave those words out, align with --filter_alphabet.",
                counted(len(counts), "character"),
                ", ".join(f"{character!r} ({count})" for character, count in counts.most_common(SHOWN_SKIPS)),
            )
