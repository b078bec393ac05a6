"""Which recordings to transcribe, and which files to write."""

import os
from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.importers.microphones import TIER_SOURCE_HELP, parse_tier_sources
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.base.settings import REQUIRED, Settings, setting
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.formats import FORMAT_NAMES, format_named
from deepspeech_training.runtime.live.sources import MICROPHONE, PIPE


def is_live_source(source: str) -> bool:
    """A file or a folder that is called `microphone` is transcribed, and nothing is recorded unasked."""
    return source == PIPE or (source == MICROPHONE and not os.path.exists(source))


@dataclass(frozen=True)
class FileSettings(Settings):
    """Where `transcribe` finds its recordings, and where it writes."""

    GROUP = "Transcribing"

    source: str = setting(
        REQUIRED,
        "audio, a folder, a .catalog, an .eaf or .TextGrid to fill, - for a pipe, or microphone",
        flag="src",
        shown="",
        common=True,
    )
    destination: str = setting(
        "", "the file to write, in the format of its extension; by default beside --src", flag="dst", common=True
    )
    output_dir: str = setting("", "where to write, in place of the audio's own folder", common=True)
    formats: Tuple[str, ...] = setting(
        (),
        f"any of {', '.join(FORMAT_NAMES)}, with commas; by default tlog, or txt if live",
        flag="output_format",
        common=True,
    )
    recursive: bool = setting(False, "look in a folder's subfolders too, at any depth", common=True)
    force: bool = setting(
        False, "replace earlier results, but never a file that a person wrote or corrected", common=True
    )
    resume: bool = setting(False, "pass over a catalog's finished entries, as a folder's always are")
    tiers: Tuple[str, ...] = setting(
        (), "ELAN or Praat tier to fill, or a pattern like 'tx@*'; repeatable", flag="tier", repeats=True, common=True
    )
    tier_sources: Tuple[str, ...] = setting((), TIER_SOURCE_HELP, flag="tier_source", repeats=True)
    recording: str = setting("", "the audio of the .eaf or .TextGrid, if it is not linked or of the same name")
    channel: Optional[int] = channel_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("formats", tuple(map(format_named, self.formats)))
        for name in self.formats:
            if name not in FORMAT_NAMES:
                raise UserError(f"--output_format is {name!r}; choose from {', '.join(FORMAT_NAMES)}.")
        parse_tier_sources(self.tier_sources)
        if self.destination and self.output_dir:
            raise UserError("--dst and --output_dir both say where the result goes. Leave one of them out.")
        if self.destination == "-" and self.is_live:
            self.settle("destination", "")
        if self.destination == "-":
            raise UserError("--dst takes a file. To print the text, use: DeepSpeech.py --one_shot_infer AUDIO")
        if self.force and self.resume:
            raise UserError("--force replaces finished files and --resume keeps them. Leave one of them out.")

    @property
    def is_live(self) -> bool:
        return is_live_source(self.source)


@dataclass(frozen=True)
class OneShotSettings(Settings):
    """One file whose text is wanted at the end of a job."""

    GROUP = "Testing"

    audio: str = setting(
        REQUIRED, "an audio file to transcribe; the text is printed last", flag="one_shot_infer", shown=""
    )
    decoder: DecoderSettings = DecoderSettings()
    channel: Optional[int] = None  # from 1
