"""A Kaldi data folder: text and wav.scp, and perhaps segments and utt2spk."""

import math
import os
import re
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from deepspeech_training.corpus.clip_files import wav_name
from deepspeech_training.corpus.clips import MALFORMED
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, file_name
from deepspeech_training.importers.pipeline import CorpusRules, Importer, existing_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.importers.text_files import keyed_lines
from deepspeech_training.runtime.audio.faults import MISSING
from deepspeech_training.runtime.base.settings import given_or

RULES = CorpusRules(clean=str)  # a recipe has cleaned its text already, and a folder is one of its sets

# No command is ever run. These only decode a whole file or one channel of it, so the file can be read in their place.
# Any other may change the speed or the length, and reading its input would give the wrong audio.
_FILE = r"""(?P<file>"[^"$`]+"|'[^']+'|[^\s"'$`;&|<>-][^\s"'$`;&|<>]*)"""
_SOX_FORMAT = r"(?: -(?:r ?\d+k?|(?P<mono>c ?1)|b ?16|e signed(?:-integer)?|t (?:wav|flac|mp3|ogg|sph)))*"
_FFMPEG_MANNERS = r"y|nostdin|nostats|hide_banner|bitexact|(?:v|loglevel) \w+|threads \d+"
_FFMPEG_INPUT = rf"(?: -(?:{_FFMPEG_MANNERS}|f (?:wav|flac|mp3|ogg)))* -i {_FILE}"
_FFMPEG_FORMAT = r"f wav|vn|(?P<mono>ac 1)|(?:ar|ab|b:a) \d+k?|(?:acodec|c:a) pcm_s16le|sample_fmt s16"
_DECODERS = [
    re.compile(rf"(?:[\w./-]*/)?{command}(?: (?:2>|<) ?/dev/null)* ?\|")
    for command in (
        rf"flac(?: -[cds]+| --(?:decode|stdout|silent))+ {_FILE}",
        rf"sph2pipe(?: -f (?:wav|rif)| -p| -c ?(?P<channel>[12]))+ {_FILE}",
        rf"sox(?: -t (?:wav|flac|mp3|ogg|sph))? {_FILE}{_SOX_FORMAT} -(?: remix (?P<channel>[1-9]\d?))?",
        rf"ffmpeg{_FFMPEG_INPUT}(?: -(?:{_FFMPEG_MANNERS}|{_FFMPEG_FORMAT}))* (?:-|pipe:1?)",
        rf"cat {_FILE}",
    )
]


class _ScpLine(NamedTuple):
    """What a line of wav.scp stands for."""

    path: str
    channel: Optional[int] = None  # from 0
    is_mono: bool = False  # its command leaves one channel, by picking or by mixing


class _SegmentsLine(NamedTuple):
    recording: str
    span: Optional[Tuple[float, float]] = None
    channel: Optional[int] = None  # from 0, among those that the line of wav.scp leaves


class _KeyedLine(NamedTuple):
    origin: str
    value: str


def import_kaldi(source: str, target: str, settings: ImportSettings) -> List[Path]:
    folder = existing_folder(source)
    for name in ("text", "wav.scp"):
        if not (folder / name).is_file():
            raise UserError(f"{source} has no file named {name}. Give one Kaldi data folder, such as data/train.")
    importer = Importer(file_name(folder.name), target, RULES, settings, str(folder))
    return importer.split_and_finish(importer.convert(_utterances(folder, importer)))


def _read_table(path: Path) -> Dict[str, _KeyedLine]:
    table: Dict[str, _KeyedLine] = {}
    for origin, key, value in keyed_lines(path) if path.exists() else ():
        entry = _KeyedLine(origin, value.rstrip())
        if table.setdefault(key, entry).value != entry.value:
            raise UserError(f"{origin} gives {key} another value than {table[key].origin} does. Remove one.")
    return table


def _utterances(folder: Path, importer: Importer) -> Iterator[Utterance]:
    texts, recordings, segments, speakers = (
        _read_table(folder / name) for name in ("text", "wav.scp", "segments", "utt2spk")
    )
    for key, text in texts.items():
        segment = _parse_segment(segments[key].value) if key in segments else _SegmentsLine(key)
        if segments and key not in segments:
            importer.skip(text.origin, MISSING, f"segments has no {key}")
            continue
        if not segment:
            form = "it must be UTTERANCE RECORDING START END, in seconds, and perhaps a channel from 0"
            importer.skip(segments[key].origin, MALFORMED, form)
            continue
        recording, span, channel = segment
        if recording not in recordings:
            importer.skip(text.origin, MISSING, f"wav.scp has no {recording}")
            continue
        if speakers and key not in speakers:  # a guess could put one voice in two sets
            importer.skip(text.origin, MISSING, f"utt2spk has no {key}")
            continue
        source = _find_source(recordings[recording].value, folder)
        if source is None:
            reason = "commands are never run; save its output, and put that file's path in its place"
            importer.skip(recordings[recording].origin, "command", reason)
            continue
        if source.is_mono and channel:
            reason = f"it asks for channel {channel}, and the command at {recordings[recording].origin} leaves only 0"
            importer.skip(segments[key].origin, MALFORMED, reason)
            continue
        channel = source.channel if source.is_mono else given_or(channel, importer.channel)
        wav = importer.wavs / wav_name(file_name(key), source.path, span, channel)
        speaker = speakers[key].value if speakers else recording
        yield Utterance(text.origin, source.path, str(wav), text.value, speaker, span, channel)


def _parse_segment(value: str) -> Optional[_SegmentsLine]:
    fields = re.fullmatch(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+([0-9]{1,4}))?", value)
    if not fields:
        return None
    try:
        start, end = float(fields[2]), float(fields[3])
    except ValueError:
        return None
    if not (0 <= start < 1e9 and (start < end < 1e9 or end == -1)):
        return None
    return _SegmentsLine(fields[1], (start, math.inf if end == -1 else end), int(fields[4]) if fields[4] else None)


def _find_source(value: str, folder: Path) -> Optional[_ScpLine]:
    """None for a command that does more than decode one file."""
    if not value.endswith("|"):
        return _ScpLine(_locate(value, folder))
    command = re.sub(r"""("[^"]*"|'[^']*')|\s+""", lambda match: match[1] or " ", value)
    decoder = next(filter(None, (pattern.fullmatch(command) for pattern in _DECODERS)), None)
    if not decoder:
        return None
    options = decoder.groupdict()
    channel = int(options["channel"]) - 1 if options.get("channel") else None  # the commands count from 1
    is_mono = channel is not None or bool(options.get("mono"))
    return _ScpLine(_locate(decoder["file"].strip("\"'"), folder), channel, is_mono)


def _locate(path: str, folder: Path) -> str:
    # Kaldi's paths start from the recipe's folder, which is usually two above the data folder.
    choices = [os.path.abspath(os.path.join(base, path)) for base in (folder, folder.parent.parent, ".")]
    return next(filter(os.path.isfile, choices), choices[0])
