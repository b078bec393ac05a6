"""`deepspeech-training build`: its command line, and the figures and the commands that it ends with."""

import contextlib
import os
from typing import TYPE_CHECKING, Iterator, List

from deepspeech_training.cli.arguments import HELP_FLAGS, accept, parse
from deepspeech_training.cli.build_console import build_console
from deepspeech_training.cli.trainer_commands import keep_freed_memory
from deepspeech_training.errors import UserError
from deepspeech_training.export.clients import STOCK_CLIENTS
from deepspeech_training.export.package_name import package_usage
from deepspeech_training.export.wheel import is_wheel
from deepspeech_training.flags.building import BUILDING, NEW_LANGUAGE, build_from_flags, default_recipe, groups_under
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.parser import over_recipe, parse_command_line
from deepspeech_training.io.progress import RULE
from deepspeech_training.runtime.base.files import shell_quote
from deepspeech_training.spec import RECOMMENDED_ENCODER
from deepspeech_training.training.best import before_and_after, lack_of_gain

if TYPE_CHECKING:  # It imports pandas, which --help does without.
    from deepspeech_training.jobs.building.plan import BuildResult

_LITTLE_SPEECH_SECONDS = 10 * 3600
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
        yield "  WER is the share of words that are wrong, and CER of letters. You will get the row of the scorer."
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
    model = models.get("onnx") or shell_quote(result.checkpoints)
    yield "To try the model on a page in your browser:"
    yield f"  deepspeech-training serve --model {model} --scorer_path {scorer}"
    yield "To transcribe audio of any length:"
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


def _offer(result: "BuildResult") -> Iterator[str]:
    if result.is_on_encoder:
        teacher = f"--model {shell_quote(result.checkpoints)} --scorer_path {shell_quote(result.scorer)}"
        yield "This model is large, and does not stream. For a small one that does, let it label other recordings:"
        yield f"  deepspeech-training label RECORDINGS DATA {teacher}"
        yield "  deepspeech-training build DATA ANOTHER_OUTPUT"
    elif result.state.train_seconds < _LITTLE_SPEECH_SECONDS and not result.state.source:
        yield "With so little speech, a pretrained encoder often halves the errors, and needs no graphics card."
        yield "It is a download of 2.3 GB, and gives a model of 400 MB that does not stream. To try it:"
        yield f"  deepspeech-training build DATA ANOTHER_OUTPUT --encoder {RECOMMENDED_ENCODER}"


def summary_lines(result: "BuildResult") -> List[str]:
    fine_tuning = [*before_and_after(result.state), *lack_of_gain(result.state).splitlines()]
    reports = f"The reports are in {result.folder}"
    return [RULE, *_table(result), *fine_tuning, reports, "", *_commands(result), *_offer(result)]


def _for_help(argv: List[str]) -> Command:
    """With the defaults of the recipe that the rest of the command line would use."""
    recipe = NEW_LANGUAGE
    with contextlib.suppress(UserError):
        flags = parse_command_line(argv, BUILDING._replace(arguments="[DATA] [OUTPUT]"))
        recipe = over_recipe(flags, default_recipe(flags)).recipe_name
    usage = f"{BUILDING.usage}\nThe defaults in brackets are those with --recipe {recipe}."
    return BUILDING._replace(groups=groups_under(recipe), usage=usage)


def run_build(argv: List[str]) -> None:
    rest = [argument for argument in argv if argument not in HELP_FLAGS]
    flags = parse(argv, BUILDING if rest == argv else _for_help(rest))
    data, output = flags.arguments
    flags = over_recipe(flags, default_recipe(flags, output))
    with build_console(argv, flags.given.get("log_level")) as console:
        accept(flags, BUILDING)
        build = build_from_flags(data, output, flags)
        keep_freed_memory()
        from deepspeech_training.jobs.building import job

        summary = "\n".join(summary_lines(job.run_build(build, console.open_file)))
        console.record(summary)
        print(summary)
