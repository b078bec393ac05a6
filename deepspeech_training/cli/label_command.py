"""`deepspeech-training label`: untranscribed recordings to clips that a model has labelled."""

import argparse
import os
from typing import Any, Dict, List, Type

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.cli.console import need_output
from deepspeech_training.cli.text_options import add_text_options, text_settings
from deepspeech_training.flags.table import describe_flag
from deepspeech_training.flags.values import at_home
from deepspeech_training.jobs.labelling.settings import LabelSettings
from deepspeech_training.jobs.labelling.teacher_files import RECOMMENDED
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.settings import Settings
from deepspeech_training.spec import ModelRequest


def _add_flags(group: Any, kind: Type[Settings]) -> None:
    for flag in kind.declared_flags().values():
        metavar = "N" if isinstance(flag.default, (int, float)) else "NAME"
        group.add_argument(f"--{flag.name}", type=type(flag.default), metavar=metavar, help=describe_flag(flag))


def _given(given: argparse.Namespace, kind: Type[Settings]) -> Dict[str, Any]:
    values = {field: getattr(given, flag.name) for field, flag in kind.declared_flags().items()}
    return {field: at_home(value) for field, value in values.items() if value is not None}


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
    _add_flags(parser, LabelSettings)
    add_text_options(parser)
    own = parser.add_argument_group("your own model, for a language that no teacher knows")
    own.add_argument("--model", "--checkpoint_dir", metavar="M", help="a checkpoint or an export")
    own.add_argument("--alphabet_config_path", metavar="FILE", help="for a checkpoint that does not hold its alphabet")
    _add_flags(own, ModelSource)
    _add_flags(own, DecoderSettings)
    return parser


def main(argv: List[str]) -> int:
    given = _parser().read(argv, intermixed=True)
    model = None
    if given.model:
        alphabet = read_alphabet(at_home(given.alphabet_config_path)) if given.alphabet_config_path else None
        model = ModelSource(at_home(given.model), request=ModelRequest(alphabet=alphabet), **_given(given, ModelSource))
    else:  # Beside a teacher, the alphabet of the training to come can only be meant as the filter.
        given.filter_alphabet = given.filter_alphabet or given.alphabet_config_path
    text = text_settings(given, any_language=True)
    decoder = DecoderSettings(**_given(given, DecoderSettings))
    options = _given(given, LabelSettings)
    settings = LabelSettings(given.source, given.target, text, model, decoder, given.language.strip(), **options)
    from deepspeech_training.jobs.labelling.job import label_recordings  # so that --help does not wait for pandas

    if settings.teacher:  # PyTorch's threads spin as they wait, and on a busy machine then all but stop each other.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    need_output(False)  # Its work is in files, and hours of it must not end with the log's reader.
    label_recordings(settings)
    return 0
