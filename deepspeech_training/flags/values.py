"""The flags that a user has given, and what is said of those that have no effect."""

import difflib
import logging
import os
from typing import Any, Collection, Dict, Iterator, List, Mapping, Sequence, Type, TypeVar

from deepspeech_training.errors import UserError
from deepspeech_training.export.settings import PACKAGE, format_names
from deepspeech_training.flags.old import ALIASES, RETIRED, WITHOUT_EFFECT
from deepspeech_training.flags.packages import expand_package
from deepspeech_training.flags.table import Command, by_name
from deepspeech_training.runtime.settings import TRAIN, Flag, Settings

log = logging.getLogger(__name__)

_Settings = TypeVar("_Settings", bound=Settings)
_TRAINING_ONLY = ("train_files", "epochs", "learning_rate", "train_batch_size", "train_batch_seconds", "dropout_rate")


class UnknownFlag(UserError, TypeError):
    """A flag or a keyword that does not exist."""


def unknown_flag(name: str, table: Mapping[str, Flag], otherwise: str) -> UnknownFlag:
    near = difflib.get_close_matches(name.lower(), [*table, *ALIASES], 3, 0.7)
    guesses = " or --".join(near or [each for each in table if each.endswith(f"_{name}")][:3])
    return UnknownFlag(f"There is no flag --{name}. " + (f"Did you mean --{guesses}?" if guesses else otherwise))


def at_home(value: Any) -> Any:
    """No shell expands the tilde of `--name=~/path`, or one in a flag file or in Python."""
    if isinstance(value, tuple):
        return tuple(map(at_home, value))
    return os.path.expanduser(value) if isinstance(value, str) and value.startswith("~/") else value


class Flags:
    """The flags of one command. `given` holds the values that were asked for; any other attribute is a flag's value.

    `ignored` names the flags of libraries, and `unquoted` those whose value was put together from several words.
    `from_recipe` names those whose value is the recipe's: the user never gave them, and gets no warning about them.
    """

    def __init__(
        self,
        table: Mapping[str, Flag],
        given: Dict[str, Any],
        ignored: Sequence[str] = (),
        unquoted: Sequence[str] = (),
        recipe_name: str = "",
        from_recipe: Sequence[str] = (),
    ) -> None:
        self.table = table
        self.given = given
        self.ignored = ignored
        self.unquoted = unquoted
        self.recipe_name = recipe_name
        self.from_recipe = tuple(from_recipe)

    def __getattr__(self, name: str) -> Any:
        return self.given.get(name, self.table[name].default)

    def fields_of(self, kind: Type[Settings]) -> Dict[str, Any]:
        """What was given of the settings that this class declares, as arguments for it."""
        return {name: self.given[flag.name] for name, flag in kind.declared_flags().items() if flag.name in self.given}

    def make(self, kind: Type[_Settings]) -> _Settings:
        return kind(**self.fields_of(kind))

    def changed(self) -> List[str]:
        """By the user."""
        changed = (name for name, value in self.given.items() if value != self.table[name].default)
        return [name for name in changed if name not in self.from_recipe]

    def as_flagfile(self) -> str:
        values = ((name, value if isinstance(value, tuple) else (value,)) for name, value in self.given.items())
        joined = ((name, parts if self.table[name].repeats else [",".join(map(str, parts))]) for name, parts in values)
        texts = ((name, " ".join(part.splitlines())) for name, parts in joined for part in parts)
        return "".join(f'--{name}="{text}"\n' if " " in text else f"--{name}={text}\n" for name, text in texts)


def _is_in_effect(flags: Flags, name: str, implied: Collection[str]) -> bool:
    needs = flags.table[name].needs
    return not needs or any(
        need in implied or (getattr(flags, need) and _is_in_effect(flags, need, implied)) for need in needs.split("|")
    )


def _idle_flags(flags: Flags, implied: Collection[str]) -> Iterator[str]:
    idle: Dict[str, List[str]] = {}
    if flags.recipe_name and not (flags.train_files or TRAIN in implied):
        idle[TRAIN] = ["--recipe"]
    for name in flags.changed():
        if name in WITHOUT_EFFECT:
            yield f"--{name} has no effect: {WITHOUT_EFFECT[name][1]}."
        elif not _is_in_effect(flags, name, implied):
            need = flags.table[name].needs.split("|")[0]
            while getattr(flags, need) and flags.table[need].needs:
                need = flags.table[need].needs.split("|")[0]
            idle.setdefault(need, []).append(f"--{name}")
    for need, names in idle.items():
        yield f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect without --{need}."
    if flags.ignored:
        yield f"absl's and TensorFlow's own flags have no effect: --{', --'.join(flags.ignored)}."


def _drop_training_augment(flags: Flags, command: Command) -> None:
    """Scripts hand one set of flags to every command, and training's augmentation must not spoil their tests."""
    beside = [name for name in _TRAINING_ONLY if name in flags.given and name in command.unused]
    if beside and "augment" not in command.unused and flags.given.pop("augment", ()):
        log.warning(
            "--augment has no effect: beside --%s it is taken for training's. To use it here, leave that out.",
            beside[0],
        )


def review(flags: Flags, command: Command) -> None:
    """Refuse retired flags, drop those that the command does not use, and warn of all that have no effect."""
    own = by_name(command.groups)  # the scorer's --lm is not the trainer's retired one
    retired = [
        f"--{name} is retired. {RETIRED[name][1]}" for name in flags.changed() if name in RETIRED and name not in own
    ]
    if retired:
        raise UserError("\n".join(retired))
    _drop_training_augment(flags, command)
    for name in flags.changed():
        if name in command.unused:
            log.warning("--%s has no effect in this command.", name)
            del flags.given[name]
    for name in flags.unquoted:
        if name in flags.given:
            log.warning("--%s is taken as %r. Put quotes round a value with spaces.", name, flags.given[name])
    expand_package(flags.given, own)
    implied = [*command.implied, TRAIN] if flags.write_graph else list(command.implied)
    if flags.export_dir and PACKAGE in format_names(flags.export_format):
        implied.append("export_zip")  # A package takes a scorer as a zip does.
    for line in _idle_flags(flags, implied):
        log.warning("%s", line)
    model = flags.given.get("model")
    if model:
        for name in ("checkpoint_dir", "load_checkpoint_dir", "save_checkpoint_dir"):
            if getattr(flags, name) not in ("", model):
                raise UserError(f"--model and --{name} name two models. Leave one of them out.")
        flags.given["checkpoint_dir"] = model
