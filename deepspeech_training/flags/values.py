"""The flags that a user has given, and what is said of those that have no effect."""

import difflib
import logging
import os
from dataclasses import dataclass
from typing import Any, Collection, Dict, Iterator, List, Mapping, Sequence, Tuple, Type, TypeVar

from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.old import NO_EFFECT, RETIRED, aliases_in
from deepspeech_training.runtime.settings import TRAIN, Flag, Settings

log = logging.getLogger(__name__)

_Settings = TypeVar("_Settings", bound=Settings)
_TRAINING_ONLY = ("train_files", "epochs", "learning_rate", "train_batch_size", "train_batch_seconds", "dropout_rate")


class UsageError(UserError):
    """A command line that cannot be parsed, as opposed to a value that is out of range."""


class UnknownFlag(UsageError, TypeError):
    """A flag or a keyword that does not exist."""


def unknown_flag(name: str, table: Mapping[str, Flag], otherwise: str) -> UnknownFlag:
    near = difflib.get_close_matches(name.lower(), [*table, *aliases_in(table)], 3, 0.7)
    guesses = " or --".join(near or [each for each in table if each.endswith(f"_{name}")][:3])
    return UnknownFlag(f"There is no flag --{name}. " + (f"Did you mean --{guesses}?" if guesses else otherwise))


def at_home(value: Any) -> Any:
    """No shell expands the tilde of `--name=~/path`, or one in a flag file or in Python."""
    if isinstance(value, tuple):
        return tuple(map(at_home, value))
    return os.path.expanduser(value) if isinstance(value, str) and value.startswith("~/") else value


@dataclass(frozen=True)
class Flags:
    """The flags of one command. Any attribute besides these is a flag's value."""

    table: Mapping[str, Flag]
    given: Dict[str, Any]  # the values that were asked for
    arguments: Sequence[str] = ()  # the positional ones
    ignored: Sequence[str] = ()  # the flags of libraries
    unquoted: Collection[str] = ()  # the flags whose value was put together from several words
    recipe_name: str = ""
    from_recipe: Tuple[str, ...] = ()  # The user never gave these, and gets no warning about them.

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
        need in implied or (flags.given.get(need) and _is_in_effect(flags, need, implied)) for need in needs.split("|")
    )


def _idle_flags(flags: Flags, command: Command, implied: Collection[str]) -> Iterator[str]:
    """One line for each flag that has no effect, or for all that lack the same other flag."""
    lacking: Dict[str, List[str]] = {}
    if flags.recipe_name and not (flags.train_files or TRAIN in implied):
        lacking[TRAIN] = ["--recipe"]
    for name in flags.changed():
        if flags.table[name].help.startswith(NO_EFFECT):
            yield f"--{name} has {flags.table[name].help}."
        elif _is_in_effect(flags, name, implied):
            reasons = [case.reason for case in command.idle if name in case.names and case.applies(flags)]
            yield from (f"--{name} has no effect {reason}." for reason in reasons[:1])
        else:
            need = flags.table[name].needs.split("|")[0]
            while flags.given.get(need) and flags.table[need].needs:
                need = flags.table[need].needs.split("|")[0]
            lacking.setdefault(need, []).append(f"--{name}")
    for need, names in lacking.items():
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
    retired = [name for name in flags.changed() if flags.table[name].help.startswith(RETIRED)]
    if retired:
        raise UserError("\n".join(f"--{name} is {flags.table[name].help}" for name in retired))
    _drop_training_augment(flags, command)
    for name in flags.changed():
        if name in command.unused:
            log.warning("--%s has no effect in this command.", name)
            del flags.given[name]
        elif name in flags.unquoted:
            log.warning("--%s is taken as %r. Put quotes round a value with spaces.", name, flags.given[name])
    implied = [*command.implied, TRAIN] if flags.given.get("write_graph") else list(command.implied)
    if not command.is_tool:
        from deepspeech_training.flags import packages  # It needs NumPy, which `doctor` does without.

        packages.resolve_model(flags, command)
        if packages.exports_a_package(flags):
            implied.append("export_zip")  # A package takes a scorer as a zip does.
    for line in _idle_flags(flags, command, implied):
        log.warning("%s", line)
