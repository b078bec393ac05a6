"""Reading flags: from a command line in the spellings of DeepSpeech and Coqui STT, from a recipe, or from keywords."""

import re
import shlex
from itertools import dropwhile
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.flags.old import ALIASES, LIBRARY_FLAGS
from deepspeech_training.flags.table import RECIPES
from deepspeech_training.flags.values import Flags, at_home, unknown_flag
from deepspeech_training.runtime.files import decode_text, open_file
from deepspeech_training.runtime.settings import Flag

_BOOLEAN_WORDS = {"true": True, "t": True, "1": True, "yes": True, "false": False, "f": False, "0": False, "no": False}
_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_MORE_ON_THE_LINE = re.compile(r"\s(#|--\w)")
_DEEPEST_FLAGFILE = 10


def _flagfile_arguments(path: str) -> Iterator[str]:
    """absl's form, a flag to a line, and also as pasted from a shell: spaces, quotes, comments, a backslash."""
    with open_file(path) as file:
        lines = decode_text(file.read(), path).split("\n")
    for number, line in enumerate(lines, 1):
        line = re.sub(r"\s+\\$", "", line.strip())
        if not line or line.startswith(("#", "//")):
            continue
        match = re.fullmatch(r"(--?[A-Za-z][\w-]*)(?:(?:\s*=|\s)\s*([\"']?)(.*)\2)?", line)
        if not match:
            raise UserError(f"{path}:{number} is not a flag: {line[:80]!r}. Write one --name=value on each line.")
        if match[3] is not None and not match[2] and _MORE_ON_THE_LINE.search(line) and "--export_desc" not in line:
            try:
                yield from shlex.split(line.replace("\\", "\\\\"), comments=True)
            except ValueError as error:
                raise UserError(f"{path}:{number} has a quote that is not closed.") from error
        else:
            yield match[1] if match[3] is None else f"{match[1]}={match[3]}"


def _pairs(
    arguments: Sequence[str], table: Mapping[str, Flag], depth: int = 0
) -> Iterator[Tuple[str, Optional[List[str]]]]:
    """Each flag under its present name, with the words of its value. Libraries' flags have None."""
    rest = list(dropwhile(lambda argument: not argument, arguments))[::-1]  # a script's unset "$1" is empty
    while rest:
        match = _FLAG.fullmatch(rest.pop()) if _FLAG.fullmatch(rest[-1]) else None
        if not match:
            raise UserError(f"{rest[-1]!r} belongs to no flag. Flags are --name value, with quotes round any spaces.")
        name = match[1].replace("-", "_")
        words = [] if match[2] is None else [match[2]]
        following = []
        while rest and not _FLAG.fullmatch(rest[-1]):
            following.append(rest.pop())
        known = {*table, *ALIASES, *LIBRARY_FLAGS, "flagfile"}
        negated = name not in known and name[:2] == "no" and name[2:] in known
        name = name[2:] if negated else name
        name = ALIASES.get(name, name)
        if name not in known:
            raise unknown_flag(name, table, "--helpfull lists all.")
        # An empty argument is a script's unset "$6", unless it stands where a value has to.
        if not words and not (name in table and isinstance(table[name].default, bool)):
            words, following = following[:1], following[1:]
        words += filter(None, following)
        if name in LIBRARY_FLAGS:
            yield name, None
        elif name != "flagfile":
            yield from ((name, value) for value in _values(table[name], words, negated))
        elif len(words) != 1 or depth >= _DEEPEST_FLAGFILE:
            raise UserError("--flagfile takes one path, and a flag file must not include itself.")
        else:
            yield from _pairs(list(_flagfile_arguments(at_home(words[0]))), table, depth + 1)


def _values(flag: Flag, words: List[str], negated: bool) -> List[List[str]]:
    """The values that the words after a flag give it. Only prose has several words to a value."""
    if isinstance(flag.default, bool):
        value = _BOOLEAN_WORDS.get(" ".join(words).lower()) if words else True
        if value is None or (negated and words):
            raise UserError(f"--{'no' * negated}{flag.name} {' '.join(words)}: write --{flag.name} true, or false.")
        return [[str(value != negated)]]
    if negated or not words:
        raise UserError(f"--{flag.name} needs a value.")
    if isinstance(flag.default, tuple):
        return [[word] for word in words] if flag.repeats else [[",".join(words)]]
    if len(words) > 1 and not flag.is_prose:
        raise UserError(f"--{flag.name} takes one value, not {' '.join(words)!r}. Put quotes round one with spaces.")
    return [words]


def _from_text(flag: Flag, text: str) -> Any:
    from absl import flags as absl_flags  # A recogniser needs no command line, and so no absl.

    parsers = {bool: absl_flags.BooleanParser, int: absl_flags.IntegerParser, float: absl_flags.FloatParser}
    if isinstance(flag.default, tuple) and flag.repeats:
        return text.strip() or ()
    try:
        return parsers.get(type(flag.default), absl_flags.ArgumentParser)().parse(text)
    except ValueError as error:
        kind = "a whole number" if isinstance(flag.default, int) else "a number, with a point for decimals"
        raise UserError(f"--{flag.name} is {text!r}; it must be {kind}.") from error


def _collected(values: Iterable[Tuple[str, Any]], table: Mapping[str, Flag]) -> Dict[str, Any]:
    """Each flag's last value, checked; or all of them, if it repeats."""
    given: Dict[str, Any] = {}
    for name, value in values:
        flag = table[name]
        given[name] = given.get(name, ()) + flag.checked(value) if flag.repeats else value
    return {name: at_home(table[name].checked(value)) for name, value in given.items()}


def _over_recipe(flags: Flags) -> Flags:
    """The same flags on top of those of any recipe that they name."""
    if "recipe" not in flags.given:
        return flags
    table, given = flags.table, dict(flags.given)
    recipe_name = given.pop("recipe")
    recipe = parse_flags(["--flagfile", str(RECIPES[recipe_name])], table).given
    if "train_batch_size" in given:  # which the recipe's seconds would override
        recipe.pop("train_batch_seconds", None)
    for name in ("augment", "dev_augment"):
        if given.get(name) == ():  # An empty one can only mean none.
            recipe.pop(name, None)
    both = _collected([*recipe.items(), *given.items()], table)
    return Flags(
        table, both, flags.ignored, flags.unquoted, recipe_name, [name for name in recipe if name not in given]
    )


def parse_flags(arguments: Sequence[str], table: Mapping[str, Flag]) -> Flags:
    pairs = list(_pairs(arguments, table))
    values = [(name, _from_text(table[name], " ".join(words))) for name, words in pairs if words is not None]
    ignored = [name for name, words in pairs if words is None]
    unquoted = [name for name, words in dict(pairs).items() if words and len(words) > 1]
    return _over_recipe(Flags(table, _collected(values, table), ignored, unquoted))


def flags_from_keywords(keywords: Mapping[str, Any], table: Mapping[str, Flag]) -> Flags:
    """A keyword that is None counts as not given."""
    values = [(ALIASES.get(name, name), value) for name, value in keywords.items()]
    for name, _ in values:
        if name not in table:
            raise unknown_flag(name, table, "The function's help() lists all.")
    given = _collected([(name, value) for name, value in values if value is not None], table)
    return _over_recipe(Flags(table, given))
