"""DeepSpeech's bin/play.py and bin/compare_samples.py, with their arguments and exit statuses."""

import argparse
import itertools
import logging
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import IO, Callable, Iterator, List

import numpy as np

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.main import run_command
from deepspeech_training.data.augment import parse_augmentations
from deepspeech_training.data.augment.augmenter import AugmentedAudio
from deepspeech_training.data.augment.effects import FULL_SCALE_DB
from deepspeech_training.data.clips import Clip, ClipSet
from deepspeech_training.data.manifests import read_manifest
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import naming_full_disk, writing
from deepspeech_training.runtime.audio.faults import AudioError
from deepspeech_training.runtime.audio.reading import (
    audio_info,
    decode,
    is_audio_file,
    resample,
    warn_of_damage,
    wav_bytes,
)
from deepspeech_training.runtime.files import file_size

log = logging.getLogger(__name__)

# Each takes the path of a WAV file last, and returns when it has been played.
_PLAYERS = {
    "afplay": [],
    "paplay": [],
    "aplay": ["-q"],
    "play": ["-q"],
    "ffplay": ["-nodisp", "-autoexit", "-loglevel", "error"],
}
_WITHOUT_A_PLAYER = "Write one clip with --pipe >clip.wav, or several with `deepspeech-training convert --limit N`."
_MOST_UNREADABLE_IN_A_ROW = 10


def play(argv: List[str]) -> int:
    """Messages go to standard error, since standard output may be the audio."""
    options = _read_play_options(argv)
    audio_output = sys.stdout.buffer
    with redirect_stdout(sys.stderr):
        return run_command(lambda: _play(options, audio_output))


def _read_play_options(argv: List[str]) -> argparse.Namespace:
    parser = Parser(prog="play.py", description="Play clips, as they are or augmented.")
    add = parser.add_argument
    add("source", help="a manifest of any kind, an SDB, or an audio file")
    add("--start", type=int, default=0, metavar="I", help="the first clip: 0 is the smallest, and -1 the largest")
    add("--number", type=int, default=-1, metavar="N", help="how many to play (default: round and round until Ctrl-C)")
    add("--random", action="store_true", help="pick each clip by chance")
    add("--augment", action="append", default=[], metavar="SPEC", help="as in training; repeatable")
    add("--clock", type=float, default=0.5, help="for a:b ranges, from 0 to 1, the end of training (%(default)s)")
    add("--seed", type=int, default=random.getrandbits(32), help="of the random draws (default: a new one each time)")
    add("--pipe", action="store_true", help="write the first clip to standard output as a WAV file, and play nothing")
    add("--quiet", action="store_true", help="do not print each clip's name and transcript")
    return parser.read(argv)


def _play(options: argparse.Namespace, audio_output: IO[bytes]) -> None:
    if options.pipe and audio_output.isatty():
        raise UserError("--pipe writes a WAV file. Send it somewhere, as with >clip.wav.")
    if options.quiet:
        logging.getLogger("deepspeech_training").setLevel(logging.WARNING)
    augmentations = parse_augmentations(options.augment)
    clips = _read_source(options.source)
    augment = AugmentedAudio(augmentations, options.seed, options.clock, clips=clips)
    output = partial(_pipe, audio_output) if options.pipe else _find_player()
    unreadable = 0
    for number, clip in enumerate(_clips_to_play(clips, options)):
        try:
            recording = clip.source.decode()
        except AudioError as error:
            unreadable += 1
            if options.pipe or options.number == 1 or is_audio_file(options.source):
                raise
            if unreadable == _MOST_UNREADABLE_IN_A_ROW:
                raise UserError(f"{error}\nTo list what is wrong: deepspeech-training check {options.source}") from None
            log.warning("%s", error)
            continue
        unreadable = 0
        if recording.truncation:
            warn_of_damage(clip.id, recording.truncation)
        if not options.quiet:
            print(f'Sample "{clip.id}"' + f'\n  "{clip.transcript}"' * bool(clip.transcript), flush=True)
        rate = augment.sample_rate or recording.rate
        samples = augment(number, clip.transcript, resample(recording.samples, recording.rate, rate), rate)
        output(wav_bytes(samples, rate))
        if options.pipe:
            return


