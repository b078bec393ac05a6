"""Transcribing recordings to files. Pieces of neighbouring recordings share batches, so short files go fast too."""

import itertools
import logging
from dataclasses import dataclass
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple, Union

from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import Progress
from deepspeech_training.io.storage import file_digest
from deepspeech_training.jobs.fill import LONGEST_UNCUT_SECONDS, fill
from deepspeech_training.loading import ModelSource, open_recognizer
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import read_blocks, stated_seconds
from deepspeech_training.runtime.decoding.decoder import make_decoder
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.formats import WITH_WORD_TIMES
from deepspeech_training.runtime.model import AcousticModel
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.runtime.segmentation import CuttingSettings, Piece
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import Draft
from deepspeech_training.transcription.outputs import free_path, write_draft, write_segments
from deepspeech_training.transcription.settings import FileSettings, OneShotSettings
from deepspeech_training.transcription.tasks import Task, plan_tasks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TranscriptionSettings:
    """All the settings of `transcribe`."""

    files: FileSettings
    model: ModelSource
    decoder: DecoderSettings = DecoderSettings()
    cutting: CuttingSettings = CuttingSettings()
    show_progress: bool = True


class TranscriptionResult(NamedTuple):
    """The paths of the files that were written, and of the recordings that could not be read."""

    written: List[str]
    unreadable: List[str]


def transcribe_files(settings: TranscriptionSettings) -> TranscriptionResult:
    """A recording that cannot be read is reported and gets no output; the others go on."""
    tasks = plan_tasks(settings.files, [settings.model.path, settings.decoder.scorer_path])
    timed = sorted({name for task in tasks for name in task.outputs if name in WITH_WORD_TIMES})
    if timed and settings.decoder.decoder == "ds_ctcdecoder":
        raise UserError(f"{' and '.join(timed)} need word times, which ds_ctcdecoder lacks. Leave out --decoder.")
    result = TranscriptionResult([], [])
    if not tasks:
        return result
    if tasks[0].filling:
        return TranscriptionResult([_write_filled_copy(tasks[0], settings)], [])
    channel = settings.files.channel
    lengths = [stated_seconds(task.audio) for task in tasks]
    with open_recognizer(settings.model, settings.decoder, settings.cutting) as recognizer:  # noqa: SIM117
        with Progress("Transcribing", sum(lengths), settings.show_progress) as progress:
            for index, events in itertools.groupby(_recognized(recognizer, tasks, channel), key=lambda event: event[0]):
                segments = _segments((outcome for _, outcome in events), tasks[index], lengths[index], progress)
                _write(tasks[index], segments, lengths[index], settings, result)
    return result


# A recording gives its pieces, or their segments, and then its ending: the error that stopped it, or None.
_Ending = Optional[AudioError]


def _pieces(
    recognizer: Recognizer, tasks: Sequence[Task], channel: Optional[int]
) -> Iterator[Tuple[int, Union[Piece, _Ending]]]:
    for index, task in enumerate(tasks):
        try:
            yield from ((index, piece) for piece in recognizer.pieces(task.audio, channel=channel))
        except AudioError as error:
            yield index, error
        else:
            yield index, None


def _recognized(
    recognizer: Recognizer, tasks: Sequence[Task], channel: Optional[int]
) -> Iterator[Tuple[int, Union[Segment, _Ending]]]:
    events = _pieces(recognizer, tasks, channel)
    for batch in recognizer.in_batches(
        events, lambda event: len(event[1].samples) if isinstance(event[1], Piece) else 0
    ):
        segments = iter(recognizer.recognize([item for _, item in batch if isinstance(item, Piece)]))
        yield from ((index, next(segments) if isinstance(item, Piece) else item) for index, item in batch)


def _segments(
    outcomes: Iterator[Union[Segment, _Ending]], task: Task, seconds: float, progress: Progress
) -> Iterator[Segment]:
    position, has_words = 0.0, False
    for outcome in outcomes:
        if isinstance(outcome, AudioError):
            raise outcome
        reached = outcome.end if outcome else max(position, seconds)
        progress.step(reached - position)
        position = reached
        if outcome and outcome.text:
            has_words = True
            yield outcome
    if not has_words:
        log.warning("No words were heard in %s.", task.audio)


def _write(
    task: Task,
    segments: Iterator[Segment],
    seconds: float,
    settings: TranscriptionSettings,
    result: TranscriptionResult,
) -> None:
    drafts = {name: Draft(path, settings.model.name, task.audio, seconds) for name, path in task.outputs.items()}
    try:
        paths = write_segments(segments, drafts, settings.files.force)
    except AudioError as error:
        log.error("%s", error)
        result.unreadable.append(task.audio)
    else:
        log.info("Transcribed %s to %s", task.audio, ", ".join(paths))
        result.written.extend(paths)


def _write_filled_copy(task: Task, settings: TranscriptionSettings) -> str:
    assert task.filling
    ((name, path),) = task.outputs.items()
    if task.filling.file.pauses_are_slots and settings.decoder.decoder == "ds_ctcdecoder":
        raise UserError("Filling a TextGrid needs word times, which ds_ctcdecoder lacks. Leave out --decoder.")
    original = file_digest(settings.files.source)
    with open_recognizer(settings.model, settings.decoder, settings.cutting) as recognizer:
        content = fill(recognizer, task.filling, settings.model.name, path, settings.files, settings.show_progress)
    path = free_path(path, name, settings.files.force, is_copy=True)
    write_draft(path, content, original=original)
    log.info("Transcribed %s to %s, a copy of %s", task.audio, path, settings.files.source)
    return path


_COUNTING_RATE = 16000


def measure_audio(path: str) -> float:
    """Its seconds, from reading all of it, so that a fault anywhere in it is found before training."""
    try:
        # Damage that leaves it readable is named once, when it is transcribed.
        blocks = read_blocks(path, _COUNTING_RATE, on_damage=lambda *_: None)
        return sum(map(len, blocks)) / _COUNTING_RATE
    except AudioError as error:
        raise UserError(f"Cannot use --one_shot_infer {error}") from None


class OneShot:
    """The transcription of one file. Making one checks the scorer, which needs no weights, before any training."""

    def __init__(self, alphabet: Alphabet, settings: OneShotSettings) -> None:
        self._audio, self._decoder = settings.audio, make_decoder(alphabet, settings.decoder)
        self._channel = settings.channel

    def run(self, network: AcousticModel) -> str:
        recognizer = Recognizer(network, self._decoder)
        if measure_audio(self._audio) > LONGEST_UNCUT_SECONDS:
            return recognizer.transcribe(self._audio, channel=self._channel).text
        return recognizer.transcribe_clip(self._audio, channel=self._channel).text
