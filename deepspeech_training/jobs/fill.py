"""Filling the empty annotations of a person's ELAN file or TextGrid, in a copy."""

import logging
from typing import Dict, List, NamedTuple, Optional, Sequence

from deepspeech_training.corpus.drafts import make_mark
from deepspeech_training.errors import UserError
from deepspeech_training.importers.microphones import Microphones, parse_tier_sources
from deepspeech_training.importers.tier_choice import UnclearTiers
from deepspeech_training.importers.tiers import Annotation
from deepspeech_training.io.progress import Progress
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import EMPTY, AudioError
from deepspeech_training.runtime.audio.reading import decode, stated_seconds
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.formats import without_controls
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.transcription.segmented import Filling, SegmentedFile, Slot
from deepspeech_training.transcription.settings import FileSettings

log = logging.getLogger(__name__)

LONGEST_UNCUT_SECONDS = 60


class _Source(NamedTuple):
    """Where a tier's speech is heard."""

    audio: str
    channel: Optional[int]  # from 0
    offset: float


def fill(
    recognizer: Recognizer, filling: Filling, model: str, path: str, settings: FileSettings, show_progress: bool
) -> bytes:
    """The content of the copy that is to go to `path`. Each annotation is transcribed by itself."""
    file, slots = filling.file, filling.empty
    if file.pauses_are_slots:
        slots = filling.spoken(_moments_of_words(recognizer, file.recording, settings.channel, show_progress))
    sources = _sources(file, slots, settings)
    texts = {}
    with Progress("Filling", sum(slot.end - slot.start for slot in slots), show_progress) as progress:
        for slot in slots:
            texts[slot] = without_controls(_transcribe(recognizer, sources[slot.tier], slot))
            progress.step(slot.end - slot.start)
    texts = {slot: text for slot, text in texts.items() if text}
    if not texts:
        raise UserError(f"No words of {file.recording} were heard in the empty annotations of {file.path}.")
    names = dict.fromkeys(repr(file.tiers[slot.tier].name) for slot in texts)
    log.info("Filled %d of %d empty annotations, in %s.", len(texts), len(filling.empty), ", ".join(names))
    marks = {slot: make_mark(model, text, (slot.start, slot.end)) for slot, text in texts.items()}
    return file.filled(texts, marks, path)


def _moments_of_words(recognizer: Recognizer, audio: str, channel: Optional[int], show_progress: bool) -> List[float]:
    moments: List[float] = []
    position = 0.0
    with Progress("Finding the turns", stated_seconds(audio), show_progress) as progress:
        for segment in recognizer.segments(audio, channel=channel):
            moments += [(word.start + word.end) / 2 for word in segment.words]
            progress.step(segment.end - position)
            position = segment.end
    return moments


def _sources(file: SegmentedFile, wanted: Sequence[Slot], settings: FileSettings) -> Dict[int, _Source]:
    """By tier: the microphone that `import` will cut its clips from."""
    channel, spoken = channel_index(settings.channel), set(wanted)
    if is_remote(file.recording):
        return {slot.tier: _Source(file.recording, channel, 0) for slot in wanted}
    microphones = Microphones(file.offsets, parse_tier_sources(settings.tier_sources), channel)
    sources = {}
    for at in {slot.tier for slot in wanted}:
        slots = (slot for slot in file.slots if slot.tier == at and (slot.text or slot in spoken))
        turns = [Annotation(slot.start, slot.end, slot.text) for slot in slots]
        try:
            own = microphones.of(file.tiers[at]._replace(annotations=turns))
        except UnclearTiers as error:
            raise UserError(f"{file.path}: {error}.") from None
        sources[at] = _Source(str(own.recording), own.channel, file.offsets[own.recording])
    return sources


def _transcribe(recognizer: Recognizer, source: _Source, slot: Slot) -> str:
    start = max(0, slot.start + source.offset)
    try:
        sound = decode(source.audio, start=start, seconds=slot.end - slot.start, channel=source.channel)
    except AudioError as error:
        if error.kind != EMPTY:
            raise
        log.warning("The annotation at %.2f s stays empty: %s", slot.start, error)
        return ""
    if slot.end - slot.start > LONGEST_UNCUT_SECONDS:
        return recognizer.transcribe(sound.samples, sound.rate).text
    return recognizer.transcribe_clip(sound.samples, sound.rate).text
