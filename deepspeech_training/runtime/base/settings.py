"""How a setting is declared: once, as a field of a dataclass. Its flag, its keyword and its checks follow from that."""

import math
import numbers
import os
from dataclasses import MISSING, field, fields
from typing import Any, Callable, ClassVar, Dict, Iterable, NamedTuple, Optional, Tuple, TypeVar

from .errors import UserError

_Value = TypeVar("_Value")

Limits = Tuple[float, float]  # the least and the most
NOT_NEGATIVE = (0, math.inf)
POSITIVE = (1, math.inf)
ABOVE_ZERO = (1e-30, math.inf)
FRACTION = (0, 0.999999999)
ANY = (-math.inf, math.inf)

# What a flag needs in order to have an effect: any one of these other flags.
TRAIN = "train_files"
DEV = "dev_files|dev_split"
SCORED = "dev_files|dev_split|metrics_files"
TEST = "test_files"
DECODE = "test_files|one_shot_infer"
EXPORT = "export_dir"
SETS = "train_files|test_files"

REQUIRED: Any = MISSING
_MOST_COMMAS_IN_A_PATH = 16


def split_list(text: str) -> Tuple[str, ...]:
    """The items between commas. A comma in the path of a file that exists parts nothing."""
    parts, items = text.split(","), []
    while parts:
        longer = range(min(len(parts), _MOST_COMMAS_IN_A_PATH + 1), 1, -1)
        count = next(
            (count for count in longer if os.path.exists(os.path.expanduser(",".join(parts[:count]).strip()))), 1
        )
        items.append(",".join(parts[:count]).strip())
        del parts[:count]
    return tuple(filter(None, items))


class Flag(NamedTuple):
    """A setting as users meet it: on the command line, in the help, and as a keyword of the API."""

    name: str
    default: Any  # its type is the flag's; a tuple takes a list
    help: str
    needs: str = ""
    limits: Limits = NOT_NEGATIVE
    choices: Iterable[str] = ()
    common: bool = False  # shown by --help
    is_prose: bool = False  # words without quotes round them are joined
    repeats: bool = False  # each use adds one item, which may have commas in it
    parse: Optional[Callable[[str], Any]] = None  # from its text, if the field holds something else
    group: str = ""  # its heading in the help

    @property
    def description(self) -> str:
        """Its help, with any choices, and its default unless that is empty or false."""
        text = self.help + (f" ({', '.join(self.choices)})" if self.choices else "")
        default = f"{self.default:g}" if isinstance(self.default, float) else self.default
        default = ",".join(default) if isinstance(default, tuple) else "true" if default is True else default
        return f"{text} [{default}]" if self.default else text

    def checked(self, value: Any) -> Any:
        """The value in the flag's own type. Raises UserError if it is of another, or out of range."""
        if isinstance(self.default, bool):
            return bool(self._require(value, value in (False, True), "True or False"))
        if isinstance(self.default, str):
            return ",".join(self._items(value)) if self.parse and isinstance(value, list) else self._text(value)
        if isinstance(self.default, tuple):
            return self._items(value)
        return self._number(value)

    def _require(self, value: Any, holds: bool, what: str) -> Any:
        if not holds:
            raise UserError(f"--{self.name} is {value!r}; it must be {what}.")
        return value

    def _text(self, value: Any) -> str:
        text = os.fspath(self._require(value, isinstance(value, (str, os.PathLike)), "text or a path"))
        choices = {choice.lower(): choice for choice in self.choices}
        if choices and text.lower() not in choices:
            raise UserError(f"--{self.name} is {text!r}; choose one of {', '.join(self.choices)}.")
        return choices.get(text.lower(), str(text))

    def _items(self, value: Any) -> Tuple[str, ...]:
        if isinstance(value, str) and not self.repeats:
            return split_list(value)
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(str(item) if isinstance(item, numbers.Real) else self._text(item) for item in items)

    def _number(self, value: Any) -> float:
        self._require(value, isinstance(value, numbers.Real) and not isinstance(value, bool), "a number")
        low, high = self.limits
        bounds = []
        if math.isfinite(low):
            bounds.append("above 0" if 0 < low < 1 else f"{low:.0f} or more")
        if math.isfinite(high):
            bounds.append("below 1" if 0 < high < 1 else f"at most {high:.0f}")
        self._require(value, low <= value <= high, " and ".join(bounds) or "finite")
        is_whole = isinstance(self.default, int)
        self._require(value, abs(value) <= (1e18 if is_whole else 1e30), "smaller")
        return int(self._require(value, value == int(value), "a whole number")) if is_whole else float(value)


def setting(
    default: _Value, help: str, limits: Limits = NOT_NEGATIVE, flag: str = "", shown: Any = None, **more: Any
) -> _Value:
    """A field of a `Settings` class. Its flag has its name, or else `flag`; `more` is the rest of a `Flag`.

    `shown` is the flag's default, for a field whose own is None, `REQUIRED` or not in the flag's type. With
    `repr=False`, the field stays out of the digests of stored work, which are taken of settings as they print.
    """
    is_printed = more.pop("repr", True)
    declared = {"name": flag, "default": default if shown is None else shown, "help": help, "limits": limits, **more}
    return field(default=default, repr=is_printed, metadata=declared)


class Settings:
    """A frozen dataclass whose values are checked as it is made, whether they come from flags or from Python."""

    GROUP: ClassVar[str] = ""  # for those of its flags that name no group
    NEEDS: ClassVar[str] = ""  # and for those that name no need

    @classmethod
    def declared_flags(cls) -> Dict[str, Flag]:
        """By the names of their fields."""
        flags = {}
        for each in fields(cls):  # type: ignore[arg-type]
            if each.metadata:
                flag = Flag(**{"needs": cls.NEEDS, "group": cls.GROUP, **each.metadata})
                flags[each.name] = flag._replace(name=flag.name or each.name)
        return flags

    def __post_init__(self) -> None:
        for name, flag in self.declared_flags().items():
            value = getattr(self, name)
            default = getattr(type(self), name, MISSING)
            if value is None and not default:  # as an option of the caller's own is when it is not given
                self.settle(name, default)
            elif not flag.parse:
                self.settle(name, flag.checked(value))
            elif isinstance(value, (str, os.PathLike)):
                self.settle(name, flag.parse(os.fspath(value)))

    def settle(self, name: str, value: Any) -> None:
        """For `__post_init__`: give a field its plain form. 45 stays 45, since its text goes into a run's digests."""
        present = getattr(self, name)
        if not (type(present) in (int, float) and isinstance(value, float) and present == value):
            object.__setattr__(self, name, value)


def given_or(given: Optional[_Value], default: _Value) -> _Value:
    return default if given is None else given
