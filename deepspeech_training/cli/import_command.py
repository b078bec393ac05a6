"""`deepspeech-training import`: a public corpus, a table or a folder of recordings to manifests."""

from typing import List

from deepspeech_training.cli.arguments import Parser, without_leading_empties
from deepspeech_training.cli.flag_options import add_groups, flags_of
from deepspeech_training.flags.importing import IMPORTING, KINDS, address_of, groups_of, importer_call, kind_named


def main(argv: List[str]) -> int:
    argv = without_leading_empties(argv)
    if not argv or argv[0] in ("-h", "--help"):
        kinds = "\n".join(f"  {kind:<14}{description}" for kind, description in KINDS.items())
        print(f"usage: deepspeech-training import KIND SOURCE TARGET [--help] ...\n\n{kinds}")
        return 0
    kind = kind_named(argv[0])
    given = _parser(kind).read(argv[1:], intermixed=True)
    importer_call(kind, given.source, given.target, flags_of(given, IMPORTING))()
    return 0


def _parser(kind: str) -> Parser:
    parser = Parser(prog=f"deepspeech-training import {kind}", description=f"{KINDS[kind]}.")
    add = parser.add_argument
    if address_of(kind):
        add("source", metavar="SOURCE", nargs="?", default="", help=f"a mirror or a folder ({address_of(kind)})")
    elif kind == "table":
        add("source", metavar="FILE", help="the table, or a folder of Parquet or metadata files")
    else:
        add("source", metavar="SOURCE", help="the folder to read")
    if kind == "common_voice":
        add("target", metavar="TARGET", nargs="?", default="", help="the folder to write (that of the MP3 files)")
    else:
        add("target", metavar="TARGET", help="the folder to write")
    add_groups(parser, groups_of(kind))
    return parser
