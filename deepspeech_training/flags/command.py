"""What a command takes, and its help. `doctor` uses this, so it must not need NumPy."""

from typing import Any, Callable, Collection, Dict, Iterator, List, Mapping, NamedTuple, Sequence, Type

from deepspeech_training.flags.old import OLD_GROUP, aliases_in
from deepspeech_training.flags.values import Flags
from deepspeech_training.runtime.base.settings import Flag, Settings

Groups = Mapping[str, Sequence[Flag]]  # by their headings in the help


def grouped(*kinds: Type[Settings]) -> Dict[str, List[Flag]]:
    groups: Dict[str, List[Flag]] = {kind.GROUP: [] for kind in kinds if kind.GROUP}
    for kind in kinds:
        for flag in kind.declared_flags().values():
            groups.setdefault(flag.group, []).append(flag)
    return groups


def by_name(groups: Groups) -> Dict[str, Flag]:
    return {flag.name: flag for group in groups.values() for flag in group}


class Idle(NamedTuple):
    """A case in which some flags have no effect, other than the lack of a flag that they need."""

    names: Collection[str]
    reason: str  # follows "--name has no effect"
    applies: Callable[[Flags], Any]


class Command(NamedTuple):
    """The flags of a command, or of a function of the API."""

    groups: Groups  # what its help lists
    usage: str = ""  # a synopsis on the first line, and then what it does
    arguments: str = ""  # the positional ones, as in "SRC... DST" or "[SOURCE] TARGET"
    required: Collection[str] = ()
    idle: Sequence[Idle] = ()
    trainers: Mapping[str, Flag] = {}  # the trainer's flags, if it accepts them all, so that one flag file serves all
    unused: Collection[str] = ()  # those of them that it drops with a warning
    implied: Collection[str] = ()  # stages that it runs with no flag, such as `test_files` for any decoding

    @property
    def is_tool(self) -> bool:
        """Whether it takes only its own flags, as DeepSpeech's data tools did."""
        return not self.trainers

    @property
    def table(self) -> Dict[str, Flag]:
        flags = {**self.trainers, **by_name(self.groups)}
        return {name: flag for name, flag in flags.items() if name != "recipe" or name not in self.unused}

    def old_flags(self) -> List[Flag]:
        table = self.table
        aliases = [Flag(old, "", f"the same as --{new}") for old, new in aliases_in(table).items()]
        return aliases + [flag for flag in table.values() if flag.group == OLD_GROUP]

    def help_lines(self, full: bool) -> Iterator[str]:
        """absl's own help would take three lines for a flag, and sort them by name rather than by subject."""
        yield f"usage: {self.usage}"
        for title, flags in {**self.groups, OLD_GROUP: self.old_flags()}.items():
            lists_all = self.is_tool and title != OLD_GROUP  # A tool has few flags.
            lines = [f"  --{flag.name:<27} {flag.description}" for flag in flags if full or flag.common or lists_all]
            if lines:
                yield from (f"\n{title}:", *lines)
        yield "\nA switch is --name, --noname or --name true|false. --flagfile FILE reads a flag from each line."
        if not full:
            yield "--helpfull lists every flag."
