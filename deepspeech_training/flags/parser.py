"""A command line or a function's keywords to checked flags, on top of those of any recipe."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Dict, Iterable, Mapping, Sequence, Tuple

from deepspeech_training.flags.command import Command
from deepspeech_training.flags.old import aliases_in
from deepspeech_training.flags.values import Flags, UsageError, at_home, unknown_flag
from deepspeech_training.runtime.base.settings import Flag

RECIPES = {path.stem: path for path in sorted((Path(__file__).parent.parent / "recipes").glob("*.flags"))}
ENCODER_RECIPE = "encoder"


def _collected(values: Iterable[Tuple[str, Any]], table: Mapping[str, Flag]) -> Dict[str, Any]:
    """Each flag's last value, checked; or all of them, if it repeats."""
    given: Dict[str, Any] = {}
    for name, value in values:
        flag = table[name]
        given[name] = given.get(name, ()) + flag.checked(value) if flag.repeats else value
    return {name: at_home(table[name].checked(value)) for name, value in given.items()}


def over_recipe(flags: Flags, default: str = "") -> Flags:
    """The same flags on top of those of the recipe that they name, or else of --encoder's, or else of the `default`."""
    given = dict(flags.given)
    is_on_encoder = given.get("encoder") and "recipe" in flags.table and given.get("train_files")
    recipe_name = given.pop("recipe", ENCODER_RECIPE if is_on_encoder else default)
    if flags.recipe_name or not recipe_name:
        return flags
    recipe = parse_flags(["--flagfile", str(RECIPES[recipe_name])], flags.table).given
    if "train_batch_size" in given:  # which the recipe's seconds would override
        recipe.pop("train_batch_seconds", None)
    for name in ("augment", "dev_augment"):
        if given.get(name) == ():  # An empty one can only mean none.
            recipe.pop(name, None)
    both = _collected([*recipe.items(), *given.items()], flags.table)
    from_recipe = tuple(name for name in recipe if name not in given)
    return replace(flags, given=both, recipe_name=recipe_name, from_recipe=from_recipe)


def _check_arguments(arguments: Sequence[str], command: Command) -> None:
    names = command.arguments.split()
    if arguments and not names:
        raise UsageError(f"{arguments[0]!r} belongs to no flag. Flags are --name value, with quotes round any spaces.")
    least = sum(not name.startswith("[") for name in names)
    most = math.inf if "..." in command.arguments else len(names)
    if not least <= len(arguments) <= most:
        place = "" if command.is_tool else " before any flags"
        found = ", ".join(map(repr, arguments)) or "none"
        raise UsageError(f"This takes {command.arguments}{place}, but got {found}.\nusage: {command.usage}")


def parse_command_line(argv: Sequence[str], command: Command) -> Flags:
    from deepspeech_training.flags.command_line import CommandLine  # A recogniser and --help do without absl.

    table = command.table
    line = CommandLine(table, command.is_tool)
    line.parse(argv, takes_lists=not (command.is_tool and command.arguments))
    _check_arguments(line.arguments, command)
    given = _collected(line.given, table)
    for name in command.required:
        if name not in given:
            raise UsageError(f"Give --{name}: {table[name].help}.")
    return over_recipe(Flags(table, given, line.arguments, line.ignored, line.unquoted))


def parse_flags(argv: Sequence[str], table: Mapping[str, Flag]) -> Flags:
    """For a recipe, or other flags that belong to no command."""
    return parse_command_line(argv, Command({}, trainers=table))


def flags_from_keywords(keywords: Mapping[str, Any], table: Mapping[str, Flag]) -> Flags:
    """A keyword that is None counts as not given."""
    aliases = aliases_in(table)
    values = [(aliases.get(name, name), value) for name, value in keywords.items()]
    for name, _ in values:
        if name not in table:
            raise unknown_flag(name, table, "The function's help() lists all.")
    return over_recipe(Flags(table, _collected([pair for pair in values if pair[1] is not None], table)))
