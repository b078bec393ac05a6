"""`deepspeech-training check`: what is wrong with a data set, its statistics, and what a model disputes in it."""

from typing import List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.flag_options import add_groups, flags_of
from deepspeech_training.flags.table import CHECKING
from deepspeech_training.jobs.checking.settings import CheckOptions


def main(argv: List[str]) -> int:
    parser = Parser(
        prog="deepspeech-training check",
        description="Decode every clip, report what cannot be trained on, and describe the rest.",
        epilog="The exit status is 1 if a set has unusable rows and --write_clean has not cleaned it.",
    )
    meaning = "CSV, Common Voice TSV, JSON Lines or SDB; a,b is one set of two"
    parser.add_argument("sets", nargs="+", metavar="MANIFEST", help=meaning)
    add_groups(parser, CHECKING)
    given = parser.read(argv, intermixed=True)
    options = flags_of(given, CHECKING).make(CheckOptions)
    from deepspeech_training.jobs.checking.job import check_sets  # so that --help does not wait for pandas

    results = check_sets(given.sets, options)
    uncleaned = results[:-1] if options.write_clean else results
    return int(any(result.unusable_count or not result.row_count for result in uncleaned))
