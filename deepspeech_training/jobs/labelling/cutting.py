"""Finding the recordings, and cutting each into WAV files at its pauses, once."""

import logging
import os
import re
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional

from deepspeech_training.data.check import DUPLICATE
from deepspeech_training.data.importers.audio_files import SAMPLE_RATE
from deepspeech_training.data.importers.folder import Skip, find_recordings, name_below, speakers_by_folder
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import digest, file_digest, replacing
from deepspeech_training.jobs.labelling.journal import Journal
from deepspeech_training.jobs.labelling.settings import LabelSettings
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import AudioError, unreadable_file
from deepspeech_training.runtime.audio.reading import read_blocks, wav_bytes
from deepspeech_training.runtime.files import file_stamp
from deepspeech_training.runtime.segmentation import cut_into_clips

log = logging.getLogger(__name__)

CLIPS = "labelled-wav"


class Span(NamedTuple):
    """A stretch of a recording. It is known by the recording's content, so moving or renaming that changes nothing."""

    content: str  # the start of the file's digest
    start: int  # in milliseconds
    end: int

    def __str__(self) -> str:
        return f"{self.start:08d}-{self.end:08d}-{self.content}"

    @classmethod
    def of_wav(cls, name: str) -> Optional["Span"]:
        match = re.search(r"-(\d{8,12})-(\d{8,12})-([0-9a-f]{12})\.wav$", name)
        return cls(match[3], int(match[1]), int(match[2])) if match else None

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1000


class Source(NamedTuple):
    """A recording."""

    audio: Path
    name: str  # its path below SOURCE, less the extension
    speaker: str


class Clip(NamedTuple):
    """A WAV file that waits for its label."""

    source: Source
    span: Span

    @property
    def wav(self) -> str:
        """Relative to TARGET."""
        return f"{CLIPS}/{self.source.name}-{self.span}.wav"


def find_sources(source: str, target: Path, skip: Skip, speaker_pattern: str = "") -> List[Source]:
    """Speakers are those of `import folder`: each subfolder is one, and so is a recording outside any."""
    root = Path(os.path.abspath(source))
    if root.is_dir():
        if (target / CLIPS).resolve() in (root.resolve(), *root.resolve().parents):
            raise UserError(f"{source} holds the clips that `label` writes. Give the recordings, or another TARGET.")
        paths = [found.audio for found in find_recordings(root, target / CLIPS, skip)]
    elif not root.is_file():
        raise UserError(f"{source} is not a folder or a file on this machine.")
    elif re.search("[\ud800-\udfff]", root.name):
        raise UserError(f"The name of {source} is not UTF-8. Rename it.")
    else:
        root, paths = root.parent, [root]
    speakers = speakers_by_folder(paths, root, speaker_pattern)
    return [Source(path, name_below(root, path), speakers[path]) for path in paths]


class Cutter:
    """Writes the clips below `target`. What it has cut before, with the same settings, is not read again."""

    def __init__(self, settings: LabelSettings, target: Path, journal: Journal, skip: Skip) -> None:
        self._target, self._journal, self._skip = target, journal, skip
        self._rules = (settings.aggressiveness, settings.max_seconds)
        self._channel = channel_index(settings.channel)
        self._first_with: Dict[str, Path] = {}  # by content

    def cut_all(self, sources: List[Source]) -> List[Clip]:
        clips: List[Clip] = []
        with counting("Cutting", len(sources), "file") as progress:
            for source in sources:
                try:
                    for clip in self._clips(source):
                        clips.append(clip)  # one by one, so that what comes before a fault is kept
                except AudioError as error:
                    self._skip(str(source.audio), error.kind, error.reason)
                progress.update()
        return clips

    def _content(self, audio: str) -> str:
        try:
            key = digest(audio, file_stamp(audio))
            content = self._journal.entries.get(key) or file_digest(audio)[:12]
        except OSError as error:
            raise unreadable_file(audio, error) from None
        if key not in self._journal.entries:
            self._journal.add({key: content})
        return str(content) if self._channel is None else digest(content, self._channel)[:12]

    def _clips(self, source: Source) -> Iterator[Clip]:
        content = self._content(str(source.audio))
        first = self._first_with.setdefault(content, source.audio)
        if first != source.audio:
            self._skip(str(source.audio), DUPLICATE, f"it is a copy of {first}")
            return
        key = digest(content, self._rules)
        clips = [Clip(source, Span(*span)) for span in self._journal.entries.get(key, [])]
        if clips and all((self._target / clip.wav).is_file() for clip in clips):
            yield from clips
            return
        spans = []
        for clip in self._write_clips(source, content):
            spans.append(clip.span)
            yield clip
        if spans:
            self._journal.add({key: spans})
        else:
            self._skip(str(source.audio), "silent", "nothing in it is louder than its steady noise")

    def _write_clips(self, source: Source, content: str) -> Iterator[Clip]:
        blocks = read_blocks(str(source.audio), SAMPLE_RATE, channel=self._channel)
        for piece in cut_into_clips(blocks, SAMPLE_RATE, *self._rules):
            clip = Clip(source, Span(content, piece.start * 1000 // SAMPLE_RATE, piece.end * 1000 // SAMPLE_RATE))
            if not (self._target / clip.wav).is_file():
                with replacing(str(self._target / clip.wav)) as file:
                    file.write(wav_bytes(piece.samples, SAMPLE_RATE))
            yield clip
