"""`deepspeech-training import`: a public corpus or a folder of recordings to manifests."""

from typing import List

from deepspeech_training.cli.arguments import Parser, without_leading_empties
from deepspeech_training.cli.text_options import add_text_options, text_settings
from deepspeech_training.data.importers import common_voice, folder, kaldi, ldc93s1, librispeech, voxforge
from deepspeech_training.data.importers.pipeline import ImportSettings, Shares
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.files import is_remote

KINDS = {
    "common_voice": "An unpacked Common Voice release, scripted or spontaneous",
    "librispeech": "LibriSpeech, downloaded unless SOURCE is a folder",
    "voxforge": "VoxForge, downloaded unless SOURCE is a folder",
    "ldc93s1": "The smoke run's one recording, downloaded unless SOURCE is a folder",
    "kaldi": "A Kaldi data folder",
    "folder": "Recordings with .txt, .srt or .vtt files beside them",
}
_SPELLINGS = {"cv": "common_voice", "cv2": "common_voice", "commonvoice": "common_voice", "librivox": "librispeech"}
_URLS = {"librispeech": librispeech.URL, "voxforge": voxforge.URL, "ldc93s1": ldc93s1.URL}
_SHARES = {"voxforge": voxforge.SHARES, "kaldi": kaldi.SHARES, "folder": folder.SHARES}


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

    job = (given.source, given.target, ImportSettings(text_settings(given), given.max_seconds))
    if kind == "common_voice":
        common_voice.import_common_voice(*job, audio_dir=given.audio_dir)
    elif kind == "librispeech":
        librispeech.import_librispeech(*job, parts=given.parts.replace(",", " ").split())
    elif kind == "ldc93s1":
        ldc93s1.import_ldc93s1(*job)
    else:
        run = {"voxforge": voxforge.import_voxforge, "kaldi": kaldi.import_kaldi, "folder": folder.import_folder}[kind]
        run(*job, Shares(given.dev_fraction, given.test_fraction))
    return 0


def _parser(kind: str) -> Parser:
    parser = Parser(prog=f"deepspeech-training import {kind}", description=f"{KINDS[kind]}.")
    add = parser.add_argument
    if kind in _URLS:
        add("source", metavar="SOURCE", nargs="?", default=_URLS[kind], help=f"a mirror or a folder ({_URLS[kind]})")
    else:
        add("source", metavar="SOURCE", help="the folder to read")
    if kind == "common_voice":
        add("target", metavar="TARGET", nargs="?", default="", help="the folder to write (that of the MP3 files)")
        add("--audio_dir", default="", metavar="DIR", help="the folder of MP3 files (SOURCE/clips, or SOURCE/audios)")
    else:
        add("target", metavar="TARGET", help="the folder to write")
    if kind == "librispeech":
        add("--parts", default="", help=f"some of {', '.join(librispeech.PARTS)}, with commas between (all)")
    if kind in _SHARES:
        for name in ("dev", "test"):
            default = getattr(_SHARES[kind], name)
            meaning = f"fraction for {name} (%(default)s)"
            add(f"--{name}_fraction", type=float, default=default, metavar="F", help=meaning)
    add("--max_seconds", type=float, metavar="S", help="skip longer clips (60; scripted Common Voice 18, VoxForge 20)")
    add_text_options(parser)
    return parser
