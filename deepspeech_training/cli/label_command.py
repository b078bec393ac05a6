"""`deepspeech-training label`: untranscribed recordings to clips that a model has labelled."""

import os
from typing import List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.console import need_output
from deepspeech_training.cli.flag_options import add_groups, flags_of
from deepspeech_training.flags.recordings import LABELLING, label_settings
from deepspeech_training.jobs.labelling.teacher_files import RECOMMENDED


def _parser() -> Parser:
    parser = Parser(
        prog="deepspeech-training label",
        usage="%(prog)s (--teacher NAME --language L | --model M --scorer_path FILE) [OPTIONS] SOURCE TARGET",
        description="Cut untranscribed recordings at pauses, have a model transcribe the clips, and write "
        "TARGET/labelled.csv. What looks invented is dropped and listed. Run it again to go on after an interruption, "
        "or with other settings; your corrections stay. A teacher's name on Hugging Face asks for its download.",
        epilog=f"example: deepspeech-training label --teacher {RECOMMENDED} --language cs radio corpus",
    )
    parser.add_argument("source", metavar="SOURCE", help="a folder of recordings, or one recording")
    parser.add_argument("target", metavar="TARGET", help="the folder to write")
    add_groups(parser, LABELLING)
    return parser


def main(argv: List[str]) -> int:
    given = _parser().read(argv, intermixed=True)
    settings = label_settings(given.source, given.target, flags_of(given, LABELLING))
    from deepspeech_training.jobs.labelling.job import label_recordings  # so that --help does not wait for pandas

    if settings.teacher:  # PyTorch's threads spin as they wait, and on a busy machine then all but stop each other.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    need_output(False)  # Its work is in files, and hours of it must not end with the log's reader.
    label_recordings(settings)
    return 0
