"""The kinds of `import`, the flags of each, and the call of its importer from those."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any, Callable, List

from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.text import TEXT_GROUPS, text_settings
from deepspeech_training.flags.values import Flags
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.runtime.base.files import is_remote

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
_FLAGS = ImportSettings.declared_flags()
# The flags that only some kinds take.
_KINDS_OF = {
    "audio_dir": ("common_voice", "table"),
    "parts": ("librispeech",),
    "speaker_pattern": ("folder", "table"),
    **dict.fromkeys(("tier", "ignore_tier", "tier_source", "text_extension"), ("folder",)),
    **{name: ("table",) for name in _FLAGS if name.endswith("_column")},
    **dict.fromkeys(("dev_fraction", "test_fraction"), ("voxforge", "kaldi", "folder", "table")),
}
IMPORTING = Command({"Importing": list(_FLAGS.values()), **TEXT_GROUPS})  # of all kinds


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
    groups = {"Importing": [flag for name, flag in _FLAGS.items() if kind in _KINDS_OF.get(name, KINDS)], **TEXT_GROUPS}
    return Command(groups, f"deepspeech-training import {kind} {arguments} [FLAGS]\n{KINDS[kind]}.\n{note}", arguments)


def _importer(kind: str) -> Any:
    return importlib.import_module(f"deepspeech_training.importers.{kind}")  # late, for the sake of --help


def _address_of(kind: str) -> str:
    """Where a public corpus is downloaded from, if it can be."""
    return getattr(_importer(kind), "URL", "")


def importer_call(kind: str, source: str, target: str, flags: Flags) -> Callable[[], List[Path]]:
    """It gives the manifests. With no `source`, a public corpus is downloaded from its own address."""
    for name, kinds in _KINDS_OF.items():
        if name in flags.given and kind not in kinds:
            raise UserError(f"--{name} is not for {kind}, but for {' and '.join(kinds)}.")
    if is_remote(target) or not (target or kind == "common_voice"):
        raise UserError(f"TARGET must be a folder on this machine, not {target!r}.")
    source = source or _address_of(kind)
    if not source:
        raise UserError(f"The importer {kind} needs a SOURCE.")
    settings = ImportSettings(text_settings(flags), **flags.fields_of(ImportSettings))
    return partial(getattr(_importer(kind), f"import_{kind}"), source, target, settings)
