"""DeepSpeech's stats.py and check_characters, with their arguments and the lines that scripts read from them."""

import unicodedata
from typing import Callable, List, Set

from deepspeech_training.cli.arguments import read_flags
from deepspeech_training.cli.main import run_command
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.old import NO_EFFECT
from deepspeech_training.runtime.base.files import file_size
from deepspeech_training.runtime.base.settings import Flag

_MANIFESTS = Flag("csv_files", (), "manifests of any kind, separated by commas")
_FORMAT_FLAGS = [
    Flag(name, 0, f"{NO_EFFECT}lengths are measured from the audio")
    for name in ("sample_rate", "channels", "bits_per_sample")
]
_COUNTING = Command(
    {"Counting": [_MANIFESTS, *_FORMAT_FLAGS]},
    "stats.py -csv FILES\nSee also: deepspeech-training check MANIFEST...",
    required=["csv_files"],
)
_LISTING_FLAGS = [
    Flag("alphabet_format", False, "print one character to a line, as in an alphabet"),
    Flag("disable_unicode_variants", False, "allow text that NFKC would change"),
]
_LISTING = Command(
    {"Listing": [_MANIFESTS, *_LISTING_FLAGS]},
    "check_characters -csv FILES [FLAGS]\nSee also: deepspeech-training check MANIFEST... --write_alphabet FILE",
    required=["csv_files"],
)


def run(tool: Callable[[List[str]], None], argv: List[str]) -> int:
    """The exit status of one of these tools."""
    return run_command(lambda: tool(argv))


def stats(argv: List[str]) -> None:
    clips = read_clips(read_flags(argv, _COUNTING).csv_files)
    minutes, seconds = divmod(int(clips.durations.sum()), 60)
    print(f"Total bytes: {sum(map(file_size, set(clips.columns['path'])))}")
    print(f"Total files: {len(clips)}")
    print(f"Total time: {minutes // 60}:{minutes % 60:02}:{seconds:02}")


def check_characters(argv: List[str]) -> None:
    flags = read_flags(argv, _LISTING)
    characters: Set[str] = set()
    for path in flags.csv_files:
        clips, malformed = read_manifest(path)
        if malformed:
            raise UserError(str(malformed[0]))
        for index, transcript in enumerate(clips.transcripts):
            if not flags.disable_unicode_variants and transcript != unicodedata.normalize("NFKC", transcript):
                raise UserError(
                    f"{clips[index].origin} has a character that Unicode can write in more than one way (NFKC changes "
                    f"it): {transcript!a}. Normalise the text, or list it as it is with -unicode."
                )
            characters.update(transcript)
    print(f"### The {len(characters)} characters of the transcripts in {','.join(flags.csv_files)} ###")
    if flags.alphabet_format:
        print("\n".join("\\#" if character == "#" else character for character in sorted(characters)))
    else:
        print(sorted(characters))
