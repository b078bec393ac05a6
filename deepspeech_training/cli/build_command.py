"""`deepspeech-training build`: its command line, and the figures and the commands that it ends with."""

import os
from itertools import dropwhile
from typing import TYPE_CHECKING, Iterator, List

from deepspeech_training.cli.arguments import without_leading_empties
from deepspeech_training.cli.build_console import build_console
from deepspeech_training.cli.trainer_commands import (
    accept,
    asks_for_full_help,
    asks_for_help,
    help_text,
    keep_freed_memory,
    without_help,
)
from deepspeech_training.errors import UserError
from deepspeech_training.export.clients import STOCK_CLIENTS
from deepspeech_training.export.package_name import package_usage
from deepspeech_training.export.wheel import is_wheel
from deepspeech_training.flags.building import BUILDING, build_from_flags, default_recipe, groups_under
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.io.progress import RULE
from deepspeech_training.runtime.files import shell_quote
from deepspeech_training.training.best import before_and_after, lack_of_gain

if TYPE_CHECKING:  # It imports pandas, which --help does without.
    from deepspeech_training.jobs.building.plan import BuildResult

_USAGE = """usage: deepspeech-training build DATA OUTPUT [--recipe NAME] [--text FILE]... [FLAGS]
Trains on the manifests in the folder DATA, builds and tunes a scorer, tests, and exports, all into the folder OUTPUT.
Run it again to go on after an interruption. The full log goes to OUTPUT/build.log."""
_DECODINGS = {
    "without-scorer": "no scorer",
    "with-scorer": "the scorer",
    "with-closed-scorer": "the scorer, closed as stock clients use it",
    "with-scorer-in-conditions": "the scorer, in simulated conditions",
}


def _table(result: "BuildResult") -> Iterator[str]:
    for name in dict.fromkeys(row.test_set for row in result.figures):
        yield f"Results on {name}"
        yield f"  {'With':<43}{'WER':>7}{'CER':>8}{'Unknown words':>16}   Report"
        rows = {row.decoding: row for row in result.figures if row.test_set == name}
        for row in rows.values():
            unknown = "" if row.unknown_share is None else f"{row.unknown_share:.1%}"
            figures = f"{row.wer:>7.1%}{row.cer:>8.1%}{unknown:>16}"
            yield f"  {_DECODINGS[row.decoding]:<43}{figures}   {os.path.basename(row.report)}"
            if row.wer_without_marks is not None:
                yield f"    {'without the marks':<41}{row.wer_without_marks:>7.1%}{row.cer_without_marks:>8.1%}"
        main = rows["with-scorer"]
        if "with-scorer-in-conditions" in rows:
            yield "  The conditions are those of --dev_augment. Real rooms and noise may be harder."
        if main.model_labelled:
            yield "  The set has model-labelled clips, so these figures measure agreement with a model, not accuracy."
        yield "  With the scorer, on the clips as recorded:"
        yield from (f"    {line}" for line in main.scope)
    yield from ("", *next(row.verdict for row in result.figures if row.decoding == "with-scorer"), "")


def _commands(result: "BuildResult") -> Iterator[str]:
    models = {os.path.splitext(path)[1][1:]: shell_quote(path) for path in result.exported}
    scorer = shell_quote(result.scorer)
    yield "To transcribe audio of any length:"
    model = models.get("onnx") or shell_quote(result.checkpoints)
    yield f"  deepspeech-training transcribe --model {model} --scorer_path {scorer} --src AUDIO --dst TEXT.txt"
    for path in filter(is_wheel, result.exported):
        yield from package_usage(path, result.package)
    if not result.package:
        yield "For a package that an application installs with pip, run this again with:"
        yield "  --export_format package --export_model_name NAME"
    with_scorer = f" --scorer {scorer}" if result.scorer_suits_stock_clients else ""
    for kind, client in STOCK_CLIENTS.items():
        if kind in models:
            yield f"In the stock client, from `pip install {client}==0.9.3`:"
            yield f"  deepspeech --model {models[kind]}{with_scorer} --audio CLIP.wav"


def summary_lines(result: "BuildResult") -> List[str]:
    fine_tuning = [*before_and_after(result.state), *lack_of_gain(result.state).splitlines()]
    return [RULE, *_table(result), *fine_tuning, f"The reports are in {result.folder}", "", *_commands(result)]


def _help(arguments: List[str]) -> str:
    """With the defaults of the recipe that these arguments would use."""
    try:
        flags = parse_flags(
            [*dropwhile(lambda word: not word.startswith("-"), without_help(arguments))], BUILDING.table
        )
    except UserError:
        flags = parse_flags([], BUILDING.table)
    recipe = flags.recipe_name or default_recipe(flags)
    usage = f"{_USAGE}\nThe defaults in brackets are those with --recipe {recipe}."
    return help_text(usage, groups_under(recipe), asks_for_full_help(arguments))


def main(argv: List[str]) -> int:
    argv = without_leading_empties(argv)
    folders, arguments = argv[:2], argv[2:]
    if asks_for_help(argv):
        print(_help(argv))
        return 0
    if len(folders) < 2 or any(folder.startswith("-") for folder in folders):
        raise UserError(f"`build` takes two folders first, and then any flags.\n{_USAGE}")
    recipe = default_recipe(parse_flags(arguments, BUILDING.table))
    flags = parse_flags(["--recipe", recipe, *arguments], BUILDING.table)
    with build_console(argv, flags.given.get("log_level")) as console:
        accept(flags, BUILDING)
        build = build_from_flags(folders[0], folders[1], flags)
        keep_freed_memory()
        from deepspeech_training.jobs.building.job import run_build

        summary = "\n".join(summary_lines(run_build(build, console.open_file)))
        console.record(summary)
        print(summary)
    return 0
