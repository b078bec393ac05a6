"""`deepspeech-training align`: long recordings and their running text to clips and a manifest."""

from typing import List

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.text_options import add_text_options, text_settings
from deepspeech_training.flags.table import describe_flag
from deepspeech_training.jobs.aligning.settings import AlignSettings
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.spec import ModelRequest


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
    add("--model", required=True, metavar="M", help="a checkpoint or an export, which may be a weak one")
    add("--alphabet_config_path", metavar="FILE", help="for a checkpoint that does not hold its alphabet")
    for field, flag in AlignSettings.declared_flags().items():
        kind = type(flag.default) if isinstance(flag.default, (int, float)) else str
        add(f"--{flag.name}", dest=field, type=kind, default=getattr(AlignSettings, field), help=describe_flag(flag))
    add_text_options(parser)
    return parser


def main(argv: List[str]) -> int:
    given = _parser().read(argv, intermixed=True)
    alphabet = read_alphabet(given.alphabet_config_path) if given.alphabet_config_path else None
    model = ModelSource(given.model, request=ModelRequest(alphabet=alphabet))
    values = {field: getattr(given, field) for field in AlignSettings.declared_flags()}
    settings = AlignSettings(given.source, given.target, model, text_settings(given), **values)
    from deepspeech_training.jobs.aligning.job import align_recordings  # so that --help does not wait for numba

    align_recordings(settings)
    return 0
