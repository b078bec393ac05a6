"""The flags that a user has given."""

import difflib
import os
from dataclasses import dataclass
from typing import Any, Collection, Dict, List, Mapping, Sequence, Tuple, Type, TypeVar

from deepspeech_training.errors import UserError
from deepspeech_training.flags.old import aliases_in
from deepspeech_training.runtime.base.settings import Flag, Settings

_Settings = TypeVar("_Settings", bound=Settings)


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
        lines = [f'--{name}="{text}"\n' if " " in text else f"--{name}={text}\n" for name, text in texts]
        if self.given.get("encoder"):  # which would bring its recipe, and so each augmentation, a second time
            lines.append("--recipe=none\n")
        return "".join(lines)
