"""`deepspeech-training align`: long recordings and their running text to clips and a manifest."""

from typing import List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.flag_options import add_groups, flags_of
from deepspeech_training.flags.recordings import ALIGNING, align_settings


def _parser() -> Parser:
    parser = Parser(
        prog="deepspeech-training align",
        description="Cut long recordings into clips by their running text, and write TARGET/aligned.csv. What does "
        "not match is left out and listed. Run it again to go on after an interruption, or with a better model.",
        epilog="example: deepspeech-training align --model checkpoints --language en readings corpus",
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a folder of recordings with a .txt beside each, or one recording")
    add("target", metavar="TARGET", help="the folder to write")
    add_groups(parser, ALIGNING)
    return parser


def main(argv: List[str]) -> int:
    given = _parser().read(argv, intermixed=True)
    settings = align_settings(given.source, given.target, flags_of(given, ALIGNING))
    from deepspeech_training.jobs.aligning.job import align_recordings  # so that --help does not wait for numba

    align_recordings(settings)
    return 0
