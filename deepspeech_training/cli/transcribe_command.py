"""`deepspeech-training transcribe`, which is `python transcribe.py`."""

import logging
from typing import List

from deepspeech_training.cli.trainer_flags import command_flags
from deepspeech_training.errors import UserError
from deepspeech_training.flags.table import OUTLIERS, TRANSCRIBING, Shorthands
from deepspeech_training.flags.values import Flags
from deepspeech_training.flags.wiring import model_source
from deepspeech_training.jobs.transcribe import TranscriptionSettings, transcribe_files
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.transcription.settings import FileSettings

log = logging.getLogger(__name__)

_USAGE = """usage: python transcribe.py --checkpoint_dir DIR --src AUDIO    (or: deepspeech-training transcribe ...)
Cuts audio of any length at its silences, and writes its text, word times or subtitles."""


def transcription_settings(flags: Flags) -> TranscriptionSettings:
    return TranscriptionSettings(
        files=flags.make(FileSettings),
        model=model_source(flags),
        decoder=flags.make(DecoderSettings),
        cutting=flags.make(CuttingSettings),
        show_progress=flags.make(Shorthands).show_progressbar,
    )


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, TRANSCRIBING)
    if flags is None:
        return 0
    if not flags.src:
        raise UserError("There is nothing to transcribe. Give an audio file, a folder or a .catalog as --src.")
    for flag in OUTLIERS:
        if flag.name in flags.changed():
            log.warning("--%s has %s.", flag.name, flag.help)
    result = transcribe_files(transcription_settings(flags))
    if result.unreadable and result.written:
        log.error("%d of the recordings could not be read; the others are transcribed.", len(result.unreadable))
    return 1 if result.unreadable else 0
