"""`deepspeech-training convert`, which takes the arguments of DeepSpeech's and Coqui STT's bin/data_set_tool.py."""

from dataclasses import replace
from typing import List, Tuple

import numpy as np

from deepspeech_training.cli.arguments import read_flags
from deepspeech_training.corpus.convert import CSV, SDB, WAV, ConvertSettings, check_target, convert, form_of
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import parse_augmentations
from deepspeech_training.feeding.augment.augmenter import AugmentedAudio
from deepspeech_training.feeding.settings import DEFAULT_SEED
from deepspeech_training.flags.command import Command, Idle
from deepspeech_training.flags.values import Flags, UsageError
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.base.files import exists
from deepspeech_training.runtime.base.settings import ANY, Flag

_FLAGS = [
    Flag("sources", (), "Coqui STT's way to give SRC", repeats=True),
    Flag("target", "", "Coqui STT's way to give DST"),
    *ConvertSettings.declared_flags().values(),
    Flag("augment", (), "change the clips first, as in training; repeatable", repeats=True),
    Flag("clock", 0.0, "for a:b ranges, from 0 to 1, the end of training", needs="augment", limits=ANY),
    Flag("seed", DEFAULT_SEED, "of the augmentations' random draws", limits=ANY),
    Flag("limit", 0, "only this many clips, spread from short to long"),
]


def _files(flags: Flags) -> Tuple[List[str], str]:
    sources = [*flags.sources, *flags.arguments]
    target = flags.target or (sources.pop() if flags.arguments else "")
    if not sources or not target:
        raise UsageError(f"Give SRC... DST, or --sources and --target.\nusage: {CONVERTING.usage}")
    return sources, target


def _form(flags: Flags) -> str:
    return form_of(_files(flags)[1])


CONVERTING = Command(
    {"Converting": _FLAGS},
    """deepspeech-training convert SRC... DST [FLAGS]
Copies data sets, audio and all, into one of another form, shortest clip first.
SRC is a manifest of any kind, an SDB, or an audio file.
DST is an .sdb; a .csv, with its audio in a new folder; a .tar, .tar.gz or .tgz; or one .wav.
To listen to an augmentation: convert train.csv listen.csv --limit 10 --augment 'reverb[decay=5]'""",
    "[SRC...] [DST]",
    idle=[
        Idle(["audio_type"], "outside an SDB", lambda flags: flags.audio_type == "opus" and _form(flags) != SDB),
        Idle(["bitrate"], "without Opus in an SDB", lambda flags: flags.audio_type == "wav" or _form(flags) != SDB),
        Idle(["absolute_paths"], "outside a CSV", lambda flags: _form(flags) != CSV),
    ],
)


def run_convert(argv: List[str]) -> None:
    # Coqui STT's tool has no positional arguments, so that its lists can take all the words after them.
    as_coqui = any(word.partition("=")[0] == "--sources" for word in argv)
    flags = read_flags(argv, CONVERTING._replace(arguments="") if as_coqui else CONVERTING)
    sources, target = _files(flags)
    if flags.force and not flags.target and (target, "") in zip(argv, argv[1:]) and exists(target):
        raise UserError(
            f"An empty argument follows {target}. If that was meant to be DST, --force would replace one of "
            "the sources. Fill it in, or leave it out."
        )
    settings = flags.make(ConvertSettings)
    form = check_target(target, settings)  # before any slow reading
    augmentations = parse_augmentations(flags.augment)
    clips = read_clips(sources, not settings.unlabeled and form != WAV).on_channel(channel_index(settings.channel))
    transform = AugmentedAudio(augmentations, flags.seed, flags.clock, settings.sample_rate, clips)
    settings = replace(settings, sample_rate=transform.sample_rate)
    inputs = [clips, *(source.clips for source in transform.augmenter.noise.values())]
    if 0 < flags.limit < len(clips):
        clips = clips.select((2 * np.arange(flags.limit) + 1) * len(clips) // (2 * flags.limit))
    convert(clips, target, settings, transform if augmentations else None, inputs)
