"""`python -m NAME`: a package's command line, which transcribes files, a pipe or the microphone, or serves."""

import argparse
import io
import json
import logging
import os
import signal
import sys
from typing import Any, Dict, List, Optional, Sequence

from ..audio.channels import ChannelSettings, channel_index
from ..audio.faults import TOO_LONG, AudioError
from ..audio.reading import decode, resample, warn_of_damage
from ..base.errors import UserError
from ..live.command import Display, DisplaySettings, transcribe_live
from ..live.endpointing import EndpointSettings
from ..live.sources import MICROPHONE, PIPE, SourceSettings, open_source
from ..serving.command import open_server
from ..serving.settings import ServerSettings
from ..transcripts import Segment, json_fields, json_line, text_line
from . import packaged
from .arguments import DECODING, LIVE_SETTINGS, SERVE, parse_arguments, settings_from

log = logging.getLogger(__name__)

LONGEST_CLIP_SECONDS = 40  # A file up to this long is one utterance, and a longer one is cut at its silences.


def _load(arguments: argparse.Namespace) -> packaged.Recognizer:
    given: Dict[str, Any] = {name: getattr(arguments, name) for name in DECODING}
    changes = {name: value for name, value in given.items() if value is not None}
    recognizer = packaged.Recognizer(arguments.model, **changes)
    if not recognizer.decoder.scorer:
        for name in sorted(changes.keys() - {"scorer_path", "beam_width", "phrases", "phrase_threshold"}):
            log.warning("--%s has no effect without a scorer.", name)
    return recognizer


def _transcribe_file(path: str, recognizer: packaged.Recognizer, channel: Optional[int]) -> Segment:
    """A clip is read and decoded exactly as the trainer's `evaluate` does it."""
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
    for kind in LIVE_SETTINGS:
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
                segment = _transcribe_file(path, recognizer, channel)
                line, fields = text_line(segment), json_fields(segment)
            except UserError as error:
                log.error("%s", error)
                status = 1
                line, fields = "\n", {"error": str(error)}
            if arguments.output_format == "jsonl":
                line = json.dumps({"file": path, **fields}, ensure_ascii=False) + "\n"
            print(line, end="", flush=True)
    return status


def _transcribe_live(name: str, arguments: argparse.Namespace) -> int:
    endpointing = settings_from(arguments, EndpointSettings)
    is_json_lines = arguments.output_format == "jsonl"
    render = json_line if is_json_lines else text_line
    display = Display(render, settings_from(arguments, DisplaySettings), is_json_lines)
    with open_source(name, settings_from(arguments, SourceSettings), channel_index(arguments.channel)) as source:
        return transcribe_live(source, lambda: _load(arguments), endpointing, display)


def _run(argv: List[str]) -> int:
    contents = packaged.read_contents()
    arguments = parse_arguments(argv, contents.name, contents.version)
    if argv[:1] == [SERVE]:
        settings = settings_from(arguments, ServerSettings), settings_from(arguments, EndpointSettings)
        with _load(arguments) as recognizer, open_server(*settings) as server:
            server.run(recognizer, arguments.model or contents.name)
        return 0
    sources = arguments.sources
    if SERVE in sources:
        raise UserError(f"{SERVE} comes first, before its flags. A file of that name is ./{SERVE}.")
    live = [source for source in sources if source in (PIPE, MICROPHONE)]
    if not live:
        _warn_of_live_flags(arguments)
        return _transcribe_files(sources, arguments)
    if len(sources) > 1:
        raise UserError(f"{live[0]} is live speech, so it comes alone. A file of that name is ./{live[0]}.")
    return _transcribe_live(live[0], arguments)


def main(argv: List[str]) -> int:
    """Returns the exit status. Text goes to standard output, and all else to standard error."""
    logging.basicConfig(format="%(levelname).1s %(message)s")
    runtime = __name__.rsplit(".", 2)[0]
    for chatty in ("live.sources", "serving"):  # They say when they listen and when they stop.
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
