"""The kinds of `import`, the flags of each, and the call of its importer from those."""

from functools import partial
from pathlib import Path
from typing import Callable, List

from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.text import TEXT_GROUPS, text_settings
from deepspeech_training.flags.values import Flags
from deepspeech_training.importers.microphones import TIER_SOURCE_HELP
from deepspeech_training.importers.speaker_names import SPEAKER_PATTERN_HELP
from deepspeech_training.runtime.audio.channels import ChannelSettings
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.base.settings import ANY, Flag

KINDS = {
    "common_voice": "An unpacked Common Voice release, scripted or spontaneous",
    "librispeech": "LibriSpeech, downloaded unless SOURCE is a folder",
    "voxforge": "VoxForge, downloaded unless SOURCE is a folder",
    "ldc93s1": "The smoke run's one recording, downloaded unless SOURCE is a folder",
    "kaldi": "A Kaldi data folder",
    "folder": "Recordings with .txt, .lab, .srt, .vtt, .eaf or .TextGrid files beside them",
    "table": "A table of audio and text: Parquet, metadata.csv, LJSpeech's id|text, or any other",
}
_SPELLINGS = {"cv": "common_voice", "cv2": "common_voice", "commonvoice": "common_voice", "librivox": "librispeech"}
_COLUMNS = ("audio", "text", "speaker", "split", "start", "end")
_COLUMN_HELP = "its name or, with no header, its number (found by the usual names)"
_SHARE_HELP = "if TARGET has no sets yet (0.1; VoxForge 0.01; Kaldi 0)"

# Each with the kinds that take it. The importers check the numbers.
_FLAGS = [
    (Flag("audio_dir", "", "where the table's paths start (its folder; Common Voice's clips)"), "common_voice table"),
    (Flag("parts", (), "parts such as train-clean-100 and dev-other, with commas between (all)"), "librispeech"),
    (
        Flag("tier", (), "an ELAN or Praat tier to read, or a pattern such as 'tx@*'; repeatable", repeats=True),
        "folder",
    ),
    (Flag("ignore_tier", (), "a tier that holds no speech; repeatable", repeats=True), "folder"),
    (Flag("tier_source", (), TIER_SOURCE_HELP, repeats=True), "folder"),
    (Flag("text_extension", "", "that of plain transcripts, such as .trn (.txt, .lab)"), "folder"),
    (Flag("speaker_pattern", "", SPEAKER_PATTERN_HELP), "folder table"),
    (ChannelSettings.declared_flags()["channel"], "folder table kaldi"),
    *((Flag(f"{name}_column", "", f"the {name}'s column: {_COLUMN_HELP}"), "table") for name in _COLUMNS),
    *(
        (
            Flag(f"{name}_fraction", 0.0, f"fraction for {name}, {_SHARE_HELP}", limits=ANY),
            "voxforge kaldi folder table",
        )
        for name in ("dev", "test")
    ),
    (
        Flag("max_seconds", 0.0, "skip longer clips (60; scripted Common Voice 18, VoxForge 20)", limits=ANY),
        " ".join(KINDS),
    ),
]
IMPORTING = Command({"Importing": [flag for flag, _ in _FLAGS], **TEXT_GROUPS})  # of all kinds


def kind_named(name: str) -> str:
    kind = name.lower().replace("-", "_")
    kind = _SPELLINGS.get(kind, kind)
    if kind not in KINDS:
        raise UserError(f"There is no importer {name!r}. Choose one of {', '.join(KINDS)}.")
    return kind


def command_of(kind: str) -> Command:
    arguments, note = "SOURCE TARGET", "SOURCE is what to read, and TARGET the folder to write."
    if _address_of(kind):
        arguments, note = "[SOURCE] TARGET", f"SOURCE is a mirror or a folder, by default {_address_of(kind)}"
    elif kind == "common_voice":
        arguments, note = "SOURCE [TARGET]", "TARGET is the folder to write, by default that of the MP3 files."
    groups = {"Importing": [flag for flag, kinds in _FLAGS if kind in kinds.split()], **TEXT_GROUPS}
    return Command(groups, f"deepspeech-training import {kind} {arguments} [FLAGS]\n{KINDS[kind]}.\n{note}", arguments)


def _address_of(kind: str) -> str:
    """Where a public corpus is downloaded from, if it can be."""
    from deepspeech_training.importers import ldc93s1, librispeech, voxforge  # They import pandas.

    return {"librispeech": librispeech.URL, "voxforge": voxforge.URL, "ldc93s1": ldc93s1.URL}.get(kind, "")


def importer_call(kind: str, source: str, target: str, flags: Flags) -> Callable[[], List[Path]]:
    """It gives the manifests. With no `source`, a public corpus is downloaded from its own address."""
    # They import pandas, which a recogniser does without.
    from deepspeech_training.corpus.splits import Shares
    from deepspeech_training.importers import common_voice, folder, kaldi, ldc93s1, librispeech, table, voxforge
    from deepspeech_training.importers.annotated import TierOptions
    from deepspeech_training.importers.pipeline import ImportSettings
    from deepspeech_training.importers.table_columns import Columns

    for flag, kinds in _FLAGS:
        if flag.name in flags.given and kind not in kinds.split():
            raise UserError(f"--{flag.name} is not for {kind}, but for {' and '.join(kinds.split())}.")
    if is_remote(target) or not (target or kind == "common_voice"):
        raise UserError(f"TARGET must be a folder on this machine, not {target!r}.")
    source = source or _address_of(kind)
    if not source:
        raise UserError(f"The importer {kind} needs a SOURCE.")
    given = flags.given.get
    job = (
        source,
        target,
        ImportSettings(text_settings(flags), given("max_seconds"), given("channel"), given("speaker_pattern", "")),
    )

    def shares(usual: Shares) -> Shares:
        return usual.given(given("dev_fraction"), given("test_fraction"))

    if kind == "common_voice":
        return partial(common_voice.import_common_voice, *job, flags.audio_dir)
    if kind == "librispeech":
        return partial(librispeech.import_librispeech, *job, " ".join(flags.parts).split())
    if kind == "voxforge":
        return partial(voxforge.import_voxforge, *job, shares(voxforge.SHARES))
    if kind == "kaldi":
        return partial(kaldi.import_kaldi, *job, shares(kaldi.SHARES))
    if kind == "folder":
        tiers = TierOptions(*(list(filter(None, each)) for each in (flags.tier, flags.ignore_tier, flags.tier_source)))
        return partial(folder.import_folder, *job, shares(folder.SHARES), tiers, flags.text_extension)
    if kind == "table":
        columns = Columns(*(getattr(flags, f"{name}_column") for name in _COLUMNS))
        return partial(table.import_table, *job, shares(table.SHARES), columns, flags.audio_dir)
    return partial(ldc93s1.import_ldc93s1, *job)
