"""`deepspeech-training scorer`: text, or an existing language model, to a `.scorer`."""

from typing import Any, Dict, List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.flags.parser import flags_from_keywords
from deepspeech_training.flags.table import SCORER_GROUPS, by_name, describe_flag
from deepspeech_training.flags.wiring import scorer_settings


def _parser() -> Parser:
    parser = Parser(
        prog="deepspeech-training scorer",
        description="Build a scorer that --scorer_path and the DeepSpeech clients load.",
        epilog="example: deepspeech-training scorer --text train.csv books.txt.gz --output kenlm.scorer",
    )
    for title, flags in SCORER_GROUPS.items():
        add = (parser.add_argument_group(title) if title else parser).add_argument
        for flag in flags:
            form: Dict[str, Any] = {"type": type(flag.default), "required": flag.name == "output"}
            if isinstance(flag.default, bool):
                form = {"action": "store_true"}
            elif isinstance(flag.default, tuple):
                form = {"nargs": "+", "action": "append" if flag.repeats else "store"}
            add(f"--{flag.name}", help=describe_flag(flag), **form)
    return parser


def main(argv: List[str]) -> int:
    given = vars(_parser().read(argv))
    for name in ("text", "words", "dev_files"):
        given[name] = [path for paths in given[name] or () for path in paths]
    settings, alphabet = scorer_settings(flags_from_keywords(given, by_name(SCORER_GROUPS)))
    # Imported here so that --help does not wait for numba.
    from deepspeech_training.scorers.package import build_scorer

    build_scorer(settings, alphabet)
    return 0
