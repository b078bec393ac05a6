"""Writes keywords.pyi, from which type checkers learn the API's keywords. Run it after adding a flag."""

import inspect
from pathlib import Path
from typing import Dict, List, Sequence, Tuple

from deepspeech_training import api

STUB = Path(api.__file__).with_name("keywords.pyi")
_HEADING = """\
# Written by bin/write_keywords.py from the settings. Do not edit.
# fmt: off
# ruff: noqa: E501
from os import PathLike
from typing import Any, Iterable

from typing_extensions import TypedDict

_Text = str | PathLike[str] | None
_List = _Text | float | Iterable[Any]
"""
_TYPES = {bool: "bool | None", int: "int | None", float: "float | None", str: "_Text", Sequence[str]: "_List"}


def stub_text() -> str:
    """Keywords that the same functions take go in one class, and each function's class inherits its own."""
    functions = [api.train, api.build, api.evaluate, api.export, api.build_scorer, api.load_recognizer]
    functions += [api.import_corpus, api.align, api.label, api.check]
    takers: Dict[str, List[str]] = {}
    for function in functions:
        for name, parameter in inspect.signature(function).parameters.items():  # type: ignore[arg-type]
            if parameter.kind == parameter.KEYWORD_ONLY:
                line = f"    {name}: {_TYPES[parameter.annotation.__args__[0]]}\n"
                takers.setdefault(line, []).append(function.__name__.title().replace("_", ""))
    parts: Dict[Tuple[str, ...], str] = {}
    for line, names in takers.items():
        parts[tuple(names)] = parts.get(tuple(names), "") + line
    classes = [f"class _Part{number}(TypedDict, total=False):\n{lines}" for number, lines in enumerate(parts.values())]
    wholes = ""
    for name in dict.fromkeys(name for names in parts for name in names):
        bases = (f"_Part{number}" for number, names in enumerate(parts) if name in names)
        wholes += f"class {name}({', '.join(bases)}): ...\n"
    return "\n".join([_HEADING, *classes, wholes])


if __name__ == "__main__":
    STUB.write_text(stub_text(), "utf-8")
