"""`deepspeech-training convert`, which takes the arguments of DeepSpeech's and Coqui STT's bin/data_set_tool.py."""

import argparse
import logging
from typing import Any, Dict, List

import numpy as np

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.data.augment import parse_augmentations
from deepspeech_training.data.augment.augmenter import AugmentedAudio
from deepspeech_training.data.convert import CSV, SDB, WAV, ConvertSettings, check_target, convert, read_sources
from deepspeech_training.data.settings import DEFAULT_SEED
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.arguments import add_flags
from deepspeech_training.runtime.audio.channels import ChannelSettings, channel_index
from deepspeech_training.runtime.files import exists

log = logging.getLogger(__name__)


def _truth(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"write true or false, not {word!r}")
    return word.lower() == "true"


def _parser(as_coqui: bool) -> Parser:
    """Coqui STT's tool has no positional arguments, so that its switches and lists can take the words after them."""
    switch: Dict[str, Any] = {"action": "store_true"}
    if as_coqui:
        switch = {"nargs": "?", "const": True, "default": False, "type": _truth}
    listed: Dict[str, Any] = {"action": "append", "default": [], "nargs": "+" if as_coqui else 1}
    parser = Parser(
        prog="deepspeech-training convert",
        description="Copy data sets, audio and all, into one of another form, shortest clip first. "
        "SRC and DST may be given as --sources and --target, as in Coqui STT.",
        epilog='To hear an augmentation: convert train.csv listen.csv --limit 10 --augment "reverb[decay=5]"',
    )
    add = parser.add_argument
    dashes = "--" if as_coqui else ""
    named: Dict[str, Any] = {"required": True} if as_coqui else {}
    add(f"{dashes}sources", nargs="+", metavar="SRC", help="a manifest of any kind, an SDB, or an audio file", **named)
    forms = ".sdb; .csv, with its audio in a new folder; .tar, .tar.gz or .tgz; or one .wav"
    add(f"{dashes}target", metavar="DST", help=forms, **named)
    add("--audio-type", "--audio_type", choices=("opus", "wav"), help="the coding in an SDB (default: opus)")
    add("--bitrate", type=int, metavar="BITS", help="bits a second of Opus in an SDB")
    add("--sample-rate", "--sample_rate", type=int, default=0, metavar="HZ", help="resample (default: keep the rate)")
    add_flags(parser, ChannelSettings)
    add("--unlabeled", help="read and write no transcripts, as for a set of noises", **switch)
    add("--absolute-paths", "--absolute_paths", help="write full paths in a CSV", **switch)
    add("--include", metavar="FILE", help="a further file for a tar archive; repeatable", **listed)
    add("--augment", metavar="SPEC", help="as in training; repeatable", **listed)
    add("--clock", type=float, default=0.0, help="for a:b ranges, from 0 (the default) to 1 (the end of training)")
    add("--seed", "--random_seed", type=int, default=DEFAULT_SEED, help="of the augmentations' random draws")
    add("--limit", type=int, default=0, metavar="N", help="only N clips, spread from short to long")
    add("--workers", type=int, default=0, metavar="N", help="threads (default: one for each core)")
    add("--force", help="replace DST if it is there; an input is never replaced", **switch)
    return parser


def _read_options(argv: List[str]) -> argparse.Namespace:
    as_coqui = any(word.partition("=")[0] in ("--sources", "--target") for word in argv)
    options = _parser(as_coqui).read(argv, intermixed=True)
    options.include = [path for paths in options.include for path in paths]
    options.augment = [spec for specs in options.augment for spec in specs]
    if options.force and not as_coqui and (options.target, "") in zip(argv, argv[1:]) and exists(options.target):
        raise UserError(
            f"An empty argument follows {options.target}. If that was meant to be DST, --force would replace one of "
            "the sources. Fill it in, or leave it out."
        )
    return options


def _warn_of_idle_options(options: argparse.Namespace, form: str) -> None:
    if options.audio_type == "opus" and form != SDB:
        log.warning("--audio-type opus has no effect: only an SDB holds Opus.")
    if options.bitrate and (form != SDB or options.audio_type == "wav"):
        log.warning("--bitrate has no effect: only Opus in an SDB has one.")
    if options.absolute_paths and form != CSV:
        log.warning("--absolute-paths has no effect: the target is not a CSV.")
    if options.clock and not options.augment:
        log.warning("--clock has no effect without --augment.")


def main(argv: List[str]) -> int:
    options = _read_options(argv)
    if options.limit < 0:
        raise UserError(f"--limit must be 0 (all clips) or more, not {options.limit}.")
    form = check_target(options.target, options.force, options.include)  # before any slow reading
    _warn_of_idle_options(options, form)
    augmentations = parse_augmentations(options.augment)
    labelled = not options.unlabeled and form != WAV
    clips = read_sources(options.sources, labelled).on_channel(channel_index(options.channel))
    transform = AugmentedAudio(augmentations, options.seed, options.clock, options.sample_rate, clips)
    settings = ConvertSettings(
        audio_type=options.audio_type or "opus",
        bitrate=options.bitrate,
        sample_rate=transform.sample_rate,
        labelled=labelled,
        absolute_paths=options.absolute_paths,
        include=tuple(options.include),
        force=options.force,
        workers=options.workers,
    )
    inputs = [clips, *(source.clips for source in transform.augmenter.noise.values())]
    if 0 < options.limit < len(clips):
        clips = clips.select((2 * np.arange(options.limit) + 1) * len(clips) // (2 * options.limit))
    convert(clips, options.target, settings, transform if augmentations else None, inputs)
    return 0
