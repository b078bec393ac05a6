"""A command line as absl flags, after one pass that rewrites Coqui STT's spellings and what scripts leave in it."""

import re
import shlex
from typing import Any, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

from absl import flags as absl

from deepspeech_training.errors import UserError
from deepspeech_training.flags.old import LIBRARY_FLAGS, aliases_in
from deepspeech_training.flags.values import UsageError, at_home, unknown_flag
from deepspeech_training.runtime.base.files import decode_text, open_file
from deepspeech_training.runtime.base.settings import Flag

_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_FLAGFILE_LINE = re.compile(r"(--?[A-Za-z][\w-]*)(?:(?:\s*=|\s)\s*([\"']?)(.*)\2)?")
_MORE_ON_THE_LINE = re.compile(r"\s(#|--\w)")
_DEEPEST_FLAGFILE = 10
_TYPES = {
    bool: (absl.BooleanParser, "true, or false"),
    int: (absl.IntegerParser, "a whole number"),
    float: (absl.FloatParser, "a number, with a point for decimals"),
}


class _SettingFlag(absl.Flag):
    """A setting as an absl flag. It adds each value that it gets to `given`, since flags.txt keeps their order."""

    def __init__(self, setting: Flag, given: List[Tuple[str, Any]]) -> None:
        parser, self._kind = _TYPES.get(type(setting.default), (absl.ArgumentParser, "text"))
        super().__init__(parser(), None, setting.name, None, setting.help, boolean=isinstance(setting.default, bool))
        self.setting, self._given = setting, given

    def parse(self, argument: Any) -> None:
        try:
            super().parse(argument)
        except absl.IllegalFlagValueError:
            raise UsageError(f"--{self.name} is {argument!r}; it must be {self._kind}.") from None
        self._given.append((self.name, () if self.setting.repeats and not argument.strip() else self.value))


def _flagfile_arguments(path: str) -> Iterator[str]:
    """absl's own reader takes no remote path, no byte order mark, and no quotes or comments as pasted from a shell."""
    with open_file(path) as file:
        lines = decode_text(file.read(), path).split("\n")
    for number, line in enumerate(lines, 1):
        line = re.sub(r"\s+\\$", "", line.strip())
        if not line or line.startswith(("#", "//")):
            continue
        match = _FLAGFILE_LINE.fullmatch(line)
        if not match:
            raise UserError(f"{path}:{number} is not a flag: {line[:80]!r}. Write one --name=value on each line.")
        if match[3] is not None and not match[2] and _MORE_ON_THE_LINE.search(line) and "--export_desc" not in line:
            try:
                yield from shlex.split(line.replace("\\", "\\\\"), comments=True)
            except ValueError as error:
                raise UserError(f"{path}:{number} has a quote that is not closed.") from error
        else:
            yield match[1] if match[3] is None else f"{match[1]}={match[3]}"


def _runs(arguments: Sequence[str]) -> List[Tuple[str, Optional[str], List[str]]]:
    """Each flag's name, what follows its `=`, and the words up to the next flag. Words after no flag have no name."""
    runs: List[Tuple[str, Optional[str], List[str]]] = [("", None, [])]
    for index, argument in enumerate(arguments):
        match = _FLAG.fullmatch(argument)
        if match:
            runs.append((match[1].replace("-", "_"), match[2], []))
        elif argument == "--":
            return [*runs, ("", None, list(arguments[index + 1 :]))]
        else:
            runs[-1][2].append(argument)
    return runs


class CommandLine:
    """The flags of one command. They are not in absl's global set, which TensorFlow and the user's program share."""

    def __init__(self, table: Mapping[str, Flag], is_tool: bool) -> None:
        self.given: List[Tuple[str, Any]] = []
        self.arguments: List[str] = []
        self.ignored: List[str] = []
        self.unquoted: Set[str] = set()
        self._table, self._is_tool = table, is_tool
        self._flags = {name: _SettingFlag(flag, self.given) for name, flag in table.items()}
        self._flags.update({old: self._flags[new] for old, new in aliases_in(table).items()})

    def parse(self, arguments: Sequence[str], takes_lists: bool) -> None:
        """With `takes_lists`, all the words after a flag are its own. Otherwise one is, and the rest are arguments."""
        values = absl.FlagValues()
        for name, flag in self._flags.items():
            values[name] = flag
        rewritten = list(self._in_absl_form(arguments, takes_lists))
        try:
            values(["", *rewritten])
        except absl.UnrecognizedFlagError as error:
            raise unknown_flag(error.flagname, self._table, "--helpfull lists all.") from None
        except ValueError as error:  # --noname with a value
            raise UsageError(f"{error}. Write it alone.") from None

    def _in_absl_form(self, arguments: Sequence[str], takes_lists: bool, depth: int = 0) -> Iterator[str]:
        for name, attached, following in _runs(arguments):
            name = self._unabbreviated(name)
            words = [] if attached is None else [attached]
            if following and not words and self._takes(name, following[0]):
                words.append(following.pop(0))
            # Any other empty word is a script's unset "$6".
            (words if name and takes_lists else self.arguments).extend(filter(None, following))
            if name == "flagfile":
                if len(words) != 1 or depth >= _DEEPEST_FLAGFILE:
                    raise UsageError("--flagfile takes one path, and a flag file must not include itself.")
                yield from self._in_absl_form(list(_flagfile_arguments(at_home(words[0]))), True, depth + 1)
            elif name in self._flags:
                yield from (f"--{name}={value}" for value in self._values(self._flags[name].setting, words))
            elif re.sub("^no", "", name) in LIBRARY_FLAGS and not self._is_tool:
                self.ignored.append(re.sub("^no", "", name))
            elif name:  # absl tells --noname from a mistake.
                yield f"--{name}={' '.join(words)}" if words or not name.startswith("no") else f"--{name}"

    def _unabbreviated(self, name: str) -> str:
        """DeepSpeech's data tools took any unique start of a flag's name."""
        longer = [each for each in self._table if each.startswith(name)]
        return longer[0] if self._is_tool and name and len(longer) == 1 and name not in self._flags else name

    def _takes(self, name: str, word: str) -> bool:
        if name not in self._flags:
            return name in ("flagfile", "undefok")
        return not self._flags[name].boolean or word.lower() in ("true", "false")

    def _values(self, flag: Flag, words: List[str]) -> List[str]:
        """absl takes one value for each use of a flag, where Coqui STT takes a list."""
        text = " ".join(words)
        if isinstance(flag.default, bool):
            return [{"yes": "true", "no": "false"}.get(text.lower(), text) if words else "true"]
        if not words:
            raise UsageError(f"--{flag.name} needs a value.")
        if isinstance(flag.default, tuple):
            return words if flag.repeats else [",".join(words)]
        if len(words) > 1 and not flag.is_prose:
            raise UsageError(f"--{flag.name} takes one value, not {text!r}. Put quotes round one with spaces.")
        self.unquoted = self.unquoted | {flag.name} if len(words) > 1 else self.unquoted - {flag.name}
        return [text]
