"""`python -m NAME`: a package's command line, which transcribes files, a pipe or the microphone, or serves."""

import argparse
import io
import json
import logging
import os
import signal
import sys
from typing import Any, Dict, List, Optional, Sequence

from . import live_command, packaged
from .arguments import settings_from
from .audio.channels import ChannelSettings, channel_index
from .audio.faults import TOO_LONG, AudioError
from .audio.reading import decode, resample, warn_of_damage
from .decoding.settings import DecoderSettings
from .endpointing import EndpointSettings
from .errors import UserError
from .live_sources import SourceSettings
from .serving import command as serving
from .transcripts import Segment, json_fields, text_line

log = logging.getLogger(__name__)

LONGEST_CLIP_SECONDS = 40  # A file up to this long is one utterance, and a longer one is cut at its silences.

_SERVE = "serve"
_DECODING = ("scorer_path", "beam_width", "hot_words", "lm_alpha", "lm_beta", "vocabulary")


def _parser(name: str, is_serving: bool) -> argparse.ArgumentParser:
    command = f"python -m {name}"
    if is_serving:
        text = "Serve Vosk's WebSocket protocol, and a page on which to speak or drop a file."
        parser = argparse.ArgumentParser(f"{command} {_SERVE}", "%(prog)s [FLAGS]", text, allow_abbrev=False)
        serving.add_arguments(parser)
    else:
        usage = f"{command} (FILE... | - | microphone | {_SERVE}) [FLAGS]"
        text = f"Print a line of text for each file, or for each utterance of live speech. See also {_SERVE} --help."
        parser = argparse.ArgumentParser(command, usage, text, allow_abbrev=False)
        parser.add_argument("sources", nargs="+", metavar="FILE", help="audio; - reads WAV or raw samples from a pipe")
        parser.add_argument("--version", action="version", version=f"{name} {packaged.read_contents().version}")
        live_command.add_arguments(parser)
    add = parser.add_argument_group("the model and its decoder, in place of the package's own").add_argument
    add("--model", metavar="FILE", help="another .onnx, which has no scorer unless one is given")
    add("--no_scorer", action="store_const", const="", dest="scorer_path", help="decode with no language model")
    for flag in (DecoderSettings.declared_flags()[field] for field in _DECODING):
        convert = type(flag.default)
        text = flag.help + (f" ({', '.join(flag.choices)})" if flag.choices else "")
        add(f"--{flag.name}", type=convert, metavar="X" if convert is str else "N", help=text)
    return parser


def _load(arguments: argparse.Namespace) -> packaged.Recognizer:
    given: Dict[str, Any] = {name: getattr(arguments, name) for name in _DECODING}
    changes = {name: value for name, value in given.items() if value is not None}
    recognizer = packaged.Recognizer(arguments.model, **changes)
    if not recognizer.decoder.scorer:
        for name in sorted(changes.keys() - {"scorer_path", "beam_width"}):
            log.warning("--%s has no effect without a scorer.", name)
    return recognizer


def _heard_in(path: str, recognizer: packaged.Recognizer, channel: Optional[int]) -> Segment:
    """A clip is read and heard exactly as the trainer's `evaluate` does it."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise UserError(f"{path} is a pipe or a device. To read it, give - in its place: - < {path}")
    try:
        clip = decode(path, max_seconds=LONGEST_CLIP_SECONDS, channel=channel_index(channel))
    except AudioError as error:
        if error.kind != TOO_LONG:
            raise
        whole = recognizer.transcribe(path, channel=channel)
        end = whole.segments[-1].end if whole.segments else 0.0
        return Segment(0.0, end, whole.text, whole.words)
    if clip.truncation:
        warn_of_damage(path, clip.truncation)
    return recognizer.transcribe_clip(resample(clip.samples, clip.rate, recognizer.sample_rate))


def _warn_of_live_flags(arguments: argparse.Namespace) -> None:
    for kind in SourceSettings, EndpointSettings, live_command.DisplaySettings:
        for flag in kind.declared_flags().values():
            if getattr(arguments, flag.name) is not None:
                log.warning("--%s has no effect: it is for live audio.", flag.name)


def _transcribe_files(paths: Sequence[str], arguments: argparse.Namespace) -> int:
    """Each file gets one line, even if it cannot be read, so that lines and files stay in step."""
    status, channel = 0, settings_from(arguments, ChannelSettings).channel
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    with _load(arguments) as recognizer:
        for path in paths:
            try:
                segment = _heard_in(path, recognizer, channel)
                line, fields = text_line(segment), json_fields(segment)
            except UserError as error:
                log.error("%s", error)
                status = 1
                line, fields = "\n", {"error": str(error)}
            if arguments.output_format == "jsonl":
                line = json.dumps({"file": path, **fields}, ensure_ascii=False) + "\n"
            print(line, end="", flush=True)
    return status


def _run(argv: List[str]) -> int:
    name = packaged.read_contents().name
    if argv[:1] == [_SERVE]:
        arguments = _parser(name, is_serving=True).parse_args(argv[1:])
        with _load(arguments) as recognizer:
            return serving.run(recognizer, arguments, arguments.model or name)
    arguments = _parser(name, is_serving=False).parse_intermixed_args(argv)
    sources = arguments.sources
    if _SERVE in sources:
        raise UserError(f"{_SERVE} comes first, before its flags. A file of that name is ./{_SERVE}.")
    live = [source for source in sources if source in live_command.SOURCES]
    if not live:
        _warn_of_live_flags(arguments)
        return _transcribe_files(sources, arguments)
    if len(sources) > 1:
        raise UserError(f"{live[0]} is live speech, so it comes alone. A file of that name is ./{live[0]}.")
    return live_command.run(live[0], lambda: _load(arguments), arguments)


def main(argv: List[str]) -> int:
    """Returns the exit status. Text goes to standard output, and all else to standard error."""
    logging.basicConfig(format="%(levelname).1s %(message)s")
    runtime = __name__.rpartition(".")[0]
    for chatty in ("live_sources", "serving"):  # They say when they listen and when they stop.
        logging.getLogger(f"{runtime}.{chatty}").setLevel(logging.INFO)
    try:
        return _run(argv)
    except UserError as error:
        log.error("%s", error)
    except BrokenPipeError:  # The reader has gone, as with `| head`, and Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("%s", error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 1