def _pipe(audio_output: IO[bytes], wav: bytes) -> None:
    with naming_full_disk("standard output"):
        audio_output.write(wav)
        audio_output.flush()


def _clips_to_play(clips: ClipSet, options: argparse.Namespace) -> Iterator[Clip]:
    if not -len(clips) <= options.start < len(clips):
        raise UserError(f"--start is {options.start}, and {options.source} has clips 0 to {len(clips) - 1}.")
    numbers = itertools.count() if options.number < 0 else range(options.number)
    if options.random:
        chance = random.Random(options.seed)
        return (clips[chance.randrange(len(clips))] for _ in numbers)
    # DeepSpeech's order, for which no clip has to be decoded. The clips of an SDB keep theirs.
    sizes = {path: _size_or_last(path) for path in set(clips.columns["path"])}
    order = np.argsort([sizes[path] for path in clips.columns["path"]], kind="stable")
    return (clips[order[(options.start + number) % len(clips)]] for number in numbers)


def _read_source(source: str) -> ClipSet:
    if is_audio_file(source):
        return ClipSet(source, path=[source], manifest=source)
    clips, malformed = read_manifest(source, labelled=False)
    if malformed:
        log.warning("Leaving out %d of the rows, such as %s", len(malformed), malformed[0])
    if not len(clips):
        raise UserError(f"{source} lists no clips.")
    return clips


def _size_or_last(path: str) -> float:
    with suppress(OSError, ValueError):
        return file_size(path)
    return math.inf


def _find_player() -> Callable[[bytes], None]:
    program = next(filter(shutil.which, _PLAYERS), None)
    if program is None:
        raise UserError(f"Playing needs one of {', '.join(_PLAYERS)}. {_WITHOUT_A_PLAYER}")
    command = [program, *_PLAYERS[program]]

    def play_wav(wav: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "clip.wav")
            with writing(path) as file:
                file.write(wav)
            result = subprocess.run([*command, path], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        # ffplay's status is 0 even where there is no sound card.
        if result.returncode or (program == "ffplay" and "Failed to open" in result.stderr):
            raise UserError(f"{program} cannot play here:\n{result.stderr.strip()}\n{_WITHOUT_A_PLAYER}")

    return play_wav


def compare_samples(argv: List[str]) -> int:
    parser = Parser(prog="compare_samples.py", description="Succeed if two audio files sound alike.")
    add = parser.add_argument
    add("sample1", help="an audio file")
    add("sample2", help="another, of the same format and length")
    add(
        "--threshold", type=float, default=-60.0, metavar="DB", help="the loudest difference that is none (%(default)g)"
    )
    add("--if-differ", action="store_true", help="succeed if they differ in sound, but not in format or length")
    add("--no-success-output", action="store_true", help="print only failures")
    options = parser.read(argv)
    with redirect_stdout(sys.stderr):
        return run_command(lambda: _compare(options))


def _compare(options: argparse.Namespace) -> None:
    paths = options.sample1, options.sample2
    formats = [f"{info.rate} Hz, {info.channels} x {info.subtype}" for info in map(audio_info, paths)]
    if formats[0] != formats[1]:
        raise UserError(f"The files differ in format: {formats[0]} and {formats[1]}.")
    recordings = [decode(path) for path in paths]
    for path, recording in zip(paths, recordings):
        if recording.truncation:
            warn_of_damage(path, recording.truncation)
    one, other = (recording.samples for recording in recordings)
    if len(one) != len(other):
        raise UserError(f"The files differ in length: {len(one)} and {len(other)} samples.")
    power = np.mean(np.square(one - other, dtype=np.float64))
    decibels = 10 * math.log10(max(power, 1e-32)) + FULL_SCALE_DB
    differ = decibels > options.threshold
    verdict = f"The files {'differ in sound' if differ else 'sound alike'}: their difference is at {decibels:.2f} dBFS."
    if differ != options.if_differ:
        raise UserError(verdict)
    if not options.no_success_output:
        log.info("%s", verdict)
