"""Transcribing a pipe or a microphone: each utterance goes to standard output, and to any files, as it ends."""

import contextlib
import os
from dataclasses import dataclass
from typing import IO, List, Optional

from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import make_folder, naming_full_disk
from deepspeech_training.jobs.transcribe import TranscriptionSettings
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.base.files import is_remote, open_file
from deepspeech_training.runtime.formats import FORMATS, Document
from deepspeech_training.runtime.live.command import Display, DisplaySettings, transcribe_live
from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.live.sources import SourceSettings, open_source
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.outputs import free_path, marks_beside, record_live_draft
from deepspeech_training.transcription.tasks import plan_live_outputs


@dataclass(frozen=True)
class ListeningSettings:
    """What live audio needs besides the `TranscriptionSettings`."""

    source: SourceSettings = SourceSettings()
    endpointing: EndpointSettings = EndpointSettings()
    display: DisplaySettings = DisplaySettings()


class _GrowingFile:
    """A transcript that is on disk as far as it has been heard, since live audio cannot be heard again.

    It is opened at its first utterance, so a run that fails before then replaces nothing.
    """

    def __init__(self, path: str, format_name: str, model: str, force: bool) -> None:
        self._path, self._format_name, self._model, self._force = path, format_name, model, force
        self._marks: List[str] = []
        self._document = Document(FORMATS[format_name])
        self._file: Optional[IO[bytes]] = None

    def add(self, segment: Segment) -> None:
        self._marks += marks_beside(self._format_name, segment, self._model)
        self._write(self._document.add(segment))

    def close(self, even_if_empty: bool) -> None:
        if self._file or even_if_empty:
            self._write(self._document.end()).close()
            record_live_draft(self._path, self._format_name, self._marks)

    def _write(self, text: str) -> IO[bytes]:
        with naming_full_disk(self._path):
            self._file = self._file or self._open()
            self._file.write(text.encode("utf-8"))
            self._file.flush()
        return self._file

    def _open(self) -> IO[bytes]:
        make_folder(os.path.dirname(self._path) or ".")
        while True:
            self._path = free_path(self._path, self._format_name, self._force)
            with contextlib.suppress(FileExistsError):  # Another listener heard its first word at the same moment.
                return open_file(self._path, "wb" if self._force or is_remote(self._path) else "xb")


def listen(settings: TranscriptionSettings, listening: ListeningSettings) -> int:
    """Returns the exit status."""
    if settings.decoder.decoder == "ds_ctcdecoder":
        raise UserError("Live speech needs the built-in decoder. Leave out --decoder.")
    printed_format, paths = plan_live_outputs(settings.files, [settings.model.path, settings.decoder.scorer_path])
    files = [_GrowingFile(path, name, settings.model.name, settings.files.force) for name, path in paths.items()]
    printed = Document(FORMATS[printed_format])
    display = Display(printed.add, listening.display, is_json_lines=printed_format == "jsonl")
    has_succeeded = False

    def keep(segment: Segment) -> None:
        for file in files:
            file.add(segment)

    def close(file: _GrowingFile) -> None:
        file.close(even_if_empty=has_succeeded)

    with contextlib.ExitStack() as stack:
        stack.callback(lambda: print(printed.end(), end="") if has_succeeded or printed.entry_count else None)
        for file in files:
            stack.callback(close, file)
        channel = channel_index(settings.files.channel)
        source = stack.enter_context(open_source(settings.files.source, listening.source, channel))
        status = transcribe_live(
            source, lambda: open_recognizer(settings.model, settings.decoder), listening.endpointing, display, keep
        )
        has_succeeded = status == 0
    return status
