"""`deepspeech-training import`: a public corpus, a table or a folder of recordings to manifests."""

from typing import List

from deepspeech_training.cli.arguments import Parser, without_leading_empties
from deepspeech_training.cli.text_options import add_text_options, text_settings
from deepspeech_training.data.corpus.splits import Shares
from deepspeech_training.data.importers import common_voice, folder, kaldi, ldc93s1, librispeech, table, voxforge
from deepspeech_training.data.importers.annotated import TierOptions
from deepspeech_training.data.importers.pipeline import ImportSettings
from deepspeech_training.data.importers.speaker_names import SPEAKER_PATTERN_HELP
from deepspeech_training.data.importers.table_columns import Columns
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.arguments import add_flags
from deepspeech_training.runtime.audio.channels import ChannelSettings
from deepspeech_training.runtime.files import is_remote

KINDS = {
    "common_voice": "An unpacked Common Voice release, scripted or spontaneous",
    "librispeech": "LibriSpeech, downloaded unless SOURCE is a folder",
    "voxforge": "VoxForge, downloaded unless SOURCE is a folder",
    "ldc93s1": "The smoke run's one recording, downloaded unless SOURCE is a folder",
    "kaldi": "A Kaldi data folder",
    "folder": "Recordings with .txt, .lab, .srt, .vtt, .eaf or .TextGrid files beside them",
    "table": "A table of audio and text: Parquet, metadata.csv, LJSpeech's id|text, or any other",
}
_COLUMNS = ("audio", "text", "speaker", "split", "start", "end")
_SPELLINGS = {"cv": "common_voice", "cv2": "common_voice", "commonvoice": "common_voice", "librivox": "librispeech"}
_URLS = {"librispeech": librispeech.URL, "voxforge": voxforge.URL, "ldc93s1": ldc93s1.URL}
_SHARES = {"voxforge": voxforge.SHARES, "kaldi": kaldi.SHARES, "folder": folder.SHARES, "table": table.SHARES}


def main(argv: List[str]) -> int:
    kinds = "\n".join(f"  {kind:<14}{description}" for kind, description in KINDS.items())
    usage = f"usage: deepspeech-training import KIND SOURCE TARGET [--help] ...\n\n{kinds}"
    argv = without_leading_empties(argv)
    if not argv or argv[0] in ("-h", "--help"):
        print(usage)
        return 0
    kind = argv[0].lower().replace("-", "_")
    kind = _SPELLINGS.get(kind, kind)
    if kind not in KINDS:
        raise UserError(f"There is no importer {argv[0]!r}.\n{usage}")
    given = _parser(kind).read(argv[1:], intermixed=True)
    if is_remote(given.target):
        raise UserError(f"TARGET must be a folder on this machine, not {given.target}.")

    job = (
        given.source,
        given.target,
        ImportSettings(text_settings(given), given.max_seconds, given.channel, given.speaker_pattern),
    )
    shares = _SHARES[kind].given(given.dev_fraction, given.test_fraction) if kind in _SHARES else Shares()
    if kind == "common_voice":
        common_voice.import_common_voice(*job, audio_dir=given.audio_dir)
    elif kind == "librispeech":
        librispeech.import_librispeech(*job, parts=given.parts.replace(",", " ").split())
    elif kind == "ldc93s1":
        ldc93s1.import_ldc93s1(*job)
    elif kind == "folder":
        tiers = TierOptions(*(list(filter(None, each)) for each in (given.tier, given.ignore_tier, given.tier_source)))
        folder.import_folder(*job, shares, tiers, given.text_extension)
    elif kind == "table":
        columns = Columns(*(getattr(given, f"{name}_column") for name in _COLUMNS))
        table.import_table(*job, shares, columns, given.audio_dir)
    else:
        run = {"voxforge": voxforge.import_voxforge, "kaldi": kaldi.import_kaldi}[kind]
        run(*job, shares)
    return 0


def _parser(kind: str) -> Parser:
    parser = Parser(prog=f"deepspeech-training import {kind}", description=f"{KINDS[kind]}.")
    add = parser.add_argument
    if kind in _URLS:
        add("source", metavar="SOURCE", nargs="?", default=_URLS[kind], help=f"a mirror or a folder ({_URLS[kind]})")
    elif kind == "table":
        add("source", metavar="FILE", help="the table, or a folder of Parquet or metadata files")
    else:
        add("source", metavar="SOURCE", help="the folder to read")
    if kind == "common_voice":
        add("target", metavar="TARGET", nargs="?", default="", help="the folder to write (that of the MP3 files)")
        add("--audio_dir", default="", metavar="DIR", help="the folder of MP3 files (SOURCE/clips, or SOURCE/audios)")
    else:
        add("target", metavar="TARGET", help="the folder to write")
    if kind == "librispeech":
        add("--parts", default="", help=f"some of {', '.join(librispeech.PARTS)}, with commas between (all)")
    if kind == "folder":
        meaning = "an ELAN or Praat tier to read, or a pattern such as 'tx@*'; may be repeated (the clear transcripts)"
        add("--tier", action="append", default=[], metavar="NAME", help=meaning)
        add("--ignore_tier", action="append", default=[], metavar="NAME", help="a tier that holds no speech; likewise")
        meaning = "a tier's own recording or channel, as in Ben=ben.wav or Ben=2; likewise (found by name or by sound)"
        add("--tier_source", action="append", default=[], metavar="NAME=X", help=meaning)
        add("--text_extension", default="", metavar="EXT", help="that of plain transcripts, such as .trn (.txt, .lab)")
    parser.set_defaults(channel=None, speaker_pattern="")
    if kind in ("folder", "table"):
        add("--speaker_pattern", metavar="P", help=SPEAKER_PATTERN_HELP)
    if kind in ("folder", "table", "kaldi"):
        add_flags(parser, ChannelSettings)
    if kind == "table":
        for name in _COLUMNS:
            meaning = f"the {name}'s column: its name or, with no header, its number (found by the usual names)"
            add(f"--{name}_column", default="", metavar="C", help=meaning)
        add("--audio_dir", default="", metavar="DIR", help="the folder from which the table's paths start (its own)")
    if kind in _SHARES:
        for name in ("dev", "test"):
            default = getattr(_SHARES[kind], name)
            meaning = f"fraction for {name} ({default:g}, if TARGET has no sets yet)"
            add(f"--{name}_fraction", type=float, metavar="F", help=meaning)
    add("--max_seconds", type=float, metavar="S", help="skip longer clips (60; scripted Common Voice 18, VoxForge 20)")
    add_text_options(parser)
    return parser
