"""DeepSpeech's bin/play.py and bin/compare_samples.py, with their arguments and exit statuses."""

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

from deepspeech_training.cli.arguments import HELP_FLAGS, read_flags
from deepspeech_training.cli.main import run_command
from deepspeech_training.corpus.clips import Clip, ClipSet
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.augment import parse_augmentations
from deepspeech_training.feeding.augment.augmenter import AugmentedAudio
from deepspeech_training.feeding.augment.effects import FULL_SCALE_DB
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.values import Flags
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
from deepspeech_training.runtime.base.files import file_size
from deepspeech_training.runtime.base.settings import ANY, Flag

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

_PLAY_FLAGS = [
    Flag("start", 0, "the first clip: 0 is the smallest, and -1 the largest", limits=ANY),
    Flag("number", -1, "how many to play; -1 goes round until Ctrl-C", limits=ANY),
    Flag("random", False, "pick each clip by chance"),
    Flag("augment", (), "as in training; repeatable", repeats=True),
    Flag("clock", 0.5, "for a:b ranges, from 0 to 1, the end of training", limits=ANY),
    Flag("seed", 0, "of the random draws; by default a new one each time", limits=ANY),
    Flag("pipe", False, "write the first clip to standard output as a WAV file, and play nothing"),
    Flag("quiet", False, "do not print each clip's name and transcript"),
]
_PLAYING = Command(
    {"Playing": _PLAY_FLAGS},
    "play.py SOURCE [FLAGS]\nPlays the clips of a manifest, an SDB or an audio file, as they are or augmented.",
    "SOURCE",
)
_COMPARE_FLAGS = [
    Flag("threshold", -60.0, "the loudest difference that counts as none, in dBFS", limits=ANY),
    Flag("if_differ", False, "succeed if they differ in sound, but not in format or length"),
    Flag("no_success_output", False, "print only failures"),
]
_COMPARING = Command(
    {"Comparing": _COMPARE_FLAGS},
    "compare_samples.py FILE1 FILE2 [FLAGS]\nSucceeds if two audio files of the same format and length sound alike.",
    "FILE1 FILE2",
)


def _run(tool: Callable[[Flags], None], command: Command, argv: List[str]) -> int:
    """Messages go to standard error, since standard output may be the audio."""
    with redirect_stdout(sys.stdout if HELP_FLAGS.keys() & argv else sys.stderr):
        return run_command(lambda: tool(read_flags(argv, command)))


def play(argv: List[str]) -> int:
    return _run(partial(_play, sys.stdout.buffer), _PLAYING, argv)


def _play(audio_output: IO[bytes], flags: Flags) -> None:
    (source,) = flags.arguments
    flags.given.setdefault("seed", random.getrandbits(32))
    if flags.pipe and audio_output.isatty():
        raise UserError("--pipe writes a WAV file. Send it somewhere, as with >clip.wav.")
    if flags.quiet:
        logging.getLogger("deepspeech_training").setLevel(logging.WARNING)
    augmentations = parse_augmentations(flags.augment)
    clips = _read_source(source)
    augment = AugmentedAudio(augmentations, flags.seed, flags.clock, clips=clips)
    output = partial(_pipe, audio_output) if flags.pipe else _find_player()
    unreadable = 0
    for number, clip in enumerate(_clips_to_play(clips, flags)):
        try:
            recording = clip.source.decode()
        except AudioError as error:
            unreadable += 1
            if flags.pipe or flags.number == 1 or is_audio_file(source):
                raise
            if unreadable == _MOST_UNREADABLE_IN_A_ROW:
                raise UserError(f"{error}\nTo list what is wrong: deepspeech-training check {source}") from None
            log.warning("%s", error)
            continue
        unreadable = 0
        if recording.truncation:
            warn_of_damage(clip.id, recording.truncation)
        if not flags.quiet:
            print(f'Sample "{clip.id}"' + f'\n  "{clip.transcript}"' * bool(clip.transcript), flush=True)
        rate = augment.sample_rate or recording.rate
        samples = augment(number, clip.transcript, resample(recording.samples, recording.rate, rate), rate)
        output(wav_bytes(samples, rate))
        if flags.pipe:
            return


def _pipe(audio_output: IO[bytes], wav: bytes) -> None:
    with naming_full_disk("standard output"):
        audio_output.write(wav)
        audio_output.flush()


def _clips_to_play(clips: ClipSet, flags: Flags) -> Iterator[Clip]:
    if not -len(clips) <= flags.start < len(clips):
        raise UserError(f"--start is {flags.start}, and {flags.arguments[0]} has clips 0 to {len(clips) - 1}.")
    numbers = itertools.count() if flags.number < 0 else range(flags.number)
    if flags.random:
        chance = random.Random(flags.seed)
        return (clips[chance.randrange(len(clips))] for _ in numbers)
    # DeepSpeech's order, for which no clip has to be decoded. The clips of an SDB keep theirs.
    sizes = {path: _size_or_last(path) for path in set(clips.columns["path"])}
    order = np.argsort([sizes[path] for path in clips.columns["path"]], kind="stable")
    return (clips[order[(flags.start + number) % len(clips)]] for number in numbers)


def _read_source(source: str) -> ClipSet:
    if is_audio_file(source):
        return ClipSet.of_files(source, [source])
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
    return _run(_compare, _COMPARING, argv)


def _compare(flags: Flags) -> None:
    paths = flags.arguments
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
    differ = decibels > flags.threshold
    verdict = f"The files {'differ in sound' if differ else 'sound alike'}: their difference is at {decibels:.2f} dBFS."
    if differ != flags.if_differ:
        raise UserError(verdict)
    if not flags.no_success_output:
        log.info("%s", verdict)
