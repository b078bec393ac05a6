"""The parser of a package's command line. It is argparse, since a package has no absl."""

import argparse
from typing import Iterable, List, Type, TypeVar

from ..audio.channels import ChannelSettings
from ..base.settings import Flag, Settings
from ..decoding.settings import DecoderSettings
from ..live.command import DisplaySettings
from ..live.endpointing import EndpointSettings
from ..live.sources import SourceSettings
from ..serving.settings import ServerSettings

_Settings = TypeVar("_Settings", bound=Settings)

SERVE = "serve"
DECODING = (
    "scorer_path",
    "beam_width",
    "hot_words",
    "lm_alpha",
    "lm_beta",
    "vocabulary",
    "phrases",
    "phrase_threshold",
)
LIVE_SETTINGS = (SourceSettings, EndpointSettings, DisplaySettings)


def _add_flags(parser: "argparse._ActionsContainer", flags: Iterable[Flag]) -> None:
    """A flag that is not given is None. A switch has `--name` and `--noname`, as in the trainer."""
    for flag in flags:
        text = flag.description.replace("%", "%%")
        if isinstance(flag.default, bool):
            parser.add_argument(f"--{flag.name}", action="store_true", default=None, help=text)
            parser.add_argument(f"--no{flag.name}", action="store_false", default=None, dest=flag.name, help="or not")
        else:
            convert = type(flag.default) if isinstance(flag.default, (int, float)) else str
            parser.add_argument(f"--{flag.name}", type=convert, metavar="X" if convert is str else "N", help=text)


def parse_arguments(argv: List[str], name: str, version: str) -> argparse.Namespace:
    command, is_serving = f"python -m {name}", argv[:1] == [SERVE]
    if is_serving:
        text = "Serve the clients of Vosk and of OpenAI, Home Assistant, and a page on which to speak or drop a file."
        parser = argparse.ArgumentParser(f"{command} {SERVE}", "%(prog)s [FLAGS]", text, allow_abbrev=False)
    else:
        usage = f"{command} (FILE... | - | microphone | {SERVE}) [FLAGS]"
        text = f"Print a line of text for each file, or for each utterance of live speech. See also {SERVE} --help."
        parser = argparse.ArgumentParser(command, usage, text, allow_abbrev=False)
        parser.add_argument("sources", nargs="+", metavar="FILE", help="audio; - reads WAV or raw samples from a pipe")
        parser.add_argument("--version", action="version", version=f"{name} {version}")
        parser.add_argument("--output_format", choices=("txt", "jsonl"), default="txt", help="of each line")
    for kind in (ServerSettings, EndpointSettings) if is_serving else (ChannelSettings, *LIVE_SETTINGS):
        _add_flags(parser, kind.declared_flags().values())
    group = parser.add_argument_group("the model and its decoder, in place of the package's own")
    group.add_argument("--model", metavar="FILE", help="another .onnx, which has no scorer unless one is given")
    group.add_argument("--no_scorer", action="store_const", const="", dest="scorer_path", help="use no language model")
    decoding = (DecoderSettings.declared_flags()[field] for field in DECODING)
    _add_flags(group, (flag._replace(default=type(flag.default)()) for flag in decoding))  # The package has its own.
    return parser.parse_args(argv[1:]) if is_serving else parser.parse_intermixed_args(argv)


def settings_from(arguments: argparse.Namespace, kind: Type[_Settings]) -> _Settings:
    """Raises UserError if a value is out of range."""
    values = {name: getattr(arguments, flag.name, None) for name, flag in kind.declared_flags().items()}
    return kind(**{name: value for name, value in values.items() if value is not None})
