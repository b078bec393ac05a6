"""Reading a phrase file. Its templates have the syntax of Home Assistant's sentences, which `hassil` defines.

    <on> = (turn|switch) on
    {room} = kitchen | (lounge|living room) -> lounge
    <on> [the] {room} light[s] -> light_on

The lines with `=`, and the names after `->`, are ours: Home Assistant keeps those in YAML.
"""

import re
from typing import Dict, Iterable, Iterator, List, NamedTuple, Tuple, Union

from ..base.errors import UserError

_DEFINITION = re.compile(r"(\{[^{}]+\}|<[^<>]+>)\s*=(.*)")
_TOKEN = re.compile(r"->|\{[^{}]*\}|<[^<>]*>|(?:\\.|(?!->)[^\\()\[\]{}<>|;])+|.")
_CLOSING = {"(": ")", "[": "]"}
_DEEPEST = 50
SEQUENCE, CHOICE, ANY_ORDER = "", "|", ";"


class Group(NamedTuple):
    """Parts that are said one after another, one in place of another, or all in any order."""

    kind: str
    parts: tuple


class Reference(NamedTuple):
    """A rule, as `<on>`, or a list, as `{room}`, with the slot that it fills."""

    name: str
    slot: str = ""


Expression = Union[str, Group, Reference]


class Template(NamedTuple):
    """A phrase, a rule, or one value of a list."""

    expression: Expression
    name: str  # what follows `->`, if anything does
    place: str  # its file and line


def read_templates(lines: Iterable[str], source: str) -> Tuple[List[Template], Dict[str, List[Template]]]:
    """The phrases, and the values of each list and rule. A second line for a name adds to its values."""
    phrases: List[Template] = []
    definitions: Dict[str, List[Template]] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        place, definition = f"{source}:{number}", _DEFINITION.fullmatch(line)
        try:
            tokens = _TOKEN.findall(definition[2] if definition else line)
            if definition:
                values = _values(tokens)
                if line[0] == "{" and not all("".join(value).strip() for value in values):
                    raise ValueError("a value of this list is empty. To make a list optional, use it in [ ].")
                templates = [_template(value, place) for value in values]
                definitions.setdefault(_reference(definition[1]).name, []).extend(templates)
            else:
                phrases.append(_template(tokens, place))
        except ValueError as error:
            raise UserError(f"{place}: {error}") from None
    if not phrases:
        raise UserError(f"{source} has no phrases. Write one to a line.")
    return phrases, definitions


def _values(tokens: List[str]) -> List[List[str]]:
    """Cut at each `|` that is outside all brackets."""
    values: List[List[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in _CLOSING) - (token in _CLOSING.values())
        if token == CHOICE and not depth:
            values.append([])
        else:
            values[-1].append(token)
    return values


def _template(tokens: List[str], place: str) -> Template:
    arrow = tokens.index("->") if "->" in tokens else len(tokens)
    if arrow:  # The spaces round a value are layout, and must not part it from an ending, as in {room}s.
        tokens[0] = tokens[0].lstrip()
        tokens[arrow - 1] = tokens[arrow - 1].rstrip()
    expression = _group(filter(None, tokens[:arrow]), closing="", depth=0)
    name = "".join(tokens[arrow + 1 :]).strip()
    if re.search(r"\||->|\s#", name):
        raise ValueError(f"the name {name!r} has |, -> or #. Give each command, and each comment, a line of its own.")
    return Template(expression, name, place)


def _group(tokens: Iterator[str], closing: str, depth: int) -> Group:
    if depth > _DEEPEST:
        raise ValueError(f"brackets may be {_DEEPEST} deep at most.")
    runs: List[List[Expression]] = [[]]
    separators = set()
    for token in tokens:
        if token == closing:
            break
        if token in (CHOICE, ANY_ORDER):
            separators.add(token)
            runs.append([])
        elif token in _CLOSING:
            inner = _group(tokens, _CLOSING[token], depth + 1)
            runs[-1].append(Group(CHOICE, (inner, "")) if token == "[" else inner)
        elif token in ")]{}<>":
            raise ValueError(f"a {token} has no partner.")
        else:
            runs[-1].append(_reference(token) if token[0] in "{<" else re.sub(r"\\(.)", r"\1", token))
    else:
        if closing:
            raise ValueError(f"a {closing} is missing.")
    if len(separators) > 1:
        raise ValueError("| and ; are in one group. Put brackets round one of them, as in ((a|b); c).")
    sequences = tuple(Group(SEQUENCE, tuple(run)) for run in runs)
    return Group(separators.pop(), sequences) if separators else sequences[0]


def _reference(token: str) -> Reference:
    if token[0] == "<":
        return Reference(f"<{token[1:-1].strip()}>")
    name, _, slot = (part.strip().lstrip("@") for part in token[1:-1].partition(":"))
    if re.match(r"\d+\.\.\d", name):
        raise ValueError(f"{token} is a range. List its words instead, as in: {{level}} = one -> 1 | two -> 2")
    return Reference(f"{{{name}}}", slot or name)
