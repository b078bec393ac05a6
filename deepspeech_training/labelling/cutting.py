"""Finding the recordings, and cutting each into WAV files at its pauses, once."""

import logging
import os
import re
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Tuple

from deepspeech_training.corpus.check import DUPLICATE
from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.spans import Span
from deepspeech_training.errors import UserError
from deepspeech_training.importers.folder import Skip, find_recordings, name_below, speakers_by_folder
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import digest, replacing
from deepspeech_training.labelling.journal import Journal
from deepspeech_training.labelling.settings import LabelSettings
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import AudioError, unreadable_file
from deepspeech_training.runtime.audio.reading import read_blocks, wav_bytes
from deepspeech_training.runtime.base.files import file_stamp
from deepspeech_training.runtime.segmentation import cut_into_clips

log = logging.getLogger(__name__)

CLIPS = "labelled-wav"


class Source(NamedTuple):
    """A recording."""

    audio: Path
    name: str  # its path below SOURCE, less the extension
    speaker: str


class Clip(NamedTuple):
    """A WAV file that waits for its label."""

    source: Source
    span: Span
    tag: str  # stands for the recording in names

    @property
    def key(self) -> str:
        """Moving, renaming or tagging the recording does not change it."""
        return f"{round(self.span.start * 1000):08d}-{round(self.span.end * 1000):08d}-{self.tag}"

    @property
    def wav(self) -> str:
        """Relative to TARGET."""
        return f"{CLIPS}/{self.source.name}-{self.key}.wav"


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
    """Writes the clips into the corpus. What it has cut before, with the same settings, is not read again."""

    def __init__(self, settings: LabelSettings, corpus: Corpus, journal: Journal, skip: Skip) -> None:
        self._corpus, self._target, self._journal, self._skip = corpus, corpus.folder, journal, skip
        self._rules = (settings.aggressiveness, settings.max_seconds)
        self._channel = channel_index(settings.channel)
        self._first_with: Dict[str, Path] = {}  # by sound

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

    def _identity(self, audio: str) -> Tuple[str, str]:
        """Its sound, and its tag. That of the first release was the file's digest, and its journals still hold."""
        try:
            recording = self._corpus.recording(audio)
            released = self._journal.entries.get(digest(audio, file_stamp(audio)))
        except OSError as error:
            raise unreadable_file(audio, error) from None
        if released and recording not in self._journal.entries:
            self._journal.add({recording: released})
        tag = self._journal.entries.get(recording, recording[:12])
        return recording, tag if self._channel is None else digest(tag, self._channel)[:12]

    def _clips(self, source: Source) -> Iterator[Clip]:
        recording, tag = self._identity(str(source.audio))
        first = self._first_with.setdefault(recording, source.audio)
        if first != source.audio:
            self._skip(str(source.audio), DUPLICATE, f"it is a copy of {first}")
            return

        def clip_at(start: int, end: int) -> Clip:
            return Clip(source, Span(recording, start / 1000, end / 1000, self._channel), tag)

        key = digest(tag, self._rules)
        clips = [clip_at(start, end) for _, start, end in self._journal.entries.get(key, [])]
        if clips and all((self._target / clip.wav).is_file() for clip in clips):
            yield from clips
            return
        cuts = []
        blocks = read_blocks(str(source.audio), SAMPLE_RATE, channel=self._channel)
        for piece in cut_into_clips(blocks, SAMPLE_RATE, *self._rules):
            milliseconds = piece.start * 1000 // SAMPLE_RATE, piece.end * 1000 // SAMPLE_RATE
            clip = clip_at(*milliseconds)
            if not (self._target / clip.wav).is_file():
                with replacing(str(self._target / clip.wav)) as file:
                    file.write(wav_bytes(piece.samples, SAMPLE_RATE))
            cuts.append((tag, *milliseconds))
            yield clip
        if cuts:
            self._journal.add({key: cuts})
        else:
            self._skip(str(source.audio), "silent", "nothing in it is louder than its steady noise")
