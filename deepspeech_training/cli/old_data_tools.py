"""DeepSpeech's stats.py and check_characters, with their arguments and the lines that scripts read from them."""

import unicodedata
from typing import Callable, List, Set

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.main import run_command
from deepspeech_training.data.manifests import read_manifest
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.files import file_size
from deepspeech_training.runtime.settings import split_list


def run(tool: Callable[[List[str]], None], argv: List[str]) -> int:
    """The exit status of one of these tools."""
    return run_command(lambda: tool(argv))


def _parser(name: str, replacement: str) -> Parser:
    parser = Parser(prog=name, epilog=f"See also: deepspeech-training {replacement}")
    parser.add_argument("-csv", "--csv-files", required=True, help="manifests of any kind, separated by commas")
    return parser


def stats(argv: List[str]) -> None:
    parser = _parser("stats.py", "check MANIFEST...")
    formats = ("--sample-rate", "--channels", "--bits-per-sample")
    for option in formats:
        parser.add_argument(option, type=int, help="no effect: each file's own is used")
    options = parser.read(argv)
    if options.sample_rate or options.channels or options.bits_per_sample:
        print(f"W {', '.join(formats)} have no effect: lengths are measured from the audio.")
    clips = read_clips(split_list(options.csv_files))
    minutes, seconds = divmod(int(clips.durations.sum()), 60)
    print(f"Total bytes: {sum(map(file_size, set(clips.columns['path'])))}")
    print(f"Total files: {len(clips)}")
    print(f"Total time: {minutes // 60}:{minutes % 60:02}:{seconds:02}")


def check_characters(argv: List[str]) -> None:
    parser = _parser("check_characters", "check MANIFEST... --write_alphabet FILE")
    add = parser.add_argument
    add("-alpha", "--alphabet-format", action="store_true", help="print one character to a line, as in an alphabet")
    add("-unicode", "--disable-unicode-variants", action="store_true", help="allow text that NFKC would change")
    options = parser.read(argv)
    characters: Set[str] = set()
    for path in split_list(options.csv_files):
        clips, malformed = read_manifest(path)
        if malformed:
            raise UserError(str(malformed[0]))
        for index, transcript in enumerate(clips.transcripts):
            if not options.disable_unicode_variants and transcript != unicodedata.normalize("NFKC", transcript):
                raise UserError(
                    f"{clips[index].origin} has a character that Unicode can write in more than one way (NFKC changes "
                    f"it): {transcript!a}. Normalise the text, or list it as it is with -unicode."
                )
            characters.update(transcript)
    print(f"### The {len(characters)} characters of the transcripts in {options.csv_files} ###")
    if options.alphabet_format:
        print("\n".join("\\#" if character == "#" else character for character in sorted(characters)))
    else:
        print(sorted(characters))
